//! Translates the user's options into the JIT's choices for this processor.

use ptxrun_jit::{Backend as Resolved, Choices, Policy};

use crate::{Backend, Error, Options, Result, Specialise};

impl Backend {
    pub(crate) fn check_available(self) -> Result<()> {
        match self == Self::Avx512 && Resolved::best() != Resolved::Avx512 {
            true => Err(Error::InvalidValue(
                "the avx512 back end needs a processor with AVX-512 F, BW, CD, DQ and VL".into(),
            )),
            false => Ok(()),
        }
    }
}

impl Options {
    pub(crate) fn jit_choices(&self) -> Choices {
        let backend = match self.backend {
            Backend::Auto => Resolved::best(),
            Backend::Cranelift => Resolved::Cranelift,
            Backend::Avx512 => Resolved::Avx512,
        };
        let policy = match self.specialise {
            Specialise::Auto => Policy::WhenHot,
            Specialise::Always => Policy::Always,
            Specialise::Never => Policy::Never,
        };
        Choices { backend, policy, has_alarm: self.timeout.is_some(), width: self.width }
    }
}
