//! `cp.async.bulk`, `cp.reduce.async.bulk` and `st.bulk`, and the steps that their tensor forms
//! share.

use std::ops::Range;

use super::mbarrier::Update;
use super::{Bulk, Direction, Part, in_shared};
use crate::compute::Type;
use crate::fault::FaultKind;
use crate::lanes_of;
use crate::memory::BlockMemory;
use crate::program::AtomicOp;
use crate::space::{CLUSTER_WINDOW, RANK_BYTES, Space};

/// Every address and size is a multiple of this.
pub const CHUNK: u32 = 16;

/// The largest copy. It exceeds the shared memory of any block, which every copy has on one side.
pub const MAX_BYTES: u64 = 256 << 10;

pub fn copy(memory: &mut BlockMemory, copy: Bulk, arguments: &[u64]) -> Result<(), FaultKind> {
    let Bulk { reduce, direction, part, is_relaxed } = copy;
    let target = arguments[0];
    let source = arguments[1];
    let size = arguments[2] as u32;
    let (completion, selection) = arguments[3..].split_at(direction as usize);
    if !size.is_multiple_of(CHUNK) || u64::from(size) > MAX_BYTES {
        return Err(FaultKind::BadOperand(format!(
            "a bulk copy moves a multiple of {CHUNK} bytes that fits in shared memory, not {size}"
        )));
    }
    let mut data = vec![0; size as usize];
    let is_one_piece = part == Part::Whole && !is_relaxed;
    match Space::resolve(source) {
        (Space::Shared, address) => {
            data.copy_from_slice(memory.shared_range(address, size, CHUNK, false)?)
        }
        _ if is_one_piece => memory.read_global(source, CHUNK, &mut data)?,
        _ => {
            memory.read_global(source, CHUNK, &mut [])?;
            for piece in pieces(copy, size, selection)? {
                let address = source.wrapping_add(piece.start as u64);
                let bytes = &mut data[piece];
                match bytes.as_mut_array() {
                    Some(chunk) => {
                        *chunk = memory.load_wide(0, Space::Global, address)?.to_le_bytes()
                    }
                    None => memory.read_global(address, 1, bytes)?,
                }
            }
        }
    }
    if direction != Direction::ToGlobal {
        return deliver(memory, direction, target, completion, size, |memory, address| {
            write(memory, Space::Shared, address, reduce, &data)
        });
    }
    if is_one_piece {
        return write(memory, Space::Global, target, reduce, &data);
    }
    memory.write_global(target, CHUNK, &[])?;
    pieces(copy, size, selection)?.into_iter().try_for_each(|piece| {
        let address = target.wrapping_add(piece.start as u64);
        let bytes = &data[piece];
        match bytes.as_array() {
            Some(&chunk) => {
                memory.store_wide(0, Space::Global, address, u128::from_le_bytes(chunk))
            }
            None => memory.write_global(address, 1, bytes),
        }
    })
}

/// The bytes of global memory that a copy touches. A piece of 16 bytes is a chunk, and takes one
/// access.
fn pieces(copy: Bulk, size: u32, selection: &[u64]) -> Result<Vec<Range<usize>>, FaultKind> {
    const STEP: usize = CHUNK as usize;
    let size = size as usize;
    let starts = (0..size).step_by(STEP);
    Ok(match (copy.part, selection) {
        (Part::Inner, &[left, right]) => {
            let left = left as u32 as usize;
            let right = right as u32 as usize;
            if left.max(right) >= STEP {
                let message = format!(
                    "a bulk copy ignores up to 15 bytes at each end, not {}",
                    left.max(right)
                );
                return Err(FaultKind::BadOperand(message));
            }
            let clipped = starts.map(|start| start.max(left)..(start + STEP).min(size - right));
            clipped.filter(|piece| !piece.is_empty()).collect()
        }
        (Part::Masked, &[mask]) if mask as u16 != u16::MAX => {
            let bytes = starts
                .flat_map(|start| lanes_of((mask as u16).into()).map(move |byte| start + byte));
            bytes.map(|byte| byte..byte + 1).collect()
        }
        _ => starts.map(|start| start..start + STEP).collect(),
    })
}

pub fn zero(memory: &mut BlockMemory, generic: u64, size: u64) -> Result<(), FaultKind> {
    const UNIT: u32 = 8;
    let address = in_shared("the target of `st.bulk`", generic)?;
    if !size.is_multiple_of(UNIT.into()) || size > MAX_BYTES {
        return Err(FaultKind::BadOperand(format!(
            "`st.bulk` fills a multiple of {UNIT} bytes that fits in shared memory, not {size}"
        )));
    }
    memory.shared_range(address, size as u32, UNIT, true)?.fill(0);
    Ok(())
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

/// Has `write` fill the target in each block that receives the copy, and tells that block's
/// barrier. `completion` starts with the direction's arguments.
pub fn deliver(
    memory: &mut BlockMemory,
    direction: Direction,
    target: u64,
    completion: &[u64],
    bytes: u32,
    mut write: impl FnMut(&mut BlockMemory, u64) -> Result<(), FaultKind>,
) -> Result<(), FaultKind> {
    let places =
        [in_shared("the copy's target", target)?, in_shared("the mbarrier", completion[0])?];
    let mut receive = |[target, barrier]: [u64; 2]| {
        write(memory, target)?;
        Update::CompleteBytes.apply(memory, Space::Shared.window() + barrier, bytes).map(drop)
    };
    if direction != Direction::Multicast {
        return receive(places);
    }
    lanes_of(u32::from(completion[1] as u16)).try_for_each(|rank| {
        receive(
            places.map(|address| CLUSTER_WINDOW + rank as u64 * RANK_BYTES + address % RANK_BYTES),
        )
    })
}
