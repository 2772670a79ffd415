//! A large module, of which each kernel parses only what it reaches.

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use ptx_parser::FunctionId;
use ptx_parser::outline::Outline;

use super::{ParsedModule, Placement};
use crate::dynamic_parallelism::QUEUE_FUNCTION;
use crate::loading::{LinkInput, Ptx};
use crate::{Result, Source};

/// A function that unpacks a module's PTX again, exactly as it was loaded.
pub type Reread = Box<dyn Fn() -> Result<Ptx> + Send + Sync>;

/// A cache for one text among those that can be reread. One is enough, since a module's kernels are
/// mostly first used one after another.
pub(crate) type RecentText = Arc<Mutex<Option<Arc<LinkInput>>>>;

pub(super) struct Outlined {
    pub outline: Outline,
    text: Text,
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
        input: LinkInput,
        reread: Option<Reread>,
        recent: RecentText,
        placement: Placement,
    ) -> Self {
        let input = Arc::new(input);
        let text = match reread {
            Some(reread) => {
                let last = Mutex::new(Arc::downgrade(&input));
                *recent.lock() = Some(input);
                Text::Dropped { reread, last, recent }
            }
            None => Text::Kept(input),
        };
        Self { outline, text, placement, whole: OnceLock::new() }
    }

    /// Returns the module's text, and unpacks it again if it was dropped.
    pub fn text(&self) -> Result<Arc<LinkInput>> {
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
    pub fn module_for(&self, kernel: FunctionId) -> Result<Arc<ParsedModule>> {
        if let Some(Ok(whole)) = self.whole.get() {
            return Ok(Arc::clone(whole));
        }
        let input = self.text()?;
        let Source { name, text, .. } = &input.source;
        if let Some(reached) = self.outline.reach(text, kernel) {
            let excerpt = self
                .outline
                .excerpt(text, &reached)
                .map_err(|error| input.source.malformed(error))?;
            // A kernel that launches others may be handed the address of any.
            if excerpt.module.functions.iter().all(|function| function.name != QUEUE_FUNCTION) {
                return ParsedModule::of_excerpt(name, excerpt, self.placement.clone());
            }
        }
        let whole = || {
            let source = Source::new(name.clone(), text.clone());
            Ok(ParsedModule::whole(source, input.parse()?, self.placement.clone()))
        };
        self.whole.get_or_init(whole).clone()
    }
}
