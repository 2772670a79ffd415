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
use std::sync::{LazyLock, Mutex};

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, Signature, types};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::Module;
use ptxrun_analysis::hooks;

use super::disassembly::Disassembly;
use super::{Code, CompileError, needs_fast_allocator};
use crate::abi::Context;
use crate::ir::{Function, Location};
use crate::pass_log::PassLog;

/// The number of 32-bit lanes in a register.
pub const REGISTER_LANES: u32 = 4;

struct Target {
    careful: OwnedTargetIsa,
    hasty: OwnedTargetIsa,
    /// Calls [`Context::serve`] and preserves every register, so that a slow path costs the fast
    /// one nothing.
    trampoline: Code,
}

static TARGET: LazyLock<Result<Target, CompileError>> = LazyLock::new(|| {
    if !is_x86_feature_detected!("sse4.1") {
        return Err(CompileError::NoSse41);
    }
    let careful = isa("backtracking")?;
    Ok(Target {
        trampoline: finish(&careful, &mut cranelift_codegen::Context::for_function(trampoline()))?,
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

pub fn compile(function: &Function, lanes: u32, pass_log: PassLog) -> Result<Code, CompileError> {
    let target = TARGET.as_ref()?;
    let pass = pass_log.start("cranelift");
    let lowered = lower::lower(function, lanes as usize, target.trampoline.entry);
    let huge = needs_fast_allocator(lowered.dfg.num_insts(), &pass);
    let mut listing = Listing {
        context: cranelift_codegen::Context::for_function(lowered),
        isa: if huge { &target.hasty } else { &target.careful },
    };
    let code = finish(listing.isa, &mut listing.context);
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

fn finish(
    isa: &OwnedTargetIsa,
    context: &mut cranelift_codegen::Context,
) -> Result<Code, CompileError> {
    let failed = |error| CompileError::Cranelift(Box::new(error));
    let mut module = JITModule::new(JITBuilder::with_isa(
        isa.clone(),
        cranelift_module::default_libcall_names(),
    ));
    let id = module.declare_anonymous_function(&context.func.signature).map_err(failed)?;
    module.define_function(id, context).map_err(failed)?;
    module.finalize_definitions().map_err(failed)?;
    let bytes = context.compiled_code().map_or(0, |code| code.code_buffer().len());
    let frame = context.compiled_code().and_then(|code| code.buffer.frame_layout());
    let frame_bytes = frame.ok_or(CompileError::NoFrameLayout)?.frame_to_fp_offset as usize;
    Ok(Code::new(
        module.get_finalized_function(id) as usize,
        bytes,
        frame_bytes,
        Memory(Mutex::new(Some(module))),
    ))
}

struct Memory(Mutex<Option<JITModule>>);

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(module) = self.0.get_mut().ok().and_then(Option::take) {
            // SAFETY: running code borrows the `Code` that owns this, so none of it is running.
            unsafe { module.free_memory() }
        }
    }
}
