//! Finds what a large kernel takes, without parsing it. NCCL asks that of all its kernels, and
//! launches few.

use ptx_parser::FunctionId;
use ptx_parser::outline::{Outline, Word, words};

/// A kernel with less text than this is soon parsed.
const MIN_TEXT_BYTES: usize = 64 << 10;

/// Returns the bytes of local variables in all that a kernel reaches. Returns `None` if the kernel
/// is small, or if only a parse can tell what it takes, as it is with static shared memory.
pub(super) fn local_bytes(outline: &Outline, text: &str, kernel: FunctionId) -> Option<u32> {
    let mut bytes = 0u32;
    let mut text_bytes = 0;
    outline.follow(kernel, |id, named| {
        let piece = outline.piece(text, id);
        text_bytes += piece.len();
        let mut words = words(piece);
        let mut follows_opcode = false;
        while let Some(word) = words.next() {
            match word {
                Word::Dotted(_) if follows_opcode || piece.starts_with(".extern") => {}
                Word::Dotted(word) if word.starts_with(".shared") => return None,
                Word::Dotted(word) if word.starts_with(".local") => {
                    let rest: Vec<_> =
                        words.by_ref().take_while(|&it| it != Word::Sign(b';')).collect();
                    bytes = bytes.checked_add(array_bytes(&rest)?)?;
                }
                Word::Register(name) if name.starts_with("%reserved_smem") => return None,
                _ => {}
            }
            outline.resolve(id, word, named)?;
            follows_opcode = matches!(word, Word::Name(_));
        }
        Some(())
    })?;
    (text_bytes >= MIN_TEXT_BYTES).then_some(bytes)
}

/// Reads the one form in which compilers declare a function's local memory.
fn array_bytes(declaration: &[Word]) -> Option<u32> {
    use Word::{Dotted, Name, Number, Sign};
    match declaration {
        [Dotted(".align"), _, Dotted(".b8"), Name(_), Sign(b'['), Number(count), Sign(b']')] => {
            count.parse().ok()
        }
        _ => None,
    }
}
