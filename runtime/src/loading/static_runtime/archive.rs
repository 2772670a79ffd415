//! Describes a release by the symbol and relocation tables of its `libcudart_static.a`.

use std::collections::BTreeSet;

use object::read::archive::ArchiveFile;
use object::read::elf::{ElfFile64, ElfSection64};
use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, elf};

use super::table::{HOLE_BYTES, PROBE_BYTES, Release, Releases, STRIDE, hash, hash_around};
use super::{RuntimeFunction, StaticRuntime};

type Result<T> = std::result::Result<T, ArchiveError>;

/// A reason why an archive cannot be described as a release.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error(transparent)]
    Damaged(#[from] object::Error),
    #[error("it holds no CUDA runtime")]
    NoRuntime,
    #[error("{0} lies apart from the other entry points")]
    StrayEntryPoint(String),
    #[error("it is no whole runtime of CUDA 12 or later")]
    OldOrPartial,
    #[error("its relocations leave no room")]
    NoRoomForProbe,
    #[error("it has no unwind information")]
    NoUnwindInformation,
    #[error("it has no code")]
    NoCode,
}

impl Releases<'_> {
    /// Adds the release in an archive to the table, or only its version if the release is known.
    pub fn add(&mut self, version: &str, archive: &[u8]) -> Result<()> {
        let release = self.describe(archive)?;
        let is_same = |known: &Release| {
            (known.hash, &known.holes, &known.functions)
                == (release.hash, &release.holes, &release.functions)
        };
        let index = self.releases.iter().position(is_same).unwrap_or_else(|| {
            self.releases.push(release);
            self.releases.len() - 1
        });
        let versions = &mut self.releases[index].versions;
        if !versions.iter().any(|known| known == version) {
            versions.push(version.into());
        }
        Ok(())
    }

    fn describe(&mut self, archive: &[u8]) -> Result<Release<'static>> {
        let members = ArchiveFile::parse(archive)?.members().map_while(|member| member.ok());
        let (object, section) = members
            .filter_map(|member| <ElfFile64>::parse(member.data(archive).ok()?).ok())
            .find_map(|object| {
                let section = object.symbol_by_name("__cudaRegisterFatBinary")?.section_index()?;
                Some((object, section))
            })
            .ok_or(ArchiveError::NoRuntime)?;
        let text = object.section_by_index(section)?;
        let code = text.data()?;

        let mut functions = Vec::new();
        for symbol in object.symbols().filter(ObjectSymbol::is_global) {
            let Some(function) = RuntimeFunction::of(&symbol) else { continue };
            let end = function.address.saturating_add(function.bytes.max(1));
            if symbol.section_index() != Some(section) || end > text.size() {
                return Err(ArchiveError::StrayEntryPoint(function.name));
            }
            functions.push(function);
        }
        functions.sort_by_key(|function| function.address);
        let runtime = StaticRuntime::of(functions).ok_or(ArchiveError::OldOrPartial)?;

        let holes = holes(&text, code.len())?;
        let steps = steps(&holes);
        let starts = function_starts(&object, &text);
        let widest = starts.array_windows().max_by_key(|[this, next]| next - this);
        let probe = probe(&holes).ok_or(ArchiveError::NoRoomForProbe)?;
        Ok(Release {
            versions: Vec::new(),
            major: runtime.major,
            bytes: code.len() as u64,
            hash: hash_around(&steps, code),
            holes: steps.into(),
            widest: *widest.ok_or(ArchiveError::NoUnwindInformation)?,
            last: starts[starts.len() - 1],
            probe: (probe as u64, hash(&code[probe..][..PROBE_BYTES])),
            functions: (runtime.functions.into_iter())
                .map(|function| (self.index_of(function.name), function.address, function.bytes))
                .collect(),
        })
    }

    fn index_of(&mut self, name: String) -> usize {
        self.names.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.names.push(name.into());
            self.names.len() - 1
        })
    }
}

/// Returns the offsets of the holes, in order. The x86-64 psABI lets a linker rewrite the
/// instructions around some relocations, and not only their fields.
fn holes(text: &ElfSection64, bytes: usize) -> Result<Vec<usize>> {
    let mut holes = BTreeSet::new();
    for (offset, relocation) in text.relocations() {
        let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
        let around: &[isize] = match r_type {
            elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 | elf::R_X86_64_DTPOFF32 => &[0],
            elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX => &[-2, 0],
            elf::R_X86_64_REX_GOTPCRELX => &[-3, 0],
            _ => &[-4, 0, 4],
        };
        for &distance in around {
            let hole = (offset as usize).saturating_add_signed(distance);
            holes.insert(hole.min(bytes.checked_sub(HOLE_BYTES).ok_or(ArchiveError::NoCode)?));
        }
    }
    Ok(holes.into_iter().collect())
}

/// Delta-encodes the offsets of the holes, as `Release::holes` holds them.
fn steps(holes: &[usize]) -> Vec<u8> {
    let mut steps = Vec::new();
    for (previous, hole) in std::iter::once(&0).chain(holes).zip(holes) {
        let distance = hole - previous;
        steps.extend(std::iter::repeat_n(STRIDE, distance / usize::from(STRIDE)));
        steps.push((distance % usize::from(STRIDE)) as u8);
    }
    steps
}

/// Returns an aligned offset in the longest stretch between two holes.
fn probe(holes: &[usize]) -> Option<usize> {
    let [before, after] = holes.array_windows().max_by_key(|[before, after]| after - before)?;
    let start = (before + HOLE_BYTES).next_multiple_of(RuntimeFunction::ALIGNMENT as usize);
    (start + PROBE_BYTES <= *after).then_some(start)
}

/// Returns the offset of each function, in order. The unwind information refers to each, which is
/// how they get into `.eh_frame_hdr`.
fn function_starts(object: &ElfFile64, text: &ElfSection64) -> Vec<u64> {
    let frames = object.section_by_name(".eh_frame");
    let starts =
        frames.iter().flat_map(ObjectSection::relocations).filter_map(|(_, relocation)| {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
            let symbol = object.symbol_by_index(symbol).ok()?;
            let start = symbol.address().checked_add_signed(relocation.addend())?;
            (symbol.section_index() == Some(text.index()) && start < text.size()).then_some(start)
        });
    starts.collect::<BTreeSet<_>>().into_iter().collect()
}
