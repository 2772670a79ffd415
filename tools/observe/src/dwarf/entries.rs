//! Walks DWARF's tree of entries for scopes and variables.

use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian, UnitOffset};
use rustc_hash::FxHashMap;

use super::sections::{Sections, statements};
use super::{DebugInfo, Inlined, Location, Scope, Type, Variable};
use crate::Position;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;
pub type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

/// The limit on recursion, which also ends a cycle among damaged entries.
pub const MAX_DEPTH: u32 = 200;
/// The range of statements of a location that always holds.
const EVERYWHERE: std::ops::Range<u32> = 0..u32::MAX;

/// Reads one compilation unit into a [`DebugInfo`].
pub struct UnitReader<'a, 'b> {
    pub unit: gimli::UnitRef<'b, Reader<'a>>,
    pub info: &'b mut DebugInfo,
    /// The types that have been read, by their entries.
    pub types: FxHashMap<UnitOffset, Type>,
    /// The structures whose members are still to be read, each with its index and its entry.
    pub unread_structs: Vec<(usize, UnitOffset)>,
    sections: &'a Sections<'a>,
}

/// Reads all compilation units, up to the first error.
pub fn read<'a>(sections: &'a Sections<'a>, info: &mut DebugInfo) -> gimli::Result<()> {
    // PTX leaves the line table to its assembler, and gimli wants one: this is of version 2, with
    // no rows.
    const NO_LINES: &[u8] = &[13, 0, 0, 0, 2, 0, 7, 0, 0, 0, 1, 1, 0, 1, 1, 0, 0];
    let dwarf = gimli::Dwarf::load(|id| {
        let bytes = sections.bytes.get(id.name()).map_or(&[][..], Vec::as_slice);
        gimli::Result::Ok(Reader::new(
            if id == gimli::SectionId::DebugLine { NO_LINES } else { bytes },
            LittleEndian,
        ))
    })?;
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let root = unit.entries_tree(None)?.root()?.entry().clone();
        let unit = unit.unit_ref(&dwarf);
        let types = FxHashMap::default();
        let mut reader = UnitReader { unit, info, types, unread_structs: Vec::new(), sections };
        let mut outermost = Scope::default();
        reader.fill(&mut outermost, &root, 0)?;
        reader.read_members()?;
        info.globals.append(&mut outermost.variables);
    }
    Ok(())
}

impl<'a> UnitReader<'a, '_> {
    /// Adds the variables and inner scopes among an entry's children to a scope.
    fn fill(&mut self, scope: &mut Scope, parent: &Entry<'a>, depth: u32) -> gimli::Result<()> {
        for entry in self.children(parent)?.iter().filter(|_| depth < MAX_DEPTH) {
            match entry.tag() {
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                    scope.variables.extend(self.variable(entry)?)
                }
                gimli::DW_TAG_namespace
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type => self.fill(scope, entry, depth + 1)?,
                gimli::DW_TAG_enumeration_type => {
                    let ty = self.type_at(entry.offset(), 0)?;
                    if let Type::Enumeration(_, all) = &ty {
                        self.info.enumerators.extend(
                            all.iter().map(|(name, value)| (name.clone(), (ty.clone(), *value))),
                        );
                    }
                }
                gimli::DW_TAG_subprogram
                | gimli::DW_TAG_lexical_block
                | gimli::DW_TAG_inlined_subroutine => {
                    let mut inner = Scope::default();
                    let mut function = None;
                    let mut ranges = self.unit.die_ranges(entry)?;
                    while let Some((owner, range)) = ranges.next()?.and_then(statements) {
                        function = Some(owner);
                        inner.statements.push(range);
                    }
                    let Some(function) = function else { continue };
                    if entry.tag() == gimli::DW_TAG_inlined_subroutine {
                        let [file, line] = [gimli::DW_AT_call_file, gimli::DW_AT_call_line]
                            .map(|name| self.number(entry, name).unwrap_or(0) as u32);
                        inner.inlined = Some(Inlined {
                            name: self.name(entry).unwrap_or_default(),
                            call: Position { file, line },
                        });
                    }
                    self.fill(&mut inner, entry, depth + 1)?;
                    if entry.tag() == gimli::DW_TAG_subprogram {
                        self.info.functions.insert(function, inner);
                    } else {
                        scope.children.push(inner);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn variable(&mut self, entry: &Entry<'a>) -> gimli::Result<Option<Variable>> {
        let Some(name) = self.name(entry) else { return Ok(None) };
        let mut locations = Vec::new();
        if let Some(value) = entry.attr_value(gimli::DW_AT_location) {
            if let Some(expression) = value.exprloc_value() {
                locations.push((EVERYWHERE, Location::parse(expression.0, self.sections)));
            } else if let Some(mut list) = self.unit.attr_locations(value)? {
                while let Some(it) = list.next()? {
                    let location = Location::parse(it.data.0, self.sections);
                    locations.extend(statements(it.range).map(|(_, range)| (range, location)));
                }
            }
        } else if let Some(value) = self.number(entry, gimli::DW_AT_const_value) {
            locations.push((EVERYWHERE, Location::Constant(value)));
        }
        let is_parameter = entry.tag() == gimli::DW_TAG_formal_parameter;
        Ok(Some(Variable { name, ty: self.type_of(entry, 0)?, is_parameter, locations }))
    }

    pub fn children(&self, parent: &Entry<'a>) -> gimli::Result<Vec<Entry<'a>>> {
        let mut tree = self.unit.entries_tree(Some(parent.offset()))?;
        let mut all = Vec::new();
        let mut children = tree.root()?.children();
        while let Some(child) = children.next()? {
            all.push(child.entry().clone());
        }
        Ok(all)
    }

    /// Returns an entry's attribute, or else that of the declaration that it is an instance of.
    fn attribute(&self, entry: &Entry<'a>, name: DwAt) -> Option<AttributeValue<Reader<'a>>> {
        let origin = |entry: &Entry<'a>| {
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            self.unit
                .entry(self.offset(origin.or(entry.attr_value(gimli::DW_AT_specification))?)?)
                .ok()
        };
        let origins = || std::iter::successors(origin(entry), origin).take(MAX_DEPTH as usize);
        entry.attr_value(name).or_else(|| origins().find_map(|entry| entry.attr_value(name)))
    }

    fn offset(&self, value: AttributeValue<Reader<'a>>) -> Option<UnitOffset> {
        match value {
            AttributeValue::UnitRef(offset) => Some(offset),
            AttributeValue::DebugInfoRef(offset) => offset.to_unit_offset(&self.unit.header),
            _ => None,
        }
    }

    pub fn reference(&self, entry: &Entry<'a>, name: DwAt) -> Option<UnitOffset> {
        self.offset(self.attribute(entry, name)?)
    }

    pub fn number(&self, entry: &Entry<'a>, name: DwAt) -> Option<u64> {
        match self.attribute(entry, name)? {
            AttributeValue::FileIndex(index) => Some(index),
            AttributeValue::Sdata(value) => Some(value as u64),
            value => value.udata_value(),
        }
    }

    pub fn name(&self, entry: &Entry<'a>) -> Option<String> {
        let name = self.unit.attr_string(self.attribute(entry, gimli::DW_AT_name)?).ok()?;
        Some(name.to_string_lossy().into_owned())
    }
}
