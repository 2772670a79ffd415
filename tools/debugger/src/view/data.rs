//! The commands that show data: `print`, `x`, `info registers` and `info locals`.

use ptxrun_observe::dwarf::{Encoding, Scalar, Type};

use crate::Answer;
use crate::expression::{
    Expression, Format, INT, Place, Scope, Value, fold, show_address, show_scalar,
};
use crate::names::Named;
use crate::session::{Focus, Session};

const MAX_EXAMINED: u64 = 1 << 16;

impl Session<'_> {
    /// Formats what `value` gives across the focused lanes. It is an error only if it fails in all.
    pub(super) fn folded(
        &mut self,
        focus: Focus,
        format: Format,
        separator: &str,
        value: impl Fn(&mut Scope) -> Answer<Value>,
    ) -> Answer<String> {
        let mut texts =
            self.across(focus, |scope| value(scope).and_then(|value| scope.show(&value, format)))?;
        if texts.iter().all(|(_, text)| text.is_err()) {
            return texts.remove(0).1;
        }
        Ok(fold(
            texts
                .into_iter()
                .map(|(lane, text)| (lane, text.unwrap_or_else(|error| format!("<{error}>")))),
            separator,
        ))
    }

    /// Formats a line such as `x = 3`.
    fn equation(
        &mut self,
        name: &str,
        format: Format,
        value: impl Fn(&mut Scope) -> Answer<Value>,
    ) -> Answer<String> {
        let separator = format!("\n{}", " ".repeat(name.chars().count() + 3));
        Ok(format!("{name} = {}\n", self.folded(self.focus, format, &separator, value)?))
    }

    pub(super) fn print(&mut self, expression: &Expression, format: Format) -> Answer<String> {
        self.equation(&expression.to_string(), format, |scope| scope.evaluate(expression))
    }

    pub(super) fn registers(&mut self, wanted: &[String], format: Format) -> Answer<String> {
        if !wanted.is_empty() {
            return wanted
                .iter()
                .map(|name| self.print(&Expression::parse(name)?, format))
                .collect();
        }
        let listing = self.listing();
        let site = self.in_lane(self.focus, |scope| Ok(scope.call().site))?;
        let all = &self.prepared.names.of(listing, site.function).all;
        let value = |named: &Named| Value {
            ty: Type::Scalar(named.scalar),
            place: Place::Register(named.register),
        };
        all.iter().map(|named| self.equation(&named.name, format, |_| Ok(value(named)))).collect()
    }

    pub(super) fn locals(&mut self, parameters_only: bool) -> Answer<String> {
        let describe = |scope: &mut Scope| {
            let variables = scope
                .variables()
                .into_iter()
                .enumerate()
                .filter(|(_, it)| it.is_parameter || !parameters_only);
            let names: Vec<_> = variables.map(|(index, it)| (index, it.name.clone())).collect();
            if names.is_empty() {
                scope.why_no_variables().map_or(Ok(names), Err)
            } else {
                Ok(names)
            }
        };
        let names = self.in_lane(self.focus, describe)?;
        let show = |(index, name): &(usize, String)| {
            let text = self
                .equation(name, Format::Natural, |scope| scope.variable(scope.variables()[*index]));
            text.unwrap_or_else(|error| format!("{name} = <{}>\n", unavailable(name, &error)))
        };
        Ok(if names.is_empty() {
            "No variables.\n".into()
        } else {
            names.iter().map(show).collect()
        })
    }

    pub(super) fn examine(
        &mut self,
        address: &Expression,
        count: u64,
        format: Format,
        bytes: Option<u8>,
    ) -> Answer<String> {
        if count > MAX_EXAMINED {
            return Err(format!("`x` shows at most {MAX_EXAMINED} values."));
        }
        self.in_lane(self.focus, |scope| {
            let (start, mut ty) = scope.address(address)?;
            while let Type::Array(element, _) = ty {
                ty = (*element).clone();
            }
            let own = Value { ty, place: Place::Bits(0) }.scalar().unwrap_or(INT);
            let is_float = matches!(own.encoding, Encoding::Float | Encoding::BrainFloat);
            let scalar = match (format, bytes) {
                (Format::Natural, None) => own,
                (Format::Float, None) if is_float => own,
                (Format::Float, None) => INT,
                (Format::Character, None) => Scalar { bytes: 1, ..INT },
                _ => Scalar { bytes: bytes.unwrap_or(own.bytes), ..INT },
            };
            let mut text = String::new();
            let in_a_row = if scalar.bytes < 4 { 8 } else { 4 };
            for index in 0..count {
                let at = start.wrapping_add(index * u64::from(scalar.bytes));
                let bits = match scope.load(at, scalar.bytes) {
                    Err(error) if index > 0 => return Ok(format!("{text}\n{error}\n")),
                    bits => bits?,
                };
                if index % in_a_row == 0 {
                    text += &format!("{}{}:", if index == 0 { "" } else { "\n" }, show_address(at));
                }
                text += &format!("\t{}", show_scalar(scalar, bits, format));
            }
            Ok(text + "\n")
        })
    }
}

/// Shortens an error about a variable, to stand in place of its value.
pub(super) fn unavailable<'a>(name: &str, error: &'a str) -> &'a str {
    error.strip_prefix(&format!("`{name}` has ")).unwrap_or(error).trim_end_matches('.')
}
