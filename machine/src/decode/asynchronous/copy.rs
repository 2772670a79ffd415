//! Decodes `cp.async`, `st.async` and `red.async` to ordinary accesses, so that they become vector
//! code.

use ptx_parser::isa::Role;
use ptx_parser::{self as ptx, Modifier as M, Opcode};
use smallvec::SmallVec;

use crate::asynchronous::AsyncOp;
use crate::asynchronous::mbarrier::Update;
use crate::compute::{Comparison, IntegerOp, Type};
use crate::decode::error::Refusal;
use crate::decode::function::{Decoded, Decoder};
use crate::decode::memory::CACHE_HINTS;
use crate::decode::operand::NOT;
use crate::program::{Access, AsyncRole, Operand, Operation, Order, Scope, Service};
use crate::space::Space;

impl Decoder<'_> {
    pub(super) fn copy_async(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::Shared, M::SharedCta, M::Global]);
        self.accept(&CACHE_HINTS);
        let size = instruction.constant(Role::Size).ok_or(Refusal::UnsupportedForm)? as u64;
        let ty = if size == 4 { Type::U32 } else { Type::U64 };
        let to = Access { ty, ..self.word_access(&instruction.operands[0], Space::Shared)? };
        let from = Access { ty, ..self.word_access(&instruction.operands[1], Space::Global)? };
        let words: SmallVec<_> = (0..size.div_ceil(8)).map(|_| self.zeroed(ty.width())).collect();
        let load = Operation::Load { access: from, results: words.clone() };

        match (
            self.source_for(instruction, Role::SourceSize)?,
            self.source_for(instruction, Role::Ignore)?,
        ) {
            (_, Some(ignore)) => {
                let wanted = self.value(NOT, &[ignore]);
                self.push_if(wanted, load);
            }
            (None, _) => self.push(load),
            (Some(Operand::Immediate(given)), _) if given >= size => self.push(load),
            (Some(given), _) => {
                let whole =
                    self.compare_values(Comparison::Ge, Type::U32, given, Operand::Immediate(size));
                self.push_if(whole, load);
                let less_one =
                    self.integer_value(IntegerOp::Sub, Type::U32, given, Operand::Immediate(1));
                let part = self.compare_values(
                    Comparison::Lt,
                    Type::U32,
                    less_one,
                    Operand::Immediate(size - 1),
                );
                let service = Service::Async(AsyncOp::ReadPart(size as u8));
                let arguments = vec![self.generic_address(from), given];
                self.push_if(part, Operation::weak_service(service, arguments, words.to_vec()));
            }
        }
        self.only(Operation::Store {
            access: Access { role: AsyncRole::CopyStore, ..to },
            values: words.into_iter().map(Operand::Register).collect(),
        })
    }

    pub(super) fn store_async(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let mnemonic = &instruction.mnemonic;
        let space = self.only_space();
        let role = if self.take(M::CompleteTx) { AsyncRole::RemoteStore } else { AsyncRole::None };
        let barrier = instruction
            .position(Role::Barrier)
            .map(|_| self.generic_for(instruction, Role::Barrier, space));
        if mnemonic.opcode() == Opcode::StAsync {
            self.store(instruction, role)
        } else {
            self.atomic(instruction, role)
        }?;
        let Some(barrier) = barrier.transpose()? else { return Ok(()) };
        let bytes =
            Operand::Immediate(u64::from(mnemonic.types[0].bytes()) * mnemonic.lanes() as u64);
        self.only(Operation::Service {
            service: Service::Async(AsyncOp::Barrier(Update::CompleteBytes)),
            arguments: vec![barrier, bytes],
            results: Vec::new(),
            order: Order::Relaxed,
            scope: Scope::Cluster,
        })
    }
}
