//! The matrix instructions, which a warp executes as one. The vector is a whole warp here.
//!
//! Consecutive ones are batched into one call of the host. Each leaves its results in rows of
//! memory where the next ones find them, so a fragment passes through registers only if other code
//! uses it.

use std::mem::offset_of;
use std::ops::Range;

use ptxrun_machine::matrix::{Matrix, Row};
use ptxrun_machine::program::Collective;
use rustc_hash::FxHashMap;

use super::Vectoriser;
use crate::abi::{Context, Fragments, Job, MatrixJob, MatrixStep};
use crate::ir::{Layout, Location, Op, ThreadOp, Ty, Value};

/// The matrix instructions that one call of the host runs.
#[derive(Default)]
struct Batch {
    steps: Vec<MatrixStep>,
    /// The index in `steps` of each source node.
    nodes: FxHashMap<Value, usize>,
    /// The row to which generated code has already written each operand.
    written: FxHashMap<Value, usize>,
    rows_used: usize,
}

fn layout(row: usize) -> Layout {
    Layout::row(Ty::I32, row * size_of::<Row>())
}

impl Vectoriser<'_> {
    /// Emits this node, together with the matrix nodes after it that can join its batch.
    pub(super) fn matrix(&mut self, first: Value) {
        if self.results.contains_key(&first) {
            return;
        }
        let source = self.source;
        let mut batch = Batch::default();
        let mut passed = Vec::new();
        for &value in
            source.blocks[source[first].block].nodes.iter().skip_while(|&&value| value != first)
        {
            match source[value].op {
                Op::Thread(ThreadOp::Matrix(op, location)) => {
                    // The pure nodes in between, mostly addresses, are emitted early so that they
                    // do not end the batch.
                    for pure in passed.drain(..) {
                        if source[pure].args.iter().all(|&arg| self.is_translated(arg)) {
                            self.translate(pure);
                        }
                    }
                    let is_ready = |&arg: &Value| {
                        self.is_translated(arg) || self.row_of(&batch, arg).is_some()
                    };
                    let fits =
                        batch.rows_used + op.first_result() + op.working_rows() <= Fragments::ROWS;
                    if !fits || !source[value].args.iter().all(is_ready) {
                        break;
                    }
                    self.add_step(&mut batch, value, op, location);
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
        let mut rows: Vec<_> = batch
            .nodes
            .iter()
            .map(|(&node, &step)| (step, node, results(&batch.steps[step])))
            .collect();
        rows.sort_by_key(|&(step, ..)| step);
        self.request(Job::Matrix(MatrixJob(batch.steps)));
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

    /// If a value is a result of the batch, returns its step and its index among that step's
    /// results.
    fn producer<'r>(&self, batch: &'r Batch, value: Value) -> Option<(&'r MatrixStep, usize)> {
        let Op::Thread(ThreadOp::Result(index)) = self.source[value].op else { return None };
        Some((&batch.steps[*batch.nodes.get(&self.source[value].args[0])?], index.into()))
    }

    fn row_of(&self, batch: &Batch, value: Value) -> Option<usize> {
        let produced = self.producer(batch, value).map(|(step, index)| step.results.start + index);
        produced.or_else(|| batch.written.get(&value).copied())
    }

    /// Returns the rows that hold these values, if the rows are consecutive.
    fn rows_of(&self, batch: &Batch, values: &[Value]) -> Option<Range<usize>> {
        let start = values.first().map_or(Some(0), |&first| self.row_of(batch, first))?;
        let rows = start..start + values.len();
        values
            .iter()
            .zip(rows.clone())
            .all(|(&value, row)| self.row_of(batch, value) == Some(row))
            .then_some(rows)
    }

    fn add_step(&mut self, batch: &mut Batch, node: Value, op: Matrix, location: Location) {
        let (factors, accumulator) = self.source[node].args.split_at(op.first_result());
        let (a, b) = factors.split_at(op.first_factor_rows());
        let mut copies = Vec::new();
        let factors = [a, b].map(|values| {
            self.rows_of(batch, values).unwrap_or_else(|| {
                let rows = self.fill_rows(batch, values, values.len(), &mut copies);
                batch.written.extend(values.iter().copied().zip(rows.clone()));
                rows
            })
        });
        // An accumulator is updated in place if it is all that an earlier step gave, and nothing
        // else needs it.
        let earlier = accumulator.first().and_then(|&first| self.producer(batch, first)).filter(
            |(step, _)| {
                step.op.result_count() == accumulator.len()
                    && step.results.len() >= op.working_rows()
                    && self
                        .rows_of(batch, accumulator)
                        .is_some_and(|rows| rows.start == step.results.start)
                    && accumulator.iter().all(|value| self.uses[value.index()] == 1)
            },
        );
        let results = match earlier {
            Some((step, _)) => step.results.clone(),
            None => self.fill_rows(batch, accumulator, op.working_rows(), &mut copies),
        };
        batch.nodes.insert(node, batch.steps.len());
        batch.steps.push(MatrixStep { op, location, copies, factors, results });
    }

    /// Allocates `count` rows, and fills the first ones with these values.
    fn fill_rows(
        &mut self,
        batch: &mut Batch,
        values: &[Value],
        count: usize,
        copies: &mut Vec<[usize; 2]>,
    ) -> Range<usize> {
        let rows = batch.rows_used..batch.rows_used + count;
        batch.rows_used = rows.end;
        for (&value, row) in values.iter().zip(rows.clone()) {
            if self.is_translated(value) {
                let base = self.fragments();
                let lanes = self.lanes(value);
                let all = self.b.int(Ty::Bool, 1);
                self.write(base, layout(row), lanes, all, true);
            } else {
                copies.push([self.row_of(batch, value).expect("an earlier step gives it"), row]);
            }
        }
        rows
    }
}
