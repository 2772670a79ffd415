//! Where each lane of a warp is, and which lanes run next.
//!
//! A live lane is in a ready strand, in a strand that waits at a barrier or collective, or parked
//! at a join.

/// Lanes of one warp that are at the same instruction, and run in lockstep.
#[derive(Clone, Copy, Debug)]
pub struct Strand {
    pub lanes: u32,
    pub frame: u32,
    pub pc: u32,
}

impl Strand {
    #[inline(always)]
    pub fn part(self, lanes: u32, pc: u32) -> Self {
        Self { lanes, pc, ..self }
    }
}

/// Lanes stay parked through one stall of those that they wait for, which may be a false alarm.
const STALLS_BEFORE_RELEASE: u32 = 2;

/// A reconvergence point that lanes are heading for.
#[derive(Clone, Copy, Debug)]
struct Join {
    frame: u32,
    pc: u32,
    /// The lanes that will meet here, parked ones included.
    expected: u32,
    parked: u32,
    stalls: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Paths {
    /// The strands that can run. The last runs first.
    ready: Vec<Strand>,
    /// The strands at a barrier or a collective. Each is still at the instruction at which it
    /// waits.
    pub waiting: Vec<Strand>,
    /// The reconvergence stack. A lane heads for the last join that expects it, and the lanes of a
    /// strand are all expected by the same joins.
    joins: Vec<Join>,
    /// Lanes that [`Self::choose_earliest`] passes over, because they have looped for long.
    deferred: u32,
}

impl Paths {
    #[inline]
    pub fn reset(&mut self, lanes: u32) {
        self.ready.clear();
        self.waiting.clear();
        self.joins.clear();
        self.deferred = 0;
        self.ready.push(Strand { lanes, frame: 0, pc: 0 });
    }

    #[inline(always)]
    pub fn push(&mut self, strand: Strand) {
        if strand.lanes != 0 {
            self.ready.push(strand);
        }
    }

    /// Makes the parts of a strand ready. Those with lower lanes run first.
    #[inline(always)]
    pub fn push_parts(&mut self, parts: &mut [Strand]) {
        parts.sort_unstable_by_key(|part| std::cmp::Reverse(part.lanes.trailing_zeros()));
        parts.iter().for_each(|part| self.push(*part));
    }

    /// Makes the strand's lanes, which are about to diverge, reconverge at `pc`.
    #[inline]
    pub fn expect(&mut self, Strand { lanes, frame, .. }: Strand, pc: u32) {
        let innermost = self.innermost(lanes).map(|index| &self.joins[index]);
        if innermost.is_none_or(|join| (join.frame, join.pc) != (frame, pc)) {
            self.joins.push(Join { frame, pc, expected: lanes, parked: 0, stalls: 0 });
        }
    }

    /// The strand to run and the instruction at which it has to stop for a join, if any lane can
    /// run. `on_join` is told of each strand that forms from parted lanes.
    #[inline(always)]
    pub fn next(&mut self, mut on_join: impl FnMut(Strand)) -> Option<(Strand, Option<u32>)> {
        loop {
            let Some(strand) = self.ready.pop() else {
                // Any lanes that are not parked wait for some that are.
                self.release(self.joins.iter().rposition(|join| join.parked != 0)?);
                continue;
            };
            let index = self
                .innermost(strand.lanes)
                .filter(|&index| self.joins[index].frame == strand.frame);
            let Some(index) = index else { return Some((strand, None)) };
            let join = &mut self.joins[index];
            if join.pc != strand.pc {
                return Some((strand, Some(join.pc)));
            }
            join.parked |= strand.lanes;
            if join.parked == join.expected {
                if join.parked != strand.lanes {
                    on_join(strand.part(join.parked, strand.pc));
                }
                self.release(index);
            }
        }
    }

    /// Lanes that exit, or that return from `frame`, are no longer expected there.
    #[inline]
    pub fn leave(&mut self, lanes: u32, frame: Option<u32>) {
        for index in (0..self.joins.len()).rev() {
            let join = self.joins[index];
            if frame.is_none_or(|frame| frame == join.frame) {
                self.excuse(index, lanes);
            } else if join.expected & lanes != 0 {
                break;
            }
        }
    }

    /// Makes ready a strand that has waited. It merges with one that is at the same instruction.
    #[inline]
    pub fn resume(&mut self, strand: Strand) {
        let twin = self
            .ready
            .iter_mut()
            .find(|other| (other.frame, other.pc) == (strand.frame, strand.pc));
        let Some(twin) = twin else { return self.push(strand) };
        twin.lanes |= strand.lanes;
        let lanes = twin.lanes;
        for index in (0..self.joins.len()).rev() {
            if self.joins[index].expected & lanes != lanes {
                self.excuse(index, lanes);
            }
        }
    }

