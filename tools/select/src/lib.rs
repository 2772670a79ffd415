//! Picks the tool that the environment asks for. The command and the library both start their
//! device so.
//!
//! Internal to ptxrun: this API changes without notice.

use ptxrun_capture::Recorder;
use ptxrun_checker::Checker;
use ptxrun_debugger::Debugger;
use ptxrun_observe::link::TOOL_VARIABLE;
use ptxrun_profiler::Profiler;
use ptxrun_runtime::tool::Tool;
use ptxrun_runtime::{Error, Result};

/// The value of [`TOOL_VARIABLE`] that asks for the checker. The next three ask for coverage, the
/// debugger and the profiler.
pub const CHECK: &str = "check";
pub const COVERAGE: &str = "coverage";
pub const DEBUG: &str = "debug";
pub const PROFILE: &str = "profile";

/// Connects the tool that [`TOOL_VARIABLE`] names. Without that variable, it returns the recorder
/// if a capture is asked for.
pub fn from_environment() -> Result<Option<Box<dyn Tool>>> {
    Ok(Some(match std::env::var(TOOL_VARIABLE).as_deref() {
        Ok(CHECK) => Box::new(Checker::connect()?),
        Ok(COVERAGE) => Box::new(ptxrun_coverage::Recorder::connect()?),
        Ok(DEBUG) => Box::new(Debugger::connect()?),
        Ok(PROFILE) => Box::new(Profiler::connect()?),
        Ok(other) => {
            return Err(Error::InvalidValue(format!("{TOOL_VARIABLE} names no tool: '{other}'")));
        }
        Err(_) => return Ok(Recorder::from_environment()?.map(|recorder| Box::new(recorder) as _)),
    }))
}

/// Tells the tool of a file that registers device code, if the tool wants to know before any device
/// has started.
pub fn note_binary(path: impl FnOnce() -> Option<std::path::PathBuf>) -> Result<()> {
    let is_wanted = std::env::var_os(TOOL_VARIABLE).is_some_and(|tool| tool == COVERAGE);
    is_wanted.then(path).flatten().map_or(Ok(()), ptxrun_coverage::note_binary)
}
