//! The storage of a block's shared and local memory.

const ALIGNMENT: usize = 64;
/// Shared and local memory have this much unused room on each side, for a vector's idle lanes.
pub const SLACK_BYTES: usize = 256;

/// Zeroed bytes, aligned and with slack on both sides, whose pages are not touched until they are
/// used. They stay where they are when the buffer moves.
#[derive(Debug, Default)]
pub struct Buffer {
    storage: Vec<u8>,
    start: usize,
    pub length: usize,
}

impl Buffer {
    pub fn new(length: usize) -> Self {
        let storage = vec![0; length + ALIGNMENT + 2 * SLACK_BYTES];
        Self {
            start: SLACK_BYTES + storage.as_ptr().addr().wrapping_neg() % ALIGNMENT,
            storage,
            length,
        }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.storage[self.start..][..self.length]
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..][..self.length]
    }

    /// The first byte, through a pointer that may reach the slack too.
    #[inline]
    pub fn pointer(&mut self) -> *mut u8 {
        self.storage.as_mut_ptr().wrapping_add(self.start)
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let mut copy = Self::new(self.length);
        copy.bytes_mut().copy_from_slice(self.bytes());
        copy
    }
}
