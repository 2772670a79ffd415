//! How tensor cores add floats, after Khattak and Mikaitis, "Accurate Models of NVIDIA Tensor
//! Cores".
//!
//! A group of exact products and the running sum are aligned to the largest exponent among them,
//! cut toward zero, added exactly, and rounded once. Every step but the cuts and that rounding is
//! exact in `f64`.

use super::arithmetic::{Columns, MAX_ROWS, Summation, Terms};
use super::{Element, LINES, Product};

/// Whether a warp or a warpgroup runs the instruction. An H100 adds 8-bit floats differently for
/// each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Warp,
    Warpgroup,
}

pub struct TensorCore {
    /// The number of products in a group.
    group: usize,
    /// The bits that alignment keeps below the largest exponent.
    fraction_bits: i32,
    /// Alignment is never to an exponent below this.
    lowest_alignment: i32,
    /// The exponents of the subnormal numbers of `A` and of `B`.
    lowest_exponents: [i32; 2],
    rounds_to_half: bool,
    /// 8-bit floats are multiplied as `f16`: first the low pair of each word, then the high pair.
    /// `C` is added last.
    by_pairs: bool,
}

const SINGLE_FRACTION_BITS: i32 = 23;
const NAN: f32 = f32::from_bits(0x7fff_ffff);

impl TensorCore {
    pub fn new(product: &Product, architecture: u32, unit: Unit) -> Self {
        let hopper = architecture >= 90 || unit == Unit::Warpgroup;
        let by_pairs = hopper && unit == Unit::Warp && product.a.bits() == 8;
        let factors = if by_pairs { [Element::F16; 2] } else { [product.a, product.b] };
        let rounds_to_half = product.c == Element::F16 && product.d == Element::F16;
        Self {
            group: if hopper { 256 } else { 128 } / factors[0].bits(),
            fraction_bits: if factors[0].bits() == 8 { 13 } else { 24 + i32::from(hopper) },
            lowest_alignment: if rounds_to_half { -20 } else { -132 } - i32::from(hopper),
            lowest_exponents: factors.map(Element::lowest_exponent),
            rounds_to_half,
            by_pairs,
        }
    }

    #[inline(always)]
    fn add_group(
        &self,
        sums: &mut [Columns<f32>],
        terms: &Terms<f32>,
        group: impl Iterator<Item = usize> + Clone,
    ) {
        let [lowest_a, lowest_b] = self.lowest_exponents;
        let largest = &mut [[0; LINES]; MAX_ROWS][..sums.len()];
        for (largest, &sum) in largest.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
            *largest = exponent(sum, Element::F32.lowest_exponent()).max(self.lowest_alignment);
        }
        for term in group.clone() {
            // A product is not normalised, so its significand may reach 4.
            terms.take(
                term,
                largest,
                #[inline(always)]
                |largest, a, b, _| largest.max(exponent(a, lowest_a) + exponent(b, lowest_b)),
            );
        }
        let [mut scales, mut totals] = [[[0.0; LINES]; MAX_ROWS]; 2];
        for (scale, largest) in scales.as_flattened_mut().iter_mut().zip(largest.as_flattened()) {
            *scale = power_of_two(self.fraction_bits - largest);
        }
        let totals = &mut totals[..sums.len()];
        let scaled = sums.as_flattened().iter().zip(scales.as_flattened());
        for (total, (&sum, scale)) in totals.as_flattened_mut().iter_mut().zip(scaled) {
            *total = (f64::from(sum) * scale).trunc();
        }
        for term in group {
            terms.take(
                term,
                totals,
                #[inline(always)]
                |total, a, b, [row, column]| {
                    total + (f64::from(a) * f64::from(b) * scales[row % MAX_ROWS][column]).trunc()
                },
            );
        }
        let scaled = totals.as_flattened().iter().zip(scales.as_flattened());
        for (sum, (total, scale)) in sums.as_flattened_mut().iter_mut().zip(scaled) {
            // Adding zero makes every zero sum positive.
            *sum = self.round(total / scale + 0.0);
        }
    }

    /// Rounds a sum to the nearest `f16`, or toward zero to an `f32` no more precise than the
    /// alignment.
    #[inline(always)]
    fn round(&self, sum: f64) -> f32 {
        let exponent = (sum.to_bits() >> 52 & 0x7ff) as i32 - 1023;
        let last_place =
            |element: Element, bits| power_of_two(exponent.max(element.lowest_exponent()) - bits);
        let rounded = if self.rounds_to_half {
            let unit = last_place(Element::F16, 10);
            let rounded = (sum / unit).round_ties_even() * unit;
            if rounded.abs() > half::f16::MAX.to_f64_const() {
                rounded * f64::INFINITY
            } else {
                rounded
            }
        } else {
            let unit = last_place(Element::F32, self.fraction_bits.min(SINGLE_FRACTION_BITS));
            (sum / unit).trunc() * unit
        };
        if sum.is_nan() { NAN } else { rounded as f32 }
    }
}

impl Summation for TensorCore {
    type Number = f32;

    #[inline(always)]
    fn add(&self, sums: &mut [Columns<f32>], terms: &Terms<f32>) {
        let c = &mut [[0.0; LINES]; MAX_ROWS][..sums.len()];
        let mut size = self.group.min(terms.count);
        if self.by_pairs {
            c.swap_with_slice(sums);
            size = terms.count / 2;
        }
        for group in 0..terms.count / size {
            let term = |at: usize| {
                if self.by_pairs { at / 2 * 4 + 2 * group + at % 2 } else { group * size + at }
            };
            self.add_group(sums, terms, (0..size).map(term));
        }
        if self.by_pairs {
            for (sum, &c) in sums.as_flattened_mut().iter_mut().zip(c.as_flattened()) {
                *sum = self.round(if self.rounds_to_half {
                    f64::from(*sum) + f64::from(c)
                } else {
                    (*sum + c).into()
                });
            }
        }
    }
}

/// Returns the exponent for alignment. That of a zero is so low that it never counts.
#[inline(always)]
fn exponent(value: f32, lowest: i32) -> i32 {
    if value == 0.0 { -1000 } else { ((value.to_bits() >> 23 & 0xff) as i32 - 127).max(lowest) }
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
