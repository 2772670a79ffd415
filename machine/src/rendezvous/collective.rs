//! What warp collectives compute.

use crate::program::{Collective, ShuffleMode};
use crate::row::{Word, lanes_where, tabulate};
use crate::{WARP_SIZE, lanes_of};

pub type Row<W = u64> = [W; WARP_SIZE];

impl ShuffleMode {
    /// The lane that `lane` reads, given the shuffle's operands `b` and `c`, and whether the lane
    /// that it asked for was in range. If not, it reads itself.
    #[inline(always)]
    pub fn source(self, lane: u32, b: u32, c: u32) -> (u32, bool) {
        let lane = lane as i32;
        let b = b as i32 & 31;
        let clamp = c as i32 & 31;
        let segment = (c >> 8) as i32 & 31;
        let limit = lane & segment | clamp & !segment;
        let source = match self {
            Self::Up => lane - b,
            Self::Down => lane + b,
            Self::Butterfly => lane ^ b,
            Self::Index => lane & segment | b & !segment,
        };
        let in_range = if self == Self::Up { source >= limit } else { source <= limit };
        (if in_range { source } else { lane } as u32, in_range)
    }
}

/// Computes a shuffle. It is inlined for each mode, so that the sources are found with vector code.
#[inline(always)]
fn shuffle<W: Word>(mode: ShuffleMode, lanes: u32, [a, b, c]: [&Row<W>; 3]) -> (Row<W>, u32) {
    let source =
        |lane: usize| mode.source(lane as u32, b[lane].into() as u32, c[lane].into() as u32);
    let sources = tabulate(|lane| source(lane).0);
    let mut offered = *a;
    lanes_of(!lanes).for_each(|lane| offered[lane] = W::default());
    (
        tabulate(|lane| offered[sources[lane] as usize % WARP_SIZE]),
        lanes_where(|lane| source(lane).1),
    )
}

impl Collective {
    /// Each lane's result, and the mask of flags, when `lanes` take part. A shuffle from any other
    /// lane gives 0, which PTX leaves undefined but reductions over part of a warp rely on.
    #[inline(always)]
    pub fn evaluate<W: Word>(self, lanes: u32, [a, b, c]: [&Row<W>; 3]) -> (Row<W>, u32) {
        let same = |result: u64, flag: bool| {
            ([W::cut(result); WARP_SIZE], if flag { u32::MAX } else { 0 })
        };
        let votes = lanes & lanes_where(|lane| a[lane].into() as u32 != 0);
        let matching =
            |value: W, mask: u64| lanes & lanes_where(|lane| (a[lane] ^ value).into() & mask == 0);
        match self {
            Self::Sync => same(0, false),
            Self::Shuffle(ShuffleMode::Up) => shuffle(ShuffleMode::Up, lanes, [a, b, c]),
            Self::Shuffle(ShuffleMode::Down) => shuffle(ShuffleMode::Down, lanes, [a, b, c]),
            Self::Shuffle(ShuffleMode::Butterfly) => {
                shuffle(ShuffleMode::Butterfly, lanes, [a, b, c])
            }
            Self::Shuffle(ShuffleMode::Index) => shuffle(ShuffleMode::Index, lanes, [a, b, c]),
            Self::VoteAll => same(0, votes == lanes),
            Self::VoteAny => same(0, votes != 0),
            Self::VoteUniform => same(0, [0, lanes].contains(&votes)),
            Self::Ballot => same(votes.into(), false),
            Self::MatchAny(width) => {
                (tabulate(|lane| W::cut(matching(a[lane], width.mask()).into())), 0)
            }
            Self::MatchAll(width) => {
                let agree =
                    matching(a[lanes.trailing_zeros() as usize % WARP_SIZE], width.mask()) == lanes;
                same(if agree { lanes.into() } else { 0 }, agree)
            }
            Self::Reduce(op, ty) => {
                let values = lanes_of(lanes).map(|lane| a[lane].into() & ty.width().mask());
                same(
                    values
                        .reduce(|total, value| op.apply(ty, total, [value, 0], false))
                        .unwrap_or(0),
                    false,
                )
            }
        }
    }
}
