//! Reads the `--extern` options of rustc's command line, which say where each dependency lies.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::{fs, io};

/// The file that rustc was given for each dependency, by the name of its crate.
pub struct Externs(HashMap<String, PathBuf>);

impl Externs {
    pub fn parse(command_line: impl IntoIterator<Item = OsString>) -> io::Result<Self> {
        let mut words = Vec::new();
        for word in command_line {
            let word = word.to_string_lossy();
            match word.strip_prefix('@') {
                // Cargo moves a command line that is too long into a file, a word on each line.
                Some(file) => words.extend(fs::read_to_string(file)?.lines().map(String::from)),
                None => words.push(word.into_owned()),
            }
        }

        let mut files = HashMap::new();
        for (previous, word) in words.iter().zip(words.iter().skip(1)) {
            let value = match previous.as_str() {
                "--extern" => Some(word.as_str()),
                _ => word.strip_prefix("--extern="),
            };
            if let Some((name, file)) = value.and_then(|value| value.split_once('=')) {
                // Options may precede the name, as in `priv:name`.
                let name = name.rsplit_once(':').map_or(name, |(_, name)| name);
                files.insert(name.to_owned(), file.into());
            }
        }
        Ok(Self(files))
    }

    /// Returns the shared library that was built with a crate's `rlib`. There is none if rustc has
    /// only the crate's metadata, as under `cargo check`.
    pub fn shared_library(&self, name: &str) -> Option<PathBuf> {
        let file = self.0.get(name)?;
        (file.extension()? == "rlib").then(|| file.with_extension("so"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn library_of(name: &str, command_line: &[&str]) -> Option<PathBuf> {
        Externs::parse(command_line.iter().map(OsString::from)).unwrap().shared_library(name)
    }

    #[test]
    fn finds_each_library_in_every_spelling() {
        let command_line = [
            "rustc",
            "--extern",
            "cuda=/a b/libcuda.rlib",
            "--extern=blas=/c=d/libblas-12.rlib",
            "--extern",
            "priv:fft=/e:f/libfft.rlib",
            "--cfg",
            "rand=/librand.rlib",
        ];
        assert_eq!(library_of("cuda", &command_line), Some("/a b/libcuda.so".into()));
        assert_eq!(library_of("blas", &command_line), Some("/c=d/libblas-12.so".into()));
        assert_eq!(library_of("fft", &command_line), Some("/e:f/libfft.so".into()));
        assert_eq!(library_of("rand", &command_line), None);
    }

    #[test]
    fn reads_a_command_line_in_a_file() {
        let word = concat!("@", env!("CARGO_MANIFEST_DIR"), "/src/arguments.txt");
        assert_eq!(library_of("cuda", &["rustc", word]), Some("/a/libcuda.so".into()));
    }

    #[test]
    fn metadata_has_no_library() {
        assert_eq!(library_of("cuda", &["rustc", "--extern", "cuda=/libcuda.rmeta"]), None);
    }
}
