//! A warp's fetches and surface accesses, against the same ones lane by lane.

use fastrand::Rng;
use ptxrun_machine::compute::Type;
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::BlockMemory;
use ptxrun_machine::program::{Program, Service};
use ptxrun_machine::texture::*;
use ptxrun_machine::{WARP_SIZE, lanes_of};

use crate::small_launch;

type Row = [u32; WARP_SIZE];

const BYTES: usize = 16 * 9 * 9 * 9;

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn image(random: &mut Rng, address: u64) -> Image {
    use {Geometry::*, Number::*};
    let format = loop {
        let numbers = [Unsigned, Signed, Float, Float, UnsignedNormalized, SignedNormalized];
        let format = Format::new(pick(random, &numbers), 8 << random.u32(..3), random.u32(1..=4));
        if let Some(format) = format {
            break if random.u8(..20) == 0 { Format::PACKED_10_10_10_2 } else { format };
        }
    };
    let geometry = pick(random, &[Buffer, Line, Plane, Plane, Volume, LayeredLine, LayeredPlane]);
    let size = [0, 1, 2].map(|axis| {
        if axis < geometry.axes() || axis == 2 && geometry.is_layered() {
            random.u32(1..9)
        } else {
            1
        }
    });
    let row_pitch = u64::from(size[0] + random.u32(..2)) * format.bytes();
    let levels = vec![Level { address, size, row_pitch }];
    Image { format, geometry, levels, is_mipmapped: false, allocation: address }
}

fn sampler(random: &mut Rng) -> Sampler {
    use AddressMode::*;
    Sampler {
        address: [(); 3].map(|()| pick(random, &[Wrap, Mirror, HalfBorder, Clamp, Border])),
        linear: random.u8(..3) > 0,
        normalized: random.bool(),
        srgb: random.u8(..4) == 0,
        border: [(); 4].map(|()| (3.0 * random.f32() - 1.0).to_bits()),
        ..Sampler::default()
    }
}

fn coordinates(random: &mut Rng) -> Row {
    let style = random.u8(..4);
    std::array::from_fn(|_| match style {
        0 => (random.i8(-3..12) as f32 + 0.5).to_bits(),
        1 => (4.0 * random.f32() - 1.5).to_bits(),
        2 => (40.0 * random.f32() - 15.0).to_bits(),
        _ => random.u32(..),
    })
}

/// Fills an image with any bits, or with floats of similar sizes, whose alignment shows.
fn contents(random: &mut Rng) -> Vec<u8> {
    let (free, fixed) =
        pick(random, &[(u32::MAX, 0), (0x87ff_9fff, 0x4000_2000), (0x8180_8400, 0)]);
    (0..BYTES / 4).flat_map(|_| (random.u32(..) & free | fixed).to_le_bytes()).collect()
}

/// Runs an instruction both ways, from the same contents, and compares the first `results`.
fn compare(
    (program, launch): (&Program, &Launch),
    random: &mut Rng,
    op: TextureOp,
    object: &Object,
    arguments: &[Row],
    results: usize,
) {
    let address = object.image.allocation;
    let handle = launch.memory.textures.add(object.clone());
    let lanes = if random.bool() { u32::MAX } else { random.u32(1..) };
    let before = contents(random);
    let mut after = [vec![0; BYTES], vec![0; BYTES]];

    launch.memory.write(address, &before).unwrap();
    let mut rows = [[1; WARP_SIZE]; 4];
    let borrowed: Vec<_> = arguments.iter().collect();
    assert!(op.has_warp_form());
    assert!(op.run_together(handle, lanes, &borrowed, &mut rows, &launch.memory), "{op:?}");
    launch.memory.read(address, &mut after[0]).unwrap();

    launch.memory.write(address, &before).unwrap();
    let mut memory = BlockMemory::new(program, launch);
    for lane in lanes_of(lanes) {
        let own: Vec<_> =
            [handle].into_iter().chain(arguments.iter().map(|row| row[lane].into())).collect();
        let alone = Service::Texture(op).call(&own, &mut memory, launch, Dim3::new(0, 0, 0), 0);
        let together = rows.map(|row| u64::from(row[lane]));
        assert_eq!(together[..results], alone.unwrap()[..results], "{op:?} {object:?} {own:x?}");
    }
    launch.memory.read(address, &mut after[1]).unwrap();
    assert!(after[0] == after[1], "{op:?} {object:?}");
    launch.memory.textures.remove(handle);
}

