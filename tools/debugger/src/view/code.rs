//! The commands that show code: `list` and `disassemble`.

use ptxrun_observe::{Position, read_text};
use rustc_hash::FxHashMap;

use super::lanes_named;
use crate::Answer;
use crate::breakpoints::{Found, file_numbered, find};
use crate::expression::levels;
use crate::protocol::Spot;
use crate::session::Session;

const PAGE_LINES: u32 = 10;

/// A source file's number, or `None` for the PTX.
type File = Option<u32>;

/// The lines of the files that have been shown, and the position of `list`.
#[derive(Default)]
pub struct Sources {
    files: FxHashMap<File, Answer<Vec<String>>>,
    /// Where the last `list` ended.
    next: Option<(File, u32)>,
}

impl Sources {
    /// Makes the next `list` start at the focus again.
    pub fn forget_listing(&mut self) {
        self.next = None;
    }
}

impl Session<'_> {
    fn lines(&mut self, file: File) -> Answer<&[String]> {
        let module = &self.listing().module;
        let read = || {
            let text = match file.map(|file| module.file(Position { file, line: 0 })) {
                Some(path) => read_text(path).map_err(|error| {
                    format!("Cannot read {path}: {}. `disassemble` shows the PTX.", error.kind())
                })?,
                None => module.module.source().text.clone(),
            };
            // Text that reaches a terminal must not steer it.
            Ok(text
                .lines()
                .map(|line| line.replace(|it: char| it.is_control() && it != '\t', " "))
                .collect())
        };
        self.sources.files.entry(file).or_insert_with(read).as_deref().map_err(String::clone)
    }

    /// Formats a source line with its number, if the file can be read.
    pub(super) fn source_line(&mut self, Position { file, line }: Position) -> Option<String> {
        Some(format!(
            "{line}\t{}\n",
            self.lines(Some(file)).ok()?.get((line as usize).checked_sub(1)?)?
        ))
    }

    /// Returns where the focused frame is, in the source if that is known and wanted.
    fn current_line(&mut self, wants_source: bool) -> Answer<(File, u32)> {
        let group = self.group(self.focus)?;
        let level = levels(self.listing(), &group.stack)[self.focus.frame];
        let in_ptx = (None, self.listing().ptx_line(group.stack[level.call].site));
        Ok(level.position.filter(|_| wants_source).map_or(in_ptx, |it| (Some(it.file), it.line)))
    }

    pub(super) fn list(&mut self, spot: Option<&Spot>) -> Answer<String> {
        let module = &self.listing().module;
        let (file, centre) = match (spot, self.sources.next) {
            (None, Some((file, next))) => return self.page(file, next),
            (None, None) => self.current_line(true)?,
            (Some(Spot::PtxLine(line)), _) => (None, *line),
            (Some(Spot::Line(name, line)), _) => (file_numbered(module, name)?, *line),
            (Some(name), _) => match find(module, name)?.0 {
                Found::Line(it) => (Some(it.file), it.line),
                Found::Statements(all) => {
                    let (function, statement) = all[0];
                    let source = module.positions(function, statement).pop();
                    source.map_or((None, module.ptx_line(function, statement)), |it| {
                        (Some(it.file), it.line)
                    })
                }
            },
        };
        self.page(file, centre.saturating_sub(PAGE_LINES / 2).max(1))
    }

    pub(super) fn disassemble(&mut self) -> Answer<String> {
        let (file, centre) = self.current_line(false)?;
        self.page(file, centre.saturating_sub(PAGE_LINES / 2).max(1))
    }

    /// Formats a page of lines. If the warp has diverged, each line says which lanes are on it.
    fn page(&mut self, file: File, first: u32) -> Answer<String> {
        let listing = self.listing();
        let groups = self.groups(self.focus.block, self.focus.warp);
        let current = self.current_line(file.is_some()).ok();
        let lanes_on = |line: u32| {
            let is_there = |site| match file {
                Some(file) => listing.positions(site).contains(&Position { file, line }),
                None => listing.ptx_line(site) == line,
            };
            groups
                .iter()
                .filter(|group| {
                    groups.len() > 1 && group.stack.iter().any(|call| is_there(call.site))
                })
                .fold(0, |lanes, group| lanes | group.lanes)
        };
        let lines = self.lines(file)?;
        if first as usize > lines.len() {
            return Err(format!("The file has {} lines.", lines.len()));
        }
        let show = |(number, text): (u32, &String)| {
            let arrow = if current == Some((file, number)) { "=>" } else { "  " };
            let lanes = Some(lanes_on(number))
                .filter(|&lanes| lanes != 0)
                .map(|lanes| format!("    <- {}", lanes_named(lanes)));
            format!("{arrow} {number}\t{text}{}\n", lanes.unwrap_or_default())
        };
        let page =
            (first..first + PAGE_LINES).zip(&lines[first as usize - 1..]).map(show).collect();
        self.sources.next = Some((file, first + PAGE_LINES));
        Ok(page)
    }
}
