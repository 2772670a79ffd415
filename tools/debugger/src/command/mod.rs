//! Parses the commands that a user types, which follow gdb's.

mod table;

use std::str::FromStr;

use self::table::{COMMANDS, TOPICS};
use crate::Answer;
use crate::protocol::TileShape;
use crate::protocol::{Expression, Format, Motion, Query, Refocus, Spot, Stride, Trigger};

/// One line of the user's input.
#[derive(Clone)]
pub enum Command {
    Break(Trigger, Option<Expression>),
    BreakOnce(Trigger, Option<Expression>),
    Display(Expression, Format),
    /// Removes the displays with these numbers, or all if there is no number.
    Undisplay(Vec<u32>),
    /// Writes a matrix to the file with this name.
    Save(String, Expression, Option<TileShape>),
    Watch(Expression),
    /// Deletes the breakpoints with these numbers, or all if there is no number.
    Delete(Vec<u32>),
    Breakpoints,
    Run,
    Start,
    Move(Motion, u64),
    Ask(Query),
    /// Prints this text, as `echo` and `help` do.
    Say(String),
    Quit,
}

/// Why a command's arguments are refused.
enum ArgumentError {
    /// They do not have the command's form, so the user is shown its usage.
    Usage,
    /// They are wrong in the way that this message explains.
    Invalid(String),
}

impl From<String> for ArgumentError {
    fn from(message: String) -> Self {
        Self::Invalid(message)
    }
}

type Parsed<T> = Result<T, ArgumentError>;

impl Command {
    /// Parses a line. A blank line or a comment gives `None`.
    pub fn parse(line: &str) -> Answer<Option<Self>> {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            return Ok(None);
        }
        let end = line.find(|it: char| !it.is_alphanumeric() && it != '-').filter(|&end| end > 0);
        let (word, rest) = line.split_at(end.unwrap_or(line.len()));
        let entry = table::look_up(word)?;
        let misused = |error| match error {
            ArgumentError::Usage => format!("Usage: {}", entry.usage()),
            ArgumentError::Invalid(message) => message,
        };
        if entry.arguments.is_empty() && !rest.is_empty() {
            return Err(format!("`{}` takes no argument.", entry.name));
        }
        with_arguments(entry.name, rest.trim_start()).map(Some).map_err(misused)
    }

    /// Returns the command that an empty line stands for after this one.
    pub fn again(&self) -> Option<Self> {
        match self {
            Self::Ask(Query::List(_) | Query::Disassemble) => Some(Self::Ask(Query::List(None))),
            Self::Ask(Query::Set(..)) => None,
            Self::Move(..) | Self::Ask(_) => Some(self.clone()),
            _ => None,
        }
    }
}

/// Returns the words that can follow this start of a line, or `None` if the kernel's own names can.
pub fn keywords(before: &str) -> Option<Vec<&'static str>> {
    match before.split_whitespace().next().map(|word| table::look_up(word).map(|entry| entry.name))
    {
        None | Some(Ok("help")) => Some(COMMANDS.iter().map(|entry| entry.name).collect()),
        Some(Ok("info")) if before.split_whitespace().count() == 1 => Some(TOPICS.into()),
        Some(Ok("catch")) => Some(vec!["launch", "end", "nan"]),
        _ => None,
    }
}

