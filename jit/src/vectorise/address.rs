//! Decomposes an address into a sum of scaled terms and a constant.
//!
//! The terms give the stride between lanes. Two accesses with the same terms are a constant
//! distance apart, so they can share one bounds test and one pointer.

use std::fmt;

use ptxrun_machine::space::Space;
use smallvec::SmallVec;

use super::Vectoriser;
use super::rows::MAX_ROW_STRIDE;
use crate::abi::{AddressTerm, Target};
use crate::ir::{Access, Function, Home, Lanewise, Location, Op, ThreadOp, Ty, Value};
use crate::plan::{Flow, Shapes};

const MAX_DEPTH: u32 = 12;
/// The most sums that one address is split at. The limit exists because the slow path passes each
/// term in a row of the mailbox.
const MAX_SPLITS: u32 = 7;

/// One addend of an address: `value * factor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub value: Value,
    pub factor: i64,
    /// Is `Some(signed)` if the value has 32 bits in a sum of 64. The extension is kept apart
    /// because it is not affine: the 32-bit value may wrap between two lanes.
    pub extension: Option<bool>,
}

/// An address without its constant part.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Base {
    pub ty: Ty,
    /// The terms, with those that change least often first, so that code motion can hoist a prefix
    /// of the sum out of the loops.
    pub terms: SmallVec<[Term; 4]>,
}

impl Base {
    /// Returns the stride between the lanes of a row, if it is small and scalar code can compute
    /// every term at the start of each row.
    pub fn row_stride(&self, in_row: &Shapes, known: &[bool]) -> Option<i64> {
        let all_known = self.terms.iter().all(|term| known[term.value.index()]);
        stride_in(in_row, self.ty, &self.terms)
            .filter(|stride| all_known && (0..=MAX_ROW_STRIDE).contains(stride))
    }
}

/// Returns the stride of a sum of terms. It holds only while no extended term wraps between two
/// lanes, which the caller must prove or test.
pub fn stride_in<'t>(
    shapes: &Shapes,
    ty: Ty,
    terms: impl IntoIterator<Item = &'t Term>,
) -> Option<i64> {
    let add = |sum: i64, term: &Term| {
        Some(sum.wrapping_add(shapes.of(term.value).stride()?.wrapping_mul(term.factor)))
    };
    terms.into_iter().try_fold(0, add).map(|stride| ty.signed(stride as u64))
}

/// How the addresses of an access are spread over the lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Uniform,
    Contiguous,
    /// Neighbouring lanes are this many bytes apart.
    Strided(i64),
    Scattered,
}

impl Pattern {
    pub(crate) fn new(access: Access, stride: Option<i64>) -> Self {
        match stride {
            None => Self::Scattered,
            Some(0) => Self::Uniform,
            Some(stride) if stride == access.bytes.into() => Self::Contiguous,
            Some(stride) => Self::Strided(stride),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uniform => write!(f, "uniform"),
            Self::Contiguous => write!(f, "contiguous"),
            Self::Strided(bytes) => write!(f, "{bytes}-byte strided"),
            Self::Scattered => write!(f, "scattered"),
        }
    }
}

/// Analyses the addresses of one function.
pub struct Addresses<'a> {
    source: &'a Function,
    shapes: &'a Shapes,
    levels: Vec<u32>,
}

/// Returns, for each value, the depth of the innermost loop in which it can change. The thread loop
/// has depth 1, and 0 means that the value is invariant.
fn levels(function: &Function, flow: &Flow) -> Vec<u32> {
    let mut levels = vec![0; function.nodes.len()];
    for value in function.values() {
        let node = &function[value];
        levels[value.index()] = match node.op {
            Op::Thread(ThreadOp::Restore(slot)) if matches!(slot.home, Home::Block { .. }) => 0,
            Op::Phi | Op::Thread(_) => 1 + flow.tree.loops.depth(node.block) as u32,
            _ => node.args.iter().map(|arg| levels[arg.index()]).max().unwrap_or(0),
        };
    }
    levels
}

impl<'a> Addresses<'a> {
    pub fn new(source: &'a Function, flow: &Flow, shapes: &'a Shapes) -> Self {
        Self { source, shapes, levels: levels(source, flow) }
    }

    pub(super) fn changes_less_often(&self, value: Value, other: Value) -> bool {
        self.levels[value.index()] < self.levels[other.index()]
    }

