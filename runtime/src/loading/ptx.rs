//! The PTX that was taken from an image, and the one module that it makes.

use std::ops::Range;

use ptx_parser::outline::Outline;

use super::RegisterCounts;
use crate::architecture::Target;
use crate::dynamic_parallelism::library;
use crate::{Architecture, Error, Result, Source};

/// From this size on, a function's body is parsed only when a kernel that reaches it is used.
pub(crate) const LARGE_COMPILED_BYTES: usize = 256 << 10;
/// The same limit for a text file. It is higher because no compiler has checked such a text, and
/// its author expects to hear of a mistake when it is loaded.
const LARGE_PLAIN_BYTES: usize = 16 << 20;
/// From this size on, not even a call through a pointer is a reason to parse the whole module.
const HUGE_BYTES: usize = 64 << 20;

/// The newest PTX that the driver of CUDA 13.5, which ptxrun reports itself to be, compiles.
const NEWEST_VERSION: (u32, u32) = (9, 5);

/// The text of one module, or of several that are yet to be linked.
#[derive(Clone)]
pub struct Ptx {
    /// The name that messages give the PTX.
    name: String,
    modules: Vec<String>,
    /// Whether the PTX is the whole of a text file.
    is_plain: bool,
    /// Whether the PTX came with machine code, which a GPU would run whatever the version of the
    /// PTX.
    has_machine_code: bool,
    /// The device on which each module stands in for machine code that a GPU would run.
    stands_in_on: Option<Architecture>,
    pub(crate) registers: RegisterCounts,
}

/// The modules of a [`Ptx`] in one text, into which all spans point.
pub(crate) struct LinkInput {
    pub source: Source,
    /// The range of each module within the text.
    units: Vec<Range<usize>>,
    is_large: bool,
}

impl Ptx {
    /// Collects modules that were found in a binary, or are to be linked.
    pub fn compiled(name: &str, modules: Vec<String>) -> Self {
        let registers = RegisterCounts::default();
        Self {
            name: name.into(),
            modules,
            is_plain: false,
            has_machine_code: false,
            stands_in_on: None,
            registers,
        }
    }

    pub(super) fn plain(name: &str, text: String) -> Self {
        Self { is_plain: true, ..Self::compiled(name, vec![text]) }
    }

    pub(super) fn beside_machine_code(self, has_machine_code: bool) -> Self {
        Self { has_machine_code, ..self }
    }

    pub(super) fn standing_in_on(self, stands_in_on: Option<Architecture>) -> Self {
        Self { stands_in_on, ..self }
    }

    #[must_use]
    pub fn with_registers(self, registers: RegisterCounts) -> Self {
        Self { registers, ..self }
    }

    pub fn append(&mut self, other: Self) {
        self.modules.extend(other.modules);
    }

    pub fn texts(&self) -> &[String] {
        &self.modules
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = Target> {
        self.modules.iter().filter_map(|text| Target::of(text))
    }

    fn check_version(&self) -> Result<()> {
        let versions = self.modules.iter().filter_map(|text| ptx_parser::parse_version(text).ok());
        let too_new =
            versions.max().filter(|&version| version > NEWEST_VERSION && !self.has_machine_code);
        let Some((major, minor)) = too_new else { return Ok(()) };
        let (newest_major, newest_minor) = NEWEST_VERSION;
        Err(Error::UnsupportedPtxVersion(format!(
            "{} is PTX {major}.{minor}, and the newest that ptxrun knows is {newest_major}.{newest_minor}. \
             Upgrade ptxrun, or use a build from CUDA 13.5 or older",
            self.name
        )))
    }

    /// Refuses PTX that is too new, or is for a target that the device cannot run. Host code picks
    /// its kernels and their arguments by the device that it sees, so such PTX may well run to its
    /// end and leave garbage.
    pub fn check_target(&self, device: Architecture) -> Result<()> {
        self.check_version()?;
        let stands_in = |target| self.stands_in_on == Some(device) && device.is_twin_of(target);
        let Some(target) = self.targets().find(|&it| !device.runs(it) && !stands_in(it)) else {
            return Ok(());
        };
        let fits = |other: &&Architecture| self.targets().all(|target| other.runs(target));
        let fix = match Architecture::AUTOMATIC.iter().find(fits) {
            Some(other) => format!("Run with `--device {other}`, or set PTXRUN_DEVICE={other}"),
            None => "No device of ptxrun can: use a build with PTX for sm_120 or older".into(),
        };
        let message = format!(
            "{} is for {target}, which the device, an {device}, cannot run. {fix}",
            self.name
        );
        // CUDA has one code for a binary with nothing for the device, and another for a text.
        Err(if self.is_plain {
            Error::InvalidPtx(message)
        } else {
            Error::NoImageForDevice(message)
        })
    }

    /// Returns each module by itself. Those of a binary are named `FILE[N]`, with N from `first`
    /// on.
    pub(crate) fn into_separate(self, first: usize) -> impl Iterator<Item = LinkInput> {
        let Self { name, modules, is_plain, .. } = self;
        (first..).zip(modules).map(move |(number, text)| {
            let name = if is_plain { name.clone() } else { format!("{name}[{number}]") };
            LinkInput::new(name, vec![text], is_plain)
        })
    }

    pub fn check_syntax(&self) -> Result<()> {
        self.clone().into_separate(0).try_for_each(|module| module.parse().map(drop))
    }

    /// Returns the text of the modules, linked into one.
    pub fn to_text(&self) -> Result<String> {
        let parsed = self.clone().into_link_input()?.parse()?;
        Ok(if let [text] = &self.modules[..] { text.clone() } else { parsed.to_string() })
    }

    /// Joins the modules into one text, and adds ptxrun's device runtime if one of them calls it.
    pub(crate) fn into_link_input(mut self) -> Result<LinkInput> {
        if self.modules.is_empty() {
            return Err(Error::NoPtx);
        }
        self.modules.extend(library::for_modules(&self.modules));
        Ok(LinkInput::new(self.name, self.modules, self.is_plain))
    }
}

impl LinkInput {
    fn new(name: String, modules: Vec<String>, is_plain: bool) -> Self {
        let mut modules = modules.into_iter();
        let mut text = modules.next().unwrap_or_default();
        let mut units = Vec::from([0..text.len(); 1]);
        text.reserve_exact(modules.as_slice().iter().map(|module| module.len() + 1).sum());
        for module in modules {
            text.push('\n');
            units.push(text.len()..text.len() + module.len());
            text.push_str(&module);
        }
        let is_large =
            text.len() >= if is_plain { LARGE_PLAIN_BYTES } else { LARGE_COMPILED_BYTES };
        Self { source: Source::new(name, text), units, is_large }
    }

    pub fn is_huge(&self) -> bool {
        self.source.text.len() >= HUGE_BYTES
    }

    pub fn is_linked(&self) -> bool {
        self.units.len() > 1
    }

    /// Parses and links all the modules.
    pub fn parse(&self) -> Result<ptx_parser::Module> {
        ptx_parser::parse_linked(&self.source.text, &self.units)
            .map_err(|error| self.source.malformed(error))
    }

    /// Returns the outline of a large text, and its declarations. Other texts are to be parsed
    /// whole.
    pub fn outline(&self) -> Option<(Outline, ptx_parser::Module)> {
        self.is_large.then(|| Outline::new(&self.source.text, &self.units)).flatten()
    }
}