#[test]
fn a_warp_fetches_what_its_lanes_do() {
    let (program, launch, _) = small_launch();
    let address = launch.memory.allocate(BYTES as u64).unwrap();
    let random = &mut Rng::with_seed(1);
    for _ in 0..20_000 {
        let image = image(random, address);
        let geometry = match image.geometry {
            Geometry::Buffer | Geometry::Line | Geometry::Plane if random.u8(..4) == 0 => {
                pick(random, &[Geometry::Line, Geometry::Plane, Geometry::Volume])
            }
            Geometry::Buffer => Geometry::Line,
            geometry => geometry,
        };
        let mode = match random.u8(..6) {
            _ if image.geometry == Geometry::Buffer => Mode::Index,
            0 => Mode::Index,
            1 if geometry.axes() == 2 => Mode::Gather(random.u8(..image.format.channels() as u8)),
            _ => Mode::Filter,
        };
        let has_offset = random.u8(..4) == 0;
        let small = |random: &mut Rng| std::array::from_fn(|_| random.i32(-2..10) as u32);
        let mut arguments = Vec::from_iter(geometry.is_layered().then(|| small(random)));
        for _ in 0..geometry.axes() {
            arguments.push(if mode == Mode::Index { small(random) } else { coordinates(random) });
        }
        arguments.extend((0..geometry.axes()).filter(|_| has_offset).map(|_| small(random)));
        let detail = Detail::Base;
        let output = Output::Words;
        let fetch = Fetch { geometry, mode, detail, output, has_sampler: false, has_offset };
        let object = Object { kind: Kind::Texture, image, sampler: sampler(random) };
        compare((&program, &launch), random, TextureOp::Fetch(fetch), &object, &arguments, 4);
    }
}

#[test]
fn a_warp_accesses_a_surface_as_its_lanes_do() {
    let (program, launch, _) = small_launch();
    let address = launch.memory.allocate(BYTES as u64).unwrap();
    let random = &mut Rng::with_seed(2);
    for _ in 0..2000 {
        let image = image(random, address);
        let access = SurfaceAccess {
            action: pick(random, &[SurfaceAction::Load, SurfaceAction::Store]),
            geometry: image.geometry,
            boundary: Boundary::Trap,
            ty: pick(random, &[Type::U8, Type::U16, Type::U32]),
            elements: pick(random, &[1, 2, 4]),
            is_formatted: false,
        };
        let bytes = access.ty.width().bytes() * u32::from(access.elements);
        let [width, height, slices] = image.levels[0].size;
        let Some(places) = (width * image.format.bytes() as u32 / bytes).checked_sub(1) else {
            continue;
        };
        let mut below = |end: u32| -> Row { std::array::from_fn(|_| random.u32(..end)) };
        let mut arguments = Vec::from_iter(image.geometry.is_layered().then(|| below(slices)));
        let coordinates = [below(places + 1).map(|x| x * bytes), below(height), below(slices)];
        arguments.extend(&coordinates[..image.geometry.axes()]);
        let stored = if access.action == SurfaceAction::Store { access.elements } else { 0 };
        arguments.extend((0..stored).map(|_| below(u32::MAX)));
        let object = Object { kind: Kind::Surface, image, sampler: Sampler::default() };
        let results = usize::from(access.elements - stored);
        let op = TextureOp::Surface(access);
        compare((&program, &launch), random, op, &object, &arguments, results);
    }
}
