//! Moves tiles between memory and registers.

use serde::{Deserialize, Serialize};

use super::{LINE_BYTES, LINES, LaneFault, Row, Warp};
use crate::fault::FaultKind;
use crate::memory::BlockMemory;
use crate::space::Space;

/// A load or store of tiles. It takes an address, which is one row in shared memory and two
/// elsewhere, and then what it stores. The first eight lanes address the lines of the first tile,
/// and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tiles {
    pub space: Space,
    pub count: u8,
    pub transposition: Option<Transposition>,
    /// A line that is loaded need only be aligned to a word.
    pub by_words: bool,
}

/// The elements of the matrices that a load or a store transposes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Transposition {
    Halves,
    /// A load takes each pair of tiles as one matrix, and a store takes each tile.
    Bytes,
}

type Lines = [[u8; LINE_BYTES]; LINES];

impl Tiles {
    #[inline(always)]
    pub(super) fn address_rows(&self) -> usize {
        if self.space == Space::Shared { 1 } else { 2 }
    }

    pub(super) fn addresses(&self, rows: &[Row], tile: usize) -> [u64; LINES] {
        let words = &rows[..self.address_rows()];
        std::array::from_fn(|line| {
            words
                .iter()
                .rfold(0, |address, row| address << 32 | u64::from(row[LINES * tile + line]))
        })
    }

    #[inline]
    pub(super) fn load(
        &self,
        address: &[Row],
        results: &mut [Row],
        warp: Warp,
    ) -> Result<(), LaneFault> {
        let offsets = address[0].as_chunks().0;
        for (tile, result) in results[..self.count.into()].iter_mut().enumerate() {
            if self.space != Space::Shared
                || !read_shared(warp.memory.shared_mut(), &offsets[tile], result)
            {
                self.load_anywhere(address, tile, result, &warp)?;
            }
            if self.transposition == Some(Transposition::Halves) {
                *result = transposed(result);
            }
        }
        if self.transposition == Some(Transposition::Bytes) {
            results[..self.count.into()].as_chunks_mut().0.iter_mut().for_each(transpose_bytes);
        }
        Ok(())
    }

    /// Reads one tile from any space, and does not transpose it.
    #[inline(never)]
    pub fn load_anywhere(
        &self,
        address: &[Row],
        tile: usize,
        into: &mut Row,
        warp: &Warp,
    ) -> Result<(), LaneFault> {
        let lines: &mut Lines = bytemuck::cast_mut(into);
        for ((lane, address), line) in
            (LINES * tile..).zip(self.addresses(address, tile)).zip(lines)
        {
            let bits = self.load_line(warp.memory, warp.first_thread + lane as u32, address);
            *line = bits.map_err(|kind| LaneFault { lane, kind })?.to_le_bytes();
        }
        Ok(())
    }

    #[inline]
    fn load_line(
        &self,
        memory: &BlockMemory,
        thread: u32,
        address: u64,
    ) -> Result<u128, FaultKind> {
        if !self.by_words || address.is_multiple_of(LINE_BYTES as u64) {
            return memory.load_wide(thread, self.space, address);
        }
        (0..4).try_fold(0, |bits, word| {
            let value = memory.load(thread, self.space, address.wrapping_add(4 * word), 4)?;
            Ok(bits | u128::from(value) << (32 * word))
        })
    }

    pub(super) fn store(
        &self,
        address: &[Row],
        values: &[Row],
        warp: Warp,
    ) -> Result<(), LaneFault> {
        for (tile, value) in values[..self.count.into()].iter().enumerate() {
            let lines: Lines = match self.transposition {
                None => bytemuck::cast(*value),
                Some(Transposition::Halves) => bytemuck::cast(transposed(value)),
                Some(Transposition::Bytes) => columns_of_bytes(value),
            };
            for ((lane, address), line) in
                (LINES * tile..).zip(self.addresses(address, tile)).zip(lines)
            {
                let thread = warp.first_thread + lane as u32;
                let bits = u128::from_le_bytes(line);
                let outcome = warp.memory.store_wide(thread, self.space, address, bits);
                outcome.map_err(|kind| LaneFault { lane, kind })?;
            }
        }
        Ok(())
    }
}

/// Reads a tile. Returns whether every line is aligned and inside `shared`.
#[inline(always)]
pub fn read_shared(shared: &[u8], offsets: &[u32; LINES], tile: &mut Row) -> bool {
    let source = shared.as_chunks::<LINE_BYTES>().0;
    let lines: &mut Lines = bytemuck::cast_mut(tile);
    for at in 0..LINES {
        // The rotation makes a misaligned offset huge.
        match source.get(offsets[at].rotate_right(LINE_BYTES.ilog2()) as usize) {
            Some(line) => lines[at] = *line,
            None => return false,
        }
    }
    true
}

/// Transposes the matrix of 16 by 16 bytes that two tiles make.
#[inline(never)]
fn transpose_bytes(pair: &mut [Row; 2]) {
    let lines: &mut [[u8; LINE_BYTES]; LINE_BYTES] = bytemuck::cast_mut(pair);
    let before = *lines;
    *lines = std::array::from_fn(|column| before.map(|line| line[column]));
}

/// Returns the columns of a matrix of 16 by 8 bytes. As in an accumulator of `mma`, a lane holds
/// two neighbours in a row, and then the two that lie eight rows further down.
fn columns_of_bytes(matrix: &Row) -> Lines {
    std::array::from_fn(|column| {
        std::array::from_fn(|row| {
            matrix[4 * (row % LINES) + column / 2].to_le_bytes()[2 * (row / LINES) + column % 2]
        })
    })
}

/// Transposes a tile of 16-bit elements.
#[inline(always)]
pub fn transposed(tile: &Row) -> Row {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_unpackhi_epi16 as high, _mm_unpacklo_epi16 as low};
        // SAFETY: every x86-64 processor has SSE2.
        let riffle = |[a, b, c, d, e, f, g, h]: [__m128i; LINES]| unsafe {
            [
                low(a, e),
                high(a, e),
                low(b, f),
                high(b, f),
                low(c, g),
                high(c, g),
                low(d, h),
                high(d, h),
            ]
        };
        bytemuck::cast(riffle(riffle(riffle(bytemuck::cast(*tile)))))
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        let lines: [[u16; LINES]; LINES] = bytemuck::cast(*tile);
        bytemuck::cast::<[_; LINES], _>(std::array::from_fn(|column| {
            lines.map(|line| line[column])
        }))
    }
}
