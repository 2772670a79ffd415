//! Maps decoded instructions to the PTX instructions, lines and regions that a profile reports.
//!
//! The emulator runs decoded instructions, and a PTX instruction may decode to several or to none.
//! Users count PTX instructions, which are called *rows* here.

use std::collections::BTreeMap;
use std::sync::Arc;

use ptxrun_machine::program::{self, Callee, FunctionId, Operation, Site};
use ptxrun_observe::{FunctionListing, Listing, Position};

use crate::flops;
use crate::model::{Counts, Function, Instruction, Kernel, Line, Policy, Region};
use ptxrun_observe::is_library;

/// One PTX instruction.
pub struct Row {
    statement: u32,
    /// A decoded instruction that runs exactly when this one does.
    pub site: Site,
    /// Whether lanes may diverge at it.
    pub is_branch: bool,
    /// The floating-point operations of each lane.
    pub flops: u64,
}

/// A kernel's rows, over all its functions.
pub struct Code {
    pub listing: Arc<Listing>,
    pub rows: Vec<Row>,
    /// For each decoded instruction, and then for the end, how many rows have their site before it.
    pub rows_before: Vec<u32>,
    /// For each decoded instruction, the row that it is a part of, or else a neighbour.
    pub row_of: Vec<u32>,
}

/// Whether an instruction can send the active lanes different ways.
fn can_diverge(instruction: &program::Instruction) -> bool {
    match instruction.operation {
        Operation::BranchTable { .. } | Operation::Call { callee: Callee::Indirect { .. }, .. } => {
            true
        }
        Operation::Branch { .. } | Operation::Call { .. } | Operation::Return | Operation::Exit => {
            instruction.guard.is_some()
        }
        _ => false,
    }
}

impl Code {
    pub fn new(listing: Arc<Listing>) -> Self {
        let mut rows = Vec::new();
        let mut row_of = Vec::new();
        for ((function, code), decoded) in
            (0..).map(FunctionId).zip(&listing.functions).zip(&listing.program.functions)
        {
            let body = &decoded.body;
            let first_row = rows.len();
            rows.extend(listing.ptx_instructions(function).map(|(statement, site, parts)| {
                Row {
                    statement,
                    site,
                    is_branch: parts.iter().any(can_diverge),
                    flops: listing
                        .module
                        .instruction(code.id, statement)
                        .map_or(0, |it| flops::per_lane(&it.mnemonic)),
                }
            }));
            let own = &rows[first_row..];
            row_of.extend(body.iter().map(|it| {
                (first_row
                    + own.partition_point(|row| row.statement <= it.origin).saturating_sub(1))
                    as u32
            }));
        }
        let rows_before = (0..=listing.length)
            .map(|index| rows.partition_point(|row| listing.index(row.site) < index) as u32)
            .collect();
        Self { listing, rows, rows_before, row_of }
    }

    /// Describes the kernel's instructions, lines and regions, with all counts at zero.
    pub fn describe(&self, reconvergence: Policy) -> Kernel {
        let listing = &*self.listing;
        let module = &*self.listing.module;
        let name = &module.module.source().name;
        let place = |position: Option<&Position>, row: &Row| match position {
            Some(&position) => (module.file(position), position.line),
            None => (&**name, module.ptx_line(listing.function(row.site).id, row.statement)),
        };
        let positions: Vec<_> = self
            .rows
            .iter()
            .map(|row| module.positions(listing.function(row.site).id, row.statement))
            .collect();
        let places: Vec<_> = self
            .rows
            .iter()
            .zip(&positions)
            .map(|(row, chain)| {
                place(chain.iter().find(|&&it| !is_library(module.file(it))).or(chain.first()), row)
            })
            .collect();
        let mut numbers: BTreeMap<_, _> = places.iter().map(|&place| (place, 0)).collect();
        numbers.values_mut().enumerate().for_each(|(index, number)| *number = index);
        let mut lines: Vec<_> = numbers
            .keys()
            .map(|&(file, line)| Line {
                file: file.into(),
                line,
                text: None,
                counts: Counts::default(),
            })
            .collect();

        let mut functions = self.functions();
        let mut instructions = Vec::new();
        for ((row, chain), innermost) in self.rows.iter().zip(&positions).zip(&places) {
            let code = listing.function(row.site);
            let function = row.site.function.0 as usize;
            let line = numbers[innermost];
            let text = module.ptx_text(code.id, row.statement);
            let region = code.tree.leaf(code.block_of(row.site.pc));
            if chain.is_empty() {
                let known = lines[line].text.take().map_or(String::new(), |known| known + " ");
                lines[line].text = Some(known + &text);
            }
            // Inlined code counts at the line of the function's own call.
            let (file, own_line) = place(chain.last(), row);
            for index in std::iter::successors(region, |&index| code.tree.regions[index].parent) {
                let region = &mut functions[function].regions[index];
                if region.file.is_empty() {
                    region.file = file.into();
                    region.first_line = own_line;
                }
                if region.file == file {
                    region.first_line = region.first_line.min(own_line);
                    region.last_line = region.last_line.max(own_line);
                }
            }
            let ptx_line = module.ptx_line(code.id, row.statement);
            instructions.push(Instruction {
                text,
                ptx_line,
                line,
                function,
                region,
                counts: Counts::default(),
            });
        }
        Kernel {
            name: functions[0].name.clone(),
            plain_name: functions[0].plain_name.clone(),
            module: name.clone(),
            reconvergence,
            launches: 0,
            grid: [0; 3],
            block: [0; 3],
            occupancy: 0.0,
            counts: Counts::default(),
            lines,
            functions,
            instructions,
            timeline: None,
        }
    }

    /// Describes each function's region tree, as yet without lines.
    fn functions(&self) -> Vec<Function> {
        let describe = |(code, decoded): (&FunctionListing, &program::Function)| {
            let region = |(index, region): (usize, &ptxrun_analysis::Region)| {
                let successors = code
                    .cfg
                    .successors(code.tree.entry(index))
                    .filter(|_| region.children.is_empty());
                Region {
                    kind: region.kind.name().into(),
                    parent: region.parent,
                    successors: successors.filter_map(|block| code.tree.leaf(block)).collect(),
                    file: String::new(),
                    first_line: 0,
                    last_line: 0,
                    counts: Counts::default(),
                }
            };
            Function {
                name: decoded.name.clone(),
                plain_name: code.name.clone(),
                regions: code.tree.regions.iter().enumerate().map(region).collect(),
            }
        };
        self.listing.functions.iter().zip(&self.listing.program.functions).map(describe).collect()
    }
}
