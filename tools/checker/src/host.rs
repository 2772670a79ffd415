//! Captures and symbolises call stacks of the host program.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};

use parking_lot::Mutex;
use ptxrun_bridge::libraries::replacement_for;
use ptxrun_runtime::plain_name;

use crate::finding::Frame;
use crate::python;
use ptxrun_observe::is_library;

const MAX_FRAMES: usize = 8;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct HostStack {
    /// The return addresses, innermost first. They are symbolised only for a report, since that is slow.
    native: Vec<usize>,
    /// The frames of Python that have called those.
    python: Vec<Frame>,
}

/// What a frame's code belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    /// This library, or one of those that replace cuBLAS and its like.
    Ptxrun,
    /// An installed Python package. PyTorch's dispatcher puts dozens of frames between an allocation and its cause.
    Framework,
    Python,
    Program,
}

fn describe(address: *const c_void) -> libc::Dl_info {
    let mut found = std::mem::MaybeUninit::zeroed();
    // SAFETY: the call only fills the structure in, for which zeros are valid too.
    unsafe {
        libc::dladdr(address, found.as_mut_ptr());
        found.assume_init()
    }
}

impl Owner {
    /// `dladdr` reads all of a file's symbols, which takes long in PyTorch, so its answers are kept.
    /// A signal handler may come here too, and so nobody waits for the lock.
    fn of(address: *const c_void) -> Self {
        static KNOWN: Mutex<BTreeMap<usize, Owner>> = Mutex::new(BTreeMap::new());
        match KNOWN.try_lock() {
            Some(mut known) => *known.entry(address.addr()).or_insert_with(|| Self::find(address)),
            None => Self::find(address),
        }
    }

    fn find(address: *const c_void) -> Self {
        let object = describe(address);
        if object.dli_fname.is_null() {
            return Self::Program;
        }
        // SAFETY: both names are C strings.
        let (path, python) = unsafe {
            let python = libc::dlsym(libc::RTLD_DEFAULT, c"Py_IsInitialized".as_ptr());
            (CStr::from_ptr(object.dli_fname).to_string_lossy(), python)
        };
        let holds = |other: *const c_void| describe(other).dli_fbase == object.dli_fbase;
        if holds(Self::find as *const c_void) || replacement_for(&path).is_some() {
            Self::Ptxrun
        } else if holds(python) {
            Self::Python
        } else if is_library(&path)
            || ["/libc10", "/libtorch", "/libffi"].iter().any(|it| path.contains(it))
        {
            Self::Framework
        } else {
            Self::Program
        }
    }
}

impl HostStack {
    /// Captures the callers of ptxrun, if this thread is the program's.
    pub fn capture() -> Self {
        Self { native: Self::native(), python: python::stack() }
    }

    /// The stack ends where Python's interpreter starts, whose own frames are the same for every script.
    fn native() -> Vec<usize> {
        let mut addresses = Vec::new();
        backtrace::trace(|frame| {
            match Owner::of(frame.ip()) {
                Owner::Ptxrun => addresses.clear(),
                Owner::Framework => {}
                Owner::Python => return false,
                Owner::Program => addresses.push(frame.ip().addr()),
            }
            addresses.len() < MAX_FRAMES
        });
        addresses
    }

    /// Captures, within a signal handler, the instruction that caused the signal and its callers.
    pub fn of_signal(instruction: usize) -> Self {
        let callers =
            Self::native().into_iter().skip_while(|&address| address != instruction).skip(1);
        // Each address stands for the instruction before it.
        Self { native: [instruction + 1].into_iter().chain(callers).collect(), python: Vec::new() }
    }

    /// Symbolises the stack, up to `main`.
    pub fn frames(&self) -> Vec<Frame> {
        let mut frames = Vec::new();
        for &address in &self.native {
            backtrace::resolve(address as *mut c_void, |symbol| {
                let Some(name) = symbol.name() else { return };
                frames.push(Frame {
                    function: plain_name(&String::from_utf8_lossy(name.as_bytes())),
                    file: symbol.filename().map(|path| path.to_string_lossy().into_owned()),
                    line: symbol.lineno(),
                    ptx_line: None,
                    text: None,
                });
            });
        }
        frames.truncate(
            frames.iter().position(|it| it.function == "main").map_or(MAX_FRAMES, |at| at + 1),
        );
        frames.retain(|frame| {
            !frame.function.starts_with("__libc_start") && frame.function != "_start"
        });
        frames.extend_from_slice(&self.python);
        frames
    }
}
