//! Typed arrays on the host: as text, as generated data and as `.npy` files.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::str::FromStr;

use half::f16;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriterBuilder};

/// Text that is not the type or the value that was expected.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("'{0}' is not one of the types {names}", names = Type::NAMES.join(" "))]
    UnknownType(String),
    #[error("'{text}' is not a value of type {}", ty.name())]
    InvalidValue { text: String, ty: Type },
}

/// A number that an array can hold.
trait Number: bytemuck::Pod + npyz::AutoSerialize {
    fn parse(text: &str) -> Option<Self>;
    /// Converts an element's index. An integer that is too narrow wraps around.
    fn from_index(index: u64) -> Self;
    /// Returns any integer, or a float that is at least 0 and below 1.
    fn random(generator: &mut fastrand::Rng) -> Self;
    /// Returns the shortest text that parses back to the same number.
    fn text(self) -> String;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            fn parse(text: &str) -> Option<Self> {
                match text.strip_prefix("0x") {
                    Some(digits) => Self::from_str_radix(digits, 16).ok(),
                    None => text.parse().ok(),
                }
            }

            fn from_index(index: u64) -> Self {
                index as Self
            }

            fn random(generator: &mut fastrand::Rng) -> Self {
                generator.u64(..) as Self
            }

            fn text(self) -> String {
                self.to_string()
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, i8, i16, i32, i64);

macro_rules! floats {
    ($($type:ty: $convert:expr, $text:expr;)*) => {$(
        impl Number for $type {
            fn parse(text: &str) -> Option<Self> {
                // Digits that overflow are a mistake, not a way to write infinity.
                let value: Self = text.parse().ok()?;
                (!value.is_infinite() || !text.contains(char::is_numeric)).then_some(value)
            }

            fn from_index(index: u64) -> Self {
                $convert(index as f64)
            }

            fn random(generator: &mut fastrand::Rng) -> Self {
                let steps = 1_u64 << Self::MANTISSA_DIGITS;
                $convert(generator.u64(..steps) as f64 / steps as f64)
            }

            fn text(self) -> String {
                let text: String = $text(self);
                text.strip_suffix(".0").map_or_else(|| text.clone(), str::to_owned)
            }
        }
    )*};
}

floats! {
    f16: f16::from_f64, shortest_half;
    f32: |value: f64| value as f32, |value: f32| format!("{value:?}");
    f64: std::convert::identity, |value: f64| format!("{value:?}");
}

/// Formats an `f16` with the fewest digits that identify it. `half` would print those of the `f32`
/// with the same value, which are more than it needs.
fn shortest_half(value: f16) -> String {
    let rounded =
        (0..5).filter_map(|digits| format!("{:.digits$e}", value.to_f64()).parse::<f64>().ok());
    let mut equal = rounded.filter(|&rounded| f16::from_f64(rounded) == value);
    format!("{:?}", equal.next().unwrap_or(value.to_f64()))
}

/// Declares [`Type`] and the macro `typed!`. Each line gives a variant, its Rust type, its names on
/// the command line and its kind in NumPy.
macro_rules! types {
    ($($variant:ident: $type:ty = $($name:literal)|+, $kind:ident;)*) => {
        /// The type of an array's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Type { $($variant),* }

        impl FromStr for Type {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                match text {
                    $($($name)|+ => Ok(Self::$variant),)*
                    _ => Err(ParseError::UnknownType(text.into())),
                }
            }
        }

        impl Type {
            /// The first name of each type, in the order of the variants.
            const NAMES: &[&str] = &[$([$($name),+][0]),*];

            /// Finds the type of NumPy's elements of this kind and size.
            fn of_numpy(kind: TypeChar, bytes: u64) -> Option<Self> {
                [$((Self::$variant, TypeChar::$kind)),*]
                    .into_iter()
                    .find_map(|(ty, own)| (own == kind && ty.bytes() as u64 == bytes).then_some(ty))
            }

            pub fn is_float(self) -> bool {
                match self { $(Self::$variant => TypeChar::$kind == TypeChar::Float),* }
            }
        }

        /// Calls a function that is generic over [`Number`] with the Rust type that a [`Type`]
        /// stands for.
        macro_rules! typed {
            ($ty:expr, $function:ident $arguments:tt) => {
                match $ty { $(Type::$variant => $function::<$type> $arguments),* }
            };
        }
    };
}

types! {
    U8: u8 = "u8", Uint;
    U16: u16 = "u16", Uint;
    U32: u32 = "u32", Uint;
    U64: u64 = "u64", Uint;
    S8: i8 = "s8" | "i8", Int;
    S16: i16 = "s16" | "i16", Int;
    S32: i32 = "s32" | "i32", Int;
    S64: i64 = "s64" | "i64", Int;
    F16: f16 = "f16", Float;
    F32: f32 = "f32", Float;
    F64: f64 = "f64", Float;
}

