//! Access to registers. A *row* holds one register for all lanes of a warp.

use std::mem::MaybeUninit;

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::compute::Width;
use ptxrun_machine::program::{Operand, Register};
use ptxrun_machine::row::{self, Word, tabulate};

/// The unit in which rows are stored: a cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line(pub [u8; 64]);

/// Storage for rows that take `bytes` in all. It has room after them, so that reading any of them
/// as the widest kind of row stays inside it.
pub fn lines(bytes: u32) -> impl ExactSizeIterator<Item = Line> {
    std::iter::repeat_n(
        Line([0; 64]),
        (bytes as usize + Width::B64.row_bytes()).div_ceil(size_of::<Line>()),
    )
}

/// Where a row is: an offset, which is a multiple of 8, plus 1 if it counts from the running
/// function's frame and not from the block's common rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place(u32);

impl Place {
    pub fn common(offset: u32) -> Self {
        Self(offset & !7)
    }

    pub fn in_frame(offset: u32) -> Self {
        Self(offset & !7 | 1)
    }

    pub fn is_common(self) -> bool {
        self.0 & 1 == 0
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub place: Place,
    pub width: Width,
}

/// The rows that one frame of one warp can reach.
#[derive(Clone, Copy)]
pub struct Rows {
    /// The start of the common rows, and the byte before the frame, which makes up for the 1 in a
    /// [`Place`].
    origins: [*mut u8; 2],
}

impl Rows {
    /// # Safety
    ///
    /// Both vectors must come from [`lines`], and be large enough for every [`Place`] that is used
    /// with the result. While it is in use, they must not be resized, dropped or used through a
    /// reference.
    #[inline(always)]
    pub unsafe fn new(common: &mut Vec<Line>, frame: &mut Vec<Line>) -> Self {
        Self {
            origins: [common.as_mut_ptr().cast(), frame.as_mut_ptr().cast::<u8>().wrapping_sub(1)],
        }
    }

    /// Returns a pointer that is valid for a row of any width.
    #[inline(always)]
    pub fn pointer(&self, place: Place) -> *mut u8 {
        self.origins[place.0 as usize & 1].wrapping_add(place.0 as usize)
    }

    #[inline(always)]
    pub fn mask(&self, place: Place) -> u32 {
        // SAFETY: the pointer is good for any row, as the caller of `new` vouched.
        unsafe { *self.pointer(place).cast() }
    }

    /// Reads `N` consecutive lanes, from `first` on.
    #[inline(always)]
    pub fn read<W: Word, const N: usize>(&self, place: Place, first: usize) -> [W; N] {
        assert!(first + N <= WARP_SIZE);
        // SAFETY: as in `mask`, and the lanes are inside the row.
        unsafe { self.pointer(place).cast::<W>().add(first).cast::<[W; N]>().read() }
    }

    #[inline(always)]
    pub fn write<W: Word, const N: usize>(&self, place: Place, first: usize, values: [W; N]) {
        assert!(first + N <= WARP_SIZE);
        // SAFETY: as in `read`.
        unsafe { self.pointer(place).cast::<W>().add(first).cast::<[W; N]>().write(values) }
    }

    #[inline(always)]
    pub fn merge<W: Word>(&self, place: Place, values: &[W; WARP_SIZE], lanes: u32) {
        // SAFETY: as in `mask`. No other reference to a row exists.
        row::merge(unsafe { &mut *self.pointer(place).cast() }, values, lanes);
    }

    #[inline(always)]
    pub fn merge_mask(&self, place: Place, values: u32, lanes: u32) {
        // SAFETY: as in `merge`.
        row::merge_mask(unsafe { &mut *self.pointer(place).cast() }, values, lanes);
    }
}

/// A frame's registers by number, whatever their widths.
#[derive(Clone, Copy)]
pub struct Registers<'a> {
    pub rows: Rows,
    pub slots: &'a [Slot],
}

