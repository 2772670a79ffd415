//! Reads cubins. They are machine code, but one that was built with line information keeps its PTX
//! for debuggers.

use std::collections::HashMap;

use object::elf::{FileHeader64, SHT_NOBITS};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Little, Object, ObjectSection, ObjectSymbol, SymbolIndex, elf};

use super::originals::original_of;
use super::source_lines::SourceLines;
use crate::{Architecture, Error, Result};

pub const MAGIC: [u8; 4] = elf::ELFMAG;
pub const HEADER_BYTES: usize = size_of::<Header>();

/// The name of the section with the PTX. After a device link there is one for each module, with a
/// number after this name.
const PTX_SECTION: &[u8] = b".nv_debug_ptx_txt";

/// This section holds records of four bytes: a format, an attribute, and a value or the size of one
/// that follows.
const INFO_SECTION: &str = ".nv.info";
const SIZED_FORMAT: u8 = 4;
/// This attribute's value is two words: a function's symbol, and the registers that the function
/// takes.
const REGISTER_COUNT: u8 = 0x2f;
/// From this version of the format on, the architecture is the second byte of the header's flags,
/// not the first.
const NEW_FLAGS_VERSION: u8 = 8;

type Header = FileHeader64<Little>;

fn damaged(cause: object::Error) -> Error {
    Error::InvalidFatbin(format!("a cubin cannot be read: {cause}"))
}

pub fn is_cubin(image: &[u8]) -> bool {
    Header::parse(image).is_ok_and(|header| header.e_machine(Little) == elf::EM_CUDA)
}

/// Returns the size of the cubin, as far as its first bytes tell. The header gives the end of the
/// tables, and those give the end of the sections.
pub fn extent(start: &[u8]) -> Result<u64> {
    let header = Header::parse(start).map_err(damaged)?;
    let table_bytes = u64::from(header.e_shnum(Little)) * u64::from(header.e_shentsize(Little));
    let sections = header.section_headers(Little, start).unwrap_or_default().iter();
    let ends = sections
        .filter(|section| {
            section.sh_type(Little) != SHT_NOBITS && section.sh_type(Little) < elf::SHT_LOPROC
        })
        .map(|section| section.sh_offset(Little).saturating_add(section.sh_size(Little)));
    let segment_bytes = u64::from(header.e_phnum(Little)) * u64::from(header.e_phentsize(Little));
    let ends = ends.chain([header.e_phoff(Little).saturating_add(segment_bytes)]);
    Ok(ends.fold(header.e_shoff(Little).saturating_add(table_bytes), u64::max))
}

/// Whether the cubin has any code. The device link step makes one without if there is nothing to
/// link.
pub fn has_code(image: &[u8]) -> Result<bool> {
    let sections =
        Header::parse(image).and_then(|it| it.section_headers(Little, image)).map_err(damaged)?;
    Ok(sections.iter().any(|section| section.sh_flags(Little) & u64::from(elf::SHF_EXECINSTR) != 0))
}

/// Whether a GPU of this architecture could run the machine code.
pub(super) fn fits(image: &[u8], device: Architecture) -> bool {
    Header::parse(image).is_ok_and(|header| {
        let byte = usize::from(header.e_ident.abi_version >= NEW_FLAGS_VERSION);
        device.runs_machine_code_of(header.e_flags(Little).to_le_bytes()[byte].into())
    })
}

/// Returns the number of registers of each thread, by the function's name.
pub(super) fn register_counts(image: &[u8]) -> Option<HashMap<String, u32>> {
    let file = object::read::elf::ElfFile64::<Little>::parse(image).ok()?;
    let mut records = file.section_by_name(INFO_SECTION)?.data().ok()?;
    let mut counts = HashMap::new();
    while let Some((&[format, attribute, low, high], rest)) = records.split_first_chunk() {
        let bytes = if format == SIZED_FORMAT { u16::from_le_bytes([low, high]) } else { 0 };
        let (value, next) = rest.split_at_checked(bytes.into())?;
        if let (REGISTER_COUNT, &[symbol, count]) = (attribute, value.as_chunks().0) {
            let symbol =
                file.symbol_by_index(SymbolIndex(u32::from_le_bytes(symbol) as usize)).ok()?;
            counts.insert(symbol.name().ok()?.to_owned(), u32::from_le_bytes(count));
        }
        records = next;
    }
    Some(counts)
}

/// Returns the text of each module in the cubin. Fails if there is none.
pub fn ptx(image: &[u8]) -> Result<Vec<String>> {
    let sections =
        Header::parse(image).and_then(|it| it.sections(Little, image)).map_err(damaged)?;
    let mut modules = Vec::new();
    let mut source_lines = SourceLines::read(image);
    for section in sections.iter() {
        let name = sections.section_name(Little, section).map_err(damaged)?;
        if name.starts_with(PTX_SECTION) {
            // NUL stands for the end of a line.
            let text = String::from_utf8_lossy(section.data(Little, image).map_err(damaged)?)
                .replace('\0', "\n");
            for (copy, text) in each_module(&text).enumerate() {
                // The tables count the lines of the first copy.
                let lines = source_lines.as_ref().filter(|_| copy == 0);
                let restored = || Some(lines?.restore(name, text));
                modules.push(original_of(text).or_else(restored).unwrap_or_else(|| text.into()));
                if let Some(lines) = &mut source_lines {
                    lines.skip_module(text);
                }
            }
        }
    }
    if modules.is_empty() { Err(Error::NoPtx) } else { Ok(modules) }
}

/// Splits a section before each further `.version`. A module that is linked in twice has one
/// section, with its text twice.
fn each_module(text: &str) -> impl Iterator<Item = &str> {
    let versions = text.match_indices(".version").map(|(at, _)| at);
    let ends =
        versions.filter(|&at| at == 0 || text[..at].ends_with('\n')).skip(1).chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end)..end]))
}
