//! Memory accesses lane by lane: every form, every space and every fault.

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::compute::{Type, Width};
use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::polling::Poll;
use ptxrun_machine::program::{Access, Operand, Operation, Register};
use ptxrun_machine::row::{self, tabulate};
use ptxrun_machine::space::Space;

use crate::block::{Block, Outcome};
use crate::observer::{AccessKind, MemoryAccess, Observer, Step};
use crate::paths::Strand;
use crate::registers::Slot;

/// The most bytes that reach memory in one piece.
const PIECE_BYTES: u32 = 16;

#[inline(always)]
fn address(step: &Step, access: &Access, lane: usize) -> u64 {
    let width = access.base.register().map_or(Width::B64, |base| step.registers.slot(base).width);
    step.value(access.base, lane).wrapping_add_signed(access.offset) & width.mask()
}

fn is_local(access: &Access, address: u64) -> bool {
    access.space == Space::Local
        || (access.space == Space::Generic && Space::resolve(address).0 == Space::Local)
}

/// Extends a loaded value by its type's signedness.
#[inline(always)]
pub fn extend(value: u64, ty: Type) -> u64 {
    let sign = u64::from(ty.is_signed()) << (ty.width().bits() - 1);
    (value ^ sign).wrapping_sub(sign)
}

/// Tells the observer of the instruction's access, if it makes one.
#[inline(always)]
pub fn report(step: &Step, observer: &mut impl Observer) {
    let (kind, access, elements) = match &step.instruction.operation {
        Operation::Load { access, results } => (AccessKind::Load, access, results.len()),
        Operation::Store { access, values } => (AccessKind::Store, access, values.len()),
        Operation::Atomic { op, access, .. } => (AccessKind::Atomic(*op), access, 1),
        Operation::Matrix { op, operands, .. } => {
            return crate::matrix::report(step, *op, operands, observer);
        }
        Operation::Compute { .. }
        | Operation::Special { .. }
        | Operation::FrameAddress { .. }
        | Operation::Fence { .. }
        | Operation::Barrier { .. }
        | Operation::Collective { .. }
        | Operation::ActiveMask { .. }
        | Operation::Branch { .. }
        | Operation::BranchTable { .. }
        | Operation::Call { .. }
        | Operation::Service { .. }
        | Operation::Sleep
        | Operation::Mark(_)
        | Operation::Return
        | Operation::Exit
        | Operation::Trap => return,
    };
    if !observer.wants_access(kind, access.space, access.order) {
        return;
    }
    let bytes = access.ty.width().bytes() * elements as u32;
    if row::has_vector_unit() {
        // SAFETY: the processor has the features that this is compiled for.
        unsafe { report_with_vectors(step, kind, access, bytes, observer) }
    } else {
        report_addresses(step, kind, access, bytes, observer);
    }
}

/// Reports an access from code that is compiled for the vector unit, so that an inlined observer
/// can use that too.
///
/// # Safety
///
/// [`row::has_vector_unit`] must hold.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,bmi1,bmi2,popcnt"))]
unsafe fn report_with_vectors(
    step: &Step,
    kind: AccessKind,
    access: &Access,
    bytes: u32,
    observer: &mut impl Observer,
) {
    report_addresses(step, kind, access, bytes, observer);
}

#[inline(always)]
fn report_addresses(
    step: &Step,
    kind: AccessKind,
    access: &Access,
    bytes: u32,
    observer: &mut impl Observer,
) {
    let Access { space, order, offset, .. } = *access;
    let rows = step.registers.rows;
    let addresses = match access.base.register().map(|base| step.registers.slot(base)) {
        Some(Slot { place, width: Width::B64 }) => {
            tabulate(|lane| rows.read::<u64, 1>(place, lane)[0].wrapping_add_signed(offset))
        }
        Some(Slot { place, width: Width::B32 }) => {
            tabulate(|lane| rows.read::<u32, 1>(place, lane)[0].wrapping_add(offset as u32).into())
        }
        Some(_) => tabulate(|lane| address(step, access, lane)),
        None => [address(step, access, 0); WARP_SIZE],
    };
    observer.memory_access(step, &MemoryAccess { kind, order, bytes, space, addresses });
}

