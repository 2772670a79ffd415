//! The debugger's command-line front end: executes typed commands, and prints their results.

use ptxrun_debugger::Answer;
use ptxrun_debugger::command::Command;
use ptxrun_debugger::protocol::{Expression, Motion, Query, Reason, Reply, Trigger};

use super::controller::{BreakpointEntry, Controller, SessionEvent};
use super::tile;
use crate::command::output;
use crate::command::process::exit_code;
use crate::command::{Failure, Result, print, print_error};
use ptxrun_debugger::protocol::Format;

/// The state of a session at the prompt or in a script.
pub struct Console {
    pub controller: Controller,
    /// The command that an empty line at the prompt repeats.
    repeatable: Option<Command>,
    /// Whether a file's launch is waiting at its first instruction, where loading has left it.
    is_at_entry: bool,
    /// Whether any command has failed.
    has_failed: bool,
    /// The exit status of the last run. It is 1 after a fault, unless the subject then ends with
    /// another nonzero status.
    status: u8,
    /// The numbers of the breakpoints that their first stop deletes.
    temporaries: Vec<u32>,
    /// What is printed at each stop. Each keeps its number, which counts from 1.
    displays: Vec<Option<(Expression, Format)>>,
}

/// Prints to standard output. The session goes on if that fails.
fn show(text: &str) {
    let _ = print(|output| output.write_all(text.as_bytes()));
}

impl Console {
    /// Starts a session. A file is loaded at once, so that a mistake in it shows and its lines are
    /// known.
    pub fn new(controller: Controller) -> Result<Self> {
        let mut console = Self {
            controller,
            repeatable: None,
            is_at_entry: false,
            has_failed: false,
            status: 0,
            temporaries: Vec::new(),
            displays: Vec::new(),
        };
        match console.load_file() {
            Ok(()) => Ok(console),
            Err(_) if console.status != 0 => Err(Failure::Status(console.status)),
            Err(error) => Err(Failure::Input(error)),
        }
    }

    /// Returns the exit status of the session.
    pub fn status(&self, is_batch: bool) -> u8 {
        if is_batch && self.has_failed { 2 } else { self.status }
    }

    /// Parses and executes one line, and returns whether the session goes on. An error is printed
    /// after `origin`.
    pub fn execute_line(&mut self, origin: &str, line: &str) -> bool {
        match Command::parse(line) {
            Ok(None) => true,
            Ok(Some(command)) => self.execute(origin, command),
            Err(error) => {
                self.repeatable = None;
                self.report_error(origin, &error);
                true
            }
        }
    }

    /// Executes the last command again, if it can be repeated.
    pub fn repeat(&mut self) {
        if let Some(command) = self.repeatable.take() {
            self.execute("", command);
        }
    }

    fn execute(&mut self, origin: &str, command: Command) -> bool {
        self.repeatable = command.again();
        let outcome = match command {
            Command::Quit => return false,
            Command::Say(text) => Ok(text),
            Command::Break(trigger, condition) => self.add_breakpoint(trigger, condition),
            Command::BreakOnce(trigger, condition) => {
                self.add_breakpoint(trigger, condition).inspect(|_| {
                    self.temporaries
                        .extend(self.controller.entries.last().map(|it| it.breakpoint.number))
                })
            }
            Command::Display(expression, format) => {
                self.displays.push(Some((expression, format)));
                Ok(self.show_displays(self.displays.len() - 1))
            }
            Command::Undisplay(numbers) => self.undisplay(&numbers),
            Command::Save(file, expression, shape) => {
                self.save(&file, Query::Tile(expression, shape))
            }
            Command::Watch(expression) => self.add_watchpoint(expression),
            Command::Delete(numbers) => self.delete(&numbers),
            Command::Breakpoints => Ok(self.list_breakpoints()),
            Command::Run => self.run(),
            Command::Start => self.controller.start(true).and_then(|()| self.wait_for_new_run()),
            Command::Move(Motion::Continue, 1) if self.is_at_entry => self.run(),
            Command::Move(motion, count) => self.resume(motion, count),
            Command::Ask(query) => self.ask(query),
        };
        outcome.map_or_else(|error| self.report_error(origin, &error), |text| show(&text));
        true
    }

