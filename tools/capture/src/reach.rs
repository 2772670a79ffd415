//! Picks the memory that a capture holds.

use ptxrun_runtime::MemoryKind;
use ptxrun_runtime::tool::Launched;

use crate::format::{Extent, Kind, Region};

/// Allocations that no pointer seems to lead to are saved too, smallest first, up to this in all.
/// A kernel may reach them by an offset or a disguised pointer.
const SPARE_BYTES: u64 = 16 << 20;

pub struct Chosen {
    pub regions: Vec<(Region, Vec<u8>)>,
    pub left_out: Vec<Extent>,
}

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

/// Nothing if another host thread has just taken it away.
pub fn read(launched: &Launched, region: &Region) -> Option<Vec<u8>> {
    let mut bytes = vec![0; region.bytes as usize];
    launched.memory.read(region.address, &mut bytes).ok().map(|()| bytes)
}

/// The regions that eight of these bytes point into, or to the end of. They may start at any multiple of `step`.
fn pointed_to(regions: &[Region], bytes: &[u8], step: usize) -> Vec<usize> {
    let (Some(first), mut found) = (regions.first(), Vec::new()) else { return Vec::new() };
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

/// Beside the parameters, `addresses` lead to what the kernel can reach.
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
