//! The reasons for which the decoder refuses a module or a kernel.

use ptx_parser::{self as ptx, Modifier, Span, StateSpace};

use crate::texture::BadField;

/// Why a module cannot be loaded or a kernel cannot run, and where in the PTX the cause lies.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct DecodeError {
    pub message: String,
    pub span: Span,
}

/// What the decoder cannot accept. A `String` is a name or an operand as the PTX spells it.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("`{mnemonic}`: {cause}")]
    InInstruction { mnemonic: String, cause: Box<Self> },

    // PTX that may be valid, but that the decoder does not translate.
    #[error("the instruction `{0}` is unknown or not implemented")]
    UnknownInstruction(String),
    #[error("the instruction `{name}` is not implemented: it {reason}")]
    LeftOutInstruction { name: String, reason: &'static str },
    #[error("this form is not implemented")]
    UnsupportedForm,
    #[error("the modifier `.{0}` is not implemented")]
    UnsupportedModifier(Modifier),
    #[error("`{0}` is not implemented as a source")]
    UnsupportedSource(String),
    #[error("adding a constant to a `.{0}` register is not implemented")]
    UnsupportedSum(ptx::Type),
    #[error("a narrower result in a `.b128` register is not implemented")]
    UnsupportedNarrowResult,
    #[error("only a register or a module's reference is implemented as a handle")]
    UnsupportedHandle,
    #[error("`map_f64_to_f32` is not implemented")]
    UnsupportedDoubleDemotion,
    #[error("32-bit addresses are not supported: the module needs `.address_size 64`")]
    UnsupportedAddressSize,

    // Operands that do not suit their instruction.
    #[error("{value} is not a `.{ty}` value")]
    MistypedConstant { value: String, ty: ptx::Type },
    #[error("a `.b128` source must be a register")]
    WideSourceNotRegister,
    #[error("`{operand}` needs {count} elements")]
    TooFewElements { operand: String, count: usize },
    #[error("expected the destinations `d|p`")]
    MissingDestinationPair,
    #[error("no target")]
    MissingBranchTarget,
    #[error("the truth table must be from 0 to 255")]
    BadTruthTable,
    #[error("a predicate destination needs `.and` or `.or`, and they need one")]
    UnpairedPredicateResult,
    #[error("`%{0}` needs a kernel with `.minperctamemory`")]
    MissingBlockMemory(String),
    #[error("an atomic operation needs global or shared memory")]
    BadAtomicSpace,
    #[error("a kernel's parameters are read-only")]
    StoreToKernelParameter,
    #[error("`{name}` is a `.{space}` variable")]
    WrongSpace { name: String, space: StateSpace },
    #[error("the access is outside the parameter `{0}`")]
    OutsideParameter(String),

    // Calls.
    #[error("the function `{0}` is not defined in this module, and the device does not provide it")]
    UndefinedFunction(String),
    #[error("`{0}` is a kernel")]
    CallOfKernel(String),
    #[error("the call's targets differ in their parameters")]
    UnlikeCallTargets,
    #[error("the number of arguments or results differs from the prototype's")]
    WrongArgumentCount,
    #[error("`{0}` is declared with the wrong parameters")]
    WrongServicePrototype(String),
    #[error("`{argument}` differs in size from the parameter `{parameter}`")]
    WrongArgumentSize { argument: String, parameter: String },
    #[error("an unsized parameter takes a `.param` variable with a size")]
    UnsizedArgument,
    #[error("`{0}` cannot receive a result")]
    BadResultReceiver(String),

    // Variables.
    #[error("the variable `{0}` is not defined in this module")]
    UndefinedVariable(String),
    #[error("mistyped initializer")]
    MistypedInitializer,
    #[error(transparent)]
    BadReferenceField(#[from] BadField),

    // Limits.
    #[error("an access is at most {limit} bytes")]
    AccessTooWide { limit: usize },
    #[error("the parameter `{name}` must have from 1 to {limit} bytes")]
    BadParameterSize { name: String, limit: u64 },
    #[error("the function has over {limit} registers, instructions and arguments")]
    FunctionTooLarge { limit: usize },
    #[error("with `{name}`, {contents} need over {limit} bytes")]
    StorageFull { name: String, contents: &'static str, limit: u32 },
    #[error("with `{name}`, the `.{space}` variables need over {limit} bytes")]
    SpaceFull { name: String, space: StateSpace, limit: u64 },
    #[error("each thread needs over {limit} bytes of local memory")]
    StackTooLarge { limit: u64 },
    #[error("the alignment of `{name}` is over {limit} bytes")]
    AlignmentTooLarge { name: String, limit: u64 },
    #[error("the initializer of `{0}` is too large")]
    InitializerTooLarge(String),
}

impl Refusal {
    /// Places the refusal at the statement or declaration that caused it.
    pub fn at(self, span: Span) -> DecodeError {
        DecodeError { message: self.to_string(), span }
    }

    /// Names the instruction that was being decoded.
    pub fn in_instruction(self, mnemonic: &ptx::Mnemonic) -> Self {
        Self::InInstruction { mnemonic: mnemonic.to_string(), cause: Box::new(self) }
    }
}
