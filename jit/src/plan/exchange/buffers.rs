//! Alias analysis by base pointers.
//!
//! An access is taken to stay in the allocation that its base pointer points into. The code assumes
//! that different bases mean different allocations, and each launch checks that.

use std::mem::offset_of;

use ptxrun_machine::launch::Launch;
use ptxrun_machine::space::{Space, WINDOW_BYTES};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Use;
use crate::abi::Context;
use crate::ir::{Access, Function, Lanewise, Location, Op, Ty, Value};

/// The set of pointers that an address may derive from: a bit for each of the kernel's bases, and
/// the three bits below.
type Origins = u64;

const UNKNOWN: Origins = 1 << 63;
const SHARED: Origins = 1 << 62;
/// Stands for memory that no other thread can write.
const PRIVATE: Origins = 1 << 61;
const MAX_BASES: usize = PRIVATE.ilog2() as usize;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Base {
    /// The pointer at this offset in the kernel's parameters.
    Parameter(usize),
    /// A constant address, in or near a variable of the module.
    Variable(u64),
    /// The address with this index in the table of variables.
    Listed(usize),
}

/// The origins of a kernel's accesses, and what the code assumes of them.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Buffers {
    bases: Vec<Base>,
    #[serde(skip)]
    origins: FxHashMap<Location, Origins>,
    /// The bases that are module variables. A folded offset may lead from one into the next, so
    /// they count as one allocation.
    variables: Origins,
    /// For each base, the bases that the code assumes to be in other allocations.
    apart: Vec<Origins>,
    are_distinct: bool,
}

/// Whether a number is too small, of either sign, to be an address.
fn is_offset(bits: u64) -> bool {
    (bits as i64).unsigned_abs() < 1 << 32
}

fn members(origins: Origins) -> impl Iterator<Item = usize> {
    (0..MAX_BASES)
        .take_while(move |&base| origins >> base != 0)
        .filter(move |&base| origins >> base & 1 != 0)
}

impl Buffers {
    /// Analyses the kernel before it is specialised, while its parameters are still loads. Bases
    /// tell accesses apart only if `are_distinct`.
    pub fn new(function: &Function, are_distinct: bool) -> Self {
        let mut buffers = Self { are_distinct, ..Self::default() };
        let mut origins = vec![0; function.nodes.len()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in function.values().filter(|&value| function[value].ty == Ty::I64) {
                let found = buffers.origins_of(function, value, &origins);
                changed |= std::mem::replace(&mut origins[value.index()], found) != found;
            }
        }
        let mut kinds = FxHashSet::default();
        for Use { access, address, writes, .. } in Use::all(function) {
            let found = match (access.space, origins[address.index()]) {
                (Space::Shared, _) => SHARED,
                (_, 0) => UNKNOWN,
                (_, found) => found,
            };
            buffers.origins.insert(access.location, found);
            kinds.insert((found, writes));
        }
        buffers.apart = vec![0; buffers.bases.len()];
        for &(written, _) in kinds.iter().filter(|&&(_, writes)| writes) {
            for &(other, _) in &kinds {
                if buffers.differ(written, other) {
                    members(written).for_each(|base| buffers.apart[base] |= other);
                }
            }
        }
        buffers
    }

    fn origins_of(&mut self, function: &Function, value: Value, known: &[Origins]) -> Origins {
        use Lanewise::*;
        let node = &function[value];
        match node.op {
            Op::Const(bits) if is_offset(bits) => 0,
            // A constant may lie a little below its window.
            Op::Const(bits) => match Space::resolve(bits.wrapping_add(WINDOW_BYTES / 4)).0 {
                Space::Global => self.base(Base::Variable(bits)),
                Space::Shared => SHARED,
                _ => PRIVATE,
            },
            Op::ReadOnly(layout)
                if function.field_offset(node.args[0])
                    == Some(offset_of!(Context, parameters.host)) =>
            {
                self.base(Base::Parameter(layout.offset as usize))
            }
            _ if let Some(index) = function.variable_index(value) => self.base(Base::Listed(index)),
            Op::Phi
            | Op::Lanewise(Add | Sub | And | Or | Xor | Select | Min { .. } | Max { .. }) => {
                node.args.iter().fold(0, |all, arg| all | known[arg.index()])
            }
            Op::Lanewise(Extend { .. } | Shl | Shr { .. } | Mul | MulHigh { .. } | Div { .. }) => 0,
            _ => UNKNOWN,
        }
    }

    fn base(&mut self, base: Base) -> Origins {
        let index = self.bases.iter().position(|&known| known == base).unwrap_or(self.bases.len());
        if index == MAX_BASES {
            return UNKNOWN;
        } else if index == self.bases.len() {
            self.bases.push(base);
            self.variables |= Origins::from(!matches!(base, Base::Parameter(_))) << index;
        }
        1 << index
    }

    fn differ(&self, a: Origins, b: Origins) -> bool {
        let are_global = |origins: Origins| origins & !(SHARED | PRIVATE) != 0;
        let have_own_bases =
            self.are_distinct && (a & self.variables == 0 || b & self.variables == 0);
        (a | b) & UNKNOWN == 0
            && a & b & !PRIVATE == 0
            && (have_own_bases || !are_global(a) || !are_global(b))
    }

    /// Whether two accesses never reach the same bytes from different threads.
    pub fn are_apart(&self, a: Access, b: Access) -> bool {
        let origins =
            |access: Access| self.origins.get(&access.location).copied().unwrap_or(UNKNOWN);
        matches!(
            (a.space, b.space),
            (Space::Global, Space::Shared) | (Space::Shared, Space::Global)
        ) || [a, b].map(origins).contains(&PRIVATE)
            || self.differ(origins(a), origins(b))
    }

    /// Whether the bases that the code tells apart point into different allocations.
    pub fn are_distinct_in(&self, launch: &Launch, variables: &[u64]) -> bool {
        let all = self.apart.iter().enumerate().filter(|&(_, &others)| others != 0);
        let used = all.clone().fold(0, |used, (base, others)| used | 1 << base | others);
        let mut starts = SmallVec::<[_; 16]>::from_elem(None, self.bases.len());
        for base in members(used) {
            let bits = match self.bases[base] {
                Base::Parameter(offset) => {
                    (launch.parameters.get(offset..).and_then(<[u8]>::first_chunk))
                        .map_or(0, |&bytes| u64::from_le_bytes(bytes))
                }
                Base::Variable(bits) => bits,
                Base::Listed(index) => variables[index],
            };
            if !is_offset(bits) {
                let range =
                    launch.memory.allocation(bits).or_else(|| launch.memory.registration(bits));
                let Some(range) = range else { return false };
                starts[base] = Some(range.start);
            }
        }
        all.into_iter().all(|(base, &others)| {
            starts[base].is_none() || members(others).all(|other| starts[other] != starts[base])
        })
    }
}
