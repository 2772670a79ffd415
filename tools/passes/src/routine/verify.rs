//! The rules that every pass must leave a routine within.

use ptx_parser::{Item, Module, Opcode, Operand, StatementKind};
use ptxrun_analysis::BlockId;
use rustc_hash::FxHashSet;

use super::Routine;

impl Routine {
    pub fn verify(&self, module: &Module) -> Result<(), String> {
        let mut targets = self.blocks.iter().flat_map(|block| block.terminator.targets());
        if let Some(target) =
            targets.find(|&&target| target == BlockId::ENTRY || target >= self.next_block_id())
        {
            return Err(format!(
                "a branch leads to block {target}, which is the entry or does not exist"
            ));
        }
        let prototype = &module[self.id].prototype;
        let own =
            [&prototype.results, &prototype.parameters, &self.variables].into_iter().flatten();
        let mut names = FxHashSet::default();
        if let Some(&id) = own.clone().find(|&&id| !names.insert(&module[id].name)) {
            return Err(format!("`{}` is declared twice", module[id].name));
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
            return Err(format!("`{}` is not declared", module[id].name));
        }
        for op in self.ops() {
            let broken = |rule: &str| format!("{}: {rule}", op.name());
            if op.origin.location.is_some_and(|id| id.0 as usize >= self.locations.len()) {
                return Err(broken("its source position does not exist"));
            }
            let StatementKind::Instruction(instruction) = &op.kind else { continue };
            module.check(instruction).map_err(|(_, message)| broken(&message))?;
            if matches!(instruction.mnemonic.opcode(), Opcode::Bra | Opcode::Brx | Opcode::Ret) {
                return Err(broken("it is not at the end of its block"));
            }
            if matches!(instruction.operands.last(), Some(Operand::Label(id)) if id.0 as usize >= self.labels.len())
            {
                return Err(broken("its prototype does not exist"));
            }
        }
        Ok(())
    }
}