impl Registers<'_> {
    #[inline(always)]
    pub fn slot(&self, register: Register) -> Slot {
        self.slots[register.0 as usize]
    }

    #[inline(always)]
    pub fn value(&self, operand: Operand, lane: usize) -> u64 {
        let Slot { place, width } = match operand {
            Operand::Immediate(bits) => return bits,
            Operand::Register(register) => self.slot(register),
        };
        match width {
            Width::Pred => row::has_lane(self.rows.mask(place), lane).into(),
            Width::B64 => self.rows.read::<u64, 1>(place, lane)[0],
            _ => u64::from(self.rows.read::<u32, 1>(place, lane)[0]) & width.mask(),
        }
    }

    /// Every lane's value, cut or extended with zeros to `W`.
    #[inline(always)]
    pub fn values<W: Word>(&self, operand: Operand) -> [W; WARP_SIZE] {
        let Slot { place, width } = match operand {
            Operand::Immediate(bits) => return [W::cut(bits); WARP_SIZE],
            Operand::Register(register) => self.slot(register),
        };
        let mask = self.rows.mask(place);
        let rows = self.rows;
        match width {
            Width::Pred => tabulate(|lane| W::cut(row::has_lane(mask, lane).into())),
            Width::B64 => tabulate(|lane| W::cut(rows.read::<u64, 1>(place, lane)[0])),
            _ => tabulate(|lane| {
                W::cut(u64::from(rows.read::<u32, 1>(place, lane)[0]) & width.mask())
            }),
        }
    }

    /// Every lane's value of a predicate or a 32-bit operand, put in `buffer`.
    #[inline(always)]
    pub fn words<'b>(
        &self,
        operand: Operand,
        buffer: &'b mut MaybeUninit<[u32; WARP_SIZE]>,
    ) -> &'b [u32; WARP_SIZE] {
        match operand {
            Operand::Immediate(bits) => buffer.write([bits as u32; WARP_SIZE]),
            Operand::Register(register) if self.slot(register).width == Width::Pred => {
                let mask = self.mask(operand);
                buffer.write(tabulate(|lane| row::has_lane(mask, lane).into()))
            }
            Operand::Register(register) => {
                buffer.write(self.rows.read(self.slot(register).place, 0))
            }
        }
    }

    /// The lanes in which a predicate holds.
    #[inline(always)]
    pub fn mask(&self, operand: Operand) -> u32 {
        match operand {
            Operand::Immediate(bits) => (bits as u32 & 1).wrapping_neg(),
            Operand::Register(register) => self.rows.mask(self.slot(register).place),
        }
    }

    #[inline(always)]
    pub fn set(&self, register: Register, lane: usize, value: u64) {
        let Slot { place, width } = self.slot(register);
        match width {
            Width::Pred => self.rows.merge_mask(place, (value as u32) << lane, 1 << lane),
            Width::B64 => self.rows.write(place, lane, [value]),
            _ => self.rows.write(place, lane, [value as u32]),
        }
    }

    #[inline(always)]
    pub fn set_lanes(&self, register: Register, lanes: u32, values: &[u64; WARP_SIZE]) {
        let Slot { place, width } = self.slot(register);
        match width {
            Width::Pred => {
                self.rows.merge_mask(place, row::lanes_where(|lane| values[lane] & 1 != 0), lanes)
            }
            Width::B64 => self.rows.merge(place, values, lanes),
            _ => self.rows.merge(place, &tabulate(|lane| values[lane] as u32), lanes),
        }
    }

    /// Gives a 32-bit register the lanes' values of an operand, which may be another frame's.
    #[inline(always)]
    pub fn copy(&self, target: Register, lanes: u32, source: &Self, operand: Operand) {
        let values = match operand {
            Operand::Immediate(bits) => [bits as u32; WARP_SIZE],
            Operand::Register(register) => source.rows.read(source.slot(register).place, 0),
        };
        self.rows.merge(self.slot(target).place, &values, lanes);
    }

    /// Gives the lanes one value.
    #[inline(always)]
    pub fn fill(&self, register: Register, lanes: u32, value: u64) {
        let Slot { place, width } = self.slot(register);
        match width {
            Width::Pred => self.rows.merge_mask(place, (value as u32 & 1).wrapping_neg(), lanes),
            Width::B64 => self.rows.merge(place, &[value; WARP_SIZE], lanes),
            _ => self.rows.merge(place, &[value as u32; WARP_SIZE], lanes),
        }
    }
}
