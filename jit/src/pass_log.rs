//! Tells the hooks what the passes do, in terms of the PTX that the user wrote.

use ptxrun_analysis::hooks::{Action, Code, Hooks, PassRun, VerifyError};
use ptxrun_machine::program::Site;

use crate::backend::Backend;
use crate::frontend::Locations;
use crate::ir::{Builder, Function, Location};

/// The names under which the JIT's passes announce themselves, in the order in which they first
/// run.
pub const PASSES: &[&str] = &[
    "translate",
    "optimise",
    "specialise",
    "merge-blocks",
    "unroll",
    "place-accumulators",
    "split-inductions",
    "choose-tier",
    "add-suspensions",
    "plan-storage",
    "cut",
    "split-threads",
    "separate-full-vectors",
    "peel-full-iterations",
    "vectorise",
    "select-back-end",
    "cranelift",
    "avx2",
    "avx512",
    "assemble",
];

/// What the text of a program says about its instructions.
pub trait Source: Send + Sync {
    fn line(&self, site: Site) -> u32;

    /// The instruction as it is written.
    fn text(&self, _: Site) -> &str {
        ""
    }

    /// The register that an instruction writes, as in `%r7`.
    fn result_name(&self, site: Site) -> Option<String>;
}

#[derive(Clone, Copy)]
pub struct PassLog<'a> {
    pub hooks: &'a Hooks,
    pub backend: Backend,
    pub source: Option<&'a dyn Source>,
    pub function: &'a str,
    pub locations: &'a Locations,
}

pub struct Pass<'a> {
    run: PassRun<'a>,
    pub pass_log: PassLog<'a>,
}

impl<'a> PassLog<'a> {
    pub fn start(self, pass: &'static str) -> Pass<'a> {
        debug_assert!(PASSES.contains(&pass));
        Pass { run: self.hooks.start(pass, self.function), pass_log: self }
    }

    fn site(self, origin: Option<Location>) -> Option<Site> {
        self.locations.chain(origin?).next()
    }

    pub fn line(self, origin: Option<Location>) -> Option<u32> {
        Some(self.source?.line(self.site(origin)?))
    }

    /// An instruction's line number and text.
    pub fn quote(self, origin: Option<Location>) -> Option<String> {
        let source = self.source?;
        let site = self.site(origin)?;
        Some(format!("{}: {}", source.line(site), source.text(site)))
    }

    /// What to call the result of an instruction.
    pub fn name(self, origin: Option<Location>) -> String {
        self.site(origin)
            .and_then(|site| self.source?.result_name(site))
            .unwrap_or_else(|| "a value".into())
    }
}

impl Pass<'_> {
    pub fn has_listeners(&self) -> bool {
        self.run.has_listeners()
    }

    /// Tells the hooks what the pass has done. `text` runs only if there is a hook.
    pub fn remark(&self, action: Action, origin: Option<Location>, text: impl FnOnce() -> String) {
        self.run.remark(action, || (self.pass_log.line(origin), text()));
    }

    pub fn end(self, code: &dyn Code) {
        self.run.end(code);
    }

    /// Ends a pass that has left a function.
    pub fn end_with(self, function: &Function) {
        self.run.end(&Quoted { function, pass_log: self.pass_log });
    }

    /// Ends a pass that has built a function, and optimises that.
    pub fn finish(self, builder: Builder) -> Function {
        let pass_log = self.pass_log;
        self.end_with(&builder.function);
        crate::optimise::optimise(builder, pass_log)
    }
}

/// A function that is shown beside its PTX lines.
struct Quoted<'a> {
    function: &'a Function,
    pass_log: PassLog<'a>,
}

impl Code for Quoted<'_> {
    fn dump(&self) -> String {
        self.function.listing(|origin| self.pass_log.quote(origin))
    }

    fn verify(&self) -> Result<(), VerifyError> {
        self.function.verify()
    }
}
