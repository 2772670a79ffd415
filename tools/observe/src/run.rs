//! The loop that runs one launch on the emulator under a tool's observer.

use ptxrun_emulator::{Grid, Kernel, Observer, Reconvergence, Stop};
use ptxrun_machine::engine::RunError;
use ptxrun_runtime::tool::{Launched, Yield};
use ptxrun_runtime::{self as runtime, is_called};

/// Why a grid has stopped running.
pub type Outcome = Result<Stop, RunError>;

/// A tool's side of [`run_launch`].
///
/// Every [`Observer`] is one. A tool implements this itself if its observer borrows state that has
/// to be unlocked while the launch yields.
pub trait Monitor {
    /// Runs the grid under the tool's observer until it finishes, pauses, yields or faults.
    fn resume(&mut self, grid: &mut Grid) -> Outcome;

    /// Lets the host and other launches run. Returns false if the launch has been abandoned.
    fn suspend(&mut self, yield_now: Yield) -> bool {
        yield_now()
    }
}

impl<O: Observer> Monitor for O {
    fn resume(&mut self, grid: &mut Grid) -> Outcome {
        grid.run(self)
    }
}

/// Runs a launch until it finishes, faults, is paused by the observer, or is abandoned, which gives
/// [`Stop::Yielded`]. The grid is returned too, so that a tool can report where its threads stand.
pub fn run_launch<'a>(
    launched: &'a Launched,
    kernel: &'a Kernel,
    reconvergence: Reconvergence,
    monitor: &mut impl Monitor,
    yield_now: Yield,
) -> (Grid<'a>, Outcome) {
    let mut grid = Grid::new(kernel, &launched.launch, launched.max_resident, reconvergence);
    loop {
        match monitor.resume(&mut grid) {
            Ok(Stop::Yielded) if monitor.suspend(yield_now) => {}
            outcome => return (grid, outcome),
        }
    }
}

/// Whether the `--kernel` option selects a kernel. Without the option, every kernel is selected.
pub fn is_selected(kernel: &runtime::Kernel, option: Option<&str>) -> bool {
    option.is_none_or(|wanted| is_called(kernel.name(), wanted))
}
