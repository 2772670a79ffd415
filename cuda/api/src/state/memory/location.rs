//! Resolves a location to one of the process's devices, or to the host.

use ptxrun_runtime::Device;
use ptxrun_runtime::sharing::Note;

use crate::state::context::Context;
use crate::state::devices;
use crate::types::memory::{Access, Location};
use crate::types::status::{Failure, Result, require};

impl Location {
    /// Returns the ordinal of the location's device, or that which stands for the host.
    pub fn ordinal(self) -> Result<i32> {
        match self.kind {
            Self::DEVICE => devices::select(self.id).map(|_| self.id),
            Self::HOST | Self::CURRENT_HOST_NODE => Ok(Self::HOST_ORDINAL),
            Self::HOST_NODE if self.id >= 0 => Ok(Self::HOST_ORDINAL),
            _ => Err(Failure::INVALID_VALUE),
        }
    }

    /// Returns the device that accounts for memory at this location.
    pub fn device(self) -> Result<&'static Device> {
        devices::select(self.ordinal()?.max(0))
    }
}

impl Access {
    /// Gives the location's ordinal and its flags.
    pub fn check(self) -> Result<(i32, u32)> {
        require(matches!(self.flags, Self::NONE | Self::READ | Self::READ_WRITE))?;
        Ok((self.location.ordinal()?, self.flags))
    }
}

impl Location {
    /// Encodes the location for another process. That may number the devices differently, so a
    /// device is named by its unit.
    pub fn to_note(self) -> Result<Note> {
        let id = if self.kind == Self::DEVICE {
            devices::unit_of(self.device()?) as i32
        } else {
            self.id
        };
        Ok((self.kind as u64) << 32 | u64::from(id as u32))
    }

    /// Decodes another process's location. Returns `None` for a device that this process does not
    /// see.
    pub fn from_note(note: Note) -> Option<Self> {
        let location = Self { kind: (note >> 32) as i32, id: note as i32 };
        if location.kind != Self::DEVICE {
            return Some(location);
        }
        let ordinal = devices::devices()
            .ok()?
            .iter()
            .position(|it| devices::unit_of(it) == location.id as usize);
        ordinal.map(|ordinal| Self::of_ordinal(ordinal as i32))
    }

    /// The current device stands in for one that this process does not see.
    pub fn or_current(seen: Option<Self>) -> Self {
        seen.unwrap_or_else(|| Self::of_ordinal(Context::implied().ordinal as i32))
    }
}
