//! The calls that create user objects and count their references.

use std::sync::Arc;

use crate::state::graph::store::store;
use crate::state::graph::user_object::{UserObject, find};
use crate::state::{PROCESS, handles};
use crate::types::Handle;
use crate::types::pointers::Out;
use crate::types::status::{Failure, require};
use crate::types::stream::HostFunction;
use crate::types::user_object::{MOVE, NO_DESTRUCTOR_SYNC};

export! {
    fn cudaUserObjectCreate | cuUserObjectCreate(
        call, result: Out<Handle>, data: usize, destroy: Option<HostFunction>, count: u32,
        flags: u32,
    ) {
        call.ready()?;
        require(flags == NO_DESTRUCTOR_SYNC && (1..=i32::MAX as u32).contains(&count))?;
        let destroy = destroy.ok_or(Failure::INVALID_VALUE)?;
        result.set_with(|| {
            let handle = handles::fresh();
            let object = Arc::new(UserObject { handle, destroy, data });
            PROCESS.graphs.user_objects.insert(handle, Arc::downgrade(&object));
            PROCESS.graphs.program_references.lock().retain(object, count).map(|()| handle)
        })
    }

    fn cudaUserObjectRetain | cuUserObjectRetain(call, object: Handle, count: u32) {
        let object = find(call, object)?;
        PROCESS.graphs.program_references.lock().retain(object, count)
    }

    fn cudaUserObjectRelease | cuUserObjectRelease(call, object: Handle, count: u32) {
        call.ready()?;
        PROCESS.graphs.program_references.lock().release(object, count)
    }

    fn cudaGraphRetainUserObject | cuGraphRetainUserObject(
        call, graph: Handle, object: Handle, count: u32, flags: u32,
    ) {
        let found = find(call, object)?;
        let mut store = store()?;
        let references = &mut store.graph_mut(graph)?.user_objects;
        require(flags <= MOVE)?;
        if flags == MOVE {
            PROCESS.graphs.program_references.lock().release(object, count)?;
        }
        references.retain(found, count)
    }

    fn cudaGraphReleaseUserObject | cuGraphReleaseUserObject(
        _, graph: Handle, object: Handle, count: u32,
    ) {
        store()?.graph_mut(graph)?.user_objects.release(object, count)
    }
}
