//! Modules of instructions generated from the table: for each form, one with each choice of each
//! suffix.

use ptx_parser::isa::{self, Form, Level};
use ptx_parser::{Mnemonic, Modifier, Opcode, Role};

pub struct Sample {
    pub level: Level,
    pub lines: Vec<String>,
}

pub const fn level(version: (u32, u32), architecture: u32, is_specific: bool) -> Level {
    Level { version, architecture, is_specific }
}

/// Leaves out calls, `st.param` and branch tables, which need declarations.
pub fn mnemonics() -> impl Iterator<Item = Mnemonic> {
    isa::forms().flat_map(Form::spellings).filter(|mnemonic| match mnemonic.opcode() {
        Opcode::St => !mnemonic.has(Modifier::Param) && !mnemonic.has(Modifier::ParamFunc),
        opcode => !matches!(opcode, Opcode::Call | Opcode::Brx),
    })
}

pub fn has_sampler(mnemonic: &Mnemonic) -> bool {
    mnemonic.form.slots.iter().any(|slot| slot.role == Some(Role::Sampler))
}

/// Each valid mnemonic is in the first module that can hold it.
pub fn samples() -> Vec<Sample> {
    let levels = [
        level((9, 5), 90, true),
        level((9, 5), 100, false),
        level((9, 5), 100, true),
        level((6, 0), 70, false),
    ];
    let mut samples = Vec::from(levels.map(|level| Sample { level, lines: Vec::new() }));
    let mut with_samplers = Sample { level: levels[0], lines: Vec::new() };
    for mnemonic in mnemonics() {
        let Some(at) = levels.iter().position(|&level| mnemonic.objection(level).is_none()) else {
            continue;
        };
        let sample = if has_sampler(&mnemonic) { &mut with_samplers } else { &mut samples[at] };
        sample.lines.push(format!("@%b1_7 {}", mnemonic.example()));
    }
    samples.push(with_samplers);
    samples
}

impl Sample {
    pub const FIRST_LINE: usize = 2;

    pub fn target(&self) -> String {
        format!("sm_{}{}", self.level.architecture, if self.level.is_specific { "a" } else { "" })
    }

    /// The oldest GPU that `ptxas` can compile it for.
    pub fn architecture(&self) -> String {
        if self.level.architecture < 75 { "sm_75".into() } else { self.target() }
    }

    /// A module whose function `f` has these instructions, one on each line from
    /// [`Self::FIRST_LINE`] on.
    pub fn text(&self, lines: &[String]) -> String {
        let (major, minor) = self.level.version;
        let is_independent = lines.iter().any(|line| line.contains("sampler,"));
        let (mode, sampler) = if is_independent {
            (", texmode_independent", ".global .samplerref sampler;")
        } else {
            ("", "")
        };
        let registers =
            isa::declarations(self.level.version >= (8, 3) && self.level.architecture >= 70);
        format!(
            ".version {major}.{minor} .target {}{mode} .address_size 64 {sampler} .global .texref texture; \
             .visible .func f() {{ {}\n{};\nend:\n}}\n",
            self.target(),
            registers.replace('\n', " "),
            lines.join(";\n")
        )
    }
}
