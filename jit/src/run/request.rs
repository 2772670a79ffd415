//! Serves the requests of generated code with `machine`: accesses off the fast path, rare
//! operations, and services.

use ptxrun_machine::compute::{Compute, Width};
use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::memory::SLACK_BYTES;
use ptxrun_machine::program::{Collective, Service};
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
            Job::Collective { op, members, operand } => {
                self.collective(op, self.row(members), self.row(operand), lanes)
            }
            Job::Matrix(ref job) => self.matrix(job, lanes, first_thread)?,
            Job::Host { call: HostCall::Service(Service::Texture(op)), ref arguments, .. }
                if self.fetch_together(op, arguments, lanes) => {}
            Job::Host { call, location, ref arguments } => {
                each_lane(self, location, &mut |host, lane, thread| {
                    let arguments: smallvec::SmallVec<[_; 16]> =
                        arguments.iter().map(|&argument| host.argument(argument, lane)).collect();
                    let answer = match call {
                        HostCall::Special(register) => register.value(
                            &host.kernel.recipe.program,
                            host.launch,
                            host.block,
                            thread,
                        ),
                        HostCall::Service(service) => {
                            let results = service.call(
                                &arguments,
                                &mut host.memory,
                                host.launch,
                                host.block,
                                thread,
                            )?;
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

    /// Fetches from a texture for all lanes at once. Returns false if each lane must make its own
    /// call.
    fn fetch_together(&mut self, op: TextureOp, arguments: &[Argument], lanes: u32) -> bool {
        let argument = |position: usize, lane| self.argument(arguments[position], lane);
        let Some(texels) = op.run_together(lanes, argument, &self.launch.memory) else {
            return false;
        };
        for (channel, row) in self.context.mailbox.0[..4].iter_mut().enumerate() {
            lanes_of(lanes).for_each(|lane| row[lane] = texels[lane][channel].into());
        }
        true
    }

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

    fn row(&self, argument: Argument) -> Row {
        std::array::from_fn(|lane| self.argument(argument, lane))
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

    fn load(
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

    fn store(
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

    /// Runs a collective, once for each distinct member mask.
    fn collective(&mut self, op: Collective, members: Row, operand: Row, mut lanes: u32) {
        while lanes != 0 {
            let mask = members[first_lane(lanes)];
            let group = lanes_of(lanes)
                .filter(|&lane| members[lane] == mask)
                .fold(0, |group, lane| group | 1 << lane);
            let (results, _) = op.evaluate(group & mask as u32, [&operand; 3]);
            lanes_of(group).for_each(|lane| self.answer(Ty::I32, lane, results[lane]));
            lanes &= !group;
        }
    }
}

fn words(row: &mut Row) -> &mut [u32] {
    bytemuck::cast_slice_mut(row)
}
