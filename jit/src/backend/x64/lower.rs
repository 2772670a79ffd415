//! Lowers a function's blocks, phis and branches.
//!
//! Every node is lowered where it stands. A user that can do better by looking at a node's operands
//! just does so, and leaves the node's own instructions to be dropped as unused.

use iced_x86::{Code, OpKind, RoundingControl};
use ptxrun_analysis::{BlockId, LoopForest};
use rustc_hash::FxHashMap;

use super::inst::{
    Address, Arg, Base, Block, Inst, Listing, Mask, Reg, Role, View, Virtual, frame,
};
use super::order::order_blocks;
use super::select::operands::Pieces;
use super::target::{Isa, Target};
use crate::backend::groups::groups;
use crate::backend::values::{Constants, float_values};
use crate::ir::{Function, Lanewise, Location, Op, Terminator, Ty, Value, VectorOp};

pub struct Lowering<'a> {
    pub source: &'a Function,
    pub lanes: usize,
    pub isa: Isa,
    pub has_fast_gathers: bool,
    pub constants: Constants,
    /// The registers of each value. A scalar is one general register, or one vector register that
    /// holds it in every lane.
    pub values: Vec<Pieces>,
    use_counts: Vec<u32>,
    /// For each scalar, whether some node needs it in a general register.
    pub counted: Vec<bool>,
    floats: Vec<bool>,
    pub listing: Listing,
    pub pooled: FxHashMap<Vec<u8>, i32>,
    /// For each register that the current block has written, the instruction that did.
    writers: FxHashMap<Virtual, usize>,
    /// The registers that hold what is still in memory at these addresses.
    pub loads: FxHashMap<Virtual, Address>,
    /// For registers of zero-extended halves, where those still lie side by side.
    pub packed_shorts: FxHashMap<Virtual, Arg>,
    /// For pieces of masks, the two that the current block has for 64-bit lanes.
    pub fitted: FxHashMap<Virtual, [Reg; 2]>,
    /// The source block that is being lowered.
    pub block: BlockId,
    origin: Option<Location>,
}

pub fn lower(source: &Function, lanes: usize, Target { isa, has_fast_gathers }: Target) -> Listing {
    let mut lowering = Lowering {
        source,
        lanes,
        isa,
        has_fast_gathers,
        constants: Constants::new(source, lanes),
        values: vec![Pieces::new(); source.nodes.len()],
        use_counts: source.use_counts(),
        counted: vec![false; source.nodes.len()],
        floats: float_values(source),
        listing: Listing { isa, blocks: Vec::new(), classes: Vec::new(), pool: Vec::new() },
        packed_shorts: FxHashMap::default(),
        fitted: FxHashMap::default(),
        pooled: FxHashMap::default(),
        writers: FxHashMap::default(),
        loads: FxHashMap::default(),
        block: BlockId::ENTRY,
        origin: None,
    };
    for node in source
        .values()
        .filter(|&value| source[value].op != Op::Phi || !lowering.floats[value.index()])
    {
        if !matches!(
            source[node].op,
            Op::Vector(VectorOp::Splat) | Op::Lanewise(Lanewise::Float(_))
        ) {
            source[node].args.iter().for_each(|arg| lowering.counted[arg.index()] = true);
        }
    }
    // A branch is followed by a block for each of its edges, which takes the moves on that edge.
    let loops = LoopForest::new(&source.cfg());
    let order = order_blocks(source, &loops);
    let mut starts = vec![0; source.blocks.len()];
    let mut next = 0;
    for &block in &order {
        starts[block] = next;
        next += if source.blocks[block].terminator.condition().is_some() { 3 } else { 1 };
    }
    order.into_iter().for_each(|block| lowering.block(block, &starts, &loops));
    lowering.listing
}

