//! The table in which one worker sums up the atomic additions that its code defers.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ptxrun_machine::launch::Launch;

use super::host::expose;
use crate::abi::{Context, DeferredSum};

/// A small launch gets a small table, since it must clear and scan all of it.
const THREADS_PER_ENTRY: u64 = 4;
const MIN_ENTRIES: u64 = 256;
const MAX_ENTRIES: u64 = 4096;

pub struct Sums {
    entries: Vec<DeferredSum>,
    bytes: u8,
}

impl Sums {
    /// Makes a table for additions of this size, and gives it to the context.
    pub fn new(bytes: u8, launch: &Launch, context: &mut Context) -> Self {
        let threads = launch.grid.volume().saturating_mul(launch.block.volume());
        let count =
            (threads / THREADS_PER_ENTRY).clamp(MIN_ENTRIES, MAX_ENTRIES).next_power_of_two();
        let mut entries = vec![DeferredSum::default(); count as usize];
        (context.sums, context.sum_mask) = (expose(&mut entries), entries.len() - 1);
        context.sums_pause = DeferredSum::LEAST_PAUSE;
        Self { entries, bytes }
    }

    /// Makes the additions, and empties the table.
    pub fn flush(&mut self) {
        let table = self.entries.as_ptr().addr();
        for entry in self.entries.iter_mut().filter(|entry| entry.place != 0) {
            let DeferredSum { place, sum } = std::mem::take(entry);
            let place = std::ptr::with_exposed_provenance_mut::<u32>(table.wrapping_add(place));
            // SAFETY: the code has tested the bounds and the alignment of the place, and the runner
            // that owns this table borrows the launch's memory.
            unsafe {
                match self.bytes {
                    4 => _ = AtomicU32::from_ptr(place).fetch_add(sum as u32, Relaxed),
                    _ => _ = AtomicU64::from_ptr(place.cast()).fetch_add(sum, Relaxed),
                }
            }
        }
    }
}

impl Drop for Sums {
    fn drop(&mut self) {
        self.flush();
    }
}
