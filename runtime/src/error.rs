//! Everything that the device can refuse or fail at.

pub use ptxrun_machine::fault::FaultKind;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error of the device. Each text is a whole message, which may span several lines and has no
/// "error:" in front.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    InvalidValue(String),
    /// The text is the rule that the map breaks.
    #[error("the tensor map is refused, since {0}")]
    InvalidTensorMap(String),
    /// The grid or the block has a shape that no kernel can have.
    #[error("{0}")]
    InvalidShape(String),
    #[error("{0}")]
    InvalidCluster(String),
    #[error("{0}")]
    CooperativeLaunchTooLarge(String),
    /// A block needs more registers than a multiprocessor has.
    #[error("{0}")]
    TooManyRegisters(String),
    #[error("cannot allocate {0} bytes of device memory")]
    OutOfMemory(u64),
    /// The host has refused memory, a thread or a file, and the text says which limit to raise.
    #[error("{0}")]
    Exhausted(String),
    #[error("the memory overlaps a range that is already registered")]
    AlreadyRegistered,
    #[error("the address is not the start of a registered range")]
    NotRegistered,
    /// Another process's handle cannot be opened.
    #[error("{0}")]
    InvalidHandle(String),
    #[error(
        "the process that recorded an interprocess event has died or failed before it reached the event"
    )]
    Abandoned,
    /// No kernel or variable has the name.
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    InvalidPtx(String),
    #[error("{0}")]
    UnsupportedPtxVersion(String),
    #[error("damaged fatbin: {0}")]
    InvalidFatbin(String),
    #[error(
        "the device code holds no PTX, and ptxrun cannot run machine code. \
         Install a build that carries PTX, as conda-forge's mostly do. To make one, \
         add `-gencode arch=compute_80,code=compute_80` to the nvcc command, \
         or give `-lineinfo` to the tool that makes the cubin"
    )]
    NoPtx,
    /// The code has no PTX that the device can run.
    #[error("{0}")]
    NoImageForDevice(String),
    #[error("{0} is not implemented")]
    NotImplemented(String),
    /// A kernel failed. All later work fails in the same way until the device is reset.
    #[error("{report}")]
    Fault { kind: FaultKind, report: String },
    /// ptxrun itself has a defect.
    #[error("internal error: {0}")]
    Internal(String),
}

impl Error {
    /// Makes an error in loading code say which kernel was wanted, and from which file.
    #[must_use]
    pub fn concerning(self, kernel: Option<&str>, file: &str) -> Self {
        let subject = match kernel {
            Some(kernel) => format!("kernel {} of {file}", crate::plain_name(kernel)),
            None => file.into(),
        };
        match self {
            Self::NoPtx | Self::NoImageForDevice(_) => {
                Self::NoImageForDevice(format!("{subject}: {self}"))
            }
            Self::InvalidPtx(cause) => Self::InvalidPtx(format!("{subject}: {cause}")),
            Self::UnsupportedPtxVersion(cause) => {
                Self::UnsupportedPtxVersion(format!("{subject}: {cause}"))
            }
            Self::InvalidFatbin(cause) => Self::InvalidFatbin(format!("{subject}: {cause}")),
            other => other,
        }
    }

    /// Makes the error for a caught panic.
    pub fn from_panic(payload: &(dyn std::any::Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        Self::Internal(
            text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("panic").to_owned(),
        )
    }
}
