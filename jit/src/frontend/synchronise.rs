//! Barriers and warp collectives.

use ptxrun_machine::compute::Width;
use ptxrun_machine::program::{BarrierOp, Collective, Operand, Register, ShuffleMode};

use super::{Activation, Translator};
use crate::ir::{Args, Op, Slot, ThreadOp, Ty, Value, Wait};

const BARRIERS: u64 = 16;

impl Translator<'_> {
    pub(super) fn barrier(
        &mut self,
        at: &Activation,
        op: BarrierOp,
        id: Operand,
        threads: Option<Operand>,
        vote: Operand,
        result: Option<Register>,
    ) {
        let location = at.location;
        if let (BarrierOp::Sync, Operand::Immediate(id @ ..BARRIERS), None) = (op, id, threads) {
            return self.b.suspend(Wait::Block(id as u32, location), &[]);
        }
        if op == BarrierOp::Warpgroup {
            return self.b.suspend(Wait::Warpgroup(location), &[]);
        }
        let vote = self.operand(at, vote, Width::Pred);
        let [id, count] = [id, threads.unwrap_or(Operand::Immediate(0))]
            .map(|word| self.operand(at, word, Width::B32));
        let words = [id, count, self.b.number(Ty::I32, vote)];
        self.b.suspend(Wait::Barrier { op, counted: threads.is_some(), location }, &words);
        if let Some(result) = result {
            let outcome = self.b.restore(Slot::message(0), Ty::I32);
            self.write(at, result, outcome);
        }
    }

    /// Translates a collective, and returns its result and its predicate. Every vote becomes
    /// ballots, and every shuffle one by index.
    pub(super) fn collective(
        &mut self,
        at: &Activation,
        op: Collective,
        members: Operand,
        [a, b, c]: [Operand; 3],
    ) -> (Value, Value) {
        let members = self.operand(at, members, Width::B32);
        let location = at.location;
        let primitive = |this: &mut Self, op: Collective, operands: &[Value]| {
            let args: Args = std::iter::once(members).chain(operands.iter().copied()).collect();
            let result =
                this.b.node(Op::Thread(ThreadOp::Collective(op, location)), Ty::I32, false, &args);
            (result, this.b.non_zero(result))
        };
        match op {
            Collective::Sync => primitive(self, op, &[]),
            Collective::Shuffle(mode) => {
                let [value, b, c] = [a, b, c].map(|operand| self.operand(at, operand, Width::B32));
                let (source, in_range) = self.shuffle_source(mode, b, c);
                (
                    primitive(self, Collective::Shuffle(ShuffleMode::Index), &[value, source]).0,
                    in_range,
                )
            }
            Collective::Ballot | Collective::VoteAny => {
                let vote = self.operand(at, a, Width::Pred);
                primitive(self, Collective::Ballot, &[vote])
            }
            Collective::VoteAll | Collective::VoteUniform => {
                let vote = self.operand(at, a, Width::Pred);
                let opposite = self.b.not(vote);
                let (result, mut dissent) = primitive(self, Collective::Ballot, &[opposite]);
                if op == Collective::VoteUniform {
                    let (_, assent) = primitive(self, Collective::Ballot, &[vote]);
                    dissent = self.b.and(dissent, assent);
                }
                (result, self.b.not(dissent))
            }
            Collective::MatchAny(width) | Collective::MatchAll(width) => {
                let value = self.operand(at, a, width);
                primitive(self, op, &[value])
            }
            Collective::Reduce(..) => {
                let value = self.operand(at, a, Width::B32);
                primitive(self, op, &[value])
            }
        }
    }

    /// Emits [`ShuffleMode::source`], which folds to a fixed pattern for constant operands.
    fn shuffle_source(
        &mut self,
        mode: ShuffleMode,
        distance: Value,
        packed: Value,
    ) -> (Value, Value) {
        let lane = self.lane();
        let b = &mut self.b;
        let distance = b.and(distance, 31);
        let clamp = b.and(packed, 31);
        let segment = b.shr(packed, 8);
        let segment = b.and(segment, 31);
        let first = b.and(lane, segment);
        let within = b.not(segment);
        let in_segment = |b: &mut crate::ir::Builder, position: Value| {
            let position = b.and(position, within);
            b.or(first, position)
        };
        let limit = in_segment(b, clamp);
        let source = match mode {
            ShuffleMode::Up => b.sub(lane, distance),
            ShuffleMode::Down => b.add(lane, distance),
            ShuffleMode::Butterfly => b.xor(lane, distance),
            ShuffleMode::Index => in_segment(b, distance),
        };
        let outside =
            if mode == ShuffleMode::Up { b.less(source, limit) } else { b.less(limit, source) };
        (b.select(outside, lane, source), b.not(outside))
    }
}
