//! The two engines must agree on every instruction form: on edge and random values, with varying,
//! uniform, affine and immediate operands, and with all or only some lanes active.

pub mod forms;
mod sequences;
mod values;

use std::collections::BTreeMap;
use std::fs;

use libtest_mimic::{Failed, Trial};

use self::forms::Form;
use self::values::{Kind, values};
use crate::seeds::Dice;
use crate::tools;

const EDGES: usize = 32;
/// The first `EDGES * EDGES` threads take every pair of edge values, and the rest take random ones.
const BLOCKS: usize = EDGES;
const THREADS_IN_BLOCK: usize = 59;
const THREADS: usize = BLOCKS * THREADS_IN_BLOCK;
const ROWS_IN_A_KERNEL: usize = 240;
const FORMS_FOR_PTXAS: usize = 500;

pub fn trials() -> Vec<Trial> {
    let mut families: BTreeMap<_, Vec<Form>> = BTreeMap::new();
    for form in all_forms() {
        families
            .entry((form.name.split('.').next().unwrap().to_owned(), form.kinds.clone()))
            .or_default()
            .push(form);
    }
    let mut trials = vec![Trial::test("instruction::forms_are_valid", forms_are_valid)];
    for ((opcode, kinds), family) in families {
        let kinds: Vec<_> = kinds.iter().map(|kind| format!("{kind:?}").to_lowercase()).collect();
        let mut kernels = Vec::<Vec<Form>>::new();
        let mut rows = 0;
        for form in family {
            rows += if form.is_typical { 20 } else { 2 };
            kernels.resize_with(rows / ROWS_IN_A_KERNEL + 1, Vec::new);
            kernels[rows / ROWS_IN_A_KERNEL].push(form);
        }
        for (part, forms) in kernels.into_iter().enumerate() {
            let name = format!("{opcode}-{}-{part}", kinds.join("-"));
            trials
                .push(Trial::test(format!("instruction::{name}"), move || compare(&name, &forms)));
        }
    }
    trials
}

fn all_forms() -> impl Iterator<Item = Form> {
    forms::from_table().into_iter().chain(sequences::all())
}

const HEADER: &str = ".version 9.5\n.target sm_120a\n.address_size 64\n";

/// What a form may name besides its operands.
const SCRATCH: &str =
    ".reg .b64 %global_cell, %shared_cell, %local_cell, %spare64; .reg .b32 %members, %spare32;
.reg .b16 %spare16; .reg .pred %spare1;\n";

fn register_type(kind: Kind) -> String {
    if kind == Kind::Pred { "pred".into() } else { format!("b{}", kind.bits()) }
}

fn instantiate(form: &Form, operand: impl Fn(usize) -> String) -> String {
    (0..form.kinds.len())
        .fold(form.text.clone(), |text, i| text.replace(&format!("${i}"), &operand(i)))
}

fn forms_are_valid() -> Result<(), Failed> {
    let forms: Vec<_> = all_forms().collect();
    forms.chunks(FORMS_FOR_PTXAS).try_for_each(|forms| {
        let mut text = format!("{HEADER}.entry forms() {{\n{SCRATCH}");
        text += ".reg .pred %pred_<5>; .reg .b8 %b8_<5>; .reg .b16 %b16_<5>; .reg .b32 %b32_<5>; .reg .b64 %b64_<5>;\n";
        for form in forms {
            text += &(instantiate(form, |i| format!("%{}_{i}", register_type(form.kinds[i]))) + ";\n");
        }
        text += "}\n";
        fs::write(tools::kept_file("instructions", "forms.ptx")?, &text)?;
        tools::assemble("forms.ptx", &text)
    })
}

#[derive(Clone, Copy, Debug)]
enum Source {
    Varying,
    Uniform,
    /// The uniform value plus the thread's index, which wraps around within a block for some edges.
    Affine,
    Immediate(u64),
}

#[derive(Clone, Copy, Debug)]
enum Lanes {
    All,
    Guarded,
    Branched,
}

struct Variant<'a> {
    form: &'a Form,
    sources: Vec<Source>,
    lanes: Lanes,
}

