//! Loaded modules: their variables in device memory, and their kernels by name.

mod open;
mod outlined;
mod parsed;
mod plain_lines;
mod sketch;
mod survey;
mod variables;

use std::collections::HashMap;
use std::sync::Arc;

use ptx_parser::FunctionId;

use self::outlined::Outlined;
pub(crate) use self::outlined::RecentText;
pub use self::outlined::Reread;
pub use self::parsed::ParsedModule;
pub(crate) use self::parsed::Placement;
pub use self::survey::Survey;
pub(crate) use self::variables::Variables;
use crate::loading::{Image, LinkInput, Ptx, RegisterCounts};
use crate::names::choose_kernel;
use crate::{Allocation, Architecture, Device, Error, Kernel, Result};

/// A module that is loaded on a device.
pub struct Module {
    /// The name that messages give the module.
    name: String,
    /// The names of the kernels, in the order of their declarations.
    kernel_names: Vec<String>,
    kernels: HashMap<String, FunctionId>,
    variables: Arc<Variables>,
    code: Code,
}

enum Code {
    Whole(Arc<ParsedModule>),
    Outlined(Arc<Outlined>),
}

/// What a program may know about a module besides its PTX.
#[derive(Default)]
pub struct Provenance<'a> {
    /// The same code on another device, whose managed variables both will use.
    pub twin: Option<&'a Module>,
    /// A way to unpack the PTX again, which spares a large module from keeping its text.
    pub reread: Option<Reread>,
}

impl Device {
    /// Loads PTX text or a binary that holds some, which messages will call `name`. Nothing can ask
    /// the device what it is, so with `auto` each module gets the architecture that fits it.
    pub fn load(&self, name: &str, bytes: &[u8]) -> Result<Module> {
        let image = Image::read(name, bytes)?;
        let architecture = image.device(self.options.device);
        self.load_ptx(
            image.into_ptx_with_registers(architecture)?,
            architecture,
            Provenance::default(),
        )
    }

    /// Loads PTX for an architecture: checks its target, parses or outlines it, and places its
    /// variables.
    pub fn load_ptx(
        &self,
        ptx: Ptx,
        architecture: Architecture,
        provenance: Provenance,
    ) -> Result<Module> {
        ptx.check_target(architecture)?;
        let registers = ptx.registers.clone();
        self.load_input(Arc::new(ptx.into_link_input()?), registers, architecture, provenance)
    }

    /// Loads the code that another device has, if that is huge. The two then share its text.
    pub fn load_huge_twin(
        &self,
        twin: &Module,
        architecture: Architecture,
    ) -> Option<Result<Module>> {
        let Code::Outlined(outlined) = &twin.code else { return None };
        let input = Arc::clone(outlined.huge_text()?);
        let provenance = Provenance { twin: Some(twin), reread: None };
        Some(self.load_input(input, RegisterCounts::default(), architecture, provenance))
    }

    fn load_input(
        &self,
        input: Arc<LinkInput>,
        registers: RegisterCounts,
        architecture: Architecture,
        provenance: Provenance,
    ) -> Result<Module> {
        // The cubin of a huge module would take as long to unpack as its PTX.
        let registers = if input.is_huge() { RegisterCounts::default() } else { registers };
        let may_outline =
            input.is_huge() || !self.attachment.as_ref().is_some_and(|it| it.needs_whole_modules());
        let (outline, parsed) = match may_outline.then(|| input.outline()).flatten() {
            Some((outline, declarations)) => (Some(outline), declarations),
            None => (None, input.parse()?),
        };
        let twin = provenance.twin.map(|twin| Arc::clone(&twin.variables));
        let variables = Arc::new(Variables::allocate(self, &input.source, &parsed, twin)?);
        let placement =
            Placement { registers, ..Placement::new(self, architecture, Arc::clone(&variables)) };
        let name = input.source.name.clone();
        let kernels: Vec<_> =
            parsed.kernels().map(|(id, kernel)| (kernel.name.clone(), id)).collect();
        let code = match outline {
            Some(outline) => {
                let recent = Arc::clone(&self.recent_text);
                Code::Outlined(Arc::new(Outlined::new(
                    outline,
                    input,
                    provenance.reread,
                    recent,
                    placement,
                )))
            }
            None => {
                let input =
                    Arc::into_inner(input).expect("only an outlined module shares its text");
                Code::Whole(ParsedModule::whole(input.source, parsed, placement))
            }
        };
        Ok(Module::new(name, kernels, variables, code))
    }
}

impl Module {
    fn new(
        name: String,
        kernels: Vec<(String, FunctionId)>,
        variables: Arc<Variables>,
        code: Code,
    ) -> Self {
        let kernel_names = kernels.iter().map(|(name, _)| name.clone()).collect();
        Self { name, kernel_names, kernels: kernels.into_iter().collect(), variables, code }
    }

    /// Gives every variable its initial value.
    pub fn reset_variables(&self) -> Result<()> {
        self.variables.reset()
    }

    pub fn variable(&self, name: &str) -> Result<Allocation> {
        let missing = || Error::NotFound(format!("{} has no variable named {name}", self.name));
        self.variables.find(name).ok_or_else(missing)
    }

    /// Returns the names of the kernels as the PTX has them, mangled.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.kernel_names.iter().map(String::as_str)
    }

    /// Returns the kernel with exactly this name. Each call gives one with compiled code of its
    /// own.
    pub fn kernel(&self, name: &str) -> Result<Arc<Kernel>> {
        let missing = || Error::NotFound(format!("{} has no kernel named {name}", self.name));
        let id = *self.kernels.get(name).ok_or_else(missing)?;
        match &self.code {
            Code::Whole(module) => Kernel::new(Arc::clone(module), id).map(Arc::new),
            Code::Outlined(outlined) => outlined.module_for(id)?.kernel(name),
        }
    }

    /// Returns a stand-in for a large kernel, if that can be had without a parse. It has the
    /// kernel's attributes, and must not be launched.
    pub fn sketch(&self, name: &str) -> Option<Arc<Kernel>> {
        let Code::Outlined(outlined) = &self.code else { return None };
        outlined.sketch(*self.kernels.get(name)?)
    }

    /// Returns the one kernel that has this name, mangled or plain, or the module's only kernel.
    pub fn find_kernel(&self, wanted: Option<&str>) -> Result<Arc<Kernel>> {
        self.kernel(choose_kernel(&self.name, self.kernel_names(), wanted)?)
    }
}
