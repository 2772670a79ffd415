//! Loads, stores and addresses.

use ptx_parser::{self as ptx, Modifier as M, Opcode, StateSpace, Symbol};
use smallvec::{SmallVec, smallvec};

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::operand::{integer, machine_type, width};
use super::parameter::is_unsized;
use crate::compute::{Comparison, Compute, IntegerOp, Type, Width};
use crate::program::{Access, AsyncRole, AtomicOp, Operand, Operation, Order, Scope};
use crate::space::{Space, WINDOW_BYTES};

/// The state spaces that an access can name. `.shared::cluster` needs none of its own, since a
/// shared address says which block it belongs to.
#[rustfmt::skip]
pub const SPACES: [(M, Space); 9] = [
    (M::Global, Space::Global), (M::Const, Space::Const), (M::Local, Space::Local),
    (M::Shared, Space::Shared), (M::SharedCta, Space::Shared), (M::SharedCluster, Space::Shared),
    (M::Param, Space::Param), (M::ParamEntry, Space::Param), (M::ParamFunc, Space::Param),
];

#[rustfmt::skip]
const ORDERS: [(M, Order); 6] = [
    (M::Weak, Order::Weak), (M::Volatile, Order::Volatile), (M::Relaxed, Order::Relaxed),
    (M::Acquire, Order::Acquire), (M::Release, Order::Release), (M::AcqRel, Order::AcquireRelease),
];

#[rustfmt::skip]
pub const ATOMIC_OPS: [(M, AtomicOp); 10] = [
    (M::Add, AtomicOp::Add), (M::Min, AtomicOp::Min), (M::Max, AtomicOp::Max),
    (M::Inc, AtomicOp::Inc), (M::Dec, AtomicOp::Dec),
    (M::And, AtomicOp::And), (M::Or, AtomicOp::Or), (M::Xor, AtomicOp::Xor),
    (M::Exch, AtomicOp::Exchange), (M::Cas, AtomicOp::CompareAndSwap),
];

#[rustfmt::skip]
const SCOPES: [(M, Scope); 5] = [
    (M::Cta, Scope::Block), (M::Cluster, Scope::Cluster),
    (M::Gpu, Scope::Device), (M::Gl, Scope::Device), (M::Sys, Scope::Device),
];

/// The modifiers that tell a GPU's caches what to keep. They change no result.
#[rustfmt::skip]
pub const CACHE_HINTS: [M; 22] = [
    M::Ca, M::Cg, M::Cs, M::Lu, M::Cv, M::Wb, M::Wt, M::Nc,
    M::L1EvictNormal, M::L1EvictUnchanged, M::L1EvictFirst, M::L1EvictLast, M::L1NoAllocate,
    M::L2EvictNormal, M::L2EvictUnchanged, M::L2EvictFirst, M::L2EvictLast, M::L2CacheHint,
    M::L2Fetch64, M::L2Fetch128, M::L2Fetch256, M::ReadOnly,
];

const MAX_ACCESS_BYTES: usize = 32;

/// Whether the vector at this position is one of 256 bits with a sink, whose element is then not
/// accessed.
fn skips_elements(instruction: &ptx::Instruction, at: usize) -> bool {
    let elements = instruction.operands[at].elements();
    let bytes = instruction.mnemonic.types[0].bytes() as usize * elements.len();
    bytes == MAX_ACCESS_BYTES && elements.contains(&ptx::Operand::Sink)
}

/// What an instruction's address operand leads to.
pub enum Place {
    Memory(Access),
    /// A byte of a `.param` variable that is held in registers.
    Words(ptx::VariableId, i64),
}

