//! A capture, and its bytes. What version 1 has must be read in the same way for ever.
//!
//! A file is a line with the version, one LZ4 frame, and a trailer. The frame holds the header as
//! JSON, the PTX, and the contents of each region. The names of the serialised fields here are
//! therefore part of the format.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};
use ptxrun_machine::memory::physical_bytes;
use ptxrun_runtime::loading::MAX_PTX_BYTES;
use ptxrun_runtime::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::textures::Texture;

const MAGIC: &str = "ptxrun capture ";
const VERSION: u32 = 1;
/// This number rises with each release that corrects the result of some kernel.
pub(crate) const RESULTS_REVISION: u32 = 1;
const TRAILER: &[u8] = b"\nend of capture\n";
/// The limit on the header and on the PTX. It is above that for loading, since linking and printing
/// anew make PTX longer.
const MAX_TEXT_BYTES: u64 = 4 * MAX_PTX_BYTES as u64;

/// One launch, with the code and the memory that it needs and the memory that it left.
pub struct Capture {
    pub(crate) header: Header,
    pub ptx: String,
    /// The contents of each of the header's regions, in their order.
    pub(crate) contents: Vec<Contents>,
}

/// The description of a launch. `docs/capture.md` defines each field.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared_bytes: u64,
    pub cooperative: bool,
    pub parameters: Vec<u8>,
    pub grid_id: u64,
    pub device: String,
    pub multiprocessors: u32,
    pub stack_limit: u64,
    pub engine: String,
    /// The [`RESULTS_REVISION`] of the release that made the capture. The first release wrote none.
    #[serde(default)]
    pub results_revision: u32,
    pub global: Extent,
    pub constant: Extent,
    pub function_base: u64,
    pub function_numbers: BTreeMap<String, u32>,
    pub variables: BTreeMap<String, u64>,
    pub regions: Vec<Region>,
    /// The live pieces of the heap, each as its address and size.
    pub heap_pieces: Vec<(u64, u64)>,
    pub textures: Vec<Texture>,
    pub left_out: Vec<Extent>,
    pub fault: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub address: u64,
    pub bytes: u64,
}

/// A range of memory that the capture holds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Region {
    pub address: u64,
    pub bytes: u64,
    pub kind: Kind,
    pub changed: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Device,
    Managed,
    Pinned,
    Variable,
    Heap,
    Host,
    ReadOnlyHost,
}

pub(crate) struct Contents {
    pub before: Vec<u8>,
    /// The bytes after the launch, if it changed any.
    pub after: Option<Vec<u8>>,
}

/// Whether a file starts as a capture does.
pub fn is_capture(image: &[u8]) -> bool {
    image.starts_with(MAGIC.as_bytes())
}

impl Capture {
    pub(crate) fn write(&self, mut file: impl Write) -> io::Result<()> {
        writeln!(file, "{MAGIC}{VERSION}")?;
        let mut frame =
            FrameEncoder::with_frame_info(FrameInfo::new().content_checksum(true), file);
        for text in [&serde_json::to_string(&self.header)?, &self.ptx] {
            frame.write_all(&(text.len() as u64).to_le_bytes())?;
            frame.write_all(text.as_bytes())?;
        }
        for Contents { before, after } in &self.contents {
            [before].into_iter().chain(after).try_for_each(|bytes| frame.write_all(bytes))?;
        }
        frame.finish()?.write_all(TRAILER)
    }

    /// Decodes a capture from the bytes of a file, which messages will call `name`.
    pub fn read(name: &str, image: &[u8]) -> Result<Self> {
        let damaged =
            |cause: &str| Error::InvalidValue(format!("{name} is a damaged capture: {cause}"));
        let line_end = image
            .iter()
            .position(|&byte| byte == b'\n')
            .ok_or_else(|| damaged("it is cut short"))?;
        let version =
            std::str::from_utf8(&image[..line_end]).ok().and_then(|line| line.strip_prefix(MAGIC));
        match version.map(str::parse::<u32>) {
            Some(Ok(VERSION)) => {}
            Some(Ok(newer @ VERSION..)) => {
                return Err(Error::InvalidValue(format!(
                    "{name} is a capture of version {newer}, and this ptxrun reads up to version {VERSION}: use a newer one"
                )));
            }
            _ if image[..line_end].ends_with(b"\r") => {
                return Err(damaged("its line ends were changed, as if it were text"));
            }
            _ => return Err(damaged("its first line has no version")),
        }
        let frame = image[line_end + 1..]
            .strip_suffix(TRAILER)
            .ok_or_else(|| damaged("it is cut short, or something follows its end"))?;
        let mut content = FrameDecoder::new(frame);
        let undecodable = |error| damaged(&format!("its data do not decompress ({error})"));
        let parsed = match Self::parse(&mut content) {
            Ok(capture) => Ok(capture),
            Err(ParseError::Content(cause)) => Err(damaged(&cause)),
            Err(ParseError::Compression(error)) => return Err(undecodable(error)),
            Err(ParseError::TooLarge(cause)) => {
                return Err(Error::InvalidValue(format!(
                    "{name} is a damaged capture, or too large: {cause}"
                )));
            }
        };
        // The checksum is tested at the end, and its failure explains any other.
        match io::copy(&mut content, &mut io::sink()).map_err(undecodable)? {
            0 => parsed,
            _ => parsed.and(Err(damaged("it has more data than it describes"))),
        }
    }

    fn parse(content: &mut impl Read) -> std::result::Result<Self, ParseError> {
        let mut take = |length: u64| {
            let mut bytes = Vec::new();
            match content.take(length).read_to_end(&mut bytes).map_err(ParseError::Compression)?
                as u64
                == length
            {
                true => Ok(bytes),
                false => Err(ParseError::Content("it has less data than it describes".into())),
            }
        };
        let mut text = || {
            let length = take(8)?.iter().rfold(0, |length, &byte| length << 8 | u64::from(byte));
            if length > MAX_TEXT_BYTES {
                return Err(ParseError::TooLarge(format!(
                    "a text in it is over the limit of {} MiB",
                    MAX_TEXT_BYTES >> 20
                )));
            }
            String::from_utf8(take(length)?)
                .map_err(|_| ParseError::Content("its text is not UTF-8".into()))
        };
        let header: Header = serde_json::from_str(&text()?)
            .map_err(|error| ParseError::Content(format!("in its header, {error}")))?;
        let ptx = text()?;
        let bytes = header.regions.iter().fold(0u64, |sum, region| {
            sum.saturating_add(region.bytes.saturating_mul(1 + u64::from(region.changed)))
        });
        if bytes > physical_bytes() {
            return Err(ParseError::TooLarge(format!(
                "its {bytes} bytes of memory are more than this machine has"
            )));
        }
        let mut contents = Vec::new();
        for region in &header.regions {
            let before = take(region.bytes)?;
            contents.push(Contents {
                before,
                after: region.changed.then(|| take(region.bytes)).transpose()?,
            });
        }
        Ok(Self { header, ptx, contents })
    }
}

/// A reason why the content of the frame cannot be parsed.
enum ParseError {
    Compression(io::Error),
    Content(String),
    TooLarge(String),
}
