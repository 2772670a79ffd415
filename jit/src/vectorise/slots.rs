//! Saves and restores the values that live across suspensions.

use std::collections::BTreeMap;
use std::mem::offset_of;

use ptxrun_analysis::BlockId;

use super::{Part, Vectoriser};
use crate::abi::Context;
use crate::ir::{Builder, Home, Layout, Op, Slot, ThreadOp, Ty, Value, Variable, VectorOp};
use crate::plan::{Routine, Tier};

/// The values that the fast tier keeps once for the whole block. They are written only after the
/// last vector, since every vector must still see the values from before this phase.
pub struct BlockSaves(BTreeMap<u32, (Ty, Variable)>);

impl BlockSaves {
    pub fn begin(b: &mut Builder, routine: &Routine, parts: &[Part]) -> Self {
        let mut saves = BTreeMap::new();
        for source in
            parts.iter().map(|part| &part.source).filter(|_| routine.tier != Tier::General)
        {
            for node in source.values().map(|value| &source[value]) {
                let Op::Thread(ThreadOp::Save(Slot { home: Home::Block { .. }, offset })) = node.op
                else {
                    continue;
                };
                saves.entry(offset).or_insert_with(|| {
                    let ty = source[node.args[0]].ty;
                    let base = b.field(Ty::I64, offset_of!(Context, block_slots));
                    let read = Op::Vector(VectorOp::Read(Layout::scalar(ty, offset as usize)));
                    let variable = b.variable(ty, false);
                    let old = b.node(read, ty, false, &[base]);
                    b.set(variable, old);
                    (ty, variable)
                });
            }
        }
        Self(saves)
    }

    pub fn end(&self, b: &mut Builder) {
        b.origin = None;
        for (&offset, &(ty, variable)) in &self.0 {
            let args = [b.field(Ty::I64, offset_of!(Context, block_slots)), b.get(variable)];
            b.effect(
                Op::Vector(VectorOp::Write {
                    layout: Layout::scalar(ty, offset as usize),
                    private: true,
                }),
                &args,
            );
        }
    }
}

impl Vectoriser<'_> {
    pub(super) fn slot_base(&mut self, home: Home) -> Value {
        let field = match home {
            Home::Block { .. } => offset_of!(Context, block_slots),
            Home::Transfer => offset_of!(Context, transfer),
            Home::Vector(_) | Home::Thread => offset_of!(Context, records),
        };
        let base = self.b.field(Ty::I64, field);
        if self.routine.tier == Tier::General || matches!(home, Home::Block { .. }) {
            return base;
        }
        let thread = self.b.resize(self.first_thread, Ty::I64, false);
        let offset =
            self.b.mul(thread, i64::from(self.routine.storage.record_bytes / self.routine.lanes));
        self.b.add(base, offset)
    }

    pub(super) fn restore(&mut self, slot: Slot, ty: Ty) -> Value {
        let row = Layout::row(ty, slot.offset as usize);
        let current = self.b.block;
        // The load of a scalar is moved up to where no save can have overwritten it yet.
        self.b.block = match slot.home {
            Home::Block { .. } => BlockId::ENTRY,
            Home::Vector(_) => self.vector_entry,
            Home::Thread | Home::Transfer => current,
        };
        let base = self.slot_base(slot.home);
        let value = match slot.home {
            Home::Thread => self.b.node(Op::ReadOnly(row), ty, true, &[base]),
            Home::Transfer => self.read(ty, base, row),
            _ => self.read(ty, base, Layout { stride: 0, ..row }),
        };
        self.b.block = current;
        value
    }

    pub(super) fn saves_row(&self, value: Value) -> bool {
        matches!(self.source[value].op, Op::Thread(ThreadOp::Save(Slot { home: Home::Thread, .. })))
    }

    /// Translates the end of a block, from its first save of a per-thread value on.
    ///
    /// The load of such a value sinks to its first use, which must not be after the save that
    /// replaces it. So all values are computed, or held in registers, before any is saved.
    pub(super) fn translate_saves(&mut self, nodes: &[Value]) {
        let (pure, saves): (Vec<Value>, Vec<Value>) =
            nodes.iter().partition(|&&value| self.source[value].op.is_pure());
        pure.into_iter().for_each(|value| self.translate(value));
        for &save in &saves {
            let value = self.source[save].args[0];
            let saved = self.kept(value);
            let is_fragment = matches!(self.source[value].op, Op::Thread(ThreadOp::Result(_)));
            if matches!(self.b[saved].op, Op::ReadOnly(_)) && !is_fragment {
                self.b.effect(Op::Vector(VectorOp::Hold), &[saved]);
            }
        }
        saves.into_iter().for_each(|value| self.translate(value));
    }

    pub(super) fn save(&mut self, slot: Slot, value: Value) {
        let ty = self.source[value].ty;
        let base = self.slot_base(slot.home);
        let stride = match slot.home {
            Home::Thread | Home::Transfer => {
                let lanes = self.lanes(value);
                return self.write(
                    base,
                    Layout::row(ty, slot.offset as usize),
                    lanes,
                    self.mask,
                    true,
                );
            }
            Home::Block { .. } => 0,
            Home::Vector(shape) => shape.stride().unwrap_or(0),
        };
        let mut first = self.kept(value);
        if self.shapes.of(value).stride() != Some(stride) {
            // The value is affine in the whole kernel, but this segment alone does not show it. Its
            // first lane is recovered from an active one, since idle lanes may hold anything.
            let lanes = self.lanes(value);
            let [lane, _] = self.active_range();
            first = self.lane_of(lanes, lane);
            if stride != 0 {
                let lane = self.b.resize(lane, ty, false);
                let distance = self.b.mul(lane, stride);
                first = self.b.sub(first, distance);
            }
        }
        match self
            .block_saves
            .0
            .get(&slot.offset)
            .filter(|_| matches!(slot.home, Home::Block { .. }))
        {
            Some(&(_, variable)) => self.b.set(variable, first),
            None => {
                self.write(base, Layout::scalar(ty, slot.offset as usize), first, self.mask, true)
            }
        }
    }
}
