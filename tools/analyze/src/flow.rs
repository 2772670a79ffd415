//! The control-flow graph of a parsed function. It refers to statements by their index, and changes
//! none, so that the report matches the text.

use ptx_parser::{
    Body, Instruction, LabelId, LabelKind, LocationId, Opcode, Operand, Span, StatementKind,
};
use ptxrun_analysis::{BlockId, Cfg, Dominators, join_points};

/// A function's body, divided into basic blocks.
pub struct FlowGraph<'a> {
    pub body: &'a Body,
    pub blocks: Vec<Block>,
    pub cfg: Cfg,
    /// For each statement and for the closing brace, the `.loc` in force.
    locations: Vec<Option<LocationId>>,
}

/// A basic block.
#[derive(Default)]
pub struct Block {
    /// The block's first label that some branch names.
    pub label: Option<LabelId>,
    /// The indices of the statements that are instructions. Only the function's last block may have
    /// none.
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

    /// Fills in the basic blocks and the locations, and returns the block that each target label
    /// starts.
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

    /// Returns the branch, return, exit or trap that ends a basic block, if it has one.
    pub fn terminator(&self, block: BlockId) -> Option<&'a Instruction> {
        instruction(self.body, *self.blocks[block].instructions.last()?)
            .filter(|last| targets(self.body, last).is_some())
    }

    fn falls_through(&self, block: BlockId) -> bool {
        self.terminator(block).is_none_or(|jump| jump.guard.is_some())
    }

    /// Returns the basic block that holds a statement.
    pub fn block_of(&self, statement: usize) -> BlockId {
        BlockId::new(self.blocks.partition_point(|block| block.first_statement <= statement) - 1)
    }

    /// Returns a statement's span. The index after the last statement stands for the closing brace.
    pub fn span(&self, statement: usize) -> Span {
        self.body.statements.get(statement).map_or(self.body.end, |statement| statement.span)
    }

    /// Returns the `.loc` that is in force at a statement.
    pub fn location(&self, statement: usize) -> Option<LocationId> {
        self.locations[statement]
    }

    /// Returns, for each basic block, where the lanes that diverge at its end meet again.
    pub fn reconvergence_points(&self) -> Vec<Option<BlockId>> {
        // A way out ends the function at once, or traps. No lanes wait for those that take it.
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
        let onward = |block| self.cfg.successors(block).filter(|&to| !is_way_out(to));
        let meeting = |block: BlockId| match onward(block).nth(1) {
            Some(_) => joins[block].or(post.immediate(block)),
            None => post.immediate(block).filter(|_| {
                self.terminator(block).is_none_or(|jump| targets(self.body, jump) != Some(&[]))
            }),
        };
        self.cfg.blocks().map(meeting).collect()
    }
}

/// Returns the statement with this index, if it is a known instruction.
pub fn instruction(body: &Body, statement: usize) -> Option<&Instruction> {
    match &body.statements.get(statement)?.kind {
        StatementKind::Instruction(instruction) => Some(instruction),
        _ => None,
    }
}

/// Returns the labels that a terminator can jump to, which are none if it leaves the function.
/// Returns `None` for any other instruction.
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
