//! The structures and constants of graphs and their nodes.

use ptxrun_runtime::graph::TopologyChanged;

use super::Handle;
use super::launch::{Arguments, Extra};
use super::memory::Access;
use super::pointers::List;
use super::pool::PoolProperties;
use super::status::{Result, require};
use super::stream::HostFunction;
use super::values::ValueOperation;

pub const MOVE: u32 = 1; // cudaGraphChildGraphOwnershipMove
/// A copy's description follows its flags and its context.
pub const COPY_WORD: usize = 2;
/// The runtime API names a kernel's execution context after the parameters that it has always had.
pub const KERNEL_CONTEXT_WORD: usize = size_of::<KernelParameters>() / size_of::<u64>();

/// `cudaGraphNodeParams` and `CUgraphNodeParams`.
#[repr(C)]
pub struct NodeParameters {
    pub kind: u32,          // type
    pub reserved: [u32; 3], // reserved0
    /// A union, whose members start with the structures that the other calls take.
    pub words: [u64; 29], // kernel
    pub reserved_too: u64,  // reserved2
}

impl NodeParameters {
    pub fn require_clear(&self) -> Result {
        require(self.reserved == [0; 3] && self.reserved_too == 0)
    }
}

/// `cudaKernelNodeParams` and `CUDA_KERNEL_NODE_PARAMS_v1`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelParameters {
    pub function: Handle,     // func
    pub grid: [u32; 3],       // gridDim
    pub block: [u32; 3],      // blockDim
    pub shared_bytes: u32,    // sharedMemBytes
    pub arguments: Arguments, // kernelParams
    pub extra: Extra,         // extra
}

/// `CUDA_KERNEL_NODE_PARAMS_v2` and `CUDA_KERNEL_NODE_PARAMS_v3`.
#[repr(C)]
pub struct DriverKernelParameters {
    pub common: KernelParameters, // func
    /// This field and the next count only if there is no function.
    pub kernel: Handle, // kern
    pub context: Handle,          // ctx
}

/// `cudaMemsetParams` and `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
pub struct FillParameters {
    pub to: u64,            // dst
    pub pitch: u64,         // pitch
    pub value: u32,         // value
    pub element_bytes: u32, // elementSize
    pub width: u64,         // width
    pub height: u64,        // height
}

/// `cudaHostNodeParams` and `CUDA_HOST_NODE_PARAMS`.
#[repr(C)]
pub struct HostParameters {
    pub function: Option<HostFunction>, // fn
    pub data: usize,                    // userData
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS_v1` and `CUDA_BATCH_MEM_OP_NODE_PARAMS_v2`.
#[repr(C)]
pub struct ValueParameters {
    pub context: Handle,                  // ctx
    pub count: u32,                       // count
    pub operations: List<ValueOperation>, // paramArray
    pub flags: u32,                       // flags
}

pub const IF: u32 = 0; // cudaGraphCondTypeIf CU_GRAPH_COND_TYPE_IF
pub const WHILE: u32 = 1; // cudaGraphCondTypeWhile CU_GRAPH_COND_TYPE_WHILE
pub const SWITCH: u32 = 2; // cudaGraphCondTypeSwitch CU_GRAPH_COND_TYPE_SWITCH
pub const ASSIGN_DEFAULT: u32 = 1; // cudaGraphCondAssignDefault CU_GRAPH_COND_ASSIGN_DEFAULT
pub const MAX_CASES: u32 = 1 << 16;

/// The start of `cudaConditionalNodeParams` and `CUDA_CONDITIONAL_NODE_PARAMS`.
#[repr(C)]
pub struct ConditionalParameters {
    pub condition: u64,       // handle
    pub kind: u32,            // type
    pub size: u32,            // size
    pub bodies: List<Handle>, // phGraph_out
}

pub const USED: i32 = 0; // cudaGraphMemAttrUsedMemCurrent
pub const USED_HIGH: i32 = 1; // cudaGraphMemAttrUsedMemHigh
pub const RESERVED: i32 = 2; // cudaGraphMemAttrReservedMemCurrent
pub const RESERVED_HIGH: i32 = 3; // cudaGraphMemAttrReservedMemHigh

/// `cudaMemAllocNodeParams`, `cudaMemAllocNodeParamsV2` and `CUDA_MEM_ALLOC_NODE_PARAMS_v1`.
#[repr(C)]
pub struct AllocateParameters {
    pub properties: PoolProperties, // poolProps
    pub access: List<Access>,       // accessDescs
    pub access_count: usize,        // accessDescCount
    pub bytes: u64,                 // bytesize
    pub address: u64,               // dptr
}

pub const AUTO_FREE: u64 = 1; // cudaGraphInstantiateFlagAutoFreeOnLaunch
pub const UPLOAD: u64 = 2; // cudaGraphInstantiateFlagUpload
pub const DEVICE_LAUNCH: u64 = 4; // cudaGraphInstantiateFlagDeviceLaunch
pub const NODE_PRIORITY: u64 = 8; // cudaGraphInstantiateFlagUseNodePriority

/// `cudaGraphInstantiateParams` and `CUDA_GRAPH_INSTANTIATE_PARAMS`.
#[repr(C)]
pub struct InstantiateParameters {
    pub flags: u64,     // flags
    pub stream: Handle, // uploadStream
    pub node: Handle,   // errNode_out
    pub reason: u32,    // result_out
}

// These are the reasons why a graph cannot be instantiated.
pub const INVALID: u32 = 1; // cudaGraphInstantiateError
pub const CYCLIC: u32 = 2; // cudaGraphInstantiateInvalidStructure
pub const NOT_ALLOWED_IN_BODY: u32 = 3; // cudaGraphInstantiateNodeOperationNotSupported
pub const CONDITION_UNUSED: u32 = 5; // cudaGraphInstantiateConditionalHandleUnused

// These are the reasons why an executable cannot be updated.
pub const TOPOLOGY_CHANGED: u32 = 2; // cudaGraphExecUpdateErrorTopologyChanged
pub const TYPE_CHANGED: u32 = 3; // cudaGraphExecUpdateErrorNodeTypeChanged
pub const PARAMETERS_CHANGED: u32 = 5; // cudaGraphExecUpdateErrorParametersChanged
pub const FUNCTION_CHANGED: u32 = 7; // cudaGraphExecUpdateErrorUnsupportedFunctionChange
pub const ATTRIBUTES_CHANGED: u32 = 8; // cudaGraphExecUpdateErrorAttributesChanged

/// `cudaGraphExecUpdateResultInfo` and `CUgraphExecUpdateResultInfo`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Refusal {
    pub reason: u32,    // result
    pub node: Handle,   // errorNode
    dependency: Handle, // errorFromNode
}

impl Refusal {
    pub fn at(node: Handle, reason: u32) -> Self {
        Self { reason, node, dependency: 0 }
    }
}

impl From<TopologyChanged> for Refusal {
    fn from(TopologyChanged { node, dependency }: TopologyChanged) -> Self {
        let node = node.unwrap_or(0);
        Self { reason: TOPOLOGY_CHANGED, node, dependency: dependency.unwrap_or(0) }
    }
}
