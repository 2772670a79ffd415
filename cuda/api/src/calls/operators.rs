//! What PyTorch's adapter needs in order to run a built-in operator as CPU code on device memory.
//! `ptxrun/python/ptxrun_adapters/pytorch/library.py` is the only caller.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ptxrun_runtime::{Borrow, Error, FaultKind, HostKernel, Strided, StridedRange, Use};

use crate::state::action::Action;
use crate::state::{PROCESS, function, profiling};
use crate::types::Handle;
use crate::types::pointers::{List, Out, Text};
use crate::types::status::{Failure, Result};

/// A box of a tensor's bytes. `usage` is an index into [`USES`].
#[derive(Clone, Copy)]
#[repr(C)]
struct Operand {
    argument: *const c_char,
    usage: usize,
    address: u64,
    extent: [u64; 3],
    row_pitch: u64,
    slice_pitch: u64,
}

/// An operator is not checked, so what it reads need not have been written.
const USES: [Use; 3] = [Use::ReadSome, Use::Write, Use::WriteSome];

enum Turn {
    Now,
    Capturing,
    /// The work ahead may be waiting for the host.
    HeldUp,
}

/// Runs the queued operator of this number, and returns null or why it has failed.
type Replay = extern "C" fn(number: usize) -> *const c_char;

/// Returns a copy of the name that lasts, since a tool may report it after Python has ended.
fn lasting(name: &str) -> Result<&'static str> {
    // SAFETY: the C string is never freed.
    unsafe { CStr::from_ptr(function::lasting(name)?) }.to_str().map_err(|_| Failure::INVALID_VALUE)
}

impl Operand {
    fn borrow(self) -> Result<Borrow> {
        let Self { address, extent, row_pitch, slice_pitch, .. } = self;
        // SAFETY: the adapter passes a C string.
        let argument = lasting(&unsafe { CStr::from_ptr(self.argument) }.to_string_lossy())?;
        let range = StridedRange { start: Strided { address, row_pitch, slice_pitch }, extent };
        let usage = *USES.get(self.usage).ok_or(Failure::INVALID_VALUE)?;
        Ok(Borrow { argument, range, alignment: 1, usage })
    }
}

export! {
    /// Waits until the operator may run, and gives a [`Turn`]. A negative patience, which is in
    /// milliseconds, has no end. Only the trace needs the name.
    fn ptxrun_await_turn(call, name: Text, stream: Handle, patience: i32, turn: Out<i32>) {
        name.get()?;
        profiling::miss("the operators that run as CPU code");
        if call.is_capturing(stream)? {
            return turn.set(Turn::Capturing as i32);
        }
        let patience = patience.try_into().ok().map(Duration::from_millis);
        let has_come = call.device()?.await_turn(call.stream_info(stream)?.stream, patience)?;
        turn.set(if has_come { Turn::Now } else { Turn::HeldUp } as i32)
    }

    /// Queues an operator. With no `replay` it has run already, and only a tool learns of it.
    fn ptxrun_queue_operator(
        call, name: Text, stream: Handle, operands: List<Operand>, count: usize,
        replay: Option<Replay>, number: usize,
    ) {
        let name = lasting(name.get()?)?;
        let borrows = operands.read(count)?.into_iter().map(Operand::borrow);
        let borrows = borrows.collect::<Result<Vec<_>>>()?;
        let kernel = HostKernel::unchecked(name, move |context| {
            borrows.iter().try_for_each(|&borrow| context.borrow(borrow).map(drop))?;
            let cause = replay.map(|replay| replay(number)).filter(|cause| !cause.is_null());
            cause.map_or(Ok(()), |cause| {
                // SAFETY: the adapter keeps this C string for good.
                let cause = unsafe { CStr::from_ptr(cause) }.to_string_lossy();
                Err(Error::Fault { kind: FaultKind::Trap, report: format!("{name}: {cause}") })
            })
        });
        call.enqueue(stream, Action::Library(kernel))
    }

    fn ptxrun_is_watched(call, is_watched: Out<bool>) {
        is_watched.set(call.ready()?.memory().is_watched())
    }

    /// Says that the program now frees each tensor by itself, where on a GPU its allocator would
    /// keep the memory. Such a free must order no streams, and break no capture.
    fn ptxrun_hide_frees(_) {
        PROCESS.hides_frees.store(true, Relaxed);
        Ok(())
    }
}

/// Returns where the host finds these bytes of device memory, or null if they are none.
#[unsafe(no_mangle)]
extern "C" fn ptxrun_host_address(address: u64, bytes: u64) -> *mut u8 {
    let device = crate::state::devices::device().ok();
    device.and_then(|it| it.memory().host_address(address, bytes)).unwrap_or_default()
}
