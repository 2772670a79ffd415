//! The registers that a kernel would take on a GPU, and how many of its threads they leave room
//! for.

use ptx_parser::Tuning;
use ptxrun_machine::WARP_SIZE;

use crate::{Kernel, Properties};

/// A kernel whose count is unknown is taken to use this many registers. It is so low that it never
/// limits a block or the occupancy.
const ASSUMED: u32 = 32;
/// `ptxas` raises a lower limit to this.
const MIN_LIMIT: u32 = 24;
const MAX_PER_THREAD: u32 = 255;
/// A thread's count is rounded up to a multiple of this.
const GRANULE: u32 = 8;
/// A multiprocessor's registers are split evenly among its partitions, and each warp lies in one.
const PARTITIONS: u32 = 4;
const PER_PARTITION: u32 = 16384;
const WARP_THREADS: u32 = WARP_SIZE as u32;

/// A block of up to this many threads fits whatever its kernel's count is.
pub(super) const ALWAYS_FITTING_THREADS: u32 = resident_warps(MAX_PER_THREAD) * WARP_THREADS;

/// Returns how many warps with this many registers for each thread a multiprocessor holds.
const fn resident_warps(registers: u32) -> u32 {
    PER_PARTITION / (registers.next_multiple_of(GRANULE) * WARP_THREADS) * PARTITIONS
}

impl Kernel {
    /// Returns the number of registers of each thread. The first call may have to unpack a cubin.
    pub(crate) fn registers(&self) -> u32 {
        *self.registers.get_or_init(|| {
            let placement = &self.module.placement;
            let count =
                placement.registers.of_kernel(self.name()).or_else(|| self.register_limit());
            count
                .filter(|_| !placement.is_restored)
                .map_or(ASSUMED, |count| count.clamp(1, MAX_PER_THREAD))
        })
    }

    /// Returns the limit to which `.maxnreg`, or launch bounds with a number of blocks, hold
    /// `ptxas`.
    fn register_limit(&self) -> Option<u32> {
        let directive =
            |name| self.module.parsed[self.id()].prototype.tuning(name)?.first().copied();
        let by_bounds =
            self.thread_bound().zip(directive(Tuning::MinBlocks)).and_then(|(threads, blocks)| {
                // `ptxas` ignores a number of blocks that no multiprocessor holds.
                let is_possible = threads > 0
                    && (1..=self.module.architecture().occupancy(threads, 0)).contains(&blocks);
                let warps = is_possible
                    .then(|| (threads.div_ceil(WARP_THREADS) * blocks).div_ceil(PARTITIONS))?;
                Some(PER_PARTITION / (warps * WARP_THREADS) / GRANULE * GRANULE)
            });
        let stated = directive(Tuning::MaxRegisters).map(|limit| limit.max(MIN_LIMIT));
        stated.into_iter().chain(by_bounds).min()
    }

    /// Returns the most threads that a block can have, by the launch bounds and the registers.
    pub fn max_threads(&self) -> u32 {
        let bound = self.thread_bound().unwrap_or(Properties::MAX_BLOCK_THREADS);
        bound.min(resident_warps(self.registers()) * WARP_THREADS)
    }

    /// Returns how many blocks of this size a multiprocessor has the registers for.
    pub(super) fn occupancy_by_registers(&self, threads: u32) -> u32 {
        resident_warps(self.registers()) / threads.div_ceil(WARP_THREADS)
    }
}
