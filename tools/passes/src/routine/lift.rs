//! Turns a parsed body into a routine.

use std::rc::Rc;

use ptx_parser::{
    Body, FunctionId, Instruction, Label, LabelId, LabelKind, Module, Opcode, Operand,
    StatementKind, Tuning, UnknownInstruction,
};
use ptxrun_analysis::BlockId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Block, Names, Op, Origin, Routine, Terminator};
use crate::Error;

impl Routine {
    /// Takes the function's body out of the module, and makes a routine of it. Returns `None` if
    /// there is no body. `outer` holds the module's top-level names.
    pub fn lift(
        module: &mut Module,
        id: FunctionId,
        outer: &Rc<Names>,
    ) -> Result<Option<Self>, Error> {
        let Some(mut body) = module.functions[id.0 as usize].body.take() else { return Ok(None) };
        refuse_unknown_jumps(&body)?;
        let declared = body.statements.iter().filter_map(|statement| match statement.kind {
            StatementKind::Variable(id) => Some(id),
            _ => None,
        });
        let mut routine = Self {
            id,
            blocks: Vec::new(),
            variables: declared.collect(),
            labels: Vec::new(),
            locations: std::mem::take(&mut body.locations),
            names: Names::within(outer),
        };
        routine.make_names_unique(module, &mut body);
        routine.build_blocks(module, body);
        Ok(Some(routine))
    }

    /// Renames variables so that all fit into one scope. An unknown instruction's operands are only
    /// text, so the names in that are replaced too.
    fn make_names_unique(&mut self, module: &mut Module, body: &mut Body) {
        let mut unknowns: Vec<_> = (body.statements.iter_mut())
            .filter_map(|statement| match &mut statement.kind {
                StatementKind::Unknown(unknown) => Some((spellings(module, unknown), unknown)),
                _ => None,
            })
            .collect();
        let prototype = module[self.id].prototype.clone();
        for id in [&prototype.results, &prototype.parameters, &self.variables].into_iter().flatten()
        {
            let variable = &mut module.variables[id.0 as usize];
            variable.name = self.names.claim(&variable.name, variable.count.is_some());
        }
        for (old, unknown) in &mut unknowns {
            let new: FxHashMap<_, _> = old.drain(..).zip(spellings(module, unknown)).collect();
            let respelled =
                words(&unknown.operands).map(|word| new.get(word).map_or(word, String::as_str));
            unknown.operands = respelled.collect();
        }
    }

    /// Splits the statements into basic blocks. A guarded return, exit, trap or switch becomes a
    /// branch to a block of its own.
    fn build_blocks(&mut self, module: &Module, body: Body) {
        // Block 1 + N starts at label N. The blocks are put in order at the end.
        self.blocks = vec![Block::default(); 1 + body.labels.len()];
        let mut order = vec![BlockId::ENTRY];
        let mut call_labels = vec![LabelId(0); body.labels.len()];
        for (at, Label { name, kind }) in body.labels.iter().enumerate() {
            if matches!(kind, LabelKind::CallTargets(_) | LabelKind::CallPrototype(_)) {
                call_labels[at] = LabelId(self.labels.len() as u32);
                self.labels.push(Label { name: self.names.claim(name, false), kind: kind.clone() });
            }
        }
        let targets = branch_targets(&body);
        let mut current = BlockId::ENTRY;
        let mut location = None;
        for statement in body.statements {
            let origin = Origin { span: statement.span, location };
            match statement.kind {
                StatementKind::Location(id) => location = Some(id),
                StatementKind::Label(id) if targets.contains(&id) => {
                    self.terminate(current, Terminator::Jump(block_at(id)), origin);
                    current = block_at(id);
                    self.blocks[current].name = Some(body.labels[id.0 as usize].name.clone());
                    order.push(current);
                }
                StatementKind::Instruction(mut instruction) => {
                    let Some(terminator) =
                        terminator_of(&instruction, &body.labels, module[self.id].is_kernel)
                    else {
                        if let Some(Operand::Label(label)) = instruction.operands.last_mut() {
                            *label = call_labels[label.0 as usize];
                        }
                        self.blocks[current].ops.push(Op::new(instruction, origin));
                        continue;
                    };
                    let next = self.add_block(Block::default());
                    let terminator = match (instruction.guard, terminator) {
                        (None, terminator) => terminator,
                        (Some(guard), Terminator::Jump(target)) => {
                            Terminator::Branch(guard, [target, next])
                        }
                        (Some(guard), terminator) => {
                            let taken = self.add_block(Block::empty(terminator, origin));
                            order.push(taken);
                            Terminator::Branch(guard, [taken, next])
                        }
                    };
                    self.terminate(current, terminator, origin);
                    current = next;
                    order.push(next);
                }
                kind @ (StatementKind::Unknown(_) | StatementKind::Pragma(_)) => {
                    self.blocks[current].ops.push(Op { kind, origin });
                }
                _ => {}
            }
        }
        let never_returns = module[self.id].prototype.tuning(Tuning::NoReturn).is_some();
        let last = if never_returns { Terminator::Trap } else { Terminator::Return };
        self.terminate(current, last, Origin { span: body.end, location });
        self.reorder_blocks(&order);
        self.remove_unreachable();
    }

