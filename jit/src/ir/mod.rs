//! One SSA form for a kernel, from a single thread's code down to vector code of any width.
//!
//! While a function is built, its pure nodes float free of the blocks.
//! `optimise` then gives each its place.

mod builder;
mod constant_fold;
mod facts;
mod op;
mod scopes;
mod simplify;
mod thread_op;
mod verify;

use std::ops::Index;

use ptxrun_analysis::{BlockId, Cfg};
use smallvec::SmallVec;

pub use builder::{Builder, Operand};
pub use constant_fold::fold;
pub use facts::Facts;
pub use op::*;
pub use scopes::Scopes;
pub use thread_op::*;

pub use crate::abi::{Access, HostCall, Location, Ty};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Args = SmallVec<[Value; 4]>;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub ty: Ty,
    pub vector: bool,
    pub args: Args,
    pub block: BlockId,
    pub facts: Facts,
    /// The PTX instruction that the node was made for.
    pub origin: Option<Location>,
}

impl Node {
    /// Whether an access could fold this node into its address.
    pub fn is_address_arithmetic(&self) -> bool {
        self.ty == Ty::I64
            && matches!(
                self.op,
                Op::Lanewise(Lanewise::Add | Lanewise::Shl | Lanewise::Extend { .. })
            )
    }
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The block's nodes, with the phis first.
    pub nodes: Vec<Value>,
    /// The predecessor that each operand of a phi comes from.
    pub sources: Vec<BlockId>,
    pub terminator: Terminator,
    pub cold: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Terminator {
    Jump(BlockId),
    /// Goes to the first block if the condition holds, and else to the second. The two blocks
    /// differ.
    Branch(Value, [BlockId; 2]),
    /// Suspends the thread. Nothing else leads to the block at which it resumes.
    Suspend(Wait, BlockId),
    /// Returns to the caller of a function that was not inlined.
    Return,
    #[default]
    Exit,
}

impl Terminator {
    pub fn targets(&self) -> &[BlockId] {
        match self {
            Self::Jump(to) | Self::Suspend(_, to) => std::slice::from_ref(to),
            Self::Branch(_, targets) => targets,
            Self::Return | Self::Exit => &[],
        }
    }

    pub fn condition(&self) -> Option<Value> {
        match *self {
            Self::Branch(condition, _) => Some(condition),
            _ => None,
        }
    }

    pub fn map(
        &self,
        value: impl FnOnce(Value) -> Value,
        mut block: impl FnMut(BlockId) -> BlockId,
    ) -> Self {
        match self {
            Self::Jump(to) => Self::Jump(block(*to)),
            Self::Branch(condition, targets) => Self::Branch(value(*condition), targets.map(block)),
            Self::Suspend(wait, to) => Self::Suspend(*wait, block(*to)),
            Self::Return | Self::Exit => self.clone(),
        }
    }
}

/// A function in SSA form. Block 0 is the entry, and has no predecessor. Once the function is
/// optimised, its blocks are in reverse postorder.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub nodes: Vec<Node>,
    pub blocks: Vec<Block>,
    /// Whether it has been optimised, and each node is in its final block.
    pub placed: bool,
    /// The back end's legaliser, once the function is vector code.
    pub legalise: Option<Legalise>,
}

/// Builds an operation from simpler ones, if a back end lacks it.
pub type Legalise = fn(&mut Builder, Lanewise, Ty, &[Value]) -> Option<Value>;

impl Index<Value> for Function {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}

