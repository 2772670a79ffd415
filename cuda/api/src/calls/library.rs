//! The calls that load libraries, and find their kernels and variables.

use ptxrun_runtime::MemoryKind;
use ptxrun_runtime::loading::Ptx;

use super::module;
use crate::state::library::{Library, Origin, kernel};
use crate::state::{PROCESS, devices, image};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::jit_options::{JitOptions, Keys, Values};
use crate::types::module::{BINARY_IS_PRESERVED, UNIFIED_TABLE};
use crate::types::pointers::{List, Out, OutList, Text};
use crate::types::status::{Failure, Result, require};

fn check_options(call: Call, keys: List<u32>, count: u32) -> Result {
    keys.read(count as usize)?.into_iter().try_for_each(|key| match key {
        UNIFIED_TABLE => Err(call.not_implemented("a table of unified functions")),
        key => require(key == BINARY_IS_PRESERVED),
    })
}

/// Makes a library, and loads it on the current device at once, so that this call reports bad code.
fn load(options: &JitOptions, ptx: ptxrun_runtime::Result<Ptx>) -> Result<Handle> {
    let library = Library::add(Origin::Given(options.conclude(ptx)?));
    let loaded = library.try_module().and_then(|module| options.conclude(module));
    loaded.map(|_| library.handle).or_else(|status| library.remove().and(Err(status)))
}

fn function_of(call: Call, kernel_handle: Handle) -> Result<Handle> {
    call.device()?;
    kernel(kernel_handle)?;
    let entry = PROCESS.kernels.get(kernel_handle)?;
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
        devices::device()?;
        let library = PROCESS.libraries.get(library).map_err(|_| Failure::INVALID_VALUE)?;
        require(matches!(library.origin, Origin::Given(_)))?;
        library.remove()
    }

    fn cuLibraryGetKernel | cudaLibraryGetKernel(
        _, kernel: Out<Handle>, library: Handle, name: Text,
    ) {
        kernel.set_with(|| PROCESS.libraries.get(library)?.kernel_handle(name.get()?))
    }

    fn cuLibraryGetKernelCount | cudaLibraryGetKernelCount(_, count: Out<u32>, library: Handle) {
        count.set(PROCESS.libraries.get(library)?.module()?.module.kernel_names().count() as u32)
    }

    fn cuLibraryEnumerateKernels | cudaLibraryEnumerateKernels(
        _, kernels: OutList<Handle>, room: u32, library: Handle
    ) {
        let library = PROCESS.libraries.get(library)?;
        let loaded = library.module()?;
        let all = loaded
            .module
            .kernel_names()
            .take(room as usize)
            .map(|name| library.kernel_handle(name));
        kernels.write(all.collect::<Result<Vec<_>>>()?)
    }

    fn cuLibraryGetModule(call, module: Out<Handle>, library: Handle) {
        call.device()?;
        module.set(PROCESS.libraries.get(library)?.module()?.publish())
    }

    fn cuLibraryGetGlobal | cudaLibraryGetGlobal(
        call, address: Out<u64>, bytes: Out<u64>, library: Handle, name: Text
    ) {
        call.device()?;
        module::describe(
            PROCESS.libraries.get(library)?.module()?.module.variable(name.get()?)?,
            address,
            bytes,
        )
    }

    fn cuLibraryGetManaged | cudaLibraryGetManaged(
        _, address: Out<u64>, bytes: Out<u64>, library: Handle, name: Text
    ) {
        let variable = PROCESS.libraries.get(library)?.module()?.module.variable(name.get()?)?;
        if variable.kind != MemoryKind::ManagedVariable {
            return Err(Failure::NOT_FOUND);
        }
        module::describe(variable, address, bytes)
    }

    /// The device reports that it has no unified function pointers, for which this is the
    /// documented answer.
    fn cuLibraryGetUnifiedFunction | cudaLibraryGetUnifiedFunction(
        _, _function: usize, library: Handle, name: Text,
    ) {
        PROCESS.libraries.get(library)?;
        name.get()?;
        Err(Failure::NOT_FOUND)
    }

    fn cuKernelGetFunction | cudaGetFuncBySymbol(call, function: Out<Handle>, kernel: Handle) {
        function.set_with(|| function_of(call, kernel))
    }

    fn cuKernelGetLibrary(_, library: Out<Handle>, kernel: Handle) {
        library.set(PROCESS.kernels.get(kernel)?.library.handle)
    }

    /// The address of a kernel's stub serves as its handle.
    fn __cudaGetKernel | cudaGetKernel(_, kernel: Out<Handle>, stub: Handle) {
        PROCESS.kernels.get(stub).map_err(|_| Failure::INVALID_FUNCTION)?;
        kernel.set(stub)
    }
}
