//! Memory limits of control groups, in hierarchies that are laid out as Linux's are.

use std::fs;

use ptxrun_machine::memory::cgroup_limit;

/// The limit of a process in `groups`, where a hierarchy of this kind, from `root` down, holds
/// these files.
fn limit(groups: &str, root: &str, kind: &str, files: &[(&str, &str)]) -> Option<u64> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    let place = folder.path().display();
    let mounts = format!(
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 {root} {place} rw shared:4 - {kind}\n"
    );
    cgroup_limit(groups, &mounts)
}

const UNIFIED: &str = "cgroup2 cgroup2 rw,nsdelegate";
const SEPARATE: &str = "cgroup cgroup rw,memory";

#[test]
fn the_lowest_limit_of_a_group_and_its_ancestors_counts() {
    let files = [
        ("jobs/memory.max", "9000"),
        ("jobs/7/memory.max", "4096"),
        ("jobs/7/step/memory.max", "max"),
        ("jobs/8/memory.max", "1"),
    ];
    assert_eq!(limit("0::/jobs/7/step\n", "/", UNIFIED, &files), Some(4096));
    assert_eq!(limit("0::/jobs\n", "/", UNIFIED, &files), Some(9000));
    assert_eq!(limit("0::/\n", "/", UNIFIED, &files), None);
}

#[test]
fn a_container_finds_its_limit_at_the_top_of_what_it_has_mounted() {
    assert_eq!(limit("0::/\n", "/", UNIFIED, &[("memory.max", "8192")]), Some(8192));
    let files = [("memory.limit_in_bytes", "8192"), ("inner/memory.limit_in_bytes", "4096")];
    assert_eq!(limit("4:memory:/docker/a1\n", "/docker/a1", SEPARATE, &files), Some(8192));
    assert_eq!(limit("4:memory:/docker/a1/inner\n", "/docker/a1", SEPARATE, &files), Some(4096));
}

#[test]
fn only_the_memory_controller_of_version_1_counts() {
    let groups = "5:cpu,cpuacct:/other\n4:memory:/job\n0::/other\n";
    let files = [("job/memory.limit_in_bytes", "4096"), ("other/memory.limit_in_bytes", "1")];
    assert_eq!(limit(groups, "/", SEPARATE, &files), Some(4096));
    assert_eq!(limit(groups, "/", "cgroup cgroup rw,cpu,cpuacct", &files), None);
}