/// Parses the arguments of the command with this full name.
fn with_arguments(name: &str, rest: &str) -> Parsed<Command> {
    let go =
        |motion| Ok(Command::Move(motion, optional(rest)?.map_or(1, std::num::NonZeroU64::get)));
    let focus =
        |change: Option<Refocus>| Command::Ask(Query::Focus(change.unwrap_or(Refocus::Show)));
    Ok(match name {
        "break" => breakpoint(rest, Command::Break)?,
        "tbreak" => breakpoint(rest, Command::BreakOnce)?,
        "catch" if rest == "nan" => Command::Break(Trigger::Nan, None),
        "until" => {
            Command::Move(Motion::Until((!rest.is_empty()).then(|| spot(rest)).transpose()?), 1)
        }
        "display" => {
            let (format, text) = format(rest)?;
            Command::Display(Expression::parse(text)?, format)
        }
        "undisplay" => {
            Command::Undisplay(rest.split_whitespace().map(number).collect::<Parsed<_>>()?)
        }
        "ptype" => Command::Ask(Query::Type(Expression::parse(rest)?)),
        "matrix" => {
            let (shape, text) = tile_shape(rest)?;
            Command::Ask(Query::Matrix(Expression::parse(text)?, shape))
        }
        "save" => {
            let (shape, rest) = tile_shape(rest)?;
            let (file, text) =
                rest.trim_start().split_once(char::is_whitespace).ok_or(ArgumentError::Usage)?;
            Command::Save(file.into(), Expression::parse(text)?, shape)
        }
        "watch" => Command::Watch(Expression::parse(rest)?),
        "catch" if rest == "launch" => Command::Break(Trigger::LaunchStart, None),
        "catch" if rest == "end" => Command::Break(Trigger::LaunchEnd, None),
        "delete" => Command::Delete(rest.split_whitespace().map(number).collect::<Parsed<_>>()?),
        "run" => Command::Run,
        "start" => Command::Start,
        "continue" => return go(Motion::Continue),
        "step" => return go(Motion::Step(Stride::Line)),
        "stepi" => return go(Motion::Step(Stride::Instruction)),
        "next" => return go(Motion::Step(Stride::Over)),
        "finish" => return go(Motion::Step(Stride::Out)),
        "reconverge" => return go(Motion::Reconverge),
        "reverse-continue" => return go(Motion::ReverseContinue),
        "reverse-step" => return go(Motion::ReverseStep(Stride::Line)),
        "reverse-stepi" => return go(Motion::ReverseStep(Stride::Instruction)),
        "reverse-next" => return go(Motion::ReverseStep(Stride::Over)),
        "reverse-finish" => return go(Motion::ReverseStep(Stride::Out)),
        "goto" => Command::Move(Motion::ToTime(number(rest)?), 1),
        "lanes" => Command::Ask(Query::Lanes),
        "why" => Command::Ask(Query::Why(number(rest.trim_start_matches("lane").trim_start())?)),
        "regions" => Command::Ask(Query::Regions),
        "backtrace" => Command::Ask(Query::Backtrace),
        "list" => Command::Ask(Query::List((!rest.is_empty()).then(|| spot(rest)).transpose()?)),
        "disassemble" => Command::Ask(Query::Disassemble),
        "print" => {
            let (format, text) = format(rest)?;
            Command::Ask(Query::Print(Expression::parse(text)?, format))
        }
        "x" => Command::Ask(examine(rest)?),
        "set" => {
            let assignment = ["var ", "variable "].iter().find_map(|word| {
                rest.strip_prefix(word).filter(|it| !it.trim_start().starts_with('='))
            });
            let (target, source) =
                assignment.unwrap_or(rest).split_once('=').ok_or(ArgumentError::Usage)?;
            Command::Ask(Query::Set(Expression::parse(target)?, Expression::parse(source)?))
        }
        "info" => info(rest)?,
        "block" if rest.is_empty() => focus(None),
        "block" => Command::Move(Motion::ToBlock(index(rest)?), 1),
        "warp" => focus(optional(rest)?.map(Refocus::Warp)),
        "lane" if rest == "all" => focus(Some(Refocus::Lane(None))),
        "lane" => focus(optional(rest)?.map(|lane| Refocus::Lane(Some(lane)))),
        "thread" => {
            focus((!rest.is_empty()).then(|| index(rest)).transpose()?.map(Refocus::Thread))
        }
        "frame" => focus(optional(rest)?.map(Refocus::Frame)),
        "up" => focus(Some(Refocus::Up(optional::<i16>(rest)?.unwrap_or(1).into()))),
        "down" => focus(Some(Refocus::Up(-isize::from(optional::<i16>(rest)?.unwrap_or(1))))),
        // gdb's `echo` needs a `\n` at the end, which here is implied.
        "echo" => {
            Command::Say(rest.strip_suffix(r"\n").unwrap_or(rest).replace(r"\n", "\n") + "\n")
        }
        "help" => Command::Say(table::help(rest)?),
        "quit" => Command::Quit,
        _ => return Err(ArgumentError::Usage),
    })
}

fn number<T: FromStr>(text: &str) -> Parsed<T> {
    text.trim().parse().map_err(|_| ArgumentError::Usage)
}

fn optional<T: FromStr>(text: &str) -> Parsed<Option<T>> {
    (!text.is_empty()).then(|| number(text)).transpose()
}

fn index(text: &str) -> Parsed<[u32; 3]> {
    match text.trim_matches(['(', ')']).split(',').map(number).collect::<Parsed<Vec<_>>>()?[..] {
        [x] => Ok([x, 0, 0]),
        [x, y] => Ok([x, y, 0]),
        [x, y, z] => Ok([x, y, z]),
        _ => Err(ArgumentError::Usage),
    }
}

