//! Chooses how many threads a vector holds.

use ptxrun_analysis::{BlockId, LoopForest};
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::Service;
use ptxrun_machine::space::Space;
use smallvec::SmallVec;

use super::shapes::{Flow, Group, Shapes};
use super::tier::WARP_LANES;
use crate::backend::Backend;
use crate::ir::{Function, HostCall, Lanewise, Op, Terminator, ThreadOp, Ty, Value};
use crate::vectorise::Addresses;

pub type Widths = SmallVec<[u32; 4]>;

const MAX_VECTOR_INSTRUCTIONS: u32 = 4000;

/// A shorter row is not worth an access of its own.
const MIN_ROW_LANES: u32 = 4;

/// A loop with no more vector operations than this for each gather runs faster thread by thread.
const MAX_OPERATIONS_PER_GATHER: usize = 8;

const CACHE_LINE_BYTES: u64 = 64;

/// Returns the widest vector whose threads all have the same `y` and `z`.
fn whole_row(shape: Dim3) -> u32 {
    let threads = shape.volume() as u32;
    if shape.x == threads { threads.next_power_of_two() } else { 1 << shape.x.trailing_zeros() }
}

/// Returns how many lanes of a vector make one access together: a row, or else the whole vector.
pub fn row_lanes(shape: Dim3, lanes: u32, backend: Backend) -> u32 {
    let row = whole_row(shape);
    if backend.has_partial_accesses() && (MIN_ROW_LANES..lanes).contains(&row) {
        row
    } else {
        lanes
    }
}

/// Returns the width that is likeliest to be fastest, and then others for the autotuner to try.
/// Wide vectors hide latency and spread the cost of scalar work, until they spill or compile
/// slowly.
pub fn choose_lanes(function: &Function, flow: &Flow, shape: Dim3, backend: Backend) -> Widths {
    let register_lanes = backend.register_lanes();
    let loops = &flow.tree.loops;
    let most = (4 * register_lanes).min(WARP_LANES);
    let threads = (shape.volume() as u32).next_power_of_two();
    // Rows that are too short for accesses of their own are gathered at any width.
    let is_ragged = backend.has_partial_accesses() && whole_row(shape) < MIN_ROW_LANES;
    let mut widest =
        most.min(if is_ragged { threads } else { whole_row(shape) }.max(register_lanes));
    let mut shapes = Shapes::new(function, flow, Group::Vector(widest));
    let scalar = scalar_prospect(function, flow, &shapes);
    let prefers_scalar = scalar == Prospect::Likely && widest <= whole_row(shape);
    let spans_rows = widest < most && row_lanes(shape, most, backend) == widest;
    // A row of several registers costs no blending.
    if spans_rows
        && (whole_row(shape) > register_lanes || is_one_phase(function) && !loops.loops.is_empty())
    {
        let wider = Shapes::new(function, flow, Group::Vector(most));
        if keeps_its_accesses(function, flow, &shapes, &wider) {
            widest = most;
            shapes = wider;
        }
    }
    let instructions: u32 = function.values().map(|value| words(function, &shapes, value)).sum();
    let pressure =
        innermost(loops).map(|index| pressure(function, loops, &shapes, index)).max().unwrap_or(0);
    let affordable =
        register_lanes << (MAX_VECTOR_INSTRUCTIONS / instructions.max(1)).max(1).ilog2().min(2);
    // A loop of arithmetic that lanes leave one by one carries masks and results besides, and waits
    // for the last of them.
    let lingers = |index: usize| {
        let blocks = loops.blocks(index);
        let mut values = blocks.iter().flat_map(|&block| &function.blocks[block].nodes);
        divergent_branches(function, &shapes, blocks) > 0
            && values.all(|&it| function.address(it).is_none())
    };
    // An `f64` takes twice the registers, so a loop of them would spill most of what it computes. A
    // few do not count, since `sinf` has some for large arguments.
    let has_doubles = |index: usize| {
        let values = loops.blocks(index).iter().flat_map(|&block| &function.blocks[block].nodes);
        let floats =
            values.filter(|&&it| matches!(function[it].op, Op::Lanewise(Lanewise::Float(_))));
        let with_words =
            |size| floats.clone().filter(|&&it| words(function, &shapes, it) == size).count();
        2 * with_words(2) > with_words(1)
    };
    let lanes = widest
        .min(affordable)
        .min(if backend.registers() < 32 && innermost(loops).any(has_doubles) { 8 } else { most })
        .min(if innermost(loops).any(lingers) { 2 * register_lanes } else { most })
        .min(register_lanes * backend.pieces_for(pressure, peak(function, loops, &shapes)));

    let allowed = register_lanes..=affordable.min(if spans_rows { most } else { widest });
    let mut widths: Widths = [lanes, 2 * lanes, lanes / 2, 4 * lanes, lanes / 4]
        .into_iter()
        .filter(|it| allowed.contains(it))
        .collect();
    if scalar != Prospect::None {
        widths.insert(usize::from(!prefers_scalar), 1);
    }
    widths
}

