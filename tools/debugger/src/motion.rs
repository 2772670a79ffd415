//! Implements the commands that move a launch, such as `step` and `reverse-continue`, as searches.

use ptxrun_emulator::GroupState;
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::engine::RunError;
use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{FunctionId, Operation, Site};
use ptxrun_observe::Position;

use crate::Answer;
use crate::breakpoints::{find, sites};
use crate::expression::levels;
use crate::protocol::Spot;
use crate::protocol::{Motion, Reason, Refocus, Stride, Trigger, shape};
use crate::search::{Goal, Heeds, Hit};
use crate::session::{Focus, Session};
use crate::time::{Here, Now};

/// The number of instructions after which `goto` looks for an interrupt.
const TIME_BETWEEN_INTERRUPTS: u64 = 1 << 20;

/// Where lanes are in the source: each frame's function and line, outermost first.
#[derive(Clone, PartialEq)]
struct Whereabouts(Vec<(FunctionId, Option<Position>)>);

impl Whereabouts {
    fn has_line(&self) -> bool {
        self.0.last().is_some_and(|(_, position)| position.is_some())
    }

    /// Whether a step from here is over when the lanes get to `next`.
    fn is_left_for(&self, next: &Self, stride: Stride) -> bool {
        match stride {
            Stride::Instruction => true,
            Stride::Line => self != next || !self.has_line(),
            Stride::Over => {
                !next.0.starts_with(&self.0) || !self.has_line() && next.0.len() == self.0.len()
            }
            Stride::Out => next.0.len() < self.0.len(),
        }
    }
}

impl<'a> Session<'a> {
    /// Makes a motion, and returns its stop, or `None` if the launch has ended.
    pub fn go(&mut self, motion: &Motion) -> Answer<Option<Hit>> {
        let own = (self.focus.block, self.focus.warp);
        let mut anywhere =
            Goal { warp: None, sites: &[], test: &mut |_, _| false, heeds: Heeds::Everything };
        let hit = match *motion {
            Motion::Run | Motion::Continue => {
                let origin = self.timeline.time();
                let has_faulted = self.reason == Reason::Fault;
                match self.search_forwards(&mut anywhere, *motion == Motion::Run) {
                    None if has_faulted || self.timeline.is_abandoned => return Ok(None),
                    None if matches!(self.timeline.now, Now::Finished) => {
                        return Ok(self.catch_end(origin));
                    }
                    hit => hit,
                }
            }
            Motion::Step(stride) => self.step(stride)?,
            Motion::Until(ref spot) => self.until(spot.as_ref())?,
            Motion::Reconverge => self.reconverge()?,
            Motion::ToBlock(index) => self.go_to_block(shape(index))?,
            Motion::ToTime(time) => self.go_to_time(time)?,
            Motion::ReverseContinue => {
                Some(self.search_backwards(&mut anywhere).unwrap_or_else(|| self.at_earliest()))
            }
            Motion::ReverseStep(stride) => {
                let origin = self.timeline.time();
                Some(self.step_back(stride)?.unwrap_or_else(|| {
                    self.timeline.seek(origin);
                    let details = format!(
                        "Warp {} has no earlier step.{}\n",
                        own.1,
                        self.why_history_is_cut()
                    );
                    Hit { details, ..self.unmoved(origin) }
                }))
            }
        };
        Ok(hit.or_else(|| self.at_end()))
    }

    /// Makes the stop for a motion that has left the launch where it was. A fault stays a fault.
    fn unmoved(&self, time: u64) -> Hit {
        let reason = if self.reason == Reason::Fault { Reason::Fault } else { Reason::Step };
        Hit { lanes: 0, ..Hit::new(time, reason) }
    }

    /// Runs on to the start of a PTX instruction, unless the launch is at one, and returns the
    /// time.
    pub fn reach_start(&mut self) -> u64 {
        while self.timeline.here().is_some_and(|here| !self.listing().is_start(here.site)) {
            self.timeline.seek(self.timeline.time() + 1);
        }
        self.timeline.time()
    }

    /// Returns the lanes of a warp that have not exited.
    fn live(&mut self, block: Dim3, warp: usize) -> u32 {
        self.timeline.grid.with_block(block, |block| block.live(warp)).unwrap_or(0)
    }

