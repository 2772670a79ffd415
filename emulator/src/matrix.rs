//! Runs the matrix instructions, which a warp executes as one.

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::matrix::{Element, Matrix, Rows, Sums, Warp};
use ptxrun_machine::program::{Operand, Order, Register};

use crate::block::{Block, Outcome};
use crate::observer::{AccessKind, MemoryAccess, Observer, Step};
use crate::paths::Strand;

fn read_operands(step: &Step, operands: &[Operand], rows: &mut Rows) {
    for (row, &operand) in rows.0.iter_mut().zip(operands) {
        *row = step.registers.values(operand);
    }
}

/// Tells the observer of an access for each tile, in which every lane has a word.
#[inline(never)]
pub fn report<O: Observer>(step: &Step, op: Matrix, operands: &[Operand], observer: &mut O) {
    let is_wanted = match op {
        Matrix::Load(_) | Matrix::Store(_) => true,
        Matrix::Warpgroup(_) => O::PRODUCT_TILES,
        Matrix::Product(_) | Matrix::Quads(_) | Matrix::Transpose => false,
    };
    if !is_wanted {
        return;
    }
    let mut rows = Rows::default();
    read_operands(step, &operands[..op.first_result()], &mut rows);
    let kind = if matches!(op, Matrix::Store(_)) { AccessKind::Store } else { AccessKind::Load };
    for (space, lines) in op.tiles_in_memory(&rows, (step.warp * WARP_SIZE) as u32) {
        let addresses =
            std::array::from_fn(|lane| lines[lane / 4].wrapping_add(lane as u64 % 4 * 4));
        observer.memory_access(
            step,
            &MemoryAccess { kind, order: Order::Weak, bytes: 4, space, addresses },
        );
    }
}

impl Block<'_> {
    #[inline(never)]
    pub(crate) fn run_matrix(
        &mut self,
        step: &Step,
        strand: Strand,
        op: Matrix,
        operands: &[Operand],
        results: &[Register],
    ) -> Outcome<()> {
        let mut rows = Rows::default();
        read_operands(step, operands, &mut rows);
        let first_thread = self.thread(0);
        let sums = match self.kernel.program.adds_as_compiled {
            true => Sums::Fastest,
            false => Sums::Like(self.launch.architecture),
        };
        let warp = Warp { memory: &mut self.memory, first_thread, lanes: step.executing, sums };
        let (factors, values) = rows.0.split_at_mut(op.first_result());
        op.run(factors.split_at(op.first_factor_rows()).into(), values, warp)
            .map_err(|fault| self.fault(strand, fault.lane, fault.kind))?;
        if sums == Sums::Fastest && op.sums().is_some_and(|[_, d]| d == Element::F32) {
            let words = values[..results.len()].as_flattened_mut().iter_mut();
            words
                .filter(|word| f32::from_bits(**word).is_nan())
                .for_each(|nan| *nan = u32::MAX >> 1);
        }
        for (&result, row) in results.iter().zip(values) {
            step.registers.rows.write(step.registers.slot(result).place, 0, *row);
        }
        Ok(())
    }
}
