//! Hooks, which receive events from the passes that compile a kernel.
//!
//! ```
//! use std::sync::{Arc, Mutex};
//!
//! use ptxrun::hooks::{Event, EventKind};
//! use ptxrun::{Device, Options, Shape};
//!
//! let device = Device::new(Options::default())?;
//! let passes = Arc::new(Mutex::new(Vec::new()));
//! let recorded = Arc::clone(&passes);
//! let id = device.register_hook(move |event: &Event<'_>| {
//!     if let EventKind::Started = event.kind {
//!         recorded.lock().unwrap().push(event.pass.to_owned());
//!     }
//! });
//! let module = device.load("idle.ptx", ".version 8.0 .target sm_80 .entry idle() { ret; }")?;
//! module.kernel("idle")?.launch(Shape::new([1], [32]), &[])?;
//! assert!(!passes.lock().unwrap().is_empty());
//! assert!(device.unregister_hook(id));
//! # Ok::<(), ptxrun::Error>(())
//! ```
//!
//! These types are stable. The names of passes, the texts of remarks and the form of dumps are not.

pub use ptxrun_analysis::hooks::{Action, Event, EventKind, Hook, HookId, Snapshot};
