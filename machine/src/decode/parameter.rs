//! The parameters and results of device functions, as 32-bit words.

use ptx_parser::{self as ptx, Modifier as M, StateSpace, StatementKind, Symbol, VariableId};
use smallvec::smallvec;

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::operand::{integer, resize, width};
use crate::compute::{Comparison, Compute, IntegerOp, Type, Width};
use crate::program::{Access, Operand, Operation, Register};
use crate::space::Space;

const MAX_PARAMETER_WORDS: u64 = 1 << 14;

/// Returns the number of words that pass a parameter. Each element of a `.reg` parameter takes
/// whole words.
pub fn word_count(variable: &ptx::Variable) -> u64 {
    match variable.space {
        StateSpace::Reg => u64::from(variable.lanes) * u64::from(variable.ty.bits().div_ceil(32)),
        _ if is_unsized(variable) => 2,
        _ => variable.size().div_ceil(4),
    }
}

/// Whether this is a variadic function's last parameter. That is passed as the local address of a
/// copy in the caller's frame.
pub fn is_unsized(variable: &ptx::Variable) -> bool {
    variable.size() == 0
}

fn half_of(width: Width) -> Width {
    match width {
        Width::B64 => Width::B32,
        Width::B32 => Width::B16,
        _ => Width::B8,
    }
}

fn word_access(space: Space, base: Operand, index: usize) -> Access {
    Access::weak(space, Type::U32, base, 4 * index as i64)
}

/// The operand by which a function's body names one of its parameters.
fn naming(module: &ptx::Module, variable: VariableId) -> ptx::Operand {
    match module[variable].space {
        StateSpace::Reg => {
            ptx::Operand::Register(ptx::Register { variable, index: 0, component: None })
        }
        _ => ptx::Operand::Symbol(Symbol::Variable(variable), 0),
    }
}

