//! Chooses how the threads of a kernel keep their local memory.

use ptxrun_machine::space::Space;
use rustc_hash::FxHashMap;

use crate::ir::{Function, HostCall, Op, Terminator, ThreadOp, Wait};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stack {
    /// Each thread has its own, and those of a warp are interleaved word by word.
    Interleaved,
    /// Threads run one after another, each to its end, and all use one plain stack.
    Reused,
    /// All threads share one plain stack, which holds only tables of constants.
    Constant,
}

impl Stack {
    pub fn of_kernel(function: &Function, lanes: u32) -> Self {
        match lanes {
            _ if holds_only_constants(function) => Self::Constant,
            1 => Self::Reused,
            _ => Self::Interleaved,
        }
    }
}

/// Whether each byte of local memory only ever gets one constant, and only the kernel's own loads
/// read it.
pub fn holds_only_constants(function: &Function) -> bool {
    let mut bytes = FxHashMap::default();
    let mut is_harmless = |op: Op, args: &[_]| match op {
        Op::Thread(ThreadOp::Store(access)) if access.space == Space::Local => {
            let size = usize::from(access.element_bytes);
            let Some(start) = function.constant(args[0]) else { return false };
            (start..).step_by(size).zip(&args[1..]).all(|(start, &element)| {
                function.constant(element).is_some_and(|bits| {
                    let mut written = (start..).zip(bits.to_le_bytes()).take(size);
                    written.all(|(at, byte)| *bytes.entry(at).or_insert(byte) == byte)
                })
            })
        }
        Op::Thread(ThreadOp::Load(access, _)) if access.space == Space::Local => true,
        _ if let Some(access) = op.access() => !access.may_be_local(),
        Op::Thread(ThreadOp::Host(HostCall::Service(_), _) | ThreadOp::Matrix(..)) => false,
        _ => true,
    };
    function.values().all(|value| is_harmless(function[value].op, &function[value].args))
        && !(function.blocks.iter())
            .any(|it| matches!(it.terminator, Terminator::Suspend(Wait::Call { .. }, _)))
}
