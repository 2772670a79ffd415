//! Accesses with no stride whose lanes have the same *arrangement* in every vector, such as `a[tid
//! ^ 4]` or `a[2 * tid - tid % 8]`.
//!
//! Their indices become constants, so a back end can replace the gather or scatter by whole loads,
//! stores and permutations.

use smallvec::SmallVec;

use super::Vectoriser;
use super::address::{Term, stride_in};
use super::locate::{Place, Span};
use crate::copy::copy_node;
use crate::ir::{Args, Op, ThreadOp, Ty, Value};

/// The largest distance between lanes, in bytes. Beyond it, a gather is no slower.
const MAX_EXTENT: i64 = 1 << 14;

impl Vectoriser<'_> {
    /// If the lanes are arranged alike in every vector, returns the distance from lane 0 to the
    /// lowest address.
    pub(super) fn arrangement(&self, span: &Span) -> Option<i64> {
        let ty = span.base.ty;
        let lanes = self.routine.lanes as usize;
        let (varying, affine): (SmallVec<[&Term; 4]>, SmallVec<[_; 4]>) =
            span.base.terms.iter().partition(|term| self.shapes.varies(term.value));
        if varying.is_empty() || !span.proved || span.access.may_be_local() {
            return None;
        }
        let stride = stride_in(self.shapes, ty, affine)?;
        let tables: SmallVec<[_; 4]> = varying
            .iter()
            .map(|&term| Some((term, self.tables.of(term.value)?)))
            .collect::<Option<_>>()?;
        let position = |thread: usize| {
            tables.iter().fold(stride.wrapping_mul(thread as i64), |sum, (term, table)| {
                let bits = table[thread];
                let value =
                    if term.extension == Some(true) { Ty::I32.signed(bits) } else { bits as i64 };
                sum.wrapping_add(value.wrapping_mul(term.factor))
            })
        };
        let distance = |thread: usize| {
            ty.signed(position(thread).wrapping_sub(position(thread / lanes * lanes)) as u64)
        };
        let first: SmallVec<[i64; 32]> = (0..lanes).map(distance).collect();
        let suits = |&it: &i64| {
            (-MAX_EXTENT..MAX_EXTENT).contains(&it) && it % i64::from(span.access.bytes) == 0
        };
        let holds = first.iter().all(suits)
            && (lanes..self.threads.len()).all(|it| distance(it) == first[it % lanes]);
        first.into_iter().min().filter(|_| holds)
    }

    /// Locates an access for which [`Self::arrangement`] has returned `lowest`.
    pub(super) fn locate_arranged(&mut self, span: &Span, lowest: i64) -> Place {
        let terms = &span.base.terms;
        let zero = self.b.int(span.base.ty, 0);
        let first_lane = |this: &mut Self, value: Value| match this.shapes.varies(value) {
            true => this.with_index(value, this.first_thread),
            false => this.kept(value),
        };
        let first = self.sum(zero, terms, first_lane);
        let pointer = self.proved_pointer(span, first, lowest);

        let start = self.b.int(Ty::I32, self.threads.start.into());
        let distances = terms.iter().fold(self.b.int(Ty::I32, -lowest), |sum, term| {
            let distance = match self.shapes.of(term.value).stride() {
                Some(stride) => {
                    let zero = self.b.int(Ty::I32, 0);
                    self.spread(zero, stride)
                }
                None => {
                    let all = self.in_first_vector(term.value);
                    let first = self.with_index(term.value, start);
                    let distance = self.b.sub(all, first);
                    self.b.resize(distance, Ty::I32, false)
                }
            };
            let scaled = self.b.mul(distance, term.factor);
            self.b.add(sum, scaled)
        });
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
