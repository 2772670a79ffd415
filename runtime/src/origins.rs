//! What the JIT's remarks say about an instruction: its line, its text, and the register that it writes.

use ptx_parser::{LineIndex, Module, Operand, StatementKind};
use ptxrun_machine::program::{Instruction, Program, Site};

/// By function and instruction.
pub struct Origins(Vec<Vec<(u32, Option<String>, String)>>);

impl Origins {
    /// `program` was decoded from `module`, which was parsed from `text`.
    pub fn new(text: &str, lines: &LineIndex, module: &Module, program: &Program) -> Self {
        let functions = program.functions.iter().map(|function| {
            let mut parsed = module.functions.iter().filter(|it| it.name == function.name);
            let body =
                parsed.find_map(|it| it.body.as_ref()).expect("a decoded function has a body");
            let describe = |decoded: &Instruction| {
                let Some(statement) = body.statements.get(decoded.origin as usize) else {
                    return (lines.line(body.end), None, "}".into());
                };
                let result = match &statement.kind {
                    StatementKind::Instruction(parsed) if !decoded.writes().is_empty() => {
                        parsed.operands.first()
                    }
                    _ => None,
                };
                let has_register = |result: &&Operand| {
                    result.elements().iter().any(|it| matches!(it, Operand::Register(_)))
                };
                (
                    lines.line(statement.span),
                    result.filter(has_register).map(|it| module.show(it).to_string()),
                    text[statement.span.range()].split_whitespace().collect::<Vec<_>>().join(" "),
                )
            };
            function.body.iter().map(describe).collect()
        });
        Self(functions.collect())
    }
}

impl ptxrun_jit::Source for Origins {
    fn line(&self, site: Site) -> u32 {
        self.0[site.function.0 as usize][site.pc as usize].0
    }

    fn text(&self, site: Site) -> &str {
        &self.0[site.function.0 as usize][site.pc as usize].2
    }

    fn result_name(&self, site: Site) -> Option<String> {
        self.0[site.function.0 as usize][site.pc as usize].1.clone()
    }
}