impl Lowering<'_> {
    pub fn new_register(&mut self, view: View) -> Reg {
        self.listing.new_register(view)
    }

    fn current(&mut self) -> &mut Block {
        self.listing.blocks.last_mut().expect("a block has begun")
    }

    pub fn push(&mut self, role: Role, code: Code, args: &[Arg]) -> &mut Inst {
        let origin = self.origin;
        let index = self.current().insts.len();
        if let (Isa::Avx512, Role::Maskable(_), Arg::Write(result) | Arg::Update(_, result)) =
            (self.isa, role, args.first().unwrap_or(&Arg::byte(0)))
        {
            self.writers.insert(result.id, index);
        }
        if matches!(role, Role::Effect | Role::Locked | Role::Request { .. }) {
            self.forget_memory();
        }
        let insts = &mut self.current().insts;
        insts.push(Inst {
            code,
            args: args.into(),
            mask: Mask::None,
            rounding: RoundingControl::None,
            role,
            commutes: false,
            origin,
        });
        &mut insts[index]
    }

    pub fn last(&mut self) -> &mut Inst {
        self.current().insts.last_mut().expect("an instruction has just been added")
    }

    /// Emits an instruction whose first operand is its result.
    pub fn make(&mut self, view: View, code: Code, inputs: &[Arg]) -> Reg {
        self.make_as(Role::Pure, view, code, inputs)
    }

    pub fn make_as(&mut self, role: Role, view: View, code: Code, inputs: &[Arg]) -> Reg {
        let result = self.new_register(view);
        self.push(role, code, &[Arg::Write(result)]).args.extend_from_slice(inputs);
        result
    }

    /// Emits an instruction that overwrites its first operand.
    pub fn update(&mut self, role: Role, code: Code, old: Reg, inputs: &[Arg]) -> Reg {
        let result = self.new_register(old.view);
        self.push(role, code, &[Arg::Update(old, result)]).args.extend_from_slice(inputs);
        result
    }

    /// Whether a value may be folded into its one user, which is being lowered.
    pub fn may_absorb(&self, value: Value) -> bool {
        self.use_counts[value.index()] == 1 && self.source[value].block == self.block
    }

    /// The instruction that wrote a register, if it can be run again under a mask for lanes of this
    /// type. None can on AVX2.
    pub fn maskable_writer(&mut self, register: Reg, ty: Ty) -> Option<Inst> {
        let index = *self.writers.get(&register.id)?;
        Some(&self.current().insts[index]).filter(|inst| inst.role == Role::Maskable(ty)).cloned()
    }

    fn begin(&mut self, cold: bool, depth: usize) {
        self.listing.blocks.push(Block { cold, depth, ..Block::default() });
        self.forget_memory();
        self.packed_shorts.clear();
        self.fitted.clear();
    }

    /// Notes that memory may have changed. No earlier load may be repeated from here on, nor an
    /// instruction that may have one as its operand.
    fn forget_memory(&mut self) {
        self.writers.clear();
        self.loads.clear();
        self.packed_shorts.retain(|_, packed| !matches!(packed, Arg::Memory(_)));
    }

    fn block(&mut self, index: BlockId, starts: &[usize], loops: &LoopForest) {
        let source = self.source;
        let block = &self.source.blocks[index];
        self.block = index;
        self.begin(block.cold, loops.depth(index));
        let groups = groups(source, index);
        for &value in &block.nodes {
            self.origin = source[value].origin;
            match groups.get(&value) {
                Some(Some(group)) if group.common.mask.is_some() => self.write_group(group),
                Some(Some(group)) => self.read_group(group),
                None if self.constants.lanes(value).is_none() => {
                    self.values[value.index()] = self.node(value)
                }
                _ => {}
            }
        }
        match block.terminator {
            Terminator::Jump(to) => self.jump(to, starts),
            Terminator::Branch(condition, targets) => {
                self.origin = source[condition].origin;
                let holds = self.test(condition);
                self.push(Role::Branch(holds), Code::INVALID, &[]);
                // The edge to the next block comes last, to fall through.
                let rank =
                    |to: BlockId| (source.blocks[to].cold, starts[to] <= starts[index], starts[to]);
                let order = if rank(targets[0]) < rank(targets[1]) { [1, 0] } else { [0, 1] };
                self.current().successors = order.map(|place| starts[index] + 1 + place).into();
                for to in order.map(|edge| targets[edge]) {
                    self.begin(
                        block.cold || source.blocks[to].cold,
                        loops.depth(index).min(loops.depth(to)),
                    );
                    self.jump(to, starts);
                }
            }
            _ => _ = self.push(Role::Return, Code::INVALID, &[]),
        }
    }

    fn jump(&mut self, to: BlockId, starts: &[usize]) {
        let mut arguments = Vec::new();
        for (phi, input) in self.source.edge_inputs(self.block, to) {
            let pieces = match self.phi_view(phi) {
                View::Mask | View::Whole => self.pieces(input),
                _ => [self.scalar(input)][..].into(),
            };
            arguments.extend(pieces.iter().map(|piece| piece.id));
        }
        self.push(Role::Jump, Code::INVALID, &[]);
        self.current().arguments = arguments;
        self.current().successors.push(starts[to]);
    }

    fn phi_view(&self, phi: Value) -> View {
        match (self.source[phi].vector, self.source[phi].ty) {
            (true, Ty::Bool) => self.mask_view(),
            (vector, Ty::I32 | Ty::I64) if vector || self.floats[phi.index()] => View::Whole,
            (_, ty) => View::scalar(ty),
        }
    }

    fn node(&mut self, value: Value) -> Pieces {
        let node = &self.source[value];
        let args = &node.args[..];
        let single = match node.op {
            Op::Phi => {
                let view = self.phi_view(value);
                let pieces: Pieces =
                    (0..self.piece_count(value)).map(|_| self.new_register(view)).collect();
                self.current().parameters.extend(pieces.iter().map(|piece| piece.id));
                return pieces;
            }
            Op::Context => self.make(
                View::Quad,
                Code::Mov_r64_rm64,
                &[Arg::Memory(Address::new(Base::Frame, frame::CONTEXT))],
            ),
            Op::Lanewise(Lanewise::Bounded { .. }) => return self.values[args[0].index()].clone(),
            _ if node.ty == Ty::Bool && !node.vector && self.is_test(value) => self.truth(value),
            Op::Lanewise(op) if node.vector && node.ty == Ty::Bool => {
                return self.mask_operation(value, op);
            }
            Op::Lanewise(op) if node.vector || matches!(op, Lanewise::Float(_)) => {
                return self.vector_operation(value, op);
            }
            Op::Lanewise(op) => self.scalar_operation(value, op),
            Op::ReadOnly(layout) | Op::Vector(VectorOp::Read(layout)) => {
                return self.read(value, layout);
            }
            Op::Vector(VectorOp::Splat) => {
                return smallvec::smallvec![self.broadcast(args[0]); self.piece_count(value)];
            }
            Op::Vector(VectorOp::Bits) => self.mask_bits(args[0]),
            Op::Vector(VectorOp::FirstLane) => self.first_lane(args[0]),
            Op::Vector(VectorOp::Permute) => return self.permute(args[0], args[1]),
            Op::Vector(VectorOp::Gather(layout)) => {
                return self.gather(args[0], Some(args[1]), layout, node.ty);
            }
            Op::Vector(VectorOp::Atomic(op)) => self.atomic(op, args),
            Op::Vector(op) => {
                self.effect(op, args);
                return Pieces::new();
            }
            op => unreachable!("{op:?} is not vector IR"),
        };
        [single][..].into()
    }

    fn effect(&mut self, op: VectorOp, args: &[Value]) {
        match op {
            VectorOp::Write { layout, private } => self.write(layout, private, args),
            VectorOp::Scatter { layout, .. } => {
                self.scatter(args[0], Some(args[1]), layout, args[2], args[3])
            }
            // Any locked instruction is a full fence, and takes a fraction of the time of `mfence`.
            VectorOp::Fence => {
                let sink = Arg::Memory(Address::new(Base::Frame, frame::SINK));
                let zero = Arg::Immediate(OpKind::Immediate8to32, 0);
                self.push(Role::Locked, Code::Or_rm32_imm8, &[sink, zero]);
            }
            VectorOp::Prefetch(offset) => {
                let line = Arg::Memory(self.address(args[0]).plus(offset));
                self.push(Role::Hint, Code::Prefetcht0_m8, &[line]);
            }
            VectorOp::Hold => {}
            VectorOp::Request(index) => {
                let slot = |offset| Arg::Memory(Address::new(Base::Frame, offset));
                let thread = self.scalar(args[0]);
                let keeps_registers = self.current().cold;
                self.push(
                    Role::Effect,
                    Code::Mov_rm32_r32,
                    &[slot(frame::FIRST_THREAD), Arg::Read(thread)],
                );
                let index = Arg::Immediate(OpKind::Immediate32, index.into());
                self.push(Role::Effect, Code::Mov_rm32_imm32, &[slot(frame::REQUEST), index]);
                self.push(Role::Request { keeps_registers }, Code::INVALID, &[]);
            }
            op => unreachable!("{op:?} has a result"),
        }
    }
}
