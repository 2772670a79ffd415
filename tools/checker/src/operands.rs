//! Checks the operands of a library's routine, such as a matrix of `cublasSgemm`: their bounds,
//! whether inputs have been written, and races with kernels and other routines.

use ptxrun_machine::WARP_SIZE;
use ptxrun_runtime::tool::StreamClock;
use ptxrun_runtime::{Borrow, HostKernel, MemoryKind, Use};

use crate::finding::{Check, Event, Finding};
use crate::footprint::lines_of;
use crate::host::HostStack;
use crate::places::Place;
use crate::process::{Key, Process};
use crate::race::Operand;
use crate::race::{Access, Strength};
use crate::shadow::Maker;
use ptxrun_runtime::tool::CallSite;

/// Returns the stack of the call that has made a host kernel.
pub fn stack_of(call_site: Option<&CallSite>) -> HostStack {
    call_site.and_then(|site| site.downcast_ref()).cloned().unwrap_or_default()
}

impl Operand {
    /// Names the access as a report does, such as ``write of `c` by cublasSgemm_v2``.
    pub fn describe(&self) -> String {
        let verb = if self.writes { "write" } else { "read" };
        if self.is_transfer() {
            return format!("{verb} by a {}", self.routine);
        }
        format!("{verb} of `{}` by {}", self.argument, self.routine)
    }

    /// Whether it belongs to a copy or a fill, whose operands have no names.
    pub fn is_transfer(&self) -> bool {
        self.argument.is_empty()
    }

    /// Identifies a race with an instruction, whichever of the two has run first.
    pub fn race_key(&self, place: Place) -> Key {
        Key::Call(Check::Race, self.stack.clone(), format!("{} {place:?}", self.argument))
    }
}

impl Process {
    pub fn check_operand(
        &mut self,
        kernel: &HostKernel,
        stream_clock: &StreamClock,
        borrow: Borrow,
    ) {
        let Borrow { argument, range, alignment, usage } = borrow;
        let operand = Operand {
            routine: kernel.name(),
            argument,
            range,
            writes: usage.writes(),
            stream_clock: stream_clock.clone(),
            stack: stack_of(kernel.call_site()),
        };
        let start = range.start.address;
        if !start.is_multiple_of(alignment) {
            self.report_operand(Check::Misaligned, &operand, start, "is misaligned");
        } else if self.check_bounds(&operand) {
            if matches!(usage, Use::Read | Use::Update) {
                self.check_defined(&operand);
            }
            if operand.writes {
                range.rows().for_each(|row| self.regions.define(row.start, row.end - row.start));
            }
            if self.settings.checks.contains(&Check::Race) && usage != Use::WriteSome {
                self.check_races(operand);
            }
        }
        self.flush();
    }

    /// Reports an operand that is not all within one live allocation, and returns whether it is.
    fn check_bounds(&mut self, operand: &Operand) -> bool {
        let start = operand.range.start.address;
        let end = start.saturating_add(operand.range.span());
        let mut reached = start;
        while let Some((region, _)) = self.regions.holding(reached) {
            reached = region.start + region.bytes;
            if reached >= end {
                return true;
            }
            // Only mappings may be joined into one range.
            if region.kind != Some(MemoryKind::Mapped) {
                break;
            }
        }
        let near = self.regions.nearest(start);
        let (check, problem) =
            match near.map(|it| (it.freer.is_some(), start.wrapping_sub(it.start) < it.bytes)) {
                Some((true, true)) => (Check::UseAfterFree, "is in freed memory"),
                Some(_) => (Check::OutOfBounds, "is out of bounds"),
                None => (Check::OutOfBounds, "is not in device memory"),
            };
        let address = operand.range.first_in(&(reached..end)).unwrap_or(reached);
        self.report_operand(check, operand, address, problem);
        false
    }

