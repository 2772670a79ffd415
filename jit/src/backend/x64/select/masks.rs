//! Comparisons, logic on masks, and selection by them.
//!
//! AVX-512 keeps a mask in a register of its own, and AVX2 as words of all ones or all zeros. A
//! mask is *fitted* if it has a piece for each piece of some vector, in that vector's lanes.

use std::ops::Range;

use iced_x86::Code::*;
use smallvec::{SmallVec, smallvec};

use super::codes;
use super::operands::{Pieces, bits_of, for_lanes};
use crate::backend::x64::inst::{Arg, Condition, Reg, Role, View};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::target::{Both, Isa};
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

/// The lanes of one piece that make an access.
#[derive(Clone, Copy, PartialEq)]
pub enum Running {
    None,
    All,
    /// The lanes of these bits.
    Fixed(u16),
    /// The lanes of this fitted mask.
    Varying(Reg),
}

impl Lowering<'_> {
    /// Compares piece by piece, into a fitted mask. `b` may be one operand for all.
    pub fn compare(&mut self, ty: Ty, code: Both, a: &[Reg], b: &[Arg], predicate: u8) -> Pieces {
        let piece = |(&a, &b): (&Reg, &Arg)| {
            let inputs = [Arg::Read(a), b, Arg::byte(predicate)];
            self.make_as(Role::Maskable(ty), self.mask_view(), self.isa.code(code), &inputs)
        };
        a.iter().zip(b.iter().cycle()).map(piece).collect()
    }

    pub fn mask_view(&self) -> View {
        if self.isa == Isa::Avx2 { View::Whole } else { View::Mask }
    }

    fn fitted_comparison(&mut self, op: Lanewise, a: Value, b: Value) -> Pieces {
        let ty = self.source[a].ty;
        let predicate = match (op, self.isa) {
            (Lanewise::Float(Float::Equal), _) => predicate::EQUAL,
            (Lanewise::Float(Float::Less), _) => predicate::LESS,
            (Lanewise::Float(Float::LessOrEqual), _) => predicate::LESS_OR_EQUAL,
            (Lanewise::Float(Float::Unordered), _) => predicate::UNORDERED,
            (_, Isa::Avx2) => return self.compare_into_lanes(op, a, b),
            (_, Isa::Avx512) => return self.compare_into_bits(op, a, b),
        };
        let a = self.pieces(a);
        let b = self.sources(b);
        self.compare(ty, for_lanes(codes::COMPARE_FLOATS, ty), &a, &b, predicate)
    }

    /// Makes an ordinary mask of one that is fitted to lanes of this type.
    pub fn pack_masks(&mut self, fitted: Pieces, ty: Ty) -> Pieces {
        if ty != Ty::I64 {
            return fitted;
        }
        let piece = |pair: &[Reg]| {
            let pair = [pair[0], pair[pair.len() - 1]];
            let packed = match self.isa {
                Isa::Avx2 => self.pick(pair[0], pair[1], |at| 2 * at),
                Isa::Avx512 => self.make(
                    View::Mask,
                    VEX_Kunpckbw_kr_kr_kr,
                    &[Arg::Read(pair[1]), Arg::Read(pair[0])],
                ),
            };
            self.fitted.insert(packed.id, pair);
            packed
        };
        fitted.chunks(2).map(piece).collect()
    }

    /// Fits a mask to lanes of this type.
    pub fn fit_masks(&mut self, masks: Pieces, ty: Ty) -> Pieces {
        if ty != Ty::I64 {
            return masks;
        }
        let halves = |mask: Reg| {
            let pair = self.fitted.get(&mask.id).copied().unwrap_or_else(|| match self.isa {
                Isa::Avx2 => {
                    let wide = self.widen(codes::extend(true), &[mask], true);
                    [wide[0], wide[1]]
                }
                Isa::Avx512 => {
                    let inputs = [Arg::Read(mask), Arg::byte(8)];
                    [mask, self.make(View::Mask, VEX_Kshiftrw_kr_kr_imm8, &inputs)]
                }
            });
            self.fitted.insert(mask.id, pair);
            pair
        };
        masks.into_iter().flat_map(halves).collect()
    }

    pub fn logic(&mut self, code: Both, a: Reg, b: Reg) -> Reg {
        let b = if self.isa == Isa::Avx2 { Arg::Anywhere(b) } else { Arg::Read(b) };
        self.vector(self.mask_view(), code, &[Arg::Read(a), b])
    }

    fn logic_on(&mut self, code: Both, a: Value, b: Value) -> Pieces {
        self.pieces(a)
            .into_iter()
            .zip(self.pieces(b))
            .map(|(a, b)| self.logic(code, a, b))
            .collect()
    }

    /// Combines the pieces of a mask in pairs, until no more than `most` are left.
    pub fn fold_masks(&mut self, code: Both, mut masks: Pieces, most: usize) -> Pieces {
        while masks.len() > most {
            masks = masks.chunks(2).map(|pair| self.logic(code, pair[0], pair[1])).collect();
        }
        masks
    }

    pub fn mask_operation(&mut self, value: Value, op: Lanewise) -> Pieces {
        let source = self.source;
        let args = &self.source[value].args;
        let [a, b] = [args[0], args[1]];
        let ty = source[a].ty;
        match op {
            Lanewise::And => self.conjunction(a, b),
            Lanewise::Or => self.logic_on(codes::MASK_OR, a, b),
            Lanewise::Xor if source.constant(b) == Some(1) => {
                let masks = self.pieces(a);
                if self.isa == Isa::Avx2 {
                    return self.with_constant(op, Ty::I32, &masks, u32::MAX.into());
                }
                let not = |it| self.make(View::Mask, VEX_Knotw_kr_kr, &[Arg::Read(it)]);
                masks.into_iter().map(not).collect()
            }
            Lanewise::Xor => self.logic_on(codes::MASK_XOR, a, b),
            Lanewise::Equal if ty == Ty::Bool => self.logic_on(codes::MASK_EQUAL, a, b),
            Lanewise::Select => {
                let yes = self.logic_on(codes::MASK_AND, a, b);
                let no = self.logic_on(codes::MASK_AND_NOT, a, args[2]);
                let either = |(yes, no)| self.logic(codes::MASK_OR, yes, no);
                yes.into_iter().zip(no).map(either).collect()
            }
            _ => {
                let fitted = self.fitted_comparison(op, a, b);
                self.pack_masks(fitted, ty)
            }
        }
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
                return self.logic_on(codes::MASK_AND_NOT, cleared, mask);
            }
        }
        let (first, second) = if self.may_absorb(b) { (a, b) } else { (b, a) };
        let absorbs = self.may_absorb(second);
        let pairs = self.pieces(first).into_iter().zip(self.pieces(second));
        let piece = |(at, (mask, other)): (usize, (Reg, Reg))| {
            let lanes = self.isa.lanes_of_piece(Ty::I32, at);
            match [first, second].map(|value| self.known(value, lanes.clone())) {
                [Some(true), _] | [_, Some(false)] => other,
                [_, Some(true)] | [Some(false), _] => mask,
                _ => (absorbs.then(|| self.compare_under(mask, other)).flatten())
                    .unwrap_or_else(|| self.logic(codes::MASK_AND, mask, other)),
            }
        };
        pairs.enumerate().map(piece).collect()
    }

    /// Tells, for each piece of a vector with lanes of this type, which lanes a mask has.
    pub fn running(&mut self, mask: Value, ty: Ty) -> SmallVec<[Running; 4]> {
        let constant = self.constants.lanes(mask);
        let masks = if constant.is_some() { smallvec![] } else { self.pieces(mask) };
        let masks = self.fit_masks(masks, ty);
        let piece = |at: usize| {
            let lanes = self.isa.lanes_of_piece(ty, at);
            match (self.known(mask, lanes.clone()), &constant) {
                (Some(true), _) => Running::All,
                (Some(false), _) => Running::None,
                (_, Some(all)) => Running::Fixed(bits_of(&all[lanes])),
                _ => Running::Varying(masks[at]),
            }
        };
        (0..self.lanes / self.isa.lanes_per_piece(ty)).map(piece).collect()
    }

    /// Takes `yes` in the lanes of a fitted mask, and `no` in the others.
    pub fn blend(&mut self, ty: Ty, mask: Reg, yes: Arg, no: Reg) -> Reg {
        match self.isa {
            Isa::Avx2 => self.blend_by_signs(mask, yes, no),
            Isa::Avx512 => self.blend_by_bits(ty, mask, yes, no),
        }
    }

    /// Takes `yes` in the lanes of these bits, and `no` in the others.
    pub fn blend_fixed(&mut self, ty: Ty, lanes: u16, yes: Arg, no: Reg) -> Reg {
        if self.isa == Isa::Avx2 {
            let inputs = [Arg::Read(no), yes, Arg::byte(words_of_lanes(ty, lanes))];
            return self.make(View::Whole, VEX_Vpblendd_ymm_ymm_ymmm256_imm8, &inputs);
        }
        let mask = self.constant_mask(lanes);
        self.blend(ty, mask, yes, no)
    }

    pub fn zero_unless(&mut self, ty: Ty, mask: Reg, kept: Arg) -> Reg {
        match self.isa {
            Isa::Avx2 => self.vector(View::Whole, codes::MASK_AND, &[Arg::Read(mask), kept]),
            Isa::Avx512 => self.move_under(ty, mask, kept),
        }
    }

    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Pieces {
        let ty = self.source[yes].ty;
        let absorbs = self.may_absorb(yes);
        let [clears, zeroes] = [yes, no].map(|it| self.source.constant(it) == Some(0));
        let running = self.running(condition, ty);
        let chosen = self.sources(yes);
        let others = self.pieces(no);
        let piece = |at: usize| {
            let (yes, no) = (chosen[at], others[at]);
            let mask = match running[at] {
                Running::All => return self.in_register(ty, yes),
                Running::None => return no,
                Running::Fixed(lanes) => return self.blend_fixed(ty, lanes, yes, no),
                Running::Varying(mask) => mask,
            };
            let fused = absorbs.then(|| self.compute_under(ty, mask, yes, (!zeroes).then_some(no)));
            fused.flatten().unwrap_or_else(|| match self.isa {
                _ if zeroes => self.zero_unless(ty, mask, yes),
                Isa::Avx2 if clears => self.logic(codes::MASK_AND_NOT, mask, no),
                _ => self.blend(ty, mask, yes, no),
            })
        };
        (0..running.len()).map(piece).collect()
    }

    /// Sets the flags by a test that looks at masks.
    pub fn test_lanes(&mut self, value: Value) -> Condition {
        let node = &self.source[value];
        let (masks, condition) = match node.op {
            Op::Lanewise(op) => {
                (self.fitted_comparison(op, node.args[0], node.args[1]), Condition::NotEqual)
            }
            Op::Vector(VectorOp::Any) => (self.pieces(node.args[0]), Condition::NotEqual),
            // The carry flag says that every lane is set.
            Op::Vector(VectorOp::All) => {
                let masks = self.pieces(node.args[0]);
                (self.fold_masks(codes::MASK_AND, masks, 1), Condition::Below)
            }
            _ => {
                let masks = match self.isa {
                    Isa::Avx2 => self.lanes_not_below(node.args[0], node.args[1]),
                    Isa::Avx512 => self.bits_not_below(node.args[0], node.args[1]),
                };
                (masks, Condition::Equal)
            }
        };
        if self.isa == Isa::Avx2 {
            let mask = Arg::Read(self.fold_masks(codes::MASK_OR, masks, 1)[0]);
            let tested = match condition {
                Condition::Below => self.each_lane(Ty::I32, u32::MAX.into()),
                _ => mask,
            };
            self.push(Role::SetsFlags, VEX_Vtestps_ymm_ymmm256, &[mask, tested]);
        } else {
            let masks = self.fold_masks(codes::MASK_OR, masks, 2);
            let operands = [masks[0], masks[masks.len() - 1]].map(Arg::Read);
            self.push(Role::SetsFlags, VEX_Kortestw_kr_kr, &operands);
        }
        condition
    }

    pub fn mask_bits(&mut self, mask: Value) -> Reg {
        let pieces = self.pieces(mask);
        if let (Isa::Avx512, &[low, high]) = (self.isa, &pieces[..]) {
            let whole = self.make(View::Mask, VEX_Kunpckwd_kr_kr_kr, &[high, low].map(Arg::Read));
            return self.make(View::Word, VEX_Kmovd_r32_kr, &[Arg::Read(whole)]);
        }
        let mut all = self.vector(View::Word, codes::MASK_BITS, &[Arg::Read(pieces[0])]);
        for (at, &piece) in pieces.iter().enumerate().skip(1) {
            let bits = self.vector(View::Word, codes::MASK_BITS, &[Arg::Read(piece)]);
            let bits = self.shift_by(Lanewise::Shl, Ty::I32, bits, (at * self.isa.words()) as u32);
            all = self.update(Role::Pure, Or_r32_rm32, all, &[Arg::Read(bits)]);
        }
        all
    }

    /// A word of all ones or all zeros for each lane of a mask piece.
    pub fn mask_words(&mut self, mask: Reg) -> Reg {
        match self.isa {
            Isa::Avx2 => mask,
            Isa::Avx512 => self.make(View::Whole, EVEX_Vpmovm2d_zmm_kr, &[Arg::Read(mask)]),
        }
    }

    /// The mask of words that are each all ones or all zeros.
    pub fn mask_of_words(&mut self, words: Reg) -> Reg {
        match self.isa {
            Isa::Avx2 => words,
            Isa::Avx512 => {
                let inputs = [Arg::Read(words); 2];
                self.make(View::Mask, EVEX_Vptestmd_kr_k1_zmm_zmmm512b32, &inputs)
            }
        }
    }
}

/// Turns a bit for each lane of a piece into one for each word.
pub fn words_of_lanes(ty: Ty, lanes: u16) -> u16 {
    match ty {
        Ty::I64 => (0..8).fold(0, |words, lane| words | ((lanes >> lane & 1) * 3) << (2 * lane)),
        _ => lanes,
    }
}
