//! Finds the kernels that cannot run, in libraries too large to decode every one.
//!
//! A library repeats a few thousand forms of statement millions of times. A form is a statement
//! without its numbers and its compiler's names. Whether a kernel decodes depends on its forms, on
//! what it leaves undefined, and on its size. So a small kernel need not be decoded if others that
//! were had all its forms.

use std::hash::Hasher;

use parking_lot::RwLock;
use ptx_parser::FunctionId;
use ptx_parser::outline::{Outline, PieceId, Word, words};
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::outlined::Outlined;
use super::plain_lines::{self, PlainLines};
use super::{Code, Module};
use crate::{Error, Result};

/// The lowest limit on any memory of a kernel, which is that on its parameters.
const SMALL_ARRAY_BYTES: u64 = 32_764;
/// Less text than this cannot pass the limits on a function's statements and operations.
const SMALL_TEXT_BYTES: usize = 2 << 20;
/// The size of the largest element that an array can have.
const MAX_ELEMENT_BYTES: u64 = 64;

/// The forms that are known to decode. One survey can serve many modules, on many threads.
#[derive(Default)]
pub struct Survey {
    /// The hashes of the forms in kernels that have decoded.
    proven: RwLock<FxHashSet<u64>>,
}

/// What decoding depends on in a piece of text.
#[derive(Default)]
struct Summary {
    /// The text's forms that were not proven when it was read.
    new_forms: FxHashSet<u64>,
    /// An upper bound on the size of the text's arrays in parameter, local and shared memory.
    array_bytes: u64,
    text_bytes: usize,
}

/// The summary of one declaration, and the declarations that it names. Each is read only once.
struct Piece {
    summary: Summary,
    named: Vec<PieceId>,
}

/// What has been read of one module.
#[derive(Default)]
struct ModuleCache {
    pieces: FxHashMap<PieceId, Option<Piece>>,
    /// The plain lines whose forms are proven.
    lines: PlainLines,
}

