//! The bytes that each lane of an access touches.
//!
//! Sums are taken modulo 2^32, which makes extension and wrap-around irrelevant. That is sound for
//! a proof that two accesses are apart, since addresses that differ in their low bits differ.

use ptxrun_analysis::uniformity::Shape;
use ptxrun_machine::{WARP_SIZE, lanes_of};
use smallvec::{SmallVec, smallvec};

use crate::ir::{Function, Lanewise, Op, Value};
use crate::plan::{Shapes, ThreadTables};

/// The most nodes that are visited for one address.
const MAX_STEPS: usize = 64;

/// An address as a sum of unknown terms that the lanes of a warp share, and a known offset for each
/// thread.
pub struct Footprint {
    terms: SmallVec<[Term; 4]>,
    offsets: Vec<u32>,
    bytes: u32,
}

#[derive(Clone, Copy)]
struct Term {
    value: Value,
    factor: u32,
    /// The base-two logarithm of a number that divides the value.
    alignment: u32,
}

impl Footprint {
    /// Returns `None` if the lanes may lie anywhere.
    pub fn new(
        function: &Function,
        shapes: &Shapes,
        tables: &ThreadTables,
        threads: usize,
        address: Value,
        bytes: u8,
    ) -> Option<Self> {
        let mut footprint =
            Self { terms: SmallVec::new(), offsets: vec![0; threads], bytes: bytes.into() };
        let mut work: SmallVec<[_; 8]> = smallvec![(address, 1u32)];
        for _ in 0..MAX_STEPS {
            let Some((value, factor)) = work.pop() else { return Some(footprint) };
            if let Some(table) = tables.of(value) {
                footprint.shift(|thread| factor.wrapping_mul(table[thread] as u32));
                continue;
            }
            let args = &function[value].args;
            let mut descend =
                |at: usize, by: u64| work.push((args[at], factor.wrapping_mul(by as u32)));
            match (function[value].op, args.get(1).and_then(|&arg| function.constant(arg))) {
                (Op::Lanewise(op @ (Lanewise::Add | Lanewise::Sub)), _) => {
                    descend(0, 1);
                    descend(1, if op == Lanewise::Add { 1 } else { u64::MAX });
                }
                (Op::Lanewise(Lanewise::Mul), Some(by)) => descend(0, by),
                (Op::Lanewise(Lanewise::Shl), Some(amount)) => {
                    descend(0, 1 << (amount as u32 % function[value].ty.bits()))
                }
                (Op::Lanewise(Lanewise::Extend { .. } | Lanewise::Low), _) => descend(0, 1),
                _ => {
                    let Shape::Affine { stride, alignment } = shapes.of(value) else { return None };
                    let step = factor.wrapping_mul(stride as u32);
                    footprint.shift(|thread| step.wrapping_mul((thread % WARP_SIZE) as u32));
                    match footprint.terms.iter_mut().find(|term| term.value == value) {
                        Some(term) => term.factor = term.factor.wrapping_add(factor),
                        None => footprint.terms.push(Term { value, factor, alignment }),
                    }
                }
            }
        }
        None
    }

    fn shift(&mut self, by: impl Fn(usize) -> u32) {
        for (thread, offset) in self.offsets.iter_mut().enumerate() {
            *offset = offset.wrapping_add(by(thread));
        }
    }

    /// Returns a mask of the low bits in which the offsets alone decide the distance between two
    /// addresses. A value that `is_steady` is the same number in both, so it may cancel.
    fn known_bits(&self, other: &Self, is_steady: impl Fn(Value) -> bool) -> u32 {
        let factor_in = |footprint: &Self, value: Value| {
            footprint.terms.iter().find(|term| term.value == value).map_or(0, |term| term.factor)
        };
        let unmoved_bits = |term: &Term| {
            let factor = match is_steady(term.value) {
                true => factor_in(self, term.value).wrapping_sub(factor_in(other, term.value)),
                false => term.factor,
            };
            factor.trailing_zeros().saturating_add(term.alignment)
        };
        let bits =
            self.terms.iter().chain(&other.terms).map(unmoved_bits).fold(u32::BITS, u32::min);
        u32::MAX.checked_shr(u32::BITS - bits).unwrap_or(0)
    }

    /// Whether one lane's access may overlap another lane's `other` access. For each of the two,
    /// `lanes` has a mask for each warp.
    pub fn meets(
        &self,
        other: &Self,
        lanes: [&[u32]; 2],
        is_steady: impl Fn(Value) -> bool,
    ) -> bool {
        let known = self.known_bits(other, is_steady);
        let overlap = |a: u32, b: u32| {
            a.wrapping_sub(b).wrapping_add(self.bytes - 1) & known < self.bytes + other.bytes - 1
        };
        let warps = self.offsets.chunks(WARP_SIZE).zip(other.offsets.chunks(WARP_SIZE));
        warps.enumerate().any(|(warp, (own, others))| {
            lanes_of(lanes[0][warp]).any(|lane| {
                let hits = (0..)
                    .zip(others)
                    .fold(0u32, |hits, (at, &b)| hits | u32::from(overlap(own[lane], b)) << at);
                hits & lanes[1][warp] & !(1 << lane) != 0
            })
        })
    }
}
