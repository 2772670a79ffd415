//! Copies a box of a tensor to or from shared memory.
//!
//! A box that is inside its tensor is read directly. Any other copy goes through a tile: the box's
//! rows, one after another, with no padding or swizzle.

use std::ops::Range;

use super::bad_map::BadMap;
use super::bulk::{self, CHUNK, MAX_BYTES};
use super::tensor_map::{MAX_RANK, TensorMap};
use super::{Direction, TensorMode, in_shared};
use crate::compute::{OUT_OF_BOUNDS_NAN, Type};
use crate::fault::FaultKind;
use crate::memory::BlockMemory;
use crate::program::AtomicOp;
use crate::space::Space;

const SHARED_ALIGNMENT: u32 = 128;
/// What GPUs put in each 16 bits of an element that is out of bounds, if the map asks for NaN.
const NAN_FILL: [u8; 2] = OUT_OF_BOUNDS_NAN.to_le_bytes();

type Position = [i64; MAX_RANK];

/// A checked map, and where each row of the box starts in its tensor.
struct Transfer {
    map: TensorMap,
    rows: Vec<Position>,
}

pub fn copy(
    memory: &mut BlockMemory,
    reduce: Option<AtomicOp>,
    direction: Direction,
    (rank, mode): (usize, TensorMode),
    arguments: &[u64],
) -> Result<(), FaultKind> {
    let shared = arguments[0];
    let map_address = arguments[1];
    let (completion, operands) = arguments[2..].split_at(direction as usize);
    let (coordinates, offsets) =
        operands.split_at(if mode == TensorMode::Gather { operands.len() } else { rank });
    let map = TensorMap::read(memory, map_address)?;
    let transfer = (map.check())
        .and_then(|()| check_use(&map, reduce, direction, mode, &coordinates[..rank]))
        .and_then(|()| Transfer::new(map, mode, coordinates, offsets))
        .map_err(|bad| bad.at(map_address))?;

    let sources = (direction != Direction::ToGlobal).then(|| transfer.sources(memory));
    if let Some(sources) = sources.flatten() {
        let bytes = sources.len() as u32 * map.row_bytes() as u32;
        return bulk::deliver(memory, direction, shared, completion, bytes, |memory, address| {
            let area =
                memory.shared_range(address, transfer.area_bytes(), SHARED_ALIGNMENT, true)?;
            transfer.each_chunk(address, area, |row, start, chunk| {
                // SAFETY: each source is good for the chunks of its row.
                *chunk = unsafe { *sources[row].add(start).cast() }
            });
            Ok(())
        });
    }
    let row_bytes = map.row_bytes() as usize;
    let in_tile = |row: usize, start: usize| {
        let first = row * row_bytes + start;
        first..first + CHUNK as usize
    };
    let mut tile = vec![0; transfer.rows.len() * row_bytes];
    if direction == Direction::ToGlobal {
        let address = in_shared("the copy's source", shared)?;
        let area = memory.shared_range(address, transfer.area_bytes(), SHARED_ALIGNMENT, false)?;
        transfer.each_chunk(address, area, |row, start, chunk| {
            tile[in_tile(row, start)].copy_from_slice(chunk)
        });
        return transfer.runs().try_for_each(|(run, address)| match reduce {
            Some(op) => reduce_run(memory, &map, op, address, &tile[run]),
            None => memory.write_global(address, 1, &tile[run]),
        });
    }
    if map.fill != 0 {
        tile = NAN_FILL.repeat(tile.len() / 2);
    }
    for (run, address) in transfer.runs() {
        memory.read_global(address, 1, &mut tile[run.clone()])?;
        if map.is_tf32() {
            tile[run].as_chunks_mut().0.iter_mut().for_each(round_to_tf32);
        }
    }
    bulk::deliver(memory, direction, shared, completion, tile.len() as u32, |memory, address| {
        let area = memory.shared_range(address, transfer.area_bytes(), SHARED_ALIGNMENT, true)?;
        transfer.each_chunk(address, area, |row, start, chunk| {
            chunk.copy_from_slice(&tile[in_tile(row, start)])
        });
        Ok(())
    })
}

