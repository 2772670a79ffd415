//! Reads commands from the user, with history and completion.

use std::cell::RefCell;
use std::io::IsTerminal;

use ptxrun_debugger::command::keywords;
use ptxrun_debugger::protocol::{Query, Reply};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor, Helper, highlight, hint, validate};

use super::console::Console;
use crate::command::{Result, cannot};

/// Completes keywords, and the names that the stopped process knows.
pub struct Completion<'a>(&'a RefCell<Console>);

impl Completer for Completion<'_> {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let is_first = !line[..cursor].trim_start().contains(' ') || line.starts_with("help");
        let is_in_word =
            |it: char| it.is_alphanumeric() || "_%$.:".contains(it) || it == '-' && is_first;
        let start = line[..cursor].trim_end_matches(is_in_word).len();
        let before = &line[..start];
        let word = &line[start..cursor];
        let mut names = match keywords(before) {
            Some(all) => all.into_iter().map(|keyword| format!("{keyword} ")).collect(),
            None => match self.0.borrow_mut().controller.ask(Query::Complete(word.into())) {
                Ok(Reply::Names(names)) => names,
                _ => Vec::new(),
            },
        };
        names.extend(before.trim_start().starts_with('b').then(|| "divergence".into()));
        names.retain(|name| name.starts_with(word));
        names.sort();
        names.dedup();
        Ok((start, names))
    }
}

impl hint::Hinter for Completion<'_> {
    type Hint = String;
}

impl highlight::Highlighter for Completion<'_> {}
impl validate::Validator for Completion<'_> {}
impl Helper for Completion<'_> {}

pub type Prompt<'a> = Editor<Completion<'a>, FileHistory>;

/// Opens the line editor. It takes over the signal of Ctrl-C, so any other handler must be set
/// afterwards.
pub fn open(console: &RefCell<Console>) -> Result<Prompt<'_>> {
    let config =
        Config::builder().auto_add_history(true).completion_type(CompletionType::List).build();
    let mut editor = Editor::with_config(config).map_err(cannot("use the terminal"))?;
    editor.set_helper(Some(Completion(console)));
    Ok(editor)
}

/// Reads and executes commands until `quit` or the end of the input.
pub fn read_commands(mut editor: Prompt, console: &RefCell<Console>) -> Result<()> {
    let is_terminal = std::io::stdin().is_terminal();
    let folder = dirs::state_dir().filter(|_| is_terminal).map(|folder| folder.join("ptxrun"));
    let history = folder
        .filter(|folder| std::fs::create_dir_all(folder).is_ok())
        .map(|folder| folder.join("history"));
    // The history file may not exist yet, and a session works without one.
    let _ = history.as_ref().map(|path| editor.load_history(path));
    loop {
        match editor.readline("(ptxrun) ") {
            Ok(line) if is_terminal && line.trim().is_empty() => console.borrow_mut().repeat(),
            Ok(line) => {
                let _ = history.as_ref().map(|path| editor.append_history(path));
                if !console.borrow_mut().execute_line("", &line) {
                    return Ok(());
                }
            }
            Err(ReadlineError::Interrupted) => {}
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(cannot("read a command")(error)),
        }
    }
}
