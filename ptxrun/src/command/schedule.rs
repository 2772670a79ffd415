//! The flags that choose the order in which the emulator runs threads.

use clap::Args;
use ptxrun_runtime::{Options, Schedule};

#[derive(Args, Clone, Copy)]
pub struct ScheduleFlags {
    /// The order of lanes, warps and blocks: ascending, or random, which runs the emulator on one thread
    #[arg(long, env = "PTXRUN_SCHEDULE", default_value_t)]
    schedule: Schedule,
    /// Picks the random schedule
    #[arg(long, env = "PTXRUN_SEED", value_name = "N", default_value_t)]
    seed: u64,
}

impl ScheduleFlags {
    pub fn of(seed: Option<u64>) -> Self {
        Self { schedule: seed.map_or(Schedule::Ascending, |_| Schedule::Random), seed: seed.unwrap_or(0) }
    }

    /// The first run is the one that the flags ask for. The others are random, with the seeds that follow.
    pub fn seed_of_run(self, number: u64) -> Option<u64> {
        (number > 0 || self.schedule == Schedule::Random).then_some(self.seed.wrapping_add(number))
    }

    pub fn words(self) -> [String; 2] {
        [format!("--schedule={}", self.schedule), format!("--seed={}", self.seed)]
    }

    pub fn options(self) -> Options {
        Options { schedule: self.schedule, seed: self.seed, ..Options::default() }
    }
}
