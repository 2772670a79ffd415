//! The call frames of one warp.
//!
//! Frames form a tree. Lanes that got somewhere by the same chain of calls share a frame, even if
//! they made those calls at different times, and so can run in step again.

use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::program::{FunctionId, Site};

use crate::Kernel;
use crate::paths::Strand;
use crate::registers::{Line, lines};

#[derive(Clone)]
pub struct Frame {
    pub function: FunctionId,
    /// The calling frame, and the index of the call in it. The kernel's frame, number 0, has none.
    pub caller: Option<(u32, u32)>,
    /// The local address of the function's variables.
    pub local_base: u32,
    pub rows: Vec<Line>,
    pub depth: usize,
    /// The lanes in this call or in one that it made.
    lanes: u32,
    callees: u32,
}

#[derive(Clone)]
pub struct Frames {
    frames: Vec<Frame>,
    unused: Vec<u32>,
}

impl std::ops::Index<u32> for Frames {
    type Output = Frame;

    #[inline(always)]
    fn index(&self, frame: u32) -> &Frame {
        &self.frames[frame as usize]
    }
}

impl std::ops::IndexMut<u32> for Frames {
    #[inline(always)]
    fn index_mut(&mut self, frame: u32) -> &mut Frame {
        &mut self.frames[frame as usize]
    }
}

impl Frames {
    pub fn new(kernel: &Kernel) -> Self {
        let rows = lines(kernel.code[0].frame_bytes).collect();
        let frame = Frame {
            function: FunctionId(0),
            caller: None,
            local_base: 0,
            rows,
            depth: 0,
            lanes: 0,
            callees: 0,
        };
        Self { frames: vec![frame], unused: Vec::new() }
    }

    #[inline]
    pub fn reset(&mut self, kernel: &Kernel) {
        if kernel.clears_registers {
            self[0].rows.fill(Line([0; 64]));
        }
        if self[0].callees != 0 {
            self.frames.truncate(1);
            self.unused.clear();
            self[0].callees = 0;
        }
    }

    /// The frame in which the strand, which is at a call, goes on.
    pub fn enter(
        &mut self,
        kernel: &Kernel,
        strand: Strand,
        function: FunctionId,
    ) -> Result<u32, FaultKind> {
        let parent = &self[strand.frame];
        let caller = Some((strand.frame, strand.pc));
        let is_same_call = |frame: &Frame| {
            frame.lanes != 0 && frame.caller == caller && frame.function == function
        };
        if parent.callees != 0
            && let Some(index) = self.frames.iter().position(is_same_call)
        {
            self.frames[index].lanes |= strand.lanes;
            return Ok(index as u32);
        }

        let local_bytes =
            |function: FunctionId| kernel.program.functions[function.0 as usize].frame_bytes;
        let local_base = parent.local_base + local_bytes(parent.function);
        let depth = parent.depth + 1;
        if depth > kernel.program.max_call_depth()
            || local_base.saturating_add(local_bytes(function)) > kernel.program.stack_bytes
        {
            return Err(FaultKind::StackOverflow);
        }
        self[strand.frame].callees += 1;
        let mut frame = Frame {
            function,
            caller,
            local_base,
            rows: Vec::new(),
            depth,
            lanes: strand.lanes,
            callees: 0,
        };
        let index = self.unused.pop().unwrap_or_else(|| {
            self.frames.push(frame.clone());
            self.frames.len() as u32 - 1
        });
        frame.rows = std::mem::take(&mut self[index].rows);
        if kernel.clears_registers {
            frame.rows.clear();
        }
        frame
            .rows
            .extend(lines(kernel.code[function.0 as usize].frame_bytes).skip(frame.rows.len()));
        self[index] = frame;
        Ok(index)
    }

    /// Takes lanes out of a frame, and returns its caller. Its rows last until the next call.
    #[inline]
    pub fn leave(&mut self, frame: u32, lanes: u32) -> Option<(u32, u32)> {
        let (parent, pc) = self[frame].caller?;
        self[frame].lanes &= !lanes;
        if self[frame].lanes == 0 {
            self[parent].callees -= 1;
            self.unused.push(frame);
        }
        Some((parent, pc))
    }

    /// Returns the number of cache lines that all rows take.
    pub fn lines(&self) -> usize {
        self.frames.iter().map(|frame| frame.rows.len()).sum()
    }

    /// The strand's frame and instruction, then those of each call that led to it.
    pub fn chain(&self, strand: Strand) -> impl Iterator<Item = (u32, Site)> {
        std::iter::successors(Some((strand.frame, strand.pc)), |&(frame, _)| self[frame].caller)
            .map(|(frame, pc)| (frame, Site { function: self[frame].function, pc }))
    }
}
