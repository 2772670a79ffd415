//! Where variables lie in shared memory, and how much stack a thread needs.

use ptx_parser::{Linkage, Module, StateSpace, Variable, VariableId};
use rustc_hash::FxHashMap;

use super::DecodeError;
use super::error::Refusal;
use super::reach::Reach;
use crate::program::{Callee, Function, MIN_CALL_DEPTH, Operation};

const MAX_SHARED_BYTES: u32 = 228 << 10;
pub const MAX_STACK_BYTES: u32 = 512 << 10;
const MAX_RECURSION_BYTES: u64 = 64 << 10;
/// What `%reserved_smem_offset_begin` and its kin describe. Cooperative groups keep their scratch
/// there.
pub const RESERVED_SHARED_BYTES: u32 = 1024;

/// Places variables one after another.
pub struct Packer {
    pub bytes: u32,
    pub alignment: u32,
    contents: &'static str,
    limit: u32,
}

impl Packer {
    pub fn new(contents: &'static str, limit: u32) -> Self {
        Self { bytes: 0, alignment: 1, contents, limit }
    }

    pub fn place(&mut self, variable: &Variable) -> Result<u32, Refusal> {
        self.reserve(&variable.name, variable.size(), variable.align())
    }

    pub fn reserve(&mut self, name: &str, size: u64, alignment: u64) -> Result<u32, Refusal> {
        let offset = u64::from(self.bytes).next_multiple_of(alignment);
        if offset.saturating_add(size).max(alignment) > self.limit.into() {
            return Err(Refusal::StorageFull {
                name: name.into(),
                contents: self.contents,
                limit: self.limit,
            });
        }
        self.bytes = (offset + size) as u32;
        self.alignment = self.alignment.max(alignment as u32);
        Ok(offset as u32)
    }
}

#[derive(Default)]
pub struct SharedMemory {
    pub offsets: FxHashMap<VariableId, u32>,
    /// Where the reserved bytes start, if the program asks.
    pub reserved: u32,
    pub static_bytes: u32,
    /// Whether the program has a `mapa`. If not, all its shared addresses are the block's own.
    pub is_mapped: bool,
}

impl SharedMemory {
    pub fn new(module: &Module, reach: &Reach, gap: u32) -> Result<Self, DecodeError> {
        let shared =
            reach.variables.iter().copied().filter(|&id| module[id].space == StateSpace::Shared);
        let (dynamic, fixed): (Vec<_>, Vec<_>) =
            shared.partition(|&id| module[id].linkage == Some(Linkage::Extern));
        let mut packer = Packer::new("the kernel's shared variables", MAX_SHARED_BYTES);
        let at = |span| move |refusal: Refusal| refusal.at(span);
        let mut offsets = FxHashMap::default();
        for id in fixed {
            let Variable { name, span, .. } = &module[id];
            let offset = packer.reserve(
                name,
                module[id].size().saturating_add(gap.into()),
                module[id].align(),
            );
            offsets.insert(id, offset.map_err(at(*span))?);
        }
        let kernel = module[reach.functions[0]].span;
        let mut reserved = 0;
        if reach.reads_reserved_shared {
            reserved = packer
                .reserve("%reserved_smem", RESERVED_SHARED_BYTES.into(), 16)
                .map_err(at(kernel))?;
        }
        for &id in &dynamic {
            // Programs cast dynamic shared memory to vector types, whatever they declared it as.
            packer
                .reserve(&module[id].name, 0, module[id].align().max(16))
                .map_err(at(module[id].span))?;
        }
        if reach.is_open {
            // A function that comes later may have dynamic shared memory.
            packer.reserve("dynamic shared memory", 0, 16).map_err(at(kernel))?;
        }
        offsets.extend(dynamic.into_iter().map(|id| (id, packer.bytes)));
        Ok(Self { offsets, reserved, static_bytes: packer.bytes, is_mapped: reach.maps_shared })
    }
}

/// Rounds each frame up to `alignment`, and measures the deepest chain of them.
pub fn stack_bytes(
    functions: &mut [Function],
    alignment: u32,
    stack_limit: u32,
) -> Result<u32, Refusal> {
    for function in functions.iter_mut() {
        function.frame_bytes = function.frame_bytes.next_multiple_of(alignment);
    }
    let frame = |at: usize| u64::from(functions[at].frame_bytes);
    let mut callers = vec![0usize; functions.len()];
    functions.iter().flat_map(callees).for_each(|callee| callers[callee] += 1);

    // The functions are visited in topological order, so one that recursion leads to is never
    // reached.
    let mut start = vec![0; functions.len()];
    let mut ready: Vec<_> = (0..functions.len()).filter(|&at| callers[at] == 0).collect();
    let mut deepest = 0;
    while let Some(caller) = ready.pop() {
        let end = start[caller] + frame(caller);
        deepest = deepest.max(end);
        for callee in callees(&functions[caller]) {
            start[callee] = start[callee].max(end);
            callers[callee] -= 1;
            if callers[callee] == 0 {
                ready.push(callee);
            }
        }
    }
    let recursive = || (0..functions.len()).filter(|&at| callers[at] > 0).map(frame);
    let largest = recursive().max().unwrap_or(0);
    let limit = u64::from(MAX_STACK_BYTES);
    if deepest.max(largest) > limit + u64::from(stack_limit) {
        return Err(Refusal::StackTooLarge { limit });
    }
    let room = (largest * MIN_CALL_DEPTH as u64).min(MAX_RECURSION_BYTES.max(8 * largest));
    let room = if largest == 0 { 0 } else { room.max(stack_limit.into()) };
    Ok((deepest + recursive().sum::<u64>() + room).min(limit + u64::from(stack_limit)) as u32)
}

fn callees(function: &Function) -> impl Iterator<Item = usize> {
    let ids = function.body.iter().flat_map(|instruction| match &instruction.operation {
        Operation::Call { callee: Callee::Direct(id), .. } => std::slice::from_ref(id),
        Operation::Call { callee: Callee::Indirect { candidates, .. }, .. } => candidates,
        _ => &[],
    });
    ids.map(|id| id.0 as usize)
}
