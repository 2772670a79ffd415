//! Holds the table against the inline PTX in the installed toolkit's `cuda::ptx` headers.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::Failed;
use ptx_parser::StatementKind;
use ptx_parser::isa::{self, LeftOut};

use crate::tools;

const HEADERS: &str = "include/cccl/cuda/__ptx/instructions";

/// A form counts for the first of these that takes it.
const TARGETS: [&str; 7] = ["sm_90", "sm_100", "sm_120", "sm_90a", "sm_100a", "sm_107a", "sm_120a"];

/// Each constant operand takes one of these.
const CONSTANTS: [&str; 2] = ["0", "128"];

const FORMS_IN_A_KERNEL: usize = 100;

/// An `asm` statement: its text on one line, and the constraint letter of each operand.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Statement {
    text: String,
    constraints: Vec<char>,
}

impl Statement {
    /// `source` follows the opening parenthesis.
    fn read(source: &str) -> Self {
        let mut statement = Self { text: String::new(), constraints: Vec::new() };
        let mut pieces = source.split('"');
        let mut is_text = true;
        while let Some((between, literal)) =
            pieces.next().zip(pieces.next()).filter(|it| !it.0.contains(';'))
        {
            is_text &= !between.contains(':');
            match literal.trim_start_matches(['=', '+']).as_bytes() {
                _ if is_text => statement.text += literal,
                &[letter] => statement.constraints.push(letter.into()),
                _ => {}
            }
        }
        let lines = statement.text.split("\\n").flat_map(|line| line.split("//").next());
        statement.text = lines.collect::<Vec<_>>().join(" ").replace("\\t", " ");
        statement
    }

    fn with_operands(&self, constant: &str) -> String {
        let operands = self.constraints.iter().enumerate().rev();
        let text = operands.fold(self.text.clone(), |text, (at, constraint)| {
            let register = |bits| format!("%%b{bits}_{}", at % 128);
            let operand = match constraint {
                'n' => constant.into(),
                'h' => register(16),
                'l' | 'd' => register(64),
                _ => register(32),
            };
            text.replace(&format!("%{at}"), &operand)
        });
        text.replace("%%", "%")
    }
}

fn statements(folder: &Path) -> Result<BTreeSet<Statement>, Failed> {
    let mut found = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.append(&mut statements(&path)?);
        } else {
            let source = fs::read_to_string(path)?.replace(" asm volatile(", " asm(");
            found.extend(source.split(" asm(").skip(1).map(Statement::read));
        }
    }
    Ok(found)
}

/// A kernel that jumps over each form. They start on line 3.
fn kernel(target: &str, forms: &[String]) -> String {
    let registers = isa::declarations(true).replace('\n', " ");
    let lines: String =
        forms.iter().map(|form| format!("{{ @%skips bra next; {form} next: }}\n")).collect();
    format!(
        "// ptxrun: --block 32 --arg u32:1\n\
         .version 9.5 .target {target} .address_size 64 .entry k(.param .u32 skips) .minperctamemory 16 {{ \
         {registers} .reg .pred %skips; ld.param.u32 %b32_0, [skips]; setp.ne.u32 %skips, %b32_0, 0;\n{lines}}}\n"
    )
}

/// The positions of the forms that `ptxas` complains of. After a syntax error, it reads the rest
/// anew.
fn refused(target: &str, forms: &[String]) -> Result<HashSet<usize>, Failed> {
    // A last line that is wrong keeps it from generating code.
    let forms = [forms, &["add.s32 %b1_0, 1, 1;".into()]].concat();
    let file = tools::kept_file("coverage", "cccl_verdicts.ptx")?;
    let mut positions = HashSet::new();
    let mut start = 0;
    while start < forms.len() {
        fs::write(&file, kernel(target, &forms[start..]))?;
        let output = Command::new(tools::toolkit()?.join("bin/ptxas"))
            .args(["-arch", target])
            .arg(&file)
            .output()?;
        let complaints = String::from_utf8(output.stderr)?;
        let errors = complaints.lines().filter(|line| !line.contains("; warning"));
        let lines = errors
            .filter_map(|error| error.split_once(", line ")?.1.split_once(';')?.0.parse().ok());
        let found: Vec<_> =
            lines.filter_map(|line: usize| Some(start + line.checked_sub(3)?)).collect();
        start = found.iter().max().ok_or(&complaints)? + 1;
        positions.extend(found);
    }
    Ok(positions)
}

/// Runs the forms that the table has, and gives the mnemonics that it lacks.
fn run(target: &str, forms: &[String]) -> Result<BTreeSet<String>, Failed> {
    let mut lacking = BTreeSet::new();
    let mut known = Vec::new();
    for form in forms {
        let module = ptx_parser::parse(&kernel(target, std::slice::from_ref(form)))
            .map_err(|error| format!("{form} rejects its whole module: {error}"))?;
        let mut statements =
            module.functions.iter().flat_map(|it| &it.body).flat_map(|it| &it.statements);
        let unknown = statements.find_map(|statement| match &statement.kind {
            StatementKind::Unknown(unknown) => Some(unknown.name.clone()),
            _ => None,
        });
        match unknown {
            Some(name) => _ = lacking.insert(name),
            None => known.push(form.clone()),
        }
    }
    let file = tools::kept_file("coverage", "cccl.ptx")?;
    for forms in known.chunks(FORMS_IN_A_KERNEL) {
        fs::write(&file, kernel(target, forms))?;
        for engine in ["emulator", "jit"] {
            tools::succeed(&mut tools::file_command(engine, &file)?)?;
        }
    }
    println!("{target}: {} of {} forms run", known.len(), forms.len());
    Ok(lacking)
}

pub fn check() -> Result<(), Failed> {
    let page = fs::read_to_string(super::page_file())?;
    let mut open = Vec::from_iter(statements(&tools::toolkit()?.join(HEADERS))?);
    let total = open.len();
    let mut unexplained = Vec::new();
    for target in TARGETS {
        let mut accepted = Vec::new();
        for constant in CONSTANTS {
            let forms: Vec<_> =
                open.iter().map(|statement| statement.with_operands(constant)).collect();
            let refused = refused(target, &forms)?;
            accepted.extend(
                forms.into_iter().enumerate().filter(|it| !refused.contains(&it.0)).map(|it| it.1),
            );
            open = open
                .into_iter()
                .enumerate()
                .filter(|it| refused.contains(&it.0))
                .map(|it| it.1)
                .collect();
        }
        // A device must run all that its plain target has, but for what takes several GPUs.
        let is_explained = |name: &str| {
            LeftOut::find(name).is_some_and(|entry| {
                page.contains(&format!("| {entry} | It {}. |", entry.reason))
                    && (target.ends_with('a') || entry.reason == isa::SEVERAL_GPUS)
            })
        };
        let lacking = run(target, &accepted)?.into_iter().filter(|name| !is_explained(name));
        unexplained.extend(lacking.map(|name| format!("{target}: {name}")));
    }
    println!("ptxas refuses {} of {total} forms", open.len());
    if total < 1000 || open.len() > total / 50 {
        let texts: Vec<_> = open.iter().map(|statement| &statement.text).collect();
        return Err(format!(
            "the headers were misread: of {total} forms, ptxas refuses {texts:#?}"
        )
        .into());
    }
    match unexplained[..] {
        [] => Ok(()),
        _ => {
            Err(format!("these neither run nor have their reason on the page: {unexplained:#?}")
                .into())
        }
    }
}
