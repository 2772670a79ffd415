//! Decides how each value that is live across a suspension survives it. The value is
//! rematerialised, or saved once for the block, once for each vector, or once for each thread.

use fixedbitset::FixedBitSet;
use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::uniformity::Shape;
use ptxrun_analysis::{BlockId, Liveness};
use rustc_hash::{FxHashMap, FxHashSet};

use super::accumulators::resident_rows;
use super::shapes::{Flow, Group, Shapes};
use super::tables::ThreadTables;
use super::tier::Tier;
use crate::ir::{Function, Home, Lanewise, Op, Slot, ThreadOp, Ty, Value};
use crate::pass_log::Pass;

/// Rematerialising pays while it takes few vector operations. Many scalar ones are allowed, since
/// they mostly leave the thread loop.
const MAX_RECOMPUTED_NODES: u32 = 48;
const MAX_RECOMPUTED_VECTORS: u32 = 3;

#[derive(Default)]
pub struct Storage {
    /// The values that are live at each resume point. Those with no slot are rematerialised.
    pub live: Vec<Vec<Value>>,
    pub slots: FxHashMap<Value, Slot>,
    /// In the general tier, the saved numbers that are affine unless lanes have fallen out of step.
    pub likely_shapes: FxHashMap<Value, Shape>,
    /// The size of the slots of one vector, as a multiple of 64 bytes.
    pub record_bytes: u32,
    pub block_bytes: u32,
    /// The number of rows of the record in which accumulators reside.
    pub resident_rows: u32,
}

impl Storage {
    /// Plans the slots. `points` are the blocks at which threads start or resume.
    pub fn new(
        function: &Function,
        flow: &Flow,
        points: &[BlockId],
        tier: Tier,
        [threads, lanes, row_lanes]: [u32; 3],
        pass: &Pass,
    ) -> Self {
        let mut storage = Self { live: vec![Vec::new()], block_bytes: 8, ..Self::default() };
        storage.resident_rows = resident_rows(function);
        if storage.resident_rows > 0 {
            storage.record_bytes = Slot::RESIDENT_OFFSET + storage.resident_rows * Slot::ROW_BYTES;
        }
        if points.len() == 1 {
            return storage;
        }
        let in_vector = Shapes::new(function, flow, Group::Vector(lanes));
        let in_block = (tier != Tier::General).then(|| Shapes::new(function, flow, Group::Block));
        let home = |value: Value| match (
            in_block.as_ref().map(|shapes| shapes.of(value)),
            in_vector.of(value),
        ) {
            (Some(Shape::Affine { stride: 0, alignment }), _) => Home::Block { alignment },
            (Some(_), shape @ Shape::Affine { .. }) => Home::Vector(shape),
            _ => Home::Thread,
        };
        // Costs are judged by row, since an address that is saved loses its stride within a row.
        let in_row =
            (row_lanes < lanes).then(|| Shapes::new(function, flow, Group::Row(row_lanes)));
        let shapes = in_row.as_ref().unwrap_or(&in_vector);
        let arranged = arranged_formulas(function, shapes, threads, lanes);
        let is_vector = |value: Value| shapes.varies(value) && !arranged[value.index()];
        let recomputed =
            recomputable(function, is_vector, |value| matches!(home(value), Home::Block { .. }));
        storage.live = live_values(function, flow, points, &recomputed);

        let mut crossings: FxHashMap<Value, FixedBitSet> = FxHashMap::default();
        for (point, live) in storage.live.iter().enumerate() {
            for &value in live.iter().filter(|value| !recomputed[value.index()]) {
                crossings
                    .entry(value)
                    .or_insert_with(|| FixedBitSet::with_capacity(points.len()))
                    .insert(point);
            }
        }
        let mut saved: Vec<_> =
            function.values().filter(|value| crossings.contains_key(value)).collect();
        if tier == Tier::General {
            let is_likely =
                |&value: &Value| function[value].ty != Ty::Bool && !in_vector.varies(value);
            let likely = saved.iter().copied().filter(is_likely);
            storage.likely_shapes = likely.map(|value| (value, in_vector.of(value))).collect();
        }
        // Per-thread slots come before scalars, so that they stay aligned.
        saved.sort_by_key(|&value| (home(value) != Home::Thread, function[value].op != Op::Phi));
        if tier == (Tier::Fast { retires: true }) {
            storage.record_bytes = storage.record_bytes.max(4 * lanes);
        }
        for value in saved {
            if storage.slots.contains_key(&value) {
                continue;
            }
            let slot = storage.allocate(home(value), function[value].ty, lanes);
            let origin = function.origin(value);
            pass.remark(Action::Created, origin, || {
                let owner = match slot.home {
                    Home::Block { .. } => "the block",
                    Home::Vector(_) => "each vector",
                    Home::Thread | Home::Transfer => "each thread",
                };
                format!("a copy of {} for {owner}", pass.pass_log.name(origin))
            });
            // A phi is coalesced with its inputs, so a phase that merely passes it on copies
            // nothing.
            let mut occupied = FixedBitSet::with_capacity(points.len());
            for member in phi_web(function, value) {
                if let Some(crossed) = crossings.get(&member)
                    && home(member) == slot.home
                    && crossed.is_disjoint(&occupied)
                    && !storage.slots.contains_key(&member)
                {
                    occupied.union_with(crossed);
                    storage.slots.insert(member, slot);
                }
            }
        }
        storage.record_bytes = storage.record_bytes.next_multiple_of(64);
        storage
    }

