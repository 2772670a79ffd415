//! One run of a kernel over a grid.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::console::Console;
use crate::memory::{DeviceMemory, Heap};
use crate::residency::Residency;

#[derive(Clone)]
pub struct Launch {
    pub grid: Dim3,
    pub block: Dim3,
    /// The blocks of a cluster, if the launch or the kernel gives a shape. It divides the grid.
    pub cluster: Option<Dim3>,
    pub dynamic_shared_bytes: u32,
    pub parameters: Vec<u8>,
    pub memory: Arc<DeviceMemory>,
    /// The heap from which `malloc` takes memory. Without one, it fails.
    pub heap: Option<Arc<Heap>>,
    pub console: Arc<dyn Console>,
    /// The values of `%envreg0` to `%envreg31`.
    pub environment: [u32; 32],
    /// Where the blocks' own global memory starts, if the kernel asks for any.
    pub block_memory: u64,
    /// The lowest cluster that has neither started nor been cancelled, if the launch can cancel
    /// any. Whatever starts the clusters must then take them from here, one at a time.
    pub next_cluster: Option<Arc<AtomicU64>>,
    pub grid_id: u64,
    pub multiprocessors: u32,
    /// The multiprocessor of each resident block. It is tracked only if the kernel reads `%smid`.
    pub residency: Option<Arc<Mutex<Residency>>>,
    /// How many warps a multiprocessor holds at once.
    pub multiprocessor_warps: u32,
    /// The GPU that the device reports: 80 for sm_80.
    pub architecture: u32,
    /// The seed of a random schedule, in which the emulator runs lanes, warps and blocks.
    pub seed: Option<u64>,
    /// A flag that is set when the launch has used up its time, if that has a limit.
    pub alarm: Option<Arc<AtomicBool>>,
}

impl Launch {
    /// A launch with no parameters or dynamic shared memory, on a device with one multiprocessor.
    pub fn new(
        grid: Dim3,
        block: Dim3,
        memory: Arc<DeviceMemory>,
        console: Arc<dyn Console>,
    ) -> Self {
        Self {
            grid,
            block,
            cluster: None,
            dynamic_shared_bytes: 0,
            parameters: Vec::new(),
            memory,
            heap: None,
            console,
            environment: [0; 32],
            block_memory: 0,
            next_cluster: None,
            grid_id: 1,
            seed: None,
            alarm: None,
            multiprocessors: 1,
            residency: None,
            multiprocessor_warps: 64,
            architecture: 80,
        }
    }

    #[inline(always)]
    pub fn is_overdue(&self) -> bool {
        self.alarm.as_ref().is_some_and(|alarm| alarm.load(Relaxed))
    }

    /// The parameters in parts of eight bytes, among which are the pointers.
    pub fn double_words(&self) -> impl Iterator<Item = u64> {
        self.parameters.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes))
    }

    pub fn cluster_shape(&self) -> Dim3 {
        self.cluster.unwrap_or(Dim3::ONE)
    }

    /// The position of a block's cluster. Of the grid's size, it gives that size in clusters.
    pub fn in_clusters(&self, blocks: Dim3) -> Dim3 {
        Dim3::from_fn(|axis| blocks.axis(axis) / self.cluster_shape().axis(axis))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

impl Dim3 {
    pub const ONE: Self = Self::new(1, 1, 1);

    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Self { x, y, z }
    }

    pub fn from_fn(component: impl Fn(u8) -> u32) -> Self {
        Self::new(component(0), component(1), component(2))
    }

    /// The component along axis 0, 1 or 2.
    pub const fn axis(self, axis: u8) -> u32 {
        [self.x, self.y, self.z][axis as usize]
    }

    pub const fn volume(self) -> u64 {
        (self.x as u64 * self.y as u64).saturating_mul(self.z as u64)
    }

    /// The position of element number `linear` in a shape of this size, with x running fastest.
    pub const fn position(self, linear: u64) -> Self {
        let x = self.x as u64;
        let y = self.y as u64;
        Self::new((linear % x) as u32, (linear / x % y) as u32, (linear / x / y) as u32)
    }

    /// The inverse of [`Self::position`].
    pub const fn linear(self, position: Self) -> u64 {
        (position.z as u64 * self.y as u64 + position.y as u64) * self.x as u64 + position.x as u64
    }
}

impl std::fmt::Display for Dim3 {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "({},{},{})", self.x, self.y, self.z)
    }
}