    /// Returns where the focused group is in the source, and its lanes.
    fn whereabouts(&mut self, focus: Focus) -> Answer<(Whereabouts, u32)> {
        let group = self.group(focus)?;
        let frames = levels(self.listing(), &group.stack).into_iter().rev();
        Ok((
            Whereabouts(
                frames
                    .map(|level| (group.stack[level.call].site.function, level.position))
                    .collect(),
            ),
            group.lanes,
        ))
    }

    /// Runs until the focused warp passes the test, or ends. A pinned lane must be among the active
    /// ones.
    fn follow(&mut self, mut test: impl FnMut(&mut Self, Here) -> bool) -> Option<Hit> {
        let Focus { block, warp, lane, is_pinned, .. } = self.focus;
        let wanted = self.focus.followed_lanes();
        // A warp that is not running has still to reach the instruction that it shows.
        let mut has_begun = self.timeline.here().is_some_and(|here| {
            (here.block, here.warp) == (block, warp) && here.active & wanted != 0
        }) || self
            .group(self.focus)
            .is_ok_and(|group| matches!(group.state, GroupState::Waiting(_)));
        let will_exit = |session: &mut Self, here: Here| {
            let live = session.live(block, warp);
            matches!(session.listing().instruction(here.site).operation, Operation::Exit)
                && live & wanted & !here.executing == 0
        };
        let mut is_last = self
            .timeline
            .here()
            .is_some_and(|here| (here.block, here.warp) == (block, warp) && will_exit(self, here));
        if !is_last {
            let test = &mut |session: &mut Self, here: Here| {
                let is_over = here.active & wanted != 0
                    && std::mem::replace(&mut has_begun, true)
                    && test(session, here);
                is_last = !is_over && will_exit(session, here);
                is_over || is_last
            };
            let hit = self.search_forwards(
                &mut Goal { warp: Some((block, warp)), sites: &[], test, heeds: Heeds::Everything },
                false,
            )?;
            if !is_last {
                return Some(hit);
            }
        }
        self.timeline.seek(self.timeline.time() + 1);
        let who =
            if is_pinned { format!("Lane {lane} of warp {warp}") } else { format!("Warp {warp}") };
        let hit = Hit {
            details: format!("{who} of block {block} has exited.\n"),
            ..Hit::new(self.reach_start(), Reason::Step)
        };
        self.handovers.push((hit.time, self.focus));
        self.focus.is_pinned = false;
        self.timeline.here().map(|_| hit)
    }

    fn step(&mut self, stride: Stride) -> Answer<Option<Hit>> {
        let (mut start, lanes) = self.whereabouts(self.focus)?;
        if matches!(stride, Stride::Over | Stride::Out) {
            start.0.truncate(start.0.len() - self.focus.frame);
        }
        if stride == Stride::Out && start.0.len() == 1 {
            return Err(
                "`finish` needs a call to return from. `reconverge` or `continue` goes on in the kernel."
                    .into(),
            );
        }
        Ok(self.follow(|session, here| {
            let is_relevant = stride != Stride::Out || here.active & lanes != 0;
            stride == Stride::Instruction
                || is_relevant
                    && session
                        .whereabouts(Focus::on(here, here.active))
                        .is_ok_and(|(next, _)| start.is_left_for(&next, stride))
        }))
    }

    fn until(&mut self, spot: Option<&Spot>) -> Answer<Option<Hit>> {
        let listing = self.listing();
        let targets = spot
            .map(|spot| find(&listing.module, spot).map(|it| sites(listing, &it.0)))
            .transpose()?;
        let (Whereabouts(mut start), _) = self.whereabouts(self.focus)?;
        start.truncate(start.len() - self.focus.frame);
        let pc = self.group(self.focus)?.stack[0].site.pc;
        Ok(self.follow(|session, here| {
            let Ok((Whereabouts(next), _)) = session.whereabouts(Focus::on(here, here.active))
            else {
                return false;
            };
            let line = |frames: &[(FunctionId, Option<Position>)]| {
                Some(frames.get(start.len() - 1)?.1?.line)
            };
            next.len() < start.len()
                || match &targets {
                    Some(targets) => targets.contains(&here.site),
                    None if line(&start).is_some() => line(&next) > line(&start),
                    None => next.len() == start.len() && here.site.pc > pc,
                }
        }))
    }

