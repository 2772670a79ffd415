//! Stream memory operations, by which a stream writes a word or waits for one.

pub const WAIT_32: u32 = 1; // CU_STREAM_MEM_OP_WAIT_VALUE_32
pub const WRITE_32: u32 = 2; // CU_STREAM_MEM_OP_WRITE_VALUE_32
pub const FLUSH_REMOTE_WRITES: u32 = 3; // CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES
pub const WAIT_64: u32 = 4; // CU_STREAM_MEM_OP_WAIT_VALUE_64
pub const WRITE_64: u32 = 5; // CU_STREAM_MEM_OP_WRITE_VALUE_64
pub const BARRIER: u32 = 6; // CU_STREAM_MEM_OP_BARRIER
pub const REDUCTION: u32 = 8; // CU_STREAM_MEM_OP_ATOMIC_REDUCTION

const AT_LEAST: u32 = 0; // CU_STREAM_WAIT_VALUE_GEQ
const EQUAL: u32 = 1; // CU_STREAM_WAIT_VALUE_EQ
const AND: u32 = 2; // CU_STREAM_WAIT_VALUE_AND
pub const NOR: u32 = 3; // CU_STREAM_WAIT_VALUE_NOR
pub const FLUSH: u32 = 0x40000000; // CU_STREAM_WAIT_VALUE_FLUSH
pub const NO_BARRIER: u32 = 1; // CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER
pub const MAX_BATCH: u32 = 255;

/// `CUstreamBatchMemOpParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ValueOperation {
    pub kind: u32,    // operation
    pub address: u64, // waitValue.address
    pub value: u64,   // waitValue.value64
    pub flags: u32,   // waitValue.flags
    pub unused: [u64; 2],
}

impl ValueOperation {
    pub fn bytes(self) -> usize {
        if matches!(self.kind, WAIT_64 | WRITE_64) { 8 } else { 4 }
    }

    pub fn is_met_by(self, word: u64) -> bool {
        // With a narrow word in the top bits, the comparison wraps around as it should.
        let [word, value, all] =
            [word, self.value, u64::MAX].map(|bits| bits << (64 - 8 * self.bytes()));
        match self.flags {
            AT_LEAST => word.wrapping_sub(value) as i64 >= 0,
            EQUAL => word == value,
            AND => word & value != 0,
            _ => word | value != all,
        }
    }

    pub fn is_wait(self) -> bool {
        matches!(self.kind, WAIT_32 | WAIT_64)
    }
}
