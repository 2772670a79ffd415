//! Turns a routine back into a body that can be printed.

use ptx_parser::{
    Body, Guard, Instruction, Label, LabelId, LabelKind, LocationId, Module, Operand, Position,
    StateSpace, Statement, StatementKind,
};
use ptxrun_analysis::BlockId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Names, Origin, Routine, Terminator, instruction};

/// The state of building one body.
struct Writer<'a> {
    routine: &'a Routine,
    body: Body,
    names: Names,
    /// The label of each block that something jumps to.
    labels: Vec<Option<LabelId>>,
    /// The `.loc` that is in force.
    location: Option<LocationId>,
    /// The last `.loc` that was written for each position, which is the one that `inlined_at`
    /// refers to.
    latest: FxHashMap<Position, LocationId>,
}

impl Routine {
    /// Makes a body with the basic blocks in their order, and with only the labels and jumps that
    /// it needs.
    pub fn lower(&self, module: &Module) -> Body {
        let mut writer = Writer {
            routine: self,
            body: Body {
                labels: self.labels.clone(),
                locations: self.locations.clone(),
                ..Body::default()
            },
            names: self.names.clone(),
            labels: vec![None; self.blocks.len()],
            location: None,
            latest: FxHashMap::default(),
        };
        // The terminators come first, since they decide which basic blocks need a label.
        let terminators: Vec<_> = self.block_ids().map(|block| writer.terminator(block)).collect();
        writer.declarations(module);
        for (at, (block, terminator)) in BlockId::enumerate(self.blocks.iter().zip(terminators)) {
            if let Some(label) = writer.labels[at] {
                writer.push(StatementKind::Label(label), Origin::default());
            }
            block.ops.iter().for_each(|op| writer.push(op.kind.clone(), op.origin));
            terminator.into_iter().for_each(|kind| writer.push(kind, block.origin));
        }
        writer.body
    }
}

impl Writer<'_> {
    /// Declares the variables, without unused registers and parameters, and the labels of indirect
    /// calls.
    fn declarations(&mut self, module: &Module) {
        let routine = self.routine;
        let mut used: FxHashSet<_> = routine.ops().flat_map(|op| op.variables()).collect();
        used.extend(
            routine.blocks.iter().filter_map(|block| Some(block.terminator.selector()?.variable)),
        );
        // Unused memory stays, since the addresses of other variables depend on it.
        let is_needed = |id| {
            used.contains(&id) || !matches!(module[id].space, StateSpace::Reg | StateSpace::Param)
        };
        let variables = routine.variables.iter().filter(|&&id| is_needed(id));
        let labels = (0..routine.labels.len() as u32).map(|at| StatementKind::Label(LabelId(at)));
        for kind in variables.map(|&id| StatementKind::Variable(id)).chain(labels) {
            self.push(kind, Origin::default());
        }
    }

    /// Returns the statements that end a basic block. They fall through to the next block where
    /// they can.
    fn terminator(&mut self, block: BlockId) -> Vec<StatementKind> {
        let bare = |mnemonic| vec![StatementKind::Instruction(instruction(mnemonic, []))];
        match self.routine.blocks[block].terminator {
            Terminator::Jump(target) => self.jump(block, target).into_iter().collect(),
            Terminator::Branch(guard, [next, other]) if next == block.next() => {
                vec![self.branch(Guard { negated: !guard.negated, ..guard }, other)]
            }
            Terminator::Branch(guard, [taken, other]) => {
                [self.branch(guard, taken)].into_iter().chain(self.jump(block, other)).collect()
            }
            Terminator::Switch(ref index, ref targets) => {
                let targets = targets.iter().map(|&target| self.label_of(target)).collect();
                let list =
                    self.add_label(&format!("$L_table{block}"), LabelKind::BranchTargets(targets));
                let switch = instruction("brx.idx", [index.clone(), Operand::Label(list)]);
                vec![StatementKind::Label(list), StatementKind::Instruction(switch)]
            }
            Terminator::Return => bare("ret"),
            Terminator::Exit => bare("exit"),
            Terminator::Trap => bare("trap"),
        }
    }

    /// Returns an unconditional jump, or `None` if `to` is the next basic block.
    fn jump(&mut self, from: BlockId, to: BlockId) -> Option<StatementKind> {
        let label = (to != from.next()).then(|| self.label_of(to))?;
        Some(StatementKind::Instruction(instruction("bra.uni", [Operand::Label(label)])))
    }

    fn branch(&mut self, guard: Guard, to: BlockId) -> StatementKind {
        let branch = instruction("bra", [Operand::Label(self.label_of(to))]);
        StatementKind::Instruction(Instruction { guard: Some(guard), ..branch })
    }

    fn label_of(&mut self, block: BlockId) -> LabelId {
        let label = self.labels[block].unwrap_or_else(|| {
            let name =
                self.routine.blocks[block].name.clone().unwrap_or_else(|| format!("$L_{block}"));
            self.add_label(&name, LabelKind::Code)
        });
        *self.labels[block].insert(label)
    }

    fn add_label(&mut self, name: &str, kind: LabelKind) -> LabelId {
        self.body.labels.push(Label { name: self.names.claim(name, false), kind });
        LabelId(self.body.labels.len() as u32 - 1)
    }

    /// Appends a statement, after a `.loc` if its location differs from the one in force. If that
    /// location is inlined, the `.loc` of each call that it refers to is repeated first where it is
    /// no longer the latest.
    fn push(&mut self, kind: StatementKind, Origin { span, location }: Origin) {
        if let Some(id) = location.filter(|_| location != self.location) {
            let locations = &self.routine.locations;
            let call_of =
                |id: &LocationId| locations[id.0 as usize].inlined.as_ref().map(|call| call.at);
            let is_stale = |id: &LocationId| self.latest.get(&self.body[*id].position) != Some(id);
            let calls: Vec<_> =
                std::iter::successors(call_of(&id), call_of).take_while(is_stale).collect();
            for id in calls.into_iter().rev().chain([id]) {
                self.latest.insert(self.body[id].position, id);
                self.body.statements.push(Statement { kind: StatementKind::Location(id), span });
            }
            self.location = location;
        }
        self.body.statements.push(Statement { kind, span });
    }
}
