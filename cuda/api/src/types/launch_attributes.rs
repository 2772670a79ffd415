//! The attributes of a launch, and the structures that carry them.

use ptxrun_runtime::{Configuration, Dim3};

use super::Handle;
use super::call::Call;
use super::launch::{Hints, Request, Size};
use super::status::{Result, require};

pub const COOPERATIVE: u32 = 2; // cudaLaunchAttributeCooperative
pub const CLUSTER: u32 = 4; // cudaLaunchAttributeClusterDimension
const DEPENDENT: u32 = 6; // cudaLaunchAttributeProgrammaticStreamSerialization
const LARGE_CLUSTERS: u32 = 17;
const LARGE_SHARED: u32 = 18;
/// The attributes that name an event. Each event may be recorded as late as the kernel's end.
const EVENTS: [u32; 2] = [7, 12];
/// The attributes that tune caches, priorities and placement.
const HINTS: [u32; 10] = [0, 1, 3, 5, 8, 9, 10, 11, 14, 16];

/// Whether a mode allows more than every device has. The default mode leaves that to the kernel.
pub fn allows_more(mode: u32, last_mode: u32) -> Result<Option<bool>> {
    require(mode <= last_mode).map(|()| (mode != 0).then_some(mode != 1))
}

pub fn apply_attribute(
    call: Call, configuration: &mut Configuration, id: u32, value: &[u32; 16],
) -> Result {
    match id {
        COOPERATIVE => configuration.cooperative = value[0] != 0,
        DEPENDENT => configuration.is_dependent = value[0] != 0,
        CLUSTER => {
            let shape = Dim3::new(value[0], value[1], value[2]);
            configuration.cluster = (shape != Dim3::new(0, 0, 0)).then_some(shape);
        }
        LARGE_CLUSTERS => configuration.large_clusters = allows_more(value[0], 2)?,
        LARGE_SHARED => configuration.large_shared = allows_more(value[0], 4)?,
        _ if HINTS.contains(&id) => {}
        _ => return Err(call.not_implemented(&format!("launch attribute {id}"))),
    }
    Ok(())
}

#[repr(C, align(8))]
pub struct Attribute {
    id: u32,
    padding: u32,
    /// A union, which programs fill only in part.
    value: [u32; 16],
}

/// `cudaLaunchConfig_t`, whose size of shared memory is a `u64`, or `CUlaunchConfig`. Only C code
/// can make one.
#[repr(C)]
pub struct Extended<Bytes> {
    grid: Size,
    block: Size,
    shared_bytes: Bytes,
    pub stream: Handle,
    attributes: *const Attribute,
    attribute_count: u32,
}

impl<Bytes: Copy + Into<u64>> Extended<Bytes> {
    /// Returns the launch's configuration, its other attributes as they were set, and the events to
    /// record.
    pub fn configuration(&self, call: Call) -> Result<(Configuration, Hints, Vec<Handle>)> {
        require(!self.attributes.is_null() || self.attribute_count == 0)?;
        let Self { grid, block, shared_bytes, stream, .. } = *self;
        let mut configuration =
            Request { grid, block, shared_bytes: shared_bytes.into(), stream }.configuration();
        let mut hints = Hints::new();
        let mut events = Vec::new();
        for index in 0..self.attribute_count as usize {
            // SAFETY: the caller passed this many attributes.
            let Attribute { id, value, .. } = unsafe { &*self.attributes.add(index) };
            if EVENTS.contains(id) {
                events.push((value[1] as Handle) << 32 | value[0] as Handle);
            } else {
                apply_attribute(call, &mut configuration, *id, value)?;
                hints.insert(*id, *value);
            }
        }
        Ok((configuration, hints, events))
    }
}
