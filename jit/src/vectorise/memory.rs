//! Loads and stores in every space but local memory.
//!
//! Neighbouring loads share one bounds test. If it fails, the host copies what the active lanes
//! would read into a buffer of the same layout, and the same load instructions then read that
//! buffer. So the slow path adds no second copy of the loads, and the two paths meet with one
//! pointer in place of a phi for each loaded vector.

use std::mem::offset_of;

use ptxrun_analysis::BlockId;
use ptxrun_machine::program::Order;
use ptxrun_machine::space::Space;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::locate::{Place, Span};
use super::{Part, Vectoriser};
use crate::abi::{Job, Region};
use crate::ir::{
    Access, Args, Lanewise, Layout, Location, Op, Terminator, ThreadOp, Ty, Value, VectorOp,
};
use crate::plan::{Routine, Tier};

/// How many bytes apart the loads of one group may be, with a fixed stride and with indices.
const MAX_STRIDED_SPREAD: u64 = 1 << 14;
const MAX_INDEXED_SPREAD: u64 = 1 << 10;

const MAX_OPEN_GROUPS: usize = 8;

/// The loads of one block, in groups that each share a bounds test.
#[derive(Default)]
pub struct LoadGroups {
    groups: Vec<LoadGroup>,
    /// The index of each load's group, and the constant offset of its address.
    membership: FxHashMap<Value, (usize, i64)>,
}

struct LoadGroup {
    span: Span,
    members: Vec<(i64, Location)>,
    place: Option<Place>,
    /// A host pointer for each row, which takes the part of `place` if the group loads by row.
    rows: Args,
}

/// Whether a phase's loads from shared memory may be hoisted out of the thread loop. The phase must
/// not write shared memory, and must read so little of it that all fits in registers.
pub fn may_move_shared_loads(routine: &Routine, parts: &[Part]) -> bool {
    let mut rows = 0;
    for Part { source, shapes, .. } in parts {
        for node in source.values().map(|value| &source[value]) {
            match node.op {
                Op::Thread(ThreadOp::Load(access, _)) if access.order == Order::Weak => {
                    rows +=
                        u32::from(access.space == Space::Shared && !shapes.is_uniform(node.args[0]))
                }
                Op::Thread(ThreadOp::Store(access)) if access.space == Space::Global => {}
                Op::Thread(ThreadOp::Save(_)) => {}
                op if op.has_effect() => return false,
                _ => {}
            }
        }
    }
    let backend = routine.backend;
    routine.tier != Tier::General
        && rows * routine.lanes / backend.register_lanes() <= backend.registers() * 2 / 3
}

