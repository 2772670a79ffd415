//! Works out the points of the source that a module has code for, and how each is counted.
//!
//! A line has an *instance* for each place that it is inlined at, and for each function made of its
//! template. An instance counts as often as its busiest instruction runs, and a line is the sum of its
//! instances.

use ptx_parser::{FunctionId, Opcode};
use ptxrun_observe::{ModuleListing, Parsed, Position, is_library};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// Something in the user's source that has a count.
#[derive(Clone, Serialize, Deserialize)]
pub struct Point {
    pub(crate) file: String,
    pub(crate) line: u32,
    pub(crate) kind: Kind,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Kind {
    Line,
    /// One way out of a conditional branch, which is numbered among those of its line.
    Branch {
        number: u32,
        is_taken: bool,
    },
    /// A function, by its mangled name.
    Function(String),
}

/// One instance of a point.
pub struct Probe {
    pub point: Point,
    pub function: FunctionId,
    /// The statements that tell its count.
    pub statements: Vec<u32>,
}

pub fn probes<M: Parsed>(module: &ModuleListing<M>) -> Vec<Probe> {
    module.bodies().flat_map(|function| of_function(module, function)).collect()
}

/// What has been seen of one instance of a line.
struct Instance {
    /// The index of its probe.
    probe: usize,
    /// Whether it has an instruction that is not inlined from another function.
    has_own: bool,
    branches: u32,
}

fn of_function<M: Parsed>(module: &ModuleListing<M>, function: FunctionId) -> Vec<Probe> {
    let mut probes = Vec::new();
    let mut lines = FxHashMap::<Vec<Position>, Instance>::default();
    let mut calls = FxHashSet::default();
    for statement in module.instructions(function) {
        let chain = module.positions(function, statement);
        let is_branch = module
            .instruction(function, statement)
            .is_some_and(|it| it.mnemonic.opcode() == Opcode::Bra && it.guard.is_some());
        let levels = chain.iter().zip(module.symbols(function, statement)).enumerate();
        for (depth, (&position, name)) in
            levels.filter(|(_, (it, _))| !is_library(module.file(**it)))
        {
            let mut add = |kind| {
                let point = Point { file: module.file(position).into(), line: position.line, kind };
                probes.push(Probe { point, function, statements: vec![statement] });
                probes.len() - 1
            };
            if calls.insert((chain[depth + 1..].to_vec(), name.clone())) {
                add(Kind::Function(name));
            }
            let instance = lines.entry(chain[depth..].to_vec()).or_insert_with(|| Instance {
                probe: add(Kind::Line),
                has_own: false,
                branches: 0,
            });
            // A loop in an inlined callee says nothing of the call, whose first instruction counts
            // only if the line has none of its own.
            if depth > 0 {
                continue;
            }
            if is_branch {
                for is_taken in [false, true] {
                    add(Kind::Branch { number: instance.branches, is_taken });
                }
                instance.branches += 1;
            }
            let statements = &mut probes[instance.probe].statements;
            if !std::mem::replace(&mut instance.has_own, true) {
                statements.clear();
            }
            statements.push(statement);
        }
    }
    probes
}