impl Function {
    /// Returns every basic block, in ascending order.
    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        BlockId::all(self.blocks.len())
    }

    pub fn cfg(&self) -> Cfg {
        let edges = BlockId::enumerate(&self.blocks);
        Cfg::new(
            self.blocks.len(),
            edges.flat_map(|(from, b)| b.terminator.targets().iter().map(move |&to| (from, to))),
        )
    }

    /// Every placed value, each after its operands unless it is a phi.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + '_ {
        self.blocks.iter().flat_map(|block| block.nodes.iter().copied())
    }

    pub fn phis(&self, block: BlockId) -> impl Iterator<Item = Value> + '_ {
        self.blocks[block].nodes.iter().copied().take_while(|&value| self[value].op == Op::Phi)
    }

    /// The phis of `to`, each with its input along the edge from `from`.
    pub fn edge_inputs(
        &self,
        from: BlockId,
        to: BlockId,
    ) -> impl Iterator<Item = (Value, Value)> + '_ {
        let index = self.blocks[to].sources.iter().position(|&source| source == from);
        self.phis(to).filter_map(move |phi| Some((phi, self[phi].args[index?])))
    }

    /// Each operand with the block that reads it; a phi reads at the end of its predecessor.
    pub fn reads(&self, value: Value) -> impl Iterator<Item = (Value, BlockId)> + '_ {
        let node = &self[value];
        node.args.iter().enumerate().map(move |(index, &arg)| match node.op {
            Op::Phi => (arg, self.blocks[node.block].sources[index]),
            _ => (arg, node.block),
        })
    }

    /// The condition of each branch, with the block that it ends.
    pub fn conditions(&self) -> impl Iterator<Item = (Value, BlockId)> + '_ {
        BlockId::enumerate(&self.blocks)
            .filter_map(|(at, block)| Some((block.terminator.condition()?, at)))
    }

    /// Each use of a value, by a node or by a branch, with the block that it is in.
    pub fn uses(&self) -> impl Iterator<Item = (Value, BlockId)> + '_ {
        self.values().flat_map(|value| self.reads(value)).chain(self.conditions())
    }

    pub fn use_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.nodes.len()];
        self.uses().for_each(|(value, _)| counts[value.index()] += 1);
        counts
    }

    /// Adds a node with no facts and no origin. The caller lists it in its block.
    pub fn add_node(
        &mut self,
        op: Op,
        ty: Ty,
        vector: bool,
        args: &[Value],
        block: BlockId,
    ) -> Value {
        let facts = Facts::unknown(ty);
        self.nodes.push(Node { op, ty, vector, args: args.into(), block, facts, origin: None });
        Value(self.nodes.len() as u32 - 1)
    }

    /// Returns the instruction that makes a value. For a phi, it is that of an input, preferably
    /// the latest.
    pub fn origin(&self, value: Value) -> Option<Location> {
        const MAX_PHIS: usize = 8;
        let input = |&phi: &Value| {
            self[phi]
                .args
                .iter()
                .rev()
                .copied()
                .filter(|_| self[phi].op == Op::Phi)
                .min_by_key(|&it| (self.constant(it).is_some(), self[it].op == Op::Phi))
        };
        std::iter::successors(Some(value), input)
            .take(MAX_PHIS)
            .find_map(|value| self[value].origin)
    }

    /// The scalar that a value broadcasts, or the value itself.
    pub fn unsplat(&self, value: Value) -> Value {
        if self[value].op == Op::Vector(VectorOp::Splat) { self[value].args[0] } else { value }
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        match self[self.unsplat(value)].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// The operands of `value`, if `op` computes it.
    pub fn operands<const N: usize>(&self, value: Value, op: Lanewise) -> Option<[Value; N]> {
        (self[value].op == Op::Lanewise(op)).then(|| self[value].args[..].try_into().ok())?
    }

    /// The first operand of `value` and the constant that is its second, if `op` computes it.
    pub fn with_constant(&self, value: Value, op: Lanewise) -> Option<(Value, u64)> {
        let [a, b] = self.operands(value, op)?;
        Some((a, self.constant(b)?))
    }

    /// The address of a load, a store or an atomic.
    pub fn address(&self, value: Value) -> Option<Value> {
        self[value].op.access().map(|_| self[value].args[0])
    }

    /// If a value is a field of the context, returns its offset.
    pub fn field_offset(&self, value: Value) -> Option<usize> {
        let Op::ReadOnly(layout) = self[value].op else { return None };
        (self[self[value].args[0]].op == Op::Context).then_some(layout.offset as usize)
    }

    /// Whether a value is the block's index along an axis.
    pub fn is_block_index(&self, value: Value, axis: usize) -> bool {
        self.field_offset(value)
            == Some(std::mem::offset_of!(crate::abi::Context, block_index) + 4 * axis)
    }

    /// The index in the table of the module's variables from which a value is loaded.
    pub fn variable_index(&self, value: Value) -> Option<usize> {
        let Op::ReadOnly(layout) = self[value].op else { return None };
        let table = std::mem::offset_of!(crate::abi::Context, variables);
        (self.field_offset(self[value].args[0]) == Some(table))
            .then_some(layout.offset as usize / 8)
    }

    /// The value whose complement this is.
    pub fn complement(&self, value: Value) -> Option<Value> {
        self.with_constant(value, Lanewise::Xor)
            .filter(|&(_, bits)| bits == self[value].ty.mask())
            .map(|(a, _)| a)
    }

    /// The function as text, with what `quote` says of the origins of its nodes.
    pub fn listing(&self, quote: impl Fn(Option<Location>) -> Option<String>) -> String {
        let mut text = String::new();
        let mut shown = None;
        for (index, block) in BlockId::enumerate(&self.blocks) {
            text += &format!(
                "block {index} from {:?}{}:\n",
                block.sources,
                if block.cold { " (cold)" } else { "" }
            );
            for &value in &block.nodes {
                let Node { op, ty, vector, args, origin, .. } = &self[value];
                let is_news = |line: &String| !args.is_empty() && shown.as_ref() != Some(line);
                if let Some(line) = quote(*origin).filter(is_news) {
                    text += &format!("    ; {line}\n");
                    shown = Some(line);
                }
                let args: Vec<_> = args.iter().map(|arg| format!(" v{}", arg.0)).collect();
                let lanes = if *vector { " lanes" } else { "" };
                text += &format!("    v{}: {ty:?}{lanes} = {op:?}{}\n", value.0, args.join(","));
            }
            text += &format!("    {:?}\n", block.terminator);
        }
        text
    }
}
