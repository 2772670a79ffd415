//! The verifier, which checks the invariants of a routine that every pass must keep.

use ptx_parser::{Item, Module, Opcode, Operand, OperandError, StatementKind};
use ptxrun_analysis::BlockId;
use rustc_hash::FxHashSet;

use super::Routine;

/// An invariant that a routine breaks. Most variants hold the name of a variable or an operation.
#[derive(Debug, thiserror::Error)]
pub enum Violation {
    #[error("a branch leads to block {0}, which is the entry or does not exist")]
    InvalidTarget(BlockId),
    #[error("`{0}` is declared twice")]
    DuplicateName(String),
    #[error("`{0}` is not declared")]
    Undeclared(String),
    #[error("{0}: its source position does not exist")]
    InvalidLocation(String),
    #[error("{0}: {1}")]
    Operand(String, OperandError),
    #[error("{0}: it is not at the end of its block")]
    MisplacedTerminator(String),
    #[error("{0}: its prototype does not exist")]
    InvalidPrototype(String),
}

impl Routine {
    /// Returns the first invariant that the routine breaks.
    pub fn verify(&self, module: &Module) -> Result<(), Violation> {
        let mut targets = self.blocks.iter().flat_map(|block| block.terminator.targets());
        if let Some(target) =
            targets.find(|&&target| target == BlockId::ENTRY || target >= self.next_block_id())
        {
            return Err(Violation::InvalidTarget(*target));
        }
        let prototype = &module[self.id].prototype;
        let own =
            [&prototype.results, &prototype.parameters, &self.variables].into_iter().flatten();
        let mut names = FxHashSet::default();
        if let Some(&id) = own.clone().find(|&&id| !names.insert(&module[id].name)) {
            return Err(Violation::DuplicateName(module[id].name.clone()));
        }
        let outer = module.items.iter().filter_map(|item| match item {
            Item::Variable(id) | Item::External(id) => Some(id),
            _ => None,
        });
        let declared: FxHashSet<_> = own.chain(outer).collect();
        let selectors =
            self.blocks.iter().filter_map(|block| Some(block.terminator.selector()?.variable));
        let mut used = self.ops().flat_map(|op| op.variables()).chain(selectors);
        if let Some(id) = used.find(|id| !declared.contains(id)) {
            return Err(Violation::Undeclared(module[id].name.clone()));
        }
        for op in self.ops() {
            if op.origin.location.is_some_and(|id| id.0 as usize >= self.locations.len()) {
                return Err(Violation::InvalidLocation(op.name()));
            }
            let StatementKind::Instruction(instruction) = &op.kind else { continue };
            module.check(instruction).map_err(|it| Violation::Operand(op.name(), it.error))?;
            if matches!(instruction.mnemonic.opcode(), Opcode::Bra | Opcode::Brx | Opcode::Ret) {
                return Err(Violation::MisplacedTerminator(op.name()));
            }
            if let Some(Operand::Label(id)) = instruction.operands.last()
                && id.0 as usize >= self.labels.len()
            {
                return Err(Violation::InvalidPrototype(op.name()));
            }
        }
        Ok(())
    }
}