impl Type {
    fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Returns the size of one element in bytes.
    pub fn bytes(self) -> usize {
        typed!(self, size_of())
    }

    /// Parses values with commas between them, and returns their bytes.
    pub fn parse_values(self, text: &str) -> Result<Vec<u8>, ParseError> {
        fn parse<T: Number>(text: &str) -> Option<Vec<u8>> {
            T::parse(text.trim()).map(|value| bytemuck::bytes_of(&value).to_vec())
        }
        let value = |text: &str| {
            typed!(self, parse(text))
                .ok_or_else(|| ParseError::InvalidValue { text: text.into(), ty: self })
        };
        Ok(text.split(',').map(value).collect::<Result<Vec<_>, _>>()?.concat())
    }
}

/// An array of any number of dimensions.
pub struct Array {
    pub ty: Type,
    pub shape: Vec<u64>,
    /// The elements in the host's byte order, in row-major order.
    pub bytes: Vec<u8>,
}

impl Array {
    pub fn zeros(ty: Type, count: u64) -> Self {
        Self { ty, shape: vec![count], bytes: vec![0; count as usize * ty.bytes()] }
    }

    pub fn fill_with_indices(&mut self) {
        fn fill<T: Number>(bytes: &mut [u8]) {
            generate(bytes, T::from_index);
        }
        typed!(self.ty, fill(&mut self.bytes));
    }

    pub fn fill_randomly(&mut self, seed: u64) {
        fn fill<T: Number>(bytes: &mut [u8], mut generator: fastrand::Rng) {
            generate(bytes, |_| T::random(&mut generator));
        }
        typed!(self.ty, fill(&mut self.bytes, fastrand::Rng::with_seed(seed)));
    }

    /// Writes the values on one line.
    pub fn print(&self, output: &mut dyn Write) -> io::Result<()> {
        fn print<T: Number>(bytes: &[u8], output: &mut dyn Write) -> io::Result<()> {
            for (index, value) in values::<T>(bytes).enumerate() {
                write!(output, "{}{}", if index == 0 { "" } else { " " }, value.text())?;
            }
            writeln!(output)
        }
        typed!(self.ty, print(&self.bytes, output))
    }

    /// Reads an `.npy` file.
    pub fn load(path: &Path) -> io::Result<Self> {
        let mut file = BufReader::new(File::open(path)?);
        let header = NpyHeader::from_reader(&mut file)?;
        let element = match header.dtype() {
            DType::Plain(plain) => Type::of_numpy(plain.type_char(), plain.size_field())
                .map(|ty| (ty, plain.endianness())),
            _ => None,
        };
        let unsupported = format!(
            "its elements are {}, not integers or floats of up to 64 bits",
            header.dtype().descr()
        );
        let (ty, endianness) = element.ok_or_else(|| io::Error::other(unsupported))?;
        let shape = header.shape().to_vec();
        if header.order() == Order::Fortran && shape.iter().filter(|&&size| size > 1).count() > 1 {
            return Err(io::Error::other(
                "it is in Fortran order, and a kernel could expect either. \
                 Save `numpy.ascontiguousarray(a)` for rows first, or `a.T` for columns first",
            ));
        }
        let size =
            shape.iter().fold(ty.bytes() as u64, |size, &length| size.saturating_mul(length));
        let mut bytes = Vec::new();
        if (file.take(size).read_to_end(&mut bytes)? as u64) < size {
            return Err(io::Error::other(format!(
                "the data ends early, after {} bytes",
                bytes.len()
            )));
        }
        if endianness == Endianness::Big {
            bytes.chunks_exact_mut(ty.bytes()).for_each(<[u8]>::reverse);
        }
        Ok(Self { ty, shape, bytes })
    }

    /// Writes the array as an `.npy` file.
    pub fn save(&self, mut file: &File) -> io::Result<()> {
        fn dtype<T: Number>() -> DType {
            T::default_dtype()
        }
        let options = npyz::WriteOptions::new_header_only().dtype(typed!(self.ty, dtype()));
        file.write_all(&options.shape(&self.shape).writer(Vec::new()).write_header_only()?)?;
        file.write_all(&self.bytes)
    }
}

/// Sets each element to `value` of its index.
fn generate<T: Number>(bytes: &mut [u8], mut value: impl FnMut(u64) -> T) {
    for (index, element) in (0..).zip(bytes.chunks_exact_mut(size_of::<T>())) {
        element.copy_from_slice(bytemuck::bytes_of(&value(index)));
    }
}

fn values<T: Number>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}
