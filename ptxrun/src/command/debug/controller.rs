//! Keeps the breakpoints, starts the subject, and talks to whichever of its processes has stopped.

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{Receiver, Sender, channel};

use ptxrun_debugger::Answer;
use ptxrun_debugger::protocol::{
    Breakpoint, Expression, Motion, Notice, Order, Placement, Query, Reply, Stop, Trigger,
};
use ptxrun_observe::link::Outbox;
use ptxrun_runtime::Channel;

use crate::command::Result;
use crate::command::running::{Event, Running};
use crate::command::subject::Subject;

pub enum Input {
    /// With the number of the run that it belongs to.
    Subject(u64, Event<Order, Notice>),
    Interrupt,
    /// Nothing when the editor has gone.
    Editor(Option<serde_json::Value>),
}

pub enum Happening {
    Stopped(Stop),
    /// The launch has not moved, for this reason.
    Refused(String),
    Placed(u32, Placement),
    Output(Channel, Vec<u8>),
    Exited(ExitStatus),
    Interrupt,
    Editor(Option<serde_json::Value>),
}

pub struct Entry {
    pub breakpoint: Breakpoint,
    /// Where it has found code.
    pub placements: Vec<Placement>,
}

/// Changes how the subject's process is started.
type Adjust = Box<dyn Fn(&mut Command)>;

pub struct Controller {
    pub entries: Vec<Entry>,
    last_number: u32,
    subject: Option<(Subject, Option<Adjust>)>,
    run: Option<Run>,
    runs: u64,
    post: Sender<Input>,
    inputs: Receiver<Input>,
    /// What came while a reply was awaited.
    deferred: VecDeque<Input>,
}

struct Run {
    _running: Running,
    processes: BTreeMap<usize, Outbox<Order>>,
    /// The next process to connect stops at its first instruction.
    holds: bool,
    state: State,
    /// Stops of other processes, which wait for their turn.
    queued: VecDeque<(usize, Stop)>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Any process may stop next.
    Free,
    Stopped(usize),
    /// This process is to stop next.
    Stepping(usize),
}

const NOT_STOPPED: &str = "No kernel is stopped. Use `start`, or `run` with a breakpoint. `catch end` sets one from which to go back.";

impl Controller {
    pub fn new() -> Self {
        let (post, inputs) = channel();
        Self {
            entries: Vec::new(),
            last_number: 0,
            subject: None,
            run: None,
            runs: 0,
            post,
            inputs,
            deferred: VecDeque::new(),
        }
    }

    pub fn post(&self) -> Sender<Input> {
        self.post.clone()
    }

    pub fn adopt(&mut self, subject: Subject, adjust: Option<Adjust>) -> Result<()> {
        let subject = subject.prepare()?;
        subject.command(None)?;
        self.subject = Some((subject, adjust));
        Ok(())
    }

    pub fn is_file(&self) -> bool {
        self.subject.as_ref().is_some_and(|(subject, _)| subject.is_file())
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped().is_ok()
    }

    pub fn is_alive(&self) -> bool {
        self.run.is_some()
    }

