//! The virtual device: memory, modules, streams and workers.
//!
//! Start at [`Device`]. A launch passes through the crate in this order:
//!
//! - [`loading`] and [`fatbin`] find the PTX in a file, and `module` parses it and places its
//!   variables.
//! - [`launch`] checks a [`Configuration`] against a [`Kernel`], and makes an [`Operation`] of it.
//! - `queues` decides when an operation may run, and `scheduler` gives it threads.
//! - `grid` hands the thread blocks to an engine, unless a [`tool`] takes the launch over.
//!
//! Host code that touches device memory in stream order, such as a copy, is a [`HostKernel`].
//!
//! Internal to ptxrun: this API changes without notice.

mod architecture;
mod arguments;
mod audit;
mod backend;
mod cache_choice;
mod code_file;
mod compiling;
mod device;
mod dynamic_parallelism;
mod engine;
mod error;
pub mod fatbin;
pub mod graph;
mod grid;
mod host;
mod host_kernel;
mod interim;
mod kernel;
pub mod launch;
pub mod loading;
mod mapping;
mod memory;
mod module;
mod names;
mod operation;
mod options;
mod origins;
mod output;
mod pass_trace;
mod pool;
mod properties;
mod queues;
mod restore;
mod scheduler;
pub mod sharing;
mod source;
mod stream;
mod task;
pub mod texture;
pub mod threads;
mod timeout;
pub mod tool;
mod transfer;

pub use architecture::{Architecture, DeviceChoice};
pub use arguments::ValueKind;
pub use cache_choice::CacheChoice;
pub use code_file::{CodeFile, KernelIndex, PtxModule};
pub use device::Device;
pub use engine::COMPILER_PASSES;
pub use error::{Error, FaultKind, Result};
pub use host::DefaultFloatMode;
pub use host_kernel::{Access, Borrow, HostContext, HostKernel, StridedRange, Use};
pub use kernel::{Kernel, Usage};
pub use launch::Configuration;
pub use mapping::{AddressSpace, Mapping, Physical};
pub use memory::{Allocation, Label, Memory, MemoryKind, Sharing};
pub use module::{Module, ParsedModule, Provenance, Reread, Survey};
pub use names::{is_called, plain_name, variable_name};
pub use operation::Operation;
pub use options::{
    Backend, Choice, Compile, Engine, InvalidSwitch, MAX_DEVICES, Options, Schedule, Specialise,
    UnknownChoice, parse_switch,
};
pub use origins::Origins;
pub use output::show_on_standard_streams;
pub use pass_trace::{Trace, TraceOptions};
pub use pool::{Gauge, Pool, PoolUsage};
pub use properties::Properties;
pub use ptxrun_jit::cache;
pub use ptxrun_machine::console::Channel;
pub use ptxrun_machine::decode::Parameter;
pub use ptxrun_machine::launch::Dim3;
pub use ptxrun_machine::memory::Forking;
pub use source::Source;
pub use stream::{Event, Stream};
pub use timeout::{InvalidTimeout, Timeout};
pub use transfer::{Element, Extent, Fill, Pageable, Strided, Transfer};