    fn report_error(&mut self, origin: &str, error: &str) {
        self.has_failed = true;
        print_error(format_args!("{origin}{error}\n"));
    }

    /// Starts a file's launch and stops it at its first instruction, unless it is under way. Does
    /// nothing for a program.
    fn load_file(&mut self) -> Answer<()> {
        if self.controller.is_file() && !self.controller.is_alive() {
            self.controller.start(true)?;
            self.wait()?;
            self.is_at_entry = self.controller.is_stopped();
            return if self.is_at_entry { Ok(()) } else { Err("The file cannot be run.".into()) };
        }
        Ok(())
    }

    /// Executes `run`, which starts the subject again unless it is still waiting at its entry.
    fn run(&mut self) -> Answer<String> {
        if self.is_at_entry {
            self.status = 0;
            return self.resume(Motion::Run, 1);
        }
        self.controller.start(false).and_then(|()| self.wait_for_new_run())
    }

    fn wait_for_new_run(&mut self) -> Answer<String> {
        self.is_at_entry = false;
        self.status = 0;
        self.wait()
    }

    fn resume(&mut self, motion: Motion, count: u64) -> Answer<String> {
        self.controller.resume(motion, count)?;
        self.is_at_entry = false;
        self.wait()
    }

    /// Waits until a launch stops or the subject ends, and returns the text that says so.
    fn wait(&mut self) -> Answer<String> {
        self.controller.discard_interrupts();
        let mut interrupts = 0;
        loop {
            match self.controller.next() {
                SessionEvent::Stopped(stop) => {
                    self.status |= u8::from(stop.reason == Reason::Fault);
                    if let Reason::Breakpoint(hit) = stop.reason
                        && self.temporaries.contains(&hit)
                    {
                        self.controller.remove(|number| number == hit);
                    }
                    return Ok(stop.text + &self.show_displays(0));
                }
                SessionEvent::Refused(error) => return Err(error),
                SessionEvent::Placed(number, placement) => {
                    show(&format!("Breakpoint {number} at {}\n", placement.text))
                }
                SessionEvent::Exited(status) => return Ok(self.describe_exit(exit_code(status))),
                SessionEvent::Interrupt => {
                    interrupts += 1;
                    match interrupts {
                        1 => self.controller.interrupt(),
                        2 => show(
                            "\nNo kernel is running: the next will stop. One more Ctrl-C ends the program.\n",
                        ),
                        _ => {
                            self.controller.kill();
                            return Ok("\nThe program has been killed.\n".into());
                        }
                    }
                }
                SessionEvent::Output(..) | SessionEvent::Editor(_) => {}
            }
        }
    }

    /// Records the subject's exit status, and describes it after any breakpoints that never found
    /// code.
    fn describe_exit(&mut self, status: u8) -> String {
        self.status = if status == 0 { self.status } else { status };
        let is_lost = |entry: &&BreakpointEntry| {
            matches!(entry.breakpoint.trigger, Trigger::Code(_)) && entry.placements.is_empty()
        };
        let lost = self.controller.entries.iter().filter(is_lost).map(
            |BreakpointEntry { breakpoint: it, .. }| {
                format!(
                    "Breakpoint {} found no code: no module that ran has {}.\n",
                    it.number, it.trigger
                )
            },
        );
        let subject = if self.controller.is_file() { "launch" } else { "program" };
        lost.collect::<String>() + &format!("The {subject} has ended with status {status}.\n")
    }

    fn ask(&mut self, query: Query) -> Answer<String> {
        if matches!(query, Query::List(Some(_))) {
            self.load_file()?;
        }
        self.controller.ask_text(query)
    }

