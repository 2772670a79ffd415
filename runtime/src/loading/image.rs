//! Device code as it is shipped, before a target is chosen and anything is unpacked.

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};
use ptxrun_jit::cache::Key;

use super::text::{check_size, plain_ptx};
use super::{Demands, Ptx, RegisterCounts, cubin};
use crate::{Architecture, DeviceChoice, Error, Result, fatbin};

const WHOLE_SECTION: &str = ".nv_fatbin";
const RELOCATABLE_SECTION: &str = "__nv_relfatbin";
/// The advice for a cubin by itself, which mostly comes from a compiler that the program has run,
/// perhaps long ago.
const CUBIN_WITHOUT_PTX: &str = "the cubin holds no PTX, and ptxrun cannot run machine code. \
    If it comes from a cache that was filled without ptxrun, as Triton's, Numba's or PyCUDA's may be, clear that cache. \
    Otherwise ask the compiler that makes it for PTX, or give it `-lineinfo`";
const FATBIN_SECTIONS: [&str; 2] = [WHOLE_SECTION, RELOCATABLE_SECTION];
/// Only NVIDIA's device runtime calls the functions whose names start so, which are private to the
/// driver. ptxrun has a device runtime of its own.
const DEVICE_RUNTIME_MARK: &str = "__cuda_syscall_cnp";

/// The device code of one file or buffer.
pub struct Image<'a> {
    /// The name that messages give the image.
    pub(crate) name: String,
    pub(crate) contents: Contents<'a>,
    /// The cubin that carried the PTX, if the image is one.
    pub(super) cubin: Option<&'a [u8]>,
}

pub(crate) enum Contents<'a> {
    /// Plain text, or the PTX that a cubin carries. Neither leaves a target to choose.
    Ptx(Ptx),
    Fatbins(Vec<&'a [u8]>),
}

impl<'a> Image<'a> {
    /// Reads PTX text, a fatbin, a cubin, or an executable, object file or library that holds
    /// fatbins.
    pub fn read(name: &str, bytes: &'a [u8]) -> Result<Self> {
        let whole =
            |ptx, cubin| Ok(Self { name: name.into(), contents: Contents::Ptx(ptx), cubin });
        let sections = if cubin::is_cubin(bytes) {
            let modules = cubin::ptx(bytes).map_err(|error| match error {
                Error::NoPtx => Error::NoImageForDevice(CUBIN_WITHOUT_PTX.into()),
                other => other,
            });
            let modules = modules.map_err(|error| error.concerning(first_kernel(bytes), name))?;
            return whole(Ptx::compiled(name, modules).beside_machine_code(true), Some(bytes));
        } else if bytes.starts_with(&fatbin::MAGIC) {
            Ok(vec![bytes])
        } else if bytes.starts_with(&object::elf::ELFMAG) {
            elf_sections(bytes, &FATBIN_SECTIONS)
        } else if bytes.starts_with(&object::archive::MAGIC) {
            archive_sections(bytes)
        } else {
            return whole(Ptx::plain(name, plain_ptx(name, bytes)?), None);
        };
        let mut containers = containers_in(name, sections)?;
        if containers.is_empty() {
            return Err(Error::InvalidValue(format!(
                "{name} holds no fatbin: it has no CUDA kernel"
            )));
        }
        // The cubin of the device link step would repeat the PTX of the object files.
        if containers.iter().any(|container| fatbin::has_ptx_entry(container) == Ok(true)) {
            containers.retain(|container| fatbin::has_ptx_entry(container) != Ok(false));
        }
        Ok(Self::of_fatbins(name, containers))
    }

    pub fn of_fatbins(name: &str, containers: Vec<&'a [u8]>) -> Self {
        Self { name: name.into(), contents: Contents::Fatbins(containers), cubin: None }
    }

    /// Returns the images that an executable or a shared library registers: one for each source
    /// file, but one for all the relocatable code together.
    pub fn registered_by(name: &str, bytes: &'a [u8]) -> Result<Vec<Self>> {
        let image = |containers| Self::of_fatbins(&format!("{name}[ptx]"), containers);
        let relocatable = containers_in(name, elf_sections(bytes, &[RELOCATABLE_SECTION]))?;
        let whole =
            match object::File::parse(bytes).is_ok_and(|file| file.sections().next().is_none()) {
                true => fatbin::search(bytes),
                false => containers_in(name, elf_sections(bytes, &[WHOLE_SECTION]))?,
            };
        let mut all = Vec::new();
        for container in whole {
            if fatbin::has_ptx_entry(container)?
                || relocatable.is_empty() && fatbin::has_code(container)?
            {
                all.push(image(vec![container]));
            }
        }
        all.extend((!relocatable.is_empty()).then(|| image(relocatable)));
        Ok(all)
    }

