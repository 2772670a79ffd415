//! Checks arguments whose types are known against a kernel's parameters.

use ptxrun_machine::decode::Parameter;

use crate::names::plain_name;
use crate::{Error, Kernel, Result};

/// The type of an argument, as far as the caller knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Integer,
    Float,
    Pointer,
    /// Untyped bytes, which fit any parameter of their size.
    Bytes,
}

impl Kernel {
    /// Lays out the arguments of a launch.
    pub fn pack(&self, arguments: &[(ValueKind, &[u8])]) -> Result<Vec<u8>> {
        let given = arguments.len();
        let wanted = self.parameters().len();
        if given != wanted {
            return Err(self.wrong_arguments(&format!(
                "wrong number of arguments: {given} given, {wanted} wanted"
            )));
        }
        let mut packed = vec![0; self.parameter_bytes()];
        for (index, (parameter, &(kind, bytes))) in
            self.parameters().iter().zip(arguments).enumerate()
        {
            if bytes.len() != parameter.size as usize || !accepts(parameter, kind) {
                let given = match kind {
                    ValueKind::Integer => format!("an integer of {} bits", bytes.len() * 8),
                    ValueKind::Float => format!("a float of {} bits", bytes.len() * 8),
                    ValueKind::Pointer => "a buffer".into(),
                    ValueKind::Bytes => format!("{} bytes", bytes.len()),
                };
                let problem = format!(
                    "argument {index} is {given}, but the parameter is {}",
                    describe(parameter)
                );
                return Err(self.wrong_arguments(&problem));
            }
            packed[parameter.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(packed)
    }

    /// Makes the error for arguments that do not fit. It gives the problem, and then the parameter
    /// list.
    pub fn wrong_arguments(&self, problem: &str) -> Error {
        let line = |(index, parameter): (usize, &Parameter)| {
            format!("\n  {index}: {}  {}", describe(parameter), parameter.name)
        };
        let list: String = self.parameters().iter().enumerate().map(line).collect();
        let list = if list.is_empty() { " none" } else { &list };
        Error::InvalidValue(format!("{problem}\nparameters of {}:{list}", plain_name(self.name())))
    }
}

fn accepts(parameter: &Parameter, kind: ValueKind) -> bool {
    let is_untyped = parameter.is_array || parameter.ty.is_untyped();
    is_untyped || kind == ValueKind::Bytes || parameter.ty.is_float() == (kind == ValueKind::Float)
}

fn describe(parameter: &Parameter) -> String {
    if parameter.is_array { format!("{} bytes", parameter.size) } else { parameter.ty.to_string() }
}
