//! Instruction selection for AVX-512. A vector has 16 or 32 lanes, in pieces of one register; a
//! mask piece has 16 lanes.

mod convert;
mod grouped;
mod indexed;
mod masks;
mod memory;
pub(super) mod operands;
mod short;
pub mod shortcuts;
mod vector;

/// The number of 32-bit lanes in a register.
pub const REGISTER_LANES: u32 = 16;

pub fn is_supported() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512cd")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
}