/// Says why an instruction cannot use a map that is sound in itself.
fn check_use(
    map: &TensorMap,
    reduce: Option<AtomicOp>,
    direction: Direction,
    mode: TensorMode,
    coordinates: &[u64],
) -> Result<(), BadMap> {
    let ty = map.ty();
    let im2col = mode == TensorMode::Im2col;
    let can_reduce = |op| match op {
        AtomicOp::Add => !matches!(ty, Type::U8 | Type::U16 | Type::S64),
        AtomicOp::Min | AtomicOp::Max => {
            !matches!(ty, Type::U8 | Type::U16 | Type::F32 | Type::F64)
        }
        AtomicOp::Inc | AtomicOp::Dec => ty == Type::U32,
        _ => matches!(ty, Type::U32 | Type::S32 | Type::U64 | Type::S64),
    };
    let [lower, upper] = map.corners;
    let overhangs = lower.iter().any(|&it| it < 0) || upper.iter().any(|&it| it > 0);
    Err(if map.rank() != coordinates.len() {
        BadMap::RankMismatch { map: map.rank(), instruction: coordinates.len() }
    } else if im2col != (map.im2col != 0) {
        BadMap::Im2colMismatch
    } else if im2col && map.interleave != 0 {
        BadMap::InterleavedIm2col
    } else if mode == TensorMode::Gather && map.box_sizes[1] != 1 {
        BadMap::GatherOfTallBox
    } else if let Some(op) = reduce.filter(|&op| !can_reduce(op)) {
        BadMap::NoSuchReduction { ty, op }
    } else if !(coordinates[0] * map.unit_bytes()).is_multiple_of(CHUNK.into()) {
        BadMap::MisalignedStart { element: coordinates[0] as i32 }
    } else if direction == Direction::ToGlobal
        && (overhangs || coordinates.iter().any(|&it| (it as i32) < 0))
    {
        BadMap::StoreOutsideTensor
    } else {
        return Ok(());
    })
}

impl Transfer {
    fn new(
        map: TensorMap,
        mode: TensorMode,
        coordinates: &[u64],
        offsets: &[u64],
    ) -> Result<Self, BadMap> {
        let start: Position =
            std::array::from_fn(|axis| coordinates.get(axis).map_or(0, |&it| (it as i32).into()));
        let count: u64 = match map.im2col {
            0 => (1..map.rank()).map(|dimension| u64::from(map.count(dimension))).product(),
            _ => map.box_sizes[1].into(),
        };
        if count * map.row_bytes() > MAX_BYTES {
            return Err(BadMap::BoxTooLarge { bytes: count * map.row_bytes() });
        }
        let rows = match mode {
            TensorMode::Tiled => tiled_rows(&map, start, count as usize),
            TensorMode::Gather => start[1..].iter().map(|&row| [start[0], row, 0, 0, 0]).collect(),
            TensorMode::Im2col => pixels(&map, start, offsets)?.take(count as usize).collect(),
        };
        Ok(Self { map, rows })
    }

    /// Each part of the tile that is contiguous and in bounds in the tensor, with its address
    /// there.
    fn runs(&self) -> impl Iterator<Item = (Range<usize>, u64)> {
        let map = &self.map;
        let unit = map.unit_bytes();
        let step = i64::from(map.step(0));
        let count = i64::from(map.count(0));
        let length = if step == 1 { count } else { 1 };
        let inside = (0..)
            .zip(&self.rows)
            .filter_map(move |(at, row)| Some((at, row[0], self.row_address(row)?)));
        inside.flat_map(move |(row, origin, address): (i64, _, _)| {
            (0..count).step_by(length as usize).filter_map(move |index| {
                let wanted = origin + index * step;
                let first = wanted.max(0);
                let end = (wanted + length).min(map.sizes[0].into());
                let offset = |at: i64| (row * count + index + at - wanted) as usize * unit as usize;
                (first < end).then(|| {
                    (offset(first)..offset(end), address.wrapping_add(first as u64 * unit))
                })
            })
        })
    }

    /// The address of a row's first element, if the row is inside the tensor but for its ends.
    #[inline]
    fn row_address(&self, row: &Position) -> Option<u64> {
        let map = &self.map;
        (1..map.rank()).try_fold(map.address, |address, dimension| {
            let index = u64::try_from(row[dimension])
                .ok()
                .filter(|&it| it < map.sizes[dimension].into())?;
            Some(address.wrapping_add(index.wrapping_mul(map.strides[dimension - 1])))
        })
    }

    /// Where the host keeps each row, if all are whole, inside the tensor, and need no conversion.
    fn sources(&self, memory: &BlockMemory) -> Option<Vec<*const u8>> {
        let map = &self.map;
        let first = u64::try_from(self.rows.first()?[0]).ok()?;
        let is_inside = first + u64::from(map.count(0)) <= map.sizes[0].into();
        if !is_inside || map.step(0) != 1 || map.is_tf32() {
            return None;
        }
        let start = first * map.unit_bytes();
        let bytes = map.row_bytes();
        let mut sources = Vec::with_capacity(self.rows.len());
        for row in &self.rows {
            let source =
                memory.untraced_global(self.row_address(row)?.wrapping_add(start), bytes)?;
            prefetch(source, bytes as usize);
            sources.push(source);
        }
        Some(sources)
    }

