//! The device code that a program registers before `main`. Nothing is read until it is used.

use std::ffi::c_char;
use std::sync::Arc;

use super::export::contain;
use crate::state::library::{Library, Origin};
use crate::state::loader::Object;
use crate::state::registration::{Lingering, Variable, managed_variables, variable, word_in_file};
use crate::state::sanitizers::Unwatched;
use crate::state::{PROCESS, devices, errors};
use crate::types::Handle;
use crate::types::pointers::{Out, Text};
use crate::types::status::Status;

fn register_variable(library: Handle, stand_in: Handle, name: Text, is_managed: bool) {
    let _unknown_to_later_calls = contain(&mut || {
        let library = Library::get(library)?;
        let name = name.get()?.into();
        PROCESS.variables.insert(
            stand_in,
            Arc::new(Variable { library, name, pointer: is_managed.then_some(stand_in) }),
        );
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(wrapper: usize) -> Handle {
    let _unwatched = Unwatched::call();
    // A file that was closed has lost its pointers, even if it is the one that is now loaded in its
    // place.
    PROCESS.lingering_variables.lock().retain(|it| word_in_file(it.pointer) == Some(it.address));
    if let Err(error) =
        ptxrun_tools::note_binary(|| Object::holding(wrapper)?.path().canonicalize().ok())
    {
        errors::report_once(error.to_string());
    }
    Library::add(Origin::Registered(wrapper)).handle
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd(_library: Handle) {}

#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(handle: Handle) {
    let _nothing_to_remove = contain(&mut || {
        // A forked child must not take locks, which a thread that it lacks may hold.
        if devices::has_started() {
            devices::device()?;
        }
        let library = Library::get(handle)?;
        PROCESS.lingering_variables.lock().extend(managed_variables(handle).filter_map(
            |(_, pointer)| {
                let address = word_in_file(pointer).filter(|&address| address != 0)?;
                Some(Lingering { _library: Arc::clone(&library), pointer, address })
            },
        ));
        PROCESS.variables.retain(|variable| variable.library.handle != handle);
        library.remove()
    });
}

// These three take further arguments, which say nothing that the PTX does not.

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFunction(library: Handle, stub: Handle, _: *const c_char, name: Text) {
    let _unknown_to_later_calls = contain(&mut || {
        Library::get(library)?.add_kernel(stub, name.get()?);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterVar(library: Handle, stand_in: Handle, _: *const c_char, name: Text) {
    register_variable(library, stand_in, name, false);
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterManagedVar(
    library: Handle, pointer: usize, _: *const c_char, name: Text,
) {
    register_variable(library, pointer, name, true);
}

/// Host code calls this before it first touches a managed variable, and cannot be told of a
/// failure.
#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(library: Handle) -> c_char {
    let placed = contain(&mut || {
        for (variable, pointer) in managed_variables(library) {
            let address = variable.allocation()?.start;
            // SAFETY: the program registered this pointer for us to fill in.
            unsafe { (pointer as *mut u64).write(address) };
        }
        Ok(())
    });
    if placed != Status::SUCCESS {
        errors::report_once("the program's managed variables could not be loaded".into());
        std::process::exit(2);
    }
    1
}

export! {
    fn cudaGetSymbolAddress(call, address: Out<u64>, symbol: Handle) {
        address.set(variable(call, symbol)?.start)
    }

    fn cudaGetSymbolSize(call, bytes: Out<u64>, symbol: Handle) {
        bytes.set(variable(call, symbol)?.bytes)
    }
}
