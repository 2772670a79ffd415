//! One translation of a kernel, whose segments are compiled as they are first needed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ptxrun_analysis::hooks::Hooks;
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::engine::{BlockRunner, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::program::{FunctionId, Program};

use crate::abi::{Fragments, KERNEL, Request};
use crate::backend::{Backend, Code, CompileError};
use crate::pass_log::Source;
use crate::plan::{Routine, Setting, Start, Tier};
use crate::run;
use crate::specialise::Known;
use crate::vectorise::{Vectorised, vectorise};

/// What all versions of a kernel are made from.
#[derive(Clone)]
pub struct Recipe {
    pub program: Arc<Program>,
    pub shape: Dim3,
    pub backend: Backend,
    pub has_alarm: bool,
    pub has_distinct_buffers: bool,
    /// An offset that is added to each version's index among the widths.
    pub first_width: usize,
    pub hooks: Hooks,
    pub source: Option<Arc<dyn Source>>,
}

pub struct Version {
    pub recipe: Recipe,
    /// What the code assumes about its launches, or `None` if it serves every launch.
    pub known: Option<Known>,
    /// The index of the vector width, as in [`Setting::width`].
    width: usize,
    pub has_matrices: bool,
    /// The routine of each function. Only the kernel and the functions that are called without
    /// being inlined have one.
    routines: Vec<OnceLock<Box<Compiled>>>,
    compile_nanoseconds: AtomicU64,
}

pub struct Compiled {
    pub routine: Routine,
    /// The segments, by resume point and then by whether a whole warp runs.
    segments: Vec<[OnceLock<Result<Segment, CompileError>>; 2]>,
}

pub struct Segment {
    pub code: Code,
    pub requests: Vec<Request>,
}

impl Version {
    /// Makes a version, but compiles nothing yet.
    pub fn lazy(recipe: Recipe, known: Option<Known>, width: usize) -> Self {
        Self {
            routines: recipe.program.functions.iter().map(|_| OnceLock::new()).collect(),
            has_matrices: Fragments::are_needed_by(&recipe.program),
            compile_nanoseconds: AtomicU64::new(0),
            recipe,
            known,
            width,
        }
    }

    pub fn new(recipe: Recipe, known: Option<Known>, width: usize) -> Result<Self, RunError> {
        let version = Self::lazy(recipe, known, width);
        let compiled = version.compiled(KERNEL);
        let Routine { tier, shape, ref points, .. } = compiled.routine;
        let whole_warp = tier == Tier::General && shape.volume() >= WARP_SIZE as u64;
        // Other threads go on with the general code meanwhile, but would wait for a segment later.
        let eager = if version.known.is_some() && tier != Tier::General { points.len() } else { 1 };
        for point in 0..eager {
            version.segment(compiled, Start { point, whole_warp })?;
        }
        Ok(version)
    }

    /// Compiles a version that only serves speed. If the compiler fails on it, the launch does
    /// without.
    pub fn optional(recipe: &Recipe, known: Option<Known>, width: usize) -> Option<Self> {
        catch_unwind(AssertUnwindSafe(|| Self::new(recipe.clone(), known, width))).ok()?.ok()
    }

    fn setting(&self) -> Setting<'_> {
        let Recipe { ref program, shape, backend, has_alarm, ref hooks, ref source, .. } =
            self.recipe;
        let source = source.as_deref();
        let known = self.known.as_ref();
        Setting {
            program,
            shape,
            backend,
            hooks,
            source,
            known,
            width: self.recipe.first_width + self.width,
            has_distinct_buffers: self.recipe.has_distinct_buffers,
            has_alarm,
            probes: false,
            one_row: false,
        }
    }

    pub fn routine(&self) -> &Routine {
        &self.compiled(KERNEL).routine
    }

    pub fn runner<'a>(&'a self, launch: &'a Launch) -> Box<dyn BlockRunner + 'a> {
        match self.routine().tier {
            Tier::Fast { .. } => Box::new(run::PhaseRunner::new(self, launch)),
            Tier::General => Box::new(run::WarpScheduler::new(self, launch)),
        }
    }

    /// Returns the time that this version has spent compiling so far.
    pub fn compile_time(&self) -> Duration {
        Duration::from_nanos(self.compile_nanoseconds.load(Relaxed))
    }

    fn timed<T>(&self, compile: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = compile();
        self.compile_nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        result
    }

    pub fn compiled(&self, function: FunctionId) -> &Compiled {
        self.routines[function.0 as usize].get_or_init(|| {
            let routine = self.timed(|| Routine::new(self.setting(), function));
            Box::new(Compiled {
                segments: routine.points.iter().map(|_| Default::default()).collect(),
                routine,
            })
        })
    }

    pub fn segment<'a>(
        &self,
        compiled: &'a Compiled,
        start: Start,
    ) -> Result<&'a Segment, RunError> {
        let compile = || {
            let routine = &compiled.routine;
            let pass_log = compiled.routine.pass_log(self.setting());
            let Vectorised { function, requests } = vectorise(routine, start, pass_log);
            let code = routine.backend.compile(&function, routine.lanes, pass_log)?;
            Ok(Segment { code, requests })
        };
        let cell = &compiled.segments[start.point][usize::from(start.whole_warp)];
        let segment = cell.get_or_init(|| self.timed(compile));
        segment.as_ref().map_err(|error| RunError::Internal(error.to_string()))
    }
}
