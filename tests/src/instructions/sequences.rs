//! Cases that the table does not spell out: carry chains, vectors in `mov`, negations and chosen
//! constants.

use super::forms::Form;
use super::values::Kind::{self, *};

/// `<a|b>` stands for each alternative.
const SEQUENCES: &[(&str, &[Kind])] = &[
    ("<add|sub>.cc.u32 $0, $1, $2; <addc|subc>.u32 $0, $0, $3", &[B32; 4]),
    ("add.cc.u64 $0, $1, $2; addc.cc.u64 $0, $3, $1; addc.u64 $0, $0, 0", &[B64; 4]),
    ("sub.cc.s64 $0, $1, $2; subc.cc.s64 $0, $3, $1; subc.s64 $0, $0, 0", &[B64; 4]),
    (
        "mad.<lo|hi>.cc.u32 $0, $1, $2, $3; madc.<lo|hi>.cc.s32 $0, $1, $2, $0; addc.u32 $0, $0, 0",
        &[B32; 4],
    ),
    ("mad.lo.cc.u64 $0, $1, $2, $3; madc.hi.<u|s>64 $0, $1, $2, $0", &[B64; 4]),
    ("lop3.b32 $0, $1, $2, $3, <0|0x1e|0x80|0x96|0xca|0xe8|0x33|0x01|0xff>", &[B32; 4]),
    ("<shl.b|shr.u|shr.s>32 $0, $1, $2", &[B32; 3]),
    ("<shl.b|shr.s>64 $0, $1, $2", &[B64, B64, B32]),
    ("shf.<l|r>.wrap.b32 $0, $1, $1, $2", &[B32, B32, Count]),
    ("mov.b32 $0, {$1, $2}", &[B32, B16, B16]),
    ("mov.b64 $0, {$1, $2}", &[B64, B32, B32]),
    ("mov.b64 $0, {$1, $2, $3, $4}", &[B64, B16, B16, B16, B16]),
    ("mov.b32 <{$0, _}|{_, $0}>, $1", &[B16, B32]),
    ("mov.b64 <{$0, _}|{_, $0}>, $1", &[B32, B64]),
    ("mov.b64 <{_, $0, _, _}|{_, _, _, $0}>, $1", &[B16, B64]),
    ("setp.lt.<and|or|xor>.s32 $0, $1, $2, !$3", &[Pred, B32, B32, Pred]),
    ("setp.lt.<and|or|xor>.f32 $0, $1, $2, !$3", &[Pred, F32, F32, Pred]),
];

/// Expands the innermost group first, so groups can nest.
fn alternatives(pattern: &str) -> Vec<String> {
    let Some(close) = pattern.find('>') else { return vec![pattern.to_owned()] };
    let open = pattern[..close].rfind('<').unwrap();
    let with =
        |choice| alternatives(&format!("{}{choice}{}", &pattern[..open], &pattern[close + 1..]));
    let mut all: Vec<_> = pattern[open + 1..close].split('|').flat_map(with).collect();
    all.sort();
    all.dedup();
    all
}

pub fn all() -> impl Iterator<Item = Form> {
    SEQUENCES.iter().flat_map(|(pattern, kinds)| {
        alternatives(pattern).into_iter().map(|text| Form {
            name: text.split(' ').next().unwrap().into(),
            text,
            kinds: kinds.to_vec(),
            is_typical: true,
            takes_literals: true,
        })
    })
}
