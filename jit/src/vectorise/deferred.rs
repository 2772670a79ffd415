//! Atomic additions that a worker sums up in a table of its own. A histogram or a counter then takes
//! few locked instructions, and its cache lines stay where they are.

use std::mem::offset_of;

use ptxrun_machine::program::AtomicOp;

use super::Vectoriser;
use crate::abi::{Context, DeferredSum};
use crate::ir::{Lanewise, Layout, Op, Terminator, Ty, Value, Variable, VectorOp};

/// Each miss in the table makes so many later vectors pass it by, and each hit so many fewer.
const PAUSE_PER_MISS: i64 = 2;

impl Vectoriser<'_> {
    /// Emits `deferred`, which counts its misses in a variable, and `direct` for the time after it has
    /// mostly missed.
    pub(super) fn defer_while_it_pays(
        &mut self,
        deferred: impl FnOnce(&mut Self, Variable),
        direct: impl FnOnce(&mut Self),
    ) {
        let context = self.b.context();
        let field = Layout::scalar(Ty::I32, offset_of!(Context, sums_pause));
        let pause = self.read(Ty::I32, context, field);
        let [paused, after] = [(); 2].map(|()| self.b.new_block());
        let pays = self.b.less(pause, 1);
        self.b.require(pays, paused);
        let misses = self.b.variable(Ty::I32, false);
        let zero = self.b.int(Ty::I32, 0);
        self.b.set(misses, zero);
        deferred(self, misses);
        let lanes = self.mask_bits(self.mask);
        let b = &mut self.b;
        let [all, misses] = [b.lanewise(Lanewise::CountOnes, &[lanes]), b.get(misses)];
        let hits = b.sub(all, misses);
        let excess = b.sub(misses, hits);
        let change = b.mul(excess, PAUSE_PER_MISS);
        let longer = b.add(pause, change);
        let longer = b.max_signed(longer, i64::from(DeferredSum::LEAST_PAUSE));
        self.write(context, field, longer, self.mask, true);
        self.b.terminate(Terminator::Jump(after));

        self.b.block = paused;
        let shorter = self.b.sub(pause, 1);
        self.write(context, field, shorter, self.mask, true);
        direct(self);
        self.b.enter(after);
    }

    /// Adds to the place's entry in the worker's table. If another place has that entry, makes the
    /// other's addition now.
    pub(super) fn defer(&mut self, pointer: Value, addend: Value, misses: Option<Variable>) {
        let ty = self.b[addend].ty;
        let place_field = Layout::scalar(Ty::I64, offset_of!(DeferredSum, place));
        let sum_field = Layout::scalar(ty, offset_of!(DeferredSum, sum));
        let b = &mut self.b;
        let [table, mask] = [offset_of!(Context, sums), offset_of!(Context, sum_mask)]
            .map(|it| b.field(Ty::I64, it));
        let place = b.sub(pointer, table);
        let mask = b.mul(mask, i64::from(ty.bytes()));
        let index = b.and(pointer, mask);
        let distance = b.mul(index, size_of::<DeferredSum>() as i64 / i64::from(ty.bytes()));
        let entry = b.add(table, distance);
        let holder = self.read(Ty::I64, entry, place_field);
        let sum = self.read(ty, entry, sum_field);
        let is_own = self.b.equal(holder, place);
        let [evict, after] = [self.b.cold_block(), self.b.new_block()];
        self.b.require(is_own, evict);
        let more = self.b.add(sum, addend);
        self.write(entry, sum_field, more, self.mask, true);
        self.b.terminate(Terminator::Jump(after));

        self.b.block = evict;
        let other = self.b.add(table, holder);
        self.host_atomic(AtomicOp::Add, other, [sum; 2]);
        self.write(entry, place_field, place, self.mask, true);
        self.write(entry, sum_field, addend, self.mask, true);
        if let Some(misses) = misses {
            let earlier = self.b.get(misses);
            let more = self.b.add(earlier, 1);
            self.b.set(misses, more);
        }
        if self.routine.backend.has_prefetch() {
            self.b.effect(Op::Vector(VectorOp::Prefetch(0)), &[pointer]);
        }
        self.b.enter(after);
    }
}
