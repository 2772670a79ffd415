//! The texels around a point, and their weights in the hardware's fixed point.

use super::axis::{Axis, BORDER, FRACTION_BITS, ONE};
use super::blend::{Arithmetic, Blend};
use super::cube::Face;
use super::format::Texel;
use super::{AddressMode, Geometry, Image, Level, Outcome, Sampler};
use crate::memory::DeviceMemory;

/// Returns the part of a weight that a fraction takes, rounded with halves upwards.
#[inline(always)]
fn share(weight: i32, fraction: i32) -> i32 {
    (weight * fraction + ONE / 2) >> FRACTION_BITS
}

/// Splits a weight between the two slices around a distance.
///
/// A GPU rounds each product of fractions to eight bits. Splitting first in this way, and then as
/// [`corner_weights`] does, with these ties, reproduces its 2D and 3D images.
#[inline(always)]
pub fn slice_weights(weight: i32, z: i32) -> [i32; 2] {
    let front = share(weight, ONE - (z & (ONE - 1)));
    [front, weight - front]
}

/// Splits the weight of a slice among the four texels around two distances, row by row.
#[inline(always)]
pub fn corner_weights(slice: i32, x: i32, y: i32) -> [i32; 4] {
    let down = y & (ONE - 1);
    let right = share(slice, x & (ONE - 1));
    let left = slice - right;
    let first = share(left, ONE - down);
    let last = share(right, down);
    [first, right - last, left - first, last]
}

/// The texels that `tld4` gathers, anticlockwise from the lower left.
pub const GATHERED: [[usize; 2]; 4] = [[0, 1], [1, 1], [1, 0], [0, 0]];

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
    pub offset: [i32; 3],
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

    #[inline(always)]
    pub fn axis(&self, level: &Level, axis: usize) -> Axis {
        Axis {
            size: level.size[axis].min(i32::MAX as u32) as i32,
            mode: self.sampler.address[axis],
            normalized: self.sampler.normalized,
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
            let along = self.axis(level, axis);
            [*index] = along.indices([point[axis]], [self.offset[axis]]);
            if stays_on_face {
                *index = (*index).clamp(0, along.size - 1);
            }
        }
        self.texel(level, index)
    }

    /// In fixed point, how far the point lies from the centre of the first texel on each axis.
    #[inline(always)]
    fn distances(&self, level: &Level, point: [f64; 3]) -> [i32; 3] {
        let mut distances = [0; 3];
        for axis in (0..3).filter(|&axis| axis < self.axes) {
            [distances[axis]] =
                self.axis(level, axis).distances([point[axis]], [self.offset[axis]]);
        }
        distances
    }

    /// Adds the texels around the point, whose weights come to exactly `weight`.
    pub fn add_linear(
        &self,
        blend: &mut Blend,
        level: &Level,
        point: [f64; 3],
        weight: i32,
    ) -> Outcome<()> {
        let mut distances = self.distances(level, point);
        for (axis, distance) in distances.iter_mut().enumerate().filter(|_| !self.sampler.seamless)
        {
            [*distance] = self.axis(level, axis).clamped([*distance]);
        }
        let [x, y, z] = distances.map(|distance| distance >> FRACTION_BITS);
        for (z, slice) in (z..).zip(slice_weights(weight, distances[2])) {
            if slice == 0 {
                continue;
            }
            let mut footprint =
                corner_weights(slice, distances[0], distances[1]).map(|weight| ([0; 4], weight));
            for (corner, (texel, weight)) in (0..).zip(&mut footprint) {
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
        weight: i32,
    ) -> Outcome<()> {
        blend.add([(self.texel_at(level, point)?, weight)]);
        Ok(())
    }

    /// One channel of each texel of the footprint.
    pub fn gather(&self, level: &Level, point: [f64; 3], channel: usize) -> Outcome<Texel> {
        let [x, y, _] = self.distances(level, point).map(|distance| distance >> FRACTION_BITS);
        let at = |corner: usize| {
            let [across, down] = GATHERED[corner];
            let texel = self.texel(level, [x + across as i32, y + down as i32, 0])?;
            if self.image.format.is_integer() {
                return Ok(texel[channel]);
            }
            // Each texel passes through the filter by itself.
            let arithmetic = Arithmetic::of(self.image.format, channel, self.sampler.srgb);
            let is_present = channel < self.image.format.channels();
            Ok(if is_present { arithmetic.alone([texel[channel]])[0] } else { 0 })
        };
        Ok([at(0)?, at(1)?, at(2)?, at(3)?])
    }

    #[inline(always)]
    fn texel(&self, level: &Level, index: [i32; 3]) -> Outcome<Texel> {
        if self.sampler.seamless {
            return self.on_cube(level, [index[0].into(), index[1].into()]);
        }
        let mut resolved = [0; 3];
        for axis in (0..3).filter(|&axis| axis < self.axes) {
            resolved[axis] = match self.axis(level, axis).resolve([index[axis]]) {
                [BORDER] => return Ok(self.border()),
                [index] => index.into(),
            };
        }
        self.stored(level, self.face, resolved)
    }

    #[inline(never)]
    pub fn border(&self) -> Texel {
        self.image.format.border(self.sampler.border, self.sampler.srgb)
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
