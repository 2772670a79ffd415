//! Reads an executable or a library of the host's, to find out how it uses CUDA.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader};
use object::{Endianness, LittleEndian, Object, ObjectSection, ObjectSymbol};

/// A file that is mapped into memory for reading, usually an ELF file.
pub struct HostFile {
    bytes: Mmap,
    path: PathBuf,
}

/// The part of a file that a program header describes. Unlike sections, segments cannot be
/// stripped.
pub(super) struct Segment<'a> {
    pub address: u64,
    pub flags: u32,
    pub bytes: &'a [u8],
}

pub(super) fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

impl HostFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        // SAFETY: like the loader, we rely on programs not being rewritten in place while they are
        // read.
        let bytes = unsafe { Mmap::map(&std::fs::File::open(path)?) }?;
        Ok(Self { bytes, path: path.into() })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_elf(&self) -> bool {
        self.bytes.starts_with(&elf::ELFMAG)
    }

    pub fn program_headers(&self) -> &[u8] {
        object::bytes_of_slice(self.headers())
    }

    /// Whether the file is an executable with no dynamic loader, into which nothing can be
    /// preloaded.
    pub fn is_statically_linked(&self) -> io::Result<bool> {
        let header = FileHeader64::<LittleEndian>::parse(self.bytes()).map_err(io::Error::other)?;
        let is_executable = header.e_entry(LittleEndian) != 0;
        let needs_libraries = self.dynamic_value(elf::DT_NEEDED).is_some();
        Ok(is_executable && self.segments(elf::PT_INTERP).next().is_none() && !needs_libraries)
    }

    /// Returns the names that other files must define.
    pub fn imports(&self) -> io::Result<Vec<&str>> {
        let elf = self.elf()?;
        let imports =
            elf.dynamic_symbols().filter(|symbol| symbol.is_undefined() && !symbol.is_weak());
        Ok(imports
            .filter_map(|symbol| symbol.name().ok())
            .filter(|name| !name.is_empty())
            .collect())
    }

    pub fn defines(&self, name: &str) -> bool {
        self.elf()
            .is_ok_and(|elf| elf.symbol_by_name(name).is_some_and(|symbol| symbol.is_definition()))
    }

    /// Returns the rest of each symbol's name that has this start.
    pub fn functions_after(&self, start: &str) -> io::Result<BTreeSet<String>> {
        let elf = self.elf()?;
        Ok(elf
            .symbols()
            .filter_map(|symbol| Some(symbol.name().ok()?.strip_prefix(start)?.into()))
            .collect())
    }

    /// Returns the addresses that a section takes, before the file is relocated.
    pub fn section_addresses(&self, name: &str) -> Option<Range<u64>> {
        let elf = self.elf().ok()?;
        let section = elf.section_by_name(name)?;
        Some(section.address()..section.address().checked_add(section.size())?)
    }

    /// Whether NVRTC, nvJitLink or NVVM is linked into the file, as in NVIDIA Warp.
    pub fn has_static_compiler(&self) -> bool {
        ["NVRTC_ERROR_COMPILATION", "NVVM_ERROR_COMPILATION"]
            .iter()
            .any(|text| self.has_constant(text))
    }

    /// Returns the bytes that the loader puts at this address, before it relocates them.
    pub fn loaded(&self, address: u64, bytes: u64) -> Option<&[u8]> {
        self.segments(elf::PT_LOAD).find_map(|segment| {
            segment
                .bytes
                .get(address.checked_sub(segment.address)? as usize..)?
                .get(..bytes as usize)
        })
    }

    /// Returns the string table of the dynamic symbols.
    pub(super) fn dynamic_names(&self) -> &[u8] {
        let table = self.dynamic_value(elf::DT_STRTAB).zip(self.dynamic_value(elf::DT_STRSZ));
        table.and_then(|(address, bytes)| self.loaded(address, bytes)).unwrap_or_default()
    }

    pub(super) fn has_constant(&self, text: &str) -> bool {
        let constants = self.elf().ok().and_then(|elf| elf.section_by_name(".rodata")?.data().ok());
        contains(constants.unwrap_or(self.bytes()), text)
    }

    pub(super) fn segments(&self, kind: u32) -> impl Iterator<Item = Segment<'_>> {
        self.headers().iter().filter(move |header| header.p_type(LittleEndian) == kind).filter_map(
            |header| {
                let bytes = header.data(LittleEndian, self.bytes()).ok()?;
                Some(Segment {
                    address: header.p_vaddr(LittleEndian),
                    flags: header.p_flags(LittleEndian),
                    bytes,
                })
            },
        )
    }

    fn dynamic_value(&self, tag: i64) -> Option<u64> {
        let entries =
            self.headers().iter().find_map(|it| it.dynamic(LittleEndian, self.bytes()).ok()?)?;
        entries
            .iter()
            .find(|entry| entry.d_tag(LittleEndian) == tag)
            .map(|entry| entry.d_val(LittleEndian))
    }

    fn headers(&self) -> &[ProgramHeader64<LittleEndian>] {
        let header = FileHeader64::<LittleEndian>::parse(self.bytes());
        header
            .and_then(|header| header.program_headers(LittleEndian, self.bytes()))
            .unwrap_or_default()
    }

    pub(super) fn elf(&self) -> io::Result<ElfFile64<'_, Endianness>> {
        ElfFile64::parse(self.bytes()).map_err(io::Error::other)
    }
}
