//! The order of blocks and of lanes that a seed stands for.

use crate::launch::Launch;
use crate::{WARP_SIZE, lanes_of};

/// Blocks that can wait for earlier ones change places only within runs that are sure to be
/// resident together.
const WAITING_RUN: u64 = 8;

fn are_coprime(a: u64, b: u64) -> bool {
    if b == 0 { a == 1 } else { are_coprime(b, a % b) }
}

impl Launch {
    /// Returns which of `count` blocks, or clusters, starts at this position in the order.
    pub fn starter(&self, position: u64, count: u64, can_wait: bool) -> u64 {
        // A cluster may wait for an earlier one, which it must not have cancelled itself.
        let Some(seed) = self.seed.filter(|_| self.next_cluster.is_none()) else { return position };
        let first = if can_wait { position / WAITING_RUN * WAITING_RUN } else { 0 };
        let length = if can_wait { WAITING_RUN.min(count - first) } else { count };
        let mut dice = fastrand::Rng::with_seed(seed ^ first);
        let step =
            std::iter::repeat_with(|| dice.u64(1..=length)).find(|&step| are_coprime(length, step));
        let place = u128::from(position - first) * u128::from(step.unwrap_or(1))
            + u128::from(dice.u64(..length));
        first + (place % u128::from(length)) as u64
    }

    /// The order in which these lanes of one instruction reach memory.
    pub fn lanes_in_order(&self, lanes: u32) -> impl Iterator<Item = usize> + use<> {
        let descends = self.seed.is_some_and(|seed| seed % 2 == 1);
        let (lanes, flip) =
            if descends { (lanes.reverse_bits(), WARP_SIZE - 1) } else { (lanes, 0) };
        lanes_of(lanes).map(move |lane| lane ^ flip)
    }
}
