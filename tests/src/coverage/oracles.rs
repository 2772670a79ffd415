//! Which tests hold which instructions.

use std::collections::HashSet;

use libtest_mimic::Failed;
use ptx_parser::{Family, Opcode, StatementKind};

use crate::tools::{self, Build};

/// The programs of `tests/cuda/` that are about a family, the most searching first.
fn programs(family: Family) -> &'static [&'static str] {
    match family {
        Family::Arithmetic | Family::Logic | Family::Conversion => {
            &["maths", "halves", "accuracy", "memory", "precision"]
        }
        Family::Video => &["video"],
        Family::Memory => &["memory", "progress", "tensor_maps"],
        Family::Control => &["barriers", "warps", "control", "services", "progress", "pipelines"],
        Family::Asynchronous => {
            &["pipelines", "tensor_maps", "clusters", "limits", "bulk", "cancellation"]
        }
        Family::Matrix => &["wmma"],
        Family::Texture => &["textures", "surfaces"],
    }
}

/// Tests by name, each with its instructions.
pub struct Oracles {
    programs: Vec<(String, HashSet<Opcode>)>,
    /// Those with the fewest instructions come first, as they are the likeliest to be about one.
    files: Vec<(String, HashSet<Opcode>)>,
}

fn opcodes(ptx: &str) -> Result<HashSet<Opcode>, Failed> {
    let module = ptx_parser::parse(ptx)?;
    let statements =
        module.functions.iter().flat_map(|it| &it.body).flat_map(|body| &body.statements);
    let opcode = |kind: &StatementKind| match kind {
        StatementKind::Instruction(instruction) => Some(instruction.mnemonic.opcode()),
        _ => None,
    };
    Ok(statements.filter_map(|statement| opcode(&statement.kind)).collect())
}

impl Oracles {
    pub fn find() -> Result<Self, Failed> {
        let mut oracles = Self { programs: Vec::new(), files: Vec::new() };
        for (_, name, source) in tools::sources("cuda", "cu") {
            if Family::ALL.iter().any(|&family| programs(family).contains(&name.as_str())) {
                let program = Build::wanted_by(&source)[0].compile(&name, &source)?;
                oracles.programs.push((name, opcodes(&tools::ptx_of(&program)?)?));
            }
        }
        for (_, name, text) in tools::sources("ptx", "ptx") {
            if !text.contains("// status: 2")
                && (text.contains("// expect:") || text.contains("// error:"))
            {
                oracles.files.push((name, opcodes(&text)?));
            }
        }
        oracles.files.sort_by_key(|(name, opcodes)| (name.starts_with("fault"), opcodes.len()));
        Ok(oracles)
    }

    pub fn of(&self, opcode: Opcode) -> Vec<String> {
        let holds = |name: &&&str| {
            self.programs.iter().any(|(it, held)| it == *name && held.contains(&opcode))
        };
        let programs = programs(opcode.family()).iter().filter(holds).take(2);
        let mut names: Vec<_> = programs.map(|name| format!("`cuda::{name}`")).collect();
        if opcode.family() == Family::Matrix {
            names.insert(0, "`matrix::`".into());
        }
        if names.is_empty() {
            let file = self.files.iter().find(|(_, held)| held.contains(&opcode));
            names.extend(file.map(|(name, _)| format!("`file::{name}`")));
        }
        names
    }
}
