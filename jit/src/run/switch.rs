//! Gives each block to the best version of its kernel, and tells the specialiser how long the others run.

use std::time::{Duration, Instant};

use ptxrun_machine::engine::{BlockRunner, Progress, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::SharedMemory;
use ptxrun_machine::rendezvous::Rendezvous;

use crate::specialise::{Policy, Specialiser};
use crate::version::Version;

/// The clock is read after ever more blocks, since that costs as much as a short one.
const MAX_UNTIMED_BLOCKS: u32 = 512;

pub struct Switch<'a> {
    launch: &'a Launch,
    specialiser: &'a Specialiser,
    general: Lazy<'a>,
    special: Option<Lazy<'a>>,
    /// When the time that is not yet reported began, and how long the general version had compiled by then.
    since: (Instant, Duration),
    blocks_run: u32,
}

/// A version that gets its runner when it has a block to run.
struct Lazy<'a> {
    version: &'a Version,
    runner: Option<Box<dyn BlockRunner + 'a>>,
}

impl<'a> Lazy<'a> {
    fn new(version: &'a Version) -> Self {
        Self { version, runner: None }
    }

    fn runner(&mut self, launch: &'a Launch) -> &mut dyn BlockRunner {
        &mut **self.runner.get_or_insert_with(|| self.version.runner(launch))
    }
}

impl<'a> Switch<'a> {
    pub fn new(general: &'a Version, specialiser: &'a Specialiser, launch: &'a Launch) -> Self {
        Self {
            launch,
            specialiser,
            general: Lazy::new(general),
            special: specialiser.find(launch).map(Lazy::new),
            since: (Instant::now(), general.compile_time()),
            blocks_run: 0,
        }
    }

    fn report(&mut self) {
        let now = (Instant::now(), self.general.version.compile_time());
        let (start, compiled) = std::mem::replace(&mut self.since, now);
        self.specialiser.note(self.general.version, self.launch, start + (now.1 - compiled)..now.0);
    }

    fn look_for_special(&mut self) -> Result<(), RunError> {
        let count = self.blocks_run;
        self.blocks_run = count.wrapping_add(1);
        if count.is_power_of_two() || (count > 0 && count.is_multiple_of(MAX_UNTIMED_BLOCKS)) {
            self.report();
        } else if count > 0 || !(self.specialiser.policy == Policy::Always || self.specialiser.is_due()) {
            return Ok(());
        }
        self.special = self.specialiser.compile_if_due(self.general.version, self.launch)?.map(Lazy::new);
        Ok(())
    }
}

impl BlockRunner for Switch<'_> {
    fn run_some(&mut self, first: Dim3, available: u32) -> Result<u32, RunError> {
        if self.special.is_none() {
            self.look_for_special()?;
        }
        if let Some(special) = &mut self.special
            && let count @ 1.. = special.version.routine().blocks_at_once(first, available)
        {
            return special.runner(self.launch).run_some(first, count);
        }
        self.general.runner(self.launch).run_some(first, 1)
    }

    fn start(&mut self, block: Dim3) {
        self.general.runner(self.launch).start(block);
    }

    fn resume(&mut self) -> Result<Progress, RunError> {
        self.general.runner(self.launch).resume()
    }

    fn shared(&mut self) -> &mut SharedMemory {
        self.general.runner(self.launch).shared()
    }

    fn rendezvous(&mut self) -> Option<&mut Rendezvous> {
        self.general.runner(self.launch).rendezvous()
    }
}

impl Drop for Switch<'_> {
    fn drop(&mut self) {
        if self.special.is_none() && self.blocks_run > 0 {
            self.report();
        }
    }
}
