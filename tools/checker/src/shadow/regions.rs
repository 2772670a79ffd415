//! The allocations of global memory, live and freed, each with its shadow.

use std::collections::BTreeMap;
use std::ops::Range;

use ptxrun_runtime::MemoryKind;
use ptxrun_runtime::tool::StreamClock;

use super::Contents;
use crate::finding::{Frame, Memory};
use crate::footprint::{Bytes, LINE_BYTES, lines_of, within};
use crate::host::HostStack;
use crate::places::{Place, Places};
use crate::race::{Access, Epoch, History, Kind, Need, Operands, ReadLog, ReadLogs, ThreadBlockId};
use ptxrun_runtime::graph::GRAPH_POOL;
use ptxrun_runtime::tool::{Holder, Rights};
use ptxrun_runtime::{Allocation, Sharing};
use rustc_hash::FxHashMap;

/// The number of lines whose histories are allocated together.
const PAGE_LINES: usize = 16;

/// An address further than this from every allocation is not taken to have strayed from one.
const NEAR_BYTES: u64 = 1 << 16;

/// The code that allocated or freed memory.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Maker {
    Host(HostStack),
    Kernel(Place),
    /// ptxrun itself. Its allocations count as defined, and are never leaks.
    Runtime,
}

impl Maker {
    pub fn frames(&self, places: &Places) -> Vec<Frame> {
        match self {
            Self::Host(stack) => stack.frames(),
            Self::Kernel(place) => places.frames(*place),
            Self::Runtime => Vec::new(),
        }
    }
}

/// The rights of each device, by its ordinal, to the memory of each holder.
pub type Grants = FxHashMap<(Holder, usize), Rights>;

/// One allocation, with its shadow.
pub struct Region {
    pub start: u64,
    pub bytes: u64,
    /// The kind of allocation, or `None` for a piece of the device's heap or of the runtime's own
    /// memory.
    pub kind: Option<MemoryKind>,
    /// The name of the module's variable that this is.
    pub name: Option<String>,
    pub maker: Maker,
    /// The code that freed it, or `None` while it is live.
    pub freer: Option<Maker>,
    pub contents: Contents,
    /// Whether the host, or another process, can write to it without a call that the checker sees.
    pub has_unseen_writers: bool,
    /// What a device needs rights to, if any does.
    pub holder: Option<Holder>,
    /// The device that needs none.
    home: Option<usize>,
    /// What copies, fills and libraries' routines have accessed.
    pub operands: Operands,
    /// The history of each line, in pages that are allocated when first accessed.
    pages: Vec<Option<Box<[History]>>>,
    read_logs: ReadLogs,
    /// The size of the read logs when it was last added to that of all shadows.
    read_log_bytes: usize,
}

impl Region {
    /// Makes the shadow of a new allocation. Memory that the host can write by itself always counts
    /// as defined.
    pub fn new(start: u64, bytes: u64, kind: Option<MemoryKind>, maker: Maker) -> Self {
        let mut contents = Contents::default();
        if matches!(kind, None | Some(MemoryKind::Device)) && maker != Maker::Runtime {
            contents.reset(bytes + start % LINE_BYTES);
        }
        let (name, freer, pages, read_logs, read_log_bytes) = Default::default();
        let has_unseen_writers = kind.is_some_and(MemoryKind::is_visible_to_host);
        Self {
            start,
            bytes,
            kind,
            name,
            maker,
            freer,
            contents,
            has_unseen_writers,
            holder: None,
            home: None,
            operands: Operands::default(),
            pages,
            read_logs,
            read_log_bytes,
        }
    }

    /// Returns what the kernels of a device may do to the allocation.
    #[inline(always)]
    pub fn rights(&self, grants: &Grants, device: usize) -> Rights {
        match self.holder {
            Some(holder) if self.home != Some(device) => {
                grants.get(&(holder, device)).copied().unwrap_or_default()
            }
            _ => Rights::Write,
        }
    }

