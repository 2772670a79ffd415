//! Assembles a module's debug sections into bytes.
//!
//! PTX has no addresses, so labels and variables get made-up ones that can be decoded again. A
//! statement's has its function's number plus 1 in the high half, and its index in the low half. A
//! variable's has [`SYMBOL`] and its index in the high half, and an offset in the low half.

use std::ops::Range;

use ptx_parser::{Datum, FunctionId, Module, StatementKind};
use rustc_hash::FxHashMap;

/// The bit that marks the address of a variable.
const SYMBOL: u64 = 1 << 62;

#[derive(Default)]
pub struct Sections<'a> {
    pub bytes: FxHashMap<&'a str, Vec<u8>>,
    symbols: Vec<&'a str>,
}

fn size(datum: &Datum) -> usize {
    match datum {
        Datum::Label(_) => 0,
        Datum::Bytes(bytes) => bytes.len(),
        Datum::Integer(ty, _) | Datum::Address(ty, _) | Datum::Distance(ty, _) => {
            ty.bytes() as usize
        }
    }
}

/// Returns the address of each label: a made-up one in code, or its offset in a section.
fn labels(module: &Module) -> FxHashMap<&str, u64> {
    let mut labels = FxHashMap::default();
    for (number, function) in (1_u64..).zip(&module.functions) {
        let Some(body) = &function.body else { continue };
        for (index, statement) in (0..).zip(&body.statements) {
            if let StatementKind::Label(id) = statement.kind {
                labels.insert(&*body[id].name, number << 32 | index);
            }
        }
    }
    let mut ends = FxHashMap::<&str, u64>::default();
    for section in &module.sections {
        let end = ends.entry(&section.name).or_default();
        for datum in &section.data {
            if let Datum::Label(name) = datum {
                labels.insert(name, *end);
            }
            *end += size(datum) as u64;
        }
    }
    labels
}

impl<'a> Sections<'a> {
    pub fn assemble(module: &'a Module) -> Self {
        let mut sections = Self::default();
        let labels = labels(module);
        let mut address = |name: &'a str| match labels.get(name) {
            Some(&address) => address,
            None if name.starts_with('.') => 0,
            None => {
                sections.symbols.push(name);
                SYMBOL | (sections.symbols.len() as u64 - 1) << 32
            }
        };
        let mut bytes = FxHashMap::<_, Vec<u8>>::default();
        for section in &module.sections {
            let bytes = bytes.entry(&*section.name).or_default();
            for datum in &section.data {
                let value = match datum {
                    Datum::Label(_) => continue,
                    Datum::Bytes(more) => {
                        bytes.extend(more);
                        continue;
                    }
                    Datum::Integer(_, value) => *value as u64,
                    Datum::Address(_, it) => address(&it.name).wrapping_add_signed(it.offset),
                    Datum::Distance(_, ends) => address(&ends[0]).wrapping_sub(address(&ends[1])),
                };
                bytes.extend(u128::from(value).to_le_bytes().iter().take(size(datum)));
            }
        }
        Self { bytes, ..sections }
    }

    /// Decodes an address into a variable's name and the offset within it.
    pub fn symbol(&self, address: u64) -> Option<(&'a str, u64)> {
        let name = self.symbols.get((address.checked_sub(SYMBOL)? >> 32) as usize)?;
        Some((name, address & u64::from(u32::MAX)))
    }
}

/// Decodes a range of code addresses into a function and a range of its statements.
pub fn statements(range: gimli::Range) -> Option<(FunctionId, Range<u32>)> {
    let function = (range.begin >> 32).checked_sub(1).filter(|_| range.begin < SYMBOL)?;
    Some((FunctionId(function as u32), range.begin as u32..range.end as u32))
}
