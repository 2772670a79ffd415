//! Machine code, as a plain value and in executable memory.

use memmap2::MmapMut;

use super::CompileError;
use crate::abi::{Context, Entry};

/// A thread that runs kernels has room for a frame of this size, so such code is called with no
/// test.
const MAX_UNTESTED_FRAME_BYTES: usize = 64 << 10;
/// The stack that the host may need to serve a request.
const REQUEST_STACK_BYTES: usize = 1 << 20;

/// One function with its constants. It runs at any address that starts a page.
pub struct MachineCode {
    pub bytes: Vec<u8>,
    /// The offset of the first instruction.
    pub entry: usize,
    pub frame_bytes: usize,
}

/// One function in executable memory.
pub struct Code {
    pub(super) entry: usize,
    pub(super) bytes: usize,
    frame_bytes: usize,
    _memory: Box<dyn Send + Sync>,
}

impl Code {
    pub fn load(code: &MachineCode) -> Result<Self, CompileError> {
        let mapped = MmapMut::map_anon(code.bytes.len()).and_then(|mut memory| {
            memory.copy_from_slice(&code.bytes);
            memory.make_exec()
        });
        let memory = mapped.map_err(CompileError::Mapping)?;
        let function = &memory[code.entry..];
        Ok(Self::new(function.as_ptr() as usize, function.len(), code.frame_bytes, memory))
    }

    pub(super) fn new(
        entry: usize,
        bytes: usize,
        frame_bytes: usize,
        memory: impl Send + Sync + 'static,
    ) -> Self {
        Self { entry, bytes, frame_bytes, _memory: Box::new(memory) }
    }

    /// Calls the function.
    ///
    /// # Safety
    ///
    /// Every pointer in the context must be valid for what the function's plan says that it uses.
    pub unsafe fn run(&self, context: *mut Context) {
        // SAFETY: each back end gives a function this signature, and the caller vouches for the
        // context.
        let call = || unsafe { std::mem::transmute::<usize, Entry>(self.entry)(context) };
        if self.frame_bytes <= MAX_UNTESTED_FRAME_BYTES {
            return call();
        }
        let needed = self.frame_bytes + REQUEST_STACK_BYTES;
        stacker::maybe_grow(needed, needed, call)
    }
}
