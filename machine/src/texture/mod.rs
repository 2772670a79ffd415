//! Textures and surfaces: what an object is, and what each instruction does with one.

mod axis;
mod blend;
mod cube;
mod fetch;
mod filter;
mod format;
mod gradients;
mod image;
mod lanes;
mod query;
mod reference;
mod sampler;
mod srgb;
mod surface;
mod table;
mod texels;

use serde::{Deserialize, Serialize};

pub use fetch::{Detail, Fetch, Mode, Output};
pub use format::{Format, Number};
pub use image::{Geometry, Image, Level};
pub use query::Query;
pub use reference::{BadField, Reference};
pub use sampler::{AddressMode, Sampler};
pub use surface::{Boundary, SurfaceAccess, SurfaceAction};
pub use table::{Kind, Object, Textures};

use crate::fault::FaultKind;
use crate::memory::DeviceMemory;
use crate::program::ServiceResults;

type Outcome<T> = Result<T, FaultKind>;

/// A texture or surface instruction. Its first argument is a handle: an object's number, or the
/// address of a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TextureOp {
    /// `tex` and `tld4`
    Fetch(Fetch),
    /// `suld`, `sust` and `sured`
    Surface(SurfaceAccess),
    /// `txq` and `suq`. A second argument is the mipmap level.
    Query(Kind, Query),
    /// `istypep`
    Is(Kind),
}

impl TextureOp {
    pub(crate) fn run(self, arguments: &[u64], memory: &DeviceMemory) -> Outcome<ServiceResults> {
        let mut arguments = Arguments(arguments.iter());
        let handle = arguments.whole();
        let [a, b, c, d] = match self {
            Self::Fetch(fetch) => table::with(memory, handle, Kind::Texture, |texture| {
                fetch.run(texture, arguments.clone(), memory)
            })?,
            Self::Surface(access) => table::with(memory, handle, Kind::Surface, |surface| {
                access.run(&surface.image, arguments.clone(), memory)
            })?,
            Self::Query(kind, query) => {
                [query.run(memory, handle, kind, arguments.word())?.into(), 0, 0, 0]
            }
            Self::Is(kind) => [(table::kind_of(memory, handle) == Some(kind)).into(), 0, 0, 0],
        };
        Ok([a, b, c, d, 0])
    }
}

/// An instruction's arguments, taken in order.
#[derive(Clone)]
struct Arguments<'a>(std::slice::Iter<'a, u64>);

impl Arguments<'_> {
    fn whole(&mut self) -> u64 {
        self.0.next().copied().unwrap_or(0)
    }

    fn word(&mut self) -> u32 {
        self.whole() as u32
    }

    fn float(&mut self) -> f64 {
        f32::from_bits(self.word()).into()
    }

    /// Takes `count` values, and fills the rest with zeros.
    fn vector<T: Default + Copy>(&mut self, count: usize, take: impl Fn(&mut Self) -> T) -> [T; 3] {
        let mut vector = [T::default(); 3];
        vector[..count].fill_with(|| take(self));
        vector
    }
}
