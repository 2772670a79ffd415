//! Makes each module's and each kernel's listing once.

use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_runtime::Result;
use ptxrun_runtime::tool::Launched;
use rustc_hash::FxHashMap;

use crate::{Listing, ModuleListing};

/// Keyed by addresses, which stay unique because a listing keeps what it lists.
#[derive(Default)]
pub struct Listings {
    modules: Mutex<FxHashMap<usize, Arc<ModuleListing>>>,
    programs: Mutex<FxHashMap<usize, Arc<Listing>>>,
}

impl Listings {
    pub fn of(&self, launched: &Launched) -> Result<Arc<Listing>> {
        let module = launched.kernel.module();
        let program = launched.emulated()?.program();
        let mut programs = self.programs.lock();
        let number = programs.len();
        let listing = programs.entry(Arc::as_ptr(program).addr()).or_insert_with(|| {
            let mut modules = self.modules.lock();
            let entry = modules.entry(Arc::as_ptr(module).addr());
            let module = entry.or_insert_with(|| Arc::new(ModuleListing::new(Arc::clone(module))));
            Arc::new(Listing::new(number, Arc::clone(module), Arc::clone(program)))
        });
        Ok(Arc::clone(listing))
    }
}