/// Whether the function calls a routine for textures or copies, which is made for a whole warp.
pub fn calls_warp_routine(function: &Function) -> bool {
    function.values().any(|value| match function[value].op {
        Op::Thread(ThreadOp::Host(HostCall::Service(Service::Texture(op)), _)) => {
            op.has_warp_form()
        }
        op => matches!(op, Op::Thread(ThreadOp::Copy(_))),
    })
}

fn is_one_phase(function: &Function) -> bool {
    function.blocks.iter().all(|block| !matches!(block.terminator, Terminator::Suspend(..)))
}

fn innermost(loops: &LoopForest) -> impl Iterator<Item = usize> {
    (0..loops.loops.len()).filter(|&index| {
        loops.blocks(index).iter().all(|&block| loops.innermost(block) == Some(index))
    })
}

fn words(function: &Function, shapes: &Shapes, value: Value) -> u32 {
    if shapes.varies(value) { u32::from(function[value].ty.bytes()) / 4 } else { 0 }
}

fn divergent_branches(function: &Function, shapes: &Shapes, blocks: &[BlockId]) -> usize {
    let conditions =
        blocks.iter().filter_map(|&block| function.blocks[block].terminator.condition());
    conditions.filter(|&condition| !shapes.is_uniform(condition)).count()
}

/// Estimates a loop's register pressure: the words for each lane that stay live from one iteration
/// to the next.
fn pressure(function: &Function, loops: &LoopForest, shapes: &Shapes, index: usize) -> u32 {
    let mut inputs: Vec<_> = (loops.blocks(index).iter())
        .flat_map(|&block| &function.blocks[block].nodes)
        .flat_map(|&value| function.reads(value))
        .filter(|&(value, block)| {
            loops.contains(index, block)
                && !loops.contains(index, function[value].block)
                && function[value].ty != Ty::I64
        })
        .map(|(value, _)| value)
        .collect();
    inputs.sort_unstable();
    inputs.dedup();
    let carried = loops.loops[index].headers.iter().flat_map(|&header| function.phis(header));
    let masks = 2 * u32::from(divergent_branches(function, shapes, loops.blocks(index)) > 0);
    inputs.into_iter().chain(carried).map(|value| words(function, shapes, value)).sum::<u32>()
        + masks
}

/// Estimates the most words for each lane that are live at once within a hot block. The blocks of
/// innermost loops are hot, or all blocks if there is no loop.
fn peak(function: &Function, loops: &LoopForest, shapes: &Shapes) -> u32 {
    let mut is_hot = vec![loops.loops.is_empty(); function.blocks.len()];
    innermost(loops).flat_map(|index| loops.blocks(index)).for_each(|&block| is_hot[block] = true);
    let weight = |value: Value| {
        if function[value].is_address_arithmetic() { 0 } else { words(function, shapes, value) }
    };
    let mut is_needed = vec![false; function.nodes.len()];
    function
        .uses()
        .filter(|&(value, block)| function[value].block != block)
        .for_each(|(it, _)| is_needed[it.index()] = true);
    let in_block = |block: BlockId| {
        let nodes = &function.blocks[block].nodes;
        let mut live: u32 =
            nodes.iter().filter(|value| is_needed[value.index()]).map(|&value| weight(value)).sum();
        let mut most = live;
        for &value in nodes.iter().rev().filter(|&&value| function[value].op != Op::Phi) {
            live -= if is_needed[value.index()] { weight(value) } else { 0 };
            for &arg in function[value].args.iter().filter(|&&arg| function[arg].block == block) {
                live += if std::mem::replace(&mut is_needed[arg.index()], true) {
                    0
                } else {
                    weight(arg)
                };
            }
            most = most.max(live);
        }
        most
    };
    function.block_ids().filter(|&block| is_hot[block]).map(in_block).max().unwrap_or(0)
}

