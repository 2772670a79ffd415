//! Contexts. Those of one device share its streams' order and its modules, and each owns what it made.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use ptxrun_runtime::{Device, MAX_DEVICES};

use super::devices;
use super::handles::{self, Handles};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::context::check_flags;
use crate::types::status::{Result, Status};

/// The handle of the first device's primary context. The others' follow it.
const FIRST_PRIMARY: Handle = 0x10;

#[derive(Clone, Copy, PartialEq, Eq)]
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
    /// The calls of `cuCtxAttach` that no `cuCtxDetach` has undone.
    pub attachments: u64,
    /// It is made when it is first asked for, so a primary context has a new one after each reset.
    pub id: Option<u64>,
}

pub struct Primary {
    pub retains: AtomicU32,
    /// The runtime API holds it from its first call on.
    pub is_held_by_runtime: AtomicBool,
}

pub static PRIMARIES: [Primary; MAX_DEVICES] =
    [const { Primary { retains: AtomicU32::new(0), is_held_by_runtime: AtomicBool::new(false) } };
        MAX_DEVICES];

/// The contexts that `cuCtxCreate` made, each with its device's ordinal.
pub static CREATED: Handles<usize> = Handles::new();
pub static SETTINGS: Mutex<BTreeMap<Handle, Settings>> = Mutex::new(BTreeMap::new());
/// The device of a thread that has chosen none.
pub static DEFAULT_ORDINAL: AtomicUsize = AtomicUsize::new(0);

// Neither has a destructor, so that the program's destructors can still use them.
thread_local! {
    static CURRENT: Cell<Option<Context>> = const { Cell::new(None) };
    static BELOW: ManuallyDrop<RefCell<Vec<Context>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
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
        CURRENT.get().unwrap_or_else(|| Self::primary(DEFAULT_ORDINAL.load(Relaxed)))
    }

    pub fn named(handle: Handle) -> Result<Self> {
        devices::device()?;
        let ordinal = match handle.checked_sub(FIRST_PRIMARY) {
            Some(ordinal @ ..MAX_DEVICES) => Ok(ordinal),
            _ => CREATED.get(handle),
        };
        let context = ordinal.ok().map(|ordinal| Self { handle, ordinal });
        context.filter(|context| context.is_live()).ok_or(Status::INVALID_CONTEXT)
    }

    /// A null handle means the current context.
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
        access(SETTINGS.lock().entry(self.handle).or_default())
    }

    /// No other context of the process ever has this number.
    pub fn id(self) -> u64 {
        self.settings(|settings| *settings.id.get_or_insert_with(|| handles::fresh() as u64))
    }

    pub fn set_flags(self, flags: u32) -> Result {
        check_flags(flags).map(|()| self.settings(|settings| settings.flags = flags))
    }

    pub fn hold_for_runtime(self) {
        let is_held = &PRIMARIES[self.ordinal].is_held_by_runtime;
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
        let primary = &PRIMARIES[self.ordinal];
        if self.is_primary() {
            primary.is_held_by_runtime.load(Relaxed) || primary.retains.load(Relaxed) > 0
        } else {
            CREATED.get(self.handle).is_ok()
        }
    }

    /// Whether another context of its device is live.
    pub fn has_company(self) -> bool {
        CREATED.values().contains(&self.ordinal)
            || (!self.is_primary() && Self::primary(self.ordinal).is_live())
    }
}

/// The handle of the calling thread's context, or 0.
pub fn current() -> Handle {
    CURRENT.get().map_or(0, |context| context.handle)
}

/// The runtime API makes the primary context current on a thread that has none.
pub fn require_current(call: Call) -> Result {
    let implied = Context::implied();
    if !call.is_driver && implied.is_primary() {
        implied.hold_for_runtime();
        implied.make_current();
        return Ok(());
    }
    let context = CURRENT.get().ok_or(Status::INVALID_CONTEXT)?;
    if context.is_live() { Ok(()) } else { Err(Status::CONTEXT_DESTROYED) }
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
