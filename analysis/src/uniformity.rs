//! Uniformity analysis: how each SSA value differs between the lanes that run together.
//!
//! Values and branches depend on each other: a varying condition makes the lanes diverge, and a phi
//! where they reconverge varies. The [`Schedule`] says where that is. The function must be in LCSSA
//! form, so that lanes which leave a loop early are seen to meet at a phi of its exit.

use smallvec::SmallVec;

use crate::sweeps::Sweeps;
use crate::{BlockId, Cfg, RegionTree, Schedule};

/// How a value differs between lanes. A uniform value is affine with a stride of 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// Lane `i` holds `first + i * stride`, wrapping, and `first` is a multiple of `2^alignment`.
    Affine {
        stride: i64,
        alignment: u32,
    },
    Varying,
}

impl Shape {
    pub const UNIFORM: Self = Self::Affine { stride: 0, alignment: 0 };

    pub fn stride(self) -> Option<i64> {
        match self {
            Self::Affine { stride, .. } => Some(stride),
            Self::Varying => None,
        }
    }

    pub fn is_uniform(self) -> bool {
        self.stride() == Some(0)
    }

    /// Returns the most precise shape that covers both.
    pub fn join(self, other: Self) -> Self {
        self.combine(other, |a, b| (a == b).then_some(a))
    }

    fn combine(self, other: Self, stride: impl Fn(i64, i64) -> Option<i64>) -> Self {
        let (Self::Affine { stride: a, alignment: x }, Self::Affine { stride: b, alignment: y }) =
            (self, other)
        else {
            return Self::Varying;
        };
        stride(a, b).map_or(Self::Varying, |stride| Self::Affine { stride, alignment: x.min(y) })
    }

    /// Whether the lanes differ only in their lowest `bits` bits, with no carry out of them.
    pub fn confined_to(self, bits: u32, lanes: u32) -> bool {
        let Self::Affine { stride, alignment } = self else { return false };
        stride >= 0 && (stride as u128 * u128::from(lanes - 1)) >> bits.min(alignment) == 0
    }
}

/// How a value follows from others, which are named by their numbers.
#[derive(Clone, Debug)]
pub enum Rule {
    Given(Shape),
    /// Any function of these values, which is uniform if they all are.
    Function(SmallVec<[usize; 4]>),
    Sum(usize, usize),
    Difference(usize, usize),
    Product(usize, usize),
    /// A product with a constant. With 1, also a truncation, or an extension that is known not to
    /// wrap.
    Scaled(usize, i64),
    /// An extension, signed or not, from 32 bits.
    Widened(usize),
    ShiftedRight(usize, u32),
    /// A bitwise and with a constant.
    Masked(usize, u64),
    /// An exclusive or with a constant.
    Flipped(usize, u64),
    Less(usize, usize),
    Choice {
        condition: usize,
        options: [usize; 2],
    },
    /// A phi: for each predecessor, the value that comes from it.
    Merge(SmallVec<[(BlockId, usize); 2]>),
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub value: usize,
    pub block: BlockId,
    pub bits: u32,
    pub rule: Rule,
}

#[derive(Clone, Debug)]
pub struct Uniformity {
    /// The shape of each value. It is `None` until some input is known, and for numbers that have
    /// no definition.
    shapes: Vec<Option<Shape>>,
    lanes: u32,
    pub schedule: Schedule,
}

