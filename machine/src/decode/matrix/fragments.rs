//! `wmma.load` and `wmma.store`, which give fragments the layout that `mma` has.

use ptx_parser::isa::Role;
use ptx_parser::{self as ptx, Modifier as M};

use super::{element, position, shape};
use crate::compute::{Compute, IntegerOp, Type, Width};
use crate::decode::function::{Decoded, Decoder};
use crate::decode::operand::{Operands, integer};
use crate::matrix::{Element, LINES, Matrix, Tiles, Transposition};
use crate::program::{Access, Operand, Operation, Register, Special};
use crate::space::Space;

/// A matrix in memory. Its lines are the rows of `A` and of an accumulator, and the columns of `B`.
struct Fragment {
    element: Element,
    space: Space,
    start: Operand,
    /// The distance in bytes between the rows or columns in memory.
    stride: Operand,
    /// Whether the elements of a line are neighbours. If not, those of different lines are.
    along_lines: bool,
    /// The elements that a lane holds of each tile.
    share: usize,
    /// The first line of each tile, and its first element within a line.
    tiles: Vec<[usize; 2]>,
    is_factor: bool,
}

impl Fragment {
    /// The elements of one register.
    fn packed(&self) -> usize {
        self.element.per_register()
    }

    fn register_width(&self) -> Width {
        if self.element == Element::F64 { Width::B64 } else { Width::B32 }
    }

    /// What one access moves.
    fn piece(&self) -> Width {
        match self.element.bits() {
            8 if !self.along_lines => Width::B8,
            16 if !self.along_lines => Width::B16,
            _ => self.register_width(),
        }
    }
}

fn constant(value: usize) -> Operand {
    Operand::Immediate(value as u64)
}

/// Returns the type of addresses in a space. Shared ones wrap at 32 bits.
fn address_type(space: Space) -> Type {
    if space == Space::Shared { Type::U32 } else { Type::U64 }
}

