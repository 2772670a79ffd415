//! The vectoriser: turns a segment of one thread's code into vector code in which each CUDA thread
//! is a lane, and wraps it in a loop over the block's threads.
//!
//! This is whole-function vectorisation, as in ISPC and the Region Vectorizer. Each value has a
//! [`Shape`]. An affine value is kept as the scalar of its first lane, so indices and addresses
//! mostly cost scalar code, and only a varying value is a vector. `control` turns branches into
//! masks, and `load` and `store` choose how to make each access. Whatever is rare or has no vector code
//! becomes a [`Request`] to the host.

mod address;
mod arrangements;
mod atomic;
mod control;
mod copies;
mod deferred;
mod guards;
mod guess;
mod guessed;
mod indices;
mod load;
mod local;
mod locate;
mod lookup;
mod matrix;
mod peel;
mod prefetch;
mod quotient;
mod requests;
mod rows;
mod slots;
mod span;
mod store;
mod warp;

use std::cell::OnceCell;
use std::mem::offset_of;
use std::ops::Range;

use ptxrun_analysis::BlockId;
use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::uniformity::Shape;
use rustc_hash::FxHashMap;

use crate::abi::{Context, Request};
use crate::copy::copy_node;
use crate::ir::{
    Args, Builder, Function, Lanewise, Layout, Op, Terminator, ThreadOp, Ty, Value, Variable,
    VectorOp,
};
use crate::pass_log::{Pass, PassLog};
use crate::plan::{
    Flow, Group, Routine, Rows, Shapes, Start, ThreadTables, Tier, into_lcssa, split_threads,
};

pub use address::{Addresses, Pattern};
pub use guards::{loop_bounds, separable_guard};

/// Vector code, with the requests that it may make of the host.
pub struct Vectorised {
    pub function: Function,
    pub requests: Vec<Request>,
}

/// Cuts out the segment at `start`, and vectorises it.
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
    let may_move_shared_loads = load::may_move_shared_loads(routine, &parts);
    let block_saves = slots::BlockSaves::begin(&mut b, routine, &parts);
    for Part { threads, source, flow, shapes } in &parts {
        let rows = (routine.row_lanes < routine.lanes)
            .then(|| Rows::new(source, flow, shapes, routine.row_lanes));
        let addresses = Addresses::new(source, flow, shapes);
        let uses = source.use_counts();
        let mut vectoriser = Vectoriser {
            routine,
            source,
            flow,
            shapes,
            tables: ThreadTables::new(source, threads.clone()),
            possible_lanes: OnceCell::new(),
            block: BlockId::ENTRY,
            threads: threads.clone(),
            rows: rows.as_ref(),
            row_firsts: FxHashMap::default(),
            values: vec![None; source.nodes.len()],
            copies: copies::Copies::new(source, &addresses, &uses),
            last_matrix: matrix::last_node(source, flow, shapes),
            addresses,
            streams: prefetch::Streams::new(routine, source),
            index_streams: FxHashMap::default(),
            pass: &pass,
            uses,
            mask: b.int(Ty::Bool, 1),
            first_thread: b.int(Ty::I32, 0),
            vector_entry: BlockId::ENTRY,
            bounds: loop_bounds(routine, source, flow),
            more_threads: b.variable(Ty::Bool, false),
            load_groups: Default::default(),
            store_groups: Default::default(),
            guesses: Default::default(),
            uniform_loads: Default::default(),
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

/// A segment, specialised for one range of the block's threads.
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
        [guards::separate_full_vectors, peel::peel_full_iterations].into_iter().fold(
            part,
            |part, pass| {
                pass(routine, &part.source, &part.flow, &part.shapes, pass_log)
                    .map_or(part, analysed)
            },
        )
    }
}

struct Vectoriser<'a> {
    routine: &'a Routine,
    source: &'a Function,
    flow: &'a Flow,
    shapes: &'a Shapes,
    tables: ThreadTables<'a>,
    /// For each source block, the masks of this part's threads that may run it.
    possible_lanes: OnceCell<Vec<Vec<u32>>>,
    /// The source block that is being translated.
    block: BlockId,
    /// The threads that this part covers, in whole vectors. In the general tier and in a strip, the
    /// context says which of them run.
    threads: Range<u32>,
    rows: Option<&'a Rows>,
    /// Caches `row_first`, by the source value, the row's first lane and the generated block.
    row_firsts: FxHashMap<(Value, u32, BlockId), Value>,
    b: Builder,
    /// The translation of each source value. A scalar for a varying value stands for its broadcast.
    values: Vec<Option<Value>>,
    addresses: Addresses<'a>,
    streams: Option<prefetch::Streams>,
    /// For each scalar load that walks an array, where it will read some iterations later.
    index_streams: FxHashMap<Value, (Value, Layout)>,
    pass: &'a Pass<'a>,
    uses: Vec<u32>,
    /// The lanes that run the current block. The mask is never empty where a node has an effect, so
    /// scalar stores and requests need no test.
    mask: Value,
    /// The linear index of the thread in lane 0.
    first_thread: Value,
    /// The generated block at which each iteration of the thread loop starts.
    vector_entry: BlockId,
    /// The source blocks whose branch can end the thread loop.
    bounds: Vec<BlockId>,
    /// Whether the thread loop must go on. A branch in `bounds` clears it.
    more_threads: Variable,
    load_groups: load::LoadGroups,
    store_groups: store::StoreGroups,
    guesses: guess::Guesses,
    /// The guesses for the loads whose lanes are likely to read one place.
    uniform_loads: guess::Guesses,
    copies: copies::Copies,
    last_matrix: Option<Value>,
    may_move_shared_loads: bool,
    block_saves: &'a slots::BlockSaves,
    /// The results of the source nodes that have several.
    results: FxHashMap<Value, Vec<Value>>,
    requests: Vec<Request>,
    mailbox_used: usize,
}

