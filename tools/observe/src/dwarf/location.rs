//! Parses the DWARF location expressions that nvcc writes.

use gimli::Reader as _;

use super::entries::Reader;
use super::sections::Sections;

/// Where a variable's value is.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    /// In the PTX register with this name.
    Register(String),
    /// In memory, at the address that these steps compute from the base.
    Memory(Base, Vec<Step>),
    Constant(u64),
    /// An expression that nvcc is not known to write.
    NotUnderstood,
}

/// Where the computation of an address starts.
#[derive(Clone, Debug, PartialEq)]
pub enum Base {
    /// The address of a PTX variable.
    Symbol(String),
    /// The value of a register.
    Register(String),
}

/// One step in the computation of an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Add(u64),
    Dereference,
}

/// Reads a register's number, which is its name as big-endian ASCII: `%r1` is `0x257231`. That does
/// not fit the 16 bits that gimli's own parser has for it.
fn register_name(bytes: &mut Reader) -> Option<String> {
    let mut number = 0_u128;
    for shift in (0..u128::BITS).step_by(7) {
        let byte = bytes.read_u8().ok()?;
        number |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return String::from_utf8(
                number.to_be_bytes().into_iter().skip_while(|&it| it == 0).collect(),
            )
            .ok();
        }
    }
    None
}

impl Location {
    pub(super) fn parse(bytes: Reader, sections: &Sections) -> Self {
        parse(bytes, sections).unwrap_or(Self::NotUnderstood)
    }
}

fn parse(mut bytes: Reader, sections: &Sections) -> Option<Location> {
    let constant = |value, rest: Reader| {
        (*rest == [gimli::DW_OP_stack_value.0]).then_some(Location::Constant(value))
    };
    let (base, offset) = match gimli::DwOp(bytes.read_u8().ok()?) {
        gimli::DW_OP_regx => {
            return register_name(&mut bytes).filter(|_| bytes.is_empty()).map(Location::Register);
        }
        gimli::DW_OP_constu => return constant(bytes.read_uleb128().ok()?, bytes),
        gimli::DW_OP_consts => return constant(bytes.read_sleb128().ok()? as u64, bytes),
        gimli::DW_OP_bregx => {
            (Base::Register(register_name(&mut bytes)?), bytes.read_sleb128().ok()? as u64)
        }
        gimli::DW_OP_addr => {
            let (name, offset) = sections.symbol(bytes.read_u64().ok()?)?;
            (Base::Symbol(name.into()), offset)
        }
        _ => return None,
    };
    let mut steps = vec![Step::Add(offset)];
    while let Ok(operation) = bytes.read_u8() {
        steps.push(match gimli::DwOp(operation) {
            gimli::DW_OP_plus_uconst => Step::Add(bytes.read_uleb128().ok()?),
            gimli::DW_OP_deref => Step::Dereference,
            _ => return None,
        });
    }
    Some(Location::Memory(base, steps))
}
