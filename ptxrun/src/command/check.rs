//! `ptxrun check`: runs the subject under the checker, once for each schedule, and reports what was found.

use std::io::{IsTerminal, Write};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use clap::Args;
use ptxrun_checker::{self as checker, Message, Report, Settings, Suppressions};
use ptxrun_observe::read_text;

use super::subject::{Event, Running, Subject, status_number};
use super::{Failure, Result, cannot, output};

/// A check that is over sooner shows no progress.
const QUIET_START: Duration = Duration::from_secs(2);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Check {
    /// Only these checks, or groups of them: memory, race, sync
    #[arg(long, value_name = "CHECK,..", value_delimiter = ',', value_parser = checker::Check::named)]
    only: Vec<std::vec::Vec<checker::Check>>,
    /// Also report memory that a program never frees
    #[arg(long)]
    leaks: bool,
    /// Also report unordered stores of the same value
    #[arg(long)]
    same_values: bool,
    /// Run a file or capture under this many schedules, and report outputs that differ
    #[arg(long, value_name = "K", conflicts_with = "program")]
    schedules: Option<NonZeroU64>,
    /// Leave out the findings that this file names, each by a line `CHECK PATTERN`
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Also report what is known of CUB
    #[arg(long)]
    no_default_suppressions: bool,
    /// Fail rather than take more than this for the history of global memory
    #[arg(long, value_name = "MB", default_value = "8192")]
    max_shadow: NonZeroUsize,
    /// Also write the findings as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write them as SARIF
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    #[command(flatten)]
    subject: Subject,
}

impl Check {
    fn settings(&self) -> Settings {
        let only = self.only.concat();
        let is_wanted = |check: &checker::Check| match check {
            checker::Check::Leak => self.leaks || self.only.iter().any(|named| named == &[*check]),
            _ => only.is_empty() || only.contains(check),
        };
        Settings {
            kernel: self.subject.kernel_filter(),
            checks: checker::Check::ALL.iter().copied().filter(is_wanted).collect(),
            reports_same_values: self.same_values,
            max_shadow_bytes: self.max_shadow.get().saturating_mul(1 << 20),
            has_host: !self.subject.is_file(),
            compares_outputs: self.schedules.is_some(),
        }
    }

    fn suppressions(&self) -> Result<Suppressions> {
        let mut suppressions = Suppressions::default();
        suppressions
            .add(if self.no_default_suppressions { "" } else { Suppressions::DEFAULT })
            .map_err(Failure::Input)?;
        for path in &self.suppressions {
            let text = read_text(path).map_err(cannot(format!("read {}", path.display())))?;
            suppressions.add(&text).map_err(|cause| Failure::Input(format!("{}:{cause}", path.display())))?;
        }
        Ok(suppressions)
    }
}

pub fn run(check: Check) -> Result<()> {
    let (settings, mut report) = (check.settings(), Report::new(check.suppressions()?));
    check.json.iter().chain(&check.sarif).try_for_each(|path| output::ensure_writable(path))?;
    // Ctrl-C ends the subject alone, so what has been found is still shown.
    ctrlc::set_handler(|| {}).map_err(cannot("handle Ctrl-C"))?;
    let (mut status, mut progress) = (0, Progress { next: Instant::now() + QUIET_START, is_shown: false });
    for number in 0..check.schedules.map_or(1, NonZeroU64::get) {
        let seed = check.subject.schedule.seed_of_run(number);
        let mut command = check.subject.with_seed(seed).command()?;
        if number > 0 {
            command.stdout(Stdio::null());
        }
        let schedule = seed.map_or("the ascending schedule".into(), |seed| format!("seed {seed}"));
        let (post, events) = channel::<Event<Settings, Message>>();
        let _running = Running::start(command, ptxrun_tools::CHECK, move |event| drop(post.send(event)))?;
        let mut launches_under_way = std::collections::HashMap::new();
        for event in events {
            match event {
                Event::Connected(_, outbox) => outbox.send(&settings),
                Event::Message(process, message) => {
                    match &message {
                        Message::Progress { kernel, started_blocks, blocks } => {
                            progress.show(|| {
                                format!(
                                    "checking {kernel}: block {started_blocks} of {blocks}, {} found",
                                    report.findings.len()
                                )
                            });
                            launches_under_way.insert(process, kernel.clone());
                        }
                        Message::Checked(_) | Message::Unchecked(_) => {
                            drop(launches_under_way.remove(&process))
                        }
                        _ => {}
                    }
                    report.add(process, &schedule, message);
                }
                Event::Exited(exit) => {
                    status = status.max(status_number(exit));
                    break;
                }
                Event::Disconnected(_) | Event::Output(..) => {}
            }
        }
        report.unchecked.extend(
            launches_under_way.values().map(|kernel| format!("a process ended while kernel {kernel} ran")),
        );
        report.end_run();
        if status > 1 {
            break;
        }
    }
    progress.clear();

    if report.launches == 0 && report.findings.is_empty() && report.unchecked.is_empty() {
        if check.subject.is_file() && status != 0 {
            return Err(Failure::Status(status));
        }
        let name = settings.kernel.map_or(String::new(), |name| format!(" named {name}"));
        report.unchecked.push(format!("no kernel{name} was launched, so nothing is checked"));
    }
    report.finish(|moment| {
        let mut script = vec!["catch launch".to_owned(), "run".into()];
        script.extend((moment.launch > 0).then(|| format!("continue {}", moment.launch)));
        script.push(format!("goto {}", moment.time));
        check.subject.with_seed(moment.seed).debug_command(&script)
    });
    let _nowhere_to_complain = write!(std::io::stderr(), "{report}");
    check.json.map(|path| output::write(Some(&path), &report.to_json())).transpose()?;
    check.sarif.map(|path| output::write(Some(&path), &report.to_sarif())).transpose()?;
    match status {
        _ if !report.findings.is_empty() => Err(Failure::Found),
        _ if !report.unchecked.is_empty() => Err(Failure::Status(2)),
        0 => Ok(()),
        _ => Err(Failure::Status(status)),
    }
}

/// One line on a terminal.
struct Progress {
    next: Instant,
    is_shown: bool,
}

impl Progress {
    fn show(&mut self, text: impl FnOnce() -> String) {
        if Instant::now() >= self.next && std::io::stderr().is_terminal() {
            (self.next, self.is_shown) = (Instant::now() + PROGRESS_INTERVAL, true);
            // Without wrapping, and with the cursor back at the start, so that other output takes the line's place.
            let _nowhere_to_complain = write!(std::io::stderr(), "\x1b[?7l\x1b[2K{}\x1b[?7h\r", text());
        }
    }

    fn clear(&self) {
        if self.is_shown {
            let _nowhere_to_complain = write!(std::io::stderr(), "\x1b[2K");
        }
    }
}