impl Uniformity {
    /// Runs the analysis. `condition` gives the value that a block branches on. It converges
    /// fastest if the definitions are in reverse postorder.
    pub fn new(
        cfg: &Cfg,
        tree: &RegionTree,
        definitions: &[Definition],
        condition: impl Fn(BlockId) -> Option<usize>,
        lanes: u32,
    ) -> Self {
        let values = definitions.iter().map(|definition| definition.value + 1).max().unwrap_or(0);
        let mut result = Self {
            shapes: vec![None; values],
            lanes,
            schedule: Schedule::new(cfg, tree, |_| false),
        };
        let readers = Readers::new(cfg, definitions, values, &condition);
        let mut pending = Sweeps::new(definitions.len());
        let mut steps = Sweeps::new(result.schedule.steps.len());
        // One plain pass settles most values, and leaves only those that read a later one.
        for (index, definition) in definitions.iter().enumerate() {
            if result.update(definition) {
                readers
                    .definitions
                    .of(definition.value)
                    .filter(|&reader| reader <= index)
                    .for_each(|reader| pending.push(reader));
            }
        }
        let mut divergent = vec![false; cfg.block_count()];
        let mut suspects = tree.leaves.clone();
        while !suspects.is_empty() || !pending.is_empty() {
            while let Some(index) = pending.pop() {
                if result.update(&definitions[index]) {
                    readers
                        .definitions
                        .of(definitions[index].value)
                        .for_each(|reader| pending.push(reader));
                    suspects
                        .extend(readers.branches.of(definitions[index].value).map(BlockId::new));
                }
            }
            for block in suspects.drain(..) {
                let diverges =
                    condition(block).is_some_and(|value| !result.shape(value).is_uniform());
                if diverges
                    && tree.leaf(block).is_some()
                    && !std::mem::replace(&mut divergent[block], true)
                {
                    steps.push(result.schedule.position(block));
                }
            }
            let revisit = |block: BlockId| {
                readers.merges.of(block.index()).for_each(|merge| pending.push(merge))
            };
            result.schedule.settle(cfg, |block| divergent[block], &mut steps, revisit);
        }
        result
    }

    pub fn shape(&self, value: usize) -> Shape {
        self.shapes.get(value).copied().flatten().unwrap_or(Shape::Varying)
    }

    /// Returns whether the value's shape changed.
    fn update(&mut self, definition: &Definition) -> bool {
        let old = self.shapes[definition.value];
        if old == Some(Shape::Varying) {
            return false;
        }
        let Some(new) = self.apply(definition).map(|shape| wrapped(shape, definition.bits)) else {
            return false;
        };
        self.shapes[definition.value] = Some(old.map_or(new, |old| old.join(new)));
        self.shapes[definition.value] != old
    }

    fn apply(&self, definition: &Definition) -> Option<Shape> {
        use Shape::{Affine, Varying};
        let shape = |value: usize| self.shapes[value];
        let uniform_if = |holds: bool| if holds { Shape::UNIFORM } else { Varying };
        Some(match definition.rule {
            Rule::Given(shape) => shape,
            Rule::Function(ref inputs) => uniform_if(
                inputs
                    .iter()
                    .try_fold(true, |all, &input| Some(all && shape(input)?.is_uniform()))?,
            ),
            Rule::Sum(a, b) => shape(a)?.combine(shape(b)?, |a, b| Some(a.wrapping_add(b))),
            Rule::Difference(a, b) => shape(a)?.combine(shape(b)?, |a, b| Some(a.wrapping_sub(b))),
            Rule::Product(a, b) => match (shape(a)?, shape(b)?) {
                (Affine { stride: 0, alignment: x }, Affine { stride: 0, alignment: y }) => {
                    Affine { stride: 0, alignment: x + y }
                }
                _ => Varying,
            },
            Rule::Scaled(a, factor) => match shape(a)? {
                Affine { stride, alignment } => Affine {
                    stride: stride.wrapping_mul(factor),
                    alignment: alignment + factor.trailing_zeros(),
                },
                Varying => Varying,
            },
            Rule::Widened(a) => {
                Some(shape(a)?).filter(|a| a.confined_to(31, self.lanes)).unwrap_or(Varying)
            }
            Rule::ShiftedRight(a, bits) => match shape(a)? {
                a @ Affine { alignment, .. } if a.confined_to(bits, self.lanes) => {
                    Affine { stride: 0, alignment: alignment.saturating_sub(bits) }
                }
                a @ Affine { stride, alignment }
                    if stride.trailing_zeros() >= bits
                        && a.confined_to(definition.bits - 1, self.lanes) =>
                {
                    Affine { stride: stride >> bits, alignment: alignment.saturating_sub(bits) }
                }
                _ => Varying,
            },
            Rule::Masked(a, mask) => self.masked(shape(a)?, mask),
            Rule::Flipped(a, bits) => match shape(a)? {
                a @ Affine { stride, alignment }
                    if a.confined_to(bits.trailing_zeros(), self.lanes) =>
                {
                    Affine { stride, alignment: alignment.min(bits.trailing_zeros()) }
                }
                _ => Varying,
            },
            Rule::Less(a, b) => match (shape(a)?, shape(b)?) {
                (a, b) if a.stride() == b.stride() => {
                    uniform_if(a.confined_to(31, self.lanes) && b.confined_to(31, self.lanes))
                }
                (a, Affine { stride: 0, alignment }) => {
                    uniform_if(a.confined_to(alignment.min(31), self.lanes))
                }
                _ => Varying,
            },
            Rule::Choice { condition, options: [a, b] } if shape(condition)?.is_uniform() => {
                shape(a)?.join(shape(b)?)
            }
            Rule::Choice { .. } => Varying,
            Rule::Merge(ref inputs) => {
                if inputs
                    .iter()
                    .any(|&(from, _)| self.schedule.joins_others(from, definition.block))
                {
                    return Some(Varying);
                }
                inputs.iter().filter_map(|&(_, input)| shape(input)).reduce(Shape::join)?
            }
        })
    }

