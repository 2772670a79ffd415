//! Mask registers, under which most instructions can run.

use iced_x86::Code::*;

use crate::backend::x64::inst::{Arg, Mask, Reg, Role, View, by_width};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::select::masks::{Running, predicate};
use crate::backend::x64::select::operands::Pieces;
use crate::ir::{Lanewise, Ty, Value};

impl Lowering<'_> {
    fn compare_integers(&mut self, a: Value, b: Value, signed: bool, predicate: u8) -> Pieces {
        let ty = self.source[a].ty;
        let [narrow, wide] = match signed {
            true => [EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8, EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8],
            false => {
                [EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8, EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8]
            }
        };
        let a = self.pieces(a);
        let b = self.sources(b);
        self.compare(ty, [INVALID, by_width(ty, narrow, wide)], &a, &b, predicate)
    }

    pub fn compare_into_bits(&mut self, op: Lanewise, a: Value, b: Value) -> Pieces {
        match op {
            Lanewise::Less { signed } => self.compare_integers(a, b, signed, predicate::LESS),
            _ => self.compare_integers(a, b, true, predicate::EQUAL),
        }
    }

    pub fn bits_not_below(&mut self, lanes: Value, limit: Value) -> Pieces {
        self.compare_integers(lanes, limit, false, predicate::NOT_LESS)
    }

    /// Returns the mask of an access, which needs none if all lanes run.
    pub fn bits_of_running(&mut self, running: Running) -> Option<Reg> {
        match running {
            Running::All => None,
            Running::None => Some(self.constant_mask(0)),
            Running::Fixed(lanes) => Some(self.constant_mask(lanes)),
            Running::Varying(mask) => Some(mask),
        }
    }

    pub fn blend_by_bits(&mut self, ty: Ty, mask: Reg, yes: Arg, no: Reg) -> Reg {
        let code = by_width(
            ty,
            EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64,
        );
        let result = self.make(View::Whole, code, &[Arg::Read(no), yes]);
        self.last().mask = Mask::Merge(mask);
        result
    }

    /// Copies the lanes of a mask, and clears the others.
    pub fn move_under(&mut self, ty: Ty, mask: Reg, kept: Arg) -> Reg {
        let code = by_width(ty, EVEX_Vmovdqa32_zmm_k1z_zmmm512, EVEX_Vmovdqa64_zmm_k1z_zmmm512);
        let kept = self.in_register(ty, kept);
        let result = self.make(View::Whole, code, &[Arg::Anywhere(kept)]);
        self.last().mask = Mask::Zero(mask);
        result
    }

    /// Repeats the comparison that made `other` under a mask, which gives their conjunction.
    pub fn compare_under(&mut self, mask: Reg, other: Reg) -> Option<Reg> {
        let comparison = self.maskable_writer(other, Ty::I32)?;
        let both = self.make(View::Mask, comparison.code, &comparison.args[1..]);
        self.last().mask = Mask::Merge(mask);
        Some(both)
    }

    /// Repeats the instruction that made `yes` under a mask. The other lanes take `no`, or zeros.
    pub fn compute_under(&mut self, ty: Ty, mask: Reg, yes: Arg, no: Option<Reg>) -> Option<Reg> {
        let Arg::Anywhere(yes) = yes else { return None };
        let writer = self.maskable_writer(yes, ty)?;
        let (code, inputs) = (writer.code, &writer.args[1..]);
        let (result, masking) = match (writer.args[0], no) {
            (Arg::Write(_), None) => (self.make(View::Whole, code, inputs), Mask::Zero(mask)),
            (Arg::Update(old, _), _) if Some(old) != no => return None,
            (_, no) => (self.update(Role::Pure, code, no?, inputs), Mask::Merge(mask)),
        };
        self.last().mask = masking;
        self.last().rounding = writer.rounding;
        Some(result)
    }
}
