//! Tests of the semantics, memory, services and rendezvous that both engines share.

mod approximations;
mod budget;
#[cfg(target_arch = "x86_64")]
mod host_fpu;
mod memory;
mod rendezvous;
mod samples;
mod semantics;
mod services;
mod textures;
mod warp_functions;

use std::sync::Arc;

use ptxrun_machine::console::BufferedConsole;
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::DeviceMemory;
use ptxrun_machine::program::Program;

/// A launch of 8x5 threads, with 64 bytes each of static shared memory and of stack.
fn small_launch() -> (Program, Launch, Arc<BufferedConsole>) {
    let mut program = Program::default();
    program.static_shared_bytes = 64;
    program.stack_bytes = 64;
    let memory = DeviceMemory::with_capacity(1 << 24).unwrap();
    let console = Arc::new(BufferedConsole::default());
    (
        program,
        Launch::new(Dim3::new(3, 2, 1), Dim3::new(8, 5, 1), Arc::new(memory), console.clone()),
        console,
    )
}
