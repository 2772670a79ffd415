//! Checks warp collectives: their masks, the lanes that shuffles read, and what `bar.warp.sync`
//! orders.

use ptxrun_emulator::Step;
use ptxrun_machine::program::{Collective, Operation, Register};
use ptxrun_machine::row::lanes_where;
use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::{Actor, CheckingObserver};
use crate::code::Role;
use crate::finding::{Check, Finding};
use crate::shadow::{Cause, Origin, Taint};

/// A collective at which some lanes wait for the rest of their mask.
pub struct Meeting {
    op: Collective,
    members: u32,
    arrived: u32,
    actor: Actor,
    /// Whether it is the first step of a cluster's barrier, so that a finding is about that.
    is_for_barrier: bool,
    /// The reads of a shuffle whose source lane did not arrive together with the reader.
    requests: Vec<Request>,
}

/// One lane's read of another in a shuffle. Its result is undefined if the source never takes part.
struct Request {
    lane: usize,
    source: usize,
    depth: usize,
    result: Register,
    actor: Actor,
}

impl CheckingObserver<'_, '_> {
    pub(super) fn arrive_at_collective(
        &mut self,
        step: &Step,
        op: Collective,
        members: &[u32; WARP_SIZE],
    ) {
        // The usual case: all 32 lanes arrive together with a full mask.
        if step.executing & lanes_where(|lane| members[lane] == u32::MAX) == u32::MAX {
            if op == Collective::Sync {
                self.block().order.meet_as_warp(step.warp);
            }
            return;
        }
        let actor = self.actor(step);
        let mut rest = step.executing;
        while let Some(first) = lanes_of(rest).next() {
            let arrived = rest & lanes_where(|lane| members[lane] == members[first]);
            let members = members[first];
            rest &= !arrived;
            if let Some(lane) = lanes_of(arrived & !members).next() {
                self.report(Check::Collective, (actor.place, None), |process, _| {
                    let message = format!(
                        "the mask {members:#010x} leaves out lane {lane}, which runs the collective"
                    );
                    Finding::new(
                        Check::Collective,
                        message,
                        vec![actor.event(process, "runs it here", lane)],
                    )
                });
            }
            let requests = self.requests(step, actor, arrived & members);
            let is_for_barrier = self.run.code.fact(step.site).role == Role::Gathering;
            let meetings = &mut self.block().warps[step.warp].meetings;
            match meetings.iter_mut().find(|it| (it.op, it.members) == (op, members)) {
                Some(meeting) => {
                    meeting.arrived |= arrived;
                    meeting.requests.extend(requests);
                }
                None if arrived & members == 0 => {}
                None => {
                    meetings.push(Meeting { op, members, arrived, actor, is_for_barrier, requests })
                }
            }
        }
        self.finish_meetings(step.warp);
    }

    /// Lists the reads of these lanes whose source is not among them, if the collective is a
    /// shuffle.
    fn requests(&self, step: &Step, actor: Actor, lanes: u32) -> Vec<Request> {
        let Operation::Collective {
            op: Collective::Shuffle(mode),
            operands: [_, b, c],
            result: Some(result),
            ..
        } = step.instruction.operation
        else {
            return Vec::new();
        };
        let request = |lane: usize| {
            let source = mode
                .source(lane as u32, step.value(b, lane) as u32, step.value(c, lane) as u32)
                .0 as usize;
            (lanes >> source & 1 == 0).then_some(Request {
                lane,
                source,
                depth: self.run.depth,
                result,
                actor,
            })
        };
        lanes_of(lanes).filter_map(request).collect()
    }

    /// Completes each collective of the warp at which all live members have arrived.
    pub(super) fn finish_meetings(&mut self, warp: usize) {
        let live = self.block().warps[warp].live;
        while let Some(index) = self.block().warps[warp]
            .meetings
            .iter()
            .position(|it| it.members & live & !it.arrived == 0)
        {
            let Meeting { op, members, arrived, actor, is_for_barrier, requests } =
                self.block().warps[warp].meetings.remove(index);
            match op {
                Collective::Sync if live & !members == 0 => self.block().order.meet_as_warp(warp),
                Collective::Sync => self.block().order.meet_as_lanes(warp, members & arrived),
                _ => {}
            }
            for Request { lane, source, depth, result, actor } in requests {
                if (members & arrived) >> source & 1 == 0 && self.run.follows_values {
                    let origin = Origin {
                        cause: Cause::Shuffle,
                        place: actor.place,
                        detail: source as u64,
                        is_computed: false,
                    };
                    self.block().warps[warp].registers.set(
                        depth,
                        result,
                        1 << lane,
                        Taint { bits: u32::MAX.into(), origin },
                    );
                }
            }
            let Some((bypasser, lane)) = self.bypasser(warp, members & !arrived, actor.place)
            else {
                continue;
            };
            if is_for_barrier {
                self.report_bypass((actor, arrived.trailing_zeros() as usize), (bypasser, lane));
            } else {
                let places = (actor.place, Some(bypasser.place));
                self.report(Check::Collective, places, |process, _| {
                    let events = vec![
                        actor.event(process, "waits here", arrived.trailing_zeros() as usize),
                        bypasser.event(process, "goes past it, and writes here", lane),
                    ];
                    let message =
                        format!("the mask {members:#010x} names lane {lane}, which never comes");
                    Finding::new(Check::Collective, message, events)
                });
            }
        }
    }
}
