//! Specialises a kernel that has run for a while, by making constants of what its launches have in
//! common.
//!
//! Indices then have known ranges, which decide guards and prove accesses to be in bounds. Floats
//! are not folded, so the results are those of the general code, bit for bit.

mod known;
mod strips;
mod substitute;
mod unroll;

use ptxrun_analysis::hooks::Action;

pub use known::Known;
pub use strips::{Strips, is_too_narrow};
pub use unroll::unroll;

use crate::abi::KERNEL;
use crate::frontend::translate;
use crate::ir::Function;
use crate::pass_log::PassLog;
use crate::plan::{Buffers, Setting};

/// How many nodes a pass may copy. General code has less room, since a first launch waits for it.
pub struct Budget {
    pub general: usize,
    pub specialised: usize,
}

impl Budget {
    pub fn nodes(&self, known: Option<&Known>) -> usize {
        if known.is_some() { self.specialised } else { self.general }
    }
}

/// Specialises a kernel as the front end has translated it, for what is known of its launches, and
/// merges its blocks into strips if it can.
pub fn specialise(
    kernel: Function,
    setting: Setting,
    buffers: &Buffers,
    pass_log: PassLog,
) -> (Function, Option<Strips>) {
    let quiet = Setting { hooks: &Default::default(), ..setting };
    let quiet_log = quiet.pass_log(KERNEL, pass_log.locations);
    let substituted = |function: Function, pass_log| match setting.known {
        Some(known) => substitute::substitute(&function, known, pass_log),
        None => function,
    };
    let mut function = substituted(kernel, pass_log);

    let pass = pass_log.start("merge-blocks");
    let row =
        || substituted(translate(Setting { one_row: true, ..quiet }, KERNEL).function, quiet_log);
    let strips = match strips::merge(&function, row, setting, buffers) {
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
    (function, strips)
}
