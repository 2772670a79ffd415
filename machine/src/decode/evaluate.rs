//! One instruction on constants, for a constant folder: decoded and computed just as the engines
//! would.

use ptx_parser::{self as ptx, Module};

use super::function::Decoder;
use super::{Addresses, Context, layout};
use crate::program::{Operand, Operation};

/// The bits of each register that the instruction writes if its guard holds. Gives `None` unless
/// they follow from `known` alone, and are all that the instruction changes. Only scalars of up to
/// 64 bits are covered.
pub fn evaluate(
    module: &Module,
    instruction: &ptx::Instruction,
    known: impl Fn(ptx::Register) -> Option<u64>,
) -> Option<Vec<(ptx::Register, u64)>> {
    let (results, sources) = instruction.operands.split_first()?;
    let results = registers(module, results.elements())?;
    let sources = registers(module, sources.iter().flat_map(ptx::Operand::elements))?;
    let inputs: Vec<_> =
        sources.into_iter().map(|it| Some((it, known(it)?))).collect::<Option<_>>()?;
    let is_call = instruction.mnemonic.opcode() == ptx::Opcode::Call;
    if is_call || instruction.mnemonic.has(ptx::Modifier::Cc) {
        return None;
    }

    let addresses = Addresses::default();
    let body = ptx::Body::default();
    let context = Context {
        module,
        symbols: layout::Symbols::new(module, &addresses),
        signature: Default::default(),
        reach: Default::default(),
        shared: Default::default(),
        thread_variables: Default::default(),
    };
    // Any function will do, since the instruction names nothing of its own but registers.
    let mut decoder = Decoder::new(&context, module.functions.first()?, &body);
    decoder.instruction(&ptx::Instruction { guard: None, ..instruction.clone() }).ok()?;
    let inputs: Vec<_> =
        inputs.into_iter().map(|(it, bits)| (decoder.register(it), bits)).collect();
    let results: Vec<_> = results.into_iter().map(|it| (it, decoder.register(it))).collect();

    let mut values = vec![None; decoder.output.registers.len()];
    inputs.into_iter().for_each(|(register, bits)| values[register.0 as usize] = Some(bits));
    for step in &decoder.output.body {
        let Operation::Compute { op, result, operands } = &step.operation else { return None };
        let mut bits = [0; 4];
        for (bits, operand) in bits.iter_mut().zip(operands) {
            *bits = match *operand {
                Operand::Register(register) => values[register.0 as usize]?,
                Operand::Immediate(bits) => bits,
            };
        }
        values[result.0 as usize] = Some(op.evaluate(bits));
    }
    results.into_iter().map(|(it, register)| Some((it, values[register.0 as usize]?))).collect()
}

/// Gives `None` if an operand is anything but a scalar register, a constant or a sink.
fn registers<'a>(
    module: &Module,
    operands: impl IntoIterator<Item = &'a ptx::Operand>,
) -> Option<Vec<ptx::Register>> {
    let valued = operands
        .into_iter()
        .filter(|it| !matches!(it, ptx::Operand::Immediate(_) | ptx::Operand::Sink));
    let scalar = |operand: &ptx::Operand| {
        use ptx::Operand::{Not, Register, Selected};
        let (Register(register) | Not(register) | Selected(register, _)) = *operand else {
            return None;
        };
        let variable = &module[register.variable];
        (variable.lanes == 1 && variable.ty.bits() <= 64).then_some(register)
    };
    valued.map(scalar).collect()
}
