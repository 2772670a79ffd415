//! Checks the fences between plain writes and the *proxies* through which bulk copies and products
//! read, and the tensor maps that copies in flight still use.
//!
//! A write is fenced once it happens before some fence of the right kind. The fence may be the
//! writer's, or that of any thread that has synchronised with it.

use ptxrun_emulator::Step;
use ptxrun_machine::asynchronous::tensor_map;
use ptxrun_machine::lanes_of;
use ptxrun_machine::program::{Marker, Operation};
use rustc_hash::{FxHashMap, FxHashSet};

use super::access::{Touch, describe_memory};
use super::{Actor, CheckingObserver};
use crate::code::{Fact, Role};
use crate::finding::{Check, Finding};
use crate::footprint::{Bytes, Footprint, LINE_BYTES, lines_of, within};
use crate::race::{Access, Clock, Scope, Strength, ThreadBlockId};

/// What a proxy fence makes earlier plain writes visible to.
#[derive(Clone, Copy)]
enum Proxy {
    /// Bulk copies and products that read shared memory.
    Shared,
    /// Bulk copies that read global memory.
    Global,
    /// Tensor copies that read their map, which takes both this fence and the next.
    MapRelease,
    /// One block's tensor copies that read the map at this address.
    MapAcquire(ThreadBlockId, u64),
}

#[derive(Default)]
pub struct Proxies {
    /// For each of [`Fact::fences`], all that happens before one of the launch's fences for it.
    fenced: [Clock; 3],
    /// The same for the fences by which a block has acquired a map.
    acquired: FxHashMap<(ThreadBlockId, u64), Clock>,
    /// The lines of global memory that hold a tensor map which some copy has used.
    maps: FxHashSet<u64>,
}

impl Proxies {
    /// Returns the bytes of a write that are not fenced.
    fn unfenced(&self, proxy: Proxy, write: &Access) -> Bytes {
        let clock = match proxy {
            Proxy::Shared => Some(&self.fenced[0]),
            Proxy::Global => Some(&self.fenced[1]),
            Proxy::MapRelease => Some(&self.fenced[2]),
            Proxy::MapAcquire(block, map) => self.acquired.get(&(block, map)),
        };
        write.footprint.only(!clock.map_or(0, |it| it.lanes_known(write))).bytes
    }
}

impl CheckingObserver<'_, '_> {
    pub(super) fn fence_proxies(&mut self, step: &Step, fences: [bool; 3]) {
        let clock = self.block().order.release(step.warp, step.executing, Scope::Block);
        let fenced = self.run.proxies.fenced.iter_mut().zip(fences);
        fenced.filter(|it| it.1).for_each(|(known, _)| known.learn(&clock));
    }

    pub(super) fn acquire_map(&mut self, step: &Step) {
        let Operation::Mark(Marker::AcquireMap(map)) = step.instruction.operation else { return };
        let order = &mut self.run.blocks.current().order;
        let clock = order.release(step.warp, step.executing, Scope::Block);
        for lane in lanes_of(step.executing) {
            let key = (order.block, step.value(map, lane));
            self.run.proxies.acquired.entry(key).or_default().learn(&clock);
        }
    }

    /// Checks an access to a line of a block's shared memory, and notes it if it is a write.
    pub(super) fn check_shared_proxies(
        &mut self,
        touch: &Touch,
        generic: u64,
        (owner, line): (usize, u64),
        footprint: &Footprint,
    ) {
        let time = self.block().order.time;
        let shadow = &mut self.run.blocks.all[owner].shared.lines[(line / LINE_BYTES) as usize];
        if touch.kind.writes {
            shadow.unfenced.retain_mut(|write| {
                write.footprint.bytes &= !footprint.bytes;
                write.footprint.bytes != 0
            });
            shadow.unfenced.extend((!touch.is_async).then(|| touch.access(*footprint, time)));
            if shadow.products != 0 {
                self.check_overwritten_factor(touch, generic, (owner, line), footprint);
            }
        } else if touch.is_async {
            shadow.unfenced.retain_mut(|write| {
                write.footprint.bytes = self.run.proxies.unfenced(Proxy::Shared, write);
                write.footprint.bytes != 0
            });
            if let Some(&write) =
                shadow.unfenced.iter().find(|it| it.footprint.bytes & footprint.bytes != 0)
            {
                self.report_unfenced(Proxy::Shared, touch, generic, footprint, &write);
            }
        }
    }

