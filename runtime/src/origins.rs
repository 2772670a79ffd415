//! Gives the JIT's remarks the line, the text and the result register of each instruction.

use ptx_parser::{LineIndex, Module, Operand, StatementKind};
use ptxrun_machine::program::{Instruction, Program, Site};

/// Where each instruction of a decoded program came from in the PTX.
pub struct Origins(Vec<Vec<Origin>>);

struct Origin {
    line: u32,
    /// The name of the register that the instruction writes, if it writes one.
    result: Option<String>,
    text: String,
}

impl Origins {
    /// Describes each instruction of `program`, which was decoded from `module`, which was parsed
    /// from `text`.
    pub fn new(text: &str, lines: &LineIndex, module: &Module, program: &Program) -> Self {
        let functions = program.functions.iter().map(|function| {
            let mut parsed = module.functions.iter().filter(|it| it.name == function.name);
            let body =
                parsed.find_map(|it| it.body.as_ref()).expect("a decoded function has a body");
            let describe = |decoded: &Instruction| {
                let Some(statement) = body.statements.get(decoded.origin as usize) else {
                    return Origin { line: lines.line(body.end), result: None, text: "}".into() };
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
                let words: Vec<_> = text[statement.span.range()].split_whitespace().collect();
                Origin {
                    line: lines.line(statement.span),
                    result: result.filter(has_register).map(|it| module.show(it).to_string()),
                    text: words.join(" "),
                }
            };
            function.body.iter().map(describe).collect()
        });
        Self(functions.collect())
    }

    fn of(&self, site: Site) -> &Origin {
        &self.0[site.function.0 as usize][site.pc as usize]
    }
}

impl ptxrun_jit::Source for Origins {
    fn line(&self, site: Site) -> u32 {
        self.of(site).line
    }

    fn text(&self, site: Site) -> &str {
        &self.of(site).text
    }

    fn result_name(&self, site: Site) -> Option<String> {
        self.of(site).result.clone()
    }
}
