//! Copies and fills of boxes of bytes. A plain range is a box of one row.

use std::panic::resume_unwind;
use std::thread::Builder;

use crate::threads::without_signals;
use crate::{Memory, Options, Result};

/// Less than this is done sooner than a thread starts.
const MIN_BYTES_FOR_A_THREAD: u64 = 4 << 20;
const LINE_BYTES: u64 = 64;

/// Where a box starts, and how far apart its rows and slices are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strided {
    pub address: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

/// Bytes in a row, rows in a slice, and slices.
pub type Extent = [u64; 3];

impl Strided {
    /// A box with no gaps.
    pub fn packed(address: u64, [width, height, _]: Extent) -> Self {
        Self { address, row_pitch: width, slice_pitch: width.saturating_mul(height) }
    }

    /// From the first byte to the last. Saturates.
    pub fn span(self, extent @ [width, height, depth]: Extent) -> u64 {
        if extent.contains(&0) {
            return 0;
        }
        let rows = self.row_pitch.saturating_mul(height - 1);
        let slices = self.slice_pitch.saturating_mul(depth - 1);
        width.saturating_add(rows).saturating_add(slices)
    }

    fn at(self, [byte, row, slice]: Extent) -> Self {
        Self {
            address: self.address + byte + row * self.row_pitch + slice * self.slice_pitch,
            ..self
        }
    }

    fn rows(self, [_, height, depth]: Extent) -> impl Iterator<Item = u64> {
        (0..depth).flat_map(move |slice| {
            (0..height)
                .map(move |row| self.address + slice * self.slice_pitch + row * self.row_pitch)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub to: Strided,
    pub from: Strided,
    pub extent: Extent,
}

impl Transfer {
    pub fn linear(to: u64, from: u64, bytes: u64) -> Self {
        let extent = [bytes, 1, 1];
        Self { to: Strided::packed(to, extent), from: Strided::packed(from, extent), extent }
    }
}

/// Which ends of a transfer are the host's ordinary memory, which the device does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pageable {
    pub to: bool,
    pub from: bool,
}

/// What a fill repeats: 1, 2 or 4 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    bytes: [u8; 4],
    length: usize,
}

impl Element {
    pub fn new(value: &[u8]) -> Self {
        let mut bytes = [0; 4];
        bytes[..value.len()].copy_from_slice(value);
        Self { bytes, length: value.len() }
    }

    pub fn size(self) -> u64 {
        self.length as u64
    }

    pub fn value(self) -> u32 {
        u32::from_le_bytes(self.bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill {
    pub to: Strided,
    pub element: Element,
    pub extent: Extent,
}

impl Fill {
    pub fn linear(to: u64, element: Element, count: u64) -> Self {
        let extent = [count.saturating_mul(element.size()), 1, 1];
        Self { to: Strided::packed(to, extent), element, extent }
    }
}

impl Memory {
    /// # Safety
    /// Each pageable end is memory that may be read, or written, during the call.
    pub unsafe fn transfer(
        &self,
        transfer: Transfer,
        pageable: Pageable,
        options: &Options,
    ) -> Result<()> {
        let Transfer { to, from, extent } = transfer;
        let starts_in = |a: Strided, b: Strided| a.address.wrapping_sub(b.address) < b.span(extent);
        let threads =
            || if starts_in(to, from) || starts_in(from, to) { 1 } else { options.thread_count() };
        in_parallel(extent, threads, |corner, extent| {
            let part = Transfer { to: to.at(corner), from: from.at(corner), extent };
            // SAFETY: the caller's promise holds for each part.
            unsafe { self.transfer_rows(part, pageable) }
        })
    }

    unsafe fn transfer_rows(
        &self,
        Transfer { to, from, extent }: Transfer,
        pageable: Pageable,
    ) -> Result<()> {
        let width = extent[0] as usize;
        for (to, from) in to.rows(extent).zip(from.rows(extent)).take_while(|_| width > 0) {
            // SAFETY: the caller vouches for each row that is used as a pointer here.
            unsafe {
                match (pageable.to, pageable.from) {
                    (false, false) => self.copy(to, from, extent[0])?,
                    (false, true) => {
                        self.write(to, std::slice::from_raw_parts(from as *const u8, width))?
                    }
                    (true, false) => {
                        self.read(from, std::slice::from_raw_parts_mut(to as *mut u8, width))?
                    }
                    (true, true) => std::ptr::copy(from as *const u8, to as *mut u8, width),
                }
            }
        }
        Ok(())
    }

    pub(crate) fn fill_box(
        &self,
        Fill { to, element, extent }: Fill,
        options: &Options,
    ) -> Result<()> {
        let threads = || options.thread_count();
        in_parallel(extent, threads, |corner, extent| {
            let pattern = &element.bytes[..element.length];
            let count = extent[0] / element.size();
            let mut rows = to.at(corner).rows(extent).take_while(|_| count > 0);
            rows.try_for_each(|row| self.fill(row, pattern, count))
        })
    }
}

/// Cuts a large box along its outermost axis, and works on each part, by its corner and extent. The threads
/// are new ones, since the workers may all be running kernels that wait for this very copy.
fn in_parallel(
    extent: Extent,
    threads: impl FnOnce() -> usize,
    work: impl Fn(Extent, Extent) -> Result<()> + Sync,
) -> Result<()> {
    let worthwhile = extent.into_iter().fold(1, u64::saturating_mul) / MIN_BYTES_FOR_A_THREAD;
    if worthwhile < 2 {
        return work([0; 3], extent);
    }
    let axis = extent.iter().rposition(|&length| length > 1).unwrap_or(0);
    let unit = if axis == 0 { LINE_BYTES } else { 1 };
    let step = extent[axis].div_ceil(worthwhile.min(threads() as u64)).next_multiple_of(unit);
    let part = |start: u64| {
        let mut corner = [0; 3];
        let mut part = extent;
        corner[axis] = start;
        part[axis] = step.min(extent[axis] - start);
        work(corner, part)
    };
    std::thread::scope(|scope| {
        let starts = (step..extent[axis]).step_by(step as usize);
        let spawn =
            |start| Builder::new().spawn_scoped(scope, move || part(start)).map_err(|_| start);
        let others: Vec<_> = without_signals(|| starts.map(spawn).collect());
        // This thread also does the parts for which the host has refused one.
        let others = others.into_iter().map(|other| {
            other.map_or_else(part, |thread| {
                thread.join().unwrap_or_else(|panic| resume_unwind(panic))
            })
        });
        others.fold(part(0), Result::and)
    })
}
