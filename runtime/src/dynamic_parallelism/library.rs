//! The PTX of the device runtime, which is linked to modules that call it.

const FUNCTIONS: &str = concat!(include_str!("library.ptx"), include_str!("grid.ptx"));
const MARKS: [&str; 3] = ["__cudaCDP2", "cudaGraphSetConditional", "cudaCG"];

/// Requests run one after another, so streams and events need no state. Each with its parameters' widths.
const MAKERS: [&str; 2] = ["StreamCreateWithFlags", "EventCreateWithFlags"];
const ORDERINGS: [(&str, &[u8]); 5] = [
    ("StreamDestroy", &[64]),
    ("StreamWaitEvent", &[64, 64, 32]),
    ("EventRecord", &[64, 64]),
    ("EventRecordWithFlags", &[64, 64, 32]),
    ("EventDestroy", &[64]),
];
/// What a stream or an event is called: none of the numbers with a fixed meaning.
const HANDLE: u64 = 0x100;

/// The codes that the device runtime can return, and what they mean.
const ERRORS: [(u32, &str); 3] =
    [(0, "no error"), (9, "invalid configuration argument"), (69, "too many launches are pending")];

/// The device runtime for these modules, if one calls it. It takes that module's version and target.
pub fn for_modules(modules: &[String]) -> Option<String> {
    let has = |text: &String, word: &str| {
        memchr::memmem::find(text.as_bytes(), word.as_bytes()).is_some()
    };
    let caller = modules.iter().find(|text| MARKS.iter().any(|mark| has(text, mark)))?;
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
    text.extend(MAKERS.map(|name| succeeding(name, &[64, 32], &store)));
    text.extend(ORDERINGS.map(|(name, widths)| succeeding(name, widths, "")));
    Some(text + &error_strings())
}

fn succeeding(name: &str, widths: &[u8], body: &str) -> String {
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
