//! The largest textures and surfaces, which are those of sm_80 and sm_90.

use ptxrun_machine::texture::Geometry;

/// For each axis, the number of the device attribute that reports it, and the greatest size.
pub type Limit = &'static [(i32, u32)];

const TEXTURE_1D: Limit = &[(21, 131_072)];
const TEXTURE_1D_MIPMAPPED: Limit = &[(77, 32_768)];
pub(super) const TEXTURE_1D_LINEAR: Limit = &[(69, MAX_LINEAR_TEXELS)];
const TEXTURE_2D: Limit = &[(22, 131_072), (23, 65_536)];
const TEXTURE_2D_MIPMAPPED: Limit = &[(73, 32_768), (74, 32_768)];
/// The third entry of this limit is the pitch in bytes.
pub(super) const TEXTURE_2D_LINEAR: Limit = &[(70, 131_072), (71, 65_000), (72, 2_097_120)];
pub(super) const TEXTURE_2D_GATHER: Limit = &[(45, 32_768), (46, 32_768)];
const TEXTURE_3D: Limit = &[(24, 16_384), (25, 16_384), (26, 16_384)];
const TEXTURE_3D_ALTERNATE: Limit = &[(47, 8_192), (48, 8_192), (49, 32_768)];
const TEXTURE_CUBE: Limit = &[(52, 32_768)];
const TEXTURE_1D_LAYERED: Limit = &[(42, 32_768), (43, 2_048)];
const TEXTURE_2D_LAYERED: Limit = &[(27, 32_768), (28, 32_768), (29, 2_048)];
const TEXTURE_CUBE_LAYERED: Limit = &[(53, 32_768), (54, 2_046)];
const SURFACE_1D: Limit = &[(55, 32_768)];
const SURFACE_2D: Limit = &[(56, 131_072), (57, 65_536)];
const SURFACE_3D: Limit = &[(58, 16_384), (59, 16_384), (60, 16_384)];
const SURFACE_1D_LAYERED: Limit = &[(61, 32_768), (62, 2_048)];
const SURFACE_2D_LAYERED: Limit = &[(63, 32_768), (64, 32_768), (65, 2_048)];
const SURFACE_CUBE: Limit = &[(66, 32_768)];
const SURFACE_CUBE_LAYERED: Limit = &[(67, 32_768), (68, 2_046)];

pub const MAX_LINEAR_TEXELS: u32 = 1 << 28;

const ALL: [Limit; 20] = [
    TEXTURE_1D,
    TEXTURE_1D_MIPMAPPED,
    TEXTURE_2D,
    TEXTURE_2D_MIPMAPPED,
    TEXTURE_2D_LINEAR,
    TEXTURE_2D_GATHER,
    TEXTURE_3D,
    TEXTURE_3D_ALTERNATE,
    TEXTURE_CUBE,
    TEXTURE_1D_LAYERED,
    TEXTURE_2D_LAYERED,
    TEXTURE_CUBE_LAYERED,
    SURFACE_1D,
    SURFACE_2D,
    SURFACE_3D,
    SURFACE_1D_LAYERED,
    SURFACE_2D_LAYERED,
    SURFACE_CUBE,
    SURFACE_CUBE_LAYERED,
    TEXTURE_1D_LINEAR,
];

/// Returns the value of a device attribute, if it is one of these limits.
pub fn attribute(number: i32) -> Option<u32> {
    ALL.into_iter().flatten().find(|&&(known, _)| known == number).map(|&(_, value)| value)
}

pub(super) fn allows(limit: Limit, sizes: &[u64]) -> bool {
    limit.iter().zip(sizes).all(|(&(_, greatest), &size)| size <= greatest.into())
}

/// Whether an array can have this extent.
pub(super) fn allow_array(
    geometry: Geometry,
    extent: [u64; 3],
    is_mipmapped: bool,
    is_surface: bool,
) -> bool {
    let [width, _, depth] = extent;
    let (texture, surface, sizes) = match geometry {
        Geometry::Buffer => return false,
        Geometry::Line if is_mipmapped => (TEXTURE_1D_MIPMAPPED, SURFACE_1D, extent),
        Geometry::Line => (TEXTURE_1D, SURFACE_1D, extent),
        Geometry::Plane if is_mipmapped => (TEXTURE_2D_MIPMAPPED, SURFACE_2D, extent),
        Geometry::Plane => (TEXTURE_2D, SURFACE_2D, extent),
        Geometry::Volume if allows(TEXTURE_3D, &extent) => (TEXTURE_3D, SURFACE_3D, extent),
        Geometry::Volume => (TEXTURE_3D_ALTERNATE, SURFACE_3D, extent),
        Geometry::Cube => (TEXTURE_CUBE, SURFACE_CUBE, extent),
        Geometry::LayeredLine => (TEXTURE_1D_LAYERED, SURFACE_1D_LAYERED, [width, depth, 0]),
        Geometry::LayeredPlane => (TEXTURE_2D_LAYERED, SURFACE_2D_LAYERED, extent),
        Geometry::LayeredCube => (TEXTURE_CUBE_LAYERED, SURFACE_CUBE_LAYERED, [width, depth, 0]),
    };
    allows(texture, &sizes) && (!is_surface || allows(surface, &sizes))
}