impl Vectoriser<'_> {
    /// Emits the loop over the vectors of a block. The general tier runs one warp for each call, so
    /// it has no back edge.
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

    /// Emits the vector code of one source node.
    fn translate(&mut self, value: Value) {
        let node = &self.source[value];
        let args = &node.args[..];
        self.b.origin = node.origin;
        if self.pass.has_listeners() {
            self.remark_on_lowering(value);
        }
        let result = match node.op {
            Op::Thread(op) => match op {
                ThreadOp::Index { .. } => self.first_thread,
                ThreadOp::Compute(op) => self.call_semantics(value, op),
                ThreadOp::Load(..) | ThreadOp::Store(_) if self.copies.contains(value) => {
                    return self.copy(value);
                }
                // A batch of matrix instructions may have taken the load.
                ThreadOp::Load(..) if self.is_translated(value) => return,
                ThreadOp::Load(access, element) => self.load(value, access, element),
                ThreadOp::Store(_) => return self.store(value),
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
                ThreadOp::Host(call, location) => self.call_host(value, call, location),
                ThreadOp::Matrix(..) => return self.matrix(value),
                ThreadOp::Take(row) => self.take(row),
                ThreadOp::Put(row) => return self.put(value, row),
                ThreadOp::Copy(_) => return self.copy(value),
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

    /// Makes a remark on how a node is lowered, for `--remarks` and its like.
    fn remark_on_lowering(&self, value: Value) {
        let node = &self.source[value];
        let pass_log = self.pass.pass_log;
        let text = match node.op {
            Op::Thread(ThreadOp::Load(..)) if self.copies.contains(value) => return,
            _ if self.copies.contains(value) => {
                "a vector routine that copies each lane's bytes".into()
            }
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
            Op::Thread(op) => match requests::is_routine(op) {
                Some(true) => "a vector routine for the warp".into(),
                Some(false) => {
                    "a call of the host, because the instruction has no vector code".into()
                }
                None => return,
            },
            _ => return,
        };
        self.pass.remark(Action::Lowered, node.origin, || text);
    }

    /// Returns the translation of a source value: the first lane of an affine one, or all lanes of
    /// a varying one.
    fn kept(&self, value: Value) -> Value {
        self.values[value.index()].expect("the schedule puts a definition before its uses")
    }

    /// Returns all lanes of a source value. The result is a scalar if they are equal.
    fn lanes(&mut self, value: Value) -> Value {
        let kept = self.kept(value);
        match self.shapes.of(value) {
            Shape::Affine { stride, .. } => self.spread(kept, stride),
            Shape::Varying => kept,
        }
    }

    /// Emits the vector `first + stride * lane`.
    fn spread(&mut self, first: Value, stride: i64) -> Value {
        if stride == 0 {
            return first;
        }
        let steps = self.b.node(Op::Vector(VectorOp::Steps(stride)), self.b[first].ty, true, &[]);
        self.b.add(first, steps)
    }

    /// Emits a mask as an integer, with bit `i` for lane `i`.
    fn mask_bits(&mut self, mask: Value) -> Value {
        let mask = self.b.unsplat(mask);
        if self.b[mask].vector {
            return self.b.node(Op::Vector(VectorOp::Bits), Ty::I32, false, &[mask]);
        }
        let all = self.b.bits(Ty::I32, (1 << self.routine.lanes) - 1);
        self.b.select(mask, all, 0)
    }

    /// Emits the numbers of the lowest and the highest active lane.
    fn active_range(&mut self) -> [Value; 2] {
        let bits = self.mask_bits(self.mask);
        let above = self.b.lanewise(Lanewise::LeadingZeros, &[bits]);
        [self.b.lanewise(Lanewise::TrailingZeros, &[bits]), self.b.xor(above, 31)]
    }

    fn read(&mut self, ty: Ty, pointer: Value, layout: Layout) -> Value {
        self.b.node(Op::Vector(VectorOp::Read(layout)), ty, layout.stride != 0, &[pointer])
    }

    /// Emits a store under a mask, which a scalar store ignores. `private` says that no other host
    /// thread uses the memory, so a back end may write the idle lanes' old bytes back.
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
