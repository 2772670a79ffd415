//! The commonest instructions, for a whole warp at once. The object is found and checked once, and
//! each step that a single fetch takes with one lane becomes vector code.

use smallvec::SmallVec;

use super::axis::{Axis, BORDER, FRACTION_BITS, ONE, offset};
use super::blend::{Arithmetic, Sum, Term};
use super::fetch::effective;
use super::filter::{GATHERED, View, corner_weights, slice_weights};
use super::texels::{Row, Texels};
use super::{AddressMode, Detail, Fetch, Kind, Mode, Object, Output, TextureOp, table};
use crate::WARP_SIZE;
use crate::memory::DeviceMemory;
use crate::row::{each, merge, vectorised};

type Numbers = [i32; WARP_SIZE];

/// A layer, two coordinates and four values, or the like.
const MAX_ARGUMENTS: usize = 8;

impl TextureOp {
    /// Whether [`Self::run_together`] takes the instruction. Its results, and its arguments after the
    /// handle, are then words.
    pub fn has_warp_form(self) -> bool {
        match self {
            Self::Fetch(Fetch { geometry, mode, detail, output, has_sampler, .. }) => {
                (detail, output) == (Detail::Base, Output::Words)
                    && mode != Mode::Multisample
                    && !(geometry.is_cube() || has_sampler)
            }
            Self::Surface(access) => access.has_warp_form(),
            Self::Query(..) | Self::Is(_) => false,
        }
    }

    /// Runs the instruction for some lanes that have one handle. Returns false, having changed no
    /// memory, if each lane must make its own call, as when one faults.
    pub fn run_together(
        self,
        handle: u64,
        lanes: u32,
        arguments: &[&Row],
        results: &mut [Row; 4],
        memory: &DeviceMemory,
    ) -> bool {
        if lanes == u32::MAX {
            return self.run_warp(handle, lanes, arguments, results, memory);
        }
        // Idle lanes repeat a running one, so that they need no work of their own.
        let first = lanes.trailing_zeros() as usize % WARP_SIZE;
        let fill = |row: &&Row| {
            let mut filled = [row[first]; WARP_SIZE];
            merge(&mut filled, row, lanes);
            filled
        };
        let filled: SmallVec<[_; MAX_ARGUMENTS]> = arguments.iter().map(fill).collect();
        let arguments: SmallVec<[_; MAX_ARGUMENTS]> = filled.iter().collect();
        self.run_warp(handle, lanes, &arguments, results, memory)
    }

    #[inline(never)]
    fn run_warp(
        self,
        handle: u64,
        lanes: u32,
        arguments: &[&Row],
        results: &mut [Row; 4],
        memory: &DeviceMemory,
    ) -> bool {
        let kind = if matches!(self, Self::Fetch(_)) { Kind::Texture } else { Kind::Surface };
        table::with_usable(memory, handle, kind, |object| match self {
            Self::Fetch(fetch) => fetch.run_together(object, arguments, results, memory),
            Self::Surface(access) => vectorised(
                #[inline(always)]
                || access.run_together(&object.image, lanes, arguments, results, memory),
            ),
            Self::Query(..) | Self::Is(_) => None,
        })
        .is_some()
    }
}

impl Fetch {
    #[inline(always)]
    fn run_together(
        self,
        Object { image, sampler, .. }: &Object,
        arguments: &[&Row],
        results: &mut [Row; 4],
        memory: &DeviceMemory,
    ) -> Option<()> {
        self.check(image).ok()?;
        let (layer, arguments) = arguments.split_at(self.geometry.is_layered().into());
        let (coordinates, offsets) = arguments.split_at(self.geometry.axes());
        let warp = &Warp {
            view: View::new(memory, image, effective(*sampler, image), self.geometry),
            texels: Texels::new(image, memory)?,
            layer: layer.first().copied(),
            coordinates,
            offsets,
        };
        match self.mode {
            Mode::Gather(channel) => vectorised(
                #[inline(always)]
                || warp.gather(channel.into(), results),
            ),
            Mode::Filter if warp.view.sampler.linear => vectorised(
                #[inline(always)]
                || warp.linear(results),
            ),
            _ => vectorised(
                #[inline(always)]
                || warp.nearest(self.is_indexed(), results),
            ),
        }
    }
}

/// The fetches of a warp. A *place* is the offset of a texel in bytes, or negative for the border.
struct Warp<'a> {
    view: View<'a>,
    texels: Texels<'a>,
    layer: Option<&'a Row>,
    coordinates: &'a [&'a Row],
    offsets: &'a [&'a Row],
}

