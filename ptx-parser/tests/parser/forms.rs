//! The table against `ptxas`, in both directions.

use std::collections::BTreeSet;

use ptx_parser::{LineIndex, Mnemonic, Role, StatementKind, Type, parse};

use crate::samples::{self, Sample, level, samples};
use crate::toolkit::ptxas;

#[test]
fn every_form_parses_prints_as_written_and_is_valid_ptx() {
    for sample in samples() {
        let text = sample.text(&sample.lines);
        let module =
            parse(&text).unwrap_or_else(|error| panic!("{error}: {}", &text[error.span.range()]));
        let body = module.functions[0].body.as_ref().unwrap();
        let instructions =
            body.statements.iter().filter(|it| matches!(it.kind, StatementKind::Instruction(_)));
        let printed =
            instructions.map(|statement| module.show_statement(body, &statement.kind).to_string());
        assert!(printed.eq(sample.lines.iter().map(|line| format!("{line};"))));
        let refused = refused_by_ptxas(&sample);
        assert!(
            refused.is_empty(),
            "{:#?}",
            refused.iter().map(|&at| &sample.lines[at]).collect::<Vec<_>>()
        );
    }
}

/// A last line that is wrong keeps `ptxas` from generating code. After a fatal error, it reads the
/// rest anew.
fn refused_by_ptxas(sample: &Sample) -> BTreeSet<usize> {
    let lines = [&sample.lines[..], &["add.s32 %b1_0, 1, 1".into()]].concat();
    let mut refused = BTreeSet::new();
    let mut start = 0;
    while start < lines.len() {
        let complaints = ptxas(&sample.text(&lines[start..]), &sample.architecture()).unwrap_err();
        let position = |line: &str| {
            let (number, kind) = line.split_once(", line ")?.1.split_once("; ")?;
            let number: usize = number.parse().ok().filter(|_| kind.starts_with(['e', 'f']))?;
            Some(start + number - Sample::FIRST_LINE)
        };
        let positions: Vec<_> = complaints.lines().filter_map(position).collect();
        start = positions.iter().max().unwrap_or_else(|| panic!("{complaints}")) + 1;
        refused.extend(positions);
    }
    refused.remove(&sample.lines.len());
    refused
}

/// Whether the line is an error, which must then be on that line, or an instruction that cannot
/// run.
fn is_refused(sample: &Sample, line: &String) -> bool {
    let text = sample.text(std::slice::from_ref(line));
    match parse(&text) {
        Ok(module) => {
            let statements = &module.functions[0].body.as_ref().unwrap().statements;
            statements.iter().any(|statement| matches!(statement.kind, StatementKind::Unknown(_)))
        }
        Err(error) => {
            assert_eq!(
                LineIndex::new(&text).line(error.span) as usize,
                Sample::FIRST_LINE,
                "{line}"
            );
            true
        }
    }
}

fn assert_same_verdicts(sample: &Sample) {
    let refused = refused_by_ptxas(sample);
    let differs = |(at, line): &(usize, &String)| is_refused(sample, line) != refused.contains(at);
    let describe = |(at, line)| {
        format!("ptxas {} {line}", if refused.contains(&at) { "refuses" } else { "takes" })
    };
    let differences: Vec<_> =
        sample.lines.iter().enumerate().filter(differs).map(describe).collect();
    assert!(differences.is_empty(), "{:?}: {differences:#?}", sample.level);
}

#[test]
fn older_versions_and_targets_refuse_what_ptxas_refuses() {
    // The specification rules out a depth with integer coordinates, which `ptxas` sometimes lets
    // pass.
    let is_comparable = |mnemonic: &Mnemonic| {
        let has_depth = mnemonic.form.slots.iter().any(|slot| slot.role == Some(Role::Depth));
        !samples::has_sampler(mnemonic) && (!has_depth || mnemonic.types[1] == Type::F32)
    };
    let mnemonics: Vec<_> = samples::mnemonics().filter(is_comparable).collect();
    for level in [
        level((6, 0), 30, false),
        level((6, 5), 75, false),
        level((7, 4), 80, false),
        level((8, 6), 100, false),
        level((9, 0), 90, false),
        level((9, 3), 90, false),
    ] {
        let has_registers = |line: &String| level.version >= (8, 3) || !line.contains("%b128");
        assert_same_verdicts(&Sample {
            level,
            lines: mnemonics.iter().map(|it| it.example()).filter(has_registers).collect(),
        });
    }
}

#[test]
fn odd_operands_and_modifiers_get_the_verdict_of_ptxas() {
    let lines = include_str!("verdicts.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("//"));
    let spell_out = |line: &str| {
        let registers = [("%p", 1), ("%c", 8), ("%h", 16), ("%r", 32), ("%d", 64), ("%q", 128)];
        registers.iter().fold(line.to_owned(), |line, (short, bits)| {
            line.replace(short, &format!("%b{bits}_0"))
        })
    };
    assert_same_verdicts(&Sample {
        level: level((9, 5), 90, true),
        lines: lines.map(spell_out).collect(),
    });
}
