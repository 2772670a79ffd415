//! Synchronisation through memory: fences, and the strong accesses that carry vector clocks from
//! thread to thread in release sequences.

use std::collections::hash_map::Entry;

use ptxrun_emulator::{AccessKind, Step};
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::space::Space;
use rustc_hash::FxHashMap;

use super::CheckingObserver;
use super::blocks::Block;
use crate::code::Fact;
use crate::race::{ReleaseSequence, Scope, Strength};

impl CheckingObserver<'_, '_> {
    /// Applies a fence. It acquires first, so that it also releases what it has acquired.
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

    /// Lets each lane of a strong or polling read observe the release sequence of its word.
    pub(super) fn acquire_through_memory(
        &mut self,
        step: &Step,
        fact: &Fact,
        addresses: &[u64; WARP_SIZE],
    ) {
        if matches!(fact.strength, Strength::Poll | Strength::Strong(_)) {
            for lane in self.run.launch.lanes_in_order(step.executing) {
                self.read_sequence(step.warp, lane, fact, addresses[lane]);
            }
        }
    }

    /// Lets each lane of a write restart or continue the release sequence of its word.
    pub(super) fn release_through_memory(
        &mut self,
        step: &Step,
        fact: &Fact,
        kind: AccessKind,
        addresses: &[u64; WARP_SIZE],
    ) {
        // A plain store may be to a word that is polled.
        if fact.strength != Strength::Weak || self.run.code.polls {
            for lane in self.run.launch.lanes_in_order(step.executing) {
                match kind {
                    AccessKind::Store => {
                        self.replace_sequence(step.warp, lane, fact, addresses[lane])
                    }
                    _ => self.update_sequence(step.warp, lane, fact, addresses[lane]),
                }
            }
            self.weigh_shadow();
        }
    }

    /// Lets one lane observe the release sequence at a generic address.
    pub(super) fn read_sequence(&mut self, warp: usize, lane: usize, fact: &Fact, address: u64) {
        self.with_sequence(address, false, |this, sequence| {
            for scope in this.scopes_of(fact) {
                this.block().order.read(sequence, warp, lane, scope, fact.acquires);
            }
        });
    }

    /// Applies one lane's read-modify-write, which continues the release sequence. It reads the
    /// sequence again first, since earlier lanes of this very instruction may have added to it.
    pub(super) fn update_sequence(&mut self, warp: usize, lane: usize, fact: &Fact, address: u64) {
        let publishes = fact.releases || self.block().order.has_fenced(warp, lane);
        self.read_sequence(warp, lane, fact, address);
        self.with_sequence(address, publishes, |this, sequence| {
            for scope in this.scopes_of(fact) {
                this.block().order.write(sequence, warp, lane, scope, fact.releases);
            }
        });
    }

    /// Applies one lane's store, which ends the word's release sequence and may start another.
    fn replace_sequence(&mut self, warp: usize, lane: usize, fact: &Fact, generic: u64) {
        let scopes = self.scopes_of(fact);
        let order = &mut self.block().order;
        let mut sequence = ReleaseSequence::default();
        if fact.releases {
            scopes.for_each(|scope| order.write(&mut sequence, warp, lane, scope, true));
        } else {
            sequence = order.store(warp, lane, fact.scope, scopes);
        }
        let block = order.block;
        let is_private = sequence.ends_with(block) && Space::resolve(generic).0 == Space::Global;
        let Some((sequences, address)) = self.sequences(generic) else { return };
        let earlier = if sequence.is_empty() {
            sequences.remove(&address)
        } else {
            sequences.insert(address, sequence)
        };
        if is_private && !earlier.is_some_and(|it| it.ends_with(block)) {
            self.block().private_sequences.push(address);
        }
    }

    /// Drops the release sequences that only the block which has just ended could acquire from.
    pub(super) fn drop_private_sequences(&mut self) {
        let Block { order, private_sequences, .. } = self.run.blocks.current();
        for address in private_sequences.drain(..) {
            if let Entry::Occupied(entry) = self.process.sequences.entry(address)
                && entry.get().ends_with(order.block)
            {
                entry.remove();
            }
        }
    }

    /// Iterates over the scopes within an instruction's own. Those that the kernel never names are
    /// left out, so that most kernels keep one clock for each word.
    fn scopes_of(&self, fact: &Fact) -> impl Iterator<Item = Scope> + use<> {
        let has = [Scope::Block, Scope::Cluster, Scope::Device].map(|scope| {
            (scope <= fact.scope && self.run.code.scopes.contains(&scope)).then_some(scope)
        });
        has.into_iter().flatten()
    }

    /// Returns the table that holds a word's release sequence, and its key there. Only global and
    /// shared memory have one.
    fn sequences(&mut self, generic: u64) -> Option<(&mut FxHashMap<u64, ReleaseSequence>, u64)> {
        match Space::resolve(generic) {
            (Space::Global, address) => Some((&mut self.process.sequences, address)),
            (Space::Shared, address) => {
                let (owner, address) = self.run.owner_of(address)?;
                Some((&mut self.run.blocks.all[owner].shared.sequences, address))
            }
            _ => None,
        }
    }

    /// Runs an action on a word's release sequence. If there is none, it does nothing, unless it
    /// `opens` one.
    fn with_sequence(
        &mut self,
        generic: u64,
        opens: bool,
        action: impl FnOnce(&mut Self, &mut ReleaseSequence),
    ) {
        let found = self.sequences(generic).map(|(sequences, address)| sequences.remove(&address));
        if let Some(mut sequence) =
            found.and_then(|found| found.or_else(|| opens.then(ReleaseSequence::default)))
        {
            action(self, &mut sequence);
            self.sequences(generic).map(|(sequences, address)| sequences.insert(address, sequence));
        }
    }
}
