//! Which of the devices a program sees, by `CUDA_VISIBLE_DEVICES`.

use crate::types::status::{Result, Status};

pub fn uuid(unit: usize) -> [u8; 16] {
    let mut uuid = *b"ptxrun device 0\0";
    uuid[14] += unit as u8;
    uuid
}

/// Formats a device's UUID as `nvidia-smi` would.
fn uuid_text(unit: usize) -> String {
    let dash = |index| if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" };
    let digits = uuid(unit)
        .into_iter()
        .enumerate()
        .map(|(index, byte)| format!("{}{byte:02x}", dash(index)));
    format!("GPU-{}", digits.collect::<String>())
}

/// The unit behind each ordinal. The list ends before the first entry that names none.
pub fn units(count: usize) -> Result<Vec<usize>, Status> {
    let Some(list) = std::env::var_os("CUDA_VISIBLE_DEVICES") else {
        return Ok((0..count).collect());
    };
    let unit_named = |entry: &str| {
        let is_named = |&unit: &usize| {
            entry.parse() == Ok(unit)
                || (entry.starts_with("GPU-") && uuid_text(unit).starts_with(entry))
        };
        let mut named = (0..count).filter(is_named);
        named.next().filter(|_| named.next().is_none())
    };
    let units: Vec<usize> =
        list.to_string_lossy().split(',').map(str::trim).map_while(unit_named).collect();
    if (1..units.len()).any(|index| units[..index].contains(&units[index])) {
        return Err(Status::INVALID_DEVICE);
    }
    if units.is_empty() { Err(Status::NO_DEVICE) } else { Ok(units) }
}
