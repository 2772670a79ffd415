//! Contexts. Those of one device share its streams' order and its modules, and each owns what it
//! made.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use parking_lot::RwLock;
use ptxrun_runtime::{Device, MAX_DEVICES};

use super::handles::{self, Handles};
use super::owned::Resources;
use super::{PROCESS, devices};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::context::check_flags;
use crate::types::status::{Failure, Result};

/// The handle of the first device's primary context. The others' follow it.
const FIRST_PRIMARY: Handle = 0x10;

/// Names a context, which may have ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Context {
    pub handle: Handle,
    pub ordinal: usize,
}

/// What a program may set on a context. The flags and the preference are only hints.
#[derive(Default)]
pub struct Settings {
    pub flags: u32,
    pub cache_preference: u32,
    pub peers: BTreeSet<Handle>,
    /// The number of calls of `cuCtxAttach` that no `cuCtxDetach` has undone.
    pub attachments: u64,
    /// The context's id. It is made when it is first asked for, so a primary context has a new one
    /// after each reset.
    pub id: Option<u64>,
}

/// The counts that keep a device's primary context alive.
pub struct Primary {
    pub retains: AtomicU32,
    /// Whether the runtime API holds the context, as it does from its first call on.
    pub is_held_by_runtime: AtomicBool,
}

/// Which contexts there are, and what each of them holds.
pub struct Contexts {
    pub primaries: [Primary; MAX_DEVICES],
    /// The device of a thread that has chosen none.
    pub default_ordinal: AtomicUsize,
    /// The contexts that `cuCtxCreate` made, each with its device's ordinal.
    pub created: Handles<usize>,
    /// The state of each context. One has no entry here until something is set or made in it.
    pub(super) states: RwLock<BTreeMap<Context, ContextState>>,
}

impl Contexts {
    pub const fn new() -> Self {
        Self {
            primaries: [const {
                Primary { retains: AtomicU32::new(0), is_held_by_runtime: AtomicBool::new(false) }
            }; MAX_DEVICES],
            default_ordinal: AtomicUsize::new(0),
            created: Handles::new(),
            states: RwLock::new(BTreeMap::new()),
        }
    }
}

/// All that a context holds. Resetting or destroying the context drops it.
#[derive(Default)]
pub struct ContextState {
    pub settings: Settings,
    pub resources: Resources,
}

// Neither has a destructor, so that the program's destructors can still use them.
thread_local! {
    static CURRENT: Cell<Option<Context>> = const { Cell::new(None) };
    static BELOW: ManuallyDrop<RefCell<Vec<Context>>>
        = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

impl Context {
    pub fn primary(ordinal: usize) -> Self {
        Self { handle: FIRST_PRIMARY + ordinal, ordinal }
    }

    pub fn primary_of(ordinal: i32) -> Result<Self> {
        Ok(Self::primary(devices::select(ordinal)?.ordinal()))
    }

    /// The current context, or the one that the runtime API would make current.
    pub fn implied() -> Self {
        CURRENT
            .get()
            .unwrap_or_else(|| Self::primary(PROCESS.contexts.default_ordinal.load(Relaxed)))
    }

    pub fn named(handle: Handle) -> Result<Self> {
        devices::device()?;
        let ordinal = match handle.checked_sub(FIRST_PRIMARY) {
            Some(ordinal @ ..MAX_DEVICES) => Ok(ordinal),
            _ => PROCESS.contexts.created.get(handle),
        };
        let context = ordinal.ok().map(|ordinal| Self { handle, ordinal });
        context.filter(|context| context.is_live()).ok_or(Failure::INVALID_CONTEXT)
    }

    /// Returns the context of a handle. A null handle means the current context.
    pub fn named_or_current(call: Call, handle: Handle) -> Result<Self> {
        if handle != 0 {
            return Self::named(handle);
        }
        devices::device()?;
        require_current(call).map(|()| Self::implied())
    }

    pub fn device(self) -> Result<&'static Device> {
        devices::select(self.ordinal as i32)
    }

    pub fn settings<T>(self, access: impl FnOnce(&mut Settings) -> T) -> T {
        access(&mut PROCESS.contexts.states.write().entry(self).or_default().settings)
    }

    /// Returns an id that no other context of the process ever has.
    pub fn id(self) -> u64 {
        self.settings(|settings| *settings.id.get_or_insert_with(|| handles::fresh() as u64))
    }

    pub fn set_flags(self, flags: u32) -> Result {
        check_flags(flags).map(|()| self.settings(|settings| settings.flags = flags))
    }

    pub fn hold_for_runtime(self) {
        let is_held = &PROCESS.contexts.primaries[self.ordinal].is_held_by_runtime;
        // Reading first keeps the cache line shared among threads.
        if !is_held.load(Relaxed) {
            is_held.store(true, Relaxed);
        }
    }

    pub fn make_current(self) {
        CURRENT.set(Some(self));
    }

    /// Runs the action as if the context were current.
    pub fn within<T>(self, action: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(self));
        let result = action();
        CURRENT.set(outer);
        result
    }

    pub fn is_primary(self) -> bool {
        self == Self::primary(self.ordinal)
    }

    pub fn is_live(self) -> bool {
        let primary = &PROCESS.contexts.primaries[self.ordinal];
        if self.is_primary() {
            primary.is_held_by_runtime.load(Relaxed) || primary.retains.load(Relaxed) > 0
        } else {
            PROCESS.contexts.created.get(self.handle).is_ok()
        }
    }

    /// Whether another context of its device is live.
    pub fn shares_device(self) -> bool {
        PROCESS.contexts.created.values().contains(&self.ordinal)
            || (!self.is_primary() && Self::primary(self.ordinal).is_live())
    }
}

/// The handle of the calling thread's context, or 0.
pub fn current() -> Handle {
    CURRENT.get().map_or(0, |context| context.handle)
}

/// Requires a current context. The runtime API makes the primary one current on a thread that has
/// none.
pub fn require_current(call: Call) -> Result {
    let implied = Context::implied();
    if !call.is_driver && implied.is_primary() {
        implied.hold_for_runtime();
        implied.make_current();
        return Ok(());
    }
    let context = CURRENT.get().ok_or(Failure::INVALID_CONTEXT)?;
    if context.is_live() { Ok(()) } else { Err(Failure::CONTEXT_DESTROYED) }
}

pub fn push(context: Context) {
    BELOW.with(|below| below.borrow_mut().extend(CURRENT.replace(Some(context))));
}

pub fn pop() -> Option<Context> {
    BELOW.with(|below| {
        let mut below = below.borrow_mut();
        let popped = CURRENT.replace(below.pop());
        below.shrink_to_fit();
        popped
    })
}