    fn allocate(&mut self, home: Home, ty: Ty, lanes: u32) -> Slot {
        let (used, bytes) = match home {
            Home::Block { .. } => (&mut self.block_bytes, 8),
            Home::Vector(_) => (&mut self.record_bytes, 8),
            Home::Thread | Home::Transfer => {
                (&mut self.record_bytes, lanes * u32::from(ty.bytes()))
            }
        };
        Slot { home, offset: std::mem::replace(used, *used + bytes) }
    }
}

/// Returns a value and the values that flow into it through phis alone, up to a limit.
fn phi_web(function: &Function, root: Value) -> Vec<Value> {
    const MAX_MEMBERS: usize = 32;
    let mut web = vec![root];
    let mut next = 0;
    while let Some(&value) = web.get(next).filter(|_| web.len() < MAX_MEMBERS) {
        for &input in function[value].args.iter().filter(|_| function[value].op == Op::Phi) {
            if !web.contains(&input) {
                web.push(input);
            }
        }
        next += 1;
    }
    web
}

/// Marks the formulas of the thread index that addresses are made of, if their lanes are arranged
/// alike in every vector. They then become constants, while a saved copy would need a gather.
fn arranged_formulas(function: &Function, shapes: &Shapes, threads: u32, lanes: u32) -> Vec<bool> {
    use Lanewise::{Add, Extend, Low, Mul, Shl, Sub};
    let tables = ThreadTables::new(function, 0..threads);
    let mut in_address = vec![false; function.nodes.len()];
    function
        .values()
        .filter_map(|it| function.address(it))
        .for_each(|it| in_address[it.index()] = true);
    let mut arranged = vec![false; function.nodes.len()];
    for value in function.values().rev().filter(|&value| shapes.varies(value)) {
        let (node, at) = (&function[value], value.index());
        arranged[at] = arranged[at] || (in_address[at] && tables.is_arranged(value, lanes));
        let is_linear =
            matches!(node.op, Op::Lanewise(Add | Sub | Mul | Shl | Extend { .. } | Low));
        for arg in &node.args {
            arranged[arg.index()] |= arranged[at];
            in_address[arg.index()] |= in_address[at] && is_linear;
        }
    }
    arranged
}

fn recomputable(
    function: &Function,
    is_vector: impl Fn(Value) -> bool,
    shared: impl Fn(Value) -> bool,
) -> Vec<bool> {
    // A value's cost is the number of nodes and of vector operations that rematerialise it.
    let mut costs: Vec<Option<(u32, u32)>> = vec![None; function.nodes.len()];
    for value in function.values().filter(|&value| function[value].op.is_pure()) {
        let node = &function[value];
        let own = match node.op {
            Op::Thread(ThreadOp::Compute(_)) | Op::Lanewise(Lanewise::Div { .. }) => continue,
            _ => (1, u32::from(is_vector(value) && !node.is_address_arithmetic())),
        };
        let add = |(nodes, vectors): (u32, u32), &arg: &Value| {
            // A block-wide scalar is free here, since it is cheaper to keep than the leaves of its
            // own expression.
            let cost =
                costs[arg.index()].or_else(|| (shared(arg) && !shared(value)).then_some((0, 0)))?;
            Some((nodes + cost.0, vectors + cost.1))
        };
        let affordable = |&(nodes, vectors): &(u32, u32)| {
            nodes <= MAX_RECOMPUTED_NODES && vectors <= MAX_RECOMPUTED_VECTORS
        };
        costs[value.index()] = node.args.iter().try_fold(own, add).filter(affordable);
    }
    costs.iter().map(Option::is_some).collect()
}

/// Returns the values that are live at each point, with the saved ones that rematerialisation
/// needs.
fn live_values(
    function: &Function,
    flow: &Flow,
    points: &[BlockId],
    recomputed: &[bool],
) -> Vec<Vec<Value>> {
    let crossing = function.uses().filter(|&(value, block)| function[value].block != block);
    let mut reads: Vec<_> = crossing.map(|(value, block)| (value.index(), block)).collect();
    let defines = |value: usize, block: BlockId| function.nodes[value].block == block;
    let direct = Liveness::new(&flow.cfg, reads.clone(), defines);
    for &point in points {
        let mut work = direct.live_in(point).to_vec();
        let mut seen = FxHashSet::default();
        while let Some(value) = work.pop() {
            if !recomputed[value] {
                reads.push((value, point));
            } else if seen.insert(value) {
                work.extend(function.nodes[value].args.iter().map(|arg| arg.index()));
            }
        }
    }
    let all = Liveness::new(&flow.cfg, reads, defines);
    points
        .iter()
        .map(|&point| all.live_in(point).iter().map(|&value| Value(value as u32)).collect())
        .collect()
}
