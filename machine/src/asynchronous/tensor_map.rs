//! The 128 bytes that describe a tensor to `cp.async.bulk.tensor`. Their layout is ptxrun's own,
//! into which `packed_map` converts the GPU's.
//!
//! Kernels build maps field by field from zeros, so a map has no signature, and each use checks it
//! whole.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::bad_map::BadMap;
use crate::compute::Type;
use crate::fault::FaultKind;
use crate::memory::BlockMemory;
use crate::space::Space;

pub const MAX_RANK: usize = 5;
pub const BYTES: usize = 128;
pub const ALIGNMENT: u64 = 64;

/// The element types, in the order in which `tensormap.replace.elemtype` numbers them.
#[rustfmt::skip]
const ELEMENTS: [Type; 13] = [
    Type::U8, Type::U16, Type::U32, Type::S32, Type::U64, Type::S64, Type::F16, Type::F32,
    Type::F32, Type::F64,
    Type::Bf16, Type::F32, Type::F32,
];
const FLUSHING_ELEMENTS: [u8; 2] = [8, 12];
const TF32_ELEMENTS: [u8; 2] = [11, 12];

/// A tensor map. Its arrays run from the innermost dimension outwards, and its small fields hold
/// the numbers of `tensormap.replace`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct TensorMap {
    pub address: u64,
    /// Triton and CUTLASS clear a bit here, to work around a fault of NVIDIA's driver.
    pub unused: u64,
    /// The strides of dimension 1 and up, in bytes.
    pub strides: [u64; MAX_RANK],
    pub sizes: [u32; MAX_RANK],
    /// The size of the box. For im2col, it holds the channels of a pixel and the pixels of a
    /// column.
    pub box_sizes: [u32; MAX_RANK],
    /// The im2col bounding box, as distances from the first and from the last pixel.
    pub corners: [[i16; MAX_RANK - 2]; 2],
    pub steps: [u8; MAX_RANK],
    pub last_dimension: u8,
    pub element: u8,
    pub interleave: u8,
    pub swizzle: u8,
    pub fill: u8,
    pub im2col: u8,
    pub spare: [u8; 9],
}

const _: () = assert!(size_of::<TensorMap>() == BYTES);

// SAFETY: every field is an integer or an array of them.
unsafe impl bytemuck::Zeroable for TensorMap {}
// SAFETY: likewise, and the fields add up to the size, so there is no padding.
unsafe impl bytemuck::Pod for TensorMap {}

/// What `tensormap.replace` can change. Some have a dimension below [`MAX_RANK`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Field {
    Address,
    Rank,
    BoxSize(u8),
    Size(u8),
    Stride(u8),
    Step(u8),
    Element,
    Interleave,
    Swizzle,
    Fill,
}

impl TensorMap {
    pub fn from_bytes(bytes: [u8; BYTES]) -> Self {
        bytemuck::cast(bytes)
    }

    /// Describes the bytes of a map in either layout, or says why a copy would refuse them.
    pub fn describe(bytes: [u8; BYTES]) -> String {
        let map = match super::packed_map::unpack(bytes).and_then(|map| map.check().map(|()| map)) {
            Ok(map) => map,
            Err(bad) => return format!("<not a valid tensor map: {bad}>"),
        };
        let rank = map.rank();
        let element =
            if map.is_tf32() { "tf32".into() } else { format!("{:?}", map.ty()).to_lowercase() };
        let shape = match map.im2col {
            0 => format!("box = {:?}", &map.box_sizes[..rank]),
            _ => format!(
                "channels = {}, pixels = {}, corners = {:?}",
                map.box_sizes[0],
                map.box_sizes[1],
                map.corners.each_ref().map(|it| &it[..rank - 2])
            ),
        };
        format!(
            "{{address = {:#x}, element = {element}, sizes = {:?}, strides = {:?}, {shape}, steps = {:?}, swizzle = {}, interleave = {}, fill = {}}}",
            map.address,
            &map.sizes[..rank],
            &map.strides[..rank - 1],
            &map.steps[..rank],
            ["none", "32B", "64B", "128B"][usize::from(map.swizzle)],
            ["none", "16B", "32B"][usize::from(map.interleave)],
            ["zero", "NaN"][usize::from(map.fill)]
        )
    }

    pub fn to_bytes(self) -> [u8; BYTES] {
        bytemuck::cast(self)
    }

    pub(super) fn read(memory: &BlockMemory, generic: u64) -> Result<Self, FaultKind> {
        let mut pieces = [0; BYTES / 16];
        for (offset, piece) in (0..).step_by(16).zip(&mut pieces) {
            *piece = memory.load_wide(0, Space::Generic, place(generic)?.wrapping_add(offset))?;
        }
        super::packed_map::unpack(bytemuck::cast::<[u128; _], _>(pieces))
            .map_err(|bad| bad.at(generic))
    }

    pub(super) fn write(self, memory: &mut BlockMemory, generic: u64) -> Result<(), FaultKind> {
        let mut pieces = (0..).step_by(16).zip(bytemuck::cast::<_, [u128; BYTES / 16]>(self));
        pieces.try_for_each(|(offset, piece)| {
            memory.store_wide(0, Space::Generic, generic + offset, piece)
        })
    }

