//! Lowers a function's blocks, phis and branches.

use std::mem::offset_of;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    self as clif, AbiParam, BlockArg, InstBuilder, MemFlagsData, Signature, types,
};
use cranelift_codegen::isa::CallConv;
use ptxrun_analysis::BlockId;
use rustc_hash::FxHashMap;

use super::pieces::{Lowered, Pieces};
use crate::abi::Context;
use crate::backend::groups::groups;
use crate::backend::values::{Constants, float_values};
use crate::ir::{Function, Op, Terminator, Value, VectorOp};

/// The key under which a shuffle is reused: its block, its operands and its pattern.
type Shuffle = (Option<clif::Block>, [clif::Value; 2], [u8; 4]);

/// The flags of every access. Its bounds have been tested, and it may be unaligned.
pub const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

pub struct Lowering<'a> {
    pub source: &'a Function,
    pub cursor: FuncCursor<'a>,
    pub lanes: usize,
    pub constants: Constants,
    pub values: Vec<Option<Lowered>>,
    /// Values that are best made as floats, where either would do.
    pub floats: Vec<bool>,
    /// The vectors that the current block has copied to the stack.
    pub spilled: FxHashMap<Value, clif::StackSlot>,
    /// The stack slots for those copies, which each block reuses.
    pub spill_slots: Vec<clif::StackSlot>,
    pub shuffles: FxHashMap<Shuffle, clif::Value>,
    pub cold: bool,
    blocks: Vec<clif::Block>,
    context: clif::Value,
    exit: clif::Block,
    trampoline: clif::FuncRef,
}

pub fn lower(source: &Function, lanes: usize) -> clif::Function {
    let signature = Signature {
        params: vec![AbiParam::new(types::I64)],
        returns: Vec::new(),
        call_conv: CallConv::SystemV,
    };
    let mut function = clif::Function::with_name_signature(Default::default(), signature);
    let blocks: Vec<_> = source.blocks.iter().map(|_| function.dfg.make_block()).collect();
    let mut lowering = Lowering {
        source,
        lanes,
        constants: Constants::new(source, lanes),
        values: vec![None; source.nodes.len()],
        floats: float_values(source),
        spilled: FxHashMap::default(),
        spill_slots: Vec::new(),
        shuffles: FxHashMap::default(),
        cold: false,
        context: function.dfg.append_block_param(blocks[BlockId::ENTRY], types::I64),
        exit: function.dfg.make_block(),
        trampoline: import_trampoline(&mut function),
        blocks,
        cursor: FuncCursor::new(&mut function),
    };
    source.block_ids().for_each(|block| lowering.block(block));
    lowering.cold = false;
    lowering.begin(lowering.exit);
    lowering.cursor.ins().return_(&[]);
    function
}

fn import_trampoline(function: &mut clif::Function) -> clif::FuncRef {
    let signature = function.import_signature(super::request_signature(CallConv::PreserveAll));
    let name =
        clif::ExternalName::user(function.declare_imported_user_function(Default::default()));
    function.import_function(clif::ExtFuncData {
        name,
        signature,
        colocated: true,
        patchable: false,
    })
}

