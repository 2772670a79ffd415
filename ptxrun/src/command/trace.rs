//! The flags that show what the compiler's passes do, which every subcommand that compiles has.

use clap::Args;
use ptxrun_runtime::{TraceOptions, parse_switch};

#[derive(Args)]
#[command(next_help_heading = "Passes, shown on standard error")]
pub struct TraceFlags {
    /// Tell what each pass did, and why it declined
    #[arg(long, env = "PTXRUN_REMARKS", value_parser = parse_switch)]
    remarks: bool,
    /// Count what each pass did
    #[arg(long, env = "PTXRUN_STATS", value_parser = parse_switch)]
    stats: bool,
    /// Measure the time that each pass takes
    #[arg(long, env = "PTXRUN_TIME_PASSES", value_parser = parse_switch)]
    time_passes: bool,
    /// Show each function after these passes
    #[arg(long, env = "PTXRUN_PRINT_AFTER", value_name = "PASS", value_delimiter = ',')]
    print_after: Vec<String>,
    /// Show the JIT's vector code or machine code beside its PTX lines
    #[arg(long, env = "PTXRUN_EMIT", value_name = "FORM", value_parser = ["ir", "asm"])]
    emit: Option<String>,
    /// Check the code after each pass
    #[arg(long, env = "PTXRUN_VERIFY_EACH", value_parser = parse_switch)]
    verify_each: bool,
}

impl TraceFlags {
    pub fn options(self) -> TraceOptions {
        let Self { remarks, stats, time_passes, mut print_after, emit, verify_each } = self;
        print_after.retain(|pass| !pass.is_empty());
        let options = TraceOptions { remarks, stats, time_passes, print_after, verify_each };
        emit.iter().fold(options, |options, form| {
            options.emitting(form).expect("clap has checked the form")
        })
    }
}
