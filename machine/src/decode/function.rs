//! Decodes one function, statement by statement.

use ptx_parser::isa::{LeftOut, SlotKind};
use ptx_parser::{self as ptx, Family, Modifier, Opcode, StatementKind, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::contraction::{Contractible, contract};
use super::error::Refusal;
use super::storage::{MAX_STACK_BYTES, Packer};
use super::{Context, DecodeError};
use crate::compute::{Compute, Width};
use crate::program::Marker;
use crate::program::{AsyncRole, Function, Guard, Names, Operand, Operation, Register};

/// Bounds a function's registers, instructions and listed operands together.
const MAX_FUNCTION_SIZE: usize = 1 << 23;

/// The result of decoding. Its error becomes a [`DecodeError`] at the statement being decoded.
pub type Decoded<T = ()> = Result<T, Refusal>;

pub struct Decoder<'a> {
    pub context: &'a Context<'a>,
    pub module: &'a ptx::Module,
    pub source: &'a ptx::Function,
    pub body: &'a ptx::Body,
    pub output: Function,
    /// The register of each variable, by its number within its declaration, and by its component,
    /// half or word.
    registers: FxHashMap<(VariableId, u32, u32), Register>,
    carry: Option<Register>,
    pub frame: Packer,
    pub frame_offsets: FxHashMap<VariableId, u32>,
    pub kernel_parameters: FxHashMap<VariableId, u32>,
    /// The `.param` variables that live in the frame, because their address is taken.
    pub addressed_parameters: FxHashSet<VariableId>,
    listed_operands: usize,
    pub contractible: Contractible,

    pub origin: u32,
    pub guard: Option<Guard>,
    /// The current instruction's modifiers, each with whether the decoder has accounted for it. One
    /// that is left over is an error, so none is ever ignored.
    modifiers: SmallVec<[(Modifier, bool); 8]>,
}

/// Decodes a function. Also returns the largest alignment in its frame.
pub fn decode(context: &Context, id: ptx::FunctionId) -> Result<(Function, u32), DecodeError> {
    let source = &context.module[id];
    let at = |span| move |refusal: Refusal| refusal.at(span);
    let undefined = || Refusal::UndefinedFunction(source.name.clone()).at(source.span);
    let body = source.body.as_ref().ok_or_else(undefined)?;
    let address = context.reach.pointed_to.contains(&id).then(|| context.symbols.function(id));
    let mut decoder = Decoder::new(context, source, body);
    decoder.output.address = address;
    decoder.prologue().map_err(at(source.span))?;
    let prologue = decoder.output.body.len() as u32;
    let mut places = vec![0; body.labels.len()];
    for statement in &body.statements {
        match &statement.kind {
            StatementKind::Instruction(instruction) => {
                decoder.instruction(instruction).map_err(at(statement.span))?
            }
            StatementKind::Unknown(unknown) if unknown.needs_multicast() => {
                decoder.guard = (unknown.guard).map(|it| Guard {
                    predicate: decoder.register(it.predicate),
                    negated: it.negated,
                });
                decoder.push(Operation::Trap);
            }
            StatementKind::Unknown(unknown) => {
                return Err(unknown_instruction(unknown).at(statement.span));
            }
            StatementKind::Label(id) => places[id.0 as usize] = decoder.output.body.len() as u32,
            _ => {}
        }
        decoder.origin += 1;
    }
    decoder.close(&places).map_err(at(body.end))?;
    // `ptxas` does not optimise a build with `-G`.
    if !context.module.target.names.iter().any(|name| name == "debug") {
        contract(&mut decoder.output, &decoder.contractible);
    }
    decoder.output.names =
        Names { registers: decoder.registers, frame_offsets: decoder.frame_offsets, prologue };
    Ok((decoder.output, decoder.frame.alignment))
}

fn unknown_instruction(unknown: &ptx::UnknownInstruction) -> Refusal {
    let name = unknown.name.to_string();
    match LeftOut::find(&name) {
        Some(LeftOut { reason, .. }) => Refusal::LeftOutInstruction { name, reason },
        None => Refusal::UnknownInstruction(name),
    }
}

impl<'a> Decoder<'a> {
    pub fn new(context: &'a Context<'a>, source: &'a ptx::Function, body: &'a ptx::Body) -> Self {
        Self {
            context,
            module: context.module,
            source,
            body,
            output: Function { name: source.name.clone(), ..Function::default() },
            registers: FxHashMap::default(),
            carry: None,
            frame: Packer::new("the function's local variables", MAX_STACK_BYTES),
            frame_offsets: FxHashMap::default(),
            kernel_parameters: FxHashMap::default(),
            addressed_parameters: FxHashSet::default(),
            listed_operands: 0,
            contractible: Contractible::default(),
            origin: 0,
            guard: None,
            modifiers: SmallVec::new(),
        }
    }

