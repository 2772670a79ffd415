//! All that the process keeps between calls.

pub mod action;
pub mod architecture;
pub mod call;
pub mod context;
pub mod copy;
pub mod devices;
pub mod errors;
pub mod event;
pub mod function;
pub mod graph;
pub mod handles;
pub mod image;
pub mod last_error;
pub mod launch;
pub mod library;
pub mod link;
pub mod loader;
pub mod memory;
pub mod module;
pub mod patches;
pub mod registration;
pub mod reset;
pub mod sanitizers;
pub mod stream;
pub mod texture;
pub mod visible;
