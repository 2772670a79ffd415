//! Puts `.loc` and `.file` back into a cubin's PTX, in which each has become an empty line.
//!
//! One table gives the PTX line of each machine instruction, and another its source line. The lines
//! of PTX between two empty ones had one `.loc`, so one instruction that is left of them tells the
//! source of all. Columns are lost.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::fmt::Write;

use object::{Object, ObjectSection};

use super::line_table::{Cubin, LineTable};

/// Inlined calls beyond this depth are left out, so that the text stays in proportion to the cubin.
const MAX_INLINING: usize = 64;

/// The two line tables of a cubin.
pub struct SourceLines<'a> {
    ptx: LineTable,
    source: LineTable,
    /// The names of inlined functions: `.debug_str`, from the part of the next module on.
    names: &'a [u8],
}

impl<'a> SourceLines<'a> {
    /// Returns `None` if the PTX had no `.loc`, or a table is damaged. The code runs as well
    /// without them.
    pub fn read(image: &'a [u8]) -> Option<Self> {
        let cubin = Cubin::parse(image).ok()?;
        let source = LineTable::read(&cubin, ".debug_line")?;
        let names = cubin.section_by_name(".debug_str").and_then(|section| section.data().ok());
        Some(Self {
            ptx: LineTable::read(&cubin, ".nv_debug_line_sass")?,
            source,
            names: names.unwrap_or_default(),
        })
    }

    /// Returns the text of the section with this name, with its directives back. Each line keeps
    /// its number.
    pub fn restore(&self, section: &[u8], text: &str) -> String {
        let known = self.rows_by_ptx_line(section);
        let lines: Vec<_> = text.lines().collect();
        let mut restored = String::with_capacity(text.len());
        let mut used = BTreeSet::new();
        let mut scanner = Scanner::default();
        let mut current = None;
        for (index, line) in lines.iter().enumerate() {
            scanner.scan_line(line);
            restored += line;
            if scanner.depth == 0 {
                current = None;
            } else if line.is_empty() && scanner.is_between_statements() {
                let stretch =
                    lines[index + 1..].split(|line| line.is_empty()).next().unwrap_or_default();
                // Lines count from 1.
                let row =
                    known.range(index + 2..index + 2 + stretch.len()).next().map(|(_, &row)| row);
                if row != current && stretch.iter().any(|line| line.contains(';')) {
                    self.write_location(&mut restored, row, current, &mut used);
                    current = row;
                }
            }
            restored.push('\n');
        }
        self.write_declarations(&mut restored, &used);
        restored
    }

    /// Skips the names that belong to this module. A link joins the modules' names in the order of
    /// their texts, and records no offsets. But each name has a label, so they can be counted.
    pub fn skip_module(&mut self, text: &str) {
        let is_start = |line: &str| line.split_whitespace().take(2).eq([".section", ".debug_str"]);
        let section =
            text.lines().skip_while(|line| !is_start(line)).take_while(|line| !line.contains('}'));
        let count = section.filter(|line| line.trim_end().ends_with(':')).count();
        self.names = self.names.splitn(count + 1, |&byte| byte == 0).nth(count).unwrap_or_default();
    }

    /// Joins the two tables on their addresses, which maps lines of this section to rows of the
    /// source's table.
    fn rows_by_ptx_line(&self, section: &[u8]) -> BTreeMap<usize, usize> {
        let join = |(&address, &row): (&u64, &Option<usize>)| {
            let ptx = self.ptx.rows[row?];
            let source =
                self.source.row_at(address).filter(|&row| self.source.rows[row].file.is_some())?;
            ptx.file
                .is_none_or(|file| self.ptx.files[file] == section)
                .then_some((ptx.line as usize, source))
        };
        self.ptx.starts.iter().filter_map(join).collect()
    }

    /// Writes the `.loc` for a row, after those of the calls that it is inlined at. Code that
    /// `ptxas` has optimised away gets line 0, which stands for no line.
    fn write_location(
        &self,
        text: &mut String,
        row: Option<usize>,
        previous: Option<usize>,
        used: &mut BTreeSet<usize>,
    ) {
        let rows = &self.source.rows;
        let file = |row: usize| rows[row].file.map_or(0, |file| file + 1);
        let Some(row) = row else {
            let _ = write!(text, ".loc {} 0 0", previous.map_or(0, file));
            return;
        };
        let chain = std::iter::successors(Some(row), |&row| Some(rows[row].inlined?.at));
        let chain: Vec<_> = chain.take(MAX_INLINING).collect();
        for &row in chain.iter().rev() {
            used.insert(row);
            let _ = write!(text, " .loc {} {} 0", file(row), rows[row].line as u32);
            if let Some(inlined) = rows[row].inlined {
                let name = inlined.name;
                let at = inlined.at;
                let _ = write!(
                    text,
                    ", function_name $L__name{name}, inlined_at {} {} 0",
                    file(at),
                    rows[at].line as u32
                );
            }
        }
    }

    fn write_declarations(&self, text: &mut String, used: &BTreeSet<usize>) {
        let rows = || used.iter().map(|&row| self.source.rows[row]);
        for file in BTreeSet::from_iter(rows().filter_map(|row| row.file)) {
            let _ =
                writeln!(text, ".file {} \"{}\"", file + 1, as_string(&self.source.files[file]));
        }
        for offset in BTreeSet::from_iter(rows().filter_map(|row| Some(row.inlined?.name))) {
            let name = self
                .names
                .get(offset as usize..)
                .and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
            let bytes: Vec<_> =
                name.unwrap_or_default().to_bytes_with_nul().iter().map(u8::to_string).collect();
            let _ = writeln!(
                text,
                ".section .debug_str {{ $L__name{offset}: .b8 {} }}",
                bytes.join(",")
            );
        }
    }
}

/// Makes a file's name safe inside quotes. A table has a name as the PTX had it, with its escapes,
/// so only a damaged one has what would end a string.
fn as_string(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name).replace("\\\\", "\\134").replace("\\\"", "\\042");
    name.trim_end_matches('\\').replace(['"', '\n'], "?")
}

/// A scanner for as much of PTX's syntax as tells where a `.loc` may stand.
#[derive(Default)]
struct Scanner {
    /// The number of open braces.
    depth: usize,
    /// The last character that is no brace and no space, or `;` after the brace that opens a
    /// function.
    last: u8,
    /// The text that ends the comment or the string that is open.
    closer: Option<&'static [u8]>,
}

impl Scanner {
    fn scan_line(&mut self, line: &str) {
        let mut rest = line.as_bytes();
        while let [byte, tail @ ..] = rest {
            rest = match (self.closer, byte, tail) {
                (Some(closer), ..) if rest.starts_with(closer) => {
                    self.closer = None;
                    &rest[closer.len()..]
                }
                (Some(_), ..) => tail,
                (None, b'/', [b'/', ..]) => return,
                (None, b'/', [b'*', tail @ ..]) => {
                    self.closer = Some(b"*/");
                    tail
                }
                (None, ..) => {
                    self.scan_code(*byte);
                    tail
                }
            };
        }
    }

    fn scan_code(&mut self, byte: u8) {
        match byte {
            b'"' => self.closer = Some(b"\""),
            b'{' if self.depth == 0 => {
                self.depth = 1;
                self.last = b';';
            }
            b'{' => self.depth += 1,
            b'}' => self.depth = self.depth.saturating_sub(1),
            _ if byte.is_ascii_whitespace() => {}
            _ => self.last = byte,
        }
    }

    fn is_between_statements(&self) -> bool {
        self.closer.is_none() && b";:".contains(&self.last)
    }
}
