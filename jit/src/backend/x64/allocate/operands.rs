//! What each instruction reads and writes, and which instructions nothing needs.

use smallvec::SmallVec;

use crate::backend::x64::inst::{Arg, Base, Inst, Listing, Mask, Physical, Role, Virtual};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Read,
    /// An input that may stay in its slot.
    Anywhere,
    /// An input whose register the next operand takes over.
    Overwritten,
    Replacement,
    Write,
    /// An output that shares its register with no input.
    Early,
    ReadIn(Physical),
    WriteIn(Physical),
}

impl Kind {
    pub fn reads(self) -> bool {
        matches!(self, Self::Read | Self::Anywhere | Self::Overwritten | Self::ReadIn(_))
    }
}

pub type Operands = SmallVec<[(Kind, Virtual); 8]>;

/// Lists an instruction's operands, in the order in which the emitter takes their places.
pub fn operands(inst: &Inst) -> Operands {
    let mut operands = Operands::new();
    for arg in &inst.args {
        match *arg {
            Arg::Read(reg) => operands.push((Kind::Read, reg.id)),
            Arg::Anywhere(reg) => operands.push((Kind::Anywhere, reg.id)),
            Arg::Write(reg) => operands.push((Kind::Write, reg.id)),
            Arg::Zeros(reg) | Arg::Ones(reg) => operands.push((Kind::Early, reg.id)),
            Arg::Update(old, new) => {
                operands.push((Kind::Overwritten, old.id));
                operands.push((Kind::Replacement, new.id));
            }
            Arg::Memory(address) => {
                if let Base::Register(base) = address.base {
                    operands.push((Kind::Read, base.id));
                }
                if let Some((index, _)) = address.index {
                    operands.push((Kind::Read, index.id));
                }
            }
            Arg::Immediate(..) => {}
            Arg::ReadIn(reg, place) => operands.push((Kind::ReadIn(place), reg.id)),
            Arg::WriteIn(reg, place) => operands.push((Kind::WriteIn(place), reg.id)),
        }
    }
    match inst.mask {
        Mask::None => {}
        Mask::Merge(mask) | Mask::Zero(mask) | Mask::Any(mask) => {
            operands.push((Kind::Read, mask.id))
        }
        Mask::Consumed { copy, of } => {
            operands.push((Kind::Early, copy.id));
            operands.extend(of.map(|mask| (Kind::Read, mask.id)));
        }
    }
    operands
}

/// Removes dead instructions. One backward sweep is enough, because a definition comes before all
/// its uses.
pub fn remove_unused(listing: &mut Listing) {
    let mut used = vec![false; listing.classes.len()];
    for block in listing.blocks.iter_mut().rev() {
        block.arguments.iter().for_each(|argument| used[argument.index()] = true);
        let mut flags_used = false;
        let mut is_needed = |inst: &Inst| {
            let operands = operands(inst);
            let needed = match inst.role {
                Role::Pure | Role::Maskable(_) | Role::ReadsFlags => {
                    operands.iter().any(|&(kind, value)| !kind.reads() && used[value.index()])
                }
                Role::SetsFlags => std::mem::take(&mut flags_used),
                _ => true,
            };
            if needed {
                flags_used |= matches!(inst.role, Role::ReadsFlags | Role::Branch(_));
                operands.iter().for_each(|&(kind, value)| used[value.index()] |= kind.reads());
            }
            needed
        };
        let mut needed: Vec<_> = block.insts.iter().rev().map(&mut is_needed).collect();
        block.insts.retain(|_| needed.pop() == Some(true));
    }
}
