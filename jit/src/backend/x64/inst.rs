//! Machine instructions on virtual registers.

use iced_x86::{Code, OpKind, RoundingControl};
use smallvec::SmallVec;

use super::target::Isa;
use crate::ir::{Location, Ty};

/// A register before allocation, which is written once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Virtual(pub u32);

impl Virtual {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A register of the processor. General ones count from 0, masks from 16 and vectors from 32, so a
/// set of registers is a `u64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Physical(pub u8);

pub const RAX: Physical = Physical(0);
pub const RDX: Physical = Physical(2);
pub const CALLEE_SAVED: [u8; 6] = [3, 5, 12, 13, 14, 15];

impl Physical {
    /// The stack pointer, which no value is given.
    pub const NONE: Self = Self(4);

    pub fn bit(self) -> u64 {
        1 << self.0
    }

    /// Returns the class, and the number within it.
    pub fn split(self) -> (Class, u32) {
        let number = u32::from(self.0);
        match number {
            0..16 => (Class::General, number),
            16..32 => (Class::Mask, number - 16),
            _ => (Class::Vector, number - 32),
        }
    }
}

pub fn members(mut registers: u64) -> impl Iterator<Item = Physical> {
    std::iter::from_fn(move || {
        let register = (registers != 0).then(|| Physical(registers.trailing_zeros() as u8))?;
        registers &= registers - 1;
        Some(register)
    })
}

pub fn caller_saved(isa: Isa) -> u64 {
    let all =
        Class::General.registers(isa) | Class::Mask.registers(isa) | Class::Vector.registers(isa);
    CALLEE_SAVED.into_iter().fold(all, |all, number| all & !Physical(number).bit())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    General,
    Mask,
    Vector,
}

impl Class {
    /// Returns the registers that may hold values.
    pub fn registers(self, isa: Isa) -> u64 {
        match (self, isa) {
            (Self::General, _) => 0xffff & !Physical::NONE.bit(),
            (Self::Mask, Isa::Avx2) => 0,
            // `k0` cannot mask an instruction.
            (Self::Mask, Isa::Avx512) => 0xfe << 16,
            (Self::Vector, _) => u64::MAX >> (64 - isa.registers()) << 32,
        }
    }
}

/// Which part of a register an operand names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Byte,
    Short,
    Word,
    Quad,
    Mask,
    Xmm,
    /// The low half of a vector register.
    Half,
    Whole,
}

impl View {
    pub fn scalar(ty: Ty) -> Self {
        by_width(ty, Self::Word, Self::Quad)
    }

    pub fn class(self) -> Class {
        match self {
            Self::Byte | Self::Short | Self::Word | Self::Quad => Class::General,
            Self::Mask => Class::Mask,
            Self::Xmm | Self::Half | Self::Whole => Class::Vector,
        }
    }
}

