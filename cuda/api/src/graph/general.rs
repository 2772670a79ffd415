//! The calls that take the parameters of any kind of node, in one union.

use super::conditional::ConditionalParameters;
use super::content::Content;
use super::executable::change;
use super::memory::{self, AllocateParameters};
use super::nodes::{add, subject};
use super::parameters::{
    DriverKernelParameters, FillParameters, HostParameters, KernelParameters, Parameters,
    ValueParameters,
};
use super::store::{Dependency, EdgeData, Node, store};
use crate::call::{Call, Out, require};
use crate::context::Context;
use crate::event;
use crate::handles::Handle;
use crate::list::List;
use crate::status::{Result, Status};
use crate::texture::region::{DriverMemcpy3D, Memcpy3D};

const MOVE: u32 = 1; // cudaGraphChildGraphOwnershipMove
/// A copy's description follows its flags and its context.
const COPY_WORD: usize = 2;
/// The runtime API names a kernel's execution context after the parameters that it has always had.
const KERNEL_CONTEXT_WORD: usize = size_of::<KernelParameters>() / size_of::<u64>();

/// `cudaGraphNodeParams` and `CUgraphNodeParams`.
#[repr(C)]
struct NodeParameters {
    kind: u32,          // type
    reserved: [u32; 3], // reserved0
    /// A union, whose members start with the structures that the other calls take.
    words: [u64; 29], // kernel
    reserved_too: u64,  // reserved2
}

impl NodeParameters {
    fn member<T: Parameters>(&mut self, word: usize) -> &mut T {
        let words = &mut self.words[word..];
        assert!(size_of::<T>() <= size_of_val(words));
        // SAFETY: it fits, is aligned as a word is, and any bits are valid. The program vouches for pointers.
        unsafe { &mut *words.as_mut_ptr().cast() }
    }

    fn read<T: Parameters>(&mut self, call: Call, word: usize) -> Result<Content> {
        self.member::<T>(word).content(call)
    }

    fn write<T: Parameters>(&mut self, node: &mut Node, word: usize) -> Option<()> {
        T::of(node).map(|parameters| *self.member(word) = parameters)
    }

    fn require_clear(&self) -> Result {
        require(self.reserved == [0; 3] && self.reserved_too == 0)
    }

    fn content(&mut self, call: Call) -> Result<Content> {
        self.require_clear()?;
        let subject = self.words[0] as usize;
        match (self.kind, call.is_driver) {
            (Content::KERNEL, false) => {
                let context =
                    Context::named_or_current(call, self.words[KERNEL_CONTEXT_WORD] as Handle)?;
                context.within(|| self.read::<KernelParameters>(call, 0))
            }
            (Content::KERNEL, true) => self.read::<DriverKernelParameters>(call, 0),
            (Content::COPY, false) => self.read::<Memcpy3D>(call, COPY_WORD),
            (Content::COPY, true) => self.read::<DriverMemcpy3D>(call, COPY_WORD),
            (Content::FILL, _) => self.read::<FillParameters>(call, 0),
            (Content::HOST, _) => self.read::<HostParameters>(call, 0),
            (Content::VALUES, _) => self.read::<ValueParameters>(call, 0),
            (Content::ALLOCATE, _) => self.read::<AllocateParameters>(call, 0),
            (Content::CONDITIONAL, _) => self.read::<ConditionalParameters>(call, 0),
            (Content::CHILD, _) => {
                Ok(Content::Child { graph: subject, is_moved: self.words[1] as u32 == MOVE })
            }
            (Content::EMPTY, _) => Ok(Content::Empty),
            (Content::WAIT, _) => event::existing(call, subject).map(Content::Wait),
            (Content::RECORD, _) => event::existing(call, subject).map(Content::Record),
            (Content::FREE, _) => memory::free_node(call, subject as u64),
            (8 | 9 | 14..=18, _) => {
                Err(call.not_implemented(&format!("a node of type {}", self.kind)))
            }
            _ => Err(Status::INVALID_VALUE),
        }
    }

    /// The forms of CUDA 13.4 also hold a kernel's function to the context that is named with it.
    fn with_checked_context(parameters: Option<&mut Self>) -> Result<&mut Self> {
        let parameters = parameters.ok_or(Status::INVALID_VALUE)?;
        if parameters.kind == Content::KERNEL {
            parameters.member::<DriverKernelParameters>(0).check_context()?;
        }
        Ok(parameters)
    }

