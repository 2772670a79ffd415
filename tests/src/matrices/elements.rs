//! Matrices on the host, and their products.

use fastrand::Rng;
use ptx_parser::{Mnemonic, Modifier, Type};

/// The bits of a float's exponent, and those after it.
pub fn float_format(ty: Type) -> Option<(u32, u32)> {
    let exponent = match ty {
        Type::E4m3 => 4,
        Type::E5m2 | Type::F16 => 5,
        Type::Bf16 | Type::Tf32 | Type::F32 => 8,
        Type::F64 => 11,
        _ => return None,
    };
    Some((exponent, ty.bits() - 1 - exponent))
}

/// The value must be exact in the type, and not subnormal.
pub fn encode(ty: Type, value: f64) -> u64 {
    match float_format(ty) {
        None => value as i64 as u64 & u64::MAX >> (64 - ty.bits()),
        Some(_) if value == 0.0 => 0,
        Some((exponent, fraction)) => {
            let rebias = (1024 - (1 << (exponent - 1))) << 52;
            u64::from(value < 0.0) << (ty.bits() - 1)
                | (value.abs().to_bits() - rebias) >> (52 - fraction)
        }
    }
}

#[derive(Clone)]
pub struct Matrix {
    pub ty: Type,
    pub rows: Vec<Vec<f64>>,
}

impl Matrix {
    pub fn new(
        ty: Type,
        [rows, columns]: [usize; 2],
        mut value: impl FnMut(usize, usize) -> f64,
    ) -> Self {
        Self {
            ty,
            rows: (0..rows)
                .map(|row| (0..columns).map(|column| value(row, column)).collect())
                .collect(),
        }
    }

    /// Short floats are few enough bits that no tensor core rounds their sums. Integers have their
    /// whole range.
    fn random(ty: Type, size: [usize; 2], random: &mut Rng) -> Self {
        Self::new(ty, size, |_, _| match ty {
            Type::F64 => random.i32(..).into(),
            Type::S32 => {
                (random.i32(-300..300).wrapping_add(if random.bool() { i32::MAX } else { 0 }))
                    .into()
            }
            _ if ty.is_float() => f64::from(random.i32(-6..=6)) / 2.0,
            _ => (random.i32(..1 << ty.bits()).rem_euclid(1 << ty.bits())
                - (i32::from(ty.is_signed()) << (ty.bits() - 1)))
                .into(),
        })
    }

    pub fn bits(&self) -> usize {
        self.ty.bits() as usize
    }

    pub fn element(&self, (row, column): (usize, usize)) -> u64 {
        let ignored = if self.ty == Type::Tf32 { 0x1fff - row as u64 } else { 0 };
        encode(self.ty, self.rows[row][column]) | ignored
    }

    pub fn cells(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.rows.len())
            .flat_map(|row| (0..self.rows[row].len()).map(move |column| (row, column)))
    }

    /// `bit` gives where in the bytes each element starts.
    pub fn write(&self, bytes: &mut [u8], bit: impl Fn(usize, usize) -> usize) {
        for (row, column) in self.cells() {
            let first = bit(row, column);
            let value = self.element((row, column));
            let mask = (0xff >> (8 - self.bits().min(8))) << (first % 8);
            for (byte, new) in
                bytes[first / 8..][..self.bits().div_ceil(8)].iter_mut().zip(value.to_le_bytes())
            {
                *byte = *byte & !mask | new << (first % 8);
            }
        }
    }
}

/// The operands of `D = A * B + C`.
pub struct Problem<'a> {
    pub mnemonic: &'a Mnemonic,
    pub shape: [usize; 3],
    /// Only the stored elements, if it is sparse.
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
    pub d: Type,
    /// For each row of a sparse `A`, the two quarters of each chunk that are stored.
    pub quarters: Option<Vec<Vec<[usize; 2]>>>,
}

