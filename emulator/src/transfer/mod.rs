//! The fast path of common memory accesses. Whatever is unusual, faults included, is left to
//! [`crate::access`].

mod mover;
mod pattern;

use std::array::from_fn;

use ptxrun_machine::compute::{Type, Width};
use ptxrun_machine::launch::Launch;
use ptxrun_machine::memory::BlockMemory;
use ptxrun_machine::program::{Access, AtomicOp, Operand, Operation, Order, Program};
use ptxrun_machine::row::{self, Word};
use ptxrun_machine::space::Space;

use self::mover::{ATOMIC, FLOAT_SUM, INTEGER_SUM, LOAD, Mover, STORE};
use crate::registers::{Place, Rows, Slot};
use crate::slots::Common;

/// Host memory that stays mapped while a block runs, and the address of its first byte in its
/// space.
#[derive(Clone, Copy)]
struct Window {
    host: *mut u8,
    first: u64,
    readable: u64,
    writable: u64,
}

/// Where each space is in the host's memory, for one call of [`crate::Block::run`].
pub struct Windows {
    /// The window of each [`Space`]. The local one is that of the first warp.
    by_space: [Window; 6],
    stack_bytes: u32,
}

impl Windows {
    pub fn new(memory: &mut BlockMemory, launch: &Launch, program: &Program) -> Self {
        let window = |host, length, writes| Window {
            host,
            first: 0,
            readable: length,
            writable: if writes { length } else { 0 },
        };
        let global = memory.window();
        let bank = launch.memory.constant_bank();
        let mut by_space = [window(std::ptr::null_mut(), 0, false); 6];
        by_space[Space::Global as usize] = Window {
            first: global.start,
            ..window(launch.memory.global_storage(), global.end - global.start, true)
        };
        by_space[Space::Const as usize] =
            window(launch.memory.constant_storage(), bank.end - bank.start, false);
        by_space[Space::Param as usize] =
            window(launch.parameters.as_ptr().cast_mut(), launch.parameters.len() as u64, false);
        let (shared, shared_bytes, local) = memory.pointers();
        by_space[Space::Shared as usize] = window(shared, shared_bytes as u64, true);
        by_space[Space::Local as usize] = window(local, program.stack_bytes.into(), true);
        Self { by_space, stack_bytes: program.stack_bytes }
    }
}

/// Runs one form of access, and returns the lanes that it has not done.
type Routine = unsafe fn(&Transfer, &Rows, &Windows, usize, u32) -> u32;

pub struct Transfer {
    routine: Routine,
    space: Space,
    base: Place,
    offset: u64,
    /// The rows of the elements. For an atomic, they are the operand and the result.
    elements: [Place; 4],
    atomic: (AtomicOp, Type),
}

impl Transfer {
    pub fn new(operation: &Operation, slots: &[Slot], common: &mut Common) -> Option<Self> {
        let (access, operands): (&Access, Vec<_>) = match operation {
            Operation::Load { access, results } => {
                (access, results.iter().copied().map(Operand::Register).collect())
            }
            Operation::Store { access, values } => (access, values.to_vec()),
            Operation::Atomic { op, access, result, operands }
                if *op != AtomicOp::CompareAndSwap =>
            {
                (access, [operands[0]].into_iter().chain(result.map(Operand::Register)).collect())
            }
            _ => return None,
        };
        let atomic = if let Operation::Atomic { op, .. } = operation { Some(*op) } else { None };
        // Other host threads have to see an ordered access whole and in its place.
        let ordered = match access.order {
            _ if atomic.is_some() || matches!(access.space, Space::Shared | Space::Local) => false,
            Order::Weak => false,
            Order::Uncached | Order::Volatile | Order::Relaxed => operands.len() > 1,
            Order::Acquire | Order::Release | Order::AcquireRelease => true,
        };
        if ordered || operands.len() > 4 || !row::has_vector_unit() {
            return None;
        }
        let width = access.ty.width();
        let rows: Vec<_> = (operands.iter())
            .map(|operand| match *operand {
                Operand::Register(register) => slots[register.0 as usize],
                Operand::Immediate(bits) => Slot { place: common.constant(width, bits), width },
            })
            .collect();
        let row_bytes = rows.first()?.width.row_bytes();
        if rows
            .iter()
            .any(|row| row.width.row_bytes() != row_bytes || row.width < width.max(Width::B8))
        {
            return None;
        }

        let windowed = Space::WINDOWED.contains(&access.space);
        let (base, offset) = match access.base {
            Operand::Register(register) => (slots[register.0 as usize], access.offset as u64),
            Operand::Immediate(bits) => {
                let width = if windowed { Width::B32 } else { Width::B64 };
                (
                    Slot { place: common.constant(width, 0), width },
                    bits.wrapping_add_signed(access.offset),
                )
            }
        };
        let narrow_base = windowed && base.width == Width::B32;
        if !narrow_base && base.width != Width::B64 {
            return None;
        }
        let routine = if narrow_base {
            routine::<u32>(operation, access.ty, rows[0].width, rows.len())
        } else {
            routine::<u64>(operation, access.ty, rows[0].width, rows.len())
        };
        let discard = common.discard();
        Some(Self {
            routine: routine?,
            space: access.space,
            base: base.place,
            offset,
            atomic: (atomic.unwrap_or(AtomicOp::Add), access.ty),
            elements: from_fn(|index| rows.get(index).map_or(discard, |row| row.place)),
        })
    }

