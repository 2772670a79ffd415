//! User objects: things of the program's that live as long as a graph, or a launch of one, needs
//! them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::state::PROCESS;
use crate::state::call::as_callback;
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::status::{Failure, Result, require};
use crate::types::stream::HostFunction;

pub struct UserObject {
    pub handle: Handle,
    pub destroy: HostFunction,
    pub data: usize,
}

impl Drop for UserObject {
    /// The last reference may go under any of our locks, so the destructor gets a thread.
    fn drop(&mut self) {
        let _it_was_known = PROCESS.graphs.user_objects.remove(self.handle);
        let Self { destroy, data, .. } = *self;
        let _leaked_without_one =
            ptxrun_runtime::threads::spawn("destroy", move || as_callback(|| destroy(data)));
    }
}

/// The objects that one owner holds, each with the number of its references.
#[derive(Clone, Default)]
pub struct References(BTreeMap<Handle, (Arc<UserObject>, u64)>);

impl References {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn retain(&mut self, object: Arc<UserObject>, count: u32) -> Result {
        require((1..=i32::MAX as u32).contains(&count))?;
        self.0.entry(object.handle).or_insert((object, 0)).1 += u64::from(count);
        Ok(())
    }

    pub fn release(&mut self, object: Handle, count: u32) -> Result {
        let held = &mut self.0.get_mut(&object).ok_or(Failure::INVALID_VALUE)?.1;
        *held =
            held.checked_sub(count.into()).filter(|_| count > 0).ok_or(Failure::INVALID_VALUE)?;
        if *held == 0 {
            self.0.remove(&object);
        }
        Ok(())
    }
}

pub fn find(call: Call, object: Handle) -> Result<Arc<UserObject>> {
    call.ready()?;
    PROCESS
        .graphs
        .user_objects
        .get(object)
        .ok()
        .and_then(|object| object.upgrade())
        .ok_or(Failure::INVALID_VALUE)
}
