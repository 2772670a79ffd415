//! The calls that make a format of texels, or ask for its limits.

use crate::state::devices;
use crate::types::format::{ChannelFormat, Describes, DriverFormat};
use crate::types::pointers::{Out, given};
use crate::types::status::Result;

#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: u32, y: u32, z: u32, w: u32, kind: u32) -> ChannelFormat {
    ChannelFormat { bits: [x, y, z, w], kind }
}

fn max_linear_width(width: Out<u64>, format: impl Describes, ordinal: i32) -> Result {
    devices::select(ordinal)?;
    format.format()?;
    width.set(ptxrun_runtime::texture::limits::MAX_LINEAR_TEXELS.into())
}

export! {
    fn cudaDeviceGetTexture1DLinearMaxWidth(
        _, width: Out<u64>, format: Option<&ChannelFormat>, ordinal: i32,
    ) {
        max_linear_width(width, given(format)?, ordinal)
    }

    fn cuDeviceGetTexture1DLinearMaxWidth(
        _, width: Out<u64>, code: u32, channels: u32, ordinal: i32,
    ) {
        max_linear_width(width, DriverFormat { code, channels }, ordinal)
    }
}