    /// Turns a line's address into its offset from the first line, as [`Contents`] takes it.
    #[inline]
    pub fn line(&self, line: u64) -> u64 {
        line - self.start / LINE_BYTES * LINE_BYTES
    }

    /// Returns the bytes of the line at this address that belong to the allocation.
    #[inline]
    pub fn own_bytes(&self, line: u64) -> Bytes {
        within(line, self.start, self.start + self.bytes)
    }

    /// Returns the allocation's range, the launch's read log and the defined bytes, if the launch
    /// may log its reads.
    ///
    /// This and the following methods add what they allocate to `used`.
    #[inline(always)]
    pub fn read_log(
        &mut self,
        launch: u32,
        launches: &[(StreamClock, bool)],
        used: &mut usize,
    ) -> Option<(Range<u64>, &mut ReadLog, &mut Contents)> {
        if self.read_logs.are_ready_for(launch, Need::Reads)
            || self.operands.may_race_with(launch, launches)
            || self.kind.is_none()
            || !self.start.is_multiple_of(LINE_BYTES)
        {
            return None;
        }
        if self.read_logs.of(launch).is_none() {
            let ended = self.read_logs.admit(launch, launches);
            self.take_over(ended, used);
        }
        Some((
            self.start..self.start + self.bytes,
            self.read_logs.with_room(launch, self.bytes)?,
            &mut self.contents,
        ))
    }

    /// Seals a block's logged reads. Returns whether the launch's resident blocks have more.
    pub fn end_block(&mut self, block: ThreadBlockId, released: Epoch, used: &mut usize) -> bool {
        let has_more = self
            .read_logs
            .of(block.launch)
            .is_some_and(|read_log| read_log.end_block(block, released));
        self.take_over(Vec::new(), used);
        has_more
    }

    /// Moves logged reads into the histories as needed. It must be called before a plain read, or
    /// any write, is added to a history.
    #[inline(always)]
    pub fn prepare(
        &mut self,
        launch: u32,
        need: Need,
        launches: &[(StreamClock, bool)],
        used: &mut usize,
    ) {
        if !self.read_logs.are_ready_for(launch, need) {
            let ended = self.read_logs.make_ready(launch, need, launches);
            self.take_over(ended, used);
        }
    }

    /// Finds an access to these lines that `conflicts`, by a launch that `is_rival`. Logged reads
    /// count only if the caller `writes`. Returns the access with the common bytes of its line, and the
    /// address of that line.
    pub fn find_access(
        &mut self,
        lines: impl IntoIterator<Item = (u64, Bytes)>,
        writes: bool,
        is_rival: impl Fn(u32) -> bool,
        conflicts: impl Fn(&Access) -> bool,
        used: &mut usize,
    ) -> Option<(Access, Bytes, u64)> {
        if writes {
            let logs = self.read_logs.give_up(&is_rival);
            self.take_over(logs, used);
        }
        let races = |access: &&Access| conflicts(access) && is_rival(access.block.launch);
        lines.into_iter().find_map(|(line, bytes)| {
            let index = (self.line(line) / LINE_BYTES) as usize;
            let history = self.pages.get(index / PAGE_LINES)?.as_ref()?.get(index % PAGE_LINES)?;
            let access = history.records_in(bytes).find(races)?;
            Some((*access, access.footprint.bytes & bytes, line))
        })
    }

    /// Replays read logs into the histories, and brings `used` up to date.
    #[inline(never)]
    fn take_over(&mut self, read_logs: Vec<ReadLog>, used: &mut usize) {
        for log in read_logs.iter().flat_map(ReadLog::logs) {
            log.replay(Kind::PLAIN_READ, |line, read| {
                let history = self.history(self.start + line, used);
                let before = history.heap_bytes();
                history.add_late(read);
                *used += history.heap_bytes() - before;
            });
        }
        let bytes = self.read_logs.bytes();
        *used = *used + bytes - std::mem::replace(&mut self.read_log_bytes, bytes);
    }

