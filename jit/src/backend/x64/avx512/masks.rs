//! Comparisons, logic on masks, and selection by them.

use std::ops::Range;

use iced_x86::Code::{self, *};

use super::operands::{Pieces, lanes_of_piece};
use crate::backend::x64::inst::{Arg, Condition, Mask, Reg, Role, View, by_width};
use crate::backend::x64::lower::Lowering;
use crate::ir::{Float, Lanewise, Op, Ty, Value, VectorOp};

/// The predicates of the comparison instructions. The first three serve integers and floats alike.
pub mod predicate {
    pub const EQUAL: u8 = 0;
    pub const LESS: u8 = 1;
    pub const NOT_LESS: u8 = 5;
    pub const LESS_OR_EQUAL: u8 = 2;
    pub const UNORDERED: u8 = 3;
    pub const ORDERED: u8 = 7;
}

pub fn compare_floats(ty: Ty) -> Code {
    by_width(
        ty,
        EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
        EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
    )
}

fn compare_integers(ty: Ty, signed: bool) -> Code {
    match signed {
        true => by_width(
            ty,
            EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
            EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8,
        ),
        false => by_width(
            ty,
            EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8,
            EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8,
        ),
    }
}

impl Lowering<'_> {
    /// Compares piece by piece. `b` may be one operand for all.
    pub fn compare(&mut self, ty: Ty, code: Code, a: &[Reg], b: &[Arg], predicate: u8) -> Pieces {
        let piece = |(&a, &b): (&Reg, &Arg)| {
            self.make_as(
                Role::Maskable(ty),
                View::Mask,
                code,
                &[Arg::Read(a), b, Arg::byte(predicate)],
            )
        };
        let masks: Pieces = a.iter().zip(b.iter().cycle()).map(piece).collect();
        if ty != Ty::I64 {
            return masks;
        }
        masks
            .chunks(2)
            .map(|pair| self.logic(VEX_Kunpckbw_kr_kr_kr, pair[pair.len() - 1], pair[0]))
            .collect()
    }

    fn logic(&mut self, code: Code, a: Reg, b: Reg) -> Reg {
        self.make(View::Mask, code, &[Arg::Read(a), Arg::Read(b)])
    }

    fn logic_on(&mut self, code: Code, a: Value, b: Value) -> Pieces {
        self.pieces(a)
            .into_iter()
            .zip(self.pieces(b))
            .map(|(a, b)| self.logic(code, a, b))
            .collect()
    }

    pub fn mask_operation(&mut self, value: Value, op: Lanewise) -> Pieces {
        let source = self.source;
        let args = &self.source[value].args;
        let a = args[0];
        let b = args[1];
        let ty = source[args[0]].ty;
        let (code, predicate) = match op {
            Lanewise::And => return self.conjunction(a, b),
            Lanewise::Or => return self.logic_on(VEX_Korw_kr_kr_kr, a, b),
            Lanewise::Xor if source.constant(b) == Some(1) => {
                return self
                    .pieces(a)
                    .into_iter()
                    .map(|it| self.make(View::Mask, VEX_Knotw_kr_kr, &[Arg::Read(it)]))
                    .collect();
            }
            Lanewise::Xor => return self.logic_on(VEX_Kxorw_kr_kr_kr, a, b),
            Lanewise::Equal if ty == Ty::Bool => return self.logic_on(VEX_Kxnorw_kr_kr_kr, a, b),
            Lanewise::Select => {
                let yes = self.logic_on(VEX_Kandw_kr_kr_kr, a, b);
                let no = self.logic_on(VEX_Kandnw_kr_kr_kr, a, args[2]);
                return yes
                    .into_iter()
                    .zip(no)
                    .map(|(yes, no)| self.logic(VEX_Korw_kr_kr_kr, yes, no))
                    .collect();
            }
            Lanewise::Equal => (compare_integers(ty, true), predicate::EQUAL),
            Lanewise::Less { signed } => (compare_integers(ty, signed), predicate::LESS),
            Lanewise::Float(Float::Equal) => (compare_floats(ty), predicate::EQUAL),
            Lanewise::Float(Float::Less) => (compare_floats(ty), predicate::LESS),
            Lanewise::Float(Float::LessOrEqual) => (compare_floats(ty), predicate::LESS_OR_EQUAL),
            Lanewise::Float(Float::Unordered) => (compare_floats(ty), predicate::UNORDERED),
            _ => unreachable!("{op:?} makes no mask"),
        };
        let a = self.pieces(a);
        let b = self.sources(b);
        self.compare(ty, code, &a, &b, predicate)
    }

    /// What a mask holds in all of these lanes, if that is known.
    pub fn known(&self, mask: Value, lanes: Range<usize>) -> Option<bool> {
        let constant = |mask: Value| {
            let bits = &self.constants.lanes(mask)?[lanes.clone()];
            bits.iter().all(|&bit| bit == bits[0]).then_some(bits[0] == 1)
        };
        let cleared = || {
            self.source
                .operands::<2>(mask, Lanewise::And)?
                .into_iter()
                .filter_map(constant)
                .find(|&bit| !bit)
        };
        constant(mask).or_else(cleared)
    }

    fn conjunction(&mut self, a: Value, b: Value) -> Pieces {
        for (mask, other) in [(a, b), (b, a)] {
            if let Some(cleared) = self.source.complement(other) {
                return self.logic_on(VEX_Kandnw_kr_kr_kr, cleared, mask);
            }
        }
        let (mask, other) = if self.may_absorb(b) { (a, b) } else { (b, a) };
        let absorbs = self.may_absorb(other);
        let pairs = self.pieces(mask).into_iter().zip(self.pieces(other));
        let whole = |value: Value| {
            [0..16, 16..32].map(|it| it.end <= self.lanes && self.known(value, it) == Some(true))
        };
        let whole_mask = whole(mask);
        let whole_other = whole(other);
        let piece = |(at, (mask, other)): (usize, (Reg, Reg))| match self
            .maskable_writer(other, Ty::I32)
            .filter(|_| absorbs)
        {
            _ if whole_mask[at] => other,
            _ if whole_other[at] => mask,
            Some(comparison) => {
                let both = self.make(View::Mask, comparison.code, &comparison.args[1..]);
                self.last().mask = Mask::Merge(mask);
                both
            }
            None => self.logic(VEX_Kandw_kr_kr_kr, mask, other),
        };
        pairs.enumerate().map(piece).collect()
    }

    /// One mask for each piece of a vector with lanes of this type.
    pub fn fit_masks(&mut self, masks: Pieces, ty: Ty) -> Pieces {
        if ty != Ty::I64 {
            return masks;
        }
        let halves = |mask| {
            [mask, self.make(View::Mask, VEX_Kshiftrw_kr_kr_imm8, &[Arg::Read(mask), Arg::byte(8)])]
        };
        masks.into_iter().flat_map(halves).collect()
    }

    /// The mask of an access, for each piece. One that has all lanes needs none.
    pub fn access_masks(&mut self, mask: Value, ty: Ty) -> [Option<Reg>; 4] {
        let masks = self.pieces(mask);
        let masks = self.fit_masks(masks, ty);
        std::array::from_fn(|piece| {
            masks
                .get(piece)
                .copied()
                .filter(|_| self.known(mask, lanes_of_piece(ty, piece)) != Some(true))
        })
    }

    pub fn blend(&mut self, ty: Ty, mask: Reg, yes: Arg, no: Reg) -> Reg {
        let code = by_width(
            ty,
            EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64,
        );
        let result = self.make(View::Zmm, code, &[Arg::Read(no), yes]);
        self.last().mask = Mask::Merge(mask);
        result
    }

    pub fn zero_unless(&mut self, ty: Ty, mask: Reg, kept: Reg) -> Reg {
        let code = by_width(ty, EVEX_Vmovdqa32_zmm_k1z_zmmm512, EVEX_Vmovdqa64_zmm_k1z_zmmm512);
        let result = self.make(View::Zmm, code, &[Arg::Anywhere(kept)]);
        self.last().mask = Mask::Zero(mask);
        result
    }

    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Pieces {
        let ty = self.source[yes].ty;
        let absorbs = self.may_absorb(yes);
        let zeroes = self.source.constant(no) == Some(0);
        let masks = self.pieces(condition);
        let masks = self.fit_masks(masks, ty);
        let chosen = self.sources(yes);
        let others = self.pieces(no);
        let piece = |at: usize| {
            let mask = masks[at];
            let no = others[at];
            if let Some(holds) = self.known(condition, lanes_of_piece(ty, at)) {
                return if holds { self.in_register(ty, chosen[at]) } else { no };
            }
            let writer = match chosen[at] {
                Arg::Anywhere(yes) if absorbs => self.maskable_writer(yes, ty),
                _ => None,
            };
            let (result, masking) =
                match writer.as_ref().map(|inst| (inst.code, inst.args[0], &inst.args[1..])) {
                    Some((code, Arg::Write(_), inputs)) if zeroes => {
                        (self.make(View::Zmm, code, inputs), Mask::Zero(mask))
                    }
                    Some((code, Arg::Write(_), inputs)) => {
                        (self.update(Role::Pure, code, no, inputs), Mask::Merge(mask))
                    }
                    Some((code, Arg::Update(old, _), inputs)) if old == no => {
                        (self.update(Role::Pure, code, no, inputs), Mask::Merge(mask))
                    }
                    _ if zeroes => {
                        let kept = self.in_register(ty, chosen[at]);
                        return self.zero_unless(ty, mask, kept);
                    }
                    _ => return self.blend(ty, mask, chosen[at], no),
                };
            self.last().mask = masking;
            self.last().rounding = writer.map_or(Default::default(), |inst| inst.rounding);
            result
        };
        (0..masks.len()).map(piece).collect()
    }

    /// Sets the flags by a test that looks at mask registers.
    pub fn test_lanes(&mut self, value: Value) -> Condition {
        let node = &self.source[value];
        let (masks, condition): (Pieces, _) = match node.op {
            Op::Lanewise(op) => (self.mask_operation(value, op), Condition::NotEqual),
            Op::Vector(VectorOp::Any) => (self.pieces(node.args[0]), Condition::NotEqual),
            // The carry flag says that every bit is set.
            Op::Vector(VectorOp::All) => match self.pieces(node.args[0])[..] {
                [low, high] => {
                    ([self.logic(VEX_Kandw_kr_kr_kr, low, high)][..].into(), Condition::Below)
                }
                ref only => (only.into(), Condition::Below),
            },
            _ => {
                let ty = self.source[node.args[0]].ty;
                let lanes = self.pieces(node.args[0]);
                let limit = self.sources(node.args[1]);
                (
                    self.compare(
                        ty,
                        compare_integers(ty, false),
                        &lanes,
                        &limit,
                        predicate::NOT_LESS,
                    ),
                    Condition::Equal,
                )
            }
        };
        self.push(
            Role::SetsFlags,
            VEX_Kortestw_kr_kr,
            &[Arg::Read(masks[0]), Arg::Read(masks[masks.len() - 1])],
        );
        condition
    }

    pub fn mask_bits(&mut self, mask: Value) -> Reg {
        let (code, whole) = match self.pieces(mask)[..] {
            [low, high] => (VEX_Kmovd_r32_kr, self.logic(VEX_Kunpckwd_kr_kr_kr, high, low)),
            ref only => (VEX_Kmovw_r32_kr, only[0]),
        };
        self.make(View::Word, code, &[Arg::Read(whole)])
    }

    /// A word of all ones or all zeros for each lane of a mask piece.
    pub fn mask_words(&mut self, mask: Reg) -> Reg {
        self.make(View::Zmm, EVEX_Vpmovm2d_zmm_kr, &[Arg::Read(mask)])
    }

    pub fn non_zero_words(&mut self, words: Reg) -> Reg {
        self.make(
            View::Mask,
            EVEX_Vptestmd_kr_k1_zmm_zmmm512b32,
            &[Arg::Read(words), Arg::Read(words)],
        )
    }
}
