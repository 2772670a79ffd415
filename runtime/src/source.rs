//! PTX text, and the messages that point into it.

use std::fmt::Write;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use ptx_parser::{LineIndex, Omission, Span};
use ptxrun_machine::decode::{self, DecodeError};
use ptxrun_machine::engine::Position;
use ptxrun_machine::fault::Fault;
use ptxrun_machine::program::Program;

use crate::FaultKind;
use crate::names::variable_name;
use crate::{Error, plain_name};

/// The report of a timeout lists at most this many places at which warps stood.
const MAX_PLACES: usize = 16;

/// The text of a module.
pub struct Source {
    /// The name that messages give the text.
    pub name: String,
    pub text: String,
    /// The parts that were left out if the text is an excerpt. They give it the line numbers of the
    /// whole.
    pub(crate) omissions: Vec<Omission>,
}

impl Source {
    pub fn new(name: String, text: String) -> Self {
        Self { name, text, omissions: Vec::new() }
    }

    pub fn parse(&self) -> crate::Result<ptx_parser::Module> {
        ptx_parser::parse(&self.text).map_err(|error| self.malformed(error))
    }

    pub fn lines(&self) -> LineIndex {
        LineIndex::with_omissions(&self.text, &self.omissions)
    }

    /// Makes the error for text that does not parse.
    pub fn malformed(&self, error: ptx_parser::Error) -> Error {
        Error::InvalidPtx(self.point_at(error.span, &error.message))
    }

    /// Renders the message, and then the line with carets under the span.
    pub fn point_at(&self, span: Span, message: &str) -> String {
        let [start, end] =
            [span.start, span.end].map(|offset| self.text.floor_char_boundary(offset as usize));
        let end = end.max(start);
        // The renderer takes time and memory for each line that it is given, and a module may have
        // millions.
        let bytes = self.text.as_bytes();
        let from = memchr::memrchr_iter(b'\n', &bytes[..start]).nth(1).map_or(0, |at| at + 1);
        let to = memchr::memchr(b'\n', &bytes[end..]).map_or(bytes.len(), |at| end + at + 1);
        let omitted = Omission::lines_before(&self.omissions, span) as usize;
        let first_line = 1 + omitted + memchr::memchr_iter(b'\n', &bytes[..from]).count();
        let snippet = Snippet::source(&self.text[from..to]).line_start(first_line).path(&self.name);
        let snippet =
            snippet.fold(true).annotation(AnnotationKind::Primary.span(start - from..end - from));
        Renderer::plain().render(&[Level::ERROR.no_name().primary_title(message).element(snippet)])
    }

    /// Makes the error for text that does not decode.
    pub fn reject(&self, error: DecodeError) -> Error {
        Error::InvalidPtx(self.point_at(error.span, &error.message))
    }

    /// Names the kernel, block and thread, and each position from the instruction up to the
    /// kernel's own line.
    pub fn report_fault(
        &self,
        module: &ptx_parser::Module,
        program: &Program,
        fault: &Fault,
    ) -> String {
        let kernel = plain_name(&program.functions[0].name);
        let title = format!(
            "kernel {kernel}, block {}, thread {}: {}",
            fault.block, fault.thread, fault.kind
        );
        let mut report = match fault.stack.first() {
            Some(&site) => self.point_at(decode::locate(module, program, site).span, &title),
            None => title,
        };
        let lines = self.lines();
        let mut verb = "in";
        for calls in fault.stack.chunk_by(|a, b| a == b) {
            let location = decode::locate(module, program, calls[0]);
            let function = plain_name(&program.functions[calls[0].function.0 as usize].name);
            let repeats =
                if calls.len() > 1 { format!(" ({} times)", calls.len()) } else { String::new() };
            let _ = write!(
                report,
                "\n  {verb} {function} at {}:{}{repeats}",
                self.name,
                lines.line(location.span)
            );
            for (depth, position) in location.source.iter().enumerate() {
                let relation = if depth == 0 { "source" } else { "inlined at" };
                let _ = write!(
                    report,
                    "\n      {relation} {}:{}:{}",
                    position.file, position.line, position.column
                );
                if let Some(function) = &position.inlined_function {
                    let _ = write!(report, " in {}", plain_name(function));
                }
            }
            verb = "called from";
        }
        if let FaultKind::Hang(barriers) = &fault.kind {
            for (address, state) in barriers.iter().take(MAX_PLACES) {
                let name = shared_name(module, program, *address);
                let _ = write!(
                    report,
                    "\n  the mbarrier {name} is in a phase of parity {}, which {state}",
                    state.phase
                );
            }
        }
        report
    }

    /// Writes a line for each place at which warps stand, which names the first of them.
    pub fn report_positions(
        &self,
        module: &ptx_parser::Module,
        program: &Program,
        mut positions: Vec<Position>,
    ) -> String {
        let place =
            |it: &Position| (it.site.map(|site| (site.function.0, site.pc)), it.state.clone());
        positions.sort_by_cached_key(|it| (place(it), it.block.z, it.block.y, it.block.x, it.warp));
        let mut places: Vec<_> = positions.chunk_by(|a, b| place(a) == place(b)).collect();
        places.sort_by_key(|warps| {
            (warps[0].block.z, warps[0].block.y, warps[0].block.x, warps[0].warp)
        });
        let mut report =
            String::from(if places.is_empty() { "" } else { "\nwhere its warps stood:" });
        let lines = self.lines();
        for warps in places.iter().take(MAX_PLACES) {
            let Position { block, warp, lanes, site, state, .. } = &warps[0];
            let lanes =
                if *lanes == u32::MAX { String::new() } else { format!("lanes {lanes:#010x} of ") };
            let others = if warps.len() > 1 {
                format!(" and {} more", warps.len() - 1)
            } else {
                String::new()
            };
            let _ = write!(report, "\n  {lanes}warp {warp} of block {block}{others}: {state}");
            if let Some(location) = site.map(|site| decode::locate(module, program, site)) {
                let _ = write!(report, "\n      at {}:{}", self.name, lines.line(location.span));
                let _ = location
                    .source
                    .iter()
                    .try_for_each(|it| write!(report, ", {}:{}", it.file, it.line));
            }
        }
        if places.len() > MAX_PLACES {
            let _ = write!(report, "\n  and at {} more places", places.len() - MAX_PLACES);
        }
        report
    }
}

/// Names a shared address by its variable.
fn shared_name(module: &ptx_parser::Module, program: &Program, address: u32) -> String {
    let before = program.shared_offsets.iter().filter(|&(_, &start)| start <= address);
    let Some((&id, start)) = before.max_by_key(|&(id, start)| (start, id.0)) else {
        return format!("at shared address {address:#x}");
    };
    let name = variable_name(&module[id].name);
    match address - start {
        0 => format!("`{name}`"),
        offset => format!("at offset {offset} of `{name}`"),
    }
}
