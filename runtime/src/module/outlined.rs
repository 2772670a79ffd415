//! A large module, of which each kernel parses only what it reaches.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use ptx_parser::FunctionId;
use ptx_parser::outline::Outline;
use ptxrun_jit::cache::Entry;
use ptxrun_machine::decode::CallGraph;

use super::open::OpenKernel;
use super::stored::{Declarations, StoredExcerpt};
use super::{ParsedModule, Placement, sketch};
use crate::dynamic_parallelism::QUEUE_FUNCTION;
use crate::loading::{LinkInput, Ptx};
use crate::{Error, Kernel, Result, Source};

/// A function that unpacks a module's PTX again, exactly as it was loaded.
pub type Reread = Box<dyn Fn() -> Result<Ptx> + Send + Sync>;

/// A cache for one text among those that can be reread. One is enough, since a module's kernels are
/// mostly first used one after another.
pub(crate) type RecentText = Arc<Mutex<Option<Arc<LinkInput>>>>;

/// The ways to do without a module's text.
pub(crate) struct Packed {
    pub reread: Reread,
    pub recent: RecentText,
    /// The module's declarations in the cache on disk. Its other entries follow from this one.
    pub entry: Entry,
}

pub(crate) struct Outlined {
    name: String,
    /// The outline, which is not made while the cache has all that is needed.
    outline: OnceLock<Option<Outline>>,
    text: Text,
    entry: Entry,
    /// All of the module with empty bodies, which few programs need.
    declarations: OnceLock<Option<Arc<ParsedModule>>>,
    sketches: Mutex<HashMap<FunctionId, Option<Arc<Kernel>>>>,
    placement: Placement,
    /// The whole module, parsed for the first kernel that an excerpt cannot serve.
    whole: OnceLock<Result<Arc<ParsedModule>>>,
}

enum Text {
    Kept(Arc<LinkInput>),
    Dropped { reread: Reread, last: Mutex<Weak<LinkInput>>, recent: RecentText },
}

impl Outlined {
    pub fn new(
        outline: Outline,
        declarations: &ptx_parser::Module,
        input: Arc<LinkInput>,
        packed: Option<Packed>,
        placement: Placement,
    ) -> Self {
        let name = input.source.name.clone();
        // A running kernel would have to wait while a huge text is unpacked again.
        let (text, entry) = match packed.filter(|_| !input.is_huge()) {
            Some(Packed { reread, recent, entry }) => {
                let entry = if input.is_linked() { Entry::default() } else { entry };
                entry.put_with(|| Declarations::new(&outline, &input.source.text, declarations));
                let last = Mutex::new(Arc::downgrade(&input));
                *recent.lock() = Some(input);
                (Text::Dropped { reread, last, recent }, entry)
            }
            None => (Text::Kept(input), Entry::default()),
        };
        Self {
            outline: Some(outline).into(),
            ..Self::without_outline(name, text, entry, placement)
        }
    }

    /// Makes a module that the cache knows.
    pub fn unread(name: String, packed: Packed, placement: Placement) -> Self {
        let Packed { reread, recent, entry } = packed;
        let text = Text::Dropped { reread, last: Mutex::default(), recent };
        Self::without_outline(name, text, entry, placement)
    }

    fn without_outline(name: String, text: Text, entry: Entry, placement: Placement) -> Self {
        let (outline, declarations, sketches, whole) = Default::default();
        Self { name, outline, text, entry, declarations, sketches, placement, whole }
    }

    /// Returns the module's text and its outline.
    pub fn read(&self) -> Result<(Arc<LinkInput>, &Outline)> {
        let input = self.text()?;
        let outline = self.outline.get_or_init(|| Some(input.outline()?.0));
        let changed =
            || Error::InvalidFatbin(format!("{} has changed since it was loaded", self.name));
        Ok((input, outline.as_ref().ok_or_else(changed)?))
    }

    /// Returns the text of a huge module, which is always kept.
    pub fn huge_text(&self) -> Option<&Arc<LinkInput>> {
        match &self.text {
            Text::Kept(input) if input.is_huge() => Some(input),
            _ => None,
        }
    }

    fn declarations(&self) -> Option<&Arc<ParsedModule>> {
        let skim = || {
            let parsed = match self.entry.get::<Declarations>() {
                Some(stored) => stored.parse()?,
                None => self.text().ok()?.outline()?.1,
            };
            let source = Source::new(self.name.clone(), String::new());
            Some(ParsedModule::whole(source, parsed, self.placement.clone()))
        };
        self.declarations.get_or_init(skim).as_ref()
    }

