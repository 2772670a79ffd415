//! Turns one `--arg` into the value of a parameter.

use ptxrun_runtime::{Device, MemoryKind, ValueKind};

use super::array::{Array, Type};

pub struct Argument {
    pub kind: ValueKind,
    /// What the parameter holds.
    pub bytes: Vec<u8>,
    pub buffer: Option<Buffer>,
}

pub struct Buffer {
    address: u64,
    ty: Type,
    shape: Vec<u64>,
}

impl Argument {
    /// `index` is the parameter's, and seeds random contents.
    pub fn new(device: &Device, index: usize, text: &str) -> Result<Self, String> {
        if text.to_lowercase().ends_with(".npy") {
            return Self::upload(
                device,
                Array::load(text.as_ref()).map_err(|error| error.to_string())?,
            );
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
            _ => Err("expected TYPE:VALUE, buf:TYPE:COUNT[:FILL] or FILE.npy".into()),
        }
    }

    fn upload(device: &Device, Array { ty, shape, bytes }: Array) -> Result<Self, String> {
        let memory = device.memory();
        let address = memory
            .allocate(bytes.len() as u64, MemoryKind::Device)
            .map_err(|error| error.to_string())?;
        memory.write(address, &bytes).map_err(|error| error.to_string())?;
        let buffer = Some(Buffer { address, ty, shape });
        Ok(Self { kind: ValueKind::Pointer, bytes: address.to_le_bytes().into(), buffer })
    }
}

impl Buffer {
    pub fn download(&self, device: &Device) -> ptxrun_runtime::Result<Array> {
        let mut array = Array {
            shape: self.shape.clone(),
            ..Array::zeros(self.ty, self.shape.iter().product())
        };
        device.memory().read(self.address, &mut array.bytes)?;
        Ok(array)
    }
}

fn zeros(device: &Device, ty: &str, count: &str) -> Result<Array, String> {
    let ty: Type = ty.parse()?;
    let count: u64 = count.parse().map_err(|_| format!("'{count}' is not a number of elements"))?;
    // The array is on the host and on the device at once.
    let room = device.memory().free_bytes() / 2;
    if count > room / ty.bytes() as u64 {
        return Err(format!("there is memory for only {room} bytes"));
    }
    Ok(Array::zeros(ty, count))
}

fn filled(mut array: Array, contents: &str, index: usize) -> Result<Array, String> {
    match contents {
        "zeros" => {}
        "iota" => array.fill_with_indices(),
        "random" => array.fill_randomly(index as u64),
        values => {
            let pattern = array
                .ty
                .parse_values(values)
                .map_err(|cause| format!("{cause}, nor zeros, iota or random"))?;
            if pattern.len() > array.bytes.len() {
                return Err("there are more values than elements".into());
            }
            array
                .bytes
                .chunks_mut(pattern.len())
                .for_each(|part| part.copy_from_slice(&pattern[..part.len()]));
        }
    }
    Ok(array)
}
