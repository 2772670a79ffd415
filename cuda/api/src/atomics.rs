//! Which atomic operations hold between a device and the host, or another device. All share one memory, so every
//! operation that PTX has does.

use crate::call::require;
use crate::device::select;
use crate::list::{List, OutList};
use crate::status::{Result, Status};

const SIGNED: u32 = 1;
const UNSIGNED: u32 = 2;
const REDUCTION: u32 = 4;
const BITS_32: u32 = 8;
const BITS_64: u32 = 16;
const BITS_128: u32 = 32;
const FOUR_WORDS: u32 = 64;

fn capabilities(operation: u32) -> Result<u32> {
    Ok(match operation {
        // Add, minimum and maximum; and, or and xor.
        0..=2 | 5..=7 => SIGNED | UNSIGNED | REDUCTION | BITS_32 | BITS_64,
        // Increment and decrement.
        3 | 4 => UNSIGNED | REDUCTION | BITS_32,
        // Exchange, and compare-and-swap.
        8 | 9 => SIGNED | UNSIGNED | BITS_32 | BITS_64 | BITS_128,
        // Floating-point add.
        10 => SIGNED | REDUCTION | BITS_32 | BITS_64 | FOUR_WORDS,
        // PTX has the floating-point minimum and maximum only for 16 bits.
        11 | 12 => 0,
        _ => return Err(Status::INVALID_VALUE),
    })
}

fn describe(results: OutList<u32>, operations: List<u32>, count: u32) -> Result {
    require(count > 0)?;
    results.write(
        operations
            .read(count as usize)?
            .into_iter()
            .map(capabilities)
            .collect::<Result<Vec<_>>>()?,
    )
}

export! {
    fn cudaDeviceGetHostAtomicCapabilities | cuDeviceGetHostAtomicCapabilities(
        _, results: OutList<u32>, operations: List<u32>, count: u32, ordinal: i32
    ) {
        select(ordinal)?;
        describe(results, operations, count)
    }

    fn cudaDeviceGetP2PAtomicCapabilities | cuDeviceGetP2PAtomicCapabilities(
        _, results: OutList<u32>, operations: List<u32>, count: u32, ordinal: i32, peer: i32
    ) {
        select(ordinal).and(select(peer))?;
        if ordinal == peer { Err(Status::INVALID_DEVICE) } else { describe(results, operations, count) }
    }
}
