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

use std::sync::LazyLock;

use regalloc2::Algorithm;

use self::gateway::Gateway;
use super::disassembly::Disassembly;
use super::{Code, CompileError, needs_fast_allocator};
use crate::ir::Function;
use crate::pass_log::PassLog;

static GATEWAY: LazyLock<Result<Gateway, CompileError>> =
    LazyLock::new(|| match avx512::is_supported() {
        true => Gateway::new(),
        false => Err(CompileError::NoAvx512),
    });

pub fn compile(function: &Function, lanes: u32, pass_log: PassLog) -> Result<Code, CompileError> {
    let gateway = GATEWAY.as_ref()?;
    let pass = pass_log.start("avx512");
    let mut listing = lower::lower(function, lanes as usize, gateway);
    regalloc::remove_unused(&mut listing);
    let numbered = regalloc::Numbered::new(&listing);
    let huge = needs_fast_allocator(numbered.insts.len(), &pass);
    let output = numbered.allocate(if huge { Algorithm::Fastalloc } else { Algorithm::Ion })?;
    pass.end(&listing);

    let pass = pass_log.start("assemble");
    let emitted = emit::emit(&numbered, &output)?;
    let code = &emitted.memory[emitted.entry..];
    let origins = emitted.origins.iter().map(|&(at, origin)| (at - emitted.entry, origin));
    pass.end(&Disassembly { code, origins: origins.collect(), pass_log });
    Ok(Code::new(code.as_ptr() as usize, code.len(), emitted.frame_bytes, emitted.memory))
}
