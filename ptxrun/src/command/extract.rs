//! `ptxrun extract`: lists a file's kernels, or writes one as a module of its own.

use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use ptxrun_capture::{Capture, is_capture};
use ptxrun_passes::extract;
use ptxrun_runtime::{Architecture, CodeFile, plain_name};

use super::{Result, cannot, output, print};

#[derive(Args)]
pub struct Extract {
    /// PTX, a fatbin, an executable, a library or a capture
    file: PathBuf,
    /// Mangled or plain name. Without this and -o, the kernels are listed
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Where to write the PTX [default: standard output]
    #[arg(short, long, value_name = "OUT.ptx")]
    output: Option<PathBuf>,
    /// The GPU whose PTX to take from a fatbin: sm_80 or sm_90
    #[arg(long, env = "PTXRUN_DEVICE", default_value_t)]
    device: Architecture,
}

pub fn run(Extract { file, kernel, output, device }: Extract) -> Result<()> {
    let image = std::fs::read(&file).map_err(cannot(format!("read {}", file.display())))?;
    let name = file.to_string_lossy();
    let image = if is_capture(&image) { Capture::read(&name, &image)?.ptx.into() } else { image };
    let file = CodeFile::read(&name, &image, device.number())?;
    if kernel.is_none() && output.is_none() {
        return list(&file);
    }
    let definitions = file.find_kernel(kernel.as_deref())?;
    let (module, id) = definitions[0];
    let extracted = extract(&module.parsed, id);
    output::write(output.as_deref(), &extracted.module.to_string())?;

    let mut notes: Vec<_> =
        extracted.bodiless.iter().map(|name| format!("{} has no body", described(name))).collect();
    if definitions.len() > 1 {
        notes.push(format!(
            "{} modules define this kernel; it is taken from {}",
            definitions.len(),
            module.source.name
        ));
    }
    for note in notes {
        let _nowhere_to_complain = writeln!(std::io::stderr(), "note: {note}");
    }
    Ok(())
}

fn list(file: &CodeFile) -> Result<()> {
    let mut seen = HashSet::new();
    let mut names =
        file.kernels().map(|(module, id)| &module.parsed[id].name).filter(|&name| seen.insert(name));
    print(|output| names.try_for_each(|name| writeln!(output, "{}", described(name))))
}

/// Overloads share a plain name, so the mangled one follows it.
fn described(name: &str) -> String {
    match plain_name(name) {
        plain if plain == name => plain,
        plain => format!("{plain}  ({name})"),
    }
}
