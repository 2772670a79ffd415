//! Loaded modules: their variables in device memory, and their kernels by name.

mod open;
mod outlined;
mod parsed;
mod plain_lines;
mod sketch;
mod stored;
mod survey;
mod variables;

use std::collections::HashMap;
use std::sync::Arc;

use ptx_parser::FunctionId;
use ptxrun_jit::cache::Entry;

pub(crate) use self::outlined::RecentText;
pub use self::outlined::Reread;
use self::outlined::{Outlined, Packed};
pub use self::parsed::ParsedModule;
pub(crate) use self::parsed::Placement;
use self::stored::Declarations;
pub use self::survey::Survey;
pub(crate) use self::variables::Variables;
use crate::loading::{Image, LinkInput, Ptx, RegisterCounts};
use crate::names::choose_kernel;
use crate::{Allocation, Architecture, Device, Error, Kernel, Result, Source};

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
    pub registers: RegisterCounts,
}

impl Device {
    /// Loads PTX text or a binary that holds some, which messages will call `name`. Nothing can ask
    /// the device what it is, so with `auto` each module gets the architecture that fits it.
    pub fn load(&self, name: &str, bytes: &[u8]) -> Result<Module> {
        let image = Image::read(name, bytes)?;
        let architecture = image.device(self.options.device);
        self.load_ptx(image.into_ptx_with_registers(architecture)?, architecture, None)
    }

    /// Loads PTX for an architecture: checks its target, parses or outlines it, and places its
    /// variables. `twin` is as in [`Provenance`].
    pub fn load_ptx(
        &self,
        ptx: Ptx,
        architecture: Architecture,
        twin: Option<&Module>,
    ) -> Result<Module> {
        ptx.check_target(architecture)?;
        let provenance = Provenance { twin, registers: ptx.registers.clone() };
        self.load_input(Arc::new(ptx.into_link_input()?), architecture, provenance, None)
    }

    /// Loads an image whose PTX `reread` can unpack again. A large module then need not keep its
    /// text, nor unpack it at all if the cache has what its kernels need.
    pub fn load_lasting(
        &self,
        image: Image,
        architecture: Architecture,
        provenance: Provenance,
        reread: Reread,
    ) -> Result<Module> {
        let cache = self.cache().filter(|_| self.takes_excerpts());
        let entry = Entry::new(cache, || image.key(architecture));
        let stored = entry.get::<Declarations>().and_then(|it| Some((it.parse()?, it.text)));
        let packed = Packed { reread, entry, recent: Arc::clone(&self.recent_text) };
        if let Some((parsed, text)) = stored {
            let source = Source::new(image.name, text);
            let placement = self.place(&source, &parsed, architecture, provenance)?;
            let outlined = Outlined::unread(source.name.clone(), packed, placement.clone());
            return Ok(Module::new(
                &source,
                &parsed,
                &placement,
                Code::Outlined(Arc::new(outlined)),
            ));
        }
        let ptx = image.into_ptx(architecture)?;
        ptx.check_target(architecture)?;
        self.load_input(Arc::new(ptx.into_link_input()?), architecture, provenance, Some(packed))
    }

    /// Loads the code that another device has, if that is huge. The two then share its text.
    pub fn load_huge_twin(
        &self,
        twin: &Module,
        architecture: Architecture,
    ) -> Option<Result<Module>> {
        let Code::Outlined(outlined) = &twin.code else { return None };
        let input = Arc::clone(outlined.huge_text()?);
        let provenance = Provenance { twin: Some(twin), ..Provenance::default() };
        Some(self.load_input(input, architecture, provenance, None))
    }

    fn takes_excerpts(&self) -> bool {
        !self.attachment.as_ref().is_some_and(|it| it.needs_whole_modules())
    }

    fn load_input(
        &self,
        input: Arc<LinkInput>,
        architecture: Architecture,
        mut provenance: Provenance,
        packed: Option<Packed>,
    ) -> Result<Module> {
        // The cubin of a huge module would take as long to unpack as its PTX.
        if input.is_huge() {
            provenance.registers = RegisterCounts::default();
        }
        let may_outline = input.is_huge() || self.takes_excerpts();
        let (outline, parsed) = match may_outline.then(|| input.outline()).flatten() {
            Some((outline, declarations)) => (Some(outline), declarations),
            None => (None, input.parse()?),
        };
        let placement = self.place(&input.source, &parsed, architecture, provenance)?;
        let Some(outline) = outline else {
            let input = Arc::into_inner(input).expect("only an outlined module shares its text");
            let whole = ParsedModule::whole(input.source, parsed, placement);
            self.attachment.iter().for_each(|it| it.module_loaded(&whole));
            let code = Code::Whole(Arc::clone(&whole));
            return Ok(Module::new(&whole.source, &whole.parsed, &whole.placement, code));
        };
        let outlined =
            Outlined::new(outline, &parsed, Arc::clone(&input), packed, placement.clone());
        Ok(Module::new(&input.source, &parsed, &placement, Code::Outlined(Arc::new(outlined))))
    }

    fn place(
        &self,
        source: &Source,
        parsed: &ptx_parser::Module,
        architecture: Architecture,
        Provenance { twin, registers }: Provenance,
    ) -> Result<Placement> {
        let twin = twin.map(|twin| Arc::clone(&twin.variables));
        let variables = Arc::new(Variables::allocate(self, source, parsed, twin)?);
        Ok(Placement { registers, ..Placement::new(self, architecture, variables) })
    }
}

impl Module {
    fn new(
        source: &Source,
        parsed: &ptx_parser::Module,
        placement: &Placement,
        code: Code,
    ) -> Self {
        Self {
            name: source.name.clone(),
            kernel_names: parsed.kernels().map(|(_, kernel)| kernel.name.clone()).collect(),
            kernels: parsed.kernels().map(|(id, kernel)| (kernel.name.clone(), id)).collect(),
            variables: Arc::clone(&placement.variables),
            code,
        }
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
