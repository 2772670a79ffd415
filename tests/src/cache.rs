//! The cache of compiled code, across processes. Its entries are files, so a run that adds or
//! replaces none has compiled nothing.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use libtest_mimic::{Failed, Trial};
use tempfile::TempDir;

use crate::tools::Build;
use crate::workshop::{self, Outcome, Workshop};

type Test = fn(&Runs) -> Outcome;

const TESTS: [(&str, Test); 9] = [
    ("serves_later_runs", serves_later_runs),
    ("keeps_options_apart", keeps_options_apart),
    ("keeps_builds_apart", keeps_builds_apart),
    ("remembers_hot_launches", remembers_hot_launches),
    ("damage", damage),
    ("races", races),
    ("bound", bound),
    ("permissions", permissions),
    ("hides_no_pass", hides_no_pass),
];

pub fn trials() -> Vec<Trial> {
    let trial = |(name, test): (_, Test)| {
        workshop::trial(format!("cache::{name}"), move |shop| test(&Runs::new(shop)?))
    };
    TESTS.map(trial).into()
}

/// One thread compiles only what runs, so each run needs the same entries.
const RUN: &str = "ptxrun exec --threads 1 --specialise never";

struct Runs<'a> {
    shop: &'a Workshop,
    /// It is a temporary folder, since others may be able to write to the checkout.
    cache: TempDir,
}

/// The inode of each entry, which changes when the entry is written again.
pub fn entries(folder: &Path) -> Result<BTreeMap<PathBuf, u64>, Failed> {
    let mut found = BTreeMap::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        // An unfinished entry has a hidden name.
        let name = file.file_name().to_string_lossy().into_owned();
        if name.ends_with(".entry") && !name.starts_with('.') {
            found.insert(file.path(), file.metadata()?.ino());
        }
    }
    Ok(found)
}

fn require(holds: bool, claim: &str) -> Outcome {
    if holds { Ok(()) } else { Err(format!("it is not true that {claim}").into()) }
}

impl<'a> Runs<'a> {
    fn new(shop: &'a Workshop) -> Result<Self, Failed> {
        let program = Build::NEWEST.compile("program", include_str!("../cache/program.cu"))?;
        symlink(program, shop.path("app"))?;
        let cache =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        Ok(Self { shop, cache })
    }

    fn script(&self, script: &str) -> String {
        format!("export PTXRUN_CACHE={}\n{script}", self.cache.path().display())
    }

    fn entries(&self) -> Result<BTreeMap<PathBuf, u64>, Failed> {
        entries(self.cache.path())
    }

    /// Requires the script to pass, and returns whether it has written any entry.
    fn writes(&self, script: &str) -> Result<bool, Failed> {
        let before = self.entries()?;
        self.shop.passes_in_silence(&self.script(script))?;
        Ok(self.entries()? != before)
    }
}

fn serves_later_runs(runs: &Runs) -> Outcome {
    for backend in ["auto", "cranelift"] {
        let run = format!("{RUN} --backend {backend} ./app");
        require(runs.writes(&run)?, "a first run fills the cache")?;
        require(!runs.writes(&format!("{run} 300000"))?, "code finds variables that have moved")?;
        let run = format!("ptxrun exec --threads 1 --specialise always --backend {backend} ./app");
        runs.writes(&run)?;
        require(!runs.writes(&run)?, "specialised code is kept")?;
        require(runs.writes(&format!("{run} 300000"))?, "such code is for its own addresses")?;
    }
    let stray = runs.script(&format!("STRAY=1 {RUN} ./app"));
    (0..2).try_for_each(|_| runs.shop.says(&stray, 1, &["| st.global", "program.cu:35:"]))
}

