//! Drops the instructions that folding has left unused, and describes the rest to `regalloc2`.

use regalloc2::{
    self as ra, Algorithm, InstRange, MachineEnv, Operand, OperandKind, PReg, PRegSet, RegClass,
    RegallocOptions, VReg,
};

use super::inst::{Arg, Base, Inst, Listing, Mask, Role};
use super::target::Isa;
use crate::backend::CompileError;

pub const RAX: PReg = PReg::new(0, RegClass::Int);
pub const RDX: PReg = PReg::new(2, RegClass::Int);
const STACK_POINTER: usize = 4;
pub const CALLEE_SAVED: [usize; 6] = [3, 5, 12, 13, 14, 15];
pub const SLOT_BYTES: usize = 8;

fn registers(isa: Isa, class: RegClass) -> impl Iterator<Item = PReg> {
    // k0 cannot mask an instruction.
    let masks = if isa == Isa::Avx512 { 1..8 } else { 0..0 };
    let numbers = [0..16, masks, 0..isa.registers()][class as usize].clone();
    numbers
        .filter(move |&it| (class, it) != (RegClass::Int, STACK_POINTER))
        .map(move |it| PReg::new(it, class))
}

const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];

pub fn caller_saved(isa: Isa) -> impl Iterator<Item = PReg> {
    let is_kept = |it: &PReg| it.class() == RegClass::Int && CALLEE_SAVED.contains(&it.hw_enc());
    CLASSES.into_iter().flat_map(move |class| registers(isa, class)).filter(move |it| !is_kept(it))
}

fn machine(isa: Isa) -> MachineEnv {
    MachineEnv {
        preferred_regs_by_class: CLASSES
            .map(|class| registers(isa, class).fold(PRegSet::empty(), PRegSet::with)),
        non_preferred_regs_by_class: [PRegSet::empty(); 3],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}

/// Appends an instruction's operands, in the order in which the emitter takes their allocations.
fn list_operands(inst: &Inst, operands: &mut Vec<Operand>) {
    let first = operands.len();
    for arg in &inst.args {
        match *arg {
            Arg::Read(reg) => operands.push(Operand::reg_use(reg.id)),
            Arg::Anywhere(reg) => operands.push(Operand::any_use(reg.id)),
            Arg::Write(reg) => operands.push(Operand::reg_def(reg.id)),
            Arg::Zeros(reg) | Arg::Ones(reg) => operands.push(Operand::reg_temp(reg.id)),
            Arg::Update(old, new) => operands.extend([
                Operand::reg_use(old.id),
                Operand::reg_reuse_def(new.id, operands.len() - first),
            ]),
            Arg::Memory(address) => {
                if let Base::Register(base) = address.base {
                    operands.push(Operand::reg_use(base.id));
                }
                operands.extend(address.index.map(|(index, _)| Operand::reg_use(index.id)));
            }
            Arg::Immediate(..) => {}
            Arg::ReadIn(reg, place) => operands.push(Operand::reg_fixed_use(reg.id, place)),
            Arg::WriteIn(reg, place) => operands.push(Operand::reg_fixed_def(reg.id, place)),
        }
    }
    match inst.mask {
        Mask::None => {}
        Mask::Merge(mask) | Mask::Zero(mask) | Mask::Any(mask) => {
            operands.push(Operand::reg_use(mask.id))
        }
        Mask::Consumed { copy, of } => {
            operands.push(Operand::reg_temp(copy.id));
            operands.extend(of.map(|mask| Operand::reg_use(mask.id)));
        }
    }
}

/// Removes dead instructions. One backward sweep is enough, because a definition comes before all
/// its uses.
pub fn remove_unused(listing: &mut Listing) {
    let mut used = vec![false; listing.registers];
    let mut operands = Vec::new();
    for block in listing.blocks.iter_mut().rev() {
        block.arguments.iter().for_each(|argument| used[argument.vreg()] = true);
        let mut flags_used = false;
        block.insts.reverse();
        block.insts.retain(|inst| {
            operands.clear();
            list_operands(inst, &mut operands);
            let of_kind = |kind| {
                operands.iter().filter(move |it| it.kind() == kind).map(|it| it.vreg().vreg())
            };
            let needed = match inst.role {
                Role::Pure | Role::Maskable(_) | Role::ReadsFlags => {
                    of_kind(OperandKind::Def).any(|it| used[it])
                }
                Role::SetsFlags => std::mem::take(&mut flags_used),
                _ => true,
            };
            if needed {
                flags_used |= matches!(inst.role, Role::ReadsFlags | Role::Branch(_));
                of_kind(OperandKind::Use).for_each(|it| used[it] = true);
            }
            needed
        });
        block.insts.reverse();
    }
}

/// A listing whose instructions are numbered consecutively, as `regalloc2` wants them.
pub struct Numbered<'a> {
    pub listing: &'a Listing,
    pub insts: Vec<&'a Inst>,
    block_starts: Vec<usize>,
    predecessors: Vec<Vec<ra::Block>>,
    operands: Vec<Operand>,
    operand_starts: Vec<usize>,
}

