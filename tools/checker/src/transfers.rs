//! Checks the host's copies and fills: their races, and output that was never written.

use std::ops::Range;

use ptxrun_runtime::tool::StreamClock;
use ptxrun_runtime::{Access, MemoryKind, StridedRange};

use crate::finding::Check;
use crate::footprint::lines_of;
use crate::host::HostStack;
use crate::process::Process;
use crate::race::Operand;

/// This many gaps tell whether they repeat.
const MAX_GAPS: usize = 1 << 16;
/// The most gaps that one element of an array is taken to have.
const MAX_GAPS_PER_ELEMENT: usize = 32;

/// Consecutive bytes that were never written.
struct Gap {
    /// Their place among the bytes that are copied.
    offsets: Range<u64>,
    address: u64,
}

impl Process {
    /// Checks a copy or a fill, before its target counts as written.
    pub fn check_transfer(
        &mut self,
        routine: &'static str,
        access: Access,
        stream_clock: &StreamClock,
        stack: HostStack,
    ) {
        let operand = |range, writes| Operand {
            routine,
            argument: "",
            range,
            writes,
            stream_clock: stream_clock.clone(),
            stack: stack.clone(),
        };
        let target = access.written().and_then(|range| self.regions.holding(range.start.address));
        let is_for_host = target.is_none_or(|(it, _)| {
            matches!(it.kind, Some(MemoryKind::Pinned | MemoryKind::Registered))
        });
        if let Some(source) = access.read().filter(|_| is_for_host)
            && let Some(gap) = self.unwritten_output(source)
        {
            let problem = format!(
                "takes {} bytes to the host that were never written",
                gap.offsets.end - gap.offsets.start
            );
            self.report_operand(
                Check::Uninitialised,
                &operand(source, false),
                gap.address,
                &problem,
            );
        }
        if self.settings.checks.contains(&Check::Race) {
            for (range, writes) in [(access.read(), false), (access.written(), true)] {
                range.into_iter().for_each(|range| self.check_races(operand(range, writes)));
            }
        }
        self.flush();
    }

    /// Returns the longest gap in a range, unless the gaps look like padding.
    fn unwritten_output(&mut self, range: StridedRange) -> Option<Gap> {
        let (region, _) = self.regions.holding(range.start.address)?;
        let mut gaps = Vec::<Gap>::new();
        let mut total = 0;
        for (line, bytes) in range.rows().flat_map(|row| lines_of(row.start, row.end - row.start)) {
            let mut undefined = region.contents.undefined(region.line(line)) & bytes;
            while undefined != 0 {
                let first = undefined.trailing_zeros();
                let length = u64::from((undefined >> first).trailing_ones());
                let start = total + u64::from(first - bytes.trailing_zeros());
                match gaps.last_mut() {
                    Some(last) if last.offsets.end == start => last.offsets.end += length,
                    _ => gaps.push(Gap {
                        offsets: start..start + length,
                        address: line + u64::from(first),
                    }),
                }
                undefined &= undefined.wrapping_add(1 << first);
            }
            total += u64::from(bytes.count_ones());
            if gaps.len() > MAX_GAPS {
                break;
            }
        }
        let longest = gaps.iter().map(Gap::length).max()?;
        // One structure has short gaps, and an array of them, or of padded rows, has the same ones
        // again and again.
        let is_structure = total <= 64 && longest < 8 && longest < total
            || total <= 1024 && longest < 4.min(total);
        let is_array =
            (1..gaps.len().min(MAX_GAPS_PER_ELEMENT + 1)).any(|count| repeat(&gaps, count, total));
        // A list or a tree that kernels have grown from its start is often copied with its spare room.
        let is_list = self.shapes.last().is_some_and(|it| it.code.reserves)
            && gaps[0].offsets.start > 0
            && gaps[gaps.len() - 1].offsets.end == total;
        gaps.into_iter()
            .find(|gap| gap.length() == longest && !is_structure && !is_array && !is_list)
    }
}

impl Gap {
    fn length(&self) -> u64 {
        self.offsets.end - self.offsets.start
    }
}

/// Whether the first `count` gaps repeat from the start of `total` bytes to their end.
fn repeat(gaps: &[Gap], count: usize, total: u64) -> bool {
    let period = gaps[count].offsets.start - gaps[0].offsets.start;
    let next = |gap: &Gap| gap.offsets.start + period..total.min(gap.offsets.end + period);
    gaps[0].offsets.start < period
        && gaps.iter().zip(&gaps[count..]).all(|(earlier, later)| next(earlier) == later.offsets)
        && next(&gaps[gaps.len() - count]).is_empty()
}
