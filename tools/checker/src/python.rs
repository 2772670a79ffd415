//! Reads the Python stack of the calling thread, through the interpreter's stable interface.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::finding::Frame;

const MAX_FRAMES: usize = 32;

type Object = *mut c_void;

macro_rules! interface {
    ($($name:ident: fn($($argument:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct Python {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Python {
            /// Returns `None` unless the process has Python 3.10 or later.
            fn find() -> Option<Self> {
                // SAFETY: the names are C strings, and Python declares the functions so.
                unsafe {
                    Some(Self { $($name: std::mem::transmute::<
                        Object,
                        Option<unsafe extern "C" fn($($argument),*) -> $result>,
                    >(libc::dlsym(libc::RTLD_DEFAULT, concat!(stringify!($name), "\0").as_ptr().cast()))?,)* })
                }
            }
        }
    };
}

interface! {
    Py_IsInitialized: fn() -> c_int;
    Py_DecRef: fn(Object) -> ();
    Py_IncRef: fn(Object) -> ();
    PyErr_Fetch: fn(*mut Object, *mut Object, *mut Object) -> ();
    PyErr_Restore: fn(Object, Object, Object) -> ();
    PyEval_GetFrame: fn() -> Object;
    PyFrame_GetBack: fn(Object) -> Object;
    PyFrame_GetCode: fn(Object) -> Object;
    PyFrame_GetLineNumber: fn(Object) -> c_int;
    PyGC_Disable: fn() -> c_int;
    PyGC_Enable: fn() -> c_int;
    PyGILState_Check: fn() -> c_int;
    PyGILState_Ensure: fn() -> c_int;
    PyGILState_GetThisThreadState: fn() -> Object;
    PyGILState_Release: fn(c_int) -> ();
    PyInterpreterState_ThreadHead: fn(Object) -> Object;
    PyObject_GetAttrString: fn(Object, *const c_char) -> Object;
    PyThreadState_GetInterpreter: fn(Object) -> Object;
    PyThreadState_Next: fn(Object) -> Object;
    PyUnicode_AsUTF8: fn(Object) -> *const c_char;
}

/// Returns the frames, innermost first. There are none if the thread does not run Python, or would
/// have to wait for the interpreter's lock, whose holder may be waiting for this very call.
pub fn stack() -> Vec<Frame> {
    static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
    let Some(python) = PYTHON.get_or_init(Python::find) else { return Vec::new() };
    // SAFETY: the interpreter runs and knows this thread, and all but the first test is made under
    // its lock. No finaliser runs meanwhile, and a pending exception is put back.
    unsafe {
        if !python.is_free() {
            return Vec::new();
        }
        let lock = (python.PyGILState_Ensure)();
        let collects = (python.PyGC_Disable)() != 0;
        let [mut kind, mut value, mut traceback] = [std::ptr::null_mut(); 3];
        (python.PyErr_Fetch)(&mut kind, &mut value, &mut traceback);
        let frames = python.frames();
        (python.PyErr_Restore)(kind, value, traceback);
        if collects {
            (python.PyGC_Enable)();
        }
        (python.PyGILState_Release)(lock);
        frames
    }
}

impl Python {
    /// Whether this thread has the interpreter's lock, or is the only one that could.
    fn is_free(&self) -> bool {
        // SAFETY: none of these calls needs the lock, and each gets this thread's own state.
        unsafe {
            let own = (self.PyGILState_GetThisThreadState)();
            let first =
                || (self.PyInterpreterState_ThreadHead)((self.PyThreadState_GetInterpreter)(own));
            (self.Py_IsInitialized)() != 0
                && !own.is_null()
                && ((self.PyGILState_Check)() != 0
                    || first() == own && (self.PyThreadState_Next)(own).is_null())
        }
    }

    /// # Safety
    /// The thread must have the interpreter's lock.
    unsafe fn frames(&self) -> Vec<Frame> {
        let mut frames = Vec::new();
        // SAFETY: the caller's promise. Each reference that is taken here is given back.
        unsafe {
            let mut frame = (self.PyEval_GetFrame)();
            (self.Py_IncRef)(frame);
            while !frame.is_null() && frames.len() < MAX_FRAMES {
                let code = (self.PyFrame_GetCode)(frame);
                frames.push(Frame {
                    function: self.text(code, c"co_name").unwrap_or_default(),
                    file: self.text(code, c"co_filename"),
                    line: (self.PyFrame_GetLineNumber)(frame).try_into().ok(),
                    ptx_line: None,
                    text: None,
                });
                (self.Py_DecRef)(code);
                let caller = (self.PyFrame_GetBack)(frame);
                (self.Py_DecRef)(std::mem::replace(&mut frame, caller));
            }
            (self.Py_DecRef)(frame);
        }
        frames
    }

    /// # Safety
    /// The thread must have the interpreter's lock, and the object must be alive.
    unsafe fn text(&self, object: Object, attribute: &CStr) -> Option<String> {
        // SAFETY: the caller's promise. The bytes are copied before the string is given back.
        unsafe {
            let string = (self.PyObject_GetAttrString)(object, attribute.as_ptr());
            let bytes = (!string.is_null()).then(|| (self.PyUnicode_AsUTF8)(string));
            let text = bytes
                .filter(|it| !it.is_null())
                .map(|it| CStr::from_ptr(it).to_string_lossy().into_owned());
            (self.Py_DecRef)(string);
            text
        }
    }
}
