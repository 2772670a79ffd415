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
