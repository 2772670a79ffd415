//! Libraries: device code that belongs to no context, and becomes a module on each device that uses
//! it. What a program registers is one too.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ptxrun_runtime::loading::{Image, Ptx, RegisterCounts};
use ptxrun_runtime::{Device, Error, Kernel, Module, Provenance};

use super::handles::{self};
use super::image::Readable;
use super::loader::owner_of;
use super::module::LoadedModule;
use super::{PROCESS, architecture, devices};
use crate::types::Handle;
use crate::types::status::{Failure, Result};

/// The outcome of loading a library on a device. A failure is kept too.
type Outcome = ptxrun_runtime::Result<Arc<LoadedModule>>;

pub enum Origin {
    /// The address of nvcc's wrapper. Nothing is read until it is used.
    Registered(usize),
    Given(Ptx),
}

pub struct Library {
    pub handle: Handle,
    pub origin: Origin,
    modules: Mutex<Vec<(&'static Device, Outcome)>>,
    /// The handles that were given out by name.
    pub kernels: Mutex<HashMap<String, Handle>>,
}

/// What a `CUkernel` or the address of a kernel's stub stands for.
pub struct LibraryKernel {
    pub library: Arc<Library>,
    pub name: String,
    /// The kernel on the first device, which spares launches there two locks and a search.
    first: OnceLock<(&'static Device, Arc<Kernel>)>,
}

impl Library {
    pub fn add(origin: Origin) -> Arc<Self> {
        let handle = handles::fresh();
        let library =
            Arc::new(Self { handle, origin, modules: Mutex::default(), kernels: Mutex::default() });
        PROCESS.libraries.insert(handle, Arc::clone(&library));
        library
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        PROCESS.libraries.get(handle)
    }

    pub fn remove(self: &Arc<Self>) -> Result {
        PROCESS.libraries.remove(self.handle)?;
        PROCESS.kernels.retain(|entry| !Arc::ptr_eq(&entry.library, self));
        self.modules
            .lock()
            .iter()
            .flat_map(|(_, module)| module)
            .for_each(|module| module.forget_handles());
        Ok(())
    }

    pub fn add_kernel(self: &Arc<Self>, handle: Handle, name: &str) {
        let entry =
            LibraryKernel { library: Arc::clone(self), name: name.into(), first: OnceLock::new() };
        PROCESS.kernels.insert(handle, Arc::new(entry));
    }

    /// Returns the library's module on the current device.
    pub fn module(&self) -> Result<Arc<LoadedModule>> {
        Ok(self.try_module()?.map_err(|error| self.explain(error, None))?)
    }

    /// Makes an error in registered code name the file that holds it, and the kernel that was
    /// wanted.
    fn explain(&self, error: Error, kernel: Option<&str>) -> Error {
        match self.origin {
            Origin::Registered(wrapper) => error.concerning(kernel, &owner_of(wrapper)),
            Origin::Given(_) => error,
        }
    }

    pub fn try_module(&self) -> Result<Outcome> {
        let device = devices::device()?;
        let mut modules = self.modules.lock();
        if let Some((_, module)) = modules.iter().find(|(known, _)| std::ptr::eq(*known, device)) {
            return Ok(module.clone());
        }
        let architecture = architecture::of(device);
        let twin = modules.iter().find_map(|(_, loaded)| Some(&loaded.as_ref().ok()?.module));
        let shared = twin.and_then(|twin| device.load_huge_twin(twin, architecture));
        let loaded = shared.unwrap_or_else(|| self.load(device, twin)).map(LoadedModule::new);
        modules.push((device, loaded.clone()));
        Ok(loaded)
    }

