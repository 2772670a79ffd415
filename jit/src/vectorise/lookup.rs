//! Gathers. One from a table that fits in a few registers is a permutation of those.

use super::Vectoriser;
use super::locate::Place;
use crate::ir::{Layout, Op, Ty, Value, VectorOp};

impl Vectoriser<'_> {
    pub(super) fn read_place(&mut self, ty: Ty, place: Place, layout: Layout) -> Value {
        let Some(index) = place.index else { return self.read(ty, place.pointer, layout) };
        let found = (!place.is_arranged).then(|| self.look_up(place.pointer, index, layout));
        found.flatten().unwrap_or_else(|| {
            self.b.node(Op::Vector(VectorOp::Gather(layout)), ty, true, &[place.pointer, index])
        })
    }

    fn look_up(&mut self, pointer: Value, index: Value, layout: Layout) -> Option<Value> {
        let facts = self.b[index].facts;
        let (bytes, stride) = (i64::from(layout.bytes), i64::from(layout.stride));
        let lowest = i64::from(u16::try_from(facts.min).ok()?) & !3;
        let last = (i64::from(u16::try_from(facts.max).ok()?) - lowest) * stride;
        let words = self.routine.backend.table_words().min(self.routine.lanes);
        let is_within_words = stride % bytes == 0 || facts.alignment() >= bytes.ilog2();
        if bytes > 4 || !is_within_words || last + bytes > 4 * i64::from(words) {
            return None;
        }
        let start = self.b.add(pointer, i64::from(layout.offset) + lowest * stride);
        let table = self.read(Ty::I32, start, Layout::row(Ty::I32, 0));
        let b = &mut self.b;
        let index = b.resize(index, Ty::I32, false);
        let index = b.sub(index, lowest);
        let offset = b.mul(index, stride);
        let word = if stride == 4 { index } else { b.shr(offset, 2) };
        let word = b.splat(word);
        let found = b.node(Op::Vector(VectorOp::Permute), Ty::I32, true, &[table, word]);
        let byte = b.and(offset, 4 - bytes);
        let bits = b.shl(byte, 3);
        let element = b.shr(found, bits);
        Some(b.and(element, (1 << (8 * bytes)) - 1))
    }
}
