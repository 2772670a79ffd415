//! User objects: things of the program's that live as long as a graph, or a launch of one, needs them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::store::store;
use crate::action::HostFunction;
use crate::call::{Call, Out, as_callback, require};
use crate::handles::{self, Handle, Handles};
use crate::status::{Result, Status};

const NO_DESTRUCTOR_SYNC: u32 = 1; // cudaUserObjectNoDestructorSync CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
const MOVE: u32 = 1; // cudaGraphUserObjectMove CU_GRAPH_USER_OBJECT_MOVE

struct UserObject {
    handle: Handle,
    destroy: HostFunction,
    data: usize,
}

impl Drop for UserObject {
    /// The last reference may go under any of our locks, so the destructor gets a thread.
    fn drop(&mut self) {
        let _it_was_known = KNOWN.remove(self.handle);
        let Self { destroy, data, .. } = *self;
        let _leaked_without_one =
            ptxrun_runtime::threads::spawn("destroy", move || as_callback(|| destroy(data)));
    }
}

/// The objects that one owner holds, each with the number of its references.
#[derive(Clone, Default)]
pub struct References(BTreeMap<Handle, (Arc<UserObject>, u64)>);

static KNOWN: Handles<Weak<UserObject>> = Handles::new();
static OF_PROGRAM: Mutex<References> = Mutex::new(References(BTreeMap::new()));

impl References {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn retain(&mut self, object: Arc<UserObject>, count: u32) -> Result {
        require((1..=i32::MAX as u32).contains(&count))?;
        self.0.entry(object.handle).or_insert((object, 0)).1 += u64::from(count);
        Ok(())
    }

    fn release(&mut self, object: Handle, count: u32) -> Result {
        let held = &mut self.0.get_mut(&object).ok_or(Status::INVALID_VALUE)?.1;
        *held =
            held.checked_sub(count.into()).filter(|_| count > 0).ok_or(Status::INVALID_VALUE)?;
        if *held == 0 {
            self.0.remove(&object);
        }
        Ok(())
    }
}

fn find(call: Call, object: Handle) -> Result<Arc<UserObject>> {
    call.ready()?;
    KNOWN.get(object).ok().and_then(|object| object.upgrade()).ok_or(Status::INVALID_VALUE)
}

export! {
    fn cudaUserObjectCreate | cuUserObjectCreate(
        call, result: Out<Handle>, data: usize, destroy: Option<HostFunction>, count: u32, flags: u32
    ) {
        call.ready()?;
        require(flags == NO_DESTRUCTOR_SYNC && (1..=i32::MAX as u32).contains(&count))?;
        let destroy = destroy.ok_or(Status::INVALID_VALUE)?;
        result.set_with(|| {
            let handle = handles::fresh();
            let object = Arc::new(UserObject { handle, destroy, data });
            KNOWN.insert(handle, Arc::downgrade(&object));
            OF_PROGRAM.lock().retain(object, count).map(|()| handle)
        })
    }

    fn cudaUserObjectRetain | cuUserObjectRetain(call, object: Handle, count: u32) {
        let object = find(call, object)?;
        OF_PROGRAM.lock().retain(object, count)
    }

    fn cudaUserObjectRelease | cuUserObjectRelease(call, object: Handle, count: u32) {
        call.ready()?;
        OF_PROGRAM.lock().release(object, count)
    }

    fn cudaGraphRetainUserObject | cuGraphRetainUserObject(call, graph: Handle, object: Handle, count: u32, flags: u32) {
        let found = find(call, object)?;
        let mut store = store()?;
        let references = &mut store.graph_mut(graph)?.user_objects;
        require(flags <= MOVE)?;
        if flags == MOVE {
            OF_PROGRAM.lock().release(object, count)?;
        }
        references.retain(found, count)
    }

    fn cudaGraphReleaseUserObject | cuGraphReleaseUserObject(_, graph: Handle, object: Handle, count: u32) {
        store()?.graph_mut(graph)?.user_objects.release(object, count)
    }
}
