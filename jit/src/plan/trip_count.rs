//! Bounds the trip count of a loop, from the ranges of the values that its exit tests compare.

use super::inductions::Induction;
use super::simple_loop::SimpleLoop;
use crate::copy::Copier;
use crate::ir::{Facts, Lanewise, Op, Value};

/// A limit beyond this proves nothing about an address.
const MAX_ITERATIONS: i128 = 1 << 28;

/// Returns the highest number that an iteration can have, counting from 0. The code before the loop
/// must have been copied, since its ranges are read from the copy.
pub fn last_iteration(
    copier: &mut Copier,
    simple: &SimpleLoop,
    inductions: &[Induction],
) -> Option<u32> {
    let sides =
        simple.tests.iter().flat_map(|&(test, holds)| [0, 1].map(|side| (test, holds, side)));
    let limits = sides
        .filter_map(|(test, holds, side)| passes(copier, simple, inductions, test, holds, side));
    limits.min().filter(|&last| last < MAX_ITERATIONS).map(|last| last.max(0) as u32)
}

/// Returns the most iterations in which `test` can equal `holds`, if an induction variable is on
/// this side of the comparison.
fn passes(
    copier: &mut Copier,
    simple: &SimpleLoop,
    inductions: &[Induction],
    test: Value,
    holds: bool,
    side: usize,
) -> Option<i128> {
    let source = copier.source;
    let Op::Lanewise(op @ (Lanewise::Less { .. } | Lanewise::Equal)) = source[test].op else {
        return None;
    };
    let moving = source[test].args[side];
    let limit = source[test].args[1 - side];
    let ty = source[moving].ty;
    let (phi, offset) = source.with_constant(moving, Lanewise::Add).unwrap_or((moving, 0));
    let induction = inductions.iter().find(|it| it.phi == phi)?;
    let step = i128::from(induction.step.filter(|&step| step != 0)?);
    let start = copier.read(induction.start);
    let first = copier.builder.add(start, offset as i64);
    let first = copier.builder[first].facts;
    let limit = facts_before(copier, simple, limit)?;

    let Lanewise::Less { signed } = op else {
        let distance = i128::from(ty.signed(limit.min.wrapping_sub(first.min)));
        let meets = first.min == first.max && limit.min == limit.max && distance % step == 0;
        return (meets && !holds && distance / step >= 0).then_some(distance / step);
    };
    let [first_min, first_max] = first.bounds(signed);
    let [limit_min, limit_max] = limit.bounds(signed);
    let [min, max] = Facts::unknown(ty).bounds(signed);
    let strict = i128::from(holds);
    // The last value that passes must not wrap with the next step.
    match ((side == 0) == holds, step > 0) {
        (true, true) => {
            (limit_max - strict + step <= max).then_some(limit_max - strict - first_min)
        }
        (false, false) => {
            (limit_min + strict + step >= min).then_some(first_max - limit_min - strict)
        }
        _ => None,
    }
    .map(|distance| distance.div_euclid(step.abs()) + 1)
}

/// Returns the range of a value that is computed before the loop.
fn facts_before(copier: &mut Copier, simple: &SimpleLoop, value: Value) -> Option<Facts> {
    let source = copier.source;
    if source.constant(value).is_some() {
        return Some(source[value].facts);
    }
    let copy = (source[value].block < simple.header).then(|| copier.read(value))?;
    Some(copier.builder[copy].facts)
}
