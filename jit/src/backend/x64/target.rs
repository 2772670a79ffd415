//! What the back end must know of the processor.

use std::ops::Range;
use std::sync::LazyLock;

use iced_x86::Code;

use super::inst::by_width;
use crate::ir::Ty;

/// The processor that code is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub isa: Isa,
    /// Whether the gather and scatter instructions beat an access for each lane.
    pub has_fast_gathers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    Avx2,
    Avx512,
}

/// One instruction, as AVX2 and as AVX-512 encode it.
pub type Both = [Code; 2];

impl Target {
    /// Returns the target for this processor, or `None` if it lacks the instructions.
    pub fn host(isa: Isa) -> Option<Self> {
        isa.is_supported().then(|| Self { isa, has_fast_gathers: *HAS_FAST_GATHERS })
    }
}

/// AMD's gathers are microcode, and so are Intel's once they are guarded against data sampling.
static HAS_FAST_GATHERS: LazyLock<bool> = LazyLock::new(|| {
    let sampling = "/sys/devices/system/cpu/vulnerabilities/gather_data_sampling";
    std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Genu"
        && !std::fs::read_to_string(sampling).is_ok_and(|state| state.contains("Microcode"))
});

impl Isa {
    fn is_supported(self) -> bool {
        let has_avx2 = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        let has_avx512 = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512cd")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        has_avx2 && (self == Self::Avx2 || has_avx512)
    }

    pub fn name(self) -> &'static str {
        ["avx2", "avx512"][self as usize]
    }

    /// Returns the number of 32-bit words in a vector register.
    pub fn words(self) -> usize {
        8 << self as usize
    }

    pub fn registers(self) -> usize {
        16 << self as usize
    }

    pub(super) fn piece_bytes(self) -> i32 {
        4 * self.words() as i32
    }

    pub(super) fn lanes_per_piece(self, ty: Ty) -> usize {
        self.words() / by_width(ty, 1, 2)
    }

    pub(super) fn lanes_of_piece(self, ty: Ty, piece: usize) -> Range<usize> {
        piece * self.lanes_per_piece(ty)..(piece + 1) * self.lanes_per_piece(ty)
    }

    /// Returns a bit for each word of a register.
    pub(super) fn all_words(self) -> u16 {
        u16::MAX >> (16 - self.words())
    }

    pub(super) fn code(self, both: Both) -> Code {
        both[self as usize]
    }
}
