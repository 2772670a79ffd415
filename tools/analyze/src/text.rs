//! Writes the report as text for people to read.

use std::fmt::{self, Display};
use std::io::{Result, Write};

use ptxrun_analysis::{BlockId, Edge};

use crate::model::{
    Block, Execution, Function, Instruction, Kernel, Lines, Position, Region, Report, ShapeOrigin,
    SourceLines, Uses,
};

/// The deepest level that is indented. Deeper regions show their depth as a number, or the text
/// would grow with the square of the depth.
const MAX_INDENTATION: usize = 24;

/// Writes each kernel's memory use, regions, branches, accesses and phases.
pub fn write_text(report: &Report, output: &mut dyn Write) -> Result<()> {
    for (index, kernel) in report.kernels.iter().enumerate() {
        if index > 0 {
            writeln!(output, "\n")?;
        }
        write_kernel(kernel, output)?;
    }
    Ok(())
}

fn write_kernel(kernel: &Kernel, output: &mut dyn Write) -> Result<()> {
    writeln!(
        output,
        "Kernel {} at {}:{}",
        kernel.plain_name, kernel.module, kernel.functions[0].line
    )?;
    if kernel.name != kernel.plain_name {
        writeln!(output, "  name: {}", kernel.name)?;
    }
    let origin = match kernel.block.from {
        ShapeOrigin::Option => "from --block",
        ShapeOrigin::Comment => "from the `// ptxrun:` comment",
        ShapeOrigin::Reqntid => "from .reqntid",
        ShapeOrigin::Maxntid => "from .maxntid",
        ShapeOrigin::Default => "by default; --block gives another",
    };
    let [x, y, z] = kernel.block.shape;
    writeln!(output, "  block: ({x},{y},{z}), {origin}")?;
    write_uses(&kernel.uses, output)?;
    for (function, divergence) in kernel.functions.iter().zip(kernel.divergence()) {
        writeln!(output, "\nRegions of {}", function.plain_name)?;
        write_tree(function, &divergence, output)?;
    }
    if let Some(reason) = &kernel.missing {
        writeln!(output, "\nBranches, accesses and phases are missing: {reason}")?;
    }
    kernel.execution.as_ref().map_or(Ok(()), |execution| write_execution(kernel, execution, output))
}

fn write_uses(uses: &Uses, output: &mut dyn Write) -> Result<()> {
    if let (Some(shared), Some(local)) = (uses.static_shared_bytes, uses.local_bytes) {
        let dynamic = if uses.dynamic_shared { ", and dynamic" } else { "" };
        writeln!(
            output,
            "  shared memory: {shared} bytes{dynamic}\n  local memory: {local} bytes for each thread"
        )?;
    }
    for variable in &uses.variables {
        let size =
            if variable.external { "extern".into() } else { format!("{} bytes", variable.bytes) };
        writeln!(output, "  uses .{} {} ({size})", variable.space, variable.plain_name)?;
    }
    for callee in &uses.callees {
        writeln!(
            output,
            "  calls {}{}",
            callee.plain_name,
            if callee.function.is_some() { "" } else { " (no body)" }
        )?;
    }
    Ok(())
}

fn write_tree(
    function: &Function,
    divergence: &[Option<bool>],
    output: &mut dyn Write,
) -> Result<()> {
    let extents = extents(function);
    let mut depths = vec![0; function.regions.len()];
    for region in &function.regions {
        let depth = region.parent.map_or(1, |parent| depths[parent] + 1);
        depths[region.id] = depth;
        let mut head = "  ".repeat(depth.min(MAX_INDENTATION));
        if depth > MAX_INDENTATION {
            head += &format!("[{depth}] ");
        }
        let notes = if region.is_leaf() {
            let block = &function.blocks[region.entry];
            head += &block.to_string();
            block_notes(block, divergence[block.id])
        } else {
            head += region.kind;
            region_notes(region)
        };
        let (lines, source) = extents[region.id];
        let source =
            source.map(|(file, lines)| format!("{:19} ", format!("{}:{lines}", file_name(file))));
        let line = format!(
            "{head:33} {:15} {}{notes}",
            format!("ptx:{lines}"),
            source.unwrap_or_default()
        );
        writeln!(output, "{}", line.trim_end())?;
    }
    for block in function.blocks.iter().filter(|block| block.region.is_none()) {
        writeln!(
            output,
            "  {:31} {:15} unreachable",
            block.to_string(),
            format!("ptx:{}", block.lines)
        )?;
    }
    Ok(())
}

/// Returns the lines of the PTX, and the file and lines of the source, that each region spans.
fn extents(function: &Function) -> Vec<(Lines, Option<(&str, Lines)>)> {
    let of_entry = |region: &Region| {
        let block = &function.blocks[region.entry];
        (block.lines, block.source.as_ref().map(|source| (&*source.file, source.lines)))
    };
    let mut extents: Vec<_> = function.regions.iter().map(of_entry).collect();
    // In reverse preorder, a region is complete before it extends its parent.
    for region in function.regions.iter().rev() {
        let Some(parent) = region.parent else { continue };
        let (lines, source) = extents[region.id];
        let (outer_lines, outer_source) = extents[parent];
        let source = match (outer_source, source) {
            (Some((file, outer)), Some((same, inner))) if file == same => {
                Some((file, outer.with(inner)))
            }
            _ => outer_source.or(source),
        };
        extents[parent] = (outer_lines.with(lines), source);
    }
    extents
}

