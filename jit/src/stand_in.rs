//! Rewrites a program so that the emulator gives the results of compiled code, to the last bit.
//!
//! The emulator's approximate functions are a GPU's, and the JIT's are series. So each becomes the
//! exact instructions that do what its expansion does. Tensor cores likewise add in the JIT's order.

use std::sync::Arc;

use ptxrun_machine::compute::{
    Comparison, Compute, FloatMode, FloatOp, IntegerOp, Rounding, Type, Width,
};
use ptxrun_machine::program::{Function, Instruction, Operand, Operation, Program, Register, Site};
use rustc_hash::FxHashMap;

use crate::expand;
use crate::ir::{Builder, Float, Lanewise, Op, Ty, Value};

pub struct StandIn {
    pub program: Arc<Program>,
    /// For each function, where each original instruction now starts. It is empty if nothing has
    /// changed.
    starts: Vec<Vec<u32>>,
}

fn is_approximate(instruction: &Instruction) -> bool {
    matches!(instruction.operation,
        Operation::Compute { op: Compute::Float(op, ..), .. } if op.is_approximate())
}

impl StandIn {
    /// Returns `None` for a program with approximations of halves.
    pub fn new(original: &Arc<Program>) -> Option<Self> {
        let mut all = original.functions.iter().flat_map(|function| &function.body);
        if !all.any(|it| is_approximate(it) || matches!(it.operation, Operation::Matrix { .. })) {
            return Some(Self { program: Arc::clone(original), starts: Vec::new() });
        }
        let mut program = copy_of(original);
        program.adds_as_compiled = true;
        let starts = program.functions.iter_mut().map(rewrite).collect::<Option<_>>()?;
        Some(Self { program: Arc::new(program), starts })
    }

    /// Returns the instruction of the original program from which one was made.
    pub fn original(&self, site: Site) -> Site {
        let Some(starts) = self.starts.get(site.function.0 as usize) else { return site };
        Site { pc: starts.partition_point(|&start| start <= site.pc) as u32 - 1, ..site }
    }
}

/// Copies what the emulator reads of a program. A clone would also have its polling loops, by their
/// old places.
fn copy_of(original: &Program) -> Program {
    let mut program = Program::default();
    program.functions.clone_from(&original.functions);
    program.parameter_bytes = original.parameter_bytes;
    program.static_shared_bytes = original.static_shared_bytes;
    program.stack_bytes = original.stack_bytes;
    program.stack_limit = original.stack_limit;
    program.assumes_lockstep = original.assumes_lockstep;
    program.cancels_clusters = original.cancels_clusters;
    program.reads_multiprocessor = original.reads_multiprocessor;
    program.loads_pointers = original.loads_pointers;
    program.block_memory_bytes = original.block_memory_bytes;
    program
}

/// Returns where each instruction now starts.
fn rewrite(function: &mut Function) -> Option<Vec<u32>> {
    let mut starts = Vec::new();
    for mut instruction in std::mem::take(&mut function.body) {
        starts.push(function.body.len() as u32);
        if is_approximate(&instruction)
            && let Operation::Compute { op, operands, .. } = &mut instruction.operation
            && let Compute::Float(_, ty, _) = *op
        {
            let result = spell_out(function, instruction.origin, *op, ty, operands)?;
            (*op, *operands) = (Compute::Move(ty.width()), [result][..].into());
        }
        function.body.push(instruction);
    }
    let targets = function.body.iter_mut().flat_map(|it| it.operation.jump_targets_mut());
    targets.for_each(|target| *target = starts[*target as usize]);
    Some(starts)
}

/// Appends the instructions of an operation's expansion, and returns their result.
fn spell_out(
    function: &mut Function,
    origin: u32,
    op: Compute,
    ty: Type,
    operands: &[Operand],
) -> Option<Operand> {
    let bytes = [Type::F32, Type::F64].contains(&ty).then(|| ty.width().bytes() as u8)?;
    let mut b = Builder::new();
    let args: Vec<_> = (0..operands.len() as u32).map(|at| b.parameter(8 * at, bytes)).collect();
    let raw = expand::compute(&mut b, op, Ty::holding(bytes), &args)?;
    let result = if ty == Type::F32 { expand::canonical(&mut b, raw) } else { raw };
    let known = args.into_iter().zip(operands.iter().copied()).collect();
    Speller { b: &b, function, origin, known }.operand(result)
}

struct Speller<'a> {
    b: &'a Builder,
    function: &'a mut Function,
    origin: u32,
    known: FxHashMap<Value, Operand>,
}

fn width(ty: Ty) -> Width {
    match ty {
        Ty::Bool => Width::Pred,
        Ty::I32 => Width::B32,
        Ty::I64 => Width::B64,
    }
}

