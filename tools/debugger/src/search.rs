//! Searches forwards or backwards in time for the nearest moment at which to stop.
//!
//! A launch only runs forwards. So a backward search replays each span between two checkpoints,
//! latest first, and takes the last hit of the first span that has one.

use std::sync::Arc;

use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{Operation, Site};
use ptxrun_machine::{WARP_SIZE, lanes_of};

use crate::breakpoints::Armed;
use crate::expression::{Format, show_scalar};
use crate::protocol::{Breakpoint, Order, Reason, Target, Trigger, Watch};
use crate::session::{Focus, Session};
use crate::time::{Filter, Here, Mark};
use crate::view::lanes_named;
use ptxrun_machine::compute::Compute;

/// A moment at which to stop.
#[derive(Clone)]
pub struct Hit {
    pub time: u64,
    pub reason: Reason,
    /// The lanes that the stop is about. With none, the focus stays as it is.
    pub lanes: u32,
    /// More lines to show with the stop.
    pub details: String,
}

type Test<'g, 'a> = &'g mut dyn FnMut(&mut Session<'a>, Here) -> bool;

/// What a search looks for.
pub struct Goal<'g, 'a> {
    /// The warp that is tested at the start of each of its PTX instructions.
    pub warp: Option<(Dim3, usize)>,
    /// Without a warp, the instructions at which any warp is tested.
    pub sites: &'g [Site],
    /// Returns whether the moment is the one wanted.
    pub test: Test<'g, 'a>,
    pub heeds: Heeds,
}

/// What else ends a search, besides its goal.
#[derive(Clone, Copy, PartialEq)]
pub enum Heeds {
    Nothing,
    Interrupts,
    /// Interrupts, watchpoints and breakpoints. If the goal has a warp, only its breakpoints count.
    Everything,
}

impl Hit {
    pub fn new(time: u64, reason: Reason) -> Self {
        Self { time, reason, lanes: u32::MAX, details: String::new() }
    }
}

impl<'a> Session<'a> {
    /// Moves to the next hit, or returns `None` if the launch ends first. With `counts_now`, the
    /// present instruction can be that hit.
    pub fn search_forwards(&mut self, goal: &mut Goal<'_, 'a>, counts_now: bool) -> Option<Hit> {
        let origin = self.timeline.time();
        let was_watch = matches!(self.reason, Reason::Watch(_));
        // A watchpoint stops before its instruction, and must let it run next time.
        let moves = goal.warp.is_some() || was_watch;
        let hit = loop {
            let armed = self.armed(goal);
            let start = self.timeline.time();
            let mut is_wanted = |hit: &Hit| {
                hit.time > origin
                    || if matches!(hit.reason, Reason::Watch(_)) { !moves } else { counts_now }
            };
            match self.scan(goal, &armed, u64::MAX, counts_now || start > origin, &mut is_wanted) {
                Scanned::Hit(hit) => break hit,
                Scanned::End => return None,
                Scanned::Rearm => {}
            }
        };
        self.timeline.seek(hit.time);
        Some(hit)
    }

    /// Moves to the previous hit. Without one, the launch is left at the earliest time, or before
    /// the start of the goal's block.
    pub fn search_backwards(&mut self, goal: &mut Goal<'_, 'a>) -> Option<Hit> {
        let origin = self.timeline.time();
        let armed = self.armed(goal);
        let mut end = origin;
        while let Some(start) = self.timeline.checkpoint_before(end) {
            self.timeline.seek(start);
            let is_last_span =
                goal.warp.is_some_and(|(block, _)| !self.timeline.grid.has_started(block));
            let mut last: Option<Hit> = None;
            let mut keep = |hit: &Hit| {
                if hit.time < end && last.as_ref().is_none_or(|last| last.time <= hit.time) {
                    last = Some(hit.clone());
                }
                false
            };
            let mut outcome = Scanned::Rearm;
            while matches!(outcome, Scanned::Rearm) {
                outcome = self.scan(goal, &armed, end, true, &mut keep);
            }
            if let Some(hit) =
                if let Scanned::Hit(interrupt) = outcome { Some(interrupt) } else { last }
            {
                self.timeline.seek(hit.time);
                return Some(hit);
            }
            end = start;
            if is_last_span {
                break;
            }
        }
        self.timeline.seek(end);
        None
    }

