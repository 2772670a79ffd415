//! What only AVX-512 has: mask registers, permutations of two registers, logic of three operands,
//! and rounding modes in the instruction.

mod arithmetic;
mod masks;
mod permute;
pub mod shortcuts;
mod store;
