//! Starts the Python adapter of a framework as the program imports that framework.
//!
//! `PYTHONPATH` with a `sitecustomize` would cost every Python time, and be lost to `python -I` and
//! to any script that sets the variable. So a wrapper takes the place of the function by which
//! Python initialises the framework's first extension module. Python calls that with its own lock
//! held and the loader's released, so any Python code may run there.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::rebind::{Register, rebind, stub};
use crate::calls::export::contain;
use crate::state::errors;
use crate::state::loader::{Object, owner_of};

type PythonObject = *mut c_void;
type Initialise = unsafe extern "C" fn() -> PythonObject;

/// The package and the name of an extension module, and the adapter that it starts.
const ADAPTERS: [(&str, &str, &CStr); 2] =
    [("torch", "_C", c"pytorch"), ("jaxlib", "cpu_feature_guard", c"jax")];

struct Wrapped {
    adapter: &'static CStr,
    script: CString,
    real: usize,
}

/// Wraps the object's `PyInit` function, if it is one of those modules.
pub fn wrap_if_framework(object: &Object) {
    let path = object.path();
    let is_module = |&(package, module, _): &(&str, &str, _)| {
        path.file_prefix().is_some_and(|name| name == module)
            && path.parent().is_some_and(|folder| folder.ends_with(package))
    };
    let Some((_, module, adapter)) = ADAPTERS.into_iter().find(is_module) else { return };
    let _already_reported = contain(&mut || {
        let library = owner_of(initialise as *const () as usize);
        let script = Path::new(&library).with_file_name("python/start.py");
        let wrap = |_: &str, real| {
            let script = CString::new(script.as_os_str().as_bytes())?;
            let wrapped = Box::into_raw(Box::new(Wrapped { adapter, script, real }));
            stub(Register::First, wrapped as usize, initialise as *const () as usize)
        };
        if let Err(cause) = rebind(object, &format!("PyInit_{module}"), wrap) {
            errors::report_once(format!("cannot adapt {}: {cause}", path.display()));
        }
        Ok(())
    });
}

/// An exception in the script becomes that of the import.
unsafe extern "C" fn initialise(wrapped: &Wrapped) -> PythonObject {
    type Decode = unsafe extern "C" fn(*const c_char) -> PythonObject;
    type CallMethod =
        unsafe extern "C" fn(PythonObject, *const c_char, *const c_char, ...) -> PythonObject;
    // SAFETY: these are the types that Python's stable ABI gives the functions, which any
    // interpreter that can load an extension module exports. This thread holds Python's lock.
    unsafe {
        let find = |name: &CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        let import: Decode = std::mem::transmute(find(c"PyImport_ImportModule"));
        let decode: Decode = std::mem::transmute(find(c"PyUnicode_DecodeFSDefault"));
        let call: CallMethod = std::mem::transmute(find(c"PyObject_CallMethod"));
        let real: Initialise = std::mem::transmute(wrapped.real);
        let runpy = import(c"runpy".as_ptr());
        if runpy.is_null() {
            return runpy;
        }
        let (script, adapter) = (decode(wrapped.script.as_ptr()), wrapped.adapter.as_ptr());
        let outcome = call(
            runpy,
            c"run_path".as_ptr(),
            c"N{ss}".as_ptr(),
            script,
            c"CLIENT".as_ptr(),
            adapter,
        );
        if outcome.is_null() { outcome } else { real() }
    }
}
