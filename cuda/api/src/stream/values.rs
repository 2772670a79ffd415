//! Stream memory operations: a stream writes a word, or waits for one.

use ptxrun_runtime::{Device, Operation};

use crate::action::Action;
use crate::call::{Call, require};
use crate::handles::Handle;
use crate::list::List;
use crate::status::{Result, Status};

const WAIT_32: u32 = 1; // CU_STREAM_MEM_OP_WAIT_VALUE_32
const WRITE_32: u32 = 2; // CU_STREAM_MEM_OP_WRITE_VALUE_32
const FLUSH_REMOTE_WRITES: u32 = 3; // CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES
const WAIT_64: u32 = 4; // CU_STREAM_MEM_OP_WAIT_VALUE_64
const WRITE_64: u32 = 5; // CU_STREAM_MEM_OP_WRITE_VALUE_64
const BARRIER: u32 = 6; // CU_STREAM_MEM_OP_BARRIER
const REDUCTION: u32 = 8; // CU_STREAM_MEM_OP_ATOMIC_REDUCTION

const AT_LEAST: u32 = 0; // CU_STREAM_WAIT_VALUE_GEQ
const EQUAL: u32 = 1; // CU_STREAM_WAIT_VALUE_EQ
const AND: u32 = 2; // CU_STREAM_WAIT_VALUE_AND
const NOR: u32 = 3; // CU_STREAM_WAIT_VALUE_NOR
const FLUSH: u32 = 0x40000000; // CU_STREAM_WAIT_VALUE_FLUSH
const NO_BARRIER: u32 = 1; // CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER
const MAX_BATCH: u32 = 255;

/// `CUstreamBatchMemOpParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ValueOperation {
    pub kind: u32, // operation
    address: u64,  // waitValue.address
    value: u64,    // waitValue.value64
    flags: u32,    // waitValue.flags
    unused: [u64; 2],
}

impl ValueOperation {
    fn bytes(self) -> usize {
        if matches!(self.kind, WAIT_64 | WRITE_64) { 8 } else { 4 }
    }

    fn check(self, call: Call) -> Result {
        match self.kind {
            // Every operation is ordered with those before it anyway.
            BARRIER => return Ok(()),
            WAIT_32 | WAIT_64 if self.flags & FLUSH == 0 => require(self.flags <= NOR),
            WRITE_32 | WRITE_64 => require(self.flags <= NO_BARRIER),
            WAIT_32 | WAIT_64 | FLUSH_REMOTE_WRITES => {
                Err(call.not_implemented("flushing remote writes"))
            }
            REDUCTION => Err(call.not_implemented("an atomic reduction")),
            _ => Err(Status::INVALID_VALUE),
        }?;
        let bytes = self.bytes() as u64;
        require(
            self.address.is_multiple_of(bytes)
                && call.ready()?.memory().classify(self.address, bytes)?.is_some(),
        )
    }

    fn is_met_by(self, word: u64) -> bool {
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

    pub fn operation(self, device: &'static Device) -> Option<Operation> {
        let memory = device.memory();
        let write = move || memory.write(self.address, &self.value.to_le_bytes()[..self.bytes()]);
        let is_met = move || {
            let mut word = [0; 8];
            memory.read(self.address, &mut word[..self.bytes()])?;
            Ok(self.is_met_by(u64::from_le_bytes(word)))
        };
        (self.kind != BARRIER)
            .then(|| if self.is_wait() { Operation::poll(is_met) } else { Operation::task(write) })
    }
}

pub fn batch(
    call: Call,
    operations: List<ValueOperation>,
    count: u32,
    flags: u32,
) -> Result<Action> {
    require(flags == 0 && count <= MAX_BATCH)?;
    checked(call, operations.read(count as usize)?)
}

fn checked(call: Call, operations: Vec<ValueOperation>) -> Result<Action> {
    operations.iter().try_for_each(|operation| operation.check(call))?;
    Ok(Action::Values(operations))
}

macro_rules! single_operations {
    ($($kind:ident, $word:ty: $($name:ident)|+;)*) => {$(export! {
        fn $($name)|+(call, stream: Handle, address: u64, value: $word, flags: u32) {
            let operation = ValueOperation { kind: $kind, address, value: value.into(), flags, ..Default::default() };
            call.enqueue(stream, checked(call, vec![operation])?)
        }
    })*};
}

single_operations! {
    WAIT_32, u32:
        cuStreamWaitValue32 | cuStreamWaitValue32_ptsz | cuStreamWaitValue32_v2 | cuStreamWaitValue32_v2_ptsz;
    WAIT_64, u64:
        cuStreamWaitValue64 | cuStreamWaitValue64_ptsz | cuStreamWaitValue64_v2 | cuStreamWaitValue64_v2_ptsz;
    WRITE_32, u32:
        cuStreamWriteValue32 | cuStreamWriteValue32_ptsz | cuStreamWriteValue32_v2 | cuStreamWriteValue32_v2_ptsz;
    WRITE_64, u64:
        cuStreamWriteValue64 | cuStreamWriteValue64_ptsz | cuStreamWriteValue64_v2 | cuStreamWriteValue64_v2_ptsz;
}

export! {
    fn cuStreamBatchMemOp | cuStreamBatchMemOp_ptsz | cuStreamBatchMemOp_v2 | cuStreamBatchMemOp_v2_ptsz(
        call, stream: Handle, count: u32, operations: List<ValueOperation>, flags: u32
    ) {
        call.enqueue(stream, batch(call, operations, count, flags)?)
    }
}
