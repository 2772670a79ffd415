//! Picks the memory that a capture holds.
//!
//! It marks as a conservative garbage collector does: any eight bytes that could be a pointer into
//! an allocation count as one. The roots are the kernel's arguments, variables, textures and heap.

use ptxrun_runtime::MemoryKind;
use ptxrun_runtime::tool::Launched;

use crate::format::{Extent, Kind, Region};

/// Allocations that no pointer seems to lead to are saved too, smallest first, up to this many
/// bytes in all. A kernel may reach them by an offset or a disguised pointer.
const SPARE_BYTES: u64 = 16 << 20;

/// The regions that a capture holds, with their contents, and the allocations that it leaves out.
pub struct Chosen {
    pub regions: Vec<(Region, Vec<u8>)>,
    pub left_out: Vec<Extent>,
}

/// Returns every allocation and the heap, in the order of their addresses.
fn all_regions(launched: &Launched) -> Vec<Region> {
    let allocations = launched.memory.allocations().into_iter().map(|it| {
        let kind = match it.kind {
            MemoryKind::Device | MemoryKind::Mapped => Kind::Device,
            MemoryKind::Managed => Kind::Managed,
            MemoryKind::Pinned => Kind::Pinned,
            MemoryKind::Variable | MemoryKind::ManagedVariable => Kind::Variable,
            MemoryKind::Registered
                if launched.launch.memory.access(it.start, it.bytes, true, drop).is_ok() =>
            {
                Kind::Host
            }
            MemoryKind::Registered => Kind::ReadOnlyHost,
        };
        (it.start..it.start + it.bytes, kind)
    });
    let all = allocations.chain(launched.heap.iter().map(|heap| (heap.range(), Kind::Heap)));
    let mut regions: Vec<_> = all
        .map(|(range, kind)| Region {
            address: range.start,
            bytes: range.end - range.start,
            kind,
            changed: false,
        })
        .collect();
    regions.sort_by_key(|region| region.address);
    regions
}

/// Returns a region's bytes, or `None` if another host thread has just freed it.
pub fn read(launched: &Launched, region: &Region) -> Option<Vec<u8>> {
    let mut bytes = vec![0; region.bytes as usize];
    launched.memory.read(region.address, &mut bytes).ok().map(|()| bytes)
}

/// Returns the indices of the regions that eight of these bytes point into, or to the end of. The
/// eight may start at any multiple of `step`.
fn pointed_to(regions: &[Region], bytes: &[u8], step: usize) -> Vec<usize> {
    let Some(first) = regions.first() else { return Vec::new() };
    let mut found = Vec::new();
    for address in bytes
        .array_windows()
        .step_by(step)
        .map(|&it| u64::from_le_bytes(it))
        .filter(|&it| it >= first.address)
    {
        let next = regions.partition_point(|region| region.address <= address);
        for index in (next.saturating_sub(2)..next)
            .filter(|&it| address - regions[it].address <= regions[it].bytes)
        {
            if !found.iter().rev().take(2).any(|&known| known == index) {
                found.push(index);
            }
        }
    }
    found
}

/// Chooses the memory for a launch. `addresses` are roots beside its arguments and its heap.
pub fn choose(launched: &Launched, addresses: impl Iterator<Item = u64>) -> Chosen {
    let regions = all_regions(launched);
    let heap = launched.launch.heap.iter().map(|heap| heap.range().start);
    let roots: Vec<_> = addresses.chain(heap).flat_map(u64::to_le_bytes).collect();
    let mut pending =
        [pointed_to(&regions, &launched.launch.parameters, 1), pointed_to(&regions, &roots, 8)]
            .concat();
    let mut contents = vec![None; regions.len()];
    while let Some(index) = pending.pop() {
        if contents[index].is_none() {
            contents[index] = read(launched, &regions[index]);
            pending.extend(contents[index].iter().flat_map(|bytes| pointed_to(&regions, bytes, 4)));
        }
    }
    let mut others: Vec<_> =
        (0..regions.len()).filter(|&index| contents[index].is_none()).collect();
    others.sort_by_key(|&index| regions[index].bytes);
    let mut spent = 0;
    let mut left_out = Vec::new();
    for index in others {
        let Region { address, bytes, .. } = regions[index];
        spent += bytes;
        if spent <= SPARE_BYTES {
            contents[index] = read(launched, &regions[index]);
        } else {
            left_out.push(Extent { address, bytes });
        }
    }
    Chosen {
        regions: regions
            .into_iter()
            .zip(contents)
            .filter_map(|(region, bytes)| Some((region, bytes?)))
            .collect(),
        left_out,
    }
}
