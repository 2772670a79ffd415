//! Compiles kernels to vector code, in which CUDA threads are SIMD lanes.
//!
//! ```text
//! frontend ─► specialise ─► plan ─► vectorise ─► backend
//! ```
//!
//! Each step works on the SSA form of `ir`, which `optimise` tidies after it.
//!
//! A kernel is cut into segments wherever its threads can be suspended, and each segment is
//! compiled when it first runs. `run` drives them. Only launches that have run for a while are
//! specialised.
//!
//! The modules form layers, and none imports from a higher one. From the bottom up they are `abi`,
//! `ir`, `expand`, `copy`, the passes, `report`, and `run` with `version`.
//!
//! Internal to ptxrun: this API changes without notice.

mod abi;
mod backend;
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
mod vectorise;
mod version;

use std::sync::{Arc, OnceLock};

use ptxrun_analysis::hooks::Hooks;
use ptxrun_machine::engine::{BlockRunner, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::program::Program;

use plan::WARP_LANES;
use run::Specialiser;
use version::{Recipe, Version};

pub use backend::{Backend, Isa, Target};
pub use pass_log::{PASSES, Source};
pub use report::*;
pub use run::Policy;

/// A kernel for one block shape.
pub struct Kernel {
    distinct: Family,
    /// The versions for launches in which a buffer that is written shares its allocation with
    /// another.
    overlapping: OnceLock<Box<Family>>,
}

/// The versions of a kernel that assume the same about its buffers.
struct Family {
    general: Version,
    specialiser: Specialiser,
}

/// What a user can choose about the code.
#[derive(Clone, Copy, Debug)]
pub struct Choices {
    pub backend: Backend,
    pub policy: Policy,
    /// Whether loops test the launch's alarm, by which a timeout or an interrupt stops them.
    pub has_alarm: bool,
    /// The index of the vector width to start with, among the autotuner's candidates. The likeliest
    /// is 0, and an index past the end means the last.
    pub width: usize,
}

impl Kernel {
    pub fn new(program: Arc<Program>, shape: Dim3, choices: Choices) -> Result<Self, RunError> {
        Self::compile(program, shape, choices, Hooks::default(), None)
    }

    /// Makes a kernel whose passes report to hooks. A segment is reported when it is compiled, on
    /// the thread that first runs it.
    pub fn with_hooks(
        program: Arc<Program>,
        shape: Dim3,
        choices: Choices,
        hooks: Hooks,
        source: Arc<dyn Source>,
    ) -> Result<Self, RunError> {
        // What the hooks are told must not depend on timing.
        let policy = if choices.policy == Policy::WhenHot { Policy::Never } else { choices.policy };
        Self::compile(program, shape, Choices { policy, ..choices }, hooks, Some(source))
    }

    fn compile(
        program: Arc<Program>,
        shape: Dim3,
        Choices { backend, policy, has_alarm, width }: Choices,
        hooks: Hooks,
        source: Option<Arc<dyn Source>>,
    ) -> Result<Self, RunError> {
        let recipe = Recipe {
            program,
            shape,
            backend,
            has_alarm,
            has_distinct_buffers: true,
            first_width: width,
            hooks,
            source,
        };
        Ok(Self {
            distinct: Family::new(Version::new(recipe, None, 0)?, policy),
            overlapping: OnceLock::new(),
        })
    }

    /// Whether a block may wait for another. If not, no block ever yields, except to the others of
    /// its cluster.
    pub fn can_wait(&self) -> bool {
        self.distinct.general.routine().can_wait
    }

    /// Makes a runner for the blocks of a launch, which must have the shape that the kernel was
    /// made for.
    pub fn runner<'a>(&'a self, launch: &'a Launch) -> Box<dyn BlockRunner + 'a> {
        let Family { general, specialiser } = &self.distinct;
        assert_eq!(
            launch.block, general.recipe.shape,
            "generated code relies on the block's shape"
        );
        let stays_general = specialiser.policy == Policy::Never
            || self.can_wait()
            || launch.cluster_shape() != Dim3::ONE;
        let routine = general.routine();
        let family = if (stays_general && routine.lanes == WARP_LANES)
            || routine.buffers.are_distinct_in(launch)
        {
            &self.distinct
        } else {
            self.overlapping.get_or_init(|| {
                let recipe = Recipe { has_distinct_buffers: false, ..general.recipe.clone() };
                Box::new(Family::new(Version::lazy(recipe, None, 0), specialiser.policy))
            })
        };
        match stays_general {
            true => family.general.runner(launch),
            false => Box::new(run::Switch::new(&family.general, &family.specialiser, launch)),
        }
    }
}

impl Family {
    fn new(general: Version, policy: Policy) -> Self {
        Self { general, specialiser: Specialiser::new(policy) }
    }
}
