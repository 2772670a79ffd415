//! Finds the PTX in a fatbin, nvcc's container of device code for several targets.
//!
//! A container is a header and a sequence of *entries*. Each entry has a header of its own, and a
//! payload of PTX or a cubin for one target, which may be compressed with LZ4 or zstd.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::Read;
use std::ops::Range;

use ptxrun_jit::cache::Key;

use crate::architecture::Target;
use crate::loading::{LARGE_COMPILED_BYTES, MAX_PTX_BYTES, cubin};
use crate::{Architecture, Error, Result};

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
pub const HEADER_BYTES: usize = 16;

const ENTRY_HEADER_BYTES: usize = 64;
/// These two bytes follow the kind in the header of each entry.
const ENTRY_MARK: u64 = 0x0101;
const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
const KIND_GROUP: u64 = 0x100;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// This flag marks a target such as `sm_90a`.
const FLAG_EXACT_TARGET: u64 = 0x10_0000;
/// This flag marks a target such as `sm_100f`.
const FLAG_FAMILY_TARGET: u64 = 0x20_0000;

/// Returns the size of the whole container that starts with this header.
pub fn size(header: &[u8]) -> Result<usize> {
    if !header.starts_with(&MAGIC) {
        return Err(damaged("wrong magic number"));
    }
    let size = field(header, 6, 2)?.checked_add(field(header, 8, 8)?);
    size.filter(|&size| size <= isize::MAX as u64).map(|size| size as usize).ok_or_else(truncated)
}

/// Splits a section into its containers, between which zeros may pad it.
pub fn containers(mut section: &[u8]) -> Result<Vec<&[u8]>> {
    let mut containers = Vec::new();
    while let Some(start) = section.iter().position(|&byte| byte != 0) {
        let size = size(&section[start..])?.max(HEADER_BYTES);
        let (container, rest) = section[start..].split_at_checked(size).ok_or_else(truncated)?;
        containers.push(container);
        section = rest;
    }
    Ok(containers)
}

/// Finds the containers anywhere in a file that was stripped of its section headers.
pub(crate) fn search(file: &[u8]) -> Vec<&[u8]> {
    let whole = |start: usize| file[start..].get(..size(&file[start..]).ok()?);
    let found = memchr::memmem::find_iter(file, &MAGIC).filter_map(whole);
    found.filter(|container| entries(container).is_ok_and(|entries| !entries.is_empty())).collect()
}

/// Returns the PTX of the entry that the device would run or, if that has none, of the nearest
/// entry that has. A cubin may carry its own, which is several modules after a device link.
pub fn best_ptx(container: &[u8], device: Architecture) -> Result<Vec<String>> {
    let mut cubins_lack_ptx = false;
    for entry in ranked(container, device)? {
        match entry.kind {
            KIND_PTX => return Ok(vec![text_of(entry.contents()?.into_owned())]),
            // One command compiles all cubins of a fatbin, and to unpack each takes most of the
            // time.
            KIND_CUBIN if entry.names_source || !cubins_lack_ptx => {
                match cubin::ptx(&entry.contents()?) {
                    Err(Error::NoPtx) => cubins_lack_ptx = true,
                    modules => return modules,
                }
            }
            _ => {}
        }
    }
    Err(Error::NoPtx)
}

/// Returns a key for what [`best_ptx`] gives and for whether the device may run it, if that is a
/// large PTX entry. Nothing is decompressed.
pub(crate) fn best_ptx_key(container: &[u8], device: Architecture) -> Option<Key> {
    let best =
        ranked(container, device).ok()?.into_iter().next().filter(|it| it.kind == KIND_PTX)?;
    Some(best.key()?.and(("PTX", device.number, has_fitting_cubin(container, device))))
}

/// Returns a key for what [`fitting_cubin`] gives, if that is large.
pub(crate) fn fitting_cubin_key(container: &[u8], device: Architecture) -> Option<Key> {
    Some(fitting_cubin_entry(container, device)?.key()?.and("cubin"))
}

