//! Appends nodes to a function, simplifying and sharing the pure ones.

use std::mem::offset_of;
use std::ops::{Deref, Range};

use ptxrun_analysis::BlockId;
use rustc_hash::FxHashMap;

use super::scopes::Scopes;
use super::simplify::simplify;
use super::{
    Args, Block, Facts, Float, Function, Lanewise, Layout, Location, Node, Op, Slot, Terminator,
    ThreadOp, Ty, Value, Variable, VectorOp, Wait,
};
use crate::abi::Context;

pub struct Builder {
    pub function: Function,
    /// The block that new nodes go to.
    pub block: BlockId,
    /// The instruction that new nodes are made for.
    pub origin: Option<Location>,
    /// The scopes for value numbering. With them, a pure node is reused wherever it is available,
    /// and without them only in its own block.
    pub scopes: Option<Scopes>,
    /// The latest pure node for each operation and operands.
    shared: FxHashMap<(Op, Ty, Args), Value>,
    variables: Vec<(Ty, bool)>,
}

impl Deref for Builder {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.function
    }
}

macro_rules! binary {
    ($($name:ident => $op:expr;)*) => {$(
        pub fn $name(&mut self, a: Value, b: impl Operand) -> Value {
            let b = b.value(self, self[a].ty);
            self.lanewise($op, &[a, b])
        }
    )*};
}

macro_rules! shift {
    ($($name:ident => $op:expr;)*) => {$(
        pub fn $name(&mut self, a: Value, amount: impl Operand) -> Value {
            let amount = amount.value(self, Ty::I32);
            self.lanewise($op, &[a, amount])
        }
    )*};
}

/// A value, or a constant that takes the type of the operand beside it.
pub trait Operand {
    fn value(self, builder: &mut Builder, ty: Ty) -> Value;
}

impl Operand for Value {
    fn value(self, _: &mut Builder, _: Ty) -> Value {
        self
    }
}

impl Operand for i64 {
    fn value(self, builder: &mut Builder, ty: Ty) -> Value {
        builder.int(ty, self)
    }
}

impl Builder {
    pub fn new() -> Self {
        let function = Function { blocks: vec![Block::default()], ..Function::default() };
        Self {
            function,
            block: BlockId::ENTRY,
            origin: None,
            scopes: None,
            shared: FxHashMap::default(),
            variables: Vec::new(),
        }
    }

    pub fn new_block(&mut self) -> BlockId {
        self.function.blocks.push(Block::default());
        BlockId::new(self.blocks.len() - 1)
    }

    pub fn cold_block(&mut self) -> BlockId {
        let block = self.new_block();
        self.function.blocks[block].cold = true;
        block
    }

    pub fn terminate(&mut self, terminator: Terminator) {
        self.function.blocks[self.block].terminator = match terminator {
            Terminator::Branch(condition, [yes, no]) => {
                match (self.constant(condition), self.complement(condition)) {
                    (Some(0), _) => Terminator::Jump(no),
                    (constant, _) if constant.is_some() || yes == no => Terminator::Jump(yes),
                    (_, Some(opposite)) => Terminator::Branch(opposite, [no, yes]),
                    _ => terminator,
                }
            }
            _ => terminator,
        };
    }

    /// Jumps to `block` and continues there.
    pub fn enter(&mut self, block: BlockId) {
        self.terminate(Terminator::Jump(block));
        self.block = block;
    }

    /// Continues in a new block if `condition` holds, and leaves for `otherwise` if not.
    pub fn require(&mut self, condition: Value, otherwise: BlockId) {
        if self.constant(condition) != Some(1) {
            let next =
                if self.blocks[self.block].cold { self.cold_block() } else { self.new_block() };
            self.terminate(Terminator::Branch(condition, [next, otherwise]));
            self.block = next;
        }
    }

    pub fn variable(&mut self, ty: Ty, vector: bool) -> Variable {
        self.variables.push((ty, vector));
        Variable(self.variables.len() as u32 - 1)
    }

    /// Reads a variable. One that was never set holds 0.
    pub fn get(&mut self, variable: Variable) -> Value {
        let (ty, vector) = self.variables[variable.0 as usize];
        self.node(Op::Get(variable), ty, vector, &[])
    }

