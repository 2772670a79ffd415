//! Turns what a [`Builder`] holds into clean SSA: no variables, no dead or repeated code, and
//! nothing in a loop that could be outside it.

mod code_motion;
mod mem2reg;
mod nans;
mod rebuild;

use crate::ir::{Builder, Function};
use crate::pass_log::PassLog;

/// Each rebuild can fold branches, which makes phis trivial and gives the next one more to fold.
const MAX_REBUILDS: usize = 4;

pub fn optimise(builder: Builder, pass_log: PassLog) -> Function {
    optimise_after(builder, pass_log, |_| {})
}

/// Optimises a function whose PTX operations are not yet expanded. Only then can floats be told
/// from integers, so this is when NaNs are made canonical.
pub fn optimise_translation(builder: Builder, pass_log: PassLog) -> Function {
    optimise_after(builder, pass_log, nans::canonicalise)
}

/// Optimises a function, and calls `prepare` as soon as it is in SSA form.
fn optimise_after(builder: Builder, pass_log: PassLog, prepare: fn(&mut Function)) -> Function {
    let pass = pass_log.start("optimise");
    let mut function = builder.function;
    mem2reg::variables_to_phis(&mut function);
    rebuild::alias_trivial_phis(&mut function);
    prepare(&mut function);
    for round in 1.. {
        // The last round must leave no block unreachable.
        let may_fold = round < MAX_REBUILDS;
        let folded;
        (function, folded) = rebuild::rebuild(&function, may_fold, &pass);
        if !may_fold || !(rebuild::alias_trivial_phis(&mut function) || folded) {
            break;
        }
    }
    code_motion::schedule_nodes(&mut function);
    pass.end_with(&function);
    function
}
