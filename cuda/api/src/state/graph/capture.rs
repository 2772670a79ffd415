//! Stream capture: while it lasts, what is put in a stream becomes a node and does not run.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use ptxrun_runtime::Stream;

use super::content::Content;
use super::store::{Dependency, EdgeData, Store, store};
use crate::state::{PROCESS, devices};
use crate::types::Handle;
use crate::types::capture::{GLOBAL, RELAXED};
use crate::types::status::{Failure, Result};

pub struct Member {
    pub stream: Stream,
    /// What the next node will depend on.
    pub frontier: Vec<Dependency>,
    /// The frontier as the arrays that the program has been given to read.
    pub shown: (Vec<Handle>, Vec<EdgeData>),
}

pub struct Capture {
    pub id: Handle,
    pub graph: Handle,
    /// Whether the program gave the graph, which then stays if the capture fails.
    pub is_borrowed: bool,
    pub mode: u32,
    pub thread: libc::pthread_t,
    pub is_valid: bool,
    /// The streams in the capture. The first is the one that it began in.
    pub members: Vec<Member>,
}

/// Where in a capture an event was recorded.
#[derive(Clone)]
pub struct Point {
    pub capture: Handle,
    pub frontier: Vec<Dependency>,
}

thread_local!(pub static MODE: Cell<u32> = const { Cell::new(GLOBAL) });

pub fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

impl Member {
    pub fn new(stream: Stream, frontier: Vec<Dependency>) -> Self {
        Self { stream, frontier, shown: Default::default() }
    }

    pub fn extend(&mut self, more: &[Dependency]) {
        let new: Vec<Dependency> =
            more.iter().copied().filter(|next| !self.frontier.contains(next)).collect();
        self.frontier.extend(new);
    }
}

impl Capture {
    pub fn forget(&mut self, node: Handle) {
        self.members
            .iter_mut()
            .for_each(|member| member.frontier.retain(|dependency| dependency.node != node));
    }

    pub fn invalidate<T>(&mut self, status: Failure) -> Result<T> {
        self.is_valid = false;
        Err(status)
    }

    /// Whether the first stream has come to depend on the work of all the others.
    pub fn is_joined(&self, store: &Store) -> bool {
        let mut reached = BTreeSet::new();
        let mut pending = self.members[0].frontier.clone();
        while let Some(Dependency { node, .. }) = pending.pop() {
            if let (true, Ok(found)) = (reached.insert(node), store.node(node)) {
                pending.extend(&found.dependencies);
            }
        }
        self.members
            .iter()
            .flat_map(|member| &member.frontier)
            .all(|dependency| reached.contains(&dependency.node))
    }
}

impl Store {
    pub fn require_not_captured(&self, graph: Handle) -> Result {
        let is_captured = self
            .captures
            .iter()
            .any(|capture| self.lineage(capture.graph).any(|outer| outer == graph));
        if is_captured { Err(Failure::ILLEGAL_STATE) } else { Ok(()) }
    }

    /// The capture that the stream is in, and its place there.
    pub fn locate(&self, stream: Stream) -> Option<(usize, usize)> {
        let place =
            |capture: &Capture| capture.members.iter().position(|member| member.stream == stream);
        self.captures.iter().enumerate().find_map(|(index, capture)| Some((index, place(capture)?)))
    }

    /// The capture that work in a legacy stream would have to wait for.
    pub fn in_the_way_of(&mut self, stream: Stream) -> Option<&mut Capture> {
        let blocks = |member: &Member| stream.is_legacy() && member.stream.is_ordered_with(stream);
        self.captures.iter_mut().find(|capture| capture.members.iter().any(blocks))
    }

    /// Finds a stream's capture as `locate` does, for a call that puts work in the stream.
    pub fn enter(&mut self, stream: Stream) -> Result<Option<(usize, usize)>> {
        if let Some(capture) = self.in_the_way_of(stream) {
            return capture.invalidate(Failure::CAPTURE_IMPLICIT);
        }
        match self.locate(stream) {
            Some((capture, _)) if !self.captures[capture].is_valid => {
                Err(Failure::CAPTURE_INVALIDATED)
            }
            place => Ok(place),
        }
    }

    pub fn finish(&mut self, index: usize) -> Capture {
        PROCESS.flags.captures.fetch_sub(1, Relaxed);
        self.captures.remove(index)
    }

    pub fn discard_graph(&mut self, capture: &Capture) {
        if !capture.is_borrowed {
            self.destroy(capture.graph);
        }
    }
}

