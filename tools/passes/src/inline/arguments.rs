//! How arguments and results pass once there is no call. `.param` variables become local memory.

use ptx_parser::{
    Base, FunctionId, Instruction, Module, Opcode, Operand, StateSpace, Symbol, Type, VariableId,
};
use rustc_hash::FxHashMap;

use super::promote::named_address;
use crate::effects::uses_parameter_space;
use crate::routine::{Op, Origin, Routine, instruction};

/// For each `.param` variable that a body declares, how many calls name it. Any use but a plain
/// access spoils it.
pub struct PrivateParameters(FxHashMap<VariableId, usize>);

impl PrivateParameters {
    pub fn of(routine: &Routine, module: &Module) -> Self {
        let declared =
            routine.variables.iter().filter(|&&id| module[id].space == StateSpace::Param);
        let mut uses: FxHashMap<_, _> = declared.map(|&id| (id, 0)).collect();
        for op in routine.ops() {
            let weight = match op.instruction() {
                Some(call) if call.mnemonic.opcode() == Opcode::Call => 1,
                Some(access) if uses_parameter_space(access) && named_address(access).is_some() => {
                    0
                }
                _ => 2,
            };
            op.variables().for_each(|id| _ = uses.entry(id).and_modify(|count| *count += weight));
        }
        Self(uses)
    }

    fn is_private(&self, id: VariableId) -> bool {
        self.0.get(&id) == Some(&1)
    }
}

/// Each formal of a call that can be inlined, with its actual and whether it is a result.
pub struct Binding(Vec<(VariableId, Operand, bool)>);

pub struct Passing {
    /// Each formal, and the caller's variable that stands for it.
    pub variables: Vec<(VariableId, VariableId)>,
    pub before: Vec<Op>,
    pub after: Vec<Op>,
}

impl Binding {
    pub fn check(
        module: &Module,
        call: &Instruction,
        callee: FunctionId,
        private: &PrivateParameters,
    ) -> Result<Self, String> {
        let prototype = &module[callee].prototype;
        let mut pairs = Vec::new();
        for (formals, actuals, is_result) in [
            (&prototype.results, &call.operands[0], true),
            (&prototype.parameters, &call.operands[2], false),
        ] {
            for (at, &formal) in formals.iter().enumerate() {
                let fits = |actual: &&Operand| match **actual {
                    Operand::Symbol(Symbol::Variable(id), _) => {
                        let actual = &module[id];
                        let formal = &module[formal];
                        private.is_private(id)
                            && formal.space == StateSpace::Param
                            && formal.size() == actual.size()
                    }
                    Operand::Sink => is_result,
                    _ => transfer(module, formal, actual, is_result).is_some(),
                };
                let unfit = || {
                    format!(
                        "`{}` is not passed a value of its own, of its size",
                        module[formal].name
                    )
                };
                pairs.push((
                    formal,
                    actuals.elements().get(at).filter(fits).ok_or_else(unfit)?.clone(),
                    is_result,
                ));
            }
        }
        Ok(Self(pairs))
    }

    pub fn apply(self, routine: &mut Routine, module: &mut Module, origin: Origin) -> Passing {
        let mut passing = Passing { variables: Vec::new(), before: Vec::new(), after: Vec::new() };
        for (formal, actual, is_result) in self.0 {
            let copy = match actual {
                Operand::Symbol(Symbol::Variable(id), _) => id,
                _ => routine.declare(module, module[formal].clone()),
            };
            let ops = if is_result { &mut passing.after } else { &mut passing.before };
            ops.extend(
                transfer(module, copy, &actual, is_result)
                    .map(|transfer| Op::new(transfer, origin)),
            );
            if module[copy].space == StateSpace::Param {
                let alignment = Some(module[formal].align().max(module[copy].align()));
                let variable = &mut module.variables[copy.0 as usize];
                variable.space = StateSpace::Local;
                variable.alignment = alignment;
                variable.pointer = None;
            }
            passing.variables.push((formal, copy));
        }
        passing
    }
}

/// The instruction that moves a scalar between a register or constant and a parameter of its size.
fn transfer(
    module: &Module,
    variable: VariableId,
    actual: &Operand,
    is_result: bool,
) -> Option<Instruction> {
    let formal = &module[variable];
    let ty = match *actual {
        Operand::Immediate(_) => formal.ty,
        Operand::Register(register) if module[register.variable].ty.bits() == formal.ty.bits() => {
            Type::untyped(formal.ty.bits()).unwrap_or(formal.ty)
        }
        _ => return None,
    };
    let (verb, parameter) = match (formal.space, is_result) {
        (StateSpace::Reg, _) => {
            ("mov", Operand::Register(ptx_parser::Register { variable, index: 0, component: None }))
        }
        (_, true) => ("ld.param", Operand::Address(Base::Variable(variable), 0)),
        (_, false) => ("st.param", Operand::Address(Base::Variable(variable), 0)),
    };
    let mnemonic = format!("{verb}.{ty}");
    if formal.size() != ty.bytes().into() || ptx_parser::isa::lookup(&mnemonic).is_empty() {
        return None;
    }
    let operands =
        if is_result { [actual.clone(), parameter] } else { [parameter, actual.clone()] };
    Some(instruction(&mnemonic, operands)).filter(|transfer| module.check(transfer).is_ok())
}
