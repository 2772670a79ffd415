//! Tensor-core instructions: what a warp does as one.
//!
//! Every fragment is made of tiles. A tile has eight lines of 16 bytes, and is one register of the
//! warp: lane `4 * line + word` holds that word of that line. A line runs along `k` in `A` and `B`.

mod arithmetic;
mod element;
mod hardware;
mod product;
mod quads;
mod sparse;
mod tiles;
mod warpgroup;

use serde::{Deserialize, Serialize};

pub use element::Element;
pub use product::{Mode, Product, sort};
pub use quads::Quads;
pub use tiles::{Tiles, Transposition, transposed};
pub use warpgroup::{Descriptor, Major, Warpgroup};

use crate::WARP_SIZE;
use crate::fault::FaultKind;
use crate::memory::BlockMemory;
use crate::space::Space;

/// A 32-bit register of a warp. A 64-bit one is two rows, the low words first.
pub type Row = [u32; WARP_SIZE];

/// The number of lines in a tile.
pub const LINES: usize = 8;
pub const LINE_BYTES: usize = 16;

/// The operands and results of a matrix instruction. The default size suffices for the largest
/// accumulator and the other operands of `wgmma`.
#[repr(C, align(64))]
pub struct Rows<const COUNT: usize = { 128 + 8 }>(pub [Row; COUNT]);

impl<const COUNT: usize> Default for Rows<COUNT> {
    fn default() -> Self {
        Self([[0; WARP_SIZE]; COUNT])
    }
}

/// A matrix instruction. Every operand and result is 32 bits wide, and the results replace the
/// operands from [`Self::first_result`] on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Matrix {
    /// Takes `A`, `B`, the metadata of a sparse `A`, and `C`.
    Product(Product),
    Quads(Quads),
    Warpgroup(Warpgroup),
    Load(Tiles),
    Store(Tiles),
    /// `movmatrix`
    Transpose,
}

/// How floats are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sums {
    /// Sums are made in `f32`, rounded to nearest, in ascending order of `k`.
    Fastest,
    /// Sums are bit for bit those of this architecture, such as 80 for sm_80.
    Like(u32),
}

/// The warp that runs an instruction.
pub struct Warp<'a, 'launch> {
    pub memory: &'a mut BlockMemory<'launch>,
    pub first_thread: u32,
    pub lanes: u32,
    pub sums: Sums,
}

#[derive(Debug)]
pub struct LaneFault {
    pub lane: usize,
    pub kind: FaultKind,
}

impl Matrix {
    /// How many operands are only read.
    pub fn first_result(self) -> usize {
        match self {
            Self::Product(product) => product.factor_rows(),
            Self::Quads(_) => Quads::FACTOR_ROWS,
            Self::Warpgroup(warpgroup) => warpgroup.factor_rows(),
            Self::Load(tiles) | Self::Store(tiles) => tiles.address_rows(),
            Self::Transpose => 0,
        }
    }

    pub fn result_count(self) -> usize {
        match self {
            Self::Product(product) | Self::Warpgroup(Warpgroup { product, .. }) => {
                product.accumulator_rows(product.d)
            }
            Self::Quads(quads) => Quads::accumulator_rows(quads.d),
            Self::Load(tiles) => tiles.count.into(),
            Self::Store(_) => 0,
            Self::Transpose => 1,
        }
    }

    /// For a product, the types of `C` and of `D`.
    pub fn sums(self) -> Option<[Element; 2]> {
        match self {
            Self::Product(product) | Self::Warpgroup(Warpgroup { product, .. }) => {
                Some([product.c, product.d])
            }
            Self::Quads(quads) => Some([quads.c, quads.d]),
            Self::Load(_) | Self::Store(_) | Self::Transpose => None,
        }
    }

    /// How many of the operands that are only read are in the first part that [`Self::run`] takes.
    pub fn first_factor_rows(self) -> usize {
        if let Self::Product(product) = self { product.a_rows() } else { self.first_result() }
    }

    /// The rows that the other operands and the results need. Halves are widened there.
    pub fn working_rows(self) -> usize {
        match self {
            Self::Product(product) | Self::Warpgroup(Warpgroup { product, .. }) => product
                .accumulator_rows(if product.d == Element::F16 { Element::F32 } else { product.d }),
            Self::Quads(_) => Quads::accumulator_rows(Element::F32),
            Self::Load(tiles) | Self::Store(tiles) => tiles.count.into(),
            Self::Transpose => 1,
        }
    }

    #[inline]
    pub fn run(
        &self,
        factors: [&[Row]; 2],
        results: &mut [Row],
        warp: Warp,
    ) -> Result<(), LaneFault> {
        if warp.lanes != u32::MAX {
            return Err(partial_warp(warp.lanes));
        }
        let operands = factors[0];
        match self {
            Self::Product(product) => product.run(factors, results, warp.sums),
            Self::Quads(quads) => quads.run(operands, results, warp.sums),
            Self::Warpgroup(warpgroup) => return warpgroup.run(operands, results, warp),
            Self::Load(tiles) => return tiles.load(operands, results, warp),
            Self::Store(tiles) => return tiles.store(operands, results, warp),
            Self::Transpose => results[0] = tiles::transposed(&results[0]),
        }
        Ok(())
    }

    /// The addresses of the lines of each tile that the instruction reads or writes.
    pub fn tiles_in_memory(&self, rows: &Rows, first_thread: u32) -> Vec<(Space, [u64; LINES])> {
        match self {
            Self::Load(tiles) | Self::Store(tiles) => (0..tiles.count.into())
                .map(|tile| (tiles.space, tiles.addresses(&rows.0, tile)))
                .collect(),
            Self::Warpgroup(warpgroup) => {
                let (a, b) = warpgroup.addresses(&rows.0, first_thread);
                a.chain(b).map(|lines| (Space::Shared, lines.map(u64::from))).collect()
            }
            Self::Product(_) | Self::Quads(_) | Self::Transpose => Vec::new(),
        }
    }
}

/// The fault of an instruction that only these lanes run.
#[cold]
pub fn partial_warp(lanes: u32) -> LaneFault {
    let text =
        format!("a matrix instruction needs a whole warp, and only lanes {lanes:#010x} run it");
    LaneFault {
        lane: lanes.trailing_zeros() as usize % WARP_SIZE,
        kind: FaultKind::BadOperand(text),
    }
}
