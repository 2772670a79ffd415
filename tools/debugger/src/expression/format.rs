//! Formats values as text.

use ptxrun_machine::space::Space;
use ptxrun_observe::dwarf::{Encoding, Scalar, Type};
use ptxrun_observe::lane_ranges;
use serde::{Deserialize, Serialize};

use super::Place;
use super::arithmetic::Number;
use super::evaluate::MAX_NESTING;
use super::{Scope, Value};
use crate::Answer;
use ptxrun_machine::asynchronous::mbarrier::State;
use ptxrun_machine::asynchronous::tensor_map::{self, TensorMap};
use ptxrun_observe::short_name;

/// The most scalars that one value shows.
const MAX_SCALARS: u32 = 256;

/// The most characters of one value, and of each lane's where lanes differ.
const MAX_LENGTH: usize = 4096;
const MAX_LENGTH_IN_A_LANE: usize = 200;

fn cut(text: &str, length: usize) -> String {
    text.char_indices().nth(length).map_or(text.into(), |(end, _)| format!("{}...", &text[..end]))
}

/// Says what an `mbarrier` waits for.
pub fn show_mbarrier(state: State) -> String {
    format!("<mbarrier in a phase of parity {}, which {state}>", state.phase)
}

/// How a scalar is shown, as the letter in `print/x` selects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Format {
    /// As its type suggests, with numbers in decimal.
    #[default]
    Natural,
    Signed,
    Unsigned,
    Hexadecimal,
    Binary,
    Float,
    Character,
}

impl Format {
    pub fn of_letter(letter: char) -> Option<Self> {
        let all = [
            Self::Signed,
            Self::Unsigned,
            Self::Hexadecimal,
            Self::Binary,
            Self::Float,
            Self::Character,
        ];
        "duxtfc".find(letter).map(|index| all[index])
    }
}

/// Formats a scalar. A format never converts the value: it reads the same bits in another way.
pub fn show_scalar(scalar: Scalar, bits: u64, format: Format) -> String {
    let is_float = matches!(scalar.encoding, Encoding::Float | Encoding::BrainFloat);
    let encoding = match format {
        Format::Hexadecimal => return format!("{bits:#x}"),
        Format::Binary => return format!("{bits:#b}"),
        Format::Character => return format!("{} '{}'", bits as u8, (bits as u8).escape_ascii()),
        Format::Natural if scalar.encoding == Encoding::Boolean => return (bits != 0).to_string(),
        Format::Signed if !is_float => Encoding::Signed,
        Format::Unsigned if !is_float => Encoding::Unsigned,
        Format::Float if !is_float && scalar.bytes > 1 => Encoding::Float,
        _ => scalar.encoding,
    };
    let text = match Number::of(Scalar { encoding, ..scalar }, bits) {
        Number::Integer(value) => value.to_string(),
        Number::Float(value) if scalar.bytes < 8 => format!("{:?}", value as f32),
        Number::Float(value) => format!("{value:?}"),
    };
    text.strip_suffix(".0").map_or(text.clone(), String::from)
}

/// Formats a generic address, such as `@shared 0x10`.
pub fn show_address(generic: u64) -> String {
    match Space::resolve(generic) {
        (Space::Global, address) => format!("{address:#x}"),
        (space, address) => format!("@{} {address:#x}", format!("{space:?}").to_lowercase()),
    }
}

/// Joins the lanes' texts: as one text if all agree, and otherwise as in `[0-15] 1, [16-31] 2`.
/// `separator` goes between aggregates.
pub fn fold(texts: impl IntoIterator<Item = (usize, String)>, separator: &str) -> String {
    let mut distinct: Vec<(u32, String)> = Vec::new();
    for (lane, text) in texts {
        match distinct.iter_mut().find(|(_, known)| *known == text) {
            Some((lanes, _)) => *lanes |= 1 << lane,
            None => distinct.push((1 << lane, text)),
        }
    }
    if distinct.len() == 1 {
        return cut(&distinct[0].1, MAX_LENGTH);
    }
    let separator =
        if distinct.iter().any(|(_, text)| text.starts_with('{')) { separator } else { ", " };
    distinct
        .iter()
        .map(|(lanes, text)| {
            format!("[{}] {}", lane_ranges(*lanes), cut(text, MAX_LENGTH_IN_A_LANE))
        })
        .collect::<Vec<_>>()
        .join(separator)
}

impl Scope<'_, '_> {
    pub fn show(&mut self, value: &Value, format: Format) -> Answer<String> {
        self.show_within(value, format, &mut { MAX_SCALARS }, 0)
    }

    /// Decodes the value at an address, if it is an `mbarrier` or a tensor map.
    fn show_special(&mut self, ty: &Type, address: u64) -> Answer<Option<String>> {
        if matches!(ty, Type::Struct(index) if self.debug().structs[*index].name.starts_with("CUtensorMap"))
        {
            return self.show_tensor_map(address).map(Some);
        }
        if self.size_of(ty) != size_of::<u64>() as u64 {
            return Ok(None);
        }
        let mut barriers = self.block.memory().shared.mbarriers();
        Ok(barriers
            .find(|&(at, _)| Space::Shared.window() + u64::from(at) == address)
            .map(|it| show_mbarrier(it.1)))
    }