    /// Moves back to when the warp was last at one of the sites and passed the test.
    pub fn last_moment(
        &mut self,
        warp: (Dim3, usize),
        sites: &[Site],
        test: impl Fn(Here) -> bool,
    ) -> Option<Here> {
        let test = &mut |_: &mut Self, here: Here| (here.block, here.warp) == warp && test(here);
        self.search_backwards(&mut Goal { warp: None, sites, test, heeds: Heeds::Nothing })?;
        self.timeline.here()
    }

    /// Returns the breakpoints that a search heeds.
    fn armed(&self, goal: &Goal) -> Arc<[Armed]> {
        if goal.heeds == Heeds::Everything {
            self.debugger.table.lock().arm(self.listing(), &self.debugger.outbox)
        } else {
            Arc::new([])
        }
    }

    /// Runs up to time `end`, and offers each hit on the way to `take`, until it returns true.
    fn scan(
        &mut self,
        goal: &mut Goal<'_, 'a>,
        armed: &[Armed],
        end: u64,
        counts_now: bool,
        take: &mut dyn FnMut(&Hit) -> bool,
    ) -> Scanned {
        let filter = self.filter(goal, armed);
        self.timeline.set_filter(filter);
        let watches: Vec<_> = armed
            .iter()
            .filter_map(|it| {
                if let Trigger::Watch(watch) = &it.breakpoint.trigger {
                    Some((it, watch))
                } else {
                    None
                }
            })
            .collect();
        let mut is_first = true;
        while let Some(here) = self.timeline.here().filter(|_| self.timeline.time() < end) {
            let time = self.timeline.time();
            if (self.listing().is_start(here.site)
                || goal.sites.contains(&here.site)
                || here.nans.is_some())
                && (counts_now || !is_first)
            {
                if let Some(hit) = self.hit_at(here, goal, armed).filter(|hit| take(hit)) {
                    return Scanned::Hit(hit);
                }
                if goal.heeds != Heeds::Nothing && !is_first {
                    match self.debugger.orders.lock().try_recv() {
                        Ok(Order::Interrupt) => {
                            return Scanned::Hit(Hit::new(time, Reason::Interrupt));
                        }
                        Ok(Order::Breakpoints(all)) => {
                            self.debugger.table.lock().replace(all);
                            return Scanned::Rearm;
                        }
                        _ => {}
                    }
                }
            }
            let before: Vec<_> = watches.iter().map(|(_, watch)| self.sample(watch)).collect();
            // The first instruction may have been reached under another filter.
            let may_write = !watches.is_empty() && (is_first || here.writers != 0);
            let is_inside_instruction = !self.listing().is_start(here.site);
            self.timeline.advance(if may_write || is_inside_instruction { time + 1 } else { end });
            is_first = false;
            for (&(armed, watch), old) in watches.iter().zip(before) {
                if let Some(hit) = old
                    .and_then(|old| self.change(armed, watch, old, time, here))
                    .filter(|hit| take(hit))
                {
                    return Scanned::Hit(hit);
                }
            }
        }
        Scanned::End
    }

    /// Makes the filter that pauses wherever the goal or a breakpoint could hit.
    fn filter(&self, goal: &Goal, armed: &[Armed]) -> Filter {
        let listing = self.listing();
        let mut filter = Filter::default();
        let mut marks = vec![0; listing.length];
        filter.followed.extend(goal.warp);
        let can_stop = |armed: &&Armed| {
            !armed.is_once
                || armed.sites.iter().any(|site| self.timeline.time() <= u64::from(site.pc))
        };
        for &site in armed.iter().filter(can_stop).flat_map(|armed| &armed.sites).chain(goal.sites)
        {
            marks[listing.index(site)] = Mark::ALWAYS;
        }
        let seeks_nans = armed.iter().any(|it| matches!(it.breakpoint.trigger, Trigger::Nan));
        let mut seeks_divergence = false;
        for armed in armed {
            match &armed.breakpoint.trigger {
                Trigger::Watch(watch) => self.add_to_filter(watch, &mut filter),
                trigger => seeks_divergence |= matches!(trigger, Trigger::Divergence),
            }
        }
        for (mark, site) in marks
            .iter_mut()
            .zip(listing.sites())
            .filter(|_| seeks_divergence || seeks_nans || !filter.watched.is_empty())
        {
            use Operation::{
                Atomic, Branch, BranchTable, Call, Exit, Matrix, Return, Service, Store,
            };
            *mark |= match listing.instruction(site).operation {
                Store { .. } | Atomic { .. } | Service { .. } | Matrix { .. }
                    if !filter.watched.is_empty() =>
                {
                    Mark::IF_WATCHED
                }
                Branch { .. } | BranchTable { .. } | Call { .. } | Return | Exit
                    if seeks_divergence =>
                {
                    Mark::IF_DIVERGENT
                }
                Operation::Compute { op: Compute::Float(..), .. } if seeks_nans => Mark::IF_NAN,
                _ => 0,
            };
        }
        filter.set_marks(marks);
        filter
    }

