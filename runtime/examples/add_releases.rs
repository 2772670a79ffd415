//! `add_releases TABLE FOLDER..` adds the `libcudart_static.a` in each folder, whose name is its
//! version, to the table. It prints the versions that the table then has. `update-releases` runs
//! it.

use std::error::Error;
use std::fs;
use std::path::PathBuf;

use ptxrun_runtime::loading::Releases;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let table = arguments.next().ok_or("name the table")?;
    let old = if table.exists() { fs::read(&table)? } else { Releases::default().to_bytes()? };
    let mut releases = Releases::from_bytes(&old)?;
    for folder in arguments {
        let version = folder.file_name().unwrap_or_default().to_string_lossy();
        let archive = fs::read(folder.join("libcudart_static.a"))?;
        releases
            .add(&version, &archive)
            .map_err(|cause| format!("cannot describe {version}: {cause}"))?;
    }
    fs::write(&table, releases.to_bytes()?)?;
    releases.versions().for_each(|version| println!("{version}"));
    Ok(())
}
