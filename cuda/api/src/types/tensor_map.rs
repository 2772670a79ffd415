//! The pointers that the calls for tensor maps take.

use ptxrun_runtime::launch::tensor_map::{ALIGNMENT, BYTES, TensorMap};

use super::status::{Failure, Result, require};
use ptxrun_runtime::Error;

/// For each `CUtensorMapDataType` that sm_90 has, its number in PTX.
pub const ELEMENTS: [u8; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12];

/// A `CUtensorMap *`. Only C code can make one.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Place(*mut [u8; BYTES]);

/// An array with an element for each dimension that needs one. Only C code can make one.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct List<T>(*const T);

impl Place {
    fn check(self) -> Result {
        require(!self.0.is_null())?;
        let is_aligned = (self.0 as u64).is_multiple_of(ALIGNMENT);
        is_aligned
            .then_some(())
            .ok_or_else(|| refusal(&format!("the CUtensorMap is not aligned to {ALIGNMENT} bytes")))
    }

    pub fn get(self) -> Result<TensorMap> {
        // SAFETY: the caller passed a pointer to a map.
        self.check().map(|()| TensorMap::from_bytes(unsafe { self.0.read() }))
    }

    pub fn set(self, map: TensorMap) -> Result {
        map.check().map_err(|bad| refusal(&bad))?;
        // SAFETY: the caller passed a pointer to a map.
        self.check().map(|()| unsafe { self.0.write(map.to_bytes()) })
    }
}

impl<T: Copy> List<T> {
    /// Reads and converts the elements. It fails for one that does not fit its new type.
    pub fn read<U: TryFrom<T> + Default + Copy, const N: usize>(
        self, count: usize,
    ) -> Result<[U; N]> {
        require(count <= N && (count == 0 || !self.0.is_null()))?;
        let mut values = [U::default(); N];
        for (index, value) in values[..count].iter_mut().enumerate() {
            // SAFETY: the caller passed this many elements.
            *value = narrow(unsafe { self.0.add(index).read_unaligned() })?;
        }
        Ok(values)
    }
}

pub fn narrow<T, U: TryFrom<T>>(value: T) -> Result<U> {
    value.try_into().map_err(|_| refusal(&"a stride, a corner or a mode is out of range"))
}

/// Makes the failure for a map that breaks a rule. Its code alone would not say which.
pub fn refusal(rule: &dyn std::fmt::Display) -> Failure {
    Error::InvalidTensorMap(rule.to_string()).into()
}
