//! Value ranges and known bits. They hold in every lane, even idle ones, and must be sound, since
//! bounds tests are dropped on the strength of them.

use super::{Function, Lanewise, Op, ThreadOp, Ty, Value, VectorOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    pub min: u64,
    pub max: u64,
    /// The bits that may be set.
    pub bits: u64,
    /// The least value as a signed number. `high` is the greatest.
    pub low: i64,
    pub high: i64,
}

/// What is known of a value as an unsigned number.
#[derive(Clone, Copy)]
struct Unsigned {
    min: u64,
    max: u64,
    bits: u64,
}

impl Unsigned {
    fn up_to(max: u64) -> Self {
        Self::new(0, max, u64::MAX)
    }

    fn new(min: u64, max: u64, bits: u64) -> Self {
        let bits = bits & u64::MAX.checked_shr(max.leading_zeros()).unwrap_or(0);
        Self { min, max: max.min(bits), bits }
    }

    /// Combines the unsigned and the signed range, each of which may narrow the other.
    fn with_signed(mut self, ty: Ty, signed: Option<[i64; 2]>) -> Facts {
        let largest = (ty.mask() >> 1) as i64;
        let [mut low, mut high] = signed.unwrap_or([!largest, largest]);
        if (ty.signed(self.min) < 0) == (ty.signed(self.max) < 0) {
            low = low.max(ty.signed(self.min));
            high = high.min(ty.signed(self.max));
        }
        if (low < 0) == (high < 0) {
            let [min, max] = [low, high].map(|bound| bound as u64 & ty.mask());
            self = Self::new(self.min.max(min), self.max.min(max), self.bits);
        }
        Facts { min: self.min, max: self.max, bits: self.bits, low, high }
    }
}

impl Facts {
    pub fn unknown(ty: Ty) -> Self {
        Unsigned::up_to(ty.mask()).with_signed(ty, None)
    }

    /// The base-two logarithm of a number that divides the value.
    pub fn alignment(self) -> u32 {
        self.bits.trailing_zeros()
    }

    pub fn is_non_negative(self) -> bool {
        self.low >= 0
    }

    pub fn bounds(self, signed: bool) -> [i128; 2] {
        if signed {
            [self.low, self.high].map(i128::from)
        } else {
            [self.min, self.max].map(i128::from)
        }
    }

    pub(super) fn of(function: &Function, op: Op, ty: Ty, args: &[Value]) -> Self {
        let unsigned = match op {
            Op::Const(bits) => {
                return Self {
                    min: bits,
                    max: bits,
                    bits,
                    low: ty.signed(bits),
                    high: ty.signed(bits),
                };
            }
            Op::Thread(ThreadOp::Index { first, last }) => {
                Unsigned::new(first.into(), last.into(), u64::MAX)
            }
            Op::Thread(ThreadOp::Load(access, _)) => {
                Unsigned::up_to(u64::MAX >> (64 - 8 * access.element_bytes))
            }
            Op::Vector(VectorOp::Splat) => return function[args[0]].facts,
            Op::Lanewise(op) => {
                let unsigned =
                    unsigned(function, op, ty, args).unwrap_or(Unsigned::up_to(ty.mask()));
                return unsigned.with_signed(ty, signed(function, op, ty, args));
            }
            _ => Unsigned::up_to(ty.mask()),
        };
        unsigned.with_signed(ty, None)
    }
}

fn unsigned(function: &Function, op: Lanewise, ty: Ty, args: &[Value]) -> Option<Unsigned> {
    use Lanewise::*;
    let a = function[args[0]].facts;
    let b = function[*args.last()?].facts;
    let amount = || function.constant(args[1]).map(|amount| amount as u32 % ty.bits());
    let multiples = |alignment: u32| u64::MAX.checked_shl(alignment).unwrap_or(0);
    // The true bounds, before wrapping, survive if both wrap the same number of times.
    let wrapping = |min: i128, max: i128, bits: u64| match min >> ty.bits() == max >> ty.bits() {
        true => Unsigned::new(min as u64 & ty.mask(), max as u64 & ty.mask(), bits),
        false => Unsigned::new(0, ty.mask(), bits),
    };
    let [a_min, a_max, b_min, b_max] = [a.min, a.max, b.min, b.max].map(i128::from);
    let common_alignment = a.alignment().min(b.alignment());
    let same = Unsigned::new(a.min, a.max, a.bits);
    Some(match op {
        Add if a.bits & b.bits == 0 => Unsigned::new(a.min + b.min, a.max + b.max, a.bits | b.bits),
        Add => wrapping(a_min + b_min, a_max + b_max, multiples(common_alignment)),
        Sub => match remainder_bound(function, args[0], args[1]) {
            Some(max) => Unsigned::up_to(max.min(a.max)),
            None => wrapping(a_min - b_max, a_max - b_min, multiples(common_alignment)),
        },
        Mul => {
            let bits = multiples(a.alignment() + b.alignment());
            match a.max.checked_mul(b.max).filter(|&max| max <= ty.mask()) {
                Some(max) => Unsigned::new(a.min * b.min, max, bits),
                None => Unsigned::new(0, ty.mask(), bits),
            }
        }
        Shl => wrapping(a_min << amount()?, a_max << amount()?, a.bits << amount()?),
        Shr { signed } if !signed || a.is_non_negative() => match amount() {
            Some(amount) => Unsigned::new(a.min >> amount, a.max >> amount, a.bits >> amount),
            None => Unsigned::up_to(a.max),
        },
        And => Unsigned::new(0, a.max.min(b.max), a.bits & b.bits),
        Or | Xor => Unsigned::new(0, ty.mask(), a.bits | b.bits),
        Div { signed: false } if b.min == 0 => Unsigned::up_to(a.max),
        Div { signed: false } => Unsigned::new(a.min / b.max, a.max / b.min, u64::MAX),
        Min { signed: false } => Unsigned::new(a.min.min(b.min), a.max.min(b.max), a.bits | b.bits),
        Max { signed: false } => Unsigned::new(a.min.max(b.min), a.max.max(b.max), a.bits | b.bits),
        Min { .. } | Max { .. } => {
            Unsigned::new(a.min.min(b.min), a.max.max(b.max), a.bits | b.bits)
        }
        Select => {
            let a = function[args[1]].facts;
            Unsigned::new(a.min.min(b.min), a.max.max(b.max), a.bits | b.bits)
        }
        Extend { signed } if !signed || a.is_non_negative() => same,
        Extend { .. } => Unsigned::new(0, u64::MAX, multiples(a.alignment())),
        Low => wrapping(a_min, a_max, a.bits),
        High => Unsigned::new(a.min >> 32, a.max >> 32, a.bits >> 32),
        // Idle lanes of a phi or of a restored row hold anything.
        Bounded { step: 1, .. } if !is_always_computed(function, args[0]) => same,
        Bounded { max, step } => {
            Unsigned::new(0, a.max.min(max.into()), a.bits & multiples(step.ilog2()))
        }
        CountOnes | LeadingZeros | TrailingZeros => Unsigned::up_to(ty.bits().into()),
        _ => return None,
    })
}

