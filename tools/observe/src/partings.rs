//! For any two lanes of a warp, where they last parted.

use ptxrun_machine::program::Site;

#[derive(Clone, Copy, Debug)]
pub struct Parting {
    pub site: Site,
    pub time: u64,
    pub together: u32,
    /// Those that went one way. The others went another.
    pub part: u32,
}

#[derive(Clone, Default)]
pub struct Partings(Vec<Parting>);

impl Partings {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Notes that `part` of the `active` lanes goes its own way, unless that is all of them.
    /// An instruction with many ways notes each.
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

    /// Those of `others` that have parted from `lane`, by the latest parting of each.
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
