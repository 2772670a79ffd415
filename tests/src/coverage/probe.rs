//! Has both engines compile an instruction's forms, under a guard that never holds, and reads the
//! JIT's remarks.

use std::collections::BTreeMap;
use std::fs;

use libtest_mimic::Failed;
use ptx_parser::isa::{self, Length, Level, Punctuation, Slot, SlotKind};
use ptx_parser::{Family, Mnemonic, Modifier, Opcode, Role};

use crate::tools;

/// Each mnemonic goes to the first of these that can hold it.
const HEADERS: [(&str, Level); 4] = [
    (".version 9.5 .target sm_90a", Level { version: (9, 5), architecture: 90, is_specific: true }),
    (
        ".version 9.5 .target sm_100",
        Level { version: (9, 5), architecture: 100, is_specific: false },
    ),
    (
        ".version 9.5 .target sm_100a",
        Level { version: (9, 5), architecture: 100, is_specific: true },
    ),
    (".version 6.0 .target sm_70", Level { version: (6, 0), architecture: 70, is_specific: false }),
];

/// Sources are registers below this number, and results start at it.
const SOURCES: usize = 12;

#[derive(Default)]
pub struct Findings {
    /// Each reason for which forms do not run, with the first of them.
    pub refused: BTreeMap<String, String>,
    inline: Vec<String>,
    routine: Vec<String>,
    host: Vec<String>,
}

fn mnemonics(opcode: Opcode) -> impl Iterator<Item = Mnemonic> {
    let is_store_to_parameter = |it: &Mnemonic| {
        it.opcode() == Opcode::St && (it.has(Modifier::Param) || it.has(Modifier::ParamFunc))
    };
    // Wider matrices add only registers.
    let is_wide =
        |it: &Mnemonic| it.opcode() == Opcode::Wgmma && it.shape.is_some_and(|shape| shape.n > 8);
    let is_plain =
        |slot: &Slot| slot.role != Some(Role::Sampler) && slot.punctuation != Punctuation::Bar;
    let forms = opcode.forms().iter().filter(move |form| form.slots.iter().all(is_plain));
    forms
        .flat_map(isa::Form::spellings)
        .filter(move |it| !is_store_to_parameter(it) && !is_wide(it))
}

/// The instruction on operands that differ in each lane, then stores that keep its results alive.
fn line(mnemonic: &Mnemonic) -> String {
    let mut stores = String::new();
    let instruction = mnemonic.with_operands(|at, slot| {
        if !matches!(slot.kind, SlotKind::Source | SlotKind::Destination) {
            return mnemonic.example_operand(slot);
        }
        let (ty, lanes) = slot.value_type(mnemonic);
        let is_result = slot.kind == SlotKind::Destination;
        let register = |lane| {
            let number = if is_result { SOURCES + lane } else { (at + lane) % SOURCES };
            let name = if ty.bits() == 1 {
                format!("%b1_{}", number % 8)
            } else {
                format!("%b{}_{number}", ty.bits())
            };
            match ty.bits() {
                _ if !is_result => {}
                1 => stores += &format!(" @{name} st.volatile.global.b8 [%out], 0;"),
                bits => stores += &format!(" st.volatile.global.b{bits} [%out], {name};"),
            }
            name
        };
        let list = (0..lanes).map(register).collect::<Vec<_>>().join(", ");
        let example = mnemonic.example_operand(slot);
        let selector_or_pair = example.find(['.', '|']).map_or("", |start| &example[start..]);
        if lanes > 1 || slot.length == Length::Derived {
            format!("{{{list}}}")
        } else {
            list + selector_or_pair
        }
    });
    match mnemonic.opcode() {
        Opcode::Brx => format!("@%never {mnemonic} %b32_0, table;"),
        Opcode::Call if mnemonic.form.slots.len() == 3 => format!("@%never {mnemonic} callee;"),
        Opcode::Call => {
            format!("mov.u64 %b64_0, callee; @%never {mnemonic} %b64_0, (), prototype;")
        }
        _ => format!("@%never {instruction};{stores}"),
    }
}

