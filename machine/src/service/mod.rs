//! The functions that the device provides to kernels.

mod printf;

use crate::console::Channel;
use crate::fault::FaultKind;
use crate::launch::{Dim3, Launch};
use crate::memory::BlockMemory;
use crate::program::{AtomicOp, Service, ServiceResults};
use crate::space::Space;

impl Service {
    /// Makes one thread's call. Pointers among the arguments are generic.
    pub fn call(
        self,
        arguments: &[u64],
        memory: &mut BlockMemory,
        launch: &Launch,
        block: Dim3,
        thread: u32,
    ) -> Result<ServiceResults, FaultKind> {
        let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
        let caller = Caller { memory, thread };
        match self {
            Self::Printf => {
                let (text, status) = printf::format(&caller, argument(0), argument(1))?;
                launch.console.write(Channel::Output, &text);
                Ok([(status as u32).into(), 0, 0, 0, 0])
            }
            Self::AssertFail => {
                let string = |index| caller.string(argument(index), usize::MAX);
                let triple = |Dim3 { x, y, z }| format!("[{x},{y},{z}]");
                let block = triple(block);
                let thread = triple(launch.block.position(thread.into()));
                let parts = [
                    string(1)?,
                    format!(":{}: ", argument(2) as u32).into(),
                    string(3)?,
                    format!(": block: {block}, thread: {thread} Assertion `").into(),
                    string(0)?,
                    "` failed.\n".into(),
                ];
                launch.console.write(Channel::Error, &parts.concat());
                Err(FaultKind::Assertion)
            }
            Self::Malloc => {
                let heap = launch.heap.as_deref();
                let address =
                    heap.and_then(|heap| heap.allocate(argument(0), arguments.get(1).copied()));
                Ok([address.unwrap_or(0), 0, 0, 0, 0])
            }
            Self::Free => {
                launch.heap.iter().try_for_each(|heap| heap.free(argument(0))).map(|()| [0; _])
            }
            Self::Overflow => Err(FaultKind::StackOverflow),
            Self::WideAtomic(op) => {
                let [first, second] =
                    [1, 3].map(|at| u128::from(argument(at + 1)) << 64 | u128::from(argument(at)));
                let old = memory.update_wide(argument(0), |old| match op {
                    AtomicOp::Exchange => first,
                    _ if old == first => second,
                    _ => old,
                })?;
                Ok([old as u64, (old >> 64) as u64, 0, 0, 0])
            }
            Self::Async(op) => op.run(arguments, memory, launch, block),
            Self::Texture(op) => op.run(arguments, &launch.memory),
        }
    }
}

/// Memory as the calling thread sees it.
struct Caller<'a> {
    memory: &'a BlockMemory<'a>,
    thread: u32,
}

impl Caller<'_> {
    fn load(&self, address: u64, bytes: u32) -> Result<u64, FaultKind> {
        self.memory.load(self.thread, Space::Generic, address, bytes)
    }

    /// At most `limit` bytes of a C string.
    fn string(&self, address: u64, limit: usize) -> Result<Vec<u8>, FaultKind> {
        if address == 0 {
            return Ok(b"(null)".iter().copied().take(limit).collect());
        }
        (0..limit as u64)
            .map(|index| self.load(address.wrapping_add(index), 1).map(|byte| byte as u8))
            .take_while(|byte| byte != &Ok(0))
            .collect()
    }
}
