//! The dynamic stack, from which `alloca` takes its bytes.
//!
//! It lies at the start of the kernel's frame and grows downwards. Local address 0 holds its
//! pointer.

use ptx_parser as ptx;
use ptx_parser::isa::Role;
use smallvec::smallvec;

use super::function::{Decoded, Decoder};
use super::operand::{machine_type, resize, width};
use crate::compute::{Comparison, IntegerOp, Type, Width};
use crate::program::{Access, Function, Instruction, Operand, Operation, Register, Service};
use crate::space::Space;

/// The lowest address that an allocation may have.
const BOTTOM: u64 = 16;
const MIN_ALIGNMENT: i64 = 16;
const MIN_BYTES: u32 = 16 << 10;

const POINTER: Access = Access::weak(Space::Local, Type::U32, Operand::Immediate(0), 0);

fn set(pointer: Operand) -> Operation {
    Operation::Store { access: POINTER, values: smallvec![pointer] }
}

impl Decoder<'_> {
    /// Adds the test for an overflow, by which [`provide`] knows the functions that use the dynamic
    /// stack.
    fn set_pointer(&mut self, pointer: Operand, overflows: Operand) -> Decoded {
        let fault = Operation::weak_service(Service::Overflow, Vec::new(), Vec::new());
        self.push_if(overflows, fault);
        self.only(set(pointer))
    }

    fn pointer(&mut self) -> Operand {
        let pointer = self.temporary(Width::B32);
        self.push_unguarded(Operation::Load { access: POINTER, results: smallvec![pointer] });
        Operand::Register(pointer)
    }

    fn give_pointer(&mut self, instruction: &ptx::Instruction, pointer: Operand) -> Decoded {
        self.write(
            &instruction.operands[0],
            resize(Type::U32, width(instruction.mnemonic.types[0])),
            &[pointer],
        )
    }

    pub fn alloca(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let alignment = instruction.constant(Role::Alignment).unwrap_or(MIN_ALIGNMENT);
        let size = self.required_source(instruction, Role::Size)?;
        let ty = machine_type(instruction.mnemonic.types[0]);
        let size =
            self.integer_value(IntegerOp::Min, ty, size, Operand::Immediate(i32::MAX as u64));
        let size = self.resized(size, ty, Width::B32);
        let old = self.pointer();
        let lower = self.integer_value(IntegerOp::Sub, Type::U32, old, size);
        let mask = Operand::Immediate(-alignment.max(MIN_ALIGNMENT) as u64 & Width::B32.mask());
        let new = self.integer_value(IntegerOp::And, Type::U32, lower, mask);
        let overflows =
            self.compare_values(Comparison::Lt, Type::S32, new, Operand::Immediate(BOTTOM));
        self.set_pointer(new, overflows)?;
        self.give_pointer(instruction, new)
    }

    pub fn save_stack(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let pointer = self.pointer();
        self.set_pointer(pointer, Operand::Immediate(0))?;
        self.give_pointer(instruction, pointer)
    }

    pub fn restore_stack(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let pointer = self.required_source(instruction, Role::A)?;
        let pointer =
            self.resized(pointer, machine_type(instruction.mnemonic.types[0]), Width::B32);
        let overflows =
            self.compare_values(Comparison::Lt, Type::S32, pointer, Operand::Immediate(BOTTOM));
        self.set_pointer(pointer, overflows)
    }
}

fn allocates(function: &Function) -> bool {
    let overflows = |it: &Instruction| {
        matches!(it.operation, Operation::Service { service: Service::Overflow, .. })
    };
    function.body.iter().any(overflows)
}

/// If any function allocates, makes room for that, and has each give its allocations back when it
/// returns.
pub fn provide(functions: &mut [Function], stack_limit: u32, alignment: u32) {
    if !functions.iter().any(allocates) {
        return;
    }
    let (kernel, callees) = functions.split_at_mut(1);
    let kernel = &mut kernel[0];
    let top = (stack_limit.max(MIN_BYTES) + BOTTOM as u32).next_multiple_of(alignment);
    kernel.frame_bytes += top;
    for instruction in &mut kernel.body {
        if let Operation::FrameAddress { offset, .. } = &mut instruction.operation {
            *offset += top;
        }
    }
    kernel.names.frame_offsets.values_mut().for_each(|offset| *offset += top);
    enclose(kernel, set(Operand::Immediate(top.into())), None);
    for function in callees.iter_mut().filter(|function| allocates(function)) {
        let saved = Register(function.registers.len() as u32);
        function.registers.push(Width::B32);
        let save = Operation::Load { access: POINTER, results: smallvec![saved] };
        enclose(function, save, Some(set(Operand::Register(saved))));
    }
}

/// Puts one operation before the body, and another before each return.
fn enclose(function: &mut Function, first: Operation, last: Option<Operation>) {
    let mut body =
        vec![Instruction { guard: None, operation: first, origin: function.body[0].origin }];
    let mut places = Vec::new();
    for instruction in std::mem::take(&mut function.body) {
        places.push(body.len() as u32);
        if let (Operation::Return, Some(last)) = (&instruction.operation, &last) {
            body.push(Instruction { operation: last.clone(), ..instruction });
        }
        body.push(instruction);
    }
    for instruction in &mut body {
        instruction
            .operation
            .jump_targets_mut()
            .iter_mut()
            .for_each(|target| *target = places[*target as usize]);
    }
    function.body = body;
    function.names.prologue += 1;
}
