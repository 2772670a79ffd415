//! The function over a warp gives what single evaluation gives, in the lanes of its mask only.

use std::array::from_fn;

use fastrand::Rng;
use ptxrun_machine::compute::Type::*;
use ptxrun_machine::compute::{
    Comparison, Compute, FloatClass, FloatMode, FloatOp, Format, IntegerOp, PermuteMode, Type,
    Width,
};

use crate::samples::{self, ROUNDINGS};

const INTEGERS: [Type; 8] = [U8, S8, U16, S16, U32, S32, U64, S64];
const FLOATS: [Type; 4] = [F16, Bf16, F32, F64];

fn every_operation() -> Vec<Compute> {
    use Width::{B8, B16, B32, B64};
    let mut all = Vec::new();
    for width in [Width::Pred, B8, B16, B32, B64] {
        all.extend([Compute::Move(width), Compute::Select(width)]);
    }
    for (whole, part) in [(B16, B8), (B32, B8), (B32, B16), (B64, B16), (B64, B32)] {
        all.extend([Compute::Pack(part), Compute::Unpack { whole, part, index: 1 }]);
    }
    all.extend([Format::Tf32, Format::Tf32TiesAway, Format::Tf32TowardZero].map(Compute::Encode));
    all.extend(
        [Format::E4m3, Format::E5m2, Format::E2m3, Format::E3m2, Format::E2m1]
            .into_iter()
            .flat_map(|it| [Compute::Encode(it), Compute::Decode(it)]),
    );
    for flag in [false, true] {
        use IntegerOp::*;
        let logic = [And, Or, Xor, Not];
        let sums = [Add, AddSat, Sub, SubSat, AddWithCarry, CarryOut, Sad, Abs, Neg, Min, Max];
        let products =
            [MulLo, MulHi, MulWide, MadLo, MadHi, MadHiSat, MadWide, Mul24Lo, Mul24Hi, Div, Rem];
        let bits =
            [Shl, Shr, Popc, Clz, Brev, Bfe, Bfi, Fns, Lop3(0xb4), Bfind { shift_amount: flag }];
        let clamp = flag;
        let clamped =
            [FunnelLeft { clamp }, FunnelRight { clamp }, Bmsk { clamp }, Szext { clamp }];
        let permute = Prmt(if flag { PermuteMode::Generic } else { PermuteMode::Backward4 });
        let bytes = [permute, Dp4a { b_signed: flag }, Dp2a { b_signed: flag, high: flag }];
        for op in [&logic[..], &sums, &products, &bits, &clamped, &bytes].concat() {
            all.extend(INTEGERS.map(|ty| Compute::Integer(op, ty)));
        }
        all.extend(logic.map(|op| Compute::Integer(op, Pred)));
    }
    for flush in [false, true] {
        use Comparison::*;
        for comparison in [Eq, Ne, Lt, Le, Gt, Ge, Equ, Neu, Ltu, Leu, Gtu, Geu, Num, Nan] {
            all.extend(INTEGERS.iter().chain(&FLOATS).map(|&ty| Compute::Compare {
                comparison,
                ty,
                flush,
            }));
        }
    }
    for (rounding, flag) in
        ROUNDINGS.into_iter().flat_map(|rounding| [(rounding, false), (rounding, true)])
    {
        use FloatOp::*;
        let mode = FloatMode { rounding, flush: flag, saturate: flag && rounding as u8 % 2 == 1 };
        let propagate_nan = flag;
        let xorsign_abs = flag;
        let exact =
            [Add, Sub, Mul, Fma, Div, Rcp, Sqrt, Abs, Neg, Copysign, Test(FloatClass::Normal)];
        let extrema = [Min { propagate_nan, xorsign_abs }, Max { propagate_nan, xorsign_abs }];
        let quotients = [DivApprox, DivFull, RcpApprox, SqrtApprox, RsqrtApprox];
        let series = [SinApprox, CosApprox, Lg2Approx, Ex2Approx, TanhApprox];
        for op in [&exact[..], &extrema, &quotients, &series].concat() {
            all.extend(FLOATS.map(|ty| Compute::Float(op, ty, mode)));
        }
        for &to in INTEGERS.iter().chain(&FLOATS) {
            let convert = |&from| Compute::Convert { to, from, mode, integral: to == from && flag };
            all.extend(INTEGERS.iter().chain(&FLOATS).map(convert));
        }
    }
    all
}

fn to_row(width: Width, values: [u64; 32]) -> [u64; 32] {
    let mut row = [0; 32];
    match width {
        Width::Pred => row[0] = values.iter().rfold(0, |mask, value| mask << 1 | value),
        Width::B64 => row = values,
        _ => bytemuck::cast_slice_mut(&mut row[..16])
            .copy_from_slice(&values.map(|value| value as u32)),
    }
    row
}

#[test]
fn warp_functions_agree_with_evaluation() {
    let mut rng = Rng::with_seed(4);
    for op in every_operation() {
        let function = op.warp_function();
        let widths = op.operand_widths();
        let width = op.result_width();
        for lanes in [u32::MAX, u32::MAX, rng.u32(..), 1 << rng.u32(..32)] {
            let mut sample = |width| {
                let floats = width >= Width::B16 && rng.bool();
                if floats {
                    samples::float(&mut rng, width)
                } else {
                    samples::integer(&mut rng, width)
                }
            };
            let operands: [[u64; 32]; 4] =
                from_fn(|index| from_fn(|_| widths.get(index).map_or(0, |w| sample(*w))));
            let old = from_fn(|_| sample(width));
            let rows: Vec<_> =
                widths.iter().zip(operands).map(|(width, values)| to_row(*width, values)).collect();
            let pointers = from_fn(|index| {
                rows.get(index).map_or(std::ptr::null(), |row| row.as_ptr().cast())
            });
            let mut actual = to_row(width, old);
            // SAFETY: each pointer that the operation uses is to a row of the width that it names.
            unsafe { function.call(actual.as_mut_ptr().cast(), pointers, lanes) };

            let expected = from_fn(|lane| {
                let value = op.evaluate(operands.map(|values| values[lane]));
                // Which of several payloads a NaN of type `f64` keeps is not defined.
                let is_nan = |bits| {
                    matches!(op, Compute::Float(..))
                        && width == Width::B64
                        && f64::from_bits(bits).is_nan()
                };
                match lanes >> lane & 1 {
                    0 => old[lane],
                    _ if is_nan(value) && is_nan(actual[lane]) => actual[lane],
                    _ => value,
                }
            });
            assert_eq!(
                actual,
                to_row(width, expected),
                "{op:?} in lanes {lanes:#x} of {operands:x?}"
            );
        }
    }
}
