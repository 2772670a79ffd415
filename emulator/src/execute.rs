//! The inner loop, which runs one strand until it diverges, waits, joins others or ends.

use std::sync::atomic::{Ordering, fence};

use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::memory::BlockMemory;
use ptxrun_machine::polling::Poll;
use ptxrun_machine::program::{BarrierOp, Operation, Scope, Site, Special};
use smallvec::SmallVec;

use crate::block::{Block, Next, Outcome, Warp};
use crate::code::Action;
use crate::observer::{Observer, ServiceCall, Step, Stretch};
use crate::paths::Strand;
use crate::reconvergence::Reconvergence;
use crate::spin::Iteration;
use crate::transfer::Windows;

impl Block<'_> {
    /// Runs the next strand of the current warp, and leaves its lanes wherever they belong next.
    #[inline(always)]
    pub(crate) fn run_strand<O: Observer>(
        &mut self,
        windows: &Windows,
        observer: &mut O,
    ) -> Outcome<Next> {
        let warp = self.warp;
        self.wake(observer);
        let follows_frontier = O::ATTACHED && self.reconvergence == Reconvergence::ThreadFrontier;
        let frontier = if follows_frontier { self.choose_earliest(observer) } else { None };
        let Warp { paths, frames, past_barrier, .. } = &mut self.warps[warp];
        *past_barrier = false;
        let on_join = |strand: Strand| {
            if O::ATTACHED {
                observer.reconverged(
                    warp,
                    strand.lanes,
                    Site { function: frames[strand.frame].function, pc: strand.pc },
                );
            }
        };
        let Some((start, join)) = paths.next(on_join) else { return Ok(Next::OtherWarp) };
        let function = frames[start.frame].function;
        let ops = &self.kernel.code[function.0 as usize].ops[..];
        let body = &self.kernel.program.functions[function.0 as usize].body[..];
        let registers = self.registers(warp, start.frame);
        let rows = &registers.rows;
        let active = start.lanes;
        let stop = join.unwrap_or(u32::MAX);
        let is_shuffled = self.shuffler.is_some();
        let frontier = frontier.or_else(|| Some(start.pc + self.shuffler.as_mut()?.slice_length()));
        let stop = frontier.map_or(stop, |end| if stop < start.pc { end } else { stop.min(end) });
        if O::ATTACHED {
            let first = Site { function, pc: start.pc };
            let depth = self.warps[warp].frames[start.frame].depth;
            self.stretch = Stretch { warp, lanes: active, first, length: 0, depth };
            observer.strand_resumed(self.stretch);
        }

        let mut pc = start.pc;
        let mut look = self.instructions_until_pause_test(observer);
        while pc != stop {
            let op = &ops[pc as usize];
            let executing =
                op.guard.map_or(active, |(place, flip)| active & (rows.mask(place) ^ flip));
            let strand = start.part(active, pc);
            let step = move || {
                let site = Site { function, pc };
                let instruction = &body[pc as usize];
                Step { warp, site, instruction, active, executing, registers }
            };
            if O::ATTACHED {
                let is_looked_at = O::PAUSES && pc >= look;
                if is_looked_at && observer.should_pause(&step()) {
                    self.warps[warp].paths.push(strand);
                    return Ok(Next::Pause);
                }
                self.stretch.length += 1;
                if is_looked_at {
                    look = self.instructions_until_pause_test(observer);
                }
                if O::EACH_INSTRUCTION {
                    observer.instruction(&step());
                }
            }
            pc += 1;
            if executing == 0 {
                continue;
            }
            match &op.action {
                Action::Hoisted { .. } if O::EACH_INSTRUCTION => {
                    crate::access::report(&step(), observer)
                }
                Action::Hoisted { next } => {
                    if O::ATTACHED {
                        self.stretch.length += next - pc;
                    }
                    pc = *next;
                }
                Action::Position { first_row, result, copy } => {
                    let values =
                        self.kernel.positions.rows[*first_row as usize + warp].as_ptr().cast();
                    // SAFETY: the values are a 32-bit row, and the result is good for one.
                    unsafe { copy.call(rows.pointer(*result), [values; 4], executing) };
                }
                Action::Exit => return Ok(self.exit(&step(), strand, observer)),
                &Action::Sync { id }
                    if !O::SYNCHRONISATION && executing == self.rendezvous.live(warp) =>
                {
                    let arrival = self.rendezvous.arrive_at_barrier(
                        warp,
                        active,
                        BarrierOp::Sync,
                        id,
                        None,
                        0,
                    );
                    arrival.map_err(|kind| {
                        self.fault(strand, active.trailing_zeros() as usize, kind)
                    })?;
                    // The whole warp sleeps or runs, and has no result to collect.
                    self.warps[warp].paths.push(strand.part(active, pc));
                    self.warps[warp].past_barrier = true;
                    return Ok(Next::OtherWarp);
                }
                Action::Compute { spare_lanes, result, operands, function } => {
                    let operands = operands.map(|place| rows.pointer(place).cast_const());
                    // SAFETY: the pointers are good for rows of any width.
                    unsafe {
                        function.call(rows.pointer(*result), operands, executing | spare_lanes)
                    };
                }
                // A transfer may read one address several times, and an observer would see the
                // lanes disagree.
                Action::Transfer(transfer)
                    if !is_shuffled
                        && (op.poll == Poll::Never
                            || (op.poll == Poll::Possible && !O::SYNCHRONISATION)) =>
                {
                    if O::ATTACHED {
                        self.announce_access(&step(), observer);
                    }
                    if op.poll == Poll::Possible {
                        self.warps[warp].spin.note_poll();
                    }
                    let rest = transfer.run(rows, windows, warp, executing);
                    if rest != 0 {
                        self.access(&step(), strand, rest, Poll::Never)?;
                    }
                }
                &Action::Branch { target, join } => {
                    if O::ATTACHED {
                        observer.branch(&step(), executing, target);
                    }
                    let end_iteration = if target < pc {
                        self.warps[warp].spin.end_iteration(op.poll, self.launch)
                    } else {
                        Iteration::Continue
                    };
                    if executing == active
                        && end_iteration == Iteration::Continue
                        && frontier.is_none()
                    {
                        if O::ATTACHED {
                            self.end_stretch(observer);
                            self.stretch.first.pc = target;
                            look = self.instructions_until_pause_test(observer);
                        }
                        pc = target;
                        continue;
                    }
                    if O::ATTACHED && end_iteration != Iteration::Continue {
                        observer.yielded(
                            &step(),
                            end_iteration == Iteration::Stalled { in_vain: true },
                        );
                    }
                    let join = join.filter(|_| self.joins_at_post_dominators::<O>());
                    let mut parts =
                        [strand.part(executing, target), strand.part(active & !executing, pc)];
                    if O::ATTACHED && executing != active {
                        observer.diverged(&step(), join);
                    }
                    return Ok(self.part(strand, &mut parts, join, end_iteration));
                }
                &Action::BranchTable { join } => {
                    let join = join.filter(|_| self.joins_at_post_dominators::<O>());
                    return self.branch_by_table(&step(), strand, join, observer);
                }
                Action::Transfer(_) | Action::Sync { .. } | Action::Other => {
                    if O::ATTACHED {
                        self.announce_access(&step(), observer);
                    }
                    if let Some(next) = self.run_other(&step(), strand, op.poll, observer)? {
                        return Ok(next);
                    }
                }
            }
        }
        self.warps[warp].paths.push(start.part(active, pc));
        Ok(Next::SameWarp)
    }

    /// The first instruction, going straight on, before which the observer may pause.
    #[inline(always)]
    fn instructions_until_pause_test<O: Observer>(&self, observer: &mut O) -> u32 {
        let Stretch { first, length, .. } = self.stretch;
        if O::PAUSES {
            (first.pc + length).saturating_add(observer.instructions_until_pause_test(self.stretch))
        } else {
            u32::MAX
        }
    }

    #[inline(always)]
    fn announce_access<O: Observer>(&self, step: &Step, observer: &mut O) {
        crate::access::report(step, observer);
        if O::MEMORY && matches!(step.instruction.operation, Operation::Store { .. }) {
            observer.before_store(step, &self.memory);
        }
    }

    #[inline(always)]
    pub(crate) fn end_stretch(&mut self, observer: &mut impl Observer) {
        if self.stretch.length != 0 {
            observer.stretch_executed(self.stretch);
            self.clock += u64::from(std::mem::take(&mut self.stretch.length));
        }
    }

    /// Runs an instruction that has no action of its own. Returns `None` if the strand can just go
    /// on.
    #[inline(never)]
    fn run_other<O: Observer>(
        &mut self,
        step: &Step,
        strand: Strand,
        poll: Poll,
        observer: &mut O,
    ) -> Outcome<Option<Next>> {
        let Step { registers, executing: lanes, .. } = *step;
        match &step.instruction.operation {
            Operation::Special { register: Special::Clock | Special::GlobalTimer, result }
                if O::ATTACHED =>
            {
                registers.fill(*result, lanes, self.clock + u64::from(self.stretch.length));
            }
            Operation::Special { register, result } => {
                let value =
                    register.value(&self.kernel.program, self.launch, self.index, self.thread(0));
                registers.fill(*result, lanes, value);
            }
            Operation::FrameAddress { offset, result } => {
                let base = self.warps[self.warp].frames[strand.frame].local_base;
                registers.fill(*result, lanes, u64::from(base) + u64::from(*offset));
            }
            Operation::ActiveMask { result } => registers.fill(*result, lanes, lanes.into()),
            Operation::Load { .. } | Operation::Store { .. } | Operation::Atomic { .. } => {
                self.access(step, strand, lanes, poll)?;
            }
            Operation::Fence { scope, .. } => {
                if *scope > Scope::Block {
                    fence(Ordering::SeqCst);
                }
                self.warps[self.warp].spin.note_poll();
            }
            Operation::Sleep => self.warps[self.warp].spin.note_seen(0),
            Operation::Mark(_) => {}
            Operation::Service { .. } if O::ATTACHED => {
                let memory = &self.launch.memory;
                let (outcome, writes) =
                    memory.recording_writes(|| self.call_service(step, strand, poll, observer));
                observer.service_wrote(step, &writes);
                outcome?;
            }
            Operation::Service { .. } => self.call_service(step, strand, poll, observer)?,
            Operation::Matrix { op, operands, results } => {
                self.run_matrix(step, strand, *op, operands, results)?;
                observer.matrix_ran(step);
            }
            Operation::Barrier { .. } => {
                return self.arrive_at_barrier(step, strand, observer).map(Some);
            }
            Operation::Collective { .. } => {
                return Ok(self.arrive_at_collective(step, strand, observer));
            }
            Operation::Call { .. } => return self.call(step, strand, observer).map(Some),
            Operation::Return => return Ok(Some(self.return_from_call(step, strand, observer))),
            Operation::Trap => {
                return Err(self.fault(strand, lanes.trailing_zeros() as usize, FaultKind::Trap));
            }
            // Each of these has an action of its own.
            Operation::Compute { .. }
            | Operation::Exit
            | Operation::Branch { .. }
            | Operation::BranchTable { .. } => {}
        }
        Ok(None)
    }

    /// Calls a service for each lane. The later lanes do so even after one has failed, so that each
    /// failed assertion is printed.
    #[inline(never)]
    fn call_service<O: Observer>(
        &mut self,
        step: &Step,
        strand: Strand,
        poll: Poll,
        observer: &mut O,
    ) -> Outcome<()> {
        let Operation::Service { service, arguments, results, .. } = &step.instruction.operation
        else {
            return Ok(());
        };
        let mut fault = None;
        for lane in self.launch.lanes_in_order(step.executing) {
            let arguments: SmallVec<[_; 16]> =
                arguments.iter().map(|argument| step.value(*argument, lane)).collect();
            let thread = self.thread(lane);
            let call = |memory: &mut BlockMemory| {
                service.call(&arguments, memory, self.launch, self.index, thread)
            };
            let (outcome, accesses) = if O::MEMORY {
                self.memory.tracing(call)
            } else {
                (call(&mut self.memory), Vec::new())
            };
            if O::MEMORY {
                let results = outcome.as_ref().ok().copied();
                observer.service_called(
                    step,
                    &ServiceCall { lane, results, accesses: &accesses, memory: &self.memory },
                );
            }
            match outcome {
                Ok(values) => {
                    self.warps[self.warp].spin.note(poll, values[0] ^ values[1].rotate_left(32));
                    results
                        .iter()
                        .zip(values)
                        .for_each(|(&to, value)| step.registers.set(to, lane, value))
                }
                Err(kind) => fault = fault.or_else(|| Some(self.fault(strand, lane, kind))),
            }
        }
        fault.map_or(Ok(()), Err)
    }
}
