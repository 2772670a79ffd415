//! Turns the host's `SIGSEGV` on the device's memory into a finding. The signal then takes its
//! course.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ptxrun_runtime::{Allocation, MemoryKind};

use crate::host::HostStack;
use crate::process::Process;

/// The bit of an x86 page fault's error code that is set for a write.
const IS_WRITE: i64 = 2;

struct Handler {
    process: Arc<Mutex<Process>>,
    /// The process that installed the handler. A child of `fork` shares the link to the command,
    /// and must not send on it.
    owner: u32,
    previous: libc::sigaction,
}

static HANDLER: OnceLock<Handler> = OnceLock::new();
/// All that the device has allocated lies between this and `HIGHEST`. Any other fault is passed on
/// without taking a lock.
static LOWEST: AtomicU64 = AtomicU64::new(u64::MAX);
static HIGHEST: AtomicU64 = AtomicU64::new(0);

/// Extends the range of addresses in which faults are reported to a new allocation.
pub fn cover(allocation: Allocation) {
    if allocation.kind != MemoryKind::Registered {
        LOWEST.fetch_min(allocation.start, Relaxed);
        HIGHEST.fetch_max(allocation.start + allocation.bytes, Relaxed);
    }
}

/// Installs the handler of `SIGSEGV`, once, in front of the program's own.
pub fn install(process: &Arc<Mutex<Process>>) {
    HANDLER.get_or_init(|| {
        // SAFETY: zeros are a valid action, and the handler has the signature that its flags
        // announce.
        let previous = unsafe {
            let [mut action, mut previous] = std::mem::zeroed::<[libc::sigaction; 2]>();
            action.sa_sigaction = on_fault as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGSEGV, &action, &mut previous);
            previous
        };
        Handler { process: Arc::clone(process), owner: std::process::id(), previous }
    });
}

/// Reports a fault from within the handler. Taking locks is sound here, since a program faults in
/// its own code or in `memcpy`, where it holds none of them.
fn report(handler: &Handler, address: u64, context: &libc::ucontext_t) {
    let registers = &context.uc_mcontext.gregs;
    let stack = HostStack::of_signal(registers[libc::REG_RIP as usize] as usize);
    let writes = registers[libc::REG_ERR as usize] & IS_WRITE != 0;
    // Looking up names takes more stack than a handler may have.
    std::thread::scope(|scope| {
        let describe = || handler.process.lock().host_faulted(address, writes, stack);
        let _the_program_still_gets_its_signal =
            std::thread::Builder::new().spawn_scoped(scope, describe);
    });
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(handler @ Handler { previous, .. }) = HANDLER.get() else { return };
    // SAFETY: the system passes both structures, and the previous handler has the signature that
    // its flags announce.
    unsafe {
        let is_fault = (*info).si_code > 0;
        let address = (*info).si_addr() as u64;
        let is_ours = is_fault && (LOWEST.load(Relaxed)..HIGHEST.load(Relaxed)).contains(&address);
        if is_ours && handler.owner == std::process::id() {
            report(handler, address, &*context.cast());
        }
        // A fault comes again once this returns, and then meets the program's own action.
        if matches!(previous.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
            || previous.sa_flags & libc::SA_RESETHAND != 0
        {
            libc::sigaction(signal, previous, std::ptr::null_mut());
            if !is_fault {
                libc::raise(signal);
            }
        } else {
            // A handler that takes only the number ignores the other two registers.
            type Action = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
            std::mem::transmute::<usize, Action>(previous.sa_sigaction)(signal, info, context);
        }
    }
}
