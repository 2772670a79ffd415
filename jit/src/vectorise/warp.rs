//! Warp collectives whose members are all present, and the tests for their presence. The vector is
//! a whole warp here.

use std::mem::offset_of;

use ptxrun_machine::compute::Type;
use ptxrun_machine::program::{AtomicOp, Collective};

use super::Vectoriser;
use super::atomic::apply;
use crate::abi::Context;
use crate::ir::{Lanewise, Layout, Op, Slot, Terminator, Ty, Value, VectorOp};
use crate::plan::WARP_LANES;

impl Vectoriser<'_> {
    pub(super) fn collective(&mut self, op: Collective, args: &[Value]) -> Value {
        match op {
            Collective::Sync => self.b.int(Ty::I32, 0),
            Collective::Ballot => {
                let members = self.lanes(args[0]);
                let vote = self.lanes(args[1]);
                let votes = self.b.and(vote, self.mask);
                let bits = self.mask_bits(votes);
                self.b.and(bits, members)
            }
            Collective::Shuffle(_) => {
                let value = self.lanes(args[1]);
                let source = self.lanes(args[2]);
                // A lane that takes no part gives 0, as in the emulator.
                let offered = self.b.select(self.mask, value, 0);
                let source = self.b.and(source, 31);
                if !self.b[source].vector || !self.b[offered].vector {
                    return self.lane_of(offered, source);
                }
                self.b.node(Op::Vector(VectorOp::Permute), Ty::I32, true, &[offered, source])
            }
            Collective::Reduce(op, ty) if self.shapes.is_uniform(args[0]) => {
                self.reduce(op, ty, args[1], self.mask)
            }
            Collective::Reduce(op, ty) => self.reduce_groups(op, ty, args),
            Collective::MatchAny(_) | Collective::MatchAll(_) => {
                let members = self.lanes(args[0]);
                let active = self.mask_bits(self.mask);
                let group = self.b.and(members, active);
                let peers = self.peers(args[1], group);
                if matches!(op, Collective::MatchAny(_)) {
                    return peers;
                }
                let all_agree = self.b.equal(peers, group);
                self.b.select(all_agree, group, 0)
            }
            Collective::VoteAll | Collective::VoteAny | Collective::VoteUniform => {
                unreachable!("the front end turns votes into ballots")
            }
        }
    }

    /// Emits, for each lane, those of its group that have the same value. It takes a ballot for each
    /// bit in which any two values differ.
    fn peers(&mut self, value: Value, group: Value) -> Value {
        let value = self.lanes(value);
        let value = self.b.unsplat(value);
        if !self.b[value].vector {
            return group;
        }
        let peers = self.b.variable(Ty::I32, true);
        self.b.set(peers, group);
        let words = match self.b[value].ty {
            Ty::I64 => {
                [Lanewise::Low, Lanewise::High].map(|half| self.b.lanewise(half, &[value])).to_vec()
            }
            _ => vec![value],
        };
        for word in words {
            let differing = self.differing_bits(word);
            self.while_any(differing, |this, bits| {
                let index = this.b.lanewise(Lanewise::TrailingZeros, &[bits]);
                let distance = this.b.xor(index, 31);
                let on_top = this.b.shl(word, distance);
                let is_set = this.b.less(on_top, 0);
                let set = this.mask_bits(is_set);
                let own = this.b.shr_signed(on_top, 31);
                let others = this.b.xor(own, set);
                let same = this.b.not(others);
                let earlier = this.b.get(peers);
                let later = this.b.and(earlier, same);
                this.b.set(peers, later);
                let below = this.b.sub(bits, 1);
                this.b.and(bits, below)
            });
        }
        self.b.get(peers)
    }

    /// Emits the bits in which the words of any two active lanes differ.
    fn differing_bits(&mut self, word: Value) -> Value {
        let first = match self.b.constant(self.mask) {
            Some(_) => self.b.across(VectorOp::FirstLane, word),
            None => {
                let [lane, _] = self.active_range();
                self.lane_of(word, lane)
            }
        };
        let differences = self.b.xor(word, first);
        let differences = self.b.select(self.mask, differences, 0);
        let differences = self.b.splat(differences);
        // Scalar loads of two lanes each take less than permutations across several registers.
        let row = self.post(differences);
        let mut pairs = self.b.int(Ty::I64, 0);
        for pair in 0..WARP_LANES / 2 {
            let pair = self.b.int(Ty::I32, pair.into());
            let (pointer, layout) = self.cell(row, Ty::I64, pair);
            let pair = self.read(Ty::I64, pointer, layout);
            pairs = self.b.or(pairs, pair);
        }
        let [low, high] =
            [Lanewise::Low, Lanewise::High].map(|half| self.b.lanewise(half, &[pairs]));
        self.b.or(low, high)
    }

    /// Emits a loop that runs while a scalar has bits. `body` takes them, and gives those that remain.
    fn while_any(&mut self, bits: Value, body: impl FnOnce(&mut Self, Value) -> Value) {
        let remaining = self.b.variable(Ty::I32, false);
        let [header, after] = [(); 2].map(|()| self.b.new_block());
        self.b.set(remaining, bits);
        let any = self.b.non_zero(bits);
        self.b.require(any, after);
        self.b.enter(header);
        let bits = self.b.get(remaining);
        let rest = body(self, bits);
        self.b.set(remaining, rest);
        let any = self.b.non_zero(rest);
        self.b.terminate(Terminator::Branch(any, [header, after]));
        self.b.block = after;
    }

    /// Reduces the lanes of each member mask in turn.
    fn reduce_groups(&mut self, op: AtomicOp, ty: Type, args: &[Value]) -> Value {
        let members = self.lanes(args[0]);
        let results = self.b.variable(Ty::I32, true);
        let zero = self.b.int(Ty::I32, 0);
        self.b.set(results, zero);
        let active = self.mask_bits(self.mask);
        self.while_any(active, |this, lanes| {
            let lane = this.b.lanewise(Lanewise::TrailingZeros, &[lanes]);
            let mask = this.lane_of(members, lane);
            let same = this.b.equal(members, mask);
            let group = this.b.and(same, this.mask);
            let total = this.reduce(op, ty, args[1], group);
            let earlier = this.b.get(results);
            let later = this.b.select(group, total, earlier);
            this.b.set(results, later);
            let done = this.mask_bits(group);
            this.b.xor(lanes, done)
        });
        self.b.get(results)
    }

    /// Reduces the lanes of a mask with a butterfly of five steps.
    fn reduce(&mut self, op: AtomicOp, ty: Type, value: Value, mask: Value) -> Value {
        let smallest = if ty.is_signed() { i32::MIN.into() } else { 0 };
        let identity = match op {
            AtomicOp::Min => !smallest,
            AtomicOp::Max => smallest,
            AtomicOp::And => -1,
            _ => 0,
        };
        let value = self.lanes(value);
        let zero = self.b.int(Ty::I32, 0);
        let mut partial = self.b.select(mask, value, identity);
        let lane = self.spread(zero, 1);
        for distance in [16, 8, 4, 2, 1] {
            let args = [self.b.splat(partial), self.b.xor(lane, distance)];
            let other = self.b.node(Op::Vector(VectorOp::Permute), Ty::I32, true, &args);
            partial = apply(&mut self.b, op, ty, partial, [other; 2], false);
        }
        self.b.across(VectorOp::FirstLane, partial)
    }

    /// Emits a test that no lane's member mask names a live lane that is elsewhere.
    pub(super) fn members_present(&mut self, members: Value) -> Value {
        let live = self.b.field(Ty::I32, offset_of!(Context, live_lanes));
        let here = self.mask_bits(self.mask);
        let away = self.b.xor(live, here);
        let members = self.lanes(members);
        let missing = self.b.and(members, away);
        let lacks = self.b.non_zero(missing);
        let lacks = if self.b[lacks].vector { self.b.and(lacks, self.mask) } else { lacks };
        let any = self.b.across(VectorOp::Any, lacks);
        self.b.not(any)
    }

    /// Emits a test that no lane of the warp is suspended.
    pub(super) fn warp_together(&mut self) -> Value {
        let slots = self.slot_base(Slot::STATUS.home);
        let status =
            self.read(Ty::I32, slots, Layout::scalar(Ty::I32, Slot::STATUS.offset as usize));
        self.b.non_zero(status)
    }
}