    /// Returns the history of the line at this address.
    #[inline(always)]
    pub fn history(&mut self, line: u64, used: &mut usize) -> &mut History {
        let index = (self.line(line) / LINE_BYTES) as usize;
        let lines = self.line(self.start + self.bytes).div_ceil(LINE_BYTES) as usize;
        if self.pages.len() <= index / PAGE_LINES {
            self.pages.resize_with(index / PAGE_LINES + 1, || None);
        }
        let page = self.pages[index / PAGE_LINES].get_or_insert_with(|| {
            *used += PAGE_LINES.min(lines) * size_of::<History>();
            vec![History::default(); PAGE_LINES.min(lines)].into()
        });
        &mut page[index % PAGE_LINES]
    }

    /// Describes the allocation, and where an address lies relative to it, for a report.
    pub fn describe(&self, address: u64, places: &Places) -> Memory {
        let description = match (&self.name, self.kind) {
            (Some(name), _) => &format!("the variable `{name}`"),
            (_, None) => "a piece of the device's heap",
            (_, Some(MemoryKind::Device | MemoryKind::Mapped)) => "device memory",
            (_, Some(MemoryKind::Managed)) => "managed memory",
            (_, Some(MemoryKind::Pinned)) => "pinned host memory",
            (_, Some(MemoryKind::Registered)) => "registered host memory",
            (_, Some(MemoryKind::Variable | MemoryKind::ManagedVariable)) => "a variable",
        };
        Memory {
            description: description.into(),
            offset: address.wrapping_sub(self.start) as i64,
            bytes: self.bytes,
            allocated: if self.name.is_some() { Vec::new() } else { self.maker.frames(places) },
            freed: self.freer.iter().flat_map(|freer| freer.frames(places)).collect(),
        }
    }

    /// Frees the shadow, and returns its size.
    fn drop_shadow(&mut self) -> usize {
        self.read_logs = ReadLogs::default();
        self.operands = Operands::default();
        let histories = std::mem::take(&mut self.pages).into_iter().flatten().flatten();
        histories.map(|history| size_of::<History>() + history.heap_bytes()).sum::<usize>()
            + std::mem::take(&mut self.contents).shadow_bytes()
            + std::mem::take(&mut self.read_log_bytes)
    }
}

/// All allocations of the process. A freed one stays until its addresses are reused, so that a use
/// after free can be told from a stray access.
#[derive(Default)]
pub struct Regions {
    all: Vec<Region>,
    /// The index in `all` of each allocation, by its start. No two overlap.
    indices: BTreeMap<u64, usize>,
    /// The indices of allocations that others have replaced.
    unused: Vec<usize>,
    /// The index that the last look-up found, which the next tries first.
    last_used: usize,
    /// The size of all shadows, in bytes.
    pub shadow_bytes: usize,
}

impl Regions {
    /// Adds an allocation in place of any that it overlaps.
    pub fn add(&mut self, region: Region) {
        let start = region.start;
        let end = region.start + region.bytes.max(1);
        while let Some((&earlier, &index)) = self.indices.range(..end).next_back()
            && earlier + self.all[index].bytes.max(1) > start
        {
            self.free(earlier, Maker::Runtime);
            self.unused.extend(self.indices.remove(&earlier));
        }
        self.shadow_bytes += region.contents.shadow_bytes();
        let index = self.unused.pop().unwrap_or(self.all.len());
        self.all.splice(index..self.all.len().min(index + 1), [region]);
        self.indices.insert(start, index);
    }

    pub fn free(&mut self, start: u64, freer: Maker) {
        if let Some(&index) = self.indices.get(&start) {
            self.shadow_bytes -= self.all[index].drop_shadow();
            self.all[index].freer = Some(freer);
        }
    }

