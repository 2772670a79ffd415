//! How many registers each kernel takes on a GPU, which only the metadata of its cubin can tell.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use ptxrun_jit::cache::{Cache, Entry};

use super::cubin;
use super::image::{Contents, Image};
use crate::{Architecture, fatbin};

type Counts = HashMap<String, u32>;
type Reader = Box<dyn FnOnce() -> Counts + Send>;

/// The number of registers of each thread, by the kernel's name.
#[derive(Clone, Default)]
pub struct RegisterCounts(Option<Arc<LazyLock<Counts, Reader>>>);

impl RegisterCounts {
    /// Calls `read` when a count is first needed, since unpacking a large cubin takes time.
    pub fn deferred(read: impl FnOnce() -> Counts + Send + 'static) -> Self {
        Self(Some(Arc::new(LazyLock::new(Box::new(read)))))
    }

    pub(crate) fn of_kernel(&self, name: &str) -> Option<u32> {
        self.0.as_ref()?.get(name).copied()
    }
}

impl Image<'_> {
    /// Returns the counts in the cubins that a GPU of this architecture would run. A damaged cubin
    /// has none, which does not keep the PTX beside it from running.
    pub fn register_counts(&self, device: Architecture, cache: Option<&Arc<Cache>>) -> Counts {
        let counts = |image: &[u8]| cubin::register_counts(image).unwrap_or_default();
        match &self.contents {
            Contents::Ptx(_) => {
                let fitting = self.cubin.filter(|&image| cubin::fits(image, device));
                fitting.map(counts).unwrap_or_default()
            }
            Contents::Fatbins(containers) => {
                let of_container = |container: &&[u8]| {
                    let entry = Entry::new(cache, || fatbin::fitting_cubin_key(container, device));
                    entry.get_or_make(|| {
                        fatbin::fitting_cubin(container, device).map(|it| counts(&it))
                    })
                };
                containers.iter().filter_map(of_container).flatten().collect()
            }
        }
    }
}
