//! The driver's texture and surface references. The handle of one is the address of its variable.

use ptxrun_runtime::texture::{ADDRESS_ALIGNMENT, ArrayFlags, Format, Kind};

use crate::state::texture::reference::{Binding, binding, commit};
use crate::state::texture::{array, object};
use crate::state::{PROCESS, module};
use crate::types::Handle;
use crate::types::array::Descriptor2D;
use crate::types::call::Call;
use crate::types::format::{Describes, DriverFormat};
use crate::types::pointers::{Out, Text, given};
use crate::types::status::{Failure, Result, require};
use crate::types::texture::{OVERRIDE_FORMAT, Resource, Settings};

pub fn find(call: Call, module: Handle, name: Text, kind: Kind) -> Result<Handle> {
    let device = call.device()?;
    let variable = module::variable(module, name.get()?)?;
    let declared = device
        .reference(variable.start)
        .filter(|found| found.kind == kind)
        .ok_or(Failure::NOT_FOUND)?;
    let handle = variable.start as Handle;
    if binding(call, handle, kind).is_err() {
        let format = Format::ONE_FLOAT;
        let settings = Settings::declared(declared.sampler());
        PROCESS.bindings.insert(
            handle,
            Binding { kind, variable: variable.id, resource: None, format, settings },
        );
    }
    Ok(handle)
}

pub fn settings(call: Call, texture: Handle) -> Result<Settings> {
    Ok(binding(call, texture, Kind::Texture)?.settings)
}

/// Changes a texture reference, for the kernels that are launched from now on.
fn change(call: Call, texture: Handle, change: impl FnOnce(&mut Binding) -> Result) -> Result {
    let device = call.device()?;
    let mut binding = binding(call, texture, Kind::Texture)?;
    let image =
        |binding: &Binding| binding.resource.map(|resource| resource.image(device.memory(), None));
    // What it was bound to may have been freed since.
    if matches!(image(&binding), Some(Err(_))) {
        binding.resource = None;
    }
    change(&mut binding)?;
    binding.settings.sampler()?;
    let object = image(&binding).map(|image| binding.settings.texture(image?)).transpose()?;
    commit(device, texture, binding, object)
}

fn set(call: Call, texture: Handle, set: impl FnOnce(&mut Settings)) -> Result {
    change(call, texture, |binding| {
        set(&mut binding.settings);
        Ok(())
    })
}

fn bind(call: Call, texture: Handle, resource: Resource) -> Result {
    let format = resource.image(call.device()?.memory(), None)?.format;
    change(call, texture, |binding| {
        binding.resource = Some(resource);
        binding.format = format;
        Ok(())
    })
}

fn bound_array(call: Call, reference: Handle, kind: Kind) -> Result<Handle> {
    match binding(call, reference, kind)?.resource {
        Some(Resource::Array(array)) => Ok(array),
        _ => Err(Failure::INVALID_VALUE),
    }
}

/// Exports a setter and a getter for each setting that is one number.
macro_rules! numbers {
    ($($setter:ident, $getter:ident: $field:ident: $type:ty;)*) => {$(export! {
        fn $setter(call, texture: Handle, value: $type) {
            set(call, texture, |settings| settings.$field = value)
        }

        fn $getter(call, value: Out<$type>, texture: Handle) {
            value.set(settings(call, texture)?.$field)
        }
    })*};
}

numbers! {
    cuTexRefSetFilterMode, cuTexRefGetFilterMode: filter: u32;
    cuTexRefSetFlags, cuTexRefGetFlags: flags: u32;
    cuTexRefSetMaxAnisotropy, cuTexRefGetMaxAnisotropy: max_anisotropy: u32;
    cuTexRefSetMipmapFilterMode, cuTexRefGetMipmapFilterMode: level_filter: u32;
    cuTexRefSetMipmapLevelBias, cuTexRefGetMipmapLevelBias: level_bias: f32;
}

