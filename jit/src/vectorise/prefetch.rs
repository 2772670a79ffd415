//! Prefetches the memory that later blocks will stream through.
//!
//! The processor's own prefetcher stops at each page, follows few streams, and stands still while a
//! block works in shared memory.

use ptxrun_machine::space::Space;

use super::Vectoriser;
use super::span::Span;
use crate::ir::Layout;
use crate::ir::{Function, Lanewise, Op, ThreadOp, Ty, Value, VectorOp};
use crate::plan::Routine;

const LINE_BYTES: i64 = 64;
const MAX_LINES: i64 = 8;
/// The processor sees to lines that are nearer than this.
const MIN_LEAD_BYTES: u64 = 256;
/// A smaller array is likely to stay in a core's own cache.
const MIN_ARRAY_BYTES: u64 = 1 << 20;
/// How many threads ahead to prefetch. That is enough work to cover the latency of memory, and too
/// little to evict the lines again.
const THREADS_AHEAD: i64 = 512;

/// How many iterations ahead a loop prefetches, if it leaps through a stream.
const ITERATIONS_AHEAD: i64 = 3;

/// How far ahead scalar code reads an array of indices. This stays within the slack of a region.
const INDEX_BYTES_AHEAD: i32 = 96;
const STREAM_BYTES_AHEAD: i32 = 640;

/// How much a value grows from one block to the next, along each axis. It is a guess, and a wrong
/// one only costs speed.
type Slope = [i64; 3];

/// How far on a later block makes an access.
#[derive(Clone, Copy)]
pub enum Lead {
    Bytes(i64),
    Unknown,
}

/// Knows how the addresses of a kernel move from block to block.
pub struct Streams {
    slopes: Vec<Option<Slope>>,
    /// Whether the grid has several blocks along each axis.
    axes: [bool; 3],
    blocks_ahead: i64,
}

impl Streams {
    pub fn new(routine: &Routine, source: &Function) -> Option<Self> {
        routine.backend.has_prefetch().then_some(())?;
        let strip_width = routine.strips().map(|strips| i64::from(strips.block_width));
        let threads = strip_width.unwrap_or(routine.shape.volume() as i64);
        let is_numbered = routine.strips().is_some_and(|strips| strips.is_numbered);
        let mut slopes: Vec<Option<Slope>> = vec![None; source.nodes.len()];
        for value in source.values() {
            slopes[value.index()] =
                slope(source, &slopes, value, if is_numbered { threads } else { 0 });
        }
        let axes = [0, 1, 2].map(|axis| match &routine.known {
            Some(known) => known.grid.axis(axis as u8) > 1,
            None => axis == 0 || routine.reads_block_index[axis],
        });
        Some(Self { slopes, axes, blocks_ahead: (THREADS_AHEAD + threads - 1) / threads })
    }

    /// Tells how an access moves on, unless several blocks make it or its array is small.
    pub fn lead(&self, source: &Function, address: Value) -> Option<Lead> {
        let facts = source[address].facts;
        (facts.max - facts.min >= MIN_ARRAY_BYTES).then_some(())?;
        let Some(slope) = self.slopes[address.index()] else { return Some(Lead::Unknown) };
        let is_shared = (0..3).any(|axis| self.axes[axis] && slope[axis] == 0);
        (!is_shared).then(|| match self.axes[0] {
            true => Lead::Bytes(slope[0].wrapping_mul(self.blocks_ahead)),
            false => Lead::Unknown,
        })
    }
}

fn slope(
    source: &Function,
    slopes: &[Option<Slope>],
    value: Value,
    strip_width: i64,
) -> Option<Slope> {
    let node = &source[value];
    let of = |at: usize| slopes[node.args[at].index()];
    let both = |combine: fn(i64, i64) -> i64| {
        let a = of(0)?;
        let b = of(1)?;
        Some([0, 1, 2].map(|axis| combine(a[axis], b[axis])))
    };
    let times = |factor: i64| Some(of(0)?.map(|it| it.wrapping_mul(factor)));
    let constant =
        node.args.get(1).and_then(|&arg| source.constant(arg)).map(|bits| node.ty.signed(bits));
    match (node.op, constant) {
        (Op::ReadOnly(_), _) => {
            Some([0, 1, 2].map(|axis| source.is_block_index(value, axis).into()))
        }
        (Op::Thread(ThreadOp::Index { .. }), _) => Some([strip_width, 0, 0]),
        (Op::Thread(ThreadOp::Restore(_)), _) => Some([0; 3]),
        (Op::Phi, _) => (0..node.args.len()).find_map(of),
        (Op::Lanewise(Lanewise::Add), _) => both(i64::wrapping_add),
        (Op::Lanewise(Lanewise::Sub), _) => both(i64::wrapping_sub),
        (Op::Lanewise(Lanewise::Mul), Some(factor)) => times(factor),
        // Along `y` and `z`, it matters only whether there is a slope.
        (Op::Lanewise(Lanewise::Mul), None) => both(|a, b| a | b).filter(|slope| slope[0] == 0),
        (Op::Lanewise(Lanewise::Shl), Some(amount)) => times(1i64.wrapping_shl(amount as u32)),
        (Op::Lanewise(Lanewise::Min { .. } | Lanewise::Max { .. }), Some(_))
        | (Op::Lanewise(Lanewise::Extend { .. } | Lanewise::Low | Lanewise::Bounded { .. }), _) => {
            of(0)
        }
        _ => (node.op.is_pure() && (0..node.args.len()).all(|at| of(at) == Some([0; 3])))
            .then_some([0; 3]),
    }
}

