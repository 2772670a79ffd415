//! The command's side of the checker: gathers the findings of all processes and runs in one report.

mod sarif;
mod suppressions;
mod text;

use std::collections::{BTreeMap, HashMap, HashSet};

use ptxrun_observe::read_text;
use serde::Serialize;

pub use self::suppressions::Suppressions;
use crate::finding::{Check, Distance, Event, Finding, Frame, Moment};
use crate::table::Table;
use crate::tool::Message;

/// Each digest that a buffer has had, with the names of the runs that left it.
type Results = Table<u64, Vec<String>>;

/// What tells findings apart: the check, and the source lines of each event.
type Lines = (Check, Vec<Vec<Frame>>);

/// The result of `ptxrun check`. It serialises as the JSON report.
#[derive(Serialize)]
pub struct Report {
    version: u32,
    /// The number of launches that were checked.
    pub launches: u64,
    /// The number of calls of cuBLAS and its like that were checked.
    pub library_calls: u64,
    pub findings: Vec<Finding>,
    /// The number of further findings that a suppression has matched.
    suppressed: usize,
    /// The reasons for which the run is not checked in full.
    pub unchecked: Vec<String>,
    /// The most shadow memory that any process has needed.
    shadow_bytes: usize,
    /// The names of the kernels that have begun and not ended, by process and launch.
    #[serde(skip)]
    under_way: BTreeMap<(usize, u32), String>,
    #[serde(skip)]
    suppressions: Suppressions,
    /// The index of each finding, and the distance of the race that it shows.
    #[serde(skip)]
    indices: HashMap<Lines, (usize, Distance)>,
    /// The findings that are suppressed.
    #[serde(skip)]
    hidden: HashSet<Lines>,
    /// For each process, the index of each finding that it has sent, or `None` if suppressed.
    #[serde(skip)]
    numbers: HashMap<usize, Vec<Option<usize>>>,
    /// The results of each buffer, by its name.
    #[serde(skip)]
    outputs: Table<String, Results>,
}

impl Report {
    pub fn new(suppressions: Suppressions) -> Self {
        let (findings, unchecked, under_way, indices, numbers, outputs) = Default::default();
        Self {
            version: 1,
            launches: 0,
            library_calls: 0,
            findings,
            suppressed: 0,
            unchecked,
            shadow_bytes: 0,
            under_way,
            suppressions,
            indices,
            hidden: HashSet::new(),
            numbers,
            outputs,
        }
    }

    /// Ends one run of the program. The next numbers its processes anew.
    pub fn end_run(&mut self) {
        self.numbers.clear();
        for kernel in std::mem::take(&mut self.under_way).into_values() {
            self.note_unchecked(format!("a process ended while kernel {kernel} ran"));
        }
    }

    fn note_unchecked(&mut self, reason: String) {
        if !self.unchecked.contains(&reason) {
            self.unchecked.push(reason);
        }
    }

    /// Takes in a message from a process. `schedule` names the run that it belongs to.
    pub fn add(&mut self, process: usize, schedule: &str, message: Message) {
        match message {
            Message::Found(finding, distance) => {
                let index = self.fold(*finding, distance);
                self.numbers.entry(process).or_default().push(index);
            }
            Message::Repeats(repeats) => {
                for (number, count) in repeats {
                    self.numbers[&process][number]
                        .into_iter()
                        .for_each(|index| self.findings[index].count += count);
                }
            }
            Message::Progress { launch, kernel, .. } => {
                drop(self.under_way.insert((process, launch), kernel))
            }
            Message::Routine => self.library_calls += 1,
            Message::Checked { launch, shadow_bytes, digests } => {
                self.under_way.remove(&(process, launch));
                self.shadow_bytes = self.shadow_bytes.max(shadow_bytes);
                self.launches += 1;
                for (name, digest) in digests {
                    self.outputs.at(name).at(digest).push(schedule.into());
                }
            }
            Message::Unchecked { launch, reason } => {
                self.under_way.remove(&(process, launch));
                self.note_unchecked(reason);
            }
        }
    }

    /// Completes the report with the outputs that differ between schedules, the text of source
    /// lines, and the command that `debug` gives for each moment.
    pub fn finish(&mut self, debug: impl Fn(Moment) -> String) {
        for (name, results) in std::mem::take(&mut self.outputs).into_entries() {
            let groups: Vec<_> = results.into_entries().map(|(_, runs)| runs.join(", ")).collect();
            if groups.len() == 1 {
                continue;
            }
            let message = format!(
                "{name} has {} results, one with each of: {}",
                groups.len(),
                groups.join("; ")
            );
            let finding = Finding::new(Check::Schedule, message, Vec::new());
            match self.suppressions.matches(&finding) {
                true => self.suppressed += 1,
                false => self.findings.push(finding),
            }
        }
        self.drop_symptoms();
        let mut files = HashMap::new();
        for finding in &mut self.findings {
            finding.debug = finding.moment.map(&debug);
            let of_memory = finding
                .memory
                .iter_mut()
                .flat_map(|it| it.allocated.iter_mut().chain(&mut it.freed));
            for frame in finding.events.iter_mut().flat_map(|it| &mut it.stack).chain(of_memory) {
                if let Frame { file: Some(file), line: Some(line), text: text @ None, .. } = frame {
                    let source = files
                        .entry(file.clone())
                        .or_insert_with(|| read_text(&file).unwrap_or_default());
                    *text = source
                        .lines()
                        .nth((*line as usize).wrapping_sub(1))
                        .map(|it| it.trim().into());
                }
            }
        }
    }

    /// Drops each uninitialised value whose read races with a write, since that is the same bug.
    fn drop_symptoms(&mut self) {
        let races = self.indices.keys().chain(&self.hidden);
        let races = races.filter(|(check, _)| matches!(check, Check::Race | Check::AsyncCopy));
        let racing: HashSet<_> = races.flat_map(|(_, stacks)| stacks).collect();
        self.findings.retain(|finding| {
            let read = finding.events.last().filter(|_| finding.check == Check::Uninitialised);
            !read.is_some_and(|read| racing.contains(&own_lines(read)))
        });
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report is plain data") + "\n"
    }

    /// Adds a finding, or merges it with one at the same lines of the user's source, since unrolling
    /// and inlining make many instructions of one bug. Of several races, the one between the most
    /// distant threads is shown. Returns the finding's index, unless it is suppressed.
    fn fold(&mut self, finding: Finding, distance: Distance) -> Option<usize> {
        if self.suppressions.matches(&finding) {
            self.suppressed += usize::from(self.hidden.insert(lines_of(&finding)));
            return None;
        }
        let next = self.findings.len();
        let (index, shown) = self.indices.entry(lines_of(&finding)).or_insert((next, distance));
        match self.findings.get_mut(*index) {
            None => self.findings.push(finding),
            Some(known) if distance > *shown => {
                *known = Finding { count: known.count + finding.count, ..finding };
                *shown = distance;
            }
            Some(known) => known.count += finding.count,
        }
        Some(*index)
    }
}

fn own_lines(event: &Event) -> Vec<Frame> {
    let has_own = event.stack.iter().any(Frame::is_own);
    let frames = event.stack.iter().filter(|frame| !has_own || !frame.is_in_library());
    frames.map(|frame| Frame { ptx_line: None, ..frame.clone() }).collect()
}

fn lines_of(finding: &Finding) -> Lines {
    let mut stacks: Vec<_> = finding.events.iter().map(own_lines).collect();
    stacks.sort();
    (finding.check, stacks)
}