    pub fn set(&mut self, variable: Variable, value: Value) {
        let (ty, vector) = self.variables[variable.0 as usize];
        debug_assert_eq!((ty, vector), (self[value].ty, vector || self[value].vector));
        let value = if vector { self.splat(value) } else { value };
        self.node(Op::Set(variable), ty, vector, &[value]);
    }

    /// Adds a node as it is, or finds the same pure one.
    pub fn node(&mut self, op: Op, ty: Ty, vector: bool, args: &[Value]) -> Value {
        let value = Value(self.nodes.len() as u32);
        if op.is_pure() {
            let latest = self.shared.entry((op, ty, args.into())).or_insert(value);
            let at_hand = |known: Value| match &self.scopes {
                _ if args.is_empty() => true,
                Some(scopes) => scopes.offers(known),
                None => self.function[known].block == self.block,
            };
            if *latest != value && at_hand(*latest) {
                return *latest;
            }
            *latest = value;
        }
        self.scopes.iter_mut().for_each(|scopes| scopes.note(op, args));
        let facts = Facts::of(self, op, ty, args);
        self.function.nodes.push(Node {
            op,
            ty,
            vector,
            args: args.into(),
            block: self.block,
            facts,
            origin: self.origin,
        });
        self.function.blocks[self.block].nodes.push(value);
        value
    }

    /// Adds a node that has no result.
    pub fn effect(&mut self, op: Op, args: &[Value]) {
        self.node(op, Ty::Bool, false, args);
    }

    pub fn bits(&mut self, ty: Ty, bits: u64) -> Value {
        self.node(Op::Const(bits & ty.mask()), ty, false, &[])
    }

    pub fn int(&mut self, ty: Ty, value: i64) -> Value {
        self.bits(ty, value as u64)
    }

    pub fn splat(&mut self, value: Value) -> Value {
        if self[value].vector {
            value
        } else {
            self.node(Op::Vector(VectorOp::Splat), self[value].ty, true, &[value])
        }
    }

    pub fn context(&mut self) -> Value {
        self.node(Op::Context, Ty::I64, false, &[])
    }

    /// Loads a field of the context that does not change while generated code runs.
    pub fn field(&mut self, ty: Ty, offset: usize) -> Value {
        let context = self.context();
        self.node(Op::ReadOnly(Layout::scalar(ty, offset)), ty, false, &[context])
    }

    pub fn parameter(&mut self, offset: u32, bytes: u8) -> Value {
        let parameters = self.field(Ty::I64, offset_of!(Context, parameters.host));
        let layout = Layout { bytes, offset: offset as i32, stride: 0 };
        self.node(Op::ReadOnly(layout), Ty::holding(bytes), false, &[parameters])
    }

    /// Loads a base from the table of the module's variables.
    pub fn variable_base(&mut self, index: usize) -> Value {
        let table = self.field(Ty::I64, offset_of!(Context, variables));
        self.node(Op::ReadOnly(Layout::scalar(Ty::I64, 8 * index)), Ty::I64, false, &[table])
    }

    /// The linear index of a thread in this range.
    pub fn thread_index(&mut self, threads: Range<u32>) -> Value {
        self.node(
            Op::Thread(ThreadOp::Index { first: threads.start, last: threads.end - 1 }),
            Ty::I32,
            false,
            &[],
        )
    }

    pub fn save(&mut self, slot: Slot, value: Value) {
        self.effect(Op::Thread(ThreadOp::Save(slot)), &[value]);
    }

    pub fn restore(&mut self, slot: Slot, ty: Ty) -> Value {
        self.node(Op::Thread(ThreadOp::Restore(slot)), ty, false, &[])
    }

    /// Sends `words`, suspends the thread, and continues in the block where it resumes.
    pub fn suspend(&mut self, wait: Wait, words: &[Value]) {
        words.iter().enumerate().for_each(|(index, &word)| self.save(Slot::message(index), word));
        let resume = self.new_block();
        self.terminate(Terminator::Suspend(wait, resume));
        self.block = resume;
    }