/// Whether each access that has a stride within a row can still be made row by row in a wider
/// vector.
fn keeps_its_accesses(function: &Function, flow: &Flow, in_row: &Shapes, wider: &Shapes) -> bool {
    let [by_row, by_vector] = [in_row, wider].map(|shapes| Addresses::new(function, flow, shapes));
    let rows = super::rows::Rows::known_values(function, wider, in_row);
    function.values().filter_map(|value| function.address(value)).all(|address| {
        by_row.stride(address).is_none()
            || by_vector.stride(address).is_some()
            || by_vector.row_stride(address, in_row, &rows).is_some()
    })
}

/// The chance that scalar code is faster than vector code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Prospect {
    None,
    Possible,
    Likely,
}

/// Judges the chance of scalar code by the gathers in the innermost loops. A gather costs about as
/// much as its scalar loads. But it pays for idle lanes too, and walks many cache lines at once
/// where one thread would walk one.
fn scalar_prospect(function: &Function, flow: &Flow, shapes: &Shapes) -> Prospect {
    let is_plain = |value: Value| match function[value].op {
        Op::Thread(ThreadOp::Load(access, _) | ThreadOp::Store(access)) => {
            access.space == Space::Local || !access.may_be_local()
        }
        Op::Thread(op) => matches!(op, ThreadOp::Index { .. } | ThreadOp::Probe(..)),
        _ => true,
    };
    let loops = &flow.tree.loops;
    if loops.loops.is_empty() || !is_one_phase(function) || !function.values().all(is_plain) {
        return Prospect::None;
    }
    let addresses = Addresses::new(function, flow, shapes);
    let mut is_loaded = vec![false; function.nodes.len()];
    // The second round carries the finding along back edges.
    for value in function.values().chain(function.values()) {
        let node = &function[value];
        is_loaded[value.index()] = node.args.iter().any(|arg| is_loaded[arg.index()])
            || (matches!(node.op, Op::Thread(ThreadOp::Load(..))) && shapes.varies(value));
    }
    // Where loaded numbers end a loop, a vector waits long for its last lane.
    let is_uneven = |index: usize| {
        loops.blocks(index).iter().any(|&block| {
            let terminator = &function.blocks[block].terminator;
            terminator.targets().iter().any(|&to| !loops.contains(index, to))
                && terminator
                    .condition()
                    .is_some_and(|it| shapes.varies(it) && is_loaded[it.index()])
        })
    };
    let of_loop = |index: usize| {
        let values =
            || loops.blocks(index).iter().flat_map(|&block| &function.blocks[block].nodes).copied();
        let is_gather = |&value: &Value| {
            let stride = function.address(value).map(|address| addresses.stride(address));
            stride
                .is_some_and(|it| it.is_none_or(|stride| stride.unsigned_abs() >= CACHE_LINE_BYTES))
        };
        let gathers = values().filter(is_gather).count();
        let operations = values().filter(|&value| shapes.varies(value)).count();
        let is_uneven = loops.enclosing(loops.blocks(index)[0]).any(is_uneven);
        match operations.checked_div(gathers) {
            Some(..=MAX_OPERATIONS_PER_GATHER) if is_uneven => Prospect::Likely,
            Some(each) if each <= 4 * MAX_OPERATIONS_PER_GATHER => Prospect::Possible,
            _ => Prospect::None,
        }
    };
    let prospects: SmallVec<[_; 8]> = innermost(loops).map(of_loop).collect();
    // Threads that each walk their own stack, for as long as they find something there, are searching.
    let walks_stack = |value: Value| {
        matches!(function[value].op, Op::Thread(ThreadOp::Store(access)) if access.space == Space::Local)
            && shapes.varies(function[value].args[0])
            && loops.enclosing(function[value].block).any(is_uneven)
    };
    match prospects.iter().all(|&it| it == Prospect::Likely) || function.values().any(walks_stack) {
        true => Prospect::Likely,
        false => prospects.into_iter().fold(Prospect::None, Prospect::max).min(Prospect::Possible),
    }
}
