//! Typed arrays in device memory.

use std::marker::PhantomData;

use ptxrun_runtime::{self as runtime, MemoryKind, Stream};

use crate::{Device, Error, Result};

/// A number type that a [`Buffer`] can hold and a kernel can take.
pub trait Element: sealed::Sealed {}

pub(crate) mod sealed {
    /// Keeps other crates from implementing [`Element`](super::Element).
    pub trait Sealed: bytemuck::Pod {
        const IS_FLOAT: bool;
    }
}

macro_rules! elements {
    ($is_float:literal: $($type:ty),*) => {$(
        impl Element for $type {}

        impl sealed::Sealed for $type {
            const IS_FLOAT: bool = $is_float;
        }
    )*};
}

elements!(false: u8, u16, u32, u64, i8, i16, i32, i64);
elements!(true: f32, f64);

/// An array in device memory, freed when it is dropped.
#[derive(Debug)]
pub struct Buffer<T> {
    pub(crate) device: Device,
    address: u64,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    pub(crate) fn allocate(device: &Device, len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>()) as u64;
        let address = device.0.memory().allocate(bytes, MemoryKind::Device).map_err(Error::new)?;
        Ok(Self { device: device.clone(), address, len, element: PhantomData })
    }

    /// Returns the number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether the buffer has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns the device address of the first element, for storing in another buffer or in a
    /// structure.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Copies the elements to the host.
    pub fn read(&self) -> Result<Vec<T>> {
        let device = &self.device.0;
        let mut values = vec![T::zeroed(); self.len];
        let read = || device.memory().read(self.address, bytemuck::cast_slice_mut(&mut values));
        device.in_order(Stream::LEGACY, read).map_err(Error::new)?;
        Ok(values)
    }

    /// Replaces the elements. There must be exactly one value for each.
    pub fn write(&self, values: &[T]) -> Result<()> {
        if values.len() != self.len {
            let problem =
                format!("cannot write {} values to a buffer of {}", values.len(), self.len);
            return Err(Error::new(runtime::Error::InvalidValue(problem)));
        }
        let device = &self.device.0;
        let write = || device.memory().write(self.address, bytemuck::cast_slice(values));
        device.in_order(Stream::LEGACY, write).map_err(Error::new)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // The buffer owns the allocation, so nothing else can have freed it.
        let _ = self.device.0.memory().free(self.address);
    }
}
