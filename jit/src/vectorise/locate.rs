//! Tests the bounds and alignment of accesses, and turns their addresses into host pointers.
//!
//! The tests are conservative: they cover idle lanes too, and whole groups of accesses at once. So
//! a failed test is not yet a fault. It leads to the slow path, where the host checks each active
//! lane.

use std::mem::offset_of;
use std::ops::Range;

use ptxrun_analysis::BlockId;
use ptxrun_analysis::uniformity::Shape;
use ptxrun_machine::lanes_of;
use ptxrun_machine::program::Order;
use ptxrun_machine::space::Space;
use smallvec::{SmallVec, smallvec};

use super::Vectoriser;
use super::address::{Base, Term, stride_in};
use super::guess::Guess;
use super::prefetch::Lead;
use crate::abi::{Context, Region};
use crate::ir::{Access, Facts, Lanewise, Op, Terminator, Ty, Value, VectorOp};
use crate::plan::{Shapes, Tier, possible_lanes};

/// Lanes that are more bytes apart than this are gathered.
const MAX_STRIDE: i64 = 1 << 14;
/// The largest constant that is left for an instruction's displacement, with room to spare.
const MAX_DISPLACEMENT: u64 = 1 << 28;
/// Idle lanes may lie this far outside shared memory, which is padded for them.
const SHARED_SLACK_BYTES: i64 = ptxrun_machine::memory::SLACK_BYTES as i64;

/// Lanes whose stride is unknown are tested for lying as far apart as a record up to this size.
const MAX_RECORD_BYTES: i64 = 64;

pub type Strides = SmallVec<[i64; 3]>;

/// Accesses of one size that share one bounds test. They start between `base + offset` and `base +
/// offset + spread`.
#[derive(Clone)]
pub struct Span {
    pub access: Access,
    pub space: Space,
    pub base: Base,
    pub offset: i64,
    pub spread: i64,
    /// Whether every lane is known at compile time to be in bounds and aligned.
    pub proved: bool,
    pub aligned: bool,
    /// The address, if only the threads that may get here are known to be in bounds and aligned.
    pub tabulated: Option<Value>,
    /// How far ahead to prefetch, if the access streams through a large array.
    pub lead: Option<Lead>,
}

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

impl Span {
    /// Returns the number of bytes that the accesses of one lane cover.
    pub fn extent(&self) -> i64 {
        self.spread + i64::from(self.access.bytes)
    }

    /// Widens the span to an access at this offset from the base.
    pub fn include(&mut self, offset: i64) {
        let highest = offset.max(self.offset + self.spread);
        self.offset = offset.min(self.offset);
        self.spread = highest.saturating_sub(self.offset).min(1 << 40);
    }

    /// Whether two spans differ only in their offsets.
    pub fn is_like(&self, other: &Self) -> bool {
        let kind = |it: &Self| {
            (Access { location: self.access.location, ..it.access }, it.space, it.proved)
        };
        kind(self) == kind(other)
            && self.tabulated.or(other.tabulated).is_none()
            && self.base == other.base
    }
}

