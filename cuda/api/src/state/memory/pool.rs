//! Memory pools, and which of them is the default and the current one of each location.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, MutexGuard};
use ptxrun_runtime::sharing::PoolIdentity;
use ptxrun_runtime::{Device, MemoryKind, Pool};

use crate::state::{PROCESS, devices, handles};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::ipc::is_shareable;
use crate::types::memory::{Access, Location};
use crate::types::pool::{MANAGED, PINNED, PoolProperties};
use crate::types::status::{Failure, Result, require};

impl PoolProperties {
    /// The location's ordinal and the type. Each such place has a default pool and a current one.
    pub fn place(self) -> Result<(i32, u32)> {
        match self.kind {
            MANAGED if self.location.kind == 0 => Ok((Location::NO_ORDINAL, MANAGED)),
            PINNED | MANAGED => Ok((self.location.ordinal()?, self.kind)),
            _ => Err(Failure::INVALID_VALUE),
        }
    }

    /// Returns the device and the kind of memory for a graph's node, which no other process can
    /// open.
    pub fn private_memory(self) -> Result<(&'static Device, MemoryKind)> {
        require(self.handle_types == 0).and_then(|()| self.memory())
    }

    /// Returns the device and the kind of memory that a pool with these properties hands out.
    pub fn memory(self) -> Result<(&'static Device, MemoryKind)> {
        let (ordinal, kind) = self.place()?;
        let kind = match (ordinal, kind) {
            (_, MANAGED) => MemoryKind::Managed,
            (Location::HOST_ORDINAL, _) => MemoryKind::Pinned,
            _ => MemoryKind::Device,
        };
        Ok((devices::select(ordinal.max(0))?, kind))
    }
}

pub struct Entry {
    pub pool: Arc<Pool>,
    pub device: &'static Device,
    pub properties: PoolProperties,
    /// This field and the next are kept only to be read back, since freed memory is always the
    /// device's to reuse.
    pub reuse_policies: [i32; 3],
    pub release_threshold: u64,
    pub access: BTreeMap<i32, u32>,
    /// Whether the program has destroyed the pool. It stays until its allocations have been freed.
    pub is_destroyed: bool,
    pub origin: Option<Origin>,
}

/// The pool that an imported one stands for.
#[derive(Clone, Copy)]
pub struct Origin {
    pub identity: PoolIdentity,
    pub is_visible: bool,
}

pub struct Pools {
    pub entries: BTreeMap<Handle, Entry>,
    pub defaults: BTreeMap<(i32, u32), Handle>,
    pub chosen: BTreeMap<(i32, u32), Handle>,
}

pub fn pools() -> Result<MutexGuard<'static, Pools>> {
    devices::device().map(|_| PROCESS.pools.lock())
}

pub fn entry(handle: Handle) -> Result<MappedMutexGuard<'static, Entry>> {
    let found = MutexGuard::try_map(pools()?, |all| {
        all.entries.get_mut(&handle).filter(|entry| !entry.is_destroyed)
    });
    found.map_err(|_| Failure::INVALID_VALUE)
}

/// Returns a pool that can allocate, which an imported one cannot.
pub fn own_entry(handle: Handle) -> Result<MappedMutexGuard<'static, Entry>> {
    entry(handle).and_then(|entry| require(entry.origin.is_none()).map(|()| entry))
}

/// How the allocations of this pool, if it is one, can be exported.
pub fn handle_types(handle: Handle) -> u32 {
    PROCESS.pools.lock().entries.get(&handle).map_or(0, |entry| entry.properties.handle_types)
}

impl Pools {
    pub const fn new() -> Self {
        Self { entries: BTreeMap::new(), defaults: BTreeMap::new(), chosen: BTreeMap::new() }
    }

    pub fn create(&mut self, call: Call, properties: PoolProperties) -> Result<Handle> {
        let (device, kind) = properties.memory()?;
        require(properties.handle_types == 0 || properties.kind == PINNED)?;
        let is_shareable = is_shareable(call, properties.handle_types, properties.location)?;
        let limit = if properties.max_bytes == 0 { u64::MAX } else { properties.max_bytes };
        let entry = Entry {
            pool: Pool::new(kind, limit, is_shareable),
            device,
            properties,
            reuse_policies: [1; 3],
            release_threshold: 0,
            access: [(properties.place()?.0, Access::READ_WRITE)].into(),
            is_destroyed: false,
            origin: None,
        };
        let handle = handles::fresh();
        self.entries.insert(handle, entry);
        Ok(handle)
    }

    pub fn default(&mut self, call: Call, properties: PoolProperties) -> Result<Handle> {
        let place = properties.place()?;
        if !self.defaults.contains_key(&place) {
            let handle = self.create(call, properties)?;
            self.defaults.insert(place, handle);
        }
        Ok(self.defaults[&place])
    }

    pub fn current(&mut self, call: Call, properties: PoolProperties) -> Result<Handle> {
        self.chosen
            .get(&properties.place()?)
            .copied()
            .map_or_else(|| self.default(call, properties), Ok)
    }

    pub fn drop_spent(&mut self) {
        self.entries.retain(|_, entry| {
            !entry.is_destroyed || entry.pool.usage(|usage| usage.used.current > 0)
        });
    }
}

pub fn after_reset(device: &Device) {
    PROCESS.pools.lock().entries.values().for_each(|entry| entry.pool.after_reset(device));
}

pub fn choose(properties: PoolProperties, handle: Handle) -> Result {
    let place = properties.place()?;
    require(own_entry(handle)?.properties.place()? == place)?;
    pools()?.chosen.insert(place, handle);
    Ok(())
}
