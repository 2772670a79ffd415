//! Puts a new device in the state that another had, at the same addresses. A replay of a capture
//! starts so.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ptxrun_machine::decode::DeviceVariable;
use ptxrun_machine::memory::Heap;
use ptxrun_machine::texture::Object;

use crate::module::{Placement, Variables};
use crate::{Architecture, Device, Error, Kernel, MemoryKind, ParsedModule, Result, Source};

impl Device {
    /// Makes these ranges all that kernels can address of global and constant memory. Nothing may
    /// have been allocated yet.
    pub fn restore_extents(&self, global: &Range<u64>, constant: &Range<u64>) -> Result<()> {
        let raw = &self.memory.raw;
        for (wanted, found) in [(global, raw.accessible()), (constant, raw.constant_bank())] {
            if wanted.start != found.start {
                return Err(Error::InvalidValue(format!(
                    "the addresses at {:#x} are in use",
                    wanted.start
                )));
            }
        }
        raw.reserve(global.end.saturating_sub(global.start), 1)?;
        raw.allocate_constant(constant.end.saturating_sub(constant.start), 1)?;
        Ok(())
    }

    /// Names a part of the restored extents as an allocation.
    pub fn restore_allocation(&self, start: u64, bytes: u64, kind: MemoryKind) {
        self.memory.add_allocation(start, bytes, kind);
    }

    pub fn restore_heap(&self, start: u64, bytes: u64, pieces: &BTreeMap<u64, u64>) -> Result<()> {
        let heap = Heap::over(Arc::clone(&self.memory.raw), start, bytes);
        heap.restore(pieces)
            .ok_or_else(|| Error::InvalidValue("the heap's pieces do not fit in it".into()))?;
        self.limits.set_heap(heap);
        Ok(())
    }

    pub fn restore_texture(&self, handle: u64, object: Object) {
        self.memory.raw.textures.bind(handle, object);
    }

    /// Loads a kernel of a module whose variables are in memory already. `address_of` gives each
    /// one's host address. The kernel has run on a device of these options before, so its target is
    /// not checked.
    pub fn restore_kernel(
        &self,
        name: &str,
        source: Source,
        parsed: ptx_parser::Module,
        function_base: u64,
        address_of: impl Fn(&DeviceVariable) -> Result<u64>,
    ) -> Result<Arc<Kernel>> {
        let variables = Variables::existing(self, &source, &parsed, function_base, address_of)?;
        let architecture = self.options.device.or_else(|| Architecture::BASELINE);
        let placement = Placement::new(self, architecture, Arc::new(variables));
        ParsedModule::whole(source, parsed, Placement { is_restored: true, ..placement })
            .kernel(name)
    }

    /// Gives the next launch this `%gridid`, and the device this many multiprocessors.
    pub fn restore_identity(&mut self, grid_id: u64, multiprocessors: u32) {
        self.next_grid.store(grid_id, Relaxed);
        self.properties.multiprocessors = multiprocessors;
    }
}
