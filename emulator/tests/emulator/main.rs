//! What the emulator promises beyond a kernel's results: the order of lanes, yielding, and
//! observation.

mod accesses;
mod convergence;
mod observers;
mod progress;

use std::sync::Arc;

use ptxrun_emulator::Kernel;
use ptxrun_machine::console::BufferedConsole;
use ptxrun_machine::decode::{self, Addresses};
use ptxrun_machine::engine::{Progress, RunError};
use ptxrun_machine::fault::Fault;
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::DeviceMemory;
use ptxrun_machine::program::Program;
use ptxrun_machine::space::FUNCTION_WINDOW;

const BUFFER_WORDS: usize = 2048;

struct Bench {
    program: Arc<Program>,
    kernel: Kernel,
    launch: Launch,
    buffer: u64,
}

impl Bench {
    /// `body` finds its thread's index in `%t`, a zeroed buffer at `%buffer` and its own word of
    /// that at `%own`. It may use `%r<9>`, `%d<9>`, `%h<9>`, `%p<9>` and `tile`, which is shared.
    fn new(threads: u32, body: &str) -> Self {
        Self::with_functions(threads, "", body)
    }

    fn with_functions(threads: u32, functions: &str, body: &str) -> Self {
        let text = format!(
            ".version 8.0 .target sm_80 .address_size 64
            {functions}
            .entry k(.param .u64 buffer) {{
                .reg .b32 %t, %r<9>; .reg .b64 %buffer, %own, %d<9>; .reg .b16 %h<9>; .reg .pred %p<9>;
                .shared .align 32 .b8 tile[2048];
                ld.param.u64 %buffer, [buffer]; mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 4, %buffer;
                {body}
                ret;
            }}"
        );
        let module = ptx_parser::parse(&text).unwrap_or_else(|error| panic!("{error:?} in {text}"));
        let addresses = Addresses { variables: Vec::new(), function_base: FUNCTION_WINDOW };
        let program =
            Arc::new(decode::program(&module, module.kernel("k").unwrap(), &addresses).unwrap());
        let memory = Arc::new(DeviceMemory::with_capacity(1 << 20).unwrap());
        let buffer = memory.allocate(4 * BUFFER_WORDS as u64).unwrap();
        let block = Dim3::new(threads, 1, 1);
        let mut launch =
            Launch::new(Dim3::new(2, 1, 1), block, memory, Arc::new(BufferedConsole::default()));
        launch.parameters = buffer.to_le_bytes().into();
        Self { kernel: Kernel::new(program.clone(), block).unwrap(), program, launch, buffer }
    }

    /// Runs the first block to its end, and returns the buffer.
    fn run(&self) -> Result<Vec<u32>, Fault> {
        let mut runner = self.kernel.runner(&self.launch);
        runner.start(Dim3::new(0, 0, 0));
        for _ in 0..10_000 {
            match runner.resume() {
                Ok(Progress::Finished) => return Ok(self.words()),
                Ok(Progress::Yielded) => assert!(self.kernel.can_wait()),
                Err(RunError::Fault(fault)) => return Err(*fault),
                Err(error) => panic!("{error}"),
            }
        }
        panic!("the block makes no progress");
    }

    fn words(&self) -> Vec<u32> {
        let mut words = vec![0; BUFFER_WORDS];
        self.launch.memory.read(self.buffer, bytemuck::cast_slice_mut(&mut words)).unwrap();
        words
    }

    #[track_caller]
    fn expect(&self, word: impl Fn(u32) -> u32) {
        let threads = self.launch.block.x;
        assert_eq!(
            self.run().unwrap()[..threads as usize],
            (0..threads).map(word).collect::<Vec<_>>()
        );
    }
}
