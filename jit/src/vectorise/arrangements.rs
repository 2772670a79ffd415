//! Accesses with no stride whose lanes have the same *arrangement* in every vector, such as `a[tid
//! ^ 4]` or `a[2 * tid - tid % 8]`.
//!
//! Their indices become constants, so a back end can replace the gather or scatter by whole loads,
//! stores and permutations.

use ptxrun_analysis::BlockId;
use smallvec::{SmallVec, smallvec};

use super::Vectoriser;
use super::address::Term;
use super::locate::Place;
use super::span::Span;
use crate::copy::copy_node;
use crate::ir::{Args, Facts, Lanewise, Op, ThreadOp, Ty, Value};

/// The largest distance between lanes, in bytes. Beyond it, a gather is no slower.
const MAX_EXTENT: i64 = 1 << 14;
/// The most operations at which one term is taken apart.
const MAX_STEPS: usize = 16;

/// Values with their factors. Each is affine, or has a table.
type Addends = SmallVec<[(Value, i64); 4]>;

pub struct Arrangement {
    /// The parts of the address that differ between lanes.
    addends: Addends,
    /// The extended terms that may wrap between lanes.
    risky: SmallVec<[Term; 1]>,
    /// The least and the greatest distance from lane 0.
    lowest: i64,
    highest: i64,
}

