//! Answers an editor's queries for threads, frames and the tree of variables. A warp is shown as a
//! thread.

use std::collections::HashSet;

use ptxrun_observe::dwarf::Type;

use super::data::unavailable;
use super::lanes_named;
use super::warps::picture;
use crate::Answer;
use crate::expression::{Expression, Format, Level, levels};
use crate::protocol::{Frame, Node, Variable, Viewpoint};
use crate::session::{Focus, Session};

/// The most elements that are listed for an array.
const MAX_ELEMENTS: u64 = 256;

/// Makes a row that can be neither opened nor set.
fn remark(name: String, value: String) -> Variable {
    Variable { name, value, expression: None, lane: None, has_children: false }
}

impl Session<'_> {
    pub(super) fn threads(&mut self) -> Vec<(usize, String)> {
        let block = self.focus.block;
        let mut threads = Vec::new();
        for warp in 0..self.warps() {
            if let Some(group) = self.groups(block, warp).first() {
                threads.push((
                    warp,
                    format!("block {block}, warp {warp}, mask {:#010x}", group.lanes),
                ));
            }
        }
        threads
    }

    pub(super) fn stack(&mut self, warp: usize) -> Answer<Vec<Frame>> {
        let listing = self.listing();
        let focus = self.seen_from(Viewpoint { warp, frame: 0, lane: None })?;
        let group = self.group(focus)?;
        let frame = |level: Level| Frame {
            function: self.function_name(&group, level),
            file: level
                .position
                .map_or(&*listing.module.module.source().name, |it| listing.module.file(it))
                .into(),
            line: level
                .position
                .map_or(listing.ptx_line(group.stack[level.call].site), |it| it.line),
            is_ptx: level.position.is_none(),
        };
        Ok(levels(listing, &group.stack).into_iter().map(frame).collect())
    }

    /// Returns a node's children. Those of a scalar on which lanes differ are its lanes.
    pub(super) fn variables(&mut self, viewpoint: Viewpoint, node: &Node) -> Answer<Vec<Variable>> {
        let focus = self.seen_from(viewpoint)?;
        let same = |name: &String| (name.clone(), name.clone());
        let children: Vec<(String, String)> = match node {
            Node::Lanes => {
                let census = self.census(focus.warp);
                let rows = census.iter().map(|set| (lanes_named(set.lanes), set.state.clone()));
                let rows = [("picture".into(), picture(&census))].into_iter().chain(rows);
                return Ok(rows.map(|(name, value)| remark(name, value)).collect());
            }
            Node::Locals => self.in_lane(focus, |scope| {
                Ok(scope.variables().iter().map(|it| same(&it.name)).collect())
            })?,
            Node::Registers => self.in_lane(focus, |scope| {
                Ok(scope.registers().all.iter().map(|it| same(&it.name)).collect())
            })?,
            Node::Expression(text) => {
                let expression = Expression::parse(text)?;
                if self.varies(focus, &expression)? {
                    let lanes = self.across(focus, |_| ())?.into_iter().map(|(lane, ())| Focus {
                        lane,
                        is_pinned: true,
                        ..focus
                    });
                    return Ok(lanes
                        .map(|one| self.variable_or_error(one, format!("lane {}", one.lane), text))
                        .collect());
                }
                self.parts(focus, &expression)?
            }
        };
        let mut seen = HashSet::new();
        let visible = children.into_iter().filter(|(name, _)| seen.insert(name.clone()));
        Ok(visible.map(|(name, text)| self.variable_or_error(focus, name, &text)).collect())
    }

    pub(super) fn variable(
        &mut self,
        focus: Focus,
        name: String,
        expression: &Expression,
        format: Format,
    ) -> Answer<Variable> {
        Ok(Variable {
            name,
            value: self.folded(focus, format, ", ", |scope| scope.evaluate(expression))?,
            expression: Some(expression.to_string()),
            lane: focus.is_pinned.then_some(focus.lane as u32),
            has_children: self.varies(focus, expression)?
                || !self.parts(focus, expression)?.is_empty(),
        })
    }

    fn variable_or_error(&mut self, focus: Focus, name: String, text: &str) -> Variable {
        let variable = Expression::parse(text)
            .and_then(|it| self.variable(focus, name.clone(), &it, Format::Natural));
        variable.unwrap_or_else(|error| remark(name, format!("<{}>", unavailable(text, &error))))
    }

    /// Whether an expression is a scalar on which the focused lanes differ.
    fn varies(&mut self, focus: Focus, expression: &Expression) -> Answer<bool> {
        let bits = self.across(focus, |scope| {
            let value = scope.evaluate(expression).ok()?;
            scope.bits(value.place, value.scalar()?).ok()
        })?;
        Ok(bits.iter().any(|(_, own)| *own != bits[0].1))
    }

    /// Returns the name and the expression of each member or element, or of what a pointer leads
    /// to.
    fn parts(&mut self, focus: Focus, whole: &Expression) -> Answer<Vec<(String, String)>> {
        self.in_lane(focus, |scope| {
            let text = whole.to_string();
            let text = if text.contains(|it: char| !it.is_alphanumeric() && !"_%$.[]".contains(it))
            {
                format!("({text})")
            } else {
                text
            };
            Ok(match scope.evaluate(whole).map_or(Type::Void, |value| value.ty) {
                Type::Struct(index) => scope
                    .members(index)
                    .into_iter()
                    .map(|it| (it.name.clone(), format!("{text}.{}", it.name)))
                    .collect(),
                Type::Array(_, length) => (0..length.clamp(1, MAX_ELEMENTS))
                    .map(|at| (format!("[{at}]"), format!("{text}[{at}]")))
                    .collect(),
                Type::Pointer(to) if !matches!(*to, Type::Void) => {
                    vec![("*".into(), format!("*{text}"))]
                }
                _ => Vec::new(),
            })
        })
    }
}
