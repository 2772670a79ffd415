//! How the devices reach each other and the host. All are peers on one PCI host bridge.

use ptxrun_common::{Address, Failure, Kind, Out, Result, export, require};

use crate::identity::Gpu;
use crate::system::System;
use crate::write_list;

// These are values of `nvmlGpuTopologyLevel_t`.
const SAME_BOARD: u32 = 0;
const HOST_BRIDGE: u32 = 30;
const WHOLE_SYSTEM: u32 = 50;

#[export("nvmlDeviceGetBusType")]
fn get_bus_type(_device: Gpu, bus_type: Out<u32>) -> Result {
    const PCI_EXPRESS: u32 = 2;
    bus_type.set(PCI_EXPRESS)
}

/// The link is nominal, like the memory's bus. XLA logs an error for a device that has none.
#[export("nvmlDeviceGet{Curr,Max}PcieLinkGeneration")]
fn get_link_generation(_device: Gpu, generation: Out<u32>) -> Result {
    generation.set(4)
}

#[export("nvmlDeviceGet{Curr,Max}PcieLinkWidth")]
fn get_link_width(_device: Gpu, lanes: Out<u32>) -> Result {
    lanes.set(16)
}

#[export("nvmlDeviceGetP2PStatus")]
fn get_peer_status(_first: Gpu, _second: Gpu, capability: u32, status: Out<u32>) -> Result {
    const NVLINK: u32 = 2;
    const UNKNOWN: u32 = 5;
    const WORKS: u32 = 0;
    const NOT_SUPPORTED: u32 = 5;
    require(capability < UNKNOWN, "p2pIndex", "is unknown")?;
    status.set(if capability == NVLINK { NOT_SUPPORTED } else { WORKS })
}

#[export("nvmlDeviceOnSameBoard")]
fn are_on_same_board(first: Gpu, second: Gpu, answer: Out<i32>) -> Result {
    answer.set((first == second).into())
}

#[export("nvmlDeviceGetTopologyCommonAncestor")]
fn get_common_ancestor(first: Gpu, second: Gpu, level: Out<u32>) -> Result {
    level.set(if first == second { SAME_BOARD } else { HOST_BRIDGE })
}

/// A count of 0 asks how many there are.
#[export("nvmlDeviceGetTopologyNearestGpus")]
fn get_nearest(
    system: System, device: Gpu, level: u32, count: Out<u32>, devices: Address,
) -> Result {
    require(level <= WHOLE_SYSTEM && level.is_multiple_of(10), "level", "is unknown")?;
    let all = (0..system.units).map(|unit| Gpu { unit });
    let near: Vec<_> =
        all.filter(|&other| other != device && level >= HOST_BRIDGE).map(Gpu::handle).collect();
    match count.0.read::<u32>(1)?[0] {
        0 => count.set(near.len() as u32),
        _ => write_list(count, devices, &near),
    }
}

/// A mask with room for the most processors that Linux supports.
type Processors = [u64; 128];

fn checked(status: i32) -> Result {
    let failure = || Failure::new(Kind::Internal, "the system has refused a mask of processors");
    (status == 0).then_some(()).ok_or_else(failure)
}

/// Every processor that the process may use is as near to a device as any other.
fn near_processors() -> Result<Processors> {
    let mut mask: Processors = [0; _];
    // SAFETY: the mask has this size.
    checked(unsafe {
        libc::sched_getaffinity(libc::getpid(), size_of_val(&mask), mask.as_mut_ptr().cast())
    })?;
    Ok(mask)
}

/// The scope, which follows in one form, makes no difference.
#[export("nvmlDeviceGetCpuAffinity{,WithinScope}")]
fn get_affinity(_device: Gpu, size: usize, set: Address) -> Result {
    require(size > 0, "size", "is 0")?;
    let mut words = near_processors()?.to_vec();
    words.resize(size, 0);
    set.write(&words)
}

/// To bind a thread to the near processors is also to free it.
#[export("nvmlDevice{Set,Clear}CpuAffinity")]
fn set_affinity(_device: Gpu) -> Result {
    let mask = near_processors()?;
    // SAFETY: the mask has this size.
    checked(unsafe { libc::sched_setaffinity(0, size_of_val(&mask), mask.as_ptr().cast()) })
}
