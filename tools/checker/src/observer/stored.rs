//! Propagates undefined bits from memory to registers at loads, and back at stores.

use ptxrun_emulator::{MemoryAccess, Step};
use ptxrun_machine::program::{AtomicOp, Operation};
use ptxrun_machine::space::Space;
use ptxrun_machine::{WARP_SIZE, lanes_of};
use smallvec::SmallVec;

use super::CheckingObserver;
use super::values::COMPUTES;
use crate::footprint::lines_of;
use crate::footprint::{LINE_BYTES, span};
use crate::shadow::{Cause, Contents, Origin, Taint};
use ptxrun_machine::matrix::Matrix;

const IS_RESULT: &str = "is computed with, and the result reaches global memory";

/// Turns a mask of eight bytes into the mask of their bits.
fn widen(bytes: u64) -> u64 {
    lanes_of(bytes as u32 & 0xff).fold(0, |bits, byte| bits | 0xff << (8 * byte))
}

impl CheckingObserver<'_, '_> {
    /// Propagates taints through an access. `undefined` holds at least the lanes that have found
    /// undefined bytes.
    #[inline]
    pub(super) fn follow_access(
        &mut self,
        step: &Step,
        access: &MemoryAccess,
        addresses: &[u64; WARP_SIZE],
        undefined: u32,
    ) {
        if undefined != 0 || !self.registers(step.warp).are_clean() {
            self.follow_tainted_access(step, access.bytes.into(), addresses, undefined);
        }
    }

