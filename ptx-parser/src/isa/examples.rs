//! Instructions generated from the table, for the tests and the coverage page.

use super::{Form, Length, Modifier, Parts, Punctuation, Role, Slot, SlotKind, Word};
use crate::Mnemonic;

/// Returns the declarations of the registers that [`Mnemonic::example`] uses: `%b32_0`, `%b1_0` and
/// so on.
pub fn declarations(with_b128: bool) -> String {
    let widths = [8, 16, 32, 64, 128].into_iter().filter(|&bits| with_b128 || bits < 128);
    let registers = widths.map(|bits| format!(".reg .b{bits} %b{bits}_<128>;\n"));
    registers.chain([".reg .pred %b1_<8>;\n".into()]).collect()
}

impl Form {
    /// Returns the number of ways to choose the form's suffixes.
    pub fn mnemonic_count(&self) -> usize {
        self.suffixes
            .iter()
            .map(|suffix| suffix.choices.len() + usize::from(suffix.optional))
            .product()
    }

    /// Returns the mnemonic with this number, which must be below [`Self::mnemonic_count`]. The
    /// number is read in mixed radix, with one digit for each suffix.
    pub fn mnemonic(&'static self, mut number: usize) -> Option<Mnemonic> {
        let words = self.suffixes.iter().filter_map(|suffix| {
            let count = suffix.choices.len() + usize::from(suffix.optional);
            let choice = number % count;
            number /= count;
            suffix.choices.get(choice).copied()
        });
        self.read(&words.collect::<Vec<_>>())
    }

    /// Returns every mnemonic of this form.
    pub fn mnemonics(&'static self) -> impl Iterator<Item = Mnemonic> {
        (0..self.mnemonic_count()).filter_map(|number| self.mnemonic(number))
    }

    /// Returns a few mnemonics that together use each choice of each suffix: a usual one, and each
    /// that differs from it in one suffix.
    pub fn spellings(&'static self) -> Vec<Mnemonic> {
        let usual = |choices: &[Word]| {
            *choices
                .iter()
                .find(|word| matches!(word, Word::Type(ty) if ty.bits() == 32))
                .unwrap_or(&choices[0])
        };
        let spell = |varied: Option<(usize, Word)>| {
            let words = self.suffixes.iter().enumerate().filter_map(|(at, suffix)| match varied {
                Some((position, word)) if position == at => Some(word),
                // `.aligned` stays, since current versions of PTX require it on `wmma`.
                _ if suffix.optional && suffix.choices != [Word::Modifier(Modifier::Aligned)] => {
                    None
                }
                _ => Some(usual(&suffix.choices)),
            });
            self.read(&words.collect::<Vec<_>>())
        };
        let variations = self.suffixes.iter().enumerate().flat_map(|(at, suffix)| {
            let others = suffix
                .choices
                .iter()
                .filter(move |&&it| suffix.optional || it != usual(&suffix.choices));
            others.map(move |&word| Some((at, word)))
        });
        [None].into_iter().chain(variations).filter_map(spell).collect()
    }
}

impl Mnemonic {
    /// Writes an instruction with this mnemonic, without its semicolon. `operand` gives the text of
    /// each operand from its index and its slot.
    pub fn with_operands(&self, mut operand: impl FnMut(usize, &Slot) -> String) -> String {
        let mut text = self.to_string();
        for (at, slot) in self.form.slots.iter().enumerate() {
            let (before, after) = slot.punctuation.around(at == 0);
            text.extend([before, &operand(at, slot), after]);
        }
        text
    }

    /// Writes an instruction on the registers of [`declarations`]. It may also name the label `end`
    /// and the variables `texture` and `sampler`.
    pub fn example(&self) -> String {
        self.with_operands(|_, slot| self.example_operand(slot))
    }

    /// Writes an operand that fits the slot, as [`Self::example`] does.
    pub fn example_operand(&self, slot: &Slot) -> String {
        let has_sampler = self.form.slots.iter().any(|slot| slot.role == Some(Role::Sampler));
        match slot.kind {
            SlotKind::Address if slot.role == Some(Role::Sampler) => "sampler".into(),
            SlotKind::Address if slot.role == Some(Role::Handle) && has_sampler => "texture".into(),
            SlotKind::Address if slot.punctuation == Punctuation::Open => "%b64_0".into(),
            SlotKind::Address => "[%b64_0]".into(),
            SlotKind::Sink => "_".into(),
            SlotKind::Constant => {
                slot.values.and_then(|values| values.iter().next()).unwrap_or(4).to_string()
            }
            SlotKind::Label | SlotKind::List => "end".into(),
            SlotKind::Destination | SlotKind::Source => {
                let (ty, lanes) = slot.value_type(self);
                let bits = if slot.takes_wider(self) { ty.bits().max(16) } else { ty.bits() };
                let registers: Vec<_> = (0..lanes).map(|lane| format!("%b{bits}_{lane}")).collect();
                let value = match lanes > 1 || slot.length == Length::Derived {
                    true => format!("{{{}}}", registers.join(", ")),
                    false => registers.concat(),
                };
                let ending = match slot.parts {
                    Some(Parts::One | Parts::Merge) => ".h1",
                    Some(Parts::Each(16)) => ".h10",
                    Some(Parts::Each(_)) => ".b3210",
                    None if slot.may_be_paired => "|%b1_1",
                    None => "",
                };
                value + ending
            }
        }
    }
}
