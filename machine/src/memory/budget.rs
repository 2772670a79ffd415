//! How much memory and address space the host lets this process have.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

use super::PAGE_BYTES;

/// The size of the host's memory, or the limit of the process's container if that is less.
pub fn physical_bytes() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let installed = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as u64 * PAGE_BYTES;
    let limit = cgroup_limit(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo"));
    installed.min(limit.unwrap_or(u64::MAX))
}

/// The lowest memory limit among a process's control groups and their ancestors. The arguments are
/// the texts of its `cgroup` and `mountinfo` files.
pub fn cgroup_limit(groups: &str, mounts: &str) -> Option<u64> {
    let names_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let limit_in = |mount: &str| {
        let (place, kind) = mount.split_once(" - ")?;
        let (is_unified, file) = match kind.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => (true, "memory.max"),
            ["cgroup", _, options] if names_memory(options) => (false, "memory.limit_in_bytes"),
            _ => return None,
        };
        let group = groups.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            (if is_unified { controllers.is_empty() } else { names_memory(controllers) })
                .then_some(group)
        })?;
        // A container mounts only its own part of the hierarchy, which starts at `root`.
        let [_, _, _, root, folder, ..] = place.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let levels = Path::new(group).strip_prefix(root).ok()?.ancestors();
        levels
            .filter_map(|level| read(Path::new(folder).join(level).join(file)).trim().parse().ok())
            .min()
    };
    mounts.lines().filter_map(limit_in).min()
}

/// How much more the process may map. Each is close to `u64::MAX` where there is no limit.
#[derive(Clone, Copy, Debug)]
pub struct Headroom {
    /// The room under `ulimit -v`, which counts every mapping.
    pub addresses: u64,
    /// The room under `ulimit -d`, which counts the private and writable mappings.
    pub data: u64,
}

impl Headroom {
    pub fn now() -> Self {
        let usage = read("/proc/self/statm");
        let left = |resource, column| {
            let pages = usage.split(' ').nth(column).and_then(|pages| pages.parse::<u64>().ok());
            getrlimit(resource)
                .current
                .unwrap_or(u64::MAX)
                .saturating_sub(pages.unwrap_or(0) * PAGE_BYTES)
        };
        Self { addresses: left(Resource::As, 0), data: left(Resource::Data, 5) }
    }

    /// Returns the room for a mapping that counts against both limits.
    pub fn writable(self) -> u64 {
        self.addresses.min(self.data)
    }
}

/// A file that is missing sets no limit, and so reads as empty.
fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
