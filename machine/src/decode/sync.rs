//! Barriers and warp collectives.

use ptx_parser::{self as ptx, Modifier as M, Opcode};

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::memory::ATOMIC_OPS;
use super::operand::{machine_type, width};
use crate::compute::{Comparison, Compute, IntegerOp, Type, Width};
use crate::program::{BarrierOp, Collective, Operand, Operation, Order, ShuffleMode, Special};

const UNUSED: Operand = Operand::Immediate(0);

impl Decoder<'_> {
    pub fn barrier(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::Cta, M::Red]);
        // PTX defines `bar` as `barrier.aligned`.
        let is_aligned = self.take(M::Aligned) || instruction.mnemonic.form.name == "bar";
        let op = self.choose(&[
            (M::Sync, BarrierOp::Sync),
            (M::Arrive, BarrierOp::Arrive),
            (M::Popc, BarrierOp::Count),
            (M::And, BarrierOp::All),
            (M::Or, BarrierOp::Any),
        ])?;
        let mut sources = self.sources(instruction)?;
        let mut vote = None;
        let mut result = None;
        if instruction.mnemonic.opcode() == Opcode::BarrierReduce {
            vote = sources.pop();
            result = self.optional_destination(instruction.operands.first());
        }
        let id = sources[0];
        let threads = sources.get(1).copied();
        let vote = vote.unwrap_or(UNUSED);
        let order = if op == BarrierOp::Arrive { Order::Release } else { Order::AcquireRelease };
        self.only(Operation::Barrier { op, id, threads, vote, result, order, is_aligned })
    }

    /// A barrier that has no number, thread count or result.
    pub fn bare_barrier(&mut self, op: BarrierOp, order: Order) -> Decoded {
        let is_aligned = self.take(M::Aligned);
        self.only(Operation::Barrier {
            op,
            id: UNUSED,
            threads: None,
            vote: UNUSED,
            result: None,
            order,
            is_aligned,
        })
    }

    /// Waits for every live thread of the warp.
    pub fn gather_warp(&mut self) {
        self.push_warp_sync(false);
    }

    /// Makes the lanes of a warp meet, and then arrive or wait at the cluster's barrier.
    pub fn cluster_barrier(&mut self, op: BarrierOp, default: Order) -> Decoded {
        let order = self.order_or(default);
        self.push_warp_sync(true);
        self.bare_barrier(op, order)
    }

    fn push_warp_sync(&mut self, precedes_cluster_barrier: bool) {
        let op = Collective::Sync;
        let members = Operand::Immediate(u32::MAX.into());
        self.push(Operation::Collective {
            op,
            members,
            operands: [UNUSED; 3],
            result: None,
            flag: None,
            precedes_cluster_barrier,
        });
    }

    pub fn collective(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let mnemonic = &instruction.mnemonic;
        let op = match mnemonic.opcode() {
            Opcode::Shfl => Collective::Shuffle(self.choose(&[
                (M::Up, ShuffleMode::Up),
                (M::Down, ShuffleMode::Down),
                (M::Bfly, ShuffleMode::Butterfly),
                (M::Idx, ShuffleMode::Index),
            ])?),
            Opcode::Vote => self.choose(&[
                (M::All, Collective::VoteAll),
                (M::Any, Collective::VoteAny),
                (M::Uni, Collective::VoteUniform),
                (M::Ballot, Collective::Ballot),
            ])?,
            Opcode::Match => {
                let width = width(mnemonic.types[0]);
                self.choose(&[
                    (M::Any, Collective::MatchAny(width)),
                    (M::All, Collective::MatchAll(width)),
                ])?
            }
            Opcode::Redux => {
                Collective::Reduce(self.choose(&ATOMIC_OPS)?, machine_type(mnemonic.types[0]))
            }
            _ => self.choose(&[(M::Warp, Collective::Sync)])?,
        };
        let mut sources = self.sources(instruction)?;
        let members = self.take(M::Sync).then(|| sources.pop()).flatten().unwrap_or_else(|| {
            let result = self.temporary(Width::B32);
            self.push(Operation::ActiveMask { result });
            Operand::Register(result)
        });
        let operands = [0, 1, 2].map(|at| sources.get(at).copied().unwrap_or(UNUSED));
        let results = instruction.operands[0].elements();
        let (result, flag) = match op {
            Collective::Sync => (None, None),
            Collective::VoteAll | Collective::VoteAny | Collective::VoteUniform => {
                (None, results.first())
            }
            _ => (results.first(), results.get(1)),
        };
        let result = self.optional_destination(result);
        let flag = self.optional_destination(flag);
        self.only(Operation::Collective {
            op,
            members,
            operands,
            result,
            flag,
            precedes_cluster_barrier: false,
        })
    }

    /// Decodes `elect.sync`. The leader is the lowest member that has not exited.
    pub fn elect(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::Sync]);
        let [leader_result, is_leader] = instruction.operands[0].elements() else {
            return Err(Refusal::MissingDestinationPair);
        };
        let members = self.source_at(instruction, 1)?;
        let present = self.temporary(Width::B32);
        let operands = [Operand::Immediate(1), UNUSED, UNUSED];
        self.push(Operation::Collective {
            op: Collective::Ballot,
            members,
            operands,
            result: Some(present),
            flag: None,
            precedes_cluster_barrier: false,
        });
        let reversed =
            self.value(Compute::Integer(IntegerOp::Brev, Type::U32), &[Operand::Register(present)]);
        let leader = self.value(Compute::Integer(IntegerOp::Clz, Type::U32), &[reversed]);
        let lane = self.read_special(Special::Lane);
        self.write(leader_result, Compute::Move(Width::B32), &[leader])?;
        self.write(
            is_leader,
            Compute::Compare { comparison: Comparison::Eq, ty: Type::U32, flush: false },
            &[lane, leader],
        )
    }

    pub fn active_mask(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let result = self.destination(&instruction.operands[0], Width::B32)?;
        self.only(Operation::ActiveMask { result })
    }
}
