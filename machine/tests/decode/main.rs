#[path = "../../../ptx-parser/tests/parser/samples.rs"]
#[allow(dead_code, reason = "the parser's tests use the rest")]
mod samples;
#[path = "../../../ptx-parser/tests/parser/toolkit.rs"]
mod toolkit;

mod compiled;
mod lowering;
mod programs;
mod well_formed;

use ptx_parser::Module;
use ptxrun_machine::decode::{self, Addresses, DecodeError, Layout};
use ptxrun_machine::program::Program;
use ptxrun_machine::space::FUNCTION_WINDOW;

fn module(items: &str) -> Module {
    let text = format!(".version 9.0 .target sm_100 .address_size 64\n{items}");
    ptx_parser::parse(&text)
        .unwrap_or_else(|error| panic!("{error}: {}", &text[error.span.range()]))
}

/// Variable `n` lies at `0x1000 * (n + 1)`.
fn addresses(module: &Module) -> Result<Addresses, DecodeError> {
    let variables =
        (1..).zip(Layout::new(module)?.variables()).map(|(number, _)| 0x1000 * number).collect();
    Ok(Addresses { variables, function_base: FUNCTION_WINDOW })
}

fn program(module: &Module, kernel: &str) -> Result<Program, DecodeError> {
    let program = decode::program(module, module.kernel(kernel).unwrap(), &addresses(module)?)?;
    well_formed::assert_well_formed(&program);
    Ok(program)
}
