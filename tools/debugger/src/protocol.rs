//! The messages between a front end and the debugger in a process.

use std::fmt;

use ptxrun_machine::launch::Dim3;
use ptxrun_observe::dwarf::Scalar;
use serde::{Deserialize, Serialize};

use crate::Answer;
pub use crate::expression::{Expression, Format};

/// A message from the front end to the debugger.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The first message. With `hold`, the first launch stops before its first instruction.
    Begin { breakpoints: Vec<Breakpoint>, hold: bool },
    /// Replaces all breakpoints. It may come at any time.
    Breakpoints(Vec<Breakpoint>),
    /// Stops the launch that runs, or else the next.
    Interrupt,
    /// Moves a stopped launch, so many times. The answer is a refusal, or else the next stop of any
    /// launch.
    Move(Motion, u64),
    /// Asks a stopped launch something, to which it replies.
    Ask(Query),
}

/// A message from the debugger to the front end.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    Stopped(Stop),
    /// The breakpoint with this number has found code in a module that it had not met before.
    Placed(u32, Placement),
    Reply(Answer<Reply>),
}

/// A breakpoint, a watchpoint or a catchpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Breakpoint {
    pub number: u32,
    pub trigger: Trigger,
    pub condition: Option<Expression>,
}

/// The event at which a breakpoint stops.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Trigger {
    Code(Spot),
    Divergence,
    /// An instruction makes a NaN from operands that are not.
    Nan,
    Watch(Watch),
    LaunchStart,
    LaunchEnd,
}

/// A location in the code, as the user names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Spot {
    PtxLine(u32),
    Line(String, u32),
    /// A kernel, a function or a label.
    Name(String),
}

/// A watched scalar, with the text of the expression that named it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    pub text: String,
    pub scalar: Scalar,
    pub target: Target,
}

/// Where a watched value is kept.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Target {
    Global(u64),
    /// A generic address of shared or local memory.
    Window(Owner, u64),
    /// A register of the call at this depth, which is 0 for the kernel.
    Register {
        owner: Owner,
        depth: usize,
        function: u32,
        register: u32,
    },
    /// A source variable that moves between registers, by its index among those of a statement's
    /// inlined frame.
    Variable {
        owner: Owner,
        depth: usize,
        function: u32,
        statement: u32,
        inlined: usize,
        index: usize,
    },
}

impl Target {
    pub(crate) fn owner(self) -> Option<Owner> {
        match self {
            Self::Global(_) => None,
            Self::Window(owner, _)
            | Self::Register { owner, .. }
            | Self::Variable { owner, .. } => Some(owner),
        }
    }
}

/// The thread whose register, stack or shared memory is watched. It belongs to one launch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Owner {
    pub grid_id: u64,
    pub block: [u32; 3],
    pub thread: u32,
}

/// Where a breakpoint has found code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    /// The location for the user, which says so if it is not the line asked for.
    pub text: String,
    pub line: u32,
}

/// A way of moving a launch through time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Motion {
    /// Like `Continue`, but a breakpoint at the current instruction counts.
    Run,
    Continue,
    Step(Stride),
    /// Runs the focused warp to a location, or else to a later line, unless it returns first.
    Until(Option<Spot>),
    /// Runs until the focused lanes have met others of their warp.
    Reconverge,
    ReverseContinue,
    ReverseStep(Stride),
    /// Focuses a block, and goes to its start if it is not resident.
    ToBlock([u32; 3]),
    ToTime(u64),
}

impl Motion {
    /// Whether it moves by instructions, so that a stop should show the PTX.
    pub fn is_fine(&self) -> bool {
        matches!(self, Self::Step(Stride::Instruction) | Self::ReverseStep(Stride::Instruction))
    }
}

/// How far one step goes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stride {
    Instruction,
    Line,
    /// One line, with all that it calls.
    Over,
    /// To the caller.
    Out,
}

/// The report that a launch has stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub reason: Reason,
    /// The text for the user, whose first line says why and where.
    pub text: String,
    pub warp: usize,
}

