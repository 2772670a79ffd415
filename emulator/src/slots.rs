//! Allocates a row for each register and constant.
//!
//! Most registers are live only within one stretch of instructions, which a warp runs without
//! interruption. They reuse a few temporary rows that all warps share, and which so stay in the
//! processor's first-level cache.

use std::collections::BTreeMap;
use std::ops::Range;

use ptxrun_machine::compute::Width;
use ptxrun_machine::program::{Function, Operation};

use crate::registers::{Line, Place, Slot, lines};

/// Lays rows out one after another, with predicates packed into lines of their own.
#[derive(Default)]
struct Packer {
    bytes: u32,
    next_predicate: u32,
}

impl Packer {
    fn add(&mut self, width: Width) -> u32 {
        const LINE: u32 = size_of::<Line>() as u32;
        if width != Width::Pred {
            self.bytes += width.row_bytes() as u32;
            return self.bytes - width.row_bytes() as u32;
        }
        if self.next_predicate.is_multiple_of(LINE) {
            self.next_predicate = self.bytes;
            self.bytes += LINE;
        }
        self.next_predicate += 8;
        self.next_predicate - 8
    }
}

/// The rows that a block has once: constants, invariants and temporaries.
#[derive(Default)]
pub struct Common {
    packer: Packer,
    /// The offset of each constant's row, by the row's size and the value.
    constants: BTreeMap<(usize, u64), u32>,
    discard: Option<Place>,
    /// Unused temporaries, by the row's size.
    spare: BTreeMap<usize, Vec<Place>>,
}

impl Common {
    pub fn constant(&mut self, width: Width, bits: u64) -> Place {
        let entry = self.constants.entry((width.row_bytes(), bits & width.mask()));
        Place::common(*entry.or_insert_with(|| self.packer.add(width)))
    }

    /// A row for results that nothing reads.
    pub fn discard(&mut self) -> Place {
        *self.discard.get_or_insert_with(|| Place::common(self.packer.add(Width::B64)))
    }

    pub fn into_lines(self) -> Vec<Line> {
        let mut lines: Vec<_> = lines(self.packer.bytes).collect();
        for ((size, bits), offset) in self.constants {
            let element = match size {
                size if size == Width::Pred.row_bytes() => (bits.wrapping_neg(), 4),
                size if size == Width::B64.row_bytes() => (bits, 8),
                _ => (bits, 4),
            };
            let bytes = element.0.to_le_bytes().into_iter().take(element.1).cycle().take(size);
            for (at, byte) in (offset as usize..).zip(bytes) {
                lines[at / size_of::<Line>()].0[at % size_of::<Line>()] = byte;
            }
        }
        lines
    }

    fn take_temporary(&mut self, width: Width) -> Place {
        let spare = self.spare.entry(width.row_bytes()).or_default().pop();
        spare.unwrap_or_else(|| Place::common(self.packer.add(width)))
    }

    fn return_temporary(&mut self, slot: Slot) {
        self.spare.entry(slot.width.row_bytes()).or_default().push(slot.place);
    }
}

#[derive(Clone, Copy)]
enum Life {
    Unmentioned,
    /// The register is written before it is read, and is used only in this stretch.
    Brief {
        stretch: u32,
        first: u32,
        last: u32,
    },
    Long,
    Invariant,
}

fn lives(function: &Function, blocks: &[Range<u32>], hoisted: &[u32]) -> Vec<Life> {
    let mut lives = vec![Life::Unmentioned; function.registers.len()];
    for register in function.parameters.iter().chain(&function.results) {
        lives[register.0 as usize] = Life::Long;
    }
    for block in blocks {
        let mut stretch = block.start;
        for pc in block.clone() {
            let instruction = &function.body[pc as usize];
            // Other lanes may run before these deliver their results.
            let interrupts = matches!(
                instruction.operation,
                Operation::Barrier { .. } | Operation::Collective { .. } | Operation::Call { .. }
            );
            let reads = instruction.reads().into_iter().map(|register| (register, false));
            for (register, writes) in
                reads.chain(instruction.writes().into_iter().map(|register| (register, true)))
            {
                let life = &mut lives[register.0 as usize];
                *life = match *life {
                    _ if writes && interrupts => Life::Long,
                    Life::Unmentioned if writes && instruction.guard.is_none() => {
                        Life::Brief { stretch, first: pc, last: pc }
                    }
                    Life::Brief { stretch: own, first, .. } if own == stretch => {
                        Life::Brief { stretch, first, last: pc }
                    }
                    _ => Life::Long,
                };
            }
            if interrupts {
                stretch = pc + 1;
            }
        }
    }
    for result in hoisted.iter().flat_map(|&pc| function.body[pc as usize].writes()) {
        lives[result.0 as usize] = Life::Invariant;
    }
    lives
}

/// Each register's slot, and the bytes of rows in the function's frame.
pub fn assign(
    function: &Function,
    blocks: &[Range<u32>],
    hoisted: &[u32],
    common: &mut Common,
    share: bool,
) -> (Vec<Slot>, u32) {
    let mut frame = Packer::default();
    let mut slots = Vec::new();
    // An instruction takes its results' rows before it gives back those of its operands.
    let mut events = Vec::new();
    for (index, (life, &width)) in
        lives(function, blocks, hoisted).into_iter().zip(&function.registers).enumerate()
    {
        let place = match life {
            Life::Brief { first, last, .. } if share => {
                events.extend([(first, false, index), (last, true, index)]);
                Place::default()
            }
            Life::Invariant => Place::common(common.packer.add(width)),
            _ => Place::in_frame(frame.add(width)),
        };
        slots.push(Slot { place, width });
    }
    events.sort_unstable();
    for (_, dies, index) in events {
        if dies {
            common.return_temporary(slots[index]);
        } else {
            slots[index].place = common.take_temporary(slots[index].width);
        }
    }
    (slots, frame.bytes)
}
