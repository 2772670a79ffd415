//! cudarc: a module, a stream of its own, and a launch.

use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

fn main() -> Result<(), DriverError> {
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let module = context.load_module(Ptx::from_src(include_str!("../../../../examples/saxpy.ptx")))?;
    let saxpy = module.load_function("saxpy")?;
    let values: Vec<f32> = (0..3000).map(|value| value as f32).collect();
    let x = stream.clone_htod(&values)?;
    let mut y = stream.clone_htod(&values)?;
    let mut launch = stream.launch_builder(&saxpy);
    // SAFETY: these are the kernel's parameters.
    unsafe { launch.arg(&3000u32).arg(&2.5f32).arg(&x).arg(&mut y).launch(LaunchConfig::for_num_elems(3000)) }?;
    assert_eq!(stream.clone_dtoh(&y)?, Vec::from_iter(values.iter().map(|value| 3.5 * value)));
    println!("passed");
    Ok(())
}
