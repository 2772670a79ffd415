//! Serves the matrix instructions, which a warp executes as one.

use std::ops::Range;

use ptxrun_machine::matrix::{LaneFault, Sums, Warp};

use super::host::Host;
use super::request::Failure;
use crate::abi::{MatrixJob, MatrixStep};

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
