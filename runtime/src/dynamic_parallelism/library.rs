//! The PTX of the device runtime, which is linked to modules that call it.

const FUNCTIONS: &str = concat!(include_str!("library.ptx"), include_str!("grid.ptx"));
/// A module that contains one of these calls the device runtime.
const NAME_PREFIXES: [&str; 3] = ["__cudaCDP2", "cudaGraphSetConditional", "cudaCG"];

/// The functions that make a stream or an event. Requests run one after another, so neither needs
/// any state.
const CONSTRUCTORS: [&str; 2] = ["StreamCreateWithFlags", "EventCreateWithFlags"];
/// The functions on streams and events that have nothing to do, each with the widths of its
/// parameters.
const NO_OPS: [(&str, &[u8]); 5] = [
    ("StreamDestroy", &[64]),
    ("StreamWaitEvent", &[64, 64, 32]),
    ("EventRecord", &[64, 64]),
    ("EventRecordWithFlags", &[64, 64, 32]),
    ("EventDestroy", &[64]),
];
/// The handle of every stream and event. It is none of the numbers with a fixed meaning.
const HANDLE: u64 = 0x100;

/// The codes that the device runtime can return, and what they mean.
const ERRORS: [(u32, &str); 3] =
    [(0, "no error"), (9, "invalid configuration argument"), (69, "too many launches are pending")];

/// Returns the device runtime for these modules, if one calls it. It takes that module's version
/// and target.
pub fn for_modules(modules: &[String]) -> Option<String> {
    let has = |text: &String, word: &str| {
        memchr::memmem::find(text.as_bytes(), word.as_bytes()).is_some()
    };
    let caller = modules.iter().find(|text| NAME_PREFIXES.iter().any(|mark| has(text, mark)))?;
    if modules.iter().any(|text| has(text, super::QUEUE_FUNCTION)) {
        return None;
    }
    let directive = |name| caller.lines().map(str::trim).find(|line| line.starts_with(name));
    let mut text = format!(
        "{}\n{}\n.address_size 64\n{FUNCTIONS}",
        directive(".version")?,
        directive(".target")?
    );
    let store = format!(".reg .b64 %to; ld.param.b64 %to, [p0]; st.u64 [%to], {HANDLE};");
    text.extend(CONSTRUCTORS.map(|name| stub(name, &[64, 32], &store)));
    text.extend(NO_OPS.map(|(name, widths)| stub(name, widths, "")));
    Some(text + &error_strings())
}

/// Writes a function that runs `body` and returns `cudaSuccess`.
fn stub(name: &str, widths: &[u8], body: &str) -> String {
    let parameters: Vec<_> =
        widths.iter().zip(0..).map(|(width, index)| format!(".param .b{width} p{index}")).collect();
    let parameters = parameters.join(", ");
    format!(
        ".weak .func (.param .b32 status) __cudaCDP2{name}({parameters}) {{ {body} st.param.b32 [status], 0; ret; }}\n"
    )
}

fn error_strings() -> String {
    let variable = |name: &str, text: &str| {
        let bytes: String = text.bytes().map(|byte| format!("{byte}, ")).collect();
        format!(".global .b8 __ptxrun_error_{name}[{}] = {{{bytes}0}};\n", text.len() + 1)
    };
    let variables = ERRORS.map(|(code, text)| variable(&code.to_string(), text)).concat();
    let choices = ERRORS.map(|(code, _)| {
        format!("setp.eq.u32 %is, %code, {code}; @%is mov.u64 %text, __ptxrun_error_{code};\n")
    });
    format!(
        "{variables}{}.weak .func (.param .b64 text) __cudaCDP2GetErrorString(.param .b32 code) {{
        .reg .b32 %code; .reg .b64 %text; .reg .pred %is;
        ld.param.b32 %code, [code]; mov.u64 %text, __ptxrun_error_other;
        {}cvta.global.u64 %text, %text; st.param.b64 [text], %text; ret; }}\n",
        variable("other", "unrecognized error code"),
        choices.concat()
    )
}
