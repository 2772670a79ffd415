//! The report, field for field as JSON has it. `docs/analyze.md` says what each field means.
//!
//! Fields and values may be added. Any other change needs a new [`VERSION`].

use std::ops::Range;

use ptxrun_analysis::{BlockId, Edge};
use serde::Serialize;

pub const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub file: String,
    pub kernels: Vec<Kernel>,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub plain_name: String,
    pub module: String,
    pub block: BlockShape,
    pub uses: Uses,
    /// The kernel comes first.
    pub functions: Vec<Function>,
    pub execution: Option<Execution>,
    /// Why there is no `execution`.
    pub missing: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
pub struct BlockShape {
    pub shape: [u32; 3],
    pub from: ShapeOrigin,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ShapeOrigin {
    Option,
    Comment,
    Reqntid,
    Maxntid,
    Default,
}

#[derive(Serialize)]
pub struct Uses {
    pub callees: Vec<Callee>,
    pub variables: Vec<Variable>,
    pub static_shared_bytes: Option<u32>,
    pub dynamic_shared: bool,
    pub local_bytes: Option<u32>,
}

#[derive(Serialize)]
pub struct Callee {
    pub name: String,
    pub plain_name: String,
    pub function: Option<usize>,
}

#[derive(Serialize)]
pub struct Variable {
    pub name: String,
    pub plain_name: String,
    pub space: String,
    pub bytes: u64,
    pub external: bool,
}

#[derive(Serialize)]
pub struct Function {
    pub name: String,
    pub plain_name: String,
    pub line: u32,
    pub blocks: Vec<Block>,
    pub leaves: Vec<BlockId>,
    pub regions: Vec<Region>,
}

#[derive(Serialize)]
pub struct Block {
    pub id: BlockId,
    pub label: Option<String>,
    pub lines: Lines,
    pub source: Option<SourceLines>,
    pub predecessors: Vec<BlockId>,
    pub successors: Vec<BlockId>,
    pub region: Option<usize>,
}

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

#[derive(Serialize)]
pub struct Region {
    pub id: usize,
    pub kind: &'static str,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub predecessors: Vec<usize>,
    pub successors: Vec<usize>,
    pub entry: BlockId,
    pub exit: Option<BlockId>,
    /// A part of [`Function::leaves`].
    pub blocks: Range<usize>,
    pub side_entries: Vec<Edge>,
    pub side_exits: Vec<Edge>,
    #[serde(rename = "loop")]
    pub repeats: Option<Box<Loop>>,
}

#[derive(Serialize)]
pub struct Loop {
    pub headers: Vec<BlockId>,
    pub back_edges: Vec<Edge>,
    pub exits: Vec<Edge>,
}

#[derive(Serialize)]
pub struct Execution {
    pub tier: &'static str,
    pub lanes: u32,
    pub branches: Vec<Branch>,
    pub accesses: Vec<Access>,
    pub phases: Vec<Phase>,
    pub crossings: Vec<Crossing>,
}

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

#[derive(Serialize)]
pub struct Position {
    pub function: usize,
    pub block: BlockId,
    pub line: u32,
    /// Innermost first.
    pub source: Vec<SourcePosition>,
}

#[derive(Serialize)]
pub struct SourcePosition {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

#[derive(Serialize)]
pub struct Branch {
    pub at: Instruction,
    pub divergent: bool,
    pub condition: Option<String>,
    pub cause: Option<Instruction>,
    pub meets_at: Option<BlockId>,
}

#[derive(Serialize)]
pub struct Access {
    pub at: Instruction,
    pub operation: &'static str,
    pub space: String,
    pub bytes: u32,
    pub pattern: &'static str,
    pub stride: Option<i64>,
    pub cause: Option<Instruction>,
}

#[derive(Serialize)]
pub struct Phase {
    pub function: usize,
    pub after: Option<Instruction>,
    pub code: String,
}

#[derive(Serialize)]
pub struct Crossing {
    pub barrier: Instruction,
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

    pub fn with(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}

impl Kernel {
    pub fn branches(&self) -> &[Branch] {
        self.execution.as_ref().map_or(&[], |execution| &execution.branches)
    }

    /// For each block of each function that ends in a branch, whether that diverges in some call.
    pub fn divergence(&self) -> Vec<Vec<Option<bool>>> {
        let mut all: Vec<_> =
            self.functions.iter().map(|function| vec![None; function.blocks.len()]).collect();
        for Branch { at: Instruction { position, .. }, divergent, .. } in self.branches() {
            *all[position.function][position.block].get_or_insert(false) |= divergent;
        }
        all
    }
}
