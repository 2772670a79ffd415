//! Checks loads, stores and atomics: their alignment and bounds here, and through the other modules
//! their races and undefined values.
//!
//! An access first tries the [fast path](super::fast_path). Otherwise it is split into lines, and
//! each line *touches* the shadow of its state space.

use ptxrun_emulator::{AccessKind, MemoryAccess, Step};
use ptxrun_machine::program::Operation;
use ptxrun_machine::row::{lanes_where, tabulate};
use ptxrun_machine::space::{CLUSTER_WINDOW, RANK_BYTES, Space, WINDOW_BYTES};
use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::blocks::Block;
use super::copies::Group;
use super::races::{GLOBAL_SLACK, SHARED_SLACK};
use super::{Actor, CheckingObserver, Run};
use crate::code::Role;
use crate::finding::{Check, Finding, Memory};
use crate::footprint::{Bytes, Footprint, LINE_BYTES, span};
use crate::process::Process;
use crate::race::{Access, Epoch, History, Kind, Need, Scope, Strength};
use crate::shadow::{Contents, Shared};
use ptxrun_runtime::tool::{Holder, Rights};

/// An access without its addresses: who makes it, and of what kind it is.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub actor: Actor,
    pub kind: Kind,
    /// Whether the bytes are defined afterwards. An atomic update leaves undefined bytes undefined.
    pub defines: bool,
    /// Whether it counts as ordered after the earlier atomic writes to its bytes. This holds for an
    /// atomic whose result is compared, so that the last block to arrive may reset a counter:
    ///
    /// ```text
    /// if (atomicInc(&count, n) == n - 1) count = 0;
    /// ```
    pub succeeds: bool,
    /// Whether it belongs to an asynchronous instruction. Such a read may need a proxy fence, and such a write does not.
    pub is_async: bool,
}

impl Touch {
    pub fn new(actor: Actor, writes: bool, strength: Strength) -> Self {
        Self {
            actor,
            kind: Kind { writes, strength },
            defines: writes,
            succeeds: false,
            is_async: false,
        }
    }

    pub fn of_async(actor: Actor, writes: bool, strength: Strength) -> Self {
        Self { is_async: true, ..Self::new(actor, writes, strength) }
    }

    /// Makes the record for one line of the access.
    #[inline(always)]
    pub fn access(&self, footprint: Footprint, time: Epoch) -> Access {
        let Actor { block, warp, place } = self.actor;
        Access { footprint, block, warp: warp as u8, time, kind: self.kind, place }
    }

    /// Records the access if it clearly races with nothing, its own lanes included. Otherwise it
    /// returns false.
    #[inline(always)]
    fn add_quickly(
        &self,
        history: &mut History,
        footprint: &Footprint,
        time: Epoch,
        slack: usize,
    ) -> bool {
        let is_plain = !self.succeeds && self.kind.is_typical();
        let may_collide = self.kind.writes && self.kind.strength == Strength::Weak;
        is_plain
            && (!may_collide || footprint.is_disjoint())
            && history.add_if_alone(&self.access(*footprint, time), slack)
    }

    fn describe(&self, size: u32) -> String {
        format!("{} of {size} byte{}", self.kind.name(), if size == 1 { "" } else { "s" })
    }
}

/// Describes the variable or allocation at or near a generic address.
pub(super) fn describe_memory(process: &Process, run: &Run, generic: u64) -> Option<Memory> {
    let address = match Space::resolve(generic) {
        (Space::Shared, address) => {
            let in_cluster = (CLUSTER_WINDOW..WINDOW_BYTES / 2).contains(&address);
            let address = if in_cluster { address % RANK_BYTES } else { address };
            return Shared::describe(
                run.code,
                run.launch.dynamic_shared_bytes,
                (address as i32).into(),
            );
        }
        (Space::Local, address) => {
            let description = "the thread's local variables".into();
            let offset = (address as i32).into();
            return Some(Memory {
                description,
                offset,
                bytes: run.frame_end,
                allocated: Vec::new(),
                freed: Vec::new(),
            });
        }
        (Space::Const, address) => {
            run.launch.memory.constant_bank().start.wrapping_add_signed((address as i32).into())
        }
        _ => generic,
    };
    process.regions.nearest(address).map(|region| region.describe(address, &process.places))
}

