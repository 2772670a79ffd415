//! Fences, and the strong accesses through which they order others.

use ptxrun_emulator::{AccessKind, Step};
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::space::Space;

use super::Watcher;
use crate::code::Fact;
use crate::race::{Channel, Scope, Strength};

impl Watcher<'_, '_> {
    pub(super) fn fence(&mut self, step: &Step) {
        let fact = self.run.code.fact(step.site);
        let (order, scope) = (&mut self.block().order, fact.scope.unwrap_or(Scope::Device));
        if fact.acquires {
            order.acquire_by_fence(step.warp, step.executing, scope);
        }
        if fact.releases {
            order.release_by_fence(step.warp, step.executing, scope);
        }
    }

    pub(super) fn acquire_through_memory(&mut self, step: &Step, fact: &Fact, addresses: &[u64; WARP_SIZE]) {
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
                self.write_channel(step.warp, lane, fact, addresses[lane], kind != AccessKind::Store);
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
    pub(super) fn write_channel(
        &mut self,
        warp: usize,
        lane: usize,
        fact: &Fact,
        address: u64,
        updates: bool,
    ) {
        let has_news = fact.releases || self.block().order.has_fenced(warp, lane);
        if updates {
            self.read_channel(warp, lane, fact, address);
        }
        self.with_channel(address, has_news, |this, channel| {
            if !updates {
                channel.clear();
            }
            for scope in this.scopes_of(fact) {
                this.block().order.write(channel, warp, lane, scope, fact.releases);
            }
        });
    }

    fn scopes_of(&self, fact: &Fact) -> impl Iterator<Item = Scope> + use<> {
        let has = [Scope::Block, Scope::Cluster, Scope::Device].map(|scope| {
            (scope <= fact.scope.unwrap_or(Scope::Device) && self.run.code.scopes.contains(&scope))
                .then_some(scope)
        });
        has.into_iter().flatten()
    }

    /// Does nothing if the word has no channel, unless it `opens` one.
    fn with_channel(&mut self, generic: u64, opens: bool, action: impl FnOnce(&mut Self, &mut Channel)) {
        let (owner, address) = match Space::resolve(generic) {
            (Space::Global, address) => (None, address),
            (Space::Shared, address) => match self.run.owner_of(address) {
                Some((owner, address)) => (Some(owner), address),
                None => return,
            },
            _ => return,
        };
        fn channels<'a>(
            this: &'a mut Watcher,
            owner: Option<usize>,
        ) -> &'a mut rustc_hash::FxHashMap<u64, Channel> {
            owner.map_or(&mut this.process.channels, |owner| &mut this.run.blocks.all[owner].shared.channels)
        }
        if let Some(mut channel) =
            channels(self, owner).remove(&address).or_else(|| opens.then(Channel::default))
        {
            action(self, &mut channel);
            channels(self, owner).insert(address, channel);
        }
    }
}