impl<'a> Numbered<'a> {
    pub fn new(listing: &'a Listing) -> Self {
        let mut this = Self {
            listing,
            insts: Vec::new(),
            block_starts: vec![0],
            predecessors: vec![Vec::new(); listing.blocks.len()],
            operands: Vec::new(),
            operand_starts: vec![0],
        };
        for (index, block) in listing.blocks.iter().enumerate() {
            block
                .successors
                .iter()
                .for_each(|to| this.predecessors[to.index()].push(ra::Block::new(index)));
            for inst in &block.insts {
                this.insts.push(inst);
                list_operands(inst, &mut this.operands);
                this.operand_starts.push(this.operands.len());
            }
            this.block_starts.push(this.insts.len());
        }
        this
    }

    /// Checks that the listing is in SSA form.
    pub fn check(&self) -> Result<(), ra::RegAllocError> {
        let options = RegallocOptions {
            verbose_log: false,
            validate_ssa: true,
            algorithm: Algorithm::Fastalloc,
        };
        ra::run(self, &machine(self.listing.isa), &options).map(drop)
    }

    pub fn allocate(&self, algorithm: Algorithm) -> Result<ra::Output, CompileError> {
        let options =
            RegallocOptions { verbose_log: false, validate_ssa: cfg!(debug_assertions), algorithm };
        ra::run(self, &machine(self.listing.isa), &options)
            .map_err(CompileError::RegisterAllocation)
    }
}

impl ra::Function for Numbered<'_> {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.listing.blocks.len()
    }

    fn num_vregs(&self) -> usize {
        self.listing.registers
    }

    fn entry_block(&self) -> ra::Block {
        ra::Block::new(0)
    }

    fn block_insns(&self, block: ra::Block) -> InstRange {
        let start = |index: usize| ra::Inst::new(self.block_starts[index]);
        InstRange::new(start(block.index()), start(block.index() + 1))
    }

    fn block_succs(&self, block: ra::Block) -> &[ra::Block] {
        &self.listing.blocks[block.index()].successors
    }

    fn block_preds(&self, block: ra::Block) -> &[ra::Block] {
        &self.predecessors[block.index()]
    }

    fn block_params(&self, block: ra::Block) -> &[VReg] {
        &self.listing.blocks[block.index()].parameters
    }

    fn branch_blockparams(&self, block: ra::Block, _: ra::Inst, _: usize) -> &[VReg] {
        &self.listing.blocks[block.index()].arguments
    }

    fn is_block_cold(&self, block: ra::Block) -> bool {
        self.listing.blocks[block.index()].cold
    }

    fn is_ret(&self, inst: ra::Inst) -> bool {
        self.insts[inst.index()].role == Role::Return
    }

    fn is_branch(&self, inst: ra::Inst) -> bool {
        matches!(self.insts[inst.index()].role, Role::Jump | Role::Branch(_))
    }

    fn inst_operands(&self, inst: ra::Inst) -> &[Operand] {
        &self.operands[self.operand_starts[inst.index()]..self.operand_starts[inst.index() + 1]]
    }

    fn inst_clobbers(&self, inst: ra::Inst) -> PRegSet {
        match self.insts[inst.index()].role {
            Role::Request { keeps_registers: false } => {
                caller_saved(self.listing.isa).fold(PRegSet::empty(), PRegSet::with)
            }
            _ => PRegSet::empty(),
        }
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == RegClass::Vector {
            self.listing.isa.piece_bytes() as usize / SLOT_BYTES
        } else {
            1
        }
    }
}
