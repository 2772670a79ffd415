//! The values of special registers.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use crate::WARP_SIZE;
use crate::launch::{Dim3, Launch};
use crate::program::{Program, Special};

static CLOCK_START: LazyLock<Instant> = LazyLock::new(Instant::now);

impl Special {
    /// The value for a thread, given by its linear index, of the block at this position in the
    /// grid. `%clock` ticks once in a nanosecond.
    #[inline]
    pub fn value(self, program: &Program, launch: &Launch, block: Dim3, thread: u32) -> u64 {
        let word: u32 = match self {
            Self::BlockSize(axis) => launch.block.axis(axis),
            Self::BlockIndex(axis) => block.axis(axis),
            Self::GridSize(axis) => launch.grid.axis(axis),
            Self::ClusterSize(axis) => launch.cluster_shape().axis(axis),
            Self::IsExplicitCluster => launch.cluster.is_some().into(),
            Self::Warp => thread / WARP_SIZE as u32,
            Self::ThreadIndex(_)
            | Self::Lane
            | Self::LaneMaskEq
            | Self::LaneMaskLt
            | Self::LaneMaskLe
            | Self::LaneMaskGt
            | Self::LaneMaskGe => self.of_position(launch.block, thread).unwrap_or_default(),
            Self::Multiprocessor => launch.multiprocessor_of(block),
            Self::MultiprocessorCount => launch.multiprocessors,
            Self::MultiprocessorWarps => launch.multiprocessor_warps,
            Self::DynamicSharedBytes => launch.dynamic_shared_bytes,
            Self::TotalSharedBytes => program.static_shared_bytes + launch.dynamic_shared_bytes,
            Self::Environment(index) => launch.environment[usize::from(index)],
            Self::BlockMemory => {
                let bytes = u64::from(program.block_memory_bytes.unwrap_or(0));
                return launch.block_memory + launch.grid.linear(block) * bytes;
            }
            Self::GridId => return launch.grid_id,
            Self::Clock => return CLOCK_START.elapsed().as_nanos() as u64,
            Self::GlobalTimer => {
                return SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
                    as u64;
            }
        };
        word.into()
    }

    /// The value for a thread of a block of this shape, if the register is one that differs from
    /// lane to lane.
    #[inline]
    pub fn of_position(self, shape: Dim3, thread: u32) -> Option<u32> {
        let lane = thread % WARP_SIZE as u32;
        let own = 1 << lane;
        let below = (1 << lane) - 1;
        Some(match self {
            Self::ThreadIndex(axis) => shape.position(thread.into()).axis(axis),
            Self::Lane => lane,
            Self::LaneMaskEq => own,
            Self::LaneMaskLt => below,
            Self::LaneMaskLe => below | own,
            Self::LaneMaskGt => !(below | own),
            Self::LaneMaskGe => !below,
            _ => return None,
        })
    }
}