fn spot(text: &str) -> Parsed<Spot> {
    let unquoted = |text: &str| text.trim().trim_matches(['"', '\'']).to_owned();
    let text = unquoted(text);
    Ok(match text.rsplit_once(':').filter(|(file, _)| !file.ends_with(':')) {
        Some(("ptx", line)) => Spot::PtxLine(number(line)?),
        Some((file, line)) => Spot::Line(unquoted(file), number(line)?),
        None if text.is_empty()
            || text.starts_with(|it: char| it.is_ascii_digit() || it == '-') =>
        {
            Spot::PtxLine(number(&text)?)
        }
        None => Spot::Name(text),
    })
}

fn breakpoint(text: &str, make: fn(Trigger, Option<Expression>) -> Command) -> Parsed<Command> {
    let is_keyword = |&(at, _): &(usize, &str)| {
        text[..at].ends_with(char::is_whitespace)
            && !text[at + 2..].starts_with(|it: char| it.is_alphanumeric() || "_./".contains(it))
    };
    let (place, condition) = match text.match_indices("if").find(is_keyword) {
        Some((at, _)) => (text[..at].trim_end(), Some(Expression::parse(&text[at + 2..])?)),
        None => (text, None),
    };
    Ok(make(
        if place == "divergence" { Trigger::Divergence } else { Trigger::Code(spot(place)?) },
        condition,
    ))
}

/// Splits the letters after a leading slash, as in `print/x`, from the rest.
fn slashed(text: &str) -> (&str, &str) {
    let Some(text) = text.strip_prefix('/') else { return ("", text) };
    text.split_at(text.find(|it: char| !it.is_alphanumeric()).unwrap_or(text.len()))
}

fn letter_format(letter: char) -> Answer<Format> {
    Format::of_letter(letter)
        .ok_or_else(|| format!("There is no format `{letter}`. Use x, t, d, u, f or c."))
}

fn format(text: &str) -> Answer<(Format, &str)> {
    let (letters, rest) = slashed(text);
    Ok((letters.chars().try_fold(Format::Natural, |_, letter| letter_format(letter))?, rest))
}

/// Splits off a shape such as `/8x16`. A slash that no digit follows starts a path.
fn tile_shape(text: &str) -> Parsed<(Option<TileShape>, &str)> {
    let (sizes, rest) = slashed(text);
    if !sizes.starts_with(|it: char| it.is_ascii_digit()) {
        return Ok((None, text));
    }
    match sizes.split('x').map(number).collect::<Parsed<Vec<_>>>()?[..] {
        [rows, columns] => Ok((Some(TileShape { rows, columns, pitch: columns }), rest)),
        [rows, columns, pitch] => Ok((Some(TileShape { rows, columns, pitch }), rest)),
        _ => Err(ArgumentError::Usage),
    }
}

fn examine(text: &str) -> Parsed<Query> {
    let (letters, rest) = slashed(text);
    let (digits, letters) =
        letters.split_at(letters.find(|it: char| !it.is_ascii_digit()).unwrap_or(letters.len()));
    let mut format = Format::Natural;
    let mut bytes = None;
    for letter in letters.chars() {
        match "bhwg".find(letter) {
            Some(power) => bytes = Some(1 << power),
            None => format = letter_format(letter)?,
        }
    }
    Ok(Query::Examine {
        address: Expression::parse(rest)?,
        count: optional(digits)?.unwrap_or(1),
        format,
        bytes,
    })
}

fn info(text: &str) -> Answer<Command> {
    let (word, rest) = text.split_at(text.find([' ', '\t', '/']).unwrap_or(text.len()));
    Ok(Command::Ask(
        match table::expand(word, "topic", TOPICS.into_iter())
            .map_err(|_| format!("`info` takes one of {}.", TOPICS.join(", ")))?
        {
            "registers" => {
                let (format, names) = format(rest.trim_start())?;
                Query::Registers(names.split_whitespace().map(String::from).collect(), format)
            }
            "tensor-map" => Query::TensorMap(Expression::parse(rest)?),
            topic if !rest.is_empty() => return Err(format!("`info {topic}` takes no argument.")),
            "breakpoints" => return Ok(Command::Breakpoints),
            "launch" => Query::Launch,
            "warps" => Query::Warps,
            "mbarriers" => Query::Mbarriers,
            topic => Query::Locals { parameters_only: topic == "args" },
        },
    ))
}