    /// Tests the breakpoints, and then the goal, at the present instruction.
    fn hit_at(&mut self, here: Here, goal: &mut Goal<'_, 'a>, armed: &[Armed]) -> Option<Hit> {
        let time = self.timeline.time();
        let is_own = goal.warp.is_none_or(|warp| warp == (here.block, here.warp));
        for Armed { breakpoint, sites, is_once } in armed.iter().filter(|_| is_own) {
            let is_here = match breakpoint.trigger {
                Trigger::Code(_) => {
                    sites.contains(&here.site) && (!is_once || time == u64::from(here.site.pc))
                }
                Trigger::Divergence => here.diverges,
                Trigger::Nan => match here.nans {
                    Some((lanes, birth)) => {
                        let details = format!(
                            "`{}` is about to make a NaN in {}. The first has the operands {birth}.\n",
                            self.listing().ptx_text(here.site),
                            lanes_named(lanes)
                        );
                        return Some(Hit {
                            time,
                            reason: Reason::Breakpoint(breakpoint.number),
                            lanes,
                            details,
                        });
                    }
                    None => false,
                },
                Trigger::LaunchStart => time == self.first_start,
                Trigger::Watch(_) | Trigger::LaunchEnd => false,
            };
            if is_here
                && let Some(hit) = self.if_condition_holds(
                    breakpoint,
                    here,
                    here.active,
                    Hit::new(time, Reason::Breakpoint(breakpoint.number)),
                )
            {
                return Some(hit);
            }
        }
        let is_asked = if goal.warp.is_some() {
            is_own && self.listing().is_start(here.site)
        } else {
            goal.sites.contains(&here.site)
        };
        (is_asked && (goal.test)(self, here)).then(|| Hit::new(time, Reason::Step))
    }

    /// Narrows a hit to the lanes in which its breakpoint's condition holds, if there are any. A
    /// condition that cannot be evaluated stops too.
    fn if_condition_holds(
        &mut self,
        breakpoint: &Breakpoint,
        here: Here,
        lanes: u32,
        mut hit: Hit,
    ) -> Option<Hit> {
        hit.lanes = lanes;
        let Some(condition) = &breakpoint.condition else { return Some(hit) };
        let verdicts = self.across(Focus::on(here, lanes), |scope| scope.holds(condition));
        hit.lanes = 0;
        for (lane, verdict) in
            verdicts.unwrap_or_else(|error| vec![(lanes_of(lanes).next().unwrap_or(0), Err(error))])
        {
            match verdict {
                Ok(holds) => hit.lanes |= u32::from(holds) << lane & lanes,
                Err(error) => {
                    hit.details +=
                        &format!("The condition `{condition}` fails in lane {lane}: {error}\n");
                    return Some(Hit { lanes: 1 << lane, ..hit });
                }
            }
        }
        hit.details += &format!("`{condition}` holds in {}.\n", lanes_named(hit.lanes));
        (hit.lanes != 0).then_some(hit)
    }

    /// Returns a hit if the instruction that was next at `time` has changed the watched value.
    fn change(
        &mut self,
        armed: &Armed,
        watch: &Watch,
        old: u64,
        time: u64,
        here: Here,
    ) -> Option<Hit> {
        let new = self.sample(watch).filter(|&new| new != old)?;
        let [old, new] = [old, new].map(|bits| show_scalar(watch.scalar, bits, Format::Natural));
        let lanes = match watch.target {
            Target::Register { owner, .. } | Target::Variable { owner, .. } => {
                1 << (owner.thread as usize % WARP_SIZE)
            }
            _ if here.writers == 0 => here.executing,
            _ => here.writers,
        };
        let details =
            format!("{} is about to change.\nOld value = {old}\nNew value = {new}\n", watch.text);
        let time = self.instruction_start(here.site, time);
        Some(Hit { time, reason: Reason::Watch(armed.breakpoint.number), lanes, details })
    }
}

/// How a scan has ended.
enum Scanned {
    Hit(Hit),
    End,
    /// The breakpoints have changed, so the scan must be made again from here.
    Rearm,
}
