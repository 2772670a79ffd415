//! Decodes direct and indirect calls, and the calls of functions that the device provides.

use ptx_parser::{self as ptx, LabelKind, Modifier, Prototype, Symbol};

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::parameter::is_unsized;
use super::reach::shape;
use crate::compute::{Compute, Width};
use crate::program::{Callee, FunctionId, Operand, Operation, Service};

/// What the device provides for a function that a module only declares, and the words in each
/// result and parameter that it must be declared with.
pub fn service(function: &ptx::Function) -> Option<(Service, [&'static [u64]; 2])> {
    match function.name.as_str() {
        _ if function.body.is_some() => None,
        "vprintf" => Some((Service::Printf, [&[1], &[2, 2]])),
        "__assertfail" => Some((Service::AssertFail, [&[], &[2, 2, 1, 2, 2]])),
        "malloc" => Some((Service::Malloc, [&[2], &[2]])),
        "__cuda_syscall_aligned_malloc" => Some((Service::Malloc, [&[2], &[2, 2]])),
        "free" => Some((Service::Free, [&[], &[2]])),
        _ => None,
    }
}

impl<'a> Decoder<'a> {
    pub fn call(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[Modifier::Uni]);
        let (callee, prototype) = match instruction.operands[1..] {
            [ptx::Operand::Symbol(Symbol::Function(id), _), _] => {
                let function = &self.module[self.module.aliasee(id)];
                if let Some((service, words)) = service(function) {
                    return self.call_service(instruction, function, service, words);
                }
                (Callee::Direct(self.number_of(id)?), &function.prototype)
            }
            [_, _, ref targets] => {
                let (mut candidates, prototype) = self.candidates(targets)?;
                self.count_operands(candidates.len())?;
                candidates.dedup();
                (
                    Callee::Indirect { pointer: self.source_at(instruction, 1)?, candidates },
                    prototype,
                )
            }
            _ => return Err(Refusal::UnsupportedForm),
        };
        let arguments = self.arguments(instruction, prototype)?.concat();
        let actuals = instruction.operands[0].elements();
        let receivers = actuals
            .iter()
            .zip(&prototype.results)
            .map(|(actual, &formal)| self.receivers(actual, formal));
        let receivers = receivers.collect::<Decoded<Vec<_>>>()?;
        self.push(Operation::Call { callee, arguments, results: receivers.concat() });
        receivers.iter().zip(actuals).try_for_each(|(words, actual)| self.deliver(words, actual))
    }

    fn number_of(&self, id: ptx::FunctionId) -> Decoded<FunctionId> {
        let id = self.module.aliasee(id);
        if self.module[id].is_kernel {
            return Err(Refusal::CallOfKernel(self.module[id].name.clone()));
        }
        let number = self.context.reach.numbers.get(&id).copied();
        number.ok_or_else(|| Refusal::UndefinedFunction(self.module[id].name.clone()))
    }

    fn candidates(&self, targets: &ptx::Operand) -> Decoded<(Vec<FunctionId>, &'a Prototype)> {
        let targets = match *targets {
            ptx::Operand::Symbol(Symbol::Variable(table), _) => {
                self.module[table].listed_functions().collect()
            }
            ptx::Operand::Label(label) => match &self.body[label].kind {
                LabelKind::CallPrototype(prototype) => {
                    return Ok((self.context.reach.candidates(self.module, prototype), prototype));
                }
                LabelKind::CallTargets(targets) => targets.clone(),
                _ => return Err(Refusal::UnsupportedForm),
            },
            _ => return Err(Refusal::UnsupportedForm),
        };
        let prototype = &self.module[targets[0]].prototype;
        let expected = shape(self.module, prototype);
        if targets.iter().any(|&id| shape(self.module, &self.module[id].prototype) != expected) {
            return Err(Refusal::UnlikeCallTargets);
        }
        let mut numbers =
            targets.iter().map(|&id| self.number_of(id)).collect::<Decoded<Vec<_>>>()?;
        numbers.sort();
        Ok((numbers, prototype))
    }

    /// The words of each argument.
    fn arguments(
        &mut self,
        instruction: &ptx::Instruction,
        prototype: &Prototype,
    ) -> Decoded<Vec<Vec<Operand>>> {
        let [results, arguments] = [0, 2].map(|at| instruction.operands[at].elements());
        let is_variadic =
            prototype.parameters.last().is_some_and(|&id| is_unsized(&self.module[id]));
        let left_out = prototype.parameters.len().checked_sub(arguments.len());
        if results.len() != prototype.results.len()
            || left_out.is_none_or(|count| count > is_variadic.into())
        {
            return Err(Refusal::WrongArgumentCount);
        }
        let words = |(at, &formal)| match is_unsized(&self.module[formal]) {
            true => self.variadic_words(arguments.get(at), formal),
            false => self.words_of(&arguments[at], formal),
        };
        prototype.parameters.iter().enumerate().map(words).collect()
    }

    fn call_service(
        &mut self,
        instruction: &ptx::Instruction,
        function: &ptx::Function,
        service: Service,
        words: [&[u64]; 2],
    ) -> Decoded {
        if shape(self.module, &function.prototype) != words {
            return Err(Refusal::WrongServicePrototype(function.name.clone()));
        }
        let arguments = self.arguments(instruction, &function.prototype)?;
        let whole = |words: &Vec<Operand>| {
            if let [word] = words[..] { word } else { self.value(Compute::Pack(Width::B32), words) }
        };
        let arguments = arguments.iter().map(whole).collect();
        let Some(actual) = instruction.operands[0].elements().first() else {
            return self.only(Operation::weak_service(service, arguments, Vec::new()));
        };
        let words = self.receivers(actual, function.prototype.results[0])?;
        let result = self.temporary(Width::B64);
        self.push(Operation::weak_service(service, arguments, vec![result]));
        for (&word, half) in words.iter().zip(self.split(Operand::Register(result), Width::B64)) {
            self.assign(word, Compute::Move(Width::B32), &[half]);
        }
        self.deliver(&words, actual)
    }
}
