//! Moves data between memory and rows, in code specialised to each form of access.

use std::array::from_fn;
use std::marker::PhantomData;

use ptxrun_machine::compute::Type;
use ptxrun_machine::memory::{local_offset, update_global};
use ptxrun_machine::program::AtomicOp;
use ptxrun_machine::row::Word;
use ptxrun_machine::space::Space;
use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::pattern::{GROUP, Pattern, classify};
use super::{Transfer, Windows};
use crate::registers::Rows;

pub const LOAD: u8 = 0;
pub const STORE: u8 = 1;
/// Any atomic with one operand. The kinds after it are the commonest two, on 32 bits.
pub const ATOMIC: u8 = 2;
pub const INTEGER_SUM: u8 = 3;
pub const FLOAT_SUM: u8 = 4;

/// The type of an element in memory.
pub trait Element: Copy {
    fn extend(self) -> u64;
    fn cut(value: u64) -> Self;
}

macro_rules! elements {
    ($($ty:ty),*) => {$(
        impl Element for $ty {
            #[inline(always)]
            fn extend(self) -> u64 { self as u64 }
            #[inline(always)]
            fn cut(value: u64) -> Self { value as Self }
        }
    )*};
}

elements!(u8, i8, u16, i16, u32, i32, u64);

/// One access of `N` elements of type `E` in each lane, with data in rows of `W` and addresses in a
/// row of `A`.
///
/// All its pointers stay good while it lives. It is only made if the processor has a vector unit.
pub struct Mover<const KIND: u8, A, E, W, const N: usize> {
    bases: *const A,
    rows: [*mut W; N],
    /// The start of the space's window. For local memory, of the running warp's stacks.
    memory: *mut u8,
    space: Space,
    /// What turns a base into an offset in the window.
    bias: u64,
    /// How many accesses of this size the window holds.
    capacity: u64,
    element: PhantomData<E>,
}

impl<const KIND: u8, A: Word, E: Element, W: Word, const N: usize> Mover<KIND, A, E, W, N> {
    const SIZE: usize = size_of::<[E; N]>();

