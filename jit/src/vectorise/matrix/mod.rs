//! The matrix instructions, which a warp executes as one. The vector is a whole warp here.
//!
//! Consecutive ones are batched into one call of the host. Each leaves its results in rows of
//! memory where the next ones find them, so a fragment passes through registers only if other code
//! uses it.

mod fusion;

use std::mem::offset_of;
use std::ops::Range;

use ptxrun_machine::matrix::{Matrix, Row, Transposition, Warpgroup};
use ptxrun_machine::program::{Collective, Order};
use rustc_hash::FxHashMap;

use self::fusion::{Instruction, fuse};
use super::Vectoriser;
use crate::abi::{Context, Fragments, Job, MatrixJob, Panels, Source};
use crate::ir::{Function, Home, Layout, Location, Op, Slot, ThreadOp, Ty, Value};
use crate::plan::{Flow, Shapes};

/// The matrix instructions that one call of the host runs.
#[derive(Default)]
struct Batch {
    steps: Vec<Instruction>,
    /// The index in `steps` of each source node.
    nodes: FxHashMap<Value, usize>,
    /// The row to which generated code has already written each operand.
    written: FxHashMap<Value, usize>,
    /// How often each value is a tile of a product that is fused.
    fused_uses: FxHashMap<Value, u32>,
    rows_used: usize,
    loads: bool,
    stores: bool,
}

impl Batch {
    /// Whether a product adds to this row in which an accumulator resides.
    fn updates(&self, row: u16) -> bool {
        self.steps.iter().any(|step| step.results.contains(&(Fragments::ROWS + usize::from(row))))
    }
}

const POINTER: usize = offset_of!(Context, fragments) + Fragments::POINTER;

