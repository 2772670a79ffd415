//! Instructions that move lanes between strands: branches, calls, exits, barriers and collectives.

use std::mem::MaybeUninit;

use ptxrun_machine::compute::Width;
use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::polling::Poll;
use ptxrun_machine::program::{BarrierOp, Callee, Collective, Operand, Operation, Site};
use ptxrun_machine::{lanes_of, row};
use smallvec::{SmallVec, smallvec};

use crate::block::{Block, Next, Outcome, Warp};
use crate::observer::{Observer, Step};
use crate::paths::Strand;
use crate::reconvergence::Reconvergence;
use crate::spin::Iteration;

/// Takes the lowest of `lanes` out of them, with all that have the same value of `operand`.
#[inline(always)]
fn take_alike(step: &Step, operand: Operand, lanes: &mut u32) -> Option<(usize, u32, u64)> {
    let first = lanes_of(*lanes).next()?;
    let value = step.value(operand, first);
    let alike = match operand {
        Operand::Immediate(_) => *lanes,
        Operand::Register(_) => lanes_of(*lanes)
            .filter(|&lane| step.value(operand, lane) == value)
            .fold(0, |mask, lane| mask | 1 << lane),
    };
    *lanes &= !alike;
    Some((first, alike, value))
}

/// The lanes whose guard fails, at the next instruction.
#[inline(always)]
fn bystanders(step: &Step, strand: Strand) -> Strand {
    strand.part(step.active & !step.executing, strand.pc + 1)
}

/// Runs a collective at once if its members are all here, with one mask and 32-bit values. Returns
/// false otherwise.
///
/// # Safety
///
/// [`row::has_vector_unit`] must hold.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,bmi1,bmi2"))]
unsafe fn finish_at_once(step: &Step, live: u32) -> bool {
    let &Operation::Collective { op, members, operands: [a, b, c], result, flag, .. } =
        &step.instruction.operation
    else {
        return false;
    };
    let registers = &step.registers;
    let lanes = step.executing;
    // The buffers are forced into memory, where the compiler treats a row as vectors and not as 32
    // variables.
    let mut buffers = [MaybeUninit::uninit(); 4];
    let [masks, for_a, for_b, for_c] = std::hint::black_box(&mut buffers);
    let masks = registers.words(members, masks);
    let mask = masks[lanes.trailing_zeros() as usize % masks.len()];
    let is_wide = matches!(op, Collective::MatchAny(Width::B64) | Collective::MatchAll(Width::B64));
    if mask & live != lanes || lanes & row::lanes_where(|lane| masks[lane] != mask) != 0 || is_wide
    {
        return false;
    }
    if op != Collective::Sync {
        let (results, flags) = op.evaluate::<u32>(
            lanes,
            [registers.words(a, for_a), registers.words(b, for_b), registers.words(c, for_c)],
        );
        if let Some(result) = result {
            registers.rows.merge(registers.slot(result).place, &results, lanes);
        }
        if let Some(flag) = flag {
            registers.rows.merge_mask(registers.slot(flag).place, flags, lanes);
        }
    }
    true
}

