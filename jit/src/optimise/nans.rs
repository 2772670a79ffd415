//! Gives each `f32` NaN a GPU's bits, but only where they can be seen.
//!
//! A GPU's arithmetic makes one NaN, and the host's makes many. More arithmetic cannot tell them
//! apart, so a result stays *raw*, with the host's bits, until it is stored, sent or read as an
//! integer.

use ptxrun_machine::compute::{Compute, FloatMode, FloatOp, Type, Width};
use ptxrun_machine::matrix::Element;
use ptxrun_machine::program::Collective;
use rustc_hash::FxHashMap;

use crate::expand::CANONICAL_NAN;
use crate::ir::{Block, Terminator, Wait};
use crate::ir::{Float, Function, Lanewise, Node, Op, ThreadOp, Ty, Value};

pub fn canonicalise(function: &mut Function) {
    let kinds = classify(function);
    let mut readers: Vec<_> =
        function.values().filter(|&value| sees_bits(&function[value])).collect();
    // Lanes may meet at different shuffles, so the bits of all that they send are seen together.
    let mut senders: Vec<_> = readers.extract_if(.., |it| is_shuffle(function[*it].op)).collect();
    let has_call = |it: &Block| {
        matches!(it.terminator, Terminator::Return | Terminator::Suspend(Wait::Call { .. }, _))
    };
    if function.blocks.iter().any(has_call) {
        readers.append(&mut senders);
    }
    let mut is_seen = vec![false; function.nodes.len()];
    let mut canonical_forms = FxHashMap::default();
    while let Some(reader) = readers.pop() {
        // A chain of matrix products passes its sums on as they are.
        let sums = single_sums(&function[reader]).filter(|&(added, _)| added == Element::F32);
        for at in 0..function[reader].args.len() - sums.map_or(0, |(_, count)| count) {
            let operand = function[reader].args[at];
            match kinds[operand.index()] {
                Kind::Raw => {
                    let canonical = canonical_forms.entry(operand);
                    let canonical = *canonical.or_insert_with(|| canonical_form(function, operand));
                    function.nodes[reader.index()].args[at] = canonical;
                }
                Kind::Mixed if is_shuffle(function[operand].op) => readers.append(&mut senders),
                // Only the inputs of a mixed value show which NaNs to replace.
                Kind::Mixed if !std::mem::replace(&mut is_seen[operand.index()], true) => {
                    readers.push(operand)
                }
                _ => {}
            }
        }
    }
}

/// What a value's bits mean if they are a NaN's.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The value is never a NaN other than the canonical one.
    Canonical,
    /// Any NaN stands for the canonical one.
    Raw,
    /// A NaN has the bits that a GPU would have, as after a load.
    Exact,
    /// The value is a choice between raw and exact ones.
    Mixed,
}

impl Kind {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Canonical, kind) | (kind, Self::Canonical) => kind,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

fn classify(function: &Function) -> Vec<Kind> {
    let mut kinds: Vec<_> = function.nodes.iter().map(|node| own_kind(function, node)).collect();
    let mut choosers = vec![Vec::new(); function.nodes.len()];
    for value in function.values() {
        for input in choices(&function[value]).unwrap_or_default() {
            choosers[input.index()].push(value);
        }
    }
    let mut changed: Vec<_> =
        (0..kinds.len()).filter(|&index| !choosers[index].is_empty()).collect();
    while let Some(input) = changed.pop() {
        for chooser in choosers[input].iter().map(|chooser| chooser.index()) {
            let joined = kinds[chooser].join(kinds[input]);
            if std::mem::replace(&mut kinds[chooser], joined) != joined {
                changed.push(chooser);
            }
        }
    }
    kinds
}

/// The operands that a node passes on unchanged, if that is all that it does.
fn choices(node: &Node) -> Option<&[Value]> {
    match node.op {
        _ if node.ty != Ty::I32 => None,
        Op::Phi | Op::Copy => Some(&node.args),
        Op::Lanewise(Lanewise::Select) => Some(&node.args[1..]),
        Op::Thread(ThreadOp::Compute(Compute::Select(Width::B32))) => Some(&node.args[..2]),
        _ => None,
    }
}

fn is_shuffle(op: Op) -> bool {
    matches!(op, Op::Thread(ThreadOp::Collective(Collective::Shuffle(_), _)))
}

/// For a matrix product whose results are `f32`: the type of `C`, and how many results there are.
fn single_sums(node: &Node) -> Option<(Element, usize)> {
    let Op::Thread(ThreadOp::Matrix(op, ..)) = node.op else { return None };
    let [c, d] = op.sums()?;
    (d == Element::F32).then(|| (c, op.result_count()))
}

/// The kind of a node before its choices are taken into account.
fn own_kind(function: &Function, node: &Node) -> Kind {
    match node.op {
        _ if choices(node).is_some() => Kind::Canonical,
        Op::Const(bits) if bits == CANONICAL_NAN || !f32::from_bits(bits as u32).is_nan() => {
            Kind::Canonical
        }
        op if is_shuffle(op) => Kind::Mixed,
        Op::Thread(ThreadOp::Result(_)) if single_sums(&function[node.args[0]]).is_some() => {
            Kind::Raw
        }
        Op::Thread(ThreadOp::Compute(op)) => match op {
            Compute::Float(FloatOp::Copysign | FloatOp::Test(_), ..) => Kind::Exact,
            Compute::Float(_, Type::F32, _) => Kind::Raw,
            Compute::Convert { from: Type::Bf16, mode, .. } if mode == FloatMode::default() => {
                Kind::Exact
            }
            Compute::Convert { to: Type::F32, from, .. } if from.is_float() => Kind::Raw,
            Compute::Convert { to: Type::F32, .. } => Kind::Canonical,
            _ => Kind::Exact,
        },
        _ => Kind::Exact,
    }
}

/// Whether a node's effect may depend on which NaN an operand is.
fn sees_bits(node: &Node) -> bool {
    use FloatOp::{Copysign, Max, Min};
    match node.op {
        Op::Thread(ThreadOp::Compute(op)) if choices(node).is_none() => match op {
            Compute::Float(
                Copysign | Min { xorsign_abs: true, .. } | Max { xorsign_abs: true, .. },
                ..,
            ) => true,
            Compute::Float(_, ty, _) | Compute::Compare { ty, .. } => ty != Type::F32,
            Compute::Convert { to, from, .. } => from != Type::F32 || to == Type::F64,
            Compute::Encode(_) => false,
            _ => true,
        },
        Op::Thread(ThreadOp::Probe(..)) => false,
        _ => choices(node).is_none(),
    }
}

/// Adds the nodes that make a value canonical. They are pure, so they need no place in a block
/// until the function is rebuilt.
fn canonical_form(function: &mut Function, raw: Value) -> Value {
    let block = function[raw].block;
    let origin = function.origin(raw);
    let mut add = |op, ty, args: &[Value]| {
        let value = function.add_node(op, ty, false, args, block);
        function.nodes[value.index()].origin = origin;
        value
    };
    let nan = add(Op::Const(CANONICAL_NAN), Ty::I32, &[]);
    let is_nan = add(Op::Lanewise(Lanewise::Float(Float::Unordered)), Ty::Bool, &[raw, raw]);
    add(Op::Lanewise(Lanewise::Select), Ty::I32, &[is_nan, nan, raw])
}
