//! Turns one `--arg` into the value of a parameter.

use ptxrun_runtime::{Device, MemoryKind, ValueKind};

use super::array::{Array, ParseError, Type};

/// Why an `--arg` is invalid.
#[derive(Debug, thiserror::Error)]
pub enum ArgumentError {
    #[error("expected TYPE:VALUE, buf:TYPE:COUNT[:FILL] or FILE.npy")]
    Syntax,
    #[error(transparent)]
    Parse(#[from] ParseError),
    #[error("'{0}' is not a number of elements")]
    InvalidCount(String),
    #[error("{0}, nor zeros, iota or random")]
    InvalidFill(ParseError),
    #[error("there are more values than elements")]
    TooManyValues,
    #[error("there is memory for only {available} bytes")]
    TooLarge { available: u64 },
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error(transparent)]
    Device(#[from] ptxrun_runtime::Error),
}

/// The value of one kernel parameter.
pub struct Argument {
    pub kind: ValueKind,
    /// The bytes that the parameter holds. For a buffer they are its address.
    pub bytes: Vec<u8>,
    /// The buffer that the parameter points to, if there is one.
    pub buffer: Option<Buffer>,
}

/// An array in device memory, with what is needed to print or save it.
pub struct Buffer {
    address: u64,
    ty: Type,
    shape: Vec<u64>,
}

impl Argument {
    /// Parses an `--arg`, and uploads its buffer if it has one. `index` is the parameter's
    /// position, which seeds random contents.
    pub fn new(device: &Device, index: usize, text: &str) -> Result<Self, ArgumentError> {
        if text.to_lowercase().ends_with(".npy") {
            return Self::upload(device, Array::load(text.as_ref())?);
        }
        match text.split(':').collect::<Vec<_>>()[..] {
            ["buf", ty, count] => Self::upload(device, zeros(device, ty, count)?),
            ["buf", ty, count, contents] => {
                Self::upload(device, filled(zeros(device, ty, count)?, contents, index)?)
            }
            [ty, values] if ty != "buf" => {
                let ty: Type = ty.parse()?;
                let kind = match (values.contains(','), ty.is_float()) {
                    (true, _) => ValueKind::Bytes,
                    (false, true) => ValueKind::Float,
                    (false, false) => ValueKind::Integer,
                };
                Ok(Self { kind, bytes: ty.parse_values(values)?, buffer: None })
            }
            _ => Err(ArgumentError::Syntax),
        }
    }

    /// Copies an array to the device, and returns a pointer to it.
    fn upload(device: &Device, Array { ty, shape, bytes }: Array) -> Result<Self, ArgumentError> {
        let memory = device.memory();
        let address = memory.allocate(bytes.len() as u64, MemoryKind::Device)?;
        memory.write(address, &bytes)?;
        let buffer = Some(Buffer { address, ty, shape });
        Ok(Self { kind: ValueKind::Pointer, bytes: address.to_le_bytes().into(), buffer })
    }
}

impl Buffer {
    /// Copies the array back to the host.
    pub fn download(&self, device: &Device) -> ptxrun_runtime::Result<Array> {
        let mut array = Array {
            shape: self.shape.clone(),
            ..Array::zeros(self.ty, self.shape.iter().product())
        };
        device.memory().read(self.address, &mut array.bytes)?;
        Ok(array)
    }
}

/// Makes the array for `buf:TYPE:COUNT`, filled with zeros.
fn zeros(device: &Device, ty: &str, count: &str) -> Result<Array, ArgumentError> {
    let ty: Type = ty.parse()?;
    let count: u64 = count.parse().map_err(|_| ArgumentError::InvalidCount(count.into()))?;
    // The array is on the host and on the device at once.
    let available = device.memory().free_bytes() / 2;
    if count > available / ty.bytes() as u64 {
        return Err(ArgumentError::TooLarge { available });
    }
    Ok(Array::zeros(ty, count))
}

/// Applies the `FILL` of `buf:TYPE:COUNT:FILL`. `index` seeds random contents.
fn filled(mut array: Array, contents: &str, index: usize) -> Result<Array, ArgumentError> {
    match contents {
        "zeros" => {}
        "iota" => array.fill_with_indices(),
        "random" => array.fill_randomly(index as u64),
        values => {
            let pattern = array.ty.parse_values(values).map_err(ArgumentError::InvalidFill)?;
            if pattern.len() > array.bytes.len() {
                return Err(ArgumentError::TooManyValues);
            }
            for part in array.bytes.chunks_mut(pattern.len()) {
                part.copy_from_slice(&pattern[..part.len()]);
            }
        }
    }
    Ok(array)
}
