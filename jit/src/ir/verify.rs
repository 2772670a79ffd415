//! Checks the rules of the IR.

use ptxrun_analysis::hooks::{Code, VerifyError};
use ptxrun_analysis::{BlockId, Dominators};

use super::{Function, Lanewise, Op, Ty, Value};

/// A rule of the IR that a function breaks.
#[derive(Debug, thiserror::Error)]
enum InvalidIr {
    #[error("the operands of v{} have the wrong types", .0.index())]
    OperandTypes(Value),
    #[error("a branch's condition is not a scalar predicate")]
    BranchCondition,
    #[error("the phis of block {0} do not match its predecessors")]
    Phis(BlockId),
    #[error("v{} is used where it is not defined", .0.index())]
    UndefinedUse(Value),
}

impl Code for Function {
    fn dump(&self) -> String {
        self.listing(|_| None)
    }

    fn verify(&self) -> Result<(), VerifyError> {
        if let Some(value) = self.values().find(|&value| !self.is_well_typed(value)) {
            return Err(InvalidIr::OperandTypes(value).into());
        }
        if self
            .blocks
            .iter()
            .filter_map(|block| block.terminator.condition())
            .any(|it| self[it].ty != Ty::Bool || self[it].vector)
        {
            return Err(InvalidIr::BranchCondition.into());
        }
        if self.placed {
            self.verify_placement()?;
        }
        Ok(())
    }
}

impl Function {
    fn is_well_typed(&self, value: Value) -> bool {
        use Lanewise::*;
        let node = &self[value];
        let like_result =
            |arg: &Value| (self[*arg].ty, self[*arg].vector) == (node.ty, node.vector);
        match (node.op, &node.args[..]) {
            (Op::Phi | Op::Set(_), args) => args.iter().all(like_result),
            (Op::Lanewise(Select), [condition, options @ ..]) => {
                self[*condition].ty == Ty::Bool && options.iter().all(like_result)
            }
            (Op::Lanewise(Shl | Shr { .. } | RotateLeft), [shifted, amount]) => {
                like_result(shifted) && self[*amount].ty == Ty::I32
            }
            (Op::Lanewise(_), args) => args
                .iter()
                .all(|&arg| (self[arg].ty, self[arg].vector) == (self[args[0]].ty, node.vector)),
            _ => true,
        }
    }

    fn verify_placement(&self) -> Result<(), InvalidIr> {
        let cfg = self.cfg();
        let dominators = Dominators::of(&cfg);
        let mut position = vec![None; self.nodes.len()];
        self.values().enumerate().for_each(|(index, value)| position[value.index()] = Some(index));
        for (index, block) in BlockId::enumerate(&self.blocks) {
            let mut sources = block.sources.clone();
            sources.sort_unstable();
            if !cfg.predecessors(index).eq(sources)
                || self.phis(index).any(|phi| self[phi].args.len() != block.sources.len())
            {
                return Err(InvalidIr::Phis(index));
            }
        }
        let undominated = self.uses().find(|&(value, block)| {
            position[value.index()].is_none() || !dominators.dominates(self[value].block, block)
        });
        let operands = self
            .values()
            .filter(|&user| self[user].op != Op::Phi)
            .flat_map(|user| self[user].args.iter().map(move |&arg| (arg, user)));
        let mut too_late = operands
            .filter(|(arg, user)| position[arg.index()] > position[user.index()])
            .map(|(arg, _)| arg);
        match undominated.map(|(value, _)| value).or_else(|| too_late.next()) {
            Some(value) => Err(InvalidIr::UndefinedUse(value)),
            None => Ok(()),
        }
    }
}