impl CheckingObserver<'_, '_> {
    /// Checks one warp's access. An acquire takes effect before the access, and a release after it.
    #[inline(always)]
    pub(super) fn access(&mut self, step: &Step, access: &MemoryAccess) {
        let fact = self.run.code.fact(step.site);
        let actor = self.actor(step);
        let size = access.bytes;
        let addresses: [u64; WARP_SIZE] = match access.space.window() {
            0 => access.addresses,
            window => tabulate(|lane| window + access.addresses[lane] % WINDOW_BYTES),
        };
        let mut touch = Touch::new(actor, access.kind != AccessKind::Load, fact.strength);
        touch.defines = access.kind == AccessKind::Store;
        touch.is_async = matches!(fact.role, Role::Copy | Role::RemoteStore);
        touch.succeeds = fact.is_tested && touch.kind.writes;
        let misaligned =
            step.executing & lanes_where(|lane| addresses[lane] & u64::from(size - 1) != 0);
        if let Some(lane) = lanes_of(misaligned).next() {
            return self.report_access(Check::Misaligned, &touch, lane, addresses[lane], size);
        }
        let is_synchronising = !self.run.code.scopes.is_empty() && fact.role == Role::Plain;
        if is_synchronising && access.kind != AccessKind::Store {
            self.acquire_through_memory(step, fact, &addresses);
        }
        let is_early = self.early_lanes(step.warp, step.executing) != 0;
        let is_noted =
            !is_early && self.note_access(&touch, step.executing, &addresses, size).is_some();
        let undefined_lanes = if is_noted {
            0
        } else {
            self.touch_unless_repeated(&touch, fact.role, step.executing, &addresses, size)
        };
        if self.run.follows_values {
            self.follow_access(step, access, &addresses, undefined_lanes);
        }
        self.run.tiles +=
            usize::from(matches!(step.instruction.operation, Operation::Matrix { .. }));
        if is_synchronising && touch.kind.writes {
            self.release_through_memory(step, fact, access.kind, &addresses);
        }
        match (&step.instruction.operation, fact.role) {
            (_, Role::PhaseLoad) => self.block().copies.note_awaited(step, &addresses),
            // A store's races are settled in `before_store`, where the old values can be compared.
            (Operation::Store { .. }, _) => return,
            // A matrix load has its results in registers before any lane goes on.
            (Operation::Matrix { .. }, _) if !touch.kind.writes => {
                self.block().order.meet_as_warp(step.warp)
            }
            _ => {}
        }
        self.settle_races();
    }

    /// Takes the slow path for each line of an access. Returns the lanes that found undefined
    /// bytes.
    #[inline(never)]
    pub(super) fn touch_lines(
        &mut self,
        touch: &Touch,
        role: Role,
        lanes: u32,
        addresses: &[u64; WARP_SIZE],
        size: u32,
    ) -> u32 {
        let mut patterns = std::mem::take(&mut self.process.patterns);
        let mut undefined_lanes = 0;
        for (line, footprint) in patterns.split(lanes, addresses, size) {
            let undefined = self.touch(touch, line, footprint);
            undefined_lanes |= if undefined == 0 { 0 } else { footprint.lanes_in(undefined) };
            if role == Role::Copy {
                self.begin_copy(touch, line, footprint, Group::Plain);
            }
        }
        self.process.patterns = patterns;
        undefined_lanes
    }

    /// Checks and records an access to the line at the generic address `line`. Returns its bytes
    /// that are undefined.
    #[inline(always)]
    pub(super) fn touch(&mut self, touch: &Touch, line: u64, footprint: &Footprint) -> Bytes {
        let (space, address) =
            if line < Space::Const.window() { (Space::Global, line) } else { Space::resolve(line) };
        if touch.kind.writes && space != Space::Local {
            self.block().warps[touch.actor.warp].note_write(footprint.lanes, touch.actor.place);
            // A compared atomic may be a failed attempt to take a lock, which is no progress.
            if !touch.succeeds {
                self.note_progress();
            }
        }
        match space {
            Space::Shared => self.touch_shared(touch, line, address, footprint),
            Space::Local => self.touch_local(touch, line, address, footprint),
            Space::Param => 0,
            Space::Const | Space::Global | Space::Generic => {
                let origin = if space == Space::Const {
                    self.run.launch.memory.constant_bank().start
                } else {
                    0
                };
                self.touch_global(touch, line, origin + address, footprint)
            }
        }
    }

