//! Scalar replacement of aggregates, for the parameters of inlined calls.
//!
//! A parameter moves into registers, one for each field, if it is only loaded and stored by name,
//! and no two different fields overlap. Otherwise it stays in local memory.

use std::collections::{BTreeMap, BTreeSet};

use ptx_parser::{Base, Instruction, Modifier, Module, Opcode, Operand, Type, VariableId};

use crate::routine::{Op, Routine, constant, copy};

/// The offset and size, in bytes, of a part of a variable that is accessed as one value.
type Field = (i64, u32);

/// Returns the variable and offset that a load or store names, and the operand that holds its
/// values.
pub fn named_address(access: &Instruction) -> Option<(VariableId, i64, &Operand)> {
    match (access.mnemonic.opcode(), &access.operands[..]) {
        (Opcode::Ld, [values, Operand::Address(Base::Variable(id), offset)])
        | (Opcode::St, [Operand::Address(Base::Variable(id), offset), values]) => {
            Some((*id, *offset, values))
        }
        _ => None,
    }
}

/// Promotes what it can of `variables`, which were parameters and are now declared as local memory.
/// The accesses to the others change from `.param` to `.local`.
pub fn run(routine: &mut Routine, module: &mut Module, variables: &[VariableId]) {
    // Each variable's fields, or `None` once it has a use that a `mov` cannot replace.
    let mut layouts: BTreeMap<_, _> =
        variables.iter().map(|&id| (id, Some(BTreeSet::new()))).collect();
    for op in routine.ops() {
        for id in op.variables() {
            let Some(layout) = layouts.get_mut(&id) else { continue };
            match (layout.as_mut(), op.instruction().and_then(|access| fields(module, access))) {
                (Some(known), Some(fields)) => {
                    known.extend(fields.into_iter().map(|(field, _)| field))
                }
                _ => *layout = None,
            }
        }
    }
    let are_disjoint = |fields: &&BTreeSet<Field>| {
        fields.iter().zip(fields.iter().skip(1)).all(|(a, b)| a.0.saturating_add(a.1.into()) <= b.0)
    };
    let promoted: BTreeMap<_, _> = layouts
        .iter()
        .filter_map(|(&id, layout)| Some((id, layout.as_ref().filter(are_disjoint)?)))
        .collect();
    let mut registers = BTreeMap::new();
    for (&id, &fields) in &promoted {
        for &(offset, bytes) in fields {
            let ty = Type::untyped(8 * bytes).unwrap_or(Type::B64);
            registers.insert((id, offset), routine.new_register(module, "%argument", ty));
        }
    }
    routine.variables.retain(|id| !promoted.contains_key(id));

    for block in &mut routine.blocks {
        for mut op in std::mem::take(&mut block.ops) {
            let origin = op.origin;
            if let Some(access) = op.instruction_mut()
                && let Some((id, ..)) =
                    named_address(access).filter(|(id, ..)| layouts.contains_key(id))
            {
                if promoted.contains_key(&id) {
                    let moves = fields(module, access).into_iter().flatten().filter_map(
                        |((offset, _), value)| {
                            let field = registers[&(id, offset)];
                            match (access.mnemonic.opcode(), value) {
                                (Opcode::Ld, Operand::Register(to)) => {
                                    copy(module, to, Operand::Register(field))
                                }
                                (_, value) => copy(module, field, value),
                            }
                        },
                    );
                    block
                        .ops
                        .extend(moves.map(|mov| {
                            Op::new(Instruction { guard: access.guard, ..mov }, origin)
                        }));
                    continue;
                }
                make_local(access);
            }
            block.ops.push(op);
        }
    }
}

/// Returns each field that a load or store accesses, with the operand for it, if a `mov` can do the
/// same.
fn fields(module: &Module, access: &Instruction) -> Option<Vec<(Field, Operand)>> {
    let (_, offset, values) = named_address(access)?;
    let ty = access.mnemonic.types[0];
    if !matches!(ty.bits(), 16 | 32 | 64) || values.elements().len() != access.mnemonic.lanes() {
        return None;
    }
    let values = values.elements().iter().zip(0..).filter(|(value, _)| **value != Operand::Sink);
    let field = |(value, lane): (&Operand, i64)| {
        let value = match *value {
            Operand::Register(register) if module[register.variable].ty.bits() == ty.bits() => {
                value.clone()
            }
            Operand::Immediate(number) => constant(number.bits(ty)?, Type::B64),
            _ => return None,
        };
        Some(((offset.checked_add(lane * i64::from(ty.bytes()))?, ty.bytes()), value))
    };
    values.map(field).collect()
}

fn make_local(access: &mut Instruction) {
    for modifier in &mut access.mnemonic.modifiers {
        if matches!(modifier, Modifier::Param | Modifier::ParamFunc) {
            *modifier = Modifier::Local;
        }
    }
}
