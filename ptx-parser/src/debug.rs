//! Debug information: source positions and DWARF sections.

use crate::{LocationId, Module, Type};

/// A `.file` directive.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// The number by which `.loc` directives refer to the file.
    pub index: u32,
    /// The path as it is written, with its escapes. [`Module::file_name`] decodes them.
    pub name: String,
    pub timestamp_and_size: Option<(u64, u64)>,
}

/// A place in a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// The [`SourceFile::index`] of the file.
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

/// The call through which a location's code was inlined.
#[derive(Clone, Debug)]
pub struct Inlined {
    /// The address of the inlined function's name in `.debug_str`.
    pub function_name: DebugAddress,
    /// The location of the call. Its id is always lower than that of the inlined location, so a
    /// chain of calls has no cycle.
    pub at: LocationId,
}

/// A label, variable, function or section, plus a number of bytes.
#[derive(Clone, Debug)]
pub struct DebugAddress {
    pub name: String,
    pub offset: i64,
}

/// A `.section` directive, which holds DWARF data.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub data: Vec<Datum>,
}

/// One entry of a [`Section`]. An entry's `Type` gives its width.
#[derive(Clone, Debug)]
pub enum Datum {
    Label(String),
    /// A run of consecutive `.b8` values.
    Bytes(Vec<u8>),
    Integer(Type, i64),
    Address(Type, DebugAddress),
    /// The address of the first label minus that of the second.
    Distance(Type, Box<[String; 2]>),
}

impl Module {
    /// Returns the path of the `.file` with this index, with its escapes decoded.
    pub fn file_name(&self, index: u32) -> Option<String> {
        self.files.iter().find(|file| file.index == index).map(|file| unescape(&file.name))
    }

    /// Returns the NUL-terminated string at an address in a debug section.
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

/// Decodes a quoted path. Compilers put a backslash before a backslash or a quote, and write other
/// special bytes as a backslash and three octal digits.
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
