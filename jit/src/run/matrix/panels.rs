//! Runs many dense products as one: reads and packs each tile once, and multiplies the panels.

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::matrix::{
    Descriptor, Element, LINE_BYTES, LINES, LaneFault, Major, Row, Tiles, Warp, read_shared,
};
use ptxrun_machine::space::Space;

use super::kernel::multiply;
use super::pack::{pack, slabs_per_tile};
use super::vectors::Vectors;
use super::{Fault, at};
use crate::abi::{Panels, Region, Source};
use crate::run::host::Line;

/// What the tiles of a product are read from.
pub struct Sources<'a, 'launch> {
    pub warp: Warp<'a, 'launch>,
    /// The global memory that the launch may read with no further test, and its device address.
    pub global: (Region, u64),
}

pub fn run<V: Vectors>(
    unit: V,
    panels: &Panels,
    rows: &mut [Row],
    sources: &mut Sources,
    scratch: &mut Vec<Line>,
) -> Result<(), Fault> {
    let Panels { product, depth, a, b, sums, negates } = panels;
    let per_tile = slabs_per_tile(product.a);
    let length = depth * per_tile;
    let slabs = a.len() * per_tile + V::COLUMNS * length;
    let lines = Line::count((slabs * size_of::<Row>()) as u32);
    scratch.resize(scratch.len().max(lines), Line::default());
    // SAFETY: the lines hold this many rows, and both are plain words.
    let slabs =
        unsafe { std::slice::from_raw_parts_mut(scratch.as_mut_ptr().cast::<Row>(), slabs) };
    let (packed_a, packed_b) = slabs.split_at_mut(a.len() * per_tile);

    sources.pack::<V, true>(unit, product.a, a, rows, packed_a)?;
    if *negates {
        packed_a.as_flattened_mut().iter_mut().for_each(|word| *word ^= 1 << 31);
    }
    let period = (product.d == Element::F16).then(|| usize::from(product.depth) * per_tile);
    let height = a.len() / depth;
    let mut first = 0;
    // `B` is packed a few columns at a time, so that it stays in the nearest cache.
    while let Some(log) = (b.len() / depth - first).min(V::COLUMNS).checked_ilog2() {
        let columns = 1 << log;
        sources.pack::<V, false>(
            unit,
            product.b,
            &b[first * depth..][..columns * depth],
            rows,
            packed_b,
        )?;
        let strip =
            Strip { a: packed_a, b: packed_b, length, period, sums: &sums[first * height..] };
        match (columns, product.a.is_integer()) {
            (4, false) if V::COLUMNS >= 4 => strip.multiply::<V, 4, false>(unit, height, rows),
            (4, true) if V::COLUMNS >= 4 => strip.multiply::<V, 4, true>(unit, height, rows),
            (2, false) => strip.multiply::<V, 2, false>(unit, height, rows),
            (2, true) => strip.multiply::<V, 2, true>(unit, height, rows),
            (_, false) => strip.multiply::<V, 1, false>(unit, height, rows),
            (_, true) => strip.multiply::<V, 1, true>(unit, height, rows),
        }
        first += columns;
    }
    Ok(())
}

/// All panels of `A`, and a few of `B`.
struct Strip<'a> {
    a: &'a [Row],
    b: &'a [Row],
    /// The number of slabs in a panel.
    length: usize,
    period: Option<usize>,
    sums: &'a [usize],
}

impl Strip<'_> {
    fn multiply<V: Vectors, const COLUMNS: usize, const INTEGERS: bool>(
        &self,
        unit: V,
        height: usize,
        rows: &mut [Row],
    ) {
        unit.run(
            #[inline(always)]
            || {
                for row in 0..height {
                    let a = &self.a[row * self.length..][..self.length];
                    let mut tiles = [0; COLUMNS];
                    for (column, tile) in tiles.iter_mut().enumerate() {
                        *tile = self.sums[column * height + row];
                    }
                    multiply::<V, COLUMNS, INTEGERS>(unit, a, self.b, self.period, rows, tiles);
                }
            },
        )
    }
}

