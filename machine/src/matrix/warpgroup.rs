//! One warp's share of `wgmma.mma_async`: 16 rows of a product whose factors lie in shared memory.

use serde::{Deserialize, Serialize};

use super::hardware::Unit;
use super::product::Factors;
use super::tiles::{read_shared, transposed};
use super::{LINE_BYTES, LINES, LaneFault, Product, Row, Warp};
use crate::WARP_SIZE;
use crate::fault::FaultKind;
use crate::row::each;

/// Takes the descriptor of `B`, whether to add `C`, the descriptor or the registers of `A`, the
/// metadata of a sparse `A`, and `C`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Warpgroup {
    pub product: Product,
    /// The layout of `A` in shared memory, or `None` if it is in registers.
    pub a: Option<Major>,
    pub b: Major,
    pub negate: bool,
}

/// Along which dimension a line runs in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Major {
    K,
    /// A line runs along `m` in `A`, and along `n` in `B`.
    Across,
}

const A_TILES: usize = 4;
/// The tiles of `B` that are read at a time.
const BATCH: usize = 32;

/// Where a factor lies in shared memory.
#[derive(Clone, Copy)]
pub struct Descriptor {
    bits: u64,
    major: Major,
}

impl Descriptor {
    /// Reads the descriptor of lane 0. PTX requires all lanes to give the same one.
    #[inline(always)]
    pub fn new(rows: &[Row], major: Major) -> Self {
        Self { bits: u64::from(rows[0][0]) | u64::from(rows[1][0]) << 32, major }
    }

    /// The number along `m` of a warp's first tile of `A`.
    #[inline(always)]
    pub fn first_of_a(first_thread: u32) -> usize {
        first_thread as usize / WARP_SIZE % 4 * 2
    }

    /// The addresses of a tile's lines, given its number along `m` or `n` and along `k`.
    #[inline(always)]
    pub fn lines(self, across: usize, along_k: usize) -> [u32; LINES] {
        let across = across as u32;
        let along_k = along_k as u32;
        let line = LINE_BYTES as u32;
        let field = |bit: u32| (self.bits >> bit & 0x3fff) as u32 * line;
        let start = field(0);
        let leading = field(16);
        let stride = field(32);
        let phase = (self.bits >> 49 & 7) as u32;
        // The swizzled pattern is `1 << log` tiles wide.
        let log = [0, 3, 2, 1][(self.bits >> 62) as usize];
        let last = (1 << log) - 1;
        let offset = match (self.major, log) {
            (_, 0) => across * stride + along_k * leading,
            (Major::K, _) => across * stride + along_k * line,
            (Major::Across, _) => {
                (across >> log) * leading + (across & last) * line + along_k * stride
            }
        };
        each(|at| {
            let address = start + offset + ((at as u32 * line) << log);
            address ^ (((address >> 7).wrapping_sub(phase) & last) * line)
        })
    }

    #[inline(always)]
    fn read(
        self,
        shared: &[u8],
        across: usize,
        along_k: usize,
        tile: &mut Row,
    ) -> Result<(), LaneFault> {
        let lines = self.lines(across, along_k);
        if !read_shared(shared, &lines, tile) {
            return Err(self.beyond(lines, shared.len()));
        }
        if self.major == Major::Across {
            *tile = transposed(tile);
        }
        Ok(())
    }

    /// The fault of lines that are not all inside a shared memory of this size.
    #[cold]
    pub fn beyond(self, lines: [u32; LINES], size: usize) -> LaneFault {
        let bits = self.bits;
        let address = lines.into_iter().fold(0, u32::max);
        let text = format!(
            "the matrix descriptor {bits:#018x} reaches shared address {address:#x}, and the block has {size} bytes"
        );
        LaneFault { lane: 0, kind: FaultKind::BadOperand(text) }
    }
}

/// Where in all of `A` one of a warp's tiles is.
fn place_in_a(first_thread: u32, tile: usize) -> (usize, usize) {
    (Descriptor::first_of_a(first_thread) + tile % 2, tile / 2)
}

