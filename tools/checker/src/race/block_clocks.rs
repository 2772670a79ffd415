//! The happens-before relation, as the threads of one thread block see it.
//!
//! A vector clock for each thread would make every `__syncthreads()` a join of up to 1,024 clocks.
//! So a thread's clock is kept in three layers, and is the join of them: one for the block, one for
//! its warp, and one for the lane alone.
//!
//! A barrier of the whole block or warp needs no vector clock at all. It records its epoch, and an
//! access with a smaller epoch happens before all that follows:
//!
//! ```text
//! tile[t] = x;       // stamped with epoch 0
//! __syncthreads();   // epoch = barrier_epoch = 1
//! y = tile[t + 1];   // 0 < barrier_epoch, so the store happens before
//! ```
//!
//! Only fences, releases and acquires, partial barriers and `mbarrier`s fill the vector clocks. A
//! kernel without them never allocates one.

use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::{Access, Clock, Epoch, ReleaseSequence, Scope, ThreadBlockId};

/// The vector clocks of one thread block's threads.
#[derive(Default)]
pub struct BlockClocks {
    pub block: ThreadBlockId,
    /// The first block of its cluster, which identifies the cluster.
    cluster: ThreadBlockId,
    /// The epoch with which accesses are stamped now.
    pub time: Epoch,
    /// The epoch of the last barrier of the whole block. The block's accesses with a smaller one
    /// happen before all its threads.
    pub floor: Epoch,
    /// The epoch at the block's last release to other blocks, or 0. Nothing in the launch outside
    /// the block can come after an access with this epoch or a later one.
    pub released: Epoch,
    /// What all threads of the block have acquired.
    known: Clock,
    warps: Vec<Warp>,
}

#[derive(Clone, Default)]
struct Warp {
    /// The epoch of the last barrier that the whole warp took part in, such as `__syncwarp()`.
    floor: Epoch,
    /// What all lanes of the warp have acquired, beyond what the block has.
    known: Clock,
    /// The state of each lane. It is allocated when the first lane needs one.
    lanes: Option<Box<[Lane; WARP_SIZE]>>,
}

/// One thread's own clock, and the state of its fences.
///
/// A fence orders nothing by itself. In PTX's *release pattern* it is followed by a strong write,
/// and in the *acquire pattern* it follows a strong read:
///
/// ```text
/// data = 1;
/// __threadfence();                     // saves the clock in `fenced`
/// atomicExch(&flag, 1);                // publishes `fenced` through `flag`
///
/// while (atomicAdd(&flag, 0) == 0) {}  // in another thread: adds that clock to `observed`
/// __threadfence();                     // moves `observed` into `clock`
/// x = data;
/// ```
#[derive(Clone, Default)]
struct Lane {
    /// What the lane has acquired, beyond what its warp has.
    known: Clock,
    /// For each scope, the lane's clock at its last fence of at least that scope.
    fenced: [Option<FenceClock>; 3],
    /// What a store of this scope publishes, cached until the next fence so that all words which
    /// the lane stores share one table.
    stored: Option<(Scope, ReleaseSequence)>,
    /// For each scope, the clocks that the lane's strong reads have seen, and that a fence of at
    /// least that scope will acquire.
    observed: [Clock; 3],
}

/// The parts of a lane's clock at a fence. They are joined only if a write publishes them.
#[derive(Clone)]
struct FenceClock {
    of_warp: Clock,
    own: Clock,
    time: Epoch,
}

impl BlockClocks {
    /// Resets the clocks for a new thread block, and keeps the allocation.
    pub fn start(&mut self, block: ThreadBlockId, cluster: ThreadBlockId, warps: usize) {
        self.warps.clear();
        self.warps.resize(warps, Warp::default());
        *self = Self { block, cluster, warps: std::mem::take(&mut self.warps), ..Self::default() };
    }

    /// Returns the lanes of an access that happen before every thread of this block.
    #[inline]
    pub fn known_to_block(&self, access: &Access) -> u32 {
        if access.block == self.block && access.time < self.floor {
            u32::MAX
        } else {
            self.known.lanes_known(access)
        }
    }

    /// Returns the lanes of an access that happen before every lane of this warp.
    #[inline]
    pub fn known_to_warp(&self, warp: usize, access: &Access) -> u32 {
        let own = &self.warps[warp];
        if self.is_of_warp(warp, access) && access.time < own.floor {
            return u32::MAX;
        }
        self.known_to_block(access) | own.known.lanes_known(access)
    }

