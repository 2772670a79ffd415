//! `ptxrun coverage`: runs the subject, and writes which lines of its device code have run.

use std::path::PathBuf;

use clap::Args;
use ptxrun_coverage::Settings;

use super::input::Input;
use super::options::TimeoutFlag;
use super::series::Series;
use super::subject::Subject;
use super::{Failure, Result, note, output, print_error};

#[derive(Args)]
pub struct Coverage {
    /// Also write the counts in lcov's format
    #[arg(long, value_name = "FILE")]
    lcov: Option<PathBuf>,
    #[command(flatten)]
    limit: TimeoutFlag,
    #[command(flatten)]
    subject: Subject,
}

pub fn run(Coverage { lcov, limit, subject }: Coverage) -> Result<()> {
    lcov.iter().try_for_each(|path| output::ensure_writable(path))?;
    let subject = subject.prepare()?;
    let mut coverage = ptxrun_coverage::Coverage::default();
    let settings = Settings { kernel: subject.kernel_filter() };
    let status = Series::new(ptxrun_tools::COVERAGE, limit.timeout)?.run(
        &subject,
        &settings,
        |process, message| {
            coverage.add(process, message);
            None
        },
    )?;

    let device = subject.machine.options().device;
    for path in std::mem::take(&mut coverage.binaries) {
        match Input::open(&path, device).and_then(|input| input.code(device)) {
            Ok(code) => code.modules.into_iter().for_each(|module| coverage.add_module(module)),
            Err(cause) => note(&format!(
                "the kernels of {} that never ran are left out: {cause}",
                path.display()
            )),
        }
    }
    for name in coverage.drop_missing_files() {
        note(&format!("{name} is left out, since there is no such file"));
    }
    if coverage.is_empty() {
        Failure::unless_zero(status)?;
        return Err(Failure::Input(
            "no device code has source lines: build it with -G or -lineinfo".into(),
        ));
    }
    print_error(&coverage);
    lcov.map(|path| output::write(Some(&path), &coverage.to_lcov())).transpose()?;
    Failure::unless_zero(status)
}
