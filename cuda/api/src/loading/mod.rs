//! How programs find the library, and how it finds their code.

mod compilers;
mod entry_points;
mod foreign;
pub mod image;
mod jumps;
mod kernels;
pub mod library;
mod link;
pub mod object;
pub mod options;
pub mod sanitizers;
mod static_runtime;
pub mod trace;
mod unversioned;

use std::ffi::{CStr, c_void};

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

/// Makes the loader find this file by the links beside it. It then answers to those names too.
extern "C" fn at_load() {
    std::sync::LazyLock::force(&static_runtime::NEXT_SET_SHARING);
    // An executable that mold has linked calls no hook, but its constructors run after this one.
    // SAFETY: this needs nothing of the caller.
    unversioned::bind_if_cuda12(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
    for name in [c"libcuda.so.1", c"libcuda.so", c"libcudart.so.12"] {
        // SAFETY: the name is a C string, and RTLD_NOLOAD runs no code. `dlerror` discards any failure.
        unsafe {
            libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            libc::dlerror();
        }
    }
}

/// The name of the executable or library that holds the address.
pub fn owner_of(address: usize) -> String {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` takes any address, and leaves the zeroed name null or sets it to a C string.
    let path = unsafe {
        libc::dladdr(address as *const c_void, info.as_mut_ptr());
        info.assume_init().dli_fname.as_ref().map(|name| CStr::from_ptr(name).to_string_lossy())
    };
    path.unwrap_or("program".into()).into_owned()
}
