//! What a program sets up for a launch in earlier calls than the launch itself.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Weak};

use ptxrun_runtime::{Dim3, Kernel};

use super::{PROCESS, function};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::launch::Request;
use crate::types::status::Result;

pub struct Pending {
    pub request: Request,
    pub below: Option<Box<Pending>>,
}

// The pending launches form a stack, since a launch's arguments may launch kernels themselves. It
// is empty between launches, and has no destructor so that the program's destructors can still use
// it.
thread_local!(pub static PENDING: ManuallyDrop<Cell<Option<Box<Pending>>>>
    = const { ManuallyDrop::new(Cell::new(None)) });

#[derive(Clone, Default)]
pub struct Setup {
    pub block: Option<Dim3>,
    pub shared_bytes: u32,
    /// How much of `parameters` the program means to pass. It may say so before or after it sets
    /// them.
    pub parameter_bytes: usize,
    pub parameters: Vec<u8>,
}

/// The setup of each function, which is dropped some time after its kernel is.
pub type LegacySetups = BTreeMap<Handle, (Weak<Kernel>, Setup)>;

pub fn change(call: Call, function: Handle, change: impl FnOnce(&mut Setup)) -> Result {
    call.device()?;
    let kernel = function::kernel(function)?;
    let mut setups = PROCESS.legacy_setups.lock();
    if !setups.contains_key(&function) {
        setups.retain(|_, (kernel, _)| kernel.strong_count() > 0);
    }
    change(
        &mut setups
            .entry(function)
            .or_insert_with(|| (Arc::downgrade(&kernel), Setup::default()))
            .1,
    );
    Ok(())
}