    fn reconverge(&mut self) -> Answer<Option<Hit>> {
        let Focus { block, warp, .. } = self.focus;
        let lanes = self.group(self.focus)?.lanes;
        if self.live(block, warp) == lanes {
            return Err("All live lanes of the warp are together already.".into());
        }
        Ok(self.follow(|session, here| {
            let live = session.live(block, warp);
            live & lanes & !here.active == 0 && (here.active & !lanes != 0 || here.active == live)
        }))
    }

    /// Goes back to the start of the stride before this one, or of this one if it has begun.
    fn step_back(&mut self, stride: Stride) -> Answer<Option<Hit>> {
        let time = self.timeline.time();
        let own = (self.focus.block, self.focus.warp);
        let is_running = self.timeline.here().is_some_and(|here| (here.block, here.warp) == own);
        if let Some((_, before)) =
            self.handovers.pop_if(|(then, _)| *then == time && is_running && stride != Stride::Out)
        {
            self.focus = before;
        }
        let Focus { block, warp, .. } = self.focus;
        let wanted = self.focus.followed_lanes();
        let now = self.whereabouts(self.focus).map(|(now, _)| now);
        let back = |session: &mut Self, passes: &dyn Fn(&Whereabouts) -> bool| {
            let test = &mut |session: &mut Self, here: Here| {
                here.active & wanted != 0
                    && (stride == Stride::Instruction
                        || session
                            .whereabouts(Focus::on(here, here.active))
                            .is_ok_and(|(it, _)| passes(&it)))
            };
            session.search_backwards(&mut Goal {
                warp: Some((block, warp)),
                sites: &[],
                test,
                heeds: Heeds::Interrupts,
            })
        };
        let depth = now.as_ref().map_or(usize::MAX, |now| now.0.len());
        if stride == Stride::Out && now?.0.len() == 1 {
            return Err("`reverse-finish` needs a call to go back to.".into());
        }
        let is_outside = |it: &Whereabouts| match stride {
            Stride::Instruction | Stride::Line => true,
            Stride::Over => it.0.len() <= depth,
            Stride::Out => it.0.len() < depth,
        };
        let Some(hit) = back(self, &is_outside) else { return Ok(None) };
        let here = self.timeline.here().ok_or("The launch has ended.")?;
        let (line, _) = self.whereabouts(Focus::on(here, here.active))?;
        let is_interrupt = |hit: &Hit| hit.reason == Reason::Interrupt;
        if matches!(stride, Stride::Instruction | Stride::Out)
            || !line.has_line()
            || is_interrupt(&hit)
        {
            return Ok(Some(hit));
        }
        // The line began with the warp's first instruction after the last one elsewhere.
        let other = back(self, &|it| line.is_left_for(it, stride));
        if other.as_ref().is_some_and(is_interrupt) {
            return Ok(other);
        }
        let test = &mut |_: &mut Self, here: Here| here.active & wanted != 0;
        Ok(self.search_forwards(
            &mut Goal { warp: Some((block, warp)), sites: &[], test, heeds: Heeds::Nothing },
            other.is_none(),
        ))
    }

    /// Focuses a thread block. If it is not resident, the launch moves to its start.
    fn go_to_block(&mut self, index: Dim3) -> Answer<Option<Hit>> {
        let grid = self.launched.launch.grid;
        if (0..3).any(|axis| index.axis(axis) >= grid.axis(axis)) {
            return Err(format!("The grid {grid} has no block {index}."));
        }
        let origin = self.timeline.time();
        let has_started = self.timeline.grid.has_started(index);
        let resident = self.timeline.grid.resident().find(|block| block.index() == index);
        if let Some(block) = resident {
            let warp = (0..self.warps()).find(|&warp| block.live(warp) != 0).unwrap_or(0);
            self.focus.block = index;
            self.focus = self.refocused(Refocus::Warp(warp))?;
            return Ok(Some(self.unmoved(origin)));
        }
        let entry =
            self.listing().functions[0].starts.iter().position(|&starts| starts).unwrap_or(0);
        let sites = &[Site { function: FunctionId(0), pc: entry as u32 }];
        if has_started {
            while self.timeline.grid.has_started(index)
                && let Some(time) = self.timeline.checkpoint_before(self.timeline.time())
            {
                self.timeline.seek(time);
            }
        }
        let test = &mut |_: &mut Self, here: Here| here.block == index;
        let Some(hit) = self
            .search_forwards(&mut Goal { warp: None, sites, test, heeds: Heeds::Interrupts }, true)
        else {
            if has_started {
                self.timeline.seek(origin);
                return Err(format!("Block {index} has finished.{}", self.why_history_is_cut()));
            }
            return Ok(None);
        };
        if hit.reason == Reason::Interrupt {
            return Ok(Some(hit));
        }
        let how = if has_started {
            "had finished, so the launch has gone back"
        } else {
            "had not started, so the launch has run"
        };
        Ok(Some(Hit { details: format!("Block {index} {how} to its start.\n"), ..hit }))
    }