/// Whether any number has one of these bits.
#[inline(always)]
fn any(numbers: &Numbers, bits: i32) -> bool {
    numbers.iter().fold(0, |all, number| all | number) & bits != 0
}

impl Warp<'_> {
    #[inline(always)]
    fn axis(&self, axis: usize) -> Axis {
        self.view.axis(&self.view.image.levels[0], axis)
    }

    #[inline(always)]
    fn points(&self, axis: usize) -> [f64; WARP_SIZE] {
        let row = self.coordinates.get(axis).map_or(&[0; WARP_SIZE], |&row| row);
        each(|lane| f32::from_bits(row[lane]).into())
    }

    #[inline(always)]
    fn offsets(&self, axis: usize) -> Numbers {
        match self.offsets.get(axis) {
            Some(row) => each(|lane| offset(row[lane])),
            None => [0; WARP_SIZE],
        }
    }

    /// The place of the first texel of each lane's layer.
    #[inline(always)]
    fn origins(&self) -> Numbers {
        let Some(layer) = self.layer else { return [0; WARP_SIZE] };
        let last = self.view.image.layers() - 1;
        each(|lane| layer[lane].min(last) as i32 * self.texels.strides[2])
    }

    /// Moves places along an axis, by indices that are resolved.
    #[inline(always)]
    fn advance(&self, places: &Numbers, axis: usize, indices: Numbers) -> Numbers {
        let stride = self.texels.strides[axis];
        each(|lane| match places[lane] | indices[lane] {
            0.. => places[lane].wrapping_add(indices[lane].wrapping_mul(stride)),
            _ => BORDER,
        })
    }

    /// Moves places along an axis, to the texels before the distances, or after them if `side` is 1.
    #[inline(always)]
    fn beside(&self, places: &Numbers, axis: usize, distances: &Numbers, side: usize) -> Numbers {
        if axis >= self.view.axes {
            return *places;
        }
        let indices = each(|lane| (distances[lane] >> FRACTION_BITS) + side as i32);
        self.advance(places, axis, self.axis(axis).resolve(indices))
    }

    /// Reads the word that holds a channel. The border gives that of any texel.
    #[inline(always)]
    fn read(&self, places: &Numbers, channel: usize) -> Option<Row> {
        let format = self.view.image.format;
        let start = (format.start(channel) / 32 * 4) as u32;
        let offsets = each(|lane| places[lane].max(0) as u32);
        self.texels.read(&offsets, start, format.bytes().min(4) as u32)
    }

    #[inline(always)]
    fn decode(&self, words: Row, places: &Numbers, channel: usize, border: u32) -> Row {
        let decoded = self.view.image.format.decode_channel(words, channel, self.view.sampler.srgb);
        each(|lane| if places[lane] < 0 { border } else { decoded[lane] })
    }

    /// The border's colour. Making it takes a while, so it is left at 0 if no place needs it.
    #[inline(always)]
    fn border(&self, places: &[Numbers]) -> [u32; 4] {
        let mut is_needed = false;
        for places in places {
            is_needed |= any(places, i32::MIN);
        }
        if is_needed { self.view.border() } else { [0; 4] }
    }

    #[inline(always)]
    fn nearest(&self, is_indexed: bool, results: &mut [Row; 4]) -> Option<()> {
        let format = self.view.image.format;
        let mut places = self.origins();
        for axis in 0..if is_indexed { self.coordinates.len() } else { self.view.axes } {
            let mut along = self.axis(axis);
            let offsets = self.offsets(axis);
            let indices = if is_indexed {
                along.mode = AddressMode::Border;
                along.size = if axis < self.view.axes { along.size } else { 1 };
                let row = self.coordinates[axis];
                each(|lane| (row[lane] as i32).wrapping_add(offsets[lane]))
            } else {
                along.indices(self.points(axis), offsets)
            };
            places = self.advance(&places, axis, along.resolve(indices));
        }
        let border = if is_indexed { [0; 4] } else { self.border(std::slice::from_ref(&places)) };
        self.one_texel(
            &places,
            border,
            results,
            #[inline(always)]
            |_, decoded| format.unfiltered(decoded),
        )
    }

    /// Gives what `finish` makes of each channel of one texel.
    #[inline(always)]
    fn one_texel(
        &self,
        places: &Numbers,
        border: [u32; 4],
        results: &mut [Row; 4],
        finish: impl Fn(usize, Row) -> Row,
    ) -> Option<()> {
        let format = self.view.image.format;
        let mut words = [0; WARP_SIZE];
        for (channel, result) in results.iter_mut().enumerate() {
            if format.bits()[channel] == 0 {
                *result = [0; WARP_SIZE];
                continue;
            }
            if format.start(channel).is_multiple_of(32) {
                words = self.read(places, channel)?;
            }
            *result = finish(channel, self.decode(words, places, channel, border[channel]));
        }
        Some(())
    }

    #[inline(always)]
    fn linear(&self, results: &mut [Row; 4]) -> Option<()> {
        let format = self.view.image.format;
        let mut distances = [[0; WARP_SIZE]; 3];
        // An axis has only one side if every lane is at the centre of a texel.
        let mut sides = [1; 3];
        for axis in 0..self.view.axes {
            let along = self.axis(axis);
            distances[axis] = along.clamped(along.distances(self.points(axis), self.offsets(axis)));
            sides[axis] += usize::from(any(&distances[axis], ONE - 1));
        }
        let arithmetic = |channel| Arithmetic::of(format, channel, self.view.sampler.srgb);
        if sides == [1; 3] {
            let mut places = self.origins();
            for (axis, distances) in distances.iter().enumerate() {
                places = self.beside(&places, axis, distances, 0);
            }
            return self.one_texel(
                &places,
                self.border(std::slice::from_ref(&places)),
                results,
                #[inline(always)]
                |channel, decoded| arithmetic(channel).alone(decoded),
            );
        }

        let [x, y, z] = &distances;
        let mut places = SmallVec::<[Numbers; 8]>::new();
        let mut weights = SmallVec::<[Numbers; 8]>::new();
        let origins = self.origins();
        for deep in 0..sides[2] {
            let slices = self.beside(&origins, 2, z, deep);
            let mut corners = [[0; WARP_SIZE]; 4];
            for lane in 0..WARP_SIZE {
                let [front, back] = slice_weights(ONE, z[lane]);
                let slice = if deep == 0 { front } else { back };
                [corners[0][lane], corners[1][lane], corners[2][lane], corners[3][lane]] =
                    corner_weights(slice, x[lane], y[lane]);
            }
            for down in 0..sides[1] {
                let rows = self.beside(&slices, 1, y, down);
                for across in 0..sides[0] {
                    places.push(self.beside(&rows, 0, x, across));
                    weights.push(corners[2 * down + across]);
                }
            }
        }

        let border = self.border(&places);
        let (present, absent) = results.split_at_mut(format.channels());
        let mut words = SmallVec::<[Row; 8]>::new();
        let mut terms = SmallVec::<[Term<WARP_SIZE>; 8]>::new();
        let mut sums = SmallVec::<[Sum<WARP_SIZE>; 2]>::new();
        for (channel, result) in present.iter_mut().enumerate() {
            if format.start(channel).is_multiple_of(32) {
                words.clear();
                for places in &places {
                    words.push(self.read(places, channel)?);
                }
            }
            let arithmetic = arithmetic(channel);
            terms.clear();
            for ((&words, places), &weights) in words.iter().zip(&places).zip(&weights) {
                let decoded = self.decode(words, places, channel, border[channel]);
                terms.push(arithmetic.term(decoded, weights));
            }
            sums.clear();
            for footprint in terms.chunks(sides[0] * sides[1]) {
                sums.push(arithmetic.sum(footprint));
            }
            *result = arithmetic.mean(&sums, ONE);
        }
        absent.fill([0; WARP_SIZE]);
        Some(())
    }

    #[inline(always)]
    fn gather(&self, channel: usize, results: &mut [Row; 4]) -> Option<()> {
        let format = self.view.image.format;
        if channel >= format.channels() {
            return None;
        }
        let mut distances = [[0; WARP_SIZE]; 2];
        for (axis, distances) in distances.iter_mut().enumerate() {
            *distances = self.axis(axis).distances(self.points(axis), self.offsets(axis));
        }
        let arithmetic = Arithmetic::of(format, channel, self.view.sampler.srgb);
        for (result, sides) in results.iter_mut().zip(GATHERED) {
            let mut places = self.origins();
            for (axis, side) in sides.into_iter().enumerate() {
                places = self.beside(&places, axis, &distances[axis], side);
            }
            let border = self.border(std::slice::from_ref(&places))[channel];
            *result = self.decode(self.read(&places, channel)?, &places, channel, border);
            if !format.is_integer() {
                *result = arithmetic.alone(*result);
            }
        }
        Some(())
    }
}