    /// Touches a line of global or constant memory, at the device address `line`. It may hold
    /// several allocations, since the pieces of the device's heap are small.
    #[inline(always)]
    fn touch_global(
        &mut self,
        touch: &Touch,
        generic: u64,
        line: u64,
        footprint: &Footprint,
    ) -> Bytes {
        if self.early_lanes(touch.actor.warp, footprint.lanes) != 0 {
            self.check_early_access(touch, line, footprint);
        }
        if self.run.code.uses_proxy {
            self.check_global_proxies(touch, line, footprint);
        }
        let mut rest = footprint.bytes;
        let mut undefined = 0;
        let mut outside = 0;
        let mut forbidden = 0;
        let mut rival = None;
        while rest != 0 {
            let address = line + u64::from(rest.trailing_zeros());
            let Some((region, used)) = self.process.regions.holding(address) else {
                let bytes =
                    footprint.bytes_of(footprint.first_in(1 << rest.trailing_zeros())) & rest;
                outside |= bytes;
                rest &= !bytes;
                continue;
            };
            let bytes = rest & region.own_bytes(line);
            rest &= !bytes;
            let needed = if touch.kind.writes { Rights::Write } else { Rights::Read };
            if region.rights(&self.process.grants, self.run.device) < needed && generic == line {
                forbidden |= bytes;
            }
            undefined |= define(
                &mut region.contents,
                line - region.start / LINE_BYTES * LINE_BYTES,
                bytes,
                touch,
            );
            if touch.kind.strength != Strength::Weak {
                self.run.progress.note_poll(region.has_unseen_writers);
            }
            if region.has_unseen_writers
                && touch.kind.writes
                && (touch.kind.strength != Strength::Weak || !self.run.code.scopes.is_empty())
            {
                self.process.shapes[self.run.number as usize].signals_host = true;
            }
            // The two addresses differ for constant memory, which has no races.
            if self.run.finds_races && generic == line {
                if region.operands.may_race_with(self.run.number, &self.process.stream_clocks) {
                    let own = &self.process.stream_clocks[self.run.number as usize].0;
                    rival = region.operands.racing_in_line(own, touch.kind.writes, line, bytes);
                }
                if touch.kind.writes || touch.kind == Kind::PLAIN_READ {
                    let need = if touch.kind.writes { Need::Writes } else { Need::Reads };
                    region.prepare(self.run.number, need, &self.process.stream_clocks, used);
                }
                let history = region.history(line, used);
                let footprint = Footprint { bytes, ..*footprint };
                let before = history.heap_bytes();
                if !touch.add_quickly(
                    history,
                    &footprint,
                    self.run.blocks.current().order.time,
                    GLOBAL_SLACK,
                ) {
                    self.run.add_to_history(
                        Some(history),
                        &self.process.stream_clocks,
                        touch,
                        line,
                        footprint,
                    );
                }
                *used += history.heap_bytes() - before;
            }
        }
        if outside != 0 {
            self.report_outside(touch, generic, footprint, outside);
        }
        if forbidden != 0 {
            let lane = footprint.first_in(forbidden);
            self.report_access(
                Check::Permission,
                touch,
                lane,
                line + u64::from(footprint.offsets[lane]),
                footprint.size.into(),
            );
        }
        match rival {
            // The kernel waits for a flag that a copy sets.
            Some((operand, _))
                if operand.is_transfer()
                    && !touch.kind.writes
                    && touch.kind != Kind::PLAIN_READ =>
            {
                self.process.stream_clocks[self.run.number as usize].0.learn(&operand.stream_clock)
            }
            Some((operand, address)) => {
                self.report_race_with_library(touch, footprint, &operand, address)
            }
            None => {}
        }
        self.weigh_shadow();
        undefined
    }

    /// Touches a line of this block's shared memory, or of another's in its cluster.
    #[inline(always)]
    fn touch_shared(
        &mut self,
        touch: &Touch,
        generic: u64,
        address: u64,
        footprint: &Footprint,
    ) -> Bytes {
        let found = self.run.owner_of(address).and_then(|(owner, line)| {
            let shadow =
                self.run.blocks.all[owner].shared.lines.get((line / LINE_BYTES) as usize)?;
            let in_flight = shadow.filling | if touch.kind.writes { shadow.draining } else { 0 };
            Some((owner, line, shadow.valid, in_flight))
        });
        let outside = footprint.bytes & !found.map_or(0, |(_, _, valid, _)| valid);
        // Compilers widen a load of the last elements to a whole vector.
        let is_widened = || {
            let starts = lanes_of(footprint.lanes)
                .fold(0, |all, lane| all | span(footprint.offsets[lane].into(), 1));
            !touch.kind.writes && footprint.size >= 8 && starts & outside == 0
        };
        if outside != 0 && !is_widened() {
            self.report_outside(touch, generic, footprint, outside);
        }
        let Some((owner, line, valid, in_flight)) = found else { return 0 };
        let footprint = Footprint { bytes: footprint.bytes & valid, ..*footprint };
        if self.run.code.uses_proxy {
            self.check_shared_proxies(touch, generic, (owner, line), &footprint);
        }
        if footprint.bytes & in_flight != 0 {
            self.report_unawaited(touch, generic, (owner, line), &footprint, in_flight);
        } else if self.run.finds_races && footprint.bytes != 0 {
            let mut touch = *touch;
            // Without clusters, every scope holds all threads that can reach shared memory.
            if matches!(touch.kind.strength, Strength::Strong(_)) && !self.run.has_clusters() {
                touch.kind.strength = Strength::Strong(Scope::Device);
            }
            let time = self.block().order.time;
            let has_clusters = self.run.has_clusters();
            let Block { order, shared, .. } = &mut self.run.blocks.all[owner];
            let history = shared.history(line, if has_clusters { 0 } else { order.floor });
            if !touch.add_quickly(history, &footprint, time, SHARED_SLACK) {
                self.run.add_to_history(
                    None,
                    &self.process.stream_clocks,
                    &touch,
                    generic,
                    footprint,
                );
            }
        }
        define(&mut self.run.blocks.all[owner].shared.contents, line, footprint.bytes, touch)
    }

