//! Passes operands to the host through the context's mailbox, and reads the answers there.

use std::mem::offset_of;

use ptxrun_machine::compute::Compute;
use ptxrun_machine::program::{Collective, MAX_SERVICE_RESULTS};

use super::Vectoriser;
use crate::abi::{Argument, Context, Job, MAILBOX_ROW_BYTES, MAILBOX_ROWS, Request};
use crate::ir::{HostCall, Layout, Location, Op, Ty, Value, VectorOp};

fn row_offset(row: usize) -> usize {
    offset_of!(Context, mailbox) + row * MAILBOX_ROW_BYTES
}

impl Vectoriser<'_> {
    /// Writes a scalar, or all lanes of a vector, to the next row of the mailbox, and returns that
    /// row. The first rows are kept for answers.
    pub(super) fn post(&mut self, value: Value) -> usize {
        self.mailbox_used = (self.mailbox_used + 1) % (MAILBOX_ROWS - MAX_SERVICE_RESULTS);
        let row = MAX_SERVICE_RESULTS + self.mailbox_used;
        let offset = row_offset(row);
        let ty = self.b[value].ty;
        let context = self.b.context();
        let layout =
            if self.b[value].vector { Layout::row(ty, offset) } else { Layout::scalar(ty, offset) };
        let all = self.b.int(Ty::Bool, 1);
        self.write(context, layout, value, all, true);
        row
    }

    /// Emits the address of one lane in a row of the mailbox.
    pub(super) fn cell(&mut self, row: usize, ty: Ty, lane: Value) -> (Value, Layout) {
        let context = self.b.context();
        let lane = self.b.resize(lane, Ty::I64, false);
        if let Some(lane) = self.b.constant(lane) {
            return (
                context,
                Layout::scalar(ty, row_offset(row) + lane as usize * usize::from(ty.bytes())),
            );
        }
        let distance = self.b.mul(lane, i64::from(ty.bytes()));
        (self.b.add(context, distance), Layout::scalar(ty, row_offset(row)))
    }

    /// Extracts a lane that is chosen at run time, by way of memory.
    pub(super) fn lane_of(&mut self, value: Value, lane: Value) -> Value {
        let value = self.b.unsplat(value);
        if !self.b[value].vector {
            return value;
        }
        let ty = self.b[value].ty;
        let row = self.post(value);
        let (pointer, layout) = self.cell(row, ty, lane);
        self.read(ty, pointer, layout)
    }

    /// Passes a value to the host. A constant needs no row, and an affine value only its first
    /// lane.
    fn argument(&mut self, value: Value, stride: i64) -> Argument {
        let value = self.b.unsplat(value);
        let ty = self.b[value].ty;
        match self.b.constant(value) {
            Some(bits) if stride == 0 => Argument::Constant(bits),
            _ if self.b[value].vector => Argument::Lanes { row: self.post(value), ty },
            _ => Argument::Affine { row: self.post(value), ty, stride },
        }
    }

    pub(super) fn source_argument(&mut self, value: Value) -> Argument {
        self.argument(self.kept(value), self.shapes.of(value).stride().unwrap_or(0))
    }

    pub(super) fn source_arguments(&mut self, values: &[Value]) -> Vec<Argument> {
        values.iter().map(|&value| self.source_argument(value)).collect()
    }

    /// Has the host do a job for the active lanes.
    pub(super) fn request(&mut self, job: Job) {
        let bits = self.mask_bits(self.mask);
        let lanes = self.argument(bits, 0);
        self.request_for(lanes, job);
    }

    fn request_for(&mut self, lanes: Argument, job: Job) {
        self.b.effect(
            Op::Vector(VectorOp::Request(self.requests.len() as u32)),
            &[self.first_thread],
        );
        self.requests.push(Request { lanes, job });
    }

    /// Reads the answer to the latest request.
    pub(super) fn answer(&mut self, ty: Ty, vector: bool) -> Value {
        if ty == Ty::Bool && !vector {
            let word = self.answer(Ty::I32, false);
            return self.b.non_zero(word);
        }
        let context = self.b.context();
        self.read(
            ty,
            context,
            if vector { Layout::row(ty, row_offset(0)) } else { Layout::scalar(ty, row_offset(0)) },
        )
    }

    /// Has the host compute an operation that has no vector code, with the emulator's semantics.
    pub(super) fn call_semantics(&mut self, value: Value, op: Compute) -> Value {
        let ty = self.source[value].ty;
        let varies = self.shapes.varies(value);
        let job = Job::Semantics {
            op,
            operands: self.source_arguments(&self.source[value].args),
            result: ty,
        };
        if varies {
            self.request(job)
        } else {
            self.request_for(Argument::Constant(1), job)
        }
        self.answer(ty, varies)
    }

    pub(super) fn call_collective(&mut self, op: Collective, args: &[Value]) -> Value {
        let job = Job::Collective {
            op,
            members: self.source_argument(args[0]),
            operand: self.source_argument(args[1]),
        };
        self.request(job);
        self.answer(Ty::I32, true)
    }

    pub(super) fn call_host(&mut self, value: Value, call: HostCall, location: Location) -> Value {
        let job = Job::Host {
            call,
            location,
            arguments: self.source_arguments(&self.source[value].args),
        };
        self.request(job);
        let context = self.b.context();
        let answer = |row| self.read(Ty::I64, context, Layout::row(Ty::I64, row_offset(row)));
        let answers = (0..MAX_SERVICE_RESULTS).map(answer).collect();
        self.results.entry(value).insert_entry(answers).get()[0]
    }
}