impl Vectoriser<'_> {
    /// Groups the loads of a block. A node with an effect closes all groups, since the slow path
    /// reads for a whole group at its first load.
    pub(super) fn group_loads(&mut self, block: BlockId) {
        let mut all = LoadGroups::default();
        let mut open = FxHashMap::<_, SmallVec<[usize; 2]>>::default();
        for &value in &self.source.blocks[block].nodes {
            let Op::Thread(ThreadOp::Load(access, _)) = self.source[value].op else {
                if self.source[value].op.has_effect() {
                    open.clear();
                }
                continue;
            };
            let span = self.span(access, self.source[value].args[0]);
            let offset = span.offset;
            let key = (
                access.space,
                access.order,
                access.element_bytes,
                access.bytes,
                span.space,
                span.proved,
                span.base.clone(),
            );
            // In specialised code, different arrays differ only in their constant offsets. So one
            // key may have several groups that are far apart.
            let alike = open.entry(key).or_default();
            let mut latest = alike.iter().rev().take(MAX_OPEN_GROUPS).copied();
            let joined = latest.find(|&index| self.may_join(&all.groups[index], offset));
            let index = joined.unwrap_or_else(|| {
                all.groups.push(LoadGroup {
                    span,
                    members: Vec::new(),
                    place: None,
                    rows: Args::new(),
                });
                alike.push(all.groups.len() - 1);
                all.groups.len() - 1
            });
            let LoadGroup { span, members, .. } = &mut all.groups[index];
            let highest = offset.max(span.offset + span.spread);
            span.offset = offset.min(span.offset);
            span.spread = highest - span.offset;
            if members.iter().all(|&(known, _)| known != offset) {
                members.push((offset, access.location));
            }
            all.membership.insert(value, (index, offset));
        }
        self.load_groups = all;
    }

    fn may_join(&self, LoadGroup { span, members, .. }: &LoadGroup, offset: i64) -> bool {
        let stride = self.fixed_stride(span).or_else(|| self.row_stride(span));
        let bytes = span.access.bytes.into();
        let limit = if stride.is_some() { MAX_STRIDED_SPREAD } else { MAX_INDEXED_SPREAD };
        // In the slow path's buffer, one lane's bytes for one load may be another lane's for the
        // next. That is wrong if their real addresses differ after all, as they do in local memory
        // or after a wrap.
        let uncertain =
            span.access.may_be_local() || span.base.terms.iter().any(|term| self.may_wrap(term));
        let overlaps = |distance: u64| {
            let stride = stride.unwrap_or(0).unsigned_abs();
            (stride..stride * u64::from(self.routine.lanes)).contains(&distance)
        };
        members.iter().map(|&(known, _)| known.abs_diff(offset)).all(|distance| {
            distance <= limit
                && distance.is_multiple_of(bytes)
                && !(uncertain && overlaps(distance))
        })
    }

    pub(super) fn load(&mut self, value: Value, access: Access, element: u8) -> Value {
        let (index, offset) = self.load_groups.membership[&value];
        let LoadGroup { span, members, place, rows } = &self.load_groups.groups[index];
        let ty = self.source[value].ty;
        let offset = (offset - span.offset) as i32 + i32::from(element);
        if let Some(stride) = self.row_stride(span) {
            let rows = if rows.is_empty() {
                self.locate_row_loads(&span.clone(), &members.clone(), stride)
            } else {
                rows.clone()
            };
            let loaded = self.read_rows(
                ty,
                &rows,
                Layout { bytes: access.element_bytes, offset, stride: stride as i32 },
            );
            self.load_groups.groups[index].rows = rows;
            return loaded;
        }
        let place = match *place {
            _ if span.space == Space::Local => return self.load_local(value, access, element),
            Some(place) => place,
            None => self.locate_loads(&span.clone(), &members.clone()),
        };
        self.load_groups.groups[index].place = Some(place);
        let layout = Layout { bytes: access.element_bytes, offset, stride: place.stride };
        let Some(index) = place.index else {
            let span = &self.load_groups.groups[index].span;
            let stays = span.proved && span.space == Space::Shared && self.may_move_shared_loads;
            return match stays
                && place.stride == access.bytes.into()
                && access.bytes == access.element_bytes
            {
                true => self.b.node(Op::ReadOnly(layout), ty, true, &[place.pointer]),
                false => self.read(ty, place.pointer, layout),
            };
        };
        let gather = |this: &mut Self| {
            this.b.node(Op::Vector(VectorOp::Gather(layout)), ty, true, &[place.pointer, index])
        };
        let Some((contiguous, pointer)) =
            self.test_contiguity(access, self.source[value].args[0], place)
        else {
            return gather(self);
        };
        let result = self.b.variable(ty, true);
        let scattered = self.b.new_block();
        let after = self.b.new_block();
        self.b.require(contiguous, scattered);
        let row = self.read(ty, pointer, Layout { stride: access.bytes.into(), ..layout });
        self.b.set(result, row);
        self.b.terminate(Terminator::Jump(after));
        self.b.block = scattered;
        let gathered = gather(self);
        self.b.set(result, gathered);
        self.b.enter(after);
        self.b.get(result)
    }

    /// Emits the test and the slow path of a group. The place is the real one, or that of the
    /// host's copy.
    fn locate_loads(&mut self, span: &Span, members: &[(i64, Location)]) -> Place {
        if let Some(place) = self.locate_one_element(span, members) {
            return place;
        }
        let slow = self.b.cold_block();
        let host = self.region(span.space, offset_of!(Region, host));
        let fast = self.locate(span, slow);
        if span.proved {
            return fast;
        }
        let pointer = self.b.variable(Ty::I64, false);
        let after = self.b.new_block();
        let index = fast.index.map(|index| self.b.variable(self.b[index].ty, true));
        // The paths meet with an offset and not a pointer, since the addressing mode adds the
        // region's start for free.
        let origin = if index.is_none() { host } else { self.b.int(Ty::I64, 0) };
        let offset = self.b.sub(fast.pointer, origin);
        self.b.set(pointer, offset);
        index.zip(fast.index).into_iter().for_each(|(variable, value)| self.b.set(variable, value));
        self.b.terminate(Terminator::Jump(after));

        self.b.block = slow;
        let mut stride = i64::from(fast.stride);
        if let Some((variable, like)) = index.zip(fast.index) {
            let step = (span.extent() + stride - 1) / stride;
            let zero = self.b.int(self.b[like].ty, 0);
            let steps = self.spread(zero, step);
            self.b.set(variable, steps);
            stride *= step;
        }
        let copy = self.copy_loads(span, members, stride);
        let offset = self.b.sub(copy, origin);
        self.b.set(pointer, offset);
        self.b.enter(after);
        let offset = self.b.get(pointer);
        Place {
            pointer: self.b.add(origin, offset),
            index: index.map(|index| self.b.get(index)),
            ..fast
        }
    }

    /// Has the host copy the group's bytes for each active lane, and returns the address of lane
    /// 0's copy.
    pub(super) fn copy_loads(
        &mut self,
        span: &Span,
        members: &[(i64, Location)],
        stride: i64,
    ) -> Value {
        let target = self.target(span.access, &span.base);
        self.request(Job::Load { target, members: members.to_vec(), stride });
        self.answer(Ty::I64, false)
    }

    /// For indices that are likely to be consecutive, emits the test that they are, and the pointer
    /// to the first element. The test and a plain load cost a fraction of a gather.
    fn test_contiguity(
        &mut self,
        access: Access,
        address: Value,
        place: Place,
    ) -> Option<(Value, Value)> {
        let index = place.index?;
        let bytes = i32::from(access.bytes);
        if place.is_arranged
            || access.bytes != access.element_bytes
            || bytes % place.stride != 0
            || !self.may_be_consecutive(address, 0)
        {
            return None;
        }
        let first = self.b.across(VectorOp::FirstLane, index);
        let expected = self.spread(first, (bytes / place.stride).into());
        // All indices have passed the bounds test, so they cannot seem consecutive by wrapping.
        let matches = self.b.equal(index, expected);
        let first = self.b.resize(first, Ty::I64, false);
        let distance = self.b.mul(first, i64::from(place.stride));
        Some((self.b.across(VectorOp::All, matches), self.b.add(place.pointer, distance)))
    }

    /// Guesses whether a test for contiguity will pay. Loaded indices, products and exclusive ors
    /// are taken to scatter.
    fn may_be_consecutive(&self, value: Value, depth: u32) -> bool {
        let node = &self.source[value];
        let operands_may =
            || depth < 8 && node.args.iter().all(|&arg| self.may_be_consecutive(arg, depth + 1));
        !self.shapes.varies(value)
            || match node.op {
                Op::Thread(op) => matches!(op, ThreadOp::Restore(_)),
                Op::Lanewise(Lanewise::Select) => {
                    node.args[1..].iter().any(|&arg| !self.shapes.varies(arg))
                }
                Op::Lanewise(Lanewise::Xor | Lanewise::Mul | Lanewise::Float(_)) => false,
                Op::Phi => true,
                _ => operands_may(),
            }
    }

    pub(super) fn store(&mut self, access: Access, args: &[Value]) {
        let span = self.span(access, args[0]);
        let slow = self.b.cold_block();
        let after = self.b.new_block();
        let mut rest = after;
        match span.space {
            Space::Local => self.store_local(&span, args, slow),
            Space::Global | Space::Shared => self.store_fast(&span, args, slow),
            _ => rest = slow,
        }
        self.b.terminate(Terminator::Jump(rest));
        self.b.block = slow;
        let job = Job::Store {
            target: self.target(access, &span.base),
            offset: span.offset,
            values: self.source_arguments(&args[1..]),
        };
        self.request(job);
        self.b.enter(after);
    }

    fn store_fast(&mut self, span: &Span, args: &[Value], slow: BlockId) {
        let access = span.access;
        let private = span.space == Space::Shared;
        if let Some(stride) = self.row_stride(span).filter(|&stride| stride != 0) {
            return self.store_rows(span, stride, &args[1..], slow);
        }
        let place = self.locate(span, slow);
        let elements: Vec<_> = args[1..].iter().map(|&element| self.lanes(element)).collect();
        let layout = |index: usize| Layout {
            bytes: access.element_bytes,
            offset: index as i32 * i32::from(access.element_bytes),
            stride: place.stride,
        };
        let Some(mut index) = place.index else {
            if place.stride == 0 {
                let [_, last] = self.active_range();
                for (at, element) in elements.into_iter().enumerate() {
                    let element = self.lane_of(element, last);
                    self.write(place.pointer, layout(at), element, self.mask, private);
                }
                return;
            }
            return self.under_mask(layout(0), private, |this| {
                for (at, &element) in elements.iter().enumerate() {
                    this.write(place.pointer, layout(at), element, this.mask, private);
                }
            });
        };
        let after = self.b.new_block();
        if let Some((contiguous, pointer)) = self.test_contiguity(access, args[0], place) {
            let scattered = self.b.new_block();
            self.b.require(contiguous, scattered);
            let layout = Layout { stride: access.bytes.into(), ..layout(0) };
            self.under_mask(layout, private, |this| {
                this.write(pointer, layout, elements[0], this.mask, private)
            });
            self.b.terminate(Terminator::Jump(after));
            self.b.block = scattered;
        }
        let running = self.mask;
        if access.space == Space::Shared && !place.is_arranged {
            index = self.divert_idle_lanes(index);
            self.mask = self.b.int(Ty::Bool, 1);
        }
        self.under_mask(layout(0), private && place.is_arranged, |this| {
            for (at, &element) in elements.iter().enumerate() {
                this.scatter(place.pointer, index, layout(at), element, this.mask, private);
            }
        });
        self.mask = running;
        self.b.enter(after);
    }

    /// Emits stores. Where a mask makes them slow, a full vector gets a copy with none.
    pub(super) fn under_mask(&mut self, layout: Layout, private: bool, store: impl Fn(&mut Self)) {
        let running = self.mask;
        let blends = private && (layout.stride == layout.bytes.into() || layout.stride == 1);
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
