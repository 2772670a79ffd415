//! Turns a batch of matrix instructions into the host's steps, and fuses its dense products.
//!
//! Each tile of an accumulator gathers the tiles of the factors that are added to it, in order.
//! Those that share them then make one product, which converts each tile once, and keeps its sums in
//! registers along all of `k`.

use std::collections::BTreeSet;
use std::ops::Range;

use ptxrun_machine::matrix::{Element, Matrix, Product, Warpgroup};
use rustc_hash::FxHashMap;

use crate::abi::{Factor, Fragments, Location, MatrixStep, Panels, Source};

/// A matrix instruction whose operands and results have rows.
pub struct Instruction {
    pub op: Matrix,
    pub location: Location,
    /// The rows to copy before it runs, each as source and destination.
    pub copies: Vec<[usize; 2]>,
    /// The row of each operand that is only read. Those of one factor are consecutive, except in a
    /// fusable `mma`.
    pub factors: Vec<usize>,
    pub results: Range<usize>,
    /// Whether it is known to add to its accumulator, which `wgmma` can be told not to.
    pub adds: bool,
}

/// `loaded` has the tiles that products read from memory, by the row that their load would fill.
pub fn fuse(instructions: &[Instruction], loaded: &FxHashMap<usize, Source>) -> Vec<MatrixStep> {
    let mut fusion = Fusion::default();
    for instruction in instructions {
        let Instruction { op, location, ref copies, ref factors, ref results, .. } = *instruction;
        let product = Panels::fusable(op);
        let mut read = factors.iter().chain(copies.iter().map(|[from, _]| from));
        if read.any(|&row| fusion.is_pending(row))
            || (product.is_none() && !matches!(op, Matrix::Load(_)))
        {
            fusion.finish();
        }
        fusion.steps.extend(copies.iter().map(|&[from, to]| MatrixStep::Copy { from, to }));
        if let Some(product) = product {
            fusion.add(instruction, product, loaded);
        } else if !(matches!(op, Matrix::Load(_)) && loaded.contains_key(&results.start)) {
            let range = |rows: &[usize]| rows.first().map_or(0..0, |&row| row..row + rows.len());
            let (a, b) = factors.split_at(op.first_factor_rows());
            let results = results.clone();
            fusion.steps.push(MatrixStep::Instruction {
                op,
                location,
                factors: [a, b].map(range),
                results,
            });
        }
    }
    fusion.finish();
    fusion.steps
}

/// The products that make one tile of sums.
struct Chain {
    sums: usize,
    a: Vec<Source>,
    b: Vec<Source>,
}

#[derive(Default)]
struct Fusion {
    steps: Vec<MatrixStep>,
    /// What the pending products have in common, which is all but their size.
    kind: Option<Matrix>,
    chains: Vec<Chain>,
    /// For the first row of each pending accumulator, its end and its first chain.
    accumulators: FxHashMap<usize, (usize, usize)>,
    /// The steps that follow the pending products.
    endings: Vec<MatrixStep>,
}

impl Fusion {
    fn is_pending(&self, row: usize) -> bool {
        self.accumulators.iter().any(|(&start, &(end, _))| (start..end).contains(&row))
    }

