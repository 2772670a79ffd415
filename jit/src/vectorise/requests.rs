//! Passes operands to the host through the context's mailbox, and reads the answers there.

use std::mem::offset_of;

use ptxrun_machine::compute::Compute;
use ptxrun_machine::matrix::{Matrix, Mode};
use ptxrun_machine::program::{MAX_SERVICE_RESULTS, Service, Special};
use ptxrun_machine::texture::TextureOp;

use super::Vectoriser;
use crate::abi::{Argument, Context, Job, MAILBOX_ROW_BYTES, MAILBOX_ROWS, Request};
use crate::ir::{HostCall, Lanewise, Layout, Location, Op, ThreadOp, Ty, Value, VectorOp};

fn row_offset(row: usize) -> usize {
    offset_of!(Context, mailbox) + row * MAILBOX_ROW_BYTES
}

/// Whether one call of the host serves all lanes of a node at once, or `None` if it makes no call.
pub fn is_routine(op: ThreadOp) -> Option<bool> {
    Some(match op {
        ThreadOp::Host(HostCall::Service(Service::Texture(op)), _) => op.has_warp_form(),
        ThreadOp::Host(HostCall::Service(Service::Async(op)), _) => op.has_warp_form(),
        ThreadOp::Host(HostCall::Service(_), _) | ThreadOp::Compute(_) => false,
        ThreadOp::Matrix(Matrix::Product(product), ..) => !matches!(product.mode, Mode::Round(_)),
        ThreadOp::Matrix(..) => true,
        _ => return None,
    })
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
    pub(super) fn argument(&mut self, value: Value, stride: i64) -> Argument {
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

    /// Has the host run a texture or surface instruction on rows of words.
    fn call_texture(&mut self, value: Value, op: TextureOp, location: Location) -> Value {
        let source = self.source;
        let (&handle, words) = source[value].args.split_first().expect("a handle comes first");
        let handle = self.source_argument(handle);
        let post = |&arg: &Value| {
            let is_extended = matches!(source[arg].op, Op::Lanewise(Lanewise::Extend { .. }));
            let lanes = self.lanes(if is_extended { source[arg].args[0] } else { arg });
            let words = self.b.resize(lanes, Ty::I32, false);
            let words = self.b.splat(words);
            self.post(words)
        };
        let rows = words.iter().map(post).collect();
        self.request(Job::Texture { op, location, handle, rows });
        let context = self.b.context();
        let answer = |row| {
            let layout = Layout::row(Ty::I32, row_offset(0) + row * MAILBOX_ROW_BYTES / 2);
            let words = self.read(Ty::I32, context, layout);
            self.b.resize(words, Ty::I64, false)
        };
        let answers = (0..4).map(answer).collect();
        self.results.entry(value).insert_entry(answers).get()[0]
    }

    pub(super) fn call_host(&mut self, value: Value, call: HostCall, location: Location) -> Value {
        match call {
            HostCall::Service(Service::Texture(op)) if op.has_warp_form() => {
                return self.call_texture(value, op, location);
            }
            // The lanes of a warp read a clock together, as on a GPU.
            HostCall::Special(Special::Clock | Special::GlobalTimer) => {
                let job = Job::Host { call, location, arguments: Vec::new() };
                self.request_for(Argument::Constant(1), job);
                return self.answer(Ty::I64, false);
            }
            _ => {}
        }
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
