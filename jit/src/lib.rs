//! Compiles kernels to vector code, in which CUDA threads are SIMD lanes.
//!
//! ```text
//! frontend ─► specialise ─► plan ─► vectorise ─► backend
//! ```
//!
//! Each step works on the SSA form of `ir`, which `optimise` tidies after it.
//!
//! A kernel is cut into segments wherever its threads can be suspended, and each segment is
//! taken from the `cache` or compiled, at the latest when it first runs. `run` drives them. Only
//! launches that have run for a while are specialised.
//!
//! The modules form layers, and none imports from a higher one. From the bottom up they are
//! `cache`, `abi`, `ir`, `expand`, `copy`, the passes, `report`, and `run` with `version`.
//!
//! Internal to ptxrun: this API changes without notice.

mod abi;
mod backend;
pub mod cache;
mod copy;
mod expand;
mod frontend;
mod ir;
mod optimise;
mod pass_log;
mod plan;
mod report;
mod run;
mod specialise;
mod stand_in;
mod vectorise;
mod version;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ptxrun_analysis::hooks::Hooks;
use ptxrun_machine::engine::BlockRunner;
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::program::Program;

use abi::{Fragments, Variables};
use cache::{Cache, Entry};
use run::Specialiser;
use version::{Recipe, Version};

pub use backend::{Backend, Isa, Target};
pub use pass_log::{PASSES, Source};
pub use report::*;
pub use run::Policy;
pub use stand_in::StandIn;
pub use version::Helpers;

/// A kernel for one block shape.
pub struct Kernel {
    /// The versions for launches whose buffers are distinct, and whose grid is wide.
    usual: Family,
    /// The others, by whether a buffer that is written shares its allocation with another, and then
    /// by whether the grid is too narrow for strips.
    others: [[OnceLock<Box<Family>>; 2]; 2],
}

/// The versions of a kernel that assume the same about its buffers and its grid.
struct Family {
    general: Arc<Version>,
    specialiser: Specialiser,
}

/// What a user can choose about the code.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Choices {
    pub backend: Backend,
    pub policy: Policy,
    /// Whether loops test the launch's alarm, by which a timeout or an interrupt stops them.
    pub has_alarm: bool,
    /// The index of the vector width to start with, among the autotuner's candidates. The likeliest
    /// is 0, and an index past the end means the last.
    pub width: usize,
}

/// What a device provides for compiling. None of it changes a result.
#[derive(Default)]
pub struct Support {
    /// The part of global memory in which the module's variables lie.
    pub arena: Range<u64>,
    pub cache: Option<Arc<Cache>>,
    pub helpers: Option<Arc<dyn Helpers>>,
    /// Hooks that the passes report to. The cache and the helpers are then left unused, so that the
    /// hooks hear of all the code, in the order in which it is needed.
    pub listeners: Option<(Hooks, Arc<dyn Source>)>,
}

impl Kernel {
    /// Makes a kernel, but compiles nothing yet.
    pub fn new(program: Arc<Program>, shape: Dim3, choices: Choices, support: Support) -> Self {
        let Choices { backend, policy, has_alarm, width } = choices;
        let Support { arena, cache, helpers, listeners } = support;
        let (hooks, source) = listeners.unzip();
        let (variables, key) = Variables::of(&program, arena);
        let cache = cache.filter(|_| hooks.is_none());
        let recipe = Recipe {
            has_matrices: Fragments::are_needed_by(&program),
            program,
            variables: Arc::new(variables),
            shape,
            backend,
            has_alarm,
            has_distinct_buffers: true,
            has_wide_grid: true,
            first_width: width,
            helpers: helpers.filter(|_| hooks.is_none()),
            hooks: hooks.unwrap_or_default(),
            source,
            entry: Entry::new(cache.as_ref(), || Some(key.and((shape, choices)))),
        };
        Self { usual: Family::new(recipe, policy), others: Default::default() }
    }

    /// Whether this process or an earlier one has compiled the kernel.
    pub fn is_compiled(&self) -> bool {
        self.usual.general.is_planned()
    }

    /// Plans the kernel, and begins to compile it for a launch. A runner waits for the segments that
    /// it needs.
    pub fn compile(&self, launch: &Launch) {
        let general = &self.family(launch).general;
        general.begin();
        // A timeout is not meant to count the time for compiling, and hooks are to hear of it even
        // from a launch that never runs.
        if general.recipe.has_alarm || !general.recipe.hooks.is_empty() {
            let _a_runner_reports_it = general.compile_likely_segments();
        }
    }

    /// Whether a block may wait for another. If not, no block ever yields, except to the others of
    /// its cluster.
    pub fn can_wait(&self) -> bool {
        self.usual.general.manifest().can_wait
    }

    /// Makes a runner for the blocks of a launch, which must have the shape that the kernel was
    /// made for.
    pub fn runner<'a>(&'a self, launch: &'a Launch) -> Box<dyn BlockRunner + 'a> {
        let Family { general, specialiser } = self.family(launch);
        assert_eq!(
            launch.block, general.recipe.shape,
            "generated code relies on the block's shape"
        );
        let stays_general = specialiser.policy == Policy::Never
            || self.can_wait()
            || launch.cluster_shape() != Dim3::ONE;
        general.begin();
        match stays_general {
            true => general.runner(launch),
            false => Box::new(run::Switch::new(general, specialiser, launch)),
        }
    }

    fn family(&self, launch: &Launch) -> &Family {
        let Family { general, specialiser } = &self.usual;
        let manifest = general.manifest();
        let overlaps = !manifest.buffers.are_distinct_in(launch, &general.recipe.variables.bases);
        let is_narrow =
            manifest.strips().is_some() && specialise::is_too_narrow(launch.grid, launch.block);
        if !overlaps && !is_narrow {
            return &self.usual;
        }
        self.others[usize::from(overlaps)][usize::from(is_narrow)].get_or_init(|| {
            let recipe = Recipe {
                has_distinct_buffers: !overlaps,
                has_wide_grid: !is_narrow,
                entry: general.recipe.entry.and(("family", overlaps, is_narrow)),
                ..general.recipe.clone()
            };
            Box::new(Family::new(recipe, specialiser.policy))
        })
    }
}

impl Family {
    fn new(recipe: Recipe, policy: Policy) -> Self {
        let general = Version::new(recipe, None, 0);
        Self { specialiser: Specialiser::new(policy, &general), general }
    }
}
