//! The instructions that a warp does as one. The vector is a whole warp here.
//!
//! A run of them is one call of the host. Each leaves its results in rows of memory where the next ones find
//! them, so a fragment passes through registers only if other code uses it.

use std::mem::offset_of;
use std::ops::Range;

use ptxrun_machine::matrix::{Matrix, Row};
use ptxrun_machine::program::Collective;
use rustc_hash::FxHashMap;

use super::Vectoriser;
use crate::abi::{Context, Fragments, Job, MatrixJob, MatrixStep};
use crate::ir::{Layout, Location, Op, ThreadOp, Ty, Value};

#[derive(Default)]
struct Run {
    steps: Vec<MatrixStep>,
    /// The step for each source node.
    nodes: FxHashMap<Value, usize>,
    /// The rows of the factors that generated code has written.
    written: FxHashMap<Value, usize>,
    rows_used: usize,
}

fn layout(row: usize) -> Layout {
    Layout::row(Ty::I32, row * size_of::<Row>())
}

impl Vectoriser<'_> {
    /// Gives results to this node, and to those that can run with it.
    pub(super) fn matrix(&mut self, first: Value) {
        if self.results.contains_key(&first) {
            return;
        }
        let source = self.source;
        let mut run = Run::default();
        let mut passed = Vec::new();
        for &value in
            source.blocks[source[first].block].nodes.iter().skip_while(|&&value| value != first)
        {
            match source[value].op {
                Op::Thread(ThreadOp::Matrix(op, location)) => {
                    // Their addresses, mostly.
                    for pure in passed.drain(..) {
                        if source[pure].args.iter().all(|&arg| self.is_translated(arg)) {
                            self.translate(pure);
                        }
                    }
                    let is_ready =
                        |&arg: &Value| self.is_translated(arg) || self.row_of(&run, arg).is_some();
                    let fits =
                        run.rows_used + op.first_result() + op.working_rows() <= Fragments::ROWS;
                    if !fits || !source[value].args.iter().all(is_ready) {
                        break;
                    }
                    self.add_step(&mut run, value, op, location);
                }
                Op::Thread(
                    ThreadOp::Result(_)
                    | ThreadOp::Collective(Collective::Sync, _)
                    | ThreadOp::Compute(_),
                ) => {}
                op if op.is_pure() => passed.push(value),
                _ => break,
            }
        }

        let results = |step: &MatrixStep| step.results.clone().take(step.op.result_count());
        let mut rows: Vec<_> = run
            .nodes
            .iter()
            .map(|(&node, &step)| (step, node, results(&run.steps[step])))
            .collect();
        rows.sort_by_key(|&(step, ..)| step);
        self.request(Job::Matrix(MatrixJob(run.steps)));
        let base = self.fragments();
        for (_, node, rows) in rows {
            let values = rows.map(|row| self.read(Ty::I32, base, layout(row))).collect();
            self.results.insert(node, values);
        }
    }

    fn is_translated(&self, value: Value) -> bool {
        self.values[value.index()].is_some()
    }

    fn fragments(&mut self) -> Value {
        self.b.field(Ty::I64, offset_of!(Context, fragments) + Fragments::POINTER)
    }

    /// The step whose result a value is, and which result.
    fn producer<'r>(&self, run: &'r Run, value: Value) -> Option<(&'r MatrixStep, usize)> {
        let Op::Thread(ThreadOp::Result(index)) = self.source[value].op else { return None };
        Some((&run.steps[*run.nodes.get(&self.source[value].args[0])?], index.into()))
    }

    fn row_of(&self, run: &Run, value: Value) -> Option<usize> {
        let produced = self.producer(run, value).map(|(step, index)| step.results.start + index);
        produced.or_else(|| run.written.get(&value).copied())
    }

    /// The rows that hold these values, if they follow one another.
    fn rows_of(&self, run: &Run, values: &[Value]) -> Option<Range<usize>> {
        let start = values.first().map_or(Some(0), |&first| self.row_of(run, first))?;
        let rows = start..start + values.len();
        values
            .iter()
            .zip(rows.clone())
            .all(|(&value, row)| self.row_of(run, value) == Some(row))
            .then_some(rows)
    }

    fn add_step(&mut self, run: &mut Run, node: Value, op: Matrix, location: Location) {
        let (factors, accumulator) = self.source[node].args.split_at(op.first_result());
        let (a, b) = factors.split_at(op.first_factor_rows());
        let mut copies = Vec::new();
        let factors = [a, b].map(|values| {
            self.rows_of(run, values).unwrap_or_else(|| {
                let rows = self.fill_rows(run, values, values.len(), &mut copies);
                run.written.extend(values.iter().copied().zip(rows.clone()));
                rows
            })
        });
        // An accumulator is updated in place if it is all that an earlier step gave, and nothing else needs it.
        let earlier =
            accumulator.first().and_then(|&first| self.producer(run, first)).filter(|(step, _)| {
                step.op.result_count() == accumulator.len()
                    && step.results.len() >= op.working_rows()
                    && self
                        .rows_of(run, accumulator)
                        .is_some_and(|rows| rows.start == step.results.start)
                    && accumulator.iter().all(|value| self.uses[value.index()] == 1)
            });
        let results = match earlier {
            Some((step, _)) => step.results.clone(),
            None => self.fill_rows(run, accumulator, op.working_rows(), &mut copies),
        };
        run.nodes.insert(node, run.steps.len());
        run.steps.push(MatrixStep { op, location, copies, factors, results });
    }

    /// Takes `count` new rows, which start with these values.
    fn fill_rows(
        &mut self,
        run: &mut Run,
        values: &[Value],
        count: usize,
        copies: &mut Vec<[usize; 2]>,
    ) -> Range<usize> {
        let rows = run.rows_used..run.rows_used + count;
        run.rows_used = rows.end;
        for (&value, row) in values.iter().zip(rows.clone()) {
            if self.is_translated(value) {
                let base = self.fragments();
                let lanes = self.lanes(value);
                let all = self.b.int(Ty::Bool, 1);
                self.write(base, layout(row), lanes, all, true);
            } else {
                copies.push([self.row_of(run, value).expect("an earlier step gives it"), row]);
            }
        }
        rows
    }
}
