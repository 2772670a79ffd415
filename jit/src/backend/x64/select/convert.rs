//! Operations that change the type of lanes or move them about.

use iced_x86::Code::*;
use iced_x86::OpKind;
use smallvec::{SmallVec, smallvec};

use super::codes;
use super::masks::predicate;
use super::operands::{Pieces, anywhere, for_lanes};
use crate::backend::x64::inst::{Arg, Reg, Role, View, by_width};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::target::{Both, Isa};
use crate::ir::{Float, Lanewise, Ty, Value};

impl Lowering<'_> {
    pub fn conversion(&mut self, value: Value, op: Lanewise) -> Option<Pieces> {
        let node = &self.source[value];
        let first = node.args[0];
        let from = self.source[node.args[0]].ty;
        let to = node.ty;
        let words = self.isa.words();
        let code = match op {
            Lanewise::Extend { signed } => codes::extend(signed),
            Lanewise::Float(Float::Resize) => for_lanes(codes::RESIZE, from),
            Lanewise::Float(Float::FromInteger { signed }) => codes::from_integer(signed, from, to),
            Lanewise::Float(Float::ToInteger { signed }) => {
                return Some(self.saturated_integers(value, signed));
            }
            Lanewise::Float(op @ (Float::FromHalf | Float::ToHalf)) => {
                let pieces = self.pieces(first).into_iter();
                return Some(pieces.map(|piece| self.half_conversion(op, piece)).collect());
            }
            Lanewise::Low | Lanewise::High => {
                let word = |lane: usize| 2 * lane + usize::from(op == Lanewise::High);
                let pieces = self.pieces(first);
                return Some(pieces.chunks(2).map(|it| self.pick(it[0], it[1], word)).collect());
            }
            Lanewise::Join => {
                let pairs = self.pieces(first).into_iter().zip(self.pieces(node.args[1]));
                let interleave = |(low, high)| {
                    [0, words / 2]
                        .map(|start| self.pick(low, high, |at| start + at / 2 + at % 2 * words))
                };
                return Some(pairs.flat_map(interleave).collect());
            }
            Lanewise::MulHigh { signed } => {
                return Some(self.high_product(first, node.args[1], signed));
            }
            _ => return None,
        };
        let pieces = self.pieces(first);
        Some(self.convert(code, &pieces, [from, to], node.vector))
    }

    fn convert(&mut self, code: Both, pieces: &[Reg], types: [Ty; 2], vector: bool) -> Pieces {
        let mut each = |view: View| -> Pieces {
            pieces.iter().map(|&it| self.vector(view, code, &[Arg::Anywhere(it)])).collect()
        };
        match types {
            [Ty::I32, Ty::I64] => self.widen(code, pieces, vector),
            [Ty::I64, Ty::I32] => {
                let halves = each(View::Half);
                self.join_halves(&halves)
            }
            _ => each(View::Whole),
        }
    }

    /// Runs an instruction that makes a piece from half of one.
    pub fn widen(&mut self, code: Both, pieces: &[Reg], vector: bool) -> Pieces {
        let halves =
            if vector { self.split_halves(pieces) } else { smallvec![pieces[0].view(View::Half)] };
        halves.into_iter().map(|it| self.vector(View::Whole, code, &[Arg::Anywhere(it)])).collect()
    }

    pub fn split_halves(&mut self, pieces: &[Reg]) -> Pieces {
        let halves = |&piece: &Reg| {
            let inputs = [Arg::Read(piece), Arg::byte(1)];
            [piece.view(View::Half), self.vector(View::Half, codes::EXTRACT_HALF, &inputs)]
        };
        pieces.iter().flat_map(halves).collect()
    }

    /// Joins pairs of halves into pieces. A lone half is that of a scalar, and fills both.
    pub fn join_halves(&mut self, halves: &[Reg]) -> Pieces {
        let piece = |pair: &[Reg]| {
            let inputs = [
                Arg::Read(pair[0].view(View::Whole)),
                Arg::Anywhere(pair[pair.len() - 1]),
                Arg::byte(1),
            ];
            self.vector(View::Whole, codes::INSERT_HALF, &inputs)
        };
        halves.chunks(2).map(piece).collect()
    }

    /// Picks words from two pieces, in which they are numbered through.
    pub fn pick(&mut self, a: Reg, b: Reg, word: impl Fn(usize) -> usize) -> Reg {
        self.pick_among(&[a, b], word)
    }

    fn pick_among(&mut self, pieces: &[Reg], word: impl Fn(usize) -> usize) -> Reg {
        let count = self.isa.words();
        let words: SmallVec<[_; 16]> =
            (0..count).map(word).map(|word| Some((pieces[word / count], word % count))).collect();
        self.assemble(&words)
    }

    pub fn permute(&mut self, value: Value, sources: Value) -> Pieces {
        let pieces = self.pieces(value);
        if let Some(lanes) = self.constants.lanes(sources) {
            let last = lanes.len() - 1;
            let piece = |lanes: &[u64]| self.pick_among(&pieces, |at| lanes[at] as usize & last);
            return lanes.chunks(lanes.len() / pieces.len()).map(piece).collect();
        }
        let reached =
            (self.source[sources].facts.max as usize / self.isa.words() + 1).min(pieces.len());
        let pieces = &pieces[..reached.next_power_of_two()];
        let indices = self.pieces(sources).into_iter();
        let piece = |words: Reg| match self.isa {
            Isa::Avx2 => self.permute_and_blend(pieces, words),
            Isa::Avx512 => self.permute_pair(pieces[0], pieces[pieces.len() - 1], words),
        };
        indices.map(piece).collect()
    }

    pub fn first_lane(&mut self, vector: Value) -> Reg {
        match (self.source[vector].ty, self.pieces(vector)[0]) {
            (Ty::Bool, mask) => {
                let bits = self.vector(View::Word, codes::MASK_BITS, &[Arg::Read(mask)]);
                let one = Arg::Immediate(OpKind::Immediate32, 1);
                self.update(Role::Pure, And_rm32_imm32, bits, &[one])
            }
            (ty, piece) => self.extract_first(ty, piece),
        }
    }

    fn half_conversion(&mut self, op: Float, piece: Reg) -> Reg {
        if op == Float::FromHalf {
            let halves = match (self.packed_shorts.get(&piece.id), self.isa) {
                (Some(&halves), _) => halves,
                (_, Isa::Avx2) => Arg::Read(self.narrow(2, piece)),
                (_, Isa::Avx512) => Arg::Read(self.make(
                    View::Half,
                    EVEX_Vpmovdw_ymmm256_k1z_zmm,
                    &[Arg::Read(piece)],
                )),
            };
            return self.vector(View::Whole, codes::FROM_HALVES, &[halves]);
        }
        let halves = self.vector(View::Half, codes::TO_HALVES, &[Arg::Read(piece), Arg::byte(0)]);
        self.widen_shorts(Arg::Read(halves))
    }

    /// Zero-extends 16-bit numbers. Until the next effect, a user that wants them packed gets them
    /// from their source.
    pub fn widen_shorts(&mut self, packed: Arg) -> Reg {
        let words = self.vector(View::Whole, codes::WIDEN_SHORTS, &[packed]);
        self.packed_shorts.insert(words.id, packed);
        words
    }

    fn saturated_integers(&mut self, value: Value, signed: bool) -> Pieces {
        let node = &self.source[value];
        let from = self.source[node.args[0]].ty;
        let to = node.ty;
        let floats = self.pieces(node.args[0]);
        let code = codes::to_integer(signed, from, to);
        if !signed {
            let clamped = self.with_constant(Lanewise::Float(Float::Greater), from, &floats, 0);
            return self.convert(code, &clamped, [from, to], node.vector);
        }
        let limit = 2f64.powi(to.bits() as i32 - 1);
        let limit =
            self.each_lane(from, by_width(from, (limit as f32).to_bits().into(), limit.to_bits()));
        let [too_large, ordered] = [predicate::NOT_LESS, predicate::ORDERED].map(|predicate| {
            let code = for_lanes(codes::COMPARE_FLOATS, from);
            let masks = self.compare(from, code, &floats, &[limit], predicate);
            let masks = self.pack_masks(masks, from);
            self.fit_masks(masks, to)
        });
        let integers = self.convert(code, &floats, [from, to], node.vector);
        let largest = self.each_lane(to, to.mask() >> 1);
        let piece = |(at, integer): (usize, Reg)| {
            let saturated = self.blend(to, too_large[at], largest, integer);
            self.zero_unless(to, ordered[at], Arg::Anywhere(saturated))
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
                let inputs = [Arg::Read(it), Arg::byte(ODD_TO_EVEN)];
                self.vector(View::Whole, codes::SHUFFLE_IN_QUADS, &inputs)
            };
            even.iter().map(odd).collect()
        });
        let [even, odd] = [(even_a, even_b), (odd_a, odd_b)].map(|(a, b)| {
            self.binary_by(codes::widening_product(signed), Ty::I64, &a, &anywhere(&b))
        });
        let words = self.isa.words();
        let word = |lane: usize| (lane | 1) + words * (lane % 2);
        even.into_iter().zip(odd).map(|(even, odd)| self.pick(even, odd, word)).collect()
    }
}
