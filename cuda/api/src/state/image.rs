//! Device code that a program passes by its address alone. A size in it may be wrong, so each is
//! checked.

use std::ops::Range;

use ptxrun_runtime::loading::{Image, Ptx, cubin};
use ptxrun_runtime::{Error, fatbin};

use super::loader::Object;
use super::{architecture, devices};
use crate::types::status::{Failure, Result};

const WRAPPER_MAGIC: [u8; 4] = 0x4662_43B1_u32.to_le_bytes();

pub const WRAPPER_BYTES: usize = 24;
/// Where nvcc and clang put a file's wrappers.
pub const WRAPPER_SECTION: &str = ".nvFatBinSegment";
/// The wrapper of a program built with `-rdc=true`, which also lists the fatbin of each object
/// file.
const LINKED: u32 = 2;

/// The PTX for the process's device in the image at this address. The outer error is one of the
/// call, and the inner one of the code.
pub fn at(name: &str, start: usize) -> Result<ptxrun_runtime::Result<Ptx>> {
    let memory = Readable::now();
    memory.text(start).ok_or(Failure::INVALID_VALUE)?;
    ptx_of(name, memory.image(name, start))
}

pub fn in_file(path: &str) -> Result<ptxrun_runtime::Result<Ptx>> {
    let bytes = std::fs::read(path).map_err(|_| Failure::FILE_NOT_FOUND)?;
    ptx_of(path, Image::read(path, &bytes))
}

pub fn ptx_of(
    name: &str, image: ptxrun_runtime::Result<Image>,
) -> Result<ptxrun_runtime::Result<Ptx>> {
    let device = devices::device()?;
    Ok(image.and_then(|image| {
        let architecture = architecture::for_loading(device, &image);
        let unpacked = image.into_ptx_with_registers(architecture);
        unpacked.map_err(|error| error.concerning(None, name))
    }))
}

/// The parts of the address space that can be read, with neighbours joined.
pub struct Readable(Vec<Range<usize>>);

impl Readable {
    pub fn now() -> Self {
        // Where the kernel does not tell, the program is trusted.
        let Ok(maps) = std::fs::read("/proc/self/maps") else {
            return Self(Vec::from([1..isize::MAX as usize; 1]));
        };
        let parse = |line: &str| {
            let (start, end) = line.split_once(" r")?.0.split_once('-')?;
            Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
        };
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for range in String::from_utf8_lossy(&maps).lines().filter_map(parse) {
            match ranges.last_mut() {
                Some(last) if last.end >= range.start => last.end = last.end.max(range.end),
                _ => ranges.push(range),
            }
        }
        Self(ranges)
    }

    /// Returns enough for a registered wrapper and its fatbins. They mostly lie in one file, whose
    /// segments are much quicker to list than the thousands of mappings in a framework's process.
    pub fn around(wrapper: usize) -> Self {
        let file = Object::holding(wrapper).map(|it| Self(it.readable_ranges().collect()));
        file.filter(|it| it.wrapped(wrapper).is_ok() && it.machine_code(wrapper).is_ok())
            .unwrap_or_else(Self::now)
    }

    /// Reads PTX text that ends in NUL, a cubin, a fatbin, or the wrapper that nvcc puts in front
    /// of one.
    pub fn image(&self, name: &str, start: usize) -> ptxrun_runtime::Result<Image<'_>> {
        let text = self.text(start).unwrap_or_default();
        // No magic number holds a NUL.
        match text.first_chunk() {
            Some(&fatbin::MAGIC) => Image::read(name, self.fatbin(start)?),
            Some(&cubin::MAGIC) => Image::read(name, self.cubin(start)?),
            Some(&WRAPPER_MAGIC) => Ok(Image::of_fatbins(name, self.wrapped(start)?)),
            _ => Image::read(name, text),
        }
    }

    /// The fatbin whose cubins a GPU would run for this wrapper. After a device link, that is the
    /// linked one.
    pub fn machine_code(&self, wrapper: usize) -> ptxrun_runtime::Result<Image<'_>> {
        Ok(Image::of_fatbins("", vec![self.fatbin(self.word(wrapper + 8)?)?]))
    }

    fn room(&self, start: usize) -> Option<usize> {
        self.0.iter().find(|range| range.contains(&start)).map(|range| range.end - start)
    }

    pub fn bytes(&self, start: usize, count: usize) -> ptxrun_runtime::Result<&[u8]> {
        let fits = self.room(start).is_some_and(|room| count <= room);
        // SAFETY: the bytes are readable, and the program keeps an image as it is during the call.
        let bytes = fits.then(|| unsafe { std::slice::from_raw_parts(start as *const u8, count) });
        bytes.ok_or_else(|| {
            Error::InvalidFatbin("a size or an address lies outside the program's memory".into())
        })
    }

    fn text(&self, start: usize) -> Option<&[u8]> {
        let room = self.room(start)?;
        // SAFETY: this many bytes are readable.
        self.bytes(start, unsafe { libc::strnlen(start as *const libc::c_char, room) }).ok()
    }

    fn word(&self, at: usize) -> ptxrun_runtime::Result<usize> {
        Ok(self.bytes(at, 8)?.iter().rev().fold(0, |word, &byte| word << 8 | usize::from(byte)))
    }

    fn fatbin(&self, start: usize) -> ptxrun_runtime::Result<&[u8]> {
        self.bytes(start, fatbin::size(self.bytes(start, fatbin::HEADER_BYTES)?)?)
    }

    fn cubin(&self, start: usize) -> ptxrun_runtime::Result<&[u8]> {
        let with_tables =
            self.bytes(start, cubin::extent(self.bytes(start, cubin::HEADER_BYTES)?)? as usize)?;
        self.bytes(start, cubin::extent(with_tables)? as usize)
    }

    fn wrapped(&self, wrapper: usize) -> ptxrun_runtime::Result<Vec<&[u8]>> {
        self.bytes(wrapper, WRAPPER_BYTES)?;
        match (self.word(wrapper)? >> 32) as u32 {
            1 => Ok(vec![self.fatbin(self.word(wrapper + 8)?)?]),
            LINKED => {
                let mut fatbins = Vec::new();
                let list = self.word(wrapper + 16)?;
                while let start @ 1.. = self.word(list + 8 * fatbins.len())? {
                    fatbins.push(self.fatbin(start)?);
                }
                Ok(fatbins)
            }
            version => {
                Err(Error::InvalidFatbin(format!("its wrapper has the unknown version {version}")))
            }
        }
    }
}
