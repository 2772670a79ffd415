//! Lays out the blocks, and writes each instruction with the registers that it was given.

use iced_x86::{Code, Instruction, OpKind, Register};

use super::allocate::{Allocation, Move, Place};
use super::assembler::{Assembled, Assembler, on_stack, physical};
use super::gateway::thunk;
use super::inst::{
    Address, Arg, Base, CALLEE_SAVED, Inst, Listing, Mask, Physical, Reg, Role, View, frame,
};
use super::target::Isa;
use crate::backend::MachineCode;
use crate::ir::Location;

const PAGE_BYTES: i32 = 4096;
const LOOP_ALIGNMENT: usize = 32;

pub struct Emitted {
    pub code: MachineCode,
    /// The offset at which the function ends, and the thunks that it calls begin.
    pub end: usize,
    /// Where the code for each run of one PTX instruction starts.
    pub origins: Vec<(usize, Location)>,
}

pub fn emit(listing: &Listing, allocation: &Allocation) -> Assembled<Emitted> {
    let blocks = &listing.blocks;
    let exit = blocks.len();
    let mut origins = Vec::<(usize, Location)>::new();
    let only_leads_on = |block: usize| match blocks[block].successors[..] {
        _ if blocks[block].insts.len() > 1 || !allocation.moves_of(block).is_empty() => None,
        [to] if to != block => Some(to),
        [] => Some(exit),
        _ => None,
    };
    // A block that only jumps on gets no code, and its label is that of its successor.
    let mut labels: Vec<_> = (0..=exit).collect();
    for block in (1..exit).rev() {
        if let Some(to) =
            only_leads_on(block).filter(|&to| to > block || only_leads_on(to).is_none())
        {
            labels[block] = labels[to];
        }
    }
    let written = |cold: bool| {
        let labels = &labels;
        (0..exit).filter(move |&block| {
            labels[block] == block && (block > 0 && blocks[block].cold) == cold
        })
    };
    let order: Vec<_> = written(false).chain([exit]).chain(written(true)).collect();
    let mut is_loop_head = vec![false; exit + 1];
    for (from, block) in blocks.iter().enumerate().filter(|(_, block)| !block.cold) {
        block.successors.iter().for_each(|&to| is_loop_head[to] |= to <= from);
    }

    let thunk_label = |keeps_registers: bool| exit + 1 + usize::from(keeps_registers);
    let mut a = Assembler::new(listing.isa, &listing.pool, exit + 3);
    let entry = a.position;
    let frame_bytes = frame::SPILLS as usize + allocation.slot_bytes;
    let saved = saved_registers(allocation);
    prologue(&mut a, &saved, frame_bytes as i32)?;
    for (place, &block) in order.iter().enumerate() {
        if is_loop_head[block] {
            a.align(LOOP_ALIGNMENT);
        }
        a.bind(block);
        if block == exit {
            epilogue(&mut a, &saved)?;
            continue;
        }
        let next = order.get(place + 1).copied();
        let target = |at: usize| blocks[block].successors.get(at).map_or(exit, |&to| labels[to]);
        let go = |a: &mut Assembler, to: usize| {
            if next == Some(to) { Ok(()) } else { a.jump(Code::Jmp_rel32_64, to) }
        };
        let mut moves = allocation.moves_of(block).iter().peekable();
        for (position, inst) in allocation.positions[block].clone().zip(&blocks[block].insts) {
            while let Some(&it) = moves.next_if(|it| it.position == position) {
                transfer(&mut a, it)?;
            }
            if let Some(origin) =
                inst.origin.filter(|&it| origins.last().is_none_or(|last| last.1 != it))
            {
                origins.push((a.position, origin));
            }
            match inst.role {
                Role::Jump | Role::Return => go(&mut a, target(0))?,
                Role::Branch(condition) if next == Some(target(0)) => {
                    a.jump(condition.opposite().jump(), target(1))?
                }
                Role::Branch(condition) => {
                    a.jump(condition.jump(), target(0))?;
                    go(&mut a, target(1))?;
                }
                Role::Request { keeps_registers } => {
                    a.jump(Code::Call_rel32_64, thunk_label(keeps_registers))?;
                    a.jump(Code::Jne_rel32_64, exit)?;
                }
                _ => instruction(
                    &mut a,
                    inst,
                    &allocation.places[allocation.starts[position as usize] as usize..],
                )?,
            }
        }
    }
    let end = a.position;
    for keeps_registers in [false, true] {
        if blocks
            .iter()
            .flat_map(|block| &block.insts)
            .any(|inst| inst.role == Role::Request { keeps_registers })
        {
            a.bind(thunk_label(keeps_registers));
            thunk(&mut a, keeps_registers)?;
        }
    }
    Ok(Emitted {
        code: MachineCode { bytes: a.finish(), entry, frame_bytes, imports: Vec::new() },
        end,
        origins,
    })
}

