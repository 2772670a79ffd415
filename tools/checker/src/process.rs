//! What the checker keeps from launch to launch, and what it does when the host touches memory.

use std::sync::Arc;

use ptxrun_machine::launch::Dim3;
use ptxrun_machine::space::Space;
use ptxrun_observe::link::Outbox;
use ptxrun_runtime::tool::{HostEvent, Launched, StreamClock};
use ptxrun_runtime::{Access, MemoryKind, plain_name};
use rustc_hash::FxHashMap;

use crate::code::Code;
use crate::finding::Distance;
use crate::finding::{Check, Event, Finding, Thread};
use crate::footprint::Patterns;
use crate::host::HostStack;
use crate::operands::stack_of;
use crate::places::{Place, Places};
use crate::race::{Clock, ReleaseSequence, ThreadBlockId};
use crate::shadow::Grants;
use crate::shadow::{Maker, Region, Regions};
use crate::tool::{Message, Settings};

pub struct LaunchShape {
    pub code: Arc<Code>,
    grid: Dim3,
    block: Dim3,
    /// The earlier launches that may still run when this one lets its dependents start.
    pub unfinished: Vec<u32>,
    /// Whether it has written to the host's memory in a way that the host may wait for.
    pub signals_host: bool,
}

/// Identifies a finding. Findings with the same key are reported once, and counted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Kernel(Check, Place, Option<Place>),
    Race(Place, Place, Distance),
    Made(Check, Maker),
    /// A finding in a library's call. The text tells several at one place apart.
    Call(Check, HostStack, String),
}

pub struct Process {
    pub settings: Settings,
    pub outbox: Outbox<Message>,
    pub regions: Regions,
    pub places: Places,
    pub patterns: Patterns,
    /// The release sequences in global memory, by address.
    pub sequences: FxHashMap<u64, ReleaseSequence>,
    /// The stream clock of each launch, and whether the launch is over.
    pub stream_clocks: Vec<(StreamClock, bool)>,
    pub shapes: Vec<LaunchShape>,
    /// What each device has been allowed to do to memory that is not its own.
    pub grants: Grants,
    /// Counts the host's writes and the launches, either of which may end a kernel's wait.
    pub changes: u64,
    numbers: FxHashMap<Key, usize>,
    /// The repeats of each finding, by its number, that the command has not yet been told of.
    repeats: FxHashMap<usize, u64>,
}

impl Process {
    pub fn new(settings: Settings, outbox: Outbox<Message>) -> Self {
        Self {
            settings,
            outbox,
            regions: Regions::default(),
            places: Places::default(),
            patterns: Patterns::new(),
            sequences: FxHashMap::default(),
            stream_clocks: Vec::new(),
            shapes: Vec::new(),
            grants: Grants::default(),
            changes: 0,
            numbers: FxHashMap::default(),
            repeats: FxHashMap::default(),
        }
    }

    /// Registers a launch, and returns its number.
    pub fn begin(&mut self, launched: &Launched, code: &Arc<Code>) -> u32 {
        let Launched { launch, stream_clock, kernel, .. } = launched;
        if self.stream_clocks.last().is_some_and(|(last, _)| stream_clock.has_retired(last)) {
            self.sequences.clear();
        }
        for (variable, address) in kernel.module().variables() {
            let origin = if variable.space == Space::Const {
                launch.memory.constant_bank().start
            } else {
                0
            };
            if let Some((region, _)) = self.regions.holding(origin + address) {
                region.name.get_or_insert_with(|| plain_name(&variable.name));
            }
        }
        // A capture's heap has pieces that no kernel here has made. The environment has the
        // runtime's own memory.
        let pieces =
            launch.heap.iter().filter(|_| self.shapes.is_empty()).flat_map(|heap| heap.pieces());
        let own = [1, 3].map(|at| {
            u64::from(launch.environment[at]) << 32 | u64::from(launch.environment[at + 1])
        });
        let own = own.into_iter().chain([launch.block_memory]);
        let own =
            own.filter_map(|start| Some((start, launch.memory.allocation(start)?.end - start)));
        for (start, bytes) in pieces.chain(own) {
            self.regions.add(Region::new(start, bytes, None, Maker::Runtime));
        }
        self.changes += 1;
        self.stream_clocks.push((stream_clock.clone(), false));
        self.shapes.push(LaunchShape {
            code: Arc::clone(code),
            grid: launch.grid,
            block: launch.block,
            unfinished: Vec::new(),
            signals_host: false,
        });
        self.shapes.len() as u32 - 1
    }

    /// Returns the size of all state that grows with the memory that kernels touch, or with their
    /// threads.
    #[inline]
    pub fn shadow_bytes(&self) -> usize {
        self.regions.shadow_bytes
            + Clock::total_bytes()
            + self.sequences.capacity() * size_of::<(u64, ReleaseSequence)>()
    }

