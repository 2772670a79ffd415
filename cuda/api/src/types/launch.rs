//! The ways to pass a launch's shape and arguments.

use std::collections::BTreeMap;

use ptxrun_runtime::{Configuration, Dim3, Kernel};

use super::Handle;
use super::status::{Failure, Result, require};

/// The values of launch attributes, by their numbers.
pub type Hints = BTreeMap<u32, [u32; 16]>;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Size(pub u32, pub u32, pub u32);

/// What stands between `<<<` and `>>>`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Request {
    pub grid: Size,
    pub block: Size,
    pub shared_bytes: u64,
    pub stream: Handle,
}

/// The address of each argument. Only C code can make one.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Arguments(*const *const u8);

/// Pairs of a key and a pointer, up to a key of 0. Only C code can make one.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Extra(*const usize);

impl Arguments {
    /// Wraps addresses for the program to read. The library never follows the result.
    pub fn lent(addresses: &[usize]) -> Self {
        Self(addresses.as_ptr().cast())
    }

    fn pack(self, kernel: &Kernel) -> Result<Vec<u8>> {
        require(!self.0.is_null() || kernel.parameters().is_empty())?;
        let mut packed = vec![0; kernel.parameter_bytes()];
        for (index, parameter) in kernel.parameters().iter().enumerate() {
            // SAFETY: the caller passed a pointer for each parameter.
            let argument = unsafe { self.0.add(index).read() };
            require(!argument.is_null())?;
            // SAFETY: it points to a value of the parameter's size.
            let value = unsafe { std::slice::from_raw_parts(argument, parameter.size as usize) };
            packed[parameter.offset as usize..][..value.len()].copy_from_slice(value);
        }
        Ok(packed)
    }
}

impl Extra {
    pub const NONE: Self = Self(std::ptr::null());
    const BUFFER: usize = 1;
    const BUFFER_SIZE: usize = 2;

    fn pack(self, kernel: &Kernel) -> Result<Vec<u8>> {
        let mut buffer = 0;
        let mut size = 0;
        let mut pair = self.0;
        // SAFETY: the caller passed whole pairs and a last key, and the pointers are to a buffer
        // and its size.
        unsafe {
            while pair.read() != 0 {
                match pair.read() {
                    Self::BUFFER => buffer = pair.add(1).read(),
                    Self::BUFFER_SIZE => size = pair.add(1).read(),
                    _ => return Err(Failure::INVALID_VALUE),
                }
                pair = pair.add(2);
            }
            let needed = kernel.parameter_bytes();
            if needed == 0 {
                return Ok(Vec::new());
            }
            require(buffer != 0 && size != 0)?;
            // NCCL passes only as much of its large parameter as it has filled.
            let given = (size as *const usize).read_unaligned().min(needed);
            require(kernel.parameters().last().is_some_and(|last| given > last.offset as usize))?;
            let mut packed = std::slice::from_raw_parts(buffer as *const u8, given).to_vec();
            packed.resize(needed, 0);
            Ok(packed)
        }
    }
}

/// Packs a kernel's arguments into its parameter buffer, from whichever of the two forms is given.
pub fn pack_arguments(kernel: &Kernel, arguments: Arguments, extra: Extra) -> Result<Vec<u8>> {
    require(arguments.0.is_null() || extra.0.is_null())?;
    if extra.0.is_null() { arguments.pack(kernel) } else { extra.pack(kernel) }
}

impl Request {
    pub fn configuration(self) -> Configuration {
        let [grid, block] = [self.grid, self.block].map(|Size(x, y, z)| Dim3::new(x, y, z));
        Configuration::new(grid, block, self.shared_bytes)
    }
}

/// Gives the dynamic shared memory that a block of this many threads needs.
pub type SharedBytesOf = Option<extern "C" fn(i32) -> u64>;
