//! The process's graphs, their executables and the captures that build them.

pub mod capture;
pub mod conditional;
pub mod content;
pub mod executable;
pub mod memory;
pub mod plan;
pub mod store;
pub mod update;
pub mod user_object;
