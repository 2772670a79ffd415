//! The PTX in a file, for the commands that read code and do not run it.

use ptx_parser::FunctionId;
use rayon::prelude::*;

use crate::loading::{Contents, Image, LinkInput, Ptx, unpack};
use crate::names::choose_kernel;
use crate::{Architecture, DeviceChoice, Error, Result, Source};

/// The parsed modules of one file.
pub struct CodeFile {
    pub name: String,
    /// The file's modules. A binary has one for each source file, named `FILE[0]`, `FILE[1]` and so
    /// on.
    pub modules: Vec<PtxModule>,
}

/// A module's text and its syntax tree.
pub struct PtxModule {
    pub source: Source,
    pub parsed: ptx_parser::Module,
}

impl CodeFile {
    /// Parses all the PTX in a file. From a fatbin with several targets, it takes what the device
    /// would run.
    pub fn read(name: &str, bytes: &[u8], device: DeviceChoice) -> Result<Self> {
        let image = Image::read(name, bytes)?;
        let device = image.device(device);
        let modules = image.into_ptx(device)?.into_separate(0).map(PtxModule::whole);
        Ok(Self { name: name.into(), modules: modules.collect::<Result<_>>()? })
    }

    pub fn kernels(&self) -> impl Iterator<Item = (&PtxModule, FunctionId)> {
        self.modules
            .iter()
            .flat_map(|module| module.parsed.kernels().map(move |(id, _)| (module, id)))
    }

    /// Finds the kernel with this name, mangled or plain, or the file's only kernel. It comes once
    /// for each module that defines it, as all do that instantiate the same template.
    pub fn find_kernel(&self, wanted: Option<&str>) -> Result<Vec<(&PtxModule, FunctionId)>> {
        let names = self.kernels().map(|(module, id)| module.parsed[id].name.as_str());
        let name = choose_kernel(&self.name, names, wanted)?;
        Ok(self.kernels().filter(|(module, id)| module.parsed[*id].name == name).collect())
    }
}

impl PtxModule {
    fn whole(input: LinkInput) -> Result<Self> {
        Ok(Self { parsed: input.parse()?, source: input.source })
    }

    /// Parses a small module whole, and of a large one only what the kernel reaches.
    fn for_kernel(input: LinkInput, kernel: &str) -> Result<Self> {
        let Source { name, text, .. } = &input.source;
        let excerpt = input.outline().and_then(|(outline, declarations)| {
            Some(outline.excerpt(text, &outline.reach(text, declarations.kernel(kernel)?)?))
        });
        let Some(excerpt) = excerpt else { return Self::whole(input) };
        let excerpt = excerpt.map_err(|error| input.source.malformed(error))?;
        let source =
            Source { name: name.clone(), text: excerpt.text, omissions: excerpt.omissions };
        Ok(Self { source, parsed: excerpt.module })
    }
}

/// The names of a file's kernels. A library may hold more PTX than fits in memory, so each of its
/// fatbins is unpacked by itself, and dropped again.
pub struct KernelIndex<'a> {
    image: Image<'a>,
    device: Architecture,
    /// The kernels' names, by fatbin and by module within it.
    names: Vec<Vec<Vec<String>>>,
}

impl<'a> KernelIndex<'a> {
    pub fn read(name: &str, bytes: &'a [u8], device: DeviceChoice) -> Result<Self> {
        let image = Image::read(name, bytes)?;
        let mut index = Self { device: image.device(device), image, names: Vec::new() };
        let parts = match &index.image.contents {
            Contents::Ptx(_) => 1,
            Contents::Fatbins(containers) => containers.len(),
        };
        let names_in = |part| index.modules(part, 0)?.map(|module| kernel_names(&module)).collect();
        let names: Vec<Result<_>> = (0..parts).into_par_iter().map(names_in).collect();
        for (part, found) in names.into_iter().enumerate() {
            // The message is to name the module by its number, which is only known now.
            let numbered = |_| {
                index.modules(part, index.count_before(part))?.map(|it| kernel_names(&it)).collect()
            };
            let found = found.or_else(numbered)?;
            index.names.push(found);
        }
        if index.count_before(parts) == 0 {
            Err(Error::NoPtx.concerning(None, name))
        } else {
            Ok(index)
        }
    }

    fn count_before(&self, part: usize) -> usize {
        self.names[..part].iter().map(Vec::len).sum()
    }

    fn modules(
        &self,
        part: usize,
        first_number: usize,
    ) -> Result<impl Iterator<Item = LinkInput> + use<>> {
        let ptx = match &self.image.contents {
            Contents::Ptx(ptx) => ptx.clone(),
            Contents::Fatbins(containers) => match unpack(containers[part], self.device) {
                Err(Error::NoPtx) => Ptx::compiled(&self.image.name, Vec::new()),
                modules => Ptx::compiled(&self.image.name, modules?),
            },
        };
        Ok(ptx.into_separate(first_number))
    }

    /// Returns the kernels' names. A name comes once for each module that defines it.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().flatten().flatten().map(String::as_str)
    }

    /// Returns the mangled name for a mangled or plain one, or that of the file's only kernel.
    pub fn choose(&self, wanted: Option<&str>) -> Result<&str> {
        choose_kernel(&self.image.name, self.names(), wanted)
    }

    /// Returns the file with only the modules that define this kernel.
    pub fn code_of(&self, wanted: Option<&str>) -> Result<CodeFile> {
        let modules = self.definitions(self.choose(wanted)?).collect::<Result<_>>()?;
        Ok(CodeFile { name: self.image.name.clone(), modules })
    }

    /// Parses the modules that define the kernel with this mangled name, one at each step.
    pub fn definitions(&self, kernel: &str) -> impl Iterator<Item = Result<PtxModule>> {
        let places = self.names.iter().enumerate().flat_map(move |(part, modules)| {
            let defining =
                (0..modules.len()).filter(move |&at| modules[at].iter().any(|name| name == kernel));
            defining.map(move |module| (part, module))
        });
        places.map(move |(part, module)| {
            let input = self
                .modules(part, self.count_before(part))?
                .nth(module)
                .expect("it was there before");
            PtxModule::for_kernel(input, kernel)
        })
    }
}

fn kernel_names(module: &LinkInput) -> Result<Vec<String>> {
    let declarations =
        module.outline().map_or_else(|| module.parse(), |(_, declarations)| Ok(declarations))?;
    Ok(declarations.kernels().map(|(_, kernel)| kernel.name.clone()).collect())
}
