//! `cp.async.bulk` and `cp.reduce.async.bulk`, and the steps that their tensor forms share.

use super::mbarrier::Update;
use super::{Direction, in_shared};
use crate::compute::Type;
use crate::fault::FaultKind;
use crate::lanes_of;
use crate::memory::BlockMemory;
use crate::program::AtomicOp;
use crate::space::{CLUSTER_WINDOW, RANK_BYTES, Space};

/// Every address and size is a multiple of this.
pub const CHUNK: u32 = 16;

/// More than the shared memory of any block, which every copy has on one side.
pub const MAX_BYTES: u64 = 256 << 10;

pub fn copy(
    memory: &mut BlockMemory,
    reduce: Option<(AtomicOp, Type)>,
    direction: Direction,
    arguments: &[u64],
) -> Result<(), FaultKind> {
    let (target, source, size) = (arguments[0], arguments[1], arguments[2] as u32);
    if !size.is_multiple_of(CHUNK) || u64::from(size) > MAX_BYTES {
        return Err(FaultKind::BadOperand(format!(
            "a bulk copy moves a multiple of {CHUNK} bytes that fits in shared memory, not {size}"
        )));
    }
    let mut data = vec![0; size as usize];
    match Space::resolve(source) {
        (Space::Shared, address) => data.copy_from_slice(memory.shared_range(address, size, CHUNK, false)?),
        _ => memory.read_global(source, CHUNK, &mut data)?,
    }
    if direction == Direction::ToGlobal {
        return write(memory, Space::Global, target, reduce, &data);
    }
    deliver(memory, direction, target, &arguments[3..], size, |memory, address| {
        write(memory, Space::Shared, address, reduce, &data)
    })
}

fn write(
    memory: &mut BlockMemory,
    space: Space,
    address: u64,
    reduce: Option<(AtomicOp, Type)>,
    data: &[u8],
) -> Result<(), FaultKind> {
    match (reduce, space) {
        (Some((op, ty)), _) => {
            if !data.is_empty() {
                memory.check(space, address, CHUNK, true)?;
            }
            elements(address, ty, data)
                .try_for_each(|(at, value)| memory.atomic(space, at, op, ty, [value, 0]).map(drop))
        }
        (None, Space::Global) => memory.write_global(address, CHUNK, data),
        (None, _) => {
            memory.shared_range(address, data.len() as u32, CHUNK, true)?.copy_from_slice(data);
            Ok(())
        }
    }
}

/// Each element of `data`, with the address that it has if the first is at `start`.
pub fn elements(start: u64, ty: Type, data: &[u8]) -> impl Iterator<Item = (u64, u64)> {
    let size = ty.width().bytes() as usize;
    data.chunks_exact(size).enumerate().map(move |(index, bytes)| {
        let value = bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        (start.wrapping_add((index * size) as u64), value)
    })
}

/// Has `write` fill the target in each block that receives the copy, and tells that block's barrier.
/// `completion` starts with the direction's arguments.
pub fn deliver(
    memory: &mut BlockMemory,
    direction: Direction,
    target: u64,
    completion: &[u64],
    bytes: u32,
    mut write: impl FnMut(&mut BlockMemory, u64) -> Result<(), FaultKind>,
) -> Result<(), FaultKind> {
    let places = [in_shared("the copy's target", target)?, in_shared("the mbarrier", completion[0])?];
    let mut receive = |[target, barrier]: [u64; 2]| {
        write(memory, target)?;
        Update::CompleteBytes.apply(memory, Space::Shared.window() + barrier, bytes).map(drop)
    };
    if direction != Direction::Multicast {
        return receive(places);
    }
    lanes_of(u32::from(completion[1] as u16)).try_for_each(|rank| {
        receive(places.map(|address| CLUSTER_WINDOW + rank as u64 * RANK_BYTES + address % RANK_BYTES))
    })
}
