//! The driver API's modules: device code on one device.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_runtime::{Allocation, Kernel, Module};

use super::handles::{self};
use super::{PROCESS, owned};
use crate::types::Handle;
use crate::types::status::Result;

pub struct LoadedModule {
    pub module: Module,
    handle: Handle,
    /// The module's kernels, each with its handle. Each is made once, since it holds its attributes
    /// and its compiled code.
    kernels: Mutex<HashMap<String, (Arc<Kernel>, Handle)>>,
}

/// A module that was loaded into a context. A library owns its modules itself.
pub struct OwnedModule(Arc<LoadedModule>);

impl Drop for OwnedModule {
    fn drop(&mut self) {
        self.0.forget_handles();
    }
}

/// Gives a module to the current context, and returns its handle.
pub fn adopt(module: Module) -> Handle {
    let loaded = LoadedModule::new(module);
    let handle = loaded.publish();
    owned::insert(handle, OwnedModule(loaded));
    handle
}

impl LoadedModule {
    pub fn new(module: Module) -> Arc<Self> {
        Arc::new(Self { module, handle: handles::fresh(), kernels: Mutex::default() })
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

    /// Makes the module's handle valid, and returns it.
    pub fn publish(self: &Arc<Self>) -> Handle {
        PROCESS.modules.insert(self.handle, Arc::clone(self));
        self.handle
    }

    pub fn function(self: &Arc<Self>, name: &str) -> Result<Handle> {
        let (kernel, handle) = self.kernel_with_handle(name)?;
        PROCESS.functions.insert(handle, (self.publish(), kernel));
        Ok(handle)
    }

    pub fn forget_handles(&self) {
        let _never_published = PROCESS.modules.remove(self.handle);
        for (_, function) in self.kernels.lock().values() {
            let _never_published = PROCESS.functions.remove(*function);
        }
    }
}

pub fn kernel(function: Handle) -> Result<Arc<Kernel>> {
    Ok(PROCESS.functions.get(function)?.1)
}

pub fn variable(module: Handle, name: &str) -> Result<Allocation> {
    Ok(PROCESS.modules.get(module)?.module.variable(name)?)
}
