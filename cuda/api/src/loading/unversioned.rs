//! Gives CUDA 12's forms of the runtime's calls to a file of CUDA 12 that was linked against this
//! library.
//!
//! `-lcuda` finds all our symbols, the runtime's too, and the linker records no version for them.
//! The loader then binds each to the form of CUDA 13, and a dozen calls have other arguments there.

use std::error::Error;

use object::read::elf::ElfFile64;
use object::{Endianness, Object as _, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use crate::calls::entry_points::runtime_function;
use crate::calls::export::contain;
use crate::state::errors;
use crate::state::loader::Object;

/// Binds the calls of a file, if it is one of CUDA 12. Its constructors must not have run yet.
pub fn bind_if_cuda12(object: &Object) {
    if !may_concern(object.names()) {
        return;
    }
    let _already_reported = contain(&mut || {
        if let Err(cause) = bind(object) {
            let path = object.name();
            errors::report_once(format!("cannot give {path} the calls of CUDA 12: {cause}"));
        }
        Ok(())
    });
}

/// Whether these names of a file's dynamic symbols show CUDA 12's headers or compiler, and our
/// soname.
fn may_concern(names: &[u8]) -> bool {
    let has = |name: &str| memchr::memmem::find(names, name.as_bytes()).is_some();
    has("libcudart.so.13\0")
        && !has("__cudaGetKernel\0")
        && (has("__cudaRegisterFunction\0") || has("cudaGetDeviceProperties_v2\0"))
}

fn bind(object: &Object) -> Result<(), Box<dyn Error>> {
    let file = object.file()?;
    let elf = ElfFile64::<Endianness>::parse(file.bytes())?;
    let versions =
        elf.elf_section_table().versions(elf.endian(), file.bytes())?.unwrap_or_default();
    let symbols = elf.dynamic_symbol_table().ok_or("it has no symbols")?;
    for (place, relocation) in elf.dynamic_relocations().into_iter().flatten() {
        let RelocationTarget::Symbol(index) = relocation.target() else { continue };
        let symbol = symbols.symbol_by_index(index)?;
        let has_version = versions.version(versions.version_index(elf.endian(), index))?.is_some();
        let form = |major| runtime_function(symbol.name_bytes().ok()?, major);
        if let Some(old) =
            form(12).filter(|&old| symbol.is_undefined() && !has_version && Some(old) != form(13))
        {
            object.set_word(object.in_memory(place), old)?;
        }
    }
    Ok(())
}
