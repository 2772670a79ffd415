//! The sizes of the stack, of the heap, of the `printf` buffer and of the queue of launches, and
//! hints for the cache.

use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_machine::decode::MAX_STACK_BYTES;
use ptxrun_machine::memory::Heap;

use crate::{Device, Error, Result};

const STACK_GRANULE: u64 = 16;
const MAX_SYNC_DEPTH: u64 = 24;
const MAX_FETCH_BYTES: u64 = 128;

/// A limit that `cudaDeviceSetLimit` sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The size of each thread's stack.
    Stack,
    /// The size of the buffer for `printf`. It is only reported: no output is ever dropped.
    PrintfBuffer,
    /// The size of the heap for `malloc`.
    Heap,
    /// The depth to which grids may wait for their children. It is only reported: no kernel can
    /// wait so.
    SyncDepth,
    /// The most launches that one grid may make.
    PendingLaunches,
    /// The size of a fetch into the L2 cache. It is only reported.
    FetchGranularity,
    /// The part of the L2 cache that is set aside. It is always 0.
    PersistingCache,
}

#[derive(Default)]
pub(crate) struct Limits(Mutex<State>);

struct State {
    /// The value of each [`Limit`], in the order of its variants.
    sizes: [u64; 7],
    /// Whether a kernel that calls `printf` has been launched.
    is_printf_buffer_fixed: bool,
    /// The heap, which is made for the first kernel that calls `malloc` or `free`.
    heap: Option<Arc<Heap>>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            sizes: [1 << 10, 1 << 20, 8 << 20, 2, 2048, 64, 0],
            is_printf_buffer_fixed: false,
            heap: None,
        }
    }
}

impl Limits {
    pub fn reset(&self) {
        *self.0.lock() = State::default();
    }

    pub fn fix_printf_buffer(&self) {
        self.0.lock().is_printf_buffer_fixed = true;
    }

    pub fn existing_heap(&self) -> Option<Arc<Heap>> {
        self.0.lock().heap.clone()
    }

    pub fn set_heap(&self, heap: Heap) {
        self.0.lock().heap = Some(Arc::new(heap));
    }
}

impl Device {
    pub fn limit(&self, limit: Limit) -> u64 {
        self.limits.0.lock().sizes[limit as usize]
    }

    /// Sets a limit for later launches.
    pub fn set_limit(&self, limit: Limit, bytes: u64) -> Result<()> {
        let mut state = self.limits.0.lock();
        state.sizes[limit as usize] = match limit {
            Limit::Stack if bytes > MAX_STACK_BYTES.into() => {
                return Err(Error::InvalidValue(format!(
                    "a stack has at most {MAX_STACK_BYTES} bytes"
                )));
            }
            Limit::Stack => bytes.next_multiple_of(STACK_GRANULE),
            Limit::Heap if state.heap.is_some() => {
                return Err(Error::InvalidValue(
                    "a kernel that uses the heap has been launched".into(),
                ));
            }
            Limit::PrintfBuffer if state.is_printf_buffer_fixed => {
                return Err(Error::InvalidValue(
                    "a kernel that calls printf has been launched".into(),
                ));
            }
            Limit::SyncDepth if bytes > MAX_SYNC_DEPTH => {
                return Err(Error::InvalidValue(format!(
                    "grids nest at most {MAX_SYNC_DEPTH} deep"
                )));
            }
            Limit::FetchGranularity if bytes > MAX_FETCH_BYTES => {
                return Err(Error::InvalidValue(format!(
                    "a fetch has at most {MAX_FETCH_BYTES} bytes"
                )));
            }
            Limit::PersistingCache => 0,
            _ if bytes > self.properties.memory_bytes => return Err(Error::OutOfMemory(bytes)),
            _ => bytes,
        };
        Ok(())
    }

    pub(super) fn heap(&self) -> Result<Arc<Heap>> {
        let mut state = self.limits.0.lock();
        let heap = match state.heap.take() {
            Some(heap) => heap,
            None => {
                let make = if self.memory.is_watched() { Heap::guarded } else { Heap::new };
                Arc::new(make(Arc::clone(&self.memory.raw), state.sizes[Limit::Heap as usize])?)
            }
        };
        Ok(Arc::clone(state.heap.insert(heap)))
    }
}
