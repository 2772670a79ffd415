//! Contexts. Those of one device share its streams' order and its modules, and each owns what it made.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use ptxrun_runtime::{Device, MAX_DEVICES};

use crate::call::{Call, Out, require};
use crate::handles::{self, Handle, Handles};
use crate::status::{Result, Status};
use crate::{device, last_error, process};

/// The handle of the first device's primary context. The others' follow it.
const FIRST_PRIMARY: Handle = 0x10;
/// Every context implements the interface that CUDA 3.2 introduced.
const API_VERSION: u32 = 3020;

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
    attachments: u64,
    /// It is made when it is first asked for, so a primary context has a new one after each reset.
    id: Option<u64>,
}

struct Primary {
    retains: AtomicU32,
    /// The runtime API holds it from its first call on.
    is_held_by_runtime: AtomicBool,
}

static PRIMARIES: [Primary; MAX_DEVICES] =
    [const { Primary { retains: AtomicU32::new(0), is_held_by_runtime: AtomicBool::new(false) } };
        MAX_DEVICES];
/// The contexts that `cuCtxCreate` made, each with its device's ordinal.
static CREATED: Handles<usize> = Handles::new();
static SETTINGS: Mutex<BTreeMap<Handle, Settings>> = Mutex::new(BTreeMap::new());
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
        Ok(Self::primary(device::select(ordinal)?.ordinal()))
    }

    /// The current context, or the one that the runtime API would make current.
    pub fn implied() -> Self {
        CURRENT.get().unwrap_or_else(|| Self::primary(DEFAULT_ORDINAL.load(Relaxed)))
    }

    pub fn named(handle: Handle) -> Result<Self> {
        process::device()?;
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
        process::device()?;
        require_current(call).map(|()| Self::implied())
    }

    pub fn device(self) -> Result<&'static Device> {
        device::select(self.ordinal as i32)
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

    /// Destroys all that the program has made in it.
    fn end(self) -> Result {
        let mut all = SETTINGS.lock();
        all.remove(&self.handle);
        for settings in all.values_mut() {
            settings.peers.remove(&self.handle);
        }
        drop(all);
        self.within(|| device::clear(self))
    }

    fn reset(self) -> Result {
        PRIMARIES[self.ordinal].is_held_by_runtime.store(false, Relaxed);
        self.end()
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

/// At most one way of waiting may be chosen.
fn check_flags(flags: u32) -> Result {
    const ALL: u32 = 0xff; // CU_CTX_FLAGS_MASK cudaDeviceMask
    const WAITING: u32 = 7; // CU_CTX_SCHED_MASK cudaDeviceScheduleMask
    require(flags <= ALL && (flags & WAITING).count_ones() <= 1)
}

fn push(context: Context) {
    BELOW.with(|below| below.borrow_mut().extend(CURRENT.replace(Some(context))));
}

fn pop() -> Option<Context> {
    BELOW.with(|below| {
        let mut below = below.borrow_mut();
        let popped = CURRENT.replace(below.pop());
        below.shrink_to_fit();
        popped
    })
}

fn create(context: Out<Handle>, flags: u32, ordinal: i32) -> Result {
    let ordinal = device::select(ordinal)?.ordinal();
    check_flags(flags)?;
    context.set_with(|| {
        let created = Context { handle: CREATED.add(ordinal), ordinal };
        created.set_flags(flags)?;
        push(created);
        Ok(created.handle)
    })
}

/// `CUctxCreateParams`.
#[repr(C)]
struct CreateParameters {
    affinities: *const c_void, // execAffinityParams
    affinity_count: i32,       // numExecAffinityParams
    graphics: *const c_void,   // cigParams
}

fn destroy(handle: Handle) -> Result {
    process::device()?;
    let ordinal = CREATED.remove(handle).map_err(|_| Status::INVALID_CONTEXT)?;
    if current() == handle {
        pop();
    }
    Context { handle, ordinal }.end()
}

export! {
    fn cuCtxCreate | cuCtxCreate_v2(_, context: Out<Handle>, flags: u32, ordinal: i32) {
        create(context, flags, ordinal)
    }

    fn cuCtxCreate_v3(_, context: Out<Handle>, _affinities: usize, count: i32, flags: u32, ordinal: i32) {
        if count == 0 { create(context, flags, ordinal) } else { Err(Status::UNSUPPORTED_AFFINITY) }
    }

    fn cuCtxCreate_v4(
        call, context: Out<Handle>, extra: Option<&CreateParameters>, flags: u32, ordinal: i32
    ) {
        match extra {
            Some(extra) if extra.affinity_count != 0 => Err(Status::UNSUPPORTED_AFFINITY),
            Some(extra) if !extra.graphics.is_null() => Err(call.not_implemented("sharing with graphics")),
            _ => create(context, flags, ordinal),
        }
    }

    fn cuCtxDestroy | cuCtxDestroy_v2(_, handle: Handle) {
        destroy(handle)
    }

    fn cuCtxAttach(call, context: Out<Handle>, flags: u32) {
        call.device()?;
        require(flags == 0)?;
        context.set(current())?;
        SETTINGS.lock().entry(current()).or_default().attachments += 1;
        Ok(())
    }

    fn cuCtxDetach(_, handle: Handle) {
        if let Some(settings) = SETTINGS.lock().get_mut(&handle).filter(|settings| settings.attachments > 0) {
            settings.attachments -= 1;
            return Ok(());
        }
        destroy(handle)
    }

    fn cuDevicePrimaryCtxRetain(_, context: Out<Handle>, ordinal: i32) {
        let primary = Context::primary_of(ordinal)?;
        context.set(primary.handle)?;
        PRIMARIES[primary.ordinal].retains.fetch_add(1, Relaxed);
        Ok(())
    }

    fn cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2(_, ordinal: i32) {
        let primary = Context::primary_of(ordinal)?;
        let (retains, release) = (&PRIMARIES[primary.ordinal].retains, |retains: u32| retains.checked_sub(1));
        retains.fetch_update(Relaxed, Relaxed, release).map_err(|_| Status::INVALID_CONTEXT)?;
        if primary.is_live() { Ok(()) } else { primary.end() }
    }

    fn cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2(_, ordinal: i32) {
        Context::primary_of(ordinal)?.reset()
    }

    /// A context that the program created is not the runtime's to destroy.
    fn cudaDeviceReset | cudaThreadExit(_) {
        process::device()?;
        let context = Context::implied();
        last_error::clear();
        if context.is_primary() { context.reset() } else { Ok(()) }
    }

    fn cuDevicePrimaryCtxSetFlags | cuDevicePrimaryCtxSetFlags_v2(_, ordinal: i32, flags: u32) {
        Context::primary_of(ordinal)?.set_flags(flags)
    }

    fn cuDevicePrimaryCtxGetState(_, ordinal: i32, flags: Out<u32>, is_active: Out<i32>) {
        let primary = Context::primary_of(ordinal)?;
        flags.set(primary.settings(|settings| settings.flags))?;
        is_active.set(primary.is_live().into())
    }

    fn cuCtxSetCurrent(_, handle: Handle) {
        process::device()?;
        if handle == 0 {
            pop();
            return Ok(());
        }
        Context::named(handle).map(Context::make_current)
    }

    fn cuCtxGetCurrent(_, context: Out<Handle>) {
        context.set(current())
    }

    fn cuCtxPushCurrent | cuCtxPushCurrent_v2(_, handle: Handle) {
        Context::named(handle).map(push)
    }

    fn cuCtxPopCurrent | cuCtxPopCurrent_v2(_, context: Out<Handle>) {
        pop().map(|popped| context.offer(popped.handle)).ok_or(Status::INVALID_CONTEXT)
    }

    fn cuCtxGetDevice(call, ordinal: Out<i32>) {
        ordinal.set(Context::named_or_current(call, 0)?.ordinal as i32)
    }

    fn cuCtxGetDevice_v2(call, ordinal: Out<i32>, handle: Handle) {
        ordinal.set(Context::named_or_current(call, handle)?.ordinal as i32)
    }

    fn cuCtxGetId(call, handle: Handle, id: Out<u64>) {
        id.set(Context::named_or_current(call, handle)?.id())
    }

    fn cuCtxGetApiVersion(call, handle: Handle, version: Out<u32>) {
        Context::named_or_current(call, handle).and_then(|_| version.set(API_VERSION))
    }

    fn cuCtxGetExecAffinity(call, _affinity: usize, _kind: i32) {
        Context::named_or_current(call, 0).and(Err(Status::UNSUPPORTED_AFFINITY))
    }

    fn cuCtxGetFlags(call, flags: Out<u32>) {
        flags.set(Context::named_or_current(call, 0)?.settings(|settings| settings.flags))
    }

    fn cuCtxSetFlags(call, flags: u32) {
        Context::named_or_current(call, 0)?.set_flags(flags)
    }
}
