//! The profile's data, in the form that its JSON has. `docs/profile.md` defines each field.

use std::fmt;
use std::ops::AddAssign;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub version: u32,
    /// One entry for each pair of a kernel and a reconvergence policy.
    pub kernels: Vec<Kernel>,
    /// The kernels of an earlier run, to compare with.
    #[serde(skip)]
    pub baseline: Vec<Kernel>,
}

/// Where diverged lanes of a warp meet again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    PostDominator,
    ThreadFrontier,
    None,
}

/// The sum of a kernel's launches under one policy.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub plain_name: String,
    pub module: String,
    pub reconvergence: Policy,
    pub launches: u64,
    /// The grid of the first launch.
    pub grid: [u32; 3],
    /// The thread block shape of the first launch.
    pub block: [u32; 3],
    /// The share of a multiprocessor's warps that the first launch's blocks can fill.
    #[serde(default)]
    pub occupancy: f64,
    pub counts: Counts,
    pub lines: Vec<Line>,
    pub functions: Vec<Function>,
    pub instructions: Vec<Instruction>,
    pub timeline: Option<Timeline>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub instructions: u64,
    pub active_lanes: u64,
    pub branches: u64,
    pub divergent_branches: u64,
    pub idle_lanes: u64,
    pub global_requests: u64,
    pub sectors: u64,
    pub shared_requests: u64,
    pub bank_conflicts: u64,
    pub excess_sectors: u64,
    pub shared_bytes: u64,
    pub flops: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: u32,
    pub text: Option<String>,
    pub counts: Counts,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub plain_name: String,
    /// The region tree, in which each region comes before those within it.
    pub regions: Vec<Region>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub kind: String,
    pub parent: Option<usize>,
    /// For a basic block, the indices of the basic blocks that it leads to.
    pub successors: Vec<usize>,
    pub file: String,
    pub first_line: u32,
    pub last_line: u32,
    pub counts: Counts,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Instruction {
    pub text: String,
    pub ptx_line: u32,
    /// An index into the kernel's lines.
    pub line: usize,
    pub function: usize,
    /// The index of its basic block among its function's regions, unless it is unreachable.
    pub region: Option<usize>,
    pub counts: Counts,
}

/// What one warp ran in the first launch.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub block: [u32; 3],
    pub warp: usize,
    /// The straight runs of instructions, each as its first one's index, their number, and the mask
    /// of the active lanes.
    pub runs: Vec<[u32; 3]>,
    pub is_cut_short: bool,
}

impl Profile {
    pub fn from_json(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a profile is plain data") + "\n"
    }
}

impl Policy {
    pub const ALL: [Self; 3] = [Self::PostDominator, Self::ThreadFrontier, Self::None];
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["post-dominator", "thread-frontier", "none"][*self as usize])
    }
}

impl FromStr for Policy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|it| it.to_string() == text)
            .ok_or("expected post-dominator, thread-frontier or none")
    }
}

/// The fields of [`Counts`] in order, which is shorter to send.
pub type Packed = [u64; 12];

impl From<Counts> for Packed {
    fn from(it: Counts) -> Self {
        [
            it.instructions,
            it.active_lanes,
            it.branches,
            it.divergent_branches,
            it.idle_lanes,
            it.global_requests,
            it.sectors,
            it.shared_requests,
            it.bank_conflicts,
            it.excess_sectors,
            it.shared_bytes,
            it.flops,
        ]
    }
}

impl<T: Into<Packed>> AddAssign<T> for Counts {
    fn add_assign(&mut self, other: T) {
        let fields = [
            &mut self.instructions,
            &mut self.active_lanes,
            &mut self.branches,
            &mut self.divergent_branches,
            &mut self.idle_lanes,
            &mut self.global_requests,
            &mut self.sectors,
            &mut self.shared_requests,
            &mut self.bank_conflicts,
            &mut self.excess_sectors,
            &mut self.shared_bytes,
            &mut self.flops,
        ];
        fields.into_iter().zip(other.into()).for_each(|(field, more)| *field += more);
    }
}
