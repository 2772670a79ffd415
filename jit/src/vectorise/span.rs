//! Describes accesses, and proves at compile time what it can of their bounds and alignment.

use std::ops::Range;

use ptxrun_analysis::uniformity::Shape;
use ptxrun_machine::lanes_of;
use ptxrun_machine::program::Order;
use ptxrun_machine::space::Space;

use super::Vectoriser;
use super::address::{Base, Term, stride_in};
use super::prefetch::Lead;
use crate::ir::{Access, Value};
use crate::plan::{Shapes, Tier, possible_lanes};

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

impl Vectoriser<'_> {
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
    pub(super) fn has_narrow_range(&self, value: Value, signed: bool) -> bool {
        let node = &self.source[value];
        let [min, max] = self.source[value].facts.bounds(signed);
        (max - min) >> (node.ty.bits() - 1) == 0
    }
}

/// Whether an access must take the slow path. The fast path moves each element apart, but other
/// blocks must see the elements of an ordered vector access together, as CUB's scans assume.
pub fn needs_the_host(Access { order, space, bytes, element_bytes, .. }: Access) -> bool {
    order != Order::Weak
        && bytes != element_bytes
        && matches!(space, Space::Global | Space::Generic)
}