    /// Returns the lanes of an access that happen before this lane, by its own clock or by program
    /// order. The caller adds those of [`Self::known_to_warp`].
    #[inline]
    pub fn known_to_lane(&self, warp: usize, lane: usize, access: &Access) -> u32 {
        let known = self.warps[warp]
            .lanes
            .as_ref()
            .map_or(0, |lanes| lanes[lane].known.lanes_known(access));
        known | u32::from(self.is_of_warp(warp, access)) << lane
    }

    /// Whether the access was made by this warp of this block.
    #[inline]
    pub fn is_of_warp(&self, warp: usize, access: &Access) -> bool {
        access.block == self.block && usize::from(access.warp) == warp
    }

    /// Applies a barrier of all threads. What any of them has acquired becomes the block's.
    pub fn meet_as_block(&mut self) {
        self.floor = self.tick();
        for warp in &mut self.warps {
            warp.gather();
            self.known.learn(&std::mem::take(&mut warp.known));
        }
    }

    /// Applies a barrier of all lanes of a warp.
    pub fn meet_as_warp(&mut self, warp: usize) {
        self.warps[warp].floor = self.tick();
        self.warps[warp].gather();
    }

    /// Applies a barrier of some lanes of a warp, such as `__syncwarp(0xffff)`.
    pub fn meet_as_lanes(&mut self, warp: usize, lanes: u32) {
        let clock = self.own_clock(warp, lanes);
        self.acquire(warp, lanes, &clock);
    }

    /// Returns the clock that these lanes release: their own accesses, and all that happens before
    /// them. `scope` holds the threads that may acquire it.
    pub fn release(&mut self, warp: usize, lanes: u32, scope: Scope) -> Clock {
        let mut clock = self.own_clock(warp, lanes);
        clock.learn(&self.clock_of_warp(warp));
        self.let_out(scope);
        clock
    }

    /// Returns a clock of these lanes' own accesses, without what they have acquired. The
    /// completion of an asynchronous operation publishes it, perhaps to another block of the
    /// cluster.
    pub fn stamp(&mut self, warp: usize, lanes: u32) -> Clock {
        let time = self.tick();
        self.let_out(Scope::Cluster);
        Clock::of_lanes(self.block, warp, lanes, time)
    }

    /// Makes all that `clock` covers happen before these lanes.
    pub fn acquire(&mut self, warp: usize, lanes: u32, clock: &Clock) {
        match lanes {
            _ if clock.is_empty() => {}
            u32::MAX => self.warps[warp].known.learn(clock),
            _ => lanes_of(lanes).for_each(|lane| self.lane(warp, lane).known.learn(clock)),
        }
    }

    /// Completes an acquire pattern: the lanes acquire what their strong reads have observed.
    pub fn acquire_by_fence(&mut self, warp: usize, lanes: u32, scope: Scope) {
        for lane in chosen(&mut self.warps[warp].lanes, lanes) {
            for observed in &mut lane.observed[..=scope as usize] {
                lane.known.learn(&std::mem::take(observed));
            }
        }
    }

    /// Starts a release pattern: each lane saves its clock, for its later strong writes to publish.
    pub fn release_by_fence(&mut self, warp: usize, lanes: u32, scope: Scope) {
        let of_warp = self.clock_of_warp(warp);
        let time = self.tick();
        for lane in lanes_of(lanes) {
            let lane = self.lane(warp, lane);
            let fence_clock =
                FenceClock { of_warp: of_warp.clone(), own: lane.known.clone(), time };
            lane.fenced[..=scope as usize].fill(Some(fence_clock));
            lane.stored = None;
        }
    }

    /// Returns a lane's clock at its last fence of at least this scope, for the caller to publish.
    pub fn fenced(&mut self, warp: usize, lane: usize, scope: Scope) -> Option<Clock> {
        let FenceClock { of_warp, own, time } =
            self.warps[warp].lanes.as_ref()?[lane].fenced[scope as usize].as_ref()?;
        let mut clock = Clock::of_lanes(self.block, warp, 1 << lane, *time);
        clock.learn(own);
        clock.learn(of_warp);
        self.let_out(scope);
        Some(clock)
    }

    pub fn has_fenced(&self, warp: usize, lane: usize) -> bool {
        self.warps[warp].lanes.as_ref().is_some_and(|lanes| lanes[lane].fenced[0].is_some())
    }

