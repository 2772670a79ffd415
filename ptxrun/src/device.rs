//! A device, and the modules that it has loaded.

use std::fmt;
use std::sync::Arc;

use ptxrun_runtime as runtime;

use crate::hooks::{Hook, HookId};
use crate::{Buffer, Element, Error, Kernel, Options, Result};

/// A virtual GPU with its own memory and worker threads. A clone is the same device.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<runtime::Device>);

/// Loaded PTX. Its variables keep their values from launch to launch.
#[derive(Clone)]
pub struct Module {
    device: Device,
    module: Arc<runtime::Module>,
}

impl Device {
    /// Starts a device.
    pub fn new(options: Options) -> Result<Self> {
        let device = runtime::Device::new(options.0, runtime::show_on_standard_streams);
        Ok(Self(Arc::new(device.map_err(Error::new)?)))
    }

    /// Loads PTX text, or a fatbin that holds some. Messages call it `name`.
    pub fn load(&self, name: &str, image: impl AsRef<[u8]>) -> Result<Module> {
        let module = self.0.load(name, image.as_ref()).map_err(Error::new)?;
        Ok(Module { device: self.clone(), module: Arc::new(module) })
    }

    /// Registers a hook, which then receives the events of the passes that compile kernels.
    ///
    /// A kernel is compiled for each block shape, and keeps the hooks that were registered at its
    /// first launch with that shape. The emulator runs no passes.
    pub fn register_hook(&self, hook: impl Hook + 'static) -> HookId {
        self.0.hooks().register(Arc::new(hook))
    }

    /// Removes a hook, and returns whether it was registered on this device.
    pub fn unregister_hook(&self, id: HookId) -> bool {
        self.0.hooks().unregister(id)
    }

    /// Allocates a buffer that holds a copy of the values.
    pub fn buffer<T: Element>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = Buffer::allocate(self, values.len())?;
        buffer.write(values)?;
        Ok(buffer)
    }

    /// Allocates a buffer of `len` zeros.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = Buffer::allocate(self, len)?;
        self.0
            .memory()
            .fill(buffer.address(), &[0], (len * size_of::<T>()) as u64)
            .map_err(Error::new)?;
        Ok(buffer)
    }
}

impl Module {
    /// Returns the names of the kernels, as the PTX spells them.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.module.kernel_names()
    }

    /// Finds a kernel by its mangled or plain name. Keep the result: it holds the compiled code.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Ok(Kernel::new(
            self.device.clone(),
            self.module.find_kernel(Some(name)).map_err(Error::new)?,
        ))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").finish_non_exhaustive()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("kernels", &self.kernel_names().collect::<Vec<_>>()).finish()
    }
}
