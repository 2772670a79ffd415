//! The driver's first way to launch, which PyCUDA still uses: a function keeps its block's shape
//! and its arguments.

use ptxrun_runtime::{Configuration, Dim3};

use crate::state::action::{Action, KernelLaunch};
use crate::state::launch::change;
use crate::state::{PROCESS, function};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::launch::Hints;
use crate::types::pointers::List;
use crate::types::status::{Failure, Result, require};

/// The most bytes that any kernel's parameters can take.
const MAX_PARAMETER_BYTES: usize = 32_764;

fn set_parameter(call: Call, function: Handle, offset: i32, value: &[u8]) -> Result {
    let start = usize::try_from(offset).map_err(|_| Failure::INVALID_VALUE)?;
    let end = start + value.len();
    require(end <= MAX_PARAMETER_BYTES)?;
    change(call, function, |setup| {
        setup.parameters.resize(end.max(setup.parameters.len()), 0);
        setup.parameters[start..end].copy_from_slice(value);
    })
}

fn shape(sizes: [i32; 3]) -> Result<Dim3> {
    require(sizes.iter().all(|&size| size > 0))?;
    Ok(Dim3::new(sizes[0] as u32, sizes[1] as u32, sizes[2] as u32))
}

fn launch(call: Call, function: Handle, grid: Dim3, stream: Handle) -> Result {
    call.device()?;
    let kernel = function::kernel(function)?;
    let setup = PROCESS
        .legacy_setups
        .lock()
        .get(&function)
        .map(|(_, setup)| setup.clone())
        .unwrap_or_default();
    let configuration = Configuration::new(
        grid,
        setup.block.ok_or(Failure::INVALID_VALUE)?,
        setup.shared_bytes.into(),
    );
    require(setup.parameter_bytes >= kernel.parameter_bytes())?;
    let mut parameters = setup.parameters;
    parameters.resize(kernel.parameter_bytes(), 0);
    call.enqueue(
        stream,
        Action::Kernel(KernelLaunch {
            function,
            kernel,
            configuration,
            parameters,
            hints: Hints::new(),
        }),
    )
}

export! {
    fn cuFuncSetBlockShape(call, function: Handle, x: i32, y: i32, z: i32) {
        let block = shape([x, y, z])?;
        change(call, function, |setup| setup.block = Some(block))
    }

    fn cuFuncSetSharedSize(call, function: Handle, bytes: u32) {
        change(call, function, |setup| setup.shared_bytes = bytes)
    }

    fn cuParamSetSize(call, function: Handle, bytes: u32) {
        require(bytes as usize <= MAX_PARAMETER_BYTES)?;
        change(call, function, |setup| setup.parameter_bytes = bytes as usize)
    }

    fn cuParamSeti(call, function: Handle, offset: i32, value: u32) {
        set_parameter(call, function, offset, &value.to_le_bytes())
    }

    fn cuParamSetf(call, function: Handle, offset: i32, value: f32) {
        set_parameter(call, function, offset, &value.to_le_bytes())
    }

    fn cuParamSetv(call, function: Handle, offset: i32, value: List<u8>, bytes: u32) {
        require(bytes as usize <= MAX_PARAMETER_BYTES)?;
        set_parameter(call, function, offset, &value.read(bytes as usize)?)
    }

    fn cuLaunch(call, function: Handle) {
        launch(call, function, Dim3::new(1, 1, 1), 0)
    }

    fn cuLaunchGrid(call, function: Handle, width: i32, height: i32) {
        launch(call, function, shape([width, height, 1])?, 0)
    }

    fn cuLaunchGridAsync(call, function: Handle, width: i32, height: i32, stream: Handle) {
        launch(call, function, shape([width, height, 1])?, stream)
    }
}