/// Returns the signed range of a result, or `None` if the operation may overflow.
fn signed(function: &Function, op: Lanewise, ty: Ty, args: &[Value]) -> Option<[i64; 2]> {
    use Lanewise::*;
    let bounds = |arg: Value| function[arg].facts.bounds(true);
    let [a_low, a_high] = bounds(args[0]);
    let [b_low, b_high] = bounds(*args.last()?);
    let amount = || function.constant(args[1]).map(|amount| amount as u32 % ty.bits());
    let [low, high] = match op {
        Add => [a_low + b_low, a_high + b_high],
        Sub => [a_low - b_high, a_high - b_low],
        Mul => {
            let corners = [a_low * b_low, a_low * b_high, a_high * b_low, a_high * b_high];
            [corners.into_iter().min()?, corners.into_iter().max()?]
        }
        Shl => [a_low << amount()?, a_high << amount()?],
        Shr { signed: true } => [a_low >> amount()?, a_high >> amount()?],
        Xor if b_low == -1 && b_high == -1 => [!a_high, !a_low],
        Min { signed: true } => [a_low.min(b_low), a_high.min(b_high)],
        Max { signed: true } => [a_low.max(b_low), a_high.max(b_high)],
        Select => [bounds(args[1])[0].min(b_low), bounds(args[1])[1].max(b_high)],
        Extend { signed: true } | Low => [a_low, a_high],
        _ => return None,
    };
    let largest = i128::from(ty.mask() >> 1);
    (!largest <= low && high <= largest).then_some([low as i64, high as i64])
}

/// The largest `x - multiple`, if that is `x - x / divisor * divisor` with a constant divisor.
fn remainder_bound(function: &Function, x: Value, multiple: Value) -> Option<u64> {
    let (mut quotient, divisor) =
        function.with_constant(multiple, Lanewise::Mul).or_else(|| {
            function
                .with_constant(multiple, Lanewise::Shl)
                .map(|(inner, amount)| (inner, 1 << (amount % 64)))
        })?;
    let mut divided_by = 1u64;
    while quotient != x {
        let shifted = function.with_constant(quotient, Lanewise::Shr { signed: false });
        let (inner, by) = (function.with_constant(quotient, Lanewise::Div { signed: false }))
            .or(shifted.map(|(inner, amount)| (inner, 1 << (amount % 64))))?;
        quotient = inner;
        divided_by = divided_by.checked_mul(by).filter(|&all| all <= divisor)?;
    }
    (divided_by == divisor).then(|| divisor.checked_sub(1))?
}

/// Whether a value is arithmetic on the thread's index alone. Only a coordinate's short formula is
/// tested.
fn is_always_computed(function: &Function, value: Value) -> bool {
    match function[value].op {
        Op::Const(_) | Op::Thread(ThreadOp::Index { .. }) => true,
        Op::Lanewise(_) => {
            function[value].args.iter().all(|&arg| is_always_computed(function, arg))
        }
        _ => false,
    }
}

impl Function {
    /// Computes all facts again, after operands have been replaced in place.
    pub fn refresh_facts(&mut self) {
        for value in self.values().collect::<Vec<_>>() {
            self.nodes[value.index()].facts =
                Facts::of(self, self[value].op, self[value].ty, &self[value].args);
        }
    }

    /// Whether an operation is known not to overflow, as signed numbers.
    pub fn is_exact(&self, value: Value) -> bool {
        let node = &self[value];
        matches!(node.op, Op::Lanewise(op) if signed(self, op, node.ty, &node.args).is_some())
    }
}
