//! Reports launches that get nowhere: livelocks, deadlocks and other faults. It also tells the
//! command how far a launch has come, and enforces the limit on shadow memory.

use std::time::{Duration, Instant};

use ptxrun_emulator::{Grid, GroupState};
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::fault::{Fault, FaultKind};
use ptxrun_machine::program::{FunctionId, Site};
use ptxrun_observe::lane_ranges;

use super::hangs::StuckPhase;
use super::{CheckingObserver, Halt};
use crate::finding::{Check, Event, Finding};
use crate::places::Place;
use crate::race::ThreadBlockId;
use crate::tool::Message;

/// The time for which all threads must poll in vain to be in a livelock.
const HANG_TIMEOUT: Duration = Duration::from_secs(1);
/// The same if they poll global memory beside a program, which may yet change it by a copy or a
/// launch.
const PATIENCE_WITH_HOST: Duration = Duration::from_secs(10);
/// The least number of futile yields in a livelock, so that a process which was merely suspended is
/// not taken to have waited.
const MIN_VAIN_SLICES: u32 = 256;
/// The most groups of lanes that one finding lists.
const MAX_WAITERS: usize = 8;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

pub struct Progress {
    started_blocks: u64,
    /// The time at which the command was last told of the progress.
    told: Instant,
    /// The number of times that lanes have yielded after polling in vain, since anything else
    /// happened.
    vain_slices: u32,
    /// The time of the first of those yields, and the process's count of changes by then.
    since: (Instant, u64),
    /// Whether global memory has been polled since then.
    polls_global: bool,
    /// Whether some of that memory can be written from outside, unseen by the checker.
    polls_host: bool,
}

impl Progress {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            started_blocks: 0,
            told: now,
            vain_slices: 0,
            since: (now, 0),
            polls_global: false,
            polls_host: false,
        }
    }

    /// Notes a volatile or strong access to global memory.
    #[inline]
    pub fn note_poll(&mut self, has_unseen_writers: bool) {
        self.polls_global = true;
        self.polls_host = self.polls_host || has_unseen_writers;
    }
}

impl CheckingObserver<'_, '_> {
    #[inline]
    pub(super) fn note_progress(&mut self) {
        self.run.progress.vain_slices = 0;
    }

    /// Notes that a thread block has started.
    pub(super) fn note_block(&mut self) {
        self.note_progress();
        self.run.progress.started_blocks += 1;
        if self.run.progress.told.elapsed() >= PROGRESS_INTERVAL {
            self.tell_progress();
        }
    }

    pub fn tell_progress(&mut self) {
        let kernel = self.run.code.listing.functions[0].name.clone();
        let blocks = self.run.launch.grid.volume();
        self.process.outbox.send(&Message::Progress {
            launch: self.run.number,
            kernel,
            started_blocks: self.run.progress.started_blocks,
            blocks,
        });
        self.run.progress.told = Instant::now();
    }

    /// Notes that looping lanes have yielded, and halts the launch if it is in a livelock.
    pub(super) fn note_lap(&mut self, in_vain: bool) {
        let progress = &mut self.run.progress;
        let changes = self.process.changes;
        if !in_vain || progress.vain_slices == 0 || progress.since.1 != changes {
            progress.since = (Instant::now(), changes);
            progress.polls_global = false;
            progress.polls_host = false;
            progress.vain_slices = in_vain.into();
            return;
        }
        progress.vain_slices = progress.vain_slices.saturating_add(1);
        let timeout = match self.process.settings.has_host {
            true if progress.polls_host => Duration::MAX,
            true if progress.polls_global => PATIENCE_WITH_HOST,
            _ => HANG_TIMEOUT,
        };
        if progress.vain_slices >= MIN_VAIN_SLICES && progress.since.0.elapsed() >= timeout {
            self.run.halt = Some(Halt::Livelock);
        }
    }

    /// Notes the size of shadow memory, and halts the launch if it is over the limit.
    #[inline]
    pub(super) fn weigh_shadow(&mut self) {
        let bytes = self.process.shadow_bytes();
        self.run.shadow_bytes = self.run.shadow_bytes.max(bytes);
        if bytes > self.process.settings.max_shadow_bytes {
            self.give_up();
        }
    }

    #[cold]
    fn give_up(&mut self) {
        let kernel = &self.run.code.listing.functions[0].name;
        let limit = self.process.settings.max_shadow_bytes >> 20;
        let reason = format!(
            "kernel {kernel} is not checked: it needs over {limit} MB of shadow memory, which --max-shadow sets"
        );
        self.run.halt = Some(Halt::Unchecked(reason));
    }

