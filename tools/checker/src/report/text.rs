//! Prints the report for a terminal.

use std::fmt::{Display, Formatter, Result};

use super::Report;
use crate::finding::{Event, Finding, Frame, Memory, own_frame};

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> Result {
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        self.unchecked.iter().try_for_each(|reason| writeln!(f, "error: {reason}"))?;
        let findings = counted(self.findings.len() as u64, "finding", "findings");
        write!(f, "ptxrun check: {findings} in {}", counted(self.launches, "launch", "launches"))?;
        if self.library_calls > 0 {
            write!(f, " and {}", counted(self.library_calls, "library call", "library calls"))?;
        }
        if self.suppressed > 0 {
            write!(f, ", and {} suppressed", self.suppressed)?;
        }
        writeln!(f, "{}", if self.unchecked.is_empty() { "" } else { "; the check is incomplete" })
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if let Some(Frame { file: Some(file), line: Some(line), .. }) =
            self.events.first().and_then(|it| own_frame(&it.stack))
        {
            write!(f, "{file}:{line}: ")?;
        }
        let repeats =
            if self.count > 1 { format!(" ({} times)", self.count) } else { String::new() };
        writeln!(f, "error[{}]: {}{repeats}", self.check.name(), self.message)?;
        for Event { what, thread, stack, .. } in &self.events {
            match thread {
                Some(thread) => writeln!(f, "  {thread}: {what}")?,
                None => writeln!(f, "  {what}")?,
            }
            write_stack(f, stack)?;
        }
        self.memory.iter().try_for_each(|memory| write!(f, "{memory}"))?;
        self.debug.iter().try_for_each(|command| writeln!(f, "  to see it: {command}"))
    }
}

impl Display for Memory {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let Self { description, offset, bytes, .. } = self;
        writeln!(
            f,
            "  the address is at offset {offset} of {description}, which has {}",
            counted(*bytes, "byte", "bytes")
        )?;
        for (verb, stack) in [("allocated", &self.allocated), ("freed", &self.freed)]
            .into_iter()
            .filter(|it| !it.1.is_empty())
        {
            writeln!(f, "  it was {verb}")?;
            write_stack(f, stack)?;
        }
        Ok(())
    }
}

/// Writes the user's own frames, and one line for each run of a library's.
fn write_stack(f: &mut Formatter, stack: &[Frame]) -> Result {
    let first = stack.iter().position(Frame::is_own).unwrap_or(0);
    let Some((own, callers)) = stack[first..].split_first() else { return Ok(()) };
    writeln!(f, "    at {own}")?;
    if let Some(text) = &own.text {
        writeln!(f, "      | {}", text.replace(|it: char| it.is_control(), " "))?;
    }
    write_run(f, "      which calls", &stack[..first])?;
    let mut runs = callers.chunk_by(|a, b| a.is_in_library() && b.is_in_library());
    runs.try_for_each(|run| write_run(f, "    from", run))
}

/// Writes the outermost of some frames, which is the one that the user has called.
fn write_run(f: &mut Formatter, relation: &str, run: &[Frame]) -> Result {
    match run {
        [] => Ok(()),
        [only] => writeln!(f, "{relation} {only}"),
        [inner @ .., outer] => writeln!(
            f,
            "{relation} {outer}, with {} within it",
            counted(inner.len() as u64, "frame", "frames")
        ),
    }
}