    pub fn show_tensor_map(&mut self, address: u64) -> Answer<String> {
        let mut bytes = [0; tensor_map::BYTES];
        for (offset, byte) in (0..).zip(&mut bytes) {
            *byte = self.load(address.wrapping_add(offset), 1)? as u8;
        }
        Ok(TensorMap::describe(bytes))
    }

    /// Names a type as C++ does. A structure comes with its members if it is `spelt_out`.
    pub fn show_type(&self, ty: &Type, is_spelt_out: bool) -> String {
        match ty {
            Type::Void => "void".into(),
            Type::Scalar(Scalar { encoding, bytes }) => match (encoding, bytes) {
                (Encoding::Boolean, _) => "bool".into(),
                (Encoding::BrainFloat, _) => "__nv_bfloat16".into(),
                (Encoding::Float, _) => {
                    ["__half", "float", "double"][bytes.ilog2() as usize - 1].into()
                }
                _ => format!(
                    "{}{}",
                    if *encoding == Encoding::Unsigned { "unsigned " } else { "" },
                    ["char", "short", "int", "long"][bytes.ilog2() as usize]
                ),
            },
            Type::Enumeration(scalar, all) => {
                let all: Vec<_> =
                    all.iter().map(|(name, value)| format!("{name} = {value}")).collect();
                format!(
                    "enum : {} {{{}}}",
                    self.show_type(&Type::Scalar(*scalar), false),
                    cut(&all.join(", "), MAX_LENGTH)
                )
            }
            Type::Pointer(to) => self.show_type(to, is_spelt_out) + " *",
            Type::Reference(to) => self.show_type(to, is_spelt_out) + " &",
            Type::Array(..) => {
                let (mut element, mut lengths) = (ty, String::new());
                while let Type::Array(inner, length) = element {
                    lengths += &format!("[{length}]");
                    element = inner;
                }
                format!("{} {lengths}", self.show_type(element, is_spelt_out))
            }
            Type::Struct(index) => {
                let name = format!("struct {}", short_name(&self.debug().structs[*index].name));
                if !is_spelt_out {
                    return name;
                }
                let members = self
                    .members(*index)
                    .into_iter()
                    .map(|it| format!("    {}: {}\n", it.name, self.show_type(&it.ty, false)));
                format!("{name} {{\n{}}}", cut(&members.collect::<String>(), MAX_LENGTH))
            }
        }
    }

    fn show_within(
        &mut self,
        value: &Value,
        format: Format,
        room: &mut u32,
        depth: u32,
    ) -> Answer<String> {
        if let (Place::Memory(address), Format::Natural) = (value.place, format)
            && let Some(text) = self.show_special(&value.ty, address)?
        {
            return Ok(text);
        }
        if let Some(scalar) = value.scalar() {
            *room = room.saturating_sub(1);
            let bits = self.bits(value.place, scalar)?;
            let name = |all: &[(String, i64)]| {
                let is_it =
                    |(_, it): &&(String, i64)| Number::Integer((*it).into()).bits(scalar) == bits;
                all.iter().find(is_it).map(|(name, _)| name.clone())
            };
            return Ok(match (&value.ty, format) {
                (Type::Pointer(_), Format::Natural) => show_address(bits),
                (Type::Enumeration(_, all), Format::Natural) => {
                    name(all).unwrap_or(show_scalar(scalar, bits, format))
                }
                _ => show_scalar(scalar, bits, format),
            });
        }
        let parts: Vec<_> = match (&value.ty, value.place) {
            (Type::Array(_, 0), Place::Memory(address)) => return Ok(show_address(address)),
            (Type::Array(element, length), _) => {
                let size = self.size_of(element);
                let part = |index: u64| {
                    (String::new(), index.wrapping_mul(size), (**element).clone(), None)
                };
                (0..*length).take(MAX_SCALARS as usize + 1).map(part).collect()
            }
            (Type::Struct(index), _) => self
                .members(*index)
                .into_iter()
                .map(|it| (format!("{} = ", it.name), it.offset, it.ty, it.bits))
                .collect(),
            _ => return Ok("<a type that is not implemented>".into()),
        };
        let mut texts = Vec::new();
        for (label, offset, ty, bits) in parts {
            if *room == 0 || depth >= MAX_NESTING {
                texts.push("...".into());
                break;
            }
            // What a reference member refers to may hold this value again.
            let ty = if let Type::Reference(to) = ty { Type::Pointer(to) } else { ty };
            let part = self.part(value.place, offset, &ty, bits)?;
            texts.push(label + &self.show_within(&part, format, room, depth + 1)?);
        }
        Ok(format!("{{{}}}", texts.join(", ")))
    }
}
