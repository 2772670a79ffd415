//! Warp collectives whose members are all present, and the tests for their presence. The vector is
//! a whole warp here.

use std::mem::offset_of;

use ptxrun_machine::compute::Type;
use ptxrun_machine::program::{AtomicOp, Collective};

use super::Vectoriser;
use super::atomic::apply;
use crate::abi::Context;
use crate::ir::{Layout, Op, Slot, Ty, Value, VectorOp};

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
                self.reduce(op, ty, args[1])
            }
            _ => self.call_collective(op, args),
        }
    }

    /// Reduces the warp with a butterfly of five steps.
    fn reduce(&mut self, op: AtomicOp, ty: Type, value: Value) -> Value {
        let smallest = if ty.is_signed() { i32::MIN.into() } else { 0 };
        let identity = match op {
            AtomicOp::Min => !smallest,
            AtomicOp::Max => smallest,
            AtomicOp::And => -1,
            _ => 0,
        };
        let value = self.lanes(value);
        let zero = self.b.int(Ty::I32, 0);
        let mut partial = self.b.select(self.mask, value, identity);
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
