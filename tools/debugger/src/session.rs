//! One launch under the debugger: its focus, and the loop that serves the front end.

use ptxrun_emulator::Group;
use ptxrun_machine::engine::RunError;
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::Site;
use ptxrun_machine::{WARP_SIZE, lanes_of};
use ptxrun_observe::Listing;
use ptxrun_runtime::tool::Launched;

use crate::expression::{Expression, Scope, levels};
use crate::protocol::{Motion, Notice, Order, Reason, Refocus, Stop, Viewpoint, shape};
use crate::search::Hit;
use crate::time::{Here, Now, Timeline};
use crate::tool::Prepared;
use crate::view::Sources;
use crate::{Answer, Debugger};

/// The thread block, warp, lanes and frame that commands are about.
#[derive(Clone, Copy, Debug)]
pub struct Focus {
    pub block: Dim3,
    pub warp: usize,
    /// Selects the group of lanes that this lane is in, or the warp's first group if it has exited.
    pub lane: usize,
    /// Whether commands are about this lane alone, and not about its group.
    pub is_pinned: bool,
    /// The frame, counted from the innermost, with inlined functions.
    pub frame: usize,
}

impl Focus {
    /// Focuses the first of `lanes` that is active, or else the first active lane.
    pub fn on(here: Here, lanes: u32) -> Self {
        let lane = lanes_of(here.active & lanes).chain(lanes_of(here.active)).next().unwrap_or(0);
        Self { block: here.block, warp: here.warp, lane, is_pinned: false, frame: 0 }
    }

    /// Returns the lanes of which one must be active where a step ends.
    pub fn followed_lanes(self) -> u32 {
        if self.is_pinned { 1 << self.lane } else { u32::MAX }
    }
}

/// The debugger's state for one launch. The other modules add their methods to it.
pub struct Session<'a> {
    pub debugger: &'a Debugger,
    pub launched: &'a Launched,
    pub prepared: &'a Prepared,
    pub timeline: Timeline<'a>,
    pub focus: Focus,
    /// The reason for the last stop.
    pub reason: Reason,
    /// The time of the first PTX instruction.
    pub first_start: u64,
    pub sources: Sources,
    /// Each time at which a step over an exit moved the focus on, with the focus before it. A step
    /// back from there returns to that focus.
    pub handovers: Vec<(u64, Focus)>,
}

impl<'a> Session<'a> {
    pub fn new(
        debugger: &'a Debugger,
        launched: &'a Launched,
        prepared: &'a Prepared,
        timeline: Timeline<'a>,
    ) -> Self {
        let focus =
            Focus { block: Dim3::new(0, 0, 0), warp: 0, lane: 0, is_pinned: false, frame: 0 };
        Self {
            debugger,
            launched,
            prepared,
            timeline,
            focus,
            reason: Reason::Entry,
            first_start: 0,
            sources: Sources::default(),
            handovers: Vec::new(),
        }
    }

