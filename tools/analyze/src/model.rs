//! The report, field for field as JSON has it. `docs/analyze.md` defines each field for users.
//!
//! Fields and values may be added. Any other change needs a new [`VERSION`].

use std::ops::Range;

use ptxrun_analysis::{BlockId, Edge};
use serde::Serialize;

/// The version of the JSON format.
pub const VERSION: u32 = 1;

/// The report on the chosen kernels of one file.
#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub file: String,
    pub kernels: Vec<Kernel>,
}

/// The report on one kernel.
#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub plain_name: String,
    pub module: String,
    pub block: BlockShape,
    pub uses: Uses,
    /// The kernel, and then the functions that it can call. Other fields refer to these by index.
    pub functions: Vec<Function>,
    pub execution: Option<Execution>,
    /// The reason why there is no `execution`. Exactly one of the two is set.
    pub missing: Option<String>,
}

/// The thread block shape for which a kernel was analysed.
#[derive(Clone, Copy, Serialize)]
pub struct BlockShape {
    pub shape: [u32; 3],
    pub from: ShapeOrigin,
}

/// Where a [`BlockShape`] came from: `--block`, the file's comment, a directive of the kernel, or
/// none of them.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ShapeOrigin {
    Option,
    Comment,
    Reqntid,
    Maxntid,
    Default,
}

/// The functions and memory that a kernel uses. The sizes are `None` if it cannot be decoded.
#[derive(Serialize)]
pub struct Uses {
    pub callees: Vec<Callee>,
    pub variables: Vec<Variable>,
    pub static_shared_bytes: Option<u32>,
    pub dynamic_shared: bool,
    /// The size of one thread's stack.
    pub local_bytes: Option<u32>,
}

#[derive(Serialize)]
pub struct Callee {
    pub name: String,
    pub plain_name: String,
    /// The index in [`Kernel::functions`], or `None` for a function without a body.
    pub function: Option<usize>,
}

/// A variable in memory.
#[derive(Serialize)]
pub struct Variable {
    pub name: String,
    pub plain_name: String,
    pub space: String,
    pub bytes: u64,
    pub external: bool,
}

/// A function's basic blocks and its region tree.
#[derive(Serialize)]
pub struct Function {
    pub name: String,
    pub plain_name: String,
    pub line: u32,
    pub blocks: Vec<Block>,
    /// The reachable basic blocks, in the order of the region tree.
    pub leaves: Vec<BlockId>,
    /// The regions in preorder, so region 0 is the root.
    pub regions: Vec<Region>,
}

/// A basic block.
#[derive(Serialize)]
pub struct Block {
    pub id: BlockId,
    pub label: Option<String>,
    /// The block's lines in the PTX.
    pub lines: Lines,
    pub source: Option<SourceLines>,
    pub predecessors: Vec<BlockId>,
    pub successors: Vec<BlockId>,
    /// The block's leaf in the region tree, or `None` if it is unreachable.
    pub region: Option<usize>,
}

/// A range of lines, which includes `last`.
#[derive(Clone, Copy, Serialize)]
pub struct Lines {
    pub first: u32,
    pub last: u32,
}

#[derive(Clone, Serialize)]
pub struct SourceLines {
    pub file: String,
    #[serde(flatten)]
    pub lines: Lines,
}

/// A node of the region tree, such as a sequence, an if-then-else or a loop. A leaf is one basic
/// block.
#[derive(Serialize)]
pub struct Region {
    pub id: usize,
    pub kind: &'static str,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub predecessors: Vec<usize>,
    pub successors: Vec<usize>,
    pub entry: BlockId,
    /// The basic block at which control goes on after the region.
    pub exit: Option<BlockId>,
    /// The region's basic blocks, as a range of [`Function::leaves`].
    pub blocks: Range<usize>,
    /// The edges that enter at a basic block other than `entry`.
    pub side_entries: Vec<Edge>,
    /// The edges that leave for a basic block other than `exit`.
    pub side_exits: Vec<Edge>,
    /// The loop's headers and edges, if the region is a loop.
    #[serde(rename = "loop")]
    pub repeats: Option<Box<Loop>>,
}

#[derive(Serialize)]
pub struct Loop {
    pub headers: Vec<BlockId>,
    pub back_edges: Vec<Edge>,
    pub exits: Vec<Edge>,
}

/// How the JIT would run a kernel.
#[derive(Serialize)]
pub struct Execution {
    pub backend: &'static str,
    pub tier: &'static str,
    /// The number of threads in a vector.
    pub lanes: u32,
    pub branches: Vec<Branch>,
    pub accesses: Vec<Access>,
    pub phases: Vec<Phase>,
    pub crossings: Vec<Crossing>,
}

/// A PTX instruction, in one of the places where the JIT has inlined it.
#[derive(Serialize)]
pub struct Instruction {
    #[serde(flatten)]
    pub position: Position,
    pub text: String,
    /// The register that it writes.
    pub result: Option<String>,
    /// The calls that the JIT inlined around it, innermost first.
    pub calls: Vec<Position>,
}

/// A place in the PTX and in the source.
#[derive(Serialize)]
pub struct Position {
    pub function: usize,
    pub block: BlockId,
    pub line: u32,
    /// The source position, and then each call at which the compiler inlined it.
    pub source: Vec<SourcePosition>,
}

#[derive(Serialize)]
pub struct SourcePosition {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

/// A conditional branch or a switch.
#[derive(Serialize)]
pub struct Branch {
    pub at: Instruction,
    pub divergent: bool,
    /// The register that chooses the target.
    pub condition: Option<String>,
    /// The instruction whose result first differs between lanes.
    pub cause: Option<Instruction>,
    /// The basic block, in the same function, at which divergent lanes meet again.
    pub meets_at: Option<BlockId>,
}

/// A load, store or atomic, with the pattern of its lanes' addresses.
#[derive(Serialize)]
pub struct Access {
    pub at: Instruction,
    pub operation: &'static str,
    pub space: String,
    pub bytes: u32,
    pub pattern: &'static str,
    pub stride: Option<i64>,
    /// The instruction whose result scatters the lanes' addresses.
    pub cause: Option<Instruction>,
}

/// The code from the start of a function, or from a barrier or call, up to the next ones.
#[derive(Serialize)]
pub struct Phase {
    pub function: usize,
    /// The instruction after which the phase starts, or `None` at the start of its function.
    pub after: Option<Instruction>,
    /// The generated loop nest, in a notation like C, which may change.
    pub code: String,
}

/// A value that lives across a barrier, and how the JIT keeps it.
#[derive(Serialize)]
pub struct Crossing {
    pub barrier: Instruction,
    /// The instruction that computes the value, or `None` if the JIT has made it.
    pub value: Option<Instruction>,
    pub kept: &'static str,
}

impl Region {
    pub fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }
}

impl Lines {
    pub fn at(line: u32) -> Self {
        Self { first: line, last: line }
    }

    /// Returns the smallest range that covers both.
    pub fn with(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}

impl Kernel {
    pub fn branches(&self) -> &[Branch] {
        self.execution.as_ref().map_or(&[], |execution| &execution.branches)
    }

    /// Returns, for each basic block of each function, whether its branch diverges in any call. It
    /// is `None` for a block on whose branch the JIT has no report.
    pub fn divergence(&self) -> Vec<Vec<Option<bool>>> {
        let mut all: Vec<_> =
            self.functions.iter().map(|function| vec![None; function.blocks.len()]).collect();
        for Branch { at: Instruction { position, .. }, divergent, .. } in self.branches() {
            *all[position.function][position.block].get_or_insert(false) |= divergent;
        }
        all
    }
}
