//! Arrays, and the textures and surfaces that are made from them.

pub mod array;
pub mod object;
pub mod reference;

use ptxrun_runtime::Device;

use super::context::Context;

/// Forgets the objects of contexts that have ended, and the arrays whose memory went with them.
pub fn destroy_where(device: &Device, has_ended: impl Fn(Context) -> bool) {
    array::forget_freed(device);
    object::destroy_where(device, has_ended);
}