    /// Publishes a lane's clock through a strong write, to the threads of one scope. A write that
    /// `releases` publishes the present clock, and any other that of the last fence.
    pub fn write(
        &mut self,
        sequence: &mut ReleaseSequence,
        warp: usize,
        lane: usize,
        scope: Scope,
        releases: bool,
    ) {
        let clock = if releases {
            Some(self.release(warp, 1 << lane, scope))
        } else {
            self.fenced(warp, lane, scope)
        };
        clock.iter().for_each(|clock| sequence.publish(self.audience(scope), clock));
    }

    /// Returns the release sequence that a store without `.release` starts, which holds only what
    /// the lane's fences have saved. `scope` is the store's own, and `scopes` are those that it
    /// publishes to.
    pub fn store(
        &mut self,
        warp: usize,
        lane: usize,
        scope: Scope,
        scopes: impl Iterator<Item = Scope>,
    ) -> ReleaseSequence {
        let mut sequence = ReleaseSequence::default();
        if !self.has_fenced(warp, lane) {
            return sequence;
        } else if let Some((_, known)) =
            self.lane(warp, lane).stored.as_ref().filter(|it| it.0 == scope)
        {
            return known.clone();
        }
        scopes.for_each(|scope| self.write(&mut sequence, warp, lane, scope, false));
        self.lane(warp, lane).stored = Some((scope, sequence.clone()));
        sequence
    }

    /// Applies a lane's strong read, which sees what was published to its own instance of `scope`.
    pub fn read(
        &mut self,
        sequence: &ReleaseSequence,
        warp: usize,
        lane: usize,
        scope: Scope,
        acquires: bool,
    ) {
        if let Some(clock) = sequence.get(self.audience(scope)) {
            self.observe(warp, lane, scope, acquires, clock);
        }
    }

    /// Lets a lane see a published clock. It acquires it now, or else at its next fence.
    pub fn observe(
        &mut self,
        warp: usize,
        lane: usize,
        scope: Scope,
        acquires: bool,
        clock: &Clock,
    ) {
        let lane = self.lane(warp, lane);
        if acquires { &mut lane.known } else { &mut lane.observed[scope as usize] }.learn(clock);
    }

    /// Identifies the block, cluster or device that this block belongs to.
    fn audience(&self, scope: Scope) -> (Scope, ThreadBlockId) {
        (scope, [self.block, self.cluster, ThreadBlockId::default()][scope as usize])
    }

    fn tick(&mut self) -> Epoch {
        self.time += 1;
        self.time
    }

    /// Notes that the block's accesses so far may become ordered before other blocks, so that they
    /// are not sealed when it ends.
    fn let_out(&mut self, scope: Scope) {
        if scope != Scope::Block {
            self.released = self.time;
        }
    }

    fn lane(&mut self, warp: usize, lane: usize) -> &mut Lane {
        &mut self.warps[warp].lanes.get_or_insert_default()[lane]
    }

    /// Ticks, and returns the join of these lanes' own layers, with their accesses so far.
    fn own_clock(&mut self, warp: usize, lanes: u32) -> Clock {
        let mut clock = Clock::of_lanes(self.block, warp, lanes, self.tick());
        chosen(&mut self.warps[warp].lanes, lanes).for_each(|lane| clock.learn(&lane.known));
        clock
    }

    /// Returns the join of the block's and the warp's layers, with both barrier epochs.
    fn clock_of_warp(&self, warp: usize) -> Clock {
        let own = &self.warps[warp];
        let mut clock = Clock::of_warps(self.block, |it| {
            self.floor.max(if it == warp { own.floor } else { 0 })
        });
        clock.learn(&own.known);
        clock.learn(&self.known);
        clock
    }
}

impl Warp {
    /// Moves what each lane has acquired into the warp's clock.
    fn gather(&mut self) {
        for lane in self.lanes.iter_mut().flat_map(|lanes| lanes.iter_mut()) {
            self.known.learn(&std::mem::take(&mut lane.known));
        }
    }
}

/// Iterates over the states of these lanes, or over nothing if the warp has none allocated.
fn chosen(all: &mut Option<Box<[Lane; WARP_SIZE]>>, lanes: u32) -> impl Iterator<Item = &mut Lane> {
    let all = all.iter_mut().flat_map(|all| all.iter_mut()).enumerate();
    all.filter(move |(lane, _)| lanes >> lane & 1 != 0).map(|(_, state)| state)
}
