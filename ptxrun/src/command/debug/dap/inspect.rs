//! The requests that look at a stopped launch.

use ptxrun_debugger::Answer;
use ptxrun_debugger::command::Command;
use ptxrun_debugger::protocol::{
    Expression, Format, Frame, Node, Query, Refocus, Reply, Variable, Viewpoint,
};
use serde_json::{Value, json};

use super::Adapter;

/// Ids count from 1.
fn by_id<'a, T>(all: &'a [T], id: &Value) -> Option<&'a T> {
    all.get((id.as_u64()? as usize).checked_sub(1)?)
}

const STALE: &str = "That belongs to an earlier stop.";

impl Adapter {
    /// An editor needs a thread to pause, so there is one while nothing is stopped.
    pub(super) fn threads(&mut self) -> Value {
        let threads = match self.controller.ask(Query::Threads) {
            Ok(Reply::Threads(threads)) => threads,
            _ => vec![(self.warp, "running".into())],
        };
        json!({ "threads": Vec::from_iter(threads.iter().map(|(warp, name)| json!({ "id": warp + 1, "name": name }))) })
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
            described.push(json!({ "id": self.frames.len(), "name": frame.function, "source": source, "line": line, "column": 1 }));
        }
        Ok(json!({ "stackFrames": described, "totalFrames": frames.len() }))
    }

    fn source_of(&mut self, Frame { file, is_ptx, .. }: &Frame) -> Answer<Value> {
        let path = self.folder.join(file);
        let name = file.rsplit('/').next();
        if !is_ptx || path.extension().is_some_and(|extension| extension == "ptx") && path.is_file()
        {
            return Ok(json!({ "name": name, "path": path.to_string_lossy() }));
        }
        let Reply::Text(text) = self.controller.ask(Query::Ptx)? else { return Err(STALE.into()) };
        let module = (file.clone(), text);
        let index = self.modules.iter().position(|known| *known == module).unwrap_or_else(|| {
            self.modules.push(module);
            self.modules.len() - 1
        });
        Ok(json!({ "name": name, "sourceReference": index + 1 }))
    }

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
            let mut scope = json!({ "name": name, "variablesReference": self.new_reference(viewpoint, node), "expensive": false });
            if let Some(hint) = hint { scope["presentationHint"] = hint.into(); }
            scope
        });
        Ok(json!({ "scopes": scopes }))
    }

    pub(super) fn variables(&mut self, arguments: &Value) -> Answer<Value> {
        let (viewpoint, children) = self.children(arguments)?;
        Ok(
            json!({ "variables": Vec::from_iter(children.into_iter().map(|child| self.describe(viewpoint, child))) }),
        )
    }

    pub(super) fn set_variable(&mut self, arguments: &Value) -> Answer<Value> {
        let (viewpoint, target) = self.named_variable(arguments)?;
        let source = Expression::parse(arguments["value"].as_str().unwrap_or_default())?;
        self.ask_variable(viewpoint, Query::SetIn(viewpoint, target, source))
    }

    /// In the debug console, what is no expression may be a command.
    pub(super) fn evaluate(&mut self, arguments: &Value) -> Answer<Value> {
        let text = arguments["expression"].as_str().unwrap_or_default();
        let viewpoint = self.viewpoint(arguments);
        let format =
            if arguments["format"]["hex"] == true { Format::Hexadecimal } else { Format::Natural };
        let value = Expression::parse(text)
            .and_then(|it| self.ask_variable(viewpoint, Query::Evaluate(viewpoint, it, format)));
        let result = match (value, Command::parse(text)) {
            (Ok(value), _) => {
                return Ok(
                    json!({ "result": value["value"], "variablesReference": value["variablesReference"] }),
                );
            }
            (Err(error), _) if arguments["context"] != "repl" => return Err(error),
            (_, Ok(Some(Command::Say(text)))) => text,
            (_, Ok(Some(Command::Ask(query)))) => {
                self.focus(viewpoint.warp)?;
                let _the_warp_may_have_exited =
                    self.controller.ask(Query::Focus(Refocus::Frame(viewpoint.frame)));
                self.controller.ask_text(query)?
            }
            (_, Ok(Some(Command::Move(motion, count)))) => self
                .focus(viewpoint.warp)
                .and_then(|()| self.controller.resume(motion, count))
                .map(|()| String::new())?,
            (Err(error), Ok(Some(_))) if text.trim().contains(' ') => {
                return Err(format!("{error} Use the editor for breakpoints and to restart."));
            }
            (Err(error), _) => return Err(error),
        };
        Ok(json!({ "result": result.trim_end(), "variablesReference": 0 }))
    }

    /// The child with the request's name, or without a parent, that name as an expression.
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

    fn viewpoint(&self, arguments: &Value) -> Viewpoint {
        by_id(&self.frames, &arguments["frameId"]).copied().unwrap_or(Viewpoint {
            warp: self.warp,
            frame: 0,
            lane: None,
        })
    }

    fn children(&mut self, arguments: &Value) -> Answer<(Viewpoint, Vec<Variable>)> {
        let (viewpoint, node) =
            by_id(&self.references, &arguments["variablesReference"]).ok_or(STALE)?.clone();
        let Reply::Variables(children) = self.controller.ask(Query::Variables(viewpoint, node))?
        else {
            return Err(STALE.into());
        };
        Ok((viewpoint, children))
    }

    fn ask_variable(&mut self, viewpoint: Viewpoint, query: Query) -> Answer<Value> {
        let Reply::Variables(mut found) = self.controller.ask(query)? else {
            return Err(STALE.into());
        };
        Ok(self.describe(viewpoint, found.remove(0)))
    }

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

    fn new_reference(&mut self, viewpoint: Viewpoint, node: Node) -> usize {
        self.references.push((viewpoint, node));
        self.references.len()
    }
}
