//! `ptxrun opt`: runs the named passes over a module, and writes it as PTX again.

use std::path::PathBuf;

use clap::Args;
use ptxrun_analysis::hooks::Hooks;
use ptxrun_passes::{PASSES, Pass, optimise};
use ptxrun_runtime::{CodeFile, Error, PtxModule};

use super::input::Input;
use super::options::DeviceFlag;
use super::trace::TraceFlags;
use super::{Failure, Result, launch, output, print};

#[derive(Args)]
pub struct Opt {
    /// PTX, CUDA source, or a binary that holds one module; - for standard input
    #[arg(value_name = "FILE.ptx", required_unless_present = "list")]
    file: Option<PathBuf>,
    /// The passes to run, in order
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = find_pass)]
    #[arg(required_unless_present = "list")]
    passes: Vec<&'static Pass>,
    /// Where to write the PTX [default: standard output]
    #[arg(short, long, value_name = "OUT.ptx")]
    output: Option<PathBuf>,
    /// Show the passes
    #[arg(long, conflicts_with_all = ["file", "passes", "output"])]
    list: bool,
    #[command(flatten)]
    gpu: DeviceFlag,
    #[command(flatten)]
    trace: TraceFlags,
}

/// A name in `--passes` is not that of a pass.
#[derive(Debug, thiserror::Error)]
#[error("the passes are {}", pass_names())]
struct UnknownPass;

fn pass_names() -> String {
    PASSES.iter().map(|pass| pass.name).collect::<Vec<_>>().join(", ")
}

fn find_pass(name: &str) -> std::result::Result<&'static Pass, UnknownPass> {
    PASSES.iter().find(|pass| pass.name == name.trim()).ok_or(UnknownPass)
}

pub fn run(opt: Opt) -> Result<()> {
    let Some(path) = opt.file else {
        return print(|output| {
            PASSES.iter().try_for_each(|pass| writeln!(output, "{:<23}{}", pass.name, pass.summary))
        });
    };
    let mut hooks = Hooks::default();
    let names: Vec<_> = opt.passes.iter().map(|pass| pass.name).collect();
    let trace = opt.trace.options().start(&names, &mut hooks)?;
    let CodeFile { name, modules } = Input::open(&path, opt.gpu.device)?.code(opt.gpu.device)?;
    let [PtxModule { source, parsed }] = modules.try_into().map_err(|modules: Vec<_>| {
        Failure::Input(format!(
            "{name} holds {} modules. Take a kernel out with `ptxrun extract` first",
            modules.len()
        ))
    })?;

    let optimised = optimise(parsed, &source.text, &opt.passes, &hooks)
        .map_err(|error| Error::InvalidPtx(source.point_at(error.span, &error.message)))?;
    trace.finish()?;
    output::write(
        opt.output.as_deref(),
        &format!("{}{optimised}", launch::comment_lines(&source.text)),
    )
}
