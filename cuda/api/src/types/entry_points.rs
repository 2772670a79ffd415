//! The flags and outcomes of looking a driver function up by name.

use super::call::Call;

const LEGACY_STREAM: u64 = 1;

pub const PER_THREAD_STREAM: u64 = 2;

pub const FOUND: i32 = 0;

pub const UNKNOWN_NAME: i32 = 1;
pub const RELEASE_TOO_OLD: i32 = 2;

/// Resolves the flags of a lookup. No flag means the default stream that the caller was compiled
/// for.
pub fn stream_flags(call: Call, flags: u64) -> u64 {
    match flags {
        0 if call.per_thread => PER_THREAD_STREAM,
        0 => LEGACY_STREAM,
        chosen => chosen,
    }
}
