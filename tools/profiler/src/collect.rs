//! The command's side of the profiler: adds up the launches of all processes.

use std::collections::HashMap;

use ptxrun_observe::read_text;

use crate::Message;
use crate::model::{Kernel, Profile};

/// Sums the counts of each kernel. The same code in different processes counts as one kernel.
#[derive(Default)]
pub struct Collector {
    kernels: Vec<Kernel>,
    /// The index in `kernels`, by process and the number that the process gave the kernel.
    indices: HashMap<(usize, usize), usize>,
}

fn is_same_code(a: &Kernel, b: &Kernel) -> bool {
    (&a.name, a.reconvergence, &a.lines) == (&b.name, b.reconvergence, &b.lines)
        && a.instructions.iter().map(|it| &it.text).eq(b.instructions.iter().map(|it| &it.text))
}

impl Collector {
    /// Adds the counts of one launch.
    pub fn add(&mut self, process: usize, Message { number, kernel, counts }: Message) {
        if let Some(kernel) = kernel {
            let index =
                self.kernels.iter().position(|known| is_same_code(known, &kernel)).unwrap_or_else(
                    || {
                        self.kernels.push(*kernel);
                        self.kernels.len() - 1
                    },
                );
            self.indices.insert((process, number), index);
        }
        let kernel = &mut self.kernels[self.indices[&(process, number)]];
        kernel.launches += 1;
        counts
            .into_iter()
            .for_each(|(row, counts)| kernel.instructions[row as usize].counts += counts);
    }

    /// Sums the instructions' counts into lines, regions and kernels, and adds the text of the
    /// source files that can be read.
    pub fn finish(mut self) -> Profile {
        let mut files = HashMap::new();
        for kernel in &mut self.kernels {
            for instruction in &kernel.instructions {
                kernel.counts += instruction.counts;
                kernel.lines[instruction.line].counts += instruction.counts;
                let regions = &mut kernel.functions[instruction.function].regions;
                let mut next = instruction.region;
                while let Some(index) = next {
                    regions[index].counts += instruction.counts;
                    next = regions[index].parent;
                }
            }
            for line in kernel.lines.iter_mut().filter(|line| line.text.is_none()) {
                let file =
                    files.entry(line.file.clone()).or_insert_with(|| source_lines(&line.file));
                line.text = file.get((line.line as usize).wrapping_sub(1)).cloned();
            }
        }
        Profile { version: 1, kernels: self.kernels, baseline: Vec::new() }
    }
}

/// Returns the lines of a file, or none if it cannot be read.
pub fn source_lines(path: &str) -> Vec<String> {
    read_text(path).unwrap_or_default().lines().map(String::from).collect()
}