    /// Checks an access to a line of global memory.
    pub(super) fn check_global_proxies(&mut self, touch: &Touch, line: u64, footprint: &Footprint) {
        if !touch.kind.writes && touch.is_async {
            self.require_fence(Proxy::Global, touch, line, footprint);
        } else if touch.kind.writes && self.run.proxies.maps.contains(&line) {
            self.check_rewritten_map(touch, line, footprint);
        }
    }

    /// Checks that a lane's tensor copy may use the map at this global address.
    pub(super) fn use_tensor_map(&mut self, actor: Actor, lane: usize, map: u64) {
        let touch = Touch::new(actor, false, Strength::Weak);
        for (line, bytes) in lines_of(map, tensor_map::BYTES as u64) {
            self.run.proxies.maps.insert(line);
            for proxy in [Proxy::MapRelease, Proxy::MapAcquire(actor.block, map)] {
                self.require_fence(proxy, &touch, line, &Footprint::of_lane(lane, bytes));
            }
        }
    }

    /// Reports a write of this launch to these bytes of global memory that is not fenced.
    fn require_fence(&mut self, proxy: Proxy, touch: &Touch, line: u64, footprint: &Footprint) {
        let (run, places) = (&*self.run, &self.process.places);
        let first = line + u64::from(footprint.bytes.trailing_zeros());
        let Some((region, used)) = self.process.regions.holding(first) else { return };
        let needs_fence = |write: &Access| {
            let site = places.stack(write.place)[0];
            match proxy {
                Proxy::Shared | Proxy::Global => {
                    !Fact::is_by_proxy(&run.code.listing.instruction(site).operation)
                }
                Proxy::MapRelease => run.code.fact(site).role != Role::WarpCopy,
                Proxy::MapAcquire(..) => true,
            }
        };
        let is_unfenced = |it: &Access| {
            it.kind.writes
                && it.block.launch == run.number
                && run.proxies.unfenced(proxy, it) & footprint.bytes != 0
                && needs_fence(it)
        };
        if let Some((write, ..)) =
            region.find_access([(line, footprint.bytes)], false, |_| true, is_unfenced, used)
        {
            self.report_unfenced(proxy, touch, line, footprint, &write);
        }
    }

    #[cold]
    fn report_unfenced(
        &mut self,
        proxy: Proxy,
        touch: &Touch,
        line: u64,
        footprint: &Footprint,
        write: &Access,
    ) {
        let bytes = footprint.bytes & write.footprint.bytes;
        self.report(Check::ProxyFence, (touch.actor.place, Some(write.place)), |process, run| {
            let (what, fence) = match proxy {
                Proxy::Shared => ("shared memory", "async"),
                Proxy::Global => ("global memory", "async"),
                Proxy::MapRelease => ("a tensor map", "tensormap::generic.release"),
                Proxy::MapAcquire(..) => ("a tensor map", "tensormap::generic.acquire"),
            };
            let message = format!("an asynchronous instruction reads {what}, and no fence.proxy.{fence} has followed its write");
            let events = vec![
                touch.actor.event(process, "reads it", footprint.first_in(bytes)),
                Actor::of(write).event(process, "write", write.footprint.first_in(bytes)),
            ];
            let memory = describe_memory(process, run, line + u64::from(bytes.trailing_zeros()));
            Finding { memory, ..Finding::new(Check::ProxyFence, message, events) }
        });
    }

    #[cold]
    fn check_rewritten_map(&mut self, touch: &Touch, line: u64, footprint: &Footprint) {
        let mut users = self.run.blocks.resident().flat_map(|block| block.copies.users_of_maps());
        let common = |map: u64| within(line, map, map + tensor_map::BYTES as u64) & footprint.bytes;
        let Some((map, user, lane)) = users.find(|&(map, ..)| common(map) != 0) else { return };
        drop(users);
        self.report(Check::AsyncCopy, (touch.actor.place, Some(user.place)), |process, run| {
            let events = vec![
                touch.actor.event(process, "write", footprint.first_in(common(map))),
                user.event(process, "copy", lane),
            ];
            let message = "write of a tensor map that a copy in flight uses".into();
            let memory = describe_memory(process, run, map);
            Finding { memory, ..Finding::new(Check::AsyncCopy, message, events) }
        });
    }
}
