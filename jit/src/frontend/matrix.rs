//! Translates the matrix instructions, which a warp executes as one.

use ptxrun_machine::compute::Width;
use ptxrun_machine::matrix::Matrix;
use ptxrun_machine::program::{Operand, Register};

use super::{Activation, Translator};
use crate::ir::{Args, Op, ThreadOp, Ty};

impl Translator<'_> {
    pub(super) fn matrix(
        &mut self,
        at: &Activation,
        op: Matrix,
        operands: &[Operand],
        results: &[Register],
    ) {
        let args: Args =
            operands.iter().map(|&operand| self.operand(at, operand, Width::B32)).collect();
        let node =
            self.b.node(Op::Thread(ThreadOp::Matrix(op, at.location, None)), Ty::I32, false, &args);
        self.write_results(at, results, node, Ty::I32);
    }
}
