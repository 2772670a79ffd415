//! Kernel launches.

pub mod extended;
mod legacy;
mod limits;
mod occupancy;
mod tensor_map;

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use ptxrun_runtime::{Configuration, Dim3, Kernel};

use crate::action::{Action, Hints, KernelLaunch};
use crate::call::{Call, Out, require};
use crate::handles::Handle;
use crate::status::{Result, Status};
use crate::{function, module};

#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Size(u32, u32, u32);

/// What stands between `<<<` and `>>>`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Request {
    grid: Size,
    block: Size,
    shared_bytes: u64,
    stream: Handle,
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
    /// For the program to read, not for us.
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
        // SAFETY: the caller passed whole pairs and a last key, and the pointers are to a buffer and its size.
        unsafe {
            while pair.read() != 0 {
                match pair.read() {
                    Self::BUFFER => buffer = pair.add(1).read(),
                    Self::BUFFER_SIZE => size = pair.add(1).read(),
                    _ => return Err(Status::INVALID_VALUE),
                }
                pair = pair.add(2);
            }
            let needed = kernel.parameter_bytes();
            if needed == 0 {
                return Ok(Vec::new());
            }
            require(buffer != 0 && size != 0 && (size as *const usize).read_unaligned() >= needed)?;
            Ok(std::slice::from_raw_parts(buffer as *const u8, needed).to_vec())
        }
    }
}

impl Request {
    fn configuration(self) -> Configuration {
        let [grid, block] = [self.grid, self.block].map(|Size(x, y, z)| Dim3::new(x, y, z));
        Configuration::new(grid, block, self.shared_bytes)
    }

    fn launch(
        self,
        call: Call,
        function: Handle,
        cooperative: bool,
        values: (Arguments, Extra),
    ) -> Result {
        let configuration = Configuration { cooperative, ..self.configuration() };
        submit(call, self.stream, function, configuration, Hints::new(), values)
    }
}

fn submit(
    call: Call,
    stream: Handle,
    function: Handle,
    configuration: Configuration,
    hints: Hints,
    (arguments, extra): (Arguments, Extra),
) -> Result {
    // A `CUkernel` belongs to no context, so the driver needs none but the stream's.
    if !call.is_driver || module::kernel(function).is_ok() {
        call.device()?;
    }
    call.stream_info(stream)?.owner.within(|| {
        let (kernel, parameters) = bind(function, arguments, extra)?;
        call.enqueue(
            stream,
            Action::Kernel(KernelLaunch { function, kernel, configuration, parameters, hints }),
        )
    })
}

/// The kernel, and the bytes of its parameters from whichever of the two forms is given.
pub fn bind(
    function: Handle,
    arguments: Arguments,
    extra: Extra,
) -> Result<(Arc<Kernel>, Vec<u8>)> {
    let kernel = function::kernel(function)?;
    require(arguments.0.is_null() || extra.0.is_null())?;
    let parameters = if extra.0.is_null() { arguments.pack(&kernel) } else { extra.pack(&kernel) }?;
    Ok((kernel, parameters))
}

struct Pending {
    request: Request,
    below: Option<Box<Pending>>,
}

// A stack, since a launch's arguments may launch kernels themselves. It is empty between launches, and has no
// destructor so that the program's destructors can still use it.
thread_local!(static PENDING: ManuallyDrop<Cell<Option<Box<Pending>>>> = const { ManuallyDrop::new(Cell::new(None)) });

export! {
    fn __cudaPushCallConfiguration(_, grid: Size, block: Size, shared_bytes: u64, stream: Handle) {
        let request = Request { grid, block, shared_bytes, stream };
        PENDING.with(|top| top.set(Some(Box::new(Pending { request, below: top.take() }))));
        Ok(())
    }

    fn __cudaPopCallConfiguration(
        _, grid: Out<Size>, block: Out<Size>, shared_bytes: Out<u64>, stream: Out<Handle>
    ) {
        let Pending { request, below } = *PENDING.with(|top| top.take()).ok_or(Status::MISSING_CONFIGURATION)?;
        PENDING.with(|top| top.set(below));
        grid.set(request.grid)?;
        block.set(request.block)?;
        shared_bytes.set(request.shared_bytes)?;
        stream.set(request.stream)
    }

    fn __cudaLaunchKernel | __cudaLaunchKernel_ptsz | cudaLaunchKernel | cudaLaunchKernel_ptsz(
        call, function: Handle, grid: Size, block: Size, arguments: Arguments, shared_bytes: u64, stream: Handle
    ) {
        let request = Request { grid, block, shared_bytes, stream };
        request.launch(call, function, false, (arguments, Extra::NONE))
    }

    fn cudaLaunchCooperativeKernel | cudaLaunchCooperativeKernel_ptsz(
        call, function: Handle, grid: Size, block: Size, arguments: Arguments, shared_bytes: u64, stream: Handle
    ) {
        let request = Request { grid, block, shared_bytes, stream };
        request.launch(call, function, true, (arguments, Extra::NONE))
    }

    fn cuLaunchKernel | cuLaunchKernel_ptsz(
        call, function: Handle, grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: Handle, arguments: Arguments, extra: Extra
    ) {
        let grid = Size(grid_x, grid_y, grid_z);
        let block = Size(block_x, block_y, block_z);
        let request = Request { grid, block, shared_bytes: shared_bytes.into(), stream };
        request.launch(call, function, false, (arguments, extra))
    }

    fn cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(
        call, function: Handle, grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: Handle, arguments: Arguments
    ) {
        let grid = Size(grid_x, grid_y, grid_z);
        let block = Size(block_x, block_y, block_z);
        let request = Request { grid, block, shared_bytes: shared_bytes.into(), stream };
        request.launch(call, function, true, (arguments, Extra::NONE))
    }
}
