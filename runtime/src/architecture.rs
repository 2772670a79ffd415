//! The GPUs that a device can report itself to be, and the PTX that each can run.

use std::fmt;
use std::str::FromStr;

use crate::{Choice, UnknownChoice};

/// A compute capability, with the limits in which GPUs differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture {
    /// The number in the architecture's name, such as 80 for sm_80.
    pub number: u32,
    pub threads_per_multiprocessor: u32,
    pub blocks_per_multiprocessor: u32,
    pub shared_bytes_per_multiprocessor: u32,
}

/// The value of `--device`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The device follows the code; see [`Demands`](crate::loading::Demands).
    #[default]
    Auto,
    Fixed(Architecture),
}

macro_rules! architectures {
    ($($number:literal: $threads:literal, $blocks:literal, $shared_kibibytes:literal;)*) => {
        impl Architecture {
            /// Every architecture that a device can have, the oldest first.
            pub const ALL: &[Self] = &[$(Self {
                number: $number,
                threads_per_multiprocessor: $threads,
                blocks_per_multiprocessor: $blocks,
                shared_bytes_per_multiprocessor: $shared_kibibytes << 10,
            }),*];
        }

        impl Choice for DeviceChoice {
            const NAMES: &[&str] = &["auto", $(concat!("sm_", $number)),*];
        }
    };
}

// Each multiprocessor's threads, blocks and KiB of shared memory.
architectures! {
    75: 1024, 16, 64;
    80: 2048, 32, 164;
    86: 1536, 16, 100;
    89: 1536, 24, 100;
    90: 2048, 32, 228;
    100: 2048, 32, 228;
    120: 1536, 24, 100;
    121: 1536, 24, 100;
}

impl Architecture {
    /// The devices that `auto` chooses among, the oldest first. Much of today's software refuses
    /// sm_75.
    pub const AUTOMATIC: &[Self] = Self::ALL.split_at(1).1;
    /// The device of code that asks for nothing newer.
    pub const BASELINE: Self = Self::AUTOMATIC[0];

    /// Whether the architecture can run PTX that was compiled for the target.
    pub fn runs(self, target: Target) -> bool {
        match target.portability {
            Portability::Later => self.number >= target.number,
            Portability::Family => {
                self.number >= target.number && self.is_in_family_of(target.number)
            }
            Portability::Exact => self.number == target.number,
        }
    }

    /// Whether the target is that of a newer GPU of the same family and limits, as sm_121 is for
    /// sm_120. Such PTX can stand in for this architecture's machine code: no limit that host code
    /// heeds tells the two apart, and no plain instruction does.
    pub(crate) fn is_twin_of(self, target: Target) -> bool {
        target.portability == Portability::Later
            && target.number > self.number
            && self.is_in_family_of(target.number)
            && Self::ALL.contains(&Self { number: target.number, ..self })
    }

    /// Whether it has the same major version as this other architecture.
    pub(crate) fn is_in_family_of(self, number: u32) -> bool {
        self.number / 10 == number / 10
    }

    /// Whether a GPU would run machine code for this other architecture, as it does if that is no
    /// newer and has the same major version.
    pub(crate) fn runs_machine_code_of(self, number: u32) -> bool {
        self.runs(Target { number, portability: Portability::Family })
    }

    pub fn has_clusters(self) -> bool {
        self.number >= 90
    }

    /// Returns the shared memory that each block takes from its multiprocessor beyond its own.
    pub fn reserved_shared_bytes(self) -> u32 {
        if self.number >= 80 { 1024 } else { 0 }
    }

    /// Returns the size to a multiple of which a block's shared memory is rounded up.
    pub fn shared_granularity(self) -> u32 {
        if self.number >= 80 { 128 } else { 256 }
    }

    /// Returns the most shared memory that a kernel can ask for.
    pub fn max_shared_bytes(self) -> u32 {
        self.shared_bytes_per_multiprocessor - self.reserved_shared_bytes()
    }

    /// Returns how many blocks of this size a multiprocessor holds at once, if they have registers
    /// enough.
    pub(crate) fn occupancy(self, threads: u32, shared_bytes: u64) -> u32 {
        let threads = threads.next_multiple_of(ptxrun_machine::WARP_SIZE as u32);
        let shared_bytes = shared_bytes + u64::from(self.reserved_shared_bytes());
        let shared_bytes = shared_bytes.next_multiple_of(self.shared_granularity().into());
        let by_shared = u64::from(self.shared_bytes_per_multiprocessor) / shared_bytes.max(1);
        (self.threads_per_multiprocessor / threads)
            .min(by_shared as u32)
            .min(self.blocks_per_multiprocessor)
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.number)
    }
}

impl DeviceChoice {
    /// Returns the fixed device, or else the one that `automatic` finds.
    pub fn or_else(self, automatic: impl FnOnce() -> Architecture) -> Architecture {
        match self {
            Self::Auto => automatic(),
            Self::Fixed(architecture) => architecture,
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = UnknownChoice;

    fn from_str(text: &str) -> Result<Self, UnknownChoice> {
        let mut all = Architecture::ALL.iter().copied().map(Self::Fixed).chain([Self::Auto]);
        let found = all.find(|choice| choice.to_string() == text);
        found.ok_or(UnknownChoice(Self::NAMES))
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Fixed(architecture) => architecture.fmt(f),
        }
    }
}

/// What some code was compiled for, such as `sm_80`, `sm_90a` or `sm_100f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub number: u32,
    pub portability: Portability,
}

/// Which architectures besides its own a target's PTX runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Portability {
    /// The PTX runs on all later architectures.
    Later,
    /// The PTX runs on later architectures with the same major version. The suffix is `f`.
    Family,
    /// The PTX runs on no other architecture. The suffix is `a`.
    Exact,
}

impl Target {
    /// Returns the `.target` of a module's text, unless its header is malformed.
    pub fn of(text: &str) -> Option<Self> {
        let ptx_parser::Target { architecture, names } = ptx_parser::parse_target(text).ok()?;
        let has =
            |suffix| names.iter().any(|name| name.ends_with(&format!("_{architecture}{suffix}")));
        Some(Self::new(architecture, has('a'), has('f')))
    }

    pub(crate) fn new(number: u32, is_exact: bool, is_family: bool) -> Self {
        let portability = match (is_exact, is_family) {
            (true, _) => Portability::Exact,
            (_, true) => Portability::Family,
            _ => Portability::Later,
        };
        Self { number, portability }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.portability {
            Portability::Later => "",
            Portability::Family => "f",
            Portability::Exact => "a",
        };
        write!(f, "sm_{}{suffix}", self.number)
    }
}
