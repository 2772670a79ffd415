//! The driver API's modules: device code on one device.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_runtime::loading::Ptx;
use ptxrun_runtime::{Allocation, Device, Kernel, Module, Provenance};

use crate::architecture;
use crate::call::{Out, Text, require};
use crate::context::Context;
use crate::handles::{self, Handle, Handles};
use crate::list::OutList;
use crate::loading::image;
use crate::loading::options::{JitOptions, Keys, Values};
use crate::status::{Result, Status};

const EAGER_LOADING: i32 = 1; // CU_MODULE_EAGER_LOADING
const LAZY_LOADING: i32 = 2; // CU_MODULE_LAZY_LOADING

pub struct Loaded {
    pub module: Module,
    handle: Handle,
    /// A library's module has none, and lives as long as the library.
    context: Option<Context>,
    /// Each is made once, since it holds its attributes and its compiled code. It comes with its handle.
    kernels: Mutex<HashMap<String, (Arc<Kernel>, Handle)>>,
}

static MODULES: Handles<Arc<Loaded>> = Handles::new();
/// Each with the handle of its module.
static FUNCTIONS: Handles<(Handle, Arc<Kernel>)> = Handles::new();

impl Loaded {
    pub fn new(module: Module, context: Option<Context>) -> Arc<Self> {
        Arc::new(Self { module, handle: handles::fresh(), context, kernels: Mutex::default() })
    }

    pub fn kernel(&self, name: &str) -> ptxrun_runtime::Result<Arc<Kernel>> {
        Ok(self.kernel_with_handle(name)?.0)
    }

    fn kernel_with_handle(&self, name: &str) -> ptxrun_runtime::Result<(Arc<Kernel>, Handle)> {
        let mut kernels = self.kernels.lock();
        if !kernels.contains_key(name) {
            kernels.insert(name.into(), (self.module.kernel(name)?, handles::fresh()));
        }
        Ok(kernels[name].clone())
    }

    /// Makes its handle valid.
    pub fn publish(self: &Arc<Self>) -> Handle {
        MODULES.insert(self.handle, Arc::clone(self));
        self.handle
    }

    pub fn function(self: &Arc<Self>, name: &str) -> Result<Handle> {
        let (kernel, handle) = self.kernel_with_handle(name)?;
        FUNCTIONS.insert(handle, (self.publish(), kernel));
        Ok(handle)
    }

    pub fn forget_handles(&self) {
        let _never_published = MODULES.remove(self.handle);
        for (_, function) in self.kernels.lock().values() {
            let _never_published = FUNCTIONS.remove(*function);
        }
    }
}

pub fn kernel(function: Handle) -> Result<Arc<Kernel>> {
    Ok(FUNCTIONS.get(function)?.1)
}

pub fn variable(module: Handle, name: &str) -> Result<Allocation> {
    Ok(MODULES.get(module)?.module.variable(name)?)
}

pub fn unload_where(is_doomed: impl Fn(Context) -> bool) {
    let modules = MODULES.values().into_iter();
    modules
        .filter(|loaded| loaded.context.is_some_and(&is_doomed))
        .for_each(|loaded| loaded.forget_handles());
}

fn load(device: &Device, ptx: ptxrun_runtime::Result<Ptx>) -> ptxrun_runtime::Result<Handle> {
    let module = device.load_ptx(ptx?, architecture::of(device), Provenance::default())?;
    Ok(Loaded::new(module, Some(Context::implied())).publish())
}

/// The caller must want one of the two.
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

    fn cuModuleLoadDataEx(call, module: Out<Handle>, image: usize, count: u32, keys: Keys, values: Values) {
        let device = call.device()?;
        let options = JitOptions::new(call, count, keys, values)?;
        module.set_with(|| options.conclude(load(device, image::at("module", image)?)))
    }

    fn cuModuleUnload(call, module: Handle) {
        call.device()?;
        let loaded = MODULES.get(module)?;
        if loaded.context.is_none() {
            return Err(Status::NOT_PERMITTED);
        }
        loaded.forget_handles();
        Ok(())
    }

    /// Programs ask because lazy loading makes a GPU wait for its running kernels. Here it never does.
    fn cuModuleGetLoadingMode(_, mode: Out<i32>) {
        let is_eager = std::env::var_os("CUDA_MODULE_LOADING").is_some_and(|value| value == "EAGER");
        mode.set(if is_eager { EAGER_LOADING } else { LAZY_LOADING })
    }

    fn cuModuleGetFunction(call, function: Out<Handle>, module: Handle, name: Text) {
        call.device()?;
        function.set_with(|| MODULES.get(module)?.function(name.get()?))
    }

    fn cuModuleGetFunctionCount(_, count: Out<u32>, module: Handle) {
        count.set(MODULES.get(module)?.module.kernel_names().count() as u32)
    }

    fn cuModuleEnumerateFunctions(_, functions: OutList<Handle>, room: u32, module: Handle) {
        let loaded = MODULES.get(module)?;
        let all = loaded.module.kernel_names().take(room as usize).map(|name| loaded.function(name));
        functions.write(all.collect::<Result<Vec<_>>>()?)
    }

    fn cuModuleGetGlobal_v2(call, address: Out<u64>, bytes: Out<u64>, module: Handle, name: Text) {
        call.device()?;
        describe(variable(module, name.get()?)?, address, bytes)
    }

    fn cuFuncGetModule(_, module: Out<Handle>, function: Handle) {
        module.set(FUNCTIONS.get(function)?.0)
    }
}
