//! `ptxrun doctor`: says whether a program can run and, if not, what fixes it. It does not run the
//! program, unless that is Python itself.

mod code;
mod frameworks;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use ptxrun_bridge::libraries::replacement_for;
use ptxrun_runtime::loading::{HostFile, Obstacle};
use ptxrun_runtime::{Device, Options};

use super::{Failure, Result, cannot, exec, library, print};

/// The lines of the report.
#[derive(Default)]
struct Findings {
    /// What is in order. Each is printed after `ok:`.
    facts: Vec<String>,
    /// What keeps the program from running.
    problems: Vec<String>,
}

/// The state of examining one program and its libraries.
struct Examination {
    program: PathBuf,
    /// The functions of the replaced libraries that ptxrun does not implement.
    missing: BTreeSet<String>,
    /// The program and its libraries, whose device code is examined last.
    files: Vec<(String, HostFile)>,
    findings: Findings,
}

pub fn run(options: Options, program: &Path) -> Result<()> {
    let path = find(program);
    let library = library::unpack()?;
    let name = path.display();
    let file = HostFile::open(&path).map_err(cannot(format!("read {name}")))?;
    if file.bytes().starts_with(b"#!") {
        return Err(Failure::Input(format!(
            "{name} is a script. Name a program or library that it uses, or run it with `ptxrun exec --trace`"
        )));
    }
    if !file.is_elf() {
        return Err(Failure::Input(format!(
            "{name} is neither an executable nor a shared library"
        )));
    }
    let mut missing = BTreeSet::new();
    for each in &library::LIBRARIES {
        let path = library.with_file_name(each.file_name);
        let names = HostFile::open(&path).and_then(|file| file.functions_after("missing_"));
        missing.extend(names.map_err(cannot(format!("read {}", path.display())))?);
    }
    let mut examination = Examination {
        program: path.clone(),
        missing,
        files: Vec::new(),
        findings: Findings::default(),
    };
    if let Some(fact) = frameworks::operators_without_ptx(&path) {
        examination.findings.facts.push(fact);
    } else {
        examination.examine_file(&path)?;
        if file.is_statically_linked().map_err(cannot(format!("read {name}")))? {
            let problem = format!("{name} cannot load libraries. Link it without `-static`");
            examination.findings.problems.push(problem);
        } else {
            examination.examine_libraries(&path, &library)?;
        }
        let device = Device::new(options.clone(), |_, _| {})?;
        code::examine(&device, &examination.files, &mut examination.findings);
    }
    if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python")) {
        frameworks::ask_python(&options, &path, &library, &mut examination.findings)?;
    }

    let Findings { facts, problems } = examination.findings;
    let verdict = match (problems.len(), facts.len()) {
        (0, 0) => {
            "is linked to no CUDA code. If it loads some later, `ptxrun exec --trace` shows the calls"
        }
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

/// Resolves a bare name in the current folder, and then on the `PATH`. Any other path stays as it
/// is.
fn find(program: &Path) -> PathBuf {
    if program.components().count() != 1 {
        return program.into();
    }
    let search = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::iter::once(".".into()).chain(std::env::split_paths(&search));
    folders.map(|folder| folder.join(program)).find(|path| path.is_file()).unwrap_or(program.into())
}

/// Returns what `ldd` prints for a file, with our library `ours` preloaded.
fn list_libraries(file: &Path, ours: &Path) -> Result<String> {
    let listing = Command::new("ldd").arg(file).envs(exec::loader_variables(ours)).output();
    let listing = listing.map_err(cannot("run ldd"))?;
    Ok(String::from_utf8_lossy(&[listing.stdout, listing.stderr].concat()).into())
}

impl Examination {
    /// Examines each library that `ldd` lists for the program, with our library `ours` preloaded.
    fn examine_libraries(&mut self, program: &Path, ours: &Path) -> Result<()> {
        let listing = list_libraries(program, ours)?;
        // Each library is on an indented line. The loader's complaints, such as of a missing
        // version, are not.
        let (libraries, remarks): (Vec<_>, Vec<_>) =
            listing.lines().partition(|line| line.starts_with('\t'));
        let complaints = remarks
            .into_iter()
            .filter(|line| line.contains(" not found") || line.contains("error"));
        self.findings.problems.extend(complaints.map(|line| format!("the loader says: {line}")));
        // A library that was linked by its path has no arrow.
        let by_path = |line| {
            let (path, _) = str::rsplit_once(line, " (")?;
            path.contains('/').then_some((path, line))
        };
        let libraries: Vec<_> = libraries
            .into_iter()
            .filter_map(|line| line.trim().split_once(" => ").or(by_path(line.trim())))
            .map(|(name, place)| (name, place.rsplit_once(" (").map(|(path, _)| path)))
            .collect();
        // An extension of PyTorch is a shared library, and only Python has the adapter.
        let mut unused = String::new();
        if program.extension().is_some_and(|extension| extension == "so") {
            for path in libraries.iter().filter_map(|&(_, path)| path) {
                if let Some(fact) = frameworks::operators_without_ptx(path.as_ref()) {
                    self.findings.facts.push(fact);
                    unused = format!("{path} {}", list_libraries(path.as_ref(), ours)?);
                }
            }
        }
        for (name, path) in libraries {
            match path {
                _ if unused.contains(&format!("{name} ")) => {}
                _ if replacement_for(name).is_some() => {
                    self.findings.facts.push(format!("ptxrun replaces {name}"))
                }
                _ if Obstacle::is_closed_library(name) => {
                    self.add_obstacle(name, Obstacle::ClosedLibrary)
                }
                _ if name.starts_with("libcudart.so.1") && !library::LINKS.contains(&name) => {
                    self.add_obstacle(&program.to_string_lossy(), Obstacle::OldRuntime);
                }
                // NVIDIA's compilers and our own library need no device code.
                Some(path) if Obstacle::is_compiler(path) || library::LINKS.contains(&name) => {}
                Some(path) => self.examine_file(path.as_ref())?,
                None => self
                    .findings
                    .problems
                    .push(format!("{name} is not found. Add its folder to LD_LIBRARY_PATH")),
            }
        }
        Ok(())
    }

    fn add_obstacle(&mut self, name: &str, obstacle: Obstacle) {
        self.findings.problems.push(format!("{name} {obstacle}"));
    }

    /// Examines a file's static runtimes and imports, and keeps it for [`code::examine`].
    fn examine_file(&mut self, path: &Path) -> Result<()> {
        let name = &*path.to_string_lossy();
        let unreadable = || cannot(format!("read {name}"));
        let file = HostFile::open(path).map_err(unreadable())?;
        match file.static_runtimes(Some(&self.program)) {
            Ok(runtimes) => self.findings.facts.extend(runtimes.iter().map(|runtime| {
                format!(
                    "{name} has the static runtime of CUDA {}, which ptxrun replaces",
                    runtime.major
                )
            })),
            Err(obstacle) => self.add_obstacle(name, obstacle),
        }
        self.examine_imports(name, &file.imports().map_err(unreadable())?);
        self.files.push((name.into(), file));
        Ok(())
    }

    /// Reports the imported CUDA calls that are not implemented, or else that all are.
    fn examine_imports(&mut self, name: &str, imports: &[&str]) {
        let is_cuda = |import: &&str| {
            const PREFIXES: [&str; 9] = [
                "cu", "cuda", "cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nvml",
            ];
            let rests = PREFIXES.map(|prefix| import.trim_start_matches('_').strip_prefix(prefix));
            rests.into_iter().flatten().any(|rest| rest.starts_with(char::is_uppercase))
        };
        let calls: Vec<_> = imports.iter().copied().filter(is_cuda).collect();
        let missing: Vec<_> =
            calls.iter().copied().filter(|&call| self.missing.contains(call)).collect();
        if !missing.is_empty() {
            self.findings.problems.push(format!(
                "{name} imports calls that are not implemented: {}",
                missing.join(", ")
            ));
        } else if !calls.is_empty() {
            self.findings.facts.push(format!(
                "{name} imports {}, and ptxrun has each",
                counted(calls.len(), "CUDA call")
            ));
        }
    }
}

/// Formats a count with its noun, as in "1 kernel" or "2 kernels".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
