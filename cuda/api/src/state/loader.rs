//! What the loader knows of the executables and libraries in this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{Elf64_Phdr, dl_phdr_info};
use ptxrun_runtime::loading::HostFile;

/// The name of the executable or library that holds the address.
pub fn owner_of(address: usize) -> String {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` takes any address, and leaves the zeroed name null or sets it to a C string.
    let path = unsafe {
        libc::dladdr(address as *const c_void, info.as_mut_ptr());
        info.assume_init().dli_fname.as_ref().map(|name| CStr::from_ptr(name).to_string_lossy())
    };
    path.unwrap_or("program".into()).into_owned()
}

pub const PAGE_BYTES: usize = 4096;

const DT_STRTAB: usize = 5;
const DT_STRSZ: usize = 10;
const DT_INIT_ARRAYSZ: usize = 27;
const DT_FINI_ARRAYSZ: usize = 28;

/// An executable or library that is loaded. It stays so while its code waits for us.
pub struct Object(dl_phdr_info);

impl Object {
    pub fn holding(address: usize) -> Option<Self> {
        let mut found = None;
        Self::visit_until(&mut |object| {
            found = object.segment_of(address, 1).is_some().then_some(object);
            found.is_some()
        });
        found
    }

    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        Self::visit_until(&mut |object| {
            all.push(object);
            false
        });
        all
    }

    /// Passes each object to the visitor until that says true. No object is unloaded meanwhile.
    pub fn visit_until(mut visitor: &mut dyn FnMut(Self) -> bool) {
        extern "C" fn visit(info: *mut dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
            // SAFETY: the loader passes an object's description, and the visitor that we gave it.
            unsafe { (*visitor.cast::<&mut dyn FnMut(Object) -> bool>())(Object(*info)).into() }
        }
        // SAFETY: the callback takes its argument for the visitor.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
    }

    fn segments(&self) -> &[Elf64_Phdr] {
        // SAFETY: the loader keeps this many program headers mapped.
        unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) }
    }

    pub fn in_memory(&self, address_in_file: u64) -> usize {
        self.0.dlpi_addr.wrapping_add(address_in_file) as usize
    }

    /// The loaded segment that holds all of these bytes.
    fn segment_of(&self, address: usize, bytes: usize) -> Option<&Elf64_Phdr> {
        self.segments().iter().filter(|segment| segment.p_type == libc::PT_LOAD).find(|segment| {
            let offset = address.wrapping_sub(self.in_memory(segment.p_vaddr));
            offset.saturating_add(bytes) <= segment.p_memsz as usize
        })
    }

    pub fn readable_ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let is_readable =
            |it: &&Elf64_Phdr| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_R != 0;
        let range =
            |it: &Elf64_Phdr| self.in_memory(it.p_vaddr)..self.in_memory(it.p_vaddr + it.p_memsz);
        self.segments().iter().filter(is_readable).map(range)
    }

    pub fn path(&self) -> &Path {
        // SAFETY: the loader names each object by a C string, which is empty for the executable.
        match unsafe { CStr::from_ptr(self.0.dlpi_name) }.to_bytes() {
            b"" => Path::new("/proc/self/exe"),
            name => OsStr::from_bytes(name).as_ref(),
        }
    }

    /// Returns the path as the user knows it, which for the executable is not [`Self::path`].
    pub fn name(&self) -> String {
        owner_of(self.0.dlpi_phdr as usize)
    }

    /// The entries of the dynamic section, each a tag and a value.
    fn dynamic_entries(&self) -> &[[usize; 2]] {
        let Some(dynamic) =
            self.segments().iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)
        else {
            return &[];
        };
        let start = self.in_memory(dynamic.p_vaddr);
        // SAFETY: the segment is mapped, and holds such pairs.
        unsafe { std::slice::from_raw_parts(start as *const _, dynamic.p_memsz as usize / 16) }
    }

    /// Makes the loader, which is waiting in the object's `_init`, find no constructors after that,
    /// and no destructors.
    pub fn skip_constructors(&self) -> io::Result<()> {
        let is_count = |entry: &&[usize; 2]| matches!(entry[0], DT_INIT_ARRAYSZ | DT_FINI_ARRAYSZ);
        let counts = self.dynamic_entries().iter().filter(is_count);
        let places: Vec<_> = counts.map(|entry| std::ptr::from_ref(&entry[1]) as usize).collect();
        places.into_iter().try_for_each(|place| self.set_word(place, 0))
    }

    /// The string table of the dynamic symbols.
    pub fn names(&self) -> &[u8] {
        let entries = self.dynamic_entries();
        let value = |tag| entries.iter().find(|entry| entry[0] == tag).map_or(0, |entry| entry[1]);
        let table = value(DT_STRTAB);
        let bytes = value(DT_STRSZ);
        // The loader relocates the address, unless the segment is read-only.
        let candidates = [table, self.in_memory(table as u64)];
        let Some(table) = candidates.into_iter().find(|&at| self.segment_of(at, bytes).is_some())
        else {
            return &[];
        };
        // SAFETY: the bytes lie in a loaded segment.
        unsafe { std::slice::from_raw_parts(table as *const u8, bytes) }
    }

    /// Copies bytes of the object's code. Returns `None` unless all of them are code.
    pub fn code(&self, address: usize, bytes: usize) -> Option<Vec<u8>> {
        let flags = libc::PF_R | libc::PF_X;
        self.segment_of(address, bytes).filter(|segment| segment.p_flags & flags == flags)?;
        // SAFETY: the bytes lie in a segment that is loaded and readable.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, bytes) }.to_vec())
    }

    pub fn word(&self, address: usize) -> Option<usize> {
        let is_there = address.is_multiple_of(size_of::<usize>())
            && self.segment_of(address, size_of::<usize>()).is_some();
        // SAFETY: the word lies in a loaded segment.
        is_there.then(|| unsafe { (address as *const usize).read() })
    }

    /// Changes an address that the loader has set or will read, in a page that may be read-only.
    pub fn set_word(&self, address: usize, value: usize) -> io::Result<()> {
        let page = address & !(PAGE_BYTES - 1);
        let flags = self
            .segment_of(address, size_of::<usize>())
            .ok_or(io::ErrorKind::InvalidInput)?
            .p_flags;
        // The loader has taken the right to write from the pages of this segment, but for a last
        // one that it shares.
        let is_sealed =
            self.segments().iter().filter(|it| it.p_type == libc::PT_GNU_RELRO).any(|segment| {
                let start = self.in_memory(segment.p_vaddr);
                start <= address && page + PAGE_BYTES <= start + segment.p_memsz as usize
            });
        let execute = if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
        let write = if flags & libc::PF_W != 0 && !is_sealed { libc::PROT_WRITE } else { 0 };
        // SAFETY: the page keeps all the access that it had.
        let protect = |write| match unsafe {
            libc::mprotect(page as *mut c_void, PAGE_BYTES, libc::PROT_READ | execute | write)
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        };
        protect(libc::PROT_WRITE)?;
        // SAFETY: the word is writable now, and holds an address that is as good as the new one.
        unsafe { (address as *mut usize).write_unaligned(value) };
        protect(write)
    }

    /// Opens the object's file. The loader's name for it may be relative to a folder that the
    /// program has left, and the executable of a program that was started as `ld.so PROGRAM` is the
    /// loader.
    pub fn file(&self) -> io::Result<HostFile> {
        self.open(self.path()).or_else(|cause| self.open(&self.mapped_path().ok_or(cause)?))
    }

    fn open(&self, path: &Path) -> io::Result<HostFile> {
        let file = HostFile::open(path)?;
        let segments = self.segments();
        // SAFETY: program headers have no padding.
        let headers = unsafe {
            std::slice::from_raw_parts(segments.as_ptr().cast::<u8>(), size_of_val(segments))
        };
        if file.program_headers() != headers {
            return Err(io::Error::other("the file is not the one that was loaded"));
        }
        Ok(file)
    }

    fn mapped_path(&self) -> Option<PathBuf> {
        let first = self.segments().iter().find(|segment| segment.p_type == libc::PT_LOAD)?;
        let start = format!("{:08x}-", self.in_memory(first.p_vaddr - first.p_offset));
        let maps = std::fs::read("/proc/self/maps").ok()?;
        let line =
            maps.split(|&byte| byte == b'\n').find(|line| line.starts_with(start.as_bytes()))?;
        Some(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]).into())
    }
}

/// The path by which the program was started. Unlike `/proc/self/exe`, it may lie in a Python
/// environment.
pub fn program() -> Option<&'static Path> {
    // SAFETY: the value is null, or a C string that the kernel has put on the first stack.
    let name = unsafe {
        CStr::from_ptr((libc::getauxval(libc::AT_EXECFN) as *const libc::c_char).as_ref()?)
    };
    Some(OsStr::from_bytes(name.to_bytes()).as_ref())
}