    /// Chooses the device for this image, when it is all the code that there is.
    pub fn device(&self, choice: DeviceChoice) -> Architecture {
        choice.or_else(|| {
            let mut demands = Demands::default();
            demands.add(self);
            demands.device()
        })
    }

    /// Returns a key for what [`Self::into_ptx`] gives, if that is one large module.
    pub(crate) fn key(&self, device: Architecture) -> Option<Key> {
        let Contents::Fatbins(containers) = &self.contents else { return None };
        let [container] = containers[..] else { return None };
        fatbin::best_ptx_key(container, device)
    }

    /// Like [`Self::into_ptx`], for kernels that will be launched.
    pub fn into_ptx_with_registers(self, device: Architecture) -> Result<Ptx> {
        let counts = self.register_counts(device, None);
        Ok(self.into_ptx(device)?.with_registers(RegisterCounts::deferred(|| counts)))
    }

    /// Takes the PTX that this device would run from each fatbin or, if there is none, the nearest.
    pub fn into_ptx(self, device: Architecture) -> Result<Ptx> {
        let containers = match self.contents {
            Contents::Ptx(ptx) => return Ok(ptx),
            Contents::Fatbins(containers) => containers,
        };
        let mut bytes = 0usize;
        for container in &containers {
            bytes = bytes.saturating_add(fatbin::best_bytes(container, device)?);
            check_size(&self.name, bytes)?;
        }
        let has_machine_code = containers.iter().any(|it| fatbin::has_fitting_cubin(it, device));
        let mut modules = Vec::new();
        let mut lacks_ptx = containers.is_empty();
        let mut stands_in = true;
        for container in containers {
            match unpack(container, device) {
                // The device link step adds such a container to every executable.
                Err(Error::NoPtx) => lacks_ptx = true,
                Ok(found) if found.is_empty() => {}
                found => {
                    modules.extend(found?);
                    stands_in &= fatbin::has_fitting_cubin(container, device);
                }
            }
        }
        // The device runtime alone is an input that adds nothing to a link.
        if modules.is_empty() && lacks_ptx {
            Err(Error::NoPtx)
        } else {
            let ptx = Ptx::compiled(&self.name, modules).beside_machine_code(has_machine_code);
            Ok(ptx.standing_in_on(stands_in.then_some(device)))
        }
    }
}

/// Returns the modules of a fatbin, without NVIDIA's device runtime.
pub(crate) fn unpack(container: &[u8], device: Architecture) -> Result<Vec<String>> {
    let mut modules = fatbin::best_ptx(container, device)?;
    modules.retain(|text| {
        memchr::memmem::find(text.as_bytes(), DEVICE_RUNTIME_MARK.as_bytes()).is_none()
    });
    Ok(modules)
}

/// Returns the name of a cubin's first function. Each has a section of code that is named after it.
fn first_kernel(cubin: &[u8]) -> Option<&str> {
    let file = object::File::parse(cubin).ok()?;
    file.sections().find_map(|section| section.name().ok()?.strip_prefix(".text."))
}

fn containers_in<'a>(name: &str, sections: object::Result<Vec<&'a [u8]>>) -> Result<Vec<&'a [u8]>> {
    let sections =
        sections.map_err(|cause| Error::InvalidValue(format!("{name} is damaged: {cause}")))?;
    Ok(sections.into_iter().map(fatbin::containers).collect::<Result<Vec<_>>>()?.concat())
}

fn elf_sections<'a>(image: &'a [u8], names: &[&str]) -> object::Result<Vec<&'a [u8]>> {
    let file = object::File::parse(image)?;
    let holds_fatbins =
        |section: &object::Section| section.name().is_ok_and(|name| names.contains(&name));
    file.sections().filter(holds_fatbins).map(|section| section.data()).collect()
}

fn archive_sections(image: &[u8]) -> object::Result<Vec<&[u8]>> {
    let mut sections = Vec::new();
    for member in ArchiveFile::parse(image)?.members() {
        let member = member?.data(image)?;
        if member.starts_with(&object::elf::ELFMAG) {
            sections.extend(elf_sections(member, &FATBIN_SECTIONS)?);
        }
    }
    Ok(sections)
}
