//! Copies an optimised function piece by piece, so that a transformation can change it on the way.

use ptxrun_analysis::BlockId;

use crate::expand;
use crate::ir::{Args, Builder, Function, Node, Op, Terminator, Value, Variable, VectorOp};

/// Copies one function. Phis become variables in the copy, so blocks and edges may be added freely.
pub struct Copier<'a> {
    pub source: &'a Function,
    pub builder: Builder,
    values: Vec<Option<Value>>,
    /// The variable of each value that has several definitions in the copy.
    variables: Vec<Option<Variable>>,
    phi_inputs: Vec<Option<Variable>>,
    blocks: Vec<Option<BlockId>>,
}

/// Builds `node`'s operation on other operands. What is known of those may allow a simpler form.
pub fn copy_node(b: &mut Builder, node: &Node, args: &[Value]) -> Value {
    b.origin = node.origin;
    let value = match node.op {
        Op::Copy => args[0],
        Op::Lanewise(op) => b.typed(op, node.ty, args),
        Op::Vector(VectorOp::Splat) => args[0],
        Op::Vector(op @ (VectorOp::Any | VectorOp::All | VectorOp::FirstLane)) => {
            b.across(op, args[0])
        }
        Op::Thread(op) => expand::thread_op(b, op, node.ty, args),
        op => b.node(op, node.ty, node.vector, args),
    };
    if node.vector { b.splat(value) } else { value }
}

/// Copies a function. Where `replace` returns a value, that takes the place of the node.
pub fn rewrite(
    source: &Function,
    mut replace: impl FnMut(&mut Builder, Value) -> Option<Value>,
) -> Builder {
    let mut copier = Copier::whole(source);
    for (index, block) in BlockId::enumerate(&source.blocks) {
        copier.begin(index);
        for &value in &block.nodes {
            copier.builder.origin = source[value].origin;
            match replace(&mut copier.builder, value) {
                Some(replacement) => copier.define(value, replacement),
                None => copier.copy(value),
            }
        }
        copier.finish(index, |_| None);
    }
    copier.builder
}

impl<'a> Copier<'a> {
    pub fn new(source: &'a Function) -> Self {
        let count = source.nodes.len();
        Self {
            source,
            builder: Builder::new(),
            values: vec![None; count],
            variables: vec![None; count],
            phi_inputs: vec![None; count],
            blocks: vec![None; source.blocks.len()],
        }
    }

    /// Makes a copier whose entry jumps to the copy of the source's entry.
    pub fn whole(source: &'a Function) -> Self {
        let mut copier = Self::new(source);
        let entry = copier.block(BlockId::ENTRY);
        copier.builder.terminate(Terminator::Jump(entry));
        copier
    }

    /// Returns the block at which the copy of a source block starts.
    pub fn block(&mut self, block: BlockId) -> BlockId {
        *self.blocks[block].get_or_insert_with(|| self.builder.new_block())
    }

    /// Forgets the blocks so far, so that they can be copied a second time.
    pub fn start_again(&mut self) {
        self.blocks.fill(None);
    }

    /// Forgets the blocks of a loop, so that they can be copied again. The first of them will be
    /// copied to `start`.
    pub fn repeat(&mut self, blocks: &[BlockId], start: BlockId) {
        blocks.iter().for_each(|&block| self.blocks[block] = None);
        self.blocks[blocks[0]] = Some(start);
    }

    /// Lets `value` be defined more than once; each read sees the latest definition.
    pub fn make_variable(&mut self, value: Value) {
        self.variables[value.index()]
            .get_or_insert_with(|| self.builder.variable(self.source[value].ty, false));
    }

    pub fn define(&mut self, value: Value, copy: Value) {
        match self.variables[value.index()] {
            Some(variable) => self.builder.set(variable, copy),
            None => self.values[value.index()] = Some(copy),
        }
    }

    pub fn read(&mut self, value: Value) -> Value {
        match self.variables[value.index()] {
            Some(variable) => self.builder.get(variable),
            None => self.values[value.index()].expect("blocks are copied in reverse postorder"),
        }
    }

    pub fn operands(&mut self, value: Value) -> Args {
        self.source[value].args.iter().map(|&arg| self.read(arg)).collect()
    }

    /// Returns the variable in which an edge leaves its input for a phi.
    pub fn phi_input(&mut self, phi: Value) -> Variable {
        *self.phi_inputs[phi.index()]
            .get_or_insert_with(|| self.builder.variable(self.source[phi].ty, false))
    }

    pub fn copy(&mut self, value: Value) {
        let copy = if self.source[value].op == Op::Phi {
            let input = self.phi_input(value);
            self.builder.get(input)
        } else {
            let args = self.operands(value);
            copy_node(&mut self.builder, &self.source[value], &args)
        };
        self.define(value, copy);
    }

    /// Continues at the start of the copy of `block`.
    pub fn begin(&mut self, block: BlockId) {
        self.builder.block = self.block(block);
    }

    /// Begins `block` and copies all its nodes.
    pub fn body(&mut self, block: BlockId) {
        self.begin(block);
        self.source.blocks[block].nodes.iter().for_each(|&value| self.copy(value));
    }

    /// Ends the copy of `block` as the source does. `redirect` may name another destination for an
    /// edge.
    pub fn finish(&mut self, block: BlockId, redirect: impl Fn(BlockId) -> Option<BlockId>) {
        let source = self.source;
        let terminator = &source.blocks[block].terminator;
        for (phi, input) in
            terminator.targets().iter().flat_map(|&to| source.edge_inputs(block, to))
        {
            let variable = self.phi_input(phi);
            let input = self.read(input);
            self.builder.set(variable, input);
        }
        let condition = terminator.condition().map(|condition| self.read(condition));
        let terminator = terminator.map(
            |old| condition.unwrap_or(old),
            |to| redirect(to).unwrap_or_else(|| self.block(to)),
        );
        self.builder.terminate(terminator);
    }
}