    fn load(&self, device: &Device, twin: Option<&Module>) -> ptxrun_runtime::Result<Module> {
        let architecture = architecture::of(device);
        let wrapper = match self.origin {
            Origin::Given(ref ptx) => return device.load_ptx(ptx.clone(), architecture, twin),
            Origin::Registered(wrapper) => wrapper,
        };
        // Kernels are looked up through the library, which the program unregisters before the image
        // goes.
        let name = format!("{}[ptx]", owner_of(wrapper));
        let memory = Readable::around(wrapper);
        let image = memory.image(&name, wrapper)?;
        let reread =
            move || Readable::around(wrapper).image(&name, wrapper)?.into_ptx(architecture);
        let cache = device.cache().cloned();
        let registers = RegisterCounts::deferred(move || {
            let memory = Readable::around(wrapper);
            let counts = |image: Image| image.register_counts(architecture, cache.as_ref());
            memory.machine_code(wrapper).map(counts).unwrap_or_default()
        });
        device.load_lasting(image, architecture, Provenance { twin, registers }, Box::new(reread))
    }

    /// Whether the file that has registered this library has another, in which PTX was found.
    fn has_neighbour_with_ptx(&self) -> bool {
        let owner = |library: &Self| match library.origin {
            Origin::Registered(wrapper) => Some(owner_of(wrapper)),
            Origin::Given(_) => None,
        };
        let has_ptx = |library: &&Arc<Self>| {
            library.modules.lock().iter().any(|(_, it)| !matches!(it, Err(Error::NoPtx)))
        };
        let own = owner(self);
        own.is_some()
            && PROCESS.libraries.values().iter().filter(has_ptx).any(|it| owner(it) == own)
    }

    pub fn kernel_handle(self: &Arc<Self>, name: &str) -> Result<Handle> {
        self.module()?.kernel(name)?;
        Ok(*self.kernels.lock().entry(name.into()).or_insert_with(|| {
            let handle = handles::fresh();
            self.add_kernel(handle, name);
            handle
        }))
    }
}

/// Returns the kernel of a handle on the current device.
pub fn kernel(handle: Handle) -> Result<Arc<Kernel>> {
    let entry = PROCESS.kernels.get(handle).map_err(|_| Failure::INVALID_FUNCTION)?;
    let device = devices::device()?;
    if let Some((_, kernel)) = entry.first.get().filter(|(first, _)| std::ptr::eq(*first, device)) {
        return Ok(Arc::clone(kernel));
    }
    let LibraryKernel { library, name, .. } = &*entry;
    let kernel = library.try_module()?.and_then(|module| module.kernel(name)).map_err(|error| {
        // If it was registered and is not found, it is in an object file that was linked without
        // its PTX.
        let error = if matches!(error, Error::NotFound(_)) { Error::NoPtx } else { error };
        library.explain(error, Some(name))
    })?;
    entry.first.get_or_init(|| (device, Arc::clone(&kernel)));
    Ok(kernel)
}

/// Like [`kernel`], for a call that only asks about it. A library asks about all its
/// kernels, even those that it has only for other GPUs, so the lack of one needs no message. What
/// stops a whole module gets the same message for all its kernels.
pub fn probed_kernel(handle: Handle) -> Result<Arc<Kernel>> {
    let entry = PROCESS.kernels.get(handle).map_err(|_| Failure::INVALID_FUNCTION)?;
    let LibraryKernel { library, name, .. } = &*entry;
    let loaded = library.try_module()?;
    let kernel = loaded.and_then(|it| it.module.sketch(name).map_or_else(|| it.kernel(name), Ok));
    kernel.map_err(|error| match error {
        Error::NotFound(_) => Failure::NO_IMAGE_FOR_DEVICE,
        Error::NoPtx if library.has_neighbour_with_ptx() => Failure::NO_IMAGE_FOR_DEVICE,
        _ => library.explain(error, None).into(),
    })
}

/// The address of nvcc's wrapper for all code that the program has registered so far.
pub fn registered_wrappers() -> impl Iterator<Item = usize> {
    PROCESS.libraries.values().into_iter().filter_map(|library| match library.origin {
        Origin::Registered(wrapper) => Some(wrapper),
        Origin::Given(_) => None,
    })
}

/// Gives the variables of all libraries on the current device their initial values.
pub fn reset_variables() -> Result {
    let device = devices::device()?;
    for library in PROCESS.libraries.values() {
        for (_, loaded) in
            library.modules.lock().iter().filter(|(known, _)| std::ptr::eq(*known, device))
        {
            loaded.iter().try_for_each(|loaded| loaded.module.reset_variables())?;
        }
    }
    Ok(())
}
