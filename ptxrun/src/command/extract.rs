//! `ptxrun extract`: lists a file's kernels, or writes one as a module of its own.

use std::collections::HashSet;
use std::path::PathBuf;

use clap::Args;
use ptxrun_capture::{Capture, is_capture};
use ptxrun_passes::extract;
use ptxrun_runtime::{KernelIndex, plain_name};

use super::input::Input;
use super::options::DeviceFlag;
use super::{Result, note, output, print};

#[derive(Args)]
pub struct Extract {
    /// PTX, CUDA source, a fatbin, an executable, a library or a capture; - for standard input
    file: PathBuf,
    /// Mangled or plain name. Without this and -o, the kernels are listed
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Where to write the PTX [default: standard output]
    #[arg(short, long, value_name = "OUT.ptx")]
    output: Option<PathBuf>,
    #[command(flatten)]
    gpu: DeviceFlag,
}

pub fn run(Extract { file, kernel, output, gpu }: Extract) -> Result<()> {
    let mut input = Input::open(&file, gpu.device)?;
    if is_capture(input.bytes()) {
        input =
            Input::new(input.name.clone(), Capture::read(&input.name, input.bytes())?.ptx.into());
    }
    let index = input.kernel_index(gpu.device)?;
    if kernel.is_none() && output.is_none() {
        return list(&index);
    }
    let name = index.choose(kernel.as_deref())?;
    let definitions = index.names().filter(|&other| other == name).count();
    let module = index.definitions(name).next().expect("the name is from the index")?;
    let extracted =
        extract(&module.parsed, module.parsed.kernel(name).expect("the module defines it"));
    output::write(output.as_deref(), &extracted.module.to_string())?;

    let mut notes: Vec<_> =
        extracted.bodiless.iter().map(|name| format!("{} has no body", described(name))).collect();
    if definitions > 1 {
        notes.push(format!(
            "{definitions} modules define this kernel; it is taken from {}",
            module.source.name
        ));
    }
    notes.iter().for_each(|text| note(text));
    Ok(())
}

/// Prints each kernel's name once, even if several modules define it.
fn list(index: &KernelIndex) -> Result<()> {
    let mut seen = HashSet::new();
    let mut names = index.names().filter(|&name| seen.insert(name));
    print(|output| names.try_for_each(|name| writeln!(output, "{}", described(name))))
}

/// Formats a plain name and, since overloads share that, the mangled one after it.
fn described(name: &str) -> String {
    match plain_name(name) {
        plain if plain == name => plain,
        plain => format!("{plain}  ({name})"),
    }
}