    /// Lets every other ready strand run before these lanes.
    pub fn defer(&mut self, lanes: u32) {
        self.ready.sort_by_key(|strand| strand.lanes & lanes == 0);
        self.deferred |= lanes;
    }

    /// Puts next the ready strand of the lowest rank in the current frame, merged with all others
    /// at its instruction. Returns it, and whether there were such others.
    pub fn choose_earliest(&mut self, rank: impl Fn(Strand) -> u32) -> Option<(Strand, bool)> {
        if self.ready.iter().all(|strand| strand.lanes & self.deferred != 0) {
            self.deferred = 0;
        }
        let willing = || self.ready.iter().filter(|strand| strand.lanes & self.deferred == 0);
        let frame = willing().next_back()?.frame;
        let chosen = *willing()
            .filter(|strand| strand.frame == frame)
            .min_by_key(|strand| rank(**strand))?;
        let twins: Vec<_> =
            self.ready.extract_if(.., |it| (it.frame, it.pc) == (frame, chosen.pc)).collect();
        twins.iter().for_each(|twin| self.resume(*twin));
        // A merge may have released a join, whose lanes are ready too.
        self.ready.sort_by_key(|strand| strand.lanes & chosen.lanes != 0);
        self.ready.last().map(|merged| (*merged, twins.len() > 1))
    }

    /// Parks each ready strand that is at its join, where `running` is expected too.
    pub fn park_arrivals(&mut self, running: u32) {
        for strand in std::mem::take(&mut self.ready) {
            match self.join_at(strand).filter(|&index| self.joins[index].expected & running != 0) {
                Some(index) => self.joins[index].parked |= strand.lanes,
                None => self.ready.push(strand),
            }
        }
    }

    /// Parks the strand that would run next, if it is at its join.
    pub fn park_next(&mut self) -> bool {
        let Some(&strand) = self.ready.last() else { return false };
        let Some(index) = self.join_at(strand) else { return false };
        self.ready.pop();
        self.joins[index].parked |= strand.lanes;
        self.excuse(index, 0);
        true
    }

    pub fn ready(&self) -> &[Strand] {
        &self.ready
    }

    /// The lanes at each join, and those that they wait for.
    pub fn parked(&self) -> impl Iterator<Item = (Strand, u32)> {
        let joins = self.joins.iter().filter(|join| join.parked != 0);
        joins.map(|it| {
            (Strand { lanes: it.parked, frame: it.frame, pc: it.pc }, it.expected & !it.parked)
        })
    }

    /// Notes that these lanes seem to wait for another thread, which may be a parked one.
    pub fn stall(&mut self, lanes: u32) {
        let ready = self.ready.iter().fold(0, |ready, strand| ready | strand.lanes);
        for join in &mut self.joins {
            if join.parked != 0 && (join.expected & lanes != 0 || join.expected & ready == 0) {
                join.stalls += 1;
            }
        }
        if let Some(index) =
            self.joins.iter().rposition(|join| join.stalls >= STALLS_BEFORE_RELEASE)
        {
            self.release(index);
        }
    }

    /// The strand that holds a lane, or the join at which it is parked.
    pub fn find(&self, lane: usize) -> Option<Strand> {
        let parked = self.parked().map(|(strand, _)| strand);
        self.ready
            .iter()
            .chain(&self.waiting)
            .copied()
            .chain(parked)
            .find(|strand| strand.lanes >> lane & 1 != 0)
    }

    #[inline(always)]
    fn innermost(&self, lanes: u32) -> Option<usize> {
        self.joins.iter().rposition(|join| join.expected & lanes != 0)
    }

    fn join_at(&self, Strand { lanes, frame, pc }: Strand) -> Option<usize> {
        self.innermost(lanes)
            .filter(|&index| (self.joins[index].frame, self.joins[index].pc) == (frame, pc))
    }

    #[inline]
    fn excuse(&mut self, index: usize, lanes: u32) {
        let join = &mut self.joins[index];
        join.expected &= !lanes;
        if join.expected == join.parked {
            self.release(index);
        }
    }

    /// Lets a join's parked lanes go on, whether or not the others have come.
    #[inline]
    fn release(&mut self, index: usize) {
        let join = &mut self.joins[index];
        let strand =
            Strand { lanes: std::mem::take(&mut join.parked), frame: join.frame, pc: join.pc };
        join.expected &= !strand.lanes;
        join.stalls = 0;
        if join.expected == 0 {
            self.joins.remove(index);
        }
        self.push(strand);
    }
}
