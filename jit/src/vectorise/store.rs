//! Stores in every space but local memory.
//!
//! Stores to the fields of one record wait for the last of them. They then share a bounds test, and
//! a back end can write whole registers' worth of records.

use std::mem::offset_of;

use ptxrun_analysis::BlockId;
use ptxrun_machine::program::Order;
use ptxrun_machine::space::Space;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Vectoriser;
use super::address::Term;
use super::locate::Place;
use super::span::Span;
use crate::abi::{Job, Region};
use crate::ir::Lanewise;
use crate::ir::{Access, Layout, Op, Terminator, ThreadOp, Ty, Value, VectorOp};

/// How many bytes the stores of one group may cover.
const MAX_EXTENT: i64 = 64;

/// The groups of a block, each under its last store.
pub type StoreGroups = FxHashMap<Value, StoreGroup>;

pub struct StoreGroup {
    span: Span,
    /// Each store, with its access and the constant offset of its address.
    stores: SmallVec<[(Value, Access, i64); 4]>,
}

/// The lanes of a value to store, and their offset from the start of the span.
pub type Element = (i32, Value);

impl Vectoriser<'_> {
    /// Groups the stores of a block. Only a load from another buffer may come between those of a group.
    pub(super) fn group_stores(&mut self, block: BlockId) {
        let mut open: Option<Value> = None;
        for &value in &self.source.blocks[block].nodes {
            let access = match self.source[value].op {
                Op::Thread(ThreadOp::Store(access)) if !self.copies.contains(value) => access,
                Op::Thread(ThreadOp::Load(access, _)) => {
                    let is_apart =
                        |&(_, store, _): &_| self.routine.buffers.are_apart(store, access);
                    open = open.filter(|last| {
                        access.order == Order::Weak
                            && self.store_groups[last].stores.iter().all(is_apart)
                    });
                    continue;
                }
                op => {
                    open = open.filter(|_| op.is_pure());
                    continue;
                }
            };
            let span = self.span(access, self.source[value].args[0]);
            let offset = span.offset;
            let joined = open.filter(|last| self.may_wait_for(&self.store_groups[last], &span));
            let mut group = (joined.and_then(|last| self.store_groups.remove(&last)))
                .unwrap_or(StoreGroup { span, stores: SmallVec::new() });
            group.span.include(offset);
            group.stores.push((value, access, offset));
            self.store_groups.insert(value, group);
            open = Some(value);
        }
    }

    fn may_wait_for(&self, StoreGroup { span, .. }: &StoreGroup, next: &Span) -> bool {
        let mut both = span.clone();
        both.include(next.offset);
        span.is_like(next)
            && span.access.order == Order::Weak
            && !span.access.may_be_local()
            && both.extent() <= MAX_EXTENT
            && span.offset.abs_diff(next.offset).is_multiple_of(span.access.bytes.into())
    }

    pub(super) fn store(&mut self, value: Value) {
        let Some(StoreGroup { span, stores }) = self.store_groups.remove(&value) else { return };
        let source = self.source;
        let mut elements = Vec::new();
        for &(store, _, offset) in &stores {
            let offsets =
                ((offset - span.offset) as i32..).step_by(span.access.element_bytes.into());
            for (at, &element) in offsets.zip(&source[store].args[1..]) {
                // Nothing can read what is overwritten within the group.
                elements.retain(|&(earlier, _)| earlier != at);
                elements.push((at, self.lanes(element)));
            }
        }
        let after = self.b.new_block();
        let otherwise = |this: &mut Self| {
            let slow = this.b.cold_block();
            let mut rest = after;
            match span.space {
                Space::Local => this.store_local(&span, &source[value].args, slow),
                Space::Global | Space::Shared => this.store_fast(&span, &elements, slow),
                _ => rest = slow,
            }
            this.b.terminate(Terminator::Jump(rest));
            this.b.block = slow;
            for &(store, access, offset) in &stores {
                let target = this.target(access, &span.base);
                let values = this.source_arguments(&source[store].args[1..]);
                this.request(Job::Store { target, offset, values });
            }
        };
        let is_writable = matches!(span.space, Space::Global | Space::Shared);
        match is_writable.then(|| self.guess_layout(&span, false)).flatten() {
            Some(likely) => {
                let store = |this: &mut Self, place: Place| {
                    this.store_at(&span, place, &elements);
                    this.b.terminate(Terminator::Jump(after));
                };
                self.access_by_guess(&span, &likely, store, otherwise);
            }
            None => otherwise(self),
        }
        self.b.enter(after);
    }

    fn store_fast(&mut self, span: &Span, elements: &[Element], slow: BlockId) {
        if let Some(stride) = self.row_stride(span).filter(|&stride| stride != 0) {
            return self.store_rows(span, stride, elements, slow);
        }
        let place = self.locate(span, slow);
        self.store_at(span, place, elements);
    }

    fn store_at(&mut self, span: &Span, place: Place, elements: &[Element]) {
        let Some(mut index) = place.index else { return self.store_strided(span, place, elements) };
        let private = span.space == Space::Shared;
        let running = self.mask;
        if span.access.space == Space::Shared && !place.is_arranged {
            index = self.divert_idle_lanes(index);
            self.mask = self.b.int(Ty::Bool, 1);
        }
        let layout = Layout { bytes: span.access.element_bytes, offset: 0, stride: place.stride };
        self.under_mask(private && place.is_arranged, |this| {
            for &(offset, element) in elements {
                this.scatter(
                    place.pointer,
                    index,
                    Layout { offset, ..layout },
                    element,
                    this.mask,
                    private,
                );
            }
        });
        self.mask = running;
    }

    fn store_strided(
        &mut self,
        span: &Span,
        Place { pointer, stride, .. }: Place,
        elements: &[Element],
    ) {
        let private = span.space == Space::Shared;
        let bytes = span.access.element_bytes;
        if stride == 0 {
            for &(offset, mut element) in elements {
                if self.b[self.b.unsplat(element)].vector {
                    let [_, last] = self.active_range();
                    element = self.lane_of(element, last);
                }
                let layout = Layout { bytes, offset, stride };
                match self.b.constant(element).filter(|_| self.is_common_place(span)) {
                    Some(bits) => self.raise_flag(pointer, layout, bits),
                    None => self.write(pointer, layout, element, self.mask, private),
                }
            }
            return;
        }
        self.under_mask(private && stride == bytes.into(), |this| {
            this.write_records(pointer, Layout { bytes, offset: 0, stride }, elements, private)
        });
    }

    /// Whether this is a weak access to one place in global memory for all blocks.
    fn is_common_place(&self, span: &Span) -> bool {
        let is_common = |term: &Term| {
            // The base of a module's variable has a mask.
            let masked = self.source.with_constant(term.value, Lanewise::And);
            matches!(self.source[masked.map_or(term.value, |it| it.0)].op, Op::ReadOnly(layout) if layout.bytes == 8)
        };
        (span.space, span.access.order) == (Space::Global, Order::Weak)
            && span.base.terms.iter().all(is_common)
    }

    /// Stores a constant unless it is there already. Each store to a flag such as `changed` would
    /// take its cache line from the other cores.
    fn raise_flag(&mut self, pointer: Value, layout: Layout, bits: u64) {
        let ty = Ty::holding(layout.bytes);
        let wanted = self.b.bits(ty, bits & (u64::MAX >> (64 - 8 * layout.bytes)));
        let found = self.read(ty, pointer, layout);
        let is_raised = self.b.equal(found, wanted);
        let [write, after] = [self.b.cold_block(), self.b.new_block()];
        self.b.terminate(Terminator::Branch(is_raised, [after, write]));
        self.b.block = write;
        self.write(pointer, layout, wanted, self.mask, false);
        self.b.enter(after);
    }

    /// Writes elements at a stride. Bytes and halves that fill their records are joined first.
    pub(super) fn write_records(
        &mut self,
        pointer: Value,
        layout: Layout,
        elements: &[Element],
        private: bool,
    ) {
        let Layout { bytes, stride, .. } = layout;
        let mut offsets: SmallVec<[_; 4]> = elements.iter().map(|it| it.0).collect();
        offsets.sort_unstable();
        let joins = elements.len() > 1
            && stride <= 4
            && (0..stride).step_by(bytes.into()).eq(offsets)
            && (stride != 3
                || (self.b.constant(self.mask) == Some(1)
                    && self.routine.backend.has_partial_accesses()));
        if !joins {
            for &(offset, element) in elements {
                self.write(pointer, Layout { offset, ..layout }, element, self.mask, private);
            }
            return;
        }
        let record = elements.iter().fold(self.b.int(Ty::I32, 0), |record, &(offset, element)| {
            let field = self.b.and(element, (1 << (8 * bytes)) - 1);
            let field = self.b.shl(field, 8 * i64::from(offset));
            self.b.or(record, field)
        });
        if stride == 3 {
            return self.write_triples(pointer, record, private);
        }
        self.write(pointer, Layout { bytes: stride as u8, ..layout }, record, self.mask, private);
    }

    /// Writes the low three bytes of every lane with no gaps. Each word has parts of two lanes.
    fn write_triples(&mut self, pointer: Value, triples: Value, private: bool) {
        let lanes = i64::from(self.routine.lanes);
        let zero = self.b.int(Ty::I32, 0);
        let start = self.spread(zero, 4);
        let b = &mut self.b;
        let scaled = b.mul(start, 171);
        let lane = b.shr(scaled, 9);
        let before = b.mul(lane, 3);
        let skipped = b.sub(start, before);
        let skipped = b.shl(skipped, 3);
        let bits = b.int(Ty::I32, 24);
        let kept = b.sub(bits, skipped);
        let [low, high] = [0, 1].map(|next| {
            let source = b.add(lane, next);
            let args = [b.splat(triples), b.min_unsigned(source, lanes - 1)];
            b.node(Op::Vector(VectorOp::Permute), Ty::I32, true, &args)
        });
        let [low, high] = [b.shr(low, skipped), b.shl(high, kept)];
        let words = b.or(low, high);
        let is_inside = b.less(start, 3 * lanes);
        self.write(pointer, Layout::row(Ty::I32, 0), words, is_inside, private);
    }

    /// Emits stores. Unless they can blend with what memory holds, a mask makes them slow on most
    /// back ends, and a full vector gets a copy with none.
    pub(super) fn under_mask(&mut self, blends: bool, store: impl Fn(&mut Self)) {
        let running = self.mask;
        if blends
            || self.routine.backend.has_masked_stores()
            || !self.b[self.b.unsplat(running)].vector
        {
            return store(self);
        }
        let [partial, after] = [(); 2].map(|()| self.b.new_block());
        let is_full = self.b.across(VectorOp::All, running);
        self.b.require(is_full, partial);
        self.mask = self.b.int(Ty::Bool, 1);
        store(self);
        self.b.terminate(Terminator::Jump(after));
        self.b.block = partial;
        self.mask = running;
        store(self);
        self.b.enter(after);
    }

    /// Points idle lanes just past the end of shared memory, which is cheaper than branching around
    /// them.
    pub(super) fn divert_idle_lanes(&mut self, offsets: Value) -> Value {
        let size = self.region(Space::Shared, offset_of!(Region, size));
        let size = self.b.resize(size, Ty::I32, false);
        self.b.select(self.mask, offsets, size)
    }

    pub(super) fn scatter(
        &mut self,
        pointer: Value,
        index: Value,
        layout: Layout,
        value: Value,
        mask: Value,
        private: bool,
    ) {
        let args = [pointer, self.b.splat(index), self.b.splat(value), self.b.splat(mask)];
        self.b.effect(Op::Vector(VectorOp::Scatter { layout, private }), &args);
    }
}
