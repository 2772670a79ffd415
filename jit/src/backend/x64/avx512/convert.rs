//! Operations that change the type of lanes or move them about.

use iced_x86::Code::{self, *};

use super::masks::{compare_floats, predicate};
use super::operands::Pieces;
use super::vector::{anywhere, widening_product_code};
use crate::backend::x64::inst::{Arg, Reg, Role, View, by_width};
use crate::backend::x64::lower::Lowering;
use crate::ir::{Float, Lanewise, Ty, Value};

fn from_integer_code(signed: bool, from: Ty, to: Ty) -> Code {
    let [words, quads] = match signed {
        true => [
            [EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er, EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er],
            [EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er, EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er],
        ],
        false => [
            [EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er, EVEX_Vcvtudq2pd_zmm_k1z_ymmm256b32_er],
            [EVEX_Vcvtuqq2ps_ymm_k1z_zmmm512b64_er, EVEX_Vcvtuqq2pd_zmm_k1z_zmmm512b64_er],
        ],
    };
    by_width(from, words, quads)[usize::from(to == Ty::I64)]
}

/// Returns the truncating conversion. A value out of range becomes the most negative number, or all
/// ones if the result is unsigned.
fn to_integer_code(signed: bool, from: Ty, to: Ty) -> Code {
    let [singles, doubles] = match signed {
        true => [
            [EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae, EVEX_Vcvttps2qq_zmm_k1z_ymmm256b32_sae],
            [EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae, EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae],
        ],
        false => [
            [EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae, EVEX_Vcvttps2uqq_zmm_k1z_ymmm256b32_sae],
            [EVEX_Vcvttpd2udq_ymm_k1z_zmmm512b64_sae, EVEX_Vcvttpd2uqq_zmm_k1z_zmmm512b64_sae],
        ],
    };
    by_width(from, singles, doubles)[usize::from(to == Ty::I64)]
}