    /// Runs the access. Returns the first lane that it could not do, and all above it.
    #[inline(always)]
    pub fn run(&self, rows: &Rows, windows: &Windows, warp: usize, lanes: u32) -> u32 {
        // SAFETY: `new` found that the processor has the features that the routine is compiled for.
        unsafe { (self.routine)(self, rows, windows, warp, lanes) }
    }
}

fn routine<A: Word>(
    operation: &Operation,
    ty: Type,
    register: Width,
    count: usize,
) -> Option<Routine> {
    macro_rules! counted {
        ($kind:expr, $element:ty, $word:ty) => {
            match count {
                1 => Mover::<$kind, A, $element, $word, 1>::run,
                2 => Mover::<$kind, A, $element, $word, 2>::run,
                4 => Mover::<$kind, A, $element, $word, 4>::run,
                _ => return None,
            }
        };
    }
    if let Operation::Atomic { op, .. } = operation {
        return Some(match (op, ty, register) {
            (AtomicOp::Add, Type::U32 | Type::S32, Width::B32) => {
                Mover::<INTEGER_SUM, A, u32, u32, 1>::run
            }
            (AtomicOp::Add, Type::F32, Width::B32) => Mover::<FLOAT_SUM, A, u32, u32, 1>::run,
            _ if ty.width() != register => return None,
            (.., Width::B32) => Mover::<ATOMIC, A, u32, u32, 1>::run,
            (.., Width::B64) => Mover::<ATOMIC, A, u64, u64, 1>::run,
            _ => return None,
        });
    }
    let loads = matches!(operation, Operation::Load { .. });
    Some(match (loads, ty.width(), ty.is_signed(), register == Width::B64, count) {
        (true, Width::B8, false, false, _) => counted!(LOAD, u8, u32),
        (true, Width::B16, false, false, _) => counted!(LOAD, u16, u32),
        (true, Width::B32, _, false, _) => counted!(LOAD, u32, u32),
        (true, Width::B64, _, true, _) => counted!(LOAD, u64, u64),
        (true, Width::B8, true, false, 1) => Mover::<LOAD, A, i8, u32, 1>::run,
        (true, Width::B16, true, false, 1) => Mover::<LOAD, A, i16, u32, 1>::run,
        (true, Width::B8, false, true, 1) => Mover::<LOAD, A, u8, u64, 1>::run,
        (true, Width::B32, false, true, 1) => Mover::<LOAD, A, u32, u64, 1>::run,
        (true, Width::B32, true, true, 1) => Mover::<LOAD, A, i32, u64, 1>::run,
        (false, Width::B8, _, false, _) => counted!(STORE, u8, u32),
        (false, Width::B16, _, false, _) => counted!(STORE, u16, u32),
        (false, Width::B32, _, false, _) => counted!(STORE, u32, u32),
        (false, Width::B64, _, true, _) => counted!(STORE, u64, u64),
        (false, Width::B32, _, true, 1) => Mover::<STORE, A, u32, u64, 1>::run,
        _ => return None,
    })
}
