//! Counts how often each instruction runs, from whole stretches of them.

use ptxrun_emulator::Stretch;
use ptxrun_machine::WARP_SIZE;

/// The warps and the lanes that have run each decoded instruction, as a difference array. A stretch
/// adds at its start and subtracts at its end, whatever its length.
pub struct Executions(Vec<[u64; 2]>);

impl Executions {
    pub fn new(instructions: usize) -> Self {
        Self(vec![[0; 2]; instructions + 1])
    }

    /// Counts a stretch, whose first instruction has the index `start`.
    #[inline(always)]
    pub fn add(&mut self, start: usize, stretch: Stretch) {
        let end = start + stretch.length as usize;
        let lanes = if stretch.lanes == u32::MAX {
            WARP_SIZE as u64
        } else {
            stretch.lanes.count_ones().into()
        };
        let [from, to] = [self.0[start], self.0[end]];
        self.0[start] = [from[0].wrapping_add(1), from[1].wrapping_add(lanes)];
        self.0[end] = [to[0].wrapping_sub(1), to[1].wrapping_sub(lanes)];
    }

    /// Returns the warps and the lanes of each instruction.
    pub fn totals(&self) -> Vec<[u64; 2]> {
        let sums = self.0.iter().scan([0_u64; 2], |sums, difference| {
            *sums = [0, 1].map(|which| sums[which].wrapping_add(difference[which]));
            Some(*sums)
        });
        sums.collect()
    }
}