    /// Returns the shape of `value & mask`. It stays affine if the mask drops all the bits in which
    /// the lanes differ, or keeps them all.
    fn masked(&self, shape: Shape, mask: u64) -> Shape {
        let Shape::Affine { stride, alignment } = shape else { return Shape::Varying };
        let alignment = alignment.max(mask.trailing_zeros());
        let below_stride = (1u64 << stride.trailing_zeros().min(63)) - 1;
        if shape.confined_to(mask.trailing_zeros(), self.lanes) || mask & !below_stride == 0 {
            Shape::Affine { stride: 0, alignment }
        } else if shape.confined_to((mask | below_stride).trailing_ones(), self.lanes) {
            Shape::Affine { stride, alignment }
        } else {
            Shape::Varying
        }
    }
}

/// Reads the stride as a signed number of `bits` bits.
fn wrapped(shape: Shape, bits: u32) -> Shape {
    match shape {
        Shape::Affine { stride, alignment } => Shape::Affine {
            stride: stride << (64 - bits) >> (64 - bits),
            alignment: alignment.min(bits),
        },
        Shape::Varying => Shape::Varying,
    }
}

/// What must be looked at again after a change.
struct Readers {
    /// By value, the indices of the definitions that read it.
    definitions: Lists,
    /// By value, the blocks that branch on it.
    branches: Lists,
    /// By block, the indices of the phis with an input from it.
    merges: Lists,
}

impl Readers {
    fn new(
        cfg: &Cfg,
        all: &[Definition],
        values: usize,
        condition: impl Fn(BlockId) -> Option<usize>,
    ) -> Self {
        let [mut definitions, mut branches, mut merges] =
            [values, values, cfg.block_count()].map(Lists::new);
        for (index, definition) in all.iter().enumerate() {
            let mut read =
                |inputs: &[usize]| inputs.iter().for_each(|&input| definitions.add(input, index));
            match definition.rule {
                Rule::Given(_) => {}
                Rule::Function(ref inputs) => read(inputs),
                Rule::Sum(a, b)
                | Rule::Difference(a, b)
                | Rule::Product(a, b)
                | Rule::Less(a, b) => read(&[a, b]),
                Rule::Scaled(a, _)
                | Rule::Widened(a)
                | Rule::ShiftedRight(a, _)
                | Rule::Masked(a, _)
                | Rule::Flipped(a, _) => read(&[a]),
                Rule::Choice { condition, options: [a, b] } => read(&[condition, a, b]),
                Rule::Merge(ref inputs) => inputs.iter().for_each(|&(from, input)| {
                    read(&[input]);
                    merges.add(from.index(), index);
                }),
            }
        }
        for block in cfg.blocks() {
            condition(block)
                .into_iter()
                .filter(|&value| value < values)
                .for_each(|value| branches.add(value, block.index()));
        }
        Self { definitions, branches, merges }
    }
}

/// A list of numbers for each key, all linked within one allocation.
struct Lists {
    heads: Vec<u32>,
    /// A number and the next cell. A link beyond the last cell ends a list.
    cells: Vec<(u32, u32)>,
}

impl Lists {
    fn new(keys: usize) -> Self {
        Self { heads: vec![u32::MAX; keys], cells: Vec::with_capacity(keys) }
    }

    fn add(&mut self, key: usize, number: usize) {
        let next = std::mem::replace(&mut self.heads[key], self.cells.len() as u32);
        self.cells.push((number as u32, next));
    }

    fn of(&self, key: usize) -> impl Iterator<Item = usize> + '_ {
        let cell = |link: u32| self.cells.get(link as usize);
        std::iter::successors(cell(self.heads[key]), move |&&(_, next)| cell(next))
            .map(|&(number, _)| number as usize)
    }
}