    /// Ends any earlier run. With `holds`, the first launch stops at its first instruction.
    pub fn start(&mut self, holds: bool) -> Answer<()> {
        self.kill();
        let (subject, adjust) = self.subject.as_ref().ok_or("Nothing has been launched.")?;
        let mut command = subject.command(None).map_err(|error| error.to_string())?;
        adjust.iter().for_each(|adjust| adjust(&mut command));
        // SAFETY: `signal` may be called between `fork` and `exec`.
        unsafe {
            // Ctrl-C reaches the whole process group, and is for the debugger alone.
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_IGN);
                Ok(())
            })
        };
        let post = self.post();
        let run = self.runs;
        let running = Running::start(command, ptxrun_tools::DEBUG, move |event| {
            drop(post.send(Input::Subject(run, event)))
        });
        let _running = running.map_err(|error| error.to_string())?;
        self.run = Some(Run {
            _running,
            processes: BTreeMap::new(),
            holds,
            state: State::Free,
            queued: VecDeque::new(),
        });
        Ok(())
    }

    pub fn kill(&mut self) {
        self.run = None;
        self.runs += 1;
    }

    /// Returns its number.
    pub fn add(
        &mut self,
        trigger: Trigger,
        condition: Option<Expression>,
        placement: Option<Placement>,
    ) -> u32 {
        self.last_number += 1;
        let breakpoint = Breakpoint { number: self.last_number, trigger, condition };
        self.entries.push(Entry { breakpoint, placements: Vec::from_iter(placement) });
        self.broadcast(&Order::Breakpoints(self.breakpoints()));
        self.last_number
    }

    pub fn remove(&mut self, is_chosen: impl Fn(u32) -> bool) {
        self.entries.retain(|entry| !is_chosen(entry.breakpoint.number));
        self.broadcast(&Order::Breakpoints(self.breakpoints()));
    }

    pub fn interrupt(&mut self) {
        self.broadcast(&Order::Interrupt);
        self.run.iter_mut().for_each(|run| run.holds |= run.processes.is_empty());
    }

    /// [`Self::next`] then tells what comes of it.
    pub fn go(&mut self, motion: Motion, count: u64) -> Answer<()> {
        let (process, outbox) = self.stopped()?;
        outbox.send(&Order::Move(motion, count));
        let state = if matches!(motion, Motion::Run | Motion::Continue) {
            State::Free
        } else {
            State::Stepping(process)
        };
        self.run.iter_mut().for_each(|run| run.state = state);
        Ok(())
    }

    pub fn ask(&mut self, query: Query) -> Answer<Reply> {
        let (process, outbox) = self.stopped()?;
        outbox.send(&Order::Ask(query));
        loop {
            match self.inputs.recv().expect("the controller holds a sender") {
                Input::Subject(run, _) if run != self.runs => {}
                Input::Subject(_, Event::Message(_, Notice::Reply(reply))) => return reply,
                Input::Subject(_, Event::Disconnected(gone)) if gone == process => {
                    self.take(Event::Disconnected(gone));
                    return Err("The process has ended.".into());
                }
                Input::Interrupt => {}
                other => self.deferred.push_back(other),
            }
        }
    }

    /// For a query that a typed command makes.
    pub fn ask_text(&mut self, query: Query) -> Answer<String> {
        Ok(if let Reply::Text(text) = self.ask(query)? { text } else { String::new() })
    }

    /// Drops each Ctrl-C that came while nothing ran.
    pub fn forget_interrupts(&mut self) {
        self.deferred
            .extend(self.inputs.try_iter().filter(|input| !matches!(input, Input::Interrupt)));
    }

    pub fn next(&mut self) -> Happening {
        loop {
            if let Some(run) = &mut self.run
                && let Some(index) = run
                    .queued
                    .iter()
                    .position(|&(it, _)| [State::Free, State::Stepping(it)].contains(&run.state))
                && let Some((process, stop)) = run.queued.remove(index)
            {
                run.state = State::Stopped(process);
                return Happening::Stopped(stop);
            }
            let input = self
                .deferred
                .pop_front()
                .unwrap_or_else(|| self.inputs.recv().expect("the controller holds a sender"));
            let happening = match input {
                Input::Subject(run, event) => {
                    (run == self.runs).then(|| self.take(event)).flatten()
                }
                Input::Interrupt => Some(Happening::Interrupt),
                Input::Editor(message) => Some(Happening::Editor(message)),
            };
            if let Some(happening) = happening {
                return happening;
            }
        }
    }

    fn take(&mut self, event: Event<Order, Notice>) -> Option<Happening> {
        let breakpoints = self.breakpoints();
        let run = self.run.as_mut()?;
        match event {
            Event::Connected(process, outbox) => {
                outbox.send(&Order::Begin { breakpoints, hold: run.holds });
                run.processes.insert(process, outbox);
            }
            Event::Disconnected(process) => {
                run.processes.remove(&process);
                run.queued.retain(|(own, _)| *own != process);
                if [State::Stopped(process), State::Stepping(process)].contains(&run.state) {
                    run.state = State::Free;
                }
            }
            Event::Message(process, Notice::Stopped(stop)) => {
                run.holds = false;
                run.queued.push_back((process, stop));
            }
            Event::Message(process, Notice::Reply(refusal)) => {
                run.state = State::Stopped(process);
                return refusal.err().map(Happening::Refused);
            }
            Event::Message(_, Notice::Placed(number, placement)) => {
                let entry =
                    self.entries.iter_mut().find(|entry| entry.breakpoint.number == number)?;
                if entry.placements.iter().all(|known| known.text != placement.text) {
                    entry.placements.push(placement.clone());
                    return Some(Happening::Placed(number, placement));
                }
            }
            Event::Output(channel, text) => return Some(Happening::Output(channel, text)),
            Event::Exited(status) => {
                self.kill();
                return Some(Happening::Exited(status));
            }
        }
        None
    }

    fn stopped(&self) -> Answer<(usize, &Outbox<Order>)> {
        match &self.run {
            Some(Run { state: State::Stopped(process), processes, .. }) => {
                Ok((*process, &processes[process]))
            }
            _ => Err(NOT_STOPPED.into()),
        }
    }

    fn breakpoints(&self) -> Vec<Breakpoint> {
        self.entries.iter().map(|entry| entry.breakpoint.clone()).collect()
    }

    fn broadcast(&self, order: &Order) {
        self.run
            .iter()
            .flat_map(|run| run.processes.values())
            .for_each(|outbox| outbox.send(order));
    }
}
