//! The parameters of allocation nodes, and the calls that measure the memory of graphs.

use super::parameters::Parameters;
use crate::state::devices;
use crate::state::graph::content::Content;
use crate::state::graph::memory::{BOOKS, allocate_node};
use crate::state::graph::store::{Dependency, Node};
use crate::types::call::Call;
use crate::types::graph::{AllocateParameters, RESERVED, RESERVED_HIGH, USED, USED_HIGH};
use crate::types::pointers::{List, Out};
use crate::types::status::{Failure, Result, require};

impl AllocateParameters {
    /// Also tells the program the address.
    pub fn allocate(&mut self, after: &[Dependency]) -> Result<Content> {
        let memory = allocate_node(
            self.properties,
            self.access.read(self.access_count)?,
            self.bytes,
            after,
        )?;
        self.address = memory.address();
        Ok(Content::Allocate(memory))
    }
}

impl Parameters for AllocateParameters {
    fn content(&self, _: Call) -> Result<Content> {
        allocate_node(self.properties, self.access.read(self.access_count)?, self.bytes, &[])
            .map(Content::Allocate)
    }

    fn of(node: &mut Node) -> Option<Self> {
        let Content::Allocate(memory) = &node.content else { return None };
        let access = List::lent(&memory.access);
        let access_count = memory.access.len();
        Some(Self {
            properties: memory.properties,
            access,
            access_count,
            bytes: memory.bytes,
            address: memory.address(),
        })
    }
}

export! {
    /// Nothing is reserved beyond what is used.
    fn cudaDeviceGetGraphMemAttribute | cuDeviceGetGraphMemAttribute(_, ordinal: i32, attribute: i32, value: Out<u64>) {
        let ordinal = devices::select(ordinal)?.ordinal();
        let usage = BOOKS.lock().usage[ordinal];
        match attribute {
            USED | RESERVED => value.set(usage.current),
            USED_HIGH | RESERVED_HIGH => value.set(usage.high),
            _ => Err(Failure::INVALID_VALUE),
        }
    }

    fn cudaDeviceSetGraphMemAttribute | cuDeviceSetGraphMemAttribute(
        _, ordinal: i32, attribute: i32, value: Option<&u64>
    ) {
        let ordinal = devices::select(ordinal)?.ordinal();
        require(matches!(attribute, USED_HIGH | RESERVED_HIGH) && value == Some(&0))?;
        let usage = &mut BOOKS.lock().usage[ordinal];
        usage.high = usage.current;
        Ok(())
    }

    fn cudaDeviceGraphMemTrim | cuDeviceGraphMemTrim(_, ordinal: i32) {
        devices::select(ordinal).map(|device| device.memory().trim())
    }
}