impl Vectoriser<'_> {
    /// Describes the lanes of a span that has no stride, if they are arranged alike in every vector.
    pub(super) fn arrangement(&self, span: &Span) -> Option<Arrangement> {
        let terms = &span.base.terms;
        if span.access.may_be_local() || !terms.iter().any(|term| self.shapes.varies(term.value)) {
            return None;
        }
        let parts: SmallVec<[_; 4]> =
            terms.iter().map(|term| self.addends(term.value)).collect::<Option<_>>()?;
        let lanes = self.routine.lanes as usize;
        // The lanes that pad the last vector never run, so they may lie anywhere.
        let end = u64::from(self.threads.end).min(self.routine.shape.volume());
        let mut distances = vec![0i64; (end - u64::from(self.threads.start)) as usize];
        let (mut addends, mut risky) = (Addends::new(), SmallVec::new());
        for (term, part) in terms.iter().zip(parts).filter(|(_, part)| !part.is_empty()) {
            let own = self.distances(&part, self.source[term.value].ty, distances.len());
            if term.extension.is_some_and(|signed| !self.has_narrow_range(term.value, signed)) {
                own.iter().all(|it| it.abs() < MAX_EXTENT).then(|| risky.push(*term))?;
            }
            for (sum, own) in distances.iter_mut().zip(own) {
                *sum = span.base.ty.signed(sum.wrapping_add(own.wrapping_mul(term.factor)) as u64);
            }
            addends.extend(part.iter().map(|&(it, factor)| (it, factor.wrapping_mul(term.factor))));
        }
        let first = &distances[..lanes.min(distances.len())];
        let suits = |&it: &i64| {
            (-MAX_EXTENT..MAX_EXTENT).contains(&it) && it % i64::from(span.access.bytes) == 0
        };
        let holds = first.iter().all(suits)
            && distances.chunks(lanes).all(|vector| first.starts_with(vector))
            && (risky.is_empty() || !span.proved);
        let (&lowest, &highest) = first.iter().min().zip(first.iter().max())?;
        holds.then_some(Arrangement { addends, risky, lowest, highest })
    }

    /// Takes a value apart, and leaves out what is uniform.
    fn addends(&self, value: Value) -> Option<Addends> {
        let mut addends = Addends::new();
        let mut work: Addends = smallvec![(value, 1)];
        for _ in 0..MAX_STEPS {
            let Some((value, factor)) = work.pop() else { return Some(addends) };
            let args = &self.source[value].args;
            let mut descend = |at: usize, by: i64| work.push((args[at], factor.wrapping_mul(by)));
            match self.source[value].op {
                _ if self.shapes.is_uniform(value) => {}
                _ if !self.shapes.varies(value) || self.tables.of(value).is_some() => {
                    addends.push((value, factor))
                }
                Op::Lanewise(op @ (Lanewise::Add | Lanewise::Sub)) => {
                    descend(0, 1);
                    descend(1, if op == Lanewise::Add { 1 } else { -1 });
                }
                Op::Lanewise(Lanewise::Mul) => descend(0, self.source.constant(args[1])? as i64),
                Op::Lanewise(Lanewise::Shl) => descend(0, 1 << self.source.constant(args[1])?),
                _ => return None,
            }
        }
        None
    }

    /// Returns how far a sum of this type is, in each thread, from that in lane 0.
    fn distances(&self, addends: &[(Value, i64)], ty: Ty, threads: usize) -> Vec<i64> {
        let lanes = self.routine.lanes as usize;
        let mut sums = vec![0u64; threads];
        for &(value, factor) in addends {
            let stride = self.shapes.of(value).stride();
            let table = stride.is_none().then(|| self.tables.of(value)).flatten();
            for (thread, sum) in sums.iter_mut().enumerate() {
                let lane = thread & (lanes - 1);
                let distance = match table {
                    Some(table) => table[thread].wrapping_sub(table[thread - lane]),
                    None => (stride.unwrap_or(0) as u64).wrapping_mul(lane as u64),
                };
                *sum = sum.wrapping_add(distance.wrapping_mul(factor as u64));
            }
        }
        sums.into_iter().map(|sum| ty.signed(sum)).collect()
    }

    /// Locates an arranged access. Unless it is proved, jumps to `failed` if any lane is out of bounds.
    pub(super) fn locate_arranged(
        &mut self,
        span: &Span,
        &Arrangement { ref addends, ref risky, lowest, highest }: &Arrangement,
        failed: BlockId,
    ) -> Place {
        for term in risky {
            let [min, _] = Facts::unknown(Ty::I32).bounds(term.extension == Some(true));
            let first = self.row_first(term.value, 0);
            let above = self.b.sub(first, min as i64 + MAX_EXTENT);
            let is_far_from_wrapping = self.b.below(above, -2 * MAX_EXTENT);
            self.b.require(is_far_from_wrapping, failed);
        }
        let start =
            if span.proved { self.b.int(span.base.ty, 0) } else { self.relative_start(span) };
        let first = self.sum(start, &span.base.terms, |this, value| this.row_first(value, 0));
        let pointer = if span.proved {
            self.proved_pointer(span, first, lowest)
        } else {
            let offset = self.b.add(first, lowest);
            let fits = self.fits(span, offset, span.extent() + highest - lowest);
            self.b.require(fits, failed);
            self.host_pointer(span, offset)
        };
        let start = self.b.int(Ty::I32, self.threads.start.into());
        let distances =
            addends.iter().fold(self.b.int(Ty::I32, -lowest), |sum, &(value, factor)| {
                let distance = match self.shapes.of(value).stride() {
                    Some(stride) => {
                        let zero = self.b.int(Ty::I32, 0);
                        self.spread(zero, stride)
                    }
                    None => {
                        let all = self.in_first_vector(value);
                        let first = self.with_index(value, start);
                        let distance = self.b.sub(all, first);
                        self.b.resize(distance, Ty::I32, false)
                    }
                };
                let scaled = self.b.mul(distance, factor);
                self.b.add(sum, scaled)
            });
        let threads = self.spread(start, 1);
        let exists = self.b.less(threads, self.routine.shape.volume() as i64);
        let distances = self.b.select(exists, distances, 0);
        Place { pointer, stride: 1, index: Some(self.b.splat(distances)), is_arranged: true }
    }

    /// Evaluates a function of the thread index for the first vector. The back ends fold the result
    /// to a constant.
    pub(super) fn in_first_vector(&mut self, value: Value) -> Value {
        let first = self.b.int(Ty::I32, self.threads.start.into());
        let index = self.spread(first, 1);
        self.with_index(value, index)
    }

    /// Emits the formula of `value` again, with `index` in place of the thread index. Only small
    /// formulas have tables, which bounds the recursion.
    fn with_index(&mut self, value: Value, index: Value) -> Value {
        let node = &self.source[value];
        if matches!(node.op, Op::Thread(ThreadOp::Index { .. })) {
            return index;
        }
        let origin = self.b.origin;
        let args: Args = node.args.iter().map(|&arg| self.with_index(arg, index)).collect();
        let copy = copy_node(&mut self.b, node, &args);
        self.b.origin = origin;
        copy
    }
}
