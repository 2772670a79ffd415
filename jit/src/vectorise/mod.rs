//! Turns one thread's segment into vector code for many: CUDA threads become lanes.
//!
//! An affine value is kept as the scalar of its first lane, and only a varying one as a vector.

mod address;
mod arrangements;
mod atomic;
mod control;
mod guards;
mod indices;
mod local;
mod locate;
mod matrix;
mod memory;
mod prefetch;
mod requests;
mod rows;
mod slots;
mod warp;

use std::mem::offset_of;
use std::ops::Range;

use ptxrun_analysis::BlockId;
use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::uniformity::Shape;
use rustc_hash::FxHashMap;

use crate::abi::{Context, Request};
use crate::copy::copy_node;
use crate::ir::{
    Args, Builder, Function, Lanewise, Layout, Op, Question, Terminator, ThreadOp, Ty, Value,
    Variable, VectorOp,
};
use crate::pass_log::{Pass, PassLog};
use crate::plan::{
    Flow, Group, Routine, Rows, Shapes, Start, Tables, Tier, into_lcssa, split_threads,
};

pub use address::{Addresses, Pattern};
pub use guards::{loop_bounds, separable_guard};

pub struct Vectorised {
    pub function: Function,
    pub requests: Vec<Request>,
}

pub fn vectorise(routine: &Routine, start: Start, pass_log: PassLog) -> Vectorised {
    let parts = split_threads(routine, routine.segment(start, pass_log), pass_log);
    let parts: Vec<_> = parts
        .into_iter()
        .map(|(threads, source)| Part::new(routine, threads, source, pass_log))
        .collect();
    let pass = pass_log.start("vectorise");
    let mut b = Builder::new();
    let mut requests = Vec::new();
    b.function.legalise = Some(routine.backend.legalise());
    let may_move_shared_loads = memory::may_move_shared_loads(routine, &parts);
    let block_saves = slots::BlockSaves::begin(&mut b, routine, &parts);
    for Part { threads, source, flow, shapes } in &parts {
        let rows = (routine.row_lanes < routine.lanes)
            .then(|| Rows::new(source, flow, shapes, routine.row_lanes));
        let mut vectoriser = Vectoriser {
            routine,
            source,
            flow,
            shapes,
            tables: Tables::new(source, threads.clone()),
            threads: threads.clone(),
            rows: rows.as_ref(),
            row_firsts: FxHashMap::default(),
            values: vec![None; source.nodes.len()],
            addresses: Addresses::new(source, flow, shapes),
            streams: prefetch::Streams::new(routine, source),
            pass: &pass,
            uses: source.use_counts(),
            mask: b.int(Ty::Bool, 1),
            first_thread: b.int(Ty::I32, 0),
            vector_entry: BlockId::ENTRY,
            bounds: loop_bounds(routine, source, flow),
            more_threads: b.variable(Ty::Bool, false),
            load_groups: Default::default(),
            may_move_shared_loads,
            block_saves: &block_saves,
            results: FxHashMap::default(),
            requests,
            mailbox_used: 0,
            b,
        };
        vectoriser.thread_loop();
        b = vectoriser.b;
        requests = vectoriser.requests;
    }
    block_saves.end(&mut b);
    Vectorised { function: pass.finish(b), requests }
}

/// A segment as it is for some of the block's threads.
struct Part {
    threads: Range<u32>,
    source: Function,
    flow: Flow,
    shapes: Shapes,
}

impl Part {
    fn new(routine: &Routine, threads: Range<u32>, source: Function, pass_log: PassLog) -> Self {
        let analysed = |function: Function| {
            let (source, flow) = into_lcssa(function);
            let shapes = Shapes::new(&source, &flow, Group::Vector(routine.lanes));
            Self { threads: threads.clone(), source, flow, shapes }
        };
        let part = analysed(source);
        guards::separate_full_vectors(routine, &part.source, &part.flow, &part.shapes, pass_log)
            .map_or(part, analysed)
    }
}