    /// Returns the live allocation that holds an address, and the counter of all shadows' size.
    #[inline(always)]
    pub fn holding(&mut self, address: u64) -> Option<(&mut Region, &mut usize)> {
        let holds = |region: &Region| {
            address.wrapping_sub(region.start) < region.bytes && region.freer.is_none()
        };
        if !self.all.get(self.last_used).is_some_and(holds) {
            self.last_used =
                *self.indices.range(..=address).next_back().filter(|it| holds(&self.all[*it.1]))?.1;
        }
        Some((&mut self.all[self.last_used], &mut self.shadow_bytes))
    }

    /// Returns the allocation, live or freed, that an address lies in or has probably strayed from.
    pub fn nearest(&self, address: u64) -> Option<&Region> {
        let distance = |it: &&Region| {
            it.start
                .saturating_sub(address)
                .max(address.saturating_add(1).saturating_sub(it.start + it.bytes))
        };
        let neighbours = self
            .indices
            .range(..=address)
            .next_back()
            .into_iter()
            .chain(self.indices.range(address..).next());
        neighbours
            .map(|(_, &index)| &self.all[index])
            .min_by_key(distance)
            .filter(|it| distance(it) <= NEAR_BYTES)
    }

    pub fn live(&self) -> impl Iterator<Item = &Region> {
        self.indices.values().map(|&index| &self.all[index]).filter(|region| region.freer.is_none())
    }

    /// Notes which devices may use an allocation without being given the right.
    pub fn label(&mut self, allocation: Allocation) {
        let Allocation { start, kind, device, label, .. } = allocation;
        let Some((region, _)) = self.holding(start) else { return };
        region.home = (kind != MemoryKind::Mapped).then_some(device.into());
        region.holder = match (kind, label.pool) {
            (MemoryKind::Mapped, _) => Some(Holder::Mapping(start)),
            // To open another process's memory, or to launch a graph, may enable peer access by itself.
            _ if label.sharing == Sharing::Imported || label.pool == GRAPH_POOL => None,
            (MemoryKind::Device, 0) => Some(Holder::Peer(device.into())),
            (MemoryKind::Device, pool) => Some(Holder::Pool(pool)),
            _ => None,
        };
    }

    /// Notes that another process may write to an allocation, so that all of it counts as defined.
    pub fn share(&mut self, start: u64) {
        if let Some((region, shadow_bytes)) = self.holding(start) {
            *shadow_bytes -= std::mem::take(&mut region.contents).shadow_bytes();
            region.has_unseen_writers = true;
        }
    }

    /// Marks a range as defined. It must lie within one allocation.
    pub fn define(&mut self, address: u64, bytes: u64) {
        if let Some((region, _)) = self.holding(address) {
            lines_of(address, bytes)
                .for_each(|(line, bytes)| region.contents.define(region.line(line), bytes));
        }
    }

    /// Gives a copy's target the definedness of its source. A source outside all allocations, such
    /// as the host's own memory, counts as defined.
    pub fn copy(&mut self, to: u64, from: u64, bytes: u64) {
        let mut gaps = Vec::new();
        if let Some((source, _)) = self.holding(from) {
            for (line, bytes) in lines_of(from, bytes) {
                let undefined = source.contents.undefined(source.line(line)) & bytes;
                let origin = || source.contents.origin(source.line(line), undefined);
                gaps.extend(
                    (undefined != 0)
                        .then(|| (line.wrapping_sub(from).wrapping_add(to), undefined, origin())),
                );
            }
        }
        self.define(to, bytes);
        let Some((target, _)) = self.holding(to) else { return };
        for (start, undefined, origin) in gaps {
            let line = start - start % LINE_BYTES;
            let shift = start % LINE_BYTES;
            // The two ranges may be aligned differently, so a source line can span two target
            // lines.
            let parts = [
                (line, undefined << shift),
                (line + LINE_BYTES, undefined >> 1 >> (LINE_BYTES - 1 - shift)),
            ];
            for (line, bytes) in parts.into_iter().filter(|part| part.1 != 0) {
                target.contents.undefine(target.line(line), bytes, origin);
            }
        }
    }
}
