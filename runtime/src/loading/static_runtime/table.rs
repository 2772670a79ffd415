//! Descriptions of releases of the static runtime. They hold names, offsets and hashes, and none of
//! its code.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::{RuntimeFunction, StaticRuntime};

/// A hole is this many bytes that a linker may change. Holes overlap where it may change more.
pub const HOLE_BYTES: usize = 4;
/// This step leads to no hole, so that any distance can be written in bytes.
pub const STRIDE: u8 = u8::MAX;
/// The size of a probe, which is a stretch of code by whose hash a scan suspects a release.
pub const PROBE_BYTES: usize = 64;

/// A table of releases.
#[derive(Default, Serialize, Deserialize)]
pub struct Releases<'a> {
    /// The names of the entry points, which most releases share.
    #[serde(borrow)]
    pub(super) names: Vec<Cow<'a, str>>,
    #[serde(borrow)]
    pub(super) releases: Vec<Release<'a>>,
}

/// The description of one release. Offsets count from the start of the section that holds the entry
/// points.
#[derive(Serialize, Deserialize)]
pub(super) struct Release<'a> {
    /// The versions that have this very section, and so share a description.
    pub versions: Vec<String>,
    pub major: i32,
    /// The size of the section.
    pub bytes: u64,
    /// The step from each hole's offset to the next one's.
    #[serde(borrow)]
    pub holes: Cow<'a, [u8]>,
    /// The hash of the section with zeros in its holes.
    pub hash: u64,
    /// The offsets of the two neighbouring functions that start furthest apart.
    pub widest: [u64; 2],
    /// The offset of the last function.
    pub last: u64,
    /// The offset and the hash of [`PROBE_BYTES`] that have no hole.
    pub probe: (u64, u64),
    /// The index of each entry point's name, its offset and its size.
    pub functions: Vec<(usize, u64, u64)>,
}

impl<'a> Releases<'a> {
    /// Returns the table that ptxrun carries, which `runtime/update-releases` makes.
    pub fn published() -> &'static Releases<'static> {
        static PUBLISHED: LazyLock<Releases> = LazyLock::new(|| {
            Releases::from_bytes(include_bytes!("published.bin")).expect("the table is well formed")
        });
        &PUBLISHED
    }

    pub fn from_bytes(bytes: &'a [u8]) -> postcard::Result<Self> {
        postcard::from_bytes(bytes)
    }

    pub fn to_bytes(&self) -> postcard::Result<Vec<u8>> {
        postcard::to_allocvec(self)
    }

    pub fn versions(&self) -> impl Iterator<Item = &str> {
        self.releases.iter().flat_map(|release| &release.versions).map(String::as_str)
    }

    pub(super) fn has_function(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    pub(super) fn runtime(&self, release: &Release, start: u64) -> StaticRuntime {
        let function = |&(name, offset, bytes): &(usize, u64, u64)| RuntimeFunction {
            name: self.names[name].to_string(),
            address: start + offset,
            bytes,
        };
        StaticRuntime {
            major: release.major,
            functions: release.functions.iter().map(function).collect(),
        }
    }
}

pub fn hash(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}

/// Hashes a section with zeros in its holes.
pub fn hash_around(holes: &[u8], section: &[u8]) -> u64 {
    let mut section = section.to_vec();
    let mut offset = 0;
    for &step in holes {
        offset += usize::from(step);
        if step != STRIDE {
            section[offset..][..HOLE_BYTES].fill(0);
        }
    }
    hash(&section)
}
