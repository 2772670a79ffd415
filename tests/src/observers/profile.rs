//! The profile's counts, against those that follow from each kernel's text.

use std::fs;

use libtest_mimic::{Failed, Trial};
use serde_json::Value;

use crate::workshop::{self, Outcome, Test, Workshop};
use crate::{kernels, seeds, tools};

const TESTS: &[Test] = &[
    ("short_circuit", short_circuit),
    ("loop_with_break", loop_with_break),
    ("irreducible", irreducible),
    ("divergent_call", divergent_call),
    ("accesses", accesses),
    ("source_lines", source_lines),
];

pub fn trials() -> Vec<Trial> {
    let random = seeds::requested("PTXRUN_TEST_KERNELS", 30).map(|seed| {
        workshop::trial(format!("profile::kernel::{seed}"), move |shop| policies_agree(shop, seed))
    });
    random.chain(workshop::trials("profile", TESTS)).collect()
}

/// The kernels of a profile.
fn profile(shop: &Workshop, arguments: &str) -> Result<Vec<Value>, Failed> {
    shop.run(&format!("ptxrun profile --json profile.json {arguments}"))?;
    let profile: Value = serde_json::from_slice(&fs::read(shop.path("profile.json"))?)?;
    Ok(list(&profile["kernels"]).into())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

fn counts<const N: usize>(of: &Value, names: [&str; N]) -> [u64; N] {
    names.map(|name| of["counts"][name].as_u64().expect("a count"))
}

fn work(of: &Value) -> [u64; 2] {
    counts(of, ["instructions", "active_lanes"])
}

fn divergence(of: &Value) -> [u64; 3] {
    counts(of, ["branches", "divergent_branches", "idle_lanes"])
}

/// The first line with this text.
fn line<'a>(kernel: &'a Value, text: &str) -> &'a Value {
    let has_text = |line: &&Value| line["text"].as_str().is_some_and(|it| it.contains(text));
    list(&kernel["lines"]).iter().find(has_text).unwrap_or_else(|| panic!("no line has `{text}`"))
}

fn region<'a>(kernel: &'a Value, kind: &str) -> &'a Value {
    let is_it = |region: &&Value| region["kind"].as_str().is_some_and(|it| it.contains(kind));
    list(&kernel["functions"][0]["regions"]).iter().find(is_it).expect("a region of this kind")
}

/// In each of 3 blocks, 32 lanes run 3 instructions, 12 the next 6, 8 the next 2, and all the last
/// 2.
fn short_circuit(shop: &Workshop) -> Outcome {
    let [joined, frontier, parted] =
        &profile(shop, "$TESTS/debug/short_circuit.ptx --reconvergence")?[..]
    else {
        return Err("not three policies".into());
    };
    let lanes = 3 * (32 * 3 + 12 * 6 + 8 * 2 + 32 * 2);
    assert_eq!([joined, frontier].map(work), [[3 * 13, lanes]; 2]);
    assert_eq!(divergence(line(joined, "@%beyond")), [3, 3, 3 * 20 * 8]);
    assert_eq!(divergence(line(joined, "@%whole")), [3, 3, 3 * 4 * 2]);
    assert_eq!(counts(joined, ["global_requests", "sectors"]), [3 * 2, 3 * 2 * 2]);
    // Three groups each run the last 2 alone.
    assert_eq!(work(parted), [3 * (11 + 3 * 2), lanes]);
    let runs = [[0, 3, u32::MAX], [3, 6, 0xfff], [9, 2, 0b1101_1011_0110], [11, 2, u32::MAX]];
    assert_eq!(joined["timeline"]["runs"], serde_json::json!(runs));
    Ok(())
}

/// The three rounds start with 32, 32 and 24 lanes, and end with 32, 24 and 16.
fn loop_with_break(shop: &Workshop) -> Outcome {
    let kernel = &profile(shop, "$TESTS/debug/loop_with_break.ptx")?[0];
    let looping = [3 * 6, 3 * (32 + 32 + 24) + 3 * (32 + 24 + 16)];
    assert_eq!(work(region(kernel, "loop")), looping);
    assert_eq!(work(kernel), [looping[0] + 8, looping[1] + 8 * 32]);
    // 8 lanes miss 9 instructions, and 8 more miss 3.
    assert_eq!(divergence(line(kernel, "@%leaves")), [3, 2, 8 * 9 + 8 * 3]);
    assert_eq!(divergence(line(kernel, "@%repeats")), [3, 0, 0]);
    Ok(())
}

