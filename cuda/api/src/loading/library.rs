//! Libraries: device code that belongs to no context, and becomes a module on each device that uses it.
//! What a program registers is one too.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ptxrun_runtime::loading::{Ptx, RegisterCounts};
use ptxrun_runtime::{Device, Error, Kernel, MemoryKind, Provenance, Reread};

use super::image::Readable;
use super::options::{JitOptions, Keys, Values};
use super::{image, owner_of};
use crate::call::{Call, Out, Text, require};
use crate::handles::{self, Handle, Handles};
use crate::list::{List, OutList};
use crate::module::{self, Loaded};
use crate::status::{Result, Status};
use crate::{architecture, process};

const UNIFIED_TABLE: u32 = 0;
const BINARY_IS_PRESERVED: u32 = 1;

/// Of loading a library on a device. A failure is kept too.
type Outcome = ptxrun_runtime::Result<Arc<Loaded>>;

pub enum Origin {
    /// The address of nvcc's wrapper. Nothing is read until it is used.
    Registered(usize),
    Given(Ptx),
}

pub struct Library {
    pub handle: Handle,
    origin: Origin,
    modules: Mutex<Vec<(&'static Device, Outcome)>>,
    /// The handles that were given out by name.
    kernels: Mutex<HashMap<String, Handle>>,
}

/// What a `CUkernel` or the address of a kernel's stub stands for.
struct Entry {
    library: Arc<Library>,
    name: String,
    /// Spares launches on the first device two locks and a search.
    first: OnceLock<(&'static Device, Arc<Kernel>)>,
}

static LIBRARIES: Handles<Arc<Library>> = Handles::new();
static KERNELS: Handles<Arc<Entry>> = Handles::new();

impl Library {
    pub fn add(origin: Origin) -> Arc<Self> {
        let handle = handles::fresh();
        let library =
            Arc::new(Self { handle, origin, modules: Mutex::default(), kernels: Mutex::default() });
        LIBRARIES.insert(handle, Arc::clone(&library));
        library
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        LIBRARIES.get(handle)
    }

    pub fn remove(self: &Arc<Self>) -> Result {
        LIBRARIES.remove(self.handle)?;
        KERNELS.retain(|entry| !Arc::ptr_eq(&entry.library, self));
        self.modules
            .lock()
            .iter()
            .flat_map(|(_, module)| module)
            .for_each(|module| module.forget_handles());
        Ok(())
    }

    pub fn add_kernel(self: &Arc<Self>, handle: Handle, name: &str) {
        let entry = Entry { library: Arc::clone(self), name: name.into(), first: OnceLock::new() };
        KERNELS.insert(handle, Arc::new(entry));
    }

    /// On the current device.
    pub fn module(&self) -> Result<Arc<Loaded>> {
        Ok(self.try_module()?.map_err(|error| self.explain(error, None))?)
    }

    /// Makes an error in registered code name the file that holds it, and the kernel that was wanted.
    fn explain(&self, error: Error, kernel: Option<&str>) -> Error {
        match self.origin {
            Origin::Registered(wrapper) => error.concerning(kernel, &owner_of(wrapper)),
            Origin::Given(_) => error,
        }
    }

    fn try_module(&self) -> Result<Outcome> {
        let device = process::device()?;
        let mut modules = self.modules.lock();
        if let Some((_, module)) = modules.iter().find(|(known, _)| std::ptr::eq(*known, device)) {
            return Ok(module.clone());
        }
        let architecture = architecture::of(device);
        let (ptx, reread) = match self.origin {
            Origin::Given(ref ptx) => (Ok(ptx.clone()), None),
            Origin::Registered(wrapper) => {
                // Kernels are looked up through the library, which the program unregisters before the image goes.
                let name = format!("{}[ptx]", owner_of(wrapper));
                let read = move || Readable::now().image(&name, wrapper)?.into_ptx(architecture);
                let registers = RegisterCounts::deferred(move || {
                    let memory = Readable::now();
                    memory
                        .machine_code(wrapper)
                        .map(|it| it.register_counts(architecture))
                        .unwrap_or_default()
                });
                (read().map(|ptx| ptx.with_registers(registers)), Some(Box::new(read) as Reread))
            }
        };
        let twin = modules.iter().find_map(|(_, loaded)| Some(&loaded.as_ref().ok()?.module));
        let module =
            ptx.and_then(|ptx| device.load_ptx(ptx, architecture, Provenance { twin, reread }));
        let loaded = module.map(|module| Loaded::new(module, None));
        modules.push((device, loaded.clone()));
        Ok(loaded)
    }

