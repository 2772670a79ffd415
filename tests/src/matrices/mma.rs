//! `mma`, dense and sparse.

use ptx_parser::isa::Role;
use ptx_parser::{Mnemonic, Modifier, Type};

use super::elements::{Matrix, Problem, encode, float_format};
use super::kernel::{Fragment, Kernel, braced};
use super::layouts::{self, Cell};

pub fn fragment(matrix: &Matrix, threads: usize, cell: impl Fn(usize, usize) -> Cell) -> Fragment {
    Fragment::pack(threads, matrix.cells().count() / threads, matrix.bits(), |thread, i| {
        matrix.element(cell(thread, i))
    })
}

/// Whether the first and the second layout are `.row`.
pub fn by_rows(mnemonic: &Mnemonic) -> [bool; 2] {
    let mut layouts =
        mnemonic.modifiers.iter().filter(|word| matches!(word, Modifier::Row | Modifier::Col));
    [(); 2].map(|()| layouts.next() == Some(&Modifier::Row))
}

/// The metadata and the selector, each after a comma, if the instruction has them.
pub fn sparsity(kernel: &mut Kernel, problem: &Problem) -> String {
    let Some(slot) =
        problem.mnemonic.form.slots.iter().find(|slot| slot.role == Some(Role::Selector))
    else {
        return String::new();
    };
    let selector = kernel.pick(&slot.values.unwrap().iter().collect::<Vec<_>>()) as usize;
    let nibble = |thread, i| layouts::metadata(problem, selector, thread, i).unwrap_or(0b0100);
    format!(", {}, {selector}", kernel.load(&Fragment::pack(kernel.threads, 8, 4, nibble))[0])
}

/// Gives the registers of `D`.
pub fn multiply(
    kernel: &mut Kernel,
    mnemonic: &str,
    operands: [Fragment; 3],
    d: &Fragment,
    rest: &str,
) -> Vec<String> {
    let operands = operands.map(|fragment| braced(&kernel.load(&fragment))).join(", ");
    let results = kernel.registers(d.values.len(), d.register_bits);
    kernel.emit(format!("{mnemonic} {}, {operands}{rest}", braced(&results)));
    results
}

pub fn product(kernel: &mut Kernel, mnemonic: &Mnemonic) {
    let problem = Problem::new(mnemonic, &mut kernel.random);
    if problem.shape[2] == 4 && problem.a.ty == Type::F16 {
        return four_products(kernel, mnemonic);
    }
    run(kernel, &problem, &problem.solve(1.0, 1.0));
}

pub fn run(kernel: &mut Kernel, problem: &Problem, d: &Matrix) {
    let a = fragment(&problem.a, 32, |lane, i| layouts::of_stored_a(problem, lane, i));
    let b = fragment(&problem.b, 32, |lane, i| layouts::of_b(problem.b.bits(), lane, i));
    let [c, d] = [&problem.c, d].map(|matrix| fragment(matrix, 32, layouts::of_accumulator));
    let rest = sparsity(kernel, problem);
    let results = multiply(kernel, &problem.mnemonic.to_string(), [a, b, c], &d, &rest);
    kernel.expect(&results, &d);
}

fn four_products(kernel: &mut Kernel, mnemonic: &Mnemonic) {
    let problems = [(); 4].map(|()| Problem::new(mnemonic, &mut kernel.random));
    let of_each = |matrix: &dyn Fn(&Problem) -> Matrix, cell: &dyn Fn(usize, usize) -> Cell| {
        let matrices = problems.each_ref().map(matrix);
        let element = |lane: usize, i| matrices[lane / 4 % 4].element(cell(lane, i));
        Fragment::pack(32, matrices[0].cells().count() / 8, matrices[0].bits(), element)
    };
    let [a_rows, b_rows] = by_rows(mnemonic);
    let swap = |(row, column)| (column, row);
    let a = of_each(&|it| it.a.clone(), &|lane, i| layouts::of_quad_a(a_rows, lane, i));
    let b = of_each(&|it| it.b.clone(), &|lane, i| swap(layouts::of_quad_a(!b_rows, lane, i)));
    let [c_bits, d_bits] = [problems[0].c.bits(), problems[0].d.bits() as usize];
    let c = of_each(&|it| it.c.clone(), &|lane, i| layouts::of_quad_accumulator(c_bits, lane, i));
    let d =
        of_each(&|it| it.solve(1.0, 1.0), &|lane, i| layouts::of_quad_accumulator(d_bits, lane, i));
    let results = multiply(kernel, &mnemonic.to_string(), [a, b, c], &d, "");
    kernel.expect(&results, &d);
}

