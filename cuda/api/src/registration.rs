//! The device code that a program registers before `main`. Nothing is read until it is used.

use std::ffi::c_char;
use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_runtime::{Allocation, Error, MemoryKind};

use crate::call::{Call, Out, Text, contain};
use crate::handles::{Handle, Handles};
use crate::loading::library::{Library, Origin};
use crate::loading::object::Object;
use crate::loading::sanitizers::Unwatched;
use crate::process;
use crate::status::{Result, Status};

struct Variable {
    library: Arc<Library>,
    name: String,
    /// The address of the pointer through which the host reaches a managed variable.
    pointer: Option<usize>,
}

/// By the address of the stand-in or the pointer on the host.
static VARIABLES: Handles<Arc<Variable>> = Handles::new();

/// A managed variable of code that is unregistered. Destructors that run later may still use it through the
/// file's pointer, so it stays in memory for as long as that pointer does.
struct Lingering {
    _library: Arc<Library>,
    pointer: usize,
    address: usize,
}

static LINGERING: Mutex<Vec<Lingering>> = Mutex::new(Vec::new());

/// The word at this address, if it lies in a file that is loaded.
fn word_in_file(address: usize) -> Option<usize> {
    let mut word = None;
    Object::visit_until(&mut |object| {
        word = object.word(address);
        word.is_some()
    });
    word
}

impl Variable {
    fn allocation(&self) -> Result<Allocation> {
        self.library.module()?.module.variable(&self.name).map_err(|error| match error {
            Error::NotFound(_) => Status::INVALID_SYMBOL,
            error => error.into(),
        })
    }
}

pub fn variable(call: Call, stand_in: Handle) -> Result<Allocation> {
    let device = call.device()?;
    match VARIABLES.get(stand_in) {
        Ok(variable) => variable.allocation(),
        // The host names a managed variable by its real address.
        Err(_) => (device.memory().find(stand_in as u64))
            .filter(|found| found.start == stand_in as u64)
            .filter(|found| found.kind == MemoryKind::ManagedVariable)
            .ok_or(Status::INVALID_SYMBOL),
    }
}

/// Each with the address of its pointer.
fn managed_variables(library: Handle) -> impl Iterator<Item = (Arc<Variable>, usize)> {
    let variables =
        VARIABLES.values().into_iter().filter(move |variable| variable.library.handle == library);
    variables.filter_map(|variable| variable.pointer.map(|pointer| (variable, pointer)))
}

fn register_variable(library: Handle, stand_in: Handle, name: Text, is_managed: bool) {
    let _unknown_to_later_calls = contain(|| {
        let library = Library::get(library)?;
        let name = name.get()?.into();
        VARIABLES.insert(
            stand_in,
            Arc::new(Variable { library, name, pointer: is_managed.then_some(stand_in) }),
        );
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(wrapper: usize) -> Handle {
    let _unwatched = Unwatched::call();
    // A file that was closed has lost its pointers, even if it is the one that is now loaded in its place.
    LINGERING.lock().retain(|it| word_in_file(it.pointer) == Some(it.address));
    Library::add(Origin::Registered(wrapper)).handle
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd(_library: Handle) {}

#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(handle: Handle) {
    let _nothing_to_remove = contain(|| {
        // A forked child must not take locks, which a thread that it lacks may hold.
        if process::has_started() {
            process::device()?;
        }
        let library = Library::get(handle)?;
        LINGERING.lock().extend(managed_variables(handle).filter_map(|(_, pointer)| {
            let address = word_in_file(pointer).filter(|&address| address != 0)?;
            Some(Lingering { _library: Arc::clone(&library), pointer, address })
        }));
        VARIABLES.retain(|variable| variable.library.handle != handle);
        library.remove()
    });
}

// These three take further arguments, which say nothing that the PTX does not.

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFunction(library: Handle, stub: Handle, _: *const c_char, name: Text) {
    let _unknown_to_later_calls = contain(|| {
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
    library: Handle,
    pointer: usize,
    _: *const c_char,
    name: Text,
) {
    register_variable(library, pointer, name, true);
}

/// Host code calls this before it first touches a managed variable, and cannot be told of a failure.
#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(library: Handle) -> c_char {
    let placed = contain(|| {
        for (variable, pointer) in managed_variables(library) {
            let address = variable.allocation()?.start;
            // SAFETY: the program registered this pointer for us to fill in.
            unsafe { (pointer as *mut u64).write(address) };
        }
        Ok(())
    });
    if placed.is_err() {
        process::report_once("the program's managed variables could not be loaded".into());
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