    fn add(
        &mut self,
        instruction: &Instruction,
        product: Product,
        loaded: &FxHashMap<usize, Source>,
    ) {
        let Instruction { op, ref factors, ref results, adds, .. } = *instruction;
        let one_tile = Product { row_tiles: 1, column_tiles: 1, ..product };
        let kind = Some(match op {
            Matrix::Warpgroup(warpgroup) => {
                Matrix::Warpgroup(Warpgroup { product: one_tile, ..warpgroup })
            }
            _ => Matrix::Product(one_tile),
        });
        if kind != self.kind || (!adds && self.is_pending(results.start)) {
            self.finish();
            self.kind = kind;
        }
        let [height, width, depth] =
            [product.row_tiles, product.column_tiles, product.depth].map(usize::from);
        let (_, first) = *self.accumulators.entry(results.start).or_insert_with(|| {
            let sums = results.start..results.start + 2 * height * width;
            let is_half = |element| element == Element::F16;
            self.steps.extend(is_half(product.c).then_some(MatrixStep::Widen(product, sums.start)));
            self.endings
                .extend(is_half(product.d).then_some(MatrixStep::Narrow(product, sums.start)));
            if !adds {
                let unless = factors[Warpgroup::ADDS_ROW];
                self.steps.push(MatrixStep::Clear { unless, sums: sums.clone() });
            }
            let first = self.chains.len();
            self.chains.extend(sums.step_by(2).map(|sums| Chain {
                sums,
                a: Vec::new(),
                b: Vec::new(),
            }));
            (results.end, first)
        });
        for (tile, chain) in self.chains[first..][..height * width].iter_mut().enumerate() {
            for along_k in 0..depth {
                let [a, b] = sources(instruction, product, [tile % height, tile / height, along_k])
                    .map(|source| match source {
                        Source::Register(row) => loaded.get(&row).copied().unwrap_or(source),
                        _ => source,
                    });
                chain.a.push(a);
                chain.b.push(b);
            }
        }
    }

    /// Emits the pending products. Columns that have the same panels of `A` go together.
    fn finish(&mut self) {
        let Some(product) = self.kind.and_then(Panels::fusable) else { return };
        let negates = matches!(self.kind, Some(Matrix::Warpgroup(Warpgroup { negate: true, .. })));
        let is_resident = |chain: &Chain| chain.sums >= Fragments::ROWS;
        let columns = group_by(&self.chains, |chain| (&chain.b, is_resident(chain)));
        for columns in group_by(columns, |column| {
            (Vec::from_iter(column.iter().map(|it| &it.a)), is_resident(column[0]))
        }) {
            self.steps.push(MatrixStep::Multiply(Panels {
                product,
                negates,
                depth: columns[0][0].a.len(),
                height: columns[0].len(),
                a: factor(columns[0].iter().map(|chain| &chain.a)),
                b: factor(columns.iter().map(|column| &column[0].b)),
                sums: columns.iter().flatten().map(|chain| chain.sums).collect(),
            }));
        }
        self.steps.append(&mut self.endings);
        self.chains.clear();
        self.accumulators.clear();
    }
}

fn factor<'a>(panels: impl Iterator<Item = &'a Vec<Source>>) -> Factor {
    let tiles: Vec<_> = panels.flatten().copied().collect();
    let descriptor = |source: &Source| match *source {
        Source::Described { descriptor, .. } => Some(descriptor),
        _ => None,
    };
    let descriptors: BTreeSet<_> = tiles.iter().filter_map(descriptor).collect();
    Factor { tiles, descriptors: descriptors.into_iter().collect() }
}

/// The tiles of `A` and `B` that meet at this row, column and place along `k`.
fn sources(
    instruction: &Instruction,
    product: Product,
    [row, column, k]: [usize; 3],
) -> [Source; 2] {
    let Instruction { op, location, ref factors, .. } = *instruction;
    let in_a = k * usize::from(product.row_tiles) + row;
    let Matrix::Warpgroup(warpgroup) = op else {
        let in_b = product.a_rows() + column * usize::from(product.depth) + k;
        return [in_a, in_b].map(|operand| Source::Register(factors[operand]));
    };
    let described = |operand: usize, major, across: usize| Source::Described {
        descriptor: factors[operand],
        major,
        across: across as u8,
        along_k: k as u8,
        location,
    };
    let a = match warpgroup.a {
        Some(major) => described(Warpgroup::A_ROW, major, row),
        None => Source::Register(factors[Warpgroup::A_ROW + in_a]),
    };
    [a, described(Warpgroup::B_ROW, warpgroup.b, column)]
}

/// Groups the items that have equal keys, in the order in which they first appear.
fn group_by<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut indices = FxHashMap::default();
    let mut groups = Vec::new();
    for item in items {
        let index = *indices.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(item);
    }
    groups
}
