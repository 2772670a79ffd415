//! CUDA's status codes, and the failures that lead to them. Both APIs give the codes that they
//! share the same numbers.

use std::ffi::CStr;

use ptxrun_runtime::graph::Misuse;
use ptxrun_runtime::{Error, FaultKind};

/// A `cudaError_t` or a `CUresult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub i32);

/// Why a call fails. Making or dropping one has no effect: only a failure that reaches the call's
/// boundary is printed, or becomes the sticky error.
#[derive(Clone)]
pub enum Failure {
    /// The code says all that there is to say.
    Code(Status),
    /// The runtime has refused or failed, perhaps with a message for the user.
    Runtime(Box<Error>),
}

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// Fails with "invalid value" unless the condition holds.
pub fn require(condition: bool) -> Result {
    if condition { Ok(()) } else { Err(Failure::INVALID_VALUE) }
}

/// Defines each code as a constant of both [`Status`] and [`Failure`].
macro_rules! statuses {
    ($($name:ident = $code:literal, $description:literal;)*) => {
        impl Status {
            $(pub const $name: Self = Self($code);)*

            fn description(self) -> Option<&'static CStr> {
                match self {
                    $(Self::$name => Some($description),)*
                    _ => None,
                }
            }
        }

        #[allow(dead_code, reason = "some codes only ever come from the runtime's errors")]
        impl Failure {
            $(pub const $name: Self = Self::Code(Status::$name);)*
        }
    };
}

// Programs and their tests match on these texts, so they are the ones that CUDA returns.
statuses! {
    SUCCESS = 0, c"no error";
    INVALID_VALUE = 1, c"invalid argument";
    OUT_OF_MEMORY = 2, c"out of memory";
    NOT_INITIALIZED = 3, c"initialization error";
    INVALID_CONFIGURATION = 9, c"invalid configuration argument";
    INVALID_PITCH = 12, c"invalid pitch argument";
    INVALID_SYMBOL = 13, c"invalid device symbol";
    INVALID_CHANNEL_DESCRIPTOR = 20, c"invalid channel descriptor";
    INVALID_DIRECTION = 21, c"invalid copy direction for memcpy";
    INVALID_FILTER_SETTING = 26, c"linear filtering not supported for non-float type";
    MISSING_CONFIGURATION = 52, c"__global__ function call is not configured";
    INVALID_FUNCTION = 98, c"invalid device function";
    NO_DEVICE = 100, c"no CUDA-capable device is detected";
    INVALID_DEVICE = 101, c"invalid device ordinal";
    INVALID_IMAGE = 200, c"device kernel image is invalid";
    INVALID_CONTEXT = 201, c"invalid device context";
    NO_IMAGE_FOR_DEVICE = 209, c"no kernel image is available for execution on the device";
    UNSUPPORTED_LIMIT = 215, c"limit is not supported on this architecture";
    PEER_ACCESS_UNSUPPORTED = 217, c"peer access is not supported between these two devices";
    INVALID_PTX = 218, c"a PTX JIT compilation failed";
    UNSUPPORTED_PTX_VERSION = 222, c"the provided PTX was compiled with an unsupported toolchain.";
    UNSUPPORTED_AFFINITY = 224, c"the provided execution affinity is not supported";
    INVALID_SOURCE = 300, c"device kernel image is invalid";
    FILE_NOT_FOUND = 301, c"file not found";
    OPERATING_SYSTEM = 304, c"OS call failed or operation not supported on this OS";
    INVALID_HANDLE = 400, c"invalid resource handle";
    ILLEGAL_STATE = 401, c"the operation cannot be performed in the present state";
    LOSSY_QUERY = 402, c"attempted introspection would be semantically lossy";
    NOT_FOUND = 500, c"named symbol not found";
    NOT_READY = 600, c"device not ready";
    ILLEGAL_ADDRESS = 700, c"an illegal memory access was encountered";
    LAUNCH_OUT_OF_RESOURCES = 701, c"too many resources requested for launch";
    LAUNCH_TIMEOUT = 702, c"the launch timed out and was terminated";
    PEER_ACCESS_ALREADY_ENABLED = 704, c"peer access is already enabled";
    PEER_ACCESS_NOT_ENABLED = 705, c"peer access has not been enabled";
    CONTEXT_DESTROYED = 709, c"context is destroyed";
    ASSERT = 710, c"device-side assert triggered";
    ALREADY_REGISTERED = 712, c"part or all of the requested memory range is already mapped";
    NOT_REGISTERED = 713, c"pointer does not correspond to a registered memory region";
    STACK_ERROR = 714, c"hardware stack error";
    ILLEGAL_INSTRUCTION = 715, c"an illegal instruction was encountered";
    MISALIGNED_ADDRESS = 716, c"misaligned address";
    INVALID_ADDRESS_SPACE = 717, c"operation not supported on global/shared address space";
    INVALID_PC = 718, c"invalid program counter";
    LAUNCH_FAILURE = 719, c"unspecified launch failure";
    COOPERATIVE_LAUNCH_TOO_LARGE = 720, c"too many blocks in cooperative launch";
    NOT_PERMITTED = 800, c"operation not permitted";
    NOT_SUPPORTED = 801, c"operation not supported";
    CAPTURE_UNSUPPORTED = 900, c"operation not permitted when stream is capturing";
    CAPTURE_INVALIDATED = 901, c"operation failed due to a previous error during capture";
    CAPTURE_MERGE = 902, c"operation would result in a merge of separate capture sequences";
    CAPTURE_UNMATCHED = 903, c"capture was not ended in the same stream as it began";
    CAPTURE_UNJOINED = 904, c"capturing stream has unjoined work";
    CAPTURE_ISOLATION = 905, c"dependency created on uncaptured work in another stream";
    CAPTURE_IMPLICIT = 906, c"operation would make the legacy stream depend on a capturing blocking stream";
    CAPTURED_EVENT = 907, c"operation not permitted on an event last recorded in a capturing stream";
    CAPTURE_WRONG_THREAD = 908, c"attempt to terminate a thread-local capture sequence from another thread";
    GRAPH_UPDATE_FAILURE = 910, c"the graph update was not performed because it included changes which violated constraints specific to instantiated graph update";
    INVALID_CLUSTER_SIZE = 912, c"a kernel launch error has occurred due to cluster misconfiguration";
    UNKNOWN = 999, c"unknown error";
}

