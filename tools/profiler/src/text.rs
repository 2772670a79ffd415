//! Prints the profile for a terminal.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

use ptxrun_observe::{base_name, line_range};

use crate::memory::SECTOR_BYTES;
use crate::model::{Counts, Kernel, Profile};
use ptxrun_observe::short_name;

/// The most rows of a table. A longer one shows only its costliest.
const MAX_ROWS: usize = 30;
/// The most characters of source text in a row.
const MAX_TEXT: usize = 70;
const COLUMNS: [&str; 8] = [
    "global bytes",
    "excess sectors",
    "FLOPs",
    "instructions",
    "lane use",
    "diverged",
    "idle lanes",
    "bank conflicts",
];

fn cells(counts: &Counts) -> [String; COLUMNS.len()] {
    let unless_none = |count: u64, text: String| if count == 0 { String::new() } else { text };
    [
        unless_none(counts.global_requests, (counts.sectors * SECTOR_BYTES).to_string()),
        unless_none(counts.global_requests, counts.excess_sectors.to_string()),
        unless_none(counts.flops, counts.flops.to_string()),
        counts.instructions.to_string(),
        unless_none(
            counts.instructions,
            format!(
                "{:.1}%",
                counts.active_lanes as f64 / 32.0 / counts.instructions as f64 * 100.0
            ),
        ),
        unless_none(
            counts.branches,
            format!("{} of {}", counts.divergent_branches, counts.branches),
        ),
        unless_none(counts.branches + counts.idle_lanes, counts.idle_lanes.to_string()),
        unless_none(counts.shared_requests, counts.bank_conflicts.to_string()),
    ]
}

struct Row {
    name: String,
    counts: Counts,
    text: String,
}

/// Prints a table, without the rows that never ran and the columns that are empty.
fn table(
    f: &mut Formatter,
    title: &str,
    mut rows: Vec<Row>,
    cost: impl Fn(&Counts) -> u64,
) -> fmt::Result {
    rows.retain(|row| row.counts.instructions != 0);
    let mut ranked: Vec<_> = (0..rows.len()).collect();
    ranked.sort_by_key(|&index| Reverse(cost(&rows[index].counts)));
    ranked.truncate(MAX_ROWS);
    ranked.sort_unstable();
    let shown: Vec<_> = ranked
        .iter()
        .map(|&index| (&*rows[index].name, cells(&rows[index].counts), &*rows[index].text))
        .collect();
    if shown.is_empty() {
        return Ok(());
    }
    let widths: [_; COLUMNS.len()] = std::array::from_fn(|column| {
        shown.iter().map(|(_, cells, _)| cells[column].len()).max().unwrap_or(0)
    });
    let name_width =
        shown.iter().map(|(name, ..)| name.chars().count()).fold(title.len(), usize::max);
    writeln!(f)?;
    for (name, cells, text) in [(title, COLUMNS.map(String::from), "")].into_iter().chain(shown) {
        let mut line = format!("  {name:name_width$}");
        for column in (0..COLUMNS.len()).filter(|&column| widths[column] != 0) {
            line += &format!(
                "  {:>width$}",
                cells[column],
                width = widths[column].max(COLUMNS[column].len())
            );
        }
        line.extend("  ".chars().chain(text.trim().chars().take(MAX_TEXT)));
        // Text that reaches a terminal must not steer it.
        writeln!(f, "{}", line.replace(char::is_control, " ").trim_end())?;
    }
    if rows.len() > MAX_ROWS {
        writeln!(f, "  and {} more, which --json and --html have", rows.len() - MAX_ROWS)
    } else {
        Ok(())
    }
}

/// Prints a kernel's tables of lines, divergent branches and regions.
fn details(f: &mut Formatter, kernel: &Kernel) -> fmt::Result {
    let place = |line: usize| {
        format!("{}:{}", base_name(&kernel.lines[line].file), kernel.lines[line].line)
    };
    let lines = kernel.lines.iter().enumerate();
    let lines = lines.map(|(index, it)| Row {
        name: place(index),
        counts: it.counts,
        text: it.text.clone().unwrap_or_default(),
    });
    table(f, "line", lines.collect(), |counts| counts.instructions)?;

    let mut branches: Vec<_> =
        kernel.instructions.iter().filter(|it| it.counts.divergent_branches != 0).collect();
    branches.sort_by_key(|it| Reverse(it.counts.idle_lanes));
    let branches = branches.into_iter().map(|it| Row {
        name: place(it.line),
        counts: it.counts,
        text: format!("ptx:{}  {}", it.ptx_line, it.text),
    });
    table(f, "divergent branch", branches.collect(), |counts| counts.idle_lanes)?;

    let mut regions = Vec::new();
    for function in &kernel.functions {
        let mut depths = Vec::new();
        for region in &function.regions {
            let depth = region.parent.map_or(0, |parent| depths[parent] + 1);
            depths.push(depth);
            let name = if depth == 0 {
                short_name(&function.plain_name).chars().take(MAX_TEXT).collect()
            } else {
                "  ".repeat(depth.min(12)) + &region.kind
            };
            if depth == 0 || region.kind != "block" {
                let text = line_range(&region.file, region.first_line, region.last_line);
                regions.push(Row { name, counts: region.counts, text });
            }
        }
    }
    table(f, "region", regions, |counts| counts.instructions)
}

impl Profile {
    fn write_figures(&self, f: &mut Formatter, kernel: &Kernel) -> fmt::Result {
        let other = self.counterpart(kernel);
        if let Some(other) = other {
            writeln!(
                f,
                "compared with {}",
                short_name(&other.plain_name).replace(char::is_control, " ")
            )?;
        }
        writeln!(f)?;
        let mut row = |name: &str, [value, baseline, ratio]: [&str; 3]| {
            writeln!(f, "{}", format!("  {name:21}{value:>16}{baseline:>16}{ratio:>10}").trim_end())
        };
        row("for each launch", if other.is_some() { ["now", "before", "ratio"] } else { [""; 3] })?;
        self.figures(kernel).iter().try_for_each(|it| {
            let [baseline, ratio] =
                [&it.baseline, &it.ratio].map(|it| it.as_deref().unwrap_or_default());
            row(it.name, [&it.value, baseline, ratio])
        })
    }
}

impl Display for Profile {
    /// Compares each kernel's totals under all policies, and gives its details for the first.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(first_policy) = self.kernels.first().map(|kernel| kernel.reconvergence) else {
            return Ok(());
        };
        for (index, kernel) in
            self.kernels.iter().filter(|kernel| kernel.reconvergence == first_policy).enumerate()
        {
            let [grid, block] =
                [kernel.grid, kernel.block].map(|[x, y, z]| format!("({x},{y},{z})"));
            let launches = if kernel.launches == 1 {
                "1 launch".into()
            } else {
                format!("{} launches, the first", kernel.launches)
            };
            writeln!(
                f,
                "{}kernel {}: {launches} with grid {grid} and block {block}",
                if index == 0 { "" } else { "\n" },
                short_name(&kernel.plain_name)
            )?;
            self.write_figures(f, kernel)?;
            let is_twin = |other: &&Kernel| {
                other.name == kernel.name
                    && other.reconvergence != first_policy
                    && other.instructions.len() == kernel.instructions.len()
            };
            let runs = [kernel].into_iter().chain(self.kernels.iter().filter(is_twin));
            let totals = runs.map(|run| Row {
                name: run.reconvergence.to_string(),
                counts: run.counts,
                text: String::new(),
            });
            table(f, "reconvergence", totals.collect(), |_| 0)?;
            details(f, kernel)?;
        }
        Ok(())
    }
}