impl Decoder<'_> {
    /// The order that the instruction names, or else `default`.
    pub fn order_or(&mut self, default: Order) -> Order {
        self.take_one(&ORDERS).unwrap_or(default)
    }

    /// The scope that the instruction names, or else `default`.
    pub fn scope_or(&mut self, default: Scope) -> Scope {
        self.take_one(&SCOPES).unwrap_or(default)
    }

    pub fn place(
        &mut self,
        instruction: &ptx::Instruction,
        at: usize,
        default: Order,
    ) -> Decoded<Place> {
        let mnemonic = &instruction.mnemonic;
        let ty = mnemonic.types[0];
        let lanes = mnemonic.lanes();
        if ty.bytes() as usize * lanes > MAX_ACCESS_BYTES {
            return Err(Refusal::AccessTooWide { limit: MAX_ACCESS_BYTES });
        }
        let mut space = self.take_one(&SPACES).unwrap_or(Space::Generic);
        let order = self.order_or(default);
        let scope = self.scope_or(Scope::Device);
        // With one GPU, a unified address is like any other.
        self.accept(&[M::V2, M::V4, M::V8, M::Unified, M::Mmio]);
        self.accept(&CACHE_HINTS);
        match instruction.operands[at] {
            ptx::Operand::Address(ptx::Base::Register(_), _) => {
                // The address of a device function's own parameter is a local one.
                let is_variadic = self
                    .source
                    .prototype
                    .parameters
                    .last()
                    .is_some_and(|&id| is_unsized(&self.module[id]));
                let has_own = !self.source.is_kernel
                    && (is_variadic || !self.addressed_parameters.is_empty());
                if space == Space::Param && has_own && !mnemonic.has(M::ParamEntry) {
                    space = Space::Local;
                }
            }
            ptx::Operand::Address(ptx::Base::Variable(id), offset) if self.is_held_in_words(id) => {
                return Ok(Place::Words(id, offset));
            }
            _ => {}
        }
        let access = self.word_access(&instruction.operands[at], space)?;
        if access.space == Space::Param && mnemonic.opcode() == Opcode::St {
            return Err(Refusal::StoreToKernelParameter);
        }
        Ok(Place::Memory(Access { ty: machine_type(ty), order, scope, ..access }))
    }

    /// A weak 64-bit access through an address operand. A variable's own space replaces the generic
    /// one.
    pub fn word_access(&mut self, address: &ptx::Operand, mut space: Space) -> Decoded<Access> {
        let (base, mut offset) = match *address {
            ptx::Operand::Address(base, offset) => (base, offset),
            ptx::Operand::Element(id, _) => (ptx::Base::Variable(id), 0),
            _ => return Err(Refusal::UnsupportedForm),
        };
        let base = match base {
            ptx::Base::Absolute => Operand::Immediate(std::mem::take(&mut offset) as u64),
            ptx::Base::Register(register) => {
                let (base, held) =
                    self.whole_source(&ptx::Operand::Register(register), ptx::Type::U64)?;
                self.resized(base, integer(held, false), held.max(Width::B32))
            }
            ptx::Base::Variable(id) => {
                let (home, start) = self.address_in(space, id, 0)?;
                space = home;
                match address {
                    ptx::Operand::Element(_, index) => self.element_address(id, start, index)?,
                    _ => start,
                }
            }
        };
        Ok(Access::weak(space, Type::U64, base, offset))
    }

    /// [`Self::address_of`], for an instruction that names `space`.
    fn address_in(
        &mut self,
        space: Space,
        id: ptx::VariableId,
        offset: i64,
    ) -> Decoded<(Space, Operand)> {
        let (home, address) = self.address_of(id, offset)?;
        let variable = &self.module[id];
        let is_parameter = space == Space::Param && variable.space == StateSpace::Param;
        if space != home && space != Space::Generic && !is_parameter {
            return Err(Refusal::WrongSpace { name: variable.name.clone(), space: variable.space });
        }
        Ok((home, address))
    }

    /// The 64-bit generic address at which an access starts.
    pub fn generic_address(&mut self, Access { space, base, offset, .. }: Access) -> Operand {
        let held = integer(base.register().map_or(Width::B64, |base| self.width_of(base)), false);
        let ty = if space.window() == 0 { held } else { Type::U32 };
        let base = self.resized(base, held, ty.width());
        let offset = offset as u64 & ty.width().mask();
        let sum = self.integer_value(IntegerOp::Add, ty, base, Operand::Immediate(offset));
        let sum = self.resized(sum, ty, Width::B64);
        self.integer_value(IntegerOp::Add, Type::U64, sum, Operand::Immediate(space.window()))
    }

    pub fn address(&mut self, instruction: &ptx::Instruction, at: usize) -> Decoded<Access> {
        match self.place(instruction, at, Order::Weak)? {
            Place::Memory(access) => Ok(access),
            Place::Words(..) => Err(Refusal::UnsupportedForm),
        }
    }

    pub fn load(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let mnemonic = &instruction.mnemonic;
        let ty = mnemonic.types[0];
        let polls = (mnemonic.has(M::Cg) || mnemonic.has(M::Cv)) && !mnemonic.has(M::Nc);
        let mut place = self.place(instruction, 1, Order::Weak)?;
        if let (true, Place::Memory(access)) = (polls, &mut place) {
            access.order = Order::Uncached;
        }
        if let (Place::Memory(access), true) = (&place, skips_elements(instruction, 0)) {
            return self.access_elements(instruction, *access);
        }
        let mut results = SmallVec::new();
        for element in self.elements(&instruction.operands[0]) {
            match ty {
                ptx::Type::B128 => results.extend(self.destination_halves(&element)),
                _ => results.push(self.destination(&element, width(ty))?),
            }
        }
        match place {
            Place::Memory(access) => self.only(Operation::Load { access, results }),
            Place::Words(id, offset) => self.load_words(id, offset, machine_type(ty), &results),
        }
    }

    pub fn store(&mut self, instruction: &ptx::Instruction, role: AsyncRole) -> Decoded {
        let ty = instruction.mnemonic.types[0];
        let place = self.place(instruction, 0, Order::Weak)?;
        if let (Place::Memory(access), true) = (&place, skips_elements(instruction, 1)) {
            return self.access_elements(instruction, *access);
        }
        let mut values = SmallVec::new();
        for element in self.elements(&instruction.operands[1]) {
            match (ty, &place) {
                (ptx::Type::B128, _) => values.extend(self.source_halves(&element)?),
                (_, Place::Words(..)) => values.push(self.source(&element, ty)?),
                _ => values.push(match self.whole_source(&element, ty)?.0 {
                    Operand::Immediate(bits) => Operand::Immediate(bits & width(ty).mask()),
                    register => register,
                }),
            }
        }
        match place {
            Place::Memory(access) => {
                self.only(Operation::Store { access: Access { role, ..access }, values })
            }
            Place::Words(id, offset) => self.store_words(id, offset, width(ty), &values),
        }
    }

    /// A predicate that holds if the address is no multiple of `bytes`, which is a power of two.
    pub fn is_misaligned(&mut self, access: Access, bytes: usize) -> Operand {
        let start = self.generic_address(access);
        let excess = self.integer_value(
            IntegerOp::And,
            Type::U64,
            start,
            Operand::Immediate(bytes as u64 - 1),
        );
        self.compare_values(Comparison::Ne, Type::U64, excess, Operand::Immediate(0))
    }

    /// A load or store that leaves out the elements whose operand is the sink.
    fn access_elements(&mut self, instruction: &ptx::Instruction, whole: Access) -> Decoded {
        let ty = instruction.mnemonic.types[0];
        let is_load = instruction.mnemonic.opcode() == Opcode::Ld;
        let elements = instruction.operands[usize::from(!is_load)].elements();
        // The whole access, which faults, stands in for one that is misaligned.
        let is_misaligned = self.is_misaligned(whole, MAX_ACCESS_BYTES);
        let faulting = match is_load {
            true => Operation::Load {
                access: whole,
                results: elements.iter().map(|_| self.temporary(width(ty))).collect(),
            },
            false => Operation::Store {
                access: whole,
                values: smallvec![Operand::Immediate(0); elements.len()],
            },
        };
        self.push_if(is_misaligned, faulting);
        // A result may replace the base, so the steps take their address from a copy.
        let held = whole.base.register().map_or(Width::B64, |base| self.width_of(base));
        let base = self.value(Compute::Move(held), &[whole.base]);
        let distances = (0..).step_by(ty.bytes() as usize);
        for (distance, element) in
            distances.zip(elements).filter(|(_, it)| **it != ptx::Operand::Sink)
        {
            let access = Access { base, offset: whole.offset.wrapping_add(distance), ..whole };
            let operation = match is_load {
                true => Operation::Load {
                    access,
                    results: smallvec![self.destination(element, width(ty))?],
                },
                false => Operation::Store { access, values: smallvec![self.source(element, ty)?] },
            };
            self.push(operation);
        }
        Ok(())
    }

    /// Instructions that only advise a cache. A policy is opaque, so any value will do for one.
    pub fn cache_hint(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.take_one(&SPACES);
        self.accept(&CACHE_HINTS);
        self.accept(&[
            M::L1,
            M::L2,
            M::TensorMap,
            M::Range,
            M::Fractional,
            M::Cvt,
            M::L1Fetch32,
            M::ValidAddress,
        ]);
        match instruction.mnemonic.opcode() {
            Opcode::CreatePolicy => self.write(
                &instruction.operands[0],
                Compute::Move(Width::B64),
                &[Operand::Immediate(0)],
            ),
            _ => Ok(()),
        }
    }

    pub fn cvta(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let mut space = self.choose(&SPACES)?;
        let op = if self.take(M::To) { IntegerOp::Sub } else { IntegerOp::Add };
        let address = match instruction.operands[1] {
            ptx::Operand::Symbol(Symbol::Variable(id), offset) if op == IntegerOp::Add => {
                let (home, address) = self.address_in(space, id, offset)?;
                space = home;
                address
            }
            ptx::Operand::Element(id, ref index) if op == IntegerOp::Add => {
                let (home, start) = self.address_in(space, id, 0)?;
                space = home;
                self.element_address(id, start, index)?
            }
            _ => self.source_at(instruction, 1)?,
        };
        match space.window() {
            0 => self.write(&instruction.operands[0], Compute::Move(Width::B64), &[address]),
            window => self.write(
                &instruction.operands[0],
                Compute::Integer(op, Type::U64),
                &[address, Operand::Immediate(window)],
            ),
        }
    }

    pub fn isspacep(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let space = self.choose(&SPACES)?;
        let address = self.source_at(instruction, 1)?;
        let mut test = |space: Space, comparison| {
            let offset = self.value(
                Compute::Integer(IntegerOp::Sub, Type::U64),
                &[address, Operand::Immediate(space.window())],
            );
            self.value(
                Compute::Compare { comparison, ty: Type::U64, flush: false },
                &[offset, Operand::Immediate(WINDOW_BYTES)],
            )
        };
        if space != Space::Global {
            let mut inside = test(space, Comparison::Lt);
            if space == Space::Shared
                && !instruction.mnemonic.has(M::SharedCluster)
                && self.context.shared.is_mapped
            {
                let is_own = self.is_own(address);
                inside = self.integer_value(IntegerOp::And, Type::Pred, inside, is_own);
            }
            return self.write(&instruction.operands[0], Compute::Move(Width::Pred), &[inside]);
        }
        // PTX counts the window of kernel parameters as part of global memory.
        let [a, b, c] =
            [Space::Const, Space::Shared, Space::Local].map(|space| test(space, Comparison::Ge));
        let and = Compute::Integer(IntegerOp::And, Type::Pred);
        let both = self.value(and, &[a, b]);
        self.write(&instruction.operands[0], and, &[both, c])
    }
}