fn variants<'a>(form: &'a Form, tables: &[Vec<u64>], dice: &Dice) -> Vec<Variant<'a>> {
    let operands = tables.len();
    let immediate = |i: usize| match form.kinds[i + 1] {
        kind if !kind.has_literals() || !form.takes_literals => Source::Uniform,
        _ => Source::Immediate(tables[i][dice.below(THREADS as u32 * 2 / 3) as usize]),
    };
    let affine =
        |i: usize| if form.kinds[i + 1].is_integer() { Source::Affine } else { Source::Varying };
    let one = |i, special, rest: &dyn Fn(usize) -> Source| -> Vec<_> {
        (0..operands).map(|j| if j == i { special } else { rest(j) }).collect()
    };
    let mut all = Vec::new();
    let mut add = |sources, lanes| all.push(Variant { form, sources, lanes });
    add(vec![Source::Varying; operands], Lanes::All);
    add(vec![Source::Varying; operands], Lanes::Guarded);
    if !form.is_typical {
        return all;
    }
    add(vec![Source::Varying; operands], Lanes::Branched);
    add(vec![Source::Uniform; operands], Lanes::All);
    add(vec![Source::Uniform; operands], Lanes::Branched);
    add((0..operands).map(immediate).collect(), Lanes::All);
    add((0..operands).map(affine).collect(), Lanes::All);
    for i in (0..operands).filter(|_| operands > 1) {
        add(one(i, Source::Uniform, &|_| Source::Varying), Lanes::All);
        add(one(i, affine(i), &|_| Source::Uniform), Lanes::All);
        add(one(i, affine(i), &immediate), Lanes::All);
        add(one(i, immediate(i), &|_| Source::Uniform), Lanes::All);
        for lanes in [Lanes::All, Lanes::All, Lanes::Guarded] {
            add(one(i, immediate(i), &|_| Source::Varying), lanes);
        }
    }
    all
}

fn load(register: &str, kind: Kind, table: usize, index: &str) -> String {
    let ty = register_type(kind);
    let read = match kind {
        Kind::Pred => format!("ld.global.u32 %word, [%address]; setp.ne.u32 {register}, %word, 0;"),
        _ => format!("ld.global.{ty} {register}, [%address];"),
    };
    format!(
        ".reg .{ty} {register}; mov.u64 %address, table{table}; mad.wide.u32 %address, {index}, 8, %address; {read}\n"
    )
}

impl Variant<'_> {
    fn instruction(&self) -> String {
        instantiate(self.form, |i| {
            match (i.checked_sub(1).map(|i| self.sources[i]), self.form.kinds[i]) {
                (None, _) => "%result".into(),
                (Some(Source::Immediate(bits)), Kind::F32 | Kind::Angle) => format!("0f{bits:08x}"),
                (Some(Source::Immediate(bits)), Kind::F64) => format!("0d{bits:016x}"),
                (Some(Source::Immediate(bits)), _) => format!("{bits:#x}"),
                (Some(source), _) => format!("%{source:?}{i}").to_lowercase(),
            }
        })
    }

    /// Runs the instruction, and stores its result in row `row` of the output.
    fn text(&self, row: usize) -> String {
        let kind = self.form.kinds[0];
        let instruction = self.instruction();
        let ty = register_type(kind);
        let place = format!("[%out+{}]", row * THREADS * 8);
        let run = match self.lanes {
            Lanes::All => format!("{instruction};"),
            Lanes::Guarded => format!("@%active {};", instruction.replace("; ", "; @%active ")),
            Lanes::Branched => format!("@!%active bra skip{row}; {instruction}; skip{row}:"),
        };
        let store = match kind {
            Kind::Pred => format!("selp.u32 %word, 1, 0, %result; st.global.u32 {place}, %word;"),
            _ => format!("st.global.{ty} {place}, %result;"),
        };
        let preset = if kind == Kind::B8 { "cvt.u8.u32".into() } else { format!("mov.{ty}") };
        let members = match self.lanes {
            _ if !instruction.contains("%members") => "",
            Lanes::All => "mov.b32 %members, -1; ",
            _ => "vote.sync.ballot.b32 %members, %active, -1; ",
        };
        format!("{members}{preset} %result, 1; {run} {store}\n")
    }
}