    /// See [`super::Module::sketch`].
    pub fn sketch(&self, kernel: FunctionId) -> Option<Arc<Kernel>> {
        let make = || {
            let scan = || {
                let (input, outline) = self.read()?;
                Ok::<_, Error>(sketch::local_bytes(outline, &input.source.text, kernel))
            };
            let local_bytes = self.entry.and(("sketch", kernel.0)).get_or_try(scan).ok()??;
            Kernel::sketch(Arc::clone(self.declarations()?), kernel, local_bytes).map(Arc::new)
        };
        self.sketches.lock().entry(kernel).or_insert_with(make).clone()
    }

    /// Whether a function has a body, and is no kernel.
    pub fn can_call(&self, FunctionId(number): FunctionId) -> bool {
        let function = self.declarations().and_then(|it| it.parsed.functions.get(number as usize));
        function.is_some_and(|it| it.body.is_some() && !it.is_kernel)
    }

    pub fn function_base(&self) -> u64 {
        self.placement.variables.addresses.function_base
    }

    /// Parses an open kernel, which is the first of `roots`, with the functions that are the others.
    /// Also returns the kernel's id in the result.
    pub fn open_excerpt(
        &self,
        roots: &[FunctionId],
        open: Arc<OpenKernel>,
    ) -> Result<(Arc<ParsedModule>, FunctionId)> {
        let (input, outline) = self.read()?;
        let source = &input.source;
        let excerpt = outline.open_excerpt(&source.text, roots);
        let excerpt = excerpt.map_err(|error| source.malformed(error))?;
        let numbers = &excerpt.module.original_numbers;
        let own_id = |root: &FunctionId| numbers.iter().position(|&it| it == root.0);
        let mut called: Vec<_> =
            roots.iter().filter_map(own_id).map(|id| FunctionId(id as u32)).collect();
        let kernel = called.remove(0);
        let mut module = ParsedModule::of_excerpt(&source.name, excerpt, self.placement.clone())?;
        module.call_graph = CallGraph::open(&module.parsed, called);
        module.open = Some(open);
        Ok((Arc::new(module), kernel))
    }

    /// Returns the module's text, and unpacks it again if it was dropped.
    fn text(&self) -> Result<Arc<LinkInput>> {
        match &self.text {
            Text::Kept(input) => Ok(Arc::clone(input)),
            Text::Dropped { reread, last, recent } => {
                let mut last = last.lock();
                if let Some(input) = last.upgrade() {
                    return Ok(input);
                }
                // The old text goes first, so that the two never take memory together.
                *recent.lock() = None;
                let input = Arc::new(reread()?.into_link_input()?);
                *last = Arc::downgrade(&input);
                *recent.lock() = Some(Arc::clone(&input));
                Ok(input)
            }
        }
    }

    /// Returns a parsed module that holds the kernel and all that it needs.
    pub fn module_for(self: &Arc<Self>, kernel: FunctionId) -> Result<Arc<ParsedModule>> {
        if let Some(Ok(whole)) = self.whole.get() {
            return Ok(Arc::clone(whole));
        }
        let of_excerpt = |excerpt| {
            ParsedModule::of_excerpt(&self.name, excerpt, self.placement.clone()).map(Arc::new)
        };
        let entry = self.entry.and(("excerpt", kernel.0));
        if let Some(excerpt) = entry.get().and_then(StoredExcerpt::parse) {
            return of_excerpt(excerpt);
        }
        let (input, outline) = self.read()?;
        let Source { name, text, .. } = &input.source;
        if let Some(reached) = outline.reach(text, kernel) {
            let excerpt =
                outline.excerpt(text, &reached).map_err(|error| input.source.malformed(error))?;
            // A kernel that launches others may be handed the address of any.
            if excerpt.module.functions.iter().all(|function| function.name != QUEUE_FUNCTION) {
                entry.put_with(|| StoredExcerpt::new(&excerpt));
                return of_excerpt(excerpt);
            }
        } else if input.is_huge() {
            let (module, _) = OpenKernel::new(Arc::clone(self), kernel).parse()?;
            if module.parsed.functions.iter().all(|function| function.name != QUEUE_FUNCTION) {
                return Ok(module);
            }
        }
        let whole = || {
            let source = Source::new(name.clone(), text.clone());
            Ok(ParsedModule::whole(source, input.parse()?, self.placement.clone()))
        };
        self.whole.get_or_init(whole).clone()
    }
}
