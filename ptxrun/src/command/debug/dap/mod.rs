//! `ptxrun dap`: the debugger's front end for editors, which speaks the Debug Adapter Protocol.
//!
//! Each warp is one of the protocol's threads, and its id is the warp's number plus 1.

mod breakpoints;
mod inspect;
mod wire;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use clap::Parser;
use ptxrun_debugger::Answer;
use ptxrun_debugger::protocol::{
    Motion, Node, Query, Reason, Refocus, Stop, Stride, Viewpoint, Watch,
};
use ptxrun_runtime::Channel;
use serde::Deserialize;
use serde_json::{Value, json};

use super::controller::{Controller, Incoming, SessionEvent};
use crate::command::process::exit_code;
use crate::command::subject::Subject;
use crate::command::{Failure, Result};
use ptxrun_observe::file_uri;
use std::path::Path;

/// The editor's launch configuration, which is the argument of the `launch` request.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Configuration {
    program: Option<String>,
    /// A PTX file or a capture to debug, instead of a program.
    file: Option<String>,
    /// The program's arguments, or the file's launch.
    #[serde(default)]
    args: Vec<String>,
    cwd: Option<PathBuf>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    device: Option<String>,
    #[serde(default)]
    stop_on_entry: bool,
    #[serde(default)]
    no_debug: bool,
}

// The parser for the command line that a launch configuration stands for.
#[derive(Parser)]
#[command(no_binary_name = true)]
struct SubjectFlags {
    #[command(flatten)]
    subject: Subject,
}

/// The state of a session with an editor.
struct Adapter {
    controller: Controller,
    writer: wire::Writer,
    /// The number that the editor gives to a file's first line: 0 or 1.
    first_line: u64,
    /// The same for a line's first column.
    first_column: u64,
    /// Whether the editor names files by URIs, and not by paths.
    uses_uris: bool,
    /// A `launch` request with its configuration. It is carried out and answered only after
    /// `configurationDone`, so that the breakpoints are set first.
    launch: Option<(Value, Configuration)>,
    /// Whether `configurationDone` has arrived.
    is_configured: bool,
    /// Whether the editor has asked for a run without debugging.
    ignores_stops: bool,
    /// The subject's working directory, against which source paths are resolved.
    folder: PathBuf,
    /// The numbers of the breakpoints in each group that one request replaces: a source, or a kind
    /// of breakpoint.
    groups: HashMap<String, Vec<u32>>,
    /// The watchpoints that were offered to the editor. A `dataId` is an index into this.
    watches: Vec<Watch>,
    /// What each `variablesReference` stands for. They count from 1, and hold until the next stop.
    references: Vec<(Viewpoint, Node)>,
    /// What each `frameId` stands for. They count from 1, and hold until the next stop.
    frames: Vec<Viewpoint>,
    /// The name and text of each module that no file holds, by its `sourceReference`, counted from
    /// 1.
    modules: Vec<(String, String)>,
    /// The warp in focus: that of the last stop, unless a request has chosen another.
    warp: usize,
}

/// Serves one editor on standard input and output, until it disconnects or closes the input.
pub fn serve_editor() -> Result<()> {
    let controller = Controller::new();
    let sender = controller.sender();
    let reader = std::thread::spawn(move || {
        let mut input = std::io::stdin().lock();
        let outcome = loop {
            match wire::read(&mut input) {
                Ok(Some(message)) => drop(sender.send(Incoming::Editor(Some(message)))),
                end => break end.map(drop),
            }
        };
        drop(sender.send(Incoming::Editor(None)));
        outcome
    });
    let mut adapter = Adapter {
        controller,
        writer: wire::Writer::default(),
        first_line: 1,
        first_column: 1,
        uses_uris: false,
        launch: None,
        is_configured: false,
        ignores_stops: false,
        folder: PathBuf::new(),
        groups: HashMap::new(),
        watches: Vec::new(),
        references: Vec::new(),
        frames: Vec::new(),
        modules: Vec::new(),
        warp: 0,
    };
    if adapter.serve() {
        return Ok(());
    }
    let outcome = reader.join().unwrap_or(Ok(()));
    outcome.map_err(|error| {
        Failure::Input(format!(
            "the editor's message is not of the Debug Adapter Protocol: {error}"
        ))
    })
}

