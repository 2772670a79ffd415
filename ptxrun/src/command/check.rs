//! `ptxrun check`: runs the subject under the checker, once for each schedule, and reports what was
//! found.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::Args;
use ptxrun_checker::{self as checker, Message, Report, Settings, Suppressions};
use ptxrun_observe::read_text;

use super::options::TimeoutFlag;
use super::series::Series;
use super::subject::Subject;
use super::{Failure, Result, cannot, output, print_error};

#[derive(Args)]
pub struct Check {
    /// Only these checks, or groups of them: memory, race, sync
    #[arg(long, value_name = "CHECK,..", value_delimiter = ',')]
    #[arg(value_parser = checker::Check::named)]
    only: Vec<std::vec::Vec<checker::Check>>,
    /// Also report memory that a program never frees
    #[arg(long)]
    leaks: bool,
    /// Also report the instructions that make a NaN which reaches global memory
    #[arg(long)]
    nan: bool,
    /// Also report unordered stores of the same value
    #[arg(long)]
    same_values: bool,
    /// Run a file or capture under this many schedules, and report outputs that differ
    #[arg(long, value_name = "K", conflicts_with = "program")]
    schedules: Option<NonZeroU64>,
    /// Leave out the findings that this file names, each by a line `CHECK PATTERN`
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Also report what is known of CUB and PyTorch
    #[arg(long)]
    no_default_suppressions: bool,
    /// Fail rather than take more shadow memory than this
    #[arg(long, value_name = "MB", default_value = "8192")]
    max_shadow: NonZeroUsize,
    /// Also write the findings as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write them as SARIF
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    #[command(flatten)]
    limit: TimeoutFlag,
    #[command(flatten)]
    subject: Subject,
}

impl Check {
    fn settings(&self) -> Settings {
        let only = self.only.concat();
        // Leaks and NaNs are checked only on request: by their flag, or by their own name in `--only`.
        let is_named = |check| self.only.iter().any(|named| named == &[check]);
        let is_wanted = |check: &checker::Check| match check {
            checker::Check::Leak => self.leaks || is_named(*check),
            checker::Check::Nan => self.nan || is_named(*check),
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

    /// Collects the default suppressions, unless they are turned off, and those of each file.
    fn suppressions(&self) -> Result<Suppressions> {
        let mut suppressions = Suppressions::default();
        suppressions
            .add(if self.no_default_suppressions { "" } else { Suppressions::DEFAULT })
            .map_err(|cause| Failure::Input(cause.to_string()))?;
        for path in &self.suppressions {
            let text = read_text(path).map_err(cannot(format!("read {}", path.display())))?;
            suppressions
                .add(&text)
                .map_err(|cause| Failure::Input(format!("{}:{cause}", path.display())))?;
        }
        Ok(suppressions)
    }
}

pub fn run(mut check: Check) -> Result<()> {
    let mut report = Report::new(check.suppressions()?);
    check.json.iter().chain(&check.sarif).try_for_each(|path| output::ensure_writable(path))?;
    check.subject = check.subject.prepare()?;
    let mut series = Series::new(ptxrun_tools::CHECK, check.limit.timeout)?;
    if check.schedules.is_some() && !check.subject.is_file() {
        return Err(Failure::Input("--schedules is for one kernel: give its launch".into()));
    }
    let settings = check.settings();
    for number in 0..check.schedules.map_or(1, NonZeroU64::get) {
        let seed = check.subject.machine.seed_of_run(number);
        let schedule = seed.map_or("the ascending schedule".into(), |seed| format!("seed {seed}"));
        let on_message = |process, message| {
            let line = match &message {
                Message::Progress { kernel, started_blocks, blocks, .. } => Some(format!(
                    "checking {kernel}: block {started_blocks} of {blocks}, {} found",
                    report.findings.len()
                )),
                _ => None,
            };
            report.add(process, &schedule, message);
            line
        };
        let status = series.run(&check.subject.with_seed(seed), &settings, on_message)?;
        report.end_run();
        // Status 1 is a fault, which may depend on the schedule, so the other schedules still run.
        if status > 1 {
            break;
        }
    }

    let status = series.status();
    if report.launches + report.library_calls == 0
        && report.findings.is_empty()
        && report.unchecked.is_empty()
    {
        if check.subject.is_file() && status != 0 {
            return Err(Failure::Status(status));
        }
        let nothing_launched = check.subject.nothing_launched();
        report.unchecked.push(format!("{nothing_launched}, so nothing is checked"));
    }
    // Each finding gets a command line that takes the debugger to the moment when it was made.
    report.finish(|moment| {
        let mut script = vec!["catch launch".to_owned(), "run".into()];
        script.extend((moment.launch > 0).then(|| format!("continue {}", moment.launch)));
        script.push(format!("goto {}", moment.time));
        check.subject.with_seed(moment.seed).debug_command(&script)
    });
    print_error(&report);
    check.json.map(|path| output::write(Some(&path), &report.to_json())).transpose()?;
    check.sarif.map(|path| output::write(Some(&path), &report.to_sarif())).transpose()?;
    match status {
        _ if !report.findings.is_empty() => Err(Failure::Found),
        _ if !report.unchecked.is_empty() => Err(Failure::Status(2)),
        _ => Failure::unless_zero(status),
    }
}
