//! Records, for any two lanes of a warp, the instruction at which they last diverged.

use ptxrun_machine::program::Site;

/// One split of a group of lanes in two.
#[derive(Clone, Copy, Debug)]
pub struct Parting {
    pub site: Site,
    /// The observer's time, which is the same for all splits at one execution of an instruction.
    pub time: u64,
    /// The lanes that were together until then.
    pub together: u32,
    /// Those of them that went one way. The others went another.
    pub part: u32,
}

/// The splits of one warp, oldest first. One is dropped when all its lanes split again from a
/// common group, since it is then no pair's latest.
#[derive(Clone, Default)]
pub struct Partings(Vec<Parting>);

impl Partings {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Records that `part` of the `active` lanes goes its own way, unless that is all of them.
    ///
    /// An instruction with many targets is recorded once for each, and splits that part from the
    /// lanes that are left.
    #[inline]
    pub fn note(&mut self, site: Site, time: u64, active: u32, part: u32) {
        if part == active {
            return;
        }
        let together = match self.0.last() {
            Some(last) if last.time == time => last.together & !last.part,
            _ => active,
        };
        if part != together {
            self.0.retain(|earlier| earlier.together & !together != 0);
            self.0.push(Parting { site, time, together, part });
        }
    }

    /// Iterates, latest first, over the splits that last separated `lane` from some of `others`,
    /// each with those lanes.
    #[inline]
    pub fn between(&self, lane: usize, mut others: u32) -> impl Iterator<Item = (&Parting, u32)> {
        let own = self.0.iter().rev().filter(move |parting| parting.together >> lane & 1 != 0);
        own.filter_map(move |parting| {
            let far_side = if parting.part >> lane & 1 != 0 { !parting.part } else { parting.part };
            let lanes = others & parting.together & far_side;
            others &= !lanes;
            (lanes != 0).then_some((parting, lanes))
        })
    }
}
