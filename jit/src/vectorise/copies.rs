//! Copies from global to shared memory, such as those that stage the tiles of a product.
//!
//! As vectors, their words would be gathered one by one, only to be scattered again. The host moves
//! each lane's bytes at once, and consecutive copies share one call.

use ptxrun_machine::program::Order;
use ptxrun_machine::space::Space;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Addresses, Pattern, Vectoriser};
use crate::abi::{Argument, Job, Transfer};
use crate::ir::{Access, Function, Op, ThreadOp, Value};

/// Each copy takes up to three rows of the mailbox.
const MAX_BATCH: usize = 8;

/// A load and a store gain from being made as a copy only if they have this size.
const WIDE_BYTES: u8 = 16;

#[derive(Default)]
pub struct Copies {
    /// The nodes whose work the host does.
    nodes: FxHashSet<Value>,
    /// The nodes that store in each batch, by the last of them.
    batches: FxHashMap<Value, Vec<Value>>,
}

impl Copies {
    pub fn new(function: &Function, addresses: &Addresses, uses: &[u32]) -> Self {
        let is_wide = |access: Access, space| {
            (access.space, access.order, access.bytes) == (space, Order::Weak, WIDE_BYTES)
        };
        let is_scattered = |value: Value| {
            function[value].op.access().is_some_and(|access| {
                matches!(addresses.pattern(access, function[value].args[0]), Pattern::Scattered)
            })
        };
        let mut copies = Self::default();
        for block in &function.blocks {
            // The loads since the last effect that may change global memory, or order accesses to it.
            let mut movable = FxHashSet::default();
            let mut batch = Vec::new();
            for &value in &block.nodes {
                let node = &function[value];
                let is_copy = |store: Access| {
                    let first = &function[node.args[1]];
                    let Op::Thread(ThreadOp::Load(load, _)) = first.op else { return false };
                    let mut words = (0..).step_by(store.element_bytes.into()).zip(&node.args[1..]);
                    is_wide(store, Space::Shared)
                        && load.element_bytes == store.element_bytes
                        && words.all(|(offset, word)| {
                            let Op::Thread(op) = function[*word].op else { return false };
                            (op, &function[*word].args)
                                == (ThreadOp::Load(load, offset), &first.args)
                                && movable.contains(word)
                                && uses[word.index()] == 1
                        })
                        && (is_scattered(value) || is_scattered(node.args[1]))
                };
                match node.op {
                    Op::Thread(ThreadOp::Load(access, _)) if is_wide(access, Space::Global) => {
                        movable.insert(value);
                    }
                    Op::Thread(ThreadOp::Store(access)) if is_copy(access) => {
                        copies.nodes.extend(&node.args[1..]);
                        copies.add(&mut batch, value);
                    }
                    Op::Thread(ThreadOp::Copy(_)) => copies.add(&mut batch, value),
                    Op::Thread(ThreadOp::Load(access, _))
                        if (access.space, access.order) == (Space::Global, Order::Weak) => {}
                    Op::Thread(ThreadOp::Load(access, _) | ThreadOp::Store(access))
                        if (access.space, access.order) == (Space::Shared, Order::Weak) =>
                    {
                        copies.end(&mut batch)
                    }
                    op if op.has_effect() => {
                        copies.end(&mut batch);
                        movable.clear();
                    }
                    _ => {}
                }
            }
            copies.end(&mut batch);
        }
        copies
    }

    fn add(&mut self, batch: &mut Vec<Value>, value: Value) {
        self.nodes.insert(value);
        batch.push(value);
        if batch.len() == MAX_BATCH {
            self.end(batch);
        }
    }

    fn end(&mut self, batch: &mut Vec<Value>) {
        if let Some(&last) = batch.last() {
            self.batches.insert(last, std::mem::take(batch));
        }
    }

    pub fn contains(&self, value: Value) -> bool {
        self.nodes.contains(&value)
    }
}

impl Vectoriser<'_> {
    /// Emits a node of a copy. Only the last store of a batch has code.
    pub(super) fn copy(&mut self, value: Value) {
        let Some(batch) = self.copies.batches.remove(&value) else { return };
        let job = Job::Copy(batch.into_iter().map(|node| self.transfer_of(node)).collect());
        self.request(job);
    }

    fn transfer_of(&mut self, value: Value) -> Transfer {
        let source = self.source;
        let args = &source[value].args;
        let (from, to, address, size) = match (source[value].op, source[args[1]].op) {
            (Op::Thread(ThreadOp::Copy(to)), _) => (to, to, args[1], self.source_argument(args[2])),
            (Op::Thread(ThreadOp::Store(to)), Op::Thread(ThreadOp::Load(from, _))) => {
                (from, to, source[args[1]].args[0], Argument::Constant(to.bytes.into()))
            }
            _ => unreachable!("a copy stores what it has loaded"),
        };
        let [sources, targets] = [address, args[0]].map(|address| {
            let lanes = self.lanes(address);
            let lanes = self.b.splat(lanes);
            self.post(lanes)
        });
        Transfer { from: from.location, to, sources, targets, size }
    }
}
