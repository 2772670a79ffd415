//! Atomics, which run one lane after another.
//!
//! One host thread runs a whole block, so an atomic in shared memory is a plain load and store.
//! Only global memory needs the processor's locked instructions.

use ptxrun_analysis::hooks::Action;
use ptxrun_machine::compute::Type;
use ptxrun_machine::program::AtomicOp;
use ptxrun_machine::space::Space;

use super::Vectoriser;
use super::locate::Place;
use super::span::Span;
use crate::abi::Job;
use crate::expand::{canonical, flush};
use crate::ir::{Access, Builder, Float, Lanewise, Layout, Op, Terminator, Ty, Value, VectorOp};
use crate::plan::WARP_LANES;

/// The operation and the operands of one atomic.
#[derive(Clone, Copy)]
struct Update {
    op: AtomicOp,
    ty: Type,
    inputs: [Value; 2],
    /// Whether anything reads the old values that the atomic returns.
    has_result: bool,
    /// Whether the plan lets the worker sum it up, and make it later.
    is_deferred: bool,
}

impl Vectoriser<'_> {
    pub(super) fn atomic(&mut self, value: Value, access: Access, op: AtomicOp, ty: Type) -> Value {
        let args = &self.source[value].args;
        let span = self.span(access, args[0]);
        let slow = self.b.cold_block();
        let after = self.b.new_block();
        let native = access.bytes >= 4
            && (!ty.is_float() || matches!(op, AtomicOp::Add | AtomicOp::AddNoFlush));
        if native && matches!(span.space, Space::Global | Space::Shared) {
            let place = self.locate(&span, slow);
            let inputs = [self.lanes(args[1]), self.lanes(args[2])];
            let has_result = self.uses[value.index()] > 0;
            let mut deferred = self.routine.deferred.iter();
            let is_deferred =
                !has_result && deferred.any(|it| it.locations.contains(&access.location));
            if is_deferred {
                self.pass.remark(Action::Lowered, self.source[value].origin, || {
                    "an atomic addition to a sum that the worker adds later".into()
                });
            }
            let update = Update { op, ty, inputs, has_result, is_deferred };
            match (span.space, place.stride) {
                (Space::Shared, _) => self.update_shared(update, &span, place),
                (_, 0) => self.update_one_address(update, place),
                _ if is_deferred => self.defer_while_it_pays(
                    |this, misses| {
                        this.each_lane(
                            update,
                            place,
                            this.is_full_and_hot(),
                            |this, pointer, operands| {
                                this.defer(pointer, operands[0], Some(misses));
                                operands[0]
                            },
                        )
                    },
                    |this| this.update_each(update, place),
                ),
                _ => self.update_each(update, place),
            }
            self.b.terminate(Terminator::Jump(after));
        } else {
            self.b.terminate(Terminator::Jump(slow));
        }
        self.b.block = slow;
        let job = Job::Atomic {
            target: self.target(access, &span.base),
            offset: span.offset,
            op,
            ty,
            operands: [args[1], args[2]].map(|operand| self.source_argument(operand)),
        };
        self.request(job);
        self.b.enter(after);
        self.answer(self.source[value].ty, true)
    }

    /// Emits `step` for each active lane, and stores its results in the mailbox's answer row, so
    /// that the fast and the slow path are read alike. If `unrolled`, the idle lanes run too, and
    /// the caller must have made their addresses harmless.
    fn each_lane(
        &mut self,
        update: Update,
        place: Place,
        unrolled: bool,
        step: impl Fn(&mut Self, Value, [Value; 2]) -> Value,
    ) {
        let inputs = [update.inputs[0], update.inputs[1], place.index.unwrap_or(place.pointer)]
            .map(|it| self.b.unsplat(it));
        let rows = inputs.map(|input| self.b[input].vector.then(|| self.post(input)));
        let one_lane = |this: &mut Self, lane: Value| {
            let [first, second, index] = std::array::from_fn(|at| {
                let Some(row) = rows[at] else { return inputs[at] };
                let ty = this.b[inputs[at]].ty;
                let (pointer, layout) = this.cell(row, ty, lane);
                this.read(ty, pointer, layout)
            });
            let index =
                this.b.resize(if place.index.is_some() { index } else { lane }, Ty::I64, false);
            let distance = this.b.mul(index, i64::from(place.stride));
            let pointer = this.b.add(place.pointer, distance);
            let old = step(this, pointer, [first, second]);
            if update.has_result {
                let (pointer, layout) = this.cell(0, this.b[old].ty, lane);
                this.write(pointer, layout, old, this.mask, true);
            }
        };
        if unrolled {
            for lane in 0..self.routine.lanes {
                let lane = self.b.int(Ty::I32, lane.into());
                one_lane(self, lane);
            }
            return;
        }

        let remaining = self.b.variable(Ty::I32, false);
        let bits = self.mask_bits(self.mask);
        self.b.set(remaining, bits);
        let head = self.b.new_block();
        let done = self.b.new_block();
        self.b.enter(head);
        let bits = self.b.get(remaining);
        let lane = self.b.lanewise(Lanewise::TrailingZeros, &[bits]);
        let lower = self.b.sub(bits, 1);
        one_lane(self, lane);
        let rest = self.b.and(bits, lower);
        self.b.set(remaining, rest);
        let finished = self.b.equal(rest, 0);
        self.b.terminate(Terminator::Branch(finished, [done, head]));
        self.b.block = done;
    }

    /// A whole warp is worth unrolling only in hot code, where no lane is idle.
    fn is_full_and_hot(&self) -> bool {
        self.routine.known.is_some() && self.b.constant(self.mask) == Some(1)
    }

    fn update_shared(&mut self, update: Update, span: &Span, mut place: Place) {
        let is_worth_it = self.routine.lanes < WARP_LANES || self.is_full_and_hot();
        let unrolled = is_worth_it
            && span.access.space == Space::Shared
            && place.index.is_some()
            && !place.is_arranged;
        if unrolled {
            place.index = place.index.map(|index| self.divert_idle_lanes(index));
        }
        self.each_lane(update, place, unrolled, |this, pointer, operands| {
            let kind = this.b[operands[0]].ty;
            let old = this.read(kind, pointer, Layout::scalar(kind, 0));
            let new = apply(&mut this.b, update.op, update.ty, old, operands, false);
            this.write(pointer, Layout::scalar(kind, 0), new, this.mask, true);
            old
        });
    }

    /// Updates an address that all lanes share. The lanes are applied in order to a register, so
    /// the whole vector needs only one compare-and-swap.
    fn update_one_address(&mut self, update: Update, place: Place) {
        // A sum of integers needs no swap, which would have to be repeated under contention.
        if update.op == AtomicOp::Add && !update.ty.is_float() {
            return self.add_to_one_address(update, place);
        }
        self.swap_until_done(place.pointer, self.b[update.inputs[0]].ty, |this, first| {
            let current = this.b.variable(this.b[first].ty, false);
            this.b.set(current, first);
            this.each_lane(update, place, false, |this, _, operands| {
                let old = this.b.get(current);
                let new =
                    apply(&mut this.b, update.op, update.ty, old, operands, update.ty == Type::F32);
                this.b.set(current, new);
                old
            });
            this.b.get(current)
        });
    }

    fn add_to_one_address(&mut self, update: Update, place: Place) {
        let ty = self.b[update.inputs[0]].ty;
        let zero = self.b.int(ty, 0);
        let addend = self.b.unsplat(update.inputs[0]);
        let total = if update.has_result || self.b[addend].vector {
            let total = self.b.variable(ty, false);
            self.b.set(total, zero);
            self.each_lane(update, place, false, |this, _, [addend, _]| {
                let before = this.b.get(total);
                let after = this.b.add(before, addend);
                this.b.set(total, after);
                before
            });
            self.b.get(total)
        } else {
            let lanes = self.mask_bits(self.mask);
            let count = self.b.lanewise(Lanewise::CountOnes, &[lanes]);
            let count = self.b.resize(count, ty, false);
            self.b.mul(count, addend)
        };
        if update.is_deferred {
            return self.defer(place.pointer, total, None);
        }
        let old = self.host_atomic(AtomicOp::Add, place.pointer, [total; 2]);
        if update.has_result {
            let (pointer, layout) = self.cell(0, ty, zero);
            let row = Layout::row(ty, layout.offset as usize);
            let earlier = self.read(ty, pointer, row);
            let (olds, all) = (self.b.add(earlier, old), self.b.int(Ty::Bool, 1));
            self.write(pointer, row, olds, all, true);
        }
    }

    fn update_each(&mut self, update: Update, place: Place) {
        self.each_lane(update, place, false, |this, pointer, operands| {
            this.update_global(update, pointer, operands)
        })
    }

    fn update_global(
        &mut self,
        Update { op, ty, .. }: Update,
        pointer: Value,
        operands: [Value; 2],
    ) -> Value {
        if matches!(op, AtomicOp::Exchange | AtomicOp::CompareAndSwap)
            || (op == AtomicOp::Add && !ty.is_float())
        {
            return self.host_atomic(op, pointer, operands);
        }
        self.swap_until_done(pointer, self.b[operands[0]].ty, |this, old| {
            apply(&mut this.b, op, ty, old, operands, ty == Type::F32)
        })
    }

    pub(super) fn host_atomic(
        &mut self,
        op: AtomicOp,
        pointer: Value,
        [first, second]: [Value; 2],
    ) -> Value {
        self.b.node(
            Op::Vector(VectorOp::Atomic(op)),
            self.b[first].ty,
            false,
            &[pointer, first, second],
        )
    }

    /// Emits a compare-and-swap loop that replaces the value at `pointer` by `next(value)`. Returns
    /// the value that was replaced.
    fn swap_until_done(
        &mut self,
        pointer: Value,
        ty: Ty,
        next: impl FnOnce(&mut Self, Value) -> Value,
    ) -> Value {
        let retry = self.b.new_block();
        let done = self.b.new_block();
        self.b.enter(retry);
        let old = self.read(ty, pointer, Layout::scalar(ty, 0));
        let new = next(self, old);
        // An update that changes nothing, as most minima and maxima, need not take the cache line.
        let is_same = self.b.equal(new, old);
        let changes = self.b.not(is_same);
        self.b.require(changes, done);
        let found = self.host_atomic(AtomicOp::CompareAndSwap, pointer, [old, new]);
        let swapped = self.b.equal(found, old);
        self.b.terminate(Terminator::Branch(swapped, [done, retry]));
        self.b.block = done;
        old
    }
}

