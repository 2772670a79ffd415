//! How coordinates become texels.

/// What a coordinate outside the image reads, in the order in which `txq` numbers the modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressMode {
    Wrap,
    Mirror,
    /// `clamp_ogl`: the coordinate is clamped, so at the edge a linear filter takes half from the
    /// border.
    HalfBorder,
    #[default]
    Clamp,
    Border,
}

impl AddressMode {
    pub(super) const ALL: [Self; 5] =
        [Self::Wrap, Self::Mirror, Self::HalfBorder, Self::Clamp, Self::Border];

    /// The texel that an index outside the image stands for, or `None` for the border.
    pub(super) fn resolve(self, index: i64, size: u32) -> Option<i64> {
        let size = i64::from(size);
        match self {
            Self::Wrap => Some(index.rem_euclid(size)),
            Self::Mirror => Some(index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size))),
            Self::Clamp => Some(index.clamp(0, size - 1)),
            Self::HalfBorder | Self::Border => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampler {
    pub address: [AddressMode; 3],
    pub linear: bool,
    /// Whether coordinates run from 0 to 1, and not to the size.
    pub normalized: bool,
    pub srgb: bool,
    /// The border colour, as the bits of floats, or of integers for a texture that gives integers.
    pub border: [u32; 4],
    pub linear_between_levels: bool,
    pub level_bias: f32,
    /// The least and the greatest level of detail.
    pub level_range: [f32; 2],
    pub max_anisotropy: u32,
    /// Whether a cubemap's filter crosses the edges of its faces.
    pub seamless: bool,
}
