//! What streams, events and the host's waits promise about the order of work, whatever order it took.

use std::collections::HashMap;
use std::sync::Arc;

use crate::stream::{Mark, Scope, Stream};

/// By the number of a stream, the ticket below which its work is known to be over.
type Clock = HashMap<u64, u64>;

/// Where a piece of work stands.
#[derive(Clone, Debug, Default)]
pub struct StreamClock {
    pub stream: u64,
    ticket: u64,
    clock: Arc<Clock>,
    /// All work below this ticket is over, for this work and all that is queued later.
    retired: u64,
}

impl StreamClock {
    /// `earlier` began to run before this did.
    pub fn follows(&self, earlier: &Self) -> bool {
        earlier.stream == self.stream
            || self.has_retired(earlier)
            || self.clock.get(&earlier.stream).is_some_and(|&ticket| earlier.ticket < ticket)
    }

    /// Whether all work that is yet to run follows `earlier`.
    pub fn has_retired(&self, earlier: &Self) -> bool {
        earlier.ticket < self.retired
    }
}

struct Past {
    stream: Stream,
    last_ticket: u64,
    /// What the stream has known of the others, from each of these tickets on.
    clocks: Vec<(u64, Arc<Clock>)>,
}

#[derive(Default)]
pub(crate) struct HappensBefore {
    /// Those with work that is not retired.
    streams: HashMap<u64, Past>,
    /// All host threads count as one.
    host: Clock,
    retired: u64,
}

fn learn(clock: &mut Clock, news: impl IntoIterator<Item = (u64, u64)>) {
    for (stream, ticket) in news {
        let known = clock.entry(stream).or_default();
        *known = ticket.max(*known);
    }
}

impl HappensBefore {
    /// Notes new work, which also waits for `awaited`.
    pub fn queue(&mut self, stream: Stream, ticket: u64, awaited: Option<Mark>) -> StreamClock {
        let mut clock = self.host.clone();
        for mark in [Mark { scope: Scope::Stream(stream), ticket }].into_iter().chain(awaited) {
            learn(&mut clock, self.known_at(mark));
        }
        clock.remove(&stream.number());
        let past = Past { stream, last_ticket: ticket, clocks: Vec::new() };
        let past = self.streams.entry(stream.number()).or_insert(past);
        past.last_ticket = ticket;
        if past.clocks.last().is_none_or(|(_, last)| **last != clock) {
            past.clocks.push((ticket, Arc::new(clock)));
        }
        let clock = Arc::clone(&past.clocks[past.clocks.len() - 1].1);
        StreamClock { stream: stream.number(), ticket, clock, retired: self.retired }
    }

    /// The host has learnt that the mark is reached.
    pub fn host_saw(&mut self, mark: Mark) {
        let news = self.known_at(mark);
        learn(&mut self.host, news);
        let is_over = |(number, past): (&u64, &Past)| {
            self.host.get(number).is_some_and(|&it| past.last_ticket < it)
        };
        if self.streams.iter().all(is_over) {
            self.retired = self
                .streams
                .drain()
                .fold(self.retired, |end, (_, past)| end.max(past.last_ticket + 1));
            self.host.clear();
        }
    }

    pub fn last_ticket(&self, stream: Stream) -> Option<u64> {
        self.streams.get(&stream.number()).map(|past| past.last_ticket)
    }

    fn known_at(&self, mark: Mark) -> Clock {
        let mut clock = Clock::new();
        for (&number, past) in
            self.streams.iter().filter(|(_, past)| mark.scope.includes(past.stream))
        {
            let earlier =
                &past.clocks[..past.clocks.partition_point(|&(from, _)| from < mark.ticket)];
            learn(
                &mut clock,
                earlier.last().iter().flat_map(|(_, it)| it.iter().map(|(&a, &b)| (a, b))),
            );
            learn(&mut clock, [(number, mark.ticket.min(past.last_ticket + 1))]);
        }
        clock
    }
}
