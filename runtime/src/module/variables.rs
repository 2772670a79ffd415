//! A module's global and constant variables, in device memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ptxrun_machine::decode::{self, Addresses, DeviceVariable, Layout};
use ptxrun_machine::space::Space;

use crate::{Allocation, Device, Memory, MemoryKind, Result, Source};

pub(crate) struct Variables {
    pub layout: Layout,
    pub addresses: Addresses,
    /// The allocation of each variable of the layout. There are none if the variables were in
    /// memory already.
    allocations: Vec<Allocation>,
    /// The first bytes of each variable's initial value. The rest are zeros.
    initial: Vec<Vec<u8>>,
    memory: Arc<Memory>,
    /// The variables of the same code on another device, which own the managed ones.
    twin: Option<Arc<Self>>,
}

impl Variables {
    pub fn allocate(
        device: &Device,
        source: &Source,
        parsed: &ptx_parser::Module,
        twin: Option<Arc<Self>>,
    ) -> Result<Self> {
        let mut variables = Self::unplaced(device, source, parsed, twin)?;
        variables.addresses.function_base =
            device.next_function.fetch_add(variables.layout.function_bytes(), Relaxed);
        variables.place()?;
        for variable in variables.layout.variables() {
            let bytes = decode::initial_bytes(parsed, variable, &variables.addresses);
            variables.initial.push(bytes.map_err(|error| source.reject(error))?);
        }
        variables.reset().map(|()| variables)
    }

    /// Describes variables that are in memory already. `address_of` gives each one's host address.
    pub fn existing(
        device: &Device,
        source: &Source,
        parsed: &ptx_parser::Module,
        function_base: u64,
        address_of: impl Fn(&DeviceVariable) -> Result<u64>,
    ) -> Result<Self> {
        let mut variables = Self::unplaced(device, source, parsed, None)?;
        let own_address =
            |it: &DeviceVariable| Ok(address_of(it)?.wrapping_sub(variables.origin(it.space)));
        let addresses =
            variables.layout.variables().iter().map(own_address).collect::<Result<_>>()?;
        variables.addresses = Addresses { variables: addresses, function_base };
        Ok(variables)
    }

    fn unplaced(
        device: &Device,
        source: &Source,
        parsed: &ptx_parser::Module,
        twin: Option<Arc<Self>>,
    ) -> Result<Self> {
        Ok(Self {
            layout: Layout::new(parsed).map_err(|error| source.reject(error))?,
            addresses: Addresses::default(),
            allocations: Vec::new(),
            initial: Vec::new(),
            memory: Arc::clone(&device.memory),
            twin,
        })
    }

    /// Returns the host address at which a space starts.
    fn origin(&self, space: Space) -> u64 {
        if space == Space::Const { self.memory.raw.constant_bank().start } else { 0 }
    }

    fn place(&mut self) -> Result<()> {
        for (index, variable) in self.layout.variables().iter().enumerate() {
            let allocation = if variable.space == Space::Const {
                self.memory.allocate_constant(variable.size, variable.alignment)?
            } else if let Some(twin) = self.twin.as_ref().filter(|_| variable.managed) {
                twin.allocations[index]
            } else {
                let kind = if variable.managed {
                    MemoryKind::ManagedVariable
                } else {
                    MemoryKind::Variable
                };
                self.memory.allocate_variable(variable.size, variable.alignment, kind)?
            };
            self.addresses.variables.push(allocation.start - self.origin(variable.space));
            self.allocations.push(allocation);
        }
        Ok(())
    }

    /// Returns the allocations that are not the twin's, each with its index.
    fn own(&self) -> impl Iterator<Item = (usize, &Allocation)> {
        let is_shared =
            |index: usize| self.layout.variables()[index].managed && self.twin.is_some();
        self.allocations.iter().enumerate().filter(move |&(index, _)| !is_shared(index))
    }

    /// Gives every variable that is not the twin's its initial value.
    pub fn reset(&self) -> Result<()> {
        self.own().try_for_each(|(index, allocation)| {
            self.memory.fill(allocation.start, &[0], allocation.bytes)?;
            self.memory.write(allocation.start, &self.initial[index])
        })
    }

    pub fn find(&self, name: &str) -> Option<Allocation> {
        let index = self.layout.variables().iter().position(|variable| variable.name == name)?;
        self.allocations.get(index).copied()
    }

    /// Returns the address, in its own space, of the variable with this id in the whole module.
    pub fn address(&self, id: ptx_parser::VariableId) -> Option<u64> {
        let index =
            self.layout.variables().binary_search_by_key(&id, |variable| variable.id).ok()?;
        Some(self.addresses.variables[index])
    }

    /// Returns a range of global memory that holds all the variables.
    pub fn arena(&self) -> std::ops::Range<u64> {
        self.memory.raw.accessible()
    }

    pub fn constant_bytes(&self) -> u64 {
        let constants =
            self.layout.variables().iter().filter(|variable| variable.space == Space::Const);
        constants.map(|variable| variable.size).sum()
    }
}

impl Drop for Variables {
    fn drop(&mut self) {
        for (_, allocation) in self.own() {
            let _only_we_free_it = self.memory.free(allocation.start);
        }
    }
}
