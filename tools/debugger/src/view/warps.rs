//! The commands that show where a warp's lanes are: `lanes`, `regions` and `info warps`.

use ptxrun_analysis::RegionKind;
use ptxrun_emulator::{Group, GroupState};
use ptxrun_machine::program::Site;
use ptxrun_machine::{WARP_SIZE, lanes_of};
use ptxrun_observe::line_range;

use super::lanes_named;
use crate::Answer;
use crate::expression::{fold, levels};
use crate::session::{Focus, Session};
use ptxrun_observe::short_name;

/// Lanes of a warp that are at one place, or that have exited.
pub(super) struct LaneSet {
    pub lanes: u32,
    /// The character that stands for these lanes in the picture of the warp.
    pub sign: char,
    /// What they do and where, such as `ready at a.cu:3`.
    pub state: String,
}

impl LaneSet {
    pub fn has(&self, lane: usize) -> bool {
        self.lanes >> lane & 1 != 0
    }
}

impl Session<'_> {
    /// Describes what a group of lanes does, and where. The first group of a warp is the active
    /// one.
    fn describe_group(&self, group: &Group, is_first: bool) -> String {
        let listing = self.listing();
        let site = group.stack[0].site;
        let mut place = self.place(site);
        if !listing.positions(site).is_empty() {
            place += &format!(" (ptx:{})", listing.ptx_line(site));
        }
        if group.stack.len() > 1 {
            place += &format!(" in {}", short_name(&listing.function(site).name));
        }
        let outermost = group.stack[group.stack.len() - 1].site;
        if let Some(position) =
            listing.positions(outermost).pop().filter(|_| levels(listing, &group.stack).len() > 1)
        {
            place += &format!(" from {}", self.source_place(position));
        }
        match &group.state {
            GroupState::Ready if is_first => format!("active at {place}"),
            GroupState::Ready => format!("ready at {place}"),
            GroupState::Waiting(awaited) => format!("blocked at {place}: {awaited}"),
            GroupState::Parked(absent) => {
                format!("waiting at {place} to reconverge with {}", lanes_named(*absent))
            }
        }
    }

    /// Partitions the lanes of a warp of the focused block, with the active ones first.
    pub(super) fn census(&mut self, warp: usize) -> Vec<LaneSet> {
        let groups = self.groups(self.focus.block, warp);
        let describe = |(index, group): (usize, &Group)| {
            let sign = match group.state {
                GroupState::Ready if index == 0 => '#',
                GroupState::Ready => 'r',
                GroupState::Waiting(_) => 'b',
                GroupState::Parked(_) => 'w',
            };
            LaneSet { lanes: group.lanes, sign, state: self.describe_group(group, index == 0) }
        };
        let mut all: Vec<_> = groups.iter().enumerate().map(describe).collect();
        let exited = all.iter().fold(self.lanes_in(warp), |exited, set| exited & !set.lanes);
        if exited != 0 {
            all.push(LaneSet { lanes: exited, sign: '.', state: "exited".into() });
        }
        all
    }

    pub(super) fn lanes(&mut self) -> String {
        let census = self.census(self.focus.warp);
        let mut text = format!("active {:#010x}  {}\n", active(&census), picture(&census));
        let width = census.iter().map(|set| lanes_named(set.lanes).len()).max().unwrap_or(0);
        text.extend(census.iter().map(|LaneSet { lanes, sign, state }| {
            format!("  {sign} {:width$}  {state}\n", lanes_named(*lanes))
        }));
        text
    }

    pub(super) fn info_warps(&mut self) -> String {
        let warps = 0..self.warps();
        let row = |warp| {
            let census = self.census(warp);
            let star = if warp == self.focus.warp { '*' } else { ' ' };
            format!(
                "{star} {warp:<4}  {:#010x}  {:35}  {}\n",
                active(&census),
                picture(&census),
                census[0].state
            )
        };
        let rows: String = warps.map(row).collect();
        format!("block {}\n  warp  active      {:35}  state\n{rows}", self.focus.block, "lanes")
    }

    /// Shows the path in the region tree from the kernel's root to the focused instruction, through
    /// each call.
    pub(super) fn regions(&mut self) -> Answer<String> {
        let listing = self.listing();
        let Focus { block, warp, .. } = self.focus;
        let own = self.group(self.focus)?;
        let groups = self.groups(block, warp);
        let mut rows = Vec::new();
        let skipped = levels(listing, &own.stack)[self.focus.frame].call;
        for (depth, call) in own.stack[skipped..].iter().rev().enumerate() {
            let function = listing.function(call.site);
            let tree = &listing.function(call.site).tree;
            // Where each group that is in the same call is, in that call.
            let in_call = groups.iter().filter_map(|group| {
                Some((group, group.stack.iter().find(|it| it.frame == call.frame)?.site.pc))
            });
            let mut path: Vec<_> =
                std::iter::successors(tree.leaf(function.block_of(call.site.pc)), |&at| {
                    tree.regions[at].parent
                })
                .collect();
            path.reverse();
            for (level, &region) in path.iter().enumerate() {
                let inside: Vec<_> = in_call
                    .clone()
                    .filter(|&(_, pc)| tree.contains(region, function.block_of(pc)))
                    .collect();
                let kind = tree.regions[region].kind;
                let mask = inside.iter().fold(0, |mask, (group, _)| mask | group.lanes);
                let mut notes = self.extent(call.site, region);
                if let (Some(index), Some(trail)) =
                    (kind.loop_index(), self.timeline.trail(block, warp))
                {
                    let mut iterations = Vec::new();
                    for &(group, pc) in &inside {
                        let at = function.block_of(pc);
                        // A header counts once it has run.
                        let is_due = tree.loops.headed_by(at) == Some(index)
                            && function.blocks[at].start == pc
                            && group.stack.len() == depth + 1
                            && !matches!(group.state, GroupState::Waiting(_));
                        let count = |lane| {
                            trail.iterations(
                                &self.prepared.loop_notes,
                                call.site.function,
                                index,
                                depth,
                                lane,
                            )
                        };
                        iterations.extend(
                            lanes_of(group.lanes)
                                .map(|lane| (lane, (count(lane) + u32::from(is_due)).to_string())),
                        );
                    }
                    iterations.sort();
                    notes += &format!(", iteration {}", fold(iterations, ", "));
                }
                let name = if let RegionKind::Block(_) = kind { "block" } else { kind.name() };
                let name = if level == 0 {
                    format!("{}: {name}", short_name(&function.name))
                } else {
                    name.into()
                };
                rows.push((format!("{}{name}", "  ".repeat(rows.len().min(24))), mask, notes));
            }
        }
        let width = rows.iter().map(|(name, ..)| name.chars().count()).max().unwrap_or(0);
        Ok(rows
            .iter()
            .map(|(name, mask, notes)| format!("{name:width$}  {mask:#010x}  {notes}\n"))
            .collect())
    }

    /// Formats the range of lines that a region of the site's function covers.
    fn extent(&self, Site { function, .. }: Site, region: usize) -> String {
        let listing = self.listing();
        let code = &self.listing().functions[function.0 as usize];
        let sites = code
            .tree
            .blocks(region)
            .iter()
            .flat_map(|&block| code.blocks[block].clone())
            .map(|pc| Site { function, pc });
        let source: Vec<_> =
            sites.clone().filter_map(|site| listing.positions(site).pop()).collect();
        let (file, lines): (_, Vec<_>) = match source.first() {
            Some(&first) => (
                listing.module.file(first),
                source.iter().filter(|it| it.file == first.file).map(|it| it.line).collect(),
            ),
            None => (
                &*listing.module.module.source().name,
                sites.map(|site| listing.ptx_line(site)).collect(),
            ),
        };
        line_range(file, *lines.iter().min().unwrap_or(&0), *lines.iter().max().unwrap_or(&0))
    }
}

fn active(census: &[LaneSet]) -> u32 {
    census.iter().find(|set| set.sign == '#').map_or(0, |set| set.lanes)
}

/// Draws a warp as one sign for each lane, from lane 0, in groups of eight.
pub(super) fn picture(census: &[LaneSet]) -> String {
    let signs: Vec<_> = (0..WARP_SIZE)
        .filter_map(|lane| Some(census.iter().find(|set| set.has(lane))?.sign))
        .collect();
    signs.chunks(8).map(String::from_iter).collect::<Vec<_>>().join(" ")
}
