//! The constants of modules, libraries and the linker.

pub const EAGER_LOADING: i32 = 1; // CU_MODULE_EAGER_LOADING
pub const LAZY_LOADING: i32 = 2; // CU_MODULE_LAZY_LOADING

pub const UNIFIED_TABLE: u32 = 0;

pub const BINARY_IS_PRESERVED: u32 = 1;

pub const INPUT_PTX: u32 = 1;

pub const INPUT_NVVM: u32 = 5;
