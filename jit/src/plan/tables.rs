//! Tabulates the values that depend on the thread index alone, by evaluating them for every thread.
//! A block has few threads, and a table answers what no symbolic rule could, such as the lanes of
//! `tid ^ 4`.

use std::cell::OnceCell;
use std::ops::Range;

use smallvec::SmallVec;

use crate::ir::{Function, Lanewise, Op, ThreadOp, Value, fold};

/// The most threads that a block can have. A strip has more, and so gets no tables.
const MAX_THREADS: usize = 1024;
/// The largest formula that is tabulated. A shared operand counts each time that it is used.
const MAX_FORMULA_NODES: u8 = 40;

pub struct ThreadTables<'a> {
    function: &'a Function,
    threads: Range<u32>,
    /// The size of each value's formula, if it has one.
    sizes: Vec<Option<u8>>,
    tables: Vec<OnceCell<Option<Box<[u64]>>>>,
}

impl<'a> ThreadTables<'a> {
    pub fn new(function: &'a Function, threads: Range<u32>) -> Self {
        let mut sizes = vec![None; function.nodes.len()];
        for value in function.values().filter(|_| threads.len() <= MAX_THREADS) {
            let node = &function[value];
            sizes[value.index()] = match node.op {
                Op::Const(_) | Op::Thread(ThreadOp::Index { .. }) => Some(1),
                Op::Lanewise(Lanewise::Float(_)) => None,
                Op::Lanewise(_) => (node.args.iter())
                    .try_fold(1, |size, arg| Some(size + sizes[arg.index()]?))
                    .filter(|&size| size <= MAX_FORMULA_NODES),
                _ => None,
            };
        }
        Self { function, threads, tables: vec![OnceCell::new(); sizes.len()], sizes }
    }

    /// Returns the value in each thread, if it depends on the thread index alone.
    pub fn of(&self, value: Value) -> Option<&[u64]> {
        self.sizes[value.index()]?;
        self.tables[value.index()].get_or_init(|| self.evaluate(value)).as_deref()
    }

    fn evaluate(&self, value: Value) -> Option<Box<[u64]>> {
        let node = &self.function[value];
        let op = match node.op {
            Op::Const(bits) => return Some(self.threads.clone().map(|_| bits).collect()),
            Op::Lanewise(op) => op,
            _ => return Some(self.threads.clone().map(u64::from).collect()),
        };
        let tables: SmallVec<[_; 3]> =
            node.args.iter().map(|&arg| self.of(arg)).collect::<Option<_>>()?;
        let ty = self.function[node.args[0]].ty;
        let mut operands = [0; 3];
        let in_thread = |thread: usize| {
            operands.iter_mut().zip(&tables).for_each(|(operand, table)| *operand = table[thread]);
            fold(op, ty, node.ty, &operands)
        };
        (0..self.threads.len()).map(in_thread).collect()
    }

    /// Whether the value's lanes lie equally far apart in every vector.
    pub fn is_arranged(&self, value: Value, lanes: u32) -> bool {
        let ty = self.function[value].ty;
        self.of(value).is_some_and(|table| {
            table.chunks(lanes as usize).all(|vector| {
                let shift = vector[0].wrapping_sub(table[0]);
                vector
                    .iter()
                    .zip(table)
                    .all(|(&own, first)| own == first.wrapping_add(shift) & ty.mask())
            })
        })
    }

    /// Whether the value is the same vector in every iteration of the thread loop.
    pub fn repeats(&self, value: Value, lanes: u32) -> bool {
        self.of(value).is_some_and(|table| {
            table.iter().eq(table[..lanes as usize].iter().cycle().take(table.len()))
        })
    }
}
