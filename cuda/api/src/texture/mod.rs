//! Arrays, textures, surfaces, and copies of two and three dimensions.

mod array;
mod batch;
mod copy;
mod descriptor;
mod format;
mod object;
mod pitched;
mod reference;
pub mod region;

use ptxrun_runtime::Device;

use crate::context::Context;
use crate::status::{Result, Status};

/// A descriptor that the caller must pass.
fn given<T: Copy>(descriptor: Option<&T>) -> Result<T> {
    descriptor.copied().ok_or(Status::INVALID_VALUE)
}

/// Forgets the objects of contexts that have ended, and the arrays whose memory went with them.
pub fn destroy_where(device: &Device, has_ended: impl Fn(Context) -> bool) {
    array::forget_freed(device);
    object::destroy_where(device, has_ended);
}
