//! Hashes all of a program that an engine can see, so that its compiled code can be found again.
//!
//! The patterns name every field, so that a new one cannot be forgotten.

use std::hash::{Hash, Hasher};

use super::{Function, Program};

impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self {
            functions,
            parameter_bytes,
            static_shared_bytes,
            stack_bytes,
            stack_limit,
            assumes_lockstep,
            cancels_clusters,
            reads_multiprocessor,
            loads_pointers,
            block_memory_bytes,
            loader,
            shared_offsets: _,
            // Only a stand-in has this, and none is compiled.
            adds_as_compiled: _,
            polling: _,
        } = self;
        (functions, parameter_bytes, static_shared_bytes, stack_bytes, stack_limit).hash(state);
        (assumes_lockstep, cancels_clusters, reads_multiprocessor, loads_pointers).hash(state);
        (block_memory_bytes, loader.is_some()).hash(state);
    }
}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { name, address, registers, parameters, results, frame_bytes, body, names: _ } =
            self;
        (name, address, registers, parameters, results, frame_bytes, body).hash(state);
    }
}
