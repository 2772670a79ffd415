//! Parses the directives of debug information: `.file`, `.loc` and `.section`.

use rustc_hash::FxHashMap;

use super::lex::starts_name;
use super::{Parser, Result};
use crate::{
    Datum, DebugAddress, Inlined, Location, LocationId, Position, Section, SourceFile, Type,
};

impl<'a> Parser<'a> {
    pub fn file(&mut self) -> Result<()> {
        let index = self.literal()?;
        let mut name = self.string()?.to_owned();
        // LLVM may give the directory as a string of its own.
        if self.peek() == b'"' {
            let file = self.string()?;
            name = if file.starts_with('/') { file.into() } else { format!("{name}/{file}") };
        }
        let mut timestamp_and_size = None;
        if self.eat(b',') {
            timestamp_and_size =
                Some((self.literal()?, if self.eat(b',') { self.literal()? } else { 0 }));
        }
        self.module.files.push(SourceFile { index, name, timestamp_and_size });
        Ok(())
    }

    pub fn position(&mut self) -> Result<Position> {
        Ok(Position { file: self.literal()?, line: self.literal()?, column: self.literal()? })
    }

    /// Parses a `.loc` directive, and adds it to `locations`. `latest` holds the last location at
    /// each position, which is the one that `inlined_at` refers to.
    pub fn location(
        &mut self,
        locations: &mut Vec<Location>,
        latest: &mut FxHashMap<Position, LocationId>,
    ) -> Result<LocationId> {
        let mut add = |location| {
            locations.push(location);
            LocationId(locations.len() as u32 - 1)
        };
        let position = self.position()?;
        let mut inlined = None;
        if self.eat(b',') {
            self.expect_word("function_name")?;
            let function_name =
                DebugAddress { name: self.debug_name()?.into(), offset: self.offset()? };
            self.expect(b',')?;
            self.expect_word("inlined_at")?;
            let call = self.position()?;
            let at = *latest
                .entry(call)
                .or_insert_with(|| add(Location { position: call, inlined: None }));
            inlined = Some(Inlined { function_name, at });
        }
        let id = add(Location { position, inlined });
        latest.insert(position, id);
        Ok(id)
    }

    /// Skips the text of a compiler's intermediate code, which only NVIDIA's tools show.
    pub fn intermediate_sources(&mut self) -> Result<()> {
        self.expect(b'{')?;
        while !self.eat(b'}') {
            self.expect_word(".code_block")?;
            let Some(length) = self.text[self.at..].find(".source_end") else {
                return self.fail(self.at, "this block has no `.source_end`");
            };
            self.advance(length + ".source_end".len());
            self.expect(b'}')?;
        }
        Ok(())
    }

    fn debug_name(&mut self) -> Result<&'a str> {
        self.try_name()
            .or_else(|| self.try_dotted())
            .ok_or_else(|| self.expected("a label or section name"))
    }

    pub fn section(&mut self) -> Result<()> {
        let start = self.at;
        let name = self.debug_name()?.to_owned();
        let mut data = Vec::new();
        self.expect(b'{')?;
        if self.piece_starts.is_some() && name != ".debug_str" && self.peek() != b'}' {
            return self
                .fail(start, "DWARF describes all functions at once, so none can be left out");
        }
        while self.peek() != b'}' {
            let start = self.at;
            if let Some(ty) =
                self.keyword(|word| Type::from_name(word).filter(|ty| ty.is_untyped()))
            {
                self.separated(|parser| parser.datum(ty, &mut data))?;
            } else {
                let label = self.try_name().ok_or_else(|| self.expected("data, a label or `}`"))?;
                // Each string is a piece, so that an excerpt keeps only those that it names.
                self.start_piece(start, Some(label));
                data.push(Datum::Label(label.into()));
                self.expect(b':')?;
            }
        }
        self.start_piece(self.at, None);
        self.expect(b'}')?;
        self.module.sections.push(Section { name, data });
        Ok(())
    }

    /// Parses one value of a section, and appends it to `data`.
    fn datum(&mut self, ty: Type, data: &mut Vec<Datum>) -> Result<()> {
        if starts_name(self.peek()) || self.peek() == b'.' {
            let name = self.debug_name()?.into();
            let minus = self.at;
            data.push(if self.eat(b'-') && starts_name(self.peek()) {
                Datum::Distance(ty, Box::new([name, self.debug_name()?.into()]))
            } else {
                self.at = minus;
                Datum::Address(ty, DebugAddress { name, offset: self.offset()? })
            });
            return Ok(());
        }
        let value = self.integer()?;
        match (ty, data.last_mut()) {
            (Type::B8, Some(Datum::Bytes(bytes))) => bytes.push(value as u8),
            (Type::B8, _) => data.push(Datum::Bytes(vec![value as u8])),
            _ => data.push(Datum::Integer(ty, value)),
        }
        Ok(())
    }
}
