//! Comparisons of integers, whose results are lanes of all ones or all zeros.

use iced_x86::Code::*;
use smallvec::smallvec;

use crate::backend::x64::inst::{Arg, Reg, View, by_width};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::select::codes;
use crate::backend::x64::select::operands::{Pieces, anywhere};
use crate::backend::x64::target::Both;
use crate::ir::{Lanewise, Ty, Value};

fn equal(ty: Ty) -> Both {
    [by_width(ty, VEX_Vpcmpeqd_ymm_ymm_ymmm256, VEX_Vpcmpeqq_ymm_ymm_ymmm256), INVALID]
}

fn greater(ty: Ty) -> Both {
    [by_width(ty, VEX_Vpcmpgtd_ymm_ymm_ymmm256, VEX_Vpcmpgtq_ymm_ymm_ymmm256), INVALID]
}

impl Lowering<'_> {
    pub fn compare_into_lanes(&mut self, op: Lanewise, a: Value, b: Value) -> Pieces {
        let ty = self.source[a].ty;
        let (code, a, b) = match op {
            Lanewise::Equal => (equal(ty), a, b),
            Lanewise::Less { signed: true } => (greater(ty), b, a),
            _ => unreachable!("the legaliser leaves no {op:?}"),
        };
        let a = self.pieces(a);
        let b = self.sources(b);
        self.binary_by(code, ty, &a, &b)
    }

    /// Returns masks that are empty only if all lanes are below a scalar, as unsigned numbers.
    pub fn lanes_not_below(&mut self, lanes: Value, limit: Value) -> Pieces {
        let ty = self.source[lanes].ty;
        let mut lanes = self.pieces(lanes);
        let limit = self.pieces(limit);
        if ty == Ty::I32 {
            let max = Lanewise::Max { signed: false };
            while lanes.len() > 1 {
                let (low, high) = lanes.split_at(lanes.len() / 2);
                lanes = self.binary(max, ty, low, &anywhere(high));
            }
            let raised = self.binary(max, ty, &lanes, &anywhere(&limit));
            return self.binary_by(equal(ty), ty, &raised, &anywhere(&lanes));
        }
        let [lanes, limit] =
            [lanes, limit].map(|it| self.with_constant(Lanewise::Xor, ty, &it, 1 << 63));
        let limits: Pieces = smallvec![limit[0]; lanes.len()];
        let below = self.binary_by(greater(ty), ty, &limits, &anywhere(&lanes));
        let all = self.fold_masks(codes::MASK_AND, below, 1);
        self.with_constant(Lanewise::Xor, ty, &all, u64::MAX)
    }

    /// Takes `yes` in the words of the mask that are negative, and `no` in the others.
    pub fn blend_by_signs(&mut self, mask: Reg, yes: Arg, no: Reg) -> Reg {
        let inputs = [Arg::Read(no), yes, Arg::Read(mask)];
        self.make(View::Whole, VEX_Vblendvps_ymm_ymm_ymmm256_ymm, &inputs)
    }
}
