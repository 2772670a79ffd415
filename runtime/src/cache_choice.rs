//! The user's choice of a folder for the cache.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use ptxrun_jit::cache::Cache;

use crate::parse_switch;

const DEFAULT_MEGABYTES: u32 = 1024;

/// Where compiled code is kept between runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum CacheChoice {
    #[default]
    Off,
    /// The folder is among the user's other caches.
    Auto,
    Folder(PathBuf),
}

impl CacheChoice {
    pub(crate) fn open(&self, megabytes: Option<u32>) -> Option<Cache> {
        let folder = match self {
            Self::Off => return None,
            Self::Auto => dirs::cache_dir()?.join("ptxrun/code"),
            Self::Folder(folder) => folder.clone(),
        };
        Some(Cache::new(folder, u64::from(megabytes.unwrap_or(DEFAULT_MEGABYTES)) << 20))
    }
}

impl FromStr for CacheChoice {
    type Err = std::io::Error;

    fn from_str(text: &str) -> std::io::Result<Self> {
        Ok(match (text, parse_switch(text)) {
            ("off", _) | (_, Ok(false)) => Self::Off,
            ("auto" | "on", _) | (_, Ok(true)) => Self::Auto,
            // A program may change its working folder.
            _ => Self::Folder(std::path::absolute(text)?),
        })
    }
}

impl fmt::Display for CacheChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::Auto => f.write_str("auto"),
            Self::Folder(folder) => folder.display().fmt(f),
        }
    }
}
