//! The state of resident blocks, and where their lanes are.

use ptxrun_emulator::{Step, Stretch};
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{FunctionId, Site};
use ptxrun_machine::space::{CLUSTER_WINDOW, RANK_BYTES};
use ptxrun_machine::{WARP_SIZE, lanes_of};
use rustc_hash::FxHashMap;

use super::barriers::Barriers;
use super::collectives::Meeting;
use super::copies::Copies;
use super::{Actor, Run, Watcher};
use crate::memory::{Local, Registers, Shared};
use crate::places::Place;
use crate::race::{Access, BlockId, Clock, Order, Time};

/// Deeper calls are left out of reports, since each path through a recursion would be a place of its own.
const MAX_NAMED_DEPTH: usize = 12;

pub struct Block {
    pub index: Dim3,
    pub order: Order,
    pub shared: Shared,
    pub warps: Vec<Warp>,
    pub barriers: Barriers,
    pub copies: Copies,
    /// The global words through which it has released something to itself alone.
    pub passing_channels: Vec<u64>,
}

#[derive(Default)]
pub struct Warp {
    pub live: u32,
    pub registers: Registers,
    pub local: Local,
    /// By depth and lane.
    pub calls: Vec<[Option<Call>; WARP_SIZE]>,
    pub meetings: Vec<Meeting>,
    /// The lanes that have written memory, and where each last did.
    writers: u32,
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

#[derive(Default)]
pub struct Blocks {
    /// With spare ones.
    pub all: Vec<Block>,
    pub current: usize,
    /// By number.
    resident: FxHashMap<u32, usize>,
    spare: Vec<usize>,
    /// By number, for the blocks that have ended and have released something to others.
    released: FxHashMap<u32, Time>,
    /// By cluster, what its threads have brought to the even and the odd rounds of its barrier.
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

    pub fn finish(&mut self) {
        let Order { block, released, .. } = self.current().order;
        self.spare.extend(self.resident.remove(&block.number));
        self.released.extend((released > 0).then_some((block.number, released)));
    }

    /// For an access of this launch.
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

    /// The number of the block with this rank in the cluster of `block`.
    pub(super) fn in_cluster(&self, block: Dim3, rank: u64) -> u32 {
        let shape = self.launch.cluster_shape();
        let corner = |axis| block.axis(axis) / shape.axis(axis) * shape.axis(axis);
        self.launch
            .grid
            .linear(Dim3::from_fn(|axis| corner(axis) + shape.position(rank).axis(axis)))
            as u32
    }

    /// The resident block whose memory a shared address points into, and the address there.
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

impl Watcher<'_, '_> {
    pub(super) fn start_block(&mut self, index: Dim3) {
        let code = self.run.code;
        let launch = self.run.launch;
        let threads = self.run.launch.block.volume();
        let [id, cluster] = [launch.grid.linear(index) as u32, self.run.in_cluster(index, 0)]
            .map(|number| BlockId { launch: self.run.number, number });
        let blocks = &mut self.run.blocks;
        blocks.current = blocks.spare.pop().unwrap_or_else(|| {
            blocks.all.push(Block {
                index,
                order: Order::default(),
                shared: Shared::new(code, launch.dynamic_shared_bytes),
                warps: (0..threads).step_by(WARP_SIZE).map(|_| Warp::default()).collect(),
                barriers: Barriers::default(),
                copies: Copies::default(),
                passing_channels: Vec::new(),
            });
            blocks.all.len() - 1
        });
        blocks.resident.insert(id.number, blocks.current);
        let block = blocks.current();
        block.index = index;
        block.barriers = Barriers::default();
        block.copies = Copies::default();
        block.order.start(id, cluster, block.warps.len());
        block.shared.reset();
        for warp in 0..block.warps.len() {
            let state = &mut self.block().warps[warp];
            state.live = u32::MAX >> (WARP_SIZE * (warp + 1)).saturating_sub(threads as usize);
            state.local.forget_from(0, u32::MAX);
            state.writers = 0;
            let live = state.live;
            self.begin_registers(warp, live, 0, FunctionId(0));
        }
        self.note_block();
    }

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

    /// One of these lanes that has ended, although its last write lies beyond `place`, with that write.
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
