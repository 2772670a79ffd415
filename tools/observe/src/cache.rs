//! Caches what a tool computes from a kernel's code, so that later launches reuse it.

use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_machine::launch::Dim3;
use ptxrun_runtime::Result;
use ptxrun_runtime::tool::Launched;
use rustc_hash::FxHashMap;

use crate::{Listing, ModuleListing};
use ptxrun_runtime::ParsedModule;

/// The listing of each module and kernel that has been launched.
///
/// The keys are addresses. They stay unique because a listing keeps what it lists alive.
#[derive(Default)]
pub struct Listings {
    modules: Mutex<FxHashMap<usize, Arc<ModuleListing>>>,
    programs: Mutex<FxHashMap<usize, Arc<Listing>>>,
}

impl Listings {
    pub fn of_module(&self, module: &Arc<ParsedModule>) -> Arc<ModuleListing> {
        let make = || Arc::new(ModuleListing::new(Arc::clone(module)));
        Arc::clone(self.modules.lock().entry(Arc::as_ptr(module).addr()).or_insert_with(make))
    }

    /// Returns the listing of the launched kernel, which is made at its first launch.
    pub fn of(&self, launched: &Launched) -> Result<Arc<Listing>> {
        let module = launched.kernel.module();
        let program = launched.emulated()?.program();
        let mut programs = self.programs.lock();
        let number = programs.len();
        let listing = programs.entry(Arc::as_ptr(program).addr()).or_insert_with(|| {
            Arc::new(Listing::new(number, self.of_module(module), Arc::clone(program)))
        });
        Ok(Arc::clone(listing))
    }
}

/// What a tool has prepared for each pair of a kernel and a thread block shape.
pub struct PreparedKernels<T> {
    listings: Listings,
    /// The keys are a [`Listing::number`] and a thread block shape.
    prepared: Mutex<FxHashMap<(usize, Dim3), Arc<T>>>,
}

impl<T> Default for PreparedKernels<T> {
    fn default() -> Self {
        Self { listings: Listings::default(), prepared: Mutex::default() }
    }
}

impl<T> PreparedKernels<T> {
    /// Returns what was prepared for such a launch before, or else calls `prepare`.
    pub fn get_or_prepare(
        &self,
        launched: &Launched,
        prepare: impl FnOnce(Arc<Listing>) -> Result<T>,
    ) -> Result<Arc<T>> {
        let listing = self.listings.of(launched)?;
        let key = (listing.number, launched.launch.block);
        let mut prepared = self.prepared.lock();
        if let Some(known) = prepared.get(&key) {
            return Ok(Arc::clone(known));
        }
        Ok(Arc::clone(prepared.entry(key).or_insert(Arc::new(prepare(listing)?))))
    }
}
