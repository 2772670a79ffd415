//! Translates the user's options into the JIT's choices for this processor.

use ptxrun_jit::{Backend as Resolved, Choices, Isa, Policy, Target};

use crate::{Backend, Error, Options, Result, Specialise};

impl Backend {
    /// Returns the back end that this names, or an error if the processor cannot run it.
    pub fn resolve(self) -> Result<Resolved> {
        let (isa, needs) = match self {
            Self::Auto => return Ok(Resolved::best()),
            Self::Cranelift => return Ok(Resolved::Cranelift),
            Self::Avx2 => (Isa::Avx2, "AVX2, FMA, F16C and BMI2"),
            Self::Avx512 => (Isa::Avx512, "AVX-512 F, BW, CD, DQ and VL"),
        };
        Target::host(isa).map(Resolved::X64).ok_or_else(|| {
            Error::InvalidValue(format!("the {self} back end needs a processor with {needs}"))
        })
    }

    pub fn is_available(self) -> bool {
        self.resolve().is_ok()
    }
}

impl Options {
    pub(crate) fn jit_choices(&self) -> Choices {
        let mut backend = self.backend.resolve().expect("the options have been validated");
        if let Resolved::X64(target) = &mut backend {
            target.has_fast_gathers ^= self.other_gathers;
        }
        let policy = match self.specialise {
            Specialise::Auto => Policy::WhenHot,
            Specialise::Always => Policy::Always,
            Specialise::Never => Policy::Never,
        };
        Choices { backend, policy, has_alarm: self.timeout.is_some(), width: self.width }
    }
}
