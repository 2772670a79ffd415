//! Accesses of the form `array[index]`.
//!
//! The bounds of the memory region are turned into a range of valid indices. That range is
//! invariant, so it leaves the loops. The indices then stay 32 bits wide, which halves the vector
//! work, and take one comparison.

use std::mem::offset_of;

use ptxrun_analysis::BlockId;

use super::Vectoriser;
use super::address::Term;
use super::locate::Place;
use super::span::Span;
use crate::abi::Region;
use crate::ir::{Facts, Lanewise, Location, Op, Terminator, Ty, Value};

/// The indices that fall inside a region: `count` of them, from `lowest` on. The element at
/// `lowest` is at the host address `pointer`.
struct Reach {
    pointer: Value,
    lowest: Value,
    count: Value,
}

impl Vectoriser<'_> {
    /// Locates a span in which `index` is the only term that is not uniform.
    pub(super) fn locate_indexed(&mut self, span: &Span, index: Term, slow: BlockId) -> Place {
        let others: Vec<_> =
            span.base.terms.iter().filter(|other| self.shapes.is_uniform(other.value)).collect();
        let lanes = self.lanes(index.value);
        let (pointer, indices) = if span.proved {
            let lowest = self.source[index.value].facts.bounds(index.extension == Some(true))[0]
                .min(0) as i64;
            let zero = self.b.int(span.base.ty, 0);
            let array = self.sum(zero, others, |this, value| this.kept(value));
            (self.proved_pointer(span, array, lowest * index.factor), self.b.sub(lanes, lowest))
        } else {
            let Reach { pointer, lowest, count } = self.reach(span, others, index);
            let indices = self.b.sub(lanes, lowest);
            (pointer, self.require_below(indices, count, slow))
        };
        Place {
            pointer,
            stride: index.factor as i32,
            index: Some(self.b.splat(indices)),
            is_arranged: false,
        }
    }

    /// Locates a uniform load whose index alone changes in a loop, as `b[k]` does in a dot product.
    /// The test in the loop is then one comparison. Returns `None` for any other load.
    pub(super) fn locate_one_element(
        &mut self,
        span: &Span,
        members: &[(i64, Location)],
    ) -> Option<Place> {
        let (last, others) = span.base.terms.split_last()?;
        let index = match (last.extension, self.source[last.value].op) {
            (None, Op::Lanewise(Lanewise::Extend { signed })) => {
                Term { value: self.source[last.value].args[0], extension: Some(signed), ..*last }
            }
            (extension, _) => extension.map(|_| *last)?,
        };
        let suits = !span.proved
            && span.access.bytes == span.access.element_bytes
            && index.factor == span.access.bytes.into()
            && self.fixed_stride(span) == Some(0)
            && span.base.terms.iter().all(|term| self.shapes.is_uniform(term.value))
            && others
                .iter()
                .all(|other| self.addresses.changes_less_often(other.value, last.value))
            && self.addresses.changes_in_a_loop(last.value);
        if !suits {
            return None;
        }
        let Reach { pointer, lowest, count } = self.reach(span, others, index);
        let shift = i64::from(index.factor.ilog2());
        let slow = self.b.cold_block();
        let after = self.b.new_block();
        let element = self.b.variable(Ty::I64, false);
        let distance = self.b.sub(self.kept(index.value), lowest);
        let inside = self.b.below(distance, count);
        self.b.require(inside, slow);
        let distance = self.b.resize(distance, Ty::I64, false);
        self.b.set(element, distance);
        self.b.terminate(Terminator::Jump(after));

        // The paths meet with an index, so the host's copy is expressed as one. The division is
        // exact: the copy is aligned, and so is the array unless the host has reported a fault.
        self.b.block = slow;
        let copy = self.copy_loads(span, members, 0);
        let distance = self.b.sub(copy, pointer);
        let distance = self.b.shr_signed(distance, shift);
        self.b.set(element, distance);
        self.b.enter(after);
        let element = self.b.get(element);
        let offset = self.b.shl(element, shift);
        Some(Place {
            pointer: self.b.add(pointer, offset),
            stride: 0,
            index: None,
            is_arranged: false,
        })
    }

    /// Emits the range of indices that are in bounds. It is empty if the array is misaligned.
    fn reach<'t>(
        &mut self,
        span: &Span,
        others: impl IntoIterator<Item = &'t Term>,
        index: Term,
    ) -> Reach {
        // The array's offset is clamped to this. It is so far that no index reaches the region, and
        // so near that nothing below overflows.
        const FAR: i64 = 1 << 50;
        let start = self.relative_start(span);
        let array = self.sum(start, others, |this, value| this.kept(value));
        let size = self.region(span.space, offset_of!(Region, size));
        let [min, max] = Facts::unknown(Ty::I32).bounds(index.extension == Some(true));
        let b = &mut self.b;
        let near = b.min_signed(array, FAR);
        let near = b.max_signed(near, -FAR);
        let [lowest, end] = [b.int(Ty::I64, 0), b.add(size, 1 - span.extent())].map(|offset| {
            // This is the first index that reaches the offset. The bias makes the dividend
            // positive, so that an unsigned division rounds the right way.
            let bias = 2 * FAR / index.factor;
            let factor = b.int(Ty::I64, index.factor);
            let distance = b.sub(offset, near);
            let biased = b.add(distance, (bias + 1) * index.factor - 1);
            let quotient = b.lanewise(Lanewise::Div { signed: false }, &[biased, factor]);
            b.sub(quotient, bias)
        });
        let lowest = b.max_signed(lowest, min as i64);
        let end = b.min_signed(end, max as i64);
        let count = b.sub(end, lowest);
        let count = b.max_signed(count, 0);
        let count = b.resize(count, Ty::I32, false);
        let misalignment = b.and(array, i64::from(span.access.bytes) - 1);
        let aligned = b.equal(misalignment, 0);
        let count = b.select(aligned, count, 0);
        let skipped = b.mul(lowest, index.factor);
        let first = b.add(array, skipped);
        let lowest = b.resize(lowest, Ty::I32, false);
        Reach { pointer: self.host_pointer(span, first), lowest, count }
    }
}