/// Returns the registers that the function changes, and must restore for its caller.
fn saved_registers(allocation: &Allocation) -> Vec<Register> {
    let places = allocation.moves.iter().map(|it| &it.to).chain(&allocation.places);
    let used = places
        .fold(0, |all, place| if let Place::Register(it) = place { all | it.bit() } else { all });
    let saved = CALLEE_SAVED.into_iter().filter(|&number| used & Physical(number).bit() != 0);
    saved.map(|number| Register::RAX + u32::from(number)).collect()
}

fn prologue(a: &mut Assembler, saved: &[Register], frame_bytes: i32) -> Assembled {
    saved
        .iter()
        .copied()
        .try_for_each(|register| a.put(Instruction::with1(Code::Push_r64, register)?))?;
    a.put(Instruction::with2(Code::Mov_r64_rm64, Register::RAX, Register::RSP)?)?;
    // Each page is touched in turn, so that a large frame cannot leap over the guard page.
    for _ in 0..frame_bytes / PAGE_BYTES {
        a.move_stack_pointer(-PAGE_BYTES)?;
        a.put(Instruction::with2(Code::Mov_rm64_r64, on_stack(0), Register::RAX)?)?;
    }
    a.move_stack_pointer(-(frame_bytes % PAGE_BYTES))?;
    a.put(Instruction::with2(Code::And_rm64_imm8, Register::RSP, -64)?)?;
    a.put(Instruction::with2(Code::Mov_rm64_r64, on_stack(frame::CALLER_STACK), Register::RAX)?)?;
    a.put(Instruction::with2(Code::Mov_rm64_r64, on_stack(frame::CONTEXT), Register::RDI)?)
}

fn epilogue(a: &mut Assembler, saved: &[Register]) -> Assembled {
    a.put(Instruction::with(Code::VEX_Vzeroupper))?;
    a.put(Instruction::with2(Code::Mov_r64_rm64, Register::RSP, on_stack(frame::CALLER_STACK))?)?;
    saved
        .iter()
        .copied()
        .rev()
        .try_for_each(|register| a.put(Instruction::with1(Code::Pop_r64, register)?))?;
    a.put(Instruction::with(Code::Retnq))
}

fn slot_offset(slot: u32) -> i32 {
    frame::SPILLS + slot as i32
}

fn transfer(a: &mut Assembler, Move { from, to, .. }: Move) -> Assembled {
    match (to, from) {
        (Place::Register(to), Place::Register(from)) => a.copy(to, from),
        (Place::Register(to), Place::Slot(from)) => a.load(to, slot_offset(from)),
        (Place::Slot(to), Place::Register(from)) => a.store(slot_offset(to), from),
        _ => unreachable!("the allocator moves between slots through a register"),
    }
}

/// The places of an instruction's operands, which are taken in order.
struct Allocations<'a>(&'a [Place], Isa);

