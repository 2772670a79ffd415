//! Fences, and the strong accesses through which they order others.

use std::collections::hash_map::Entry;

use ptxrun_emulator::{AccessKind, Step};
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::space::Space;
use rustc_hash::FxHashMap;

use super::Watcher;
use super::blocks::Block;
use crate::code::Fact;
use crate::race::{Channel, Scope, Strength};

impl Watcher<'_, '_> {
    pub(super) fn fence(&mut self, step: &Step) {
        let fact = self.run.code.fact(step.site);
        let order = &mut self.block().order;
        let scope = fact.scope;
        if fact.acquires {
            order.acquire_by_fence(step.warp, step.executing, scope);
        }
        if fact.releases {
            order.release_by_fence(step.warp, step.executing, scope);
        }
    }

    pub(super) fn acquire_through_memory(
        &mut self,
        step: &Step,
        fact: &Fact,
        addresses: &[u64; WARP_SIZE],
    ) {
        if matches!(fact.strength, Strength::Poll | Strength::Strong(_)) {
            for lane in self.run.launch.lanes_in_turn(step.executing) {
                self.read_channel(step.warp, lane, fact, addresses[lane]);
            }
        }
    }

    pub(super) fn release_through_memory(
        &mut self,
        step: &Step,
        fact: &Fact,
        kind: AccessKind,
        addresses: &[u64; WARP_SIZE],
    ) {
        // A plain store may be to a word that is polled.
        if fact.strength != Strength::Weak || self.run.code.polls {
            for lane in self.run.launch.lanes_in_turn(step.executing) {
                match kind {
                    AccessKind::Store => {
                        self.replace_channel(step.warp, lane, fact, addresses[lane])
                    }
                    _ => self.update_channel(step.warp, lane, fact, addresses[lane]),
                }
            }
            self.weigh_shadow();
        }
    }

    pub(super) fn read_channel(&mut self, warp: usize, lane: usize, fact: &Fact, address: u64) {
        self.with_channel(address, false, |this, channel| {
            for scope in this.scopes_of(fact) {
                this.block().order.read(channel, warp, lane, scope, fact.acquires);
            }
        });
    }

    /// An update carries on what earlier writes have released, some of them by lanes of this very instruction.
    pub(super) fn update_channel(&mut self, warp: usize, lane: usize, fact: &Fact, address: u64) {
        let has_news = fact.releases || self.block().order.has_fenced(warp, lane);
        self.read_channel(warp, lane, fact, address);
        self.with_channel(address, has_news, |this, channel| {
            for scope in this.scopes_of(fact) {
                this.block().order.write(channel, warp, lane, scope, fact.releases);
            }
        });
    }

    fn replace_channel(&mut self, warp: usize, lane: usize, fact: &Fact, generic: u64) {
        let scopes = self.scopes_of(fact);
        let order = &mut self.block().order;
        let mut channel = Channel::default();
        if fact.releases {
            scopes.for_each(|scope| order.write(&mut channel, warp, lane, scope, true));
        } else {
            channel = order.store(warp, lane, fact.scope, scopes);
        }
        let block = order.block;
        let is_passing = channel.ends_with(block) && Space::resolve(generic).0 == Space::Global;
        let Some((channels, address)) = self.channels(generic) else { return };
        let earlier = if channel.is_empty() {
            channels.remove(&address)
        } else {
            channels.insert(address, channel)
        };
        if is_passing && !earlier.is_some_and(|it| it.ends_with(block)) {
            self.block().passing_channels.push(address);
        }
    }

    /// The block has ended.
    pub(super) fn close_channels(&mut self) {
        let Block { order, passing_channels, .. } = self.run.blocks.current();
        for address in passing_channels.drain(..) {
            if let Entry::Occupied(entry) = self.process.channels.entry(address)
                && entry.get().ends_with(order.block)
            {
                entry.remove();
            }
        }
    }

    fn scopes_of(&self, fact: &Fact) -> impl Iterator<Item = Scope> + use<> {
        let has = [Scope::Block, Scope::Cluster, Scope::Device].map(|scope| {
            (scope <= fact.scope && self.run.code.scopes.contains(&scope)).then_some(scope)
        });
        has.into_iter().flatten()
    }

    /// The table that has the channel of a word, if it can have one, and its address there.
    fn channels(&mut self, generic: u64) -> Option<(&mut FxHashMap<u64, Channel>, u64)> {
        match Space::resolve(generic) {
            (Space::Global, address) => Some((&mut self.process.channels, address)),
            (Space::Shared, address) => {
                let (owner, address) = self.run.owner_of(address)?;
                Some((&mut self.run.blocks.all[owner].shared.channels, address))
            }
            _ => None,
        }
    }

    /// Does nothing if the word has no channel, unless it `opens` one.
    fn with_channel(
        &mut self,
        generic: u64,
        opens: bool,
        action: impl FnOnce(&mut Self, &mut Channel),
    ) {
        let found = self.channels(generic).map(|(channels, address)| channels.remove(&address));
        if let Some(mut channel) =
            found.and_then(|found| found.or_else(|| opens.then(Channel::default)))
        {
            action(self, &mut channel);
            self.channels(generic).map(|(channels, address)| channels.insert(address, channel));
        }
    }
}
