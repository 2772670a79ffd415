//! `wgmma.mma_async` by four warps, with random swizzles, strides, transposes and scales.

use std::collections::BTreeMap;

use ptx_parser::Mnemonic;
use ptx_parser::isa::Role;

use super::elements::{Matrix, Problem};
use super::kernel::{Kernel, braced};
use super::layouts;
use super::mma::{fragment, sparsity};

fn width(mnemonic: &Mnemonic) -> u16 {
    mnemonic.shape.unwrap().n
}

fn has(mnemonic: &Mnemonic, role: Role) -> bool {
    mnemonic.form.slots.iter().any(|slot| slot.role == Some(role))
}

/// Every form and type at one width, and those that can be transposed at more.
pub fn each_type(mut mnemonics: Vec<Mnemonic>) -> Vec<Mnemonic> {
    mnemonics.retain(|it| width(it) == 16 || (width(it) <= 40 && has(it, Role::TransposeB)));
    mnemonics
}

/// Every width, in some form and type.
pub fn each_width(mut mnemonics: Vec<Mnemonic>) -> Vec<Mnemonic> {
    fastrand::Rng::with_seed(0).shuffle(&mut mnemonics);
    mnemonics
        .into_iter()
        .map(|it| (width(&it), it))
        .collect::<BTreeMap<_, _>>()
        .into_values()
        .collect()
}

/// Appends a matrix in one of the canonical layouts, and gives a register with its descriptor.
/// `swap` says that its rows run along `k`.
fn lay_out(
    kernel: &mut Kernel,
    shared: &mut Vec<u8>,
    matrix: &Matrix,
    swap: bool,
    transposed: bool,
) -> String {
    let orient = |row, column| if swap { (column, row) } else { (row, column) };
    let (size, depth) = orient(matrix.rows.len(), matrix.rows[0].len());
    let bits = matrix.bits();
    // Offsets count elements, of which `t` make 16 bytes. A swizzled row has `w` times as many.
    let t = 128 / bits;
    let modes = [(0, 1), (3, 2), (2, 4), (1, 8)]
        .into_iter()
        .filter(|&(_, w)| w == 1 || transposed || w * t >= depth);
    let (mode, w): (u64, usize) = kernel.pick(&modes.collect::<Vec<_>>());
    let counts = match (transposed, w) {
        (false, 1) => [depth / t, size / 8],
        (false, _) => [1, size / 8],
        (true, 1) => [depth / 8, size / t],
        (true, _) => [size.div_ceil(w * t), depth / 8],
    };
    let atom = 8 * w * t;
    let [lbo, sbo] =
        if kernel.random.bool() { [atom, counts[0] * atom] } else { [counts[1] * atom, atom] };
    let offset = |i: usize, k: usize| match (transposed, w) {
        (false, 1) => i % 8 * t + i / 8 * sbo + k % t + k / t * lbo,
        (false, _) => i % 8 * w * t + i / 8 * sbo + k,
        (true, 1) => i % t + i / t * sbo + k % 8 * t + k / 8 * lbo,
        (true, _) => i % (w * t) + i / (w * t) * lbo + k % 8 * w * t + k / 8 * sbo,
    };
    // The pattern may start off its boundary, and a matrix may start partway along a row of it.
    let phase = kernel.pick(&[0, 0, 1, 5]) * usize::from(w > 1);
    let within = if transposed || w == 1 {
        0
    } else {
        kernel.random.usize(..w * t / depth) * depth * bits / 8
    };
    let pattern = shared.len() + 128 * phase;
    shared.resize((pattern + counts[0] * counts[1] * 128 * w).next_multiple_of(1024), 0x5a);
    matrix.write(&mut shared[pattern..], |row, column| {
        let (i, k) = orient(row, column);
        let bit = 8 * within + offset(i, k) * bits;
        bit ^ (bit >> 10 & (w - 1)) << 7
    });
    let field = |bytes: usize| bytes as u64 >> 4;
    let fields = field(lbo * bits / 8) << 16
        | field(sbo * bits / 8) << 32
        | (phase as u64) << 49
        | mode << 62;
    let start = pattern + within;
    kernel.compute(
        64,
        format!("cvt.u64.u32 $, %tile; add.u64 $, $, {start}; bfe.u64 $, $, 4, 14; or.b64 $, $, {fields:#x}"),
    )
}

pub fn product(kernel: &mut Kernel, mnemonic: &Mnemonic) {
    let problem = Problem::new(mnemonic, &mut kernel.random);
    run(kernel, &problem, |scale, c_scale| problem.solve(scale, c_scale));
}

/// `solve` is like [`Problem::solve`].
pub fn run(kernel: &mut Kernel, problem: &Problem, solve: impl Fn(f64, f64) -> Matrix) {
    let mnemonic = problem.mnemonic;
    let mut pick = |role, choices: [i32; 2]| has(mnemonic, role).then(|| kernel.pick(&choices));
    let scales = [Role::ScaleA, Role::ScaleB].map(|role| pick(role, [1, -1]));
    let transposes = [Role::TransposeA, Role::TransposeB].map(|role| pick(role, [0, 1]));
    let mut shared = Vec::new();
    let a = match has(mnemonic, Role::DescriptorA) {
        true => lay_out(kernel, &mut shared, &problem.a, false, transposes[0] == Some(1)),
        false => braced(&kernel.load(&fragment(&problem.a, 128, |thread, i| {
            layouts::of_stored_a(problem, thread, i)
        }))),
    };
    let b = lay_out(kernel, &mut shared, &problem.b, true, transposes[1] == Some(1));
    kernel.share(&shared);
    let adds = kernel.pick(&[1, 1, 0]);
    let metadata = sparsity(kernel, problem);
    let d = kernel.load(&fragment(&problem.c, 128, layouts::of_accumulator));
    let scale_d = if kernel.random.bool() { adds.to_string() } else { "%p".into() };
    let constants: String =
        scales.iter().chain(&transposes).flatten().map(|value| format!(", {value}")).collect();
    kernel.emit(format!(
        "setp.lt.u32 %p, %thread, {}; fence.proxy.async; wgmma.fence.sync.aligned;
        {mnemonic} {}, {a}, {b}{metadata}, {scale_d}{constants};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0",
        adds * 128,
        braced(&d),
    ));
    let expected = solve(scales.iter().flatten().product::<i32>().into(), adds.into());
    kernel.expect(&d, &fragment(&expected, 128, layouts::of_accumulator));
}