    pub fn listing(&self) -> &'a Listing {
        &self.prepared.listing
    }

    /// Returns the number of warps in a thread block.
    pub fn warps(&self) -> usize {
        self.launched.launch.block.volume().div_ceil(WARP_SIZE as u64) as usize
    }

    /// Returns the time at which a PTX instruction began, given that its part at `site` was next at
    /// `time`. It is no less than the earliest time.
    pub fn instruction_start(&self, site: Site, time: u64) -> u64 {
        let done = site.pc - self.listing().start_of(site).pc;
        time.saturating_sub(done.into()).max(self.timeline.earliest())
    }

    /// Runs the launch to its end, and serves the front end at each stop. With `hold`, it first
    /// stops before its first instruction.
    pub fn run(mut self, hold: bool) -> Result<(), RunError> {
        self.first_start = self.reach_start();
        let mut first = hold.then_some(Reason::Entry);
        for order in self.debugger.orders.lock().try_iter() {
            match order {
                Order::Breakpoints(all) => self.debugger.table.lock().replace(all),
                _ => first = first.or(Some(Reason::Interrupt)),
            }
        }
        let mut hit = match first.filter(|_| self.timeline.here().is_some()) {
            Some(reason) => Some(Hit::new(self.first_start, reason)),
            None => self.go(&Motion::Run).map_err(RunError::Internal)?,
        };
        let mut is_fine = false;
        while let Some(stop) = hit {
            self.arrive(&stop);
            self.timeline.rest();
            self.launched.flush_output();
            let text = self.describe_stop(&stop, is_fine);
            self.debugger.outbox.send(&Notice::Stopped(Stop {
                reason: stop.reason,
                text,
                warp: self.focus.warp,
            }));
            (hit, is_fine) = self.serve();
        }
        self.launched.flush_output();
        if let Now::Failed(error) = self.timeline.now { Err(error) } else { Ok(()) }
    }

    /// Answers queries until the launch has moved. Returns the next stop, if there is one, and
    /// whether the launch moved by instructions.
    fn serve(&mut self) -> (Option<Hit>, bool) {
        loop {
            let order = self.timeline.idle(|| self.debugger.orders.lock().recv());
            let order = order.expect("the process ends with its front end");
            let reply = match order {
                Order::Ask(query) => self.answer(query),
                Order::Move(motion, count) => match self.repeat(&motion, count) {
                    Ok(hit) => return (hit, motion.is_fine()),
                    Err(refusal) => Err(refusal),
                },
                Order::Breakpoints(all) => {
                    self.debugger.table.lock().replace(all);
                    continue;
                }
                Order::Begin { .. } | Order::Interrupt => continue,
            };
            self.debugger.outbox.send(&Notice::Reply(reply));
        }
    }

    /// Makes a motion `count` times. It stops early for anything but what the motion looks for.
    fn repeat(&mut self, motion: &Motion, count: u64) -> Answer<Option<Hit>> {
        let mut hit = self.go(motion)?;
        let continues = matches!(motion, Motion::Continue | Motion::ReverseContinue);
        for _ in 1..count {
            let is_plain = |hit: &&Hit| match hit.reason {
                Reason::Breakpoint(_) | Reason::Watch(_) => continues,
                reason => reason == Reason::Step && hit.details.is_empty(),
            };
            let Some(last) = hit.as_ref().filter(is_plain) else { break };
            self.arrive(last);
            if self.is_interrupted() {
                return Ok(Some(Hit::new(last.time, Reason::Interrupt)));
            }
            let Ok(next) = self.go(motion) else { break };
            hit = next;
        }
        Ok(hit)
    }

    /// Handles the requests that have come while the launch ran, and returns whether one
    /// interrupts.
    pub fn is_interrupted(&self) -> bool {
        self.debugger.orders.lock().try_iter().any(|order| match order {
            Order::Breakpoints(all) => {
                self.debugger.table.lock().replace(all);
                false
            }
            order => matches!(order, Order::Interrupt),
        })
    }

    /// Moves the focus to a stop. A hit with no lanes leaves it as it is.
    fn arrive(&mut self, hit: &Hit) {
        self.reason = hit.reason;
        self.sources.forget_listing();
        self.handovers.retain(|&(time, _)| time <= hit.time);
        let Some(here) = self.timeline.here().filter(|_| hit.lanes != 0) else { return };
        let Focus { block, warp, lane, is_pinned, .. } = self.focus;
        let keeps_lane = hit.reason == Reason::Step
            && (block, warp) == (here.block, here.warp)
            && here.active >> lane & 1 != 0;
        self.focus = if keeps_lane {
            Focus { block, warp, lane, is_pinned, frame: 0 }
        } else {
            Focus::on(here, hit.lanes)
        };
    }

    /// Returns the groups of converged lanes in a warp, or none if it has exited.
    pub fn groups(&mut self, block: Dim3, warp: usize) -> Vec<Group> {
        self.timeline.grid.with_block(block, |block| block.groups(warp)).unwrap_or_default()
    }

    /// Returns the group of lanes that the focused lane is in.
    pub fn group(&mut self, Focus { block, warp, lane, is_pinned, .. }: Focus) -> Answer<Group> {
        let mut groups = self.groups(block, warp);
        match groups.iter().position(|group| group.lanes >> lane & 1 != 0) {
            Some(index) => Ok(groups.swap_remove(index)),
            None if groups.is_empty() => Err(format!("Warp {warp} of block {block} has exited.")),
            None if is_pinned => Err(format!("Lane {lane} has exited.")),
            None => Ok(groups.swap_remove(0)),
        }
    }

    /// Runs the action in each focused lane, and returns each lane with its result.
    pub fn across<T>(
        &mut self,
        focus: Focus,
        mut action: impl FnMut(&mut Scope) -> T,
    ) -> Answer<Vec<(usize, T)>> {
        let Group { lanes, stack, .. } = self.group(focus)?;
        let launched = self.launched;
        let prepared = self.prepared;
        let level = *levels(self.listing(), &stack)
            .get(focus.frame)
            .ok_or_else(|| format!("There is no frame {}.", focus.frame))?;
        let results = self.timeline.grid.with_block(focus.block, |block| {
            let in_lane = |lane| {
                let thread = (focus.warp * WARP_SIZE + lane) as u32;
                (
                    lane,
                    action(&mut Scope { launched, prepared, block, thread, stack: &stack, level }),
                )
            };
            lanes_of(if focus.is_pinned { 1 << focus.lane } else { lanes }).map(in_lane).collect()
        });
        Ok(results.unwrap_or_default())
    }

    /// Runs the action in the focused lane, or else in the first of its group.
    pub fn in_lane<T>(
        &mut self,
        focus: Focus,
        action: impl FnMut(&mut Scope) -> Answer<T>,
    ) -> Answer<T> {
        let lanes = self.group(focus)?.lanes;
        let lane =
            if lanes >> focus.lane & 1 != 0 { focus.lane } else { lanes.trailing_zeros() as usize };
        self.across(Focus { lane, is_pinned: true, ..focus }, action)?.remove(0).1
    }

    /// Assigns `source` to `target` in each focused lane, or in none if one of them fails.
    pub fn set(&mut self, focus: Focus, target: &Expression, source: &Expression) -> Answer<()> {
        if self.timeline.here().is_none() {
            return Err("Nothing can run any more. Go back first, with `reverse-stepi`.".into());
        }
        let edits = self.across(focus, |scope| scope.assignment(target, source))?;
        self.timeline
            .edit(edits.into_iter().map(|(_, edits)| edits).collect::<Answer<Vec<_>>>()?.concat());
        self.reason = Reason::Step;
        Ok(())
    }

    /// Turns an editor's viewpoint into a focus.
    pub fn seen_from(&mut self, Viewpoint { warp, frame, lane }: Viewpoint) -> Answer<Focus> {
        let focus = self.refocused(Refocus::Warp(warp))?;
        let focus = if warp == self.focus.warp && lane.is_none() { self.focus } else { focus };
        Ok(Focus {
            frame,
            lane: lane.map_or(focus.lane, |lane| lane as usize % WARP_SIZE),
            is_pinned: lane.is_some(),
            ..focus
        })
    }

    /// Returns the focus after a change, without applying it.
    pub fn refocused(&mut self, change: Refocus) -> Answer<Focus> {
        let focus = self.focus;
        let block = self.launched.launch.block;
        let pinned = |thread: u64| Focus {
            warp: thread as usize / WARP_SIZE,
            lane: thread as usize % WARP_SIZE,
            is_pinned: true,
            frame: 0,
            ..focus
        };
        Ok(match change {
            Refocus::Show => focus,
            Refocus::Warp(warp) if warp >= self.warps() => {
                return Err(format!("The block has warps 0 to {}.", self.warps() - 1));
            }
            Refocus::Warp(warp) => {
                let lane = self
                    .groups(focus.block, warp)
                    .first()
                    .map_or(0, |group| group.lanes.trailing_zeros() as usize);
                Focus { warp, lane, is_pinned: false, frame: 0, ..focus }
            }
            Refocus::Lane(None) => self.refocused(Refocus::Warp(focus.warp))?,
            Refocus::Lane(Some(lane)) => {
                pinned((focus.warp * WARP_SIZE + self.existing_lane(lane)?) as u64)
            }
            Refocus::Thread([linear, 0, 0]) if u64::from(linear) < block.volume() => {
                pinned(linear.into())
            }
            Refocus::Thread(index) if (0..3).all(|axis| index[axis] < block.axis(axis as u8)) => {
                pinned(block.linear(shape(index)))
            }
            Refocus::Thread(index) => {
                return Err(format!("The block {block} has no thread {}.", shape(index)));
            }
            Refocus::Up(count) => {
                let frame =
                    focus.frame.checked_add_signed(count).ok_or("There is no frame further in.")?;
                self.refocused(Refocus::Frame(frame))?
            }
            Refocus::Frame(frame) => {
                match levels(self.listing(), &self.group(focus)?.stack).len() {
                    count if frame < count => Focus { frame, ..focus },
                    count => return Err(format!("The outermost frame is number {}.", count - 1)),
                }
            }
        })
    }

    /// Returns the lanes that a warp starts with.
    pub fn lanes_in(&self, warp: usize) -> u32 {
        let count =
            (self.launched.launch.block.volume() as usize - warp * WARP_SIZE).min(WARP_SIZE);
        u32::MAX >> (WARP_SIZE - count)
    }

    /// Checks that the focused warp has this lane.
    pub fn existing_lane(&self, lane: u32) -> Answer<usize> {
        let count = self.lanes_in(self.focus.warp).count_ones();
        if lane < count {
            Ok(lane as usize)
        } else {
            Err(format!("This warp has lanes 0 to {}.", count - 1))
        }
    }
}
