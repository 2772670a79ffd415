//! The PTX in an image, and the one module that it makes.

use std::sync::Arc;

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use super::cubin;
use super::text::{check_size, plain_ptx};
use crate::nested::library;
use crate::{Device, Error, Module, Result, Source, fatbin};

const WHOLE_SECTION: &str = ".nv_fatbin";
const RELOCATABLE_SECTION: &str = "__nv_relfatbin";
const FATBIN_SECTIONS: [&str; 2] = [WHOLE_SECTION, RELOCATABLE_SECTION];
/// Only NVIDIA's device runtime calls these, which are private to the driver. ptxrun has its own.
const DEVICE_RUNTIME_MARK: &str = "__cuda_syscall_cnp";

/// The text of one module, or of several that are yet to be linked.
#[derive(Clone)]
pub struct Ptx {
    /// What messages call it.
    name: String,
    modules: Vec<String>,
    /// It is the whole of a text file.
    is_plain: bool,
}

impl Ptx {
    pub fn empty(name: &str) -> Self {
        Self { name: name.into(), modules: Vec::new(), is_plain: false }
    }

    /// Reads PTX text, a fatbin, a cubin, or an executable, object file or library that holds fatbins. From a
    /// fatbin with several targets, takes what a device of this architecture would run.
    pub fn read(name: &str, image: &[u8], architecture: u32) -> Result<Self> {
        if cubin::is_cubin(image) {
            return Ok(Self { modules: cubin::ptx(image)?, ..Self::empty(name) });
        }
        match Self::containers(name, image)? {
            None => Ok(Self { name: name.into(), modules: vec![plain_ptx(name, image)?], is_plain: true }),
            Some(containers) if containers.is_empty() => {
                Err(Error::InvalidValue(format!("{name} holds no fatbin: it has no CUDA kernel")))
            }
            Some(mut containers) => {
                // The cubin of the device link step would repeat the PTX of the object files.
                if containers.iter().any(|container| fatbin::has_ptx_entry(container) == Ok(true)) {
                    containers.retain(|container| fatbin::has_ptx_entry(container) != Ok(false));
                }
                Self::from_containers(name, &containers, architecture)
            }
        }
    }

    /// The fatbins in a binary file, or `None` for another file.
    fn containers<'a>(name: &str, image: &'a [u8]) -> Result<Option<Vec<&'a [u8]>>> {
        let sections = if image.starts_with(&fatbin::MAGIC) {
            Ok(vec![image])
        } else if image.starts_with(&object::elf::ELFMAG) {
            elf_sections(image, &FATBIN_SECTIONS)
        } else if image.starts_with(&object::archive::MAGIC) {
            archive_sections(image)
        } else {
            return Ok(None);
        };
        containers_in(name, sections).map(Some)
    }

    /// What an executable or a shared library registers: each source file's code, but all that is
    /// relocatable as one.
    pub fn registered_by(name: &str, image: &[u8], architecture: u32) -> Result<Vec<Result<Self>>> {
        let read =
            |containers: &[&[u8]]| Self::from_containers(&format!("{name}[ptx]"), containers, architecture);
        let relocatable = containers_in(name, elf_sections(image, &[RELOCATABLE_SECTION]))?;
        let mut all = Vec::new();
        for container in containers_in(name, elf_sections(image, &[WHOLE_SECTION]))? {
            if fatbin::has_ptx_entry(container)? || relocatable.is_empty() && fatbin::has_code(container)? {
                all.push(read(&[container]));
            }
        }
        all.extend((!relocatable.is_empty()).then(|| read(&relocatable)));
        Ok(all)
    }

    pub fn from_containers(name: &str, containers: &[&[u8]], architecture: u32) -> Result<Self> {
        let (mut modules, mut bytes) = (Vec::new(), 0usize);
        for container in containers {
            bytes = bytes.saturating_add(fatbin::best_bytes(container, architecture)?);
            check_size(name, bytes)?;
        }
        for container in containers {
            match fatbin::best_ptx(container, architecture) {
                // The device link step adds such a container to every executable.
                Err(Error::NoPtx) => {}
                found => modules.extend(found?),
            }
        }
        let found = modules.len();
        modules.retain(|text| !text.contains(DEVICE_RUNTIME_MARK));
        // The device runtime alone is an input that adds nothing to a link.
        if modules.is_empty() && found < containers.len().max(1) {
            return Err(Error::NoPtx);
        }
        Ok(Self { modules, ..Self::empty(name) })
    }

    pub fn append(&mut self, other: Self) {
        self.modules.extend(other.modules);
    }

    /// The modules of a binary are named `FILE[0]`, `FILE[1]` and so on.
    pub fn into_sources(self) -> Vec<Source> {
        let name = |index| if self.is_plain { self.name.clone() } else { format!("{}[{index}]", self.name) };
        self.modules.into_iter().enumerate().map(|(index, text)| Source { name: name(index), text }).collect()
    }

    pub fn check_syntax(&self) -> Result<()> {
        self.clone().into_sources().iter().try_for_each(|source| source.parse().map(drop))
    }

    /// The text of the modules as one.
    pub fn to_text(&self) -> Result<String> {
        let (_, parsed) = self.link()?;
        Ok(if let [text] = &self.modules[..] { text.clone() } else { parsed.to_string() })
    }

    /// The modules as one. Its spans lie in their texts, one after another.
    fn link(&self) -> Result<(Source, ptx_parser::Module)> {
        let device_runtime = library::for_modules(&self.modules);
        let modules: Vec<&str> = self.modules.iter().chain(&device_runtime).map(String::as_str).collect();
        let source = Source { name: self.name.clone(), text: modules.join("\n") };
        let parsed = match modules.len() {
            0 => return Err(Error::NoPtx),
            1 => source.parse()?,
            _ => {
                let mut next = 0;
                let place = |text: &str| {
                    let start = next;
                    next = start + text.len() + 1;
                    start..start + text.len()
                };
                let ranges: Vec<_> = modules.iter().copied().map(place).collect();
                ptx_parser::parse_linked(&source.text, &ranges)
                    .map_err(|error| Error::InvalidPtx(source.point_at(error.span, &error.message)))?
            }
        };
        Ok((source, parsed))
    }
}

impl Device {
    /// Loads PTX text or a binary that holds some, which messages will call `name`.
    pub fn load(&self, name: &str, image: &[u8]) -> Result<Arc<Module>> {
        self.load_ptx(&Ptx::read(name, image, self.properties.architecture)?, None)
    }

    /// `twin` is the same code on another device, whose managed variables both will use.
    pub fn load_ptx(&self, ptx: &Ptx, twin: Option<Arc<Module>>) -> Result<Arc<Module>> {
        let (source, parsed) = ptx.link()?;
        Module::load(self, source, parsed, twin).map(Arc::new)
    }
}

fn containers_in<'a>(name: &str, sections: object::Result<Vec<&'a [u8]>>) -> Result<Vec<&'a [u8]>> {
    let sections = sections.map_err(|cause| Error::InvalidValue(format!("{name} is damaged: {cause}")))?;
    Ok(sections.into_iter().map(fatbin::containers).collect::<Result<Vec<_>>>()?.concat())
}

fn elf_sections<'a>(image: &'a [u8], names: &[&str]) -> object::Result<Vec<&'a [u8]>> {
    let file = object::File::parse(image)?;
    let holds_fatbins = |section: &object::Section| section.name().is_ok_and(|name| names.contains(&name));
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
