//! What a host kernel reads and writes.

use std::ops::Range;

use crate::{Extent, Pageable, Strided, Transfer};

/// A box of bytes in memory: slices of rows, with gaps between them. However many rows it has, it
/// is one value, and only [`Self::rows`] takes it apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StridedRange {
    pub start: Strided,
    pub extent: Extent,
}

impl StridedRange {
    /// Describes consecutive bytes.
    pub fn linear(address: u64, bytes: u64) -> Self {
        Self::matrix(address, bytes, 1, bytes)
    }

    /// Describes rows that start `pitch` bytes apart, or the columns of a column-major matrix.
    pub fn matrix(address: u64, row_bytes: u64, rows: u64, pitch: u64) -> Self {
        let start = Strided { address, row_pitch: pitch, slice_pitch: pitch.saturating_mul(rows) };
        Self { start, extent: [row_bytes, rows, 1] }
    }

    /// Returns the distance from the first byte to the end of the last row, gaps included.
    pub fn span(self) -> u64 {
        self.start.span(self.extent)
    }

    /// Returns the first address that is in both the box and the range.
    pub fn first_in(self, range: &Range<u64>) -> Option<u64> {
        let [width, height, depth] = self.extent;
        (0..depth).find_map(|slice| {
            let first = self.start.address + slice * self.start.slice_pitch;
            let passed = range.start.checked_sub(first + width);
            let row = passed.map_or(0, |bytes| bytes / self.start.row_pitch.max(1) + 1);
            let start = (first + row * self.start.row_pitch).max(range.start);
            (width > 0 && row < height && start < range.end).then_some(start)
        })
    }

    /// Returns the addresses of each row, slice by slice. An empty box has no rows.
    pub fn rows(self) -> impl Iterator<Item = Range<u64>> {
        let Strided { address, row_pitch, slice_pitch } = self.start;
        let [width, height, depth] = self.extent;
        let slices = if width == 0 { 0 } else { depth };
        (0..slices)
            .flat_map(move |slice| {
                (0..height).map(move |row| address + slice * slice_pitch + row * row_pitch)
            })
            .map(move |start| start..start + width)
    }
}

/// What the body of a host kernel does with a range that it borrows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Reads all of it, so all of it must have been written.
    Read,
    /// Reads parts of it, which the data decide.
    ReadSome,
    /// Writes all of it, without reading first.
    Write,
    /// Writes parts of it, which the data decide. So all of it may have been written, and no part
    /// is sure to race.
    WriteSome,
    /// Reads all of it, and then writes it.
    Update,
}

impl Use {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::WriteSome | Self::Update)
    }
}

/// An operand of a host kernel, which its body asks the [`HostContext`](super::HostContext) for.
#[derive(Clone, Copy, Debug)]
pub struct Borrow {
    /// The name of the argument that the range comes from, for messages.
    pub argument: &'static str,
    pub range: StridedRange,
    /// The first byte's address must be a multiple of this.
    pub alignment: u64,
    pub usage: Use,
}

/// What a copy or a fill does to device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read(StridedRange),
    /// Writes every byte of the range, which counts as initialised from then on.
    Write(StridedRange),
    /// Reads the source and writes the destination, row by row, without looking at the bytes.
    ///
    /// Each byte of the destination becomes as defined as the byte that it came from. So a program
    /// may copy a structure with padding or a half-filled buffer, and the checker still finds a
    /// later use of the bytes that nothing wrote. A read and a write would lose that.
    Copy(Transfer),
}

impl Access {
    /// Returns what a copy does to device memory. Tools do not track pageable memory, so what comes
    /// from there counts as initialised.
    pub(super) fn of_copy(transfer: Transfer, pageable: Pageable) -> Option<Self> {
        match pageable {
            Pageable { to: false, from: false } => Some(Self::Copy(transfer)),
            Pageable { to: false, from: true } => Some(Self::Write(transfer.target())),
            Pageable { to: true, from: false } => Some(Self::Read(transfer.source())),
            Pageable { to: true, from: true } => None,
        }
    }

    /// Returns the range that the access reads, if it reads one.
    pub fn read(self) -> Option<StridedRange> {
        match self {
            Self::Read(range) => Some(range),
            Self::Write(_) => None,
            Self::Copy(transfer) => Some(transfer.source()),
        }
    }

    /// Returns the range that the access writes, if it writes one.
    pub fn written(self) -> Option<StridedRange> {
        match self {
            Self::Read(_) => None,
            Self::Write(range) => Some(range),
            Self::Copy(transfer) => Some(transfer.target()),
        }
    }
}
