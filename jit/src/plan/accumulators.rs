//! Keeps the accumulators of matrix products in memory, where the host updates them in place.
//!
//! An accumulator that goes round a loop is too large for the registers, and would be copied to the
//! host and back for every batch of products. A *web* is one element of it: the results and phis that
//! flow into each other. If no two of those are live at once, the web *resides* in one row of the
//! warp's record. Other values are put there on their way in, and other code takes copies.

use petgraph::unionfind::UnionFind;
use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::{BlockId, Liveness};
use ptxrun_machine::matrix::Element;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::abi::Panels;
use crate::copy::{Copier, copy_node};
use crate::ir::{Args, Function, Op, ThreadOp, Ty, Value};
use crate::pass_log::PassLog;

/// The most rows of a warp's record that accumulators take.
const MAX_ROWS: usize = 1024;

/// Returns a product's accumulator, if that is made of words and the product can be fused.
fn accumulator(function: &Function, value: Value) -> Option<&[Value]> {
    let Op::Thread(ThreadOp::Matrix(op, ..)) = function[value].op else { return None };
    let product = Panels::fusable(op)?;
    (product.c != Element::F16 && product.d != Element::F16)
        .then(|| &function[value].args[op.first_result()..])
}

struct Webs {
    /// The web of each result and phi that is in one.
    members: FxHashMap<Value, usize>,
    /// The webs of each product's accumulator.
    products: FxHashMap<Value, Vec<usize>>,
}

impl Webs {
    fn new(function: &Function, products: &[Value]) -> Self {
        let producer = |value: Value| match function[value].op {
            Op::Thread(ThreadOp::Result(index)) => {
                let product = function[value].args[0];
                accumulator(function, product).map(|_| (product, usize::from(index)))
            }
            _ => None,
        };
        // Each element of each product has a number after those of the values.
        let mut sets = UnionFind::new(function.nodes.len());
        let mut elements = FxHashMap::<Value, Vec<usize>>::default();
        let mut work = Vec::new();
        for &product in products {
            for &input in accumulator(function, product).unwrap_or_default() {
                let element = sets.new_set();
                elements.entry(product).or_default().push(element);
                work.push((element, input));
            }
        }
        let mut members = FxHashSet::default();
        for value in function.values() {
            if let Some((product, index)) = producer(value) {
                sets.union(elements[&product][index], value.index());
                members.insert(value);
            }
        }
        while let Some((user, value)) = work.pop() {
            if function[value].op == Op::Phi && members.insert(value) {
                work.extend(function[value].args.iter().map(|&input| (value.index(), input)));
            }
            if members.contains(&value) {
                sets.union(user, value.index());
            }
        }
        elements.values_mut().flatten().for_each(|element| *element = sets.find_mut(*element));
        let members = members.into_iter().map(|it| (it, sets.find_mut(it.index()))).collect();
        Self { members, products: elements }
    }

    /// Finds the webs in which a member is still live where the row is written.
    fn crowded(&self, function: &Function) -> FxHashSet<usize> {
        let is_member = |value: &Value| self.members.contains_key(value);
        let reads =
            function.uses().filter(|(it, block)| is_member(it) && function[*it].block != *block);
        let liveness = Liveness::new(
            &function.cfg(),
            reads.map(|(value, block)| (value.index(), block)).collect(),
            |value, block| function.nodes[value].block == block,
        );
        let mut crowded = FxHashSet::default();
        for (index, block) in BlockId::enumerate(&function.blocks) {
            // Each web has at most one live member, or else it is crowded.
            let mut live = FxHashMap::default();
            let read = |live: &mut FxHashMap<_, _>, value: Value| {
                let web = *self.members.get(&value)?;
                live.insert(web, value).filter(|&other| other != value).map(|_| web)
            };
            for &to in block.terminator.targets() {
                let later = liveness.live_in(to).iter().map(|&value| Value(value as u32));
                let inputs = function.edge_inputs(index, to).map(|(_, input)| input);
                crowded.extend(later.chain(inputs).filter_map(|value| read(&mut live, value)));
            }
            let mut phis = FxHashSet::default();
            for &value in block.nodes.iter().rev() {
                if let Some(&web) = self.members.get(&value) {
                    let is_phi = function[value].op == Op::Phi;
                    if live.remove(&web).is_some_and(|other| other != value)
                        || (is_phi && !phis.insert(web))
                    {
                        crowded.insert(web);
                    }
                }
                let written = self.products.get(&value).into_iter().flatten();
                crowded.extend(written.filter(|web| live.contains_key(web)));
                if function[value].op != Op::Phi {
                    crowded.extend(
                        function[value].args.iter().filter_map(|&arg| read(&mut live, arg)),
                    );
                }
            }
        }
        crowded
    }

    /// Gives rows to the webs that can have them, and that gain since they outlast a block. Those of
    /// one accumulator are consecutive, so every product must have them in the same order.
    fn rows(&self, function: &Function, products: &[Value]) -> FxHashMap<usize, u16> {
        let mut unfit = self.crowded(function);
        let mut accumulators = FxHashMap::default();
        let mut lasting = FxHashSet::default();
        for &product in products {
            let webs = &self.products[&product];
            let inputs = accumulator(function, product).unwrap_or_default();
            for (position, (&web, input)) in webs.iter().zip(inputs).enumerate() {
                let (first, known) = *accumulators.entry(web).or_insert((webs, position));
                if (first, known) != (webs, position) {
                    unfit.extend(first.iter().chain(webs));
                }
                let is_earlier = function[*input].op == Op::Phi
                    || function[*input].block != function[product].block;
                lasting.extend((is_earlier && self.members.contains_key(input)).then_some(web));
            }
        }
        let mut rows = FxHashMap::default();
        for webs in products.iter().map(|product| &self.products[product]) {
            if !webs.iter().any(|web| unfit.contains(web) || rows.contains_key(web))
                && webs.iter().any(|web| lasting.contains(web))
                && rows.len() + webs.len() <= MAX_ROWS
            {
                rows.extend(webs.iter().copied().zip(rows.len() as u16..));
            }
        }
        rows
    }
}