    /// Whether the value changes in one of the kernel's own loops, and not just from thread to
    /// thread.
    pub(super) fn changes_in_a_loop(&self, value: Value) -> bool {
        self.levels[value.index()] > 1
    }

    pub fn stride(&self, address: Value) -> Option<i64> {
        let (base, _) = self.decompose(address);
        stride_in(self.shapes, base.ty, &base.terms)
    }

    pub fn row_stride(&self, address: Value, in_row: &Shapes, known: &[bool]) -> Option<i64> {
        self.decompose(address).0.row_stride(in_row, known)
    }

    pub fn pattern(&self, access: Access, address: Value) -> Pattern {
        Pattern::new(access, self.stride(address))
    }

    /// Explains a scattered access for a remark. Returns whether the cause is a stride that is
    /// unknown at compile time, and the instruction to blame.
    pub fn scattering_cause(&self, address: Value) -> (bool, Option<Location>) {
        let source = self.source;
        let (base, _) = self.decompose(address);
        let varying = |values: &mut dyn Iterator<Item = Value>| {
            values.filter(|&it| self.shapes.varies(it)).last()
        };
        let operand = |&value: &Value| {
            varying(&mut source[value].args.iter().copied().filter(|_| source[value].op.is_pure()))
        };
        let start = varying(&mut base.terms.iter().map(|term| term.value));
        let Some(first) = std::iter::successors(start, operand).last() else {
            return (false, None);
        };
        let mut factors = source.operands::<2>(first, Lanewise::Mul).into_iter().flatten();
        let factor = factors.find(|&factor| self.shapes.is_uniform(factor));
        (factor.is_some(), source.origin(factor.unwrap_or(first)))
    }

    /// Whether `extend(a + b)` can be split into `extend(a) + extend(b)` with a gain. That is right
    /// only if the sum cannot overflow, and gains only if one side is uniform.
    fn can_split_extension(&self, value: Value) -> bool {
        let source = self.source;
        let is_uniform = |it: Value| self.shapes.is_uniform(it);
        source.operands(value, Lanewise::Add).is_some_and(|[a, b]| {
            (source.constant(b).is_some() || is_uniform(a) != is_uniform(b))
                && source.is_exact(value)
        })
    }

    fn extended(&self, value: Value, factor: i64) -> Term {
        Term { value, factor, extension: Some(!self.source[value].facts.is_non_negative()) }
    }

    /// Splits an address into its terms and a constant offset.
    pub(super) fn decompose(&self, address: Value) -> (Base, i64) {
        let source = self.source;
        let ty = self.source[address].ty;
        let mut terms = SmallVec::<[Term; 4]>::new();
        let mut constant = 0i64;
        let mut splits = 0;
        let mut work: SmallVec<[_; 8]> = SmallVec::from_slice(&[(address, 1i64, 0)]);
        while let Some((value, factor, depth)) = work.pop() {
            let args = &source[value].args;
            let second = args.get(1).and_then(|&arg| source.constant(arg));
            let mut descend =
                |arg: Value, by: i64| work.push((arg, factor.wrapping_mul(by), depth + 1));
            // A uniform sum is computed once anyway, so only a part that can leave a loop is worth
            // taking out.
            let has_steady_part =
                || args.iter().any(|arg| self.levels[arg.index()] < self.levels[value.index()]);
            let splits_sum = second.is_some()
                || (splits < MAX_SPLITS && (!self.shapes.is_uniform(value) || has_steady_part()));
            match (source[value].op, second) {
                (Op::Const(bits), _) => {
                    constant = constant.wrapping_add(factor.wrapping_mul(bits as i64))
                }
                (Op::Lanewise(op @ (Lanewise::Add | Lanewise::Sub)), _)
                    if depth < MAX_DEPTH && splits_sum =>
                {
                    splits += u32::from(second.is_none());
                    descend(args[0], 1);
                    descend(args[1], if op == Lanewise::Add { 1 } else { -1 });
                }
                (Op::Lanewise(Lanewise::Shl), Some(amount)) if depth < MAX_DEPTH => {
                    descend(args[0], 1 << amount)
                }
                (Op::Lanewise(Lanewise::Mul), Some(by)) if depth < MAX_DEPTH => {
                    descend(args[0], by as i64)
                }
                (Op::Lanewise(Lanewise::Low | Lanewise::Extend { .. }), _) if ty == Ty::I32 => {
                    descend(args[0], 1)
                }
                (Op::Lanewise(Lanewise::Extend { signed }), _)
                    if (signed || source[args[0]].facts.is_non_negative())
                        && self.can_split_extension(args[0]) =>
                {
                    let mut inner = args[0];
                    while self.can_split_extension(inner)
                        && (splits < MAX_SPLITS
                            || source.with_constant(inner, Lanewise::Add).is_some())
                    {
                        let mut operands = [source[inner].args[0], source[inner].args[1]];
                        operands.sort_by_key(|&it| {
                            (self.shapes.is_uniform(it), source.constant(it).is_some())
                        });
                        match source.constant(operands[1]) {
                            Some(bits) => {
                                constant =
                                    constant.wrapping_add(factor.wrapping_mul(Ty::I32.signed(bits)))
                            }
                            None => {
                                splits += 1;
                                terms.push(self.extended(operands[1], factor));
                            }
                        }
                        inner = operands[0];
                    }
                    terms.push(self.extended(inner, factor));
                }
                (Op::Lanewise(Lanewise::Extend { signed }), _) if self.shapes.varies(value) => {
                    terms.push(Term { value: args[0], factor, extension: Some(signed) });
                }
                _ => terms.push(Term { value, factor: ty.signed(factor as u64), extension: None }),
            }
        }
        terms.sort_by_key(|term| (self.levels[term.value.index()], term.value, term.factor));
        (Base { ty, terms }, ty.signed(constant as u64))
    }
}

