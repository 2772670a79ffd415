//! Serves the matrix instructions, which a warp executes as one.

mod kernel;
mod pack;
mod panels;
mod vectors;

use std::ops::Range;

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::matrix::{LaneFault, Row, Sums, Warp, partial_warp};

use self::panels::Sources;
use self::vectors::{Avx2, Avx512};
use super::host::{Host, Line};
use super::request::Failure;
use crate::abi::{Location, MatrixJob, MatrixStep};

type Fault = (LaneFault, Location);

fn at(location: Location) -> impl Fn(LaneFault) -> Fault {
    move |fault| (fault, location)
}

impl Host<'_> {
    #[inline(never)]
    pub(super) fn matrix(
        &mut self,
        job: &MatrixJob,
        lanes: u32,
        first_thread: u32,
    ) -> Result<(), Failure> {
        let rows =
            self.context.fragments.rows.as_mut().expect("the program has matrix instructions");
        let mut sources = Sources {
            warp: Warp { memory: &mut self.memory, first_thread, lanes, sums: Sums::Fastest },
            global: (self.context.global, self.context.global_address),
        };
        let outcome = match lanes {
            u32::MAX => job.steps.iter().try_for_each(|step| {
                run(step, job.is_wide, &mut rows.0, &mut sources, &mut self.slabs)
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
    sources: &mut Sources,
    slabs: &mut Vec<Line>,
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
                rows[sums.clone()].fill([0; WARP_SIZE]);
            }
        }
        &MatrixStep::Widen(product, first) => product.widen(&mut rows[first..]),
        &MatrixStep::Narrow(product, first) => product.narrow(&mut rows[first..]),
        MatrixStep::Multiply(panels) => match is_wide.then(Avx512::detect).flatten() {
            Some(unit) => panels::run(unit, panels, rows, sources, slabs)?,
            None => {
                let unit = Avx2::detect().expect("panels are made only where they are supported");
                panels::run(unit, panels, rows, sources, slabs)?
            }
        },
    }
    Ok(())
}
