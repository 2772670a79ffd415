//! What a kernel's directives and the host say about its launches.

use parking_lot::MutexGuard;
use ptx_parser::{Prototype, Tuning};
use ptxrun_machine::launch::Dim3;

use crate::{Error, Kernel, Properties, Result};

/// The attributes that the host has set for a kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    dynamic_shared_bytes: Option<u32>,
    /// If set, whether the kernel may have all the device's shared memory or only the portable
    /// amount, whatever size was set.
    pub large_shared: Option<bool>,
    /// Whether the kernel may have clusters beyond the portable size.
    pub large_clusters: bool,
    /// The required cluster shape, by axis. All zeros require nothing.
    cluster: [u32; 3],
    /// This and the next field are hints, kept only to be reported.
    pub carveout: Option<u8>,
    pub cluster_policy: u8,
}

/// What a kernel's PTX says about its clusters.
pub(crate) struct ClusterDirectives {
    /// The shape that `.reqnctapercluster` requires.
    pub shape: Option<Dim3>,
    /// Whether the kernel has `.explicitcluster`, and so must be launched with a cluster shape.
    pub explicit: bool,
    /// The most blocks in a cluster, by `.maxclusterrank`.
    pub max_blocks: Option<u32>,
    /// Whether the kernel has `.blocksareclusters`, so that a launch counts its grid in clusters.
    pub count_as_blocks: bool,
}

impl ClusterDirectives {
    pub fn of(kernel: &Prototype) -> Self {
        let shape = |sizes: &[u32]| {
            Dim3::from_fn(|axis| sizes.get(usize::from(axis)).copied().unwrap_or(1))
        };
        Self {
            shape: kernel.tuning(Tuning::RequiredCluster).map(shape),
            explicit: kernel.tuning(Tuning::ExplicitCluster).is_some(),
            max_blocks: kernel
                .tuning(Tuning::MaxClusterRank)
                .and_then(|sizes| sizes.first().copied()),
            count_as_blocks: kernel.tuning(Tuning::BlocksAreClusters).is_some(),
        }
    }
}

impl Kernel {
    pub fn attributes(&self) -> MutexGuard<'_, Attributes> {
        self.attributes.lock()
    }

    /// Sets the most dynamic shared memory that a launch may ask for.
    pub fn allow_dynamic_shared(&self, bytes: u64) -> Result<()> {
        let fixed = self.static_shared_bytes()?;
        let limit = self.module.architecture().max_shared_bytes();
        if bytes.saturating_add(fixed.into()) > limit.into() {
            return Err(Error::InvalidValue(format!(
                "{fixed} bytes of static and {bytes} of dynamic shared memory exceed the device's {limit}"
            )));
        }
        self.attributes().dynamic_shared_bytes = Some(bytes as u32);
        Ok(())
    }

    /// Lets a launch ask for all the shared memory that the device has, and for its largest
    /// clusters.
    pub fn allow_all(&self) -> Result<()> {
        self.attributes().large_clusters = true;
        self.allow_dynamic_shared(self.max_dynamic_shared(Some(true))?.into())
    }

    /// Returns the most dynamic shared memory that a launch may ask for. `large` overrides
    /// [`Attributes::large_shared`].
    pub(crate) fn max_dynamic_shared(&self, large: Option<bool>) -> Result<u32> {
        let fixed = self.static_shared_bytes()?;
        let attributes = *self.attributes();
        Ok(match (large.or(attributes.large_shared), attributes.dynamic_shared_bytes) {
            (Some(true), _) => self.module.architecture().max_shared_bytes().saturating_sub(fixed),
            (None, Some(allowed)) => allowed,
            _ => Properties::DEFAULT_SHARED_BYTES.saturating_sub(fixed),
        })
    }

    pub fn needs_cluster(&self) -> bool {
        self.clusters.explicit
    }

    /// Returns the only cluster shape that the kernel accepts, if it has one.
    pub fn required_cluster(&self) -> Option<Dim3> {
        let [x, y, z] = self.attributes().cluster;
        self.clusters.shape.or((x | y | z != 0).then_some(Dim3::new(x, y, z)))
    }

    /// Sets one axis of the required cluster shape. Returns false if the kernel's own directive has
    /// fixed the shape.
    pub fn require_cluster(&self, axis: u8, blocks: u32) -> bool {
        self.attributes().cluster[usize::from(axis)] = blocks;
        self.clusters.shape.is_none()
    }
}
