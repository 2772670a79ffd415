//! The figures that a profile leads with, for the terminal and for the page.

use ptxrun_machine::WARP_SIZE;
use serde::Serialize;

use crate::memory::SECTOR_BYTES;
use crate::model::{Kernel, Profile};

/// One figure of a kernel, beside that of the run which it is compared with.
#[derive(Serialize)]
pub struct Figure {
    pub name: &'static str,
    pub value: String,
    pub baseline: Option<String>,
    /// The value over the baseline's, if that is not 0.
    pub ratio: Option<String>,
}

/// Returns each figure's name, its value and the decimals to show.
fn measure(kernel: &Kernel) -> [(&'static str, f64, usize); 10] {
    let per_launch = |count: u64| count as f64 / kernel.launches.max(1) as f64;
    let counts = &kernel.counts;
    let bytes = counts.sectors * SECTOR_BYTES;
    let lanes = counts.instructions * WARP_SIZE as u64;
    [
        ("bytes moved", per_launch(bytes + counts.shared_bytes), 0),
        ("global bytes", per_launch(bytes), 0),
        ("excess sectors", per_launch(counts.excess_sectors), 0),
        ("FLOPs", per_launch(counts.flops), 0),
        ("FLOPs per global byte", counts.flops as f64 / bytes.max(1) as f64, 2),
        ("occupancy, %", 100.0 * kernel.occupancy, 0),
        ("shared bytes", per_launch(counts.shared_bytes), 0),
        ("bank conflicts", per_launch(counts.bank_conflicts), 0),
        ("instructions", per_launch(counts.instructions), 0),
        ("lane use, %", 100.0 * counts.active_lanes as f64 / lanes.max(1) as f64, 1),
    ]
}

impl Profile {
    /// Returns the baseline's kernel to set against this one: its namesake, or else the one in the
    /// same place among those that have none.
    pub(crate) fn counterpart(&self, kernel: &Kernel) -> Option<&Kernel> {
        fn namesake<'a>(all: &'a [Kernel], kernel: &Kernel) -> Option<&'a Kernel> {
            all.iter().find(|it| {
                (&it.plain_name, it.reconvergence) == (&kernel.plain_name, kernel.reconvergence)
            })
        }
        namesake(&self.baseline, kernel).or_else(|| {
            let ours = self.kernels.iter().filter(|it| namesake(&self.baseline, it).is_none());
            let theirs = self.baseline.iter().filter(|it| namesake(&self.kernels, it).is_none());
            Some(ours.zip(theirs).find(|(own, _)| std::ptr::eq(*own, kernel))?.1)
        })
    }

    /// Returns the figures of a kernel's mean launch.
    pub(crate) fn figures(&self, kernel: &Kernel) -> Vec<Figure> {
        let baseline = self.counterpart(kernel).map(measure);
        let figures =
            measure(kernel).into_iter().enumerate().map(|(index, (name, value, decimals))| {
                let before = baseline.map(|all| all[index].1);
                Figure {
                    name,
                    value: format!("{value:.decimals$}"),
                    baseline: before.map(|it| format!("{it:.decimals$}")),
                    ratio: before.filter(|&it| it != 0.0).map(|it| format!("{:.3}", value / it)),
                }
            });
        figures.collect()
    }
}
