//! The promises that `program.rs` makes to the engines.

use ptxrun_machine::compute::Width;
use ptxrun_machine::program::{Callee, Function, Operand, Operation, Program, Register};

pub fn assert_well_formed(program: &Program) {
    assert_eq!(program.stack_bytes % 16, 0);
    for function in &program.functions {
        let last = function.body.last().expect("a body");
        let leaves = matches!(
            last.operation,
            Operation::Exit
                | Operation::Return
                | Operation::Trap
                | Operation::Branch { .. }
                | Operation::BranchTable { .. }
        );
        assert!(leaves && last.guard.is_none(), "{} runs off its end", function.name);
        assert!(function.frame_bytes % 16 == 0 && function.frame_bytes <= program.stack_bytes);
        for instruction in &function.body {
            let guard =
                instruction.guard.map(|guard| function.registers[guard.predicate.0 as usize]);
            let fits = guard.is_none_or(|width| width == Width::Pred)
                && fits(program, function, &instruction.operation);
            assert!(fits, "in {}: {instruction:?}", function.name);
        }
    }
}

fn fits(program: &Program, function: &Function, operation: &Operation) -> bool {
    let width = |register: &Register| function.registers[register.0 as usize];
    let is = |operand: &Operand, wanted: Width| match operand {
        Operand::Register(register) => width(register) == wanted,
        Operand::Immediate(bits) => *bits <= wanted.mask(),
    };
    let is_address = |base: &Operand| is(base, Width::B32) || is(base, Width::B64);
    let in_body = |target: &u32| (*target as usize) < function.body.len();
    match operation {
        Operation::Compute { op, result, operands } => {
            let wanted = op.operand_widths();
            width(result) == op.result_width()
                && operands.len() == wanted.len()
                && operands.iter().zip(wanted).all(|(operand, wanted)| is(operand, wanted))
        }
        Operation::Load { access, results } => {
            is_address(&access.base)
                && results.iter().all(|result| width(result) >= access.ty.width())
        }
        Operation::Store { access, values } => {
            let holds = |value: &Operand| matches!(value, Operand::Register(r) if width(r) > access.ty.width());
            is_address(&access.base)
                && values.iter().all(|value| is(value, access.ty.width()) || holds(value))
        }
        Operation::Atomic { access, result, operands, .. } => {
            is_address(&access.base)
                && operands.iter().all(|operand| is(operand, access.ty.width()))
                && result.iter().all(|result| width(result) == access.ty.width())
        }
        Operation::Barrier { id, threads, vote, .. } => {
            is(id, Width::B32)
                && threads.iter().all(|threads| is(threads, Width::B32))
                && is(vote, Width::Pred)
        }
        Operation::Collective { members, result, flag, .. } => {
            is(members, Width::B32)
                && result.iter().all(|result| width(result) == Width::B32)
                && flag.iter().all(|flag| width(flag) == Width::Pred)
        }
        Operation::Branch { target } => in_body(target),
        Operation::BranchTable { index, targets } => {
            is(index, Width::B32) && targets.iter().all(in_body)
        }
        Operation::Call { callee, arguments, results } => {
            let callees = match callee {
                Callee::Direct(id) => std::slice::from_ref(id),
                Callee::Indirect { candidates, .. } => candidates,
            };
            let matches = |target: &Function| {
                (target.parameters.len(), target.results.len()) == (arguments.len(), results.len())
                    && (target.address.is_some() || matches!(callee, Callee::Direct(_)))
            };
            arguments.iter().all(|argument| is(argument, Width::B32))
                && results.iter().all(|result| width(result) == Width::B32)
                && callees.iter().all(|id| id.0 != 0 && matches(&program.functions[id.0 as usize]))
        }
        Operation::Return => !std::ptr::eq(function, &program.functions[0]),
        _ => true,
    }
}
