//! Texture and surface objects, with what each was made from.

use ptxrun_runtime::texture::{Image, Kind, Object, Sampler, View};
use ptxrun_runtime::{Device, Memory};

use super::array;
use crate::state::context::Context;
use crate::state::handles::Handles;
use crate::types::Handle;
use crate::types::format::of_view;
use crate::types::status::{Result, Status};
use crate::types::texture::{Resource, Settings, ViewDescriptor};

impl Resource {
    pub fn image(self, memory: &Memory, view: Option<ViewDescriptor>) -> Result<Image> {
        let array = match (self, view) {
            (Self::Array(handle), _) => array::plain(handle)?,
            (Self::Mipmapped(handle), _) => array::mipmapped(handle)?,
            (_, Some(_)) => return Err(Status::INVALID_VALUE),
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

/// What an object was made from.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub kind: Kind,
    pub handle: Handle,
    pub context: Context,
    pub resource: Resource,
    pub settings: Settings,
    pub view: Option<ViewDescriptor>,
}

/// By the handle that kernels use.
pub static OBJECTS: Handles<Recipe> = Handles::new();

pub fn destroy_where(device: &Device, has_ended: impl Fn(Context) -> bool) {
    for recipe in OBJECTS.values().iter().filter(|recipe| has_ended(recipe.context)) {
        device.replace_object(recipe.handle as u64, None);
    }
    OBJECTS.retain(|recipe| !has_ended(recipe.context));
}

pub fn surface_of(array: Handle) -> Result<Object> {
    Ok(Object {
        kind: Kind::Surface,
        image: array::plain(array)?.image.clone(),
        sampler: Sampler::default(),
    })
}