impl Decoder<'_> {
    pub(super) fn move_fragment(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let fragment = self.fragment(instruction)?;
        let width = fragment.register_width();
        let piece = fragment.piece();
        if instruction.position(Role::D).is_none() {
            let (mut values, _) = self.matrix_values(instruction, Role::C)?;
            if piece != width {
                values = values.into_iter().flat_map(|value| self.split(value, width)).collect();
            }
            for (access, value) in self.piece_accesses(&fragment).into_iter().zip(values) {
                self.push(Operation::Store { access, values: [value].into_iter().collect() });
            }
            return Ok(());
        }
        let results = self.matrix_results(instruction, width)?;
        let (loaded, repeats) =
            results.split_at(fragment.tiles.len() * fragment.share / fragment.packed());
        if fragment.is_factor && fragment.element.bits() == 16 {
            self.load_tiles(&fragment, loaded);
        } else {
            self.load_pieces(&fragment, loaded);
        }
        for (&repeat, &first) in repeats.iter().zip(loaded.iter().cycle()) {
            self.assign(repeat, Compute::Move(width), &[Operand::Register(first)]);
        }
        Ok(())
    }

    fn fragment(&mut self, instruction: &ptx::Instruction) -> Decoded<Fragment> {
        let element = element(instruction.mnemonic.types[0])?;
        let [m, n, k] = shape(instruction)?;
        let matrix =
            self.choose(&[(M::A, Role::A), (M::B, Role::B), (M::C, Role::C), (M::D, Role::C)])?;
        let along_lines = self.choose(&[(M::Row, true), (M::Col, false)])? != (matrix == Role::B);
        let (lines, length, share) = match matrix {
            Role::A => (m, k, element.per_register()),
            Role::B => (n, k, element.per_register()),
            _ => (m, n, 2),
        };
        let mut tiles: Vec<_> = (0..lines)
            .step_by(LINES)
            .flat_map(|line| (0..length).step_by(4 * share).map(move |first| [line, first]))
            .collect();
        if matrix != Role::B {
            tiles.sort_by_key(|&[_, first]| first);
        }
        let (space, start) = self.matrix_address(instruction)?;
        let unpadded = constant(if along_lines { length } else { lines });
        let stride = self.source_for(instruction, Role::Stride)?.unwrap_or(unpadded);
        let stride = self.bytes_of(stride, element, space);
        Ok(Fragment {
            element,
            space,
            start,
            stride,
            along_lines,
            share,
            tiles,
            is_factor: matrix != Role::C,
        })
    }

    /// The size of a 32-bit number of elements, as wide as an address.
    fn bytes_of(&mut self, count: Operand, element: Element, space: Space) -> Operand {
        let ty = address_type(space);
        let count = self.resized(count, Type::U32, ty.width());
        let op = if element.bits() < 8 { IntegerOp::Shr } else { IntegerOp::Shl };
        self.value(
            Compute::Integer(op, ty),
            &[count, Operand::Immediate(element.bits().ilog2().abs_diff(3).into())],
        )
    }

    fn on_words(&mut self, op: IntegerOp, a: Operand, b: Operand) -> Operand {
        self.value(Compute::Integer(op, Type::U32), &[a, b])
    }

    /// The address of an element, given its number across the strides and its number within one.
    fn place_in_fragment(&mut self, fragment: &Fragment, [outer, inner]: [Operand; 2]) -> Operand {
        let ty = address_type(fragment.space);
        let outer = self.resized(outer, Type::U32, ty.width());
        let inner = self.bytes_of(inner, fragment.element, fragment.space);
        let offset =
            self.value(Compute::Integer(IntegerOp::MadLo, ty), &[outer, fragment.stride, inner]);
        self.value(Compute::Integer(IntegerOp::Add, ty), &[fragment.start, offset])
    }

    /// A lane's access for each piece of its registers, in order.
    fn piece_accesses(&mut self, fragment: &Fragment) -> Vec<Access> {
        let lane = self.read_special(Special::Lane);
        let line = self.on_words(IntegerOp::Shr, lane, constant(2));
        let word = self.on_words(IntegerOp::And, lane, constant(3));
        let first = self.on_words(IntegerOp::MulLo, word, constant(fragment.share));
        let [outer, inner] = if fragment.along_lines { [line, first] } else { [first, line] };
        let step = if fragment.along_lines { fragment.packed() } else { 1 };
        let mut accesses = Vec::new();
        for &[line, first] in &fragment.tiles {
            for at in (first..first + fragment.share).step_by(step) {
                let [strides, elements] =
                    if fragment.along_lines { [line, at] } else { [at, line] };
                let outer = self.on_words(IntegerOp::Add, outer, constant(strides));
                accesses.push(Access::weak(
                    fragment.space,
                    integer(fragment.piece(), false),
                    self.place_in_fragment(fragment, [outer, inner]),
                    (elements * fragment.element.bits() / 8) as i64,
                ));
            }
        }
        accesses
    }

    fn load_pieces(&mut self, fragment: &Fragment, results: &[Register]) {
        let accesses = self.piece_accesses(fragment);
        for (&result, accesses) in
            results.iter().zip(accesses.chunks(accesses.len() / results.len()))
        {
            let mut pieces = Operands::new();
            for &access in accesses {
                let piece = self.temporary(fragment.piece());
                self.push(Operation::Load { access, results: [piece].into_iter().collect() });
                pieces.push(Operand::Register(piece));
            }
            self.regroup(pieces, fragment.piece(), &[result]);
        }
    }

    /// Loads 16-bit factors as `ldmatrix` does, up to four tiles at a time.
    fn load_tiles(&mut self, fragment: &Fragment, results: &[Register]) {
        let lane = self.read_special(Special::Lane);
        let tile = self.on_words(IntegerOp::Shr, lane, constant(3));
        let line = self.on_words(IntegerOp::And, lane, constant(7));
        let mut loads = Vec::new();
        for (tiles, results) in fragment.tiles.chunks(4).zip(results.chunks(4)) {
            // The constants below hold one byte for each tile, which this shift selects.
            let shift = self.on_words(IntegerOp::Shl, tile, constant(3));
            let [lines, firsts] = [0, 1].map(|axis| {
                let table = tiles.iter().rfold(0, |table, tile| table << 8 | tile[axis]);
                let shifted = self.on_words(IntegerOp::Shr, constant(table), shift);
                self.on_words(IntegerOp::And, shifted, constant(0xff))
            });
            let [outer, inner] =
                if fragment.along_lines { [lines, firsts] } else { [firsts, lines] };
            let outer = self.on_words(IntegerOp::Add, outer, line);
            let address = self.place_in_fragment(fragment, [outer, inner]);
            let space = fragment.space;
            let count = tiles.len() as u8;
            let transposed = !fragment.along_lines;
            let transposition = transposed.then_some(Transposition::Halves);
            let op = Matrix::Load(Tiles { space, count, transposition, by_words: true });
            loads.push(Operation::Matrix {
                op,
                operands: self.address_words(space, address),
                results: results.into(),
            });
        }
        // The loads are emitted last, because a result may be the register of the address or the
        // stride.
        loads.into_iter().for_each(|load| self.push(load));
    }

    /// The whole address, of the type that its space has.
    pub(super) fn matrix_address(
        &mut self,
        instruction: &ptx::Instruction,
    ) -> Decoded<(Space, Operand)> {
        let Access { space, base, offset, .. } =
            self.address(instruction, position(instruction, Role::Address)?)?;
        let held = base.register().map_or(Width::B64, |base| self.width_of(base));
        let offset = Operand::Immediate(offset as u64 & held.mask());
        let sum =
            self.value(Compute::Integer(IntegerOp::Add, integer(held, false)), &[base, offset]);
        Ok((space, self.resized(sum, integer(held, false), address_type(space).width())))
    }

    pub(super) fn address_words(&mut self, space: Space, address: Operand) -> Vec<Operand> {
        if space == Space::Shared { vec![address] } else { self.split(address, Width::B64).into() }
    }
}
