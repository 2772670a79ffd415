//! Tells builds of ptxrun and processors apart, so that none takes code that another has made.

use std::arch::x86_64::__cpuid_count;

use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};

use super::Key;

type Header = FileHeader64<NativeEndian>;

unsafe extern "C" {
    /// The linker gives this name to the header of the executable or library that it makes.
    safe static __ehdr_start: Header;
}

/// Returns `None` if the linker has given this build no identity.
pub fn of_build_and_processor() -> Option<Key> {
    Some(Key::of((build_id()?, processor())))
}

/// Returns the linker's hash of the file that holds this code.
fn build_id() -> Option<&'static [u8]> {
    let header = &__ehdr_start;
    // SAFETY: it is called only for bytes of the first segment, which starts with the header, and
    // stays as it is for as long as this code is loaded.
    let start = |bytes: u64| unsafe {
        std::slice::from_raw_parts((&raw const __ehdr_start).cast::<u8>(), bytes as usize)
    };
    let table_bytes = header.e_phnum(NativeEndian) * header.e_phentsize(NativeEndian);
    let table_end = header.e_phoff(NativeEndian) + u64::from(table_bytes);
    let segments = header.program_headers(NativeEndian, start(table_end)).ok()?;
    let first = segments.iter().find(|segment| segment.p_type(NativeEndian) == PT_LOAD)?;
    let file = start(first.p_filesz(NativeEndian));
    let notes = segments.iter().filter_map(|segment| segment.notes(NativeEndian, file).ok()?);
    let mut notes = notes.flatten().map_while(Result::ok);
    let id =
        notes.find(|it| (it.name(), it.n_type(NativeEndian)) == (ELF_NOTE_GNU, NT_GNU_BUILD_ID));
    Some(id?.desc())
}

/// Returns the processor's maker, model and features, and the registers that the system saves.
fn processor() -> impl std::hash::Hash {
    let words = |(leaf, part)| {
        let answer = __cpuid_count(leaf, part);
        // This word of leaf 1 has the number of the core.
        [answer.eax, if leaf == 1 { 0 } else { answer.ebx }, answer.ecx, answer.edx]
    };
    // A leaf beyond the last has other contents, which may differ between cores.
    let last = __cpuid_count(0, 0).eax;
    let leaves = [(0, 0), (1, 0), (7, 0), (7, 1)].into_iter().filter(|&(leaf, _)| leaf <= last);
    let answers: Vec<_> = leaves.chain([(0x8000_0001, 0)]).map(words).collect();
    (answers, is_x86_feature_detected!("avx"), is_x86_feature_detected!("avx512f"))
}
