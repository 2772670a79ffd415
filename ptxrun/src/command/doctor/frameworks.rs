//! The part of `doctor` that knows PyTorch and JAX.

use std::path::Path;

use ptxrun_runtime::loading::{HostFile, Image};
use ptxrun_runtime::{DeviceChoice, Options};

use super::Findings;
use crate::command::{Result, cannot, exec};

/// Has a Python import each framework that it has. Only the adapters know which releases they
/// understand, and only the interpreter knows where its packages are.
pub fn ask_python(
    options: &Options,
    python: &Path,
    library: &Path,
    findings: &mut Findings,
) -> Result<()> {
    for package in ["torch", "jax"] {
        let arguments = [library.with_file_name("python/doctor.py").into(), package.into()];
        let output = exec::command(options, python.as_os_str(), &arguments)?.output();
        let output = output.map_err(cannot(format!("run {}", python.display())))?;
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            findings.facts.extend(line.strip_prefix("ok: ").map(String::from));
            findings.problems.extend(line.strip_prefix("problem: ").map(String::from));
        }
        if !output.status.success() {
            let errors = String::from_utf8_lossy(&output.stderr);
            let cause = errors.lines().last().unwrap_or_default();
            findings
                .problems
                .push(format!("{package} does not start ({}): {cause}", output.status));
        }
    }
    Ok(())
}

/// Returns what there is to say about PyTorch's library of operators, if the file is that and has
/// no PTX. Python then calls none of its device code, nor that of the libraries which it needs.
pub fn operators_without_ptx(path: &Path) -> Option<String> {
    if path.file_name()? != "libtorch_cuda.so" {
        return None;
    }
    let file = HostFile::open(path).ok()?;
    // All its modules are built with the same flags.
    let first = Image::registered_by("", file.bytes()).ok()?.into_iter().next()?;
    let device = first.device(DeviceChoice::Auto);
    first.into_ptx(device).is_err().then(|| {
        let path = path.display();
        format!("{path} has no PTX, so in Python PyTorch's built-in operators run as CPU code")
    })
}
