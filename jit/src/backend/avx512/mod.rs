//! The AVX-512 back end. A vector has 16 or 32 lanes, in pieces of one register; a mask piece has 16 lanes.
//!
//! ```text
//! lower ─► allocate ─► emit
//! ```

mod allocate;
mod assembler;
mod convert;
mod emit;
mod gateway;
mod grouped;
mod indexed;
mod inst;
mod lower;
mod masks;
mod memory;
mod operands;
mod scalar;
mod short;
mod vector;

use std::sync::LazyLock;

use regalloc2::Algorithm;

use self::assembler::Failure;
use self::gateway::Gateway;
use super::disassembly::Disassembly;
use super::{Code, needs_hasty_allocation};
use crate::ir::Function;
use crate::journal::Journal;

/// The 32-bit lanes in a register.
pub const REGISTER_LANES: u32 = 16;

pub fn is_supported() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512cd")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
}

static GATEWAY: LazyLock<Result<Gateway, String>> = LazyLock::new(|| match is_supported() {
    true => Gateway::new().map_err(|Failure(message)| message),
    false => Err("the processor lacks AVX-512".into()),
});

pub fn compile(function: &Function, lanes: u32, journal: Journal) -> Result<Code, String> {
    let gateway = GATEWAY.as_ref().map_err(Clone::clone)?;
    let pass = journal.start("avx512");
    let mut listing = lower::lower(function, lanes as usize, gateway);
    allocate::remove_unused(&mut listing);
    let numbered = allocate::Numbered::new(&listing);
    let huge = needs_hasty_allocation(numbered.insts.len(), &pass);
    let output = numbered.allocate(if huge { Algorithm::Fastalloc } else { Algorithm::Ion })?;
    pass.end(&listing);

    let pass = journal.start("assemble");
    let emitted = emit::emit(&numbered, &output).map_err(|Failure(message)| message)?;
    let code = &emitted.memory[emitted.entry..];
    let origins = emitted.origins.iter().map(|&(at, origin)| (at - emitted.entry, origin));
    pass.end(&Disassembly { code, origins: origins.collect(), journal });
    Ok(Code::new(code.as_ptr() as usize, code.len(), emitted.frame_bytes, emitted.memory))
}