pub fn by_width<T>(ty: Ty, narrow: T, wide: T) -> T {
    if ty == Ty::I64 { wide } else { narrow }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg {
    pub id: Virtual,
    pub view: View,
}

impl Reg {
    pub fn view(self, view: View) -> Self {
        Self { view, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Base {
    Register(Reg),
    Frame,
    /// The pool of constants, which lies before the code.
    Pool,
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub base: Base,
    pub index: Option<(Reg, u32)>,
    pub offset: i32,
    /// Whether one element is broadcast to every lane.
    pub broadcast: bool,
}

impl Address {
    pub fn new(base: Base, offset: i32) -> Self {
        Self { base, index: None, offset, broadcast: false }
    }

    pub fn plus(self, bytes: i32) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    pub fn indexed(self, index: Reg, scale: u32) -> Self {
        Self { index: Some((index, scale)), ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Arg {
    Read(Reg),
    /// An input that may be read from a register, or straight from its spill slot.
    Anywhere(Reg),
    Write(Reg),
    /// An output that is zeroed before the instruction, in a register that no input has.
    Zeros(Reg),
    /// A temporary that is filled with ones before the instruction.
    Ones(Reg),
    /// A tied operand: the first register is read, and the second is written in its place.
    Update(Reg, Reg),
    Memory(Address),
    Immediate(OpKind, i64),
    /// An implicit input in a fixed register. `WriteIn` is an implicit output.
    ReadIn(Reg, Physical),
    WriteIn(Reg, Physical),
}

impl Arg {
    pub fn byte(value: impl Into<i64>) -> Self {
        Self::Immediate(OpKind::Immediate8, value.into())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Mask {
    None,
    Merge(Reg),
    Zero(Reg),
    /// The instruction is skipped if this mask of AVX2 is empty.
    Any(Reg),
    /// Gathers and scatters clear their mask, so they get a `copy` of it. Without one, all lanes
    /// run.
    Consumed {
        copy: Reg,
        of: Option<Reg>,
    },
}

/// A test of the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    Below,
    NotBelow,
    Less,
    NotLess,
}

impl Condition {
    pub fn opposite(self) -> Self {
        use Condition::*;
        [NotEqual, Equal, NotBelow, Below, NotLess, Less][self as usize]
    }

    pub fn jump(self) -> Code {
        use Code::*;
        [Je_rel32_64, Jne_rel32_64, Jb_rel32_64, Jae_rel32_64, Jl_rel32_64, Jge_rel32_64]
            [self as usize]
    }

    pub fn set(self) -> Code {
        use Code::*;
        [Sete_rm8, Setne_rm8, Setb_rm8, Setae_rm8, Setl_rm8, Setge_rm8][self as usize]
    }

    pub fn conditional_move(self) -> Code {
        use Code::*;
        [
            Cmove_r64_rm64,
            Cmovne_r64_rm64,
            Cmovb_r64_rm64,
            Cmovae_r64_rm64,
            Cmovl_r64_rm64,
            Cmovge_r64_rm64,
        ][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The instruction is needed only if its result is.
    Pure,
    /// The instruction is pure and works on each lane alone, so a mask for lanes of this type can
    /// be added.
    Maskable(Ty),
    SetsFlags,
    ReadsFlags,
    Effect,
    /// The instruction must stay, but changes no memory.
    Hint,
    Locked,
    /// Calls the host, and leaves the function if that faults.
    Request {
        keeps_registers: bool,
    },
    /// This role and the next two end a block, and have no code of their own.
    Jump,
    Branch(Condition),
    Return,
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub code: Code,
    pub args: SmallVec<[Arg; 4]>,
    pub mask: Mask,
    pub rounding: RoundingControl,
    pub role: Role,
    /// Whether the last two inputs may change places.
    pub commutes: bool,
    pub origin: Option<Location>,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub insts: Vec<Inst>,
    pub parameters: Vec<Virtual>,
    pub successors: SmallVec<[usize; 2]>,
    /// What a jump passes to its successor's parameters.
    pub arguments: Vec<Virtual>,
    pub cold: bool,
    /// The number of loops around the block.
    pub depth: usize,
}

impl Block {
    /// Estimates how often the block runs.
    pub fn weight(&self) -> u64 {
        if self.cold { 0 } else { 1 << (3 * self.depth.min(12)) }
    }
}

/// A function before register allocation. It has no critical edges.
pub struct Listing {
    pub isa: Isa,
    pub blocks: Vec<Block>,
    /// The class of each virtual register.
    pub classes: Vec<Class>,
    pub pool: Vec<u8>,
}

/// The fixed part of the stack frame, in bytes from its start. Spill slots follow.
pub mod frame {
    pub const CONTEXT: i32 = 0;
    pub const REQUEST: i32 = 8;
    pub const FIRST_THREAD: i32 = 12;
    pub const CALLER_STACK: i32 = 16;
    /// A place to which idle lanes may store.
    pub const SINK: i32 = 24;
    /// Two areas in which vectors are taken apart lane by lane.
    pub const SCRATCH: [i32; 2] = [64, 64 + 256];
    pub const SPILLS: i32 = 64 + 512;
}

impl Listing {
    pub fn new_register(&mut self, view: View) -> Reg {
        self.classes.push(view.class());

        Reg { id: Virtual(self.classes.len() as u32 - 1), view }
    }

    pub fn dump(&self) -> String {
        let inst = |inst: &Inst| {
            format!("    {:?} {:?} {:?} {:?}\n", inst.role, inst.code, inst.args, inst.mask)
        };
        let block = |(index, Block { insts, parameters, successors, arguments, .. }): (
            usize,
            &Block,
        )| {
            let insts: String = insts.iter().map(inst).collect();
            format!(
                "block {index} {parameters:?}:\n{insts}    to {successors:?} with {arguments:?}\n"
            )
        };
        self.blocks.iter().enumerate().map(block).collect()
    }
}
