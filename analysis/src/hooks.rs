//! What passes announce, and the context on which hooks listen to it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Listens to the passes of a compilation, on the thread that runs them. Any `Fn(&Event)` is one.
pub trait Hook: Send + Sync {
    /// Is told of each event as it happens.
    fn notice(&self, event: &Event<'_>);

    /// Lines to put, as comments, above a dump of `function` after `pass`.
    fn notes(&self, _pass: &str, _function: &str) -> Vec<String> {
        Vec::new()
    }
}

impl<F: Fn(&Event<'_>) + Send + Sync> Hook for F {
    fn notice(&self, event: &Event<'_>) {
        self(event);
    }
}

/// One thing that a pass announces about one function.
#[non_exhaustive]
pub struct Event<'a> {
    /// The name of the pass.
    pub pass: &'a str,
    /// The name of the function, as it is in the PTX.
    pub function: &'a str,
    /// What happened.
    pub kind: EventKind<'a>,
}

/// A pass starts, makes any number of remarks, and ends. Others may run within it.
#[non_exhaustive]
pub enum EventKind<'a> {
    Started,
    Ended(Snapshot<'a>),
    #[non_exhaustive]
    Remark {
        action: Action,
        /// The line in the PTX that was read, counted from 1.
        line: Option<u32>,
        text: &'a str,
    },
}

/// What a pass did to the thing that a remark describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Action {
    Created,
    Replaced,
    Removed,
    Folded,
    Inlined,
    Lowered,
    /// The pass has decided against something, and the remark's text gives the reason.
    Declined,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The rule that some [`Code`] breaks. Each form of code has an error type of its own.
pub type VerifyError = Box<dyn std::error::Error>;

/// A function in whatever form a pass works on.
pub trait Code {
    fn dump(&self) -> String;

    /// Checks the rules of that form, and says which one is broken.
    fn verify(&self) -> Result<(), VerifyError>;
}

/// The code that a pass left. Nothing is printed or checked until a hook asks.
pub struct Snapshot<'a> {
    run: &'a PassRun<'a>,
    code: &'a dyn Code,
}

impl Snapshot<'_> {
    /// The code as text, below the notes of every hook.
    pub fn dump(&self) -> String {
        let PassRun { hooks, pass, function } = self.run;
        let notes: Vec<_> =
            hooks.registered.iter().flat_map(|(_, hook)| hook.notes(pass, function)).collect();
        let comments =
            notes.iter().flat_map(|note| note.lines()).map(|line| format!("// {line}\n"));
        comments.chain([self.code.dump()]).collect()
    }

    /// Checks the code, and says which rule it breaks.
    pub fn verify(&self) -> Result<(), String> {
        self.code.verify().map_err(|error| error.to_string())
    }
}

/// Names one registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HookId(u64);

/// The context of a compilation. A clone keeps the hooks that were registered when it was made.
#[derive(Clone, Default)]
pub struct Hooks {
    registered: Vec<(HookId, Arc<dyn Hook>)>,
}

impl Hooks {
    pub fn register(&mut self, hook: Arc<dyn Hook>) -> HookId {
        // Unique across contexts, so that an id from one never removes a hook from another.
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = HookId(NEXT.fetch_add(1, Ordering::Relaxed));
        self.registered.push((id, hook));
        id
    }

    /// Removes a hook, and returns whether it was registered here.
    pub fn unregister(&mut self, id: HookId) -> bool {
        self.registered.extract_if(.., |(other, _)| *other == id).count() > 0
    }

    pub fn is_empty(&self) -> bool {
        self.registered.is_empty()
    }

    /// Announces the start of a pass, which says the rest through the result.
    pub fn start<'a>(&'a self, pass: &'a str, function: &'a str) -> PassRun<'a> {
        let run = PassRun { hooks: self, pass, function };
        run.announce(EventKind::Started);
        run
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.registered.iter().map(|(id, _)| id)).finish()
    }
}

/// One pass at work on one function.
#[must_use = "a pass that starts must end"]
pub struct PassRun<'a> {
    hooks: &'a Hooks,
    pass: &'a str,
    function: &'a str,
}

impl PassRun<'_> {
    pub fn has_listeners(&self) -> bool {
        !self.hooks.is_empty()
    }

    /// Makes a remark. `describe` gives the PTX line and a short text, and runs only if there is a
    /// hook.
    #[inline]
    pub fn remark(&self, action: Action, describe: impl FnOnce() -> (Option<u32>, String)) {
        if self.has_listeners() {
            let (line, text) = describe();
            self.announce(EventKind::Remark { action, line, text: &text });
        }
    }

    pub fn end(self, code: &dyn Code) {
        self.announce(EventKind::Ended(Snapshot { run: &self, code }));
    }

    fn announce(&self, kind: EventKind<'_>) {
        let event = Event { pass: self.pass, function: self.function, kind };
        for (_, hook) in &self.hooks.registered {
            hook.notice(&event);
        }
    }
}
