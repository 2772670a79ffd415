//! The table of commands, with each one's names, usage and help.

use crate::{Answer, suggestion};

pub struct Entry {
    pub name: &'static str,
    /// The abbreviations. Any start of the name that fits no other command is accepted too.
    short: &'static [&'static str],
    pub arguments: &'static str,
    /// The help text, whose first line is a summary.
    help: &'static str,
}

const fn entry(
    name: &'static str,
    short: &'static [&'static str],
    arguments: &'static str,
    help: &'static str,
) -> Entry {
    Entry { name, short, arguments, help }
}

#[rustfmt::skip]
pub const COMMANDS: &[Entry] = &[
    entry("break", &["b", "br"], "WHERE [if EXPR]", "Stop before an instruction\n\
        WHERE is FILE:LINE, a PTX line's number, a label, a function, a kernel, or `divergence`\n\
        for each branch that parts lanes. With EXPR, a warp stops if that holds in some active lane."),
    entry("tbreak", &[], "WHERE [if EXPR]", "Like `break`, but it is deleted at its first stop"),
    entry("watch", &["wa"], "EXPR", "Stop before an instruction that changes a value\n\
        EXPR names a place in memory or a register, as the focused lane sees it now."),
    entry("catch", &[], "launch|end|nan", "Stop at the start or the end of each launch, or where a NaN is made"),
    entry("delete", &["d"], "[NUMBER]...", "Remove these breakpoints and watchpoints, or all"),
    entry("run", &["r"], "", "Start from the beginning"),
    entry("start", &[], "", "Start, and stop before the first instruction"),
    entry("continue", &["c"], "[COUNT]", "Run to the next stop"),
    entry("step", &["s"], "[COUNT]", "Run the focused warp for one source line\n\
        Without line information, for one instruction. Other warps run when this one has to wait."),
    entry("stepi", &["si"], "[COUNT]", "Run the focused warp for one PTX instruction"),
    entry("next", &["n"], "[COUNT]", "Like `step`, but over calls"),
    entry("until", &[], "[WHERE]", "Like `next`, but on to a later line, or to WHERE\n\
        So it leaves a loop. It also stops if the function returns."),
    entry("finish", &[], "", "Run until the focused lanes have returned"),
    entry("reconverge", &[], "", "Run until the focused lanes have met others of their warp"),
    entry("reverse-continue", &["rc"], "[COUNT]", "Go back to the last breakpoint or watchpoint"),
    entry("reverse-step", &["rs"], "[COUNT]", "Go back one source line"),
    entry("reverse-stepi", &["rsi"], "[COUNT]", "Go back one PTX instruction"),
    entry("reverse-next", &["rn"], "[COUNT]", "Like `reverse-step`, but over calls"),
    entry("reverse-finish", &[], "", "Go back to the call of this function"),
    entry("goto", &[], "TIME", "Go forwards or back to a time of this launch, as `info launch` shows it"),
    entry("lanes", &[], "", "Show the active mask, where each other lane is, and what it waits for\n\
        In the picture, lane 0 comes first: # active, r ready, w waiting to reconverge, b blocked, . exited."),
    entry("why", &[], "LANE", "Show the branch that parted a lane from the active ones, and the values compared"),
    entry("regions", &[], "", "Show the path in the region tree, with each level's lanes and iteration"),
    entry("backtrace", &["bt", "where"], "", "Show the calls"),
    entry("list", &["l"], "[WHERE]", "Show the code, or more of it"),
    entry("disassemble", &["di", "dis"], "", "Show the PTX"),
    entry("print", &["p"], "[/FORMAT] EXPR", "Show a value across the focused lanes\n\
        EXPR is C, with registers, PTX variables, threadIdx and its kin, $lane, $warp and, with -G, source variables.\n\
        `a[2]@4` is four elements, and `*(@shared float *)%r1` reads at an address of shared memory.\n\
        FORMAT is x for hex, t binary, d signed, u unsigned, f float or c character."),
    entry("display", &[], "[/FORMAT] EXPR", "Print a value at each stop"),
    entry("undisplay", &[], "[NUMBER]...", "Remove these displays, or all"),
    entry("ptype", &[], "EXPR", "Show a value's type"),
    entry("matrix", &[], "[/SHAPE] EXPR", "Show an array, or the memory at a pointer, as a matrix\n\
        SHAPE is ROWSxCOLUMNS, or ROWSxCOLUMNSxPITCH if rows are further apart, as in `matrix/8x8x64 (half *)tile`."),
    entry("save", &[], "[/SHAPE] FILE EXPR", "Write such a matrix as a .npy file"),
    entry("x", &[], "[/COUNT FORMAT SIZE] ADDRESS", "Show memory, as in `x/8f out` or `x/4xg %rd1`\n\
        FORMAT is as for `print`. SIZE is b, h, w or g for 1, 2, 4 or 8 bytes."),
    entry("set", &[], "PLACE = EXPR", "Change a register or memory in the focused lanes\n\
        This starts another future. Going back and forwards again repeats the change."),
    entry("info", &["i"], "TOPIC", "Show registers, locals, args, warps, breakpoints, mbarriers or the launch\n\
        `info tensor-map ADDRESS` decodes a tensor map."),
    entry("block", &[], "[X[,Y[,Z]]]", "Focus a block\n\
        Blocks run in order, so for one that is not resident the launch moves to its start."),
    entry("warp", &[], "[NUMBER]", "Focus the active lanes of a warp"),
    entry("lane", &[], "[NUMBER|all]", "Focus one lane, so that `print`, `set` and `step` are about it alone"),
    entry("thread", &["t"], "[X[,Y[,Z]]]", "Focus one thread of the block"),
    entry("frame", &["f"], "[NUMBER]", "Focus a frame of the backtrace"),
    entry("up", &["u"], "[COUNT]", "Focus the caller's frame"),
    entry("down", &[], "[COUNT]", "Focus the callee's frame"),
    entry("echo", &[], "TEXT", "Print a line"),
    entry("help", &["h"], "[COMMAND]", "Describe the commands, or one"),
    entry("quit", &["q", "exit"], "", "End the session and the program"),
];