/// The instructions start on line 3.
fn kernel(header: &str, lines: &[String]) -> String {
    let mut start = isa::declarations(true).replace('\n', " ");
    start += ".reg .b64 %out; .reg .b32 %word; .reg .pred %never; ld.param.u64 %out, [out]; \
              mov.u32 %word, %tid.x; mad.wide.u32 %out, %word, 256, %out; \
              ld.global.u32 %word, [%out]; setp.ne.u32 %never, %word, 0;";
    let text = lines.join("\n");
    for (number, bits) in
        (0..SOURCES).flat_map(|number| [1, 8, 16, 32, 64, 128].map(|bits| (number, bits)))
    {
        let name = format!("%b{bits}_{number}");
        let place = format!("[%out+{}]", 16 * number + 16);
        start += &match bits {
            _ if !text.contains(&name) => continue,
            1 => format!(" ld.global.u32 %word, {place}; setp.ne.u32 {name}, %word, 0;"),
            _ => format!(" ld.global.b{bits} {name}, {place};"),
        };
    }
    format!(
        "// ptxrun: --grid 1 --block 32 --arg buf:u8:8192\n\
         {header} .address_size 64 .func callee() {{ ret; }} .entry probe(.param .u64 out) {{ {start} \
         table: .branchtargets end; prototype: .callprototype _ ();\n{text}\nend:\n}}\n"
    )
}

impl Findings {
    pub fn of(opcode: Opcode) -> Result<Self, Failed> {
        let mut groups = [const { Vec::new() }; HEADERS.len()];
        for mnemonic in mnemonics(opcode) {
            let position =
                HEADERS.iter().position(|(_, level)| mnemonic.objection(*level).is_none());
            position.into_iter().for_each(|at| groups[at].push(mnemonic.clone()));
        }
        let mut findings = Self::default();
        // Each suspension multiplies the code that follows it.
        let chunk =
            if matches!(opcode.family(), Family::Control | Family::Matrix) { 12 } else { 100 };
        for ((header, _), group) in HEADERS.iter().zip(groups) {
            group.chunks(chunk).try_for_each(|mnemonics| findings.probe(header, mnemonics))?;
        }
        Ok(findings)
    }

    fn probe(&mut self, header: &str, mnemonics: &[Mnemonic]) -> Result<(), Failed> {
        let file = tools::kept_file("coverage", &format!("{:?}.ptx", mnemonics[0].opcode()))?;
        let mut mnemonics = mnemonics.to_vec();
        let launch = |engine| {
            let mut command = tools::file_command(engine, &file)?;
            let output = command.args(["--remarks"]).output()?;
            let report = String::from_utf8_lossy(&output.stderr).into_owned();
            Ok::<_, Failed>((output.status.code(), report, tools::describe(&command, &output)))
        };
        loop {
            fs::write(&file, kernel(header, &mnemonics.iter().map(line).collect::<Vec<_>>()))?;
            let (status, report, description) = launch("emulator")?;
            if status == Some(0) {
                break;
            }
            let (at, reason) = refusal(&report).filter(|_| status == Some(2)).ok_or(description)?;
            self.refused.entry(reason).or_insert(mnemonics.remove(at).to_string());
        }
        // The remarks of the best back end could depend on the processor.
        let (status, remarks, description) = launch("cranelift")?;
        if status != Some(0) {
            return Err(description.into());
        }
        for (at, mnemonic) in mnemonics.iter().enumerate() {
            let says = |text| remarks.contains(&format!("line {}: {text}", at + 3));
            let list = match (says("a call of the host"), says("a vector routine")) {
                (true, _) => &mut self.host,
                (_, true) => &mut self.routine,
                _ => &mut self.inline,
            };
            list.push(mnemonic.to_string());
        }
        Ok(())
    }

    pub fn code(&self) -> String {
        let usual = if self.routine.is_empty() { "vector" } else { "routine" };
        match &self.host[..] {
            [] => usual.into(),
            _ if self.inline.is_empty() && self.routine.is_empty() => "host".into(),
            [first, ..] => format!("{usual}; host for forms such as `{first}`"),
        }
    }
}

/// The position of the instruction that an error is about, and what it says after the mnemonic.
fn refusal(report: &str) -> Option<(usize, String)> {
    let line: usize = report
        .split_once(".ptx:")?
        .1
        .split(|it: char| !it.is_ascii_digit())
        .next()?
        .parse()
        .ok()?;
    Some((line.checked_sub(3)?, report.split_once("`: ")?.1.lines().next()?.into()))
}
