//! The command's side: adds up the counts of all processes, and writes them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{self, Display, Formatter, Write};
use std::path::{Path, PathBuf};

use ptxrun_observe::ModuleListing;
use ptxrun_runtime::PtxModule;

use crate::probes::{Kind, Point, probes};
use crate::tool::Message;

/// The counts of one source file.
#[derive(Default)]
struct File {
    lines: BTreeMap<u32, u64>,
    /// The counts by line, number and whether the branch is taken.
    branches: BTreeMap<(u32, u32, bool), u64>,
    /// The first line and the count of each function, by its mangled name.
    functions: BTreeMap<String, (u32, u64)>,
}

#[derive(Default)]
pub struct Coverage {
    files: BTreeMap<String, File>,
    /// The points of each process, by their numbers.
    points: HashMap<usize, Vec<Point>>,
    /// The files whose code the caller has yet to pass to [`Self::add_module`].
    pub binaries: BTreeSet<PathBuf>,
}

impl File {
    fn count(&mut self, Point { line, kind, .. }: &Point) -> &mut u64 {
        match kind {
            Kind::Line => self.lines.entry(*line).or_default(),
            &Kind::Branch { number, is_taken } => {
                self.branches.entry((*line, number, is_taken)).or_default()
            }
            Kind::Function(name) => {
                let (first, count) = self.functions.entry(name.clone()).or_insert((*line, 0));
                *first = (*first).min(*line);
                count
            }
        }
    }

    /// Returns how many lines, branches and functions have run, each with how many there are.
    fn tallies(&self) -> [[usize; 2]; 3] {
        fn tally<'a>(counts: impl ExactSizeIterator<Item = &'a u64>) -> [usize; 2] {
            let all = counts.len();
            [counts.filter(|&&count| count > 0).count(), all]
        }
        [
            tally(self.lines.values()),
            tally(self.branches.values()),
            tally(self.functions.values().map(|it| &it.1)),
        ]
    }

    fn write_lcov(&self, text: &mut String) -> fmt::Result {
        let [lines, branches, functions] = self.tallies();
        self.functions
            .iter()
            .try_for_each(|(name, (line, _))| writeln!(text, "FN:{line},{name}"))?;
        self.functions
            .iter()
            .try_for_each(|(name, (_, count))| writeln!(text, "FNDA:{count},{name}"))?;
        writeln!(text, "FNF:{}\nFNH:{}", functions[1], functions[0])?;
        for (&(line, number, is_taken), count) in &self.branches {
            let was_reached = count + self.branches[&(line, number, !is_taken)] > 0;
            let count = if was_reached { count.to_string() } else { "-".into() };
            writeln!(text, "BRDA:{line},0,{},{count}", 2 * number + u32::from(is_taken))?;
        }
        writeln!(text, "BRF:{}\nBRH:{}", branches[1], branches[0])?;
        self.lines.iter().try_for_each(|(line, count)| writeln!(text, "DA:{line},{count}"))?;
        writeln!(text, "LF:{}\nLH:{}\nend_of_record", lines[1], lines[0])
    }
}

fn count<'a>(files: &'a mut BTreeMap<String, File>, point: &Point) -> &'a mut u64 {
    files.entry(point.file.clone()).or_default().count(point)
}

impl Coverage {
    /// Takes in a message from a process.
    pub fn add(&mut self, process: usize, message: Message) {
        match message {
            Message::Binary(path) => _ = self.binaries.insert(path),
            Message::Points(points) => {
                points.iter().for_each(|point| _ = count(&mut self.files, point));
                self.points.entry(process).or_default().extend(points);
            }
            Message::Counts(counts) => {
                for (number, threads) in counts {
                    *count(&mut self.files, &self.points[&process][number]) += threads;
                }
            }
        }
    }

    /// Adds the points of a module that may never have been loaded.
    pub fn add_module(&mut self, module: PtxModule) {
        if !module.parsed.files.is_empty() {
            probes(&ModuleListing::new(module))
                .iter()
                .for_each(|it| _ = count(&mut self.files, &it.point));
        }
    }

    /// Drops the files that do not exist, which lcov's tools would refuse, and returns their names.
    pub fn drop_missing_files(&mut self) -> Vec<String> {
        let is_missing =
            |name: &String, _: &mut File| name.contains('\n') || !Path::new(name).is_file();
        self.files.extract_if(.., is_missing).map(|(name, _)| name).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn to_lcov(&self) -> String {
        let mut text = String::new();
        for (name, file) in &self.files {
            text += &format!("TN:\nSF:{name}\n");
            file.write_lcov(&mut text).expect("a string takes any text");
        }
        text
    }
}

/// Prints a row for each file.
impl Display for Coverage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut row = |[lines, branches, functions]: [String; 3], name: &str| {
            writeln!(
                f,
                "{lines:>14}{branches:>14}{functions:>14}  {}",
                name.replace(char::is_control, " ")
            )
        };
        row(["lines", "branches", "functions"].map(String::from), "file")?;
        self.files.iter().try_for_each(|(name, file)| {
            row(file.tallies().map(|[run, all]| format!("{run} of {all}")), name)
        })
    }
}
