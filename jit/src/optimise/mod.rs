//! Turns what a [`Builder`] holds into clean SSA: no variables, no dead or repeated code, and nothing in
//! a loop that could be outside it.

mod nans;
mod place;
mod promote;
mod rebuild;

use crate::ir::{Builder, Function};
use crate::journal::Journal;

/// Each rebuild can fold branches, which makes phis trivial and gives the next one more to fold.
const MAX_REBUILDS: usize = 4;

pub fn optimise(builder: Builder, journal: Journal) -> Function {
    optimise_after(builder, journal, |_| {})
}

/// For a function whose PTX operations are not yet expanded, which is when floats can be told from integers.
pub fn optimise_translation(builder: Builder, journal: Journal) -> Function {
    optimise_after(builder, journal, nans::canonicalise)
}

/// `prepare` gets the function as soon as it is in SSA form.
fn optimise_after(builder: Builder, journal: Journal, prepare: fn(&mut Function)) -> Function {
    let pass = journal.start("optimise");
    let mut function = builder.function;
    promote::variables_to_phis(&mut function);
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
    place::place(&mut function);
    pass.end_with(&function);
    function
}