export! {
    fn cuModuleGetTexRef(call, texture: Out<Handle>, module: Handle, name: Text) {
        texture.set_with(|| find(call, module, name, Kind::Texture))
    }

    fn cuModuleGetSurfRef(call, surface: Out<Handle>, module: Handle, name: Text) {
        surface.set_with(|| find(call, module, name, Kind::Surface))
    }

    /// Every kernel of a module can use its references without this.
    fn cuParamSetTexRef(call, _function: Handle, unit: i32, texture: Handle) {
        settings(call, texture)?;
        require(unit == -1)
    }

    fn cuTexRefSetArray(call, texture: Handle, array: Handle, flags: u32) {
        require(flags <= OVERRIDE_FORMAT)?;
        bind(call, texture, Resource::Array(array))
    }

    fn cuTexRefSetMipmappedArray(call, texture: Handle, array: Handle, flags: u32) {
        require(flags <= OVERRIDE_FORMAT)?;
        bind(call, texture, Resource::Mipmapped(array))
    }

    fn cuTexRefSetAddress_v2(call, offset: Out<u64>, texture: Handle, address: u64, bytes: u64) {
        let excess = address % ADDRESS_ALIGNMENT;
        offset.set(excess).or_else(|_| require(excess == 0))?;
        change(call, texture, |binding| {
            let format = binding.format;
            let bytes = bytes.saturating_add(excess);
            binding.resource = (address != 0).then_some(Resource::Linear {
                address: address - excess,
                format,
                bytes,
            });
            Ok(())
        })
    }

    fn cuTexRefSetAddress2D_v2 | cuTexRefSetAddress2D_v3(
        call, texture: Handle, descriptor: Option<&Descriptor2D>, address: u64, pitch: u64
    ) {
        let Descriptor2D { width, height, format } = given(descriptor)?;
        bind(
            call,
            texture,
            Resource::Pitched { address, format: format.format()?, sizes: [width, height, pitch] },
        )
    }

    fn cuTexRefSetFormat(call, texture: Handle, code: u32, channels: u32) {
        let wanted = DriverFormat { code, channels }.format()?;
        change(call, texture, |binding| {
            binding.format = wanted;
            if let Some(Resource::Linear { format, .. }) = &mut binding.resource {
                *format = wanted;
            }
            Ok(())
        })
    }

    fn cuTexRefSetAddressMode(call, texture: Handle, axis: u32, mode: u32) {
        require(axis < 3)?;
        set(call, texture, |settings| settings.address_modes[axis as usize] = mode)
    }

    fn cuTexRefSetBorderColor(call, texture: Handle, colour: Option<&[u32; 4]>) {
        let colour = given(colour)?;
        set(call, texture, |settings| settings.border = colour)
    }

    fn cuTexRefSetMipmapLevelClamp(call, texture: Handle, least: f32, greatest: f32) {
        set(call, texture, |settings| settings.level_range = [least, greatest])
    }

    fn cuTexRefGetArray(call, array: Out<Handle>, texture: Handle) {
        array.set(bound_array(call, texture, Kind::Texture)?)
    }

    fn cuTexRefGetMipmappedArray(call, array: Out<Handle>, texture: Handle) {
        match binding(call, texture, Kind::Texture)?.resource {
            Some(Resource::Mipmapped(bound)) => array.set(bound),
            _ => Err(Failure::INVALID_VALUE),
        }
    }

    fn cuTexRefGetAddress_v2(call, start: Out<u64>, texture: Handle) {
        match binding(call, texture, Kind::Texture)?.resource {
            Some(Resource::Linear { address, .. } | Resource::Pitched { address, .. }) => {
                start.set(address)
            }
            _ => Err(Failure::INVALID_VALUE),
        }
    }

    fn cuTexRefGetFormat(call, code: Out<u32>, channels: Out<u32>, texture: Handle) {
        let format = DriverFormat::of(binding(call, texture, Kind::Texture)?.format);
        code.offer(format.code);
        channels.offer(format.channels);
        Ok(())
    }

    fn cuTexRefGetAddressMode(call, mode: Out<u32>, texture: Handle, axis: u32) {
        mode.set(given(settings(call, texture)?.address_modes.get(axis as usize))?)
    }

    fn cuTexRefGetBorderColor(call, colour: Out<[u32; 4]>, texture: Handle) {
        colour.set(settings(call, texture)?.border)
    }

    fn cuTexRefGetMipmapLevelClamp(call, least: Out<f32>, greatest: Out<f32>, texture: Handle) {
        let range = settings(call, texture)?.level_range;
        least.set(range[0])?;
        greatest.set(range[1])
    }

    fn cuSurfRefSetArray(call, surface: Handle, array: Handle, flags: u32) {
        let binding = binding(call, surface, Kind::Surface)?;
        require(flags == 0 && array::plain(array)?.description.flags.has(ArrayFlags::SURFACE))?;
        let binding = Binding { resource: Some(Resource::Array(array)), ..binding };
        commit(call.device()?, surface, binding, Some(object::surface_of(array)?))
    }

    fn cuSurfRefGetArray(call, array: Out<Handle>, surface: Handle) {
        array.set(bound_array(call, surface, Kind::Surface)?)
    }
}
