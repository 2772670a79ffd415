//! Applies an operation's semantics to all lanes of a warp at once.

use super::number::Lane;
use super::{Consumer, Shareable};
use crate::compute::Width;
use crate::row::{self, Word};
use crate::{WARP_SIZE, lanes_of};

/// Takes the result's row, the four operands' rows and a mask of lanes.
type RowFunction = dyn Fn(*mut u8, *const u8, *const u8, *const u8, *const u8, u32) + Send + Sync;

/// One operation over the 32 lanes of a warp.
pub struct WarpFunction {
    function: Box<RowFunction>,
    vectorised: bool,
}

impl WarpFunction {
    fn new(
        vectorised: bool,
        function: impl Fn(*mut u8, *const u8, *const u8, *const u8, *const u8, u32) + Shareable,
    ) -> Self {
        Self { function: Box::new(function), vectorised }
    }

    /// Whether all lanes take no longer than one.
    pub fn is_vectorised(&self) -> bool {
        self.vectorised
    }

    /// Computes the result for the lanes in the mask, and leaves the others as they are.
    ///
    /// # Safety
    /// Each pointer is to an initialised [row](crate::row) of the width that the operation has
    /// there, aligned as its elements are. The result may be one of the operands. Pointers for
    /// operands that the operation lacks are not used.
    #[inline(always)]
    pub unsafe fn call(&self, result: *mut u8, [a, b, c, d]: [*const u8; 4], lanes: u32) {
        (self.function)(result, a, b, c, d, lanes)
    }
}

pub struct Builder;

impl Consumer for Builder {
    type Output = WarpFunction;

    fn semantics<const FAST: bool, A: Lane, B: Lane, C: Lane, D: Lane, R: Lane>(
        self,
        semantics: impl Fn(A, B, C, D) -> R + Shareable,
    ) -> WarpFunction {
        if FAST && row::has_vector_unit() {
            // SAFETY: the processor has the features that `vectorised` is compiled for.
            return unsafe { vectorised(semantics) };
        }
        // Otherwise each of these hundreds of loops is compiled again in the `FnOnce` of its vtable.
        WarpFunction::new(
            false,
            #[inline(never)]
            move |result, a, b, c, d, lanes| {
                for lane in lanes_of(lanes) {
                    // SAFETY: the caller of `call` vouches for the rows.
                    unsafe {
                        set(
                            result,
                            lane,
                            semantics(get(a, lane), get(b, lane), get(c, lane), get(d, lane)),
                        )
                    }
                }
            },
        )
    }

    fn logic(
        self,
        arity: usize,
        semantics: impl Fn(u32, u32, u32) -> u32 + Shareable,
    ) -> WarpFunction {
        WarpFunction::new(true, move |result, a, b, c, _, lanes| {
            // SAFETY: the caller of `call` vouches for the result and for `arity` operands, all
            // masks.
            unsafe {
                let operand =
                    |index, row: *const u8| if index < arity { *row.cast::<u32>() } else { 0 };
                let mask = semantics(operand(0, a), operand(1, b), operand(2, c));
                row::merge_mask(&mut *result.cast(), mask, lanes);
            }
        })
    }
}

/// Makes the vector form of a function. A closure has the target features of the function that
/// makes it.
///
/// # Safety
///
/// [`row::has_vector_unit`] must hold.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt"))]
unsafe fn vectorised<A: Lane, B: Lane, C: Lane, D: Lane, R: Lane>(
    semantics: impl Fn(A, B, C, D) -> R + Shareable,
) -> WarpFunction {
    WarpFunction::new(true, move |result, a, b, c, d, lanes| {
        // SAFETY: the caller of `call` vouches for the rows. All are read before the result is
        // written.
        unsafe {
            if const { matches!(R::WIDTH, Some(Width::B64)) } {
                commit(result, &tabulate(&semantics, [a, b, c, d], |value: R| value.raw()), lanes);
            } else if const { matches!(R::WIDTH, Some(Width::Pred)) } {
                let values = tabulate(&semantics, [a, b, c, d], |value: R| {
                    (value.raw() as u32).wrapping_neg()
                });
                row::merge_mask(&mut *result.cast(), row::to_mask(&values), lanes);
            } else {
                commit(
                    result,
                    &tabulate(&semantics, [a, b, c, d], |value: R| value.raw() as u32),
                    lanes,
                );
            }
        }
    })
}

/// [`row::merge`], in pieces the size of a vector register, so that the values need not pass
/// through memory.
///
/// # Safety
/// `row` points to a row of `W`.
#[inline(always)]
unsafe fn commit<W: Word>(row: *mut u8, values: &[W; WARP_SIZE], lanes: u32) {
    #[cfg(target_arch = "x86_64")]
    if lanes == u32::MAX {
        use std::arch::x86_64::__m256i;
        for piece in 0..size_of_val(values) / size_of::<__m256i>() {
            // SAFETY: the piece is inside both rows.
            unsafe {
                let value = values.as_ptr().cast::<__m256i>().add(piece).read_unaligned();
                row.cast::<__m256i>().add(piece).write_unaligned(value);
            }
        }
        return;
    }
    // SAFETY: the caller vouches for the row.
    row::merge(unsafe { &mut *row.cast() }, values, lanes);
}

/// # Safety
/// As for [`get`], for each operand.
#[inline(always)]
unsafe fn tabulate<A: Lane, B: Lane, C: Lane, D: Lane, R, W: Word>(
    semantics: &impl Fn(A, B, C, D) -> R,
    [a, b, c, d]: [*const u8; 4],
    encode: impl Fn(R) -> W,
) -> [W; WARP_SIZE] {
    let mut values = [W::default(); WARP_SIZE];
    for (lane, value) in values.iter_mut().enumerate() {
        // SAFETY: the caller vouches for the rows.
        *value =
            encode(unsafe { semantics(get(a, lane), get(b, lane), get(c, lane), get(d, lane)) });
    }
    values
}

/// # Safety
/// `row` points to a row of the width of `T`, unless `T` is `()`, and `lane` is below 32.
#[inline(always)]
unsafe fn get<T: Lane>(row: *const u8, lane: usize) -> T {
    // SAFETY: the caller vouches for the row.
    T::from_raw(unsafe {
        match T::WIDTH {
            None => 0,
            Some(Width::Pred) => row::has_lane(*row.cast(), lane).into(),
            Some(Width::B64) => *row.cast::<u64>().add(lane),
            Some(_) => (*row.cast::<u32>().add(lane)).into(),
        }
    })
}

/// # Safety
/// As for [`get`].
#[inline(always)]
unsafe fn set<T: Lane>(row: *mut u8, lane: usize, value: T) {
    // SAFETY: the caller vouches for the row.
    unsafe {
        match T::WIDTH {
            None => {}
            Some(Width::Pred) => {
                row::merge_mask(&mut *row.cast(), (value.raw() as u32) << lane, 1 << lane)
            }
            Some(Width::B64) => *row.cast::<u64>().add(lane) = value.raw(),
            Some(_) => *row.cast::<u32>().add(lane) = value.raw() as u32,
        }
    }
}