/// Emits the IR that computes [`AtomicOp::apply`].
pub fn apply(
    b: &mut Builder,
    op: AtomicOp,
    ty: Type,
    old: Value,
    [value, swapped]: [Value; 2],
    flushes: bool,
) -> Value {
    let signed = ty.is_signed();
    match op {
        AtomicOp::Add if flushes => {
            let operands = [flush(b, old), flush(b, value)];
            let sum = b.float(Float::Add, &operands);
            let sum = flush(b, sum);
            canonical(b, sum)
        }
        AtomicOp::Add | AtomicOp::AddNoFlush if ty.is_float() => {
            let sum = b.float(Float::Add, &[old, value]);
            if ty == Type::F32 { canonical(b, sum) } else { sum }
        }
        AtomicOp::Add | AtomicOp::AddNoFlush => b.add(old, value),
        AtomicOp::Min => b.lanewise(Lanewise::Min { signed }, &[old, value]),
        AtomicOp::Max => b.lanewise(Lanewise::Max { signed }, &[old, value]),
        AtomicOp::Inc => {
            let counts = b.below(old, value);
            let next = b.add(old, 1);
            b.select(counts, next, 0)
        }
        AtomicOp::Dec => {
            let previous = b.sub(old, 1);
            b.min_unsigned(previous, value)
        }
        AtomicOp::And => b.and(old, value),
        AtomicOp::Or => b.or(old, value),
        AtomicOp::Xor => b.xor(old, value),
        AtomicOp::Exchange => value,
        AtomicOp::CompareAndSwap => {
            let matches = b.equal(old, value);
            b.select(matches, swapped, old)
        }
    }
}