impl Lowering<'_> {
    pub fn new_block(&mut self) -> clif::Block {
        self.cursor.func.dfg.make_block()
    }

    pub fn begin(&mut self, block: clif::Block) {
        self.cursor.func.layout.append_block(block);
        if self.cold {
            self.cursor.func.layout.set_cold(block);
        }
        self.cursor.goto_bottom(block);
    }

    fn block(&mut self, index: BlockId) {
        let block = &self.source.blocks[index];
        self.cold = block.cold;
        self.spilled.clear();
        self.begin(self.blocks[index]);
        let groups = groups(self.source, index);
        for &value in &block.nodes {
            self.cursor.set_srcloc(
                self.source[value]
                    .origin
                    .map_or_else(Default::default, |it| clif::SourceLoc::new(it.0)),
            );
            match groups.get(&value) {
                Some(Some(group)) if group.common.mask.is_some() => self.write_group(group),
                Some(Some(group)) => self.read_group(group),
                Some(None) => {}
                None => self.values[value.index()] = self.node(value),
            }
        }
        match block.terminator {
            Terminator::Jump(to) => {
                let args = self.edge(index, to);
                self.cursor.ins().jump(self.blocks[to], &args);
            }
            Terminator::Branch(condition, [yes, no]) => {
                let yes_args = self.edge(index, yes);
                let no_args = self.edge(index, no);
                let condition = self.scalar(condition, types::I8);
                self.cursor.ins().brif(
                    condition,
                    self.blocks[yes],
                    &yes_args,
                    self.blocks[no],
                    &no_args,
                );
            }
            _ => _ = self.cursor.ins().return_(&[]),
        }
    }

    fn edge(&mut self, from: BlockId, to: BlockId) -> Vec<BlockArg> {
        let mut args = Vec::new();
        for (phi, input) in self.source.edge_inputs(from, to) {
            args.extend(self.parts(input, self.type_of(phi)).into_iter().map(BlockArg::Value));
        }
        args
    }

    fn node(&mut self, value: Value) -> Option<Lowered> {
        let node = &self.source[value];
        let args = &node.args[..];
        if let Some(lanes) = self.constants.lanes(value) {
            return Some(if node.vector {
                Lowered::ConstantLanes(lanes)
            } else {
                Lowered::Constant(lanes[0])
            });
        }
        let pieces: Pieces = match node.op {
            Op::Context => [self.context][..].into(),
            Op::Phi => {
                let ty = self.type_of(value);
                let block = self.blocks[node.block];
                (0..self.piece_count(value))
                    .map(|_| self.cursor.func.dfg.append_block_param(block, ty))
                    .collect()
            }
            Op::Lanewise(op) => self.lanewise(value, op),
            Op::ReadOnly(layout) | Op::Vector(VectorOp::Read(layout)) => self.read(value, layout),
            Op::Vector(op) => match op {
                VectorOp::Splat => self.broadcast(value),
                VectorOp::Any | VectorOp::All => {
                    [self.reduce_mask(args[0], op == VectorOp::All)][..].into()
                }
                VectorOp::Bits => [self.mask_bits(args[0])][..].into(),
                VectorOp::AllBelow => [self.all_below(args[0], args[1])][..].into(),
                VectorOp::FirstLane => [self.first_lane(args[0])][..].into(),
                VectorOp::Permute => self.permute(value),
                VectorOp::Gather(layout) => self.gather(value, layout),
                VectorOp::Atomic(op) => [self.atomic(op, args)][..].into(),
                _ => {
                    self.effect(op, args);
                    return None;
                }
            },
            op => unreachable!("{op:?} is not vector IR"),
        };
        Some(Lowered::Pieces(pieces))
    }

    fn effect(&mut self, op: VectorOp, args: &[Value]) {
        match op {
            VectorOp::Write { layout, private } => self.write(layout, private, args),
            VectorOp::Scatter { layout, .. } => {
                let pointer = self.scalar(args[0], types::I64);
                self.write_lanes(pointer, layout, Some(args[1]), args[2], args[3]);
            }
            VectorOp::Fence => _ = self.cursor.ins().fence(),
            VectorOp::Request(index) => {
                let thread = self.scalar(args[0], types::I32);
                let next = self.new_block();
                let index = self.cursor.ins().iconst(types::I32, i64::from(index));
                self.cursor.ins().call(self.trampoline, &[self.context, index, thread]);
                let faulted = self.cursor.ins().load(
                    types::I32,
                    FLAGS,
                    self.context,
                    offset_of!(Context, faulted) as i32,
                );
                self.cursor.ins().brif(faulted, self.exit, &[], next, &[]);
                self.begin(next);
            }
            _ => {}
        }
    }
}
