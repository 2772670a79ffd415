//! The checker's state for resident thread blocks and their warps, and the tracking of calls and
//! exits.

use ptxrun_emulator::{Step, Stretch};
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{FunctionId, Site};
use ptxrun_machine::space::{CLUSTER_WINDOW, RANK_BYTES};
use ptxrun_machine::{WARP_SIZE, lanes_of};
use rustc_hash::FxHashMap;

use super::barriers::Barriers;
use super::collectives::Meeting;
use super::copies::Copies;
use super::prerequisites::Waits;
use super::products::Products;
use super::{Actor, CheckingObserver, Run};
use crate::places::Place;
use crate::race::{Access, BlockClocks, Clock, Epoch, ThreadBlockId};
use crate::shadow::{Local, Registers, Shared};

/// Deeper calls are left out of reports, since each path through a recursion would be a stack of
/// its own.
const MAX_NAMED_DEPTH: usize = 12;

/// The state of one resident thread block.
pub struct Block {
    pub index: Dim3,
    pub order: BlockClocks,
    pub shared: Shared,
    pub warps: Vec<Warp>,
    pub barriers: Barriers,
    pub copies: Copies,
    pub waits: Waits,
    /// The global words whose release sequences only this block can acquire from.
    pub private_sequences: Vec<u64>,
}

#[derive(Default)]
pub struct Warp {
    /// The lanes that have not exited.
    pub live: u32,
    pub registers: Registers,
    pub local: Local,
    /// The call that each lane is in, by depth and lane. Entries beyond a lane's depth are stale.
    pub calls: Vec<[Option<Call>; WARP_SIZE]>,
    pub meetings: Vec<Meeting>,
    pub products: Products,
    /// The lanes that have written memory other than their stacks.
    writers: u32,
    /// The instruction with which each of those lanes last did so.
    last_writes: [Place; WARP_SIZE],
}

#[derive(Clone, Copy)]
pub struct Call {
    pub site: Site,
    place: Place,
    frame_start: u64,
}

impl Warp {
    #[inline]
    pub fn note_write(&mut self, lanes: u32, place: Place) {
        self.writers |= lanes;
        match lanes {
            u32::MAX => self.last_writes.fill(place),
            _ => lanes_of(lanes).for_each(|lane| self.last_writes[lane] = place),
        }
    }
}

/// The thread blocks of a launch. The state of one that has ended is reused for the next.
#[derive(Default)]
pub struct Blocks {
    /// The states of the resident blocks, and the spare ones.
    pub all: Vec<Block>,
    /// The index in `all` of the block that is running.
    pub current: usize,
    /// The index in `all` of each resident block, by its number in the grid.
    resident: FxHashMap<u32, usize>,
    spare: Vec<usize>,
    /// The epoch of the last release of each block that has ended after releasing to other blocks.
    released: FxHashMap<u32, Epoch>,
    /// For each cluster, the clocks that its threads have released to the even and the odd rounds
    /// of its barrier. A thread may arrive for the next round before another has finished waiting
    /// for this one, but never gets two ahead.
    pub cluster_rounds: FxHashMap<u32, [Clock; 2]>,
}

impl Blocks {
    #[inline]
    pub fn current(&mut self) -> &mut Block {
        &mut self.all[self.current]
    }

    pub fn resume(&mut self, number: u32) {
        self.current = self.resident[&number];
    }

    pub fn resident(&self) -> impl Iterator<Item = &Block> {
        self.resident.values().map(|&index| &self.all[index])
    }

    pub fn finish(&mut self) {
        let BlockClocks { block, released, .. } = self.current().order;
        self.spare.extend(self.resident.remove(&block.number));
        self.released.extend((released > 0).then_some((block.number, released)));
    }

    /// Returns the blocks, and a test of whether an access of this launch is [sealed](crate::race).
    pub fn sealing(&mut self) -> (&mut [Block], impl Fn(&Access) -> bool) {
        let resident = &self.resident;
        let released = &self.released;
        let is_sealed = move |access: &Access| {
            let number = &access.block.number;
            !resident.contains_key(number)
                && released.get(number).is_none_or(|&time| access.time >= time)
        };
        (&mut self.all, is_sealed)
    }
}

impl Run<'_> {
    pub(super) fn has_clusters(&self) -> bool {
        self.launch.cluster.is_some_and(|shape| shape != Dim3::ONE)
    }

    /// Returns the number in the grid of the block with this rank in the cluster of `block`.
    pub(super) fn in_cluster(&self, block: Dim3, rank: u64) -> u32 {
        let shape = self.launch.cluster_shape();
        let corner = |axis| block.axis(axis) / shape.axis(axis) * shape.axis(axis);
        self.launch
            .grid
            .linear(Dim3::from_fn(|axis| corner(axis) + shape.position(rank).axis(axis)))
            as u32
    }

    /// Resolves a shared address, which may point into another block of the cluster, to the index
    /// of a resident block and the address within it.
    #[inline]
    pub(super) fn owner_of(&self, address: u64) -> Option<(usize, u64)> {
        let Some(distance) = address.checked_sub(CLUSTER_WINDOW) else {
            return Some((self.blocks.current, address));
        };
        let rank = Some(distance / RANK_BYTES)
            .filter(|&rank| rank < self.launch.cluster_shape().volume())?;
        let number = self.in_cluster(self.blocks.all[self.blocks.current].index, rank);
        Some((*self.blocks.resident.get(&number)?, distance % RANK_BYTES))
    }
}