    fn check_defined(&mut self, operand: &Operand) {
        let mut lines =
            operand.range.rows().flat_map(|row| lines_of(row.start, row.end - row.start));
        let undefined = lines.find_map(|(line, bytes)| {
            let (region, _) = self.regions.holding(line + u64::from(bytes.trailing_zeros()))?;
            let undefined = region.contents.undefined(region.line(line)) & bytes;
            (undefined != 0).then(|| line + u64::from(undefined.trailing_zeros()))
        });
        if let Some(address) = undefined {
            self.report_operand(
                Check::Uninitialised,
                operand,
                address,
                "finds bytes that were never written",
            );
        }
    }

    pub fn check_races(&mut self, operand: Operand) {
        let Some((region, used)) = self.regions.holding(operand.range.start.address) else {
            return;
        };
        let own = &operand.stream_clock;
        let launches = self.stream_clocks.iter().rev().map(|(clock, _)| clock);
        let follows_all = launches.take_while(|it| !own.has_retired(it)).all(|it| own.follows(it));
        // The host may wait for a flag that a kernel sets, and a kernel for one that a copy sets.
        let is_rival = |launch: u32| {
            !(own.follows(&self.stream_clocks[launch as usize].0)
                || self.shapes[launch as usize].signals_host)
        };
        let conflicts = |access: &Access| {
            access.kind.writes
                || operand.writes
                    && !(operand.is_transfer() && access.kind.strength != Strength::Weak)
        };
        let lines = operand.range.rows().flat_map(|row| lines_of(row.start, row.end - row.start));
        let kernel = (!follows_all)
            .then(|| region.find_access(lines, operand.writes, is_rival, conflicts, used));
        let routine = region.operands.racing(own, operand.writes, |other| {
            operand.range.rows().find_map(|row| other.first_in(&row))
        });

        if let Some((access, bytes, line)) = kernel.flatten() {
            self.report(operand.race_key(access.place), |process| {
                let thread =
                    usize::from(access.warp) * WARP_SIZE + access.footprint.first_in(bytes);
                let theirs = access.kind.name();
                let events = vec![
                    process.operand_event(&operand),
                    process.event(&theirs, access.place, access.block, thread),
                ];
                let address = line + u64::from(bytes.trailing_zeros());
                process.operand_race(&operand.describe(), &theirs, events, address)
            });
        }
        if let Some((other, address)) = routine {
            let key = Key::Call(
                Check::Race,
                operand.stack.clone(),
                operand.describe() + &other.describe(),
            );
            self.report(key, |process| {
                let events = vec![process.operand_event(&operand), process.operand_event(&other)];
                process.operand_race(&operand.describe(), &other.describe(), events, address)
            });
        }
        if let Some((region, _)) = self.regions.holding(operand.range.start.address) {
            region.operands.add(operand);
        }
    }

    pub fn operand_event(&self, operand: &Operand) -> Event {
        self.made_event(operand.describe(), &Maker::Host(operand.stack.clone()))
    }

    pub fn operand_race(
        &self,
        ours: &str,
        theirs: &str,
        events: Vec<Event>,
        address: u64,
    ) -> Finding {
        let message =
            format!("{ours} races with {theirs}, in global memory between unordered streams");
        self.finding_at(Check::Race, message, events, address)
    }

    fn finding_at(
        &self,
        check: Check,
        message: String,
        events: Vec<Event>,
        address: u64,
    ) -> Finding {
        let memory = self.regions.nearest(address).map(|it| it.describe(address, &self.places));
        Finding { memory, ..Finding::new(check, message, events) }
    }

    pub fn report_operand(&mut self, check: Check, operand: &Operand, address: u64, problem: &str) {
        self.report(Key::Call(check, operand.stack.clone(), operand.describe()), |process| {
            let message = format!("{} {problem}", operand.describe());
            process.finding_at(check, message, vec![process.operand_event(operand)], address)
        });
    }

    /// Reports a finding that concerns a library's call as a whole.
    pub fn report_call(&mut self, check: Check, stack: HostStack, message: &str) {
        self.report(Key::Call(check, stack.clone(), message.into()), |process| {
            let event = process.made_event("the host calls it", &Maker::Host(stack));
            Finding::new(check, message.into(), vec![event])
        });
        self.flush();
    }
}
