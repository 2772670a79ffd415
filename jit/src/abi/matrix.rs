//! The request that runs a batch of matrix instructions. A *row* is one of the context's fragments.
//! Beyond those, the numbers of sums go on with the rows in which accumulators reside.

use std::is_x86_feature_detected as has;
use std::ops::Range;

use ptxrun_machine::matrix::{Element, Major, Matrix, Mode, Product, Tiles, Warpgroup};
use serde::{Deserialize, Serialize};

use super::{Argument, Location};

#[derive(Serialize, Deserialize)]
pub struct MatrixJob {
    /// The first instruction, which faults if a lane is missing.
    pub location: Location,
    /// Whether products may use AVX-512, as the code around them does.
    pub is_wide: bool,
    /// The address of the rows in which accumulators reside, and their number.
    pub resident: Option<(Argument, usize)>,
    pub steps: Vec<MatrixStep>,
}

#[derive(Serialize, Deserialize)]
pub enum MatrixStep {
    Copy {
        from: usize,
        to: usize,
    },
    /// Runs an instruction as the emulator does. The results do not overlap the factors.
    Instruction {
        op: Matrix,
        location: Location,
        factors: [Range<usize>; 2],
        results: Range<usize>,
    },
    /// Turns the halves of an accumulator, which starts at this row, into `f32`.
    Widen(Product, usize),
    Narrow(Product, usize),
    /// Fills sums with zeros if lane 0 of the row `unless` is 0.
    Clear {
        unless: usize,
        sums: Range<usize>,
    },
    Multiply(Panels),
}

/// Dense products, fused into one. A *panel* is the tiles of a factor along `k`, and each panel of `A`
/// is multiplied by each of `B`.
#[derive(Serialize, Deserialize)]
pub struct Panels {
    /// The types and the depth of each instruction.
    pub product: Product,
    pub negates: bool,
    /// The number of tiles in a panel.
    pub depth: usize,
    /// The number of panels of `A`.
    pub height: usize,
    pub a: Factor,
    pub b: Factor,
    /// The first of the two rows of each tile of sums, by panel of `B` and then of `A`.
    pub sums: Vec<usize>,
}

impl Panels {
    /// The product of an instruction that can be fused.
    pub fn fusable(op: Matrix) -> Option<Product> {
        let (Matrix::Product(product) | Matrix::Warpgroup(Warpgroup { product, .. })) = op else {
            return None;
        };
        let is_plain = product.selector.is_none() && product.mode == Mode::Plain;
        (is_plain && !matches!(product.a, Element::B1 | Element::F64) && Self::are_supported())
            .then_some(product)
    }

    pub fn are_supported() -> bool {
        has!("avx2") && has!("fma") && has!("f16c")
    }
}

#[derive(Serialize, Deserialize)]
pub struct Factor {
    /// The tiles, panel by panel. Either all are described, or none.
    pub tiles: Vec<Source>,
    /// The rows of their descriptors.
    pub descriptors: Vec<usize>,
}

/// Where a tile of a factor is.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    Register(usize),
    /// One tile of a load whose results only products use. Its address starts at a row.
    Loaded {
        tiles: Tiles,
        address: usize,
        index: u8,
        location: Location,
    },
    /// In shared memory, by the descriptor of `wgmma` that starts at a row. The tiles of `A` count
    /// `across` from the warp's first.
    Described {
        descriptor: usize,
        major: Major,
        across: u8,
        along_k: u8,
        location: Location,
    },
}
