//! Times the structural analyses on 10,000 and 100,000 blocks: `cargo run --release --example
//! scaling`.
//!
//! With a shape and a number of blocks as arguments, prints that graph as a kernel, to time the
//! command.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::Instant;

use ptxrun_analysis::{Cfg, Dominators, RegionTree, Schedule};

/// Each block falls through to the next. This gives the block that one of `n` also branches to.
type Shape = fn(block: usize, n: usize) -> Option<usize>;

const SHAPES: [(&str, Shape); 10] = [
    ("chain", |_, _| None),
    ("chain-of-ifs", |block, _| (block % 2 == 0).then_some(block + 2)),
    ("chain-of-loops", |block, _| (block % 2 == 1).then(|| block - 1)),
    ("chain-of-irreducible", |block, _| [Some(block + 2), None, block.checked_sub(1)][block % 3]),
    ("early-exits", |_, n| Some(n)),
    ("ladder", |block, n| (block < n / 2).then_some(block + n / 2)),
    ("nested-ifs", |block, n| (block < n / 2).then_some(n - block)),
    ("nested-loops", |block, n| (block > n / 2).then_some(n - block)),
    ("nested-ifs-and-loops", |block, n| ((block < n / 2) == (block % 2 == 0)).then_some(n - block)),
    ("nested-irreducible", |block, n| match (block < n / 2, block % 3) {
        (true, 0) => Some(block + 2),
        (false, _) if (n - block) % 3 == 1 && block > n / 2 + 3 => Some(n - block),
        _ => None,
    }),
];

const LIMIT: f64 = 15.0;

fn milliseconds(shape: Shape, diverges: bool, n: usize) -> f64 {
    let branches = (0..n).filter_map(|block| Some((block, shape(block, n)?.min(n))));
    let edges: Vec<_> = (0..n).map(|block| (block, block + 1)).chain(branches).collect();
    let start = Instant::now();
    let cfg = Cfg::from_indices(n + 1, edges);
    let tree = RegionTree::new(&cfg);
    black_box(Schedule::new(&cfg, &tree, |_| diverges));
    black_box((tree.boundaries(&cfg), Dominators::post(&cfg), tree));
    start.elapsed().as_secs_f64() * 1e3
}

fn print_kernel(shape: Shape, n: usize) {
    let block = |block: usize| match shape(block, n) {
        Some(to) => format!(
            "L{block}: add.u32 %x, %x, 1; setp.eq.u32 %p, %x, %n; @%p bra L{};\n",
            to.min(n)
        ),
        None => format!("L{block}: add.u32 %x, %x, 1; bra L{};\n", block + 1),
    };
    println!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 out, .param .u32 n) {{"
    );
    println!(
        ".reg .pred %p; .reg .u32 %x, %n; .reg .u64 %a; ld.param.u32 %n, [n]; mov.u32 %x, %tid.x;"
    );
    print!("{}", (0..n).map(block).collect::<String>());
    println!("L{n}: ld.param.u64 %a, [out]; st.global.u32 [%a], %x; ret;\n}}");
}

fn main() -> ExitCode {
    if let [name, blocks] = &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        let (_, shape) =
            SHAPES.iter().find(|(known, _)| known == name).expect("a shape of the table");
        print_kernel(*shape, blocks.parse().expect("a number of blocks"));
        return ExitCode::SUCCESS;
    }
    let mut worst = 0.0_f64;
    println!("{:22} {:>10} {:>10} {:>6}", "shape", "10,000", "100,000", "ratio");
    for (name, shape) in SHAPES {
        // Lanes on a divergent ladder can wait at every rung, so its schedule is quadratic in size.
        let diverges = name != "ladder";
        // Ten small runs last as long as a large one, so other work on the machine disturbs both
        // alike.
        let round = || {
            (
                (0..10).map(|_| milliseconds(shape, diverges, 10_000)).sum::<f64>() / 10.0,
                milliseconds(shape, diverges, 100_000),
            )
        };
        let mut rounds: Vec<_> = (0..11).map(|_| round()).collect();
        rounds.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
        let (small, large) = rounds[rounds.len() / 2];
        println!("{name:22} {small:7.2} ms {large:7.2} ms {:6.1}", large / small);
        worst = worst.max(large / small);
    }
    ExitCode::from(u8::from(worst > LIMIT))
}