fn block_notes(block: &Block, diverges: Option<bool>) -> String {
    let how = diverges.map_or("", |diverges| if diverges { ", divergent" } else { ", uniform" });
    if block.successors.is_empty() {
        "ends".into()
    } else {
        format!("to {}{how}", blocks(&block.successors))
    }
}

fn region_notes(region: &Region) -> String {
    let mut notes = Vec::new();
    let mut note = |title: &str, edges: &[Edge]| {
        let edges: String = edges.iter().map(|(from, to)| format!(" B{from}>B{to}")).collect();
        notes.extend((!edges.is_empty()).then(|| format!("{title}{edges}")));
    };
    note("side entries", &region.side_entries);
    match &region.repeats {
        Some(repeats) => {
            note("back edges", &repeats.back_edges);
            note("exits", &repeats.exits);
            let plural = if repeats.headers.len() > 1 { "s" } else { "" };
            notes.insert(0, format!("header{plural} {}", blocks(&repeats.headers)));
        }
        None => note("side exits", &region.side_exits),
    }
    notes.join("; ")
}

fn blocks(ids: &[BlockId]) -> String {
    ids.iter().map(|id| format!("B{id}")).collect::<Vec<_>>().join(" ")
}

fn write_execution(kernel: &Kernel, execution: &Execution, output: &mut dyn Write) -> Result<()> {
    let heading =
        |title: &str, is_empty: bool| format!("\n{title}{}", if is_empty { ": none" } else { "" });
    let because = |output: &mut dyn Write, cause: &Option<Instruction>| {
        cause.as_ref().map_or(Ok(()), |cause| writeln!(output, "{:16}because of {cause}", ""))
    };
    writeln!(output, "{}", heading("Branches", execution.branches.is_empty()))?;
    for branch in &execution.branches {
        writeln!(
            output,
            "  {:13} {}",
            if branch.divergent { "divergent" } else { "uniform" },
            branch.at
        )?;
        because(output, &branch.cause)?;
        match branch
            .meets_at
            .map(|block| &kernel.functions[branch.at.position.function].blocks[block])
        {
            Some(block) => {
                writeln!(output, "{:16}lanes meet again at {block}, ptx:{}", "", block.lines.first)?
            }
            None if branch.divergent => {
                writeln!(output, "{:16}lanes do not meet again in this function", "")?
            }
            None => {}
        }
    }

    // Uniform loads of parameters are in every kernel, and would only hide the others.
    let accesses: Vec<_> = execution
        .accesses
        .iter()
        .filter(|it| it.space != "param" || it.pattern != "uniform")
        .collect();
    writeln!(output, "{}", heading("Memory accesses", accesses.is_empty()))?;
    for access in accesses {
        let stride = access.stride.map(|stride| format!(" {stride}")).unwrap_or_default();
        writeln!(output, "  {:13} {}", format!("{}{stride}", access.pattern), access.at)?;
        because(output, &access.cause)?;
    }

    let Execution { backend, tier, lanes, .. } = execution;
    let width = if *lanes == 1 { "scalar code".into() } else { format!("{lanes} lanes") };
    writeln!(output, "\nPhases ({backend}, {tier} tier, {width})")?;
    for phase in &execution.phases {
        match &phase.after {
            Some(after) => writeln!(output, "  after {after}")?,
            None => writeln!(
                output,
                "  from the start of {}",
                kernel.functions[phase.function].plain_name
            )?,
        }
        phase.code.lines().try_for_each(|line| writeln!(output, "    {line}"))?;
    }

    writeln!(output, "{}", heading("Values across barriers", execution.crossings.is_empty()))?;
    for group in execution.crossings.chunk_by(|a, b| a.barrier.to_string() == b.barrier.to_string())
    {
        writeln!(output, "  {}", group[0].barrier)?;
        for crossing in group {
            let value = crossing
                .value
                .as_ref()
                .map_or("a value of the JIT's own".into(), Instruction::to_string);
            writeln!(output, "    {:11} {value}", crossing.kept)?;
        }
    }
    Ok(())
}

/// Returns the last component of a path. Only the JSON has the whole path.
fn file_name(path: &str) -> impl Display {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

impl Display for Lines {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.first == self.last {
            write!(f, "{}", self.first)
        } else {
            write!(f, "{}-{}", self.first, self.last)
        }
    }
}

impl Display for SourceLines {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", file_name(&self.file), self.lines)
    }
}

impl Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "B{}", self.id)?;
        self.label.as_ref().map_or(Ok(()), |label| write!(f, " {label}"))
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ptx:{}", self.line)?;
        for (depth, position) in self.source.iter().enumerate() {
            write!(
                f,
                "{} {}:{}",
                if depth > 0 { " inlined at" } else { "" },
                file_name(&position.file),
                position.line
            )?;
        }
        Ok(())
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}  ({}", self.text, self.position)?;
        self.calls.iter().try_for_each(|call| write!(f, ", called from {call}"))?;
        f.write_str(")")
    }
}
