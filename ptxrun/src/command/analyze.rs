//! `ptxrun analyze`: shows each kernel's structure, and what its lanes do.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use ptxrun_analysis::hooks::Hooks;
use ptxrun_analyze::model::{BlockShape, Report, ShapeOrigin, VERSION};
use ptxrun_analyze::{Analyzer, declared_block, write_dot, write_json, write_text};
use ptxrun_runtime::{COMPILER_PASSES, Dim3, Properties};

use super::input::Input;
use super::launch::{Launch, parse_shape};
use super::options::{BackendFlag, DeviceFlag};
use super::trace::TraceFlags;
use super::{Result, print};

#[derive(Args)]
pub struct Analyze {
    /// PTX, CUDA source, a fatbin, or a binary that holds fatbins; - for standard input
    file: PathBuf,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Mangled or plain name [default: every kernel]
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Threads in a block [default: from the `// ptxrun:` comment, .reqntid or .maxntid, or else
    /// 256]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_shape)]
    block: Option<Dim3>,
    /// If a function is larger, show only regions: the JIT's analyses can take quadratic time
    #[arg(long, value_name = "N", default_value_t = 5000)]
    max_basic_blocks: usize,
    #[command(flatten)]
    generator: BackendFlag,
    #[command(flatten)]
    gpu: DeviceFlag,
    #[command(flatten)]
    trace: TraceFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Dot,
}

pub fn run(options: Analyze) -> Result<()> {
    let backend = options.generator.backend.resolve()?;
    let mut hooks = Hooks::default();
    let trace = options.trace.options().start(COMPILER_PASSES, &mut hooks)?;
    let input = Input::open(&options.file, options.gpu.device)?;
    let file = match options.kernel.as_deref() {
        None => input.code(options.gpu.device)?,
        wanted => input.kernel_index(options.gpu.device)?.code_of(wanted)?,
    };
    let chosen = match options.kernel.as_deref() {
        None if file.kernels().next().is_some() => file.kernels().collect(),
        name => file.find_kernel(name)?,
    };
    let mut kernels = Vec::new();
    // The kernels of one module are adjacent, and share an analyzer.
    for in_module in chosen.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
        let module = in_module[0].0;
        let analyzer = Analyzer::new(module, backend, &hooks, options.max_basic_blocks);
        let comment = Launch::from_comments(&file.name, &module.source.text)?;
        let launched =
            comment.kernel.as_deref().map(|name| file.find_kernel(Some(name))).transpose()?;
        for &(_, id) in in_module {
            // The comment's block shape holds only for the kernel that it names, if it names one.
            let is_launched = launched.as_ref().is_none_or(|launched| launched[0].1 == id);
            let block = match (options.block, comment.block.filter(|_| is_launched)) {
                (Some(block), _) => checked_shape(block, ShapeOrigin::Option)?,
                (None, Some(block)) => checked_shape(block, ShapeOrigin::Comment)?,
                (None, None) => declared_block(&module.parsed, id),
            };
            kernels.push(analyzer.kernel(id, block));
        }
    }
    trace.finish()?;
    let write = match options.format {
        Format::Text => write_text,
        Format::Json => write_json,
        Format::Dot => write_dot,
    };
    print(|output| write(&Report { version: VERSION, file: file.name.clone(), kernels }, output))
}

/// Checks that a device can run thread blocks of this shape, and records who asked for it.
fn checked_shape(block: Dim3, from: ShapeOrigin) -> Result<BlockShape> {
    Properties::check_block(block)?;
    Ok(BlockShape { shape: [block.x, block.y, block.z], from })
}
