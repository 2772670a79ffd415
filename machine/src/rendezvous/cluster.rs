//! A block's part in `barrier.cluster`.

use super::Rendezvous;
use crate::fault::FaultKind;
use crate::lanes_of;

/// The state of one warp's lanes at the cluster's barrier.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Attendance {
    /// The lanes that have arrived in the current phase.
    arrived: u32,
    /// The lanes that have arrived in a phase that is complete, and have not yet waited for it.
    owed: u32,
    pub sleeping: u32,
}

/// Who completes the barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Company {
    /// The block is the whole of its cluster.
    Alone,
    Cluster,
    /// Nobody can complete the barrier, since no block of the cluster can run.
    Stuck,
}

impl Rendezvous {
    /// Leaves it to the caller to complete the cluster's barrier, until the next reset.
    pub fn join_cluster(&mut self) {
        self.company = Company::Cluster;
    }

    pub fn give_up_on_cluster(&mut self) {
        self.company = Company::Stuck;
    }

    pub fn any_runnable(&self) -> bool {
        lanes_of(self.live_warps).any(|warp| self.runnable(warp) != 0)
    }

    /// Whether other blocks may yet wake a thread. If so, a block with none runnable yields.
    pub fn waits_for_cluster(&self) -> bool {
        self.company == Company::Cluster && self.warps.iter().any(|warp| warp.cluster.sleeping != 0)
    }

    pub fn all_at_cluster_barrier(&self) -> bool {
        self.warps.iter().all(|warp| warp.live & !warp.cluster.arrived == 0)
    }

    pub fn complete_cluster_barrier(&mut self) {
        self.cluster_barrier_is_open = false;
        for warp in &mut self.warps {
            let Attendance { arrived, sleeping, .. } = warp.cluster;
            warp.waiting &= !sleeping;
            warp.cluster = Attendance { owed: arrived & !sleeping, ..Attendance::default() };
        }
    }

    #[cold]
    pub(super) fn arrive_in_cluster(&mut self, warp: usize, lanes: u32) -> Result<(), FaultKind> {
        let attendance = &mut self.warps[warp].cluster;
        if attendance.arrived & lanes != 0 {
            return Err(FaultKind::BadBarrier(
                "a thread arrives twice at the cluster's barrier".into(),
            ));
        }
        attendance.arrived |= lanes;
        attendance.owed &= !lanes;
        self.cluster_barrier_is_open = true;
        self.complete_if_alone();
        Ok(())
    }

    #[cold]
    pub(super) fn wait_in_cluster(&mut self, warp: usize, lanes: u32) {
        let warp = &mut self.warps[warp];
        let early = lanes & !warp.cluster.owed;
        warp.cluster.owed &= !lanes;
        warp.cluster.sleeping |= early;
        warp.waiting |= early;
    }

    #[cold]
    pub(super) fn complete_if_alone(&mut self) {
        if self.company == Company::Alone && self.all_at_cluster_barrier() {
            self.complete_cluster_barrier();
        }
    }
}
