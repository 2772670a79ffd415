//! The cases of `hosts.cu`, each under the limits and tools that it is about.

use libtest_mimic::{Failed, Trial};

use crate::tools::Build;
use crate::workshop::{self, Outcome, Workshop};

pub fn trials() -> Vec<Trial> {
    workshop::trials(
        "host::process",
        &[
            ("an_address_limit_is_shared", |shop| share_a_limit(shop, "-v")),
            ("a_data_limit_is_shared", |shop| share_a_limit(shop, "-d")),
            ("signals_are_the_programs", signals),
            ("a_callback_can_crash", crash),
            ("a_core_dump_leaves_the_device_out", |shop| {
                shop.passes_in_silence(&format!(
                    "ptxrun exec --threads 4 -- {} dump_little",
                    program()?
                ))
            }),
        ],
    )
}

/// Its path, as a word of the shell.
fn program() -> Result<String, Failed> {
    let path = Build::OPTIMISED.compile("hosts", include_str!("hosts.cu"))?;
    Ok(format!("{path:?}"))
}

fn share_a_limit(shop: &Workshop, flag: &str) -> Outcome {
    let program = program()?;
    for kilobytes in [1 << 20, 4 << 20] {
        let limit = format!("ulimit {flag} {kilobytes}");
        shop.passes_in_silence(&format!("{limit}; ptxrun exec -- {program} share_a_limit"))?;
        shop.passes_in_silence(&format!(
            "{limit}; ptxrun exec --threads 256 -- {program} share_a_limit"
        ))?;
        shop.passes(&format!("{limit}; ptxrun check -- {program} work"))?;
    }
    Ok(())
}

fn signals(shop: &Workshop) -> Outcome {
    let program = program()?;
    shop.passes_in_silence(&format!(
        "ptxrun exec --threads 4 --timeout 100 -- {program} wait_for_signals"
    ))?;
    shop.passes(&format!("ptxrun check -- {program} wait_for_signals")).map(drop)
}

fn crash(shop: &Workshop) -> Outcome {
    let program = program()?;
    shop.says(
        &format!("ulimit -c 0; ptxrun exec -- {program} crash || echo status $?"),
        0,
        &["status 139"],
    )?;
    shop.passes_in_silence(&format!("ptxrun exec -- {program} handle_a_crash"))
}