impl Block<'_> {
    /// Replaces a strand that has branched with its parts, some of which may be empty.
    #[inline(always)]
    pub(crate) fn part(
        &mut self,
        strand: Strand,
        parts: &mut [Strand],
        join: Option<u32>,
        end_iteration: Iteration,
    ) -> Next {
        let paths = &mut self.warps[self.warp].paths;
        if let Some(join) = join.filter(|_| parts.iter().all(|part| part.lanes != strand.lanes)) {
            paths.expect(strand, join);
        }
        match &mut self.shuffler {
            Some(shuffler) => {
                shuffler.shuffle(parts);
                parts.iter().for_each(|part| paths.push(*part));
            }
            None => paths.push_parts(parts),
        }
        if end_iteration == Iteration::Continue {
            return Next::SameWarp;
        }
        let looping = parts
            .iter()
            .filter(|part| part.pc <= strand.pc)
            .fold(0, |lanes, part| lanes | part.lanes);
        paths.defer(looping);
        if let Iteration::Stalled { .. } = end_iteration {
            paths.stall(looping);
            self.stalled_in_round = true;
        }
        Next::OtherWarp
    }

    #[inline(never)]
    pub(crate) fn branch_by_table<O: Observer>(
        &mut self,
        step: &Step,
        strand: Strand,
        join: Option<u32>,
        observer: &mut O,
    ) -> Outcome<Next> {
        let Operation::BranchTable { index, targets } = &step.instruction.operation else {
            return Ok(Next::SameWarp);
        };
        let mut parts = vec![bystanders(step, strand)];
        let mut rest = step.executing;
        while let Some((first, lanes, index)) = take_alike(step, *index, &mut rest) {
            let Some(&target) = targets.get(index as usize) else {
                return Err(self.fault(strand, first, FaultKind::BadBranchIndex(index as u32)));
            };
            match parts.iter_mut().find(|part| part.pc == target) {
                Some(part) => part.lanes |= lanes,
                None => parts.push(strand.part(lanes, target)),
            }
        }
        for part in parts.iter().filter(|part| part.lanes & step.executing != 0) {
            observer.branch(step, part.lanes, part.pc);
        }
        if parts.iter().all(|part| part.lanes != strand.lanes) {
            observer.diverged(step, join);
        }
        let loops = parts.iter().any(|part| part.pc <= strand.pc);
        let end_iteration = if loops {
            self.warps[self.warp].spin.end_iteration(Poll::Never, self.launch)
        } else {
            Iteration::Continue
        };
        Ok(self.part(strand, &mut parts, join, end_iteration))
    }

    /// Calls a function. The strand's lanes reconverge after the call, however they diverge inside
    /// it.
    #[inline(always)]
    pub(crate) fn call<O: Observer>(
        &mut self,
        step: &Step,
        strand: Strand,
        observer: &mut O,
    ) -> Outcome<Next> {
        let Operation::Call { callee, arguments, results } = &step.instruction.operation else {
            return Ok(Next::SameWarp);
        };
        let warp = self.warp;
        let mut parts: SmallVec<[_; 2]> = smallvec![bystanders(step, strand)];
        let pointer = match callee {
            Callee::Direct(_) => Operand::Immediate(0),
            Callee::Indirect { pointer, .. } => *pointer,
        };
        let mut rest = step.executing;
        let step = &mut { *step };
        while let Some((first, lanes, pointer)) = take_alike(step, pointer, &mut rest) {
            let function = match callee {
                Callee::Direct(function) => Ok(*function),
                _ if self.kernel.program.may_load(callee) => {
                    let loaded = self.load_function(pointer, [arguments.len(), results.len()]);
                    step.registers = self.registers(warp, strand.frame);
                    loaded
                }
                Callee::Indirect { candidates, .. } => (candidates.iter().copied())
                    .find(|it| {
                        self.kernel.program.functions[it.0 as usize].address == Some(pointer)
                    })
                    .ok_or(FaultKind::BadCallTarget(pointer)),
            };
            let function = function.map_err(|kind| self.fault(strand, first, kind))?;
            let kernel = self.kernel;
            let functions = &kernel.program.functions;
            observer.call(step, lanes, function);
            let entered =
                self.warps[warp].frames.enter(kernel, strand.part(lanes, strand.pc), function);
            let frame = entered.map_err(|kind| self.fault(strand, first, kind))?;
            let inside = self.registers(warp, frame);
            for (parameter, argument) in
                functions[function.0 as usize].parameters.iter().zip(arguments)
            {
                inside.copy(*parameter, lanes, &step.registers, *argument);
            }
            parts.push(Strand { lanes, frame, pc: 0 });
        }
        if parts[1].lanes != strand.lanes {
            observer.diverged(step, Some(strand.pc + 1));
        }
        let paths = &mut self.warps[warp].paths;
        if !O::ATTACHED || self.reconvergence != Reconvergence::None {
            paths.expect(strand, strand.pc + 1);
        }
        paths.push_parts(&mut parts);
        Ok(Next::SameWarp)
    }

    #[inline(always)]
    pub(crate) fn return_from_call<O: Observer>(
        &mut self,
        step: &Step,
        strand: Strand,
        observer: &mut O,
    ) -> Next {
        let warp = self.warp;
        let lanes = step.executing;
        let Warp { paths, frames, .. } = &mut self.warps[warp];
        let Some((frame, pc)) = frames.leave(strand.frame, lanes) else {
            return self.exit(step, strand, observer);
        };
        observer.returned(step);
        paths.leave(lanes, Some(strand.frame));
        paths.push(bystanders(step, strand));
        paths.push(Strand { lanes, frame, pc: pc + 1 });

        let functions = &self.kernel.program.functions;
        let call = &functions[frames[frame].function.0 as usize].body[pc as usize];
        if let Operation::Call { results, .. } = &call.operation {
            let outside = self.registers(warp, frame);
            for (target, source) in
                results.iter().zip(&functions[step.site.function.0 as usize].results)
            {
                outside.copy(*target, lanes, &step.registers, Operand::Register(*source));
            }
        }
        Next::SameWarp
    }

    #[inline(always)]
    pub(crate) fn exit<O: Observer>(
        &mut self,
        step: &Step,
        strand: Strand,
        observer: &mut O,
    ) -> Next {
        observer.exited(step);
        let Warp { paths, frames, .. } = &mut self.warps[self.warp];
        let mut frame = strand.frame;
        while let Some((parent, _)) = frames.leave(frame, step.executing) {
            frame = parent;
        }
        paths.leave(step.executing, None);
        paths.push(bystanders(step, strand));
        self.rendezvous.exit(self.warp, step.executing);
        self.stalled_rounds = 0;
        Next::SameWarp
    }

    #[inline(always)]
    pub(crate) fn arrive_at_barrier<O: Observer>(
        &mut self,
        step: &Step,
        strand: Strand,
        observer: &mut O,
    ) -> Outcome<Next> {
        let &Operation::Barrier { op, id, threads, vote, .. } = &step.instruction.operation else {
            return Ok(Next::SameWarp);
        };
        let votes = if matches!(op, BarrierOp::Sync | BarrierOp::Arrive) {
            0
        } else {
            step.registers.mask(vote)
        };
        let mut rest = step.executing;
        while let Some((first, lanes, id)) = take_alike(step, id, &mut rest) {
            let threads = threads.map(|threads| step.value(threads, first) as u32);
            observer.barrier(step, lanes, op, id as u32, threads);
            let arrival =
                self.rendezvous.arrive_at_barrier(self.warp, lanes, op, id as u32, threads, votes);
            arrival.map_err(|kind| self.fault(strand, first, kind))?;
        }
        self.suspend(step, strand);
        // Even the last warp to arrive gives way, so that warps leave a barrier in ascending order.
        Ok(if op == BarrierOp::Arrive || step.executing != self.rendezvous.live(self.warp) {
            Next::SameWarp
        } else {
            Next::OtherWarp
        })
    }

    /// Brings a strand to a collective. Returns `None` if the strand can just go on.
    #[inline(always)]
    pub(crate) fn arrive_at_collective<O: Observer>(
        &mut self,
        step: &Step,
        strand: Strand,
        observer: &mut O,
    ) -> Option<Next> {
        let &Operation::Collective { op, members, operands: [a, b, c], .. } =
            &step.instruction.operation
        else {
            return None;
        };
        let warp = self.warp;
        let lanes = step.executing;
        let registers = step.registers;
        let live = self.rendezvous.live(warp);
        // SAFETY: the processor has the features that this is compiled for.
        if !O::SYNCHRONISATION && row::has_vector_unit() && unsafe { finish_at_once(step, live) } {
            return None;
        }
        let members = registers.values(members);
        observer.collective(step, op, &members);
        let operands = [&registers.values(a), &registers.values(b), &registers.values(c)];
        self.rendezvous.arrive_at_collective(warp, lanes, op, &members, operands);

        let runnable = self.rendezvous.runnable(warp);
        let woke_others =
            self.warps[warp].paths.waiting.iter().any(|other| other.lanes & runnable != 0);
        if lanes & !runnable == 0 && !woke_others {
            self.deliver(strand.part(lanes, strand.pc), observer);
            return None;
        }
        self.suspend(step, strand);
        Some(Next::SameWarp)
    }

    #[inline(always)]
    fn suspend(&mut self, step: &Step, strand: Strand) {
        let paths = &mut self.warps[self.warp].paths;
        paths.waiting.push(strand.part(step.executing, strand.pc));
        paths.push(bystanders(step, strand));
    }

    /// Makes ready the lanes of the current warp whose barrier or collective is complete.
    #[inline(always)]
    pub(crate) fn wake<O: Observer>(&mut self, observer: &mut O) {
        let warp = self.warp;
        for index in (0..self.warps[warp].paths.waiting.len()).rev() {
            let paths = &mut self.warps[warp].paths;
            let strand = paths.waiting[index];
            let lanes = strand.lanes & self.rendezvous.runnable(warp);
            if lanes == 0 {
                continue;
            }
            paths.waiting[index].lanes &= !lanes;
            if lanes == strand.lanes {
                paths.waiting.swap_remove(index);
            }
            paths.resume(strand.part(lanes, strand.pc + 1));
            self.deliver(strand.part(lanes, strand.pc), observer);
        }
    }

    /// Writes the results of the barrier or collective that the strand is at.
    #[inline(always)]
    fn deliver<O: Observer>(&mut self, Strand { lanes, frame, pc }: Strand, observer: &mut O) {
        let function = self.warps[self.warp].frames[frame].function;
        observer.released(self.warp, lanes, Site { function, pc });
        let (result, flag) =
            match self.kernel.program.functions[function.0 as usize].body[pc as usize].operation {
                Operation::Collective { result, flag, .. } => (result, flag),
                Operation::Barrier { result: result @ Some(_), .. } => (result, None),
                _ => return,
            };
        let registers = self.registers(self.warp, frame);
        let (results, flags) = self.rendezvous.outcomes(self.warp);
        if let Some(result) = result {
            registers.set_lanes(result, lanes, results);
        }
        if let Some(flag) = flag {
            registers.rows.merge_mask(registers.slot(flag).place, flags, lanes);
        }
    }
}
