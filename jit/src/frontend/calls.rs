//! Translates calls. A call is inlined where that is possible and affordable. Otherwise it becomes
//! a suspension, which the scheduler serves.

use std::mem::offset_of;

use ptxrun_analysis::hooks::Action;
use ptxrun_machine::compute::Width;
use ptxrun_machine::program::{Callee, FunctionId, Operand, Register, Site};

use super::{Activation, Translator};
use crate::abi::{Context, KERNEL};
use crate::expand::ty_of;
use crate::ir::{HostCall, Location, Slot, Terminator, Ty, Value, Wait};

/// Past this many instructions, only callees that are no larger than a call are still inlined.
const INLINING_BUDGET: usize = 20_000;
const CALL_INSTRUCTIONS: usize = 24;
const MAX_INLINING_DEPTH: usize = 64;
const MAX_INLINED_CANDIDATES: usize = 8;

impl<'a> Translator<'a> {
    pub(super) fn outermost(&mut self, function: FunctionId) {
        let mut at = self.activation(function, 0, None);
        for (index, &parameter) in at.function.parameters.iter().enumerate() {
            let word = self.b.restore(Slot::message(index), Ty::I32);
            self.write(&at, parameter, word);
        }
        self.body(&mut at);
        for (index, &result) in at.function.results.iter().enumerate() {
            let word = self.read(&at, result);
            self.b.save(Slot::message(index), word);
        }
        self.b.terminate(Terminator::Return);
    }

    fn activation(
        &mut self,
        id: FunctionId,
        frame_offset: u32,
        call: Option<Location>,
    ) -> Activation<'a> {
        let function = &self.setting.program.functions[id.0 as usize];
        Activation {
            function,
            registers: function
                .registers
                .iter()
                .map(|&width| self.b.variable(ty_of(width), false))
                .collect(),
            frame_offset,
            call,
            site: Site { function: id, pc: 0 },
            location: Location(0),
            labels: vec![None; function.body.len()],
            after_return: self.b.new_block(),
        }
    }

    /// The local address of the outermost function's frame.
    pub(super) fn frame_base(&mut self) -> Value {
        match self.inlined[0] {
            KERNEL => self.b.int(Ty::I32, 0),
            _ => self.b.field(Ty::I32, offset_of!(Context, frame_base)),
        }
    }

    pub(super) fn call(
        &mut self,
        at: &Activation<'a>,
        callee: &Callee,
        arguments: &[Operand],
        results: &[Register],
    ) {
        let arguments: Vec<_> =
            arguments.iter().map(|&word| self.operand(at, word, Width::B32)).collect();
        let (pointer, candidates) = match callee {
            Callee::Direct(callee) => {
                return self.direct_call(at, *callee, &arguments, results, true);
            }
            Callee::Indirect { pointer, candidates } => (self.whole(at, *pointer), candidates),
        };
        let after = self.b.new_block();
        for &candidate in candidates {
            let Some(address) = self.setting.program.functions[candidate.0 as usize].address else {
                continue;
            };
            let chosen = self.b.equal(pointer, address as i64);
            let next = self.b.new_block();
            self.b.require(chosen, next);
            self.direct_call(
                at,
                candidate,
                &arguments,
                results,
                candidates.len() <= MAX_INLINED_CANDIDATES,
            );
            self.b.terminate(Terminator::Jump(after));
            self.b.block = next;
        }
        self.fail(at, HostCall::BadCallTarget, &[pointer]);
        self.b.block = after;
    }

    fn direct_call(
        &mut self,
        at: &Activation<'a>,
        callee: FunctionId,
        arguments: &[Value],
        results: &[Register],
        may_inline: bool,
    ) {
        let location = at.location;
        let frame_offset = at.frame_offset.saturating_add(at.function.frame_bytes);
        let function = &self.setting.program.functions[callee.0 as usize];
        let budget = if function.body.len() <= CALL_INSTRUCTIONS {
            2 * INLINING_BUDGET
        } else {
            INLINING_BUDGET
        };
        let obstacles = [
            (!may_inline, "the pointer may name too many functions"),
            (self.inlined.contains(&callee), "it is recursive"),
            (self.inlined.len() >= MAX_INLINING_DEPTH, "the calls are nested too deep"),
            (self.instructions + function.body.len() > budget, "the caller has grown too large"),
        ];
        let obstacle =
            obstacles.into_iter().find_map(|(applies, reason)| applies.then_some(reason));
        let line = || self.setting.source.map(|source| source.line(at.site));
        let name = &function.name;
        match obstacle {
            Some(reason) => self.pass.remark(Action::Declined, || {
                (line(), format!("to inline {name}, because {reason}"))
            }),
            None => self.pass.remark(Action::Inlined, || (line(), name.clone())),
        }
        let words: Vec<_> = if obstacle.is_none() {
            let mut inner = self.activation(callee, frame_offset, Some(location));
            function
                .parameters
                .iter()
                .zip(arguments)
                .for_each(|(&to, &word)| self.write(&inner, to, word));
            self.body(&mut inner);
            function.results.iter().map(|&result| self.read(&inner, result)).collect()
        } else {
            self.b.suspend(Wait::Call { callee, frame_offset, location }, arguments);
            (0..results.len()).map(|index| self.b.restore(Slot::message(index), Ty::I32)).collect()
        };
        results.iter().zip(words).for_each(|(&result, word)| self.write(at, result, word));
    }
}
