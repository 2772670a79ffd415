//! `wmma.mma` between its loads and its store, in any space and with any stride.

use ptx_parser::{Mnemonic, Type};

use super::elements::{Matrix, Problem};
use super::kernel::{Kernel, braced};
use super::mma::by_rows;

/// Writes the matrix over `fill`. Gives the bytes, and the stride after a comma unless it is the
/// default.
fn lay_out(kernel: &mut Kernel, matrix: &Matrix, by_rows: bool, fill: u8) -> (Vec<u8>, String) {
    let size = [matrix.rows.len(), matrix.rows[0].len()];
    let [lines, length] = if by_rows { size } else { [size[1], size[0]] };
    let stride = length + kernel.pick(&[0, 128, 256]) / matrix.bits();
    let mut bytes = vec![fill; (lines * stride * matrix.bits() / 8).next_multiple_of(128)];
    matrix.write(&mut bytes, |row, column| {
        matrix.bits() * if by_rows { row * stride + column } else { column * stride + row }
    });
    let operand = match kernel.random.bool() {
        true if stride == length => String::new(),
        true => format!(", {stride}"),
        false => format!(", {}", kernel.compute(32, format!("mov.u32 $, {stride}"))),
    };
    (bytes, operand)
}

/// Whether it is shared memory, the suffix for its space, and its address. `global` takes the
/// offset.
fn place(kernel: &mut Kernel, global: &str) -> (bool, &'static str, String) {
    match kernel.random.u8(..4) {
        0 => (false, ".global", global.into()),
        1 => (false, "", kernel.compute(64, format!("cvta.global.u64 $, {global}"))),
        2 => (true, ".shared", "tile".into()),
        _ => (true, "", kernel.compute(64, "cvta.shared.u64 $, tile".into())),
    }
}

fn layout(by_rows: bool) -> &'static str {
    if by_rows { "row" } else { "col" }
}

fn registers_for(kernel: &mut Kernel, matrix: &Matrix, is_factor: bool) -> String {
    let bits = matrix.bits().max(32);
    let count = if is_factor && matrix.ty == Type::F16 {
        8
    } else {
        matrix.cells().count() * matrix.bits() / 32 / bits
    };
    braced(&kernel.registers(count, bits))
}

pub fn product(kernel: &mut Kernel, mnemonic: &Mnemonic) {
    let problem = Problem::new(mnemonic, &mut kernel.random);
    let shape = mnemonic.shape.unwrap();
    let [a_rows, b_rows] = by_rows(mnemonic);
    let c_rows = kernel.random.bool();
    let d_rows = kernel.random.bool();
    let operands =
        [("a", &problem.a, a_rows), ("b", &problem.b, b_rows), ("c", &problem.c, c_rows)];
    let operands = operands.map(|(name, matrix, by_rows)| {
        let (bytes, stride) = lay_out(kernel, matrix, by_rows, 0x5a);
        let (is_shared, space, base) = place(kernel, "%in");
        let offset = if is_shared { 0 } else { kernel.input(&bytes) };
        if is_shared {
            kernel.share(&bytes);
        }
        let registers = registers_for(kernel, matrix, name != "c");
        let layout = layout(by_rows);
        let ty = matrix.ty;
        kernel.emit(format!("wmma.load.{name}.sync.aligned.{layout}.{shape}{space}.{ty} {registers}, [{base}+{offset}]{stride}"));
        registers
    });
    let d = problem.solve(1.0, 1.0);
    let results = registers_for(kernel, &d, false);
    kernel.emit(format!("{mnemonic} {results}, {}", operands.join(", ")));

    let (bytes, stride) = lay_out(kernel, &d, d_rows, 0);
    let (is_shared, space, base) = place(kernel, "%out");
    let offset = if is_shared { 0 } else { kernel.output(&bytes) };
    if is_shared {
        kernel.share(&vec![0; bytes.len()]);
    }
    let layout = layout(d_rows);
    let ty = d.ty;
    kernel.emit(format!(
        "wmma.store.d.sync.aligned.{layout}.{shape}{space}.{ty} [{base}+{offset}], {results}{stride}"
    ));
    if is_shared {
        kernel.expect_shared(&bytes);
    }
}