    /// Takes in what the host has done. `stack` is where, for an event that happens within its call.
    pub fn host_event(&mut self, event: HostEvent, stack: HostStack) {
        // A host that only reads cannot end a kernel's wait.
        if !matches!(event, HostEvent::KernelRan { kernel, .. } if !kernel.writes()) {
            self.changes += 1;
        }
        match event {
            HostEvent::Allocated(it) => {
                self.regions.add(Region::new(
                    it.start,
                    it.bytes,
                    Some(it.kind),
                    Maker::Host(stack),
                ));
                self.regions.label(it);
            }
            HostEvent::Relabelled(it) => self.regions.label(it),
            HostEvent::Granted { device, to, rights } => {
                _ = self.grants.insert((to, device), rights)
            }
            HostEvent::Freed(start) => self.regions.free(start, Maker::Host(stack)),
            HostEvent::Shared(start) => self.regions.share(start),
            HostEvent::KernelRan { kernel, stream_clock, call_site } => match kernel.access() {
                Some(access) => {
                    if let Some(stream_clock) = stream_clock {
                        self.check_transfer(
                            kernel.name(),
                            access,
                            stream_clock,
                            stack_of(call_site),
                        );
                    }
                    self.host_access(access)
                }
                None if kernel.call_site().is_some() => self.outbox.send(&Message::Routine),
                None => {}
            },
            HostEvent::Borrowed { kernel, stream_clock, borrow } => {
                self.check_operand(kernel, stream_clock, borrow)
            }
            HostEvent::BadData { kernel, cause } => self.report_call(
                Check::Fault,
                stack_of(kernel.call_site()),
                &format!("{}: {cause}", kernel.name()),
            ),
            HostEvent::BadArgument(message) => self.report_call(Check::BadArgument, stack, message),
            HostEvent::BadFree(address) => {
                let host = Maker::Host(stack);
                self.report(Key::Made(Check::BadFree, host.clone()), |process| {
                    process.bad_free(address, process.made_event("the host frees it", &host))
                });
                self.flush();
            }
        }
    }

    /// Updates which bytes are defined after one access of a host kernel.
    fn host_access(&mut self, access: Access) {
        match access {
            Access::Read(_) => {}
            Access::Write(range) => {
                for row in range.rows() {
                    self.regions.define(row.start, row.end - row.start);
                }
            }
            Access::Copy(transfer) => {
                for (to, from) in transfer.rows() {
                    self.regions.copy(to.start, from.start, to.end - to.start);
                }
            }
        }
    }

    /// Reports that the host has faulted on device memory. It does nothing if the address lies in
    /// no allocation, live or freed.
    pub fn host_faulted(&mut self, address: u64, writes: bool, stack: HostStack) {
        let holds = |region: &&Region| address.wrapping_sub(region.start) < region.bytes;
        let Some(region) = self.regions.nearest(address).filter(holds) else { return };
        let (check, what) = match region.freer {
            Some(_) => (Check::UseAfterFree, "freed memory"),
            None => (Check::HostAccess, "device memory"),
        };
        let verb = if writes { "writes" } else { "reads" };
        let memory = Some(region.describe(address, &self.places));
        let host = Maker::Host(stack);
        self.report(Key::Made(check, host.clone()), |process| {
            let event = process.made_event(format!("the host {verb} it"), &host);
            Finding {
                memory,
                ..Finding::new(check, format!("the host {verb} {what}"), vec![event])
            }
        });
        self.flush();
    }

    pub fn bad_free(&self, address: u64, event: Event) -> Finding {
        let region = self.regions.nearest(address);
        let message = match region.filter(|region| region.start == address) {
            Some(region) if region.freer.is_some() => "memory is freed twice".into(),
            Some(_) => "memory is freed by a call for another kind".into(),
            None => format!("{address:#x} is freed, and is not the start of an allocation"),
        };
        let memory = region.map(|region| region.describe(address, &self.places));
        Finding { memory, ..Finding::new(Check::BadFree, message, vec![event]) }
    }

    pub fn report_leaks(&mut self) {
        let is_owed = |region: &&Region| {
            region.maker != Maker::Runtime
                && matches!(
                    region.kind,
                    None | Some(MemoryKind::Device | MemoryKind::Managed | MemoryKind::Pinned)
                )
        };
        let leaks: Vec<_> =
            self.regions.live().filter(is_owed).map(|it| (it.maker.clone(), it.bytes)).collect();
        for (maker, bytes) in leaks {
            self.report(Key::Made(Check::Leak, maker.clone()), |process| {
                let event = process.made_event("they are allocated", &maker);
                Finding::new(Check::Leak, format!("{bytes} bytes are never freed"), vec![event])
            });
        }
        self.flush();
    }

    /// Reports a finding. `describe` runs only for the first one with this key.
    #[cold]
    pub fn report(&mut self, key: Key, describe: impl FnOnce(&Self) -> Finding) {
        let (check, distance) = match key {
            Key::Kernel(check, ..) | Key::Made(check, _) | Key::Call(check, ..) => {
                (check, Distance::default())
            }
            Key::Race(.., distance) => (Check::Race, distance),
        };
        if let Some(&number) = self.numbers.get(&key) {
            *self.repeats.entry(number).or_default() += 1;
        } else if self.settings.checks.contains(&check) {
            self.outbox.send(&Message::Found(Box::new(describe(self)), distance));
            self.numbers.insert(key, self.numbers.len());
        }
    }

    pub fn flush(&mut self) {
        if !self.repeats.is_empty() {
            self.outbox.send(&Message::Repeats(self.repeats.drain().collect()));
        }
    }

    /// Describes what a thread did. `thread` is its index within its block.
    pub fn event(
        &self,
        what: impl Into<String>,
        place: Place,
        block: ThreadBlockId,
        thread: usize,
    ) -> Event {
        let shape = &self.shapes[block.launch as usize];
        let triple = |Dim3 { x, y, z }| [x, y, z];
        let thread = Thread {
            kernel: shape.code.listing.functions[0].name.clone(),
            launch: block.launch,
            block: triple(shape.grid.position(block.number.into())),
            thread: triple(shape.block.position(thread as u64)),
        };
        Event { thread: Some(thread), ..self.event_at(what, place) }
    }

    pub fn event_at(&self, what: impl Into<String>, place: Place) -> Event {
        Event {
            instruction: Some(self.places.instruction(place)),
            ..self.made_event(what, &Maker::Kernel(place))
        }
    }

    pub fn made_event(&self, what: impl Into<String>, maker: &Maker) -> Event {
        Event {
            what: what.into(),
            thread: None,
            stack: maker.frames(&self.places),
            instruction: None,
        }
    }
}
