//! Serves the requests of generated code with `machine`: accesses off the fast path, rare
//! operations, and services.

use ptxrun_machine::asynchronous::AsyncOp;
use ptxrun_machine::compute::{Compute, Width};
use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::memory::SLACK_BYTES;
use ptxrun_machine::program::{MAX_SERVICE_RESULTS, Service, ServiceResults};
use ptxrun_machine::texture::TextureOp;
use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::host::{Host, expose, first_lane};
use crate::abi::{Access, AddressTerm, Argument, HostCall, Job, Location, Request, Target, Ty};

/// The most bytes that `machine` moves as one access.
const PIECE_BYTES: usize = 16;

pub struct Failure {
    pub kind: FaultKind,
    pub thread: u32,
    pub location: Location,
}

type Row = [u64; WARP_SIZE];
type Arguments = smallvec::SmallVec<[u64; 16]>;

impl Host<'_> {
    pub(super) fn serve(&mut self, request: &Request, first_thread: u32) -> Result<(), Failure> {
        let lanes = self.argument(request.lanes, 0) as u32;
        let each_lane =
            |host: &mut Self,
             location,
             job: &mut dyn FnMut(&mut Self, usize, u32) -> Result<(), FaultKind>| {
                lanes_of(lanes).try_for_each(|lane| {
                    let thread = host.enter_block_of(first_thread + lane as u32);
                    job(host, lane, thread).map_err(|kind| Failure { kind, thread, location })
                })
            };
        match request.job {
            Job::Load { ref target, ref members, stride } => {
                let offsets = || members.iter().map(|&(offset, _)| offset);
                let lowest = offsets().min().unwrap_or(0);
                let highest = offsets().max().unwrap_or(0);
                let bytes = usize::from(target.access.bytes);
                let travel = stride * (WARP_SIZE as i64 - 1);
                let origin = -travel.min(0);
                let key = std::ptr::from_ref(request).addr();
                let mut copy = self.copies.remove(&key).unwrap_or_default();
                copy.resize(
                    ((highest - lowest + travel.abs()) as usize + bytes + SLACK_BYTES).div_ceil(8),
                    0,
                );
                for &(offset, location) in members {
                    each_lane(self, location, &mut |host, lane, thread| {
                        let at = (origin + stride * lane as i64 + (offset - lowest)) as usize;
                        host.load(
                            thread,
                            target.access,
                            host.address(target, offset, lane),
                            &mut bytemuck::cast_slice_mut(&mut copy)[at..at + bytes],
                        )
                    })?;
                }
                self.answer(Ty::I64, 0, (expose(&mut copy) + origin as usize) as u64);
                self.copies.insert(key, copy);
            }
            Job::Store { ref target, offset, ref values } => {
                each_lane(self, target.access.location, &mut |host, lane, thread| {
                    let element = |&value: &Argument| {
                        host.argument(value, lane)
                            .to_le_bytes()
                            .into_iter()
                            .take(target.access.element_bytes.into())
                    };
                    let bytes: smallvec::SmallVec<[u8; 32]> =
                        values.iter().flat_map(element).collect();
                    host.store(thread, target.access, host.address(target, offset, lane), &bytes)
                })?;
            }
            Job::Atomic { ref target, offset, op, ty, operands } => {
                each_lane(self, target.access.location, &mut |host, lane, _| {
                    let address = host.address(target, offset, lane);
                    let operands = operands.map(|it| host.argument(it, lane));
                    let old = host.memory.atomic(target.access.space, address, op, ty, operands)?;
                    host.answer(Ty::holding(target.access.bytes), lane, old);
                    Ok(())
                })?;
            }
            Job::Semantics { op, ref operands, result } => {
                self.evaluate(op, operands, result, lanes)
            }
            Job::Copy(ref copies) => self.copy(copies, lanes, first_thread)?,
            Job::Matrix(ref job) => self.matrix(job, lanes, first_thread)?,
            Job::Texture { op, handle, ref rows, .. }
                if self.run_texture(op, handle, rows, lanes) => {}
            Job::Texture { op, location, handle, ref rows } => {
                let mut arguments = Arguments::new();
                each_lane(self, location, &mut |host, lane, thread| {
                    let word =
                        |&row: &usize| host.argument(Argument::Lanes { row, ty: Ty::I32 }, lane);
                    arguments.clear();
                    arguments.push(host.argument(handle, lane));
                    arguments.extend(rows.iter().map(word));
                    let results = host.call(Service::Texture(op), &arguments, thread)?;
                    let answers = texture_answers(&mut host.context.mailbox.0);
                    answers.iter_mut().zip(results).for_each(|(row, bits)| row[lane] = bits as u32);
                    Ok(())
                })?
            }
            Job::Host { call: HostCall::Service(Service::Async(op)), ref arguments, .. }
                if op.has_warp_form() && self.run_async(op, arguments, lanes) => {}
            Job::Host { call, location, arguments: ref all } => {
                let mut arguments = Arguments::new();
                each_lane(self, location, &mut |host, lane, thread| {
                    arguments.clear();
                    arguments.extend(all.iter().map(|&argument| host.argument(argument, lane)));
                    let answer = match call {
                        HostCall::Special(register) => register.value(
                            &host.kernel.recipe.program,
                            host.launch,
                            host.block,
                            thread,
                        ),
                        HostCall::Service(service) => {
                            let results = host.call(service, &arguments, thread)?;
                            host.context
                                .mailbox
                                .0
                                .iter_mut()
                                .zip(results)
                                .for_each(|(row, bits)| row[lane] = bits);
                            results[0]
                        }
                        HostCall::Alarm if host.launch.is_overdue() => {
                            return Err(FaultKind::Timeout);
                        }
                        HostCall::Alarm => 0,
                        HostCall::Trap => return Err(FaultKind::Trap),
                        HostCall::BadBranchIndex => {
                            return Err(FaultKind::BadBranchIndex(arguments[0] as u32));
                        }
                        HostCall::BadCallTarget => {
                            return Err(FaultKind::BadCallTarget(arguments[0]));
                        }
                    };
                    host.answer(Ty::I64, lane, answer);
                    Ok(())
                })?
            }
        }
        Ok(())
    }

    pub(super) fn call(
        &mut self,
        service: Service,
        arguments: &[u64],
        thread: u32,
    ) -> Result<ServiceResults, FaultKind> {
        service.call(arguments, &mut self.memory, self.launch, self.block, thread)
    }

    /// Runs a texture or surface instruction for all lanes at once. Returns false if each lane must
    /// make its own call.
    fn run_texture(&mut self, op: TextureOp, handle: Argument, rows: &[usize], lanes: u32) -> bool {
        let Some(handle) = self.common(handle, lanes) else { return false };
        let (answers, posted) = self.context.mailbox.0.split_at_mut(MAX_SERVICE_RESULTS);
        let mut arguments = [&[0; WARP_SIZE]; 8];
        for (argument, row) in arguments.iter_mut().zip(rows) {
            let [words, _] = bytemuck::cast_ref(&posted[row - MAX_SERVICE_RESULTS]);
            *argument = words;
        }
        let arguments = &arguments[..rows.len()];
        op.run_together(handle, lanes, arguments, texture_answers(answers), &self.launch.memory)
    }

    /// Like [`Self::run_texture`], for arrivals at an `mbarrier`.
    fn run_async(&mut self, op: AsyncOp, arguments: &[Argument], lanes: u32) -> bool {
        let [Some(barrier), Some(count)] = [0, 1].map(|at| self.common(arguments[at], lanes))
        else {
            return false;
        };
        op.run_together([barrier, count], lanes, &mut self.memory, &mut self.context.mailbox.0[0])
    }

    /// The value of an argument, if it is the same in all these lanes.
    #[inline]
    fn common(&self, argument: Argument, lanes: u32) -> Option<u64> {
        let first = self.argument(argument, first_lane(lanes));
        let is_common = match argument {
            Argument::Constant(_) | Argument::Affine { stride: 0, .. } => true,
            Argument::Lanes { row, ty: Ty::I64 } if lanes == u32::MAX => {
                self.context.mailbox.0[row].iter().fold(0, |differ, bits| differ | bits ^ first)
                    == 0
            }
            _ => lanes_of(lanes).all(|lane| self.argument(argument, lane) == first),
        };
        is_common.then_some(first)
    }

    #[inline]
    pub(super) fn argument(&self, argument: Argument, lane: usize) -> u64 {
        let cell = |row: usize, ty: Ty, lane: usize| match ty {
            Ty::I64 => self.context.mailbox.0[row][lane],
            _ => self.context.mailbox.0[row][lane / 2] >> (32 * (lane % 2)) & ty.mask(),
        };
        match argument {
            Argument::Constant(bits) => bits,
            Argument::Affine { row, ty, stride } => {
                cell(row, ty, 0).wrapping_add(stride.wrapping_mul(lane as i64) as u64) & ty.mask()
            }
            Argument::Lanes { row, ty } => cell(row, ty, lane),
        }
    }

    fn answer(&mut self, ty: Ty, lane: usize, bits: u64) {
        let row = &mut self.context.mailbox.0[0];
        match ty {
            Ty::I64 => row[lane] = bits,
            Ty::I32 => words(row)[lane] = bits as u32,
            Ty::Bool => words(row)[lane] = (bits as u32).wrapping_neg(),
        }
    }

    fn address(&self, target: &Target, offset: i64, lane: usize) -> u64 {
        let term = |term: &AddressTerm| {
            let bits = self.argument(term.value, lane);
            if term.signed { Ty::I32.signed(bits) } else { bits as i64 }.wrapping_mul(term.factor)
        };
        target.terms.iter().map(term).fold(offset, i64::wrapping_add) as u64 & target.ty.mask()
    }

    pub(super) fn load(
        &self,
        thread: u32,
        access: Access,
        address: u64,
        into: &mut [u8],
    ) -> Result<(), FaultKind> {
        self.memory.check(access.space, address, access.bytes.into(), false)?;
        for (at, piece) in (address..).step_by(PIECE_BYTES).zip(into.chunks_mut(PIECE_BYTES)) {
            let bits = match piece.len() {
                PIECE_BYTES => self.memory.load_wide(thread, access.space, at)?,
                bytes => self.memory.load(thread, access.space, at, bytes as u32)?.into(),
            };
            piece.copy_from_slice(&bits.to_le_bytes()[..piece.len()]);
        }
        Ok(())
    }

    pub(super) fn store(
        &mut self,
        thread: u32,
        access: Access,
        address: u64,
        bytes: &[u8],
    ) -> Result<(), FaultKind> {
        self.memory.check(access.space, address, access.bytes.into(), true)?;
        for (at, piece) in (address..).step_by(PIECE_BYTES).zip(bytes.chunks(PIECE_BYTES)) {
            let bits = piece.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
            match piece.len() {
                PIECE_BYTES => self.memory.store_wide(thread, access.space, at, bits)?,
                bytes => self.memory.store(thread, access.space, at, bytes as u32, bits as u64)?,
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, op: Compute, operands: &[Argument], result: Ty, lanes: u32) {
        let mut rows = [[0; WARP_SIZE]; 4];
        for ((row, &operand), width) in rows.iter_mut().zip(operands).zip(op.operand_widths()) {
            for lane in lanes_of(lanes) {
                let bits = self.argument(operand, lane);
                match width {
                    Width::Pred => row[0] |= bits << lane,
                    Width::B64 => row[lane] = bits,
                    _ => words(row)[lane] = bits as u32,
                }
            }
        }
        let function = self.semantics.entry(op).or_insert_with(|| op.warp_function());
        let answers = &mut self.context.mailbox.0[0];
        // SAFETY: each of these is large and aligned enough for a row of any width.
        unsafe {
            function.call(
                answers.as_mut_ptr().cast(),
                rows.each_ref().map(|row| row.as_ptr().cast()),
                lanes,
            )
        };
        if result == Ty::Bool {
            let holds = answers[0];
            lanes_of(lanes).for_each(|lane| self.answer(result, lane, holds >> lane & 1));
        }
    }
}

fn words(row: &mut Row) -> &mut [u32] {
    bytemuck::cast_slice_mut(row)
}

fn texture_answers(mailbox: &mut [Row]) -> &mut [[u32; WARP_SIZE]; 4] {
    bytemuck::cast_mut(mailbox.first_chunk_mut::<2>().expect("the mailbox has rows for answers"))
}
