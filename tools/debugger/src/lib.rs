//! `ptxrun debug`: the time-travel debugger.
//!
//! [`Debugger`] runs inside the process that launches kernels. The command's front ends parse what
//! the user types with [`command`], and drive it by the messages of [`protocol`].
//!
//! | Module | Job |
//! |---|---|
//! | `time` | Moves a launch to any time, by checkpoints and replay |
//! | `expression`, `names` | Evaluates C expressions in one thread |
//! | `breakpoints`, `watch` | Resolves where to stop and what to watch |
//! | `search` | Finds the next or the previous moment that meets a goal |
//! | `motion` | Turns `step`, `continue` and their reverses into searches |
//! | `view` | Answers queries about a stopped launch |
//!
//! `session` holds the state of one launch, and serves the front end.
//!
//! Internal to ptxrun: this API changes without notice.

mod breakpoints;
pub mod command;
mod expression;
mod motion;
mod names;
pub mod protocol;
mod search;
mod session;
mod time;
mod tool;
mod view;
mod watch;

pub use tool::Debugger;

/// The result of a user's request. The error is a whole message, which is only ever shown.
pub type Answer<T> = Result<T, String>;

/// Returns a hint that names the candidate most like a mistyped word, or nothing if none is near.
fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(word, candidate), candidate));
    let nearest = scored
        .filter(|&(distance, _)| distance <= word.len().div_ceil(3).min(word.len() / 2))
        .min();
    nearest.map_or(String::new(), |(_, candidate)| format!(" Did you mean `{candidate}`?"))
}
