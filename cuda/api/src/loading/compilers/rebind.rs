//! Puts another function in the place of one that a loaded library exports, however a program finds
//! the library.
//!
//! The symbol's entry in the library is changed, which serves `dlsym` and all that the loader binds
//! later. So is each address that the loader has bound already.

use std::collections::HashMap;
use std::error::Error;
use std::{io, mem};

use object::elf::Sym64;
use object::read::elf::ElfFile64;
use object::{Endianness, Object as _, ObjectSection, ObjectSymbol};

use crate::state::loader::Object;

type Elf<'a> = ElfFile64<'a, Endianness>;

/// Replaces each function whose name contains `name`. The loader must be waiting for us, in the
/// library's `_init`.
pub fn rebind(
    library: &Object,
    name: &str,
    substitute: impl Fn(usize) -> io::Result<usize>,
) -> Result<(), Box<dyn Error>> {
    let file = library.file()?;
    let elf = Elf::parse(file.bytes())?;
    let table = elf.section_by_name(".dynsym").ok_or("it has no symbols")?.address();
    let mut moves = HashMap::new();
    for symbol in elf
        .dynamic_symbols()
        .filter(|it| it.is_definition() && it.name().is_ok_and(|it| it.contains(name)))
    {
        let offset = symbol.index().0 * size_of::<Sym64<Endianness>>()
            + mem::offset_of!(Sym64<Endianness>, st_value);
        let entry = library.in_memory(table + offset as u64);
        let real = library.in_memory(symbol.address());
        let new = substitute(real)?;
        library.set_word(entry, new.wrapping_sub(library.in_memory(0)))?;
        moves.insert(real, new);
    }
    let is_user = |object: &Object| {
        object.path() != library.path()
            && memchr::memmem::find(object.names(), name.as_bytes()).is_some()
    };
    for user in Object::all().into_iter().filter(|object| !moves.is_empty() && is_user(object)) {
        let file = user.file()?;
        for (place, _) in Elf::parse(file.bytes())?.dynamic_relocations().into_iter().flatten() {
            let place = user.in_memory(place);
            if let Some(&new) = user.word(place).and_then(|bound| moves.get(&bound)) {
                user.set_word(place, new)?;
            }
        }
    }
    Ok(())
}
