//! The commonest fetches, for many lanes at once: the object is found and checked once for them
//! all.

use super::cube::Face;
use super::fetch::{effective, indexed};
use super::filter::{ONE, View};
use super::{Detail, Fetch, Kind, Mode, Outcome, Output, Sampler, TextureOp, table};
use crate::memory::DeviceMemory;
use crate::{WARP_SIZE, lanes_of};

type Lanes = [[u32; 4]; WARP_SIZE];

impl TextureOp {
    /// Each lane's results, from `argument(position, lane)`. `None` means that each lane must make
    /// its own call: the instruction is of another kind, the lanes have different objects, or one
    /// faults.
    #[inline]
    pub fn run_together(
        self,
        lanes: u32,
        argument: impl Fn(usize, usize) -> u64,
        memory: &DeviceMemory,
    ) -> Option<Lanes> {
        let Self::Fetch(fetch) = self else { return None };
        let handle = argument(0, lanes_of(lanes).next()?);
        if !fetch.is_plain() || lanes_of(lanes).any(|lane| argument(0, lane) != handle) {
            return None;
        }
        // The layer, then the coordinates.
        let mut places = [[0; 4]; WARP_SIZE];
        let layered = usize::from(fetch.geometry.is_layered());
        for position in 1..=layered + fetch.geometry.axes() {
            lanes_of(lanes).for_each(|lane| {
                places[lane][position - layered] = argument(position, lane) as u32
            });
        }
        fetch.run_plain(handle, lanes, &places, memory)
    }
}

impl Fetch {
    #[inline]
    fn is_plain(self) -> bool {
        matches!(
            (self.mode, self.detail, self.output),
            (Mode::Filter | Mode::Index, Detail::Base, Output::Words)
        ) && !(self.geometry.is_cube() || self.has_sampler || self.has_offset)
    }

    fn run_plain(
        self,
        handle: u64,
        lanes: u32,
        places: &Lanes,
        memory: &DeviceMemory,
    ) -> Option<Lanes> {
        let texels = table::with(memory, handle, Kind::Texture, |texture| {
            let image = &texture.image;
            self.check(image)?;
            let view = View::new(memory, image, effective(texture.sampler, image), self.geometry);
            match view.axes {
                1 => self.each_lane::<1>(view, lanes, places),
                2 => self.each_lane::<2>(view, lanes, places),
                _ => self.each_lane::<3>(view, lanes, places),
            }
        });
        texels.ok()
    }

    #[inline(never)]
    fn each_lane<const AXES: usize>(
        self,
        view: View,
        lanes: u32,
        places: &Lanes,
    ) -> Outcome<Lanes> {
        // Restating what is known lets the compiler drop the tests of it.
        let sampler = Sampler { seamless: false, ..view.sampler };
        let mut view = View { sampler, axes: AXES, face: Face(0), offset: [0; 3], ..view };
        let level = view.image.levels[0];
        let last_layer = view.image.layers() - 1;
        let mut texels = [[0; 4]; WARP_SIZE];
        for lane in lanes_of(lanes) {
            let [layer, coordinates @ ..] = places[lane];
            let point = coordinates.map(|bits| f32::from_bits(bits).into());
            view.slice = layer.min(last_layer).into();
            texels[lane] = if self.mode == Mode::Index {
                indexed(&view, &level, coordinates.map(|index| (index as i32).into()))?
            } else if view.sampler.linear {
                let mut blend = view.empty_blend();
                view.add_linear(&mut blend, &level, point, ONE)?;
                blend.mean()
            } else {
                view.nearest(&level, point)?
            };
        }
        Ok(texels)
    }
}