    #[inline(never)]
    fn follow_tainted_access(
        &mut self,
        step: &Step,
        size: u64,
        addresses: &[u64; WARP_SIZE],
        undefined: u32,
    ) {
        match &step.instruction.operation {
            Operation::Load { access, results } if undefined != 0 => {
                let bytes = u64::from(access.ty.width().bytes());
                for (distance, &result) in (0..).step_by(bytes as usize).zip(results) {
                    let load = |lane| {
                        let taint =
                            self.load_taint(step, lane, addresses[lane] + distance, bytes)?;
                        let is_sign_undefined =
                            access.ty.is_signed() && taint.bits >> (8 * bytes - 1) != 0;
                        let extension =
                            if is_sign_undefined { !access.ty.width().mask() } else { 0 };
                        Some((lane, Taint { bits: taint.bits | extension, ..taint }))
                    };
                    let taints: SmallVec<[_; WARP_SIZE]> =
                        lanes_of(undefined).filter_map(load).collect();
                    self.set_result(step, result, &taints);
                }
            }
            Operation::Store { access, values } => {
                let bytes = u64::from(access.ty.width().bytes());
                for (distance, &value) in (0..).step_by(bytes as usize).zip(values) {
                    for lane in lanes_of(step.executing & self.tainted_lanes(step, &[value])) {
                        let taint = self.taint(step, value, lane).unwrap_or_default();
                        self.store_taint(step, lane, addresses[lane] + distance, bytes, taint);
                    }
                }
            }
            &Operation::Atomic { op, result, operands, .. } => {
                let mut results = SmallVec::<[_; WARP_SIZE]>::new();
                for lane in
                    lanes_of(undefined | step.executing & self.tainted_lanes(step, &operands))
                {
                    let old = self.load_taint(step, lane, addresses[lane], size);
                    let new = self.taint(step, operands[0], lane);
                    let computed =
                        old.into_iter().chain(new).find(|it| it.origin.cause == Cause::Global);
                    match computed.filter(|_| op != AtomicOp::Exchange) {
                        Some(taint) => self.report_use(step, lane, taint.origin, COMPUTES),
                        None => results.extend(old.map(|old| (lane, old))),
                    }
                    if let Some((contents, line)) = self
                        .contents(addresses[lane])
                        .filter(|_| computed.is_some() || op == AtomicOp::Exchange)
                    {
                        contents.define(line, span(addresses[lane] % LINE_BYTES, size));
                    }
                    let left = if op == AtomicOp::Exchange {
                        new
                    } else {
                        new.or(old).map(|it| Taint {
                            bits: u64::MAX,
                            origin: Origin { is_computed: true, ..it.origin },
                        })
                    };
                    if let Some(left) = left.filter(|_| computed.is_none()) {
                        self.store_taint(step, lane, addresses[lane], size, left);
                    }
                }
                result.into_iter().for_each(|result| self.set_result(step, result, &results));
            }
            // Words may change lanes on the way, so only a NaN, or a whole undefined tile, is followed.
            Operation::Matrix { op: op @ Matrix::Store(_), operands, .. } => {
                let value = operands[op.first_result() + self.run.tiles];
                let lanes = self.tainted_lanes(step, &[value]);
                for lane in lanes_of(lanes) {
                    if let Some(taint) = self
                        .taint(step, value, lane)
                        .filter(|it| lanes == u32::MAX || it.origin.cause == Cause::Nan)
                    {
                        self.store_taint(step, lane, addresses[lane], size, taint);
                    }
                }
            }
            Operation::Matrix { results, .. } => {
                for lane in lanes_of(undefined) {
                    match self.load_taint(step, lane, addresses[lane], size) {
                        Some(taint) if taint.origin.cause == Cause::Global => {
                            return self.report_use(step, lane, taint.origin, COMPUTES);
                        }
                        Some(taint)
                            if undefined == u32::MAX || taint.origin.cause == Cause::Nan =>
                        {
                            self.taint_result(step, results[self.run.tiles], 1 << lane, taint)
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    /// Reports what a bulk copy takes from shared to global memory, if it is a NaN that is followed or
    /// was computed from undefined values.
    pub(super) fn check_bulk_result(&mut self, step: &Step, lane: usize, generic: u64, bytes: u32) {
        for (line, bytes) in lines_of(generic, bytes.into()) {
            let Some((contents, line)) = self.contents(line) else { return };
            let undefined = contents.undefined(line) & bytes;
            if undefined != 0
                && let Some(origin) = contents.origin(line, undefined).filter(|it| it.is_computed)
            {
                return self.report_use(step, lane, origin, IS_RESULT);
            }
        }
    }

    /// Returns the definedness of the global or shared memory at a generic address, and the offset
    /// of its line there.
    fn contents(&mut self, generic: u64) -> Option<(&mut Contents, u64)> {
        match Space::resolve(generic) {
            (Space::Shared, address) => {
                let (owner, address) = self.run.owner_of(address)?;
                Some((
                    &mut self.run.blocks.all[owner].shared.contents,
                    address - address % LINE_BYTES,
                ))
            }
            (Space::Global, address) => {
                let (region, _) = self.process.regions.holding(address)?;
                let line = region.line(address - address % LINE_BYTES);
                Some((&mut region.contents, line))
            }
            _ => None,
        }
    }

    /// Returns the taint of a value that a lane loads, or `None` if it is defined.
    fn load_taint(&mut self, step: &Step, lane: usize, generic: u64, size: u64) -> Option<Taint> {
        let (space, address) = Space::resolve(generic);
        let (bytes, copied, cause) = if space == Space::Local {
            let local = &self.block().warps[step.warp].local;
            let bytes = (0..size).fold(0, |bytes, at| {
                bytes | u64::from(local.undefined(address + at) >> lane & 1) << at
            });
            (
                bytes,
                local.origin(address + u64::from(bytes.trailing_zeros() % 8), lane),
                Cause::Local,
            )
        } else {
            let (contents, line) = self.contents(generic)?;
            let bytes = contents.undefined(line) & span(generic % LINE_BYTES, size);
            let cause = if space == Space::Shared { Cause::Shared } else { Cause::Global };
            ((bytes >> (generic % LINE_BYTES)) as u64, contents.origin(line, bytes), cause)
        };
        let origin = copied.unwrap_or_else(|| Origin {
            cause,
            place: self.actor(step).place,
            detail: generic,
            is_computed: false,
        });
        (bytes != 0).then(|| Taint { bits: widen(bytes), origin })
    }

    /// Marks the bytes to which a lane has just stored undefined bits.
    fn store_taint(
        &mut self,
        step: &Step,
        lane: usize,
        generic: u64,
        size: u64,
        Taint { bits, origin }: Taint,
    ) {
        // Memory has no finer shadow, and a byte may hold bit fields of which only some are set.
        let bytes = (0..size).filter(|byte| bits >> (8 * byte) & 0xff == 0xff);
        self.run.repeats.forget();
        match Space::resolve(generic) {
            // A mask may have left too little of a NaN to be one.
            (Space::Global, _) if origin.cause == Cause::Nan => {
                if bits.count_ones() >= 7 {
                    self.report_nan(step, lane, origin)
                }
            }
            (Space::Global, _)
                if origin.cause != Cause::Shuffle
                    && origin.is_computed
                    && bytes.clone().count() as u64 == size =>
            {
                self.report_use(step, lane, origin, IS_RESULT)
            }
            (Space::Global, _) if origin.cause == Cause::Shuffle => {
                self.report_use(step, lane, origin, "is stored")
            }
            (Space::Local, address) if address + size <= self.run.frame_end => {
                bytes.for_each(|byte| {
                    self.block().warps[step.warp].local.undefine(address + byte, lane, origin)
                })
            }
            _ => {
                let bytes = bytes.fold(0, |all, byte| all | span(generic % LINE_BYTES + byte, 1));
                if let Some((contents, line)) = self.contents(generic) {
                    contents.undefine(line, bytes, Some(origin));
                }
            }
        }
    }
}
