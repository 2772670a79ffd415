//! Source positions and DWARF sections.

use crate::{LocationId, Module, Type};

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub index: u32,
    /// As written, with its escapes.
    pub name: String,
    pub timestamp_and_size: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

/// A `.loc` directive.
#[derive(Clone, Debug)]
pub struct Location {
    pub position: Position,
    pub inlined: Option<Inlined>,
}

#[derive(Clone, Debug)]
pub struct Inlined {
    /// Points into `.debug_str`.
    pub function_name: DebugAddress,
    /// The call, which always has a lower id.
    pub at: LocationId,
}

/// A label, variable, function or section, plus a number of bytes.
#[derive(Clone, Debug)]
pub struct DebugAddress {
    pub name: String,
    pub offset: i64,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub data: Vec<Datum>,
}

#[derive(Clone, Debug)]
pub enum Datum {
    Label(String),
    Bytes(Vec<u8>),
    Integer(Type, i64),
    Address(Type, DebugAddress),
    /// The first label minus the second.
    Distance(Type, Box<[String; 2]>),
}

impl Module {
    pub fn file_name(&self, index: u32) -> Option<String> {
        self.files.iter().find(|file| file.index == index).map(|file| unescape(&file.name))
    }

    /// The NUL-terminated string at a label of a debug section.
    pub fn debug_string(&self, address: &DebugAddress) -> Option<String> {
        let from_label = self.sections.iter().find_map(|section| {
            let is_label =
                |datum: &Datum| matches!(datum, Datum::Label(name) if *name == address.name);
            let start = if section.name == address.name {
                0
            } else {
                section.data.iter().position(is_label)?
            };
            Some(&section.data[start..])
        })?;
        let bytes = from_label.iter().flat_map(|datum| match datum {
            Datum::Bytes(bytes) => &bytes[..],
            _ => &[],
        });
        let text: Vec<u8> =
            bytes.skip(address.offset.try_into().ok()?).copied().take_while(|&b| b != 0).collect();
        Some(String::from_utf8_lossy(&text).into_owned())
    }
}

/// Compilers write a backslash or quote with a backslash before it, and other bytes in octal.
fn unescape(text: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = text.as_bytes();
    loop {
        let (byte, tail) = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | (c & 7), tail)
            }
            [b'\\', byte @ (b'\\' | b'"'), tail @ ..] | [byte, tail @ ..] => (*byte, tail),
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
        bytes.push(byte);
        rest = tail;
    }
}
