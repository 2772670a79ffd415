//! The level of detail that gradients give, in a GPU's arithmetic of ten significant bits.

use super::blend::{binade, truncate};

const SIGNIFICANT_BITS: u32 = 10;

/// The place value of the last significant bit.
fn last_place(value: f64) -> f64 {
    binade(value).max(f64::MIN_POSITIVE) / f64::from(1 << (SIGNIFICANT_BITS - 1))
}

fn shorten(value: f64) -> f64 {
    truncate(value, last_place(value))
}

/// `value * factor`, rounded with halves up to `guard_bits` below the last place of `value`.
fn scale(value: f64, factor: f64, guard_bits: u32) -> f64 {
    let unit = last_place(value) / f64::from(1 << guard_bits);
    truncate(value * factor + unit / 2.0, unit)
}

/// Adds as the GPU's adder does, which keeps one bit beyond those of the larger operand.
fn add(a: f64, b: f64) -> f64 {
    let unit = last_place(a.abs().max(b.abs())) / 2.0;
    truncate(a, unit) + truncate(b, unit)
}

/// Estimates a length as a GPU does: the largest component, 11/32 of the next and a quarter of the
/// smallest. A diagonal counts 11/16.
fn length(vector: [f64; 3], is_diagonal: bool) -> f64 {
    let mut sizes = vector.map(|component| shorten(component.abs()));
    sizes.sort_unstable_by(f64::total_cmp);
    let [smallest, middle, largest] = sizes;
    shorten(if is_diagonal {
        shorten(scale(largest, 11.0 / 16.0, 1))
            + scale(middle, 121.0 / 512.0, 3)
            + smallest * 11.0 / 64.0
    } else {
        largest + scale(middle, 11.0 / 32.0, 2) + smallest / 4.0
    })
}

/// The fraction of a logarithm in 256ths, by the first eight fraction bits of its argument, as the
/// `pantheongpu/pantheonsim` project read it from an RTX 3060.
#[rustfmt::skip]
static LOGARITHMS: [u8; 256] = [
    0, 2, 4, 5, 6, 8, 9, 11, 12, 13, 15, 16, 18, 19, 20, 22,
    23, 24, 26, 27, 28, 30, 31, 32, 34, 35, 36, 38, 39, 40, 42, 43,
    44, 45, 47, 48, 49, 50, 52, 53, 54, 55, 57, 58, 59, 60, 62, 63,
    64, 65, 66, 68, 69, 70, 71, 72, 74, 75, 76, 77, 78, 79, 81, 82,
    83, 84, 85, 86, 88, 89, 90, 91, 92, 93, 94, 95, 97, 98, 99, 100,
    101, 102, 103, 104, 105, 106, 107, 109, 110, 111, 112, 113, 114, 115, 116, 117,
    118, 119, 120, 121, 122, 123, 124, 125, 126, 127, 128, 129, 130, 131, 132, 133,
    135, 136, 137, 137, 138, 139, 140, 141, 142, 143, 144, 145, 146, 147, 148, 149,
    150, 151, 152, 153, 154, 155, 156, 157, 158, 159, 160, 161, 162, 162, 163, 164,
    165, 166, 167, 168, 169, 170, 171, 172, 173, 173, 174, 175, 176, 177, 178, 179,
    180, 181, 181, 182, 183, 184, 185, 186, 187, 188, 188, 189, 190, 191, 192, 193,
    194, 195, 195, 196, 197, 198, 199, 200, 200, 201, 202, 203, 204, 205, 205, 206,
    207, 208, 209, 210, 210, 211, 212, 213, 214, 214, 215, 216, 217, 218, 218, 219,
    220, 221, 222, 222, 223, 224, 225, 226, 226, 227, 228, 229, 229, 230, 231, 232,
    233, 233, 234, 235, 236, 236, 237, 238, 239, 239, 240, 241, 242, 242, 243, 244,
    245, 245, 246, 247, 248, 248, 249, 250, 251, 251, 252, 253, 253, 254, 255, 255,
];

fn log2(length: f64) -> f64 {
    let index = (length.to_bits() >> 44) as u8;
    binade(length).log2() + f64::from(LOGARITHMS[usize::from(index)]) / 256.0
}

/// Returns the level of detail for gradients in texels. The longest side or diagonal of the quad
/// that they span decides.
pub fn level_of_detail(gradients: [[f64; 3]; 2]) -> f64 {
    let finite =
        |component: f64| if component.is_nan() { 0.0 } else { component.clamp(-1e300, 1e300) };
    let [across, down] = gradients.map(|gradient| gradient.map(finite).map(shorten));
    let diagonal =
        |sign: f64| length([0, 1, 2].map(|axis| add(across[axis], sign * down[axis])), true);
    let longest =
        length(across, false).max(length(down, false)).max(diagonal(1.0)).max(diagonal(-1.0));
    if longest.is_normal() { log2(longest) } else { f64::NEG_INFINITY }
}
