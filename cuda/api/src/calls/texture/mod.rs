//! The calls for arrays, textures and surfaces.

pub mod array;
pub mod format;
pub mod object;
pub mod reference;