fn keeps_options_apart(runs: &Runs) -> Outcome {
    require(!runs.writes(&format!("{RUN} --cache off ./app"))?, "the flag turns the cache off")?;
    require(!runs.writes(&format!("PTXRUN_CACHE=0 {RUN} ./app"))?, "the variable does")?;
    runs.writes(&format!("{RUN} ./app"))?;
    require(runs.writes(&format!("{RUN} --timeout 100 ./app"))?, "a timeout needs other code")?;
    runs.writes(&format!(
        "unset PTXRUN_CACHE; XDG_CACHE_HOME={} {RUN} ./app",
        runs.cache.path().display()
    ))?;
    let by_default = entries(&runs.cache.path().join("ptxrun/code"))?;
    require(!by_default.is_empty(), "the cache is on by default, among the user's others")
}

fn keeps_builds_apart(runs: &Runs) -> Outcome {
    let run = |command| {
        format!("{command} $TESTS/ptx/bit_counts.ptx --threads 1 > /dev/null; echo passed")
    };
    runs.writes(&run("$PTXRUN"))?;
    runs.shop.run("cp $PTXRUN same; objcopy -O binary -j .note.gnu.build-id same note")?;
    require(!runs.writes(&run("./same"))?, "a copy of the command is the same build")?;
    let note = fs::read(runs.shop.path("note"))?;
    let mut command = fs::read(runs.shop.path("same"))?;
    let start = command.windows(note.len()).position(|it| it == note).ok_or("no build id")?;
    command[start + note.len() - 1] ^= 1;
    // A child of another test may inherit a file that is open for writing, which then cannot run.
    fs::write(runs.shop.path("changed"), command)?;
    runs.shop.run("cat changed > same; rm changed")?;
    let writes = runs.writes(&run("./same"))?;
    fs::remove_file(runs.shop.path("same"))?;
    require(writes, "another build makes its own code")
}

fn remembers_hot_launches(runs: &Runs) -> Outcome {
    // The map has the size of each segment that is loaded. One version of `fill` has one segment.
    let versions = |rounds: u32| -> Result<Vec<String>, Failed> {
        let script = format!(
            "ROUNDS={rounds} PTXRUN_PERF_MAP=1 ptxrun exec --threads 1 -- \
             sh -c 'echo /tmp/perf-$$.map > name; exec ./app' > /dev/null
             grep fill $(cat name) | cut -d ' ' -f 2; rm $(cat name)"
        );
        Ok(runs.shop.run(&runs.script(&script))?[0].lines().map(str::to_owned).collect())
    };
    let general = versions(1)?;
    require(general.len() == 1, "one short launch is not specialised")?;
    // How many launches make a kernel hot depends on the machine.
    let mut rounds = 1_u32 << 12;
    let specialised = loop {
        if let Some(second) = versions(rounds)?.into_iter().nth(1) {
            break second;
        }
        rounds = rounds.checked_mul(8).ok_or("the kernel never becomes hot")?;
    };
    require(
        specialised != general[0] && versions(1)?.first() == Some(&specialised),
        "a later run takes the specialised code for its first launch",
    )
}

fn damage(runs: &Runs) -> Outcome {
    let run = format!("{RUN} ./app");
    runs.writes(&run)?;
    let files: Vec<_> = runs.entries()?.into_keys().collect();
    let whole: Vec<_> = files.iter().map(fs::read).collect::<Result<_, _>>()?;
    let mut dice = fastrand::Rng::with_seed(1);
    for kind in 0..6 {
        for (index, file) in files.iter().enumerate() {
            let mut bytes = whole[index].clone();
            let at = dice.usize(..bytes.len());
            match kind {
                0 => bytes[at] ^= 1 << dice.u8(..8),
                1 => bytes.truncate(at),
                2 => bytes.clear(),
                3 => bytes[at..].fill(0),
                4 => bytes.push(0),
                _ => bytes.clone_from(&whole[(index + 1) % whole.len()]),
            }
            fs::write(file, bytes)?;
        }
        require(runs.writes(&run)?, "damaged entries are replaced")?;
        require(!runs.writes(&run)?, "the cache is whole again")?;
    }
    for make in ["mkfifo", "mkdir"] {
        let replace = format!("for it in $PTXRUN_CACHE/*.entry; do rm $it; {make} $it; done");
        runs.writes(&format!("{replace}; {run}"))?;
    }
    Ok(())
}

