//! Reports NVIDIA's code that could not be replaced. Such code shows itself by asking the driver
//! for private tables.

use ptxrun_runtime::loading::Obstacle;

use crate::state::loader::{self, Object, owner_of};
use crate::state::{PROCESS, errors, patches};
use crate::types::status::Failure;

/// Returns why the caller cannot run. The compilers ask for the tables too, but can do without.
/// `address` lies in the file that is named `caller`.
fn obstacle(caller: &str, address: usize) -> Option<Obstacle> {
    if Obstacle::is_compiler(caller) {
        return None;
    }
    if Obstacle::is_closed_library(caller) {
        return Some(Obstacle::ClosedLibrary);
    }
    let Some((Ok(file), object)) = Object::holding(address).map(|object| (object.file(), object))
    else {
        return Some(Obstacle::PrivateTables);
    };
    match file.static_runtimes(loader::program()) {
        Err(obstacle) => Some(obstacle),
        Ok(runtimes) if !runtimes.is_empty() && !patches::is_replaced(&object) => {
            Some(Obstacle::NotPreloaded)
        }
        Ok(_) => (!file.has_static_compiler()).then_some(Obstacle::PrivateTables),
    }
}

export! {
    fn cuGetExportTable | cudaGetExportTable(_, _table: usize, id: usize) {
        // Finding the obstacle reads the caller's file, and a compiler asks again for each program.
        let caller = owner_of(id);
        let is_new = PROCESS.examined_files.lock().insert(caller.clone());
        if is_new && let Some(obstacle) = obstacle(&caller, id) {
            errors::report_once(format!("{caller} {obstacle}"));
        }
        Err(Failure::NOT_SUPPORTED)
    }
}
