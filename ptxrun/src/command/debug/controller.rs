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
use crate::command::process::{Event, SubjectProcess};
use crate::command::subject::Subject;

/// Anything that the controller waits for. All of it arrives through one channel.
pub enum Incoming {
    /// An event of the subject, with the number of the run that it belongs to.
    Subject(u64, Event<Order, Notice>),
    /// The user has pressed Ctrl-C.
    Interrupt,
    /// A message from the editor, or `None` once the editor has gone.
    Editor(Option<serde_json::Value>),
}

/// An event that a front end has to show or act on.
pub enum SessionEvent {
    Stopped(Stop),
    /// The launch could not be resumed, for this reason.
    Refused(String),
    /// The breakpoint with this number has found code in a newly launched module.
    Placed(u32, Placement),
    Output(Channel, Vec<u8>),
    Exited(ExitStatus),
    Interrupt,
    Editor(Option<serde_json::Value>),
}

/// A breakpoint, with what is known of its places in the code.
pub struct BreakpointEntry {
    pub breakpoint: Breakpoint,
    /// The places at which the breakpoint has found code. There are none while it is pending.
    pub placements: Vec<Placement>,
}

/// A function that adjusts the command before each start of the subject.
type Configure = Box<dyn Fn(&mut Command)>;

/// The part of the debugger that both front ends share.
pub struct Controller {
    pub entries: Vec<BreakpointEntry>,
    /// The number of the newest breakpoint. Numbers are never reused.
    last_number: u32,
    subject: Option<(Subject, Option<Configure>)>,
    run: Option<Run>,
    /// The number of the current run, by which late events of a killed run are recognised.
    run_number: u64,
    sender: Sender<Incoming>,
    incoming: Receiver<Incoming>,
    /// What arrived while a reply was awaited. [`Self::next`] handles it first.
    deferred: VecDeque<Incoming>,
}

/// One run of the subject, from its start to its end.
struct Run {
    _process: SubjectProcess,
    /// The connection to each process that uses CUDA, by its number.
    processes: BTreeMap<usize, Outbox<Order>>,
    /// Whether a process that connects is to stop at its first instruction. The first stop clears
    /// it.
    stops_on_entry: bool,
    state: State,
    /// The stops that have not been reported yet, each with its process. The user sees one at a
    /// time.
    queued: VecDeque<(usize, Stop)>,
}

/// Which process of a run has the user's attention.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Any process may stop next.
    Free,
    /// This process is stopped, and answers queries.
    Stopped(usize),
    /// This process is taking a step, so the stops of others wait until it has stopped.
    Stepping(usize),
}

const NOT_STOPPED: &str = "No kernel is stopped. Use `start`, or `run` with a breakpoint. `catch end` sets one from which to go back.";

impl Controller {
    pub fn new() -> Self {
        let (sender, incoming) = channel();
        Self {
            entries: Vec::new(),
            last_number: 0,
            subject: None,
            run: None,
            run_number: 0,
            sender,
            incoming,
            deferred: VecDeque::new(),
        }
    }

    /// Returns a sender through which another thread can wake the controller.
    pub fn sender(&self) -> Sender<Incoming> {
        self.sender.clone()
    }

    /// Prepares the subject for later runs, and checks that its flags are valid.
    pub fn set_subject(&mut self, subject: Subject, configure: Option<Configure>) -> Result<()> {
        let subject = subject.prepare()?;
        subject.command(None)?;
        self.subject = Some((subject, configure));
        Ok(())
    }

    pub fn is_file(&self) -> bool {
        self.subject.as_ref().is_some_and(|(subject, _)| subject.is_file())
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped().is_ok()
    }

    /// Returns whether a run has started and not yet ended.
    pub fn is_alive(&self) -> bool {
        self.run.is_some()
    }

