//! `ptxrun debug` and `ptxrun dap`: the debugger's two front ends, over one [`Controller`].
//!
//! The debugger itself is the crate `ptxrun_debugger`, which runs inside the subject's processes.

mod console;
mod controller;
mod dap;
mod prompt;
mod tile;

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgMatches, Args};

use self::console::Console;
use self::controller::{Controller, Incoming};
pub use self::dap::serve_editor;
use super::subject::Subject;
use super::{Failure, Result, cannot};

#[derive(Args)]
pub struct Debug {
    /// Run this command first; also written -ex
    #[arg(long = "ex", value_name = "COMMAND")]
    commands: Vec<String>,
    /// Run the commands in this file first
    #[arg(short = 'x', long = "command", value_name = "FILE")]
    scripts: Vec<PathBuf>,
    /// End after those commands, with status 2 if one was refused
    #[arg(long)]
    batch: bool,
    #[command(flatten)]
    subject: Subject,
}

/// Rewrites `-ex` and `-batch`, as gdb spells them, to the `--ex` and `--batch` that clap needs.
pub fn with_gdb_flags(mut words: Vec<OsString>) -> Vec<OsString> {
    if words.get(1).is_some_and(|word| word == "debug") {
        for word in words.iter_mut().take_while(|word| *word != "--") {
            if let Some(flag) =
                word.to_str().filter(|it| matches!(it.split('=').next(), Some("-ex" | "-batch")))
            {
                *word = format!("-{flag}").into();
            }
        }
    }
    words
}

/// Returns the commands of `-ex` and `-x` in the order of the command line. Each follows the prefix
/// for its errors, which is `FILE:LINE: ` or empty.
fn opening_commands(arguments: &Debug, matches: &ArgMatches) -> Result<Vec<(String, String)>> {
    let positions =
        |id| matches.subcommand().and_then(|(_, own)| own.indices_of(id)).into_iter().flatten();
    let mut all: Vec<_> = positions("commands")
        .zip(&arguments.commands)
        .map(|(position, it)| (position, String::new(), it.clone()))
        .collect();
    for (position, path) in positions("scripts").zip(&arguments.scripts) {
        let text =
            ptxrun_observe::read_text(path).map_err(cannot(format!("read {}", path.display())))?;
        let lines = (1..).zip(text.lines());
        all.extend(lines.map(|(number, line)| {
            (position, format!("{}:{number}: ", path.display()), line.into())
        }));
    }
    all.sort_by_key(|&(position, ..)| position);
    Ok(all.into_iter().map(|(_, origin, command)| (origin, command)).collect())
}

pub fn run(arguments: Debug, matches: &ArgMatches) -> Result<()> {
    let commands = opening_commands(&arguments, matches)?;
    let mut controller = Controller::new();
    let sender = controller.sender();
    if let Some(kernel) = arguments.subject.kernel_filter() {
        return Err(Failure::Input(format!(
            "--kernel is for a PTX file: with a program, use -ex 'break {kernel}'"
        )));
    }
    controller.set_subject(arguments.subject, None)?;
    let console = RefCell::new(Console::new(controller)?);
    let prompt = (!arguments.batch).then(|| prompt::open(&console)).transpose()?;
    // This must follow `prompt::open`, which sets a handler of its own.
    ctrlc::set_handler(move || drop(sender.send(Incoming::Interrupt)))
        .map_err(cannot("handle Ctrl-C"))?;
    let goes_on =
        commands.iter().all(|(origin, command)| console.borrow_mut().execute_line(origin, command));
    if goes_on && let Some(prompt) = prompt {
        prompt::read_commands(prompt, &console)?;
    }
    Failure::unless_zero(console.borrow().status(arguments.batch))
}