    pub fn report_livelock(&mut self, grid: &Grid) {
        self.report_waiters(
            Check::Livelock,
            "threads poll for ever, and nothing that they read changes",
            grid.resident(),
        );
    }

    /// Reports the fault that has ended the launch, unless a check has already explained it.
    pub fn report_fault(&mut self, grid: &Grid, fault: &Fault) {
        let check = match fault.kind {
            FaultKind::Deadlock(_) | FaultKind::Hang(_) => {
                return self.report_waiters(
                    Check::Deadlock,
                    "threads wait for each other",
                    grid.current().into_iter(),
                );
            }
            FaultKind::Timeout if grid.resident().next().is_some() => {
                return self.report_waiters(Check::Fault, &fault.kind.to_string(), grid.resident());
            }
            _ if self.run.faulting_time == self.run.time => return,
            FaultKind::IllegalAddress(_) => Check::OutOfBounds,
            FaultKind::MisalignedAddress(_) => Check::Misaligned,
            FaultKind::BadBarrier(_) => Check::Barrier,
            _ => Check::Fault,
        };
        let start = fault.stack.is_empty().then_some(Site { function: FunctionId(0), pc: 0 });
        let place = self
            .process
            .places
            .of_stack(&self.run.code.listing, fault.stack.iter().copied().chain(start));
        self.report(check, (place, None), |process, run| {
            let block = ThreadBlockId {
                launch: run.number,
                number: run.launch.grid.linear(fault.block) as u32,
            };
            let event = process.event(
                "faults here",
                place,
                block,
                run.launch.block.linear(fault.thread) as usize,
            );
            Finding::new(check, fault.kind.to_string(), vec![event])
        });
    }

    /// Reports where the threads of these blocks stand, with the first group of lanes at each
    /// stack. Those that can run are listed first.
    fn report_waiters<'a, 'b: 'a>(
        &mut self,
        check: Check,
        message: &str,
        blocks: impl Iterator<Item = &'a ptxrun_emulator::Block<'b>>,
    ) {
        let mut waiters: Vec<(bool, Place, Event, Option<StuckPhase>)> = Vec::new();
        for block in blocks {
            let id = ThreadBlockId {
                launch: self.run.number,
                number: self.run.launch.grid.linear(block.index()) as u32,
            };
            for warp in 0..self.run.launch.block.volume().div_ceil(WARP_SIZE as u64) as usize {
                for group in block.groups(warp) {
                    let place = self
                        .process
                        .places
                        .of_stack(&self.run.code.listing, group.stack.iter().map(|it| it.site));
                    let lane = group.lanes.trailing_zeros() as usize;
                    let phase = self
                        .run
                        .stuck_phase(id, warp, lane)
                        .filter(|_| group.state == GroupState::Ready);
                    let text =
                        |phase: &Option<StuckPhase>| phase.as_ref().map(|it| it.text.clone());
                    let is_listed =
                        waiters.iter().any(|it| it.1 == place && text(&it.3) == text(&phase));
                    let state = match &group.state {
                        _ if waiters.len() == MAX_WAITERS || is_listed => continue,
                        _ if let Some(phase) = &phase => format!("wait for {}", phase.text),
                        GroupState::Ready if check == Check::Livelock => "poll".into(),
                        GroupState::Ready => "run".into(),
                        GroupState::Waiting(reason) => format!("sleep, as {reason}"),
                        GroupState::Parked(absent) => {
                            format!("wait to rejoin lanes {}", lane_ranges(*absent))
                        }
                    };
                    let what = format!("lanes {} of warp {warp} {state}", lane_ranges(group.lanes));
                    let event = self.process.event(what, place, id, warp * WARP_SIZE + lane);
                    waiters.push((group.state != GroupState::Ready, place, event, phase));
                }
            }
        }
        waiters.sort_by_key(|waiter| (waiter.0, waiter.3.as_ref().is_some_and(|it| !it.has_begun)));
        let Some((_, place, _, phase)) = waiters.first() else { return };
        let (check, message) = match phase {
            Some(phase) if check != Check::Fault => {
                (Check::Deadlock, format!("threads wait for ever for {}", phase.text))
            }
            _ => (check, message.into()),
        };
        let update = phase.as_ref().and_then(|it| it.last_update);
        self.report(check, (*place, None), |process, _| {
            let update = update.map(|(actor, lane)| {
                actor.event(process, "is the last to have updated that barrier", lane)
            });
            Finding::new(check, message, waiters.into_iter().map(|it| it.2).chain(update).collect())
        });
    }
}
