//! The happens-before order that streams, events and the host's waits give to work, whatever order
//! the work really took.
//!
//! It is tracked with vector clocks, which have a component for each stream. When the host has seen
//! all work end, the clocks are dropped for one number, so they do not grow with the run.

use std::collections::HashMap;
use std::sync::Arc;

use crate::stream::{Mark, Scope, Stream};

/// A vector clock. It maps a stream's number to the ticket below which its work is known to be
/// over.
type VectorClock = HashMap<u64, u64>;

/// The place of one operation in the happens-before order.
#[derive(Clone, Debug, Default)]
pub struct StreamClock {
    stream: u64,
    ticket: u64,
    clock: Arc<VectorClock>,
    /// All work below this ticket is over, for this work and all that is queued later.
    retired: u64,
    /// The ticket of the stream's previous operation, unless the host has seen that end.
    previous: Option<u64>,
    node: Option<Arc<GraphNode>>,
}

/// The place of a node in one launch of a graph. The nodes are covered by *chains*, in each of which
/// every node depends on the one before.
#[derive(Debug)]
pub(crate) struct GraphNode {
    /// A number that no other launch of a graph has.
    pub launch: u64,
    pub chain: usize,
    /// For each chain, how many of its nodes are this one or come before it.
    pub counts: Vec<u32>,
}

impl StreamClock {
    /// Identifies a set of operations of which each follows the one before: a stream, or a branch of
    /// a graph in it.
    pub fn chain(&self) -> (u64, usize) {
        (self.stream, self.node.as_ref().map_or(0, |node| node.chain))
    }

    /// Whether `earlier` happens before this operation. `earlier` must have begun to run first.
    pub fn follows(&self, earlier: &Self) -> bool {
        if let (Some(ours), Some(theirs)) = (&self.node, &earlier.node)
            && ours.launch == theirs.launch
        {
            return ours.counts.get(theirs.chain) >= theirs.counts.get(theirs.chain);
        }
        earlier.stream == self.stream
            || self.has_retired(earlier)
            || self.clock.get(&earlier.stream).is_some_and(|&ticket| earlier.ticket < ticket)
    }

    /// Whether `earlier` is right before this in the stream, and may not have ended when this was queued.
    pub fn is_next_after(&self, earlier: &Self) -> bool {
        let graph = |it: &Self| it.node.as_ref().map(|node| node.launch);
        self.previous == Some(earlier.ticket) && graph(self) == graph(earlier)
    }

    /// Whether all work that is yet to run follows `earlier`.
    pub fn has_retired(&self, earlier: &Self) -> bool {
        earlier.ticket < self.retired
    }

    /// Makes the operation follow another, whose effect it has waited for.
    pub fn learn(&mut self, other: &Self) {
        let known = other.clock.iter().map(|(&stream, &ticket)| (stream, ticket));
        join(Arc::make_mut(&mut self.clock), known.chain([(other.stream, other.ticket + 1)]));
    }
}

/// The vector clocks of one stream's work.
struct StreamHistory {
    stream: Stream,
    last_ticket: u64,
    /// Each clock that the stream has had, with the ticket from which it holds.
    clocks: Vec<(u64, Arc<VectorClock>)>,
}

/// Gives each new operation its [`StreamClock`].
#[derive(Default)]
pub(crate) struct HappensBefore {
    /// The streams that have work which is not retired, by number.
    streams: HashMap<u64, StreamHistory>,
    /// The host's clock. All host threads count as one.
    host: VectorClock,
    retired: u64,
    /// The node whose work is being queued in each stream, if any is.
    pub nodes: HashMap<u64, Arc<GraphNode>>,
}

/// Raises each component of the clock to that of `other`.
fn join(clock: &mut VectorClock, other: impl IntoIterator<Item = (u64, u64)>) {
    for (stream, ticket) in other {
        let known = clock.entry(stream).or_default();
        *known = ticket.max(*known);
    }
}

impl HappensBefore {
    /// Notes new work, which also waits for `awaited`, and returns its clock.
    pub fn queue(&mut self, stream: Stream, ticket: u64, awaited: Option<Mark>) -> StreamClock {
        let mut clock = self.host.clone();
        for mark in [Mark { scope: Scope::Stream(stream), ticket }].into_iter().chain(awaited) {
            join(&mut clock, self.known_at(mark));
        }
        clock.remove(&stream.number());
        let seen = self.host.get(&stream.number()).copied().unwrap_or(0);
        let previous = self.last_ticket(stream).filter(|&last| last >= seen);
        let history = StreamHistory { stream, last_ticket: ticket, clocks: Vec::new() };
        let history = self.streams.entry(stream.number()).or_insert(history);
        history.last_ticket = ticket;
        if history.clocks.last().is_none_or(|(_, last)| **last != clock) {
            history.clocks.push((ticket, Arc::new(clock)));
        }
        let clock = Arc::clone(&history.clocks[history.clocks.len() - 1].1);
        let node = self.nodes.get(&stream.number()).cloned();
        StreamClock {
            stream: stream.number(),
            ticket,
            clock,
            retired: self.retired,
            previous,
            node,
        }
    }

    /// Records that the host has learnt that the mark is reached.
    pub fn host_saw(&mut self, mark: Mark) {
        let seen = self.known_at(mark);
        join(&mut self.host, seen);
        let is_over = |(number, history): (&u64, &StreamHistory)| {
            self.host.get(number).is_some_and(|&it| history.last_ticket < it)
        };
        if self.streams.iter().all(is_over) {
            self.retired = self
                .streams
                .drain()
                .fold(self.retired, |end, (_, history)| end.max(history.last_ticket + 1));
            self.host.clear();
        }
    }

    pub fn last_ticket(&self, stream: Stream) -> Option<u64> {
        self.streams.get(&stream.number()).map(|history| history.last_ticket)
    }

    /// Returns the clock of whoever has waited for the mark.
    fn known_at(&self, mark: Mark) -> VectorClock {
        let mut clock = VectorClock::new();
        for (&number, history) in
            self.streams.iter().filter(|(_, history)| mark.scope.includes(history.stream))
        {
            let earlier =
                &history.clocks[..history.clocks.partition_point(|&(from, _)| from < mark.ticket)];
            join(
                &mut clock,
                earlier.last().iter().flat_map(|(_, it)| it.iter().map(|(&a, &b)| (a, b))),
            );
            join(&mut clock, [(number, mark.ticket.min(history.last_ticket + 1))]);
        }
        clock
    }
}
