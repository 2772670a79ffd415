//! A cubin's line tables, which are DWARF's with one more instruction, for inlining.

use std::collections::{BTreeMap, HashMap};

use gimli::{
    DebugLine, DebugLineOffset, EndianSlice, LineInstruction, LineRow, Reader, RelocateReader,
};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, RelocationTarget};

pub type Cubin<'a> = ElfFile64<'a, Endianness>;

/// NVIDIA's opcode for an inlined call. Its operands are the caller's row in the sequence, from 1,
/// and the offset of the inlined function's name.
const INLINED_CALL: gimli::DwLne = gimli::DwLne(0x90);
const ADDRESS_BYTES: u8 = 8;
/// Each function's addresses start at 0, so ours have the number of its symbol above this many
/// bits.
const OFFSET_BITS: u32 = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Row {
    /// An index into [`LineTable::files`]. A table of one module's PTX lines names no file.
    pub file: Option<usize>,
    pub line: u64,
    pub inlined: Option<Inlined>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inlined {
    /// The offset of the function's name in its module's part of `.debug_str`.
    pub name: u64,
    /// The row of the call, which is an earlier one.
    pub at: usize,
}

#[derive(Default)]
pub struct LineTable {
    pub files: Vec<Vec<u8>>,
    /// The distinct rows of the table.
    pub rows: Vec<Row>,
    /// The row that holds from each address on. There is none after a function's end.
    pub starts: BTreeMap<u64, Option<usize>>,
}

/// The address that each relocation of a table stands for, by its offset.
#[derive(Debug)]
struct Addresses(HashMap<u64, u64>);

impl gimli::Relocate for &Addresses {
    fn relocate_address(&self, offset: usize, value: u64) -> gimli::Result<u64> {
        Ok(self.0.get(&(offset as u64)).map_or(0, |address| address.wrapping_add(value)))
    }

    fn relocate_offset(&self, _: usize, value: usize) -> gimli::Result<usize> {
        Ok(value)
    }
}

impl LineTable {
    /// Reads the table in the section with this name. Returns `None` if it is missing or damaged.
    pub fn read(cubin: &Cubin, name: &str) -> Option<Self> {
        let section = cubin.section_by_name(name)?;
        let addresses = section.relocations().filter_map(|(offset, relocation)| {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
            Some((
                offset,
                ((symbol.0 as u64) << OFFSET_BITS).wrapping_add_signed(relocation.addend()),
            ))
        });
        let addresses = Addresses(addresses.collect());
        let bytes = section.data().ok()?;
        let programs = DebugLine::from(RelocateReader::new(
            EndianSlice::new(bytes, gimli::LittleEndian),
            &addresses,
        ));
        let mut table = Self::default();
        let mut numbers = HashMap::new();
        let mut offset = 0;
        // A link leaves one program for each module.
        while offset < bytes.len() {
            let program =
                programs.program(DebugLineOffset(offset), ADDRESS_BYTES, None, None).ok()?;
            let header = program.header();
            offset += usize::from(header.format().initial_length_size()) + header.unit_length();
            table.add(program, &mut numbers).ok()?;
        }
        Some(table)
    }

    /// Returns the index of the row that holds at this address.
    pub fn row_at(&self, address: u64) -> Option<usize> {
        *self.starts.range(..=address).next_back()?.1
    }

    /// Runs one line number program, and adds its rows. `numbers` holds the index of each known
    /// row.
    fn add<R: Reader>(
        &mut self,
        mut program: gimli::IncompleteLineProgram<R>,
        numbers: &mut HashMap<Row, usize>,
    ) -> gimli::Result<()> {
        let header = program.header().clone();
        let first_file = self.files.len();
        for file in header.file_names() {
            self.files.push(path(file.directory(&header), file.path_name())?);
        }
        let mut instructions = header.instructions();
        let mut state = LineRow::new(&header);
        let mut sequence: Vec<usize> = Vec::new();
        let mut inlined = None;
        while let Some(instruction) = instructions.next_instruction(&header)? {
            if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
                let caller = (operands.read_uleb128()? as usize).checked_sub(1);
                let name = operands.read_uleb128()?;
                inlined =
                    caller.and_then(|caller| Some(Inlined { name, at: *sequence.get(caller)? }));
            } else if state.execute(instruction, &mut program)? {
                let file = state.file_index() as usize;
                let file =
                    (1..=header.file_names().len()).contains(&file).then(|| first_file + file - 1);
                let row = Row { file, line: state.line().map_or(0, u64::from), inlined };
                let number = *numbers.entry(row).or_insert_with(|| {
                    self.rows.push(row);
                    self.rows.len() - 1
                });
                sequence.push(number);
                if state.end_sequence() {
                    self.starts.entry(state.address()).or_insert(None);
                    sequence.clear();
                    inlined = None;
                } else if state.address() >> OFFSET_BITS != 0 {
                    // A function that the linker has dropped has rows, but no symbol.
                    self.starts.insert(state.address(), Some(number));
                }
                state.reset(&header);
            }
        }
        Ok(())
    }
}

fn path<R: Reader>(
    folder: Option<gimli::AttributeValue<R>>,
    name: gimli::AttributeValue<R>,
) -> gimli::Result<Vec<u8>> {
    let mut parts = Vec::new();
    for part in folder.into_iter().chain([name]) {
        if let gimli::AttributeValue::String(text) = part {
            parts.push(text.to_slice()?.into_owned());
        }
    }
    Ok(parts.join(&b'/'))
}
