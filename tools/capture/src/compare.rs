//! Says where a replay's memory differs from what the captured launch left.

use ptxrun_runtime::{Result, plain_name};

use crate::Replay;
use crate::format::{Kind, RESULTS_REVISION, Region};

/// A report shows at most this many differing words of each region.
const MAX_SHOWN: usize = 5;

/// Formats up to four little-endian bytes as a hexadecimal number.
fn word(bytes: &[u8]) -> String {
    let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u32::from(byte));
    format!("{bits:#0width$x}", width = 2 + 2 * bytes.len())
}

impl Replay {
    /// Compares the memory after a run with no fault. Returns whether it is as captured, and a
    /// report.
    pub fn compare(&self) -> Result<(bool, String)> {
        let header = &self.capture.header;
        let mut report = String::new();
        let name = plain_name(&header.kernel);
        if let Some(fault) = &header.fault {
            return Ok((
                false,
                format!(
                    "kernel {name}: the replay differs: it ended well, and the captured launch did not: {fault}\n{}",
                    self.note_on_release()
                ),
            ));
        }
        for (region, contents) in header.regions.iter().zip(&self.capture.contents) {
            let captured = contents.after.as_ref().unwrap_or(&contents.before);
            let mut found = vec![0; contents.before.len()];
            self.device.memory().read(region.address, &mut found)?;
            if found == *captured {
                continue;
            }
            let pairs = found.chunks(4).zip(captured.chunks(4)).enumerate();
            let differences = pairs.filter(|(_, (found, captured))| found != captured);
            let count = differences.clone().count();
            let all = found.len().div_ceil(4);
            report += &format!("  {}: {count} of {all} words\n", self.describe(region));
            for (index, (found, captured)) in differences.take(MAX_SHOWN) {
                report += &format!(
                    "    at byte {}: {}, captured {}\n",
                    4 * index,
                    word(found),
                    word(captured)
                );
            }
        }
        if report.is_empty() {
            let bytes: u64 = header.regions.iter().map(|region| region.bytes).sum();
            return Ok((
                true,
                format!(
                    "kernel {name}: the replay matches the capture, in {bytes} bytes of memory\n"
                ),
            ));
        }
        report += self.note_on_release();
        if header.engine != self.device.options().engine.to_string() {
            report += &format!(
                "The capture was made with --engine {}. Engines may differ where PTX leaves a result open.\n",
                header.engine
            );
        }
        if !header.left_out.is_empty() {
            report += &format!(
                "The capture leaves out {} allocations that no pointer led to.\n",
                header.left_out.len()
            );
        }
        Ok((false, format!("kernel {name}: the replay differs from the capture\n{report}")))
    }

    fn note_on_release(&self) -> &'static str {
        if self.capture.header.results_revision < RESULTS_REVISION {
            "The capture comes from an earlier release. Some results have since been corrected to a GPU's.\n"
        } else {
            ""
        }
    }

    /// Names a region by the variable that it is, or by the parameter that points into it.
    fn describe(&self, region: &Region) -> String {
        let header = &self.capture.header;
        let range = region.address..region.address + region.bytes;
        let variable = header.variables.iter().find(|(_, address)| **address == region.address);
        let parameter = self.kernel.parameters().iter().position(|it| {
            let bytes = &header.parameters[it.offset as usize..][..it.size as usize];
            bytes.array_windows().any(|&it| range.contains(&u64::from_le_bytes(it)))
        });
        let what = match (variable, parameter) {
            (Some((name, _)), _) => format!("the variable {}", plain_name(name)),
            (_, Some(index)) => format!("the buffer of parameter {index}"),
            _ if region.kind == Kind::Heap => "the heap".into(),
            _ => "the allocation".into(),
        };
        format!("{what} at {:#x}", region.address)
    }
}
