//! The calls that load modules, and find their functions and variables.

use ptxrun_runtime::loading::Ptx;
use ptxrun_runtime::{Allocation, Device};

use crate::state::module::{OwnedModule, adopt, variable};
use crate::state::{PROCESS, architecture, image, owned};
use crate::types::Handle;
use crate::types::jit_options::{JitOptions, Keys, Values};
use crate::types::module::{EAGER_LOADING, LAZY_LOADING};
use crate::types::pointers::{Out, OutList, Text};
use crate::types::status::{Failure, Result, require};

fn load(device: &Device, ptx: ptxrun_runtime::Result<Ptx>) -> ptxrun_runtime::Result<Handle> {
    let module = device.load_ptx(ptx?, architecture::of(device), None)?;
    Ok(adopt(module))
}

/// Gives a variable's address and size. The caller must ask for at least one of them.
pub fn describe(variable: Allocation, address: Out<u64>, bytes: Out<u64>) -> Result {
    let taken = [address.set(variable.start), bytes.set(variable.bytes)];
    require(taken.iter().any(Result::is_ok))
}

export! {
    fn cuModuleLoad(call, module: Out<Handle>, path: Text) {
        let device = call.device()?;
        module.set_with(|| Ok(load(device, image::in_file(path.get()?)?)?))
    }

    fn cuModuleLoadData | cuModuleLoadFatBinary(call, module: Out<Handle>, image: usize) {
        let device = call.device()?;
        module.set_with(|| Ok(load(device, image::at("module", image)?)?))
    }

    fn cuModuleLoadDataEx(
        call, module: Out<Handle>, image: usize, count: u32, keys: Keys, values: Values,
    ) {
        let device = call.device()?;
        let options = JitOptions::new(call, count, keys, values)?;
        module.set_with(|| options.conclude(load(device, image::at("module", image)?)))
    }

    fn cuModuleUnload(call, module: Handle) {
        call.device()?;
        PROCESS.modules.get(module)?;
        // A module that no context owns is a library's.
        owned::destroy::<OwnedModule>(module).map_err(|_| Failure::NOT_PERMITTED)
    }

    /// Programs ask because lazy loading makes a GPU wait for its running kernels. Here it never
    /// does.
    fn cuModuleGetLoadingMode(_, mode: Out<i32>) {
        let is_eager =
            std::env::var_os("CUDA_MODULE_LOADING").is_some_and(|value| value == "EAGER");
        mode.set(if is_eager { EAGER_LOADING } else { LAZY_LOADING })
    }

    fn cuModuleGetFunction(call, function: Out<Handle>, module: Handle, name: Text) {
        call.device()?;
        function.set_with(|| PROCESS.modules.get(module)?.function(name.get()?))
    }

    fn cuModuleGetFunctionCount(_, count: Out<u32>, module: Handle) {
        count.set(PROCESS.modules.get(module)?.module.kernel_names().count() as u32)
    }

    fn cuModuleEnumerateFunctions(_, functions: OutList<Handle>, room: u32, module: Handle) {
        let loaded = PROCESS.modules.get(module)?;
        let all =
            loaded.module.kernel_names().take(room as usize).map(|name| loaded.function(name));
        functions.write(all.collect::<Result<Vec<_>>>()?)
    }

    fn cuModuleGetGlobal_v2(call, address: Out<u64>, bytes: Out<u64>, module: Handle, name: Text) {
        call.device()?;
        describe(variable(module, name.get()?)?, address, bytes)
    }

    fn cuFuncGetModule(_, module: Out<Handle>, function: Handle) {
        module.set(PROCESS.functions.get(function)?.0)
    }
}
