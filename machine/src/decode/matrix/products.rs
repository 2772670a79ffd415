//! `wmma.mma`, `mma` and `wgmma.mma_async`.

use ptx_parser::isa::Role;
use ptx_parser::{self as ptx, Modifier as M, Opcode};

use super::{element, shape};
use crate::compute::{Compute, Rounding, Width};
use crate::decode::error::Refusal;
use crate::decode::function::{Decoded, Decoder};
use crate::matrix::{Element, LINES, Major, Matrix, Mode, Product, Quads, Warpgroup};
use crate::program::Operand;

#[rustfmt::skip]
const MODES: [(M, Mode); 7] = [
    (M::SatFinite, Mode::Saturate), (M::Xor, Mode::Xor), (M::And, Mode::Plain),
    (M::Rn, Mode::Plain), (M::Rz, Mode::Round(Rounding::Zero)),
    (M::Rm, Mode::Round(Rounding::Down)), (M::Rp, Mode::Round(Rounding::Up)),
];

impl Decoder<'_> {
    fn matrix_product(&mut self, instruction: &ptx::Instruction) -> Decoded<Product> {
        self.accept(&[M::Row, M::Col, M::Sp, M::SpOrdered, M::Popc]);
        let types = instruction
            .mnemonic
            .types
            .iter()
            .map(|&ty| element(ty))
            .collect::<Decoded<Vec<_>>>()?;
        let [d, a, b, c] = match types[..] {
            [d, c] => [d, Element::F16, Element::F16, c],
            [d, a, b] => [d, a, b, d],
            [d, a, b, c] => [d, a, b, c],
            _ => return Err(Refusal::UnsupportedForm),
        };
        let [m, n, k] = shape(instruction)?;
        Ok(Product {
            row_tiles: (m / LINES) as u8,
            column_tiles: (n / LINES) as u8,
            depth: (k / (4 * b.per_register())) as u8,
            a,
            b,
            c,
            d,
            selector: instruction.constant(Role::Selector).map(|selector| selector as u8),
            mode: self.take_one(&MODES).unwrap_or(Mode::Plain),
        })
    }

    pub(super) fn warp_product(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let mnemonic = &instruction.mnemonic;
        let product = self.matrix_product(instruction)?;
        let mut operands = self.matrix_words(instruction, Role::A)?;
        let mut b = self.matrix_words(instruction, Role::B)?;
        if mnemonic.opcode() == Opcode::WmmaMma {
            // The rest of a fragment of halves repeats these.
            operands.truncate(product.a_rows());
            b.truncate(product.b_rows());
        }
        operands.extend(b);
        operands.extend(self.source_for(instruction, Role::Metadata)?);
        operands.extend(self.matrix_words(instruction, Role::C)?);
        let mut layouts =
            mnemonic.modifiers.iter().filter(|modifier| matches!(modifier, M::Row | M::Col));
        let along_k = [M::Row, M::Col].map(|usual| layouts.next() == Some(&usual));
        let op = match product {
            Product { depth: 0, c, d, .. } => Matrix::Quads(Quads { along_k, c, d }),
            _ => Matrix::Product(product),
        };
        self.run_matrix(instruction, op, operands)
    }

    pub(super) fn warpgroup_product(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let major =
            |role| if instruction.constant(role) == Some(1) { Major::Across } else { Major::K };
        let warpgroup = Warpgroup {
            product: Product { row_tiles: 2, ..self.matrix_product(instruction)? },
            a: instruction.position(Role::DescriptorA).map(|_| major(Role::TransposeA)),
            b: major(Role::TransposeB),
            negate: instruction.constant(Role::ScaleA) != instruction.constant(Role::ScaleB),
        };
        let mut operands = self.matrix_words(instruction, Role::DescriptorB)?;
        let adds = self.required_source(instruction, Role::ScaleD)?;
        operands.push(self.value(
            Compute::Select(Width::B32),
            &[Operand::Immediate(1), Operand::Immediate(0), adds],
        ));
        operands.extend(
            self.matrix_words(instruction, warpgroup.a.map_or(Role::A, |_| Role::DescriptorA))?,
        );
        operands.extend(self.source_for(instruction, Role::Metadata)?);
        operands.extend(self.matrix_words(instruction, Role::D)?);
        self.run_matrix(instruction, Matrix::Warpgroup(warpgroup), operands)
    }
}
