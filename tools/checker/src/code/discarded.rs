//! Finds the threads that load a value and can do nothing with it.
//!
//! If a tensor has fewer elements than a block has threads, Triton lets several threads load each,
//! and only one of them store. The others' loads race with that store, but cannot change a result.

use ptxrun_machine::compute::{Compute, IntegerOp};
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{Instruction, Operand, Operation, Register, Site, Special};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Code;

/// A guard that takes more steps than this from the thread's index is taken as unknown.
const MAX_DEPTH: usize = 12;

/// One function's instructions, by the registers that they read and write.
struct Uses<'a> {
    readers: FxHashMap<Register, Vec<&'a Instruction>>,
    writers: FxHashMap<Register, Vec<&'a Instruction>>,
}

impl Code {
    /// Returns for each thread of a block whether what it loads at this site leads only to stores
    /// whose guards its index turns off.
    pub fn discarding_threads(&self, load: Site, block: Dim3) -> Vec<bool> {
        let mut uses = Uses { readers: FxHashMap::default(), writers: FxHashMap::default() };
        let function = &self.program.functions[load.function.0 as usize];
        for instruction in &function.body {
            let note = |table: &mut FxHashMap<_, Vec<_>>, registers: &[Register]| {
                registers.iter().for_each(|&it| table.entry(it).or_default().push(instruction))
            };
            note(&mut uses.readers, &instruction.reads());
            note(&mut uses.writers, &instruction.writes());
        }
        // What a device function returns has uses that are not seen here.
        let is_in_kernel = load.function.0 == 0;
        let effects = uses.effects_of(&function.body[load.pc as usize]);
        let discards = |thread| {
            let is_off = |effect: &&Instruction| uses.is_off(effect, block.position(thread));
            is_in_kernel && !effects.is_empty() && effects.iter().all(is_off)
        };
        (0..block.volume()).map(discards).collect()
    }
}

impl<'a> Uses<'a> {
    /// Returns the instructions that do more than compute with what follows from the load.
    fn effects_of(&self, load: &Instruction) -> Vec<&'a Instruction> {
        let mut work = load.writes().to_vec();
        let mut seen = FxHashSet::default();
        let mut effects = Vec::new();
        while let Some(register) = work.pop() {
            let readers = self.readers.get(&register).filter(|_| seen.insert(register));
            for &reader in readers.into_iter().flatten() {
                match reader.operation {
                    Operation::Compute { result, .. } => work.push(result),
                    _ => effects.push(reader),
                }
            }
        }
        effects
    }

    fn is_off(&self, instruction: &Instruction, thread: Dim3) -> bool {
        instruction.guard.is_some_and(|guard| {
            self.value(guard.predicate, thread, MAX_DEPTH) == Some(guard.negated.into())
        })
    }

    /// Returns what a register holds in a thread, if the thread's index decides that.
    fn value(&self, register: Register, thread: Dim3, depth: usize) -> Option<u64> {
        let [Instruction { guard: None, operation, .. }] = self.writers.get(&register)?[..] else {
            return None;
        };
        let depth = depth.checked_sub(1)?;
        match operation {
            &Operation::Special { register: Special::ThreadIndex(axis), .. } => {
                Some(thread.axis(axis).into())
            }
            Operation::Compute { op, operands, .. } => {
                let values: [_; 4] = std::array::from_fn(|index| match operands.get(index) {
                    Some(&Operand::Register(register)) => self.value(register, thread, depth),
                    Some(&Operand::Immediate(value)) => Some(value),
                    None => Some(0),
                });
                // The test of the index is joined to the program's own mask, which is not known.
                if matches!(op, Compute::Integer(IntegerOp::And, _))
                    && values[..2].contains(&Some(0))
                {
                    return Some(0);
                }
                Some(op.evaluate([values[0]?, values[1]?, values[2]?, values[3]?]))
            }
            _ => None,
        }
    }
}
