//! Encodes instructions on physical registers.

use iced_x86::{Code, Encoder, Instruction, MemoryOperand, Register};

use super::inst::{Class, Physical, View};
use super::select::codes;
use super::target::Isa;
use crate::backend::CompileError;

pub type Assembled<T = ()> = Result<T, CompileError>;

pub fn physical(isa: Isa, register: Physical, view: View) -> Register {
    let (_, number) = register.split();
    match view {
        // AH to BH come between BL and SPL.
        View::Byte if number >= 4 => Register::SPL + (number - 4),
        View::Byte => Register::AL + number,
        View::Short => Register::AX + number,
        View::Word => Register::EAX + number,
        View::Quad => Register::RAX + number,
        View::Mask => Register::K0 + number,
        View::Xmm => Register::XMM0 + number,
        View::Half => [Register::XMM0, Register::YMM0][isa as usize] + number,
        View::Whole => [Register::YMM0, Register::ZMM0][isa as usize] + number,
    }
}

pub fn on_stack(offset: i32) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RSP, offset.into())
}

/// Returns a register at its full width, and the instructions that load and store it. Neither
/// changes the flags.
fn whole(isa: Isa, register: Physical) -> (Register, Code, Code) {
    let (view, load, store) = match register.split().0 {
        Class::General => (View::Quad, Code::Mov_r64_rm64, Code::Mov_rm64_r64),
        Class::Mask => (View::Mask, Code::VEX_Kmovd_kr_km32, Code::VEX_Kmovd_m32_kr),
        Class::Vector => (View::Whole, isa.code(codes::LOAD), isa.code(codes::STORE)),
    };
    (physical(isa, register, view), load, store)
}

/// Encodes one function. Addresses are offsets into its mapping, which starts with the pool of
/// constants.
pub struct Assembler {
    pub isa: Isa,
    encoder: Encoder,
    pub position: usize,
    labels: Vec<usize>,
    /// The offset at which each jump ends, and the label that it goes to.
    jumps: Vec<(usize, usize)>,
}

impl Assembler {
    pub fn new(isa: Isa, pool: &[u8], labels: usize) -> Self {
        let mut encoder = Encoder::new(64);
        let mut bytes = pool.to_vec();
        let position = pool.len().next_multiple_of(64);
        bytes.resize(position, 0);
        encoder.set_buffer(bytes);
        Self { isa, encoder, position, labels: vec![0; labels], jumps: Vec::new() }
    }

    pub fn put(&mut self, instruction: Instruction) -> Assembled {
        self.position += self.encoder.encode(&instruction, self.position as u64)?;
        Ok(())
    }

    pub fn copy(&mut self, to: Physical, from: Physical) -> Assembled {
        let (to, code, _) = whole(self.isa, to);
        self.put(Instruction::with2(code, to, whole(self.isa, from).0)?)
    }

    pub fn load(&mut self, to: Physical, offset: i32) -> Assembled {
        let (to, code, _) = whole(self.isa, to);
        self.put(Instruction::with2(code, to, on_stack(offset))?)
    }

    pub fn store(&mut self, offset: i32, from: Physical) -> Assembled {
        let (from, _, code) = whole(self.isa, from);
        self.put(Instruction::with2(code, on_stack(offset), from)?)
    }

    /// Adds to the stack pointer without changing the flags.
    pub fn move_stack_pointer(&mut self, bytes: i32) -> Assembled {
        self.put(Instruction::with2(Code::Lea_r64_m, Register::RSP, on_stack(bytes))?)
    }

    pub fn new_label(&mut self) -> usize {
        self.labels.push(0);
        self.labels.len() - 1
    }

    pub fn bind(&mut self, label: usize) {
        self.labels[label] = self.position;
    }

    /// Emits a jump to a label. `code` must be a form with a 32-bit displacement.
    pub fn jump(&mut self, code: Code, label: usize) -> Assembled {
        self.put(Instruction::with_branch(code, self.position as u64)?)?;
        self.jumps.push((self.position, label));
        Ok(())
    }

    pub fn align(&mut self, boundary: usize) {
        const MAX_NOP_BYTES: usize = 8;
        while !self.position.is_multiple_of(boundary) {
            let length = (boundary - self.position % boundary).min(MAX_NOP_BYTES);
            let nop: &[u8] = if length < 4 { &[0x90] } else { &[0x0f, 0x1f, 0x40, 0] };
            let prefixes = std::iter::repeat_n(&0x66, length - nop.len());
            prefixes.chain(nop).for_each(|&byte| self.encoder.write_u8(byte));
            self.position += length;
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        let mut bytes = self.encoder.take_buffer();
        for (end, label) in self.jumps {
            bytes[end - 4..end]
                .copy_from_slice(&(self.labels[label] as i32 - end as i32).to_le_bytes());
        }
        bytes
    }
}
