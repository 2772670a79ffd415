//! `tex` and `tld4`: from an instruction's arguments to a layer, a face and levels of detail.

use half::f16;
use serde::{Deserialize, Serialize};

use super::axis::{ONE, fixed, offset};
use super::blend::truncate;
use super::cube::Face;
use super::filter::View;
use super::format::Texel;
use super::image::CUBE_FACES;
use super::{
    AddressMode, Arguments, Geometry, Image, Level, Object, Outcome, Reference, Sampler, gradients,
};
use crate::fault::FaultKind;
use crate::memory::DeviceMemory;

const MAX_ANISOTROPY: u32 = 16;

/// A `tex` or `tld4`. Its arguments are the texture, and then those of these that it has: the
/// sampler, the layer, the sample, the coordinates, the level or both gradients, and the offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fetch {
    pub geometry: Geometry,
    pub mode: Mode,
    pub detail: Detail,
    pub output: Output,
    pub has_sampler: bool,
    pub has_offset: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    /// Float coordinates, which the sampler interprets.
    Filter,
    /// `tld4`, which gathers this channel of four texels.
    Gather(u8),
    /// Integer coordinates of one texel.
    Index,
    /// Integer coordinates of one texel, and the number of one of its samples.
    Multisample,
}

/// How the mipmap level is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Detail {
    Base,
    Level,
    Gradients,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Output {
    /// The texel's own bits, whatever type the instruction names.
    Words,
    Halves,
    PairsOfHalves,
}

/// The arguments that say where to read, in the coordinates of the image or of the cube's face.
struct Place {
    point: [f64; 3],
    level: f64,
    gradients: [[f64; 3]; 2],
}

impl Fetch {
    pub(super) fn run(
        self,
        texture: &Object,
        mut arguments: Arguments,
        memory: &DeviceMemory,
    ) -> Outcome<[u64; 4]> {
        let image = &texture.image;
        self.check(image)?;
        let mut sampler = texture.sampler;
        if self.has_sampler {
            sampler = Reference::sampler_at(memory, arguments.whole())?.applied_to(sampler);
        }
        let layer =
            if self.geometry.is_layered() { arguments.word().min(image.layers() - 1) } else { 0 };
        let sample = if self.mode == Mode::Multisample { arguments.word() } else { 0 };
        let (face, place) = self.place(&mut arguments);
        let offset = |arguments: &mut Arguments| offset(arguments.word());
        let view = View {
            slice: (layer * if image.geometry.is_cube() { CUBE_FACES } else { 1 }).into(),
            face,
            offset: arguments
                .vector(if self.has_offset { self.geometry.axes() } else { 0 }, offset),
            ..View::new(memory, image, effective(sampler, image), self.geometry)
        };
        let texel = match self.mode {
            Mode::Filter => self.filter(&view, &place)?,
            Mode::Gather(channel) => view.gather(&image.levels[0], place.point, channel.into())?,
            // CUDA makes only textures that have one sample.
            Mode::Multisample if sample > 0 => [0; 4],
            Mode::Index | Mode::Multisample => {
                let level = self.level_of_detail(&view, &place).0.round();
                match image.levels.get(level as usize).filter(|_| level >= 0.0) {
                    Some(level) => indexed(&view, level, place.point.map(|index| index as i64))?,
                    None => [0; 4],
                }
            }
        };
        let halves = || texel.map(|bits| u64::from(f16::from_f32(f32::from_bits(bits)).to_bits()));
        Ok(match self.output {
            Output::Words => texel.map(u64::from),
            Output::Halves => halves(),
            Output::PairsOfHalves => {
                let [red, green, blue, alpha] = halves();
                [red | green << 16, blue | alpha << 16, 0, 0]
            }
        })
    }

    pub(super) fn is_indexed(self) -> bool {
        matches!(self.mode, Mode::Index | Mode::Multisample)
    }

    /// Checks that the instruction suits the image. It may have more or fewer coordinates, if they
    /// mean the same.
    pub(super) fn check(self, image: &Image) -> Outcome<()> {
        let wanted = self.geometry;
        let found = image.geometry;
        let depth_is_layer = |a: Geometry, b: Geometry| a == Geometry::Volume && b.is_layered();
        let problem = if wanted.is_cube() != found.is_cube()
            || depth_is_layer(wanted, found)
            || depth_is_layer(found, wanted)
        {
            format!("{} fetch from a {} texture", wanted.name(), found.name())
        } else if found == Geometry::Buffer && !self.is_indexed() {
            "fetch with float coordinates from a texture of linear memory, which needs `tex1Dfetch`"
                .into()
        } else if image.format.is_integer() && self.output != Output::Words {
            "`.f16` fetch from a texture that gives integers".into()
        } else {
            return Ok(());
        };
        Err(FaultKind::BadOperand(problem))
    }

