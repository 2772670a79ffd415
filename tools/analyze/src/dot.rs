//! The report as a Graphviz graph: regions are nested clusters, and divergent branches are red.

use std::collections::HashSet;
use std::io::{Result, Write};

use crate::model::{Function, Kernel, Region, Report};

const DIVERGENT: &str = r##"color="#d7191c", penwidth=2"##;

/// Writes the report as one graph, with a cluster for each function of each kernel.
pub fn write_dot(report: &Report, output: &mut dyn Write) -> Result<()> {
    writeln!(output, "digraph {} {{", quoted(&report.file))?;
    writeln!(output, r#"graph [fontname="Helvetica", fontsize=11, labeljust=l, ranksep=0.3];"#)?;
    writeln!(
        output,
        r#"node [fontname="Helvetica", fontsize=10, shape=box, style=filled, fillcolor=white];"#
    )?;
    for (index, kernel) in report.kernels.iter().enumerate() {
        write_kernel(kernel, index, output)?;
    }
    writeln!(output, "}}")
}

fn write_kernel(kernel: &Kernel, number: usize, output: &mut dyn Write) -> Result<()> {
    let [x, y, z] = kernel.block.shape;
    let mut title = format!("kernel {}, block ({x},{y},{z})", kernel.plain_name);
    title.extend(
        kernel.missing.as_ref().map(|reason| format!("\nbranches are not classed: {reason}")),
    );
    for (index, (function, divergence)) in
        kernel.functions.iter().zip(kernel.divergence()).enumerate()
    {
        let prefix = format!("k{number}_f{index}");
        if index > 0 {
            title = format!("function {}, reached from {}", function.plain_name, kernel.plain_name);
        }
        writeln!(output, "subgraph cluster_{prefix} {{\nlabel={};", quoted(&title))?;
        write_nodes(function, &prefix, &divergence, output)?;
        write_edges(function, &prefix, &divergence, output)?;
        writeln!(output, "}}")?;
    }
    Ok(())
}

fn write_nodes(
    function: &Function,
    prefix: &str,
    divergence: &[Option<bool>],
    output: &mut dyn Write,
) -> Result<()> {
    // The regions are in preorder, so a stack of the open clusters is enough to nest them.
    let mut open = Vec::new();
    for region in &function.regions {
        while open.pop_if(|cluster| Some(*cluster) != region.parent).is_some() {
            writeln!(output, "}}")?;
        }
        if region.is_leaf() {
            let block = &function.blocks[region.entry];
            let mut label = format!("{block}\nptx:{}", block.lines);
            label.extend(block.source.as_ref().map(|source| format!("  {source}")));
            let style = if divergence[block.id] == Some(true) {
                format!(", {DIVERGENT}")
            } else {
                String::new()
            };
            writeln!(output, "{prefix}_b{} [label={}{style}];", block.id, quoted(&label))?;
        } else {
            writeln!(output, "subgraph cluster_{prefix}_r{} {{", region.id)?;
            writeln!(
                output,
                r#"label="{}"; style="rounded,filled"; color=gray60; fillcolor="{}";"#,
                region.kind,
                fill(region)
            )?;
            open.push(region.id);
        }
    }
    open.iter().try_for_each(|_| writeln!(output, "}}"))
}

/// Returns a region's colour: orange if it is unstructured, grey for a sequence, blue for a loop,
/// and green otherwise.
fn fill(region: &Region) -> &'static str {
    match region.kind {
        "proper" | "improper" => "#fde9c9",
        "sequence" => "#fafafa",
        _ if region.repeats.is_some() => "#dbe9f6",
        _ => "#e6f2e2",
    }
}

fn write_edges(
    function: &Function,
    prefix: &str,
    divergence: &[Option<bool>],
    output: &mut dyn Write,
) -> Result<()> {
    let loops = function.regions.iter().filter_map(|region| region.repeats.as_ref());
    let back_edges: HashSet<_> = loops.flat_map(|repeats| &repeats.back_edges).collect();
    for &from in &function.leaves {
        for &to in &function.blocks[from].successors {
            let colour = (divergence[from] == Some(true)).then_some(DIVERGENT);
            let dashes =
                back_edges.contains(&(from, to)).then_some("style=dashed, constraint=false");
            let style: Vec<_> = colour.into_iter().chain(dashes).collect();
            writeln!(output, "{prefix}_b{from} -> {prefix}_b{to} [{}];", style.join(", "))?;
        }
    }
    Ok(())
}

/// Quotes text for a label, in which a backslash would start an escape and an ampersand an entity.
fn quoted(text: &str) -> String {
    let escaped =
        text.replace('\\', r"\\").replace('"', r#"\""#).replace('&', "&amp;").replace('\n', r"\n");
    format!("\"{}\"", escaped.replace(char::is_control, "\u{fffd}"))
}