struct Vectoriser<'a> {
    routine: &'a Routine,
    source: &'a Function,
    flow: &'a Flow,
    shapes: &'a Shapes,
    tables: Tables<'a>,
    /// Whole vectors. In the general tier and in a strip, the context tells which of them run.
    threads: Range<u32>,
    rows: Option<&'a Rows>,
    /// By source value, the row's first lane, and the block that has computed it.
    row_firsts: FxHashMap<(Value, u32, BlockId), Value>,
    b: Builder,
    /// What each source value became. A scalar for a varying value stands for its broadcast.
    values: Vec<Option<Value>>,
    addresses: Addresses<'a>,
    streams: Option<prefetch::Streams>,
    pass: &'a Pass<'a>,
    uses: Vec<u32>,
    /// The lanes that run the current block. It is never empty where a node has an effect.
    mask: Value,
    /// The linear index of the thread in lane 0.
    first_thread: Value,
    /// The block that starts each vector.
    vector_entry: BlockId,
    /// The blocks whose branch bounds the thread loop.
    bounds: Vec<BlockId>,
    /// Cleared by such a branch once no later vector can pass it.
    more_threads: Variable,
    load_groups: memory::LoadGroups,
    may_move_shared_loads: bool,
    block_saves: &'a slots::BlockSaves,
    /// What the source nodes that have several results gave.
    results: FxHashMap<Value, Vec<Value>>,
    requests: Vec<Request>,
    mailbox_used: usize,
}

