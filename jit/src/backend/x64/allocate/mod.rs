//! Allocates registers in one walk over SSA form, after Braun and Hack (2009).
//!
//! A live value is in a register or in its slot. When registers run out, the one whose next use is
//! farthest is taken. A value never changes, so it need be stored only once. A warp is four
//! registers of AVX2, so most code spills, and a general-purpose allocator would spend more time on
//! it than all other passes together.

mod check;
mod edges;
mod lives;
mod operands;
mod slots;
mod state;
mod walk;

use std::ops::Range;

pub use self::check::Allocated;
use self::lives::Lives;
pub use self::operands::{operands, remove_unused};
use self::slots::Slots;
use self::walk::Walk;
use super::inst::{Class, Listing, Physical, Virtual};

/// Where a value is. The number of a slot becomes its offset among the slots in the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Register(Physical),
    Slot(u32),
}

/// A copy that the allocator inserts before the instruction at `position`.
#[derive(Clone, Copy)]
pub struct Move {
    pub position: u32,
    pub class: Class,
    pub from: Place,
    pub to: Place,
    /// The value, if this is the store that lets it leave its register.
    spills: Option<Virtual>,
}

#[derive(Default)]
pub struct Allocation {
    /// The places of all operands, in the order of the instructions and of their arguments.
    pub places: Vec<Place>,
    /// The positions of each block's instructions.
    pub positions: Vec<Range<u32>>,
    /// For each position, the index of its first place.
    pub starts: Vec<u32>,
    /// The moves in order. None is from a slot to a slot.
    pub moves: Vec<Move>,
    pub slot_bytes: usize,
}

impl Allocation {
    pub fn moves_of(&self, block: usize) -> &[Move] {
        let Range { start, end } = self.positions[block];
        let [first, end] = [start, end].map(|at| self.moves.partition_point(|it| it.position < at));
        &self.moves[first..end]
    }
}

pub fn allocate(listing: &Listing) -> Allocation {
    let lives = Lives::new(listing);
    let slots = Slots::new(listing, &lives);
    let mut walk = Walk::new(listing, &lives, &slots);
    // What a loop's header should find in registers is what its back edge brings. A first walk
    // shows that.
    if lives.has_loops() {
        walk.run();
        walk.learn_from_back_edges();
    }
    walk.run();
    walk.resolve_edges();
    let mut allocation = walk.finish();
    slots.lay_out(listing, &mut allocation);
    allocation
}