impl Survey {
    /// Returns the kernels that cannot run, each with the reason.
    pub fn refusals<'a>(&self, module: &'a Module) -> Result<Vec<(&'a str, Error)>> {
        let check = |name: &str| module.kernel(name).and_then(|kernel| kernel.program().map(drop));
        let mut cache = ModuleCache::default();
        let mut refusals = Vec::new();
        for name in module.kernel_names() {
            let summary = match &module.code {
                Code::Outlined(outlined) => {
                    self.of_kernel(outlined, module.kernels[name], &mut cache)?
                }
                Code::Whole(_) => None,
            };
            if summary.as_ref().is_some_and(|summary| self.vouches_for(summary)) {
                continue;
            }
            match check(name) {
                Ok(()) => self.proven.write().extend(summary.unwrap_or_default().new_forms),
                Err(error) => refusals.push((name, error)),
            }
        }
        Ok(refusals)
    }

    /// Whether a kernel with this summary is sure to decode.
    fn vouches_for(&self, summary: &Summary) -> bool {
        summary.array_bytes <= SMALL_ARRAY_BYTES
            && summary.text_bytes <= SMALL_TEXT_BYTES
            && summary.new_forms.is_subset(&self.proven.read())
    }

    /// Summarises all that a kernel reaches, if its text tells that.
    fn of_kernel(
        &self,
        module: &Outlined,
        kernel: FunctionId,
        ModuleCache { pieces, lines }: &mut ModuleCache,
    ) -> Result<Option<Summary>> {
        let (input, outline) = module.read()?;
        let text = &input.source.text;
        // After a link, an external declaration does not tell whether the name is defined.
        if input.is_linked() {
            return Ok(None);
        }
        let mut all = Summary::default();
        let reached = outline.follow(kernel, |id, work| {
            let piece = pieces.entry(id).or_insert_with(|| self.of_piece(outline, text, id, lines));
            let Piece { summary: piece, named } = piece.as_ref()?;
            all.new_forms.extend(&piece.new_forms);
            all.array_bytes = all.array_bytes.saturating_add(piece.array_bytes);
            all.text_bytes += piece.text_bytes;
            work.extend(named);
            Some(())
        });
        Ok(reached.map(|_| all))
    }

    /// Summarises one piece. Returns `None` if it calls through a pointer.
    fn of_piece(
        &self,
        outline: &Outline,
        text: &str,
        id: PieceId,
        lines: &mut PlainLines,
    ) -> Option<Piece> {
        let text = outline.piece(text, id);
        let mut named = Vec::new();
        let proven = self.proven.read_recursive();
        let mut summary = Summary { text_bytes: text.len(), ..Summary::default() };
        // It is the name that decides whether the device provides an external function.
        let keeps_names = text.starts_with(".extern");
        let is_device_variable =
            !text.contains('(') && (text.contains(".global") || text.contains(".const"));
        // An initializer was checked when the module was loaded.
        let (text, initializer) =
            is_device_variable.then(|| text.split_once('=')).flatten().unwrap_or((text, ""));
        words(initializer).try_for_each(|word| outline.resolve(id, word, &mut named))?;
        let mut form = FxHasher::default();
        let mut element_bytes = MAX_ELEMENT_BYTES;
        let mut previous = Word::Sign(b';');
        for line in plain_lines::split(text) {
            let starts_statement =
                previous == Word::Sign(b';') && !outline.has_names_like_registers;
            let key = PlainLines::key(line).filter(|_| starts_statement);
            if key.is_some_and(|key| lines.contains(key)) {
                continue;
            }
            let before = (named.len(), summary.array_bytes);
            let mut is_proven = true;
            for word in words(line) {
                outline.resolve(id, word, &mut named)?;
                match word {
                    Word::Sign(b';') | Word::Dotted(".loc") => {
                        is_proven &= summary.end_form(&mut form, &proven)
                    }
                    // Compilers declare no array with several extents, so their product is not
                    // worked out.
                    Word::Sign(b'[') if previous == Word::Sign(b']') => {
                        summary.array_bytes = u64::MAX
                    }
                    Word::Sign(sign) => form.write_u8(sign),
                    Word::Dotted(word) => {
                        element_bytes = if word == ".b8" { 1 } else { MAX_ELEMENT_BYTES };
                        form.write(word.as_bytes());
                    }
                    Word::Register(name) => form.write(without_number(name)),
                    Word::Name(name) if keeps_names => form.write(name.as_bytes()),
                    Word::Name(name) if name.starts_with(['_', '$']) => form.write_u8(b'_'),
                    Word::Name(name) => form.write(without_number(name)),
                    Word::Number(extent) if previous == Word::Sign(b'[') && !is_device_variable => {
                        let bytes =
                            extent.parse::<u64>().unwrap_or(u64::MAX).saturating_mul(element_bytes);
                        summary.array_bytes = summary.array_bytes.saturating_add(bytes);
                    }
                    Word::Number(_) => form.write_u8(b'0'),
                }
                previous = word;
            }
            if let Some(key) =
                key.filter(|_| is_proven && before == (named.len(), summary.array_bytes))
            {
                lines.add_if_plain(key, line);
            }
        }
        summary.end_form(&mut form, &proven);
        named.sort_unstable();
        named.dedup();
        Some(Piece { summary, named })
    }
}

impl Summary {
    /// Ends a form, and tells whether it is proven.
    fn end_form(&mut self, form: &mut FxHasher, proven: &FxHashSet<u64>) -> bool {
        let form = std::mem::take(form).finish();
        let is_proven = proven.contains(&form);
        self.new_forms.extend((!is_proven).then_some(form));
        is_proven
    }
}

fn without_number(name: &str) -> &[u8] {
    let digits = name.bytes().rev().take_while(u8::is_ascii_digit).count();
    &name.as_bytes()[..name.len() - digits]
}
