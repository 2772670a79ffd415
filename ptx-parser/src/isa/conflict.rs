//! Rules about combinations of suffixes, which a syntax line cannot state.

use super::{Level, Modifier as M, Opcode, Role, Word};
use crate::{Mnemonic, Type};

impl Mnemonic {
    /// Returns why the suffixes cannot be combined in a module with this header, if they cannot.
    pub(super) fn conflict(&self, header: Level) -> Option<&'static str> {
        use Opcode::*;
        let types = &self.types[..];
        let has_any = |class| {
            Word::choices(class)
                .iter()
                .any(|word| matches!(word, Word::Modifier(it) if self.has(*it)))
        };
        let is_global = || self.modifiers.iter().all(|&it| it == M::Global || !it.is_state_space());
        let bits = || types[0].bits() as usize * self.lanes();
        Some(match self.opcode() {
            Cvt if self.has(M::Ftz) && !types.contains(&Type::F32) => {
                "`.ftz` needs an `.f32` source or result"
            }
            Cvt if self.has(M::Sat) && types.contains(&Type::Bf16) => {
                "`.sat` does not go with `.bf16`"
            }
            Cvt if self.has(M::Sat) && holds_every_value(types[0], types[1]) => {
                "`.sat` needs a source with values that the result cannot hold"
            }
            Ld | St if !is_global() && has_any("$l1|$fetch") => {
                "only global memory takes this cache hint"
            }
            Ld | St if bits() == 256 && types[0] != Type::B128 && is_global() => return None,
            Ld | St if has_any("$l2") => "an `.L2` eviction priority needs an access of 256 bits",
            Ld | Ldu | St | Mov if bits() > 128 => "the vector is too large",
            Mad if types[0] == Type::F32 && !has_any("$rnd") && header.version >= (3, 2) => {
                "a rounding modifier is required from PTX 3.2 on"
            }
            Shfl | Vote
                if !self.has(M::Sync) && header.architecture >= 70 && header.version >= (6, 4) =>
            {
                "`.sync` is required from `sm_70` and PTX 6.4 on"
            }
            WmmaLoad | WmmaStore | WmmaMma if header.version >= (6, 3) && !self.has(M::Aligned) => {
                "`.aligned` is required from PTX 6.3 on"
            }
            Wgmma | WgmmaFence | WgmmaCommit | WgmmaWait if header.architecture > 90 => {
                "only `sm_90a` has it"
            }
            Tex if types[1] != Type::F32
                && self.form.slots.iter().any(|it| it.role == Some(Role::Depth)) =>
            {
                "a depth comparison needs `.f32` coordinates"
            }
            _ => return None,
        })
    }
}

/// Returns whether both are integer types, and `to` can represent every value of `from`.
fn holds_every_value(to: Type, from: Type) -> bool {
    let magnitude = |ty: Type| ty.bits() - u32::from(ty.is_signed());
    to.is_integer()
        && from.is_integer()
        && (to.is_signed() || !from.is_signed())
        && magnitude(to) >= magnitude(from)
}

/// Returns whether a mnemonic that matches no form is certainly invalid, and not merely unknown.
/// That holds for a `cvt` between PTX's original types, since no GPU has added to those forms.
pub fn is_impossible_conversion(mnemonic: &str) -> bool {
    let original = Word::choices("$rnd|$irnd|ftz|sat|$anyint|f16|f32|f64");
    let is_original = |word| Word::from_name(word).is_some_and(|word| original.contains(&word));
    mnemonic.strip_prefix("cvt.").is_some_and(|words| words.split('.').all(is_original))
}