    fn describe(&mut self, call: Call, node: &mut Node) -> Option<()> {
        *self =
            Self { kind: node.content.kind(), reserved: [0; 3], words: [0; 29], reserved_too: 0 };
        match (self.kind, call.is_driver) {
            (Content::KERNEL, _) => self.write::<KernelParameters>(node, 0),
            (Content::COPY, false) => self.write::<Memcpy3D>(node, COPY_WORD),
            (Content::COPY, true) => self.write::<DriverMemcpy3D>(node, COPY_WORD),
            (Content::FILL, _) => self.write::<FillParameters>(node, 0),
            (Content::HOST, _) => self.write::<HostParameters>(node, 0),
            (Content::VALUES, _) => self.write::<ValueParameters>(node, 0),
            (Content::ALLOCATE, _) => self.write::<AllocateParameters>(node, 0),
            (Content::CONDITIONAL, _) => self.write::<ConditionalParameters>(node, 0),
            (Content::EMPTY, _) => Some(()),
            (kind, _) => subject(node, kind).map(|subject| self.words[0] = subject as u64),
        }
    }
}

fn add_any(
    call: Call,
    result: Out<Handle>,
    graph: Handle,
    dependencies: Vec<Dependency>,
    parameters: Option<&mut NodeParameters>,
) -> Result {
    let parameters = parameters.ok_or(Status::INVALID_VALUE)?;
    let content = match parameters.kind {
        Content::ALLOCATE => {
            parameters.require_clear()?;
            parameters.member::<AllocateParameters>(0).allocate(&dependencies)?
        }
        _ => parameters.content(call)?,
    };
    if parameters.kind != Content::CONDITIONAL {
        return add(call, result, graph, dependencies, content);
    }
    result.set_with(|| {
        let mut store = store()?;
        let node = store.add(graph, dependencies, content, call.ready()?)?;
        // The program learns of the bodies that the node made.
        parameters.write::<ConditionalParameters>(store.node_mut(node)?, 0);
        Ok(node)
    })
}

export! {
    fn cudaGraphAddNode | cudaGraphAddNode_v2 | cuGraphAddNode_v2(
        call, node: Out<Handle>, graph: Handle, after: List<Handle>, data: List<EdgeData>, count: usize,
        parameters: Option<&mut NodeParameters>
    ) {
        add_any(call, node, graph, Dependency::read(after, data, count)?, parameters)
    }

    fn cuGraphAddNode_v3(
        call, node: Out<Handle>, graph: Handle, after: List<Handle>, data: List<EdgeData>, count: usize,
        parameters: Option<&mut NodeParameters>
    ) {
        let parameters = NodeParameters::with_checked_context(parameters)?;
        add_any(call, node, graph, Dependency::read(after, data, count)?, Some(parameters))
    }

    fn cudaGraphAddNode_cuda12 | cuGraphAddNode(
        call, node: Out<Handle>, graph: Handle, after: List<Handle>, count: usize,
        parameters: Option<&mut NodeParameters>
    ) {
        add_any(call, node, graph, Dependency::read(after, List::NULL, count)?, parameters)
    }

    fn cudaGraphNodeSetParams | cuGraphNodeSetParams(call, node: Handle, parameters: Option<&mut NodeParameters>) {
        let content = parameters.ok_or(Status::INVALID_VALUE)?.content(call)?;
        store()?.replace(node, content)
    }

    fn cuGraphNodeSetParams_v2(call, node: Handle, parameters: Option<&mut NodeParameters>) {
        let content = NodeParameters::with_checked_context(parameters)?.content(call)?;
        store()?.replace(node, content)
    }

    fn cudaGraphExecNodeSetParams | cuGraphExecNodeSetParams(
        call, executable: Handle, node: Handle, parameters: Option<&mut NodeParameters>
    ) {
        change(call, executable, node, parameters.ok_or(Status::INVALID_VALUE)?.content(call)?)
    }

    fn cudaGraphNodeGetParams | cuGraphNodeGetParams(call, node: Handle, parameters: Option<&mut NodeParameters>) {
        let parameters = parameters.ok_or(Status::INVALID_VALUE)?;
        parameters.describe(call, store()?.node_mut(node)?).ok_or(Status::INVALID_VALUE)
    }
}
