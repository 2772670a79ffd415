//! Machine code as text, beside the PTX lines that it came from.

use std::fmt::Write;

use iced_x86::{Decoder, DecoderOptions, FastFormatter};
use ptxrun_analysis::hooks::{Code, VerifyError};

use crate::ir::Location;
use crate::pass_log::PassLog;

pub struct Disassembly<'a> {
    pub code: &'a [u8],
    /// The offsets at which the origin changes, in ascending order.
    pub origins: Vec<(usize, Location)>,
    pub pass_log: PassLog<'a>,
}

impl Disassembly<'_> {
    fn instructions(&self) -> impl Iterator<Item = iced_x86::Instruction> {
        Decoder::new(64, self.code, DecoderOptions::NONE).into_iter()
    }
}

impl Code for Disassembly<'_> {
    fn dump(&self) -> String {
        let mut formatter = FastFormatter::new();
        let mut text = String::new();
        let mut shown = None;
        formatter.options_mut().set_space_after_operand_separator(true);
        formatter.options_mut().set_use_hex_prefix(true);
        formatter.options_mut().set_uppercase_hex(false);
        formatter.options_mut().set_rip_relative_addresses(true);
        for instruction in self.instructions() {
            let passed = self.origins.partition_point(|&(at, _)| at as u64 <= instruction.ip());
            let origin = self.origins[..passed].last().map(|&(_, origin)| origin);
            if let Some(line) =
                self.pass_log.quote(origin).filter(|line| shown.as_ref() != Some(line))
            {
                _ = writeln!(text, "; {line}");
                shown = Some(line);
            }
            _ = write!(text, "{:#7x}  ", instruction.ip());
            formatter.format(&instruction, &mut text);
            text.push('\n');
        }
        text
    }

    fn verify(&self) -> Result<(), VerifyError> {
        match self.instructions().find(|instruction| instruction.is_invalid()) {
            Some(invalid) => Err(InvalidInstruction(invalid.ip()).into()),
            None => Ok(()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the bytes at {0:#x} are no instruction")]
struct InvalidInstruction(u64);
