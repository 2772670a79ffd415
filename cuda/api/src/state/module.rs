//! The driver API's modules: device code on one device.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_runtime::{Allocation, Kernel, Module};

use super::context::Context;
use super::handles::{self, Handles};
use crate::types::Handle;
use crate::types::status::Result;

pub struct Loaded {
    pub module: Module,
    handle: Handle,
    /// A library's module has none, and lives as long as the library.
    pub context: Option<Context>,
    /// Each is made once, since it holds its attributes and its compiled code. It comes with its handle.
    kernels: Mutex<HashMap<String, (Arc<Kernel>, Handle)>>,
}

pub static MODULES: Handles<Arc<Loaded>> = Handles::new();

/// Each with the handle of its module.
pub static FUNCTIONS: Handles<(Handle, Arc<Kernel>)> = Handles::new();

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
