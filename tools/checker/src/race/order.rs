//! What the threads of one block come after.
//!
//! Barriers of the whole block, or of a whole warp, only raise a floor. The rest takes vector clocks.

use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::{Access, BlockId, Channel, Clock, Scope, Time};

#[derive(Default)]
pub struct Order {
    pub block: BlockId,
    /// The first block of its cluster.
    cluster: BlockId,
    pub time: Time,
    /// Each thread comes after all that the block did before this.
    pub floor: Time,
    /// No thread outside the block can come after what it has done since.
    pub released: Time,
    known: Clock,
    warps: Vec<Warp>,
}

#[derive(Clone, Default)]
struct Warp {
    floor: Time,
    known: Clock,
    lanes: Option<Box<[Lane; WARP_SIZE]>>,
}

#[derive(Clone, Default)]
struct Lane {
    known: Clock,
    /// By scope, where the lane stood at its last fence.
    fenced: [Option<FenceClock>; 3],
    /// What a store of this scope has released since then.
    stored: Option<(Scope, Channel)>,
    /// By scope, what a fence would acquire.
    observed: [Clock; 3],
}

/// The makings of a lane's clock. Most fences never need it.
#[derive(Clone)]
struct FenceClock {
    of_warp: Clock,
    own: Clock,
    time: Time,
}

impl Order {
    pub fn start(&mut self, block: BlockId, cluster: BlockId, warps: usize) {
        self.warps.clear();
        self.warps.resize(warps, Warp::default());
        *self = Self { block, cluster, warps: std::mem::take(&mut self.warps), ..Self::default() };
    }

    /// The lanes of an access that the whole block comes after.
    #[inline]
    pub fn known_to_block(&self, access: &Access) -> u32 {
        if access.block == self.block && access.time < self.floor {
            u32::MAX
        } else {
            self.known.lanes_known(access)
        }
    }

    #[inline]
    pub fn known_to_warp(&self, warp: usize, access: &Access) -> u32 {
        let own = &self.warps[warp];
        if self.is_of_warp(warp, access) && access.time < own.floor {
            return u32::MAX;
        }
        self.known_to_block(access) | own.known.lanes_known(access)
    }

    /// Without what its whole warp knows.
    #[inline]
    pub fn known_to_lane(&self, warp: usize, lane: usize, access: &Access) -> u32 {
        let known = self.warps[warp]
            .lanes
            .as_ref()
            .map_or(0, |lanes| lanes[lane].known.lanes_known(access));
        known | u32::from(self.is_of_warp(warp, access)) << lane
    }

    #[inline]
    pub fn is_of_warp(&self, warp: usize, access: &Access) -> bool {
        access.block == self.block && usize::from(access.warp) == warp
    }

    pub fn meet_as_block(&mut self) {
        self.floor = self.tick();
        for warp in &mut self.warps {
            warp.gather();
            self.known.learn(&std::mem::take(&mut warp.known));
        }
    }

    pub fn meet_as_warp(&mut self, warp: usize) {
        self.warps[warp].floor = self.tick();
        self.warps[warp].gather();
    }

    pub fn meet_as_lanes(&mut self, warp: usize, lanes: u32) {
        let clock = self.own_clock(warp, lanes);
        self.acquire(warp, lanes, &clock);
    }

    /// All that these lanes have done and come after. `scope` holds those who may learn of it.
    pub fn release(&mut self, warp: usize, lanes: u32, scope: Scope) -> Clock {
        let mut clock = self.own_clock(warp, lanes);
        clock.learn(&self.clock_of_warp(warp));
        self.let_out(scope);
        clock
    }

    /// What these lanes have done themselves, for a copy of theirs to carry.
    pub fn stamp(&mut self, warp: usize, lanes: u32) -> Clock {
        let time = self.tick();
        self.let_out(Scope::Cluster);
        Clock::of_lanes(self.block, warp, lanes, time)
    }

    pub fn acquire(&mut self, warp: usize, lanes: u32, clock: &Clock) {
        match lanes {
            _ if clock.is_empty() => {}
            u32::MAX => self.warps[warp].known.learn(clock),
            _ => lanes_of(lanes).for_each(|lane| self.lane(warp, lane).known.learn(clock)),
        }
    }

    pub fn acquire_by_fence(&mut self, warp: usize, lanes: u32, scope: Scope) {
        for lane in chosen(&mut self.warps[warp].lanes, lanes) {
            for observed in &mut lane.observed[..=scope as usize] {
                lane.known.learn(&std::mem::take(observed));
            }
        }
    }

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

    /// What a lane's last fence of at least this scope has released.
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

    /// A lane's strong write, at one of the scopes that it reaches.
    pub fn write(
        &mut self,
        channel: &mut Channel,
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
        clock.iter().for_each(|clock| channel.publish(self.audience(scope), clock));
    }

    /// What a store of this scope releases, if only by the lane's fences. `scopes` are those that it reaches.
    pub fn store(
        &mut self,
        warp: usize,
        lane: usize,
        scope: Scope,
        scopes: impl Iterator<Item = Scope>,
    ) -> Channel {
        let mut channel = Channel::default();
        if !self.has_fenced(warp, lane) {
            return channel;
        } else if let Some((_, known)) =
            self.lane(warp, lane).stored.as_ref().filter(|it| it.0 == scope)
        {
            return known.clone();
        }
        scopes.for_each(|scope| self.write(&mut channel, warp, lane, scope, false));
        self.lane(warp, lane).stored = Some((scope, channel.clone()));
        channel
    }

    /// A lane's strong read, at one of the scopes that it reaches.
    pub fn read(
        &mut self,
        channel: &Channel,
        warp: usize,
        lane: usize,
        scope: Scope,
        acquires: bool,
    ) {
        if let Some(clock) = channel.get(self.audience(scope)) {
            self.observe(warp, lane, scope, acquires, clock);
        }
    }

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

    fn audience(&self, scope: Scope) -> (Scope, BlockId) {
        (scope, [self.block, self.cluster, BlockId::default()][scope as usize])
    }

    fn tick(&mut self) -> Time {
        self.time += 1;
        self.time
    }

    fn let_out(&mut self, scope: Scope) {
        if scope != Scope::Block {
            self.released = self.time;
        }
    }

    fn lane(&mut self, warp: usize, lane: usize) -> &mut Lane {
        &mut self.warps[warp].lanes.get_or_insert_default()[lane]
    }

    /// Without what their whole warp knows.
    fn own_clock(&mut self, warp: usize, lanes: u32) -> Clock {
        let mut clock = Clock::of_lanes(self.block, warp, lanes, self.tick());
        chosen(&mut self.warps[warp].lanes, lanes).for_each(|lane| clock.learn(&lane.known));
        clock
    }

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
    /// Makes what any lane knows the whole warp's.
    fn gather(&mut self) {
        for lane in self.lanes.iter_mut().flat_map(|lanes| lanes.iter_mut()) {
            self.known.learn(&std::mem::take(&mut lane.known));
        }
    }
}

/// Those of these lanes that have a state.
fn chosen(all: &mut Option<Box<[Lane; WARP_SIZE]>>, lanes: u32) -> impl Iterator<Item = &mut Lane> {
    let all = all.iter_mut().flat_map(|all| all.iter_mut()).enumerate();
    all.filter(move |(lane, _)| lanes >> lane & 1 != 0).map(|(_, state)| state)
}