pub fn keep_accumulators_in_memory(function: Function, pass_log: PassLog) -> Function {
    let products: Vec<_> =
        function.values().filter(|&it| accumulator(&function, it).is_some()).collect();
    if products.is_empty() {
        return function;
    }
    let pass = pass_log.start("place-accumulators");
    let webs = Webs::new(&function, &products);
    let rows = webs.rows(&function, &products);
    if rows.is_empty() {
        pass.end(&function);
        return function;
    }
    pass.remark(Action::Created, function[products[0]].origin, || {
        format!("a place in memory for {} registers of accumulators", rows.len())
    });
    let residents = webs.members.iter().filter_map(|(&value, web)| Some((value, *rows.get(web)?)));
    let mut mover = Mover {
        copier: Copier::whole(&function),
        rows: residents.collect(),
        taken: FxHashMap::default(),
    };
    for block in function.block_ids() {
        mover.copier.begin(block);
        mover.taken.clear();
        for &value in &function.blocks[block].nodes {
            mover.copy(
                value,
                webs.products.get(&value).and_then(|webs| rows.get(&webs[0])).copied(),
            );
        }
        mover.finish(block);
    }
    pass.finish(mover.copier.builder)
}

/// Copies a function, and leaves out the values that reside in rows.
struct Mover<'a> {
    copier: Copier<'a>,
    rows: FxHashMap<Value, u16>,
    /// The copies that the current block has taken.
    taken: FxHashMap<Value, Value>,
}

impl Mover<'_> {
    fn read(&mut self, value: Value) -> Value {
        let Some(&row) = self.rows.get(&value) else { return self.copier.read(value) };
        let take =
            || self.copier.builder.node(Op::Thread(ThreadOp::Take(row)), Ty::I32, false, &[]);
        *self.taken.entry(value).or_insert_with(take)
    }

    /// Brings each value into its row. All are read before any row is written.
    fn put(&mut self, values: impl Iterator<Item = (u16, Value)>) {
        let arrivals: Vec<_> =
            values.filter(|(row, value)| self.rows.get(value) != Some(row)).collect();
        let arrivals: Vec<_> =
            arrivals.into_iter().map(|(row, value)| (row, self.read(value))).collect();
        for (row, value) in arrivals {
            self.copier.builder.effect(Op::Thread(ThreadOp::Put(row)), &[value]);
        }
    }

    /// Copies a node. If it is a product whose accumulator resides in rows, `first` is the first.
    fn copy(&mut self, value: Value, first: Option<u16>) {
        let node = &self.copier.source[value];
        self.copier.builder.origin = node.origin;
        let copy = match (node.op, first) {
            // `Copier::finish` reads the inputs of all phis, and the edges then replace this.
            _ if self.rows.contains_key(&value) => self.copier.builder.int(Ty::I32, 0),
            (Op::Phi, _) => return self.copier.copy(value),
            (Op::Thread(ThreadOp::Matrix(op, location, _)), Some(first)) => {
                let (factors, accumulator) = node.args.split_at(op.first_result());
                let args: Args = factors.iter().map(|&arg| self.read(arg)).collect();
                self.put((first..).zip(accumulator.iter().copied()));
                let op = Op::Thread(ThreadOp::Matrix(op, location, Some(first)));
                self.copier.builder.node(op, node.ty, false, &args)
            }
            _ => {
                let args: Args = node.args.iter().map(|&arg| self.read(arg)).collect();
                copy_node(&mut self.copier.builder, node, &args)
            }
        };
        self.copier.define(value, copy);
    }

    /// Ends a block. An edge on which values enter or leave their rows gets a block of its own.
    fn finish(&mut self, block: BlockId) {
        let source = self.copier.source;
        let end = self.copier.builder.block;
        let mut edges = FxHashMap::default();
        for &to in source.blocks[block].terminator.targets() {
            let inputs = || source.edge_inputs(block, to);
            if inputs().all(|(phi, input)| self.rows.get(&phi) == self.rows.get(&input)) {
                continue;
            }
            self.copier.builder.block = self.copier.builder.new_block();
            edges.insert(to, self.copier.builder.block);
            self.taken.clear();
            let mut arrivals = Vec::new();
            for (phi, input) in inputs() {
                if let Some(&row) = self.rows.get(&phi) {
                    arrivals.push((row, input));
                } else if self.rows.contains_key(&input) {
                    let (variable, value) = (self.copier.phi_input(phi), self.read(input));
                    self.copier.builder.set(variable, value);
                }
            }
            self.put(arrivals.into_iter());
            let target = self.copier.block(to);
            self.copier.builder.enter(target);
        }
        self.copier.builder.block = end;
        self.copier.finish(block, |to| edges.get(&to).copied());
    }
}

/// Returns how many rows the accumulators of a function reside in.
pub fn resident_rows(function: &Function) -> u32 {
    let end = |value: Value| match function[value].op {
        Op::Thread(ThreadOp::Matrix(op, _, Some(first))) => {
            u32::from(first) + op.result_count() as u32
        }
        Op::Thread(ThreadOp::Take(row) | ThreadOp::Put(row)) => u32::from(row) + 1,
        _ => 0,
    };
    function.values().map(end).max().unwrap_or(0)
}
