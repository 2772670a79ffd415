//! Algebraic identities, applied as each node is built.

use super::Lanewise::{self, *};
use super::{Args, Builder, Facts, Op, Ty, Value, fold};

/// Puts `args` in canonical order, and returns a simpler value that is the same, if there is one.
pub fn simplify(b: &mut Builder, op: Lanewise, ty: Ty, args: &mut Args) -> Option<Value> {
    let constants: Option<smallvec::SmallVec<[u64; 3]>> =
        args.iter().map(|&arg| b.constant(arg)).collect();
    if let Some(bits) = constants.and_then(|constants| fold(op, b[args[0]].ty, ty, &constants)) {
        return Some(b.bits(ty, bits));
    }
    let facts = Facts::of(b, Op::Lanewise(op), ty, args);
    if facts.min == facts.max {
        return Some(b.bits(ty, facts.min));
    }
    let commutes =
        matches!(op, Add | Mul | MulHigh { .. } | Min { .. } | Max { .. } | And | Or | Xor | Equal);
    let rank = |value: Value| (b.constant(value).is_some(), value);
    if commutes && rank(args[0]) > rank(args[1]) {
        args.swap(0, 1);
    }
    match args[..] {
        [x] => unary(b, op, x),
        [x, y] => {
            b.constant(y).and_then(|c| with_constant(b, op, x, c)).or_else(|| binary(b, op, x, y))
        }
        [condition, yes, no] if op == Select => select(b, condition, yes, no),
        _ => None,
    }
}

fn unary(b: &mut Builder, op: Lanewise, x: Value) -> Option<Value> {
    let Op::Lanewise(inner) = b[x].op else { return by_facts(b, op, x) };
    let args = b[x].args.clone();
    match (op, inner) {
        (Low, Extend { .. } | Join) => Some(args[0]),
        (High, Join) => Some(args[1]),
        (Low, Shr { signed }) => {
            let amount = b.constant(args[1]).filter(|amount| (32..64).contains(amount))?;
            let high = b.lanewise(High, &args[..1]);
            let rest = b.bits(Ty::I32, amount - 32);
            Some(b.lanewise(Shr { signed }, &[high, rest]))
        }
        (High, Mul) => [false, true].into_iter().find_map(|signed| {
            let factors = [narrow_factor(b, args[0], signed)?, narrow_factor(b, args[1], signed)?];
            Some(b.lanewise(MulHigh { signed }, &factors))
        }),
        _ => by_facts(b, op, x),
    }
}

/// The `I32` that a factor extends.
fn narrow_factor(b: &mut Builder, factor: Value, signed: bool) -> Option<Value> {
    match b.constant(factor) {
        Some(c) => (fold(Extend { signed }, Ty::I32, Ty::I64, &[c & Ty::I32.mask()]) == Some(c))
            .then(|| b.bits(Ty::I32, c)),
        None => b.operands(factor, Extend { signed }).map(|[narrow]| narrow),
    }
}

fn by_facts(b: &mut Builder, op: Lanewise, x: Value) -> Option<Value> {
    match op {
        Extend { signed: true } if b[x].facts.is_non_negative() => {
            Some(b.resize(x, Ty::I64, false))
        }
        Bounded { max, step: 1 } if b[x].facts.max <= max.into() => Some(x),
        _ => None,
    }
}

fn with_constant(b: &mut Builder, op: Lanewise, x: Value, c: u64) -> Option<Value> {
    let ty = b[x].ty;
    let facts = b[x].facts;
    let log = i64::from(c.trailing_zeros());
    Some(match op {
        Add | Or | Xor | Shl | Shr { .. } | RotateLeft if c == 0 => x,
        Mul | Div { .. } if c == 1 => x,
        And if facts.bits & !c == 0 => x,
        Or if c == ty.mask() => b.bits(ty, c),
        Sub => b.add(x, (c as i64).wrapping_neg()),
        Mul if c.is_power_of_two() => b.shl(x, log),
        // The shift comes first, so that the quotient of an aligned index is seen to be uniform.
        Div { signed: false } if c != 0 && log > 0 => {
            let operands = [b.shr(x, log), b.bits(ty, c >> log)];
            b.lanewise(op, &operands)
        }
        Shl | Shr { .. } | RotateLeft if c >= ty.bits().into() => {
            let amount = b.bits(Ty::I32, c % u64::from(ty.bits()));
            b.lanewise(op, &[x, amount])
        }
        Equal if c < facts.min || c > facts.max || c & !facts.bits != 0 => b.bits(Ty::Bool, 0),
        Equal if !(facts.low..=facts.high).contains(&ty.signed(c)) => b.bits(Ty::Bool, 0),
        Equal if ty == Ty::Bool => b.xor(x, (c ^ 1) as i64),
        Equal => {
            // This matches a predicate that was turned into a number and back.
            let [condition, yes, no] = b.operands(x, Select)?;
            let [yes, no] = [b.constant(yes)?, b.constant(no)?]
                .map(|option| b.bits(Ty::Bool, (option == c).into()));
            b.select(condition, yes, no)
        }
        Add | Mul | And | Or | Xor => {
            let (inner, first) = b.with_constant(x, op)?;
            let both = b.bits(ty, fold(op, ty, ty, &[first, c])?);
            b.lanewise(op, &[inner, both])
        }
        Shl | Shr { signed: false } => {
            let (inner, first) =
                b.with_constant(x, op).filter(|&(_, first)| first + c < ty.bits().into())?;
            let both = b.bits(Ty::I32, first + c);
            b.lanewise(op, &[inner, both])
        }
        _ => return None,
    })
}

