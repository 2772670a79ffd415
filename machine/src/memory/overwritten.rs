//! What one thread's writes to device memory have replaced.

use std::cell::RefCell;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overwritten {
    pub address: u64,
    pub old: Vec<u8>,
}

thread_local!(static RECORD: RefCell<Option<Vec<Overwritten>>> = const { RefCell::new(None) });

pub(super) fn during<T>(action: impl FnOnce() -> T) -> (T, Vec<Overwritten>) {
    RECORD.set(Some(Vec::new()));
    (action(), RECORD.take().unwrap_or_default())
}

/// # Safety
/// So many bytes can be read at `stored`.
#[cold]
pub(super) unsafe fn note(address: u64, stored: *const u8, bytes: u64) {
    // A thread that is ending has lost its record, and makes none.
    let _ = RECORD.try_with(|record| {
        if let Some(record) = &mut *record.borrow_mut() {
            let mut old = vec![0; bytes as usize];
            // SAFETY: the caller's promise, and the vector is as long.
            unsafe { stored.copy_to(old.as_mut_ptr(), old.len()) };
            record.push(Overwritten { address, old });
        }
    });
}
