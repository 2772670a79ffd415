//! The last error, of which each thread has one for each copy of the runtime.
//!
//! Every file that is linked to the static runtime has a copy, and the files that use the shared
//! one have one together. All of them end up in our functions, so a static copy's entry points say
//! first whose call it is.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::PROCESS;
use crate::types::status::Status;

/// A copy of the runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Instance(pub u32);

type Errors = SmallVec<[(Instance, Status); 4]>;

// Neither has a destructor, so that the program's destructors can still use them.
thread_local! {
    static ANNOUNCED: Cell<Instance> = const { Cell::new(Instance::SHARED) };
    static ERRORS: ManuallyDrop<RefCell<Errors>> = ManuallyDrop::default();
}

impl Instance {
    const SHARED: Self = Self(0);

    pub fn fresh() -> Self {
        Self(PROCESS.next_runtime_instance.fetch_add(1, Relaxed))
    }

    /// Makes the thread's next call one of this instance.
    pub extern "C" fn announce(self) {
        ANNOUNCED.set(self);
    }

    /// The instance of the call that is starting. It must be asked once for each announcement.
    pub fn of_this_call() -> Self {
        ANNOUNCED.replace(Self::SHARED)
    }

    pub fn set_error(self, status: Status) {
        self.take_error();
        ERRORS.with(|errors| errors.borrow_mut().push((self, status)));
    }

    pub fn error(self) -> Status {
        ERRORS.with(|errors| {
            errors.borrow().iter().find(|it| it.0 == self).map_or(Status::SUCCESS, |it| it.1)
        })
    }

    pub fn take_error(self) -> Status {
        let status = self.error();
        ERRORS.with(|errors| errors.borrow_mut().retain(|it| it.0 != self));
        status
    }
}

/// Whether the runtime's function of this name asks for [`Instance::of_this_call`]. Those that
/// return no status do not, and an announcement for them would be left for the next call.
pub fn concerns(function: &str) -> bool {
    const OTHERS: [&str; 5] = [
        "__cudaRegister",
        "__cudaUnregister",
        "__cudaInitModule",
        "cudaCreateChannelDesc",
        "cudaGetError",
    ];
    !OTHERS.iter().any(|start| function.starts_with(start))
}

/// Announces the instance in `r10d`, and jumps to the function in `r11`. No function of the runtime
/// takes an argument in a vector register, so those need no saving.
#[unsafe(naked)]
pub extern "C" fn announce_and_jump() {
    std::arch::naked_asm!(
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push r11",
        "mov edi, r10d",
        "call {}",
        "pop r11; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
        "jmp r11",
        sym Instance::announce,
    )
}

/// Forgets the calling thread's errors in every instance.
pub fn clear() {
    ERRORS.with(|errors| drop(errors.take()));
}
