//! The requests that look at a stopped launch.

use ptxrun_debugger::Answer;
use ptxrun_debugger::command::Command;
use ptxrun_debugger::protocol::{
    Expression, Format, Frame, Node, Query, Refocus, Reply, Variable, Viewpoint,
};
use serde_json::{Value, json};

use super::Adapter;

/// Looks up one of the protocol's ids, which count from 1.
fn by_id<'a, T>(all: &'a [T], id: &Value) -> Option<&'a T> {
    all.get((id.as_u64()? as usize).checked_sub(1)?)
}

/// The error for an id that is no longer valid.
const STALE: &str = "That belongs to an earlier stop.";

impl Adapter {
    /// Lists the warps. An editor can only pause a thread, so one is listed even while nothing is
    /// stopped.
    pub(super) fn threads(&mut self) -> Value {
        let threads = match self.controller.ask(Query::Threads) {
            Ok(Reply::Threads(threads)) => threads,
            _ => vec![(self.warp, "running".into())],
        };
        let describe = |(warp, name): &(usize, String)| json!({ "id": warp + 1, "name": name });
        json!({ "threads": Vec::from_iter(threads.iter().map(describe)) })
    }

    pub(super) fn stack_trace(&mut self, arguments: &Value) -> Answer<Value> {
        let warp = arguments["threadId"]
            .as_u64()
            .and_then(|id| id.checked_sub(1))
            .ok_or("There is no such thread.")? as usize;
        let Reply::Stack(frames) = self.controller.ask(Query::Stack(warp))? else {
            return Err(STALE.into());
        };
        let first = arguments["startFrame"].as_u64().unwrap_or(0) as usize;
        let count = arguments["levels"]
            .as_u64()
            .filter(|&count| count > 0)
            .map_or(usize::MAX, |count| count as usize);
        let mut described = Vec::new();
        for (index, frame) in frames.iter().enumerate().skip(first).take(count) {
            self.frames.push(Viewpoint { warp, frame: index, lane: None });
            let source = self.source_of(frame)?;
            let line = u64::from(frame.line) + self.first_line - 1;
            described.push(json!({
                "id": self.frames.len(),
                "name": frame.function,
                "source": source,
                "line": line,
                "column": self.first_column,
            }));
        }
        Ok(json!({ "stackFrames": described, "totalFrames": frames.len() }))
    }

    /// Describes a frame's source: by its path, or by a `sourceReference` for PTX that no file
    /// holds.
    fn source_of(&mut self, Frame { file, is_ptx, .. }: &Frame) -> Answer<Value> {
        let path = self.folder.join(file);
        let name = file.rsplit('/').next();
        if !is_ptx || path.extension().is_some_and(|extension| extension == "ptx") && path.is_file()
        {
            return Ok(json!({ "name": name, "path": self.path_for_editor(&path) }));
        }
        let Reply::Text(text) = self.controller.ask(Query::Ptx)? else { return Err(STALE.into()) };
        let module = (file.clone(), text);
        let index = self.modules.iter().position(|known| *known == module).unwrap_or_else(|| {
            self.modules.push(module);
            self.modules.len() - 1
        });
        Ok(json!({ "name": name, "sourceReference": index + 1 }))
    }

    /// Returns the name and text of the module that a `sourceReference` stands for.
    pub(super) fn module(&self, reference: &Value) -> Option<&(String, String)> {
        by_id(&self.modules, reference)
    }

    pub(super) fn source(&self, arguments: &Value) -> Answer<Value> {
        let module = self
            .module(&arguments["source"]["sourceReference"])
            .or(self.module(&arguments["sourceReference"]));
        Ok(json!({ "content": module.ok_or("The source file cannot be found.")?.1 }))
    }

    pub(super) fn scopes(&mut self, arguments: &Value) -> Answer<Value> {
        let viewpoint = *by_id(&self.frames, &arguments["frameId"]).ok_or(STALE)?;
        let all = [
            ("Locals", Some("locals"), Node::Locals),
            ("Lanes", None, Node::Lanes),
            ("Registers", Some("registers"), Node::Registers),
        ];
        let scopes = all.map(|(name, hint, node)| {
            let reference = self.new_reference(viewpoint, node);
            let mut scope =
                json!({ "name": name, "variablesReference": reference, "expensive": false });
            if let Some(hint) = hint {
                scope["presentationHint"] = hint.into();
            }
            scope
        });
        Ok(json!({ "scopes": scopes }))
    }

    pub(super) fn variables(&mut self, arguments: &Value) -> Answer<Value> {
        let (viewpoint, children) = self.children(arguments)?;
        let variables = children.into_iter().map(|child| self.describe(viewpoint, child));
        Ok(json!({ "variables": Vec::from_iter(variables) }))
    }