fn while_capturing<T: Default>(action: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
    if PROCESS.flags.captures.load(Relaxed) == 0 {
        Ok(T::default())
    } else {
        action(&mut *store()?)
    }
}

pub fn is_capturing(stream: Stream) -> Result<bool> {
    while_capturing(|store| Ok(store.enter(stream)?.is_some()))
}

/// Fails if the stream is capturing. Calls that cannot be captured use it.
pub fn refuse(stream: Stream) -> Result {
    while_capturing(|store| match store.enter(stream)? {
        Some((capture, _)) => store.captures[capture].invalidate(Failure::CAPTURE_UNSUPPORTED),
        None => Ok(()),
    })
}

fn refuse_where(objects: impl Fn(&Capture) -> bool, status: Failure) -> Result {
    while_capturing(|store| {
        let objecting = store.captures.iter_mut().filter(|capture| objects(capture));
        objecting.map(|capture| capture.invalidate(status.clone())).fold(Ok(()), Result::and)
    })
}

/// Fails if any stream of the device is capturing. A wait for the whole device uses it.
pub fn refuse_on_device(ordinal: usize) -> Result {
    let uses_device =
        |capture: &Capture| capture.members.iter().any(|member| member.stream.device() == ordinal);
    refuse_where(uses_device, Failure::CAPTURE_UNSUPPORTED)
}

/// Fails if a capture's mode forbids unsafe calls, such as an allocation, which a launch of the
/// graph would not repeat.
pub fn refuse_unsafe() -> Result {
    let objects = |capture: &Capture| match (MODE.get(), capture.mode) {
        (RELAXED, _) | (_, RELAXED) => false,
        modes => modes == (GLOBAL, GLOBAL) || capture.thread == this_thread(),
    };
    refuse_where(objects, Failure::CAPTURE_UNSUPPORTED)
}

/// Appends a node to a stream that is capturing.
pub fn add(stream: Stream, content: Content) -> Result {
    let mut store = store()?;
    let (capture, member) = store.enter(stream)?.ok_or(Failure::CAPTURE_INVALIDATED)?;
    let graph = store.captures[capture].graph;
    let after = store.captures[capture].members[member].frontier.clone();
    let node = store.add(graph, after, content, devices::select(stream.device() as i32)?)?;
    store.captures[capture].members[member].frontier = vec![Dependency::on(node)];
    Ok(())
}

/// Returns the stream's place in its capture, or `None` if it is not capturing.
pub fn point(stream: Stream) -> Result<Option<Point>> {
    while_capturing(|store| {
        Ok(store.enter(stream)?.map(|(capture, member)| {
            let Capture { id, members, .. } = &store.captures[capture];
            Point { capture: *id, frontier: members[member].frontier.clone() }
        }))
    })
}

impl Point {
    pub fn frontier(&self) -> &[Dependency] {
        &self.frontier
    }

    /// Makes the stream part of the capture, and what it gets next follow this point.
    pub fn join(&self, stream: Stream) -> Result {
        let mut store = store()?;
        let index = store
            .captures
            .iter()
            .position(|capture| capture.id == self.capture)
            .ok_or(Failure::INVALID_VALUE)?;
        match store.enter(stream)? {
            Some((capture, member)) if capture == index => {
                store.captures[index].members[member].extend(&self.frontier)
            }
            Some((other, _)) => {
                store.captures[index].is_valid = false;
                return store.captures[other].invalidate(Failure::CAPTURE_MERGE);
            }
            None if stream.is_legacy() => {
                return store.captures[index].invalidate(Failure::CAPTURE_IMPLICIT);
            }
            None => store.captures[index].members.push(Member::new(stream, self.frontier.clone())),
        }
        Ok(())
    }

    /// The error for a call that asks whether the point has been reached.
    pub fn refusal(&self) -> Failure {
        refuse_where(|capture| capture.id == self.capture, Failure::CAPTURED_EVENT)
            .err()
            .unwrap_or(Failure::INVALID_VALUE)
    }
}

/// Fails if the stream is capturing, since it may not wait for an event from outside the capture.
pub fn refuse_outside_event(stream: Stream) -> Result {
    refuse_where(
        |capture| capture.members.iter().any(|member| member.stream == stream),
        Failure::CAPTURE_ISOLATION,
    )
}

/// Ends the captures that began in streams that are gone.
pub fn abandon(is_gone: impl Fn(Stream) -> bool) {
    let _nothing_to_end = while_capturing(|store| {
        while let Some(index) =
            store.captures.iter().position(|capture| is_gone(capture.members[0].stream))
        {
            let capture = store.finish(index);
            store.discard_graph(&capture);
        }
        Ok(())
    });
}
