//! The modes, states and flags of stream capture.

pub const GLOBAL: u32 = 0; // cudaStreamCaptureModeGlobal CU_STREAM_CAPTURE_MODE_GLOBAL
pub const RELAXED: u32 = 2; // cudaStreamCaptureModeRelaxed CU_STREAM_CAPTURE_MODE_RELAXED

pub const NOT_CAPTURING: u32 = 0; // cudaStreamCaptureStatusNone
pub const ACTIVE: u32 = 1; // cudaStreamCaptureStatusActive
pub const INVALIDATED: u32 = 2; // cudaStreamCaptureStatusInvalidated
pub const REPLACE: u32 = 1; // cudaStreamSetCaptureDependencies CU_STREAM_SET_CAPTURE_DEPENDENCIES
