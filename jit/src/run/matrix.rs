//! Serves the instructions that a warp does as one.

use std::mem::offset_of;
use std::ops::Range;

use ptxrun_machine::matrix::{LaneFault, Matrix, Rows, Sums, Warp};
use ptxrun_machine::program::{Operation, Program};

use super::host::Host;
use super::request::Failure;
use crate::ir::Location;

/// Where generated code leaves the operands, and finds the results.
#[derive(Default)]
#[repr(C)]
pub struct Fragments {
    rows: Option<Box<Rows<{ Self::ROWS }>>>,
}

impl Fragments {
    pub const ROWS: usize = 512;
    /// Where the address of the rows is.
    pub const POINTER: usize = offset_of!(Self, rows);

    pub fn are_needed_by(program: &Program) -> bool {
        let mut instructions = program.functions.iter().flat_map(|function| &function.body);
        instructions.any(|instruction| matches!(instruction.operation, Operation::Matrix { .. }))
    }

    pub fn new(needed: bool) -> Self {
        Self { rows: needed.then(Box::default) }
    }
}

/// Instructions to run one after another.
pub struct MatrixJob(pub Vec<MatrixStep>);

pub struct MatrixStep {
    pub op: Matrix,
    pub location: Location,
    /// From one row to another, before it runs.
    pub copies: Vec<[usize; 2]>,
    pub factors: [Range<usize>; 2],
    /// Apart from the factors.
    pub results: Range<usize>,
}

impl Host<'_> {
    #[inline(never)]
    pub(super) fn matrix(
        &mut self,
        job: &MatrixJob,
        lanes: u32,
        first_thread: u32,
    ) -> Result<(), Failure> {
        let rows = &mut self
            .context
            .fragments
            .rows
            .as_mut()
            .expect("the program has matrix instructions")
            .0;
        for MatrixStep { op, location, copies, factors, results } in &job.0 {
            for &[from, to] in copies {
                rows[to] = rows[from];
            }
            let (before, rest) = rows.split_at_mut(results.start);
            let (own, after) = rest.split_at_mut(results.len());
            let factor = |rows: &Range<usize>| match before.get(rows.clone()) {
                Some(rows) => rows,
                None => &after[rows.start - results.end..rows.end - results.end],
            };
            let warp = Warp { memory: &mut self.memory, first_thread, lanes, sums: Sums::Fastest };
            op.run([factor(&factors[0]), factor(&factors[1])], own, warp).map_err(
                |LaneFault { lane, kind }| Failure {
                    kind,
                    thread: first_thread + lane as u32,
                    location: *location,
                },
            )?;
        }
        Ok(())
    }
}