impl Allocations<'_> {
    fn next(&mut self) -> Place {
        *self.0.split_off_first().expect("each operand has a place")
    }

    fn place(&mut self) -> Physical {
        match self.next() {
            Place::Register(register) => register,
            Place::Slot(_) => unreachable!("the operand asked for a register"),
        }
    }

    fn register(&mut self, reg: Reg) -> Register {
        physical(self.1, self.place(), reg.view)
    }

    fn set_address(&mut self, out: &mut Instruction, operand: u32, address: Address) {
        out.set_op_kind(operand, OpKind::Memory);
        out.set_memory_base(match address.base {
            Base::Register(base) => self.register(base),
            Base::Frame => Register::RSP,
            Base::Pool => Register::RIP,
        });
        if let Some((index, scale)) = address.index {
            out.set_memory_index(self.register(index));
            out.set_memory_index_scale(scale);
        }
        out.set_memory_displacement64(i64::from(address.offset) as u64);
        // The encoder widens a displacement that one byte cannot hold.
        out.set_memory_displ_size(u32::from(
            address.offset != 0 || matches!(address.base, Base::Pool),
        ));
        out.set_is_broadcast(address.broadcast);
    }
}

fn instruction(a: &mut Assembler, inst: &Inst, allocations: &[Place]) -> Assembled {
    let mut out = Instruction::with(inst.code);
    let mut allocations = Allocations(allocations, a.isa);
    let set_register = |out: &mut Instruction, operand: u32, register: Register| {
        out.set_op_kind(operand, OpKind::Register);
        out.set_op_register(operand, register);
    };
    for (operand, &arg) in (0..).zip(&inst.args) {
        match arg {
            Arg::Read(reg) | Arg::Write(reg) => {
                set_register(&mut out, operand, allocations.register(reg))
            }
            Arg::Update(_, new) => {
                allocations.next();
                set_register(&mut out, operand, allocations.register(new));
            }
            Arg::Zeros(reg) | Arg::Ones(reg) => {
                let place = allocations.place();
                let zero =
                    [Code::VEX_Vpxor_xmm_xmm_xmmm128, Code::EVEX_Vpxord_xmm_k1z_xmm_xmmm128b32];
                let (code, view) = match arg {
                    Arg::Zeros(_) => (a.isa.code(zero), View::Xmm),
                    _ => (Code::VEX_Vpcmpeqd_ymm_ymm_ymmm256, View::Whole),
                };
                let filled = physical(a.isa, place, view);
                a.put(Instruction::with3(code, filled, filled, filled)?)?;
                set_register(&mut out, operand, physical(a.isa, place, reg.view));
            }
            Arg::Anywhere(reg) => match allocations.next() {
                Place::Register(place) => {
                    set_register(&mut out, operand, physical(a.isa, place, reg.view))
                }
                Place::Slot(slot) => allocations.set_address(
                    &mut out,
                    operand,
                    Address::new(Base::Frame, slot_offset(slot)),
                ),
            },
            Arg::Memory(address) => allocations.set_address(&mut out, operand, address),
            Arg::Immediate(kind, value) => {
                out.set_op_kind(operand, kind);
                out.set_immediate_i64(operand, value);
            }
            Arg::ReadIn(..) | Arg::WriteIn(..) => _ = allocations.next(),
        }
    }
    match inst.mask {
        Mask::None => {}
        Mask::Merge(mask) | Mask::Zero(mask) => out.set_op_mask(allocations.register(mask)),
        Mask::Any(mask) => {
            let (mask, after) = (allocations.register(mask), a.new_label());
            a.put(Instruction::with2(Code::VEX_Vtestps_ymm_ymmm256, mask, mask)?)?;
            a.jump(Code::Je_rel32_64, after)?;
            a.put(out)?;
            a.bind(after);
            return Ok(());
        }
        Mask::Consumed { copy, of } => {
            let copy = allocations.register(copy);
            a.put(match of {
                Some(mask) => {
                    Instruction::with2(Code::VEX_Kmovw_kr_km16, copy, allocations.register(mask))?
                }
                None => {
                    Instruction::with3(Code::VEX_Kxnorw_kr_kr_kr, copy, Register::K0, Register::K0)?
                }
            })?;
            out.set_op_mask(copy);
        }
    }
    out.set_zeroing_masking(matches!(inst.mask, Mask::Zero(_)));
    out.set_rounding_control(inst.rounding);
    out.set_has_lock_prefix(inst.role == Role::Locked);
    a.put(out)
}
