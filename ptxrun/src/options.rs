//! The options of a device.

use std::num::NonZeroUsize;
use std::time::Duration;

use ptxrun_runtime as runtime;

use crate::{Error, Result};

/// How a [`Device`](crate::Device) runs kernels. The default is the fastest engine on all cores.
#[derive(Clone, Debug, Default)]
pub struct Options(pub(crate) runtime::Options);

/// What executes kernels. Both give the same results wherever PTX defines them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Engine {
    /// Compiles each kernel to vector code.
    Jit,
    /// Interprets each kernel instruction by instruction.
    Emulator,
}

impl Options {
    /// Reads the options from the `PTXRUN_*` environment variables. Unlike the default options,
    /// these keep compiled code in a cache on disk, unless `PTXRUN_CACHE` is `off`.
    pub fn from_environment() -> Result<Self> {
        runtime::Options::from_environment().map(Self).map_err(Error::new)
    }

    /// Chooses the engine.
    #[must_use]
    pub fn engine(mut self, engine: Engine) -> Self {
        self.0.engine = match engine {
            Engine::Jit => runtime::Engine::Jit,
            Engine::Emulator => runtime::Engine::Emulator,
        };
        self
    }

    /// Sets how many host threads run blocks. 0 means one for each core.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.0.threads = NonZeroUsize::new(threads);
        self
    }

    /// Makes a launch fault once it has run for this long.
    #[must_use]
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.0.timeout = Some(runtime::Timeout(limit));
        self
    }
}
