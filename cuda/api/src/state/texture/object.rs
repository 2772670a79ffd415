//! Texture and surface objects, with what each was made from.

use ptxrun_runtime::texture::{Image, Kind, Object, Sampler, View};
use ptxrun_runtime::{Device, Memory};

use super::array;
use crate::types::Handle;
use crate::types::format::of_view;
use crate::types::status::{Failure, Result};
use crate::types::texture::{Resource, Settings, ViewDescriptor};

impl Resource {
    pub fn image(self, memory: &Memory, view: Option<ViewDescriptor>) -> Result<Image> {
        let array = match (self, view) {
            (Self::Array(handle), _) => array::plain(handle)?,
            (Self::Mipmapped(handle), _) => array::mipmapped(handle)?,
            (_, Some(_)) => return Err(Failure::INVALID_VALUE),
            (Self::Linear { address, format, bytes }, _) => {
                return Ok(memory.linear_image(address, format, bytes)?);
            }
            (Self::Pitched { address, format, sizes }, _) => {
                return Ok(memory.pitched_image(address, format, sizes)?);
            }
        };
        let Some(view) = view else { return Ok(array.image.clone()) };
        Ok(array.view(&View {
            format: of_view(view.format)?,
            extent: view.extent,
            levels: view.levels[0]..=view.levels[1],
            layers: view.layers[0]..=view.layers[1],
        })?)
    }
}

/// What a texture or surface object was made from.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub kind: Kind,
    pub device: &'static Device,
    pub resource: Resource,
    pub settings: Settings,
    pub view: Option<ViewDescriptor>,
}

/// A texture or surface object, which kernels can use until this is dropped.
pub struct OwnedObject {
    /// The handle that both the program and its kernels use.
    pub handle: Handle,
    pub recipe: Recipe,
}

impl Drop for OwnedObject {
    fn drop(&mut self) {
        self.recipe.device.replace_object(self.handle as u64, None);
    }
}

pub fn surface_of(array: Handle) -> Result<Object> {
    Ok(Object {
        kind: Kind::Surface,
        image: array::plain(array)?.image.clone(),
        sampler: Sampler::default(),
    })
}