    fn go_to_time(&mut self, time: u64) -> Answer<Option<Hit>> {
        if time < self.timeline.earliest() {
            return Err(format!("Time {time} is out of reach.{}", self.why_history_is_cut()));
        }
        let mut reason = Reason::Step;
        self.timeline.seek(time.min(self.timeline.time()));
        while self.timeline.time() < time
            && self.timeline.here().is_some()
            && reason == Reason::Step
        {
            self.timeline.seek(time.min(self.timeline.time() + TIME_BETWEEN_INTERRUPTS));
            reason = if self.is_interrupted() { Reason::Interrupt } else { reason };
        }
        let hit = Hit::new(self.reach_start(), reason);
        Ok(self.timeline.here().map(|_| hit))
    }

    fn why_history_is_cut(&self) -> &'static str {
        if self.timeline.earliest() == 0 {
            ""
        } else {
            " History starts where the host or another launch last wrote to what this one polls."
        }
    }

    /// Makes the stop for a backward search that has found nothing.
    fn at_earliest(&mut self) -> Hit {
        Hit {
            details: format!("No earlier stop in this launch.{}\n", self.why_history_is_cut()),
            ..Hit::new(self.reach_start(), Reason::Entry)
        }
    }

    /// Goes back from the end to the start of the last PTX instruction, and returns the time.
    fn undo_last_instruction(&mut self) -> u64 {
        self.timeline.seek(self.timeline.time() - 1);
        if let Some(here) = self.timeline.here() {
            self.timeline.seek(self.instruction_start(here.site, self.timeline.time()));
        }
        self.timeline.time()
    }

    /// Makes the stop for `catch end`, unless the motion began at the last instruction.
    fn catch_end(&mut self, origin: u64) -> Option<Hit> {
        let armed = self.debugger.table.lock().arm(self.listing(), &self.debugger.outbox);
        let catcher =
            armed.iter().find(|armed| matches!(armed.breakpoint.trigger, Trigger::LaunchEnd))?;
        let is_new = origin + 1 < self.timeline.time();
        is_new.then(|| Hit {
            reason: Reason::Breakpoint(catcher.breakpoint.number),
            ..self.before_end()
        })
    }

    fn before_end(&mut self) -> Hit {
        let details = "This is the last instruction of the launch. `continue` ends it.\n".into();
        Hit { details, ..Hit::new(self.undo_last_instruction(), Reason::Step) }
    }

    /// Makes the stop for a launch that has come to its end: at its fault, or before its last
    /// instruction.
    fn at_end(&mut self) -> Option<Hit> {
        let fault = match self.timeline.now.clone() {
            Now::Failed(RunError::Fault(fault)) => fault,
            Now::Finished if !self.timeline.is_abandoned => return Some(self.before_end()),
            _ => return None,
        };
        let thread = self.launched.launch.block.linear(fault.thread) as usize;
        let is_deadlock = matches!(fault.kind, FaultKind::Deadlock(_) | FaultKind::Hang(_));
        let time = if is_deadlock { self.timeline.time() } else { self.undo_last_instruction() };
        self.focus = Focus {
            block: fault.block,
            warp: thread / WARP_SIZE,
            lane: thread % WARP_SIZE,
            is_pinned: false,
            frame: 0,
        };
        Some(Hit {
            lanes: 0,
            details: format!("Thread {}: {}\n", fault.thread, fault.kind),
            ..Hit::new(time, Reason::Fault)
        })
    }
}
