//! Moves and conversions.

use ptx_parser::{self as ptx, Modifier as M};
use smallvec::{SmallVec, smallvec};

use super::arithmetic::lower_bound;
use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::operand::{Operands, machine_type, resize, width};
use crate::compute::{Compute, FloatMode, FloatOp, Format, IntegerOp, Rounding, Type, Width};
use crate::encoding::Encoding;
use crate::program::{Operand, Register};

const INTEGRAL_ROUNDINGS: [(M, Rounding); 4] = [
    (M::Rni, Rounding::NearestEven),
    (M::Rzi, Rounding::Zero),
    (M::Rmi, Rounding::Down),
    (M::Rpi, Rounding::Up),
];

impl Decoder<'_> {
    pub fn mov(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::V2, M::V4]);
        let ty = instruction.mnemonic.types[0];
        let lanes = instruction.mnemonic.lanes();
        let part_type = |parts: usize| match parts == lanes {
            true => Ok(ty),
            false => ptx::Type::untyped(ty.bits() / parts as u32).ok_or(Refusal::UnsupportedForm),
        };

        let elements = self.elements(&instruction.operands[1]);
        let from = part_type(elements.len())?;
        let values = match from {
            ptx::Type::B128 => self.source_halves(&elements[0])?,
            _ => {
                elements.iter().map(|element| self.source(element, from)).collect::<Decoded<_>>()?
            }
        };
        let elements = self.elements(&instruction.operands[0]);
        let results: SmallVec<_> = match part_type(elements.len())? {
            ptx::Type::B128 => self.destination_halves(&elements[0]),
            to => elements
                .iter()
                .map(|element| self.destination(element, width(to)))
                .collect::<Decoded<_>>()?,
        };
        self.regroup(values, width(from), &results);
        Ok(())
    }

    /// Moves the bits of `values`, each of width `from`, into registers that hold as many bits in
    /// all.
    pub fn regroup(&mut self, mut values: Operands, mut from: Width, results: &[Register]) {
        while values.len() > 2 * results.len() {
            let pack = Compute::Pack(from);
            values = values.chunks(2).map(|pair| self.value(pack, pair)).collect();
            from = pack.result_width();
        }
        if results.len() > 1
            && results.iter().any(|&result| values.contains(&Operand::Register(result)))
        {
            values =
                values.iter().map(|&value| self.value(Compute::Move(from), &[value])).collect();
        }
        let parts = results.len() / values.len();
        for (at, &result) in results.iter().enumerate() {
            match parts {
                0 => self.assign(result, Compute::Pack(from), &values[2 * at..][..2]),
                1 => self.assign(result, Compute::Move(from), &[values[at]]),
                _ => {
                    let unpack = Compute::Unpack {
                        whole: from,
                        part: self.width_of(result),
                        index: (at % parts) as u8,
                    };
                    self.assign(result, unpack, &[values[at / parts]]);
                }
            }
        }
    }

    pub fn cvt(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let target = instruction.mnemonic.types[0];
        let source = instruction.mnemonic.types[1];
        let [to, from] = [target, source].map(|ty| ty.half().unwrap_or(ty));
        let sources = self.sources(instruction)?;
        let (op, operands, held) = if target == to {
            let (op, operands) = self.conversion(to, from, sources[0])?;
            (op, operands, machine_type(to))
        } else {
            let mut halves = Operands::new();
            for index in 0..2 {
                // Of two sources, the first goes to the high half.
                let value = sources[(sources.len() - 1).saturating_sub(index.into())];
                let value = match source {
                    ptx::Type::E2m1x2 => self.nibble_of(value, index),
                    _ => self.half_of(value, source, index),
                };
                let (op, operands) = self.conversion(to, from, value)?;
                halves.push(self.value(op, &operands));
            }
            if target == ptx::Type::E2m1x2 {
                let [low, high] = [0, 1].map(|at| self.resized(halves[at], Type::U8, Width::B32));
                let four = Operand::Immediate(4);
                let insert = Compute::Integer(IntegerOp::Bfi, Type::U32);
                (insert, smallvec![high, low, four, four], Type::U32)
            } else {
                (Compute::Pack(width(to)), halves, machine_type(target))
            }
        };
        let result = self.destination(&instruction.operands[0], held.width())?;
        if self.width_of(result) == held.width() {
            self.assign(result, op, &operands);
        } else {
            let narrow = self.value(op, &operands);
            self.assign(result, resize(held, self.width_of(result)), &[narrow]);
        }
        Ok(())
    }

    /// Returns a byte whose low four bits are the low or the high half of `byte`.
    fn nibble_of(&mut self, byte: Operand, index: u8) -> Operand {
        if index == 0 {
            return byte;
        }
        let word = self.resized(byte, Type::U8, Width::B32);
        let high = self.integer_value(IntegerOp::Shr, Type::U32, word, Operand::Immediate(4));
        self.resized(high, Type::U32, Width::B8)
    }

    /// Emits all of a scalar conversion but the step that gives its result.
    fn conversion(
        &mut self,
        target: ptx::Type,
        source: ptx::Type,
        mut value: Operand,
    ) -> Decoded<(Compute, Operands)> {
        let to = machine_type(target);
        let mut from = machine_type(source);
        let mut mode = self.float_mode();
        let integral = self
            .take_one(&INTEGRAL_ROUNDINGS)
            .inspect(|&rounding| mode.rounding = rounding)
            .is_some();
        if source == ptx::Type::Ue8m0 {
            return Ok(self.scale_to_bf16(value));
        }
        let source_format = self.format(source, mode.rounding);
        if let Some(format) = source_format {
            if to == Type::F16 && !self.take(M::Relu) {
                return Ok((Compute::Decode(format), smallvec![value]));
            }
            value = self.value(Compute::Decode(format), &[value]);
            from = Type::F16;
            if to == Type::F16 {
                return Ok((lower_bound(to), smallvec![value, Operand::Immediate(0)]));
            }
        }
        let format = self.format(target, mode.rounding);
        let is_to_scale = target == ptx::Type::Ue8m0;
        if (format.or(source_format).is_some() || is_to_scale) && from != Type::F32 {
            let mode = FloatMode::default();
            value = self.value(Compute::Convert { to: Type::F32, from, mode, integral }, &[value]);
            from = Type::F32;
        }
        if is_to_scale {
            return Ok(self.scale_of_f32(value, mode.rounding));
        }

        // The bounds are numbers of the result's type, so they can apply before the rounding.
        let single = |bound: f32| Operand::Immediate(bound.to_bits().into());
        let largest = match format {
            _ if !self.take(M::SatFinite) => None,
            Some(format) => (!format.saturates()).then_some(format.encoding().largest()),
            None if to == Type::Bf16 => Some(Encoding::BF16.largest()),
            None => Some(Encoding::F16.largest()),
        };
        if let Some(least) =
            if self.take(M::Relu) { Some(0.0) } else { largest.map(|largest| -largest) }
        {
            value = self.value(lower_bound(from), &[value, single(least)]);
        }
        if let Some(largest) = largest {
            let minimum = FloatOp::Min { propagate_nan: true, xorsign_abs: false };
            value = self.value(
                Compute::Float(minimum, from, FloatMode::default()),
                &[value, single(largest)],
            );
        }
        Ok((
            format.map_or(Compute::Convert { to, from, mode, integral }, Compute::Encode),
            smallvec![value],
        ))
    }

    fn format(&mut self, ty: ptx::Type, rounding: Rounding) -> Option<Format> {
        Some(match ty {
            ptx::Type::E4m3 => Format::E4m3,
            ptx::Type::E5m2 => Format::E5m2,
            ptx::Type::E2m3 => Format::E2m3,
            ptx::Type::E3m2 => Format::E3m2,
            ptx::Type::E2m1 => Format::E2m1,
            ptx::Type::Tf32 if self.take(M::Rna) => Format::Tf32TiesAway,
            ptx::Type::Tf32 if rounding == Rounding::Zero => Format::Tf32TowardZero,
            ptx::Type::Tf32 => Format::Tf32,
            _ => return None,
        })
    }

    pub fn cvt_pack(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::Pack, M::Sat]);
        let ty = instruction.mnemonic.types[0];
        let bits = ty.bits();
        let least = if ty.is_signed() { -1 << (bits - 1) } else { 0i32 };
        let number = |value: i32| Operand::Immediate((value as u32).into());
        let op = |op| Compute::Integer(op, Type::S32);
        let sources = self.sources(instruction)?;
        let [high, low] = [sources[0], sources[1]].map(|value| {
            let value = self.value(op(IntegerOp::Max), &[value, number(least)]);
            self.value(op(IntegerOp::Min), &[value, number(least + (1 << bits) - 1)])
        });
        let insert = Compute::Integer(IntegerOp::Bfi, Type::U32);
        let bits = bits as i32;
        let pair = self.value(insert, &[high, low, number(bits), number(bits)]);
        let rest = sources.get(2).copied().unwrap_or(number(0));
        self.write(
            &instruction.operands[0],
            insert,
            &[rest, pair, number(2 * bits), number(32 - 2 * bits)],
        )
    }
}
