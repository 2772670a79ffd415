//! What the dynamic loader runs: the hooks that lead a program's calls to this library.

mod adapters;
mod compilers;
mod cupti;
mod exit;
mod jumps;
mod rebind;
mod replaced;
mod static_runtime;
mod unversioned;

use crate::state::loader::Object;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

/// Makes the loader find this file by the links beside it. It then answers to those names too.
extern "C" fn at_load() {
    std::sync::LazyLock::force(&static_runtime::NEXT_SET_SHARING);
    // An executable that mold has linked calls no hook, but its constructors run after this one.
    // SAFETY: this needs nothing of the caller.
    let program = Object::holding(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
    program.iter().for_each(unversioned::bind_if_cuda12);
    for name in [c"libcuda.so.1", c"libcuda.so", c"libcudart.so.12"] {
        // SAFETY: the name is a C string, and RTLD_NOLOAD runs no code. `dlerror` discards any
        // failure.
        unsafe {
            libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            libc::dlerror();
        }
    }
}