    fn kernel_handle(self: &Arc<Self>, name: &str) -> Result<Handle> {
        self.module()?.kernel(name)?;
        Ok(*self.kernels.lock().entry(name.into()).or_insert_with(|| {
            let handle = handles::fresh();
            self.add_kernel(handle, name);
            handle
        }))
    }
}

/// On the current device.
pub fn kernel(handle: Handle) -> Result<Arc<Kernel>> {
    let entry = KERNELS.get(handle).map_err(|_| Status::INVALID_FUNCTION)?;
    let device = process::device()?;
    if let Some((_, kernel)) = entry.first.get().filter(|(first, _)| std::ptr::eq(*first, device)) {
        return Ok(Arc::clone(kernel));
    }
    let Entry { library, name, .. } = &*entry;
    let kernel = library.try_module()?.and_then(|module| module.kernel(name)).map_err(|error| {
        // If it was registered and is not found, it is in an object file that was linked without its PTX.
        let error = if matches!(error, Error::NotFound(_)) { Error::NoPtx } else { error };
        library.explain(error, Some(name))
    })?;
    entry.first.get_or_init(|| (device, Arc::clone(&kernel)));
    Ok(kernel)
}

/// The address of nvcc's wrapper for all code that the program has registered so far.
pub fn registered_wrappers() -> impl Iterator<Item = usize> {
    LIBRARIES.values().into_iter().filter_map(|library| match library.origin {
        Origin::Registered(wrapper) => Some(wrapper),
        Origin::Given(_) => None,
    })
}

/// On the current device.
pub fn reset_variables() -> Result {
    let device = process::device()?;
    for library in LIBRARIES.values() {
        for (_, loaded) in
            library.modules.lock().iter().filter(|(known, _)| std::ptr::eq(*known, device))
        {
            loaded.iter().try_for_each(|loaded| loaded.module.reset_variables())?;
        }
    }
    Ok(())
}

fn check_options(call: Call, keys: List<u32>, count: u32) -> Result {
    keys.read(count as usize)?.into_iter().try_for_each(|key| match key {
        UNIFIED_TABLE => Err(call.not_implemented("a table of unified functions")),
        key => require(key == BINARY_IS_PRESERVED),
    })
}

/// Loads it on the current device at once, so that this call reports bad code.
fn load(options: &JitOptions, ptx: ptxrun_runtime::Result<Ptx>) -> Result<Handle> {
    let library = Library::add(Origin::Given(options.conclude(ptx)?));
    let loaded = library.try_module().and_then(|module| options.conclude(module));
    loaded.map(|_| library.handle).or_else(|status| library.remove().and(Err(status)))
}

fn function_of(call: Call, kernel_handle: Handle) -> Result<Handle> {
    call.device()?;
    kernel(kernel_handle)?;
    let entry = KERNELS.get(kernel_handle)?;
    entry.library.module()?.function(&entry.name)
}

export! {
    fn cuLibraryLoadData | cudaLibraryLoadData(
        call, library: Out<Handle>, code: usize, keys: Keys, values: Values, count: u32,
        library_keys: List<u32>, _library_values: usize, library_count: u32
    ) {
        check_options(call, library_keys, library_count)?;
        let options = JitOptions::new(call, count, keys, values)?;
        library.set_with(|| load(&options, image::at("library", code)?))
    }

    fn cuLibraryLoadFromFile | cudaLibraryLoadFromFile(
        call, library: Out<Handle>, path: Text, keys: Keys, values: Values, count: u32,
        library_keys: List<u32>, _library_values: usize, library_count: u32
    ) {
        check_options(call, library_keys, library_count)?;
        let options = JitOptions::new(call, count, keys, values)?;
        library.set_with(|| load(&options, image::in_file(path.get()?)?))
    }

    fn cuLibraryUnload | cudaLibraryUnload(_, library: Handle) {
        process::device()?;
        let library = LIBRARIES.get(library).map_err(|_| Status::INVALID_VALUE)?;
        require(matches!(library.origin, Origin::Given(_)))?;
        library.remove()
    }

    fn cuLibraryGetKernel | cudaLibraryGetKernel(_, kernel: Out<Handle>, library: Handle, name: Text) {
        kernel.set_with(|| LIBRARIES.get(library)?.kernel_handle(name.get()?))
    }

    fn cuLibraryGetKernelCount | cudaLibraryGetKernelCount(_, count: Out<u32>, library: Handle) {
        count.set(LIBRARIES.get(library)?.module()?.module.kernel_names().count() as u32)
    }

    fn cuLibraryEnumerateKernels | cudaLibraryEnumerateKernels(
        _, kernels: OutList<Handle>, room: u32, library: Handle
    ) {
        let library = LIBRARIES.get(library)?;
        let loaded = library.module()?;
        let all = loaded.module.kernel_names().take(room as usize).map(|name| library.kernel_handle(name));
        kernels.write(all.collect::<Result<Vec<_>>>()?)
    }

    fn cuLibraryGetModule(call, module: Out<Handle>, library: Handle) {
        call.device()?;
        module.set(LIBRARIES.get(library)?.module()?.publish())
    }

    fn cuLibraryGetGlobal | cudaLibraryGetGlobal(
        call, address: Out<u64>, bytes: Out<u64>, library: Handle, name: Text
    ) {
        call.device()?;
        module::describe(LIBRARIES.get(library)?.module()?.module.variable(name.get()?)?, address, bytes)
    }

    fn cuLibraryGetManaged | cudaLibraryGetManaged(
        _, address: Out<u64>, bytes: Out<u64>, library: Handle, name: Text
    ) {
        let variable = LIBRARIES.get(library)?.module()?.module.variable(name.get()?)?;
        if variable.kind != MemoryKind::ManagedVariable {
            return Err(Status::NOT_FOUND);
        }
        module::describe(variable, address, bytes)
    }

    /// The device reports that it has no unified function pointers, for which this is the documented answer.
    fn cuLibraryGetUnifiedFunction | cudaLibraryGetUnifiedFunction(_, _function: usize, library: Handle, name: Text) {
        LIBRARIES.get(library)?;
        name.get()?;
        Err(Status::NOT_FOUND)
    }

    fn cuKernelGetFunction | cudaGetFuncBySymbol(call, function: Out<Handle>, kernel: Handle) {
        function.set_with(|| function_of(call, kernel))
    }

    fn cuKernelGetLibrary(_, library: Out<Handle>, kernel: Handle) {
        library.set(KERNELS.get(kernel)?.library.handle)
    }

    /// The address of a kernel's stub serves as its handle.
    fn __cudaGetKernel | cudaGetKernel(_, kernel: Out<Handle>, stub: Handle) {
        KERNELS.get(stub).map_err(|_| Status::INVALID_FUNCTION)?;
        kernel.set(stub)
    }
}
