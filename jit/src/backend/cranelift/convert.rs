//! Vector operations that pass between 32-bit and 64-bit lanes.

use cranelift_codegen::ir::{self as clif, InstBuilder, types};

use super::lower::Lowering;
use super::pieces::Pieces;
use crate::ir::{Float, Lanewise, Ty, Value};

impl Lowering<'_> {
    pub fn conversion(&mut self, value: Value, op: Lanewise) -> Option<Pieces> {
        let node = &self.source[value];
        let operand = self.source[value].args[0];
        Some(match (op, self.source[operand].ty, node.ty) {
            (Lanewise::Extend { signed }, ..) => self
                .integers(operand)
                .into_iter()
                .flat_map(|words| self.widen(words, signed))
                .collect(),
            (Lanewise::Low | Lanewise::High, ..) => {
                let wide = self.natural(operand);
                self.narrow(&wide, op == Lanewise::High, self.type_of(value))
            }
            (Lanewise::Join, ..) => {
                let low = self.natural(operand);
                let high = self.natural(node.args[1]);
                self.interleave(&low, &high, self.type_of(value))
            }
            (Lanewise::Float(Float::Resize), Ty::I32, _) => {
                let halves: Pieces = self
                    .parts(operand, types::F32X4)
                    .into_iter()
                    .flat_map(|it| self.halves(it))
                    .collect();
                halves.into_iter().map(|half| self.cursor.ins().fvpromote_low(half)).collect()
            }
            (Lanewise::Float(Float::Resize), ..) => {
                let halves: Pieces = self
                    .parts(operand, types::F64X2)
                    .into_iter()
                    .map(|it| self.cursor.ins().fvdemote(it))
                    .collect();
                halves
                    .chunks(2)
                    .map(|pair| self.shuffle([pair[0], pair[1]], [0, 1, 4, 5], types::F32X4))
                    .collect()
            }
            (Lanewise::Float(Float::FromInteger { signed }), Ty::I32, Ty::I64) => self
                .integers(operand)
                .into_iter()
                .flat_map(|words| self.doubles(words, signed))
                .collect(),
            (Lanewise::Float(Float::ToInteger { signed }), Ty::I64, Ty::I32) => {
                let doubles = self.parts(operand, types::F64X2);
                let saturate = |double: clif::Value| {
                    let zero = self.constant(types::I64X2, 0);
                    if signed {
                        let wide = self.cursor.ins().fcvt_to_sint_sat(types::I64X2, double);
                        self.cursor.ins().snarrow(wide, zero)
                    } else {
                        let wide = self.cursor.ins().fcvt_to_uint_sat(types::I64X2, double);
                        self.cursor.ins().uunarrow(wide, zero)
                    }
                };
                let halves: Pieces = doubles.into_iter().map(saturate).collect();
                halves
                    .chunks(2)
                    .map(|pair| self.shuffle([pair[0], pair[1]], [0, 1, 4, 5], types::I32X4))
                    .collect()
            }
            _ => return None,
        })
    }

    /// Returns a piece, and a copy with its high half moved to the low end.
    fn halves(&mut self, piece: clif::Value) -> [clif::Value; 2] {
        [piece, self.shuffle([piece, piece], [2, 3, 2, 3], self.value_type(piece))]
    }

    fn widen(&mut self, words: clif::Value, signed: bool) -> [clif::Value; 2] {
        match signed {
            true => [self.cursor.ins().swiden_low(words), self.cursor.ins().swiden_high(words)],
            false => [self.cursor.ins().uwiden_low(words), self.cursor.ins().uwiden_high(words)],
        }
    }

    fn doubles(&mut self, words: clif::Value, signed: bool) -> [clif::Value; 2] {
        self.halves(words).map(|half| match signed {
            true => {
                let wide = self.cursor.ins().swiden_low(half);
                self.cursor.ins().fcvt_from_sint(types::F64X2, wide)
            }
            false => {
                let wide = self.cursor.ins().uwiden_low(half);
                self.cursor.ins().fcvt_from_uint(types::F64X2, wide)
            }
        })
    }

    /// Multiplies words into 64-bit lanes. Cranelift turns a product of widened words into one
    /// instruction.
    fn full_products(&mut self, a: clif::Value, b: clif::Value, signed: bool) -> [clif::Value; 2] {
        let a = self.widen(a, signed);
        let b = self.widen(b, signed);
        [0, 1].map(|half| self.cursor.ins().imul(a[half], b[half]))
    }

    pub fn high_product(&mut self, a: clif::Value, b: clif::Value, signed: bool) -> clif::Value {
        let products = self.full_products(a, b, signed);
        self.narrow(&products, true, types::I32X4)[0]
    }

    /// A 64-bit product whose factors both have 32 bits.
    pub fn widening_product(&mut self, a: Value, b: Value) -> Option<Pieces> {
        let source = self.source;
        let words = |factor: Value, signed: bool| {
            let fits = |&bits: &u64| {
                if signed { i32::try_from(bits as i64).is_ok() } else { bits >> 32 == 0 }
            };
            let extended = source.operands(source.unsplat(factor), Lanewise::Extend { signed });
            extended.map(|[words]| Ok(words)).or(source.constant(factor).filter(fits).map(Err))
        };
        let (signed, factors) =
            [false, true].into_iter().find_map(|it| Some((it, [words(a, it)?, words(b, it)?])))?;
        let [a, b] = factors.map(|factor| match factor {
            Ok(words) if source[words].vector => self.integers(words),
            Ok(word) => {
                let word = self.scalar(word, types::I32);
                smallvec::smallvec![self.cursor.ins().splat(types::I32X4, word); self.lanes / 4]
            }
            Err(bits) => smallvec::smallvec![self.constant(types::I32X4, bits); self.lanes / 4],
        });
        Some(a.into_iter().zip(b).flat_map(|(a, b)| self.full_products(a, b, signed)).collect())
    }
}