pub fn one_for_each_float(mut mnemonics: Vec<Mnemonic>) -> Vec<Mnemonic> {
    mnemonics.retain(|it| {
        it.types[0] == Type::F32 && it.shape.unwrap().m == 16 && it.types[1] == it.types[2]
    });
    mnemonics.sort_by_key(|it| it.types[1].to_string());
    mnemonics.dedup_by_key(|it| it.types[1]);
    mnemonics
}

fn decode(ty: Type, bits: u64) -> f64 {
    let (exponent_bits, fraction_bits) = float_format(ty).unwrap();
    let top = (1 << exponent_bits) - 1;
    let one = 1 << fraction_bits;
    let exponent = bits >> fraction_bits & top;
    let fraction = bits % one;
    let magnitude = match (exponent == top, ty) {
        (true, Type::E4m3) if fraction == 7 => f64::NAN,
        (true, _) if ty != Type::E4m3 && fraction == 0 => f64::INFINITY,
        (true, _) if ty != Type::E4m3 => f64::NAN,
        _ => {
            let significand = (fraction + if exponent == 0 { 0 } else { one }) as f64 / one as f64;
            significand * 2_f64.powi(exponent.max(1) as i32 - top as i32 / 2)
        }
    };
    if bits >> (ty.bits() - 1) == 0 { magnitude } else { -magnitude }
}

/// Multiplies subnormal, large and infinite numbers and NaNs by 1, 0 and -1.
pub fn special_values(kernel: &mut Kernel, mnemonic: &Mnemonic) {
    let ty = mnemonic.types[1];
    let k = usize::from(mnemonic.shape.unwrap().k);
    let bits = ty.bits() as usize;
    let (exponent_bits, fraction_bits) = float_format(ty).unwrap();
    let last = if ty == Type::Tf32 { 1 << 13 } else { 1 };
    let top = (1 << exponent_bits) - 1;
    let value = |row: usize| {
        let exponent = [0, 1, top - 1, top][row / 4];
        let one = 1 << fraction_bits;
        (row as u64 % 3 % 2) << (bits - 1)
            | exponent << fraction_bits
            | [0, last, one / 2, one - last][row % 4]
    };
    let factor = |column: usize| [1.0, 0.0, -1.0][column % 3];
    let a =
        Fragment::pack(32, k / 2, bits, |lane, i| match layouts::of_a([16, k], bits, lane, i) {
            (row, column) if column == row % k => value(row),
            _ => 0,
        });
    let b = Fragment::pack(32, k / 4, bits, |lane, i| {
        encode(ty, factor(layouts::of_b(bits, lane, i).1))
    });
    let d = Fragment::pack(32, 4, 32, |lane, i| {
        let (row, column) = layouts::of_accumulator(lane, i);
        let product = decode(ty, value(row)) * factor(column) + 0.0;
        (if product.is_nan() { 7.0 } else { product as f32 }).to_bits().into()
    });
    let results = multiply(
        kernel,
        &mnemonic.to_string(),
        [a, b, Fragment::pack(32, 4, 32, |_, _| 0)],
        &d,
        "",
    );
    for result in &results {
        // The engines' NaNs differ.
        kernel.emit(format!("testp.notanumber.f32 %p, {result}; @%p mov.f32 {result}, 7.0"));
    }
    kernel.expect(&results, &d);
}
