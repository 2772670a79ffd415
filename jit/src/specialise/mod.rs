//! Specialises a kernel that has run for a while, by making constants of what its launches have in
//! common.
//!
//! Indices then have known ranges, which decide guards and prove accesses to be in bounds. Floats
//! are not folded, so the results are those of the general code, bit for bit.

mod interior;
mod known;
mod strips;
mod substitute;
mod unroll;

use std::ops::Range;

use ptxrun_analysis::hooks::Action;
use ptxrun_machine::launch::Dim3;
use serde::{Deserialize, Serialize};

pub use known::Known;
pub use strips::{Strips, is_too_narrow};
pub use unroll::unroll;

use crate::abi::KERNEL;
use crate::frontend::translate;
use crate::ir::Function;
use crate::pass_log::PassLog;
use crate::plan::{Buffers, Setting};

/// A box of blocks, as a range along each axis.
pub type Blocks = [Range<u32>; 3];

/// The blocks that a version of a kernel can run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Coverage {
    pub blocks: Blocks,
    pub strips: Option<Strips>,
}

impl Coverage {
    pub fn blocks_at_once(&self, first: Dim3, available: u32, lanes: u32) -> u32 {
        let is_inside =
            (0..3).all(|axis| self.blocks[usize::from(axis)].contains(&first.axis(axis)));
        match &self.strips {
            Some(strips) if is_inside => {
                strips.blocks_at_once(first.x, available.min(self.blocks[0].end - first.x), lanes)
            }
            _ => is_inside.into(),
        }
    }
}

/// Specialises a kernel as the front end has translated it, for what is known of its launches, and
/// merges its blocks. Also returns the blocks that the result can run.
pub fn specialise(
    kernel: Function,
    setting: Setting,
    buffers: &Buffers,
    pass_log: PassLog,
) -> (Function, Coverage) {
    let quiet = Setting { hooks: &Default::default(), ..setting };
    let quiet_log = quiet.pass_log(KERNEL, pass_log.locations);
    let blocks = setting.known.map_or([0; 3].map(|_| 0..u32::MAX), |known| {
        interior::choose(&kernel, known, setting.shape.x, quiet_log)
    });
    let substituted = |function: Function, pass_log| match setting.known {
        Some(known) => substitute::substitute(&function, known, &blocks, pass_log),
        None => function,
    };
    let mut function = substituted(kernel, pass_log);

    let pass = pass_log.start("merge-blocks");
    let row =
        || substituted(translate(Setting { one_row: true, ..quiet }, KERNEL).function, quiet_log);
    let strips = match strips::merge(&function, row, setting, buffers, &blocks[0]) {
        Ok((merged, strips)) => {
            pass.remark(Action::Created, None, || {
                "strips of threads that run across blocks".into()
            });
            function = pass.finish(merged);
            Some(strips)
        }
        Err(reason) => {
            pass.remark(Action::Declined, None, || format!("to merge blocks, because {reason}"));
            pass.end(&function);
            None
        }
    };
    (function, Coverage { blocks, strips })
}