    /// The distance between rows in shared memory, where a narrow one takes the whole span of its
    /// swizzle.
    fn pitch(&self) -> u64 {
        let map = &self.map;
        if map.interleave == 0 { map.row_bytes().max(map.swizzle_bytes()) } else { map.row_bytes() }
    }

    fn area_bytes(&self) -> u32 {
        (self.rows.len() as u64 * self.pitch()).next_multiple_of(self.map.swizzle_bytes()) as u32
    }

    /// Visits each chunk in the area of shared memory that starts at `address`, with its row and its
    /// offset there. The swizzle follows from the address of the chunk, not from its place in the area.
    #[inline]
    fn each_chunk(
        &self,
        address: u64,
        area: &mut [u8],
        mut visit: impl FnMut(usize, usize, &mut [u8; CHUNK as usize]),
    ) {
        const STEP: usize = CHUNK as usize;
        let chunks = area.as_chunks_mut().0;
        let count = self.map.row_bytes() as usize / STEP;
        let pitch = self.pitch() as usize / STEP;
        let mask = self.map.swizzle_bytes() as usize / STEP - 1;
        let first = address as usize / STEP;
        for row in 0..self.rows.len() {
            for index in 0..count {
                let plain = row * pitch + index;
                visit(row, index * STEP, &mut chunks[plain ^ (first + plain) >> 3 & mask]);
            }
        }
    }
}

/// Asks for the cache lines of a row. Rows are too short and too far apart for the processor to
/// foresee them.
#[inline]
fn prefetch(row: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..bytes).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch needs no valid address, and every x86-64 processor has it.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(row.wrapping_add(offset).cast()) };
    }
}

/// Lists the rows of a box. Each dimension repeats all that the ones before it have.
fn tiled_rows(map: &TensorMap, start: Position, count: usize) -> Vec<Position> {
    let mut rows = Vec::with_capacity(count);
    rows.push(start);
    for dimension in 1..map.rank() {
        let inner = rows.len();
        let step = i64::from(map.step(dimension));
        let offset: Position = std::array::from_fn(|at| if at == dimension { step } else { 0 });
        for earlier in 0..inner * (map.count(dimension) as usize - 1) {
            rows.push(std::array::from_fn(|at| rows[earlier][at] + offset[at]));
        }
    }
    rows
}

/// Lists the pixels of an im2col copy. The filter's base walks the bounding box, W first, and then
/// goes on to the next image.
fn pixels(
    map: &TensorMap,
    start: Position,
    offsets: &[u64],
) -> Result<impl Iterator<Item = Position>, BadMap> {
    let ranges = map.pixel_ranges();
    let axes = map.rank() - 2;
    if !(0..axes).all(|axis| ranges[axis].contains(&start[axis + 1])) {
        return Err(BadMap::PixelOutsideBox);
    }
    if offsets.iter().any(|offset| offset >> map.corner_bits() != 0) {
        return Err(BadMap::OffsetTooLarge { bits: map.corner_bits() });
    }
    let bases = std::iter::successors(Some(start), move |&(mut base): &Position| {
        for axis in 0..axes {
            base[axis + 1] += i64::from(map.step(axis + 1));
            if base[axis + 1] < ranges[axis].end {
                return Some(base);
            }
            base[axis + 1] = ranges[axis].start;
        }
        base[axes + 1] += 1;
        Some(base)
    });
    Ok(bases.map(move |mut pixel| {
        pixel[1..].iter_mut().zip(offsets).for_each(|(place, &offset)| *place += offset as i64);
        pixel
    }))
}

/// Rounds an `f32` to `tf32`, to nearest even. Infinities and NaNs stay as they are.
fn round_to_tf32(bytes: &mut [u8; 4]) {
    let bits = u32::from_le_bytes(*bytes);
    if f32::from_bits(bits).is_finite() {
        *bytes = ((bits + 0xfff + (bits >> 13 & 1)) & !0x1fff).to_le_bytes();
    }
}

fn reduce_run(
    memory: &mut BlockMemory,
    map: &TensorMap,
    op: AtomicOp,
    address: u64,
    data: &[u8],
) -> Result<(), FaultKind> {
    let ty = map.ty();
    let op = if ty == Type::F32 && !map.flushes() { AtomicOp::AddNoFlush } else { op };
    bulk::elements(address, ty, data)
        .try_for_each(|(at, value)| memory.atomic(Space::Global, at, op, ty, [value, 0]).map(drop))
}
