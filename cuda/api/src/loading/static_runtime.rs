//! Redirects the static runtime of each executable and library to us, before its constructors call
//! it.
//!
//! Two hooks tell of an object in time, and each sees some that the other misses. Both are
//! functions that the object calls, so their return address tells which it is.

use std::ffi::c_int;
use std::sync::LazyLock;

use libc::pthread_mutexattr_t;
use ptxrun_runtime::loading::imports_like_the_runtime;

use super::compilers::libraries;
use super::{adapters, cupti, jumps, replaced, unversioned};
use crate::calls::export::contain;
use crate::state::loader::{self, Object};
use crate::state::patches::{Patch, key_of};
use crate::state::{PROCESS, errors};

/// The start files make each object's `_init` call this profiling hook if anything defines it:
/// after the object is relocated and before its constructors, perhaps before ours too. mold, `-pg`
/// and `-nostartfiles` leave the call out.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym init_starts)
}

extern "C" fn init_starts(caller: usize) {
    let Some(object) = Object::holding(caller) else { return };
    libraries::wrap_if_compiler(&object);
    replaced::replace_if_known(&object);
    cupti::replace_if_cupti(&object);
    adapters::wrap_if_framework(&object);
    unversioned::bind_if_cuda12(&object);
    object_starts(&object);
}

/// The runtime's own constructor calls this, and its priority puts it ahead of those that register
/// kernels. A library that is opened with `RTLD_DEEPBIND` calls the C library's instead.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_mutexattr_setpshared(_: *mut pthread_mutexattr_t, _: c_int) -> c_int {
    std::arch::naked_asm!("mov rdx, [rsp]", "jmp {}", sym set_sharing)
}

unsafe extern "C" fn set_sharing(
    attributes: *mut pthread_mutexattr_t, sharing: c_int, caller: usize,
) -> c_int {
    // Private is the default, so few but the runtime ask for it.
    if sharing == libc::PTHREAD_PROCESS_PRIVATE {
        Object::holding(caller).iter().for_each(object_starts);
    }
    // SAFETY: the C library's function gets the caller's arguments.
    NEXT_SET_SHARING.map_or(libc::ENOSYS, |next| unsafe { next(attributes, sharing) })
}

type SetSharing = unsafe extern "C" fn(*mut pthread_mutexattr_t, c_int) -> c_int;

/// The C library's function. `dlsym` waits for any `dlopen` on another thread, so this is looked up
/// as the library loads, if not before.
pub static NEXT_SET_SHARING: LazyLock<Option<SetSharing>> = LazyLock::new(|| {
    // SAFETY: the function has this type. It is null only if the C library is ahead of us, and gets
    // all calls.
    unsafe {
        std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"pthread_mutexattr_setpshared".as_ptr()))
    }
});

fn object_starts(object: &Object) {
    // Every object of every process passes through here, so this test reads no file.
    if !imports_like_the_runtime(object.names()) {
        return;
    }
    let _already_reported = contain(&mut || {
        let key = key_of(object);
        let mut visited = PROCESS.patched_files.lock();
        // A library that was closed and opened again has lost its patches.
        if visited.get(&key).is_some_and(|patch| patch.iter().all(|patch| patch.is_in(object))) {
            return Ok(());
        }
        let outcome = redirect(object);
        visited.insert(key, outcome.as_ref().ok().cloned().flatten());
        drop(visited);
        if let Err(cause) = outcome {
            let name = object.name();
            errors::report_once(format!(
                "cannot redirect the static CUDA runtime of {name}: {cause}"
            ));
        }
        Ok(())
    });
}

/// Redirects an object's static runtime. One that cannot be replaced stays as it is, and is
/// reported if it is ever used.
fn redirect(object: &Object) -> std::io::Result<Option<Patch>> {
    let file = object.file()?;
    let mut last = None;
    for runtime in file.replaceable_runtimes(loader::program()) {
        let mut patches = jumps::plan(object, &file, &runtime).map_err(std::io::Error::other)?;
        // SAFETY: the patches lie in the runtime's entry points, none of which has been called.
        unsafe { jumps::apply(&patches) }?;
        last = patches.pop();
    }
    Ok(last)
}
