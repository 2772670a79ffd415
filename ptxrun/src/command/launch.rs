//! The options that describe one launch, from the command line and from the file's comments.

use std::path::PathBuf;

use clap::{Args, Parser};
use ptxrun_runtime::Dim3;

use super::{Failure, Result};

const ARGUMENT_HELP: &str = "\
The next parameter. Give one for each, in order:
  TYPE:VALUE               a scalar, such as u32:7 or f32:2.5
  TYPE:A,B,..              the fields of a structure or vector
  buf:TYPE:COUNT[:FILL]    a buffer; FILL is zeros (default), iota, random or values A,B,.. that repeat
  FILE.npy                 a buffer with this array in it
TYPE is one of u8 u16 u32 u64 s8 s16 s32 s64 f16 f32 f64";

// The parser for the flags in a file's comments.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Comment {
    #[command(flatten)]
    launch: Launch,
}

#[derive(Args, Clone)]
pub struct Launch {
    /// Mangled or plain name; optional if the file has one kernel
    #[arg(long, value_name = "NAME")]
    pub kernel: Option<String>,
    /// Blocks in the grid [default: one cluster]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_shape)]
    pub grid: Option<Dim3>,
    /// Threads in a block [default: the kernel's .reqntid, or 1]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_shape)]
    pub block: Option<Dim3>,
    /// Blocks in a cluster [default: the kernel's .reqnctapercluster, or 1]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_shape)]
    pub cluster: Option<Dim3>,
    /// Dynamic shared memory of each block [default: 0]
    #[arg(long, value_name = "BYTES")]
    pub shared: Option<u32>,
    /// Keep all blocks resident, so that the grid can synchronise
    #[arg(long)]
    pub cooperative: bool,
    #[arg(long = "arg", value_name = "ARG", help = ARGUMENT_HELP)]
    pub arguments: Vec<String>,
    /// After the run, print the buffer of parameter N, counted from 0
    #[arg(long, value_name = "N")]
    pub print: Vec<usize>,
    /// After the run, save the buffer of parameter N
    #[arg(long, value_name = "N=FILE.npy", value_parser = parse_save)]
    pub save: Vec<(usize, PathBuf)>,
}

impl Launch {
    /// Reads the `// ptxrun:` comments of a file, which together hold one launch.
    pub fn from_comments(name: &str, text: &str) -> Result<Self> {
        let invalid =
            |cause: &str| Failure::Input(format!("in a `// ptxrun:` comment of {name}: {cause}"));
        let mut words = Vec::new();
        for options in comments(text) {
            words
                .extend(shlex::split(options).ok_or_else(|| invalid("a quotation is not closed"))?);
        }
        let Comment { launch } = Comment::try_parse_from(words).map_err(|error| {
            let message = error.to_string();
            invalid(message.lines().next().unwrap_or_default().trim_start_matches("error: "))
        })?;
        // Running a file that someone else wrote must not overwrite the user's files.
        if !launch.save.is_empty() {
            return Err(invalid("only the command line may have --save"));
        }
        Ok(launch)
    }

    /// Returns the flags that describe this launch.
    pub fn to_flags(&self) -> Vec<String> {
        let shapes = [("grid", self.grid), ("block", self.block), ("cluster", self.cluster)];
        let shape = |(flag, shape): (_, Option<Dim3>)| {
            shape.map(|Dim3 { x, y, z }| format!("--{flag}={x},{y},{z}"))
        };
        let mut words: Vec<_> = shapes.into_iter().filter_map(shape).collect();
        words.extend(self.shared.map(|bytes| format!("--shared={bytes}")));
        words.extend(self.cooperative.then(|| "--cooperative".into()));
        words.extend(self.arguments.iter().map(|argument| format!("--arg={argument}")));
        words.extend(self.print.iter().map(|index| format!("--print={index}")));
        words.extend(
            self.save.iter().map(|(index, path)| format!("--save={index}={}", path.display())),
        );
        words.extend(self.kernel.as_ref().map(|name| format!("--kernel={name}")));
        words
    }

    /// Fills in each option that is not given from `defaults`. All of `--arg` counts as one option,
    /// and so do `--print` and `--save` together.
    pub fn or(self, defaults: Self) -> Self {
        let shows_nothing = self.print.is_empty() && self.save.is_empty();
        Self {
            kernel: self.kernel.or(defaults.kernel),
            grid: self.grid.or(defaults.grid),
            block: self.block.or(defaults.block),
            cluster: self.cluster.or(defaults.cluster),
            shared: self.shared.or(defaults.shared),
            cooperative: self.cooperative || defaults.cooperative,
            arguments: if self.arguments.is_empty() { defaults.arguments } else { self.arguments },
            print: if shows_nothing { defaults.print } else { self.print },
            save: self.save,
        }
    }
}

/// Returns the text that follows each `// ptxrun:` in a file.
pub fn comments(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| line.split_once("//")?.1.trim_start().strip_prefix("ptxrun:"))
}

/// Returns a file's `// ptxrun:` comments as whole lines, to put at the start of another file.
pub fn comment_lines(text: &str) -> String {
    comments(text).map(|options| format!("// ptxrun:{options}\n")).collect()
}

/// The value of a launch flag is malformed.
#[derive(Debug, thiserror::Error)]
pub enum FlagError {
    #[error("expected one to three sizes, such as 16,16")]
    Shape,
    #[error("expected a parameter's number and a file, such as 2=out.npy")]
    Save,
}

/// Parses `X[,Y[,Z]]`. The sizes that are left out are 1.
pub fn parse_shape(text: &str) -> std::result::Result<Dim3, FlagError> {
    let sizes: Option<Vec<u32>> = text.split(',').map(|size| size.trim().parse().ok()).collect();
    match sizes.as_deref() {
        Some(&[x]) => Ok(Dim3::new(x, 1, 1)),
        Some(&[x, y]) => Ok(Dim3::new(x, y, 1)),
        Some(&[x, y, z]) => Ok(Dim3::new(x, y, z)),
        _ => Err(FlagError::Shape),
    }
}

/// Parses `N=FILE.npy`.
fn parse_save(text: &str) -> std::result::Result<(usize, PathBuf), FlagError> {
    let parts = text.split_once('=').filter(|(_, path)| !path.is_empty());
    let parsed = parts.and_then(|(index, path)| Some((index.parse().ok()?, path.into())));
    parsed.ok_or(FlagError::Save)
}