impl<'a> Problem<'a> {
    pub fn new(mnemonic: &'a Mnemonic, random: &mut Rng) -> Self {
        let shape = mnemonic.shape.unwrap();
        let shape @ [m, n, k] = [shape.m, shape.n, shape.k].map(usize::from);
        let types = &mnemonic.types;
        let half = Type::F16;
        let [a, b] = if types.len() == 2 { [half; 2] } else { [types[1], types[2]] };
        let c = types[if types.len() == 3 { 0 } else { types.len() - 1 }];
        let sparse = mnemonic.has(Modifier::Sp) || mnemonic.has(Modifier::SpOrdered);
        let pairs: &[_] = if a == Type::Tf32 {
            &[[0, 1], [2, 3]]
        } else {
            &[[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]
        };
        let mut row = |_| (0..k / chunk(a)).map(|_| pairs[random.usize(..pairs.len())]).collect();
        Self {
            mnemonic,
            shape,
            quarters: sparse.then(|| (0..m).map(&mut row).collect()),
            a: Matrix::random(a, [m, if sparse { k / 2 } else { k }], random),
            b: Matrix::random(b, [k, n], random),
            c: Matrix::random(c, [m, n], random),
            d: types[0],
        }
    }

    /// The columns of a row of `A` that are stored.
    pub fn columns(&self, row: usize) -> Vec<usize> {
        let size = chunk(self.a.ty);
        let is_stored = |&column: &usize| {
            self.quarters
                .as_ref()
                .is_none_or(|all| all[row][column / size].contains(&(column % size * 4 / size)))
        };
        (0..self.shape[2]).filter(is_stored).collect()
    }

    /// With `A` multiplied by `scale`, and `C` by `c_scale`.
    pub fn solve(&self, scale: f64, c_scale: f64) -> Matrix {
        let columns: Vec<_> = (0..self.shape[0]).map(|row| self.columns(row)).collect();
        Matrix::new(self.d, [self.shape[0], self.shape[1]], |row, column| {
            let b = columns[row].iter().map(|&k| self.b.rows[k][column]);
            self.sum(
                c_scale * self.c.rows[row][column],
                self.a.rows[row].iter().map(|a| scale * a).zip(b),
            )
        })
    }

    fn sum(&self, c: f64, terms: impl Iterator<Item = (f64, f64)>) -> f64 {
        let has = |modifier| self.mnemonic.has(modifier);
        if self.d == Type::F64 {
            return terms.fold(c as i128, |sum, (a, b)| self.round(sum + a as i128 * b as i128))
                as f64;
        }
        let terms: Vec<_> =
            terms.map(|(a, b)| if has(Modifier::Xor) { (a - b).abs() } else { a * b }).collect();
        // An RTX 3060 clamps after each 128 bits of a row.
        let is_warpgroup = self.shape[0] == 64;
        terms.chunks(if is_warpgroup { terms.len() } else { 128 / self.a.ty.bits() as usize }).fold(
            c,
            |sum, group| {
                let sum = group.iter().fold(sum, |sum, term| sum + term);
                if has(Modifier::SatFinite) {
                    sum.clamp(i32::MIN.into(), i32::MAX.into())
                } else {
                    sum
                }
            },
        )
    }

    /// To 53 bits.
    fn round(&self, exact: i128) -> i128 {
        let has = |modifier| self.mnemonic.has(modifier);
        let unit = 1 << (128 - exact.abs().leading_zeros()).saturating_sub(53);
        if has(Modifier::Rm) || (has(Modifier::Rz) && exact > 0) {
            exact - exact.rem_euclid(unit)
        } else if has(Modifier::Rp) || has(Modifier::Rz) {
            exact + (-exact).rem_euclid(unit)
        } else {
            exact as f64 as i128
        }
    }
}

/// The columns of a sparse matrix that one nibble of metadata describes.
pub fn chunk(ty: Type) -> usize {
    match ty.bits() {
        32 => 2,
        4 => 8,
        _ => 4,
    }
}