impl Block<'_> {
    /// Runs a load, store or atomic for these lanes, one after another.
    #[inline(never)]
    pub(crate) fn access(
        &mut self,
        step: &Step,
        strand: Strand,
        lanes: u32,
        poll: Poll,
    ) -> Outcome<()> {
        let (Operation::Load { access, .. }
        | Operation::Store { access, .. }
        | Operation::Atomic { access, .. }) = &step.instruction.operation
        else {
            return Ok(());
        };
        let mut digest = 0u64;
        // This remembers the previous lane, its address, and what it saw.
        let mut previous = None;
        for lane in self.launch.lanes_in_order(lanes) {
            let at = address(step, access, lane);
            let seen = match &step.instruction.operation {
                // Neighbours that read one address get one value, whatever other host threads write
                // meanwhile.
                Operation::Load { results, .. } => match previous {
                    Some((other, same, seen)) if same == at && !is_local(access, at) => {
                        for &result in results {
                            step.registers.set(
                                result,
                                lane,
                                step.value(Operand::Register(result), other),
                            );
                        }
                        Ok(seen)
                    }
                    _ => self.load(step, lane, access, at, results),
                },
                Operation::Store { values, .. } => {
                    self.store(step, lane, access, at, values).map(|()| 0)
                }
                Operation::Atomic { op, result, operands, .. } => {
                    let operands = operands.map(|operand| step.value(operand, lane));
                    let old = self.memory.atomic(access.space, at, *op, access.ty, operands);
                    old.inspect(|old| {
                        result.iter().for_each(|result| step.registers.set(*result, lane, *old))
                    })
                }
                _ => Ok(0),
            };
            let seen = seen.map_err(|kind| self.fault(strand, lane, kind))?;
            previous = Some((lane, at, seen));
            digest = digest.wrapping_mul(31).wrapping_add(at.rotate_left(32) ^ seen);
        }
        self.warps[self.warp].spin.note(poll, digest);
        Ok(())
    }

    /// Loads for one lane, and returns a digest of what it has read.
    #[inline(always)]
    fn load(
        &self,
        step: &Step,
        lane: usize,
        access: &Access,
        at: u64,
        results: &[Register],
    ) -> Result<u64, FaultKind> {
        let thread = self.thread(lane);
        let width = access.ty.width();
        let bytes = width.bytes() * results.len() as u32;
        if bytes > PIECE_BYTES {
            self.memory.check(access.space, at, bytes, false)?;
        }
        let mut piece = 0;
        let mut digest = 0u64;
        for (offset, result) in (0..).step_by(width.bytes() as usize).zip(results) {
            if offset % PIECE_BYTES == 0 {
                piece = match bytes {
                    PIECE_BYTES.. => {
                        self.memory.load_wide(thread, access.space, at + u64::from(offset))?
                    }
                    _ => self.memory.load(thread, access.space, at, bytes)?.into(),
                };
            }
            let value = (piece >> (offset % PIECE_BYTES * 8)) as u64 & width.mask();
            step.registers.set(*result, lane, extend(value, access.ty));
            digest = digest.wrapping_mul(31).wrapping_add(value);
        }
        Ok(digest)
    }

    #[inline(always)]
    fn store(
        &mut self,
        step: &Step,
        lane: usize,
        access: &Access,
        at: u64,
        values: &[Operand],
    ) -> Result<(), FaultKind> {
        let thread = self.thread(lane);
        let width = access.ty.width();
        let bytes = width.bytes() * values.len() as u32;
        if bytes > PIECE_BYTES {
            self.memory.check(access.space, at, bytes, true)?;
        }
        let pieces = values.chunks((PIECE_BYTES / width.bytes()) as usize);
        for (offset, values) in (0..).step_by(PIECE_BYTES as usize).zip(pieces) {
            let append = |piece: u128, value: &Operand| {
                piece << width.bits() | u128::from(step.value(*value, lane) & width.mask())
            };
            let piece = values.iter().rfold(0, append);
            match bytes {
                PIECE_BYTES.. => {
                    self.memory.store_wide(thread, access.space, at + offset, piece)?
                }
                _ => self.memory.store(thread, access.space, at, bytes, piece as u64)?,
            }
        }
        Ok(())
    }
}