impl Vectoriser<'_> {
    /// For the last of a span's accesses, which the others follow through memory.
    pub(super) fn prefetch(&mut self, span: &Span, pointer: Value, stride: i64, lanes: u32) {
        let lines = (stride * i64::from(lanes) + LINE_BYTES - 1) / LINE_BYTES;
        let Some(lead) =
            span.lead.filter(|_| span.space == Space::Global && (1..=MAX_LINES).contains(&lines))
        else {
            return;
        };
        // In a loop, a later block's lines would be gone again before it runs.
        let terms = span.base.terms.iter();
        let moving: Vec<_> =
            terms.filter(|term| self.addresses.changes_in_a_loop(term.value)).collect();
        let mut lead = match lead {
            Lead::Bytes(bytes) if moving.is_empty() => {
                self.b.int(Ty::I64, bytes.wrapping_add(span.spread))
            }
            _ => self.b.int(Ty::I64, 0),
        };
        for term in moving {
            let Some(step) = self.step(term.value, 0) else { return };
            let distance = self.b.mul(step, term.factor.wrapping_mul(ITERATIONS_AHEAD));
            lead = self.b.add(lead, distance);
        }
        if self.b.constant(lead).is_some_and(|lead| !(MIN_LEAD_BYTES..1 << 31).contains(&lead)) {
            return;
        }
        let first = self.b.add(pointer, lead);
        for line in 0..lines {
            self.b.effect(Op::Vector(VectorOp::Prefetch((line * LINE_BYTES) as i32)), &[first]);
        }
    }

    /// In scalar code, prefetches for a load such as `x[indices[i]]`, by reading a later index. The
    /// processor cannot, since the ends of uneven loops stop it from running ahead. `pointer` and
    /// `offset` say where the load itself reads.
    pub(super) fn prefetch_indirect(
        &mut self,
        load: Value,
        span: &Span,
        pointer: Value,
        offset: i32,
    ) {
        let terms = span.base.terms.iter();
        let mut moving = terms.filter(|term| self.addresses.changes_in_a_loop(term.value));
        let (Some(&term), None, Some(_), Space::Global) =
            (moving.next(), moving.next(), span.lead, span.space)
        else {
            return;
        };
        let source = self.source;
        let (index, signed) = match source[term.value].op {
            Op::Lanewise(Lanewise::Extend { signed }) => (source[term.value].args[0], signed),
            _ => (term.value, term.extension == Some(true)),
        };
        if let Some(&(indices, layout)) = self.index_streams.get(&index) {
            let later = self.read(source[index].ty, indices, layout);
            let later = self.b.resize(later, Ty::I64, signed);
            let start = self.relative_start(span);
            let others = span.base.terms.iter().filter(|&&other| other != term);
            let array = self.sum(start, others, |this, value| this.kept(value));
            let array = self.host_pointer(span, array);
            let distance = self.b.mul(later, term.factor);
            let line = self.b.add(array, distance);
            self.b.effect(Op::Vector(VectorOp::Prefetch(offset)), &[line]);
        } else if let Some(step) = self.step(term.value, 0).and_then(|it| self.b.constant(it))
            && (1..=LINE_BYTES).contains(&term.factor.wrapping_mul(step as i64))
        {
            let bytes = span.access.element_bytes;
            let layout = Layout { bytes, offset: offset + INDEX_BYTES_AHEAD, stride: 0 };
            self.index_streams.insert(load, (pointer, layout));
            // Threads that skip their rows leave gaps, at which the processor loses the stream.
            if offset == 0 {
                self.b.effect(Op::Vector(VectorOp::Prefetch(STREAM_BYTES_AHEAD)), &[pointer]);
            }
        }
    }

    /// Emits what an iteration of its loop adds to a value, as an `I64`.
    fn step(&mut self, value: Value, depth: u32) -> Option<Value> {
        use Lanewise::*;
        let source = self.source;
        let node = &source[value];
        let steady = |this: &mut Self, value: Value| {
            let is_steady =
                this.shapes.is_uniform(value) && !this.addresses.changes_in_a_loop(value);
            let known = source.constant(value).map(|bits| this.b.bits(source[value].ty, bits));
            let known = known.or(this.values[value.index()].filter(|_| is_steady))?;
            Some(this.b.resize(known, Ty::I64, true))
        };
        match node.op {
            _ if !self.addresses.changes_in_a_loop(value) => Some(self.b.int(Ty::I64, 0)),
            _ if depth > 8 => None,
            Op::Phi => node.args.iter().find_map(|&next| {
                let [a, b] = source.operands(next, Add).filter(|both| both.contains(&value))?;
                steady(self, if a == value { b } else { a })
            }),
            Op::Lanewise(Extend { .. } | Low | Min { .. }) => self.step(node.args[0], depth + 1),
            Op::Lanewise(op @ (Add | Sub)) => {
                let steps =
                    [self.step(node.args[0], depth + 1)?, self.step(node.args[1], depth + 1)?];
                Some(self.b.lanewise(op, &steps))
            }
            Op::Lanewise(Mul) => {
                let at = usize::from(self.addresses.changes_in_a_loop(node.args[1]));
                let factors =
                    [self.step(node.args[at], depth + 1)?, steady(self, node.args[1 - at])?];
                Some(self.b.lanewise(Mul, &factors))
            }
            Op::Lanewise(Shl) => {
                let amount = source.constant(node.args[1])?;
                let step = self.step(node.args[0], depth + 1)?;
                Some(self.b.shl(step, amount as i64))
            }
            _ => None,
        }
    }
}
