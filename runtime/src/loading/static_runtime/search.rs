//! Looks in a file for the releases of a table. A guess at where one starts counts only if all its
//! hash matches.

use object::{I32, LittleEndian, elf};

use super::table::{PROBE_BYTES, Release, Releases, hash, hash_around};
use super::{HostFile, RuntimeFunction, StaticRuntime};

/// The start of an `.eh_frame_hdr` of version 1 whose table holds pairs of 32-bit distances from
/// that start.
const INDEX_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const INDEX_HEADER_BYTES: usize = 12;

/// A release, and the address at which its section may start.
type Guess<'a> = (&'a Release<'a>, u64);

pub fn runtimes(file: &HostFile, table: &Releases) -> Vec<StaticRuntime> {
    let guesses = by_index(file, &table.releases).unwrap_or_else(|| by_scan(file, &table.releases));
    let mut found: Vec<Guess> = Vec::new();
    for (release, start) in guesses {
        let matches = |section| hash_around(&release.holes, section) == release.hash;
        if found.iter().all(|guess| guess.1 != start)
            && file.loaded(start, release.bytes).is_some_and(matches)
        {
            found.push((release, start));
        }
    }
    found.into_iter().map(|(release, start)| table.runtime(release, start)).collect()
}

/// Guesses from `.eh_frame_hdr`, which has the start of each function in order, and is a hundredth
/// of a large library or less. A release is suspected wherever two neighbours lie as far apart as
/// its widest pair. Returns `None` if the file has no such index.
fn by_index<'a>(file: &HostFile, releases: &'a [Release]) -> Option<Vec<Guess<'a>>> {
    let index =
        file.segments(elf::PT_GNU_EH_FRAME).find(|index| index.bytes.starts_with(&INDEX_FORMAT))?;
    let [_, _, count] = object::from_bytes::<[I32<LittleEndian>; 3]>(index.bytes).ok()?.0;
    let rows = &index.bytes[INDEX_HEADER_BYTES..];
    let (rows, _) =
        object::slice_from_bytes(rows, count.get(LittleEndian).try_into().ok()?).ok()?;
    let address = |row: &[I32<LittleEndian>; 2]| {
        index.address.wrapping_add_signed(row[0].get(LittleEndian).into())
    };

    let width = |release: &Release| release.widest[1] - release.widest[0];
    let least_width = releases.iter().map(width).min().unwrap_or(u64::MAX);
    let mut guesses = Vec::new();
    for [this, next] in rows.array_windows() {
        let distance = address(next).wrapping_sub(address(this));
        if distance < least_width {
            continue;
        }
        for release in releases.iter().filter(|release| width(release) == distance) {
            let start = address(this).wrapping_sub(release.widest[0]);
            if rows.binary_search_by_key(&start.wrapping_add(release.last), address).is_ok() {
                guesses.push((release, start));
            }
        }
    }
    // A file from which the index was removed may keep an empty one.
    (!rows.is_empty()).then_some(guesses)
}

/// Guesses by looking for each release's probe in all the code of a file that has no index.
fn by_scan<'a>(file: &HostFile, releases: &'a [Release]) -> Vec<Guess<'a>> {
    let mut guesses = Vec::new();
    for code in file.segments(elf::PT_LOAD).filter(|segment| segment.flags & elf::PF_X != 0) {
        let padding = code.address.wrapping_neg() % RuntimeFunction::ALIGNMENT;
        let windows = code.bytes.windows(PROBE_BYTES).enumerate();
        for (offset, window) in
            windows.skip(padding as usize).step_by(RuntimeFunction::ALIGNMENT as usize)
        {
            let address = code.address.wrapping_add(offset as u64);
            let hash = hash(window);
            let matching = releases.iter().filter(|release| release.probe.1 == hash);
            guesses
                .extend(matching.map(|release| (release, address.wrapping_sub(release.probe.0))));
        }
    }
    guesses
}