impl<'a> Vectoriser<'a> {
    pub(super) fn whole_vector(&self) -> LaneRun<'a> {
        LaneRun { shapes: self.shapes, start: 0, lanes: self.routine.lanes }
    }

    /// Describes one access, and proves its bounds and alignment if it can.
    pub(super) fn span(&self, access: Access, address: Value) -> Span {
        let (base, offset) = self.addresses.decompose(address);
        let facts = self.source[address].facts;
        let alignment = base
            .terms
            .iter()
            .map(|term| self.alignment(term))
            .fold(offset.trailing_zeros(), u32::min);
        let aligned = facts.alignment().max(alignment) >= access.bytes.ilog2();
        let inside = self.certain_addresses(access);
        let fits = |address: u64| {
            inside.start <= address && address.saturating_add(access.bytes.into()) <= inside.end
        };
        let is_valid =
            |&address: &u64| fits(address) && address.is_multiple_of(access.bytes.into());
        let proved = ((aligned && fits(facts.min) && fits(facts.max))
            || (!inside.is_empty()
                && self.tables.of(address).is_some_and(|all| all.iter().all(is_valid))))
            && !needs_the_host(access)
            && !base.terms.iter().any(|term| self.may_wrap(term));
        let space = match access.space {
            Space::Generic if proved => Space::Global,
            _ => self.likely_space(access, address),
        };
        let lead = self.streams.as_ref().and_then(|streams| streams.lead(self.source, address));
        let is_valid_if_run = |table: &[u64]| {
            let possible = self
                .possible_lanes
                .get_or_init(|| possible_lanes(self.source, &self.tables, table.len()));
            lanes_of(possible[self.block][0]).all(|lane| is_valid(&table[lane]))
        };
        let is_one_vector =
            self.threads.len() == self.routine.lanes as usize && self.routine.tier != Tier::General;
        let is_contiguous = stride_in(self.shapes, base.ty, &base.terms)
            .is_some_and(|it| it.unsigned_abs() <= access.bytes.into());
        let tabulated = Some(address).filter(|_| {
            !proved
                && !is_contiguous
                && access.space == Space::Shared
                && is_one_vector
                && self.tables.of(address).is_some_and(is_valid_if_run)
        });
        Span { access, space, base, offset, spread: 0, proved, aligned, tabulated, lead }
    }

    fn alignment(&self, term: &Term) -> u32 {
        let by_shape = match self.shapes.of(term.value) {
            Shape::Affine { stride, alignment } => alignment.min(stride.trailing_zeros()),
            Shape::Varying => 0,
        };
        term.factor.trailing_zeros() + by_shape.max(self.source[term.value].facts.alignment())
    }

    /// Returns the addresses that are valid in every launch that this code can run.
    fn certain_addresses(&self, access: Access) -> Range<u64> {
        let declared = u64::from(access.known_space_bytes);
        match (access.space, &self.routine.known) {
            (Space::Global | Space::Generic, Some(known)) => known.global.clone(),
            (Space::Const, Some(known)) => 0..known.constant.end - known.constant.start,
            (Space::Shared, Some(known)) => 0..declared + u64::from(known.dynamic_shared_bytes),
            (Space::Generic, None) => 0..0,
            _ => 0..declared,
        }
    }

    /// Whether an extended affine term may jump between two lanes.
    pub(super) fn may_wrap(&self, term: &Term) -> bool {
        let has_stride =
            |shapes: &Shapes| shapes.of(term.value).stride().is_some_and(|stride| stride != 0);
        (has_stride(self.shapes) || self.rows.is_some_and(|rows| has_stride(&rows.shapes)))
            && term.extension.is_some_and(|signed| !self.has_narrow_range(term.value, signed))
    }

    /// Whether a value stays in half of its type's range. It then cannot wrap between lanes, since
    /// the two sides of a wrap would be farther apart than that.
    fn has_narrow_range(&self, value: Value, signed: bool) -> bool {
        let node = &self.source[value];
        let [min, max] = self.source[value].facts.bounds(signed);
        (max - min) >> (node.ty.bits() - 1) == 0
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
        if let Some(arrangement) = self.arrangement(span) {
            return self.locate_arranged(span, arrangement);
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

    /// Guesses the lanes of a span that has no stride. Also returns the strides that are worth code
    /// of their own.
    pub(super) fn guess_strides(&mut self, span: &Span, reads: bool) -> Option<(Guess, Strides)> {
        if needs_the_host(span.access)
            || span.space == Space::Local
            || self.routine.lanes == 1
            || span.tabulated.is_some()
            || stride_in(self.shapes, span.base.ty, &span.base.terms).is_some()
            || self.row_stride(span).is_some()
            || self.arrangement(span).is_some()
        {
            return None;
        }
        let bytes = i64::from(span.access.bytes);
        let start = self.relative_start(span);
        let guess = self.guess_sum(start, &span.base)?;
        let mut strides: Strides = match self.b.constant(guess.stride) {
            Some(stride) => smallvec![span.base.ty.signed(stride)],
            None if span.space == Space::Shared => smallvec![bytes],
            None => smallvec![bytes, span.extent().min(MAX_RECORD_BYTES), 0],
        };
        strides.dedup();
        strides.retain(|&mut it| {
            it.unsigned_abs() <= MAX_STRIDE as u64 && it % bytes == 0 && (reads || it != 0)
        });
        (!strides.is_empty()).then_some((guess, strides))
    }

    /// For each stride, emits `access` where the lanes have it and are in bounds. That must end its
    /// block. The code goes on where the lanes have none of the strides.
    pub(super) fn try_strides(
        &mut self,
        span: &Span,
        guess: Guess,
        strides: &[i64],
        access: impl Fn(&mut Self, Place),
    ) {
        let last = i64::from(self.routine.lanes) - 1;
        let otherwise = self.b.new_block();
        self.require_all(guess.holds, otherwise);
        for &stride in strides {
            let next = self.b.new_block();
            let matches = self.b.equal(guess.stride, stride);
            self.b.require(matches, next);
            let lowest = self.b.add(guess.first, (stride * last).min(0));
            let fits = self.fits(span, lowest, span.extent() + stride.abs() * last);
            self.b.require(fits, otherwise);
            let pointer = self.host_pointer(span, guess.first);
            self.prefetch(span, pointer, stride, self.routine.lanes);
            access(self, Place { pointer, stride: stride as i32, index: None, is_arranged: false });
            self.b.block = next;
        }
        self.b.enter(otherwise);
    }

    /// Requires a conjunction part by part, since a test and a branch cost less than a truth value.
    pub(super) fn require_all(&mut self, condition: Value, otherwise: BlockId) {
        const MAX_BRANCHES: usize = 12;
        let mut parts = vec![condition];
        let mut at = 0;
        while let Some(&part) = parts.get(at).filter(|_| parts.len() < MAX_BRANCHES) {
            match self.b.operands::<2>(part, Lanewise::And) {
                Some(both) => {
                    parts.remove(at);
                    parts.extend(
                        both.into_iter().filter(|it| !parts.contains(it)).collect::<Vec<_>>(),
                    );
                }
                None => at += 1,
            }
        }
        parts.sort_unstable();
        parts.into_iter().for_each(|part| self.b.require(part, otherwise));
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
    fn fits(&mut self, span: &Span, offset: Value, extent: i64) -> Value {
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

/// Whether an access must take the slow path. The fast path moves each element apart, but other
/// blocks must see the elements of an ordered vector access together, as CUB's scans assume.
fn needs_the_host(Access { order, space, bytes, element_bytes, .. }: Access) -> bool {
    order != Order::Weak
        && bytes != element_bytes
        && matches!(space, Space::Global | Space::Generic)
}
