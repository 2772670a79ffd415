//! What atomic operations compute, and the host atomics that apply them to global memory.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use crate::compute::{Compute, FloatMode, FloatOp, Type};
use crate::program::AtomicOp;
use crate::semantics::nearest_sum;

impl AtomicOp {
    /// The value that replaces `old`. `flush` is set for global memory, where an `f32` sum loses
    /// subnormals.
    #[inline(always)]
    pub fn apply(self, ty: Type, old: u64, operands: [u64; 2], flush: bool) -> u64 {
        let mask = ty.width().mask();
        let [value, swapped] = operands.map(|operand| operand & mask);
        let float = |op| Compute::Float(op, ty, FloatMode::default()).evaluate([old, value, 0, 0]);
        let sign = if ty.is_signed() { mask ^ mask >> 1 } else { 0 };
        match self {
            Self::Add if ty == Type::F32 => nearest_sum::<f32>(old, value, flush),
            Self::AddNoFlush => nearest_sum::<f32>(old, value, false),
            Self::Add if ty == Type::F64 => nearest_sum::<f64>(old, value, false),
            Self::Add if ty.is_float() => float(FloatOp::Add),
            Self::Min if ty.is_float() => {
                float(FloatOp::Min { propagate_nan: false, xorsign_abs: false })
            }
            Self::Max if ty.is_float() => {
                float(FloatOp::Max { propagate_nan: false, xorsign_abs: false })
            }
            Self::Add => old.wrapping_add(value) & mask,
            Self::Min => (old ^ sign).min(value ^ sign) ^ sign,
            Self::Max => (old ^ sign).max(value ^ sign) ^ sign,
            Self::Inc if old >= value => 0,
            Self::Inc => old + 1,
            Self::Dec if old == 0 || old > value => value,
            Self::Dec => old - 1,
            Self::And => old & value,
            Self::Or => old | value,
            Self::Xor => old ^ value,
            Self::Exchange => value,
            Self::CompareAndSwap if old == value => swapped,
            Self::CompareAndSwap => old,
        }
    }
}

/// Evaluates `$body` with `$cell` bound to the host atomic of `$bytes` bytes at `$pointer`.
macro_rules! with_cell {
    ($pointer:expr, $bytes:expr, |$cell:ident| $body:expr) => {
        with_cell!($pointer, $bytes, $cell, $body,
            1 => AtomicU8, 2 => AtomicU16, 4 => AtomicU32, _ => AtomicU64)
    };
    ($pointer:expr, $bytes:expr, $cell:ident, $body:expr, $($size:pat => $atomic:ty),*) => {
        match $bytes {
            $($size => {
                // SAFETY: the enclosing function's caller vouches for the pointer and its
                // alignment.
                let $cell = unsafe { <$atomic>::from_ptr($pointer.cast()) };
                $body
            })*
        }
    };
}

/// # Safety
/// `bytes` is 1, 2, 4 or 8, and the pointer is aligned to it and good for reading that many.
#[inline]
pub unsafe fn load(pointer: *mut u8, bytes: u32) -> u64 {
    with_cell!(pointer, bytes, |cell| cell.load(Acquire) as _)
}

/// # Safety
/// As for [`load`], and the pointer is good for writing.
#[inline]
pub unsafe fn store(pointer: *mut u8, bytes: u32, value: u64) {
    with_cell!(pointer, bytes, |cell| cell.store(value as _, Release))
}

/// A type that the host moves with one instruction. Processors with AVX make that atomic when
/// aligned.
#[cfg(target_arch = "x86_64")]
type Wide = std::arch::x86_64::__m128i;
#[cfg(not(target_arch = "x86_64"))]
type Wide = u128;

/// # Safety
/// The pointer is aligned to 16 bytes and good for reading them.
pub unsafe fn load_wide(pointer: *mut u8) -> u128 {
    // SAFETY: the caller vouches for the pointer.
    let value = unsafe { pointer.cast::<Wide>().read_volatile() };
    fence(Acquire);
    bytemuck::cast(value)
}

/// # Safety
/// The pointer is aligned to 16 bytes and good for writing them.
pub unsafe fn store_wide(pointer: *mut u8, value: u128) {
    fence(Release);
    // SAFETY: the caller vouches for the pointer.
    unsafe { pointer.cast::<Wide>().write_volatile(bytemuck::cast(value)) }
}

/// Applies the operation to global memory and returns the old value.
///
/// # Safety
/// The pointer is aligned for `ty`, and good for reading and writing it.
#[inline(always)]
pub unsafe fn update(pointer: *mut u8, op: AtomicOp, ty: Type, operands: [u64; 2]) -> u64 {
    with_cell!(pointer, ty.width().bytes(), |cell| match op {
        AtomicOp::Add if !ty.is_float() => cell.fetch_add(operands[0] as _, SeqCst) as _,
        _ => cell.update(SeqCst, SeqCst, |old| op.apply(ty, old as _, operands, true) as _) as _,
    })
}

/// Replaces 16 bytes of global memory by what `next` makes of them, and returns them.
///
/// # Safety
/// The pointer is aligned to 16 bytes, and good for reading and writing them.
pub unsafe fn update_wide(pointer: *mut u8, next: impl Fn(u128) -> u128) -> u128 {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("cmpxchg16b") {
        let mut old = 0;
        loop {
            // SAFETY: the caller vouches for the pointer, and the processor has the instruction.
            let found = unsafe { compare_and_swap_wide(pointer.cast(), old, next(old)) };
            if std::mem::replace(&mut old, found) == found {
                return old;
            }
        }
    }
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    // SAFETY: the caller vouches for the pointer.
    unsafe {
        let old = load_wide(pointer);
        store_wide(pointer, next(old));
        old
    }
}

/// # Safety
/// As for [`update_wide`], and the processor has the instruction.
#[cfg(target_arch = "x86_64")]
unsafe fn compare_and_swap_wide(cell: *mut u128, old: u128, new: u128) -> u128 {
    let mut low = old as u64;
    let mut high = (old >> 64) as u64;
    // The intrinsic for this does not link in unoptimised builds.
    //
    // SAFETY: the caller vouches for the pointer and the processor. `rbx`, which cannot be an
    // operand, gets its value back.
    unsafe {
        std::arch::asm!(
            "xchg rsi, rbx",
            "lock cmpxchg16b [rdi]",
            "mov rbx, rsi",
            in("rdi") cell,
            inout("rsi") new as u64 => _,
            in("rcx") (new >> 64) as u64,
            inout("rax") low,
            inout("rdx") high,
            options(nostack),
        );
    }
    u128::from(high) << 64 | u128::from(low)
}
