//! The numbers of atomic operations, and the bits that say which forms of each a device has.

use super::status::{Failure, Result};

const SIGNED: u32 = 1;

const UNSIGNED: u32 = 2;
const REDUCTION: u32 = 4;
const BITS_32: u32 = 8;
const BITS_64: u32 = 16;
const BITS_128: u32 = 32;
const FOUR_WORDS: u32 = 64;

pub fn capabilities(operation: u32) -> Result<u32> {
    Ok(match operation {
        // Add, minimum and maximum; and, or and xor.
        0..=2 | 5..=7 => SIGNED | UNSIGNED | REDUCTION | BITS_32 | BITS_64,
        // Increment and decrement.
        3 | 4 => UNSIGNED | REDUCTION | BITS_32,
        // Exchange, and compare-and-swap.
        8 | 9 => SIGNED | UNSIGNED | BITS_32 | BITS_64 | BITS_128,
        // Floating-point add.
        10 => SIGNED | REDUCTION | BITS_32 | BITS_64 | FOUR_WORDS,
        // PTX has the floating-point minimum and maximum only for 16 bits.
        11 | 12 => 0,
        _ => return Err(Failure::INVALID_VALUE),
    })
}