fn binary(b: &mut Builder, op: Lanewise, x: Value, y: Value) -> Option<Value> {
    let ty = b[x].ty;
    let x_facts = b[x].facts;
    let y_facts = b[y].facts;
    let non_negative = x_facts.is_non_negative() && y_facts.is_non_negative();
    let opposite = b.complement(x) == Some(y) || b.complement(y) == Some(x);
    Some(match op {
        And | Or | Min { .. } | Max { .. } if x == y => x,
        Sub | Xor if x == y => b.bits(ty, 0),
        Sub => {
            let [first, second] = b.operands(x, Add)?;
            (first == y).then_some(second).or((second == y).then_some(first))?
        }
        Equal | Less { .. } if x == y => b.bits(Ty::Bool, (op == Equal).into()),
        And if opposite => b.bits(ty, 0),
        Or if opposite => b.int(ty, -1),
        // A complement is moved outwards, where a test or a choice takes it in for free.
        And | Or if ty == Ty::Bool && b[x].vector && b[y].vector => {
            let complements = [x, y].iter().filter(|&&it| b.complement(it).is_some()).count();
            (complements >= if op == And { 2 } else { 1 }).then_some(())?;
            let opposites = [b.not(x), b.not(y)];
            let dual = b.lanewise(if op == And { Or } else { And }, &opposites);
            b.not(dual)
        }
        // An `or` of disjoint bits becomes a sum, which keeps its stride and folds into addresses.
        Or if ty != Ty::Bool && x_facts.bits & y_facts.bits == 0 => b.add(x, y),
        Shr { signed: true } if x_facts.is_non_negative() => b.shr(x, y),
        Div { signed: true } if non_negative => b.lanewise(Div { signed: false }, &[x, y]),
        Min { signed } if at_most(x_facts, y_facts, signed) => x,
        Min { signed } if at_most(y_facts, x_facts, signed) => y,
        Max { signed } if at_most(x_facts, y_facts, signed) => y,
        Max { signed } if at_most(y_facts, x_facts, signed) => x,
        Less { signed } if x_facts.bounds(signed)[1] < y_facts.bounds(signed)[0] => {
            b.bits(Ty::Bool, 1)
        }
        Less { signed } if at_most(y_facts, x_facts, signed) => b.bits(Ty::Bool, 0),
        // x86 vectors compare only as signed numbers.
        Less { signed: false } if non_negative => b.less(x, y),
        // `tid > 31` is seen to be uniform in a warp only as `!(tid < 32)`.
        Less { signed } => {
            let bound = b.constant(x).filter(|&c| c != ty.mask() >> u32::from(signed))?;
            let bound = b.bits(ty, bound.wrapping_add(1));
            let below = b.lanewise(op, &[y, bound]);
            b.not(below)
        }
        Join if y_facts.max == 0 => b.resize(x, Ty::I64, false),
        Join => b.operands::<1>(x, Low).filter(|&whole| b.operands(y, High) == Some(whole))?[0],
        _ => return None,
    })
}

fn at_most(a: Facts, b: Facts, signed: bool) -> bool {
    a.bounds(signed)[1] <= b.bounds(signed)[0]
}

fn select(b: &mut Builder, condition: Value, yes: Value, no: Value) -> Option<Value> {
    if let Some(opposite) = b.complement(condition) {
        return Some(b.select(opposite, no, yes));
    }
    Some(match (b.constant(condition), b[yes].ty, b.constant(yes), b.constant(no)) {
        (Some(0), ..) => no,
        (constant, ..) if constant.is_some() || yes == no => yes,
        (_, Ty::Bool, Some(1), _) => b.or(condition, no),
        (_, Ty::Bool, _, Some(0)) => b.and(condition, yes),
        (_, Ty::Bool, Some(0), _) => {
            let otherwise = b.not(condition);
            b.and(otherwise, no)
        }
        _ => return None,
    })
}
