//! Back ends turn vector IR into machine code. Only they know how wide a register is.

mod code;
mod cranelift;
mod disassembly;
mod error;
mod groups;
mod legalise;
mod perf_map;
mod values;
mod x64;

use ptxrun_machine::compute::Compute;

pub use self::code::{Code, MachineCode};
pub use self::error::CompileError;
use self::x64::avx512::shortcuts;
pub use self::x64::{Isa, Target};
use crate::ir::{Builder, Function, Legalise, Value};
use crate::pass_log::PassLog;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Backend {
    Cranelift,
    X64(Target),
}

impl Backend {
    /// Returns the fastest back end that this processor can run.
    pub fn best() -> Self {
        [Isa::Avx512, Isa::Avx2]
            .into_iter()
            .find_map(Target::host)
            .map_or(Self::Cranelift, Self::X64)
    }

    pub fn name(self) -> &'static str {
        self.isa().map_or("cranelift", Isa::name)
    }

    fn isa(self) -> Option<Isa> {
        match self {
            Self::Cranelift => None,
            Self::X64(target) => Some(target.isa),
        }
    }

    /// Chooses the back end for one function. Ours holds even a scalar float in a whole register,
    /// and those of AVX-512 slow many processors down, so scalar code takes AVX2 if it can.
    pub(crate) fn for_code(self, function: &Function, lanes: u32) -> Self {
        match self {
            Self::X64(target) if lanes == 1 && !shortcuts::are_taken_in(function) => {
                Self::X64(Target { isa: Isa::Avx2, ..target })
            }
            _ => self,
        }
    }

    /// Returns the number of 32-bit lanes in a register.
    pub(crate) fn register_lanes(self) -> u32 {
        self.isa().map_or(cranelift::REGISTER_LANES, |isa| isa.words() as u32)
    }

    pub(crate) fn registers(self) -> u32 {
        self.isa().map_or(16, |isa| isa.registers() as u32)
    }

    /// Returns how many registers one vector may take without much spilling. `kept` vectors are
    /// live across loop iterations, and `at_once` within a block.
    pub(crate) fn pieces_for(self, kept: u32, at_once: u32) -> u32 {
        match (self.isa(), kept, at_once) {
            // Loads and stores of spills cost less than the latency that narrow vectors expose.
            (None, 0..=10, 0..=5) | (Some(Isa::Avx2), 0..=32, 0..=9) => 4,
            (None, 0..=16, 0..=15)
            | (Some(Isa::Avx2), ..)
            | (Some(Isa::Avx512), 0..=14, 0..=24) => 2,
            _ => 1,
        }
    }

    /// Whether a store under a mask costs no more than one of all lanes.
    pub(crate) fn has_masked_stores(self) -> bool {
        self.isa() == Some(Isa::Avx512)
    }

    /// Whether a vector may be read and written a row of the block at a time.
    pub(crate) fn has_partial_accesses(self) -> bool {
        self != Self::Cranelift
    }

    /// Returns the size of the largest table that is faster to permute than to gather from.
    pub(crate) fn table_words(self) -> u32 {
        self.isa().map_or(0, |isa| 2 * isa.words() as u32)
    }

    pub(crate) fn has_prefetch(self) -> bool {
        self != Self::Cranelift
    }

    /// Builds an operation, if this back end has a better way than the common one.
    pub(crate) fn shortcut(self, b: &mut Builder, op: Compute, args: &[Value]) -> Option<Value> {
        (self.isa() == Some(Isa::Avx512)).then(|| shortcuts::for_avx512(b, op, args))?
    }

    pub(crate) fn legalise(self) -> Legalise {
        match self.isa() {
            None => legalise::for_cranelift,
            Some(Isa::Avx2) => legalise::for_avx2,
            Some(Isa::Avx512) => legalise::for_avx512,
        }
    }

    pub(crate) fn compile(
        self,
        function: &Function,
        lanes: u32,
        pass_log: PassLog,
    ) -> Result<MachineCode, CompileError> {
        pass_log.start("select-back-end").end_with(function);
        match self {
            Self::Cranelift => cranelift::compile(function, lanes, pass_log),
            Self::X64(target) => x64::compile(function, lanes, target, pass_log),
        }
    }
}
