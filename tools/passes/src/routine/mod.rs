//! A function as basic blocks, the form on which passes work.
//!
//! It has one scope, no labels and no `.loc` statements: each name is unique, a terminator names
//! blocks, and each operation carries its source position. Code can thus be moved and copied
//! freely.

mod lift;
mod lower;
mod names;
mod op;
mod verify;

use ptx_parser::{
    FunctionId, Guard, Label, Location, Module, Operand, Register, Span, StateSpace, Type,
    Variable, VariableId,
};
use ptxrun_analysis::{BlockId, Cfg};

pub use self::names::Names;
pub use self::op::{Op, Origin, constant, copy, instruction};

/// A function's body as a control-flow graph.
#[derive(Clone)]
pub struct Routine {
    pub id: FunctionId,
    /// The basic blocks, in the order in which they are printed. The first is the entry, and no
    /// edge leads to it.
    pub blocks: Vec<Block>,
    /// The variables and registers that the body declares, without the parameters and results.
    pub variables: Vec<VariableId>,
    /// The prototypes and target lists of indirect calls.
    pub labels: Vec<Label>,
    /// The source locations that [`Origin::location`] refers to.
    pub locations: Vec<Location>,
    /// The names that are in use.
    pub names: Names,
}

/// A basic block.
#[derive(Clone, Default)]
pub struct Block {
    /// The label that the block had in the text, if any.
    pub name: Option<String>,
    pub ops: Vec<Op>,
    pub terminator: Terminator,
    /// Where the terminator came from.
    pub origin: Origin,
}

/// How control leaves a basic block.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Terminator {
    Jump(BlockId),
    /// Goes to the first block if the guard holds, and to the second otherwise.
    Branch(Guard, [BlockId; 2]),
    /// Goes to the block at the index that the operand gives: `brx.idx`.
    Switch(Operand, Vec<BlockId>),
    /// Returns from the function. A kernel's `exit` is this too.
    #[default]
    Return,
    /// Ends the thread from within a device function.
    Exit,
    Trap,
}

impl Terminator {
    pub fn targets(&self) -> &[BlockId] {
        match self {
            Self::Jump(target) => std::slice::from_ref(target),
            Self::Branch(_, targets) => targets,
            Self::Switch(_, targets) => targets,
            Self::Return | Self::Exit | Self::Trap => &[],
        }
    }

    pub fn targets_mut(&mut self) -> &mut [BlockId] {
        match self {
            Self::Jump(target) => std::slice::from_mut(target),
            Self::Branch(_, targets) => targets,
            Self::Switch(_, targets) => targets,
            Self::Return | Self::Exit | Self::Trap => &mut [],
        }
    }

    /// Returns the register that chooses the target.
    pub fn selector_mut(&mut self) -> Option<&mut Register> {
        match self {
            Self::Branch(guard, _) => Some(&mut guard.predicate),
            Self::Switch(Operand::Register(index), _) => Some(index),
            _ => None,
        }
    }

    /// Turns a branch whose two targets are the same into a jump, and returns whether it did.
    pub fn fold_trivial_branch(&mut self) -> bool {
        let &mut Self::Branch(_, [first, second]) = self else { return false };
        if first == second {
            *self = Self::Jump(first);
        }
        first == second
    }
}

impl Block {
    pub fn empty(terminator: Terminator, origin: Origin) -> Self {
        Self { name: None, ops: Vec::new(), terminator, origin }
    }

    /// Returns the span of the block's first statement.
    pub fn span(&self) -> Span {
        self.ops.first().map_or(self.origin, |op| op.origin).span
    }
}

impl Routine {
    /// Returns every basic block, in ascending order.
    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        BlockId::all(self.blocks.len())
    }

    pub fn cfg(&self) -> Cfg {
        let blocks = BlockId::enumerate(&self.blocks);
        let edges = blocks
            .flat_map(|(from, block)| block.terminator.targets().iter().map(move |&to| (from, to)));
        Cfg::new(self.blocks.len(), edges)
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.blocks.iter().flat_map(|block| &block.ops)
    }

    /// Returns the approximate number of instructions, with one for each terminator.
    pub fn size(&self) -> usize {
        self.blocks.iter().map(|block| block.ops.len() + 1).sum()
    }

    /// Returns how many edges lead to each basic block.
    pub fn in_degrees(&self) -> Vec<usize> {
        let mut counts = vec![0; self.blocks.len()];
        for &to in self.blocks.iter().flat_map(|block| block.terminator.targets()) {
            counts[to] += 1;
        }
        counts
    }

    /// Returns the number that the next block to be added will have.
    pub fn next_block_id(&self) -> BlockId {
        BlockId::new(self.blocks.len())
    }

    pub fn add_block(&mut self, block: Block) -> BlockId {
        let id = self.next_block_id();
        self.blocks.push(block);
        id
    }

    /// Keeps only these basic blocks, in this order, and renumbers them. None may lead to a block
    /// that is left out.
    pub fn reorder_blocks(&mut self, order: &[BlockId]) {
        let mut new_ids = vec![BlockId::INVALID; self.blocks.len()];
        BlockId::enumerate(order).for_each(|(id, &block)| new_ids[block] = id);
        self.blocks = order.iter().map(|&block| std::mem::take(&mut self.blocks[block])).collect();
        for to in self.blocks.iter_mut().flat_map(|block| block.terminator.targets_mut()) {
            *to = new_ids[*to];
        }
    }

    /// Removes the basic blocks that the entry does not reach. Returns the span of each that held
    /// code.
    pub fn remove_unreachable(&mut self) -> Vec<Span> {
        let mut reachable = self.cfg().reverse_postorder();
        reachable.sort_unstable();
        let blocks = BlockId::enumerate(&self.blocks);
        let lost = blocks
            .filter(|(at, block)| !block.ops.is_empty() && reachable.binary_search(at).is_err());
        let spans = lost.map(|(_, block)| block.span()).collect();
        self.reorder_blocks(&reachable);
        spans
    }

    /// Declares a variable, under another name if its own is taken.
    pub fn declare(&mut self, module: &mut Module, mut variable: Variable) -> VariableId {
        variable.name = self.names.claim(&variable.name, variable.count.is_some());
        let id = VariableId(module.variables.len() as u32);
        module.variables.push(variable);
        self.variables.push(id);
        id
    }

    /// Declares a scalar register, with a name like `name`.
    pub fn new_register(&mut self, module: &mut Module, name: &str, ty: Type) -> Register {
        let variable = Variable {
            name: name.into(),
            span: Span::default(),
            linkage: None,
            space: StateSpace::Reg,
            attributes: Default::default(),
            alignment: None,
            lanes: 1,
            ty,
            pointer: None,
            count: None,
            dimensions: Vec::new(),
            initializer: None,
        };
        Register { variable: self.declare(module, variable), index: 0, component: None }
    }
}
