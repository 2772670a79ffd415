//! Long random runs of instructions that take each other's results, which the JIT keeps in memory
//! and updates in place. The engines must agree.

use libtest_mimic::Failed;

use super::kernel::{Fragment, Kernel, braced};
use crate::tools;

const STEPS: usize = 200;

/// Mostly the start of a recent result, and otherwise any registers.
fn operand(kernel: &mut Kernel, results: &[Vec<String>], count: usize) -> String {
    let recent = &results[results.len() - 1 - kernel.random.usize(..results.len().min(4))];
    if recent.len() >= count && kernel.random.u8(..4) > 0 {
        return braced(&recent[..count]);
    }
    let all = results.concat();
    braced(&(0..count).map(|_| all[kernel.random.usize(..all.len())].clone()).collect::<Vec<_>>())
}

pub fn compare(seed: usize) -> Result<(), Failed> {
    let mut kernel = Kernel::new(32, seed);
    let noise = kernel.noise(1024);
    kernel.share(&noise);
    let mut results =
        vec![kernel.load(&Fragment::pack(32, 16, 8, |lane, i| noise[16 * lane + i].into()))];
    for step in 0..STEPS {
        let [a, b, c, one] = [4, 2, 4, 1].map(|count| operand(&mut kernel, &results, count));
        let scalar = one.trim_matches(['{', '}']);
        let kind = kernel.random.u8(..16);
        let address = kernel
            .compute(32, format!("xor.b32 $, %thread, {}; mad.lo.u32 $, $, 16, %tile", step % 64));
        let (count, instruction) = match kind {
            // Only the odd seeds break their runs, so the even ones fill the rows.
            0 if seed % 2 == 1 => (1, format!("add.u32 @, {scalar}, %thread")),
            1 => (1, format!("movmatrix.sync.aligned.m8n8.trans.b16 @, {scalar}")),
            2 | 3 => (4, format!("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{@}}, [{address}]")),
            4 => (0, format!("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [{address}], {c}")),
            5 | 6 => (
                2,
                format!("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {{@}}, {one}, {one}, {b}"),
            ),
            _ => {
                (4, format!("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {{@}}, {a}, {b}, {c}"))
            }
        };
        let registers = kernel.registers(count, 32);
        kernel.emit(instruction.replace('@', &registers.join(", ")));
        results.extend((count > 0).then_some(registers));
    }
    for registers in results.iter().rev().step_by(3) {
        kernel.expect(registers, &Fragment::pack(32, registers.len(), 32, |_, _| 0));
    }
    let file = kernel.save(&format!("chains-{seed}"), "sm_90")?;
    if tools::first_buffer("jit", &file)? != tools::first_buffer("emulator", &file)? {
        return Err(format!("the engines differ on {}", file.display()).into());
    }
    Ok(())
}