    /// Emits an operation whose type follows from its operands. Scalars beside vectors are
    /// broadcast, and the result is a scalar whenever its lanes cannot differ.
    pub fn lanewise(&mut self, op: Lanewise, args: &[Value]) -> Value {
        use {super::Float as F, Lanewise::*};
        let ty = match op {
            Equal | Less { .. } | Float(F::Equal | F::Less | F::LessOrEqual | F::Unordered) => {
                Ty::Bool
            }
            Extend { .. } | Join => Ty::I64,
            Low | High => Ty::I32,
            Select => self[args[1]].ty,
            _ => self[args[0]].ty,
        };
        self.typed(op, ty, args)
    }

    pub fn typed(&mut self, op: Lanewise, ty: Ty, args: &[Value]) -> Value {
        let mut args: Args = args.iter().map(|&arg| self.unsplat(arg)).collect();
        if let Some(simpler) = simplify(self, op, ty, &mut args) {
            return self.unsplat(simpler);
        }
        if let Some(legal) = self.legalise.and_then(|legalise| legalise(self, op, ty, &args)) {
            return self.unsplat(legal);
        }
        let vector = args.iter().any(|&arg| self[arg].vector);
        if vector {
            let is_shift =
                matches!(op, Lanewise::Shl | Lanewise::Shr { .. } | Lanewise::RotateLeft);
            let broadcast = if is_shift { 1 } else { args.len() };
            args[..broadcast].iter_mut().for_each(|arg| *arg = self.splat(*arg));
        }
        self.node(Op::Lanewise(op), ty, vector, &args)
    }

    pub fn float(&mut self, op: Float, args: &[Value]) -> Value {
        self.lanewise(Lanewise::Float(op), args)
    }

    binary! {
        add => Lanewise::Add;
        sub => Lanewise::Sub;
        mul => Lanewise::Mul;
        and => Lanewise::And;
        or => Lanewise::Or;
        xor => Lanewise::Xor;
        equal => Lanewise::Equal;
        below => Lanewise::Less { signed: false };
        less => Lanewise::Less { signed: true };
        min_unsigned => Lanewise::Min { signed: false };
        min_signed => Lanewise::Min { signed: true };
        max_signed => Lanewise::Max { signed: true };
    }

    shift! {
        shl => Lanewise::Shl;
        shr => Lanewise::Shr { signed: false };
        shr_signed => Lanewise::Shr { signed: true };
        rotate_left => Lanewise::RotateLeft;
    }

    /// Clamps a value that is known to be no larger anyway, so that its facts show that.
    pub fn at_most(&mut self, value: Value, max: u32) -> Value {
        self.min_unsigned(value, i64::from(max))
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.xor(a, -1)
    }

    pub fn non_zero(&mut self, a: Value) -> Value {
        let zero = self.equal(a, 0);
        self.not(zero)
    }

    pub fn select(&mut self, condition: Value, yes: Value, no: impl Operand) -> Value {
        let no = no.value(self, self[yes].ty);
        self.lanewise(Lanewise::Select, &[condition, yes, no])
    }

    /// Converts a `Bool` to 0 or 1.
    pub fn number(&mut self, ty: Ty, condition: Value) -> Value {
        let one = self.int(ty, 1);
        self.select(condition, one, 0)
    }

    /// Converts between the two integer widths.
    pub fn resize(&mut self, value: Value, ty: Ty, signed: bool) -> Value {
        match (self[value].ty, ty) {
            (Ty::I32, Ty::I64) => self.lanewise(Lanewise::Extend { signed }, &[value]),
            (Ty::I64, Ty::I32) => self.lanewise(Lanewise::Low, &[value]),
            _ => value,
        }
    }

    /// Emits `Any`, `All` or `FirstLane`. Each leaves a scalar as it is.
    pub fn across(&mut self, op: VectorOp, value: Value) -> Value {
        let value = self.unsplat(value);
        let dual = match op {
            VectorOp::Any => Some(VectorOp::All),
            VectorOp::All => Some(VectorOp::Any),
            _ => None,
        };
        match dual.zip(self.complement(value)) {
            _ if !self[value].vector => value,
            Some((dual, opposite)) => {
                let result = self.across(dual, opposite);
                self.not(result)
            }
            None => self.node(Op::Vector(op), self[value].ty, false, &[value]),
        }
    }
}
