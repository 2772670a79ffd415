//! The launches that a kernel accepts, and how many of their blocks the device holds at once.

use ptxrun_machine::launch::Dim3;
use ptxrun_machine::space::MAX_CLUSTER_BLOCKS;

use super::registers::ALWAYS_FITTING_THREADS;
use crate::properties::check_shape;
use crate::{Error, Kernel, Properties, Result, plain_name};

/// The largest cluster that a kernel may have without asking for more.
const PORTABLE_CLUSTER_BLOCKS: u32 = 8;

/// The execution configuration of a launch: what stands between `<<<` and `>>>`, and its
/// attributes.
#[derive(Clone, Copy, Debug)]
pub struct Configuration {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared_bytes: u64,
    /// Whether every block is resident at once, so that the grid can synchronise.
    pub cooperative: bool,
    /// Whether a GPU may start the kernel before the one before it has ended. ptxrun never does.
    pub is_dependent: bool,
    /// The shape of a cluster, in blocks. The default is what the kernel requires.
    pub cluster: Option<Dim3>,
    /// This and the next field override the kernel's [`Attributes`](super::Attributes).
    pub large_clusters: Option<bool>,
    pub large_shared: Option<bool>,
}

impl Configuration {
    pub fn new(grid: Dim3, block: Dim3, dynamic_shared_bytes: u64) -> Self {
        Self {
            grid,
            block,
            dynamic_shared_bytes,
            cooperative: false,
            is_dependent: false,
            cluster: None,
            large_clusters: None,
            large_shared: None,
        }
    }
}

/// A configuration that the kernel accepts, completed by the kernel's own directives.
#[derive(Clone, Copy, Debug)]
pub struct Admission {
    pub grid: Dim3,
    pub block: Dim3,
    pub cluster: Option<Dim3>,
    /// The number of blocks that the device holds at once. Registers are sure to count only in a
    /// cooperative launch.
    pub resident_blocks: u64,
}

impl Kernel {
    /// Returns how many blocks of this size a multiprocessor holds at once, or 0 if none can be
    /// launched.
    pub fn occupancy(&self, threads: u32, dynamic_shared_bytes: u64) -> Result<u32> {
        let blocks =
            self.occupancy_within(threads, dynamic_shared_bytes, self.max_dynamic_shared(None)?)?;
        Ok(if blocks == 0 { 0 } else { blocks.min(self.occupancy_by_registers(threads)) })
    }

    fn max_declared_threads(&self) -> u32 {
        self.thread_bound().unwrap_or(Properties::MAX_BLOCK_THREADS)
    }

    /// Returns the occupancy with this limit on dynamic shared memory, if registers were plenty.
    fn occupancy_within(&self, threads: u32, dynamic_shared_bytes: u64, limit: u32) -> Result<u32> {
        if !(1..=self.max_declared_threads()).contains(&threads)
            || dynamic_shared_bytes > limit.into()
        {
            return Ok(0);
        }
        let shared_bytes = u64::from(self.static_shared_bytes()?) + dynamic_shared_bytes;
        Ok(self.module.architecture().occupancy(threads, shared_bytes))
    }

    /// Returns the most blocks that a cluster of this launch may have.
    pub fn max_cluster_blocks(&self, configuration: &Configuration) -> u32 {
        if !self.module.architecture().has_clusters() && !self.module.placement.is_restored {
            return 1;
        }
        let large = configuration.large_clusters.unwrap_or(self.attributes().large_clusters);
        let limit = if large { MAX_CLUSTER_BLOCKS } else { PORTABLE_CLUSTER_BLOCKS };
        self.clusters.max_blocks.map_or(limit, |own| own.min(limit))
    }

    /// Returns how many clusters of this launch the device holds at once, if it has any.
    pub fn resident_clusters(&self, configuration: &Configuration) -> Result<Option<u64>> {
        let admission = self.validate(&Configuration { cooperative: false, ..*configuration })?;
        let each = self.occupancy_by_registers(admission.block.volume() as u32);
        let by_registers =
            u64::from(each) * u64::from(self.module.placement.properties.multiprocessors);
        Ok(admission
            .cluster
            .map(|cluster| admission.resident_blocks.min(by_registers) / cluster.volume()))
    }

