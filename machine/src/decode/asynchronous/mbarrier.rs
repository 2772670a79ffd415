//! The `mbarrier` instructions.

use ptx_parser::isa::Role;
use ptx_parser::{self as ptx, Modifier as M, Opcode};
use smallvec::smallvec;

use crate::asynchronous::AsyncOp;
use crate::asynchronous::mbarrier::{Layout, MARK_MASK, MAX_COUNT, PHASE_BIT, Update};
use crate::compute::{Comparison, Compute, IntegerOp, Type, Width};
use crate::decode::error::Refusal;
use crate::decode::function::{Decoded, Decoder};
use crate::program::{Access, AsyncRole, Marker, Operand, Operation, Order, Scope, Service};

impl Decoder<'_> {
    pub(super) fn update_barrier(
        &mut self,
        instruction: &ptx::Instruction,
        update: Update,
        default: Order,
    ) -> Decoded {
        self.call_on_barrier(instruction, AsyncOp::Barrier(update), default)
    }

    fn call_on_barrier(
        &mut self,
        instruction: &ptx::Instruction,
        op: AsyncOp,
        default: Order,
    ) -> Decoded {
        let order = self.order_or(default);
        let scope = self.scope_or(Scope::Block);
        let space = self.only_space();
        let barrier = self.generic_for(instruction, Role::Barrier, space)?;
        let count = self.sources(instruction)?.pop().unwrap_or(Operand::Immediate(1));
        let state = self.optional_destination(instruction.operand(Role::D));
        self.only(Operation::Service {
            service: Service::Async(op),
            arguments: vec![barrier, count],
            results: Vec::from_iter(state),
            order,
            scope,
        })
    }

    pub(super) fn arrive(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let update = Update::Arrive {
            drops: instruction.mnemonic.opcode() == Opcode::MbarrierArriveDrop,
            expects: self.take(M::ExpectTx),
            may_complete: !self.take(M::NoComplete),
        };
        self.update_barrier(instruction, update, Order::Release)
    }

    pub(super) fn arrive_after_copies(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let update = if self.take(M::NoInc) {
            Update::Arrive { drops: false, expects: false, may_complete: true }
        } else {
            Update::Track
        };
        self.call_on_barrier(instruction, AsyncOp::ArriveAfterCopies(update), Order::Relaxed)
    }

    /// Decodes to an ordered load, so that a loop around it counts as polling. `try_wait` gives up
    /// at once.
    pub(super) fn test_phase(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let order = self.order_or(Order::Acquire);
        // Only a barrier's own block can test it, so the scope adds nothing.
        self.accept(&[M::Cta, M::Cluster]);
        let awaited = if self.take(M::Parity) {
            let parity = self.required_source(instruction, Role::Parity)?;
            let parity = self.resized(parity, Type::U32, Width::B64);
            self.integer_value(
                IntegerOp::Shl,
                Type::U64,
                parity,
                Operand::Immediate(PHASE_BIT.into()),
            )
        } else {
            self.required_source(instruction, Role::State)?
        };
        let state = self.load_barrier(instruction, Order::Acquire, AsyncRole::PhaseLoad)?;
        let difference = self.integer_value(IntegerOp::Xor, Type::U64, state, awaited);
        self.push_unguarded(Operation::Mark(Marker::PhaseTest { difference, order }));
        let top_bit_is_set =
            Compute::Compare { comparison: Comparison::Lt, ty: Type::S64, flush: false };
        let predicates = instruction.operands[0].elements();
        self.write(&predicates[0], top_bit_is_set, &[difference, Operand::Immediate(0)])?;
        // Nothing reports to a barrier, so its conditional phase is its primary one.
        self.accept(&[M::PrimaryPhase, M::ConditionalPhase]);
        for (report, width) in
            [(predicates.get(1), Width::Pred), (instruction.operand(Role::D), Width::B8)]
        {
            report.map_or(Ok(()), |report| {
                self.write(report, Compute::Move(width), &[Operand::Immediate(0)])
            })?;
        }
        Ok(())
    }

    fn load_barrier(
        &mut self,
        instruction: &ptx::Instruction,
        order: Order,
        role: AsyncRole,
    ) -> Decoded<Operand> {
        let space = self.only_space();
        let state = self.zeroed(Width::B64);
        let barrier = instruction.operand(Role::Barrier).ok_or(Refusal::UnsupportedForm)?;
        let access = Access { order, role, ..self.word_access(barrier, space)? };
        self.push(Operation::Load { access, results: smallvec![state] });
        Ok(Operand::Register(state))
    }

    pub(super) fn barrier_layout(&mut self) -> Layout {
        self.take_one(&[(M::LayoutV0, Layout::V0), (M::LayoutV1, Layout::V1)]).unwrap_or(Layout::V0)
    }

    pub(super) fn check_layout(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let state = self.load_barrier(instruction, Order::Relaxed, AsyncRole::None)?;
        let mark =
            self.integer_value(IntegerOp::And, Type::U64, state, Operand::Immediate(MARK_MASK));
        let wanted = Operand::Immediate(self.barrier_layout().mark());
        let equal = Compute::Compare { comparison: Comparison::Eq, ty: Type::U64, flush: false };
        self.write(&instruction.operands[0], equal, &[mark, wanted])
    }

    pub(super) fn pending_count(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::LayoutV0]);
        let state = self.required_source(instruction, Role::State)?;
        let operands =
            [self.resized(state, Type::U64, Width::B32), Operand::Immediate(MAX_COUNT as u64)];
        self.write(&instruction.operands[0], Compute::Integer(IntegerOp::And, Type::U32), &operands)
    }
}