    pub fn instruction(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let mnemonic = &instruction.mnemonic;
        self.modifiers = mnemonic.modifiers.iter().map(|&modifier| (modifier, false)).collect();
        if self.module.target.architecture < 20 {
            self.imply_first_generation(mnemonic)?;
        }
        self.load_module_registers(instruction);
        self.guard = instruction.guard.map(|guard| self.stable_guard(guard, instruction));
        self.dispatch(instruction).map_err(|refusal| refusal.in_instruction(mnemonic))?;
        self.store_module_registers(instruction);
        match self.modifiers.iter().find(|(_, consumed)| !consumed) {
            Some(&(modifier, _)) => {
                Err(Refusal::UnsupportedModifier(modifier).in_instruction(mnemonic))
            }
            None => self.count_operands(0),
        }
    }

    /// On `sm_1x`, single precision always flushes subnormals.
    fn imply_first_generation(&mut self, mnemonic: &ptx::Mnemonic) -> Decoded {
        let types = &mnemonic.types[..];
        if types.contains(&ptx::Type::F64)
            && self.module.target.names.iter().any(|it| it == "map_f64_to_f32")
        {
            return Err(Refusal::UnsupportedDoubleDemotion.in_instruction(mnemonic));
        }
        let flushes = match mnemonic.opcode() {
            Opcode::Cvt
                if self.module.version <= (1, 4) && types.iter().any(|ty| ty.bits() == 64) =>
            {
                false
            }
            Opcode::Cvt => types.contains(&ptx::Type::F32),
            _ => types.last() == Some(&ptx::Type::F32),
        };
        self.modifiers.extend(flushes.then_some((Modifier::Ftz, true)));
        Ok(())
    }

    fn dispatch(&mut self, instruction: &ptx::Instruction) -> Decoded {
        use Opcode::*;
        match instruction.mnemonic.opcode() {
            Add | Sub | Mul | Mad | Fma | Mul24 | Mad24 | Sad | Div | Rem | Abs | Neg | Min
            | Max | Dp4a | Dp2a | Testp | Copysign | Rcp | Sqrt | Rsqrt | Sin | Cos | Lg2 | Ex2
            | Tanh | And | Or | Xor | Not | Cnot | Shf | Shl | Shr | Popc | Clz | Bfind | Fns
            | Brev | Bfe | Bfi | Szext | Bmsk | Prmt => self.arithmetic(instruction),
            AddCc | Addc | SubCc | Subc | MadCc | Madc => self.carry_chain(instruction),
            Clmad => self.clmad(instruction),
            Lop3 => self.lop3(instruction),
            Set | Setp => self.set(instruction),
            Selp | Slct => self.select(instruction),
            Mov => self.mov(instruction),
            Cvt => self.cvt(instruction),
            CvtPack => self.cvt_pack(instruction),
            Cvta => self.cvta(instruction),
            Isspacep => self.isspacep(instruction),
            Ld | Ldu => self.load(instruction),
            St => self.store(instruction, AsyncRole::None),
            Atom | Red => self.atomic(instruction, AsyncRole::None),
            Fence => self.fence(),
            Prefetch | ApplyPriority | Discard | CreatePolicy => self.cache_hint(instruction),
            Barrier | BarrierReduce => self.barrier(instruction),
            WarpBarrier | Shfl | Vote | Match | Redux => self.collective(instruction),
            Elect => self.elect(instruction),
            ActiveMask => self.active_mask(instruction),
            Call => self.call(instruction),
            Bra | Brx => self.branch(instruction),
            Ret => self.ret(),
            Alloca => self.alloca(instruction),
            StackSave => self.save_stack(instruction),
            StackRestore => self.restore_stack(instruction),
            // A launch starts only when the one before it has ended.
            GridDepControl => {
                let marker = self.choose(&[
                    (Modifier::LaunchDependents, Marker::LaunchDependents),
                    (Modifier::Wait, Marker::WaitForPrerequisites),
                ])?;
                self.only(Operation::Mark(marker))
            }
            Exit => self.only(Operation::Exit),
            Trap | Brkpt => self.only(Operation::Trap),
            Nanosleep => self.only(Operation::Sleep),
            opcode => match opcode.family() {
                Family::Video => self.video(instruction),
                Family::Matrix => self.matrix(instruction),
                Family::Texture => self.texture(instruction),
                _ => self.asynchronous(instruction),
            },
        }
    }

