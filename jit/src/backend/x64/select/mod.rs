//! Selects instructions for both widths. A vector is one or more *pieces* of a register each, and a
//! piece of a mask has as many lanes as one of words.
//!
//! Where AVX2 and AVX-512 differ in more than an encoding, this calls on their own modules.

pub mod arithmetic;
pub mod codes;
mod convert;
pub mod grouped;
mod indexed;
mod lanes;
pub mod masks;
pub mod memory;
pub mod operands;
mod scalar;
