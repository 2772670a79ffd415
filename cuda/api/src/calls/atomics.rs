//! The calls that ask which atomic operations work between a device and the host, or another
//! device. All share one memory, so every operation that PTX has works.

use crate::state::devices::select;
use crate::types::atomics::capabilities;
use crate::types::pointers::{List, OutList};
use crate::types::status::{Failure, Result, require};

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
        if ordinal == peer {
            Err(Failure::INVALID_DEVICE)
        } else {
            describe(results, operations, count)
        }
    }
}