/// Even lanes count 11, 22 and odd lanes 10, 21, 32. They meet at `middle`, after the first 1 is
/// added.
fn irreducible(shop: &Workshop) -> Outcome {
    let kernel = &profile(shop, "$TESTS/debug/irreducible.ptx")?[0];
    assert_eq!(work(line(kernel, "%steps, 1;")), [3, 2 + 4 + 2]);
    assert_eq!(work(line(kernel, "%steps, 10;")), [3, 4 + 4 + 2]);
    assert_eq!(divergence(line(kernel, "@%odd")), [1, 1, 2]);
    assert_eq!(divergence(line(kernel, "@%repeats")), [3, 1, 2 * 4]);
    Ok(())
}

/// Each callee has 2 instructions and gets 2 of the 4 lanes.
fn divergent_call(shop: &Workshop) -> Outcome {
    let kernel = &profile(shop, "$TESTS/debug/divergent_call.ptx")?[0];
    assert_eq!(work(kernel), [11 + 2 * 2, 11 * 4 + 2 * 2 * 2]);
    assert_eq!(divergence(line(kernel, "call")), [1, 1, 2 * 2 * 2]);
    let callees =
        list(&kernel["functions"])[1..].iter().map(|function| work(&function["regions"][0]));
    assert_eq!(callees.collect::<Vec<_>>(), [[2, 4]; 2]);
    Ok(())
}

fn accesses(shop: &Workshop) -> Outcome {
    let kernel = &profile(shop, "$TESTS/debug/accesses.ptx")?[0];
    let mut sums = [0; 2];
    for (number, text) in (1..).zip(include_str!("../../debug/accesses.ptx").lines()) {
        let Some(found) = list(&kernel["lines"]).iter().find(|line| line["line"] == number) else {
            continue;
        };
        let stated =
            |name| text.split_once(&format!("{name}: "))?.1.split(',').next()?.parse::<u64>().ok();
        let [sectors, conflicts] = ["sectors", "bank_conflicts"].map(stated);
        let expected = [sectors, conflicts].map(Option::unwrap_or_default);
        assert_eq!(counts(found, ["sectors", "bank_conflicts"]), expected, "{text}");
        let requests = counts(found, ["global_requests", "shared_requests"]);
        assert_eq!(
            requests.map(|count| count > 0),
            [sectors.is_some(), conflicts.is_some()],
            "{text}"
        );
        sums = [0, 1].map(|which| sums[which] + expected[which]);
    }
    assert_eq!(sums, [134, 42]);
    Ok(())
}

/// A program's launches add up, and code counts at its source line.
fn source_lines(shop: &Workshop) -> Outcome {
    super::furnish(shop)?;
    let script = "-- sh -c './flow loop_with_break; ./flow short_circuit; ./flow loop_with_break'";
    let [kernel] = &profile(shop, &format!("--kernel loop_with_break {script}"))?[..] else {
        return Err("not one kernel".into());
    };
    assert_eq!(kernel["launches"], 2);
    let [instructions, lanes] = work(line(kernel, "sum += 10;"));
    assert_eq!(lanes * 3, instructions * (32 + 24 + 16));
    assert_eq!(divergence(line(kernel, "if (k >"))[..2], [2 * 3, 2 * 2]);
    assert_eq!(counts(line(kernel, "= sum;"), ["global_requests", "sectors"]), [2, 2 * 4]);
    Ok(())
}

/// Where lanes meet changes neither what each thread runs nor the result, and each idle lane has a
/// branch to blame.
fn policies_agree(shop: &Workshop, seed: u64) -> Outcome {
    fs::write(shop.path("kernel.ptx"), kernels::generate(seed))?;
    let expected = tools::first_buffer("jit", &shop.path("kernel.ptx"))?;
    let mut lanes_by_policy = Vec::new();
    for policy in ["post-dominator", "thread-frontier", "none"] {
        let kernel =
            &profile(shop, &format!("kernel.ptx --save 0=out.npy --reconvergence {policy}"))?[0];
        assert!(
            fs::read(shop.path("out.npy"))?.ends_with(&expected),
            "another result with {policy}"
        );
        lanes_by_policy
            .push(Vec::from_iter(list(&kernel["instructions"]).iter().map(|it| work(it)[1])));
        let threads: u64 = list(&kernel["block"]).iter().filter_map(Value::as_u64).product();
        let [instructions, active, idle] =
            counts(kernel, ["instructions", "active_lanes", "idle_lanes"]);
        if threads.is_multiple_of(32) {
            assert_eq!(active + idle, 32 * instructions, "with {policy}");
        } else {
            assert!(active + idle < 32 * instructions, "with {policy}");
        }
    }
    assert!(
        lanes_by_policy.iter().all(|lanes| *lanes == lanes_by_policy[0]),
        "threads ran other instructions"
    );
    Ok(())
}
