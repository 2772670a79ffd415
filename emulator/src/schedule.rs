//! Which warp of a block runs next, and for how long, under a random schedule.

use ptxrun_machine::launch::{Dim3, Launch};

use crate::paths::Strand;

/// A time slice lasts for up to two to this power instructions.
const MAX_SLICE_BITS: u32 = 8;

#[derive(Clone)]
pub struct Shuffler {
    dice: fastrand::Rng,
    /// The warps that have yet to run in this round.
    round: Vec<usize>,
}

impl Shuffler {
    pub fn new(launch: &Launch, block: Dim3) -> Option<Self> {
        let mut dice = fastrand::Rng::with_seed(launch.seed?);
        let seed = dice.u64(..).wrapping_add(launch.grid.linear(block).wrapping_mul(dice.u64(..)));
        Some(Self { dice: fastrand::Rng::with_seed(seed), round: Vec::new() })
    }

    /// Starts a round, and returns its first warp. About half of the others sit it out.
    pub fn begin_round(&mut self, warps: usize) -> usize {
        self.round = (0..warps).collect();
        self.dice.shuffle(&mut self.round);
        self.round.truncate(self.dice.usize(1..=warps));
        self.next_warp(warps)
    }

    /// Returns the next warp of the round, or `warps` once it is over.
    pub fn next_warp(&mut self, warps: usize) -> usize {
        self.round.pop().unwrap_or(warps)
    }

    pub fn slice_length(&mut self) -> u32 {
        let bits = self.dice.u32(..=MAX_SLICE_BITS);
        self.dice.u32(1..=1 << bits)
    }

    pub fn shuffle(&mut self, strands: &mut [Strand]) {
        self.dice.shuffle(strands);
    }
}
