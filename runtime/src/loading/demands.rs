//! Chooses the device for `--device auto`, from the targets of a program's PTX.

use std::collections::BTreeMap;

use super::image::{Contents, Image, unpack};
use crate::architecture::Target;
use crate::{Architecture, fatbin};

/// What a program's modules ask of the device. The key lists the targets that a module has PTX for,
/// and the value counts such modules. Those that run on every device, or have no PTX, ask nothing.
#[derive(Default)]
pub struct Demands(BTreeMap<Vec<Target>, usize>);

impl Demands {
    /// Adds the demands of an image. A damaged one asks nothing, and is reported when it is loaded.
    pub fn add(&mut self, image: &Image) {
        match &image.contents {
            Contents::Ptx(ptx) => {
                ptx.targets().for_each(|target| self.add_module(vec![target], || true))
            }
            Contents::Fatbins(containers) => {
                for container in containers {
                    let targets = fatbin::targets(container).unwrap_or_default();
                    let has_ptx =
                        || unpack(container, Architecture::BASELINE).is_ok_and(|it| !it.is_empty());
                    self.add_module(targets, has_ptx);
                }
            }
        }
    }

    /// Counts one module. A fatbin's headers do not tell whether a cubin carries PTX, or whether it
    /// is NVIDIA's device runtime, which never runs. `has_ptx` unpacks it to see, so it is asked
    /// only until one with these targets has.
    fn add_module(&mut self, targets: Vec<Target>, has_ptx: impl FnOnce() -> bool) {
        let asks_nothing =
            targets.is_empty() || targets.iter().any(|&it| Architecture::BASELINE.runs(it));
        if !asks_nothing && (self.0.contains_key(&targets) || has_ptx()) {
            *self.0.entry(targets).or_default() += 1;
        }
    }

    /// Returns the oldest device that runs all the modules or, if none does, the most of them.
    pub fn device(&self) -> Architecture {
        let refused_by = |device: &&Architecture| -> usize {
            let refused =
                self.0.iter().filter(|(targets, _)| !targets.iter().any(|&it| device.runs(it)));
            refused.map(|(_, count)| count).sum()
        };
        Architecture::AUTOMATIC
            .iter()
            .min_by_key(refused_by)
            .copied()
            .unwrap_or(Architecture::BASELINE)
    }
}
