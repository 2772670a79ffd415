//! Runs many dense products as one: packs each tile once, and multiplies the panels.

use ptxrun_machine::matrix::{Descriptor, Element, Row};
use rustc_hash::FxHashMap;

use super::descriptors::{Key, Tables};
use super::kernel::multiply;
use super::pack::slabs_per_tile;
use super::sources::Sources;
use super::vectors::Vectors;
use super::{Fault, home_of};
use crate::abi::Panels;
use crate::run::host::Line;

/// The memory in which a block's products keep their packed factors.
#[derive(Default)]
pub struct Packed {
    scratch: Vec<Line>,
    tables: Tables,
    /// The latest values of `B` of each product of a warpgroup, by the address of its [`Panels`].
    shared: FxHashMap<usize, Turn>,
}

/// The most values of `B` that are kept of a product in a loop.
const MAX_SHARED: usize = 8;

/// What a warp has packed for one product, since another warp last ran it.
#[derive(Default)]
struct Turn {
    first_thread: u32,
    runs: usize,
    factors: [SharedFactor; MAX_SHARED],
}

/// All warps of a warpgroup multiply by one `B`. The first packs it, and the others find that neither
/// its descriptors nor its bytes have changed.
#[derive(Default)]
struct SharedFactor {
    key: Key,
    bytes: Vec<u8>,
    slabs: Vec<Line>,
}

fn slabs_in(lines: &mut Vec<Line>, count: usize) -> &mut [Row] {
    lines.resize(lines.len().max(count * (size_of::<Row>() / size_of::<Line>())), Line::default());
    // SAFETY: the lines hold this many rows, and both are plain words.
    unsafe { std::slice::from_raw_parts_mut(lines.as_mut_ptr().cast(), count) }
}

impl Turn {
    /// Returns the slabs of a `B` that descriptors give.
    fn slabs(
        &mut self,
        unit: impl Vectors,
        Panels { product, b, .. }: &Panels,
        rows: &[Row],
        sources: &mut Sources,
        tables: &mut Tables,
    ) -> Result<&[Row], Fault> {
        let first_thread = std::mem::replace(&mut self.first_thread, sources.warp.first_thread);
        self.runs = if first_thread == self.first_thread { self.runs + 1 } else { 0 };
        let kept = &mut self.factors[self.runs.min(MAX_SHARED - 1)];
        let slabs = slabs_in(&mut kept.slabs, b.tiles.len() * slabs_per_tile(product.b));
        let key = Key::new(b, 0, rows);
        let shared = sources.warp.memory.shared_mut();
        let table = tables.get(&key, b, rows, shared.len())?;
        let bytes = &shared[table.range.clone()];
        if key != kept.key || bytes != kept.bytes {
            kept.key = key;
            bytes.clone_into(&mut kept.bytes);
            sources.pack::<_, false>(unit, product.b, &b.tiles, &table.lines, rows, slabs)?;
        }
        Ok(slabs)
    }
}

pub fn run<V: Vectors>(
    unit: V,
    panels: &Panels,
    rows: &mut [Row],
    resident: &mut [Row],
    sources: &mut Sources,
    packed: &mut Packed,
) -> Result<(), Fault> {
    let &Panels { product, negates, depth, height, ref a, ref b, ref sums } = panels;
    let per_tile = slabs_per_tile(product.a);
    let length = depth * per_tile;
    let (packed_a, packed_b) =
        slabs_in(&mut packed.scratch, (height + V::COLUMNS) * length).split_at_mut(height * length);
    let described = match a.descriptors[..] {
        [] => &[][..],
        _ => {
            let key = Key::new(a, Descriptor::first_of_a(sources.warp.first_thread), rows);
            &packed.tables.get(&key, a, rows, sources.warp.memory.shared_mut().len())?.lines
        }
    };
    sources.pack::<V, true>(unit, product.a, &a.tiles, described, rows, packed_a)?;
    if negates {
        packed_a.as_flattened_mut().iter_mut().for_each(|word| *word ^= 1 << 31);
    }
    let shared = match b.descriptors[..] {
        [] => None,
        _ => {
            let turn = packed.shared.entry(std::ptr::from_ref(panels).addr()).or_default();
            Some(turn.slabs(unit, panels, rows, sources, &mut packed.tables)?)
        }
    };
    let period = (product.d == Element::F16).then(|| usize::from(product.depth) * per_tile);
    let width = sums.len() / height;
    let mut first = 0;
    while let Some(log) = (width - first).min(V::COLUMNS).checked_ilog2() {
        let columns = 1 << log;
        let b = match shared {
            Some(slabs) => &slabs[first * length..],
            // A few columns are packed at a time, so that they stay in the nearest cache.
            None => {
                let tiles = &b.tiles[first * depth..][..columns * depth];
                sources.pack::<V, false>(unit, product.b, tiles, &[], rows, packed_b)?;
                &*packed_b
            }
        };
        let (rows, first_row) = home_of(sums[0], rows, resident);
        let strip = Strip {
            a: packed_a,
            b,
            length,
            height,
            period,
            sums: &sums[first * height..],
            first_row,
        };
        match (columns, product.a.is_integer()) {
            (4, false) if V::COLUMNS >= 4 => strip.multiply::<V, 4, false>(unit, rows),
            (4, true) if V::COLUMNS >= 4 => strip.multiply::<V, 4, true>(unit, rows),
            (2, false) => strip.multiply::<V, 2, false>(unit, rows),
            (2, true) => strip.multiply::<V, 2, true>(unit, rows),
            (_, false) => strip.multiply::<V, 1, false>(unit, rows),
            (_, true) => strip.multiply::<V, 1, true>(unit, rows),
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
    height: usize,
    period: Option<usize>,
    sums: &'a [usize],
    first_row: usize,
}

impl Strip<'_> {
    fn multiply<V: Vectors, const COLUMNS: usize, const INTEGERS: bool>(
        &self,
        unit: V,
        rows: &mut [Row],
    ) {
        unit.run(
            #[inline(always)]
            || {
                for row in 0..self.height {
                    let a = &self.a[row * self.length..][..self.length];
                    let mut tiles = [0; COLUMNS];
                    for (column, tile) in tiles.iter_mut().enumerate() {
                        *tile = self.sums[column * self.height + row] - self.first_row;
                    }
                    multiply::<V, COLUMNS, INTEGERS>(unit, a, self.b, self.period, rows, tiles);
                }
            },
        )
    }
}