    /// Adds a breakpoint. One in code that a program has not launched yet stays pending.
    fn add_breakpoint(
        &mut self,
        trigger: Trigger,
        condition: Option<Expression>,
    ) -> Answer<String> {
        self.load_file()?;
        let found = match &trigger {
            Trigger::Code(spot) if self.controller.is_stopped() => {
                Some(self.controller.ask(Query::Place(spot.clone())))
            }
            _ => None,
        };
        let (placement, text) = match found {
            Some(Ok(Reply::Placement(placement))) => (Some(placement.clone()), placement.text),
            Some(Err(error)) if self.controller.is_file() => return Err(error),
            Some(Err(error)) => {
                (None, format!("{trigger}, pending, since this module lacks it: {error}"))
            }
            _ if matches!(trigger, Trigger::Code(_)) => {
                (None, format!("{trigger}, pending until its code is launched"))
            }
            _ => (None, trigger.to_string()),
        };
        Ok(format!("Breakpoint {} at {text}\n", self.controller.add(trigger, condition, placement)))
    }

    fn add_watchpoint(&mut self, expression: Expression) -> Answer<String> {
        let Reply::Watch(watch) = self.controller.ask(Query::Watch(None, expression.clone()))?
        else {
            return Ok(String::new());
        };
        Ok(format!(
            "Watchpoint {}: {expression}\n",
            self.controller.add(Trigger::Watch(watch), None, None)
        ))
    }

    /// Formats the displays from this index on. One that has no value here is left out.
    fn show_displays(&mut self, first: usize) -> String {
        let all = (1..).zip(&self.displays).skip(first);
        let lines = all.filter_map(|(number, display)| {
            let (expression, format) = display.clone()?;
            Some(format!(
                "{number}: {}",
                self.controller.ask_text(Query::Print(expression, format)).ok()?
            ))
        });
        lines.collect()
    }

    fn undisplay(&mut self, numbers: &[u32]) -> Answer<String> {
        let exists = |&number: &u32| {
            matches!(self.displays.get((number as usize).wrapping_sub(1)), Some(Some(_)))
        };
        if let Some(number) = numbers.iter().find(|number| !exists(number)) {
            return Err(format!("There is no display {number}."));
        }
        let chosen = (1..)
            .zip(&mut self.displays)
            .filter(|(number, _)| numbers.is_empty() || numbers.contains(number));
        chosen.for_each(|(_, display)| *display = None);
        Ok(String::new())
    }

    fn save(&mut self, file: &str, query: Query) -> Answer<String> {
        let Reply::Tile(tile) = self.controller.ask(query)? else { return Ok(String::new()) };
        output::save(file.as_ref(), &tile::to_array(&tile)).map_err(|error| error.to_string())?;
        Ok(format!("Saved {} by {} elements in {file}.\n", tile.shape.rows, tile.shape.columns))
    }

    /// Deletes the breakpoints with these numbers, or all if none is given.
    fn delete(&mut self, numbers: &[u32]) -> Answer<String> {
        let exists = |&&number: &&u32| {
            self.controller.entries.iter().any(|entry| entry.breakpoint.number == number)
        };
        if let Some(number) = numbers.iter().find(|number| !exists(number)) {
            return Err(format!("There is no breakpoint {number}. `info breakpoints` lists them."));
        }
        self.controller.remove(|number| numbers.is_empty() || numbers.contains(&number));
        Ok(String::new())
    }

    fn list_breakpoints(&self) -> String {
        let line = |BreakpointEntry { breakpoint, placements }: &BreakpointEntry| {
            let place = placements
                .first()
                .map_or(breakpoint.trigger.to_string(), |placement| placement.text.clone());
            let condition = breakpoint
                .condition
                .as_ref()
                .map_or(String::new(), |condition| format!(" if {condition}"));
            format!("{}\t{place}{condition}\n", breakpoint.number)
        };
        if self.controller.entries.is_empty() {
            "No breakpoints.\n".into()
        } else {
            self.controller.entries.iter().map(line).collect()
        }
    }
}
