//! Builds the report on a function's basic blocks and its region tree.

use ptx_parser::{FunctionId, LineIndex, Module};
use ptxrun_analysis::{BlockId, RegionTree};
use ptxrun_runtime::plain_name;

use crate::flow::FlowGraph;
use crate::lines::inline_chain;
use crate::model::{Block, Function, Lines, Loop, Region, SourceLines};

/// Describes one function. `index` finds lines in the module's text.
pub fn function(module: &Module, index: &LineIndex, id: FunctionId, flow: &FlowGraph) -> Function {
    let tree = RegionTree::new(&flow.cfg);
    let block = |id: BlockId| {
        let current = &flow.blocks[id];
        let line = |statement: Option<&usize>| {
            index.line(statement.map_or(flow.body.end, |&at| flow.span(at)))
        };
        Block {
            id,
            label: current.label.map(|label| flow.body[label].name.clone()),
            lines: Lines {
                first: line(current.instructions.first()),
                last: line(current.instructions.last()),
            },
            source: source_lines(module, flow, &current.instructions),
            predecessors: flow.cfg.predecessors(id).collect(),
            successors: flow.cfg.successors(id).collect(),
            region: tree.leaf(id),
        }
    };
    Function {
        name: module[id].name.clone(),
        plain_name: plain_name(&module[id].name),
        line: index.line(module[id].span),
        blocks: flow.cfg.blocks().map(block).collect(),
        regions: regions(flow, &tree),
        leaves: tree.leaves,
    }
}

/// Returns the source lines that these instructions span, in the file of the first. Inlined code
/// counts at the line of the function's own call.
fn source_lines(module: &Module, flow: &FlowGraph, instructions: &[usize]) -> Option<SourceLines> {
    let own = |&statement: &usize| {
        Some(inline_chain(flow.body, flow.location(statement)).last()?.position)
    };
    let mut positions = instructions.iter().filter_map(own);
    let first = positions.next()?;
    let in_same_file = positions.filter(|position| position.file == first.file);
    let lines = in_same_file
        .fold(Lines::at(first.line), |lines, position| lines.with(Lines::at(position.line)));
    Some(SourceLines { file: module.file_name(first.file)?, lines })
}

fn regions(flow: &FlowGraph, tree: &RegionTree) -> Vec<Region> {
    let all = tree.regions.iter().zip(tree.boundaries(&flow.cfg)).enumerate();
    all.map(|(id, (region, boundary))| Region {
        id,
        kind: region.kind.name(),
        parent: region.parent,
        children: region.children.clone(),
        predecessors: boundary.predecessors,
        successors: boundary.successors,
        entry: tree.entry(id),
        exit: boundary.exit,
        blocks: region.leaves.clone(),
        side_entries: boundary.side_entries,
        side_exits: boundary.side_exits,
        repeats: region.kind.loop_index().map(|index| {
            let headers = tree.loops.loops[index].headers.to_vec();
            Box::new(Loop { headers, back_edges: boundary.back_edges, exits: boundary.loop_exits })
        }),
    })
    .collect()
}
