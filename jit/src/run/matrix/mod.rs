//! Serves the matrix instructions, which a warp executes as one.

mod descriptors;
mod kernel;
mod pack;
mod panels;
mod sources;
mod vectors;

use std::ops::Range;

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::matrix::{LaneFault, Row, Sums, Warp, partial_warp};

pub use self::panels::Packed;
use self::sources::Sources;
use self::vectors::{Avx2, Avx512};
use super::host::Host;
use super::request::Failure;
use crate::abi::{Fragments, Location, MatrixJob, MatrixStep};

type Fault = (LaneFault, Location);

fn at(location: Location) -> impl Fn(LaneFault) -> Fault {
    move |fault| (fault, location)
}

/// Returns the rows among which a row of sums is, and the number of the first of them.
fn home_of<'a>(
    sums: usize,
    rows: &'a mut [Row],
    resident: &'a mut [Row],
) -> (&'a mut [Row], usize) {
    if sums < Fragments::ROWS { (rows, 0) } else { (resident, Fragments::ROWS) }
}

impl Host<'_> {
    #[inline(never)]
    pub(super) fn matrix(
        &mut self,
        job: &MatrixJob,
        lanes: u32,
        first_thread: u32,
    ) -> Result<(), Failure> {
        let resident = job.resident.map_or(&mut [][..], |(address, count)| {
            let first = std::ptr::with_exposed_provenance_mut(self.argument(address, 0) as usize);
            // SAFETY: the rows are in the running warp's record, which nothing else uses meanwhile.
            unsafe { std::slice::from_raw_parts_mut(first, count) }
        });
        let rows =
            self.context.fragments.rows.as_mut().expect("the program has matrix instructions");
        let mut sources = Sources {
            warp: Warp { memory: &mut self.memory, first_thread, lanes, sums: Sums::Fastest },
            global: (self.context.global, self.context.global_address),
        };
        let outcome = match lanes {
            u32::MAX => job.steps.iter().try_for_each(|step| {
                run(step, job.is_wide, &mut rows.0, resident, &mut sources, &mut self.packed)
            }),
            _ => Err((partial_warp(lanes), job.location)),
        };
        outcome.map_err(|(LaneFault { lane, kind }, location)| Failure {
            kind,
            thread: first_thread + lane as u32,
            location,
        })
    }
}

fn run(
    step: &MatrixStep,
    is_wide: bool,
    rows: &mut [Row],
    resident: &mut [Row],
    sources: &mut Sources,
    packed: &mut Packed,
) -> Result<(), Fault> {
    match step {
        &MatrixStep::Copy { from, to } => rows[to] = rows[from],
        MatrixStep::Instruction { op, location, factors, results } => {
            let (before, rest) = rows.split_at_mut(results.start);
            let (own, after) = rest.split_at_mut(results.len());
            let factor = |rows: &Range<usize>| match before.get(rows.clone()) {
                Some(rows) => rows,
                None => &after[rows.start - results.end..rows.end - results.end],
            };
            let warp = Warp { memory: sources.warp.memory, ..sources.warp };
            op.run([factor(&factors[0]), factor(&factors[1])], own, warp).map_err(at(*location))?;
        }
        MatrixStep::Clear { unless, sums } => {
            if rows[*unless][0] == 0 {
                let (rows, first) = home_of(sums.start, rows, resident);
                rows[sums.start - first..sums.end - first].fill([0; WARP_SIZE]);
            }
        }
        &MatrixStep::Widen(product, first) => product.widen(&mut rows[first..]),
        &MatrixStep::Narrow(product, first) => product.narrow(&mut rows[first..]),
        MatrixStep::Multiply(panels) => match is_wide.then(Avx512::detect).flatten() {
            Some(unit) => panels::run(unit, panels, rows, resident, sources, packed)?,
            None => {
                let unit = Avx2::detect().expect("panels are made only where they are supported");
                panels::run(unit, panels, rows, resident, sources, packed)?
            }
        },
    }
    Ok(())
}