fn kernel(kinds: &[Kind], tables: &[Vec<u64>], rows: &[Variant]) -> String {
    let size = rows.len() * THREADS;
    let mut text = format!(
        "// ptxrun: --grid {BLOCKS} --block {THREADS_IN_BLOCK} --arg buf:u64:{size}\n{HEADER}"
    );
    for (i, table) in tables.iter().enumerate() {
        let list: Vec<_> = table.iter().map(|value| format!("{value:#x}")).collect();
        text += &format!(".global .u64 table{}[{THREADS}] = {{{}}};\n", i + 1, list.join(","));
    }
    text += &format!(
        ".entry instructions(.param .u64 out) {{
.reg .b32 %thread, %block, %global, %word; .reg .b64 %out, %address; .reg .pred %active; .reg .{} %result;
mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x; mad.lo.u32 %global, %block, {THREADS_IN_BLOCK}, %thread;
ld.param.u64 %out, [out]; mad.wide.u32 %out, %global, 8, %out;
mul.lo.u32 %word, %global, 0x9e3779b1; setp.gt.u32 %active, %word, 0x50000000;\n",
        register_type(kinds[0])
    );
    text += SCRATCH;
    if rows.iter().any(|row| row.form.text.contains("_cell")) {
        text += &format!(
            ".global .align 32 .b8 all[{THREADS}][32]; .shared .align 32 .b8 block[{THREADS_IN_BLOCK}][32];
.local .align 32 .b8 own[32]; mov.u64 %local_cell, own;
mov.u64 %address, all; mad.wide.u32 %global_cell, %global, 32, %address;
mov.u64 %address, block; mad.wide.u32 %shared_cell, %thread, 32, %address;\n"
        );
    }
    for (i, &kind) in kinds.iter().enumerate().skip(1) {
        text += &load(&format!("%varying{i}"), kind, i, "%global");
        text += &load(&format!("%uniform{i}"), kind, i, "%block");
        if kind.is_integer() {
            let bits = kind.bits();
            let affine = format!("%affine{i}");
            text += &format!(".reg .b{bits} {affine}; cvt.u{bits}.u32 {affine}, %thread; ");
            text += &format!("add.u{bits} {affine}, {affine}, %uniform{i};\n");
        }
    }
    text.extend(rows.iter().enumerate().map(|(row, variant)| variant.text(row)));
    text + "}\n"
}

fn compare(name: &str, forms: &[Form]) -> Result<(), Failed> {
    let dice = Dice::new(name.bytes().map(u64::from).sum());
    let kinds = &forms[0].kinds;
    let tables: Vec<_> =
        (1..kinds.len()).map(|operand| values(kinds[operand], operand, &dice)).collect();
    let rows: Vec<_> = forms.iter().flat_map(|form| variants(form, &tables, &dice)).collect();
    let file = tools::kept_file("instructions", &format!("{name}.ptx"))?;
    fs::write(&file, kernel(kinds, &tables, &rows))?;

    let emulated = tools::first_buffer("emulator", &file)?;
    let compiled =
        tools::backends().map(|engine| Ok((engine, tools::first_buffer(engine, &file)?)));
    let compiled: Vec<_> = compiled.collect::<Result<_, Failed>>()?;
    let mut differences = Vec::new();
    // Even an approximate result has the same bits on every back end.
    if kinds[0] != Kind::F64 && compiled.iter().any(|it| it.1 != compiled[0].1) {
        differences.push("the back ends differ from each other".to_owned());
    }
    for ((row, variant), (engine, compiled)) in
        rows.iter().enumerate().flat_map(|row| compiled.iter().map(move |it| (row, it)))
    {
        let result = |bytes: &[u8], thread: usize| {
            u64::from_le_bytes(bytes.as_chunks().0[row * THREADS + thread])
        };
        let results = |thread| (result(&emulated, thread), result(compiled, thread));
        if let Some(thread) = (0..THREADS).find(|&thread| {
            !kinds[0].agrees(&variant.form.name, results(thread).0, results(thread).1)
        }) {
            let operand = |(source, table): (&Source, &Vec<u64>)| match *source {
                Source::Varying => table[thread],
                Source::Uniform => table[thread / THREADS_IN_BLOCK],
                Source::Affine => table[thread / THREADS_IN_BLOCK]
                    .wrapping_add((thread % THREADS_IN_BLOCK) as u64),
                Source::Immediate(bits) => bits,
            };
            let operands: Vec<_> = variant.sources.iter().zip(&tables).map(operand).collect();
            let instruction = variant.instruction();
            let lanes = variant.lanes;
            let (a, b) = results(thread);
            differences.push(format!(
                "{instruction} ({lanes:?}) of {operands:x?}: emulator {a:#x}, {engine} {b:#x}"
            ));
        }
    }
    if differences.is_empty() {
        Ok(())
    } else {
        Err(format!("{}\n{}", file.display(), differences.join("\n")).into())
    }
}
