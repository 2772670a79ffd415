//! The table's forms as cases with one result: computations, accesses to memory of the thread's
//! own, and collectives. The other instructions need a set-up, and have tests of their own.

use std::collections::HashSet;

use ptx_parser::isa::{self, Parts, Slot, SlotKind, SlotType};
use ptx_parser::{Family, Mnemonic, Modifier, Opcode, Role, Type};

use super::values::Kind;
use crate::seeds::Dice;

/// A form with more mnemonics than this gets a sample of about so many, besides its spellings.
const SAMPLE: u32 = 48;

pub struct Form {
    /// The mnemonic under test.
    pub name: String,
    /// PTX in which `$0` is the result, and `$1` and up are the operands.
    pub text: String,
    /// The result's kind, then each operand's.
    pub kinds: Vec<Kind>,
    /// Whether it also runs with uniform, affine and constant operands, which the JIT compiles in
    /// other ways.
    pub is_typical: bool,
    pub takes_literals: bool,
}

pub fn from_table() -> Vec<Form> {
    let is_exhaustive = std::env::var_os("PTXRUN_TEST_EVERY_FORM").is_some();
    let dice = Dice::new(0);
    let mut cases = Vec::new();
    for form in isa::forms().filter(|form| has_cases(form.opcode)) {
        let spellings = form.spellings();
        let mut seen: HashSet<_> = spellings.iter().map(Mnemonic::to_string).collect();
        let opcode = form.opcode;
        let count = form.mnemonic_count() as u32;
        let is_access = opcode.family() == Family::Memory;
        // Most modifiers of an access are hints, so their combinations are not worth a run each.
        let is_whole = !is_access && (is_exhaustive || count <= SAMPLE);
        let numbers: Vec<_> = if is_whole {
            (0..count).collect()
        } else {
            (0..SAMPLE / 2).map(|_| dice.below(count)).collect()
        };
        let others = numbers.into_iter().filter_map(|number| form.mnemonic(number as usize));
        let others = others.filter(|it| seen.insert(it.to_string())).map(|it| (it, false));
        let is_varied = !is_access && opcode.family() != Family::Video;
        let spellings = spellings
            .into_iter()
            .enumerate()
            .map(|(at, it)| (it, at == 0 || (is_varied && opcode != Opcode::Set)));
        for (mnemonic, is_typical) in
            spellings.chain(others).filter(|(mnemonic, _)| suits(mnemonic))
        {
            let takes_literals = !is_access
                && opcode.family() != Family::Video
                && mnemonic.types.iter().all(|ty| ty.half().is_none());
            for (text, kinds) in texts(&mnemonic, &dice) {
                cases.push(Form {
                    name: mnemonic.to_string(),
                    text,
                    kinds,
                    is_typical,
                    takes_literals,
                });
            }
        }
    }
    cases
}

pub fn has_cases(opcode: Opcode) -> bool {
    use Opcode::*;
    match opcode.family() {
        Family::Arithmetic | Family::Logic | Family::Video => true,
        _ => matches!(
            opcode,
            Mov | Cvt | CvtPack | Ld | St | Atom | Red | Shfl | Vote | Match | Redux
        ),
    }
}

fn suits(mnemonic: &Mnemonic) -> bool {
    use Modifier::*;
    let level = isa::Level { version: (9, 5), architecture: 120, is_specific: true };
    let is_own_memory =
        ![Const, Param, ParamEntry, ParamFunc, Nc, ReadOnly].iter().any(|&word| mnemonic.has(word));
    mnemonic.objection(level).is_none() && is_own_memory && !mnemonic.types.contains(&Type::B128)
}

fn kind(mnemonic: &Mnemonic, at: usize) -> Kind {
    use Opcode::*;
    let slot = &mnemonic.form.slots[at];
    let (ty, _) = slot.value_type(mnemonic);
    match (mnemonic.opcode(), at) {
        (Shl | Shr | Shf | Bfe | Bfi | Szext, _) if slot.ty == SlotType::Fixed(Type::U32) => {
            Kind::Count
        }
        (Bmsk, 1..) | (Fns, 3) => Kind::Count,
        (Fns, 2) => Kind::Lane,
        (Sin | Cos, 1) => Kind::Angle,
        _ if ty.bits() == 8 && slot.takes_wider(mnemonic) => Kind::B16,
        _ => Kind::of(ty),
    }
}

