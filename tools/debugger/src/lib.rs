//! The time-travel debugger.
//!
//! [`Debugger`] runs inside the process that launches kernels. The command's front ends parse what the user
//! types with [`command`], and drive it by the messages of [`protocol`].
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

/// The error is a whole message for the user.
pub type Answer<T> = Result<T, String>;

/// Offers the candidate that is most like a mistyped word, if any is near.
fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(word, candidate), candidate));
    let nearest = scored
        .filter(|&(distance, _)| distance <= word.len().div_ceil(3).min(word.len() / 2))
        .min();
    nearest.map_or(String::new(), |(_, candidate)| format!(" Did you mean `{candidate}`?"))
}