impl Speller<'_> {
    fn operand(&mut self, value: Value) -> Option<Operand> {
        if let Some(known) =
            self.known.get(&value).copied().or(self.b.constant(value).map(Operand::Immediate))
        {
            return Some(known);
        }
        let node = &self.b[value];
        let Op::Lanewise(op) = node.op else { return None };
        let args: Vec<_> = node.args.iter().map(|&arg| self.operand(arg)).collect::<Option<_>>()?;
        let operand = self.lanewise(op, self.b[node.args[0]].ty, node.ty, &args)?;
        self.known.insert(value, operand);
        Some(operand)
    }

    fn emit(&mut self, op: Compute, ty: Ty, operands: &[Operand]) -> Operand {
        let result = Register(self.function.registers.len() as u32);
        self.function.registers.push(width(ty));
        let operation = Operation::Compute { op, result, operands: operands.into() };
        self.function.body.push(Instruction { guard: None, operation, origin: self.origin });
        Operand::Register(result)
    }

    /// `from` is the type of the first operand.
    fn lanewise(&mut self, op: Lanewise, from: Ty, ty: Ty, args: &[Operand]) -> Option<Operand> {
        let integer = |signed: bool| match from {
            Ty::Bool => Type::Pred,
            Ty::I32 => [Type::U32, Type::S32][usize::from(signed)],
            Ty::I64 => [Type::U64, Type::S64][usize::from(signed)],
        };
        let float = if from == Ty::I32 { Type::F32 } else { Type::F64 };
        let unsigned = |op| Compute::Integer(op, integer(false));
        let arithmetic = |op| Compute::Float(op, float, FloatMode::default());
        let compare = |comparison, ty| Compute::Compare { comparison, ty, flush: false };
        let convert = |to: Type, from: Type, rounding, integral| Compute::Convert {
            to,
            from,
            mode: FloatMode { rounding, ..FloatMode::default() },
            integral,
        };
        let half = |index| Compute::Unpack { whole: Width::B64, part: Width::B32, index };
        // The IR takes an amount modulo the width, and PTX does not.
        let is_short_shift = matches!(args, [_, Operand::Immediate(..32)]);
        let words = (from, ty) == (Ty::I32, Ty::I32);
        let compute = match op {
            Lanewise::Add if from != Ty::Bool => unsigned(IntegerOp::Add),
            Lanewise::Sub if from != Ty::Bool => unsigned(IntegerOp::Sub),
            Lanewise::And => unsigned(IntegerOp::And),
            Lanewise::Or => unsigned(IntegerOp::Or),
            Lanewise::Xor => unsigned(IntegerOp::Xor),
            Lanewise::Shl if is_short_shift => unsigned(IntegerOp::Shl),
            Lanewise::Shr { signed } if is_short_shift => {
                Compute::Integer(IntegerOp::Shr, integer(signed))
            }
            Lanewise::Equal if from != Ty::Bool => compare(Comparison::Eq, integer(false)),
            Lanewise::Less { signed } => compare(Comparison::Lt, integer(signed)),
            Lanewise::Low => half(0),
            Lanewise::High => half(1),
            Lanewise::Join => Compute::Pack(Width::B32),
            Lanewise::Select => {
                return Some(self.emit(
                    Compute::Select(width(ty)),
                    ty,
                    &[args[1], args[2], args[0]],
                ));
            }
            Lanewise::Float(op) => match op {
                Float::Add => arithmetic(FloatOp::Add),
                Float::Sub => arithmetic(FloatOp::Sub),
                Float::Mul => arithmetic(FloatOp::Mul),
                Float::Div => arithmetic(FloatOp::Div),
                Float::Fma => arithmetic(FloatOp::Fma),
                Float::Sqrt => arithmetic(FloatOp::Sqrt),
                Float::Neg if words => arithmetic(FloatOp::Neg),
                Float::Abs if words => arithmetic(FloatOp::Abs),
                Float::Equal => compare(Comparison::Eq, float),
                Float::Less => compare(Comparison::Lt, float),
                Float::LessOrEqual => compare(Comparison::Le, float),
                Float::Unordered => compare(Comparison::Nan, float),
                Float::Round(rounding) => convert(float, float, rounding, true),
                Float::FromInteger { signed } if words => {
                    convert(float, integer(signed), Rounding::NearestEven, false)
                }
                Float::ToInteger { signed } if words => {
                    convert(integer(signed), float, Rounding::Zero, true)
                }
                Float::Lesser | Float::Greater => {
                    let order = if op == Float::Lesser { Comparison::Lt } else { Comparison::Gt };
                    let holds = self.emit(compare(order, float), Ty::Bool, args);
                    return self.lanewise(
                        Lanewise::Select,
                        Ty::Bool,
                        ty,
                        &[holds, args[0], args[1]],
                    );
                }
                _ => return None,
            },
            _ => return None,
        };
        Some(self.emit(compute, ty, args))
    }
}
