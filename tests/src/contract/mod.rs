//! What users' programs rely on, against the lists in `tests/contract/`. A line may be added, but
//! never go.

mod json;

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use libtest_mimic::{Failed, Trial};

use crate::workshop::{self, Outcome, Workshop};

type Facts = Result<BTreeSet<String>, Failed>;

pub fn trials() -> Vec<Trial> {
    let tests: [workshop::Test; 4] = [
        ("flags", |shop| compare("flags", flags(shop)?)),
        ("variables", |shop| compare("variables", variables(shop)?)),
        ("entry_points", |shop| compare("entry_points", entry_points(shop)?)),
        ("json", |shop| compare("json", json::fields(shop)?)),
    ];
    workshop::trials("contract", &tests)
}

fn compare(name: &str, found: BTreeSet<String>) -> Outcome {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("contract/{name}.txt"));
    let promised: BTreeSet<_> = fs::read_to_string(&path)?.lines().map(String::from).collect();
    let [lost, new] =
        [promised.difference(&found), found.difference(&promised)].map(Vec::from_iter);
    if !lost.is_empty() {
        Err(format!("users rely on what is gone: {lost:#?}").into())
    } else if env::var_os("PTXRUN_TEST_WRITE").is_some() {
        Ok(fs::write(path, String::from_iter(found.iter().flat_map(|line| [line, "\n"])))?)
    } else if !new.is_empty() {
        Err(format!("`PTXRUN_TEST_WRITE=1 tests/run contract::` promises what is new: {new:#?}")
            .into())
    } else {
        Ok(())
    }
}

fn lines(shop: &Workshop, script: &str) -> Facts {
    Ok(shop.run(&format!("set -o pipefail\n{script}"))?[0].lines().map(String::from).collect())
}

/// Each command's flags, with whether they take a value, and their variables, defaults and values.
fn flags(shop: &Workshop) -> Facts {
    let commands = lines(
        shop,
        r"ptxrun -h | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p' | grep -vx help",
    )?;
    let mut facts = lines(shop, "ptxrun opt --list | awk '{ print \"ptxrun opt --passes\", $1 }'")?;
    for command in commands.iter().map(|name| format!("ptxrun {name}")).chain(["ptxrun".into()]) {
        let help = &shop.run(&format!("unset PTXRUN_CACHE PTXRUN_COMPILE; {command} -h"))?[0];
        let mut flag = command.clone();
        facts.insert(command.clone());
        for line in help
            .lines()
            .skip_while(|line| !line.starts_with("Options:"))
            .take_while(|it| !it.starts_with("A comment"))
        {
            let mut words = line.split_whitespace().peekable();
            while let Some(name) = words.next_if(|word| word.starts_with('-')) {
                flag = format!("{command} {}", name.trim_end_matches(','));
                facts.insert(
                    flag.clone()
                        + if words.peek().is_some_and(|it| it.contains('<')) {
                            " VALUE"
                        } else {
                            ""
                        },
                );
            }
            for (key, values) in
                line.split('[').filter_map(|note| note.split_once(']')?.0.split_once(": "))
            {
                facts.extend(
                    values
                        .split(", ")
                        .filter(|it| !it.contains(' '))
                        .map(|it| format!("{flag} {key} {it}")),
                );
            }
        }
    }
    let checks = r"(ptxrun check --only '' k 2>&1 || :) | sed -n 's/.* is not //; T; s/ or one of/,/; s/, /\n/gp'";
    facts.extend(lines(shop, checks)?.iter().map(|check| format!("ptxrun check --only {check}")));
    Ok(facts)
}

/// Those that the manual names and the library reads.
fn variables(shop: &Workshop) -> Facts {
    lines(
        shop,
        r#"cat $TESTS/../docs/*.md | grep -oE '\b(PTXRUN_[A-Z_]+|CUDA_[A-Z]+_[A-Z]+)\b' | grep -v _TEST_ | sort -u |
        while read -r name; do ! grep -qa $name "$(ptxrun library)" || echo $name; done"#,
    )
}

/// The libraries' sonames, and the exported functions that do more than say that they are not
/// implemented.
fn entry_points(shop: &Workshop) -> Facts {
    lines(
        shop,
        r#"folder=$(dirname "$(ptxrun library)"); ls "$folder" | grep -v -e ^libptxrun_ -e ^python
        for library in "$folder"/libptxrun*.so; do
            nm "$library" | awk '$3 ~ /^missing_/ { print $1 }' > missing
            # These are hooks, which no program calls by choice.
            printf '%s\n' __asan_default_options InitializeInjectionNvtx2 pthread_mutexattr_setpshared ptxrun_ >> missing
            nm -D --defined-only "$library" | grep -vFf missing | awk '{ print $3 }'
        done"#,
    )
}
