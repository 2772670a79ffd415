//! The parsed code behind a kernel, which is all that engines and tools see of a module.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ptx_parser::FunctionId;
use ptx_parser::outline::Excerpt;
use ptxrun_analysis::hooks::Hooks;
use ptxrun_machine::decode::{
    self, Addresses, CallGraph, DecodeError, DeviceVariable, Layout, Room,
};
use ptxrun_machine::program::Program;

use super::Variables;
use super::open::OpenKernel;
use crate::compiling::Compiling;
use crate::launch::Attributes;
use crate::loading::RegisterCounts;
use crate::{
    Architecture, Device, Engine, Error, Kernel, Options, Properties, Result, Source, plain_name,
};

/// A whole module, or the excerpt of a large one that a kernel reaches.
pub struct ParsedModule {
    pub(crate) source: Source,
    pub(crate) parsed: ptx_parser::Module,
    pub(crate) call_graph: CallGraph,
    pub(crate) addresses: Addresses,
    pub(crate) placement: Placement,
    layout: Layout,
    /// The kernel, if this is its excerpt and lacks functions that it may call through pointers.
    pub(crate) open: Option<Arc<OpenKernel>>,
}

/// The device and the settings with which a module was loaded.
#[derive(Clone)]
pub(crate) struct Placement {
    pub options: Options,
    pub compiling: Compiling,
    pub properties: Properties,
    pub architecture: Architecture,
    /// The device's hooks, which may change until a kernel is compiled.
    pub hooks: Arc<Mutex<Hooks>>,
    /// All the module's variables, which stay in memory while any of its kernels lives.
    pub variables: Arc<Variables>,
    /// The ordinal of the device.
    pub device: usize,
    pub registers: RegisterCounts,
    /// What the host has set for each kernel, by name. It holds for launches from the device too.
    pub attributes: Arc<Mutex<HashMap<String, Arc<Mutex<Attributes>>>>>,
    /// Whether the module comes from a capture. Its launch was accepted once, perhaps by a release
    /// that refused less.
    pub is_restored: bool,
}

impl Placement {
    pub fn new(device: &Device, architecture: Architecture, variables: Arc<Variables>) -> Self {
        Self {
            options: device.options.clone(),
            compiling: device.compiling.clone(),
            properties: device.properties,
            architecture,
            hooks: Arc::clone(&device.hooks),
            variables,
            device: device.ordinal(),
            registers: RegisterCounts::default(),
            attributes: Arc::default(),
            is_restored: false,
        }
    }
}

impl ParsedModule {
    pub(crate) fn whole(
        source: Source,
        parsed: ptx_parser::Module,
        placement: Placement,
    ) -> Arc<Self> {
        let Variables { layout, addresses, .. } = &*placement.variables;
        let call_graph = CallGraph::new(&parsed);
        Arc::new(Self {
            source,
            parsed,
            call_graph,
            addresses: addresses.clone(),
            layout: layout.clone(),
            placement,
            open: None,
        })
    }

    /// Gives an excerpt the addresses of the module from which it was cut, and which is called
    /// `name`.
    pub(super) fn of_excerpt(name: &str, excerpt: Excerpt, placement: Placement) -> Result<Self> {
        let Excerpt { text, omissions, module: parsed, original_variables } = excerpt;
        let source = Source { name: name.into(), text, omissions };
        let layout = Layout::new(&parsed).map_err(|error| source.reject(error))?;
        let address = |variable: &DeviceVariable| {
            let address = original_variables
                .get(&variable.id)
                .and_then(|&id| placement.variables.address(id));
            address
                .ok_or_else(|| Error::Internal(format!("{} has no place in {name}", variable.name)))
        };
        let addresses = Addresses {
            variables: layout.variables().iter().map(address).collect::<Result<_>>()?,
            function_base: placement.variables.addresses.function_base,
        };
        let call_graph = CallGraph::new(&parsed);
        Ok(Self { source, parsed, call_graph, addresses, placement, layout, open: None })
    }

    pub(crate) fn decode(&self, kernel: FunctionId, room: Room) -> Result<Program> {
        let Self { parsed, call_graph, addresses, source, .. } = self;
        let program = decode::program_with_room(parsed, call_graph, kernel, addresses, room);
        program.map_err(|DecodeError { message, span }| {
            let name = plain_name(&parsed[kernel].name);
            source.reject(DecodeError {
                message: format!("kernel {name} cannot run: {message}"),
                span,
            })
        })
    }

    pub(crate) fn kernel(self: Arc<Self>, name: &str) -> Result<Arc<Kernel>> {
        let missing =
            || Error::NotFound(format!("{} has no kernel named {name}", self.source.name));
        let id = self.parsed.kernel(name).ok_or_else(missing)?;
        Kernel::new(self, id).map(Arc::new)
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn parsed(&self) -> &ptx_parser::Module {
        &self.parsed
    }

    pub fn engine(&self) -> Engine {
        self.placement.options.engine
    }

    pub fn architecture(&self) -> Architecture {
        self.placement.architecture
    }

    /// Returns the address of the module's first function, as a function pointer holds it.
    pub fn function_base(&self) -> u64 {
        self.addresses.function_base
    }

    /// Returns each global and constant variable, with its address in its own space.
    pub fn variables(&self) -> impl Iterator<Item = (&DeviceVariable, u64)> {
        self.layout.variables().iter().zip(self.addresses.variables.iter().copied())
    }
}
