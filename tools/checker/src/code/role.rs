//! What an instruction means to the memory model. The engines do not need it, so decoding has dropped it.

use ptx_parser::isa::Role as Slot;
use ptx_parser::{Modifier as M, Opcode, StatementKind};
use ptxrun_machine::compute::{Compute, IntegerOp, Type};
use ptxrun_machine::program::{BarrierOp, Collective, Operation, Order, Service, Site};
use ptxrun_observe::Listing;

use super::Grain;
use crate::race::{Scope, Strength};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Fence,
    Barrier {
        is_cluster: bool,
    },
    /// The first step of a cluster's barrier, at which a warp's lanes meet.
    Gathering,
    /// The store of a `cp.async`.
    Copy,
    /// The access of a `st.async` or `red.async`.
    RemoteStore,
    Commit {
        is_bulk: bool,
    },
    /// For all but the latest groups. Without a number, for copies in no group too.
    Wait {
        is_bulk: bool,
        groups: Option<u8>,
    },
    /// `cp.async.mbarrier.arrive`
    CopyArrives,
    /// `tensormap.cp_fenceproxy`, which a warp makes once, and at once.
    WarpCopy,
    /// The two steps of a test of an `mbarrier`.
    PhaseLoad,
    PhaseTest,
}

#[derive(Clone, Copy)]
pub struct Fact {
    pub role: Role,
    pub strength: Strength,
    /// As the instruction names it.
    pub scope: Option<Scope>,
    pub acquires: bool,
    pub releases: bool,
    /// All threads of a barrier must be at this very instruction.
    pub is_aligned: bool,
    /// An atomic whose result is tested, so that its thread knows which others came before.
    pub is_tested: bool,
    pub grain: Grain,
}

impl Fact {
    pub fn new(listing: &Listing, site: Site) -> Self {
        let instruction = listing.instruction(site);
        let body = listing.module.body(listing.function(site).id);
        let mut fact = Self {
            role: Role::Plain,
            strength: Strength::Weak,
            scope: None,
            acquires: false,
            releases: false,
            is_aligned: false,
            is_tested: false,
            grain: Grain::Block,
        };
        if let Some(StatementKind::Instruction(written)) =
            body.statements.get(instruction.origin as usize).map(|it| &it.kind)
        {
            fact.describe(&instruction.operation, written);
        }
        if fact.acquires || fact.releases {
            fact.grain = Grain::Any;
        }
        fact
    }

    pub fn polls(&self) -> bool {
        self.strength == Strength::Poll
    }

    fn describe(&mut self, operation: &Operation, written: &ptx_parser::Instruction) {
        let opcode = written.mnemonic.opcode();
        let has = |modifier| written.mnemonic.has(modifier);
        self.scope = [(M::Cta, Scope::Block), (M::Cluster, Scope::Cluster)]
            .iter()
            .find(|it| has(it.0))
            .map(|it| it.1);
        let strong = Strength::Strong(self.scope.unwrap_or(Scope::Device));
        let groups = written.constant(Slot::Count).map(|count| count.clamp(0, 254) as u8);
        match (operation, opcode) {
            (Operation::Load { .. }, Opcode::MbarrierTestWait | Opcode::MbarrierTryWait) => {
                self.role = Role::PhaseLoad;
                self.strength = Strength::Strong(Scope::Device);
            }
            (
                Operation::Compute { op: Compute::Integer(IntegerOp::Xor, Type::U64), .. },
                Opcode::MbarrierTestWait | Opcode::MbarrierTryWait,
            ) => (self.role, self.acquires) = (Role::PhaseTest, !has(M::Relaxed)),
            (Operation::Store { .. }, Opcode::CpAsync) => self.role = Role::Copy,
            (
                Operation::Store { .. } | Operation::Atomic { .. },
                Opcode::StAsync | Opcode::RedAsync,
            ) if has(M::CompleteTx) => {
                self.role = Role::RemoteStore;
                self.strength = if opcode == Opcode::RedAsync { strong } else { Strength::Weak };
            }
            (
                Operation::Load { access, .. }
                | Operation::Store { access, .. }
                | Operation::Atomic { access, .. },
                _,
            ) => {
                self.strength = match access.order {
                    Order::Weak | Order::Uncached => Strength::Weak,
                    Order::Volatile => Strength::Volatile,
                    _ => strong,
                };
                self.acquires = matches!(access.order, Order::Acquire | Order::AcquireRelease);
                self.releases = matches!(access.order, Order::Release | Order::AcquireRelease);
            }
            (Operation::Service { service: Service::WideAtomic(_), .. }, _) => {
                self.strength = strong;
                self.acquires = has(M::Acquire) || has(M::AcqRel);
                self.releases = has(M::Release) || has(M::AcqRel);
            }
            (Operation::Service { .. }, Opcode::MbarrierArrive | Opcode::MbarrierArriveDrop) => {
                self.releases = !has(M::Relaxed)
            }
            (Operation::Service { .. }, Opcode::TensorMapCopy) => self.role = Role::WarpCopy,
            (Operation::Service { .. }, Opcode::CpAsyncArrive) => self.role = Role::CopyArrives,
            (Operation::Service { .. }, Opcode::CpReduceBulk | Opcode::CpReduceTensor) => {
                self.strength = strong
            }
            (Operation::Service { .. }, Opcode::CpBulk) if has(M::Relaxed) => {
                self.strength = strong
            }
            (Operation::Fence { .. }, _) => {
                self.role = Role::Fence;
                self.acquires = !has(M::Release);
                self.releases = !has(M::Acquire);
            }
            (&Operation::Barrier { op, threads, .. }, _) => {
                let is_cluster = matches!(op, BarrierOp::ClusterArrive | BarrierOp::ClusterWait);
                self.role = Role::Barrier { is_cluster };
                self.scope = None;
                self.is_aligned =
                    has(M::Aligned) || written.mnemonic.form.syntax.starts_with("bar{");
                self.releases = op == BarrierOp::ClusterArrive && !has(M::Relaxed);
                if is_cluster || threads.is_some() || op == BarrierOp::Warpgroup {
                    self.grain = Grain::Any;
                }
            }
            (Operation::Collective { .. }, Opcode::ClusterArrive | Opcode::ClusterWait) => {
                self.role = Role::Gathering
            }
            (Operation::Collective { op: Collective::Sync, .. } | Operation::Matrix { .. }, _) => {
                self.grain = Grain::Warp
            }
            (Operation::Mark, Opcode::CpAsyncCommit | Opcode::CpBulkCommit) => {
                self.role = Role::Commit { is_bulk: opcode == Opcode::CpBulkCommit }
            }
            (
                Operation::Mark,
                Opcode::CpAsyncWait | Opcode::CpAsyncWaitAll | Opcode::CpBulkWait,
            ) => self.role = Role::Wait { is_bulk: opcode == Opcode::CpBulkWait, groups },
            // `fence.mbarrier_init` releases what a relaxed arrival then carries.
            (Operation::Mark, Opcode::FenceProxy)
                if has(M::Release) && (has(M::Cluster) || has(M::RestrictClusterRead)) =>
            {
                self.role = Role::Fence;
                self.releases = true;
            }
            (Operation::Mark, Opcode::FenceProxy) if has(M::RestrictCluster) => {
                self.role = Role::Fence;
                self.acquires = true;
            }
            _ => {}
        }
    }
}