/// Returns the size of the PTX entry that [`best_ptx`] would decompress.
pub(crate) fn best_bytes(container: &[u8], device: Architecture) -> Result<usize> {
    let bytes = |Entry { payload, part, .. }: Entry| {
        part.map_or(payload.plain_bytes.max(payload.bytes.len()), |part| part.len())
    };
    Ok(ranked(container, device)?.into_iter().find(|entry| entry.kind == KIND_PTX).map_or(0, bytes))
}

/// Returns the machine code that a GPU of this architecture would run, unless there is none or it
/// is damaged.
pub(crate) fn fitting_cubin(container: &[u8], device: Architecture) -> Option<Cow<'_, [u8]>> {
    fitting_cubin_entry(container, device)?.contents().ok()
}

/// Whether a GPU of this architecture would have no need of the PTX. Nothing is decompressed.
pub(crate) fn has_fitting_cubin(container: &[u8], device: Architecture) -> bool {
    fitting_cubin_entry(container, device).is_some()
}

fn fitting_cubin_entry(container: &[u8], device: Architecture) -> Option<Entry<'_>> {
    let fits = |&Entry { kind, target, .. }: &Entry| {
        kind == KIND_CUBIN && device.runs(target) && device.runs_machine_code_of(target.number)
    };
    entries(container).ok()?.into_iter().filter(fits).max_by_key(|entry| entry.target)
}

/// How well an entry suits a device, the best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// A GPU could choose the entry. It would run the newest of these.
    Native(Reverse<Target>),
    /// The entry is PTX for the device's twin, and a GPU would run a cubin beside it.
    Twin,
    /// The entry is a cubin whose PTX, if it has any, the device can run.
    Recoverable(Reverse<Target>),
    /// The device cannot run the entry. It serves the commands that only read code, and tells which
    /// device is needed.
    Unfit { is_cubin: bool, target: Target },
}

/// Returns the entries, the best for this device first.
fn ranked(container: &[u8], device: Architecture) -> Result<Vec<Entry<'_>>> {
    let mut entries = entries(container)?;
    let has_cubin = has_fitting_cubin(container, device);
    entries.sort_by_key(|&Entry { kind, target, names_source, .. }| {
        let is_cubin = kind != KIND_PTX;
        let fit = if !device.runs(target) {
            let stands_in = !is_cubin && has_cubin && device.is_twin_of(target);
            if stands_in { Fit::Twin } else { Fit::Unfit { is_cubin, target } }
        } else if !is_cubin || names_source && device.is_in_family_of(target.number) {
            Fit::Native(Reverse(target))
        } else {
            Fit::Recoverable(Reverse(target))
        };
        (fit, is_cubin)
    });
    Ok(entries)
}

/// Returns the targets of the PTX entries and of the machine code for which those stand in or, if
/// there is no PTX, of the cubins. Nothing is decompressed.
pub(crate) fn targets(container: &[u8]) -> Result<Vec<Target>> {
    let kind = if has_ptx_entry(container)? { KIND_PTX } else { KIND_CUBIN };
    let entries = entries(container)?.into_iter().filter(|entry| entry.kind == kind);
    let mut targets: Vec<_> = entries.map(|entry| entry.target).collect();
    for &device in Architecture::ALL {
        let has_twin = kind == KIND_PTX && targets.iter().any(|&it| device.is_twin_of(it));
        if has_twin && has_fitting_cubin(container, device) {
            targets.push(Target::new(device.number, true, false));
        }
    }
    Ok(targets)
}

pub fn has_ptx_entry(container: &[u8]) -> Result<bool> {
    Ok(entries(container)?.iter().any(|entry| entry.kind == KIND_PTX))
}

pub fn has_code(container: &[u8]) -> Result<bool> {
    match entries(container)?.first() {
        Some(entry) if entry.kind == KIND_CUBIN => cubin::has_code(&entry.contents()?),
        entry => Ok(entry.is_some()),
    }
}

/// Returns the text up to the first NUL, if there is one.
fn text_of(mut bytes: Vec<u8>) -> String {
    bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

struct Entry<'a> {
    kind: u64,
    target: Target,
    /// Whether the entry names its source file. nvcc does so if it was given `-lineinfo` or `-G`,
    /// which leave PTX in a cubin.
    names_source: bool,
    payload: Payload<'a>,
    /// Where a member of a group lies in the group's contents.
    part: Option<Range<usize>>,
}

