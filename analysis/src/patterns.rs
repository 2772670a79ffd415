//! Collapses an acyclic graph into Sharir's patterns (Muchnick, figures 7.35 and 7.36), in one pass
//! up its dominator tree.
//!
//! A region that starts at a node holds only nodes that it dominates. In the tree's preorder, which
//! is topological, those follow it directly, and every edge that leaves them leads further on. So
//! the two furthest targets of a run of nodes tell whether its paths have met.

use crate::{BlockId, Cfg, Dominators, RegionKind};

/// A region under construction. A sequence has two children, which may be sequences.
pub(crate) struct Draft {
    pub kind: RegionKind,
    pub children: Vec<usize>,
}

/// Collapses the graph. `drafts` starts with one draft for each node but node 0, which is an
/// imaginary root. Returns what could not be collapsed further, in topological order, as pairs of a
/// draft's first node and the draft.
pub(crate) fn collapse(graph: &Cfg, drafts: &mut Vec<Draft>) -> Vec<(BlockId, usize)> {
    let dominators = Dominators::of(graph);
    let order = dominators.preorder();
    let start = |&node: &BlockId| Place {
        draft: node.index().checked_sub(1),
        end: dominators.subtree(node).end,
        has_one_source: graph.predecessors(node).nth(1).is_none(),
        furthest: Furthest::default(),
    };
    let mut collapser =
        Collapser { places: order.iter().map(start).collect(), unclaimed: Vec::new(), drafts };
    let mut targets = Vec::new();
    for (head, &node) in order.iter().enumerate().skip(1).rev() {
        targets.clear();
        targets.extend(graph.successors(node).map(|to| dominators.subtree(to).start));
        targets.sort_unstable();
        collapser.visit(head, &targets);
    }
    order
        .iter()
        .zip(collapser.places)
        .filter_map(|(&node, place)| Some((node, place.draft?)))
        .collect()
}

/// The two largest of some preorder positions, largest first, or 0 where there are fewer.
#[derive(Clone, Copy, Default)]
struct Furthest([usize; 2]);

impl Furthest {
    fn with(self, places: impl IntoIterator<Item = usize>) -> Self {
        places.into_iter().fold(self, |Self([first, second]), place| {
            Self(if place == first {
                [first, second]
            } else {
                [first.max(place), second.max(first.min(place))]
            })
        })
    }
}

/// A node at its place in the preorder.
struct Place {
    /// The largest region that starts here; `None` once another has taken it.
    draft: Option<usize>,
    /// The position after the last node that this one dominates.
    end: usize,
    has_one_source: bool,
    /// The furthest targets of the edges from all nodes that this one dominates.
    furthest: Furthest,
}

struct Collapser<'a> {
    places: Vec<Place>,
    /// The visited places that may still have a draft, descending.
    unclaimed: Vec<usize>,
    drafts: &'a mut Vec<Draft>,
}

impl Collapser<'_> {
    fn visit(&mut self, head: usize, targets: &[usize]) {
        let end = self.places[head].end;
        let mut furthest = Furthest::default().with(targets.iter().copied());
        // The first place before which all paths have met or ended, and where they go on.
        let mut meeting = None;
        let mut child = head + 1;
        loop {
            if furthest.0[1] < child {
                meeting = meeting.or(Some((child, furthest.0[0])));
            }
            if child == end {
                break;
            }
            furthest = furthest.with(self.places[child].furthest.0);
            child = self.places[child].end;
        }
        self.places[head].furthest = furthest;

        let next = match *targets {
            [] => None,
            [only] => Some(only),
            _ => self.conditional(head, targets, end).or_else(|| {
                let (end, next) = meeting?;
                self.conditional(head, targets, end).or_else(|| Some(self.proper(head, end, next)))
            }),
        };
        if let Some(next) = next.filter(|next| (head + 1..end).contains(next)) {
            self.merge(head, RegionKind::Sequence, [next]);
        }
        self.unclaimed.push(head);
    }

    /// Collapses a branch whose arms all lead to one place, and returns that place, or 0 if they
    /// all end. Only a target before `limit` can be an arm.
    fn conditional(&mut self, head: usize, targets: &[usize], limit: usize) -> Option<usize> {
        let mut joins = Furthest::default();
        let mut arms = Vec::new();
        for &target in targets {
            let Place { has_one_source, end, furthest, .. } = self.places[target];
            if has_one_source && target < limit {
                arms.push(target);
                joins = joins.with(furthest.0.into_iter().filter(|&place| place >= end));
            } else {
                joins = joins.with([target]);
            }
        }
        let Furthest([join, 0]) = joins else { return None };
        let kind = match (targets.len(), arms.len()) {
            (2, 1) => RegionKind::IfThen,
            (2, _) => RegionKind::IfThenElse,
            _ => RegionKind::Switch,
        };
        self.merge(head, kind, arms);
        Some(join)
    }

    fn proper(&mut self, head: usize, end: usize, next: usize) -> usize {
        let members: Vec<_> =
            std::iter::from_fn(|| self.unclaimed.pop_if(|place| *place < end)).collect();
        self.merge(head, RegionKind::Proper, members);
        if next >= end { next } else { 0 }
    }

    fn merge(&mut self, head: usize, kind: RegionKind, rest: impl IntoIterator<Item = usize>) {
        let members = std::iter::once(head).chain(rest);
        let children = members.filter_map(|place| self.places[place].draft.take()).collect();
        self.places[head].draft = Some(self.drafts.len());
        self.drafts.push(Draft { kind, children });
    }
}
