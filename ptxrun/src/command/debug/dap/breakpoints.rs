//! The requests that set breakpoints. Each replaces a whole group: all breakpoints of its kind, or
//! all in its source.

use ptxrun_debugger::Answer;
use ptxrun_debugger::protocol::{Expression, Placement, Query, Reply, Spot, Trigger};
use serde_json::{Value, json};

use super::Adapter;

/// Returns the elements of a JSON array. Any other value has none.
fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Adapter {
    pub(super) fn set_line_breakpoints(&mut self, arguments: &Value) -> Value {
        let source = &arguments["source"];
        let module = self.module(&source["sourceReference"]).map(|(name, _)| name.clone());
        let file = module
            .or(source["path"].as_str().map(|it| self.path_from_editor(it)))
            .unwrap_or_default();
        let shift = 1 - self.first_line;
        self.replace_group(format!("in {file}"), &arguments["breakpoints"], |wanted| {
            let line = wanted["line"]
                .as_u64()
                .and_then(|line| u32::try_from(line.saturating_add(shift)).ok());
            Ok(Trigger::Code(Spot::Line(file.clone(), line.ok_or("The breakpoint has no line.")?)))
        })
    }

    pub(super) fn set_function_breakpoints(&mut self, arguments: &Value) -> Value {
        self.replace_group("functions".into(), &arguments["breakpoints"], |wanted| {
            Ok(Trigger::Code(Spot::Name(
                wanted["name"].as_str().ok_or("The breakpoint has no name.")?.into(),
            )))
        })
    }

    /// Sets the stops at divergence and at launches, which the protocol calls exception filters.
    pub(super) fn set_filters(&mut self, arguments: &Value) -> Value {
        self.replace_group("filters".into(), &arguments["filters"], |filter| {
            match filter.as_str() {
                Some("divergence") => Ok(Trigger::Divergence),
                Some("nan") => Ok(Trigger::Nan),
                Some("launch") => Ok(Trigger::LaunchStart),
                Some("end") => Ok(Trigger::LaunchEnd),
                _ => Err(format!("There is no filter {filter}.")),
            }
        })
    }

    /// Tells the editor whether a variable can be watched, and by which `dataId`.
    pub(super) fn data_breakpoint_info(&mut self, arguments: &Value) -> Value {
        match self
            .named_variable(arguments)
            .and_then(|(viewpoint, it)| self.controller.ask(Query::Watch(Some(viewpoint), it)))
        {
            Ok(Reply::Watch(watch)) => {
                let info = json!({
                    "dataId": self.watches.len().to_string(),
                    "description": watch.text,
                    "accessTypes": ["write"],
                });
                self.watches.push(watch);
                info
            }
            other => json!({ "dataId": null, "description": other.err().unwrap_or_default() }),
        }
    }

    pub(super) fn set_data_breakpoints(&mut self, arguments: &Value) -> Value {
        let watches = self.watches.clone();
        self.replace_group("data".into(), &arguments["breakpoints"], |wanted| {
            if wanted["condition"].as_str().is_some_and(|condition| !condition.trim().is_empty()) {
                return Err("A condition on a data breakpoint is not implemented.".into());
            }
            let watch =
                wanted["dataId"].as_str().and_then(|id| watches.get(id.parse::<usize>().ok()?));
            Ok(Trigger::Watch(watch.ok_or("The data breakpoint is from another session.")?.clone()))
        })
    }

    /// Describes a breakpoint that has found code.
    pub(super) fn verified(&self, number: u32, placement: &Placement) -> Value {
        let mut breakpoint = json!({ "id": number, "verified": true, "message": placement.text });
        let is_line = |trigger: &Trigger| matches!(trigger, Trigger::Code(Spot::Line(..)));
        if self
            .controller
            .entries
            .iter()
            .any(|entry| entry.breakpoint.number == number && is_line(&entry.breakpoint.trigger))
        {
            breakpoint["line"] = (u64::from(placement.line) + self.first_line - 1).into();
        }
        breakpoint
    }

    /// Replaces a group by the breakpoints in the array `wanted`, and returns the response.
    /// `trigger` reads one element of that array.
    fn replace_group(
        &mut self,
        group: String,
        wanted: &Value,
        trigger: impl Fn(&Value) -> Answer<Trigger>,
    ) -> Value {
        let old = self.groups.remove(&group).unwrap_or_default();
        self.controller.remove(|number| old.contains(&number));
        let add = |wanted: &Value| {
            let condition = wanted["condition"]
                .as_str()
                .filter(|text| !text.trim().is_empty())
                .map(Expression::parse)
                .transpose();
            let outcome =
                condition.and_then(|condition| Ok(self.add(&group, trigger(wanted)?, condition)));
            outcome.unwrap_or_else(
                |error| json!({ "verified": false, "reason": "failed", "message": error }),
            )
        };
        json!({ "breakpoints": elements(wanted).map(add).collect::<Vec<_>>() })
    }

    /// Adds one breakpoint to a group, and describes it for the editor.
    fn add(&mut self, group: &str, trigger: Trigger, condition: Option<Expression>) -> Value {
        let found = match &trigger {
            Trigger::Code(spot) if self.controller.is_stopped() => {
                Some(self.controller.ask(Query::Place(spot.clone())))
            }
            Trigger::Code(_) => Some(Err("Its code has not been launched yet.".into())),
            _ => None,
        };
        let placement = if let Some(Ok(Reply::Placement(placement))) = &found {
            Some(placement.clone())
        } else {
            None
        };
        let number = self.controller.add(trigger, condition, placement.clone());
        self.groups.entry(group.into()).or_default().push(number);
        match (placement, found) {
            (Some(placement), _) => self.verified(number, &placement),
            (_, Some(Err(why))) => {
                json!({ "id": number, "verified": false, "reason": "pending", "message": why })
            }
            _ => json!({ "id": number, "verified": true }),
        }
    }
}