    fn place(self, arguments: &mut Arguments) -> (Face, Place) {
        let count = self.geometry.coordinates();
        let number = |arguments: &mut Arguments| match self.is_indexed() {
            true => f64::from(arguments.word() as i32),
            false => arguments.float(),
        };
        let point = arguments.vector(count, number);
        let level = if self.detail == Detail::Level { number(arguments) } else { 0.0 };
        let gradient_count = if self.detail == Detail::Gradients { count } else { 0 };
        let gradients = [(); 2].map(|()| arguments.vector(gradient_count, Arguments::float));
        if !self.geometry.is_cube() {
            return (Face(0), Place { point, level, gradients });
        }
        let face = Face::of(point);
        let gradients = gradients.map(|gradient| face.project_gradient(point, gradient));
        (face, Place { point: face.project(point), level, gradients })
    }

    /// The level of detail, and how many samples to spread along which gradient.
    fn level_of_detail(self, view: &View, place: &Place) -> (f64, u32, [f64; 3]) {
        let sampler = &view.sampler;
        let (level, samples, line) = match self.detail {
            Detail::Base => return (0.0, 1, [0.0; 3]),
            Detail::Level if self.is_indexed() => return (place.level, 1, [0.0; 3]),
            Detail::Level => (place.level, 1, [0.0; 3]),
            Detail::Gradients => {
                let size =
                    view.image.levels[0].size.map(|size| if sampler.normalized { size } else { 1 });
                let counts = |axis: usize| if axis < view.axes { size[axis].into() } else { 0.0 };
                let in_texels =
                    place.gradients.map(|it| [0, 1, 2].map(|axis| it[axis] * counts(axis)));
                let mut lines = [0, 1].map(|which| {
                    (
                        in_texels[which].iter().map(|step| step * step).sum::<f64>().sqrt(),
                        place.gradients[which],
                    )
                });
                lines.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
                let [(short, _), (long, line)] = lines;
                match ((long / short).ceil() as u32).clamp(1, sampler.max_anisotropy) {
                    1 => (gradients::level_of_detail(in_texels), 1, line),
                    samples => ((long / f64::from(samples)).log2(), samples, line),
                }
            }
        };
        let in_steps = |level: f64| truncate(level, 1.0 / f64::from(ONE));
        let level = in_steps(level) + in_steps(sampler.level_bias.into());
        let [least, greatest] = sampler.level_range.map(f64::from);
        let last = (view.image.levels.len() - 1) as f64;
        (level.max(least).min(greatest).max(0.0).min(last), samples, line)
    }

    fn filter(self, view: &View, place: &Place) -> Outcome<Texel> {
        let sampler = &view.sampler;
        let levels = &view.image.levels;
        let (level, samples, line) = self.level_of_detail(view, place);
        let level =
            if sampler.linear_between_levels { fixed(level) } else { level.round() as i32 * ONE };
        let finer = (level / ONE) as usize;
        let coarseness = level % ONE;
        if !sampler.linear && coarseness == 0 {
            return view.nearest(&levels[finer], place.point);
        }
        let add = if sampler.linear { View::add_linear } else { View::add_nearest };
        let mut blend = view.empty_blend();
        for sample in 1..=samples {
            let along = f64::from(sample) / f64::from(samples + 1) - 0.5;
            let point = match samples {
                1 => place.point,
                _ => [0, 1, 2].map(|axis| place.point[axis] + along * line[axis]),
            };
            add(view, &mut blend, &levels[finer], point, ONE - coarseness)?;
            if coarseness > 0 {
                add(view, &mut blend, &levels[finer + 1], point, coarseness)?;
            }
        }
        Ok(blend.mean())
    }
}

/// The sampler without the settings that cannot apply to the image.
pub(super) fn effective(mut sampler: Sampler, image: &Image) -> Sampler {
    sampler.seamless &= image.geometry.is_cube();
    sampler.linear &= !image.format.is_integer();
    sampler.linear_between_levels &= !image.format.is_integer();
    sampler.max_anisotropy =
        if sampler.linear { sampler.max_anisotropy.clamp(1, MAX_ANISOTROPY) } else { 1 };
    for mode in &mut sampler.address {
        let repeats = matches!(mode, AddressMode::Wrap | AddressMode::Mirror);
        if sampler.seamless || repeats && !sampler.normalized {
            *mode = AddressMode::Clamp;
        }
    }
    sampler.normalized |= image.geometry.is_cube() || image.is_mipmapped;
    sampler
}

/// One texel, or zeros if there is none.
fn indexed(view: &View, level: &Level, index: [i64; 3]) -> Outcome<Texel> {
    let index = [0, 1, 2].map(|axis| index[axis] + i64::from(view.offset[axis]));
    let holds = |axis: usize| {
        (0..if axis < view.axes { level.size[axis].into() } else { 1 }).contains(&index[axis])
    };
    if !(0..3).all(holds) {
        return Ok([0; 4]);
    }
    Ok(view.image.format.unfiltered(view.stored(level, view.face, index)?))
}
