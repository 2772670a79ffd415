//! Reads and replays a capture. A checksum guards its contents, so an input may also be those
//! alone: the header, the PTX and the memory, with a NUL after each text.

use std::io::{Read, Write};

use lz4_flex::frame::{FrameDecoder, FrameEncoder};
use ptxrun_capture::{Capture, Replay, is_capture};

use crate::is_ok;
use crate::kernel::every_engine;

const START: &[u8] = b"ptxrun capture 1\n";
const END: &[u8] = b"\nend of capture\n";

pub fn replay(input: &[u8]) -> bool {
    let file = if is_capture(input) { input.into() } else { pack(input) };
    let options = every_engine().nth(input.len() % 2).expect("there are two");
    let replay = Capture::read("input", &file)
        .and_then(|capture| Replay::new("input", capture, options, None));
    is_ok(&replay) && replay.is_ok_and(|replay| is_ok(&replay.run()) && is_ok(&replay.compare()))
}

fn pack(contents: &[u8]) -> Vec<u8> {
    let mut frame = FrameEncoder::new(START.to_vec());
    for (index, part) in contents.splitn(3, |&byte| byte == 0).enumerate() {
        let length = if index < 2 { &part.len().to_le_bytes()[..] } else { &[] };
        frame.write_all(&[length, part].concat()).expect("a vector takes all");
    }
    [&frame.finish().expect("a vector takes all"), END].concat()
}

/// The contents of a valid capture.
pub fn unpack(file: &[u8]) -> Vec<u8> {
    let mut frame = FrameDecoder::new(&file[START.len()..file.len() - END.len()]);
    let mut contents = Vec::new();
    for _ in 0..2 {
        let mut length = [0; 8];
        frame.read_exact(&mut length).expect("the capture is valid");
        frame
            .by_ref()
            .take(u64::from_le_bytes(length))
            .chain(&[0][..])
            .read_to_end(&mut contents)
            .expect("it is valid");
    }
    frame.read_to_end(&mut contents).expect("the capture is valid");
    contents
}