/// Returns the body of the response to `initialize`.
fn capabilities() -> Value {
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsConditionalBreakpoints": true,
        "supportsFunctionBreakpoints": true,
        "supportsDataBreakpoints": true,
        "supportsEvaluateForHovers": true,
        "supportsSetVariable": true,
        "supportsStepBack": true,
        "supportsSteppingGranularity": true,
        "supportsTerminateRequest": true,
        "exceptionBreakpointFilters": [
            {
                "filter": "divergence",
                "label": "Divergence",
                "description": "Stop at each branch that parts lanes",
            },
            { "filter": "nan", "label": "NaN", "description": "Stop where a NaN is made" },
            { "filter": "launch", "label": "Start of each launch" },
            { "filter": "end", "label": "End of each launch" },
        ],
    })
}

impl Adapter {
    /// Handles requests and events. Returns true after a `disconnect` request, and false if the
    /// input just ends.
    fn serve(&mut self) -> bool {
        loop {
            match self.controller.next() {
                SessionEvent::Editor(None) => return false,
                SessionEvent::Editor(Some(request)) if request["type"] != "request" => {}
                SessionEvent::Editor(Some(request)) if request["command"] == "disconnect" => {
                    self.controller.kill();
                    self.writer.respond(&request, Ok(json!({})));
                    return true;
                }
                SessionEvent::Editor(Some(request)) => self.handle(request),
                SessionEvent::Stopped(_) if self.ignores_stops => {
                    drop(self.controller.resume(Motion::Continue, 1))
                }
                SessionEvent::Stopped(stop) => self.report_stop(&stop),
                // The editor has been told that the warp runs, so it needs a stop.
                SessionEvent::Refused(text) => self.report_stop(&Stop {
                    reason: Reason::Step,
                    text: format!("\n\n{text}\n"),
                    warp: self.warp,
                }),
                SessionEvent::Placed(number, placement) => {
                    let breakpoint = self.verified(number, &placement);
                    self.writer.event(
                        "breakpoint",
                        json!({ "reason": "changed", "breakpoint": breakpoint }),
                    );
                }
                SessionEvent::Output(channel, text) => {
                    self.show(
                        if channel == Channel::Output { "stdout" } else { "stderr" },
                        &String::from_utf8_lossy(&text),
                    );
                }
                SessionEvent::Exited(status) => {
                    self.writer.event("exited", json!({ "exitCode": exit_code(status) }));
                    self.writer.event("terminated", json!({}));
                }
                SessionEvent::Interrupt => {}
            }
        }
    }

    /// Carries out a request, and responds to it.
    fn handle(&mut self, request: Value) {
        let command = request["command"].as_str().unwrap_or_default();
        let arguments = &request["arguments"];
        let stride = |stride| {
            if arguments["granularity"] == "instruction" { Stride::Instruction } else { stride }
        };
        let outcome = match command {
            "initialize" => {
                self.first_line = (arguments["linesStartAt1"] != false).into();
                self.first_column = (arguments["columnsStartAt1"] != false).into();
                self.uses_uris = arguments["pathFormat"] == "uri";
                Ok(capabilities())
            }
            "launch" => match Configuration::deserialize(arguments) {
                Ok(configuration) => {
                    self.launch = Some((request, configuration));
                    return self.launch_if_ready();
                }
                Err(error) => Err(format!("In the launch configuration: {error}")),
            },
            "configurationDone" => {
                self.is_configured = true;
                Ok(json!({}))
            }
            "setBreakpoints" => Ok(self.set_line_breakpoints(arguments)),
            "setFunctionBreakpoints" => Ok(self.set_function_breakpoints(arguments)),
            "setExceptionBreakpoints" => Ok(self.set_filters(arguments)),
            "dataBreakpointInfo" => Ok(self.data_breakpoint_info(arguments)),
            "setDataBreakpoints" => Ok(self.set_data_breakpoints(arguments)),
            "continue" => self
                .controller
                .resume(Motion::Continue, 1)
                .map(|()| json!({ "allThreadsContinued": true })),
            "reverseContinue" => self.resume(arguments, Motion::ReverseContinue),
            "next" => self.resume(arguments, Motion::Step(stride(Stride::Over))),
            "stepIn" => self.resume(arguments, Motion::Step(stride(Stride::Line))),
            "stepOut" => self.resume(arguments, Motion::Step(Stride::Out)),
            "stepBack" => self.resume(arguments, Motion::ReverseStep(stride(Stride::Over))),
            "pause" => {
                self.controller.interrupt();
                Ok(json!({}))
            }
            "terminate" => {
                self.controller.kill();
                Ok(json!({}))
            }
            "threads" => Ok(self.threads()),
            "stackTrace" => self.stack_trace(arguments),
            "scopes" => self.scopes(arguments),
            "variables" => self.variables(arguments),
            "setVariable" => self.set_variable(arguments),
            "evaluate" => self.evaluate(arguments),
            "source" => self.source(arguments),
            _ => Err(format!("The request `{command}` is not implemented.")),
        };
        self.writer.respond(&request, outcome);
        match command {
            "initialize" => self.writer.event("initialized", json!({})),
            "configurationDone" => self.launch_if_ready(),
            "terminate" => self.writer.event("terminated", json!({})),
            _ => {}
        }
    }