    /// Copies the guard if the instruction overwrites it before its last effect.
    fn stable_guard(&mut self, guard: ptx::Guard, instruction: &ptx::Instruction) -> Guard {
        let mut predicate = self.register(guard.predicate);
        let written = instruction.mnemonic.form.slots.iter().zip(&instruction.operands);
        let written = written
            .take_while(|(slot, _)| matches!(slot.kind, SlotKind::Destination | SlotKind::List));
        let results = written.flat_map(|(_, operand)| operand.elements());
        // Some instructions with one result also take several steps.
        let is_single = results.clone().count() == 1
            && instruction.mnemonic.opcode().family() != Family::Asynchronous;
        if !is_single
            && results.into_iter().any(|result| *result == ptx::Operand::Register(guard.predicate))
        {
            let operands = [Operand::Register(predicate)].into_iter().collect();
            predicate = self.temporary(Width::Pred);
            self.push_unguarded(Operation::Compute {
                op: Compute::Move(Width::Pred),
                result: predicate,
                operands,
            });
        }
        Guard { predicate, negated: guard.negated }
    }

    /// Decodes a branch. Its targets are label ids until [`Self::close`] resolves them.
    fn branch(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[Modifier::Uni, Modifier::Idx]);
        let Some(&ptx::Operand::Label(label)) = instruction.operands.last() else {
            return Err(Refusal::MissingBranchTarget);
        };
        let ptx::LabelKind::BranchTargets(labels) = &self.body[label].kind else {
            return self.only(Operation::Branch { target: label.0 });
        };
        self.count_operands(labels.len())?;
        let index = self.source_at(instruction, 0)?;
        self.only(Operation::BranchTable {
            index,
            targets: labels.iter().map(|label| label.0).collect(),
        })
    }

    fn close(&mut self, places: &[u32]) -> Decoded {
        let end = self.output.body.len() as u32;
        let mut end_is_target = false;
        for instruction in &mut self.output.body {
            for target in instruction.operation.jump_targets_mut() {
                *target = places[*target as usize];
                end_is_target |= *target == end;
            }
        }
        let last = self.output.body.last();
        let is_closed =
            last.is_some_and(|it| it.guard.is_none() && it.operation.jump_targets().is_some());
        if end_is_target || !is_closed {
            self.guard = None;
            self.ret()?;
        }
        self.output.frame_bytes = self.frame.bytes;
        Ok(())
    }

    pub fn count_operands(&mut self, count: usize) -> Decoded {
        self.listed_operands += count;
        if self.listed_operands + self.output.body.len() + self.output.registers.len()
            > MAX_FUNCTION_SIZE
        {
            return Err(Refusal::FunctionTooLarge { limit: MAX_FUNCTION_SIZE });
        }
        Ok(())
    }

    /// Whether the instruction has this modifier, which the caller then accounts for.
    pub fn take(&mut self, wanted: Modifier) -> bool {
        let found = self.modifiers.iter_mut().filter(|(modifier, _)| *modifier == wanted);
        found.fold(false, |_, (_, consumed)| {
            *consumed = true;
            true
        })
    }

    /// Accounts for modifiers that change nothing here.
    pub fn accept(&mut self, modifiers: &[Modifier]) {
        modifiers.iter().for_each(|&modifier| _ = self.take(modifier));
    }

    pub fn take_one<T: Copy>(&mut self, choices: &[(Modifier, T)]) -> Option<T> {
        choices.iter().find(|(modifier, _)| self.take(*modifier)).map(|&(_, choice)| choice)
    }

    pub fn choose<T: Copy>(&mut self, choices: &[(Modifier, T)]) -> Decoded<T> {
        self.take_one(choices).ok_or(Refusal::UnsupportedForm)
    }

    /// The register for one part of a variable, made when it is first asked for.
    pub fn part(&mut self, key: (VariableId, u32, u32), width: Width) -> Register {
        let registers = &mut self.output.registers;
        *self.registers.entry(key).or_insert_with(|| {
            registers.push(width);
            Register(registers.len() as u32 - 1)
        })
    }

    pub fn carry(&mut self) -> Register {
        let carry = self.carry.unwrap_or_else(|| self.temporary(Width::Pred));
        *self.carry.insert(carry)
    }
}