    /// Starts a run, and ends any earlier one. With `stops_on_entry`, the first launch stops at its
    /// first instruction.
    pub fn start(&mut self, stops_on_entry: bool) -> Answer<()> {
        self.kill();
        let (subject, configure) = self.subject.as_ref().ok_or("Nothing has been launched.")?;
        let mut command = subject.command(None).map_err(|error| error.to_string())?;
        configure.iter().for_each(|configure| configure(&mut command));
        // SAFETY: `signal` may be called between `fork` and `exec`.
        unsafe {
            // Ctrl-C reaches the whole process group, and is for the debugger alone.
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_IGN);
                Ok(())
            })
        };
        let sender = self.sender();
        let run = self.run_number;
        let process = SubjectProcess::start(command, ptxrun_tools::DEBUG, move |event| {
            drop(sender.send(Incoming::Subject(run, event)))
        });
        let _process = process.map_err(|error| error.to_string())?;
        self.run = Some(Run {
            _process,
            processes: BTreeMap::new(),
            stops_on_entry,
            state: State::Free,
            queued: VecDeque::new(),
        });
        Ok(())
    }

    /// Ends the current run, if there is one.
    pub fn kill(&mut self) {
        self.run = None;
        self.run_number += 1;
    }

    /// Adds a breakpoint, sends it to every process, and returns its number.
    pub fn add(
        &mut self,
        trigger: Trigger,
        condition: Option<Expression>,
        placement: Option<Placement>,
    ) -> u32 {
        self.last_number += 1;
        let breakpoint = Breakpoint { number: self.last_number, trigger, condition };
        self.entries.push(BreakpointEntry { breakpoint, placements: Vec::from_iter(placement) });
        self.broadcast(&Order::Breakpoints(self.breakpoints()));
        self.last_number
    }

    /// Removes the breakpoints whose numbers `is_chosen` accepts.
    pub fn remove(&mut self, is_chosen: impl Fn(u32) -> bool) {
        self.entries.retain(|entry| !is_chosen(entry.breakpoint.number));
        self.broadcast(&Order::Breakpoints(self.breakpoints()));
    }

    /// Asks every process to stop. If none has connected yet, the first launch will stop.
    pub fn interrupt(&mut self) {
        self.broadcast(&Order::Interrupt);
        self.run.iter_mut().for_each(|run| run.stops_on_entry |= run.processes.is_empty());
    }

    /// Resumes the stopped process without waiting. [`Self::next`] returns the outcome.
    pub fn resume(&mut self, motion: Motion, count: u64) -> Answer<()> {
        let (process, outbox) = self.stopped()?;
        let state = if matches!(motion, Motion::Run | Motion::Continue) {
            State::Free
        } else {
            State::Stepping(process)
        };
        outbox.send(&Order::Move(motion, count));
        self.run.iter_mut().for_each(|run| run.state = state);
        Ok(())
    }

    /// Sends a query to the stopped process, and waits for its reply.
    pub fn ask(&mut self, query: Query) -> Answer<Reply> {
        let (process, outbox) = self.stopped()?;
        outbox.send(&Order::Ask(query));
        loop {
            match self.incoming.recv().expect("the controller holds a sender") {
                Incoming::Subject(run, _) if run != self.run_number => {}
                Incoming::Subject(_, Event::Message(_, Notice::Reply(reply))) => return reply,
                Incoming::Subject(_, Event::Disconnected(gone)) if gone == process => {
                    self.handle_event(Event::Disconnected(gone));
                    return Err("The process has ended.".into());
                }
                Incoming::Interrupt => {}
                other => self.deferred.push_back(other),
            }
        }
    }

    /// Sends a query whose reply is text, as those of typed commands are.
    pub fn ask_text(&mut self, query: Query) -> Answer<String> {
        Ok(if let Reply::Text(text) = self.ask(query)? { text } else { String::new() })
    }

    /// Drops each Ctrl-C that came while nothing ran.
    pub fn discard_interrupts(&mut self) {
        self.deferred
            .extend(self.incoming.try_iter().filter(|input| !matches!(input, Incoming::Interrupt)));
    }

    /// Waits for the next event that a front end has to handle.
    pub fn next(&mut self) -> SessionEvent {
        loop {
            if let Some(run) = &mut self.run
                && let Some(index) = run
                    .queued
                    .iter()
                    .position(|&(it, _)| [State::Free, State::Stepping(it)].contains(&run.state))
                && let Some((process, stop)) = run.queued.remove(index)
            {
                run.state = State::Stopped(process);
                return SessionEvent::Stopped(stop);
            }
            let input = self
                .deferred
                .pop_front()
                .unwrap_or_else(|| self.incoming.recv().expect("the controller holds a sender"));
            let happening = match input {
                Incoming::Subject(run, event) => {
                    (run == self.run_number).then(|| self.handle_event(event)).flatten()
                }
                Incoming::Interrupt => Some(SessionEvent::Interrupt),
                Incoming::Editor(message) => Some(SessionEvent::Editor(message)),
            };
            if let Some(happening) = happening {
                return happening;
            }
        }
    }

    /// Updates the state of the run, and returns what the front end must know of the event.
    fn handle_event(&mut self, event: Event<Order, Notice>) -> Option<SessionEvent> {
        let breakpoints = self.breakpoints();
        let run = self.run.as_mut()?;
        match event {
            Event::Connected(process, outbox) => {
                outbox.send(&Order::Begin { breakpoints, hold: run.stops_on_entry });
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
                run.stops_on_entry = false;
                run.queued.push_back((process, stop));
            }
            // `ask` takes the replies to queries, so this one answers a request to resume.
            Event::Message(process, Notice::Reply(refusal)) => {
                run.state = State::Stopped(process);
                return refusal.err().map(SessionEvent::Refused);
            }
            Event::Message(_, Notice::Placed(number, placement)) => {
                let entry =
                    self.entries.iter_mut().find(|entry| entry.breakpoint.number == number)?;
                if entry.placements.iter().all(|known| known.text != placement.text) {
                    entry.placements.push(placement.clone());
                    return Some(SessionEvent::Placed(number, placement));
                }
            }
            Event::Output(channel, text) => return Some(SessionEvent::Output(channel, text)),
            Event::Exited(status) => {
                self.kill();
                return Some(SessionEvent::Exited(status));
            }
        }
        None
    }

    /// Returns the stopped process with its connection, or the message that none is stopped.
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
