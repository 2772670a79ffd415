//! The code through which generated functions call the host.

use std::mem::offset_of;

use iced_x86::{Code, Instruction, MemoryOperand, Register};

use super::assembler::{Assembled, Assembler, on_stack};
use super::inst::{caller_saved, frame, members};
use crate::abi::Context;

/// Emits a thunk that calls the host. It takes the request from its caller's frame, and clears the
/// zero flag if the host has reported a fault. If it keeps every register, a slow path costs the
/// fast one no spills.
pub fn thunk(a: &mut Assembler, keeps_registers: bool) -> Assembled {
    let saved = members(caller_saved(a.isa)).filter(|_| keeps_registers);
    let saved: Vec<_> = (0..).step_by(64).zip(saved).collect();
    // With the return address, this keeps the stack aligned to a vector.
    let own_bytes = 64 * saved.len() as i32 + 56;
    let argument = |offset: i32| on_stack(own_bytes + 8 + offset);
    a.move_stack_pointer(-own_bytes)?;
    saved.iter().try_for_each(|&(offset, register)| a.store(offset, register))?;
    a.put(Instruction::with(Code::VEX_Vzeroupper))?;
    a.put(Instruction::with2(Code::Mov_r64_rm64, Register::RDI, argument(frame::CONTEXT))?)?;
    a.put(Instruction::with2(Code::Mov_r32_rm32, Register::ESI, argument(frame::REQUEST))?)?;
    a.put(Instruction::with2(Code::Mov_r32_rm32, Register::EDX, argument(frame::FIRST_THREAD))?)?;
    let serve = MemoryOperand::with_base_displ(Register::RDI, offset_of!(Context, serve) as i64);
    a.put(Instruction::with1(Code::Call_rm64, serve)?)?;
    a.put(Instruction::with2(Code::Mov_r64_rm64, Register::RAX, argument(frame::CONTEXT))?)?;
    let faulted =
        MemoryOperand::with_base_displ(Register::RAX, offset_of!(Context, faulted) as i64);
    a.put(Instruction::with2(Code::Cmp_rm32_imm8, faulted, 0)?)?;
    saved.iter().try_for_each(|&(offset, register)| a.load(register, offset))?;
    a.move_stack_pointer(own_bytes)?;
    a.put(Instruction::with(Code::Retnq))
}
