//! Tensor-core instructions in every shape and type, against host code. Its layouts follow the
//! formulas of the specification element by element, and its sums are exact, so both engines must
//! give the same bits.

mod chains;
mod elements;
mod kernel;
mod layouts;
mod loops;
mod mma;
mod recordings;
mod tiles;
mod wgmma;
mod wmma;

use libtest_mimic::Trial;
use ptx_parser::isa::Level;
use ptx_parser::{Mnemonic, Opcode};

use kernel::Kernel;

const CASES_IN_A_KERNEL: usize = 16;

/// Adds one instruction to a kernel, with its inputs and its expected results.
type Case = fn(&mut Kernel, &Mnemonic);

fn mnemonics(opcodes: &[Opcode]) -> Vec<Mnemonic> {
    opcodes.iter().flat_map(|opcode| opcode.forms()).flat_map(|form| form.mnemonics()).collect()
}

pub fn trials() -> Vec<Trial> {
    let mut wmma = mnemonics(&[Opcode::WmmaMma]);
    wmma.retain(|mnemonic| mnemonic.has(ptx_parser::Modifier::Aligned));
    // `cuda::byte_tiles` tests the others, which need Blackwell.
    let mut moves = mnemonics(&[Opcode::LdMatrix, Opcode::StMatrix, Opcode::MovMatrix]);
    moves.retain(|mnemonic| mnemonic.types[0] == ptx_parser::Type::B16);
    let families: [(&str, usize, Case, Vec<Mnemonic>); 7] = [
        ("mma", 32, mma::product, mnemonics(&[Opcode::Mma])),
        ("sparse", 32, mma::product, mnemonics(&[Opcode::MmaSparse])),
        (
            "special_values",
            32,
            mma::special_values,
            mma::one_for_each_float(mnemonics(&[Opcode::Mma])),
        ),
        ("wmma", 32, wmma::product, wmma),
        ("tiles", 32, tiles::moves, moves),
        ("wgmma_types", 128, wgmma::product, wgmma::each_type(mnemonics(&[Opcode::Wgmma]))),
        ("wgmma_shapes", 128, wgmma::product, wgmma::each_width(mnemonics(&[Opcode::Wgmma]))),
    ];
    let mut trials = vec![Trial::test("matrix::recordings", recordings::check)];
    trials.extend(
        (0..4).map(|seed| {
            Trial::test(format!("matrix::chains::{seed}"), move || chains::compare(seed))
        }),
    );
    trials.extend(
        (0..32).map(|seed| {
            Trial::test(format!("matrix::loops::{seed}"), move || loops::compare(seed))
        }),
    );
    let ada = Level { version: (8, 7), architecture: 89, is_specific: false };
    let needs_hopper = move |mnemonic: &Mnemonic| mnemonic.objection(ada).is_some();
    for (family, threads, case, mut mnemonics) in families {
        mnemonics.sort_by_key(needs_hopper);
        for (part, mnemonics) in mnemonics.chunks(CASES_IN_A_KERNEL).map(<[_]>::to_vec).enumerate()
        {
            trials.push(Trial::test(format!("matrix::{family}::{part}"), move || {
                let mut kernel = Kernel::new(threads, part);
                for mnemonic in &mnemonics {
                    kernel.begin(mnemonic.to_string());
                    case(&mut kernel, mnemonic);
                }
                let runs = [["emulator", "sm_89"], ["emulator", "sm_90"], ["jit", "sm_90"]];
                let first = usize::from(mnemonics.iter().any(needs_hopper));
                kernel.check(&format!("{family}-{part}"), &runs[first..])
            }));
        }
    }
    trials
}