    /// Starts the subject once both `launch` and `configurationDone` have arrived.
    fn launch_if_ready(&mut self) {
        if let Some((request, configuration)) = self.launch.take_if(|_| self.is_configured) {
            let outcome = self.start(configuration);
            self.writer.respond(&request, outcome.map(|()| json!({})));
        }
    }

    fn start(&mut self, configuration: Configuration) -> Answer<()> {
        let Configuration { program, file, args, cwd, env, device, stop_on_entry, no_debug } =
            configuration;
        let mut words = Vec::from_iter(device.map(|device| format!("--device={device}")));
        match (program, file) {
            (Some(program), None) => words.extend(["--".into(), program].into_iter().chain(args)),
            (None, Some(file)) => words.extend([file].into_iter().chain(args)),
            _ => {
                return Err(
                    "The launch configuration needs either `program`, or `file` for PTX or a capture.".into(),
                );
            }
        }
        let SubjectFlags { subject } = SubjectFlags::try_parse_from(words)
            .map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())?;
        self.folder = std::path::absolute(cwd.unwrap_or(".".into()))
            .map_err(|error| format!("In `cwd`: {error}"))?;
        let folder = self.folder.clone();
        let configure = move |command: &mut Command| {
            command
                .current_dir(&folder)
                .envs(&env)
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped());
        };
        self.controller
            .set_subject(subject, Some(Box::new(configure)))
            .map_err(|error| error.to_string())?;
        self.ignores_stops = no_debug;
        self.controller.start(stop_on_entry)
    }

    /// Resumes the warp that the request names.
    fn resume(&mut self, arguments: &Value, motion: Motion) -> Answer<Value> {
        self.focus(
            arguments["threadId"].as_u64().map_or(self.warp, |id| id.wrapping_sub(1) as usize),
        )?;
        self.controller.resume(motion, 1).map(|()| json!({}))
    }

    fn focus(&mut self, warp: usize) -> Answer<()> {
        if warp != self.warp {
            self.controller.ask(Query::Focus(Refocus::Warp(warp)))?;
            self.warp = warp;
        }
        Ok(())
    }

    /// Sends the `stopped` event, and shows the stop's details in the editor's console.
    fn report_stop(&mut self, Stop { reason, text, warp }: &Stop) {
        self.references.clear();
        self.frames.clear();
        self.warp = *warp;
        let (name, hits) = match *reason {
            Reason::Entry => ("entry", None),
            Reason::Step => ("step", None),
            Reason::Breakpoint(number) => ("breakpoint", Some(number)),
            Reason::Watch(number) => ("data breakpoint", Some(number)),
            Reason::Fault => ("exception", None),
            Reason::Interrupt => ("pause", None),
        };
        // The editor shows the place and the code itself.
        let details: String = text
            .split_inclusive('\n')
            .skip(1)
            .filter(|line| !line.contains('\t') && *line != "\n")
            .collect();
        if !details.is_empty() {
            self.show("console", &details);
        }
        let hits = Vec::from_iter(hits);
        let body = json!({
            "reason": name,
            "threadId": warp + 1,
            "allThreadsStopped": true,
            "hitBreakpointIds": hits,
            "text": details.trim(),
        });
        self.writer.event("stopped", body);
    }

    /// Names a file as the editor does.
    fn path_for_editor(&self, path: &Path) -> String {
        let path = path.to_string_lossy();
        if self.uses_uris { file_uri(&path) } else { path.into_owned() }
    }

    fn path_from_editor(&self, name: &str) -> String {
        match name.strip_prefix("file://").filter(|_| self.uses_uris) {
            Some(path) => {
                percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned()
            }
            None => name.into(),
        }
    }

    fn show(&mut self, category: &str, text: &str) {
        self.writer.event("output", json!({ "category": category, "output": text }));
    }
}
