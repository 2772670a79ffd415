//! Feeds accesses to the race detector, and decides which of the conflicts that it finds are
//! reported.
//!
//! Two kinds of race between stores are let pass. One is a store of the value that is already
//! there, as in `*found = true`, unless `--same-values` is given. The other is between stores to a
//! flag that some loop polls, which is known only when the launch ends. So is a race with
//! a load whose thread [can do nothing with the value](crate::code::Code::discarding_threads).

use ptxrun_emulator::Step;
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::memory::BlockMemory;
use ptxrun_machine::program::Operation;
use ptxrun_machine::space::Space;
use ptxrun_machine::{WARP_SIZE, lanes_of};
use ptxrun_runtime::tool::StreamClock;
use rustc_hash::{FxHashMap, FxHashSet};

use super::access::{Touch, describe_memory};
use super::{CheckingObserver, Run};
use crate::finding::Distance;
use crate::finding::{Check, Finding, Moment};
use crate::footprint::{Footprint, LINE_BYTES};
use crate::places::Place;
use crate::process::{Key, Process};
use crate::race::{Access, Conflict, History, Operand, Present, Scope, Strength, ThreadBlockId};

/// The number of records that a line of global memory gathers before it is compacted.
pub(super) const GLOBAL_SLACK: usize = 4;
/// The same for shared memory, which is small, and whose histories are cleared at barriers.
pub(super) const SHARED_SLACK: usize = 256;

/// A conflict that may become a finding.
struct Race {
    /// The generic address of the line.
    line: u64,
    access: Access,
    conflict: Conflict,
    /// Whether the two accesses are lanes of one instruction.
    is_within: bool,
    moment: Option<Moment>,
}

impl Race {
    fn address(&self) -> u64 {
        self.line + u64::from(self.conflict.bytes.trailing_zeros())
    }

    fn distance(&self) -> Distance {
        match (&self.access, &self.conflict.earlier) {
            (a, b) if a.block.launch != b.block.launch => Distance::Launches,
            (a, b) if a.block != b.block => Distance::Blocks,
            (a, b) if a.warp != b.warp => Distance::Warps,
            _ => Distance::Lanes,
        }
    }

    fn is_of_stores(&self) -> bool {
        self.access.kind.writes && self.conflict.earlier.kind.writes
    }
}

/// The index of a 4-byte word among generic addresses, with the owner if it is in shared memory.
type Word = (u64, Option<ThreadBlockId>);

fn word(generic: u64, block: ThreadBlockId) -> Word {
    (generic / 4, (Space::resolve(generic).0 == Space::Shared).then_some(block))
}

/// The races of a launch that have not been reported or dismissed yet.
#[derive(Default)]
pub struct Races {
    /// A buffer for [`History::add`], which is empty between accesses.
    conflicts: Vec<Conflict>,
    /// The races of the running instruction.
    fresh: Vec<Race>,
    /// The first race between stores to each word. It is dismissed if some loop polls that word.
    deferred: FxHashMap<Word, Race>,
    /// The words that a polling load has read.
    polled: FxHashSet<Word>,
    /// For each load that has raced, which threads discard its value.
    discarding: FxHashMap<Place, Vec<bool>>,
}

