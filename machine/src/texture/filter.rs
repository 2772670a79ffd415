//! The texels around a point, and their weights in the hardware's fixed point.

use super::blend::Blend;
use super::cube::Face;
use super::format::Texel;
use super::{AddressMode, Geometry, Image, Level, Outcome, Sampler};
use crate::memory::DeviceMemory;

/// Weights and positions have eight fractional bits.
const FRACTION_BITS: u32 = 8;
pub const ONE: i64 = 1 << FRACTION_BITS;

/// A coordinate that is far outside any image, and small enough to compute with.
const FAR: f64 = (1_u64 << 40) as f64;

/// Rounds down without `f64::floor`, which is a library call on the processors that Rust targets by
/// default.
#[inline]
pub fn floor(value: f64) -> i64 {
    let truncated = value as i64;
    truncated.saturating_sub((truncated as f64 > value).into())
}

/// Rounds to the nearest fixed-point number, halves upwards.
pub fn fixed(value: f64) -> i64 {
    floor(value * ONE as f64 + 0.5)
}

/// Returns the part of a weight that a fraction takes, rounded with halves upwards.
fn share(weight: i64, fraction: i64) -> i64 {
    (weight * fraction + ONE / 2) >> FRACTION_BITS
}

/// One layer or cube face of a texture, as one fetch sees it.
pub struct View<'a> {
    pub memory: &'a DeviceMemory,
    pub image: &'a Image,
    pub sampler: Sampler,
    /// How many coordinates count. The others are 0.
    pub axes: usize,
    /// The slice of the layer, or of its first face.
    pub slice: i64,
    pub face: Face,
    pub offset: [i64; 3],
}

impl<'a> View<'a> {
    /// The first layer or face, for an instruction of this geometry.
    pub fn new(
        memory: &'a DeviceMemory,
        image: &'a Image,
        sampler: Sampler,
        geometry: Geometry,
    ) -> Self {
        // A 1D texture is one row, read at its upper edge. That shows only where a border lies
        // above it.
        let has_border_row =
            matches!(sampler.address[1], AddressMode::Border | AddressMode::HalfBorder);
        let axes = match image.geometry {
            Geometry::Line if has_border_row => 2,
            _ => geometry.axes().min(image.geometry.axes()),
        };
        Self { memory, image, sampler, axes, slice: 0, face: Face(0), offset: [0; 3] }
    }

    #[inline(always)]
    pub fn empty_blend(&self) -> Blend {
        Blend::new(self.image.format, self.sampler.srgb)
    }

    /// A coordinate in texels. A NaN counts as 0.
    #[inline(always)]
    fn position(&self, level: &Level, point: [f64; 3], axis: usize) -> f64 {
        // A normalized coordinate has 21 fraction bits when it is multiplied.
        const STEPS: f64 = (1 << 21) as f64;
        let size = f64::from(level.size[axis]);
        let position = match point[axis] {
            unnormalized if !self.sampler.normalized => unnormalized,
            point if level.size[axis].is_power_of_two() || point.abs() > FAR => point * size,
            point => floor(point * STEPS) as f64 / STEPS * size,
        };
        match self.sampler.address[axis] {
            _ if position.is_nan() => 0.0,
            AddressMode::HalfBorder => position.clamp(0.0, size.next_down()),
            // So large a float is a whole number of periods.
            AddressMode::Wrap | AddressMode::Mirror if position.abs() > FAR => 0.0,
            _ => position.clamp(-FAR, FAR),
        }
    }

    #[inline(always)]
    pub fn nearest(&self, level: &Level, point: [f64; 3]) -> Outcome<Texel> {
        Ok(self.image.format.unfiltered(self.texel_at(level, point)?))
    }

    #[inline(always)]
    fn texel_at(&self, level: &Level, point: [f64; 3]) -> Outcome<Texel> {
        let stays_on_face =
            self.sampler.seamless || self.image.geometry.is_cube() && !self.image.is_mipmapped;
        let mut index = [0; 3];
        for (axis, index) in index.iter_mut().enumerate().filter(|&(axis, _)| axis < self.axes) {
            *index = floor(self.position(level, point, axis)) + self.offset[axis];
            if stays_on_face {
                *index = (*index).clamp(0, i64::from(level.size[axis]) - 1);
            }
        }
        self.texel(level, index)
    }

    /// In fixed point, how far the point lies from the centre of the first texel on each axis.
    #[inline(always)]
    fn distances(&self, level: &Level, point: [f64; 3]) -> [i64; 3] {
        let mut distances = [0; 3];
        for axis in (0..3).filter(|&axis| axis < self.axes) {
            distances[axis] =
                fixed(self.position(level, point, axis)) - ONE / 2 + self.offset[axis] * ONE;
        }
        distances
    }

