//! How an executable or a library on the host uses CUDA.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use memmap2::Mmap;
use object::read::elf::{ElfFile64, FileHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolKind};

pub struct HostFile(Mmap);

/// A copy of NVIDIA's runtime that was linked into a file, as nvcc does by default.
pub enum StaticRuntime<'a> {
    /// `functions` has the name and address of each function that may belong to it.
    Named {
        major: i32,
        functions: Vec<(&'a [u8], u64)>,
    },
    Stripped,
    TooOld,
}

/// Whether the names of a file's dynamic symbols include what the runtime imports, and little else does.
pub fn imports_like_the_runtime(names: &[u8]) -> bool {
    ["dlvsym\0", "dlmopen\0", "mkfifo\0"].iter().all(|name| contains(names, name))
}

fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

impl HostFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        // SAFETY: like the loader, we rely on programs not being rewritten in place while they are read.
        unsafe { Mmap::map(&std::fs::File::open(path)?) }.map(Self)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn is_elf(&self) -> bool {
        self.0.starts_with(&object::elf::ELFMAG)
    }

    pub fn program_headers(&self) -> io::Result<&[u8]> {
        Ok(object::bytes_of_slice(self.elf()?.elf_program_headers()))
    }

    /// Without a dynamic loader, nothing can be preloaded into it.
    pub fn is_statically_linked(&self) -> io::Result<bool> {
        let elf = self.elf()?;
        let is_executable = elf.elf_header().e_entry(elf.endian()) != 0;
        Ok(is_executable && elf.section_by_name(".interp").is_none() && self.imports()?.is_empty())
    }

    /// The names that other files must define.
    pub fn imports(&self) -> io::Result<Vec<&str>> {
        let elf = self.elf()?;
        let imports = elf.dynamic_symbols().filter(|symbol| symbol.is_undefined() && !symbol.is_weak());
        Ok(imports.filter_map(|symbol| symbol.name().ok()).filter(|name| !name.is_empty()).collect())
    }

    pub fn defines(&self, name: &str) -> bool {
        self.elf().is_ok_and(|elf| elf.symbol_by_name(name).is_some_and(|symbol| symbol.is_definition()))
    }

    /// The rest of each function's name that has this start.
    pub fn functions_after(&self, start: &str) -> io::Result<BTreeSet<String>> {
        let elf = self.elf()?;
        Ok(elf.symbols().filter_map(|symbol| Some(symbol.name().ok()?.strip_prefix(start)?.into())).collect())
    }

    pub fn static_runtime(&self) -> io::Result<Option<StaticRuntime<'_>>> {
        let elf = self.elf()?;
        let section = |name| elf.section_by_name(name).and_then(|it| it.data().ok()).unwrap_or_default();
        if !imports_like_the_runtime(section(".dynstr")) {
            return Ok(None);
        }
        let functions: Vec<_> = (elf.symbols())
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition())
            .filter_map(|symbol| Some((symbol.name_bytes().ok()?, symbol.address())))
            .filter(|(name, _)| name.starts_with(b"cuda") || name.starts_with(b"__cuda"))
            .collect();
        let has = |wanted: &str| functions.iter().any(|(name, _)| *name == wanted.as_bytes());
        Ok(if !has("__cudaRegisterFatBinary") {
            contains(section(".rodata"), "cudaErrorInsufficientDriver").then_some(StaticRuntime::Stripped)
        } else if has("cudaGetDeviceProperties_v2") {
            Some(StaticRuntime::Named { major: 12, functions })
        } else if has("__cudaLaunchKernel") {
            Some(StaticRuntime::Named { major: 13, functions })
        } else {
            Some(StaticRuntime::TooOld)
        })
    }

    fn elf(&self) -> io::Result<ElfFile64<'_, Endianness>> {
        ElfFile64::parse(&*self.0).map_err(io::Error::other)
    }
}