/// Returns the matrix node after which no other runs, if there is one.
pub fn last_node(function: &Function, flow: &Flow, shapes: &Shapes) -> Option<Value> {
    let is_matrix = |&value: &Value| matches!(function[value].op, Op::Thread(ThreadOp::Matrix(..)));
    let position = |&value: &Value| shapes.schedule().position(function[value].block);
    let last = function.values().filter(is_matrix).max_by_key(position)?;
    flow.tree.loops.innermost(function[last].block).is_none().then_some(last)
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
                Op::Thread(ThreadOp::Matrix(op, location, resident)) => {
                    // The addresses, loads and first sums in between are emitted early, so that they do not end
                    // the batch.
                    let is_stuck = passed.drain(..).any(|earlier: Value| {
                        let is_ready =
                            source[earlier].args.iter().all(|&arg| self.is_translated(arg))
                            && !matches!(source[earlier].op, Op::Thread(ThreadOp::Put(row)) if batch.updates(row));
                        if is_ready {
                            self.translate(earlier);
                        }
                        !is_ready && !source[earlier].op.is_pure()
                    });
                    // A fused product makes its loads late, so no store may follow one.
                    if is_stuck || (batch.loads && matches!(op, Matrix::Store(_))) {
                        break;
                    }
                    let is_ready = |&arg: &Value| {
                        self.is_translated(arg) || self.row_of(&batch, arg).is_some()
                    };
                    let fits = batch.rows_used
                        + op.first_result()
                        + resident.map_or(op.working_rows(), |_| 0)
                        <= Fragments::ROWS;
                    if !fits || !source[value].args.iter().all(is_ready) {
                        break;
                    }
                    self.add_step(&mut batch, value, op, location, resident);
                }
                Op::Thread(
                    ThreadOp::Result(_)
                    | ThreadOp::Collective(Collective::Sync, _)
                    | ThreadOp::Compute(_),
                ) => {}
                Op::Thread(ThreadOp::Load(access, _))
                    if access.order == Order::Weak && !batch.stores =>
                {
                    passed.push(value)
                }
                Op::Thread(ThreadOp::Put(_)) => passed.push(value),
                op if op.is_pure() => passed.push(value),
                _ => break,
            }
        }

        let results = |step: &Instruction| {
            step.results.clone().take(step.op.result_count()).filter(|&row| row < Fragments::ROWS)
        };
        let mut rows: Vec<_> = batch
            .nodes
            .iter()
            .map(|(&node, &step)| (step, node, results(&batch.steps[step])))
            .collect();
        rows.sort_by_key(|&(step, ..)| step);
        let resident_rows = self.routine.storage.resident_rows as usize;
        let resident = (resident_rows > 0).then(|| {
            let (record, Layout { offset, .. }) = self.resident_row(0);
            let first = self.b.add(record, i64::from(offset));
            (self.argument(first, 0), resident_rows)
        });
        self.request(Job::Matrix(MatrixJob {
            resident,
            location: batch.steps[0].location,
            is_wide: self.routine.backend.register_lanes() >= 16,
            steps: fuse(&batch.steps, &self.fused_loads(&batch)),
        }));
        // The results of the last batch stay in their rows, so each can be read where it is used. A
        // pointer that is loaded here keeps those reads behind the call.
        let stay = self.last_matrix.is_some_and(|last| batch.nodes.contains_key(&last));
        let context = self.b.context();
        let base = self.read(Ty::I64, context, Layout::scalar(Ty::I64, POINTER));
        for (_, node, rows) in rows {
            let read = |row| match stay {
                true => self.b.node(Op::ReadOnly(layout(row)), Ty::I32, true, &[base]),
                false => self.read(Ty::I32, base, layout(row)),
            };
            let values = rows.map(read).collect();
            self.results.insert(node, values);
        }
    }

    fn resident_row(&mut self, row: u16) -> (Value, Layout) {
        let offset = Slot::RESIDENT_OFFSET + u32::from(row) * Slot::ROW_BYTES;
        (self.slot_base(Home::Thread), Layout::row(Ty::I32, offset as usize))
    }

    pub(super) fn take(&mut self, row: u16) -> Value {
        let (record, layout) = self.resident_row(row);
        self.read(Ty::I32, record, layout)
    }

    /// Emits a `Put`, unless a batch has done so.
    pub(super) fn put(&mut self, node: Value, row: u16) {
        if self.results.insert(node, Vec::new()).is_none() {
            let (record, layout) = self.resident_row(row);
            let lanes = self.lanes(self.source[node].args[0]);
            self.write(record, layout, lanes, self.mask, true);
        }
    }

    /// Finds the loads whose results only fused products use. Returns their tiles, by row.
    fn fused_loads(&self, batch: &Batch) -> FxHashMap<usize, Source> {
        let mut fused_results = FxHashMap::<Value, u32>::default();
        for (&value, &uses) in &batch.fused_uses {
            if uses == self.uses[value.index()] && self.producer(batch, value).is_some() {
                *fused_results.entry(self.source[value].args[0]).or_default() += 1;
            }
        }
        let mut sources = FxHashMap::default();
        for (node, count) in fused_results {
            let Instruction { op, location, ref factors, ref results, .. } =
                batch.steps[batch.nodes[&node]];
            if let Matrix::Load(tiles) = op
                && tiles.transposition != Some(Transposition::Bytes)
                && count == tiles.count.into()
            {
                let source = |index| Source::Loaded { tiles, address: factors[0], index, location };
                sources.extend(results.clone().zip((0..).map(source)));
            }
        }
        sources
    }

    pub(super) fn is_translated(&self, value: Value) -> bool {
        self.values[value.index()].is_some()
    }

    fn fragments(&mut self) -> Value {
        self.b.field(Ty::I64, POINTER)
    }

    /// If a value is a result of the batch, returns its step and its index among that step's
    /// results.
    fn producer<'r>(&self, batch: &'r Batch, value: Value) -> Option<(&'r Instruction, usize)> {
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

    fn add_step(
        &mut self,
        batch: &mut Batch,
        node: Value,
        op: Matrix,
        location: Location,
        resident: Option<u16>,
    ) {
        let (factors, accumulator) = self.source[node].args.split_at(op.first_result());
        let adds = !matches!(op, Matrix::Warpgroup(_))
            || self.source.constant(factors[Warpgroup::ADDS_ROW]).is_some_and(|adds| adds != 0);
        let is_fused = matches!(op, Matrix::Product(_)) && Panels::fusable(op).is_some();
        let (a, b) = factors.split_at(op.first_factor_rows());
        let mut copies = Vec::new();
        let mut rows = Vec::new();
        for values in
            [a, b].into_iter().flat_map(|all| all.chunks(if is_fused { 1 } else { usize::MAX }))
        {
            rows.extend(self.rows_of(batch, values).unwrap_or_else(|| {
                let rows = self.fill_rows(batch, values, values.len(), &mut copies);
                batch.written.extend(values.iter().copied().zip(rows.clone()));
                rows
            }));
        }
        for &factor in factors.iter().filter(|_| is_fused) {
            *batch.fused_uses.entry(factor).or_default() += 1;
        }
        batch.loads |= matches!(op, Matrix::Load(_));
        batch.stores |= matches!(op, Matrix::Store(_));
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
        let results = match (resident.map(|row| Fragments::ROWS + usize::from(row)), earlier) {
            (Some(first), _) => first..first + op.result_count(),
            (_, Some((step, _))) => step.results.clone(),
            _ => self.fill_rows(batch, accumulator, op.working_rows(), &mut copies),
        };
        batch.nodes.insert(node, batch.steps.len());
        batch.steps.push(Instruction { op, location, copies, factors: rows, results, adds });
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
