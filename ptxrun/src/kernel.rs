//! Kernels, and the shapes and arguments of their launches.

use std::fmt;
use std::sync::Arc;

use ptxrun_runtime::{self as runtime, Configuration, Dim3, Stream, ValueKind};

use crate::{Buffer, Device, Element, Error, Result};

/// A kernel of a loaded module. It is compiled on its first launch with each block shape.
#[derive(Clone)]
pub struct Kernel {
    device: Device,
    kernel: Arc<runtime::Kernel>,
}

/// The grid, block and shared memory of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Shape(Configuration);

/// The value of one kernel parameter. Make one with `into()` from a number or a reference to a
/// [`Buffer`].
#[derive(Clone, Debug)]
pub struct Argument<'a> {
    kind: ValueKind,
    bytes: Vec<u8>,
    /// The device that owns the buffer, if the argument is one.
    owner: Option<&'a Device>,
}

impl Kernel {
    pub(crate) fn new(device: Device, kernel: Arc<runtime::Kernel>) -> Self {
        Self { device, kernel }
    }

    /// Returns the kernel's name, as the PTX spells it.
    pub fn name(&self) -> &str {
        self.kernel.name()
    }

    /// Runs the kernel to its end, with one argument for each parameter.
    pub fn launch(&self, shape: Shape, arguments: &[Argument<'_>]) -> Result<()> {
        self.run(shape.0, arguments).map_err(Error::new)
    }

    fn run(&self, configuration: Configuration, arguments: &[Argument<'_>]) -> runtime::Result<()> {
        let device = &self.device.0;
        let is_foreign = |argument: &Argument| {
            argument.owner.is_some_and(|owner| !Arc::ptr_eq(&owner.0, device))
        };
        if let Some(index) = arguments.iter().position(is_foreign) {
            return Err(self
                .kernel
                .wrong_arguments(&format!("argument {index} is a buffer of another device")));
        }
        let values: Vec<_> =
            arguments.iter().map(|argument| (argument.kind, &argument.bytes[..])).collect();
        let parameters = self.kernel.pack(&values)?;
        self.kernel.allow_all()?;
        device.launch(Stream::LEGACY, &self.kernel, configuration, parameters)?;
        device.synchronize()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name()).finish()
    }
}

/// Makes a three-dimensional size, in which the axes that are left out are 1.
fn to_dim3<const N: usize>(sizes: [u32; N]) -> Dim3 {
    const { assert!(N <= 3, "a shape has at most three sizes") };
    Dim3::from_fn(|axis| sizes.get(usize::from(axis)).copied().unwrap_or(1))
}

impl Shape {
    /// Makes a shape from the grid's size in blocks and the block's size in threads. Each array
    /// holds the sizes along x, y and z, and those that are left out are 1.
    pub fn new<const G: usize, const B: usize>(grid: [u32; G], block: [u32; B]) -> Self {
        Self(Configuration::new(to_dim3(grid), to_dim3(block), 0))
    }

    /// Groups the blocks into clusters of this shape, which must divide the grid.
    #[must_use]
    pub fn cluster<const C: usize>(mut self, blocks: [u32; C]) -> Self {
        self.0.cluster = Some(to_dim3(blocks));
        self
    }

    /// Gives each block this many bytes of dynamic shared memory.
    #[must_use]
    pub fn shared(mut self, bytes: u32) -> Self {
        self.0.dynamic_shared_bytes = bytes.into();
        self
    }

    /// Makes the launch cooperative, so that the whole grid can synchronise.
    #[must_use]
    pub fn cooperative(mut self) -> Self {
        self.0.cooperative = true;
        self
    }
}

impl Argument<'_> {
    /// Makes an argument from the bytes of any parameter, such as a structure passed by value.
    pub fn bytes(bytes: &[u8]) -> Self {
        Self { kind: ValueKind::Bytes, bytes: bytes.to_vec(), owner: None }
    }
}

impl<T: Element> From<T> for Argument<'_> {
    fn from(value: T) -> Self {
        let kind = if T::IS_FLOAT { ValueKind::Float } else { ValueKind::Integer };
        Self { kind, bytes: bytemuck::bytes_of(&value).to_vec(), owner: None }
    }
}

impl<'a, T: Element> From<&'a Buffer<T>> for Argument<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self {
            kind: ValueKind::Pointer,
            bytes: buffer.address().to_le_bytes().into(),
            owner: Some(&buffer.device),
        }
    }
}
