//! `clusterlaunchcontrol.try_cancel`: a running cluster takes over the work of one that has not
//! started.

use std::sync::atomic::Ordering::Relaxed;

use super::{Direction, bulk};
use crate::fault::FaultKind;
use crate::launch::{Dim3, Launch};
use crate::memory::BlockMemory;

/// The response is four words: the index of the cancelled cluster's first block, then 1. A failure
/// is all zeros.
const RESPONSE_BYTES: u32 = 16;

/// A cluster cancels only those that come less than this far after it, and less far in a small
/// grid. So some requests succeed and some fail however few host threads there are, and a failure
/// is for good.
const MAX_REACH: u64 = 64;

/// The first block of the cluster that this block cancels, if it can.
fn cancel(launch: &Launch, block: Dim3) -> Option<Dim3> {
    let grid = launch.in_clusters(launch.grid);
    let reach = (grid.volume() / 4).clamp(2, MAX_REACH);
    let end = grid.volume().min(grid.linear(launch.in_clusters(block)) + reach);
    let advance = |next| (next < end).then_some(next + 1);
    let cluster =
        grid.position(launch.next_cluster.as_ref()?.try_update(Relaxed, Relaxed, advance).ok()?);
    Some(Dim3::from_fn(|axis| cluster.axis(axis) * launch.cluster_shape().axis(axis)))
}

pub fn request(
    memory: &mut BlockMemory,
    launch: &Launch,
    block: Dim3,
    arguments: &[u64],
) -> Result<(), FaultKind> {
    bulk::deliver(
        memory,
        Direction::ToShared,
        arguments[0],
        &arguments[1..],
        RESPONSE_BYTES,
        |memory, address| {
            let place = memory.shared_range(address, RESPONSE_BYTES, RESPONSE_BYTES, true)?;
            let response = cancel(launch, block).map_or([0; 4], |Dim3 { x, y, z }| [x, y, z, 1]);
            place.copy_from_slice(bytemuck::bytes_of(&response));
            Ok(())
        },
    )
}
