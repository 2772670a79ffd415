//! The Cranelift back end. Its vectors have 128 bits, so each IR vector becomes several pieces.

mod arithmetic;
mod convert;
mod grouped;
mod lanes;
mod lower;
mod memory;
mod pieces;
mod words;

use std::mem::offset_of;
use std::sync::LazyLock;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    self as clif, AbiParam, ExternalName, InstBuilder, LibCall, Signature, types,
};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, FinalizedRelocTarget};
use ptxrun_analysis::hooks::{self, Action};

use super::code::Import;
use super::disassembly::Disassembly;
use super::{CompileError, MachineCode};
use crate::abi::Context;
use crate::ir::{Function, Location};
use crate::pass_log::{Pass, PassLog};

/// Beyond this many instructions, the backtracking register allocator takes seconds.
const MAX_BACKTRACKING_INSTRUCTIONS: usize = 150_000;

/// The number of 32-bit lanes in a register.
pub const REGISTER_LANES: u32 = 4;

const TRAMPOLINE_ALIGNMENT: usize = 16;

struct Target {
    careful: OwnedTargetIsa,
    hasty: OwnedTargetIsa,
    /// Calls [`Context::serve`] and preserves every register, so that a slow path costs the fast
    /// one nothing.
    trampoline: Vec<u8>,
}

static TARGET: LazyLock<Result<Target, CompileError>> = LazyLock::new(|| {
    if !is_x86_feature_detected!("sse4.1") {
        return Err(CompileError::NoSse41);
    }
    let careful = isa("backtracking")?;
    let mut context = cranelift_codegen::Context::for_function(trampoline());
    Ok(Target {
        trampoline: generate(&careful, &mut context)?.code_buffer().to_vec(),
        hasty: isa("single_pass")?,
        careful,
    })
});

fn isa(allocator: &str) -> Result<OwnedTargetIsa, CompileError> {
    let mut flags = settings::builder();
    let settings = [
        // Cranelift's optimiser moves all loads to the front and spills them; ours has run already.
        ("opt_level", "none"),
        ("regalloc_algorithm", allocator),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("unwind_info", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ];
    settings.into_iter().try_for_each(|(name, value)| flags.set(name, value))?;
    cranelift_native::builder()
        .map_err(CompileError::UnsupportedHost)?
        .finish(settings::Flags::new(flags))
        .map_err(|error| CompileError::CraneliftTarget(Box::new(error)))
}

/// Returns the signature of a call of the host: the context, the index of a request, and the thread
/// in lane 0.
fn request_signature(convention: CallConv) -> Signature {
    let params = [types::I64, types::I32, types::I32].map(AbiParam::new).into();
    Signature { params, returns: Vec::new(), call_conv: convention }
}

fn trampoline() -> clif::Function {
    let signature = request_signature(CallConv::PreserveAll);
    let mut function = clif::Function::with_name_signature(Default::default(), signature.clone());
    let block = function.dfg.make_block();
    let args: Vec<_> = signature
        .params
        .iter()
        .map(|it| function.dfg.append_block_param(block, it.value_type))
        .collect();
    let callee = function.import_signature(request_signature(CallConv::SystemV));
    let mut cursor = FuncCursor::new(&mut function);
    cursor.insert_block(block);
    let serve = offset_of!(Context, serve) as i32;
    let address = cursor.ins().load(types::I64, clif::MemFlagsData::trusted(), args[0], serve);
    cursor.ins().call_indirect(callee, address, &args);
    cursor.ins().return_(&[]);
    function
}

pub fn compile(
    function: &Function,
    lanes: u32,
    pass_log: PassLog,
) -> Result<MachineCode, CompileError> {
    let target = TARGET.as_ref()?;
    let pass = pass_log.start("cranelift");
    let lowered = lower::lower(function, lanes as usize);
    let huge = needs_fast_allocator(lowered.dfg.num_insts(), &pass);
    let mut listing = Listing {
        context: cranelift_codegen::Context::for_function(lowered),
        isa: if huge { &target.hasty } else { &target.careful },
    };
    let code = generate(listing.isa, &mut listing.context)
        .and_then(|compiled| link(compiled, &target.trampoline));
    pass.end(&listing);
    if let Some(compiled) = listing.context.compiled_code() {
        let ranges = compiled.buffer.get_srclocs_sorted();
        let origins = ranges
            .iter()
            .filter(|it| !it.loc.is_default())
            .map(|it| (it.start as usize, Location(it.loc.bits())));
        // Constants follow the last instruction.
        let code = &compiled.code_buffer()[..ranges.last().map_or(0, |it| it.end as usize)];
        pass_log.start("assemble").end(&Disassembly { code, origins: origins.collect(), pass_log });
    }
    code
}

struct Listing<'a> {
    context: cranelift_codegen::Context,
    isa: &'a OwnedTargetIsa,
}

impl hooks::Code for Listing<'_> {
    fn dump(&self) -> String {
        self.context.func.to_string()
    }

    fn verify(&self) -> Result<(), hooks::VerifyError> {
        cranelift_codegen::verify_function(&self.context.func, &**self.isa).map_err(Into::into)
    }
}

fn generate<'a>(
    isa: &OwnedTargetIsa,
    context: &'a mut cranelift_codegen::Context,
) -> Result<&'a CompiledCode, CompileError> {
    let compiled = context.compile(&**isa, &mut ControlPlane::default());
    compiled.map_err(|error| CompileError::Cranelift(Box::new(error.inner)))
}

/// Returns the function with the trampoline after it, so that its calls hold no address.
fn link(compiled: &CompiledCode, trampoline: &[u8]) -> Result<MachineCode, CompileError> {
    let mut bytes = compiled.code_buffer().to_vec();
    bytes.resize(bytes.len().next_multiple_of(TRAMPOLINE_ALIGNMENT), 0);
    let start = bytes.len() as i64;
    let mut imports = Vec::new();
    for relocation in compiled.buffer.relocs() {
        let offset = relocation.offset as usize;
        let name = match &relocation.target {
            FinalizedRelocTarget::ExternalName(name) => Some(name),
            FinalizedRelocTarget::Func(_) => None,
        };
        match (relocation.kind, name) {
            (Reloc::X86CallPCRel4, Some(ExternalName::User(_))) => {
                let distance = (start + relocation.addend - offset as i64) as i32;
                bytes[offset..][..4].copy_from_slice(&distance.to_le_bytes());
            }
            (Reloc::Abs8, Some(ExternalName::LibCall(LibCall::FmaF32))) => {
                imports.push((offset, Import::FmaF32))
            }
            (Reloc::Abs8, Some(ExternalName::LibCall(LibCall::FmaF64))) => {
                imports.push((offset, Import::FmaF64))
            }
            _ => return Err(CompileError::Relocation(format!("{relocation:?}"))),
        }
    }
    bytes.extend(trampoline);
    let frame = compiled.buffer.frame_layout().ok_or(CompileError::NoFrameLayout)?;
    Ok(MachineCode { bytes, entry: 0, frame_bytes: frame.frame_to_fp_offset as usize, imports })
}

fn needs_fast_allocator(instructions: usize, pass: &Pass) -> bool {
    let huge = instructions > MAX_BACKTRACKING_INSTRUCTIONS;
    if huge {
        pass.remark(Action::Declined, None, || {
            "careful register allocation, because the code is too large".into()
        });
    }
    huge
}
