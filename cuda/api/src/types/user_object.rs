//! The flags of user objects.

pub const NO_DESTRUCTOR_SYNC: u32 = 1; // cudaUserObjectNoDestructorSync CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
pub const MOVE: u32 = 1; // cudaGraphUserObjectMove CU_GRAPH_USER_OBJECT_MOVE
