//! What runners need to know of a routine and its segments, as plain values without any SSA.

use std::time::Duration;

use ptxrun_analysis::uniformity::Shape;
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::launch::Dim3;
use serde::{Deserialize, Serialize};

use crate::abi::{Location, Request};
use crate::backend::MachineCode;
use crate::frontend::Locations;
use crate::ir::{Ty, Value, Wait};
use crate::plan::{Buffers, Routine, Tier};
use crate::specialise::Strips;

/// Blocks that are not merged are handed over so many at once, since a small one takes less time to
/// run than to hand over.
const MAX_BLOCKS_AT_ONCE: u32 = 8;

/// The part of a [`Routine`] that outlasts compiling. Its fields are described there.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub tier: Tier,
    pub lanes: u32,
    pub widths: usize,
    pub can_wait: bool,
    pub frame_bytes: u32,
    pub record_bytes: u32,
    pub block_bytes: u32,
    pub transfer_bytes: u32,
    pub points: Vec<Point>,
    pub locations: Locations,
    pub buffers: Buffers,
    /// The size of the atomic additions that the code defers, if it has any.
    pub deferred_bytes: Option<u8>,
    strips: Option<Strips>,
    /// The time that planning took.
    pub cost: Duration,
}

/// A place where a thread resumes.
#[derive(Serialize, Deserialize)]
pub struct Point {
    pub wait: Option<Wait>,
    /// The instruction at or near the place.
    pub location: Option<Location>,
    /// What the version for a whole warp takes the saved values to be.
    pub affine_rows: Vec<AffineRow>,
}

/// A saved row in which lane `i` holds `first + i * stride`, and `first` is a multiple of
/// `2^alignment`.
#[derive(Serialize, Deserialize)]
pub struct AffineRow {
    offset: u32,
    ty: Ty,
    stride: i64,
    alignment: u32,
}

impl AffineRow {
    /// Tests the row in a warp's record.
    #[inline]
    pub fn holds(&self, record: &[u64]) -> bool {
        let row = &record[self.offset as usize / 8..];
        let first = row[0] & self.ty.mask();
        let follows = if self.ty == Ty::I64 {
            let error = |[a, b]: &[u64; 2]| b.wrapping_sub(*a) ^ self.stride as u64;
            row[..WARP_SIZE].array_windows().fold(0, |errors, pair| errors | error(pair)) == 0
        } else {
            let words: &[u32] = bytemuck::cast_slice(row);
            let error = |[a, b]: &[u32; 2]| b.wrapping_sub(*a) ^ self.stride as u32;
            words[..WARP_SIZE].array_windows().fold(0, |errors, pair| errors | error(pair)) == 0
        };
        follows && (first == 0 || first.trailing_zeros() >= self.alignment)
    }
}

/// The result of compiling a segment. It holds no address of this process.
#[derive(Serialize, Deserialize)]
pub struct Object {
    pub code: MachineCode,
    pub requests: Vec<Request>,
    /// The time that compiling took.
    pub cost: Duration,
}

impl Manifest {
    pub fn new(routine: &Routine, cost: Duration) -> Self {
        let row = |(value, offset, shape): (Value, _, _)| match shape {
            Shape::Affine { stride, alignment } => {
                Some(AffineRow { offset, ty: routine.function[value].ty, stride, alignment })
            }
            Shape::Varying => None,
        };
        let point = |at| Point {
            location: routine.location_of(at),
            wait: routine.points[at].wait,
            affine_rows: routine.likely_shapes(at).filter_map(row).collect(),
        };
        Self {
            tier: routine.tier,
            lanes: routine.lanes,
            widths: routine.widths,
            can_wait: routine.can_wait,
            frame_bytes: routine.frame_bytes,
            record_bytes: routine.storage.record_bytes,
            block_bytes: routine.storage.block_bytes,
            transfer_bytes: routine.transfer_bytes,
            points: (0..routine.points.len()).map(point).collect(),
            locations: routine.locations.clone(),
            buffers: routine.buffers.clone(),
            deferred_bytes: routine.deferred.as_ref().map(|deferred| deferred.bytes),
            strips: routine.strips().cloned(),
            cost,
        }
    }

    pub fn strips(&self) -> Option<&Strips> {
        self.strips.as_ref()
    }

    /// Returns how many blocks along `x` the code runs together, from `first` on. 0 means that it
    /// cannot run `first`.
    #[inline]
    pub fn blocks_at_once(&self, first: Dim3, available: u32) -> u32 {
        match &self.strips {
            Some(strips) => strips.blocks_at_once(first.x, available, self.lanes),
            None => available.min(MAX_BLOCKS_AT_ONCE),
        }
    }
}
