//! Machine code, as a plain value and in executable memory.

use memmap2::{Mmap, MmapMut};
use serde::{Deserialize, Serialize};

use super::{CompileError, perf_map};
use crate::abi::{Context, Entry};

/// A thread that runs kernels has room for a frame of this size, so such code is called with no
/// test.
const MAX_UNTESTED_FRAME_BYTES: usize = 64 << 10;
/// The stack that the host may need to serve a request.
const REQUEST_STACK_BYTES: usize = 1 << 20;

/// One function with its constants. It runs at any address that starts a page.
#[derive(Serialize, Deserialize)]
pub struct MachineCode {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The offset of the first instruction.
    pub entry: usize,
    pub frame_bytes: usize,
    /// The offsets of eight bytes that loading fills with a function's address.
    pub imports: Vec<(usize, Import)>,
}

/// A function that code calls in place of an instruction which the processor lacks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Import {
    FmaF32,
    FmaF64,
}

impl Import {
    fn address(self) -> usize {
        extern "sysv64" fn fma_f32(a: f32, b: f32, c: f32) -> f32 {
            a.mul_add(b, c)
        }
        extern "sysv64" fn fma_f64(a: f64, b: f64, c: f64) -> f64 {
            a.mul_add(b, c)
        }
        match self {
            Self::FmaF32 => (fma_f32 as *const ()).expose_provenance(),
            Self::FmaF64 => (fma_f64 as *const ()).expose_provenance(),
        }
    }
}

/// One function in executable memory.
pub struct Code {
    memory: Mmap,
    entry: usize,
    frame_bytes: usize,
}

impl Code {
    /// Makes the code executable. A profiler will know it by this name.
    pub fn load(code: &MachineCode, name: &str) -> Result<Self, CompileError> {
        let MachineCode { ref bytes, entry, frame_bytes, ref imports } = *code;
        let mapped = MmapMut::map_anon(bytes.len()).and_then(|mut memory| {
            memory.copy_from_slice(bytes);
            for &(offset, import) in imports {
                memory[offset..][..8].copy_from_slice(&import.address().to_le_bytes());
            }
            memory.make_exec()
        });
        let memory = mapped.map_err(CompileError::Mapping)?;
        perf_map::record(memory[entry..].as_ptr().addr(), bytes.len() - entry, name);
        Ok(Self { memory, entry, frame_bytes })
    }

    /// Calls the function.
    ///
    /// # Safety
    ///
    /// Every pointer in the context must be valid for what the function's plan says that it uses.
    #[inline(always)]
    pub unsafe fn run(&self, context: *mut Context) {
        let entry = self.memory.as_ptr().wrapping_add(self.entry);
        // SAFETY: each back end gives a function this signature, and the caller vouches for the
        // context.
        let call = || unsafe { std::mem::transmute::<*const u8, Entry>(entry)(context) };
        if self.frame_bytes <= MAX_UNTESTED_FRAME_BYTES {
            return call();
        }
        let needed = self.frame_bytes + REQUEST_STACK_BYTES;
        stacker::maybe_grow(needed, needed, call)
    }
}
