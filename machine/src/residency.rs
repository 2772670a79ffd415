//! Which multiprocessor each resident block is on, for a kernel that reads `%smid`.

use std::sync::{MutexGuard, PoisonError};

use crate::launch::{Dim3, Launch};

/// The blocks on each multiprocessor. Programs index scratch memory by `%smid`, so none may hold
/// more blocks than its occupancy.
#[derive(Clone)]
pub struct Residency {
    occupancy: usize,
    /// The blocks on each multiprocessor.
    blocks: Vec<Vec<Dim3>>,
}

impl Residency {
    pub fn new(multiprocessors: u32, occupancy: usize) -> Self {
        Self { occupancy, blocks: vec![Vec::new(); multiprocessors as usize] }
    }

    pub fn emptied(&self) -> Self {
        Self::new(self.blocks.len() as u32, self.occupancy)
    }
}

impl Launch {
    pub fn lock_residency(&self) -> Option<MutexGuard<'_, Residency>> {
        Some(self.residency.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Assigns a cluster's blocks to the multiprocessors round robin, passing over those that are
    /// full. The device must have room.
    pub fn admit(&self, cluster: Dim3) {
        let Some(mut residency) = self.lock_residency() else { return };
        let Residency { occupancy, blocks } = &mut *residency;
        let shape = self.cluster_shape();
        for within in (0..shape.volume()).map(|rank| shape.position(rank)) {
            let block =
                Dim3::from_fn(|axis| cluster.axis(axis) * shape.axis(axis) + within.axis(axis));
            let (earlier, later) = blocks.split_at_mut(self.first_choice(block));
            let free =
                later.iter_mut().chain(earlier).find(|residents| residents.len() < *occupancy);
            free.expect("no more blocks are resident than the device holds").push(block);
        }
    }

    pub fn retire(&self, cluster: Dim3) {
        let Some(mut residency) = self.lock_residency() else { return };
        for residents in &mut residency.blocks {
            residents.retain(|&block| self.in_clusters(block) != cluster);
        }
    }

    pub(crate) fn multiprocessor_of(&self, block: Dim3) -> u32 {
        let residency = self.lock_residency();
        let place = residency
            .and_then(|it| it.blocks.iter().position(|residents| residents.contains(&block)));
        place.unwrap_or_else(|| self.first_choice(block)) as u32
    }

    fn first_choice(&self, block: Dim3) -> usize {
        (self.grid.linear(block) % u64::from(self.multiprocessors.max(1))) as usize
    }
}
