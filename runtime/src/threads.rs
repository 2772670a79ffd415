//! Starts ptxrun's own threads, in a process whose signals and address space belong to the program.

use std::mem::MaybeUninit;
use std::thread::Builder;

use ptxrun_machine::memory::Headroom;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result, host};

const MAX_STACK_BYTES: u64 = 64 << 20;
/// glibc reserves this many addresses for the heap of each thread that allocates.
const HEAP_ADDRESSES: u64 = 64 << 20;

/// The system sends these signals to the thread that causes them. They stay unblocked, so that a
/// crash in a callback stays a crash.
const SYNCHRONOUS_SIGNALS: [i32; 9] = [
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGPIPE,
    libc::SIGSEGV,
    libc::SIGSYS,
    libc::SIGTRAP,
    libc::SIGXFSZ,
];

/// Runs `start`, so that the threads which it makes take none of the program's signals. They
/// inherit the mask that this thread has meanwhile, so there is no moment at which they could.
pub(crate) fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is the mask that this thread had.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
        }
    }
    let mut blocked = MaybeUninit::uninit();
    let mut previous = MaybeUninit::zeroed();
    // SAFETY: each set is initialised before it is read.
    let _restore = unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for signal in SYNCHRONOUS_SIGNALS {
            libc::sigdelset(blocked.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), previous.as_mut_ptr());
        Restore(previous.assume_init())
    };
    start()
}

/// Starts a thread that nobody joins.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    start(Builder::new(), name, body)
}

/// Like [`spawn`], with a stack on which kernels can run.
pub(crate) fn spawn_for_kernels(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    start(Builder::new().stack_size(stack_bytes(Headroom::now()) as usize), name, body)
}

fn start(builder: Builder, name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    without_signals(|| builder.name(format!("ptxrun-{name}")).spawn(body))
        .map(drop)
        .map_err(cannot_start)
}

pub(crate) fn pool(name: &'static str, threads: usize) -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(stack_bytes(Headroom::now()) as usize)
        .start_handler(|_| host::keep_deep_stack_out_of_core_dumps())
        .thread_name(move |index| format!("ptxrun-{name}-{index}"));
    without_signals(|| builder.build()).map_err(cannot_start)
}

/// Returns how many workers take no more than an eighth of what `ulimit -v` and `ulimit -d` leave.
pub(crate) fn affordable_workers() -> usize {
    let room = Headroom::now();
    let stack = stack_bytes(room);
    ((room.addresses / (stack + HEAP_ADDRESSES)).min(room.data / stack) / 8) as usize
}

/// Returns the size of a worker's stack. Under a limit on memory it shrinks, down to the size of a
/// main thread's, on which kernels run too.
fn stack_bytes(room: Headroom) -> u64 {
    (room.writable() >> 12)
        .clamp(host::MAIN_STACK_BYTES as u64, MAX_STACK_BYTES)
        .next_power_of_two()
}

fn cannot_start(cause: impl std::fmt::Display) -> Error {
    Error::Exhausted(format!("cannot start a thread: {cause}. Raise `ulimit -v`, `-d` or `-u`"))
}
