//! The kinds of operand, the values that each is tested with, and when two results agree.

use ptx_parser::Type;

use super::{EDGES, THREADS};
use crate::seeds::Dice;

/// What a register holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Kind {
    Pred,
    B8,
    B16,
    B32,
    B64,
    F16,
    Bf16,
    F32,
    F64,
    F16x2,
    Bf16x2,
    F32x2,
    /// A shift amount, or the position or length of a bit field.
    Count,
    /// A number below 32.
    Lane,
    /// An `f32` for which the specification bounds the error of `sin.approx` and `cos.approx`.
    Angle,
}

impl Kind {
    pub fn of(ty: Type) -> Self {
        match (ty, ty.bits()) {
            (Type::Pred, _) => Self::Pred,
            (Type::F16, _) => Self::F16,
            (Type::Bf16, _) => Self::Bf16,
            (Type::F32, _) => Self::F32,
            (Type::F64, _) => Self::F64,
            (Type::F16x2, _) => Self::F16x2,
            (Type::Bf16x2, _) => Self::Bf16x2,
            (Type::F32x2, _) => Self::F32x2,
            (_, 8) => Self::B8,
            (_, 16) => Self::B16,
            (_, 32) => Self::B32,
            _ => Self::B64,
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Pred => 1,
            Self::B8 => 8,
            Self::B16 | Self::F16 | Self::Bf16 => 16,
            Self::B64 | Self::F64 | Self::F32x2 => 64,
            _ => 32,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::B16 | Self::B32 | Self::B64)
    }

    pub fn has_literals(self) -> bool {
        self.is_integer()
            || matches!(self, Self::F32 | Self::F64 | Self::Count | Self::Lane | Self::Angle)
    }

    fn element(self) -> Self {
        match self {
            Self::F16x2 => Self::F16,
            Self::Bf16x2 => Self::Bf16,
            Self::F32x2 => Self::F32,
            scalar => scalar,
        }
    }

    /// The results of an approximate instruction agree within its bounds. So do two `f64` NaNs,
    /// since it is left open whose payload a result keeps.
    pub fn agrees(self, mnemonic: &str, x: u64, y: u64) -> bool {
        let is_approximate = mnemonic.contains("approx") || mnemonic.contains("full");
        let (a, b, smallest) = match self {
            _ if x == y => return true,
            Self::F16x2 | Self::Bf16x2 | Self::F32x2 => {
                let bits = self.bits() / 2;
                let element = self.element();
                let half = |pair: u64, at: u32| pair >> (at * bits) & ((1 << bits) - 1);
                return (0..2).all(|at| element.agrees(mnemonic, half(x, at), half(y, at)));
            }
            Self::F16 | Self::Bf16 => return is_approximate && x.abs_diff(y) == 1,
            Self::F32 => {
                let number = |bits| f64::from(f32::from_bits(bits as u32));
                (number(x), number(y), f64::from(f32::MIN_POSITIVE))
            }
            Self::F64 => (f64::from_bits(x), f64::from_bits(y), f64::MIN_POSITIVE),
            _ => return false,
        };
        if a.is_nan() || !is_approximate {
            return self == Self::F64 && a.is_nan() && b.is_nan();
        }
        // Twice the specification's bounds, as the engines may err in opposite directions.
        let (relative, absolute) = match mnemonic.split('.').next().unwrap() {
            "sin" | "cos" => (0.0, 2f64.powi(-19)),
            "lg2" => (2f64.powi(-21), 2f64.powi(-21)),
            "tanh" => (2f64.powi(-10), smallest),
            _ if mnemonic.ends_with("f64") => (2f64.powi(-19), smallest),
            _ => (2f64.powi(-21), smallest * 2f64.powi(-21)),
        };
        a.is_finite() && (a - b).abs() <= relative * a.abs() + absolute
    }
}

fn edges(kind: Kind) -> Vec<u64> {
    let mask = u64::MAX >> (64 - kind.bits());
    let sign = mask / 2 + 1;
    let both_signs = |bits: [u64; 16]| bits.into_iter().flat_map(|x| [x, x | sign]).collect();
    let floats = |fraction: u32| {
        let unit = 1 << fraction;
        let infinity = (sign - 1) >> fraction << fraction;
        let one = (infinity >> 1) & infinity;
        let power = |exponent: u64| (one + exponent * unit).min(infinity - unit);
        let half = unit / 2;
        let big = power(fraction.into());
        let small =
            [0, 1, unit - 1, unit, one - unit, one, one + 1, one + half, power(1) + half / 2];
        let large =
            [big - 1, power(31), power(32), power(63), infinity - 1, infinity, infinity + half];
        both_signs([&small[..], &large].concat().try_into().unwrap())
    };
    match kind {
        Kind::Pred => (0..32).map(|i| i & 1).collect(),
        Kind::Lane => (0..32).collect(),
        Kind::Count => (0..10)
            .chain([15, 16, 17, 23, 24, 25, 30, 31, 32, 33, 40, 47, 48])
            .chain(62..67)
            .chain([127, 128, 200, 255])
            .collect(),
        Kind::Angle => [0, 1, 0x80_0000, 0x7f80_0000, 0x7fc0_0000]
            .into_iter()
            .chain((1..12).map(|i| u64::from((i as f32 * std::f32::consts::FRAC_PI_4).to_bits())))
            .flat_map(|x| [x, x | sign])
            .collect(),
        Kind::B8 => (0..32).map(|i| (i * 8 + i % 2 * 7) as u64).collect(),
        Kind::F16x2 | Kind::Bf16x2 | Kind::F32x2 => {
            let halves = edges(kind.element());
            (0..EDGES)
                .map(|i| halves[i] | halves[(i * 5 + 3) % EDGES] << (kind.bits() / 2))
                .collect()
        }
        Kind::F16 => floats(10),
        Kind::Bf16 => floats(7),
        Kind::F32 => floats(23),
        Kind::F64 => floats(52),
        Kind::B16 | Kind::B32 | Kind::B64 => {
            let middle = 1 << (kind.bits() / 2);
            let small = [
                0,
                1,
                2,
                3,
                7,
                10,
                32,
                127,
                128,
                0x80_0000,
                0x100_0001,
                middle / 2,
                middle - 1,
                middle,
            ];
            let values = small.into_iter().chain([mask / 3, sign - 1]);
            values.flat_map(|x| [x & mask, !x & mask]).collect()
        }
    }
}

fn random(kind: Kind, dice: &Dice) -> u64 {
    let bits = dice.bits() >> (64 - kind.bits());
    let moderate = (dice.bits() as i64 as f64) / 2f64.powi(50 + dice.below(18) as i32);
    match kind {
        Kind::Count => dice.below(70).into(),
        Kind::Lane => bits % 32,
        Kind::Angle => ((moderate % 20.0) as f32).to_bits().into(),
        Kind::F32 if dice.percent(60) => (moderate as f32).to_bits().into(),
        Kind::F64 if dice.percent(60) => moderate.to_bits(),
        Kind::B32 | Kind::B64 if dice.percent(40) => bits >> dice.below(kind.bits()),
        _ => bits,
    }
}

/// An operand's value in each thread. The first `EDGES` hold each edge once, and serve as its
/// uniform values.
pub fn values(kind: Kind, operand: usize, dice: &Dice) -> Vec<u64> {
    let edges = edges(kind);
    let edge = |i: usize| edges[(i * (2 * operand - 1) + i / EDGES * (operand - 1)) % EDGES];
    (0..THREADS).map(|i| if i < EDGES * EDGES { edge(i) } else { random(kind, dice) }).collect()
}
