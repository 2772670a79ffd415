//! The parameters of allocation nodes, and the calls that measure the memory of graphs.

use super::parameters::Parameters;
use crate::state::graph::content::Content;
use crate::state::graph::memory::allocate_node;
use crate::state::graph::store::{Dependency, Node};
use crate::state::{PROCESS, devices};
use crate::types::call::Call;
use crate::types::graph::{AllocateParameters, RESERVED, RESERVED_HIGH, USED, USED_HIGH};
use crate::types::pointers::{List, Out};
use crate::types::status::{Failure, Result, require};

impl AllocateParameters {
    /// Makes the content of an allocation node, and writes its address back for the program.
    pub fn allocate(&mut self, after: &[Dependency]) -> Result<Content> {
        let node = allocate_node(
            self.properties,
            self.access.read(self.access_count)?,
            self.bytes,
            after,
        )?;
        self.address = node.memory.address();
        Ok(Content::Allocate(node))
    }
}

impl Parameters for AllocateParameters {
    fn content(&self, _: Call) -> Result<Content> {
        allocate_node(self.properties, self.access.read(self.access_count)?, self.bytes, &[])
            .map(Content::Allocate)
    }

    fn of(node: &mut Node) -> Option<Self> {
        let Content::Allocate(node) = &node.content else { return None };
        let access = List::lent(&node.access);
        let access_count = node.access.len();
        Some(Self {
            properties: node.properties,
            access,
            access_count,
            bytes: node.memory.bytes,
            address: node.memory.address(),
        })
    }
}

export! {
    /// Reports the memory of graphs. Nothing is reserved beyond what is used.
    fn cudaDeviceGetGraphMemAttribute | cuDeviceGetGraphMemAttribute(
        _, ordinal: i32, attribute: i32, value: Out<u64>,
    ) {
        let usage = PROCESS.graphs.memory.usage(devices::select(ordinal)?);
        match attribute {
            USED | RESERVED => value.set(usage.current),
            USED_HIGH | RESERVED_HIGH => value.set(usage.high),
            _ => Err(Failure::INVALID_VALUE),
        }
    }

    fn cudaDeviceSetGraphMemAttribute | cuDeviceSetGraphMemAttribute(
        _, ordinal: i32, attribute: i32, value: Option<&u64>
    ) {
        let device = devices::select(ordinal)?;
        require(matches!(attribute, USED_HIGH | RESERVED_HIGH) && value == Some(&0))?;
        PROCESS.graphs.memory.reset_high_water_mark(device);
        Ok(())
    }

    fn cudaDeviceGraphMemTrim | cuDeviceGraphMemTrim(_, ordinal: i32) {
        devices::select(ordinal).map(|device| device.memory().trim())
    }
}
