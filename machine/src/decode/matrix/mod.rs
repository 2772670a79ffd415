//! Tensor-core instructions.

mod fragments;
mod products;

use ptx_parser::isa::Role;
use ptx_parser::{self as ptx, Modifier as M, Opcode};

use super::asynchronous::pending_groups;
use super::error::Refusal;
use super::function::{Decoded, Decoder};
use crate::compute::{Compute, Width};
use crate::matrix::{Element, LINES, Matrix, Tiles, Transposition};
use crate::program::Marker;
use crate::program::{BarrierOp, Operand, Operation, Order, Register};

fn element(ty: ptx::Type) -> Decoded<Element> {
    use ptx::Type as T;
    Ok(match ty {
        T::B1 => Element::B1,
        T::U4 => Element::U4,
        T::S4 => Element::S4,
        T::U8 => Element::U8,
        T::S8 => Element::S8,
        T::S32 => Element::S32,
        T::E4m3 => Element::E4m3,
        T::E5m2 => Element::E5m2,
        T::F16 => Element::F16,
        T::Bf16 => Element::Bf16,
        T::Tf32 => Element::Tf32,
        T::F32 => Element::F32,
        T::F64 => Element::F64,
        _ => return Err(Refusal::UnsupportedForm),
    })
}

/// Returns the `m`, `n` and `k` of an instruction.
fn shape(instruction: &ptx::Instruction) -> Decoded<[usize; 3]> {
    let shape = instruction.mnemonic.shape.ok_or(Refusal::UnsupportedForm)?;
    Ok([shape.m, shape.n, shape.k].map(usize::from))
}

fn position(instruction: &ptx::Instruction, role: Role) -> Decoded<usize> {
    instruction.position(role).ok_or(Refusal::UnsupportedForm)
}

impl Decoder<'_> {
    pub fn matrix(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::Sync, M::Aligned]);
        match instruction.mnemonic.opcode() {
            // A product is complete when its instruction is.
            Opcode::WgmmaFence => self.only(Operation::Mark(Marker::ProductFence)),
            Opcode::WgmmaCommit => self.only(Operation::Mark(Marker::CommitProducts)),
            Opcode::WgmmaWait => {
                let pending_groups = pending_groups(instruction).unwrap_or(0);
                self.push(Operation::Mark(Marker::WaitForProducts { pending_groups }));
                // One thread that is past this may hand back the memory that all four warps read.
                self.bare_barrier(BarrierOp::Warpgroup, Order::AcquireRelease)
            }
            opcode => {
                self.gather_warp();
                match opcode {
                    Opcode::WmmaLoad | Opcode::WmmaStore => self.move_fragment(instruction),
                    Opcode::WmmaMma | Opcode::Mma | Opcode::MmaSparse => {
                        self.warp_product(instruction)
                    }
                    Opcode::Wgmma => self.warpgroup_product(instruction),
                    Opcode::LdMatrix | Opcode::StMatrix => self.move_tiles(instruction),
                    Opcode::MovMatrix => {
                        self.accept(&[M::Trans]);
                        let tile = self.matrix_words(instruction, Role::A)?;
                        self.run_matrix(instruction, Matrix::Transpose, tile)
                    }
                    _ => Err(Refusal::UnsupportedForm),
                }
            }
        }
    }

    /// Decodes `ldmatrix` and `stmatrix`.
    fn move_tiles(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let matrices = self.choose(&[(M::X1, 1), (M::X2, 2), (M::X4, 4)])?;
        let [_, n, _] = shape(instruction)?;
        let count = (matrices * n / LINES) as u8;
        let transposition = self.take(M::Trans).then_some(match instruction.mnemonic.types[0] {
            ptx::Type::B8 => Transposition::Bytes,
            _ => Transposition::Halves,
        });
        let (space, address) = self.matrix_address(instruction)?;
        let tiles = Tiles { space, count, transposition, by_words: false };
        let mut operands = self.address_words(space, address);
        if instruction.mnemonic.opcode() == Opcode::LdMatrix {
            return self.run_matrix(instruction, Matrix::Load(tiles), operands);
        }
        operands.extend(self.matrix_words(instruction, Role::C)?);
        self.only(Operation::Matrix { op: Matrix::Store(tiles), operands, results: Vec::new() })
    }

    /// The registers or constants of an operand.
    fn matrix_values(
        &mut self,
        instruction: &ptx::Instruction,
        role: Role,
    ) -> Decoded<(Vec<Operand>, ptx::Type)> {
        let at = position(instruction, role)?;
        let (ty, _) = instruction.mnemonic.form.slots[at].value_type(&instruction.mnemonic);
        let elements = self.elements(&instruction.operands[at]);
        self.count_operands(elements.len())?;
        Ok((elements.iter().map(|element| self.source(element, ty)).collect::<Decoded<_>>()?, ty))
    }

    fn matrix_words(
        &mut self,
        instruction: &ptx::Instruction,
        role: Role,
    ) -> Decoded<Vec<Operand>> {
        let (values, ty) = self.matrix_values(instruction, role)?;
        if ty.bits() < 64 {
            return Ok(values);
        }
        Ok(values.into_iter().flat_map(|value| self.split(value, Width::B64)).collect())
    }

    fn matrix_results(
        &mut self,
        instruction: &ptx::Instruction,
        width: Width,
    ) -> Decoded<Vec<Register>> {
        let elements = self.elements(&instruction.operands[position(instruction, Role::D)?]);
        elements.iter().map(|element| self.destination(element, width)).collect()
    }

    /// Leaves the results in the operand `d`.
    fn run_matrix(
        &mut self,
        instruction: &ptx::Instruction,
        op: Matrix,
        operands: Vec<Operand>,
    ) -> Decoded {
        if instruction.mnemonic.types[0] != ptx::Type::F64 {
            let results = self.matrix_results(instruction, Width::B32)?;
            return self.only(Operation::Matrix { op, operands, results });
        }
        let words: Vec<_> = (0..op.result_count()).map(|_| self.temporary(Width::B32)).collect();
        self.push(Operation::Matrix { op, operands, results: words.clone() });
        for (result, pair) in
            self.matrix_results(instruction, Width::B64)?.into_iter().zip(words.chunks(2))
        {
            self.assign(
                result,
                Compute::Pack(Width::B32),
                &[pair[0], pair[1]].map(Operand::Register),
            );
        }
        Ok(())
    }
}
