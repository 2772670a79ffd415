//! The messages between a front end and the debugger in a process.

use std::fmt;

use ptxrun_machine::launch::Dim3;
use ptxrun_observe::dwarf::Scalar;
use serde::{Deserialize, Serialize};

use crate::Answer;
pub use crate::expression::{Expression, Format};

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The first message. With `hold`, the first launch stops before its first instruction.
    Begin { breakpoints: Vec<Breakpoint>, hold: bool },
    /// Replaces them all, at any time.
    Breakpoints(Vec<Breakpoint>),
    /// Stops the launch that runs, or else the next.
    Interrupt,
    /// To a stopped launch. The answer is a refusal, or else the next stop of any launch.
    Move(Motion, u64),
    /// To a stopped launch, which replies.
    Ask(Query),
}

#[derive(Serialize, Deserialize)]
pub enum Notice {
    Stopped(Stop),
    /// A breakpoint has found code in a module that it had not met.
    Placed(u32, Placement),
    Reply(Answer<Reply>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Breakpoint {
    pub number: u32,
    pub trigger: Trigger,
    pub condition: Option<Expression>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Trigger {
    Code(Spot),
    Divergence,
    Watch(Watch),
    LaunchStart,
    LaunchEnd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Spot {
    PtxLine(u32),
    Line(String, u32),
    /// A kernel, a function or a label.
    Name(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    pub text: String,
    pub scalar: Scalar,
    pub target: Target,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Target {
    Global(u64),
    /// A generic address of shared or local memory.
    Window(Owner, u64),
    /// Of the call at this depth, which is 0 for the kernel.
    Register {
        owner: Owner,
        depth: usize,
        function: u32,
        register: u32,
    },
    /// A source variable that moves between registers, by its index among those of a statement's inlined frame.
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

/// A thread of one launch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Owner {
    pub grid_id: u64,
    pub block: [u32; 3],
    pub thread: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    /// Says where, and if that is not the line asked for.
    pub text: String,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Motion {
    /// Like `Continue`, but a breakpoint at the current instruction counts.
    Run,
    Continue,
    Step(Stride),
    Reconverge,
    ReverseContinue,
    ReverseStep(Stride),
    /// Focuses a block, and goes to its start if it is not resident.
    ToBlock([u32; 3]),
    ToTime(u64),
}

impl Motion {
    /// Whether it goes by instructions, so that a stop should show the PTX.
    pub fn is_fine(self) -> bool {
        matches!(self, Self::Step(Stride::Instruction) | Self::ReverseStep(Stride::Instruction))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stride {
    Instruction,
    Line,
    /// A line, with all that it calls.
    Over,
    Out,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub reason: Reason,
    /// The first line says why and where.
    pub text: String,
    pub warp: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    Entry,
    Step,
    Breakpoint(u32),
    Watch(u32),
    Fault,
    Interrupt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    /// Replies with a placement.
    Place(Spot),
    /// Replies with a watch.
    Watch(Option<Viewpoint>, Expression),
    Lanes,
    Why(u32),
    Regions,
    Backtrace,
    List(Option<Spot>),
    Disassemble,
    Print(Expression, Format),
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
    /// Replies with the names that start so.
    Complete(String),
    /// This and the rest serve editors.
    Threads,
    Stack(usize),
    Variables(Viewpoint, Node),
    Evaluate(Viewpoint, Expression, Format),
    SetIn(Viewpoint, Expression, Expression),
    Ptx,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Refocus {
    Show,
    Warp(usize),
    /// One lane, or all that are active.
    Lane(Option<u32>),
    /// A linear index, or a position in the block.
    Thread([u32; 3]),
    Frame(usize),
    /// Outwards, or inwards if negative.
    Up(isize),
}

/// A frame of a warp's active lanes, or of one lane.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Viewpoint {
    pub warp: usize,
    pub frame: usize,
    pub lane: Option<u32>,
}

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
    /// Each warp's number and description.
    Threads(Vec<(usize, String)>),
    Stack(Vec<Frame>),
    Variables(Vec<Variable>),
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    /// Without line information, the name of the PTX.
    pub file: String,
    pub line: u32,
    pub is_ptx: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub expression: Option<String>,
    /// The one lane that it is about.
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
            Self::Watch(watch) => write!(f, "each change of {}", watch.text),
            Self::LaunchStart => f.write_str("the start of each launch"),
            Self::LaunchEnd => f.write_str("the end of each launch"),
        }
    }
}

pub(crate) fn shape([x, y, z]: [u32; 3]) -> Dim3 {
    Dim3::new(x, y, z)
}
