//! Loads in every space but local memory.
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

use super::guess::Guess;
use super::locate::Place;
use super::span::Span;
use super::{Part, Vectoriser};
use crate::abi::{Job, Region};
use crate::ir::{Access, Args, Layout, Location, Op, Terminator, ThreadOp, Ty, Value};
use crate::plan::{Routine, Tier};

/// How many bytes apart the loads of one group may be, with a fixed stride and with indices.
const MAX_STRIDED_SPREAD: u64 = 1 << 14;
const MAX_INDEXED_SPREAD: u64 = 1 << 10;

const MAX_OPEN_GROUPS: usize = 8;
const MAX_PASSED_STORES: usize = 16;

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
    /// Each load, with the offset of its element.
    loads: Vec<(Value, i64)>,
    /// How many of the block's stores come before the first load.
    stores_before: usize,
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
    /// Groups the loads of a block. A whole group may be read at its first load, so no effect may
    /// come between, except stores to other buffers.
    pub(super) fn group_loads(&mut self, block: BlockId) {
        let mut all = LoadGroups::default();
        let mut stores = Vec::new();
        let mut open = FxHashMap::<_, SmallVec<[usize; 2]>>::default();
        for &value in &self.source.blocks[block].nodes {
            let Op::Thread(ThreadOp::Load(access, element)) = self.source[value].op else {
                match self.source[value].op {
                    Op::Thread(ThreadOp::Store(store)) if store.order == Order::Weak => {
                        stores.push(store)
                    }
                    op if op.has_effect() => open.clear(),
                    _ => {}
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
                span.tabulated,
                span.base.clone(),
            );
            // In specialised code, different arrays differ only in their constant offsets. So one
            // key may have several groups that are far apart.
            let alike = open.entry(key).or_default();
            let mut latest = alike.iter().rev().take(MAX_OPEN_GROUPS).copied();
            let may_pass = |stores: &[Access]| {
                let is_plain = access.order == Order::Weak && !access.may_be_local();
                stores.len() <= MAX_PASSED_STORES
                    && stores
                        .iter()
                        .all(|&store| is_plain && self.routine.buffers.are_apart(store, access))
            };
            let joined = latest.find(|&index| {
                let group = &all.groups[index];
                may_pass(&stores[group.stores_before..]) && self.may_join(group, offset)
            });
            let index = joined.unwrap_or_else(|| {
                all.groups.push(LoadGroup {
                    span,
                    members: Vec::new(),
                    loads: Vec::new(),
                    stores_before: stores.len(),
                    place: None,
                    rows: Args::new(),
                });
                alike.push(all.groups.len() - 1);
                all.groups.len() - 1
            });
            let LoadGroup { span, members, loads, .. } = &mut all.groups[index];
            loads.push((value, offset + i64::from(element)));
            span.include(offset);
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
        if let Some(loaded) = self.values[value.index()] {
            return loaded;
        }
        let (index, offset) = self.load_groups.membership[&value];
        let LoadGroup { span, members, place, rows, .. } = &self.load_groups.groups[index];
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
        if span.space == Space::Local {
            return self.load_local(value, access, element);
        }
        let stays = span.proved && span.space == Space::Shared && self.may_move_shared_loads;
        let place = match *place {
            Some(place) => place,
            None => {
                let (span, members) = (span.clone(), members.clone());
                if self.load_by_guess(index, &span, &members) {
                    return self.kept(value);
                }
                self.locate_loads(&span, &members)
            }
        };
        self.load_groups.groups[index].place = Some(place);
        if self.routine.lanes == 1 {
            let span = self.load_groups.groups[index].span.clone();
            self.prefetch_indirect(value, &span, place.pointer, offset);
        }
        if stays
            && place.index.is_none()
            && place.stride == access.bytes.into()
            && access.bytes == access.element_bytes
        {
            let layout = Layout { bytes: access.element_bytes, offset, stride: place.stride };
            return self.b.node(Op::ReadOnly(layout), ty, true, &[place.pointer]);
        }
        self.read_at(place, value, offset)
    }

    fn read_at(&mut self, place: Place, load: Value, offset: i32) -> Value {
        let ty = self.source[load].ty;
        let bytes =
            self.load_groups.groups[self.load_groups.membership[&load].0].span.access.element_bytes;
        self.read_place(ty, place, Layout { bytes, offset, stride: place.stride })
    }

    /// Translates all loads of a group that would be gathered, if the layout of its lanes can be
    /// guessed. The gathers are then made only where the guess fails.
    fn load_by_guess(&mut self, group: usize, span: &Span, members: &[(i64, Location)]) -> bool {
        let Some(likely) = self.guess_layout(span, true) else { return false };
        let loads = std::mem::take(&mut self.load_groups.groups[group].loads);
        let variables: Vec<_> = (loads.iter())
            .map(|&(load, _)| {
                [true, false].map(|vector| self.b.variable(self.source[load].ty, vector))
            })
            .collect();
        let is_uniform = self.b.variable(Ty::Bool, false);
        let after = self.b.new_block();
        let read_all = |this: &mut Self, place: Place| {
            let uniform = place.index.is_none() && place.stride == 0;
            for (&(load, offset), &[lanes, scalar]) in loads.iter().zip(&variables) {
                let loaded = this.read_at(place, load, (offset - span.offset) as i32);
                this.b.set(lanes, loaded);
                let first = if uniform { loaded } else { this.b.int(this.b[loaded].ty, 0) };
                this.b.set(scalar, first);
            }
            let uniform = this.b.int(Ty::Bool, uniform.into());
            this.b.set(is_uniform, uniform);
            this.b.terminate(Terminator::Jump(after));
        };
        self.access_by_guess(span, &likely, read_all, |this| {
            let place = this.locate_loads(span, members);
            read_all(this, place);
        });
        self.b.block = after;
        for (&(load, _), [lanes, scalar]) in loads.iter().zip(variables) {
            self.values[load.index()] = Some(self.b.get(lanes));
            if likely.is_uniform() {
                let stride = self.b.int(self.source[load].ty, 0);
                let guess =
                    Guess { first: self.b.get(scalar), stride, holds: self.b.get(is_uniform) };
                self.uniform_loads.insert(load, Some(guess));
            }
        }
        true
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
        if span.proved || span.tabulated.is_some() {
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
}