    /// Checks a launch as CUDA does.
    pub fn validate(&self, configuration: &Configuration) -> Result<Admission> {
        let Configuration { mut grid, mut block, dynamic_shared_bytes, .. } = *configuration;
        let cluster = self.choose_cluster(configuration)?;
        let shape = cluster.unwrap_or(Dim3::ONE);
        if self.clusters.count_as_blocks {
            grid = Dim3::from_fn(|axis| grid.axis(axis).saturating_mul(shape.axis(axis)));
            block = self.required_block().filter(|_| block == Dim3::ONE).unwrap_or(block);
        }
        check_shape("grid", grid, Properties::MAX_GRID)?;
        Properties::check_block(block)?;
        if (0..3).any(|axis| !grid.axis(axis).is_multiple_of(shape.axis(axis))) {
            return Err(Error::InvalidCluster(format!(
                "grid {grid} is not made of whole clusters {shape}"
            )));
        }
        let threads = block.volume() as u32;
        let refuse = |reason: String| Err(Error::InvalidValue(self.sentence(&reason)));
        if let Some(required) = self.required_block().filter(|&required| required != block) {
            return refuse(format!("requires block {required}, not {block}"));
        }
        let declared = self.max_declared_threads();
        if threads > declared {
            return refuse(format!("allows {declared} threads in a block, not {threads}"));
        }
        let limit = self.max_dynamic_shared(configuration.large_shared)?;
        let mut each = self.occupancy_within(threads, dynamic_shared_bytes, limit)?;
        if each == 0 {
            let fixed = self.static_shared_bytes()?;
            return refuse(format!(
                "has {fixed} bytes of static shared memory and room for {limit} more, not {dynamic_shared_bytes}"
            ));
        }
        // The count may cost the unpacking of a cubin, so only a launch that it could refuse asks
        // for it.
        if threads > ALWAYS_FITTING_THREADS || configuration.cooperative {
            each = each.min(self.occupancy_by_registers(threads));
        }
        if each == 0 {
            return Err(Error::TooManyRegisters(self.sentence(&format!(
                "takes {} registers for each thread, so a block can have {} threads, not {threads}",
                self.registers(),
                self.max_threads()
            ))));
        }
        let resident_blocks =
            u64::from(each) * u64::from(self.module.placement.properties.multiprocessors);
        if configuration.cooperative && grid.volume() > resident_blocks {
            return Err(Error::CooperativeLaunchTooLarge(format!(
                "a cooperative launch can have {resident_blocks} blocks of this size, not {}",
                grid.volume()
            )));
        }
        Ok(Admission { grid, block, cluster, resident_blocks })
    }

    fn choose_cluster(&self, configuration: &Configuration) -> Result<Option<Dim3>> {
        let refuse = |reason: String| Err(Error::InvalidCluster(self.sentence(&reason)));
        let required = self.required_cluster();
        let limit = self.max_cluster_blocks(configuration);
        match (configuration.cluster.or(required), required) {
            (None, _) if self.clusters.explicit => {
                refuse("must be launched with a cluster shape".into())
            }
            (Some(given), Some(required)) if given != required => {
                refuse(format!("requires cluster {required}, not {given}"))
            }
            (Some(shape), _) if !(1..=limit.into()).contains(&shape.volume()) => {
                let device = self.module.architecture();
                refuse(match device.has_clusters() {
                    true => format!("allows 1 to {limit} blocks in a cluster, not {shape}"),
                    false => {
                        format!(
                            "cannot have cluster {shape} on an {device}: clusters need sm_90 or later"
                        )
                    }
                })
            }
            (shape, _) => Ok(shape),
        }
    }

    /// Makes a sentence with the kernel as its subject.
    pub(crate) fn sentence(&self, predicate: &str) -> String {
        format!("kernel {} {predicate}", plain_name(self.name()))
    }
}
