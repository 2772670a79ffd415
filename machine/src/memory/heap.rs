//! The memory that kernels get from `malloc`.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::allocator::{Allocator, GRANULE};
use super::{DeviceMemory, MemoryError};
use crate::fault::FaultKind;

/// What `malloc` aligns to.
const ALIGNMENT: u64 = 16;
/// The allocator's offsets are this many times ours, so that its granule stands for [`ALIGNMENT`].
const SCALE: u64 = GRANULE / ALIGNMENT;

/// In a guarded heap, this many bytes after each piece stay unused.
const RED_ZONE_BYTES: u64 = 64;
/// A guarded heap has this many times its size, so that even the smallest pieces fill it with their
/// red zones before the addresses run out.
const GUARDED_FACTOR: u64 = 1 + RED_ZONE_BYTES / ALIGNMENT;

/// One allocation of global memory, handed out in pieces.
#[derive(Debug)]
pub struct Heap {
    memory: Arc<DeviceMemory>,
    start: u64,
    bytes: u64,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    allocator: Allocator,
    /// The size of each live piece, by address.
    pieces: BTreeMap<u64, u64>,
    guard: Option<Guard>,
}

/// What keeps the pieces of a guarded heap apart, so that stray accesses show.
#[derive(Debug)]
struct Guard {
    /// The bytes that kernels may still get.
    room: u64,
    /// The freed pieces that are not handed out again while others will do, the oldest first.
    quarantine: VecDeque<u64>,
}

/// Returns how much of the heap's size a piece takes.
fn charge(bytes: u64) -> Option<u64> {
    bytes.max(1).checked_next_multiple_of(ALIGNMENT)
}

impl State {
    fn empty(start: u64, bytes: u64) -> Self {
        Self {
            allocator: Allocator::new(start * SCALE, bytes / ALIGNMENT * GRANULE),
            pieces: BTreeMap::new(),
            guard: None,
        }
    }
}

impl Heap {
    pub fn new(memory: Arc<DeviceMemory>, bytes: u64) -> Result<Self, MemoryError> {
        let start = memory.allocate(bytes)?;
        Ok(Self::over(memory, start, bytes))
    }

    /// Makes a heap whose pieces have red zones and a quarantine. Neither counts towards its size.
    pub fn guarded(memory: Arc<DeviceMemory>, bytes: u64) -> Result<Self, MemoryError> {
        let heap = Self::new(memory, bytes.saturating_mul(GUARDED_FACTOR))?;
        heap.state().guard = Some(Guard { room: bytes, quarantine: VecDeque::new() });
        Ok(heap)
    }

    /// Takes over a range of global memory.
    pub fn over(memory: Arc<DeviceMemory>, start: u64, bytes: u64) -> Self {
        Self { memory, start, bytes, state: Mutex::new(State::empty(start, bytes)) }
    }

    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.bytes
    }

    /// The size of each live piece, by address.
    pub fn pieces(&self) -> BTreeMap<u64, u64> {
        self.state().pieces.clone()
    }

    /// Makes these the live pieces. Returns `None`, and changes nothing, if they do not fit.
    pub fn restore(&self, pieces: &BTreeMap<u64, u64>) -> Option<()> {
        // An empty allocator hands out neighbours, so fillers put each piece in its place.
        let mut state = State::empty(self.start, self.bytes);
        let mut fillers = Vec::new();
        let mut end = 0;
        for (&address, &bytes) in pieces {
            let offset = address.checked_sub(self.start)?.checked_mul(SCALE)?;
            if offset > end {
                fillers.push(state.allocator.allocate(offset - end, 1)?.start);
            }
            end = state
                .allocator
                .allocate(bytes.checked_mul(SCALE)?, 1)
                .filter(|it| it.start == offset)?
                .end;
        }
        fillers.into_iter().try_for_each(|filler| state.allocator.free(filler).map(drop))?;
        *self.state() = State { pieces: pieces.clone(), ..state };
        Some(())
    }

    /// Allocates a piece. Returns `None` if there is no room, or if the alignment is not a power of
    /// two.
    pub fn allocate(&self, bytes: u64, alignment: Option<u64>) -> Option<u64> {
        let alignment =
            Some(alignment.unwrap_or(ALIGNMENT)).filter(|alignment| alignment.is_power_of_two())?;
        let state = &mut *self.state();
        let alignment = alignment.checked_mul(SCALE)?;
        let range = match &mut state.guard {
            None => state.allocator.allocate(bytes.checked_mul(SCALE)?, alignment)?,
            Some(Guard { room, quarantine }) => {
                let left = room.checked_sub(charge(bytes)?)?;
                loop {
                    if let Some(range) =
                        state.allocator.allocate((bytes + RED_ZONE_BYTES) * SCALE, alignment)
                    {
                        *room = left;
                        break range;
                    }
                    state.allocator.free(quarantine.pop_front()?);
                }
            }
        };
        let address = self.start + range.start / SCALE;
        state.pieces.insert(address, bytes);
        Some(address)
    }

    pub fn free(&self, address: u64) -> Result<(), FaultKind> {
        let state = &mut *self.state();
        if address == 0 {
            return Ok(());
        }
        if let Some(bytes) = state.pieces.remove(&address) {
            let offset = (address - self.start) * SCALE;
            match &mut state.guard {
                None => _ = state.allocator.free(offset),
                Some(Guard { room, quarantine }) => {
                    *room += charge(bytes).unwrap_or(0);
                    quarantine.push_back(offset);
                }
            }
            return Ok(());
        }
        Err(FaultKind::BadOperand(format!(
            "free of {address:#x}, which is not a live result of malloc"
        )))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        let _only_we_free_it = self.memory.free(self.start);
    }
}