    /// Touches a line of the lanes' stacks. Those are private, so there are no races to find.
    fn touch_local(
        &mut self,
        touch: &Touch,
        generic: u64,
        line: u64,
        footprint: &Footprint,
    ) -> Bytes {
        let outside = footprint.bytes & !span(0, self.run.frame_end.saturating_sub(line));
        if outside != 0 {
            self.report_outside(touch, generic, footprint, outside);
            return 0;
        }
        let local = &mut self.block().warps[touch.actor.warp].local;
        let mut rest = footprint.lanes;
        let mut undefined = 0;
        while let Some(first) = lanes_of(rest).next() {
            let lanes =
                rest & lanes_where(|lane| footprint.offsets[lane] == footprint.offsets[first]);
            rest &= !lanes;
            let start = line + u64::from(footprint.offsets[first]);
            let mut bytes = start..start + u64::from(footprint.size);
            if touch.defines {
                local.define(bytes, lanes);
            } else if bytes.any(|byte| local.undefined(byte) & lanes != 0) {
                undefined |= footprint.bytes_of(first);
            }
        }
        undefined
    }

    /// Reports an access to bytes that belong to no live allocation or variable.
    #[cold]
    fn report_outside(&mut self, touch: &Touch, line: u64, footprint: &Footprint, outside: Bytes) {
        let lane = footprint.first_in(outside);
        let address = line + u64::from(footprint.offsets[lane]);
        let region = self.process.regions.nearest(address);
        let is_freed = region
            .is_some_and(|it| it.freer.is_some() && address.wrapping_sub(it.start) < it.bytes);
        let check = if is_freed { Check::UseAfterFree } else { Check::OutOfBounds };
        self.report_access(check, touch, lane, address, footprint.size.into());
    }

    #[cold]
    fn report_access(&mut self, check: Check, touch: &Touch, lane: usize, generic: u64, size: u32) {
        self.run.faulting_time = self.run.time;
        self.report(check, (touch.actor.place, None), |process, run| {
            let (space, address) = Space::resolve(generic);
            let is_in_cluster =
                space == Space::Shared && (CLUSTER_WINDOW..WINDOW_BYTES / 2).contains(&address);
            let problem = match check {
                Check::Misaligned => "is misaligned",
                Check::UseAfterFree => "is in freed memory",
Check::Permission => &match process.regions.nearest(generic).and_then(|it| it.holder) {
Some(Holder::Peer(owner)) => format!("is on device {owner}, to which device {} has no peer access", run.device),
Some(Holder::Pool(_)) => format!("is in a pool that cudaMemPoolSetAccess has not opened to device {} for that", run.device),
_ => format!("is in a mapping that cuMemSetAccess has not opened to device {} for that", run.device),
},
                _ if is_in_cluster && run.owner_of(address).is_none() => {
                    "is in a block that has ended, or may not have begun"
                }
                _ => "is out of bounds",
            };
            let access = touch.describe(size);
            let space = format!("{space:?}").to_lowercase();
            let message = format!("{access} at {space} address {address:#x} {problem}");
            let events = vec![touch.actor.event(process, access, lane)];
            Finding {
                memory: describe_memory(process, run, generic),
                ..Finding::new(check, message, events)
            }
        });
    }
}

/// Defines the bytes if the access does, and returns those of them that are undefined afterwards.
#[inline]
fn define(contents: &mut Contents, line: u64, bytes: Bytes, touch: &Touch) -> Bytes {
    if touch.defines {
        contents.define(line, bytes);
    }
    contents.undefined(line) & bytes
}
