//! `ptxrun doctor`: says whether a program can run and, if not, what fixes it. It does not run the program.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use ptxrun_runtime::loading::{HostFile, Obstacle, Ptx};
use ptxrun_runtime::{Device, Error, Options, plain_name};

use super::{Failure, Result, cannot, exec, library, print};

/// A library with many kernels often has the same fault in all.
const KERNELS_SHOWN: usize = 3;

struct Examination {
    device: Device,
    /// The functions of the two APIs that are not implemented.
    missing: BTreeSet<String>,
    facts: Vec<String>,
    problems: Vec<String>,
}

pub fn run(options: Options, program: &Path) -> Result<()> {
    let (path, library) = (find(program), library::unpack()?);
    let name = path.display();
    let file = HostFile::open(&path).map_err(cannot(format!("read {name}")))?;
    if file.bytes().starts_with(b"#!") {
        return Err(Failure::Input(format!(
            "{name} is a script. Name a program or library that it uses, or run it with `ptxrun exec --trace`"
        )));
    }
    if !file.is_elf() {
        return Err(Failure::Input(format!("{name} is neither an executable nor a shared library")));
    }
    let missing = HostFile::open(&library).and_then(|library| library.functions_after("missing_"));
    let mut examination = Examination {
        device: Device::new(options, |_, _| {})?,
        missing: missing.map_err(cannot(format!("read {}", library.display())))?,
        facts: Vec::new(),
        problems: Vec::new(),
    };
    examination.file(&path)?;
    if file.is_statically_linked().map_err(cannot(format!("read {name}")))? {
        examination.problems.push(format!("{name} cannot load libraries. Link it without `-static`"));
    } else {
        examination.libraries_of(&path, &library)?;
    }

    let Examination { facts, problems, .. } = examination;
    let verdict = match (problems.len(), facts.len()) {
        (0, 0) => "is linked to no CUDA code. If it loads some later, `ptxrun exec --trace` shows the calls",
        (0, _) => "can run",
        _ => "cannot run as it is",
    };
    print(|output| {
        facts.iter().try_for_each(|fact| writeln!(output, "ok: {fact}"))?;
        problems.iter().try_for_each(|problem| writeln!(output, "problem: {problem}"))?;
        writeln!(output, "{name} {verdict}")
    })?;
    if problems.is_empty() { Ok(()) } else { Err(Failure::Found) }
}

/// A bare name is a file here, or else a command.
fn find(program: &Path) -> PathBuf {
    if program.components().count() != 1 {
        return program.into();
    }
    let search = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::iter::once(".".into()).chain(std::env::split_paths(&search));
    folders.map(|folder| folder.join(program)).find(|path| path.is_file()).unwrap_or(program.into())
}

impl Examination {
    fn libraries_of(&mut self, program: &Path, ours: &Path) -> Result<()> {
        let listing = Command::new("ldd").arg(program).envs(exec::loader_variables(ours)).output();
        let listing = listing.map_err(cannot("run ldd"))?.stdout;
        let listing = String::from_utf8_lossy(&listing);
        // A library that was linked by its path has no arrow.
        let by_path =
            |line| str::rsplit_once(line, " (").filter(|it| it.0.contains('/')).map(|it| (it.0, line));
        for (name, place) in
            listing.lines().map(str::trim).filter_map(|it| it.split_once(" => ").or(by_path(it)))
        {
            match place.rsplit_once(" (") {
                _ if Obstacle::is_closed_library(name) => self.blocked(name, Obstacle::ClosedLibrary),
                _ if name.starts_with("libnvidia-ml") => self.blocked(name, Obstacle::Management),
                _ if name.starts_with("libcudart.so.1") && !library::LINKS.contains(&name) => {
                    self.blocked(&program.to_string_lossy(), Obstacle::OldRuntime);
                }
                // NVIDIA's compilers and our own library need no device code.
                Some((path, _)) if Obstacle::is_compiler(path) || library::LINKS.contains(&name) => {}
                Some((path, _)) => self.file(path.as_ref())?,
                None => self.problems.push(format!("{name} is not found. Add its folder to LD_LIBRARY_PATH")),
            }
        }
        Ok(())
    }

    fn blocked(&mut self, name: &str, obstacle: Obstacle) {
        self.problems.push(format!("{name} {obstacle}"));
    }

    fn file(&mut self, path: &Path) -> Result<()> {
        let name = &*path.to_string_lossy();
        let unreadable = || cannot(format!("read {name}"));
        let file = HostFile::open(path).map_err(unreadable())?;
        match file.static_runtimes(None) {
            Ok(runtimes) => self.facts.extend(runtimes.iter().map(|runtime| {
                format!("{name} has the static runtime of CUDA {}, which ptxrun replaces", runtime.major)
            })),
            Err(obstacle) => self.blocked(name, obstacle),
        }
        self.calls(name, &file.imports().map_err(unreadable())?);
        if let Err(error) = self.device_code(name, &file) {
            self.problems.push(format!("{name}: {error}"));
        }
        Ok(())
    }

    fn calls(&mut self, name: &str, imports: &[&str]) {
        let is_cuda = |import: &&str| {
            let rest = import.trim_start_matches('_').strip_prefix("cu").unwrap_or_default();
            rest.strip_prefix("da").unwrap_or(rest).starts_with(char::is_uppercase)
        };
        let calls: Vec<_> = imports.iter().copied().filter(is_cuda).collect();
        let missing: Vec<_> = calls.iter().copied().filter(|&call| self.missing.contains(call)).collect();
        if !missing.is_empty() {
            self.problems
                .push(format!("{name} imports calls that are not implemented: {}", missing.join(", ")));
        } else if !calls.is_empty() {
            self.facts
                .push(format!("{name} imports {}, and ptxrun has each", counted(calls.len(), "CUDA call")));
        }
    }

    fn device_code(&mut self, name: &str, file: &HostFile) -> ptxrun_runtime::Result<()> {
        let (mut kernels, mut refused, mut lacks_ptx) = (0, 0, false);
        for ptx in Ptx::registered_by(name, file.bytes(), self.device.properties().architecture)? {
            let module = match ptx {
                Err(Error::NoPtx) => {
                    lacks_ptx = true;
                    continue;
                }
                ptx => self.device.load_ptx(&ptx?, None)?,
            };
            for kernel in module.kernel_names() {
                kernels += 1;
                if let Err(error) = module.kernel(kernel).and_then(|kernel| kernel.usage()) {
                    refused += 1;
                    if refused <= KERNELS_SHOWN {
                        self.problems.push(format!("kernel {} cannot run: {error}", plain_name(kernel)));
                    }
                }
            }
        }
        if refused > KERNELS_SHOWN {
            self.problems.push(format!("{refused} of the {kernels} kernels of {name} cannot run"));
        } else if kernels > refused {
            self.facts.push(format!(
                "{name} has PTX for {} that ptxrun can run",
                counted(kernels - refused, "kernel")
            ));
        }
        if lacks_ptx { Err(Error::NoPtx) } else { Ok(()) }
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