#[derive(Clone, Copy)]
struct Payload<'a> {
    bytes: &'a [u8],
    flags: u64,
    compressed_bytes: usize,
    plain_bytes: usize,
}

fn entries(container: &[u8]) -> Result<Vec<Entry<'_>>> {
    let end = size(container)?;
    let mut rest = container.get(field(container, 6, 2)? as usize..end).ok_or_else(truncated)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let (header, body) =
            rest.split_at_checked(field(rest, 4, 4)? as usize).ok_or_else(truncated)?;
        if header.len() < ENTRY_HEADER_BYTES {
            return Err(truncated());
        }
        let (bytes, next) =
            body.split_at_checked(field(header, 8, 8)? as usize).ok_or_else(truncated)?;
        let payload = Payload {
            bytes,
            flags: field(header, 40, 8)?,
            compressed_bytes: field(header, 16, 4)? as usize,
            plain_bytes: field(header, 56, 8)? as usize,
        };
        match field(header, 0, 2)? {
            KIND_GROUP => entries.extend(members(header, payload)?),
            _ => entries.push(Entry::new(header, payload, None)?),
        }
        rest = next;
    }
    Ok(entries)
}

/// Returns the entries that `--concat` compressed as one. Their headers follow the group's, and do
/// not say how long they are, so each is found by how it starts.
fn members<'a>(group: &[u8], payload: Payload<'a>) -> Result<Vec<Entry<'a>>> {
    let mut members = Vec::new();
    let mut at = ENTRY_HEADER_BYTES + 8;
    while let Some(header) = group.get(at..at + ENTRY_HEADER_BYTES) {
        if field(header, 2, 2)? == ENTRY_MARK {
            let start = field(header, 4, 4)? as usize;
            let bytes = field(header, 8, 8)? as usize;
            members.push(Entry::new(header, payload, Some(start..start.saturating_add(bytes)))?);
            at += ENTRY_HEADER_BYTES;
        } else {
            at += 8;
        }
    }
    let is_whole = members.len() as u64 == field(group, ENTRY_HEADER_BYTES, 4)?;
    if is_whole { Ok(members) } else { Err(damaged("a group has the wrong number of entries")) }
}

impl<'a> Entry<'a> {
    fn new(header: &[u8], payload: Payload<'a>, part: Option<Range<usize>>) -> Result<Self> {
        let flags = field(header, 40, 8)?;
        let number = field(header, 28, 4)? as u32;
        let target =
            Target::new(number, flags & FLAG_EXACT_TARGET != 0, flags & FLAG_FAMILY_TARGET != 0);
        Ok(Self {
            kind: field(header, 0, 2)?,
            target,
            names_source: field(header, 36, 4)? != 0,
            payload,
            part,
        })
    }

    fn key(&self) -> Option<Key> {
        let Payload { bytes, flags, compressed_bytes, plain_bytes } = self.payload;
        let is_large = plain_bytes.max(bytes.len()) >= LARGE_COMPILED_BYTES;
        is_large
            .then(|| Key::of_bytes(bytes).and((flags, compressed_bytes, plain_bytes, &self.part)))
    }

    fn contents(&self) -> Result<Cow<'a, [u8]>> {
        let whole = self.payload.contents()?;
        let Some(part) = self.part.clone() else { return Ok(whole) };
        Ok(whole.get(part).ok_or_else(truncated)?.to_vec().into())
    }
}

impl<'a> Payload<'a> {
    fn contents(self) -> Result<Cow<'a, [u8]>> {
        if self.flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return Ok(self.bytes.into());
        }
        let compressed = self.bytes.get(..self.compressed_bytes).ok_or_else(truncated)?;
        if self.plain_bytes > MAX_PTX_BYTES {
            let limit = MAX_PTX_BYTES >> 20;
            return Err(Error::InvalidValue(format!(
                "a fatbin's entry holds more than {limit} MiB, which is the limit"
            )));
        }
        let plain = if self.flags & FLAG_LZ4 != 0 {
            lz4_flex::block::decompress(compressed, self.plain_bytes).map_err(damaged)?
        } else {
            let decoder = ruzstd::decoding::StreamingDecoder::new(compressed).map_err(damaged)?;
            let mut plain = Vec::new();
            let _a_false_size_is_found_below = plain.try_reserve_exact(self.plain_bytes + 1);
            decoder.take(self.plain_bytes as u64 + 1).read_to_end(&mut plain).map_err(damaged)?;
            plain
        };
        let is_whole = plain.len() == self.plain_bytes;
        if is_whole { Ok(plain.into()) } else { Err(damaged("an entry has the wrong size")) }
    }
}