impl Run<'_> {
    /// Records an access the slow way, with comparisons, and collects its races. `history` is that
    /// of the global line at the generic address `line`, or `None` if the line is in shared memory.
    #[inline(never)]
    pub(super) fn add_to_history(
        &mut self,
        history: Option<&mut History>,
        launches: &[(StreamClock, bool)],
        touch: &Touch,
        line: u64,
        mut footprint: Footprint,
    ) {
        let shared =
            history.is_none().then(|| self.owner_of(line - Space::Shared.window())).flatten();
        let moment = self.moment();
        let launch = self.launch;
        let current = self.blocks.current;
        let has_clusters = self.has_clusters();
        let cluster = |block: ThreadBlockId| {
            let index = launch.grid.position(block.number.into());
            (
                block.launch,
                Dim3::from_fn(|axis| index.axis(axis) / launch.cluster_shape().axis(axis)),
            )
        };
        let scope_between = |a, b| {
            if has_clusters && cluster(a) == cluster(b) { Scope::Cluster } else { Scope::Device }
        };
        let (blocks, is_sealed) = self.blocks.sealing();
        let (order, history, slack) = match (history, shared) {
            (Some(history), _) => (&blocks[current].order, history, GLOBAL_SLACK),
            (None, None) => return,
            (None, Some((owner, address))) => {
                let (order, shared) = if owner == current {
                    let own = &mut blocks[current];
                    (&own.order, &mut own.shared)
                } else {
                    let [own, other] =
                        blocks.get_disjoint_mut([current, owner]).expect("both are resident");
                    (&own.order, &mut other.shared)
                };
                (
                    order,
                    shared.history(address, if has_clusters { 0 } else { order.floor }),
                    SHARED_SLACK,
                )
            }
        };
        let Touch { actor, kind, succeeds, .. } = *touch;
        let lanes_overlap = kind.writes && !footprint.is_disjoint();
        // Of several lanes that update one word, the last supersedes the others too.
        if lanes_overlap && succeeds {
            footprint = last_at_each_address(&footprint, launch.lanes_in_order(footprint.lanes));
        }
        let access = touch.access(footprint, order.time);
        let present = Present {
            order,
            grain: self.code.grain,
            launches,
            scope_between: &scope_between,
            is_sealed: &is_sealed,
            is_refill: touch.is_async && kind.writes && kind.strength == Strength::Weak,
        };
        let Races { conflicts, fresh, polled, .. } = &mut self.races;
        history.add(&access, &present, succeeds, slack, conflicts);
        if !conflicts.is_empty() {
            self.repeats.forget();
            fresh.extend(conflicts.drain(..).map(|conflict| Race {
                line,
                access,
                conflict,
                is_within: false,
                moment,
            }));
        }
        if lanes_overlap && kind.conflicts_with(kind, Scope::Block) {
            self.repeats.forget();
            fresh.extend(overlaps(&access).map(|conflict| Race {
                line,
                access,
                conflict,
                is_within: true,
                moment,
            }));
        }
        if kind.strength == Strength::Poll {
            let words =
                (0..LINE_BYTES).step_by(4).filter(|offset| footprint.bytes >> offset & 0xf != 0);
            polled.extend(words.map(|offset| word(line + offset, actor.block)));
        }
    }
}

/// Keeps, of the lanes at each address, the one that comes last in `lane_order`.
fn last_at_each_address(
    footprint: &Footprint,
    lane_order: impl Iterator<Item = usize>,
) -> Footprint {
    let mut last = [0; LINE_BYTES as usize];
    lane_order.for_each(|lane| last[usize::from(footprint.offsets[lane])] = 1 << lane);
    footprint.only(last.into_iter().fold(0, |lanes, lane| lanes | lane))
}

/// Pairs each lane of an access with the first lane at the same address, if that is another.
fn overlaps(access: &Access) -> impl Iterator<Item = Conflict> {
    let footprint = access.footprint;
    lanes_of(footprint.lanes).filter_map(move |lane| {
        let bytes = footprint.bytes_of(lane);
        let earlier_lane = lanes_of(footprint.lanes)
            .find(|&other| footprint.offsets[other] == footprint.offsets[lane])?;
        (earlier_lane < lane && bytes != 0).then_some(Conflict {
            lane,
            earlier: *access,
            earlier_lane,
            bytes,
        })
    })
}

/// Returns the byte that a lane of a store puts at this distance from its address.
fn stored_byte(step: &Step, lane: usize, distance: u32) -> Option<u64> {
    let Operation::Store { access, values } = &step.instruction.operation else { return None };
    let size = access.ty.width().bytes();
    Some(step.value(values[(distance / size) as usize], lane) >> (distance % size * 8) & 0xff)
}

impl CheckingObserver<'_, '_> {
    /// Dismisses the running store's races with stores of the same value, and reports the rest.
    /// Memory must still have its old contents, which are taken for the other store's value.
    #[inline]
    pub(super) fn compare_stored_values(&mut self, step: &Step, memory: &BlockMemory) {
        if self.run.races.fresh.is_empty() {
            return;
        }
        let is_harmless = |race: &Race| {
            let Conflict { lane, earlier_lane, bytes, earlier } = race.conflict;
            let is_store = |access: &Access| {
                access.kind.writes && !matches!(access.kind.strength, Strength::Strong(_))
            };
            let is_same = |offset: u32| {
                let distance = offset - u32::from(race.access.footprint.offsets[lane]);
                let other = match race.is_within {
                    true => stored_byte(step, earlier_lane, distance),
                    false => memory.load(0, Space::Generic, race.line + u64::from(offset), 1).ok(),
                };
                stored_byte(step, lane, distance) == other
            };
            is_store(&race.access)
                && is_store(&earlier)
                && (bytes.trailing_zeros()..=bytes.ilog2()).all(is_same)
        };
        if !self.process.settings.reports_same_values {
            self.run.races.fresh.retain(|race| !is_harmless(race));
        }
        self.settle_races();
    }

