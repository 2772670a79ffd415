//! Puts another function in the place of one that a loaded library exports, however a program finds
//! the library.
//!
//! The symbol's entry in the library is changed, which serves `dlsym` and all that the loader binds
//! later. So is each address that the loader has bound already.

use std::collections::HashMap;
use std::error::Error;
use std::ffi::CStr;
use std::{io, mem};

use memmap2::MmapMut;
use object::elf::Sym64;
use object::read::elf::ElfFile64;
use object::{
    Endianness, Object as _, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
    SymbolKind,
};
use rustc_hash::FxHashSet;

use crate::state::loader::Object;

type Elf<'a> = ElfFile64<'a, Endianness>;

/// Replaces each function whose name contains `part`. `substitute` gets the name and the address.
/// The loader must be waiting for us, in the library's `_init`.
pub fn rebind(
    library: &Object, part: &str, substitute: impl Fn(&str, usize) -> io::Result<usize>,
) -> Result<(), Box<dyn Error>> {
    let file = library.file()?;
    let elf = Elf::parse(file.bytes())?;
    let table = elf.section_by_name(".dynsym").ok_or("it has no symbols")?.address();
    let mut moves = HashMap::new();
    for symbol in elf.dynamic_symbols().filter(|it| it.is_definition()) {
        let name = symbol.name()?;
        if symbol.kind() != SymbolKind::Text || !name.contains(part) {
            continue;
        }
        let offset = symbol.index().0 * size_of::<Sym64<Endianness>>()
            + mem::offset_of!(Sym64<Endianness>, st_value);
        let entry = library.in_memory(table + offset as u64);
        let real = library.in_memory(symbol.address());
        let new = substitute(name, real)?;
        library.set_word(entry, new.wrapping_sub(library.in_memory(0)))?;
        moves.insert(name, (real, new));
    }
    // The names of the loaded files are in memory, so only those that import a function are read.
    // Frameworks have a million names, so the first two letters are compared before any is hashed.
    let mut initials: Vec<_> =
        moves.keys().filter_map(|it| it.as_bytes().first_chunk::<2>()).collect();
    initials.sort_unstable();
    initials.dedup();
    let is_moved = |rest: &[u8]| {
        let name = || CStr::from_bytes_until_nul(rest).ok()?.to_str().ok();
        rest.first_chunk().is_some_and(|it| initials.contains(&it))
            && name().is_some_and(|name| moves.contains_key(name))
    };
    let is_user = |object: &Object| {
        let names = object.names();
        object.path() != library.path()
            && memchr::memchr_iter(0, names).any(|end| is_moved(&names[end + 1..]))
    };
    let reals: FxHashSet<_> = moves.values().map(|&(real, _)| real).collect();
    for user in Object::all().into_iter().filter(is_user) {
        let file = user.file()?;
        let elf = Elf::parse(file.bytes())?;
        let symbols = elf.dynamic_symbol_table().ok_or("a file that uses it has no symbols")?;
        for (place, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let place = user.in_memory(place);
            let Some(bound) = user.word(place).filter(|bound| reals.contains(bound)) else {
                continue;
            };
            if let Some(&(real, new)) = moves.get(symbols.symbol_by_index(index)?.name()?)
                && bound == real
            {
                user.set_word(place, new)?;
            }
        }
    }
    Ok(())
}

/// The register of an argument, as the prefix and opcode that load it.
#[derive(Clone, Copy)]
pub enum Register {
    First = 0x48bf,
    Fourth = 0x48b9,
    Sixth = 0x49b9,
}

/// Makes a function that sets one argument and jumps to the target. It stays for good.
pub fn stub(register: Register, value: usize, target: usize) -> io::Result<usize> {
    const JMP_RIP: &[u8] = &[0xff, 0x25, 0, 0, 0, 0];
    let load: &[u8] = &(register as u16).to_be_bytes();
    let code = [load, &value.to_le_bytes(), JMP_RIP, &target.to_le_bytes()].concat();
    let mut page = MmapMut::map_anon(code.len())?;
    page.copy_from_slice(&code);
    Ok(mem::ManuallyDrop::new(page.make_exec()?).as_ptr() as usize)
}
