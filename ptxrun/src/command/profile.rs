//! `ptxrun profile`: runs the subject once for each policy of reconvergence, and writes what was counted.

use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use clap::Args;
use ptxrun_profiler::{Collector, Policy, Settings};

use super::options::TimeoutFlag;
use super::subject::Subject;
use super::{Failure, Result, output, print, process};

#[derive(Args)]
pub struct Profile {
    /// Also write the profile as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write it as one page, with a heat map, the region graph and a warp's lanes over time
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Where parted lanes meet: post-dominator, thread-frontier or none. Several are compared, in a run each.
    /// The flag alone compares all three
    #[arg(long, value_name = "POLICY,..", value_delimiter = ',', num_args = 0..=1, default_value = "post-dominator",
          default_missing_value = "post-dominator,thread-frontier,none")]
    reconvergence: Vec<Policy>,
    /// The warp whose lanes are shown over time, with its block as X[,Y[,Z]]
    #[arg(long, value_name = "[BLOCK:]WARP", default_value = "0", value_parser = parse_warp)]
    warp: ([u32; 3], usize),
    #[command(flatten)]
    limit: TimeoutFlag,
    #[command(flatten)]
    subject: Subject,
}

fn parse_warp(text: &str) -> std::result::Result<([u32; 3], usize), &'static str> {
    let (block, warp) = text.split_once(':').unwrap_or(("0", text));
    let index: Option<Vec<u32>> = block.split(',').map(|it| it.trim().parse().ok()).collect();
    let block = index
        .filter(|it| it.len() <= 3)
        .map(|it| std::array::from_fn(|axis| it.get(axis).copied().unwrap_or(0)));
    block
        .zip(warp.parse().ok())
        .ok_or("expected a warp's number, or a block and a warp such as 2,1:3")
}

pub fn run(Profile { json, html, reconvergence, warp, limit, subject }: Profile) -> Result<()> {
    json.iter().chain(&html).try_for_each(|path| output::ensure_writable(path))?;
    let subject = subject.prepare()?;
    process::survive_interrupt()?;
    let mut collector = Collector::default();
    let mut status = 0;
    for (index, &policy) in
        reconvergence.iter().enumerate().filter(|(index, it)| !reconvergence[..*index].contains(it))
    {
        let mut command = subject.command(limit.timeout)?;
        if index > 0 {
            command.stdout(Stdio::null());
        }
        let settings =
            Settings { kernel: subject.kernel_filter(), reconvergence: policy, followed: warp };
        status =
            process::observe(command, ptxrun_tools::PROFILE, &settings, |process, message| {
                collector.add(process, message);
                None
            })?;
        if status != 0 {
            if reconvergence.len() > 1 {
                note(&format!(
                    "the run with reconvergence {policy} ended with status {status}, so the comparison ends there"
                ));
            }
            break;
        }
    }

    let profile = collector.finish();
    if profile.kernels.is_empty() {
        if status != 0 {
            return Err(Failure::Status(status));
        }
        note(&format!(
            "no kernel{} was launched",
            subject.kernel_filter().map_or(String::new(), |name| format!(" named {name}"))
        ));
    }
    print(|output| write!(output, "{profile}"))?;
    json.map(|path| output::write(Some(&path), &profile.to_json())).transpose()?;
    html.map(|path| output::write(Some(&path), &profile.to_html())).transpose()?;
    Failure::unless_zero(status)
}

fn note(text: &str) {
    let _nowhere_to_complain = writeln!(std::io::stderr(), "note: {text}");
}
