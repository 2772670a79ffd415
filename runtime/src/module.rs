//! A parsed module, with its variables in device memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use ptxrun_analysis::hooks::Hooks;
use ptxrun_machine::decode::{self, Addresses, DeviceVariable, Layout};
use ptxrun_machine::space::Space;

use crate::names::choose_kernel;
use crate::report::Source;
use crate::{Allocation, Device, Engine, Error, Kernel, Memory, MemoryKind, Options, Properties, Result};

pub struct Module {
    pub(crate) source: Source,
    pub(crate) parsed: ptx_parser::Module,
    pub(crate) addresses: Addresses,
    pub(crate) options: Options,
    pub(crate) properties: Properties,
    /// The device's.
    pub(crate) hooks: Arc<Mutex<Hooks>>,
    layout: Layout,
    /// One for each variable of the layout.
    allocations: Vec<Allocation>,
    memory: Arc<Memory>,
    /// The same code on another device, which owns the managed variables.
    twin: Option<Arc<Module>>,
}

impl Module {
    pub(crate) fn load(
        device: &Device,
        source: Source,
        parsed: ptx_parser::Module,
        twin: Option<Arc<Module>>,
    ) -> Result<Self> {
        let mut module = Self::unplaced(device, source, parsed, twin)?;
        module.place_variables()?;
        module.reset_variables()?;
        Ok(module)
    }

    /// A module whose variables are in memory already. `address_of` gives each one's host address.
    pub(crate) fn over(
        device: &Device,
        source: Source,
        parsed: ptx_parser::Module,
        function_base: u64,
        address_of: impl Fn(&DeviceVariable) -> Result<u64>,
    ) -> Result<Self> {
        let mut module = Self::unplaced(device, source, parsed, None)?;
        let origin = |space| if space == Space::Const { device.memory.raw.constant_bank().start } else { 0 };
        let variables =
            module.layout.variables().iter().map(|it| Ok(address_of(it)?.wrapping_sub(origin(it.space))));
        module.addresses = Addresses { variables: variables.collect::<Result<_>>()?, function_base };
        Ok(module)
    }

    fn unplaced(
        device: &Device,
        source: Source,
        parsed: ptx_parser::Module,
        twin: Option<Arc<Module>>,
    ) -> Result<Self> {
        let layout = Layout::new(&parsed).map_err(|error| source.reject(error))?;
        let function_base = device.next_function.fetch_add(layout.function_bytes(), Relaxed);
        let addresses = Addresses { variables: Vec::new(), function_base };
        Ok(Self {
            source,
            parsed,
            addresses,
            options: device.options,
            properties: device.properties,
            hooks: Arc::clone(&device.hooks),
            layout,
            allocations: Vec::new(),
            memory: Arc::clone(&device.memory),
            twin,
        })
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn parsed(&self) -> &ptx_parser::Module {
        &self.parsed
    }

    pub fn engine(&self) -> Engine {
        self.options.engine
    }

    pub fn function_base(&self) -> u64 {
        self.addresses.function_base
    }

    /// Each global and constant variable, with its address in its own space.
    pub fn variables(&self) -> impl Iterator<Item = (&DeviceVariable, u64)> {
        self.layout.variables().iter().zip(self.addresses.variables.iter().copied())
    }

    fn place_variables(&mut self) -> Result<()> {
        for variable in self.layout.variables() {
            let (allocation, origin) = if variable.space == Space::Const {
                let allocation = self.memory.allocate_constant(variable.size, variable.alignment)?;
                (allocation, self.memory.raw.constant_bank().start)
            } else if let Some(twin) = self.twin.as_ref().filter(|_| variable.managed) {
                (twin.variable(&variable.name)?, 0)
            } else {
                let kind = if variable.managed { MemoryKind::ManagedVariable } else { MemoryKind::Variable };
                (self.memory.allocate_variable(variable.size, variable.alignment, kind)?, 0)
            };
            self.addresses.variables.push(allocation.start - origin);
            self.allocations.push(allocation);
        }
        Ok(())
    }

    fn own_variables(&self) -> impl Iterator<Item = (&DeviceVariable, &Allocation)> {
        let all = self.layout.variables().iter().zip(&self.allocations);
        all.filter(|(variable, _)| !(variable.managed && self.twin.is_some()))
    }

    /// Gives every variable its initial value.
    pub fn reset_variables(&self) -> Result<()> {
        for (variable, allocation) in self.own_variables() {
            let initial = decode::initial_bytes(&self.parsed, variable, &self.addresses)
                .map_err(|error| self.source.reject(error))?;
            self.memory.fill(allocation.start, &[0], allocation.bytes)?;
            self.memory.write(allocation.start, &initial)?;
        }
        Ok(())
    }

    pub fn variable(&self, name: &str) -> Result<Allocation> {
        let index = self.layout.variables().iter().position(|variable| variable.name == name);
        let missing = || Error::NotFound(format!("{} has no variable named {name}", self.source.name));
        index.map(|index| self.allocations[index]).ok_or_else(missing)
    }

    pub(crate) fn constant_bytes(&self) -> u64 {
        let constants = self.layout.variables().iter().filter(|variable| variable.space == Space::Const);
        constants.map(|variable| variable.size).sum()
    }

    /// As the PTX has them.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.parsed.kernels().map(|(_, kernel)| kernel.name.as_str())
    }

    /// The kernel with exactly this name. Each call gives one with attributes and compiled code of its own.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Arc<Kernel>> {
        let missing = || Error::NotFound(format!("{} has no kernel named {name}", self.source.name));
        Kernel::new(Arc::clone(self), self.parsed.kernel(name).ok_or_else(missing)?).map(Arc::new)
    }

    /// The one kernel that has this name, mangled or plain, or the module's only kernel.
    pub fn find_kernel(self: &Arc<Self>, wanted: Option<&str>) -> Result<Arc<Kernel>> {
        self.kernel(choose_kernel(&self.source.name, self.kernel_names(), wanted)?)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        for (_, allocation) in self.own_variables() {
            let _only_we_free_it = self.memory.free(allocation.start);
        }
    }
}
