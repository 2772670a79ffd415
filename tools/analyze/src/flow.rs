//! The basic blocks of a parsed function.

use ptx_parser::{
    Body, Instruction, LabelId, LabelKind, LocationId, Opcode, Operand, Span, StatementKind,
};
use ptxrun_analysis::{BlockId, Cfg, Dominators, join_points};

pub struct FlowGraph<'a> {
    pub body: &'a Body,
    pub blocks: Vec<Block>,
    pub cfg: Cfg,
    /// For each statement and for the closing brace, the `.loc` in force.
    locations: Vec<Option<LocationId>>,
}

#[derive(Default)]
pub struct Block {
    /// The first that some branch names.
    pub label: Option<LabelId>,
    /// The numbers of its instructions' statements. Only the function's last block may have none.
    pub instructions: Vec<usize>,
    first_statement: usize,
}

impl<'a> FlowGraph<'a> {
    pub fn new(body: &'a Body) -> Self {
        let mut is_target = vec![false; body.labels.len()];
        for statement in 0..body.statements.len() {
            let targets = instruction(body, statement).and_then(|jump| targets(body, jump));
            targets.unwrap_or_default().iter().for_each(|label| is_target[label.0 as usize] = true);
        }
        let mut flow =
            Self { body, blocks: Vec::new(), cfg: Cfg::new(1, []), locations: Vec::new() };
        let block_at_label = flow.split(&is_target);
        let edges = BlockId::all(flow.blocks.len()).flat_map(|block| {
            let targets =
                flow.terminator(block).and_then(|jump| targets(body, jump)).unwrap_or_default();
            let next = (flow.falls_through(block) && block.next().index() < flow.blocks.len())
                .then_some(block.next());
            targets
                .iter()
                .map(|label| block_at_label[label.0 as usize])
                .chain(next)
                .map(move |to| (block, to))
        });
        flow.cfg = Cfg::new(flow.blocks.len(), edges);
        flow
    }

    /// Fills in the blocks and the locations, and returns the block that each target starts.
    fn split(&mut self, is_target: &[bool]) -> Vec<BlockId> {
        let mut block_at_label = vec![BlockId::ENTRY; is_target.len()];
        let mut current = Block::default();
        let mut location = None;
        for (number, statement) in self.body.statements.iter().enumerate() {
            let mut close = |current: &mut Block, first_statement| {
                self.blocks.push(std::mem::replace(
                    current,
                    Block { first_statement, ..Block::default() },
                ));
            };
            match &statement.kind {
                StatementKind::Label(label) if is_target[label.0 as usize] => {
                    if !current.instructions.is_empty() {
                        close(&mut current, number);
                    }
                    current.label.get_or_insert(*label);
                    block_at_label[label.0 as usize] = BlockId::new(self.blocks.len());
                }
                StatementKind::Instruction(instruction) => {
                    current.instructions.push(number);
                    if targets(self.body, instruction).is_some() {
                        close(&mut current, number + 1);
                    }
                }
                StatementKind::Unknown(_) => current.instructions.push(number),
                StatementKind::Location(id) => location = Some(*id),
                _ => {}
            }
            self.locations.push(location);
        }
        self.locations.push(location);
        let is_entered =
            BlockId::all(self.blocks.len()).next_back().is_none_or(|last| self.falls_through(last));
        if is_entered || current.label.is_some() || !current.instructions.is_empty() {
            self.blocks.push(current);
        }
        block_at_label
    }

    /// The branch, return, exit or trap that ends a block.
    pub fn terminator(&self, block: BlockId) -> Option<&'a Instruction> {
        instruction(self.body, *self.blocks[block].instructions.last()?)
            .filter(|last| targets(self.body, last).is_some())
    }

    fn falls_through(&self, block: BlockId) -> bool {
        self.terminator(block).is_none_or(|jump| jump.guard.is_some())
    }

    pub fn block_of(&self, statement: usize) -> BlockId {
        BlockId::new(self.blocks.partition_point(|block| block.first_statement <= statement) - 1)
    }

    /// The number after the last statement stands for the closing brace.
    pub fn span(&self, statement: usize) -> Span {
        self.body.statements.get(statement).map_or(self.body.end, |statement| statement.span)
    }

    pub fn location(&self, statement: usize) -> Option<LocationId> {
        self.locations[statement]
    }

    /// For each block, where the lanes that part at its end meet again.
    pub fn reconvergence_points(&self) -> Vec<Option<BlockId>> {
        let is_way_out = |block: BlockId| {
            let traps =
                self.terminator(block).is_some_and(|jump| jump.mnemonic.opcode() == Opcode::Trap);
            let is_lone_trap = traps && self.cfg.predecessors(block).count() == 1;
            self.cfg.successors(block).next().is_none()
                && (self.blocks[block].instructions.len() <= 1 || is_lone_trap)
        };
        let joins = join_points(&self.cfg, is_way_out);
        let post = Dominators::post(&self.cfg);
        // If all ways but one lead straight out, the lanes meet only where they end, if at all.
        let meeting = |block: BlockId| match self
            .cfg
            .successors(block)
            .filter(|&to| !is_way_out(to))
            .nth(1)
        {
            Some(_) => joins[block].or(post.immediate(block)),
            None => post.immediate(block).filter(|_| {
                self.terminator(block).is_none_or(|jump| targets(self.body, jump) != Some(&[]))
            }),
        };
        self.cfg.blocks().map(meeting).collect()
    }
}

pub fn instruction(body: &Body, statement: usize) -> Option<&Instruction> {
    match &body.statements.get(statement)?.kind {
        StatementKind::Instruction(instruction) => Some(instruction),
        _ => None,
    }
}

/// Where an instruction can send control, if it ends a block.
fn targets<'a>(body: &'a Body, instruction: &'a Instruction) -> Option<&'a [LabelId]> {
    match (instruction.mnemonic.opcode(), instruction.operands.last()) {
        (Opcode::Bra | Opcode::Brx, Some(Operand::Label(label))) => match &body[*label].kind {
            LabelKind::BranchTargets(labels) => Some(labels),
            _ => Some(std::slice::from_ref(label)),
        },
        (Opcode::Ret | Opcode::Exit | Opcode::Trap | Opcode::Brkpt, _) => Some(&[]),
        _ => None,
    }
}
