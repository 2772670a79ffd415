//! `--remarks`, `--stats`, `--time-passes`, `--print-after` and `--verify-each`: one hook that
//! writes to standard error.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::Arc;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ptxrun_analysis::hooks::{Action, Event, EventKind, Hook, Hooks};

use crate::options::{switch, variable};
use crate::{Error, Result, plain_name};

/// What to tell about the passes that run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TraceOptions {
    pub remarks: bool,
    pub stats: bool,
    pub time_passes: bool,
    pub print_after: Vec<String>,
    pub verify_each: bool,
}

const SWITCHES: [&str; 4] =
    ["PTXRUN_REMARKS", "PTXRUN_STATS", "PTXRUN_TIME_PASSES", "PTXRUN_VERIFY_EACH"];
const PRINT_AFTER: &str = "PTXRUN_PRINT_AFTER";

impl TraceOptions {
    pub fn from_environment() -> Result<Self> {
        let [remarks, stats, time_passes, verify_each] = SWITCHES.map(switch);
        let passes = variable::<String>(PRINT_AFTER)?.unwrap_or_default();
        let options = Self {
            remarks: remarks?,
            stats: stats?,
            time_passes: time_passes?,
            verify_each: verify_each?,
            print_after: passes.split_terminator(',').map(String::from).collect(),
        };
        variable::<String>("PTXRUN_EMIT")?
            .iter()
            .try_fold(options, |options, form| options.emitting(form))
    }

    /// Also shows the JIT's code in the form that `--emit` names.
    pub fn emitting(mut self, form: &str) -> Result<Self> {
        self.print_after.push(match form {
            "ir" => "select-back-end".into(),
            "asm" => "assemble".into(),
            _ => {
                return Err(Error::InvalidValue(format!(
                    "cannot emit '{form}': expected ir or asm"
                )));
            }
        });
        Ok(self)
    }

    /// Returns the variables from which [`Self::from_environment`] gets these options back.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let switches = SWITCHES.into_iter().zip([
            self.remarks,
            self.stats,
            self.time_passes,
            self.verify_each,
        ]);
        let mut variables: Vec<_> =
            switches.filter(|&(_, on)| on).map(|(name, _)| (name, "1".into())).collect();
        variables.extend(
            (!self.print_after.is_empty()).then(|| (PRINT_AFTER, self.print_after.join(","))),
        );
        variables
    }

    /// Checks that `--print-after` names only passes among these, which are those that can run.
    pub fn validate(&self, passes: &[&str]) -> Result<()> {
        match self.print_after.iter().find(|pass| !passes.contains(&pass.as_str())) {
            Some(pass) => Err(Error::InvalidValue(format!(
                "cannot print after `{pass}`: the passes here are {}",
                passes.join(", ")
            ))),
            None => Ok(()),
        }
    }

    /// Registers a hook, unless nothing is asked for.
    pub fn start(&self, passes: &[&str], hooks: &mut Hooks) -> Result<Arc<Trace>> {
        self.validate(passes)?;
        let trace = Arc::new(Trace { options: self.clone(), state: Mutex::default() });
        if *self != Self::default() {
            hooks.register(trace.clone());
        }
        Ok(trace)
    }
}

/// The pass hook that prints what its [`TraceOptions`] ask for.
pub struct Trace {
    options: TraceOptions,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The totals of each pass, in the order in which the passes first ran.
    passes: Vec<Totals>,
    /// For each thread, the passes that it is within, outermost first, and the time of its last
    /// event.
    running: HashMap<ThreadId, (Vec<usize>, Instant)>,
    found_invalid_code: bool,
}

#[derive(Default)]
struct Totals {
    name: String,
    runs: usize,
    time: Duration,
    actions: BTreeMap<Action, usize>,
}

