//! Checks an allocation, by following which values each register and slot holds on every path.

use ptxrun_analysis::hooks::{Code, VerifyError};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::operands::{Kind, operands};
use super::{Allocation, Place};
use crate::backend::x64::inst::{Listing, Role, Virtual, caller_saved, members};

/// A place may hold several values, since a parameter equals its argument.
type Contents = FxHashMap<Place, SmallVec<[Virtual; 2]>>;

pub struct Allocated<'a> {
    pub listing: &'a Listing,
    pub allocation: &'a Allocation,
}

impl Code for Allocated<'_> {
    fn dump(&self) -> String {
        self.listing.dump()
    }

    fn verify(&self) -> Result<(), VerifyError> {
        let blocks = &self.listing.blocks;
        let mut entries = vec![None::<Contents>; blocks.len()];
        entries[0] = Some(Contents::default());
        let mut is_pending = vec![true; blocks.len()];
        while let Some(index) =
            (0..blocks.len()).find(|&it| is_pending[it] && entries[it].is_some())
        {
            is_pending[index] = false;
            let exit = self.run(index, entries[index].clone().unwrap_or_default())?;
            for &to in &blocks[index].successors {
                let parameters = &blocks[to].parameters;
                let mut arriving = exit.clone();
                for values in arriving.values_mut() {
                    let pairs = parameters.iter().zip(&blocks[index].arguments);
                    let named: Vec<_> =
                        pairs.filter(|it| values.contains(it.1)).map(|it| *it.0).collect();
                    values.retain(|value| !parameters.contains(value));
                    values.extend(named);
                }
                for (place, values) in entries[to].get_or_insert_with(|| arriving.clone()) {
                    let count = values.len();
                    values.retain(|value| arriving.get(place).is_some_and(|it| it.contains(value)));
                    is_pending[to] |= values.len() != count;
                }
            }
        }
        Ok(())
    }
}

impl Allocated<'_> {
    fn run(&self, block: usize, mut contents: Contents) -> Result<Contents, String> {
        let Allocation { places, positions, starts, .. } = self.allocation;
        let mut moves = self.allocation.moves_of(block).iter().peekable();
        for (position, inst) in positions[block].clone().zip(&self.listing.blocks[block].insts) {
            while let Some(it) = moves.next_if(|it| it.position == position) {
                contents.insert(it.to, contents.get(&it.from).cloned().unwrap_or_default());
            }
            let places = &places[starts[position as usize] as usize..];
            let mut operands = operands(inst);
            let holds = |(&(kind, value), place): (&(Kind, Virtual), _)| {
                !kind.reads() || contents.get(place).is_some_and(|it| it.contains(&value))
            };
            if inst.commutes && !operands.iter().zip(places).all(holds) {
                let last = operands.len() - 1;
                operands.swap(last - 1, last);
            }
            if !operands.iter().zip(places).all(holds) {
                return Err(format!("in block {block}, {inst:?} does not find its operands"));
            }
            if inst.role == (Role::Request { keeps_registers: false }) {
                members(caller_saved(self.listing.isa))
                    .for_each(|it| _ = contents.remove(&Place::Register(it)));
            }
            for (&(_, value), &place) in operands.iter().zip(places).filter(|it| !it.0.0.reads()) {
                // A copy from an earlier iteration is out of date.
                contents.values_mut().for_each(|values| values.retain(|it| *it != value));
                contents.insert(place, smallvec![value]);
            }
        }
        Ok(contents)
    }
}