impl Warpgroup {
    /// Where the operands start.
    pub const B_ROW: usize = 0;
    pub const ADDS_ROW: usize = 2;
    pub const A_ROW: usize = 3;

    fn metadata_row(&self) -> usize {
        Self::A_ROW + if self.a.is_some() { 2 } else { A_TILES }
    }

    /// Returns which operands are the registers of `A`.
    pub fn registers_of_a(&self) -> std::ops::Range<usize> {
        Self::A_ROW..if self.a.is_some() { Self::A_ROW } else { self.metadata_row() }
    }

    pub(super) fn factor_rows(&self) -> usize {
        self.metadata_row() + usize::from(self.product.selector.is_some())
    }

    /// Returns the addresses of the lines of each tile that a warp reads of `A`, and then of `B`.
    pub fn addresses(
        &self,
        rows: &[Row],
        first_thread: u32,
    ) -> (impl Iterator<Item = [u32; LINES]> + use<>, impl Iterator<Item = [u32; LINES]> + use<>)
    {
        let a = self.a.map(|major| Descriptor::new(&rows[Self::A_ROW..], major));
        let b = Descriptor::new(&rows[Self::B_ROW..], self.b);
        let depth = usize::from(self.product.depth);
        let of_a = (0..A_TILES).filter_map(move |tile| {
            let (across, along_k) = place_in_a(first_thread, tile);
            Some(a?.lines(across, along_k))
        });
        (of_a, (0..self.product.b_rows()).map(move |tile| b.lines(tile / depth, tile % depth)))
    }

    #[inline(never)]
    pub(super) fn run(
        &self,
        operands: &[Row],
        accumulator: &mut [Row],
        warp: Warp,
    ) -> Result<(), LaneFault> {
        let product = &self.product;
        let shared = &*warp.memory.shared_mut();
        let a = self.read_a(operands, shared, warp.first_thread)?;
        let accumulator = &mut accumulator[..4 * usize::from(product.column_tiles)];
        match operands[Self::ADDS_ROW][0] {
            0 => accumulator.fill([0; WARP_SIZE]),
            _ => product.widen(accumulator),
        }
        let descriptor = Descriptor::new(&operands[Self::B_ROW..], self.b);
        let depth = usize::from(product.depth);
        let mut b = [[0; WARP_SIZE]; BATCH];
        let step = BATCH / depth;
        for (first, accumulator) in (0..).step_by(step).zip(accumulator.chunks_mut(4 * step)) {
            let part = Product { column_tiles: (accumulator.len() / 4) as u8, ..*product };
            let b = &mut b[..part.b_rows()];
            for (across, tiles) in (first..).zip(b.chunks_exact_mut(depth)) {
                for (along_k, tile) in tiles.iter_mut().enumerate() {
                    descriptor.read(shared, across, along_k, tile)?;
                }
            }
            let factors = Factors { a: &a, b, metadata: &operands[self.metadata_row()..] };
            part.accumulate(factors, accumulator, warp.sums, Unit::Warpgroup);
        }
        product.narrow(accumulator);
        Ok(())
    }

    fn read_a(
        &self,
        operands: &[Row],
        shared: &[u8],
        first_thread: u32,
    ) -> Result<[Row; A_TILES], LaneFault> {
        let mut tiles = [[0; WARP_SIZE]; A_TILES];
        for (index, tile) in tiles.iter_mut().enumerate() {
            let (across, along_k) = place_in_a(first_thread, index);
            match self.a {
                Some(major) => Descriptor::new(&operands[Self::A_ROW..], major)
                    .read(shared, across, along_k, tile)?,
                None => *tile = operands[Self::A_ROW + index],
            }
        }
        if self.negate {
            tiles.as_flattened_mut().iter_mut().for_each(|word| *word ^= self.product.a.signs());
        }
        Ok(tiles)
    }
}
