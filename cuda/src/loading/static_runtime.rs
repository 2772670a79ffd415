//! Redirects the static runtime of each executable and library to us, before its constructors run.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{Elf64_Phdr, dl_phdr_info};
use ptxrun_runtime::loading::{HostFile, StaticRuntime, imports_like_the_runtime};

use super::entry_points::runtime_function;
use crate::call::contain;
use crate::process;

/// `jmp [rip]`, which the target's address follows. The runtime's functions lie at least 16 bytes apart.
const JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
const JUMP_BYTES: usize = JUMP.len() + size_of::<usize>();
const PAGE_BYTES: usize = 4096;
const DT_STRTAB: usize = 5;
const DT_STRSZ: usize = 10;

/// The start files make each object's `_init` call this profiling hook if anything defines it: after the
/// object is relocated and before its constructors, perhaps before ours too. The return address tells which.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym object_starts)
}

extern "C" fn object_starts(caller: usize) {
    // Every object of every process comes by here, so this much reads no file.
    let Some(object) = Object::holding(caller).filter(|object| imports_like_the_runtime(object.names()))
    else {
        return;
    };
    let _already_reported = contain(|| {
        if let Err(cause) = object.redirect() {
            let path = object.path().display();
            process::report_once(format!("cannot redirect the static CUDA runtime of {path}: {cause}"));
        }
        Ok(())
    });
}

/// An executable or library that is loaded. It stays so while its `_init` waits for us.
struct Object(dl_phdr_info);

impl Object {
    fn holding(address: usize) -> Option<Self> {
        extern "C" fn visit(info: *mut dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
            // SAFETY: the loader passes an object's description, and the pair that we gave it.
            let (object, (address, found)) =
                unsafe { (Object(*info), &mut *search.cast::<(usize, Option<Object>)>()) };
            *found = object.segment_of(*address, 1).is_some().then_some(object);
            found.is_some().into()
        }
        let mut search = (address, None::<Self>);
        // SAFETY: the callback takes its argument for this pair.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    fn segments(&self) -> &[Elf64_Phdr] {
        // SAFETY: the loader keeps this many program headers mapped.
        unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) }
    }

    fn in_memory(&self, address_in_file: u64) -> usize {
        self.0.dlpi_addr.wrapping_add(address_in_file) as usize
    }

    /// The loaded segment that holds all of these bytes.
    fn segment_of(&self, address: usize, bytes: usize) -> Option<&Elf64_Phdr> {
        self.segments().iter().filter(|segment| segment.p_type == libc::PT_LOAD).find(|segment| {
            let offset = address.wrapping_sub(self.in_memory(segment.p_vaddr));
            offset.saturating_add(bytes) <= segment.p_memsz as usize
        })
    }

    fn path(&self) -> &Path {
        // SAFETY: the loader names each object by a C string, which is empty for the executable.
        match unsafe { CStr::from_ptr(self.0.dlpi_name) }.to_bytes() {
            b"" => Path::new("/proc/self/exe"),
            name => OsStr::from_bytes(name).as_ref(),
        }
    }

    /// The string table of the dynamic symbols.
    fn names(&self) -> &[u8] {
        let Some(dynamic) = self.segments().iter().find(|segment| segment.p_type == libc::PT_DYNAMIC) else {
            return &[];
        };
        let (start, count) = (self.in_memory(dynamic.p_vaddr), dynamic.p_memsz as usize / 16);
        // SAFETY: the segment is mapped, and holds pairs of a tag and a value.
        let entries = unsafe { std::slice::from_raw_parts(start as *const [usize; 2], count) };
        let value = |tag| entries.iter().find(|entry| entry[0] == tag).map_or(0, |entry| entry[1]);
        let (table, bytes) = (value(DT_STRTAB), value(DT_STRSZ));
        // The loader relocates the address, unless the segment is read-only.
        let candidates = [table, self.in_memory(table as u64)];
        let Some(table) = candidates.into_iter().find(|&at| self.segment_of(at, bytes).is_some()) else {
            return &[];
        };
        // SAFETY: the bytes lie in a loaded segment.
        unsafe { std::slice::from_raw_parts(table as *const u8, bytes) }
    }

    /// A runtime that is stripped or too old stays as it is, and is reported if it is ever used.
    fn redirect(&self) -> Result<(), Box<dyn std::error::Error>> {
        let file = HostFile::open(self.path())?;
        let Some(StaticRuntime::Named { major, functions }) = file.static_runtime()? else { return Ok(()) };
        let jump = |&(name, at): &(&[u8], u64)| Some((self.in_memory(at), runtime_function(name, major)?));
        let jumps: Vec<_> = functions.iter().filter_map(jump).collect();
        let start = jumps.iter().map(|&(from, _)| from).min().ok_or("it has no functions")?;
        let end = jumps.iter().fold(start, |end, &(from, _)| end.max(from.saturating_add(JUMP_BYTES)));

        let segments = self.segments();
        // SAFETY: program headers have no padding.
        let headers =
            unsafe { std::slice::from_raw_parts(segments.as_ptr().cast::<u8>(), size_of_val(segments)) };
        let is_code = self.segment_of(start, end - start).is_some_and(|it| it.p_flags & libc::PF_X != 0);
        if file.program_headers()? != headers || !is_code {
            return Err("the file is not the one that was loaded".into());
        }
        protect(start, end, libc::PROT_WRITE)?;
        for (from, to) in jumps {
            // SAFETY: these bytes are the start of a function that has not run yet, and are writable now.
            unsafe {
                (from as *mut [u8; JUMP.len()]).write(JUMP);
                ((from + JUMP.len()) as *mut usize).write_unaligned(to);
            }
        }
        Ok(protect(start, end, 0)?)
    }
}

/// The pages stay executable, since they may hold other code that is running.
fn protect(start: usize, end: usize, further: c_int) -> std::io::Result<()> {
    let first = start & !(PAGE_BYTES - 1);
    // SAFETY: the pages are code, which keeps all the access that it had.
    match unsafe {
        libc::mprotect(first as *mut c_void, end - first, libc::PROT_READ | libc::PROT_EXEC | further)
    } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}
