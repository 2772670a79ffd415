//! The native x86-64 back end, for AVX2 and AVX-512. `select` chooses the instructions for both,
//! and `avx2` and `avx512` have what is each one's own.
//!
//! ```text
//! lower ─► tile ─► allocate ─► emit
//! ```

mod allocate;
mod assembler;
mod avx2;
pub mod avx512;
mod emit;
mod gateway;
mod inst;
mod lower;
mod order;

mod select;
mod target;
mod tile;

pub use self::target::{Isa, Target};
use super::disassembly::Disassembly;
use super::{CompileError, MachineCode};
use crate::ir::Function;
use crate::pass_log::PassLog;

pub fn compile(
    function: &Function,
    lanes: u32,
    target: Target,
    pass_log: PassLog,
) -> Result<MachineCode, CompileError> {
    let pass = pass_log.start(target.isa.name());
    let mut listing = lower::lower(function, lanes as usize, target);
    allocate::remove_unused(&mut listing);
    if tile::tile_products(&mut listing) {
        allocate::remove_unused(&mut listing);
    }
    let allocation = allocate::allocate(&listing);
    pass.end(&allocate::Allocated { listing: &listing, allocation: &allocation });

    let pass = pass_log.start("assemble");
    let emitted = emit::emit(&listing, &allocation)?;
    let code = &emitted.code.bytes[emitted.code.entry..emitted.end];
    let origins = emitted.origins.iter().map(|&(at, origin)| (at - emitted.code.entry, origin));
    pass.end(&Disassembly { code, origins: origins.collect(), pass_log });
    Ok(emitted.code)
}
