//! What a check finds, in the form that the JSON report has.

use ptxrun_observe::{is_library, short_name};
use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! checks {
    ($($variant:ident = $name:literal in $group:literal: $summary:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Check { $(#[serde(rename = $name)] $variant),* }

        impl Check {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            fn group(self) -> &'static str {
                match self { $(Self::$variant => $group),* }
            }

            pub(crate) fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary),* }
            }
        }
    };
}

checks! {
    OutOfBounds = "out-of-bounds" in "memory": "An access outside an allocation",
    UseAfterFree = "use-after-free" in "memory": "An access to freed memory",
    HostAccess = "host-access" in "memory": "An access by the host to device memory",
    Misaligned = "misaligned" in "memory": "An access that is not aligned to its size",
    Permission = "permission" in "memory": "An access that the kernel's device has no right to make",
    BadFree = "bad-free" in "memory": "A free of what is not a live allocation",
    Leak = "leak" in "memory": "Memory that is never freed",
    Uninitialised = "uninitialised" in "memory": "The use of a value that was never written",
    Race = "race" in "race": "Two accesses, one of them a write, that nothing orders",
    Barrier = "barrier" in "sync": "A barrier that only some threads reach",
    Collective = "collective" in "sync": "A warp collective whose mask and members differ",
    Shuffle = "shuffle" in "sync": "The use of a value from a lane that took no part in a shuffle",
    AsyncCopy = "async-copy" in "sync": "An access to a buffer before its copy is awaited",
    AsyncProduct = "async-product" in "sync": "An access to an operand of a product in flight, or a missing wgmma.fence",
    ProxyFence = "proxy-fence" in "sync": "A read by a copy or a product of what no proxy fence has made visible to it",
    Deadlock = "deadlock" in "sync": "Threads that wait for each other for ever",
    Livelock = "livelock" in "sync": "Threads that poll for ever",
    Nan = "nan" in "nan": "A NaN that is made from numbers, and reaches global memory",
    Schedule = "schedule" in "schedule": "An output that depends on the order in which threads run",
    BadArgument = "bad-argument" in "bad-argument": "An argument that a library such as cuBLAS refuses",
    Fault = "fault" in "fault": "A trap, a failed assertion or another fault",
}

/// A name that is neither a check's nor a group's.
#[derive(Debug, thiserror::Error)]
#[error("'{0}' is not memory, sync or one of {names}", names = Check::all_names())]
pub struct UnknownCheck(String);

impl Check {
    fn all_names() -> String {
        let names: Vec<_> = Self::ALL.iter().map(|it| it.name()).collect();
        names.join(", ")
    }

    /// The checks that a user means by the name of one, or of a group.
    pub fn named(name: &str) -> Result<Vec<Self>, UnknownCheck> {
        let checks: Vec<_> = Self::ALL
            .iter()
            .copied()
            .filter(|it| [it.name(), it.group()].contains(&name))
            .collect();
        if checks.is_empty() {
            return Err(UnknownCheck(name.into()));
        }
        Ok(checks)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub check: Check,
    pub message: String,
    /// How often warps, or the host, have run into this finding.
    pub count: u64,
    /// The events that make up the finding. The first is where it came to light.
    pub events: Vec<Event>,
    pub memory: Option<Memory>,
    pub moment: Option<Moment>,
    /// The command that opens the debugger at that moment.
    pub debug: Option<String>,
}

/// How far apart the two threads of a race are.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub enum Distance {
    #[default]
    Lanes,
    Warps,
    Blocks,
    Launches,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub what: String,
    /// The thread, or `None` for an event on the host.
    pub thread: Option<Thread>,
    /// The stack, innermost first, through inlined functions and calls.
    pub stack: Vec<Frame>,
    pub instruction: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub kernel: String,
    /// The number of the launch in its process, counted from 0.
    pub launch: u32,
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    /// The source file. Without line information it is the PTX, or `None` for host code.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub ptx_line: Option<u32>,
    pub text: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    pub description: String,
    /// The distance from the start of the memory to the access.
    pub offset: i64,
    pub bytes: u64,
    pub allocated: Vec<Frame>,
    pub freed: Vec<Frame>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Moment {
    pub launch: u32,
    /// The time, as the debugger counts it.
    pub time: u64,
    pub seed: Option<u64>,
}

impl Finding {
    pub(crate) fn new(check: Check, message: String, events: Vec<Event>) -> Self {
        Self { check, message, count: 1, events, memory: None, moment: None, debug: None }
    }
}

impl Frame {
    pub(crate) fn is_in_library(&self) -> bool {
        self.file.as_deref().is_some_and(is_library)
    }

    /// Whether it has a line in the user's own source.
    pub(crate) fn is_own(&self) -> bool {
        !self.is_in_library() && self.line != self.ptx_line
    }
}

/// The innermost frame in the user's own source.
pub(crate) fn own_frame(stack: &[Frame]) -> Option<&Frame> {
    stack.iter().find(|frame| frame.is_own()).or(stack.first())
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => {
                write!(f, "{file}:{line} in {}", short_name(&self.function))
            }
            _ => f.write_str(&short_name(&self.function)),
        }
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [thread, block] = [self.thread, self.block].map(|[x, y, z]| format!("({x},{y},{z})"));
        write!(
            f,
            "thread {thread} of block {block}, in launch {} ({})",
            self.launch,
            short_name(&self.kernel)
        )
    }
}
