//! Asynchronous copies, `mbarrier` and clusters.

mod bulk;
mod cancel;
mod cluster;
mod copy;
mod mbarrier;

use ptx_parser::isa::Role;
use ptx_parser::{self as ptx, Modifier as M, Opcode};

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::memory::SPACES;
use crate::asynchronous::AsyncOp;
use crate::asynchronous::mbarrier::Update;
use crate::program::{BarrierOp, CopyKind, Marker, Operand, Operation, Order, Scope, Service};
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
                self.update_barrier(instruction, Update::Init(layout), Order::Weak)
            }
            MbarrierCheckLayout => self.check_layout(instruction),
            MbarrierInval => self.update_barrier(instruction, Update::Invalidate, Order::Weak),
            MbarrierExpectTx => {
                self.update_barrier(instruction, Update::ExpectBytes, Order::Relaxed)
            }
            MbarrierCompleteTx => {
                self.update_barrier(instruction, Update::CompleteBytes, Order::Relaxed)
            }
            MbarrierArrive | MbarrierArriveDrop => self.arrive(instruction),
            CpAsyncArrive => self.arrive_after_copies(instruction),
            MbarrierTestWait | MbarrierTryWait => self.test_phase(instruction),
            MbarrierPendingCount => self.pending_count(instruction),
            ClusterArrive => self.cluster_barrier(BarrierOp::ClusterArrive, Order::Release),
            ClusterWait => self.cluster_barrier(BarrierOp::ClusterWait, Order::Acquire),
            TryCancel => self.try_cancel(instruction),
            QueryCancel => self.query_cancel(instruction),
            Mapa => self.map_address(instruction),
            GetCtaRank => self.rank_of_address(instruction),
            // Copies complete at once and through the one proxy that there is. A host's loads
            // already acquire and its stores release. There are no caches, register pools or
            // counters.
            CpAsyncCommit => self.mark(instruction, Marker::Commit(CopyKind::Plain)),
            CpBulkCommit => self.mark(instruction, Marker::Commit(CopyKind::Bulk)),
            CpAsyncWait | CpAsyncWaitAll => self.wait_for_copies(instruction, CopyKind::Plain),
            CpBulkWait => self.wait_for_copies(instruction, CopyKind::Bulk),
            FenceProxy => self.proxy_fence(instruction),
            CpBulkPrefetch | CpTensorPrefetch | SetMaxNReg | PmEvent => {
                self.mark(instruction, Marker::Inert)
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

    /// Calls an operation that has no result, and whose accesses are weak.
    fn call_async(&mut self, op: AsyncOp, arguments: Vec<Operand>) -> Decoded {
        self.only(Operation::weak_service(Service::Async(op), arguments, Vec::new()))
    }

    /// Ends an instruction that leaves an engine nothing to do, whatever its modifiers.
    fn mark(&mut self, instruction: &ptx::Instruction, marker: Marker) -> Decoded {
        self.accept(&instruction.mnemonic.modifiers);
        self.only(Operation::Mark(marker))
    }

    fn wait_for_copies(&mut self, instruction: &ptx::Instruction, kind: CopyKind) -> Decoded {
        self.mark(instruction, Marker::Wait { kind, pending_groups: pending_groups(instruction) })
    }

    fn proxy_fence(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let order = self.order_or(Order::Weak);
        let scope = self.scope_or(Scope::Device);
        // For example, `fence.mbarrier_init.release.cluster` releases the initialisation of a
        // barrier, which a relaxed arrival then carries to the other blocks.
        let orders_threads = self.take(M::RestrictCluster)
            || self.take(M::RestrictClusterRead)
            || (order, scope) == (Order::Release, Scope::Cluster);
        let has = |modifier| instruction.mnemonic.has(modifier);
        let marker = if orders_threads {
            let is_for_async = has(M::AsyncGeneric);
            Marker::RestrictedFence { order, scope, is_for_async }
        } else if has(M::TensorMapGeneric) && order.acquires() {
            Marker::AcquireMap(self.generic_for(instruction, Role::Address, Space::Generic)?)
        } else if has(M::TensorMapGeneric) {
            Marker::ReleaseMaps
        } else if has(M::Async) || has(M::AsyncGeneric) {
            let is_shared = has(M::SharedCta) || has(M::SharedCluster);
            Marker::AsyncProxyFence { shared: !has(M::Global), global: !is_shared }
        } else {
            Marker::Inert
        };
        self.mark(instruction, marker)
    }
}

/// Returns how many groups a wait leaves in flight, if it says so.
pub(super) fn pending_groups(instruction: &ptx::Instruction) -> Option<u8> {
    // Observers count groups in a saturating byte, so its largest value must exceed this.
    let limit = i64::from(u8::MAX - 1);
    instruction.constant(Role::Count).map(|it| it.clamp(0, limit) as u8)
}