impl Vectoriser<'_> {
    /// Emits `start` plus the terms. `part` chooses between the first lane and all lanes of each.
    pub(super) fn sum<'t>(
        &mut self,
        start: Value,
        terms: impl IntoIterator<Item = &'t Term>,
        part: impl Fn(&mut Self, Value) -> Value,
    ) -> Value {
        terms.into_iter().fold(start, |sum, term| {
            let value = part(self, term.value);
            let value = self.b.resize(value, self.b[start].ty, term.extension == Some(true));
            let scaled = self.b.mul(value, term.factor);
            self.b.add(sum, scaled)
        })
    }

    /// Emits `start + base` for every lane. The affine terms are summed as scalars.
    pub(super) fn all_lanes(&mut self, start: Value, base: &Base) -> Value {
        let (affine, others): (Vec<&Term>, Vec<&Term>) = base
            .terms
            .iter()
            .partition(|term| term.extension.is_none() && !self.shapes.varies(term.value));
        let stride = stride_in(self.shapes, base.ty, affine.iter().copied()).unwrap_or(0);
        let first = self.sum(start, affine, |this, value| this.kept(value));
        let zero = self.b.int(base.ty, 0);
        let varying = self.sum(zero, others, Self::lanes);
        let varying = self.spread(varying, stride);
        self.b.add(varying, first)
    }

    /// Describes an address to the host, which computes it for each lane on the slow path.
    pub(super) fn target(&mut self, access: Access, base: &Base) -> Target {
        let mut terms = Vec::new();
        for term in &base.terms {
            let signed = term.extension == Some(true);
            terms.push(AddressTerm {
                value: self.source_argument(term.value),
                factor: term.factor,
                signed,
            });
        }
        Target { access, ty: base.ty, terms }
    }

    /// Guesses the state space that an access reaches. A wrong guess for a generic address only
    /// costs time, since it fails the bounds test and the host then resolves the address.
    pub(super) fn likely_space(&self, access: Access, address: Value) -> Space {
        const MAX_VISITS: usize = 24;
        if access.space != Space::Generic {
            return access.space;
        }
        let mut seen: SmallVec<[Value; MAX_VISITS]> = SmallVec::from_slice(&[address]);
        let mut next = 0;
        while let Some(&value) = seen.get(next).filter(|_| next < MAX_VISITS) {
            match self.source[value].op {
                Op::Const(bits) if Space::resolve(bits).0 != Space::Global => {
                    return Space::resolve(bits).0;
                }
                Op::Phi | Op::Lanewise(Lanewise::Add | Lanewise::Select) => {
                    seen.extend_from_slice(&self.source[value].args)
                }
                _ => {}
            }
            next += 1;
        }
        Space::Global
    }
}
