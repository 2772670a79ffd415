//! The emulator against a few sums that GPUs made. `recordings.txt` says where they come from.

use libtest_mimic::Failed;
use ptx_parser::Opcode;

use super::elements::{Matrix, Problem};
use super::kernel::Kernel;
use super::{mma, wgmma};

pub fn check() -> Result<(), Failed> {
    let mut kernels = [("sm_80", 32), ("sm_89", 32), ("sm_90", 32), ("sm_90", 128), ("sm_100", 32)]
        .map(|(device, threads)| (device, Kernel::new(threads, 0)));
    for record in include_str!("recordings.txt").split("\n\n").skip(1) {
        let mut words = record.split_whitespace();
        let device = words.next().unwrap();
        let name = words.next().unwrap();
        let numbers: Vec<_> = words
            .map(|word| f64::from(f32::from_bits(u32::from_str_radix(word, 16).unwrap())))
            .collect();
        let (&[c, d], factors) = numbers.split_first_chunk().unwrap();
        let (a, b) = factors.split_at(factors.len() / 2);

        let mnemonic = ptx_parser::isa::lookup(name).remove(0);
        let threads = if mnemonic.opcode() == Opcode::Wgmma { 128 } else { 32 };
        let (_, kernel) =
            kernels.iter_mut().find(|it| (it.0, it.1.threads) == (device, threads)).unwrap();
        kernel.begin(format!("{name} on {device}"));
        let mut problem = Problem::new(&mnemonic, &mut kernel.random);
        let [m, n, k] = problem.shape;
        problem.a = Matrix::new(problem.a.ty, [m, k], |_, at| a.get(at).copied().unwrap_or(0.0));
        problem.b = Matrix::new(problem.b.ty, [k, n], |at, _| b.get(at).copied().unwrap_or(0.0));
        problem.c = Matrix::new(problem.c.ty, [m, n], |_, _| c);
        let recorded = |scale: f64| Matrix::new(problem.d, [m, n], |_, _| scale * d);
        match mnemonic.opcode() {
            // Its recordings have no `C`.
            Opcode::Wgmma => wgmma::run(kernel, &problem, |scale, _| recorded(scale)),
            _ => mma::run(kernel, &problem, &recorded(1.0)),
        }
    }
    kernels.iter().try_for_each(|(device, kernel)| {
        kernel.check(&format!("recordings-{}", kernel.threads), &[["emulator", device]])
    })
}