    /// Adds the texels around the point, whose weights come to exactly `weight`.
    ///
    /// A GPU rounds each product of fractions to eight bits. This order of splitting, and these
    /// ties, reproduce its 2D and 3D images.
    #[inline(always)]
    pub fn add_linear(
        &self,
        blend: &mut Blend,
        level: &Level,
        point: [f64; 3],
        weight: i64,
    ) -> Outcome<()> {
        let mut distances = self.distances(level, point);
        for (axis, distance) in distances.iter_mut().enumerate() {
            if self.sampler.address[axis] == AddressMode::Clamp && !self.sampler.seamless {
                *distance = (*distance).min((i64::from(level.size[axis]) - 1) * ONE).max(0);
            }
        }
        let [x, y, z] = distances.map(|distance| distance >> FRACTION_BITS);
        let [across, down, deep] = distances.map(|distance| distance & (ONE - 1));
        let front = share(weight, ONE - deep);
        for (z, slice) in [(z, front), (z + 1, weight - front)] {
            if slice == 0 {
                continue;
            }
            let right = share(slice, across);
            let left = slice - right;
            let first = share(left, ONE - down);
            let last = share(right, down);
            let mut footprint =
                [first, right - last, left - first, last].map(|weight| ([0; 4], weight));
            for (corner, (texel, weight)) in (0..).zip(&mut footprint) {
                // A texel with no weight must not spread its NaN or infinity.
                if *weight > 0 {
                    *texel = self.texel(level, [x + corner % 2, y + corner / 2, z])?;
                }
            }
            blend.add(footprint);
        }
        Ok(())
    }

    pub fn add_nearest(
        &self,
        blend: &mut Blend,
        level: &Level,
        point: [f64; 3],
        weight: i64,
    ) -> Outcome<()> {
        blend.add([(self.texel_at(level, point)?, weight)]);
        Ok(())
    }

    /// One channel of each texel of the footprint, anticlockwise from the lower left.
    pub fn gather(&self, level: &Level, point: [f64; 3], channel: usize) -> Outcome<Texel> {
        let [x, y, _] = self.distances(level, point).map(|distance| distance >> FRACTION_BITS);
        let at = |x, y| {
            let texel = self.texel(level, [x, y, 0])?;
            if self.image.format.is_integer() {
                return Ok(texel[channel]);
            }
            // Each texel passes through the filter by itself.
            let mut blend = self.empty_blend();
            blend.add([(texel, ONE)]);
            Ok(blend.mean()[channel])
        };
        Ok([at(x, y + 1)?, at(x + 1, y + 1)?, at(x + 1, y)?, at(x, y)?])
    }

    #[inline(always)]
    fn texel(&self, level: &Level, index: [i64; 3]) -> Outcome<Texel> {
        if self.sampler.seamless {
            return self.on_cube(level, [index[0], index[1]]);
        }
        match (
            self.resolve(level, index, 0),
            self.resolve(level, index, 1),
            self.resolve(level, index, 2),
        ) {
            (Some(x), Some(y), Some(z)) => self.stored(level, self.face, [x, y, z]),
            _ => Ok(self.image.format.border(self.sampler.border, self.sampler.srgb)),
        }
    }

    #[inline(always)]
    fn resolve(&self, level: &Level, index: [i64; 3], axis: usize) -> Option<i64> {
        match index[axis] {
            _ if axis >= self.axes => Some(0),
            inside if (inside as u64) < level.size[axis].into() => Some(inside),
            outside => self.sampler.address[axis].resolve(outside, level.size[axis]),
        }
    }

    /// A texel of the face, or of a neighbour. Beyond a corner lies the mean of the three that meet
    /// there.
    #[inline(never)]
    fn on_cube(&self, level: &Level, index: [i64; 2]) -> Outcome<Texel> {
        let size = level.size[0];
        let [x, y] = index.map(|index| index.clamp(-1, size.into()));
        let [inner_x, inner_y] = index.map(|index| index.clamp(0, i64::from(size) - 1));
        let inner = || self.stored(level, self.face, [inner_x, inner_y, 0]);
        let beyond = |texel| {
            let (face, [x, y]) = self.face.beyond_edge(texel, size);
            self.stored(level, face, [x, y, 0])
        };
        match (x == inner_x, y == inner_y) {
            (true, true) => inner(),
            (false, false) if self.image.format.is_integer() => inner(),
            (false, false) => {
                let mut blend = self.empty_blend();
                blend.add(
                    [inner()?, beyond([x, inner_y])?, beyond([inner_x, y])?]
                        .map(|texel| (texel, 1)),
                );
                Ok(blend.mean())
            }
            _ => beyond([x, y]),
        }
    }

    #[inline(always)]
    pub fn stored(&self, level: &Level, face: Face, [x, y, z]: [i64; 3]) -> Outcome<Texel> {
        let stored = self.image.read(level, [x, y, self.slice + face.0 as i64 + z], self.memory)?;
        Ok(self.image.format.decode(stored, self.sampler.srgb))
    }
}
