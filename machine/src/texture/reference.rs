//! The eight bytes of a `.texref`, `.samplerref` or `.surfref` variable: what its declaration says.
//! What the host binds to it is an object, whose handle is the variable's address.

use ptx_parser::{self as ptx, Initializer};

use super::{AddressMode, Kind, Outcome, Sampler};
use crate::fault::FaultKind;
use crate::memory::DeviceMemory;

const TAG: [u8; 3] = *b"ref";
const KINDS: [Kind; 3] = [Kind::Texture, Kind::Sampler, Kind::Surface];

#[derive(Clone, Copy, Debug)]
pub struct Reference {
    pub kind: Kind,
    address: [AddressMode; 3],
    linear: bool,
    normalized: bool,
    pub(super) forces_unnormalized: bool,
}

/// Why a field in the initializer of a reference is refused.
#[derive(Debug, thiserror::Error)]
pub enum BadField {
    #[error("a reference has no field `{0}`")]
    Unknown(String),
    #[error("`{value}` is not a value of `{field}`")]
    WrongValue { field: String, value: String },
}

impl Kind {
    pub(crate) fn of(ty: ptx::Type) -> Option<Self> {
        match ty {
            ptx::Type::TexRef => Some(Self::Texture),
            ptx::Type::SamplerRef => Some(Self::Sampler),
            ptx::Type::SurfRef => Some(Self::Surface),
            _ => None,
        }
    }
}

impl Reference {
    /// Returns the kind of reference that a variable is, or `None` for any other variable.
    pub fn declared(variable: &ptx::Variable) -> Result<Option<Self>, BadField> {
        let is_legacy = variable.space == ptx::StateSpace::Tex;
        let Some(kind) = Kind::of(variable.ty).or(is_legacy.then_some(Kind::Texture)) else {
            return Ok(None);
        };
        let address = Default::default();
        let mut reference =
            Self { kind, address, linear: false, normalized: false, forces_unnormalized: false };
        if let Some(Initializer::Fields(fields)) = &variable.initializer {
            fields.iter().try_for_each(|(name, value)| reference.set(name, value))?;
        }
        Ok(Some(reference))
    }

    fn set(&mut self, field: &str, value: &str) -> Result<(), BadField> {
        let among = |values: &[&str]| {
            let position = values.iter().position(|&known| known == value);
            position
                .ok_or_else(|| BadField::WrongValue { field: field.into(), value: value.into() })
        };
        let mode = || among(&["wrap", "mirror", "clamp_ogl", "clamp_to_edge", "clamp_to_border"]);
        match field {
            "addr_mode_0" => self.address[0] = AddressMode::ALL[mode()?],
            "addr_mode_1" => self.address[1] = AddressMode::ALL[mode()?],
            "addr_mode_2" => self.address[2] = AddressMode::ALL[mode()?],
            "filter_mode" => self.linear = among(&["nearest", "linear"])? == 1,
            "normalized_coords" => self.normalized = among(&["0", "1"])? == 1,
            "force_unnormalized_coords" => self.forces_unnormalized = among(&["0", "1"])? == 1,
            // These describe the image, so they come from what is bound.
            "width" | "height" | "depth" | "channel_data_type" | "channel_order" | "array_size"
            | "num_mipmap_levels" | "num_samples" | "memory_layout" => {}
            _ => return Err(BadField::Unknown(field.into())),
        }
        Ok(())
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let flags = u8::from(self.linear)
            | u8::from(self.normalized) << 1
            | u8::from(self.forces_unnormalized) << 2;
        [&TAG[..], &[self.kind as u8, flags], &self.address.map(|mode| mode as u8)].concat()
    }

    /// The reference at this address, if there is one.
    pub fn at(memory: &DeviceMemory, address: u64) -> Option<Self> {
        let mut bytes = [0; 8];
        memory.read(address, &mut bytes).ok()?;
        let [tag @ .., kind, flags, x, y, z] = bytes;
        let mode = |number: u8| AddressMode::ALL.get(usize::from(number)).copied();
        (tag == TAG).then_some(Self {
            kind: *KINDS.get(usize::from(kind))?,
            address: [mode(x)?, mode(y)?, mode(z)?],
            linear: flags & 1 != 0,
            normalized: flags & 2 != 0,
            forces_unnormalized: flags & 4 != 0,
        })
    }

    pub(super) fn sampler_at(memory: &DeviceMemory, address: u64) -> Outcome<Self> {
        let found = Self::at(memory, address).filter(|found| found.kind == Kind::Sampler);
        found.ok_or_else(|| FaultKind::BadOperand(format!("{address:#x} is not a sampler")))
    }

    /// The settings of a texture reference before the host changes any.
    pub fn sampler(self) -> Sampler {
        self.applied_to(Sampler { normalized: self.normalized, ..Sampler::default() })
    }

    /// The settings of a texture that is read through this sampler.
    pub(super) fn applied_to(self, texture: Sampler) -> Sampler {
        let normalized = texture.normalized && !self.forces_unnormalized;
        Sampler { address: self.address, linear: self.linear, normalized, ..texture }
    }
}
