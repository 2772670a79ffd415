//! Arrays, and the textures and surfaces that are made from them.

pub mod array;
pub mod object;
pub mod reference;