impl Hook for Trace {
    fn notice(&self, event: &Event<'_>) {
        let now = Instant::now();
        self.state.lock().count(event, now);
        let pass = event.pass;
        let function = || plain_name(event.function);
        match &event.kind {
            EventKind::Remark { action, line, text, .. } if self.options.remarks => {
                let line = line.map(|line| format!("line {line}: ")).unwrap_or_default();
                show(&format!("remark: {}: {line}{text} [{pass}: {action}]\n", function()));
            }
            EventKind::Ended(code) => {
                if self.options.print_after.iter().any(|wanted| wanted == pass) {
                    show(&format!("// {} after {pass}\n{}\n", function(), code.dump().trim_end()));
                }
                if let Some(Err(cause)) = self.options.verify_each.then(|| code.verify()) {
                    // This is shown at once, since running such code may end the process.
                    show(&format!("invalid code: {} after {pass}: {cause}\n", function()));
                    self.state.lock().found_invalid_code = true;
                }
            }
            _ => {}
        }
        // The time that this hook took counts for no pass.
        self.state
            .lock()
            .running
            .entry(std::thread::current().id())
            .and_modify(|(_, since)| *since = Instant::now());
    }
}

impl State {
    fn count(&mut self, event: &Event<'_>, now: Instant) {
        let at = self.passes.iter().position(|pass| pass.name == event.pass).unwrap_or_else(|| {
            self.passes.push(Totals { name: event.pass.into(), ..Totals::default() });
            self.passes.len() - 1
        });
        let (within, since) =
            self.running.entry(std::thread::current().id()).or_insert((Vec::new(), now));
        if let Some(&innermost) = within.last() {
            self.passes[innermost].time += now - *since;
        }
        match event.kind {
            EventKind::Started => {
                self.passes[at].runs += 1;
                within.push(at);
            }
            EventKind::Ended(_) => _ = within.pop(),
            EventKind::Remark { action, .. } => {
                *self.passes[at].actions.entry(action).or_default() += 1
            }
            _ => {}
        }
    }
}

impl Trace {
    /// Shows the totals. Fails if `--verify-each` found invalid code.
    pub fn finish(&self) -> Result<()> {
        let state = self.state.lock();
        let mut text = String::new();
        if self.options.stats {
            text += &format!("{:<24} {:>6}  actions\n", "pass", "runs");
            for Totals { name, runs, actions, .. } in &state.passes {
                let actions: Vec<_> =
                    actions.iter().map(|(action, count)| format!("{count} {action}")).collect();
                text += format!("{name:<24} {runs:>6}  {}", actions.join(", ")).trim_end();
                text += "\n";
            }
        }
        if self.options.time_passes {
            text += &format!("{:<24} {:>12}\n", "pass", "milliseconds");
            let total = ("total", state.passes.iter().map(|pass| pass.time).sum());
            for (name, time) in
                state.passes.iter().map(|pass| (&*pass.name, pass.time)).chain([total])
            {
                text += &format!("{name:<24} {:>12.3}\n", time.as_secs_f64() * 1e3);
            }
        }
        show(&text);
        if state.found_invalid_code {
            Err(Error::Internal("a pass left invalid code".into()))
        } else {
            Ok(())
        }
    }
}

fn show(text: &str) {
    let _nowhere_to_complain = std::io::stderr().write_all(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use ptxrun_analysis::hooks::{Code, VerifyError};

    use super::*;

    struct Broken;

    impl Code for Broken {
        fn dump(&self) -> String {
            String::new()
        }

        fn verify(&self) -> std::result::Result<(), VerifyError> {
            Err("it is broken on purpose".into())
        }
    }

    #[test]
    fn invalid_code_fails_only_if_it_is_verified() {
        for verify_each in [false, true] {
            let mut hooks = Hooks::default();
            let trace = TraceOptions { verify_each, ..TraceOptions::default() }
                .start(&[], &mut hooks)
                .unwrap();
            assert_eq!(hooks.is_empty(), !verify_each);
            hooks.start("pass", "function").end(&Broken);
            assert_eq!(trace.finish().is_err(), verify_each);
        }
    }
}