    /// Reports or defers the running instruction's races. It counts once for each other instruction
    /// that it races with, however many lanes do.
    #[inline]
    pub(super) fn settle_races(&mut self) {
        if self.run.races.fresh.is_empty() {
            return;
        }
        let mut rivals = FxHashSet::default();
        for race in std::mem::take(&mut self.run.races.fresh) {
            let Conflict { lane, earlier, earlier_lane, .. } = &race.conflict;
            if self.is_discarded(&race.access, *lane) || self.is_discarded(earlier, *earlier_lane) {
                continue;
            }
            if self.run.code.polls && race.is_of_stores() {
                self.run
                    .races
                    .deferred
                    .entry(word(race.address(), race.access.block))
                    .or_insert(race);
            } else if rivals.insert((race.conflict.earlier.place, race.distance())) {
                self.report_race(&race);
            }
        }
    }

    fn is_discarded(&mut self, access: &Access, lane: usize) -> bool {
        let Run { code, launch, number, races, .. } = &mut *self.run;
        if access.kind.writes || access.block.launch != *number {
            return false;
        }
        let threads = races.discarding.entry(access.place).or_insert_with(|| {
            code.discarding_threads(self.process.places.stack(access.place)[0], launch.block)
        });
        threads[usize::from(access.warp) * WARP_SIZE + lane]
    }

    pub(super) fn forget_fresh_races(&mut self) {
        self.run.races.fresh.clear();
    }

    /// Reports the deferred races on words that nothing has polled. The launch must have ended.
    pub fn report_deferred_races(&mut self) {
        let Races { deferred, polled, .. } = std::mem::take(&mut self.run.races);
        let mut races: Vec<_> = deferred
            .into_iter()
            .filter(|(word, _)| !polled.contains(word))
            .map(|it| it.1)
            .collect();
        races.sort_by_key(|race| (race.moment.map(|it| it.time), race.address()));
        races.iter().for_each(|race| self.report_race(race));
    }

    /// Reports that the running instruction races with what a library's routine has done.
    #[cold]
    pub(super) fn report_race_with_library(
        &mut self,
        touch: &Touch,
        footprint: &Footprint,
        operand: &Operand,
        address: u64,
    ) {
        let lane = footprint.first_in(1 << (address % LINE_BYTES));
        self.run.repeats.forget();
        let moment = self.run.moment();
        self.process.report(operand.race_key(touch.actor.place), |process| {
            let events = vec![
                touch.actor.event(process, touch.kind.name(), lane),
                process.operand_event(operand),
            ];
            Finding {
                moment,
                ..process.operand_race(&touch.kind.name(), &operand.describe(), events, address)
            }
        });
    }

    fn report_race(&mut self, race: &Race) {
        let Race { access, conflict: Conflict { lane, earlier, earlier_lane, .. }, moment, .. } =
            race;
        let run = &*self.run;
        let describe = |process: &Process| {
            let between = match race.distance() {
                Distance::Launches => "launches on unordered streams or branches of a graph",
                Distance::Blocks => "blocks",
                Distance::Warps => "warps",
                Distance::Lanes => "lanes of a warp",
            };
            let space =
                if Space::resolve(race.line).0 == Space::Shared { "shared" } else { "global" };
            let [ours, theirs] = [access, earlier].map(|it| it.kind.name());
            let message =
                format!("{ours} races with {theirs}, in {space} memory between {between}");
            let events =
                [(access, lane, ours), (earlier, earlier_lane, theirs)].map(|(it, lane, what)| {
                    process.event(what, it.place, it.block, usize::from(it.warp) * WARP_SIZE + lane)
                });
            let memory = describe_memory(process, run, race.address());
            Finding { memory, moment: *moment, ..Finding::new(Check::Race, message, events.into()) }
        };
        let first = access.place.min(earlier.place);
        let second = access.place.max(earlier.place);
        self.process.report(Key::Race(first, second, race.distance()), describe);
    }
}
