//! Asynchronous copies, `mbarrier` and clusters.

mod bulk;
mod cancel;
mod cluster;
mod copy;
mod mbarrier;

use ptx_parser::isa::Role;
use ptx_parser::{self as ptx, Opcode};

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::memory::SPACES;
use crate::asynchronous::AsyncOp;
use crate::asynchronous::mbarrier::Update;
use crate::program::{BarrierOp, Operand, Operation, Register, Service};
use crate::space::Space;

impl Decoder<'_> {
    pub fn asynchronous(&mut self, instruction: &ptx::Instruction) -> Decoded {
        use Opcode::*;
        match instruction.mnemonic.opcode() {
            CpAsync => self.copy_async(instruction),
            CpBulk | CpReduceBulk => self.copy_bulk(instruction),
            CpTensor | CpReduceTensor => self.copy_tensor(instruction),
            StBulk => self.store_bulk(instruction),
            TensorMapReplace => self.replace_in_tensor_map(instruction),
            TensorMapCopy => self.copy_tensor_map(instruction),
            StAsync | RedAsync => self.store_async(instruction),
            MbarrierInit => {
                let layout = self.barrier_layout();
                self.update_barrier(instruction, Update::Init(layout))
            }
            MbarrierCheckLayout => self.check_layout(instruction),
            MbarrierInval => self.update_barrier(instruction, Update::Invalidate),
            MbarrierExpectTx => self.update_barrier(instruction, Update::ExpectBytes),
            MbarrierCompleteTx => self.update_barrier(instruction, Update::CompleteBytes),
            MbarrierArrive | MbarrierArriveDrop | CpAsyncArrive => self.arrive(instruction),
            MbarrierTestWait | MbarrierTryWait => self.test_phase(instruction),
            MbarrierPendingCount => self.pending_count(instruction),
            ClusterArrive => self.cluster_barrier(BarrierOp::ClusterArrive),
            ClusterWait => self.cluster_barrier(BarrierOp::ClusterWait),
            TryCancel => self.try_cancel(instruction),
            QueryCancel => self.query_cancel(instruction),
            Mapa => self.map_address(instruction),
            GetCtaRank => self.rank_of_address(instruction),
            // Copies complete at once and through the one proxy that there is. A host's loads already acquire
            // and its stores release. There are no caches, register pools or counters.
            CpAsyncCommit | CpAsyncWait | CpAsyncWaitAll | CpBulkCommit | CpBulkWait
            | FenceProxy | CpBulkPrefetch | CpTensorPrefetch | SetMaxNReg | PmEvent => {
                self.accept(&instruction.mnemonic.modifiers);
                self.only(Operation::Mark)
            }
            _ => Err(Refusal::UnsupportedForm),
        }
    }

    /// The generic address that the operand with this role gives in `space`.
    fn generic_for(
        &mut self,
        instruction: &ptx::Instruction,
        role: Role,
        space: Space,
    ) -> Decoded<Operand> {
        let access =
            self.word_access(instruction.operand(role).ok_or(Refusal::UnsupportedForm)?, space)?;
        Ok(self.generic_address(access))
    }

    /// The space of an instruction that names at most one.
    fn only_space(&mut self) -> Space {
        self.take_one(&SPACES).unwrap_or(Space::Generic)
    }

    fn call_async(
        &mut self,
        op: AsyncOp,
        arguments: Vec<Operand>,
        results: Vec<Register>,
    ) -> Decoded {
        self.only(Operation::Service { service: Service::Async(op), arguments, results })
    }
}
