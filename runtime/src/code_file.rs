//! The PTX in a file: PTX text, a fatbin, a cubin, or an executable, object file or library that holds fatbins.

use ptx_parser::FunctionId;

use crate::loading::Ptx;
use crate::names::choose_kernel;
use crate::{Result, Source};

pub struct CodeFile {
    pub name: String,
    /// A binary has one for each source file, and names them `FILE[0]`, `FILE[1]` and so on.
    pub modules: Vec<PtxModule>,
}

pub struct PtxModule {
    pub source: Source,
    pub parsed: ptx_parser::Module,
}

impl CodeFile {
    /// From a fatbin with several targets, takes the PTX that a device of this architecture would run.
    pub fn read(name: &str, image: &[u8], architecture: u32) -> Result<Self> {
        let sources = Ptx::read(name, image, architecture)?.into_sources();
        let parse = |source: Source| Ok(PtxModule { parsed: source.parse()?, source });
        Ok(Self { name: name.into(), modules: sources.into_iter().map(parse).collect::<Result<_>>()? })
    }

    pub fn kernels(&self) -> impl Iterator<Item = (&PtxModule, FunctionId)> {
        self.modules.iter().flat_map(|module| module.parsed.kernels().map(move |(id, _)| (module, id)))
    }

    /// The kernel with this name, mangled or plain, or the file's only kernel. It comes once for each module
    /// that defines it, as all do that instantiate the same template.
    pub fn find_kernel(&self, wanted: Option<&str>) -> Result<Vec<(&PtxModule, FunctionId)>> {
        let names = self.kernels().map(|(module, id)| module.parsed[id].name.as_str());
        let name = choose_kernel(&self.name, names, wanted)?;
        Ok(self.kernels().filter(|(module, id)| module.parsed[*id].name == name).collect())
    }
}