    fn terminate(&mut self, block: BlockId, terminator: Terminator, origin: Origin) {
        self.blocks[block].terminator = terminator;
        self.blocks[block].origin = origin;
    }
}

/// Returns the basic block that starts at a label, as `build_blocks` first numbers them.
fn block_at(label: LabelId) -> BlockId {
    BlockId::new(1 + label.0 as usize)
}

/// Returns the labels that some branch or switch can jump to.
fn branch_targets(body: &Body) -> FxHashSet<LabelId> {
    let mut targets = FxHashSet::default();
    for statement in &body.statements {
        if let StatementKind::Instruction(instruction) = &statement.kind
            && let Some(&Operand::Label(label)) = instruction.operands.last()
        {
            match &body[label].kind {
                LabelKind::Code => targets.extend([label]),
                LabelKind::BranchTargets(labels) => targets.extend(labels),
                LabelKind::CallTargets(_) | LabelKind::CallPrototype(_) => {}
            }
        }
    }
    targets
}

/// Returns the terminator that an instruction stands for, apart from its guard, if it ends a basic
/// block.
fn terminator_of(
    instruction: &Instruction,
    labels: &[Label],
    in_kernel: bool,
) -> Option<Terminator> {
    Some(match (instruction.mnemonic.opcode(), &instruction.operands[..]) {
        (Opcode::Bra, &[Operand::Label(label)]) => Terminator::Jump(block_at(label)),
        (Opcode::Brx, [index, Operand::Label(list)]) => {
            let LabelKind::BranchTargets(targets) = &labels[list.0 as usize].kind else {
                return None;
            };
            Terminator::Switch(index.clone(), targets.iter().copied().map(block_at).collect())
        }
        (Opcode::Ret, _) => Terminator::Return,
        (Opcode::Exit, _) if in_kernel => Terminator::Return,
        (Opcode::Exit, _) => Terminator::Exit,
        (Opcode::Trap, _) => Terminator::Trap,
        _ => return None,
    })
}

/// Fails if an unknown instruction names a label. It may jump there, and then the control-flow
/// graph would be wrong.
fn refuse_unknown_jumps(body: &Body) -> Result<(), Error> {
    let labels: FxHashSet<_> = body.labels.iter().map(|label| label.name.as_str()).collect();
    for statement in &body.statements {
        if let StatementKind::Unknown(unknown) = &statement.kind
            && let Some(label) = words(&unknown.operands).find(|word| labels.contains(word))
        {
            let message = format!(
                "cannot follow the unknown instruction `{}` to the label `{label}`",
                unknown.name
            );
            return Err(Error { message, span: statement.span });
        }
    }
    Ok(())
}

/// Returns the current text of each name that an unknown instruction mentions.
fn spellings(module: &Module, unknown: &UnknownInstruction) -> Vec<String> {
    unknown.mentions.iter().map(|mention| module.show(mention).to_string()).collect()
}

/// Cuts text into names, suffixes such as `.x`, and single other characters.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    let continues = |letter: char| letter.is_ascii_alphanumeric() || "_$".contains(letter);
    std::iter::from_fn(move || {
        let mut letters = text.chars();
        let first = letters.next()?;
        let mut rest = letters.as_str();
        if continues(first) || "%.".contains(first) {
            rest = rest.trim_start_matches(continues);
        }
        let word = &text[..text.len() - rest.len()];
        text = rest;
        Some(word)
    })
}
