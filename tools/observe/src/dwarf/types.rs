//! Reads C++ types from DWARF, in as much detail as it takes to show a value.

use std::sync::Arc;

use gimli::{AttributeValue, Reader as _, UnitOffset};
use serde::{Deserialize, Serialize};

use super::entries::{Entry, MAX_DEPTH, UnitReader};

const MAX_DIMENSIONS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    Signed,
    Unsigned,
    Float,
    BrainFloat,
    Boolean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scalar {
    pub encoding: Encoding,
    /// The size, which is 1, 2, 4 or 8.
    pub bytes: u8,
}

#[derive(Clone, Debug)]
pub enum Type {
    /// `void`, or a type that cannot be shown.
    Void,
    Scalar(Scalar),
    Enumeration(Scalar, Arc<[(String, i64)]>),
    Pointer(Arc<Type>),
    Reference(Arc<Type>),
    /// The element type and the length, which is 0 if it is unknown.
    Array(Arc<Type>, u64),
    /// A structure, class or union, as an index into [`super::DebugInfo::structs`].
    Struct(usize),
}

#[derive(Default)]
pub struct Struct {
    pub name: String,
    pub bytes: u64,
    pub members: Vec<Member>,
}

pub struct Member {
    /// The member's name, which is empty for a base class or an anonymous union.
    pub name: String,
    pub ty: Type,
    pub offset: u64,
    /// A bit field's lowest bit and its width.
    pub bits: Option<(u32, u32)>,
}

fn scalar(encoding: Encoding, bytes: Option<u64>) -> Option<Scalar> {
    let smallest = if encoding == Encoding::Float { 2 } else { 1 };
    let bytes = bytes.filter(|bytes| bytes.is_power_of_two() && (smallest..=8).contains(bytes))?;
    Some(Scalar { encoding, bytes: bytes as u8 })
}

impl<'a> UnitReader<'a, '_> {
    /// Reads the type that an entry's `DW_AT_type` refers to.
    pub(super) fn type_of(&mut self, entry: &Entry<'a>, depth: u32) -> gimli::Result<Type> {
        let Some(offset) = self.reference(entry, gimli::DW_AT_type).filter(|_| depth < MAX_DEPTH)
        else {
            return Ok(Type::Void);
        };
        self.type_at(offset, depth)
    }

    /// Reads the type that the entry at this offset describes, once.
    pub(super) fn type_at(&mut self, offset: UnitOffset, depth: u32) -> gimli::Result<Type> {
        if let Some(known) = self.types.get(&offset) {
            return Ok(known.clone());
        }
        let ty = self.read_type(&self.unit.entry(offset)?, depth + 1)?;
        self.types.insert(offset, ty.clone());
        Ok(ty)
    }

    fn read_type(&mut self, entry: &Entry<'a>, depth: u32) -> gimli::Result<Type> {
        let bytes = self.number(entry, gimli::DW_AT_byte_size);
        Ok(match entry.tag() {
            gimli::DW_TAG_base_type => {
                let encoding = match entry.attr_value(gimli::DW_AT_encoding) {
                    Some(AttributeValue::Encoding(gimli::DW_ATE_float)) => Encoding::Float,
                    Some(AttributeValue::Encoding(gimli::DW_ATE_boolean)) => Encoding::Boolean,
                    Some(AttributeValue::Encoding(
                        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char,
                    )) => Encoding::Signed,
                    _ => Encoding::Unsigned,
                };
                scalar(encoding, bytes).map_or(Type::Void, Type::Scalar)
            }
            gimli::DW_TAG_pointer_type => Type::Pointer(self.type_of(entry, depth)?.into()),
            gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                Type::Reference(self.type_of(entry, depth)?.into())
            }
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => self.type_of(entry, depth)?,
            gimli::DW_TAG_array_type => {
                let element = self.type_of(entry, depth)?;
                self.children(entry)?.iter().take(MAX_DIMENSIONS).rfold(
                    element,
                    |element, range| {
                        let bound = self
                            .number(range, gimli::DW_AT_upper_bound)
                            .map(|last| last.wrapping_add(1));
                        Type::Array(
                            element.into(),
                            self.number(range, gimli::DW_AT_count).or(bound).unwrap_or(0),
                        )
                    },
                )
            }
            gimli::DW_TAG_enumeration_type => {
                let enumerator =
                    |it| Some((self.name(it)?, self.number(it, gimli::DW_AT_const_value)? as i64));
                let enumerators: Arc<[(String, i64)]> =
                    self.children(entry)?.iter().filter_map(enumerator).collect();
                // nvcc may leave the underlying type out, and C++ then takes an unsigned one if it can.
                let encoding = match self.type_of(entry, depth)? {
                    Type::Scalar(underlying) => underlying.encoding,
                    _ if enumerators.iter().any(|it| it.1 < 0) => Encoding::Signed,
                    _ => Encoding::Unsigned,
                };
                scalar(encoding, bytes).map_or(Type::Void, |it| Type::Enumeration(it, enumerators))
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                let name = self.name(entry).unwrap_or_default();
                let encoding = match &*name {
                    "__half" => Encoding::Float,
                    "__nv_bfloat16" => Encoding::BrainFloat,
                    _ => {
                        // Its members are read later, since they may point back to it.
                        self.unread_structs.push((self.info.structs.len(), entry.offset()));
                        self.info.structs.push(Struct {
                            name,
                            bytes: bytes.unwrap_or(0),
                            members: Vec::new(),
                        });
                        return Ok(Type::Struct(self.info.structs.len() - 1));
                    }
                };
                Type::Scalar(Scalar { encoding, bytes: 2 })
            }
            _ => Type::Void,
        })
    }

    /// Reads the members of all structures that have been met, and of those that they lead to.
    pub(super) fn read_members(&mut self) -> gimli::Result<()> {
        while let Some((index, offset)) = self.unread_structs.pop() {
            for entry in self.children(&self.unit.entry(offset)?)? {
                let is_static = entry.attr_value(gimli::DW_AT_declaration).is_some();
                if is_static
                    || !matches!(entry.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance)
                {
                    continue;
                }
                let Some(offset) = member_offset(&entry) else { continue };
                let [storage, from_top, width] =
                    [gimli::DW_AT_byte_size, gimli::DW_AT_bit_offset, gimli::DW_AT_bit_size].map(
                        |name| {
                            self.number(&entry, name)
                                .and_then(|it| u8::try_from(it).ok())
                                .map(u32::from)
                        },
                    );
                let bits = width.and_then(|width| {
                    Some(((8 * storage?).checked_sub(from_top? + width)?, width))
                });
                let ty = if bits.is_some() == width.is_some() {
                    self.type_of(&entry, 0)?
                } else {
                    Type::Void
                };
                let member =
                    Member { name: self.name(&entry).unwrap_or_default(), ty, offset, bits };
                self.info.structs[index].members.push(member);
            }
        }
        Ok(())
    }
}

/// Returns a member's offset, or `None` if it is not constant, as for a virtual base class.
fn member_offset(entry: &Entry) -> Option<u64> {
    let Some(location) = entry.attr_value(gimli::DW_AT_data_member_location) else {
        return Some(0);
    };
    let Some(gimli::Expression(mut bytes)) = location.exprloc_value() else {
        return location.udata_value();
    };
    (bytes.read_u8() == Ok(gimli::DW_OP_plus_uconst.0)).then(|| bytes.read_uleb128().ok())?
}
