//! Keeps the PTX that a program has given to a compiler, if it describes source variables.
//!
//! A cubin's copy of that text has each line in its place, but the lines of DWARF are empty.

use std::collections::VecDeque;

use parking_lot::Mutex;

/// A cubin is loaded soon after it is linked, so only this many texts are kept.
const MAX_TEXTS: usize = 64;

/// The newest comes first. Compilers belong to the process, and not to a device.
static TEXTS: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());

/// Keeps a compiler's input for the cubin that will be made of it, if it is PTX with DWARF.
pub fn keep_original(input: &[u8]) {
    if let Ok(text) = str::from_utf8(input)
        && text.contains(".debug_info")
    {
        let mut texts = TEXTS.lock();
        texts.push_front(text.trim_end_matches('\0').into());
        texts.truncate(MAX_TEXTS);
    }
}

/// Returns the text that a cubin's copy was made from, if it has been kept.
pub(super) fn original_of(copy: &str) -> Option<String> {
    let is_source = |text: &&String| {
        let mut lines = text.lines().map(str::trim_start);
        copy.lines().all(|line| lines.next().unwrap_or_default().starts_with(line.trim()))
    };
    TEXTS.lock().iter().find(is_source).cloned()
}
