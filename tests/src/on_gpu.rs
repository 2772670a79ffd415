//! `tests/on-gpu`, with ptxrun in the place of the GPU.

use libtest_mimic::Trial;

use crate::workshop::{self, Outcome, Workshop};

const PROGRAM: &str = r#"#include "check.h"
CASE(right) { EXPECT_EQ(1 + 1, 2); }
CASE(wrong) {
    for (int round = 0; round < 3; round++) EXPECT_EQ(round + 5, 0);
    expect_each(1, 2, [] __device__(u32, u32) { return 7; }, [](u32, u32) { return 8; });
}
CASE(crashing) { abort(); }
// Not on a GPU: it is about ptxrun.
CASE(left_out) { abort(); }
"#;

pub fn trials() -> Vec<Trial> {
    workshop::trials("on_gpu", &[("lists_each_contradiction", lists_each_contradiction)])
}

fn lists_each_contradiction(shop: &Workshop) -> Outcome {
    std::fs::write(shop.path("claims.cu"), PROGRAM)?;
    let expected = [
        "claims.cu: wrong\n    line 4: round + 5 is 5, not 0\n    line 5: thread 0 of block 0,",
        "claims.cu: crashing\n    ended by SIGABRT\n",
        "bulk.cu: not run, since it needs another GPU\n",
        "byte_tiles.cu: not run, since it needs another GPU\n",
        "cases that hold: 1; contradicted: 2; programs that do not build: 0\n",
    ];
    let script = "ulimit -c 0; PATH=$CUDA13/bin:$PATH ptxrun exec -- $TESTS/on-gpu claims.cu $TESTS/cuda/bulk.cu $TESTS/cuda/byte_tiles.cu";
    shop.says(script, 1, &expected)
}
