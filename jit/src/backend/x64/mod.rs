//! The native x86-64 back end. This module has the machine instructions, the lowering loop, scalar
//! code, register allocation and encoding; [`avx512`] selects the vector instructions.
//!
//! ```text
//! lower ─► regalloc ─► emit
//! ```

mod assembler;
pub mod avx512;
mod emit;
mod gateway;
mod inst;
mod lower;
mod regalloc;
mod scalar;

use regalloc2::Algorithm;

use super::disassembly::Disassembly;
use super::{CompileError, MachineCode, needs_fast_allocator};
use crate::ir::Function;
use crate::pass_log::PassLog;

pub fn compile(
    function: &Function,
    lanes: u32,
    pass_log: PassLog,
) -> Result<MachineCode, CompileError> {
    if !avx512::is_supported() {
        return Err(CompileError::NoAvx512);
    }
    let pass = pass_log.start("avx512");
    let mut listing = lower::lower(function, lanes as usize);
    regalloc::remove_unused(&mut listing);
    let numbered = regalloc::Numbered::new(&listing);
    let huge = needs_fast_allocator(numbered.insts.len(), &pass);
    let output = numbered.allocate(if huge { Algorithm::Fastalloc } else { Algorithm::Ion })?;
    pass.end(&listing);

    let pass = pass_log.start("assemble");
    let emitted = emit::emit(&numbered, &output)?;
    let code = &emitted.code.bytes[emitted.code.entry..emitted.end];
    let origins = emitted.origins.iter().map(|&(at, origin)| (at - emitted.code.entry, origin));
    pass.end(&Disassembly { code, origins: origins.collect(), pass_log });
    Ok(emitted.code)
}