impl Decoder<'_> {
    pub fn prologue(&mut self) -> Decoded {
        let prototype = &self.source.prototype;
        if self.source.is_kernel {
            let offsets =
                self.context.signature.parameters.iter().map(|parameter| parameter.offset);
            self.kernel_parameters = prototype.parameters.iter().copied().zip(offsets).collect();
        }
        self.find_addressed_parameters();
        if self.source.is_kernel {
            self.adopt_thread_variables();
            return Ok(());
        }
        for &id in &prototype.results {
            let words = self.receivers(&naming(self.module, id), id)?;
            self.output.results.extend(words);
        }
        for &id in &prototype.parameters {
            if is_unsized(&self.module[id]) {
                let words = [0, 1].map(|index| self.word(id, index));
                self.output.parameters.extend(words);
                continue;
            }
            let parameter = naming(self.module, id);
            let words = self.receivers(&parameter, id)?;
            self.deliver(&words, &parameter)?;
            self.output.parameters.extend(words);
        }
        Ok(())
    }

    pub fn ret(&mut self) -> Decoded {
        self.accept(&[M::Uni]);
        if self.source.is_kernel {
            return self.only(Operation::Exit);
        }
        let mut words = Vec::new();
        for &id in &self.source.prototype.results {
            words.extend(self.words_of(&naming(self.module, id), id)?);
        }
        for (at, word) in words.into_iter().enumerate() {
            let result = self.output.results[at];
            if word != Operand::Register(result) {
                self.assign(result, Compute::Move(Width::B32), &[word]);
            }
        }
        self.only(Operation::Return)
    }

    fn find_addressed_parameters(&mut self) {
        for statement in &self.body.statements {
            let StatementKind::Instruction(instruction) = &statement.kind else { continue };
            let mnemonic = &instruction.mnemonic;
            if mnemonic.opcode() == ptx::Opcode::Call {
                continue;
            }
            for operand in instruction.operands.iter().flat_map(ptx::Operand::elements) {
                let id = match *operand {
                    ptx::Operand::Symbol(Symbol::Variable(id), _)
                    | ptx::Operand::Element(id, _) => id,
                    ptx::Operand::Address(ptx::Base::Variable(id), _)
                        if !mnemonic.has(M::Param) && !mnemonic.has(M::ParamFunc) =>
                    {
                        id
                    }
                    _ => continue,
                };
                if self.is_held_in_words(id) {
                    self.addressed_parameters.insert(id);
                }
            }
        }
    }

    pub fn is_held_in_words(&self, id: VariableId) -> bool {
        self.module[id].space == StateSpace::Param
            && !self.kernel_parameters.contains_key(&id)
            && !self.addressed_parameters.contains(&id)
            && !is_unsized(&self.module[id])
    }

    /// The words for an unsized parameter, which a call may leave out.
    pub fn variadic_words(
        &mut self,
        actual: Option<&ptx::Operand>,
        formal: VariableId,
    ) -> Decoded<Vec<Operand>> {
        let address = match actual {
            None => Operand::Immediate(0),
            Some(actual @ &ptx::Operand::Symbol(Symbol::Variable(id), _))
                if !is_unsized(&self.module[id]) =>
            {
                let words = self.words_of(actual, id)?;
                let alignment = self.module[id].align().max(self.module[formal].align()).max(4);
                let offset =
                    self.frame.reserve(&self.module[id].name, 4 * words.len() as u64, alignment)?;
                let result = self.temporary(Width::B64);
                self.push_unguarded(Operation::FrameAddress { offset, result });
                self.store_all(Operand::Register(result), words);
                Operand::Register(result)
            }
            Some(_) => {
                return Err(Refusal::UnsizedArgument);
            }
        };
        Ok(self.split(address, Width::B64).into())
    }

    pub fn variadic_address(&mut self, id: VariableId) -> Operand {
        self.read_field(id, 0, Width::B64)
    }

    fn store_all(&mut self, base: Operand, words: impl IntoIterator<Item = Operand>) {
        for (index, word) in words.into_iter().enumerate() {
            self.push(Operation::Store {
                access: word_access(Space::Local, base, index),
                values: smallvec![word],
            });
        }
    }

    fn word(&mut self, id: VariableId, index: u32) -> Register {
        self.part((id, 0, index), Width::B32)
    }

    /// How many words `formal` has, if `actual` has as many.
    fn matching_count(&mut self, actual: &ptx::Operand, formal: VariableId) -> Decoded<u32> {
        let name = &self.module[formal].name;
        let count = word_count(&self.module[formal]);
        if !(1..=MAX_PARAMETER_WORDS).contains(&count) {
            return Err(Refusal::BadParameterSize {
                name: name.clone(),
                limit: 4 * MAX_PARAMETER_WORDS,
            });
        }
        let found = match *actual {
            ptx::Operand::Symbol(Symbol::Variable(id), _) => word_count(&self.module[id]),
            ptx::Operand::Register(register) => {
                self.module.lanes(register) as u64
                    * u64::from(self.module[register.variable].ty.bits().div_ceil(32))
            }
            ptx::Operand::Immediate(_) => {
                u64::from(width(self.module[formal].ty).bits().div_ceil(32))
            }
            _ => count,
        };
        if found != count {
            return Err(Refusal::WrongArgumentSize {
                argument: self.module.show(actual).to_string(),
                parameter: name.clone(),
            });
        }
        self.count_operands(count as usize)?;
        Ok(count as u32)
    }

    /// The words that pass `actual` as the parameter `formal`.
    pub fn words_of(&mut self, actual: &ptx::Operand, formal: VariableId) -> Decoded<Vec<Operand>> {
        let count = self.matching_count(actual, formal)?;
        if let ptx::Operand::Symbol(Symbol::Variable(id), _) = *actual {
            let words = self.receivers(actual, formal)?;
            if !self.is_held_in_words(id) {
                let (space, base) = self.address_of(id, 0)?;
                for (index, &word) in words.iter().enumerate() {
                    self.push(Operation::Load {
                        access: word_access(space, base, index),
                        results: smallvec![word],
                    });
                }
            }
            return Ok(words.into_iter().map(Operand::Register).collect());
        }
        let mut words = Vec::with_capacity(count as usize);
        for element in self.elements(actual) {
            let (values, held) = if self.is_b128(&element) {
                (self.source_halves(&element)?, Width::B64)
            } else {
                let (value, held) = self.whole_source(&element, self.module[formal].ty)?;
                (smallvec![value], held)
            };
            for value in values {
                match held {
                    Width::B64 => words.extend(self.split(value, held)),
                    Width::Pred => {
                        let choices = [Operand::Immediate(1), Operand::Immediate(0), value];
                        words.push(self.value(Compute::Select(Width::B32), &choices));
                    }
                    _ => words.push(self.resized(
                        value,
                        integer(held, self.module[formal].ty.is_signed()),
                        Width::B32,
                    )),
                }
            }
        }
        Ok(words)
    }

    /// The registers into which the words for `actual` arrive, before [`Self::deliver`] passes them
    /// on.
    pub fn receivers(
        &mut self,
        actual: &ptx::Operand,
        formal: VariableId,
    ) -> Decoded<Vec<Register>> {
        let indices = 0..self.matching_count(actual, formal)?;
        Ok(match *actual {
            ptx::Operand::Symbol(Symbol::Variable(id), _) if self.is_held_in_words(id) => {
                indices.map(|index| self.word(id, index)).collect()
            }
            _ => indices.map(|_| self.temporary(Width::B32)).collect(),
        })
    }

    pub fn deliver(&mut self, words: &[Register], actual: &ptx::Operand) -> Decoded {
        let mut words = words.iter().copied().map(Operand::Register);
        match *actual {
            ptx::Operand::Symbol(Symbol::Variable(id), _) if self.is_held_in_words(id) => {}
            ptx::Operand::Symbol(Symbol::Variable(id), _)
                if !self.kernel_parameters.contains_key(&id) =>
            {
                let (_, base) = self.address_of(id, 0)?;
                self.store_all(base, words);
            }
            ptx::Operand::Register(_) => {
                for element in self.elements(actual) {
                    let results = match self.is_b128(&element) {
                        true => self.destination_halves(&element),
                        false => smallvec![self.destination(&element, Width::B32)?],
                    };
                    for result in results {
                        let held = self.width_of(result);
                        let mut operands: Vec<_> =
                            words.by_ref().take(held.bits().div_ceil(32) as usize).collect();
                        let op = match held {
                            Width::B64 => Compute::Pack(Width::B32),
                            Width::Pred => {
                                operands.push(Operand::Immediate(0));
                                Compute::Compare {
                                    comparison: Comparison::Ne,
                                    ty: Type::U32,
                                    flush: false,
                                }
                            }
                            _ => resize(Type::U32, held),
                        };
                        self.assign(result, op, &operands);
                    }
                }
            }
            ptx::Operand::Sink => {}
            _ => return Err(Refusal::BadResultReceiver(self.module.show(actual).to_string())),
        }
        Ok(())
    }

    pub fn split(&mut self, value: Operand, whole: Width) -> [Operand; 2] {
        [0, 1].map(|index| {
            self.value(Compute::Unpack { whole, part: half_of(whole), index }, &[value])
        })
    }

    fn checked_offset(&self, id: VariableId, offset: i64, bytes: usize) -> Decoded<u32> {
        let size = 4 * word_count(&self.module[id]).min(MAX_PARAMETER_WORDS);
        let offset =
            u32::try_from(offset).ok().filter(|&offset| u64::from(offset) + bytes as u64 <= size);
        offset.ok_or_else(|| Refusal::OutsideParameter(self.module[id].name.clone()))
    }

    /// Decodes an `ld.param` of a parameter that is held in registers.
    pub fn load_words(
        &mut self,
        id: VariableId,
        offset: i64,
        ty: Type,
        results: &[Register],
    ) -> Decoded {
        let size = ty.width().bytes() as usize;
        let start = self.checked_offset(id, offset, size * results.len())?;
        for (offset, &result) in (start..).step_by(size).zip(results) {
            let value = self.read_field(id, offset, ty.width());
            self.assign(result, resize(ty, self.width_of(result)), &[value]);
        }
        Ok(())
    }

    fn read_field(&mut self, id: VariableId, offset: u32, width: Width) -> Operand {
        if width == Width::B64 || !offset.is_multiple_of(width.bytes()) {
            let half = half_of(width);
            let halves =
                [offset, offset + half.bytes()].map(|offset| self.read_field(id, offset, half));
            return self.value(Compute::Pack(half), &halves);
        }
        let word = Operand::Register(self.word(id, offset / 4));
        let index = (offset % 4 / width.bytes()) as u8;
        if width == Width::B32 {
            word
        } else {
            self.value(Compute::Unpack { whole: Width::B32, part: width, index }, &[word])
        }
    }

    /// Decodes an `st.param` of a parameter that is held in registers.
    pub fn store_words(
        &mut self,
        id: VariableId,
        offset: i64,
        width: Width,
        values: &[Operand],
    ) -> Decoded {
        let size = width.bytes() as usize;
        let start = self.checked_offset(id, offset, size * values.len())?;
        for (offset, &value) in (start..).step_by(size).zip(values) {
            self.write_field(id, offset, width, value);
        }
        Ok(())
    }

    fn write_field(&mut self, id: VariableId, offset: u32, width: Width, value: Operand) {
        if width == Width::B64 || !offset.is_multiple_of(width.bytes()) {
            let [low, high] = self.split(value, width);
            let half = half_of(width);
            self.write_field(id, offset, half, low);
            return self.write_field(id, offset + half.bytes(), half, high);
        }
        let word = self.word(id, offset / 4);
        // Where nothing else shares the word, its old value must not be read: that would keep it
        // alive.
        if offset.is_multiple_of(4)
            && (width == Width::B32 || u64::from(offset + width.bytes()) >= self.module[id].size())
        {
            return self.assign(word, resize(integer(width, false), Width::B32), &[value]);
        }
        let field = self.resized(value, integer(width, false), Width::B32);
        let [start, length] =
            [offset % 4 * 8, width.bits()].map(|bits| Operand::Immediate(bits.into()));
        self.assign(
            word,
            Compute::Integer(IntegerOp::Bfi, Type::U32),
            &[field, Operand::Register(word), start, length],
        );
    }
}