impl Lowering<'_> {
    pub fn conversion(&mut self, value: Value, op: Lanewise) -> Option<Pieces> {
        let node = &self.source[value];
        let first = node.args[0];
        let from = self.source[node.args[0]].ty;
        let to = node.ty;
        let code = match op {
            Lanewise::Extend { signed: true } => EVEX_Vpmovsxdq_zmm_k1z_ymmm256,
            Lanewise::Extend { signed: false } => EVEX_Vpmovzxdq_zmm_k1z_ymmm256,
            Lanewise::Float(Float::Resize) => by_width(
                from,
                EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae,
                EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er,
            ),
            Lanewise::Float(Float::FromInteger { signed }) => from_integer_code(signed, from, to),
            Lanewise::Float(Float::ToInteger { signed }) => {
                return Some(self.saturated_integers(value, signed));
            }
            Lanewise::Float(op @ (Float::FromHalf | Float::ToHalf)) => {
                return Some(
                    self.pieces(first)
                        .into_iter()
                        .map(|piece| self.half_conversion(op, piece))
                        .collect(),
                );
            }
            Lanewise::Low | Lanewise::High => {
                let words =
                    std::array::from_fn(|lane| 2 * lane as i32 + i32::from(op == Lanewise::High));
                return Some(
                    self.pieces(first)
                        .chunks(2)
                        .map(|pair| self.pick(pair[0], pair[1], words))
                        .collect(),
                );
            }
            Lanewise::Join => {
                let words =
                    |start: usize| std::array::from_fn(|at| (start + at / 2 + at % 2 * 16) as i32);
                let pairs = self.pieces(first).into_iter().zip(self.pieces(node.args[1]));
                return Some(
                    pairs
                        .flat_map(|(low, high)| {
                            [0, 8].map(|start| self.pick(low, high, words(start)))
                        })
                        .collect(),
                );
            }
            Lanewise::MulHigh { signed } => {
                return Some(self.high_product(first, node.args[1], signed));
            }
            Lanewise::Div { signed } => {
                return Some(self.word_quotient(first, node.args[1], signed));
            }
            _ => return None,
        };
        let pieces = self.pieces(first);
        Some(self.convert(code, &pieces, [from, to], node.vector))
    }

    fn convert(&mut self, code: Code, pieces: &[Reg], types: [Ty; 2], vector: bool) -> Pieces {
        match types {
            [Ty::I32, Ty::I64] => self.widen(code, pieces, vector),
            [Ty::I64, Ty::I32] => {
                let halves: Pieces = pieces
                    .iter()
                    .map(|&it| self.make(View::Ymm, code, &[Arg::Anywhere(it)]))
                    .collect();
                self.join_halves(&halves)
            }
            _ => pieces
                .iter()
                .map(|&piece| self.make(View::Zmm, code, &[Arg::Anywhere(piece)]))
                .collect(),
        }
    }

    /// Runs an instruction that makes a piece from half of one.
    pub fn widen(&mut self, code: Code, pieces: &[Reg], vector: bool) -> Pieces {
        let halves =
            if vector { self.split_halves(pieces) } else { [pieces[0].view(View::Ymm)][..].into() };
        halves.into_iter().map(|half| self.make(View::Zmm, code, &[Arg::Anywhere(half)])).collect()
    }

    pub fn split_halves(&mut self, pieces: &[Reg]) -> Pieces {
        let halves = |&piece: &Reg| {
            let high = self.make(
                View::Ymm,
                EVEX_Vextracti64x4_ymmm256_k1z_zmm_imm8,
                &[Arg::Read(piece), Arg::byte(1)],
            );
            [piece.view(View::Ymm), high]
        };
        pieces.iter().flat_map(halves).collect()
    }

    /// Joins pairs of 256-bit halves into pieces. A lone half is that of a scalar, and fills both.
    pub fn join_halves(&mut self, halves: &[Reg]) -> Pieces {
        let piece = |pair: &[Reg]| {
            let inputs = [
                Arg::Read(pair[0].view(View::Zmm)),
                Arg::Anywhere(pair[pair.len() - 1]),
                Arg::byte(1),
            ];
            self.make(View::Zmm, EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8, &inputs)
        };
        halves.chunks(2).map(piece).collect()
    }

    /// Picks words from two pieces; those of the second are numbered from 16.
    pub fn pick(&mut self, a: Reg, b: Reg, words: [i32; 16]) -> Reg {
        let words = self.constant_words(words);
        self.pick_by(a, b, words)
    }

    fn pick_by(&mut self, a: Reg, b: Reg, words: Reg) -> Reg {
        match a == b {
            true => self.make(
                View::Zmm,
                EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32,
                &[Arg::Read(words), Arg::Anywhere(a)],
            ),
            false => self.update(
                Role::Pure,
                EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32,
                words,
                &[Arg::Read(a), Arg::Anywhere(b)],
            ),
        }
    }

    pub fn permute(&mut self, value: Value, sources: Value) -> Pieces {
        let pieces = self.pieces(value);
        self.pieces(sources)
            .into_iter()
            .map(|words| self.pick_by(pieces[0], pieces[pieces.len() - 1], words))
            .collect()
    }

    pub fn first_lane(&mut self, vector: Value) -> Reg {
        match (self.source[vector].ty, self.pieces(vector)[0]) {
            (Ty::Bool, mask) => {
                let bits = self.make(View::Word, VEX_Kmovw_r32_kr, &[Arg::Read(mask)]);
                self.update(
                    Role::Pure,
                    And_rm32_imm32,
                    bits,
                    &[Arg::Immediate(iced_x86::OpKind::Immediate32, 1)],
                )
            }
            (ty, piece) => self.extract_first(ty, piece),
        }
    }

    fn half_conversion(&mut self, op: Float, piece: Reg) -> Reg {
        if op == Float::FromHalf {
            let halves = self.make(View::Ymm, EVEX_Vpmovdw_ymmm256_k1z_zmm, &[Arg::Read(piece)]);
            return self.make(View::Zmm, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae, &[Arg::Read(halves)]);
        }
        let halves = self.make(
            View::Ymm,
            EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae,
            &[Arg::Read(piece), Arg::byte(0)],
        );
        self.make(View::Zmm, EVEX_Vpmovzxwd_zmm_k1z_ymmm256, &[Arg::Read(halves)])
    }

    fn saturated_integers(&mut self, value: Value, signed: bool) -> Pieces {
        let node = &self.source[value];
        let from = self.source[node.args[0]].ty;
        let to = node.ty;
        let floats = self.pieces(node.args[0]);
        let code = to_integer_code(signed, from, to);
        if !signed {
            let clamped = self.with_constant(Lanewise::Float(Float::Greater), from, &floats, 0);
            return self.convert(code, &clamped, [from, to], node.vector);
        }
        let limit = 2f64.powi(to.bits() as i32 - 1);
        let limit =
            self.each_lane(from, by_width(from, (limit as f32).to_bits().into(), limit.to_bits()));
        let [too_large, ordered] = [predicate::NOT_LESS, predicate::ORDERED].map(|predicate| {
            let masks = self.compare(from, compare_floats(from), &floats, &[limit], predicate);
            self.fit_masks(masks, to)
        });
        let integers = self.convert(code, &floats, [from, to], node.vector);
        let largest = self.each_lane(to, to.mask() >> 1);
        let piece = |(at, integer): (usize, Reg)| {
            let saturated = self.blend(to, too_large[at], largest, integer);
            self.zero_unless(to, ordered[at], saturated)
        };
        integers.into_iter().enumerate().map(piece).collect()
    }

    /// Emits the high words of products. The widening multiplication reads only the even words, so
    /// the odd ones take a second one.
    fn high_product(&mut self, a: Value, b: Value, signed: bool) -> Pieces {
        const ODD_TO_EVEN: u8 = 0b1111_0101;
        let [even_a, even_b] = [a, b].map(|factor| self.pieces(factor));
        let [odd_a, odd_b] = [(a, &even_a), (b, &even_b)].map(|(factor, even)| {
            if self.source.unsplat(factor) != factor {
                return even.clone();
            }
            let odd = |&it: &Reg| {
                self.make(
                    View::Zmm,
                    EVEX_Vpshufd_zmm_k1z_zmmm512b32_imm8,
                    &[Arg::Read(it), Arg::byte(ODD_TO_EVEN)],
                )
            };
            even.iter().map(odd).collect()
        });
        let [even, odd] = [(even_a, even_b), (odd_a, odd_b)].map(|(a, b)| {
            self.binary_by([widening_product_code(signed); 2], Ty::I64, &a, &anywhere(&b))
        });
        let words = std::array::from_fn(|lane| (lane | 1) as i32 + 16 * (lane as i32 % 2));
        even.into_iter().zip(odd).map(|(even, odd)| self.pick(even, odd, words)).collect()
    }

    /// Divides words by way of `f64`, which is exact enough. Vector units divide only floats.
    fn word_quotient(&mut self, a: Value, b: Value, signed: bool) -> Pieces {
        let a = self.pieces(a);
        let b = self.pieces(b);
        let b = self.with_constant(Lanewise::Max { signed: false }, Ty::I32, &b, 1);
        let [a, b] = [a, b]
            .map(|words| self.widen(from_integer_code(signed, Ty::I32, Ty::I64), &words, true));
        let exact = self.binary(Lanewise::Float(Float::Div), Ty::I64, &a, &anywhere(&b));
        self.convert(to_integer_code(signed, Ty::I64, Ty::I32), &exact, [Ty::I64, Ty::I32], true)
    }
}
