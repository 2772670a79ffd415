//! Passes the arguments and results of an inlined call. Its `.param` variables become local memory,
//! which `promote` then turns into registers where it can.

use ptx_parser::{
    Base, FunctionId, Instruction, Module, Opcode, Operand, StateSpace, Symbol, Type, VariableId,
};
use rustc_hash::FxHashMap;

use super::Refusal;
use super::promote::named_address;
use crate::effects::uses_parameter_space;
use crate::routine::{Op, Origin, Routine, instruction};

/// Finds the `.param` variables that belong to a single call, and that the callee's copy can
/// therefore take over.
///
/// Each variable that the body declares has a score: 1 for a call that names it, 0 for a plain load
/// or store, and 2 for any other use. So the private ones have a total of exactly 1.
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

/// The formal parameters and results of a call that can be inlined. Each has its actual operand,
/// and whether it is a result.
pub struct Binding(Vec<(VariableId, Operand, bool)>);

/// The variables and instructions that replace a call's passing of values.
pub struct Passing {
    /// Each formal, with the caller's variable that stands for it.
    pub variables: Vec<(VariableId, VariableId)>,
    /// The instructions that set the arguments.
    pub before: Vec<Op>,
    /// The instructions that fetch the results.
    pub after: Vec<Op>,
}

impl Binding {
    /// Pairs each formal with its actual operand, without changing anything. Fails if one cannot be
    /// passed without a call.
    pub fn check(
        module: &Module,
        call: &Instruction,
        callee: FunctionId,
        private: &PrivateParameters,
    ) -> Result<Self, Refusal> {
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
                let Some(actual) = actuals.elements().get(at).filter(fits) else {
                    return Err(Refusal::Argument(module[formal].name.clone()));
                };
                pairs.push((formal, actual.clone(), is_result));
            }
        }
        Ok(Self(pairs))
    }

    /// Gives each formal a variable in the caller: the `.param` variable that was passed, or else a
    /// new one.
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

/// Makes the instruction that moves a scalar between a register or constant and a parameter of its
/// size, if there is one.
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
