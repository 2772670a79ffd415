//! Reads and writes a texel of an image's first level for each lane of a warp.

use super::Image;
use crate::memory::DeviceMemory;
use crate::row::each;
use crate::{WARP_SIZE, lanes_of};

pub type Row = [u32; WARP_SIZE];

/// A level in which the offset of every byte is an `i32`.
pub struct Texels<'a> {
    memory: &'a DeviceMemory,
    address: u64,
    /// The bytes between neighbours on each axis.
    pub strides: [i32; 3],
}

impl<'a> Texels<'a> {
    #[inline(always)]
    pub fn new(image: &Image, memory: &'a DeviceMemory) -> Option<Self> {
        let level = &image.levels[0];
        let [width, height, slices] = level.size.map(|size| i32::try_from(size).ok());
        let texel = image.format.bytes() as i32;
        let row = i32::try_from(level.row_pitch).ok()?;
        let slice = row.checked_mul(height?)?;
        slice.checked_mul(slices?)?.checked_add(width?.checked_mul(texel)?)?;
        Some(Self { memory, address: level.address, strides: [texel, row, slice] })
    }

    /// Reads 1, 2 or 4 bytes at `start` beyond each offset.
    #[inline(always)]
    pub fn read(&self, offsets: &Row, start: u32, bytes: u32) -> Option<Row> {
        let first =
            self.memory.stored(self.address, span(offsets, start + bytes.next_power_of_two()))?;
        let at = |lane: usize| first.wrapping_add(start as usize + offsets[lane] as usize);
        // SAFETY: `stored` vouches for the bytes, and each arm reads no more than them.
        Some(unsafe {
            match bytes {
                3.. => each(|lane| at(lane).cast::<u32>().read_unaligned()),
                2 => each(|lane| at(lane).cast::<u16>().read_unaligned().into()),
                _ => each(|lane| at(lane).read().into()),
            }
        })
    }

    /// Writes the low 1, 2 or 4 bytes of each value, one after another, at each running lane's offset.
    #[inline(always)]
    pub fn write(&self, offsets: &Row, lanes: u32, bytes: u32, values: &[&Row]) -> Option<()> {
        let bytes = bytes.next_power_of_two();
        let write = |first: *mut u8| {
            for (start, values) in (0..).step_by(bytes as usize).zip(values) {
                for lane in lanes_of(lanes) {
                    let at = first.wrapping_add(start + offsets[lane] as usize);
                    // SAFETY: `access` vouches for the bytes, and each arm writes no more than them.
                    unsafe {
                        match bytes {
                            4.. => at.cast::<u32>().write_unaligned(values[lane]),
                            2.. => at.cast::<u16>().write_unaligned(values[lane] as u16),
                            _ => at.write(values[lane] as u8),
                        }
                    }
                }
            }
        };
        self.memory
            .access(self.address, span(offsets, bytes * values.len() as u32), true, write)
            .ok()
    }
}

/// How far accesses of this size reach.
#[inline(always)]
fn span(offsets: &Row, bytes: u32) -> u64 {
    u64::from(offsets.iter().fold(0, |last, &offset| offset.max(last))) + u64::from(bytes)
}