impl Status {
    pub fn of(error: &Error) -> Self {
        match error {
            Error::InvalidValue(_) | Error::InvalidTensorMap(_) => Self::INVALID_VALUE,
            Error::InvalidShape(_) => Self::INVALID_CONFIGURATION,
            Error::InvalidCluster(_) => Self::INVALID_CLUSTER_SIZE,
            Error::CooperativeLaunchTooLarge(_) => Self::COOPERATIVE_LAUNCH_TOO_LARGE,
            Error::TooManyRegisters(_) => Self::LAUNCH_OUT_OF_RESOURCES,
            Error::OutOfMemory(_) | Error::Exhausted(_) => Self::OUT_OF_MEMORY,
            Error::AlreadyRegistered => Self::ALREADY_REGISTERED,
            Error::NotRegistered => Self::NOT_REGISTERED,
            Error::InvalidHandle(_) => Self::INVALID_HANDLE,
            Error::Abandoned => Self::LAUNCH_FAILURE,
            Error::NotFound(_) => Self::NOT_FOUND,
            Error::InvalidPtx(_) => Self::INVALID_PTX,
            Error::UnsupportedPtxVersion(_) => Self::UNSUPPORTED_PTX_VERSION,
            Error::InvalidFatbin(_) => Self::INVALID_IMAGE,
            Error::NoPtx | Error::NoImageForDevice(_) => Self::NO_IMAGE_FOR_DEVICE,
            Error::NotImplemented(_) => Self::NOT_SUPPORTED,
            Error::Internal(_) => Self::UNKNOWN,
            Error::Fault { kind, .. } => match kind {
                FaultKind::IllegalAddress(_) => Self::ILLEGAL_ADDRESS,
                FaultKind::MisalignedAddress(_) => Self::MISALIGNED_ADDRESS,
                FaultKind::InvalidAddressSpace(_) => Self::INVALID_ADDRESS_SPACE,
                FaultKind::Assertion => Self::ASSERT,
                FaultKind::StackOverflow => Self::STACK_ERROR,
                FaultKind::BadCallTarget(_) | FaultKind::BadBranchIndex(_) => Self::INVALID_PC,
                FaultKind::BadBarrier(_) | FaultKind::BadOperand(_) => Self::ILLEGAL_INSTRUCTION,
                FaultKind::Timeout => Self::LAUNCH_TIMEOUT,
                FaultKind::Trap | FaultKind::Deadlock(_) | FaultKind::Hang(_) => {
                    Self::LAUNCH_FAILURE
                }
            },
        }
    }

    /// Maps the codes that only the runtime API has to the driver's nearest.
    pub fn for_driver(self) -> Self {
        match self {
            Self::INVALID_CONFIGURATION
            | Self::INVALID_PITCH
            | Self::INVALID_CHANNEL_DESCRIPTOR
            | Self::INVALID_DIRECTION
            | Self::INVALID_FILTER_SETTING => Self::INVALID_VALUE,
            Self::INVALID_FUNCTION => Self::INVALID_HANDLE,
            _ => self,
        }
    }

    pub fn name(self, names: &[(i32, &'static CStr)]) -> Option<&'static CStr> {
        names.iter().find(|&&(code, _)| code == self.0).map(|&(_, name)| name)
    }

    /// Returns the description of a code. One that this library never returns is described by its
    /// name.
    pub fn text(self, names: &[(i32, &'static CStr)]) -> Option<&'static CStr> {
        self.name(names).map(|name| self.description().unwrap_or(name))
    }
}

impl Failure {
    /// Returns the code that the caller gets.
    pub fn status(&self) -> Status {
        match self {
            Self::Code(status) => *status,
            Self::Runtime(error) => Status::of(error),
        }
    }
}

impl From<Misuse> for Failure {
    fn from(_: Misuse) -> Self {
        Self::INVALID_VALUE
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        Self::Runtime(Box::new(error))
    }
}