fn races(runs: &Runs) -> Outcome {
    // Some runs are killed, and the folder is emptied under the others.
    runs.writes(
        r#"
        for round in 1 2 3; do
            for it in 1 2 3 4; do ptxrun exec --threads 3 ./app > out-$round-$it & done
            timeout --foreground -s KILL 0.0$((3 * round)) $PTXRUN exec ./app > /dev/null || true
            rm -f $PTXRUN_CACHE/[0-7]*
            wait
        done
        [ $(cat out-* | grep -c passed) = 12 ]
        ptxrun exec ./app"#,
    )
    .map(drop)
}

fn bound(runs: &Runs) -> Outcome {
    const LIMIT: u64 = 1 << 20;
    let folder = runs.cache.path();
    fs::write(folder.join("notes"), "The user's own file")?;
    for number in 0..300 {
        fs::write(folder.join(format!("{number}.entry")), [0; 4096])?;
    }
    let mut written = runs.entries()?;
    let mut rounds = 0;
    while written.len() < 450 {
        rounds += 1;
        let run = format!("ptxrun exec --cache-size 1 --specialise always ./app {}", 512 * rounds);
        require(runs.writes(&run)?, "a full cache takes new code")?;
        let now = runs.entries()?;
        let room = |file: &PathBuf| fs::metadata(file).map(|it| it.len().next_multiple_of(4096));
        let bytes = now.keys().map(room).sum::<Result<u64, _>>()?;
        require(
            (LIMIT / 2..=LIMIT).contains(&bytes),
            "the cache is half full, and no more than full",
        )?;
        written.extend(now);
    }
    require(folder.join("notes").exists(), "only entries are removed")
}

fn permissions(runs: &Runs) -> Outcome {
    let run = format!("{RUN} ./app");
    for mode in ["g+w", "o+w", "o+wt"] {
        let script = format!("chmod go=,{mode} $PTXRUN_CACHE; {run}");
        require(!runs.writes(&script)?, "a folder that others can write to is not used")?;
    }
    runs.shop.run(&runs.script("chmod go=,-t $PTXRUN_CACHE"))?;
    runs.writes(&format!("{RUN} --cache /proc/cache ./app"))?;
    runs.writes(&format!("{RUN} --cache app/cache ./app"))?;
    require(!runs.writes(&format!("ulimit -f 0; {run}"))?, "no file passes the limit on sizes")?;

    runs.writes(&format!("umask 0; {RUN} --cache $PTXRUN_CACHE/new ./app"))?;
    let folder = runs.cache.path().join("new");
    let mut files: Vec<_> = entries(&folder)?.into_keys().collect();
    require(!files.is_empty(), "a new folder is made")?;
    files.push(folder);
    let is_private = |file: &PathBuf| fs::metadata(file).is_ok_and(|it| it.mode() & 0o077 == 0);
    require(files.iter().all(is_private), "only the user can read the cache")
}

fn hides_no_pass(runs: &Runs) -> Outcome {
    let remarks = runs.script(&format!("{RUN} --remarks ./app"));
    let cold = runs.shop.passes(&remarks)?;
    runs.writes(&format!("{RUN} ./app"))?;
    require(cold.contains("remark: fill") && runs.shop.passes(&remarks)? == cold, "remarks stay")?;
    // How many launches make a kernel hot depends on the machine.
    let hot = |rounds: u32| format!("ROUNDS={rounds} ptxrun exec --threads 1 --remarks ./app");
    for rounds in [1 << 12, 1 << 15, 1 << 18, 1 << 21] {
        if runs.shop.passes(&runs.script(&hot(rounds)))?.contains("[specialise: created]") {
            return Ok(());
        }
    }
    Err("a kernel is never specialised while its passes are watched".into())
}