impl Sources<'_, '_> {
    fn pack<V: Vectors, const IS_A: bool>(
        &mut self,
        unit: V,
        element: Element,
        tiles: &[Source],
        rows: &[Row],
        slabs: &mut [Row],
    ) -> Result<(), Fault> {
        // The 16-bit floats are the usual case, so they get loops of their own.
        match element {
            Element::F16 => unit.run(
                #[inline(always)]
                || self.pack_each(unit, Element::F16, IS_A, tiles, rows, slabs),
            ),
            Element::Bf16 => unit.run(
                #[inline(always)]
                || self.pack_each(unit, Element::Bf16, IS_A, tiles, rows, slabs),
            ),
            _ => unit.run(
                #[inline(always)]
                || self.pack_each(unit, element, IS_A, tiles, rows, slabs),
            ),
        }
    }

    #[inline(always)]
    fn pack_each(
        &mut self,
        unit: impl Vectors,
        element: Element,
        is_a: bool,
        tiles: &[Source],
        rows: &[Row],
        slabs: &mut [Row],
    ) -> Result<(), Fault> {
        for (source, slabs) in tiles.iter().zip(slabs.chunks_exact_mut(slabs_per_tile(element))) {
            let mut tile = [0; WARP_SIZE];
            let transposes = match *source {
                Source::Register(row) => {
                    tile = rows[row];
                    false
                }
                Source::Loaded { tiles, address, index, location } => {
                    let offsets = &rows[address].as_chunks().0[usize::from(index)];
                    if tiles.space != Space::Shared
                        || !read_shared(self.warp.memory.shared_mut(), offsets, &mut tile)
                    {
                        let mut loaded = [0; WARP_SIZE];
                        self.load(tiles, &rows[address..], index.into(), &mut loaded)
                            .map_err(at(location))?;
                        tile = loaded;
                    }
                    tiles.transposition.is_some()
                }
                Source::Described { descriptor, major, across, along_k, location } => {
                    let descriptor = Descriptor::new(&rows[descriptor..], major);
                    let first =
                        if is_a { Descriptor::first_of_a(self.warp.first_thread) } else { 0 };
                    let lines = descriptor.lines(first + usize::from(across), along_k.into());
                    let shared = self.warp.memory.shared_mut();
                    if !read_shared(shared, &lines, &mut tile) {
                        return Err(at(location)(descriptor.beyond(lines, shared.len())));
                    }
                    major == Major::Across
                }
            };
            pack(unit, element, is_a, tile, transposes, slabs);
        }
        Ok(())
    }

    /// Reads one tile of a load, from any space, and does not transpose it.
    #[inline(never)]
    fn load(
        &mut self,
        tiles: Tiles,
        address: &[Row],
        index: usize,
        tile: &mut Row,
    ) -> Result<(), LaneFault> {
        let (region, start) = self.global;
        let lines: &mut [[u8; LINE_BYTES]; LINES] = bytemuck::cast_mut(tile);
        let is_global = matches!(tiles.space, Space::Global | Space::Generic)
            && (LINES * index..).zip(lines).all(|(lane, line)| {
                let address = u64::from(address[0][lane]) | u64::from(address[1][lane]) << 32;
                let offset = address.wrapping_sub(start) as usize;
                let fits = offset < region.size / LINE_BYTES * LINE_BYTES
                    && offset.is_multiple_of(LINE_BYTES);
                if fits {
                    // SAFETY: the line is inside the region, which stays mapped during the launch.
                    *line = unsafe { *std::ptr::with_exposed_provenance(region.host + offset) };
                }
                fits
            });
        if is_global { Ok(()) } else { tiles.load_anywhere(address, index, tile, &self.warp) }
    }
}
