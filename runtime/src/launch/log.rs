//! The line that `--trace` writes when a kernel or a host kernel ends.

use std::io::Write;
use std::time::Duration;

use ptx_parser::Type;
use ptxrun_machine::launch::Launch;

use crate::{Kernel, Parameter, plain_name};

/// Formats the value of one parameter, from the buffer of all the arguments.
fn argument(parameter: &Parameter, all: &[u8]) -> String {
    let bytes = &all[parameter.offset as usize..][..parameter.size as usize];
    let bits = bytes.iter().take(8).rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    match parameter.ty {
        _ if parameter.is_array || bytes.len() > 8 => format!("<{} bytes>", bytes.len()),
        Type::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        Type::F64 => format!("{:?}", f64::from_bits(bits)),
        _ if bits > u32::MAX.into() => format!("{bits:#x}"),
        _ => bits.to_string(),
    }
}

pub(crate) fn kernel(kernel: &Kernel, launch: &Launch, failed: bool, time: Duration) {
    let Launch { grid, block, dynamic_shared_bytes, parameters, .. } = launch;
    let arguments: Vec<_> = kernel.parameters().iter().map(|it| argument(it, parameters)).collect();
    let name = plain_name(kernel.name());
    let arguments = arguments.join(", ");
    let call = format!("kernel {name}<<<{grid}, {block}, {dynamic_shared_bytes}>>>({arguments})");
    write_line(&call, failed, time);
}

pub(crate) fn host_kernel(name: &str, failed: bool, time: Duration) {
    write_line(&format!("host kernel {name}"), failed, time);
}

fn write_line(call: &str, failed: bool, time: Duration) {
    let outcome = if failed { "fault" } else { "ok" };
    let line = format!("ptxrun: {call} = {outcome}, {:.3} ms\n", time.as_secs_f64() * 1e3);
    let _nowhere_to_complain = std::io::stderr().write_all(line.as_bytes());
}
