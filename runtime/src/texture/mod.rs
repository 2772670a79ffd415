//! Arrays, and texture and surface objects.

mod array;
pub mod limits;
mod resource;

pub use array::{Array, ArrayDescription, ArrayFlags};
pub use ptxrun_machine::texture::{
    AddressMode, Format, Image, Kind, Number, Object, Reference, Sampler,
};
pub use resource::{ADDRESS_ALIGNMENT, View};

use crate::{Device, Error, Result};

impl Device {
    /// Makes a texture or surface object, and returns the handle that kernels use.
    pub fn create_object(&self, object: Object) -> u64 {
        self.memory.raw.textures.add(object)
    }

    /// Sets what an object's handle, or the address of a module's reference, stands for.
    /// Work that is already queued sees the change too.
    pub fn replace_object(&self, handle: u64, object: Option<Object>) {
        let textures = &self.memory.raw.textures;
        match object {
            Some(object) => textures.bind(handle, object),
            None => textures.remove(handle),
        }
    }

    /// Returns what the variable at this address declares, if it is a texture or surface reference.
    pub fn reference(&self, address: u64) -> Option<Reference> {
        Reference::at(&self.memory.raw, address)
    }
}

fn require(condition: bool, rule: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::InvalidValue(rule.into())) }
}
