//! Decodes `clusterlaunchcontrol`.

use ptx_parser::isa::Role;
use ptx_parser::{self as ptx, Modifier as M};

use crate::asynchronous::AsyncOp;
use crate::compute::{Comparison, Compute, Type, Width};
use crate::decode::function::{Decoded, Decoder};
use crate::program::Operand;

impl Decoder<'_> {
    pub(super) fn try_cancel(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::Async, M::CompleteTx]);
        let space = self.only_space();
        let arguments = vec![
            self.generic_for(instruction, Role::Address, space)?,
            self.generic_for(instruction, Role::Barrier, space)?,
        ];
        self.call_async(AsyncOp::Cancel, arguments)
    }

    pub(super) fn query_cancel(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::V4]);
        let first = self.choose(&[
            (M::FirstBlock, 0),
            (M::FirstBlockX, 0),
            (M::FirstBlockY, 1),
            (M::FirstBlockZ, 2),
            (M::IsCanceled, 3),
        ])?;
        let halves = self.source_halves(&instruction.operands[1])?;
        for (word, result) in (first..).zip(self.elements(&instruction.operands[0])) {
            let unpack = Compute::Unpack { whole: Width::B64, part: Width::B32, index: word % 2 };
            let value = self.value(unpack, &[halves[usize::from(word / 2)]]);
            if instruction.mnemonic.has(M::IsCanceled) {
                let is_set =
                    Compute::Compare { comparison: Comparison::Ne, ty: Type::U32, flush: false };
                self.write(&result, is_set, &[value, Operand::Immediate(0)])?;
            } else {
                self.write(&result, Compute::Move(Width::B32), &[value])?;
            }
        }
        Ok(())
    }
}
