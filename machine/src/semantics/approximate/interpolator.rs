//! The quadratic interpolator of a GPU's special function unit (Oberman and Siu, 2005).

/// The bits of an argument that lie within one interval.
pub const OFFSET_BITS: u32 = 17;
/// The fraction bits of an interpolated value.
pub const FRACTION_BITS: i32 = 40;

pub struct Table<const INTERVALS: usize> {
    /// What aligns each of the three terms with the sum.
    pub shifts: [u32; 3],
    /// Offsets the truncation of the sum.
    pub bias: i64,
    pub rows: [[i32; 3]; INTERVALS],
}

impl<const INTERVALS: usize> Table<INTERVALS> {
    /// The bits of `position` above the offset choose the interval.
    #[inline(always)]
    pub fn at(&self, position: u32) -> i64 {
        let [constant, slope, curvature] =
            self.rows[(position >> OFFSET_BITS) as usize % INTERVALS];
        let offset = position & ((1 << OFFSET_BITS) - 1);
        let term = |coefficient: i32, factor: u32, shift: u32| {
            (i64::from(coefficient) * i64::from(factor as i32)) << shift
        };
        self.bias
            + term(constant, 1, self.shifts[0])
            + term(slope, offset, self.shifts[1])
            + term(curvature, truncated_square(offset), self.shifts[2])
    }
}

/// `x * x >> 19`, from a squarer that lacks every partial product below 2^19.
#[inline(always)]
fn truncated_square(x: u32) -> u32 {
    let high = x >> 9;
    let mut square = (high * high) >> 1;
    for bit in 2..9 {
        square += (x >> bit & 1).wrapping_neg() & x >> (18 - bit);
    }
    square
}

/// Truncates a fixed-point number that is not negative to an `f32`.
#[inline(always)]
pub fn truncate(fixed: i64) -> f32 {
    // In the low bits of this power of two, the number has its place value.
    const BASE: f64 = (1 << (52 - FRACTION_BITS)) as f64;
    const BEYOND_F32: u64 = (1 << 29) - 1;
    let exact = f64::from_bits(BASE.to_bits() | fixed as u64) - BASE;
    f64::from_bits(exact.to_bits() & !BEYOND_F32) as f32
}
