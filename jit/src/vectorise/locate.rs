//! Tests the bounds and alignment of accesses, and turns their addresses into host pointers.
//!
//! The tests are conservative: they cover idle lanes too, and whole groups of accesses at once. So
//! a failed test is not yet a fault. It leads to the slow path, where the host checks each active
//! lane.

use std::mem::offset_of;

use ptxrun_analysis::BlockId;
use ptxrun_machine::space::Space;

use super::Vectoriser;
use super::address::{Term, stride_in};
use super::span::{Span, needs_the_host};
use crate::abi::{Context, Region};
use crate::ir::{Facts, Lanewise, Op, Terminator, Ty, Value, VectorOp};
use crate::plan::Shapes;

/// Lanes that are more bytes apart than this are gathered.
pub const MAX_STRIDE: i64 = 1 << 14;
/// The largest constant that is left for an instruction's displacement, with room to spare.
const MAX_DISPLACEMENT: u64 = 1 << 28;
/// Idle lanes may lie this far outside shared memory, which is padded for them.
const SHARED_SLACK_BYTES: i64 = ptxrun_machine::memory::SLACK_BYTES as i64;

/// Where an access is in host memory. Lane `i` is at `pointer + stride * i`, or at `pointer +
/// stride * index[i]` if there are indices.
#[derive(Clone, Copy)]
pub struct Place {
    pub pointer: Value,
    pub stride: i32,
    pub index: Option<Value>,
    /// Whether the indices are constants.
    pub is_arranged: bool,
}

/// A run of neighbouring lanes, either a whole vector or one row, with the shapes that values have
/// within it.
#[derive(Clone, Copy)]
pub struct LaneRun<'a> {
    pub shapes: &'a Shapes,
    pub start: u32,
    pub lanes: u32,
}

