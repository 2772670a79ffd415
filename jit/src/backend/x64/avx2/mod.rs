//! What AVX2 does in its own way. Its masks are vectors, few of its shuffles cross the two *quads*
//! of 128 bits, and its masked stores are slow on many processors.

mod masks;
mod memory;
mod shuffle;