    pub(super) fn set_variable(&mut self, arguments: &Value) -> Answer<Value> {
        let (viewpoint, target) = self.named_variable(arguments)?;
        let source = Expression::parse(arguments["value"].as_str().unwrap_or_default())?;
        self.ask_variable(viewpoint, Query::SetIn(viewpoint, target, source))
    }

    /// Evaluates an expression. In the debug console, text that is no expression may be a command.
    pub(super) fn evaluate(&mut self, arguments: &Value) -> Answer<Value> {
        let text = arguments["expression"].as_str().unwrap_or_default();
        let viewpoint = self.viewpoint(arguments);
        let format =
            if arguments["format"]["hex"] == true { Format::Hexadecimal } else { Format::Natural };
        let value = Expression::parse(text)
            .and_then(|it| self.ask_variable(viewpoint, Query::Evaluate(viewpoint, it, format)));
        let result = match (value, Command::parse(text)) {
            (Ok(value), _) => {
                let reference = &value["variablesReference"];
                return Ok(json!({ "result": value["value"], "variablesReference": reference }));
            }
            (Err(error), _) if arguments["context"] != "repl" => return Err(error),
            (_, Ok(Some(Command::Say(text)))) => text,
            (_, Ok(Some(Command::Ask(query)))) => {
                self.focus(viewpoint.warp)?;
                // This fails if the warp has exited, and the query may still have an answer.
                let _ = self.controller.ask(Query::Focus(Refocus::Frame(viewpoint.frame)));
                self.controller.ask_text(query)?
            }
            (_, Ok(Some(Command::Move(motion, count)))) => {
                self.focus(viewpoint.warp)?;
                self.controller.resume(motion, count)?;
                // The editor knows that the warps run only if one of its own requests has moved them.
                let body = json!({ "threadId": viewpoint.warp + 1, "allThreadsContinued": true });
                self.writer.event("continued", body);
                String::new()
            }
            (Err(error), Ok(Some(_))) if text.trim().contains(' ') => {
                return Err(format!("{error} Use the editor for breakpoints and to restart."));
            }
            (Err(error), _) => return Err(error),
        };
        Ok(json!({ "result": result.trim_end(), "variablesReference": 0 }))
    }

    /// Finds the variable that a request names: a child of its `variablesReference`, or without
    /// one, the name as an expression.
    pub(super) fn named_variable(&mut self, arguments: &Value) -> Answer<(Viewpoint, Expression)> {
        let name = arguments["name"].as_str().unwrap_or_default();
        if arguments["variablesReference"].as_u64().unwrap_or(0) == 0 {
            return Ok((self.viewpoint(arguments), Expression::parse(name)?));
        }
        let (viewpoint, children) = self.children(arguments)?;
        let child = children.into_iter().find(|child| child.name == name).ok_or(STALE)?;
        let expression = Expression::parse(
            &child.expression.ok_or_else(|| format!("`{name}` has no place here."))?,
        )?;
        Ok((Viewpoint { lane: child.lane, ..viewpoint }, expression))
    }

    /// Returns the frame that the request names, or else the innermost frame of the warp in focus.
    fn viewpoint(&self, arguments: &Value) -> Viewpoint {
        by_id(&self.frames, &arguments["frameId"]).copied().unwrap_or(Viewpoint {
            warp: self.warp,
            frame: 0,
            lane: None,
        })
    }

    /// Returns the variables inside the request's `variablesReference`.
    fn children(&mut self, arguments: &Value) -> Answer<(Viewpoint, Vec<Variable>)> {
        let (viewpoint, node) =
            by_id(&self.references, &arguments["variablesReference"]).ok_or(STALE)?.clone();
        let Reply::Variables(children) = self.controller.ask(Query::Variables(viewpoint, node))?
        else {
            return Err(STALE.into());
        };
        Ok((viewpoint, children))
    }

    /// Sends a query whose reply is one variable, and describes that.
    fn ask_variable(&mut self, viewpoint: Viewpoint, query: Query) -> Answer<Value> {
        let Reply::Variables(mut found) = self.controller.ask(query)? else {
            return Err(STALE.into());
        };
        Ok(self.describe(viewpoint, found.remove(0)))
    }

    /// Converts a variable to the protocol's form.
    fn describe(
        &mut self,
        viewpoint: Viewpoint,
        Variable { name, value, expression, lane, has_children }: Variable,
    ) -> Value {
        let parent = expression.clone().filter(|_| has_children);
        let reference = parent.map_or(0, |text| {
            self.new_reference(Viewpoint { lane, ..viewpoint }, Node::Expression(text))
        });
        let mut variable = json!({ "name": name, "value": value, "variablesReference": reference });
        if let Some(expression) = expression.filter(|_| lane.is_none()) {
            variable["evaluateName"] = expression.into();
        }
        variable
    }

    /// Returns a new `variablesReference`, by which the editor can ask for the node's children.
    fn new_reference(&mut self, viewpoint: Viewpoint, node: Node) -> usize {
        self.references.push((viewpoint, node));
        self.references.len()
    }
}
