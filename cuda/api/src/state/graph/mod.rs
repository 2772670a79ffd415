//! The process's graphs as the program builds them, by handle. The runtime's engine runs them.

pub mod capture;
pub mod content;
pub mod executable;
pub mod instantiate;
pub mod memory;
pub mod store;
pub mod update;
pub mod user_object;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ptxrun_runtime::graph::Ledger;

use self::executable::Executable;
use self::store::Store;
use self::user_object::{References, UserObject};
use super::handles::Handles;

/// The part of the process's state that concerns graphs. None of it belongs to a context.
pub struct Graphs {
    store: Mutex<Store>,
    pub executables: Handles<Arc<Mutex<Executable>>>,
    pub memory: Ledger,
    pub user_objects: Handles<Weak<UserObject>>,
    /// The references to user objects that the program itself holds.
    pub program_references: Mutex<References>,
}

impl Graphs {
    pub const fn new() -> Self {
        Self {
            store: Mutex::new(Store::new()),
            executables: Handles::new(),
            memory: Ledger::new(),
            user_objects: Handles::new(),
            program_references: Mutex::new(References::new()),
        }
    }
}
