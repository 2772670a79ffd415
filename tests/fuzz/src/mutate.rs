//! Small changes to an input.

use fastrand::Rng;

const NUMBERS: &str = "0 1 2 3 4 7 8 15 16 17 31 32 33 63 64 65 127 128 255 256 1023 1024 4096 65535 65536 16777216 \
    2147483647 2147483648 4294967295 4294967296 9223372036854775807 9223372036854775808 18446744073709551615";

/// The words of each group can often stand for each other.
const GROUPS: [&str; 12] = [
    ".b8 .b16 .b32 .b64 .b128 .u8 .u16 .u32 .u64 .s8 .s16 .s32 .s64 .f16 .bf16 .f32 .f64 .f16x2 .pred",
    ".global .shared .local .const .param .volatile .v2 .v4",
    ".eq .ne .lt .le .gt .ge .lo .hi .wide",
    ".rn .rz .rm .rp .rni .rzi .approx .ftz .sat",
    ".up .down .bfly .idx .any .all .uni .ballot",
    ".add .min .max .inc .dec .exch .and .or .xor",
    ".x .y .z",
    "add sub mul div rem min max and or xor shl shr",
    "mov not neg abs popc clz brev bfind cvt cvta sqrt rcp ex2",
    "mad fma sad selp bfe prmt",
    "ret exit trap",
    "%tid %ntid %ctaid %nctaid %clusterid",
];

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$".contains(&byte)
}

/// Replaces a word with one like it, or else moves, copies or drops a statement.
pub fn mutate_words(input: &[u8], dice: &mut Rng) -> Vec<u8> {
    if input.is_empty() || dice.u8(..3) == 0 {
        return mutate_statements(input, dice);
    }
    let mut words: Vec<_> =
        input.chunk_by(|&a, &b| is_in_word(b) && (is_in_word(a) || b".%".contains(&a))).collect();
    let names: Vec<_> =
        (0..words.len()).filter(|&at| words[at].last().is_some_and(|&it| is_in_word(it))).collect();
    let Some(&at) = dice.choice(&names) else { return mutate_bytes(input, dice) };
    let members = |group: &'static str| group.split(' ').map(str::as_bytes);
    let group = GROUPS.into_iter().find(|group| members(group).any(|it| it == words[at]));
    let alike: Vec<_> = match group.or(words[at][0].is_ascii_digit().then_some(NUMBERS)) {
        Some(group) => members(group).collect(),
        None => names.iter().map(|&it| words[it]).filter(|it| it[0] == words[at][0]).collect(),
    };
    words[at] = alike[dice.usize(..alike.len())];
    words.concat()
}

fn mutate_statements(input: &[u8], dice: &mut Rng) -> Vec<u8> {
    let mut statements: Vec<_> =
        input.split_inclusive(|byte| b";\n".contains(byte)).chain([&[][..]]).collect();
    let [from, to] = [(); 2].map(|()| dice.usize(..statements.len()));
    match dice.u8(..5) {
        0 => statements[from] = &[],
        1 => statements.swap(from, to),
        2 => statements.insert(to, statements[from]),
        3 => statements.insert(to, b"bar.sync 0;"),
        _ => {
            // A jump to anywhere, under some guard of the text.
            let guards = input.split(u8::is_ascii_whitespace).filter(|word| word.starts_with(b"@"));
            let guard =
                String::from_utf8_lossy(dice.choice(Vec::from_iter(guards)).unwrap_or_default());
            let label = format!("L{}", dice.u16(..));
            let jump = format!(" {guard} bra {label};");
            let mark = format!(" {label}:");
            statements.insert(from, jump.as_bytes());
            statements.insert(to, mark.as_bytes());
            return statements.concat();
        }
    }
    statements.concat()
}

pub fn mutate_bytes(input: &[u8], dice: &mut Rng) -> Vec<u8> {
    // Headers come first.
    let reach = if dice.bool() { input.len() } else { input.len().min(256) };
    let start = dice.usize(..=reach);
    let end = input.len().min(start + dice.usize(..=8));
    let middle = match dice.u8(..5) {
        0 => return input[..start].into(),
        1 => Vec::new(),
        2 => vec![0xff; end - start],
        3 => vec![0; end - start],
        _ => (start..end).map(|_| dice.u8(..)).collect(),
    };
    [&input[..start], &middle, &input[end..]].concat()
}
