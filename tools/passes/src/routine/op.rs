//! The operations within a basic block, and the functions with which passes make new ones.

use ptx_parser::{
    FunctionId, Guard, Immediate, Instruction, LocationId, Module, Opcode, Operand, Register, Span,
    StatementKind, Symbol, Type, isa,
};

/// A statement of a basic block, other than its terminator.
#[derive(Clone)]
pub struct Op {
    /// An instruction that does not leave the block, an unknown one, or a pragma.
    pub kind: StatementKind,
    pub origin: Origin,
}

/// Where a statement came from: its span in the input PTX, and its location in the source of that
/// PTX.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub span: Span,
    pub location: Option<LocationId>,
}

impl Op {
    pub fn new(instruction: Instruction, origin: Origin) -> Self {
        Self { kind: StatementKind::Instruction(instruction), origin }
    }

    pub fn instruction(&self) -> Option<&Instruction> {
        if let StatementKind::Instruction(instruction) = &self.kind {
            Some(instruction)
        } else {
            None
        }
    }

    pub fn instruction_mut(&mut self) -> Option<&mut Instruction> {
        if let StatementKind::Instruction(instruction) = &mut self.kind {
            Some(instruction)
        } else {
            None
        }
    }

    pub fn guard(&self) -> Option<Guard> {
        match &self.kind {
            StatementKind::Instruction(instruction) => instruction.guard,
            StatementKind::Unknown(unknown) => unknown.guard,
            _ => None,
        }
    }

    /// Returns the function that the operation calls directly, with any alias resolved.
    pub fn callee(&self, module: &Module) -> Option<FunctionId> {
        let call = self.instruction().filter(|call| call.mnemonic.opcode() == Opcode::Call)?;
        let Operand::Symbol(Symbol::Function(id), _) = call.operands[1] else { return None };
        Some(module.aliasee(id))
    }

    /// Describes the operation for a remark.
    pub fn name(&self) -> String {
        match &self.kind {
            StatementKind::Instruction(instruction) => format!("`{}`", instruction.mnemonic),
            StatementKind::Unknown(unknown) => {
                format!("the unknown instruction `{}`", unknown.name)
            }
            _ => "a pragma".into(),
        }
    }
}

/// Makes an instruction without a guard. Panics unless the mnemonic has a form with this many
/// operands.
pub fn instruction(mnemonic: &str, operands: impl Into<Vec<Operand>>) -> Instruction {
    let operands = operands.into();
    let found_form =
        isa::lookup(mnemonic).into_iter().find(|found| found.form.slots.len() == operands.len());
    Instruction {
        guard: None,
        mnemonic: found_form.expect("passes make only declared forms"),
        operands,
    }
}

/// Makes a `mov` to a scalar register, if one exists for its width and for this source.
pub fn copy(module: &Module, to: Register, from: Operand) -> Option<Instruction> {
    let ty = match module[to.variable].ty {
        ty @ (Type::Pred | Type::F32 | Type::F64) if !matches!(from, Operand::Register(_)) => ty,
        Type::Pred => Type::Pred,
        ty => Type::untyped(ty.bits()).filter(|ty| matches!(ty.bits(), 16 | 32 | 64))?,
    };
    let copy = instruction(&format!("mov.{ty}"), [Operand::Register(to), from]);
    module.check(&copy).is_ok().then_some(copy)
}

/// Makes the immediate of type `ty` that has these bits.
pub fn constant(bits: u64, ty: Type) -> Operand {
    Operand::Immediate(match ty {
        Type::F32 => Immediate::F32(bits as u32),
        Type::F64 => Immediate::F64(bits),
        Type::S16 => Immediate::Integer((bits as i16).into()),
        Type::S32 => Immediate::Integer((bits as i32).into()),
        _ => Immediate::Integer(bits as i64),
    })
}
