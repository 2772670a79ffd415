//! From a coordinate to the texels on one axis, for `N` lanes at once.

use super::AddressMode;
use crate::row::{each, floor};

/// Weights and positions have eight fractional bits.
pub const FRACTION_BITS: u32 = 8;
pub const ONE: i32 = 1 << FRACTION_BITS;

/// The index that stands for the border.
pub const BORDER: i32 = -1;

/// A position that is far outside any image, and still fits in fixed point.
const FAR: f64 = (1 << 22) as f64;

/// So large a position is a whole number of periods.
const WHOLE_PERIODS: f64 = (1_u64 << 40) as f64;

#[derive(Clone, Copy)]
pub struct Axis {
    pub size: i32,
    pub mode: AddressMode,
    pub normalized: bool,
}

impl Axis {
    /// The coordinates in texels, less some whole periods if the image repeats. A NaN counts as 0.
    #[inline(always)]
    fn positions<const N: usize>(self, points: [f64; N]) -> [f64; N] {
        // A normalized coordinate has 21 fraction bits when it is multiplied.
        const STEPS: f64 = (1 << 21) as f64;
        let size = f64::from(self.size);
        let positions = match (self.normalized, self.size.count_ones()) {
            (false, _) => points,
            (true, 1) => each(|lane| points[lane] * size),
            (true, _) => each(|lane| (points[lane] * STEPS).floor() / STEPS * size),
        };
        let (least, greatest) = match self.mode {
            AddressMode::Wrap | AddressMode::Mirror => {
                let frequency = 0.5 / size;
                return each(|lane| {
                    let position = positions[lane];
                    let rest = position - (position * frequency).trunc() * (2.0 * size);
                    if position.abs() <= WHOLE_PERIODS { rest } else { 0.0 }
                });
            }
            AddressMode::HalfBorder => (0.0, size.next_down()),
            AddressMode::Clamp | AddressMode::Border => (-FAR, FAR),
        };
        each(|lane| {
            let position = if positions[lane].is_nan() { 0.0 } else { positions[lane] };
            let position = if position > least { position } else { least };
            if position < greatest { position } else { greatest }
        })
    }

    /// The texel that each point lies in, moved by an offset.
    #[inline(always)]
    pub fn indices<const N: usize>(self, points: [f64; N], offsets: [i32; N]) -> [i32; N] {
        let positions = self.positions(points);
        each(|lane| floor(positions[lane]).wrapping_add(offsets[lane]))
    }

    /// In fixed point, how far each point lies from the centre of the first texel.
    #[inline(always)]
    pub fn distances<const N: usize>(self, points: [f64; N], offsets: [i32; N]) -> [i32; N] {
        let positions = self.positions(points);
        each(|lane| fixed(positions[lane]).wrapping_add(offsets[lane] * ONE - ONE / 2))
    }

    /// The distances that a linear filter takes, which end at the outer texels if the mode clamps.
    #[inline(always)]
    pub fn clamped<const N: usize>(self, distances: [i32; N]) -> [i32; N] {
        let last = (self.size - 1).saturating_mul(ONE);
        match self.mode {
            AddressMode::Clamp => each(|lane| distances[lane].min(last).max(0)),
            _ => distances,
        }
    }

    /// The texel that each index stands for, or [`BORDER`].
    #[inline(always)]
    pub fn resolve<const N: usize>(self, indices: [i32; N]) -> [i32; N] {
        let size = self.size;
        // An index is within a few periods here, so floats divide it exactly.
        let modulo = |index: i32, period: f32| {
            let index = index as f32;
            floor((index - (index / period).floor() * period).into())
        };
        match self.mode {
            AddressMode::Clamp => each(|lane| indices[lane].min(size - 1).max(0)),
            AddressMode::HalfBorder | AddressMode::Border => {
                each(
                    |lane| {
                        if (indices[lane] as u32) < size as u32 { indices[lane] } else { BORDER }
                    },
                )
            }
            _ if indices.iter().fold(0, |most, &index| most.max(index as u32)) < size as u32 => {
                indices
            }
            AddressMode::Wrap => each(|lane| modulo(indices[lane], size as f32)),
            AddressMode::Mirror => each(|lane| {
                let index = modulo(indices[lane], 2.0 * size as f32);
                index.min(size.wrapping_sub(index).wrapping_add(size - 1))
            }),
        }
    }
}

/// Rounds to the nearest fixed-point number, halves upwards.
#[inline(always)]
pub fn fixed(value: f64) -> i32 {
    floor(value * f64::from(ONE) + 0.5)
}

/// The value of an instruction's offset, which has four bits.
#[inline(always)]
pub fn offset(word: u32) -> i32 {
    (word << 28) as i32 >> 28
}