/// Why a launch has stopped. A breakpoint or a watchpoint comes with its number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    Entry,
    Step,
    Breakpoint(u32),
    Watch(u32),
    Fault,
    Interrupt,
}

/// A request that does not move the launch. The reply is text, unless a variant says otherwise.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    /// Resolves a location, and replies with a placement.
    Place(Spot),
    /// Resolves an expression's place, and replies with a watch.
    Watch(Option<Viewpoint>, Expression),
    Lanes,
    Why(u32),
    Regions,
    Backtrace,
    List(Option<Spot>),
    Disassemble,
    Print(Expression, Format),
    Type(Expression),
    /// Shows memory as a matrix.
    Matrix(Expression, Option<TileShape>),
    /// Replies with the same memory as a tile.
    Tile(Expression, Option<TileShape>),
    Mbarriers,
    /// Decodes the tensor map at an address.
    TensorMap(Expression),
    Examine {
        address: Expression,
        count: u64,
        format: Format,
        bytes: Option<u8>,
    },
    Set(Expression, Expression),
    Registers(Vec<String>, Format),
    Locals {
        parameters_only: bool,
    },
    Warps,
    Launch,
    Focus(Refocus),
    /// Replies with the names that start with this text.
    Complete(String),
    /// Replies with the live warps. This and the remaining queries serve editors.
    Threads,
    Stack(usize),
    Variables(Viewpoint, Node),
    Evaluate(Viewpoint, Expression, Format),
    SetIn(Viewpoint, Expression, Expression),
    Ptx,
}

/// How elements in memory make a matrix.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TileShape {
    pub rows: u64,
    pub columns: u64,
    /// The elements from the start of one row to that of the next.
    pub pitch: u64,
}

/// The elements of a matrix, row by row.
#[derive(Serialize, Deserialize)]
pub struct Tile {
    pub scalar: Scalar,
    pub shape: TileShape,
    pub bits: Vec<u64>,
}

/// A change of the warp, lane or frame that commands are about.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Refocus {
    Show,
    Warp(usize),
    /// Focuses one lane, or all that are active.
    Lane(Option<u32>),
    /// Focuses a thread, by its linear index or its position in the block.
    Thread([u32; 3]),
    Frame(usize),
    /// Moves so many frames outwards, or inwards if the count is negative.
    Up(isize),
}

/// The frame that an editor asks about, of a warp's active lanes or of one lane.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Viewpoint {
    pub warp: usize,
    pub frame: usize,
    pub lane: Option<u32>,
}

/// A node of an editor's tree of variables, whose children are asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Node {
    Locals,
    Registers,
    Lanes,
    Expression(String),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Text(String),
    Placement(Placement),
    Watch(Watch),
    Names(Vec<String>),
    Tile(Tile),
    /// Each warp's number and description.
    Threads(Vec<(usize, String)>),
    Stack(Vec<Frame>),
    Variables(Vec<Variable>),
}

/// One frame of an editor's call stack.
#[derive(Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    /// The source file, or without line information the name of the PTX.
    pub file: String,
    pub line: u32,
    pub is_ptx: bool,
}

/// One row of an editor's tree of variables.
#[derive(Clone, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
    /// The expression by which the row can be opened or set.
    pub expression: Option<String>,
    /// The one lane that the row is about, if it is not about all active ones.
    pub lane: Option<u32>,
    pub has_children: bool,
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PtxLine(line) => write!(f, "PTX line {line}"),
            Self::Line(file, line) => write!(f, "{file}:{line}"),
            Self::Name(name) => f.write_str(name),
        }
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(spot) => spot.fmt(f),
            Self::Divergence => f.write_str("each branch that parts lanes"),
            Self::Nan => f.write_str("each instruction that makes a NaN"),
            Self::Watch(watch) => write!(f, "each change of {}", watch.text),
            Self::LaunchStart => f.write_str("the start of each launch"),
            Self::LaunchEnd => f.write_str("the end of each launch"),
        }
    }
}

pub(crate) fn shape([x, y, z]: [u32; 3]) -> Dim3 {
    Dim3::new(x, y, z)
}