/// A vector with `last` as its last element, or `last` alone.
fn vector(lanes: usize, others: &str, last: &str) -> String {
    if lanes == 1 {
        last.into()
    } else {
        format!("{{{}{last}}}", format!("{others}, ").repeat(lanes - 1))
    }
}

fn selector(slot: &Slot, dice: &Dice) -> String {
    let Some(parts) = slot.parts.filter(|&parts| parts == Parts::Merge || dice.percent(70)) else {
        return String::new();
    };
    let Parts::Each(bits) = parts else {
        return dice.pick(&[".b0", ".b1", ".b2", ".b3", ".h0", ".h1"]).into();
    };
    let (letter, lanes) = if bits == 8 { ('b', 4) } else { ('h', 2) };
    let mask = 1 + dice.below((1 << lanes) - 1);
    let digits = (0..lanes).rev().filter_map(|lane| match slot.kind {
        SlotKind::Destination => (mask >> lane & 1 == 1).then_some(lane),
        _ => Some(dice.below(2 * lanes)),
    });
    format!(".{letter}{}", digits.map(|digit| digit.to_string()).collect::<String>())
}

/// One text for each result that the instruction has, with the kinds of that result and of the
/// operands.
fn texts(mnemonic: &Mnemonic, dice: &Dice) -> Vec<(String, Vec<Kind>)> {
    use Opcode::*;
    let opcode = mnemonic.opcode();
    let slots = &mnemonic.form.slots;
    let lanes = mnemonic.lanes();
    let is_access = opcode.family() == Family::Memory;
    let value = kind(mnemonic, usize::from(matches!(opcode, St | Red)));
    let space = mnemonic.modifiers.iter().find(|word| word.is_state_space());
    let space = space.and_then(|word| word.name().split("::").next()).unwrap_or("global");
    let cell = format!("[%{space}_cell]");
    let spare = format!("%spare{}", value.bits());
    let negated = dice.pick(&[&[][..], &[1], &[2], &[3], &[1, 2], &[1, 2, 3]]);

    // The first operand of an access is what its cell holds before.
    let mut kinds = vec![value; 1 + usize::from(is_access)];
    let text = mnemonic.with_operands(|at, slot| match slot.kind {
        SlotKind::Destination => vector(lanes, &spare, "$0") + &selector(slot, dice),
        SlotKind::Address => cell.clone(),
        SlotKind::Constant => dice.below(256).to_string(),
        _ if slot.role == Some(Role::Policy) => "0".into(),
        _ if matches!(opcode, Shfl | Vote | Match | Redux) && at + 1 == slots.len() => {
            "%members".into()
        }
        _ => {
            kinds.push(kind(mnemonic, at));
            let sign = if slot.may_be_negated && negated.contains(&at) { "-" } else { "" };
            let operand = format!("{sign}${}{}", kinds.len() - 1, selector(slot, dice));
            vector(slot.value_type(mnemonic).1, "$1", &operand)
        }
    });

    let ty = mnemonic.types[0];
    let mut texts = match opcode {
        Ld | St | Atom | Red => {
            let plain = format!(
                "{space}{}.b{}",
                if lanes > 1 { format!(".v{lanes}") } else { String::new() },
                ty.bits()
            );
            let text = format!("st.{plain} {cell}, {}; {text}", vector(lanes, "$1", "$1"));
            let bits = ty.bits();
            let last = (lanes - 1) * ty.bits() as usize / 8;
            let stored = format!("{text}; ld.{space}.b{bits} $0, [%{space}_cell+{last}]");
            [matches!(opcode, Ld | Atom).then_some(text), (opcode != Ld).then_some(stored)]
                .into_iter()
                .flatten()
                .collect()
        }
        AddCc | Addc | SubCc | Subc | MadCc | Madc => {
            let carry_out = if mnemonic.has(Modifier::Cc) {
                format!("; addc.{ty} $0, $0, 0")
            } else {
                String::new()
            };
            vec![format!("add.cc.{ty} $0, $1, $2; {text}{carry_out}")]
        }
        _ if slots[0].may_be_paired => vec![text.replacen("$0", "$0|%spare1", 1)],
        _ => vec![text],
    }
    .into_iter()
    .map(|text: String| (text, kinds.clone()))
    .collect::<Vec<_>>();
    if slots[0].may_be_paired {
        let flag = texts[0].0.replacen("$0|%spare1", &format!("{spare}|$0"), 1);
        texts.push((flag, [&[Kind::Pred], &kinds[1..]].concat()));
    }
    texts
}
