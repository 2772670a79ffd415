//! Reads the tiles of a factor from registers or memory, and packs them.

use std::arch::x86_64::*;

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::matrix::{Element, LINE_BYTES, LINES, LaneFault, Major, Row, Tiles, Warp};
use ptxrun_machine::space::Space;

use super::pack::{pack, slabs_per_tile};
use super::vectors::Vectors;
use super::{Fault, at};
use crate::abi::{Region, Source};

/// What the tiles of a product are read from.
pub struct Sources<'a, 'launch> {
    pub warp: Warp<'a, 'launch>,
    /// The global memory that the launch may read with no further test, and its device address.
    pub global: (Region, u64),
}

impl Sources<'_, '_> {
    /// `described` has the addresses of the tiles, if descriptors give them.
    pub fn pack<V: Vectors, const IS_A: bool>(
        &mut self,
        unit: V,
        element: Element,
        tiles: &[Source],
        described: &[[u32; LINES]],
        rows: &[Row],
        slabs: &mut [Row],
    ) -> Result<(), Fault> {
        // The 16-bit floats are the usual case, so they get loops of their own.
        match element {
            Element::F16 => unit.run(
                #[inline(always)]
                || self.pack_each::<IS_A>(unit, Element::F16, tiles, described, rows, slabs),
            ),
            Element::Bf16 => unit.run(
                #[inline(always)]
                || self.pack_each::<IS_A>(unit, Element::Bf16, tiles, described, rows, slabs),
            ),
            _ => unit.run(
                #[inline(always)]
                || self.pack_each::<IS_A>(unit, element, tiles, described, rows, slabs),
            ),
        }
    }

    #[inline(always)]
    fn pack_each<const IS_A: bool>(
        &mut self,
        unit: impl Vectors,
        element: Element,
        tiles: &[Source],
        described: &[[u32; LINES]],
        rows: &[Row],
        slabs: &mut [Row],
    ) -> Result<(), Fault> {
        let slabs = slabs.chunks_exact_mut(slabs_per_tile(element));
        for (position, (source, slabs)) in tiles.iter().zip(slabs).enumerate() {
            let shared = self.warp.memory.shared_mut();
            let (tile, transposes) = match *source {
                Source::Register(row) => (rows[row], false),
                Source::Loaded { tiles, address, index, location } => {
                    let offsets = &rows[address].as_chunks().0[usize::from(index)];
                    let tile = match read_shared(unit, shared, offsets) {
                        Some(tile) if tiles.space == Space::Shared => tile,
                        _ => {
                            let mut tile = [0; WARP_SIZE];
                            self.load(tiles, &rows[address..], index.into(), &mut tile)
                                .map_err(at(location))?;
                            tile
                        }
                    };
                    (tile, tiles.transposition.is_some())
                }
                Source::Described { major, .. } => {
                    let tile = read_shared(unit, shared, &described[position]);
                    (tile.expect("the table has only addresses in bounds"), major == Major::Across)
                }
            };
            pack(unit, element, IS_A, tile, transposes, slabs);
        }
        Ok(())
    }

    /// Reads one tile of a load, from any space, and does not transpose it.
    #[inline(never)]
    fn load(
        &mut self,
        tiles: Tiles,
        address: &[Row],
        index: usize,
        tile: &mut Row,
    ) -> Result<(), LaneFault> {
        let (region, start) = self.global;
        let lines: &mut [[u8; LINE_BYTES]; LINES] = bytemuck::cast_mut(tile);
        let is_global = matches!(tiles.space, Space::Global | Space::Generic)
            && (LINES * index..).zip(lines).all(|(lane, line)| {
                let address = u64::from(address[0][lane]) | u64::from(address[1][lane]) << 32;
                let offset = address.wrapping_sub(start) as usize;
                let fits = offset < region.size / LINE_BYTES * LINE_BYTES
                    && offset.is_multiple_of(LINE_BYTES);
                if fits {
                    // SAFETY: the line is inside the region, which stays mapped during the launch.
                    *line = unsafe { *std::ptr::with_exposed_provenance(region.host + offset) };
                }
                fits
            });
        if is_global { Ok(()) } else { tiles.load_anywhere(address, index, tile, &self.warp) }
    }
}

/// Reads a tile, if every line is aligned and inside `shared`. One test covers them all.
#[inline(always)]
fn read_shared(_: impl Vectors, shared: &[u8], offsets: &[u32; LINES]) -> Option<Row> {
    let last = u32::try_from(shared.len().checked_sub(LINE_BYTES)?).ok()?;
    let wanted: __m256i = bytemuck::cast(*offsets);
    // SAFETY: the unit proves the instructions.
    let all_fit = unsafe {
        let inside = _mm256_min_epu32(wanted, _mm256_set1_epi32(last as i32));
        let aligned = _mm256_and_si256(inside, _mm256_set1_epi32(-(LINE_BYTES as i32)));
        _mm256_movemask_epi8(_mm256_cmpeq_epi32(aligned, wanted)) == -1
    };
    if !all_fit {
        return None;
    }
    let mut lines = [bytemuck::Zeroable::zeroed(); LINES];
    for (line, offset) in lines.iter_mut().zip(offsets) {
        // SAFETY: the line is inside `shared`. Loading its offset again is volatile only because the
        // compiler would extract it from the vector, which is slower.
        *line = unsafe {
            _mm_loadu_si128(shared.as_ptr().add(std::ptr::read_volatile(offset) as usize).cast())
        };
    }
    Some(bytemuck::cast::<[__m128i; LINES], _>(lines))
}