impl CheckingObserver<'_, '_> {
    pub(super) fn start_block(&mut self, index: Dim3) {
        let code = self.run.code;
        let launch = self.run.launch;
        let threads = self.run.launch.block.volume();
        let [id, cluster] = [launch.grid.linear(index) as u32, self.run.in_cluster(index, 0)]
            .map(|number| ThreadBlockId { launch: self.run.number, number });
        let blocks = &mut self.run.blocks;
        blocks.current = blocks.spare.pop().unwrap_or_else(|| {
            blocks.all.push(Block {
                index,
                order: BlockClocks::default(),
                shared: Shared::new(code, launch.dynamic_shared_bytes),
                warps: (0..threads).step_by(WARP_SIZE).map(|_| Warp::default()).collect(),
                barriers: Barriers::default(),
                copies: Copies::default(),
                waits: Waits::default(),
                private_sequences: Vec::new(),
            });
            blocks.all.len() - 1
        });
        blocks.resident.insert(id.number, blocks.current);
        let block = blocks.current();
        block.index = index;
        block.barriers = Barriers::default();
        block.copies = Copies::default();
        block.waits = Waits::default();
        block.order.start(id, cluster, block.warps.len());
        block.shared.reset();
        for warp in 0..block.warps.len() {
            let state = &mut self.block().warps[warp];
            state.live = u32::MAX >> (WARP_SIZE * (warp + 1)).saturating_sub(threads as usize);
            state.local.forget_from(0, u32::MAX);
            state.writers = 0;
            state.products.reset(code.fragments.count);
            let live = state.live;
            self.begin_registers(warp, live, 0, FunctionId(0));
        }
        self.note_block();
    }

    /// Notes the call and the stack frame of the lanes that run next.
    #[inline]
    pub(super) fn enter_strand(&mut self, Stretch { warp, lanes, first, depth, .. }: Stretch) {
        let calls = &self.block().warps[warp].calls;
        let call =
            depth.checked_sub(1).and_then(|depth| calls[depth][lanes.trailing_zeros() as usize]);
        let frame_bytes = self.run.code.program.functions[first.function.0 as usize].frame_bytes;
        self.run.depth = depth;
        self.run.caller = call.map(|call| call.place);
        self.run.frame_end = call.map_or(0, |call| call.frame_start) + u64::from(frame_bytes);
    }

    pub(super) fn enter_call(&mut self, step: &Step, lanes: u32, callee: FunctionId) {
        let depth = self.run.depth;
        let frame_start = self.run.frame_end;
        let place = self
            .run
            .caller
            .filter(|_| depth >= MAX_NAMED_DEPTH)
            .unwrap_or_else(|| self.actor(step).place);
        let Warp { calls, local, .. } = &mut self.block().warps[step.warp];
        calls.resize(calls.len().max(depth + 1), [None; WARP_SIZE]);
        lanes_of(lanes).for_each(|lane| {
            calls[depth][lane] = Some(Call { site: step.site, place, frame_start })
        });
        local.forget_from(frame_start, lanes);
        self.begin_registers(step.warp, lanes, depth + 1, callee);
        self.pass_arguments(step, lanes, callee);
    }

    pub(super) fn exit(&mut self, step: &Step) {
        let warp = &mut self.block().warps[step.warp];
        warp.live &= !step.executing;
        warp.registers.leave(0, step.executing);
        self.finish_meetings(step.warp);
        self.exit_before_barriers(step);
        self.note_progress();
    }

    /// Finds one of these lanes that has skipped the barrier or collective at `stack_id`, and
    /// returns its last write and its number.
    ///
    /// Such a lane has exited, and its last write lies past that instruction. This tells
    /// `if (i < n) __syncthreads(); out[i] = x;`, a bug, from an early `return`, which is allowed.
    pub(super) fn bypasser(
        &mut self,
        warp: usize,
        lanes: u32,
        place: Place,
    ) -> Option<(Actor, usize)> {
        let block = &self.run.blocks.all[self.run.blocks.current];
        let places = &self.process.places;
        let Warp { live, writers, ref last_writes, .. } = block.warps[warp];
        let lane = lanes_of(lanes & writers & !live).find(|&lane| {
            let write = last_writes[lane];
            let is_past = || self.run.code.is_past(&places.stack(write), &places.stack(place));
            *self.run.passings.entry((write, place)).or_insert_with(is_past)
        })?;
        Some((Actor { block: block.order.block, warp, place: last_writes[lane] }, lane))
    }
}