    /// Runs the access, and returns the lanes that it has not done. A whole warp with regular
    /// addresses needs no more than this function.
    ///
    /// # Safety
    ///
    /// [`ptxrun_machine::row::has_vector_unit`] must hold.
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,bmi1,bmi2"))]
    pub unsafe fn run(
        transfer: &Transfer,
        rows: &Rows,
        windows: &Windows,
        warp: usize,
        lanes: u32,
    ) -> u32 {
        if KIND >= ATOMIC {
            let mover = Self::new(transfer, rows, windows, warp, lanes);
            let (op, ty) = match KIND {
                INTEGER_SUM => (AtomicOp::Add, Type::U32),
                FLOAT_SUM => (AtomicOp::Add, Type::F32),
                _ => transfer.atomic,
            };
            let old_values = rows.pointer(transfer.elements[1]).cast();
            for lane in lanes_of(lanes) {
                if !mover.atomic(lane, op, ty, old_values) {
                    return lanes >> lane << lane;
                }
            }
            return 0;
        }
        if lanes != u32::MAX {
            // SAFETY: the caller vouches for the processor.
            return unsafe { Self::run_groups(transfer, rows, windows, warp, lanes) };
        }
        let mover = Self::new(transfer, rows, windows, warp, lanes);
        macro_rules! each_group {
            ($method:ident) => {{
                for first in (0..WARP_SIZE / GROUP).map(|group| group * GROUP) {
                    if !mover.$method(first) {
                        return lanes << first;
                    }
                }
                0
            }};
        }
        match classify(mover.groups(), Self::SIZE as u64) {
            Pattern::Consecutive if mover.space != Space::Local => each_group!(consecutive),
            Pattern::Same => each_group!(same),
            _ => (0..WARP_SIZE).find(|&lane| !mover.single(lane)).map_or(0, |lane| lanes << lane),
        }
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    #[inline(never)]
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,bmi1,bmi2"))]
    unsafe fn run_groups(
        transfer: &Transfer,
        rows: &Rows,
        windows: &Windows,
        warp: usize,
        lanes: u32,
    ) -> u32 {
        let mover = Self::new(transfer, rows, windows, warp, lanes);
        let mut rest = lanes;
        while let Some(group) = lanes_of(rest).next().map(|lane| lane / GROUP) {
            let first = group * GROUP;
            let all = 0xff << (group * GROUP);
            let done = rest & all == all
                && match classify(&mover.groups()[group..=group], Self::SIZE as u64) {
                    Pattern::Consecutive => mover.space != Space::Local && mover.consecutive(first),
                    Pattern::Same => mover.same(first),
                    Pattern::Irregular => false,
                };
            if !done && let Some(lane) = lanes_of(rest & all).find(|&lane| !mover.single(lane)) {
                return lanes >> lane << lane;
            }
            rest &= !all;
        }
        0
    }

    /// Prepares an access. A generic one takes the space of its lowest lane, and lanes in another
    /// space miss that window.
    #[inline(always)]
    fn new(transfer: &Transfer, rows: &Rows, windows: &Windows, warp: usize, lanes: u32) -> Self {
        let (space, origin) = match transfer.space {
            Space::Generic if size_of::<A>() == 8 => {
                let [base] =
                    rows.read::<u64, 1>(transfer.base, lanes.trailing_zeros() as usize % WARP_SIZE);
                let (space, _) = Space::resolve(base.wrapping_add(transfer.offset));
                (space, space.window())
            }
            space => (space, 0),
        };
        let window = &windows.by_space[space as usize];
        let stacks = if space == Space::Local {
            local_offset(windows.stack_bytes, (warp * WARP_SIZE) as u32, 0)
        } else {
            0
        };
        Self {
            bases: rows.pointer(transfer.base).cast(),
            rows: from_fn(|element| rows.pointer(transfer.elements[element]).cast()),
            memory: window.host.wrapping_add(stacks),
            space,
            bias: transfer.offset.wrapping_sub(origin + window.first),
            capacity: if KIND == LOAD { window.readable } else { window.writable }
                / Self::SIZE as u64,
            element: PhantomData,
        }
    }

    /// Returns the addresses in groups. The reference must not be kept across a write to a row.
    #[inline(always)]
    fn groups(&self) -> &[[A; GROUP]; WARP_SIZE / GROUP] {
        // SAFETY: the pointer is good for a row.
        unsafe { &*self.bases.cast() }
    }

    /// The offset in the window of a lane's access, if that and the next `count - 1` are inside and
    /// aligned.
    #[inline(always)]
    fn locate(&self, lane: usize, count: u64) -> Option<usize> {
        let base: u64 = self.groups().as_flattened()[lane].into();
        let offset: u64 = A::cut(base.wrapping_add(self.bias)).into();
        // The rotation makes a misaligned offset huge.
        let index = offset.rotate_right(Self::SIZE.trailing_zeros());
        (index < self.capacity.saturating_sub(count - 1)).then_some(offset as usize)
    }

    /// Runs one lane's atomic. `ty` must be as wide as `E`, and `old_values` must be a row.
    #[inline(always)]
    fn atomic(&self, lane: usize, op: AtomicOp, ty: Type, old_values: *mut W) -> bool {
        let Some(offset) = self.locate(lane, 1) else { return false };
        let cell = self.memory.wrapping_add(offset).cast::<E>();
        // SAFETY: `locate` found the cell aligned and inside the window, and the lane inside a row.
        unsafe {
            let operands = [self.rows[0].add(lane).read().into(), 0];
            let old = match self.space {
                Space::Global => update_global(cell.cast(), op, ty, operands),
                Space::Shared => cell
                    .replace(E::cut(op.apply(ty, cell.read().extend(), operands, false)))
                    .extend(),
                _ => return false,
            };
            old_values.add(lane).write(W::cut(old));
        }
        true
    }

    #[inline(always)]
    fn single(&self, lane: usize) -> bool {
        self.alike::<1>(lane)
    }

    #[inline(always)]
    fn same(&self, first: usize) -> bool {
        self.alike::<GROUP>(first)
    }

    /// Does `COUNT` lanes that all have the address of the first, unless that is bad.
    #[inline(always)]
    fn alike<const COUNT: usize>(&self, first: usize) -> bool {
        let Some(offset) = self.locate(first, 1) else { return false };
        // SAFETY: `locate` found the access inside the window, and the lanes are in a warp.
        unsafe {
            if self.space == Space::Local {
                self.local::<COUNT>(first, offset)
            } else {
                self.linear::<COUNT>(first, offset, 0)
            }
        }
        true
    }

    #[inline(always)]
    fn consecutive(&self, first: usize) -> bool {
        let Some(offset) = self.locate(first, GROUP as u64) else { return false };
        // SAFETY: `locate` found all the accesses inside the window, and the group is in a warp.
        unsafe { self.linear::<GROUP>(first, offset, Self::SIZE) };
        true
    }

    /// # Safety
    ///
    /// The lanes must be below 32, and their accesses, `step` bytes apart from `offset`, inside the
    /// window.
    #[inline(always)]
    unsafe fn linear<const COUNT: usize>(&self, first: usize, offset: usize, step: usize) {
        let cell = |lane: usize, element| {
            self.memory.wrapping_add(offset + lane * step).cast::<E>().wrapping_add(element)
        };
        let lanes = |row: *mut W| row.wrapping_add(first).cast::<[W; COUNT]>();
        // All is read before anything is written, which lets the compiler use vectors.
        let mut words = [[W::default(); COUNT]; N];
        // SAFETY: the caller vouches for the cells and for the lanes of each row.
        unsafe {
            for (element, words) in words.iter_mut().enumerate() {
                if KIND == LOAD {
                    for (lane, word) in words.iter_mut().enumerate() {
                        *word = W::cut(cell(lane, element).read_unaligned().extend());
                    }
                } else {
                    *words = lanes(self.rows[element]).read();
                }
            }
            if KIND == LOAD {
                self.rows.iter().zip(words).for_each(|(row, words)| lanes(*row).write(words));
                return;
            }
            for lane in 0..COUNT {
                for (element, words) in words.iter().enumerate() {
                    cell(lane, element).write_unaligned(E::cut(words[lane].into()));
                }
            }
        }
    }

    /// # Safety
    ///
    /// The lanes must be below 32, and the access at `offset` aligned and inside a stack.
    #[inline(always)]
    unsafe fn local<const COUNT: usize>(&self, first: usize, offset: usize) {
        // The lanes' words of one address are neighbours. A smaller element is part of a word, and
        // one of 8 bytes lies in two.
        let words_at = |address: usize| {
            self.memory
                .wrapping_add(local_offset(0, first as u32, address as u64 & !3))
                .cast::<[u32; COUNT]>()
        };
        let ones = u32::MAX >> (32 - 8 * size_of::<E>().min(4));
        for (element, row) in self.rows.iter().enumerate() {
            let address = offset + element * size_of::<E>();
            let lanes = row.wrapping_add(first).cast::<[W; COUNT]>();
            let shift = if size_of::<E>() < 4 { address % 4 * 8 } else { 0 };
            // SAFETY: the caller vouches for the lanes of the row, and for the words that hold the
            // access.
            unsafe {
                let mut low = words_at(address).read();
                let mut high =
                    if size_of::<E>() == 8 { words_at(address + 4).read() } else { [0; COUNT] };
                let mut values = lanes.read();
                for lane in 0..COUNT {
                    if KIND == LOAD {
                        values[lane] = W::cut(
                            E::cut(u64::from(high[lane]) << 32 | u64::from(low[lane] >> shift))
                                .extend(),
                        );
                    } else {
                        low[lane] = low[lane] & !(ones << shift)
                            | (values[lane].into() as u32 & ones) << shift;
                        high[lane] = (values[lane].into() >> 32) as u32;
                    }
                }
                if KIND == LOAD {
                    lanes.write(values);
                    continue;
                }
                words_at(address).write(low);
                if size_of::<E>() == 8 {
                    words_at(address + 4).write(high);
                }
            }
        }
    }
}
