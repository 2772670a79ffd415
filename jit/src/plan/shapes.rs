//! Describes the IR to the uniformity analysis.

use ptxrun_analysis::uniformity::{Definition, Rule, Shape, Uniformity};
use ptxrun_analysis::{BlockId, Cfg, RegionTree, Schedule};
use ptxrun_machine::program::{Collective, Order};

use crate::ir::{Function, Home, Lanewise, Location, Op, ThreadOp, Ty, Value};

/// A function's control flow, analysed once for every group of threads.
pub struct Flow {
    pub cfg: Cfg,
    pub tree: RegionTree,
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        let cfg = function.cfg();
        Self { tree: RegionTree::new(&cfg), cfg }
    }
}

/// The threads among which values are compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    /// Every thread of the block is compared.
    Block,
    /// The lanes of a vector of this width are compared.
    Vector(u32),
    /// The lanes of one row within a vector are compared.
    Row(u32),
}

/// The shape of each value of a function, within one group of threads.
pub struct Shapes(Uniformity);

impl Shapes {
    /// The function's loops must be in LCSSA form.
    pub fn new(function: &Function, flow: &Flow, group: Group) -> Self {
        let define = |value: Value| Definition {
            value: value.index(),
            block: function[value].block,
            bits: function[value].ty.bits(),
            rule: rule(function, value, group),
        };
        let definitions: Vec<_> = function.values().map(define).collect();
        let condition =
            |block: BlockId| function.blocks[block].terminator.condition().map(Value::index);
        let lanes = if let Group::Vector(lanes) | Group::Row(lanes) = group { lanes } else { 1 };
        Self(Uniformity::new(&flow.cfg, &flow.tree, &definitions, condition, lanes))
    }

    pub fn of(&self, value: Value) -> Shape {
        self.0.shape(value.index())
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.of(value).is_uniform()
    }

    pub fn varies(&self, value: Value) -> bool {
        self.of(value) == Shape::Varying
    }

    /// Returns the instruction at which the lanes of a value start to differ, for a remark.
    pub fn divergence_cause(&self, function: &Function, value: Value) -> Option<Location> {
        let differing = |&value: &Value| {
            let node = &function[value];
            let mut operands = node.args.iter().copied().filter(|&arg| !self.is_uniform(arg));
            match node.op {
                // Only forward edges are followed, so that the search cannot go round a loop for
                // ever.
                Op::Phi => operands.find(|&input| function[input].block < node.block),
                Op::Lanewise(_) | Op::Thread(ThreadOp::Compute(_)) => operands.next(),
                _ => None,
            }
        };
        let path: Vec<_> =
            std::iter::successors(Some(value).filter(|&it| !self.is_uniform(it)), differing)
                .collect();
        let reads_index =
            |&value: &Value| matches!(function[value].op, Op::Thread(ThreadOp::Index { .. }));
        // All coordinates share one linear index, so the step after it tells which was read.
        let coordinate = path.iter().rev().nth(1).filter(|&&next| {
            path.last().is_some_and(reads_index)
                && function[next].args[1..].iter().all(|&arg| function.constant(arg).is_some())
                && matches!(function[next].op, Op::Lanewise(Lanewise::And | Lanewise::Shr { .. }))
        });
        function.origin(*coordinate.or(path.last())?)
    }

    pub fn schedule(&self) -> &Schedule {
        &self.0.schedule
    }
}

fn rule(function: &Function, value: Value, group: Group) -> Rule {
    let node = &function[value];
    let of_operands = |skipped: usize| {
        Rule::Function(node.args[skipped..].iter().map(|arg| arg.index()).collect())
    };
    let uniform = |alignment| Rule::Given(Shape::Affine { stride: 0, alignment });
    match (node.op, group) {
        (Op::Const(bits), _) => uniform(bits.trailing_zeros()),
        (Op::Context | Op::ReadOnly(_), _) => uniform(0),
        (Op::Phi, _) => {
            Rule::Merge(function.reads(value).map(|(input, from)| (from, input.index())).collect())
        }
        (Op::Lanewise(op), _) => arithmetic(function, value, op).unwrap_or_else(|| of_operands(0)),
        (Op::Thread(ThreadOp::Compute(_)), _) => of_operands(0),
        (Op::Thread(ThreadOp::Restore(slot)), _) => match slot.home {
            Home::Block { alignment } => uniform(alignment),
            Home::Vector(shape) => Rule::Given(match (group, shape) {
                (Group::Vector(_), _) => shape,
                (Group::Row(lanes), Shape::Affine { stride, alignment }) => Shape::Affine {
                    stride,
                    alignment: alignment.min(stride.trailing_zeros() + lanes.ilog2()),
                },
                _ => Shape::Varying,
            }),
            _ => Rule::Given(Shape::Varying),
        },
        // A load from a uniform address is uniform. But the vectors of a block run at different
        // times, and only a weak load may ignore what is written in between.
        (Op::Thread(ThreadOp::Load(access, _)), _)
            if !access.may_be_local() && (group != Group::Block || access.order == Order::Weak) =>
        {
            of_operands(0)
        }
        (Op::Thread(op), Group::Vector(lanes) | Group::Row(lanes)) => match op {
            ThreadOp::Load(..) if lanes == 1 => uniform(0),
            ThreadOp::Index { .. } if lanes == 1 => uniform(0),
            ThreadOp::Index { .. } => {
                Rule::Given(Shape::Affine { stride: 1, alignment: lanes.ilog2() })
            }
            ThreadOp::Collective(Collective::Ballot, _) => {
                Rule::Function([node.args[0].index()][..].into())
            }
            ThreadOp::Collective(Collective::Shuffle(_), _) => of_operands(2),
            ThreadOp::ActiveMask
            | ThreadOp::InAllLanes
            | ThreadOp::MembersPresent
            | ThreadOp::WarpTogether => uniform(0),
            _ => Rule::Given(Shape::Varying),
        },
        _ => Rule::Given(Shape::Varying),
    }
}

fn arithmetic(function: &Function, value: Value, op: Lanewise) -> Option<Rule> {
    let args = &function[value].args;
    let a = args[0].index();
    let b = args.get(1).map_or(0, |arg| arg.index());
    let constant = || function.constant(args[1]);
    let ty = function[args[0]].ty;
    let facts = function[args[0]].facts;
    Some(match op {
        Lanewise::Select => Rule::Choice { condition: a, options: [b, args[2].index()] },
        _ if ty == Ty::Bool => return None,
        Lanewise::Add => Rule::Sum(a, b),
        Lanewise::Sub => Rule::Difference(a, b),
        Lanewise::Mul => {
            constant().map_or(Rule::Product(a, b), |factor| Rule::Scaled(a, ty.signed(factor)))
        }
        Lanewise::Shl => Rule::Scaled(a, 1 << constant()?),
        Lanewise::Shr { .. } => Rule::ShiftedRight(a, constant()? as u32),
        Lanewise::And => Rule::Masked(a, constant()?),
        Lanewise::Xor if constant()? == ty.mask() => Rule::Difference(b, a),
        Lanewise::Xor => Rule::Flipped(a, constant()?),
        Lanewise::Less { .. } => Rule::Less(a, b),
        Lanewise::Extend { .. } if !facts.is_non_negative() => Rule::Widened(a),
        Lanewise::Extend { .. } | Lanewise::Low | Lanewise::Bounded { .. } => Rule::Scaled(a, 1),
        _ => return None,
    })
}
