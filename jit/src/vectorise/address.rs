//! Takes an address apart into a sum, which shows how its lanes lie and what it shares with its neighbours.

use std::fmt;

use ptxrun_machine::space::Space;
use smallvec::SmallVec;

use super::Vectoriser;
use super::rows::MAX_ROW_STRIDE;
use crate::abi::{AddressTerm, Target};
use crate::ir::{Access, Function, Home, Lanewise, Location, Op, ThreadOp, Ty, Value};
use crate::plan::{Flow, Shapes};

const MAX_DEPTH: u32 = 12;
/// Each term takes a row of the mailbox.
const MAX_SPLITS: u32 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub value: Value,
    pub factor: i64,
    /// The value is 32 bits wide in a sum of 64, and is extended, as signed or not, lane by lane.
    pub extension: Option<bool>,
}

/// An address without its constant part.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Base {
    pub ty: Ty,
    /// Those that change least often come first, so that their sum leaves the loops.
    pub terms: SmallVec<[Term; 4]>,
}

impl Base {
    /// The distance between the lanes of a row, if it is short and each term is `known` at the row's start.
    pub fn row_stride(&self, in_row: &Shapes, known: &[bool]) -> Option<i64> {
        let all_known = self.terms.iter().all(|term| known[term.value.index()]);
        stride_in(in_row, self.ty, &self.terms)
            .filter(|stride| all_known && (0..=MAX_ROW_STRIDE).contains(stride))
    }
}

/// The distance between lanes, provided that no extended term wraps between them.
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

/// How the lanes of an access lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Uniform,
    Contiguous,
    /// This many bytes apart.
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

pub struct Addresses<'a> {
    source: &'a Function,
    shapes: &'a Shapes,
    levels: Vec<u32>,
}

/// For each value, how deep in the loops it can change: 0 if never, 1 with the thread.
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

    /// Besides that over the threads.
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

    /// The instruction whose result keeps an address from being affine, and whether it is a uniform factor.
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

    /// Whether a value that is extended is a sum whose uniform part can be extended by itself.
    fn opens(&self, value: Value) -> bool {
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
            // A uniform sum is computed once anyway, so only a part that can leave a loop is worth taking out.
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
                        && self.opens(args[0]) =>
                {
                    let mut inner = args[0];
                    while self.opens(inner)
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
    /// `start` plus the terms, each taken by `part`: its first lane or all its lanes.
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

    /// Every lane of `start + base`.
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

    /// Posts what the host needs to compute each lane's address.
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

    /// The space that an access most likely reaches. The bounds test holds a generic one to this guess.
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
