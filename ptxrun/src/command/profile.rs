//! `ptxrun profile`: runs the subject once for each policy of reconvergence, and writes what was
//! counted.

use std::path::PathBuf;

use clap::Args;
use ptxrun_profiler::{Collector, Policy, Settings};

use super::cannot;
use super::options::TimeoutFlag;
use super::series::Series;
use super::subject::Subject;
use super::{Failure, Result, note, output, print};

#[derive(Args)]
pub struct Profile {
    /// Also write the profile as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write it as one page, with a heat map, the region graph and a warp's lanes over time
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Set each kernel beside that of an earlier run, which --json has saved
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Where parted lanes meet: post-dominator, thread-frontier or none. Several are compared, in a
    /// run each. The flag alone compares all three
    #[arg(long, value_name = "POLICY,..", value_delimiter = ',', num_args = 0..=1)]
    #[arg(default_value = "post-dominator")]
    #[arg(default_missing_value = "post-dominator,thread-frontier,none")]
    reconvergence: Vec<Policy>,
    /// The warp whose lanes are shown over time, with its block as X[,Y[,Z]]
    #[arg(long, value_name = "[BLOCK:]WARP", default_value = "0", value_parser = parse_warp)]
    warp: ([u32; 3], usize),
    #[command(flatten)]
    limit: TimeoutFlag,
    #[command(flatten)]
    subject: Subject,
}

/// Parses `[BLOCK:]WARP` into a thread block's index and a warp's number.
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

pub fn run(
    Profile { json, html, compare, reconvergence, warp, limit, subject }: Profile,
) -> Result<()> {
    json.iter().chain(&html).try_for_each(|path| output::ensure_writable(path))?;
    let read = |path: PathBuf| {
        let what = format!("read the profile {}", path.display());
        let text = ptxrun_observe::read_text(&path).map_err(cannot(&what))?;
        ptxrun_profiler::Profile::from_json(&text).map_err(cannot(&what))
    };
    let baseline = compare.map(read).transpose()?;
    let subject = subject.prepare()?;
    let mut series = Series::new(ptxrun_tools::PROFILE, limit.timeout)?;
    let mut collector = Collector::default();
    for (index, &policy) in reconvergence.iter().enumerate() {
        if reconvergence[..index].contains(&policy) {
            continue;
        }
        let settings =
            Settings { kernel: subject.kernel_filter(), reconvergence: policy, followed: warp };
        let status = series.run(&subject, &settings, |process, message| {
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

    let status = series.status();
    let mut profile = collector.finish();
    profile.baseline = baseline.map(|it| it.kernels).unwrap_or_default();
    if profile.kernels.is_empty() {
        if status != 0 {
            return Err(Failure::Status(status));
        }
        note(&subject.nothing_launched());
    }
    print(|output| write!(output, "{profile}"))?;
    json.map(|path| output::write(Some(&path), &profile.to_json())).transpose()?;
    html.map(|path| output::write(Some(&path), &profile.to_html())).transpose()?;
    Failure::unless_zero(status)
}