impl<'a> Vectoriser<'a> {
    pub(super) fn whole_vector(&self) -> LaneRun<'a> {
        LaneRun { shapes: self.shapes, start: 0, lanes: self.routine.lanes }
    }

    /// Returns the stride between lanes, if the access can do without indices.
    pub(super) fn fixed_stride(&self, span: &Span) -> Option<i64> {
        stride_in(self.shapes, span.base.ty, &span.base.terms).filter(|&stride| {
            (-MAX_STRIDE..=MAX_STRIDE).contains(&stride)
                && stride % i64::from(span.access.bytes) == 0
                && (stride != 0 || !span.access.may_be_local())
                && !(self.may_overhang(span)
                    && stride.abs() * i64::from(self.routine.lanes) > SHARED_SLACK_BYTES)
        })
    }

    /// Whether the idle lanes of this access are likely to lie outside shared memory. That is
    /// normal for a halo, a scan or a reduction tree under a guard, so it must not lead to the slow
    /// path.
    pub(super) fn may_overhang(&self, span: &Span) -> bool {
        span.access.space == Space::Shared && !span.proved && self.b.constant(self.mask).is_none()
    }

    /// Emits the bounds test and returns the place. The code goes on where the test has passed, and
    /// jumps to `slow` where it has failed.
    pub(super) fn locate(&mut self, span: &Span, slow: BlockId) -> Place {
        if needs_the_host(span.access) {
            let never = self.b.int(Ty::Bool, 0);
            self.b.require(never, slow);
        }
        if let Some(address) = span.tabulated {
            // The mask is usually constant too, and so then are the indices.
            let addresses = self.in_first_vector(address);
            let offsets = self.b.select(self.mask, addresses, 0);
            let pointer = self.region(span.space, offset_of!(Region, host));
            return Place {
                pointer,
                stride: 1,
                index: Some(self.b.splat(offsets)),
                is_arranged: true,
            };
        }
        if let Some(stride) = self.fixed_stride(span) {
            return self.locate_strided(span, stride, self.whole_vector(), slow);
        }
        if let Some(arrangement) = span.proved.then(|| self.arrangement(span)).flatten() {
            return self.locate_arranged(span, &arrangement, slow);
        }
        let moving: Vec<_> =
            span.base.terms.iter().filter(|term| !self.shapes.is_uniform(term.value)).collect();
        match moving[..] {
            [&term @ Term { extension: Some(_), factor: 1..=MAX_STRIDE, .. }]
                if term.factor % i64::from(span.access.bytes) == 0 =>
            {
                self.locate_indexed(span, term, slow)
            }
            _ => self.locate_scattered(span, slow),
        }
    }

    /// Loads one field of the context's [`Region`] for a space.
    pub(super) fn region(&mut self, space: Space, field: usize) -> Value {
        let region = match space {
            Space::Generic | Space::Global => offset_of!(Context, global),
            Space::Const => offset_of!(Context, constant),
            Space::Shared => offset_of!(Context, shared),
            Space::Local => offset_of!(Context, local),
            Space::Param => offset_of!(Context, parameters),
        };
        self.b.field(Ty::I64, region + field)
    }

    /// Emits what must be added to a span's base to get an offset within its region.
    pub(super) fn relative_start(&mut self, span: &Span) -> Value {
        let offset = self.b.int(span.base.ty, span.offset);
        match (span.space, span.access.space) {
            (Space::Global, _) => {
                let start = match &self.routine.known {
                    Some(known) => self.b.bits(Ty::I64, known.global.start),
                    None => self.b.field(Ty::I64, offset_of!(Context, global_address)),
                };
                self.b.sub(offset, start)
            }
            (space, Space::Generic) => self.b.sub(offset, space.window() as i64),
            _ => offset,
        }
    }

    /// Emits the number of aligned offsets in a region at which `extent` bytes fit.
    fn room(&mut self, span: &Span, extent: i64, alignment: u8) -> Value {
        let size = self.region(span.space, offset_of!(Region, size));
        let past_last = self.b.add(size, i64::from(alignment) - extent);
        let past_last = self.b.max_signed(past_last, 0);
        let places = self.b.shr(past_last, i64::from(alignment.ilog2()));
        self.b.resize(places, span.base.ty, false)
    }

    /// Tests bounds and alignment with one comparison. The rotation divides an aligned offset by
    /// the alignment, and moves the low bits of a misaligned one to the top, where they make it too
    /// large.
    pub(super) fn fits(&mut self, span: &Span, offset: Value, extent: i64) -> Value {
        let alignment = if span.aligned { 1 } else { span.access.bytes };
        let rotated =
            self.b.rotate_left(offset, i64::from(span.base.ty.bits() - alignment.ilog2()));
        let room = self.room(span, extent, alignment);
        self.b.below(rotated, room)
    }

    pub(super) fn host_pointer(&mut self, span: &Span, offset: Value) -> Value {
        let host = self.region(span.space, offset_of!(Region, host));
        let offset = self.b.resize(offset, Ty::I64, true);
        self.b.add(host, offset)
    }

    /// Emits the host pointer of a proved span, `shift` bytes past the given sum of its terms.
    pub(super) fn proved_pointer(&mut self, span: &Span, sum: Value, shift: i64) -> Value {
        let known = self.routine.known.as_ref().filter(|_| span.space == Space::Global);
        let origin = known.map_or(0, |known| known.global.start as i64);
        let start =
            span.base.ty.signed(span.offset.wrapping_add(shift).wrapping_sub(origin) as u64);
        // The constant comes last, so that it becomes a displacement, and other accesses share the
        // rest.
        let displacement = if start.unsigned_abs() < MAX_DISPLACEMENT { start } else { 0 };
        let rest = self.b.add(sum, start - displacement);
        let pointer = self.host_pointer(span, rest);
        self.b.add(pointer, displacement)
    }

    pub(super) fn locate_strided(
        &mut self,
        span: &Span,
        stride: i64,
        run: LaneRun,
        slow: BlockId,
    ) -> Place {
        let pointer = self.first_pointer(span, stride, run, slow);
        self.prefetch(span, pointer, stride, run.lanes);
        Place { pointer, stride: stride as i32, index: None, is_arranged: false }
    }

    fn first_pointer(&mut self, span: &Span, stride: i64, run: LaneRun, slow: BlockId) -> Value {
        let last = i64::from(run.lanes) - 1;
        let start =
            if span.proved { self.b.int(span.base.ty, 0) } else { self.relative_start(span) };
        let first =
            self.sum(start, &span.base.terms, |this, value| this.row_first(value, run.start));
        if span.proved {
            return self.proved_pointer(span, first, 0);
        }
        for term in &span.base.terms {
            if let Some(signed) = term.extension {
                let steady = self.does_not_wrap(term.value, signed, run);
                self.b.require(steady, slow);
            }
        }
        let lowest = self.b.add(first, (stride * last).min(0));
        let fits = self.fits(span, lowest, span.extent() + stride.abs() * last);
        if self.may_overhang(span) && stride != 0 {
            self.admit_idle_overhang(span, fits, first, stride, slow);
        } else {
            self.b.require(fits, slow);
        }
        self.host_pointer(span, first)
    }

    /// Requires `fits`, or else that the first and the last active lane are inside. The idle lanes
    /// then fall into the padding around shared memory.
    fn admit_idle_overhang(
        &mut self,
        span: &Span,
        fits: Value,
        first: Value,
        stride: i64,
        slow: BlockId,
    ) {
        let retry = self.b.cold_block();
        let admitted = self.b.new_block();
        self.b.terminate(Terminator::Branch(fits, [admitted, retry]));
        self.b.block = retry;
        let [low, high] = self.active_range().map(|lane| {
            let distance = self.b.mul(lane, stride);
            let offset = self.b.add(first, distance);
            self.fits(span, offset, span.extent())
        });
        let both = self.b.and(low, high);
        self.b.terminate(Terminator::Branch(both, [admitted, slow]));
        self.b.block = admitted;
    }

    /// Emits a test that the lanes of an affine value do not wrap, as signed or as unsigned
    /// numbers.
    pub(super) fn does_not_wrap(&mut self, value: Value, signed: bool, run: LaneRun) -> Value {
        let ty = self.source[value].ty;
        let shape = run.shapes.of(value);
        if shape.is_uniform()
            || shape.confined_to(ty.bits() - 1, run.lanes)
            || self.has_narrow_range(value, signed)
        {
            return self.b.int(Ty::Bool, 1);
        }
        let travel = i128::from(shape.stride().unwrap_or(0)) * (i128::from(run.lanes) - 1);
        let [min, max] = Facts::unknown(ty).bounds(signed);
        if travel.abs() > max - min {
            return self.b.int(Ty::Bool, 0);
        }
        let operands = match travel > 0 {
            true => [self.b.bits(ty, (max - travel) as u64), self.row_first(value, run.start)],
            false => [self.row_first(value, run.start), self.b.bits(ty, (min - travel) as u64)],
        };
        let wraps = self.b.lanewise(Lanewise::Less { signed }, &operands);
        self.b.not(wraps)
    }

    fn locate_scattered(&mut self, span: &Span, slow: BlockId) -> Place {
        let start = self.relative_start(span);
        let mut offsets = self.all_lanes(start, &span.base);
        if !span.proved {
            let room = self.room(span, span.extent(), 1);
            offsets = self.require_below(offsets, room, slow);
            if !span.aligned {
                self.require_aligned(offsets, span.access.bytes, slow);
            }
        }
        let pointer = self.region(span.space, offset_of!(Region, host));
        Place { pointer, stride: 1, index: Some(self.b.splat(offsets)), is_arranged: false }
    }

    /// Requires every active lane's index to be below `limit`. Returns the indices with 0 in the
    /// idle lanes, so that a gather needs no mask.
    pub(super) fn require_below(&mut self, index: Value, limit: Value, slow: BlockId) -> Value {
        let index = self.b.select(self.mask, index, 0);
        let index = self.b.splat(index);
        let inside = self.b.node(Op::Vector(VectorOp::AllBelow), Ty::Bool, false, &[index, limit]);
        self.b.require(inside, slow);
        index
    }

    pub(super) fn require_aligned(&mut self, offsets: Value, bytes: u8, slow: BlockId) {
        let low_bits = self.b.resize(offsets, Ty::I32, false);
        let misalignment = self.b.and(low_bits, i64::from(bytes) - 1);
        let aligned = self.b.equal(misalignment, 0);
        let aligned = self.b.across(VectorOp::All, aligned);
        self.b.require(aligned, slow);
    }
}
