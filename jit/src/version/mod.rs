//! One translation of a kernel. Its routines and segments are taken from the cache or compiled,
//! when they are first needed or a thread is free.

mod ahead;
mod manifest;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ptxrun_analysis::hooks::Hooks;
use ptxrun_machine::engine::{BlockRunner, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::program::{FunctionId, Program};

use self::ahead::Ahead;
pub use self::ahead::Helpers;
use self::manifest::{Manifest, Object};
use crate::abi::{KERNEL, Request, Variables};
use crate::backend::{Backend, Code, CompileError};
use crate::cache::Entry;
use crate::pass_log::Source;
use crate::plan::{Routine, Setting, Start, Tier};
use crate::run;
use crate::specialise::Known;
use crate::vectorise::{Vectorised, vectorise};

/// What all versions of a kernel are made from.
#[derive(Clone)]
pub struct Recipe {
    pub program: Arc<Program>,
    pub variables: Arc<Variables>,
    pub has_matrices: bool,
    pub shape: Dim3,
    pub backend: Backend,
    pub has_alarm: bool,
    pub has_distinct_buffers: bool,
    pub has_wide_grid: bool,
    /// An offset that is added to each version's index among the widths.
    pub first_width: usize,
    pub hooks: Hooks,
    pub source: Option<Arc<dyn Source>>,
    pub helpers: Option<Arc<dyn Helpers>>,
    /// The entry for all of the above that decides the code.
    pub entry: Entry,
}

pub struct Version {
    pub recipe: Recipe,
    /// What the code assumes about its launches, or `None` if it serves every launch.
    pub known: Option<Known>,
    /// The index of the vector width, as in [`Setting::width`].
    width: usize,
    entry: Entry,
    /// The routine of each function. Only the kernel and the functions that are called without
    /// being inlined have one.
    routines: Vec<OnceLock<Box<Compiled>>>,
    ahead: OnceLock<Ahead>,
    stall_nanoseconds: AtomicU64,
    cost_nanoseconds: AtomicU64,
}

pub struct Compiled {
    function: FunctionId,
    pub manifest: Manifest,
    /// The SSA form, which is made only if the cache lacks something.
    routine: OnceLock<Routine>,
    /// The segments, by resume point and then by whether a whole warp runs.
    segments: Vec<[Cell; 2]>,
}

#[derive(Default)]
struct Cell {
    /// Whether a thread has begun to fill the cell.
    is_claimed: AtomicBool,
    segment: OnceLock<Result<Segment, CompileError>>,
}

pub struct Segment {
    pub code: Code,
    pub requests: Vec<Request>,
}

impl Compiled {
    #[inline]
    fn cell(&self, start: Start) -> &Cell {
        &self.segments[start.point][usize::from(start.whole_warp)]
    }
}

impl Version {
    /// Makes a version, but compiles nothing yet.
    pub fn new(recipe: Recipe, known: Option<Known>, width: usize) -> Arc<Self> {
        let known = known.map(|known| known.with_variables(&recipe.variables.bases));
        Arc::new(Self {
            routines: recipe.program.functions.iter().map(|_| OnceLock::new()).collect(),
            entry: recipe.entry.and(("version", &known, width)),
            ahead: OnceLock::new(),
            stall_nanoseconds: AtomicU64::new(0),
            cost_nanoseconds: AtomicU64::new(0),
            recipe,
            known,
            width,
        })
    }

    /// Compiles a version that only serves speed. If the compiler fails on it, the launch does
    /// without.
    pub fn optional(self: Arc<Self>) -> Option<Arc<Self>> {
        // Other threads go on with the general code meanwhile, but would wait for a segment later.
        catch_unwind(AssertUnwindSafe(|| self.compile_likely_segments())).ok()?.ok()?;
        Some(self)
    }

    /// Whether the kernel's routine has been planned, by this process or by an earlier one.
    pub fn is_planned(&self) -> bool {
        let cell = &self.routines[KERNEL.0 as usize];
        if cell.get().is_none()
            && let Some(manifest) = self.entry.and(KERNEL).get()
        {
            cell.get_or_init(|| self.adopt(KERNEL, manifest, OnceLock::new()));
        }
        cell.get().is_some()
    }

    fn setting(&self) -> Setting<'_> {
        let Recipe { ref program, shape, backend, has_alarm, ref hooks, ref source, .. } =
            self.recipe;
        let source = source.as_deref();
        let known = self.known.as_ref();
        Setting {
            program,
            variables: &self.recipe.variables,
            shape,
            backend,
            hooks,
            source,
            known,
            width: self.recipe.first_width + self.width,
            has_distinct_buffers: self.recipe.has_distinct_buffers,
            has_wide_grid: self.recipe.has_wide_grid,
            has_alarm,
            probes: false,
            one_row: false,
        }
    }

    /// Returns the manifest of the kernel's own routine.
    pub fn manifest(&self) -> &Manifest {
        &self.compiled(KERNEL).manifest
    }

    pub fn runner<'a>(&'a self, launch: &'a Launch) -> Box<dyn BlockRunner + 'a> {
        match self.manifest().tier {
            Tier::Fast { .. } => Box::new(run::PhaseRunner::new(self, launch)),
            Tier::General => Box::new(run::WarpScheduler::new(self, launch)),
        }
    }

    /// Returns the time for which threads have waited for this version's code so far.
    pub fn stall_time(&self) -> Duration {
        Duration::from_nanos(self.stall_nanoseconds.load(Relaxed))
    }

    /// Returns the time that this version's code took to compile, in whichever process did that.
    pub fn cost(&self) -> Duration {
        Duration::from_nanos(self.cost_nanoseconds.load(Relaxed))
    }

    fn stalling<T>(&self, compile: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = compile();
        self.stall_nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        result
    }

    #[inline]
    pub fn compiled(&self, function: FunctionId) -> &Compiled {
        let cell = &self.routines[function.0 as usize];
        cell.get().unwrap_or_else(|| self.stalling(|| cell.get_or_init(|| self.plan(function))))
    }

    #[cold]
    fn plan(&self, function: FunctionId) -> Box<Compiled> {
        let routine = OnceLock::new();
        let manifest = self.entry.and(function).get_or_make(|| {
            let start = Instant::now();
            let routine = routine.get_or_init(|| Routine::new(self.setting(), function));
            Manifest::new(routine, start.elapsed())
        });
        self.adopt(function, manifest, routine)
    }

    fn adopt(
        &self,
        function: FunctionId,
        manifest: Manifest,
        routine: OnceLock<Routine>,
    ) -> Box<Compiled> {
        self.cost_nanoseconds.fetch_add(manifest.cost.as_nanos() as u64, Relaxed);
        let segments = manifest.points.iter().map(|_| Default::default()).collect();
        Box::new(Compiled { function, manifest, routine, segments })
    }

    #[inline(always)]
    pub fn segment<'a>(
        &self,
        compiled: &'a Compiled,
        start: Start,
    ) -> Result<&'a Segment, RunError> {
        match compiled.cell(start).segment.get() {
            Some(Ok(segment)) => Ok(segment),
            _ => self.await_segment(compiled, start),
        }
    }

    /// Compiles a segment. If another thread is doing so, compiles others meanwhile.
    #[cold]
    fn await_segment<'a>(
        &self,
        compiled: &'a Compiled,
        start: Start,
    ) -> Result<&'a Segment, RunError> {
        let segment = self.stalling(|| {
            let Cell { is_claimed, segment } = compiled.cell(start);
            if is_claimed.swap(true, Relaxed) {
                while segment.get().is_none() && self.compile_one_ahead() {}
            }
            segment.get_or_init(|| self.load(compiled, start))
        });
        segment.as_ref().map_err(|error| RunError::Internal(error.to_string()))
    }

    fn load(&self, compiled: &Compiled, start: Start) -> Result<Segment, CompileError> {
        let entry = self.entry.and((compiled.function, start.point, start.whole_warp));
        let Object { code, requests, cost } = entry.get_or_try(|| self.compile(compiled, start))?;
        self.cost_nanoseconds.fetch_add(cost.as_nanos() as u64, Relaxed);
        Ok(Segment { code: Code::load(&code, self.setting().name(compiled.function))?, requests })
    }

    fn compile(&self, compiled: &Compiled, start: Start) -> Result<Object, CompileError> {
        // Planning is deterministic, so this routine agrees with a manifest from the cache.
        let routine =
            compiled.routine.get_or_init(|| Routine::new(self.setting(), compiled.function));
        let began = Instant::now();
        let pass_log = routine.pass_log(self.setting());
        let Vectorised { function, requests } = vectorise(routine, start, pass_log);
        let code = routine.backend.compile(&function, routine.lanes, pass_log)?;
        Ok(Object { code, requests, cost: began.elapsed() })
    }
}
