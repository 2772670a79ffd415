//! The kinds of advice about managed memory.

pub const ATTACH_SINGLE: u32 = 4; // cudaMemAttachSingle CU_MEM_ATTACH_SINGLE
pub const SET_READ_MOSTLY: i32 = 1; // cudaMemAdviseSetReadMostly
pub const UNSET_READ_MOSTLY: i32 = 2; // cudaMemAdviseUnsetReadMostly
pub const SET_PREFERRED: i32 = 3; // cudaMemAdviseSetPreferredLocation
pub const UNSET_PREFERRED: i32 = 4; // cudaMemAdviseUnsetPreferredLocation
pub const SET_ACCESSED_BY: i32 = 5; // cudaMemAdviseSetAccessedBy
pub const UNSET_ACCESSED_BY: i32 = 6; // cudaMemAdviseUnsetAccessedBy
pub const ACCESSED_BY: i32 = 3; // cudaMemRangeAttributeAccessedBy
