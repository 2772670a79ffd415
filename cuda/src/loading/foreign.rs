//! Copies of NVIDIA's runtime that we could not replace. They start by asking the driver for private tables.

use ptxrun_runtime::loading::Obstacle;

use super::object::{self, Object};
use super::owner_of;
use crate::process;
use crate::status::Status;

/// `None` if no runtime is found in the caller.
fn obstacle(caller: &str, address: usize) -> Option<Obstacle> {
    if Obstacle::is_closed_library(caller) {
        return Some(Obstacle::ClosedLibrary);
    }
    match Object::holding(address)?.file().ok()?.static_runtimes(object::program()) {
        Ok(runtimes) if runtimes.is_empty() => None,
        Ok(_) => Some(Obstacle::NotPreloaded),
        Err(obstacle) => Some(obstacle),
    }
}

export! {
    fn cuGetExportTable | cudaGetExportTable(_, _table: usize, id: usize) {
        let caller = owner_of(id);
        // The compilers ask too, but can do without.
        if !Obstacle::is_compiler(&caller) {
            let obstacle = obstacle(&caller, id).unwrap_or(Obstacle::PrivateTables);
            process::report_once(format!("{caller} {obstacle}"));
        }
        Err(Status::NOT_SUPPORTED)
    }
}
