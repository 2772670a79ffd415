//! The exported functions of both APIs, by topic.

#[macro_use]
pub mod export;

pub mod atomics;
pub mod bridge;
pub mod context;
pub mod copy;
pub mod cupti;
pub mod device;
pub mod entry_points;
pub mod error;
pub mod event;
pub mod execution_context;
pub mod foreign;
pub mod function;
pub mod graph;
pub mod kernel;
pub mod launch;
pub mod library;
pub mod limits;
pub mod link;
pub mod log;
pub mod memory;
pub mod module;
pub mod operators;
pub mod properties;
pub mod registration;
pub mod stream;
pub mod tensor_map;
pub mod texture;
pub mod trace;
pub mod values;