/// The topics of `info`.
pub const TOPICS: [&str; 8] =
    ["args", "breakpoints", "launch", "locals", "mbarriers", "registers", "tensor-map", "warps"];

/// Returns the one of `names` that equals the word, or else the only one that starts with it.
pub fn expand(
    word: &str,
    kind: &str,
    names: impl Iterator<Item = &'static str> + Clone,
) -> Answer<&'static str> {
    let matches: Vec<_> = names.clone().filter(|name| name.starts_with(word)).collect();
    match matches.iter().find(|name| **name == word).map_or(&matches[..], std::slice::from_ref) {
        [only] => Ok(only),
        [] => Err(format!(
            "There is no {kind} `{word}`.{} Try `help`.",
            suggestion(&word.to_lowercase(), names)
        )),
        several => Err(format!("`{word}` may be {}.", several.join(", "))),
    }
}

/// Finds a command by its name, an abbreviation, or a unique start of its name.
pub fn look_up(word: &str) -> Answer<&'static Entry> {
    let short = COMMANDS.iter().find(|entry| entry.short.contains(&word));
    let name = short.map_or_else(
        || expand(word, "command", COMMANDS.iter().map(|entry| entry.name)),
        |it| Ok(it.name),
    )?;
    Ok(COMMANDS.iter().find(|entry| entry.name == name).expect("the name is from the table"))
}

impl Entry {
    pub fn usage(&self) -> String {
        format!("{} {}", self.name, self.arguments).trim_end().into()
    }
}

/// Returns the help for a command, or for an empty word the summary of all.
pub fn help(word: &str) -> Answer<String> {
    if !word.is_empty() {
        let entry = look_up(word)?;
        let short = if entry.short.is_empty() {
            String::new()
        } else {
            format!("    (also {})", entry.short.join(", "))
        };
        return Ok(format!("{}{short}\n{}\n", entry.usage(), entry.help));
    }
    let line = |entry: &Entry| {
        format!("  {:31} {}\n", entry.usage(), entry.help.lines().next().unwrap_or_default())
    };
    let closing = "`help COMMAND` says more. Enter repeats a command, Tab completes it, and Ctrl-C stops a running kernel.\n";
    Ok(COMMANDS.iter().map(line).collect::<String>() + closing)
}
