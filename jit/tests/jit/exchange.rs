//! When a warp may run as several vectors.

use super::Text;

/// `%b` is the thread's own word of the buffer, and `%i` of the tile.
const OWN_WORDS: &str =
    "mul.wide.u32 %b, %t, 4; add.s64 %b, %a, %b; mov.u32 %i, tile; mad.lo.u32 %i, %t, 4, %i;";

#[test]
fn only_lanes_that_may_exchange_data_run_in_step() {
    let tree = |limit: u32| {
        format!(
            "setp.ge.u32 %p, %t, {limit}; @%p ret;
             ld.shared.u32 %x, [%i+32]; st.shared.u32 [%i], %x;"
        )
    };
    let walk = |step: u32| {
        format!(
            "top: ld.global.u32 %x, [%b]; st.global.u32 [%b], %n; add.s64 %b, %b, {step};
             sub.u32 %n, %n, 1; setp.ne.u32 %p, %n, 0; @%p bra top;"
        )
    };
    for (body, is_in_step) in [
        ("ld.global.u32 %x, [%b]; st.global.u32 [%b], %x;", false),
        ("ld.global.u32 %x, [%b+4]; st.global.u32 [%b], %x;", true),
        ("ld.global.u8 %x, [%b+7]; st.global.u32 [%b], %x;", true),
        ("ld.global.u32 %x, [%b+128]; st.global.u32 [%b], %x;", false),
        ("st.global.u32 [%b], %t; st.global.u32 [%b+4], %n;", true),
        ("ld.global.u32 %x, [%a]; st.global.u32 [%b], %x;", true),
        ("ld.global.u64 %a, [%b+4096]; st.u32 [%a], %t;", true),
        ("ld.global.u32 %x, [%a]; st.shared.u32 [%i], %x;", false),
        ("st.shared.u32 [%i], %t; ld.shared.u32 %x, [%i+4]; st.global.u32 [%b], %x;", true),
        (
            "st.shared.u32 [%i], %t; bar.sync 0; ld.shared.u32 %x, [%i+4]; st.global.u32 [%b], %x;",
            false,
        ),
        ("red.global.add.u32 [%a], %t; red.global.add.u32 [%b], %t;", false),
        ("red.global.add.u32 [%a], %t; ld.global.u32 %x, [%a]; st.shared.u32 [%i], %x;", true),
        (&tree(8), false),
        (&tree(9), true),
        (&walk(1024), false),
        (&walk(4), true),
    ] {
        let lanes = Text::new(&format!("{OWN_WORDS} {body}")).report().lanes;
        assert_eq!(lanes == 32, is_in_step, "{body}");
    }
}