impl Vectoriser<'_> {
    /// The fast tier runs many vectors, and the general tier one warp.
    fn thread_loop(&mut self) {
        let lanes = self.routine.lanes;
        let Range { start, end } = self.threads.clone();
        let is_general = self.routine.tier == Tier::General;
        let is_strip = self.routine.strips().is_some();
        let counter = self.b.variable(Ty::I32, false);
        let initial = match is_general || is_strip {
            true => self.b.field(Ty::I32, offset_of!(Context, first_thread)),
            false => self.b.int(Ty::I32, start.into()),
        };
        self.b.set(counter, initial);
        self.vector_entry = self.b.new_block();
        self.b.enter(self.vector_entry);
        let first = self.b.get(counter);
        let yes = self.b.int(Ty::Bool, 1);
        self.first_thread =
            self.b.lanewise(Lanewise::Bounded { max: end - lanes, step: lanes }, &[first]);
        self.b.set(self.more_threads, yes);

        self.walk_regions();

        if !is_general && end - start > lanes {
            let next = self.b.add(first, i64::from(lanes));
            let done = self.b.new_block();
            self.b.set(counter, next);
            let end = match is_strip {
                true => self.b.field(Ty::I32, offset_of!(Context, end_thread)),
                false => self.b.int(Ty::I32, end.into()),
            };
            let more = self.b.get(self.more_threads);
            let in_range = self.b.below(next, end);
            self.b.require(more, done);
            self.b.terminate(Terminator::Branch(in_range, [self.vector_entry, done]));
            self.b.block = done;
        }
    }

    fn translate(&mut self, value: Value) {
        let node = &self.source[value];
        let args = &node.args[..];
        self.b.origin = node.origin;
        if self.pass.is_heard() {
            self.announce(value);
        }
        let result = match node.op {
            Op::Thread(op) => match op {
                ThreadOp::Index { .. } => self.first_thread,
                ThreadOp::Compute(op) => self.call_meaning(value, op),
                ThreadOp::Load(access, element) => self.load(value, access, element),
                ThreadOp::Store(access) => return self.store(access, args),
                ThreadOp::Atomic(access, op, ty) => self.atomic(value, access, op, ty),
                ThreadOp::Collective(op, _) => self.collective(op, args),
                ThreadOp::ActiveMask => self.mask_bits(self.mask),
                ThreadOp::InAllLanes => self.in_all_lanes(args[0], true),
                ThreadOp::MembersPresent | ThreadOp::WarpTogether
                    if self.b.constant(self.mask) == Some(1) =>
                {
                    self.mask
                }
                ThreadOp::MembersPresent => self.members_present(args[0]),
                ThreadOp::WarpTogether => self.warp_together(),
                ThreadOp::Fence { beyond_block: true } => {
                    return self.b.effect(Op::Vector(VectorOp::Fence), &[]);
                }
                ThreadOp::Fence { .. } | ThreadOp::Spin(_) | ThreadOp::Probe(..) => return,
                ThreadOp::Ask(question, location) => self.ask(value, question, location),
                ThreadOp::Matrix(..) => return self.matrix(value),
                ThreadOp::Result(index) => self.results[&args[0]][usize::from(index)],
                ThreadOp::Restore(slot) => self.restore(slot, node.ty),
                ThreadOp::Save(slot) => return self.save(slot, args[0]),
            },
            _ if node.ty == Ty::Bool
                && self.shapes.varies(value)
                && self.tables.repeats(value, self.routine.lanes) =>
            {
                self.in_first_vector(value)
            }
            _ if self.shapes.varies(value) => {
                let args: Args = args.iter().map(|&arg| self.lanes(arg)).collect();
                copy_node(&mut self.b, node, &args)
            }
            _ => {
                let args: Args = args.iter().map(|&arg| self.kept(arg)).collect();
                copy_node(&mut self.b, node, &args)
            }
        };
        self.values[value.index()] = Some(result);
    }

    fn announce(&self, value: Value) {
        let node = &self.source[value];
        let pass_log = self.pass.pass_log;
        let text = match node.op {
            Op::Thread(
                ThreadOp::Load(access, 0) | ThreadOp::Store(access) | ThreadOp::Atomic(access, ..),
            ) => {
                let kind = if matches!(node.op, Op::Thread(ThreadOp::Load(..))) {
                    "gather"
                } else {
                    "scatter"
                };
                match (
                    self.addresses.pattern(access, node.args[0]),
                    self.addresses.scattering_cause(node.args[0]),
                ) {
                    (Pattern::Scattered, _)
                        if self.row_stride(&self.span(access, node.args[0])).is_some() =>
                    {
                        "an access for each row".into()
                    }
                    (Pattern::Scattered, _)
                        if self.arrangement(&self.span(access, node.args[0])).is_some() =>
                    {
                        "an access with a fixed arrangement of lanes".into()
                    }
                    (Pattern::Scattered, (true, cause)) => {
                        format!("{kind}, because the stride depends on {}", pass_log.name(cause))
                    }
                    (Pattern::Scattered, (_, cause)) => {
                        format!(
                            "{kind}, because {} is not affine in the thread index",
                            pass_log.name(cause)
                        )
                    }
                    (pattern, _) => format!("{pattern} access"),
                }
            }
            Op::Thread(ThreadOp::Compute(_) | ThreadOp::Ask(Question::Service(_), _)) => {
                "a call of the host, because the instruction has no vector code".into()
            }
            Op::Thread(ThreadOp::Matrix(..)) => "a vector routine for the warp".into(),
            _ => return,
        };
        self.pass.remark(Action::Lowered, node.origin, || text);
    }

    /// A source value as it is kept: the first lane of an affine one, all lanes of a varying one.
    fn kept(&self, value: Value) -> Value {
        self.values[value.index()].expect("the schedule puts a definition before its uses")
    }

    /// All lanes of a source value: a scalar if they are equal.
    fn lanes(&mut self, value: Value) -> Value {
        let kept = self.kept(value);
        match self.shapes.of(value) {
            Shape::Affine { stride, .. } => self.spread(kept, stride),
            Shape::Varying => kept,
        }
    }

    fn spread(&mut self, first: Value, stride: i64) -> Value {
        if stride == 0 {
            return first;
        }
        let steps = self.b.node(Op::Vector(VectorOp::Steps(stride)), self.b[first].ty, true, &[]);
        self.b.add(first, steps)
    }

    fn mask_bits(&mut self, mask: Value) -> Value {
        let mask = self.b.unsplat(mask);
        if self.b[mask].vector {
            return self.b.node(Op::Vector(VectorOp::Bits), Ty::I32, false, &[mask]);
        }
        let all = self.b.bits(Ty::I32, (1 << self.routine.lanes) - 1);
        self.b.select(mask, all, 0)
    }

    /// The lowest and the highest lane that runs.
    fn active_range(&mut self) -> [Value; 2] {
        let bits = self.mask_bits(self.mask);
        let above = self.b.lanewise(Lanewise::LeadingZeros, &[bits]);
        [self.b.lanewise(Lanewise::TrailingZeros, &[bits]), self.b.xor(above, 31)]
    }

    fn read(&mut self, ty: Ty, pointer: Value, layout: Layout) -> Value {
        self.b.node(Op::Vector(VectorOp::Read(layout)), ty, layout.stride != 0, &[pointer])
    }

    /// A scalar is written whatever the mask is.
    fn write(&mut self, pointer: Value, layout: Layout, value: Value, mask: Value, private: bool) {
        let op = Op::Vector(VectorOp::Write { layout, private });
        if layout.stride == 0 {
            self.b.effect(op, &[pointer, value]);
        } else {
            let args = [pointer, self.b.splat(value), self.b.splat(mask)];
            self.b.effect(op, &args);
        }
    }
}