    pub(super) fn replace(&mut self, field: Field, value: u64) {
        let small = value.min(u8::MAX.into()) as u8;
        match field {
            Field::Address => self.address = value,
            Field::Rank => self.last_dimension = small,
            Field::BoxSize(dimension) => self.box_sizes[usize::from(dimension)] = value as u32,
            Field::Size(dimension) => self.sizes[usize::from(dimension)] = value as u32,
            Field::Stride(dimension) => self.strides[usize::from(dimension)] = value,
            Field::Step(dimension) => self.steps[usize::from(dimension)] = small,
            Field::Element => self.element = small,
            Field::Interleave => self.interleave = small,
            Field::Swizzle => self.swizzle = small,
            Field::Fill => self.fill = small,
        }
    }

    /// Says what is wrong with the map, if anything. The other methods need a map that passes.
    pub fn check(&self) -> Result<(), BadMap> {
        let require = |holds: bool, otherwise: BadMap| holds.then_some(()).ok_or(otherwise);
        let rank = self.rank();
        let interleaved = self.interleave != 0;
        let least = if interleaved || self.im2col != 0 { 3 } else { 1 };
        require((least..=MAX_RANK).contains(&rank), BadMap::RankOutOfRange { rank, least })?;
        require(usize::from(self.element) < ELEMENTS.len(), BadMap::UnknownElement)?;
        require(self.swizzle <= 3, BadMap::UnknownSwizzle)?;
        require(self.interleave <= 2 && self.fill <= 1 && self.im2col <= 1, BadMap::UnknownMode)?;
        require(self.fill == 0 || self.ty().is_float(), BadMap::NanFillOfIntegers)?;
        let alignment = self.unit_bytes().max(16);
        require(self.address.is_multiple_of(alignment), BadMap::MisalignedAddress { alignment })?;
        require(
            self.strides[..rank - 1]
                .iter()
                .all(|&stride| stride.is_multiple_of(alignment) && stride < 1 << 40),
            BadMap::BadStride { alignment },
        )?;
        if self.im2col == 0 {
            let fit = self.box_sizes[..rank].iter().all(|size| (1..=256).contains(size));
            require(fit, BadMap::BoxSizeOutOfRange)?;
        } else {
            let [channels, pixels, ..] = self.box_sizes;
            let fit = (1..=256).contains(&channels) && (1..=1024).contains(&pixels);
            require(fit, BadMap::ColumnOutOfRange)?;
            let limit = 1 << (self.corner_bits() - 1);
            let mut corners = self.corners.iter().flat_map(|corner| &corner[..rank - 2]);
            require(
                corners.all(|&it| (-limit..limit).contains(&i32::from(it))),
                BadMap::CornerOutOfRange,
            )?;
            require(
                self.pixel_ranges()[..rank - 2].iter().all(|range| !range.is_empty()),
                BadMap::EmptyBox,
            )?;
        }
        let steps = &self.steps[usize::from(!interleaved)..rank];
        require(steps.iter().all(|step| (1..=8).contains(step)), BadMap::ElementStrideOutOfRange)?;
        require(self.row_bytes().is_multiple_of(16), BadMap::MisalignedRow)?;
        require(self.interleave != 2 || self.swizzle == 1, BadMap::WrongSwizzleForInterleaving)?;
        let fits = interleaved || self.swizzle == 0 || self.row_bytes() <= self.swizzle_bytes();
        require(
            fits,
            BadMap::RowWiderThanSwizzle { row: self.row_bytes(), swizzle: self.swizzle_bytes() },
        )
    }

    pub fn rank(&self) -> usize {
        usize::from(self.last_dimension) + 1
    }

    pub(super) fn ty(&self) -> Type {
        ELEMENTS[usize::from(self.element)]
    }

    pub(super) fn flushes(&self) -> bool {
        FLUSHING_ELEMENTS.contains(&self.element)
    }

    pub(super) fn is_tf32(&self) -> bool {
        TF32_ELEMENTS.contains(&self.element)
    }

    /// The size of what dimension 0 counts: an element, or a slice of interleaved channels.
    pub(super) fn unit_bytes(&self) -> u64 {
        if self.interleave == 0 { self.ty().width().bytes().into() } else { 8 << self.interleave }
    }

    pub(super) fn step(&self, dimension: usize) -> u32 {
        if dimension == 0 && self.interleave == 0 { 1 } else { self.steps[dimension].into() }
    }

    /// How many places of a dimension a tiled copy visits.
    pub(super) fn count(&self, dimension: usize) -> u32 {
        self.box_sizes[dimension].div_ceil(self.step(dimension))
    }

    pub(super) fn row_bytes(&self) -> u64 {
        u64::from(self.count(0)) * self.unit_bytes()
    }

    /// The span within which 16-byte chunks change places.
    pub(super) fn swizzle_bytes(&self) -> u64 {
        16 << self.swizzle
    }

    /// The width of an im2col corner or offset.
    pub(super) fn corner_bits(&self) -> u32 {
        16 / (self.rank() as u32 - 2)
    }

    /// The im2col bounding box along W, H and D.
    pub(super) fn pixel_ranges(&self) -> [std::ops::Range<i64>; MAX_RANK - 2] {
        let [lower, upper] = self.corners;
        from_fn(|axis| lower[axis].into()..i64::from(self.sizes[axis + 1]) + i64::from(upper[axis]))
    }
}

fn place(generic: u64) -> Result<u64, FaultKind> {
    if generic.is_multiple_of(ALIGNMENT) && Space::resolve(generic).0 != Space::Local {
        return Ok(generic);
    }
    Err(FaultKind::BadOperand(format!(
        "the tensor map at {generic:#x} is in local memory or not aligned to {ALIGNMENT} bytes"
    )))
}