/// Reads a little-endian integer of `size` bytes.
fn field(bytes: &[u8], offset: usize, size: usize) -> Result<u64> {
    let bytes = bytes.get(offset..offset + size).ok_or_else(truncated)?;
    Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn damaged(cause: impl ToString) -> Error {
    Error::InvalidFatbin(cause.to_string())
}

fn truncated() -> Error {
    damaged("a size points beyond the end")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best_ptx(container: &[u8], number: u32) -> Result<Vec<String>> {
        super::best_ptx(
            container,
            *Architecture::ALL.iter().find(|it| it.number == number).unwrap(),
        )
    }

    /// Builds a container. Each entry is its kind, architecture, flags and text.
    fn container(entries: &[(u64, u32, u64, &str)]) -> Vec<u8> {
        let mut body = Vec::new();
        for &(kind, architecture, flags, text) in entries {
            let compressed = flags & FLAG_LZ4 != 0;
            let payload = if compressed {
                [&[(text.len() as u8) << 4], text.as_bytes()].concat()
            } else {
                text.into()
            };
            let mut header = [0; 64];
            header[..2].copy_from_slice(&(kind as u16).to_le_bytes());
            header[4] = 64;
            header[8] = payload.len() as u8;
            header[16] = payload.len() as u8;
            header[28..32].copy_from_slice(&architecture.to_le_bytes());
            header[40..48].copy_from_slice(&flags.to_le_bytes());
            header[56] = text.len() as u8;
            body.extend(header.iter().chain(&payload));
        }
        [&MAGIC[..], &[1, 0, 16, 0], &(body.len() as u64).to_le_bytes(), &body].concat()
    }

    #[test]
    fn takes_the_newest_supported_target_or_else_the_oldest() {
        let fatbin = container(&[
            (1, 120, 0, "120"),
            (1, 90, 0x10_0000, "90a"),
            (1, 90, 0, "90"),
            (2, 80, 0, "cubin"),
            (1, 75, FLAG_LZ4, "75\0\0"),
        ]);
        for (architecture, text) in [(75, "75"), (80, "75"), (90, "90a"), (100, "90"), (121, "120")]
        {
            assert_eq!(best_ptx(&fatbin, architecture), Ok(vec![text.into()]));
        }
        let newer = container(&[
            (1, 120, 0, "120"),
            (1, 100, 0x20_0000, "100f"),
            (1, 90, 0x10_0000, "90a"),
        ]);
        for (architecture, text) in [(80, "90a"), (100, "100f"), (120, "120")] {
            assert_eq!(best_ptx(&newer, architecture), Ok(vec![text.into()]));
        }
        assert_eq!(best_ptx(&container(&[(8, 80, 0, "LTO")]), 80), Err(Error::NoPtx));
    }

    #[test]
    fn damage_is_an_error_and_never_a_panic() {
        let fatbin = container(&[(1, 80, FLAG_LZ4, "text"), (1, 75, FLAG_ZSTD, "not a frame")]);
        assert!(matches!(best_ptx(&fatbin, 75), Err(Error::InvalidFatbin(_))));
        for position in 0..fatbin.len() {
            assert!(matches!(best_ptx(&fatbin[..position], 80), Err(Error::InvalidFatbin(_))));
            for byte in [0, 1, 0x80, 0xff] {
                let mut changed = fatbin.clone();
                changed[position] = byte;
                assert!(
                    best_ptx(&changed, 80).map_or(true, |texts| texts[0].len() <= fatbin.len())
                );
            }
        }
    }
}
