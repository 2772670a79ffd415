//! Addresses in the shared memory of a cluster's blocks.
//!
//! What `mapa` gives names its block, so it means the same bytes to every block of the cluster.

use ptx_parser::isa::Role;
use ptx_parser::{self as ptx, Modifier as M, Symbol};

use crate::compute::{Comparison, Compute, IntegerOp, Type, Width};
use crate::decode::function::{Decoded, Decoder};
use crate::decode::operand::{machine_type, width};
use crate::program::Operand;
use crate::space::{CLUSTER_WINDOW, MAX_CLUSTER_BLOCKS, RANK_BYTES, Space};

impl Decoder<'_> {
    pub(super) fn map_address(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let ty = instruction.mnemonic.types[0];
        let is_generic = !self.take(M::SharedCluster);
        let mut address = self.required_source(instruction, Role::A)?;
        let ty = machine_type(ty);
        if is_generic
            && matches!(instruction.operands[1], ptx::Operand::Symbol(Symbol::Variable(_), _))
        {
            let window = Operand::Immediate(Space::Shared.window() & ty.width().mask());
            address = self.integer_value(IntegerOp::Add, ty, address, window);
        }
        let rank = self.required_source(instruction, Role::Rank)?;
        // Any rank that is too large then leads to no memory.
        let rank = self.integer_value(
            IntegerOp::Min,
            Type::U32,
            rank,
            Operand::Immediate(MAX_CLUSTER_BLOCKS.into()),
        );
        let [scale, first] = [RANK_BYTES, CLUSTER_WINDOW].map(Operand::Immediate);
        let start =
            self.value(Compute::Integer(IntegerOp::MadLo, Type::U32), &[rank, scale, first]);
        let start = self.resized(start, Type::U32, ty.width());
        let without_block =
            Operand::Immediate(!(Width::B32.mask() & !(RANK_BYTES - 1)) & ty.width().mask());
        let rest = self.integer_value(IntegerOp::And, ty, address, without_block);
        self.write(&instruction.operands[0], Compute::Integer(IntegerOp::Or, ty), &[rest, start])
    }

    pub(super) fn rank_of_address(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::SharedCluster]);
        let address = self.required_source(instruction, Role::A)?;
        let rank = self.owner(address, width(instruction.mnemonic.types[0]));
        self.write(&instruction.operands[0], Compute::Move(Width::B32), &[rank])
    }

    /// The rank of the block whose memory a shared or generic address points into.
    fn owner(&mut self, address: Operand, held: Width) -> Operand {
        let address =
            if held == Width::B64 { self.resized(address, Type::U64, Width::B32) } else { address };
        let [first, shift] = [CLUSTER_WINDOW, RANK_BYTES.ilog2().into()].map(Operand::Immediate);
        let is_plain = self.compare_values(Comparison::Lt, Type::U32, address, first);
        let distance = self.integer_value(IntegerOp::Sub, Type::U32, address, first);
        let named = self.integer_value(IntegerOp::Shr, Type::U32, distance, shift);
        let own = self.cluster_rank();
        self.value(Compute::Select(Width::B32), &[own, named, is_plain])
    }

    /// Whether a generic address of shared memory points into this block's.
    pub(in crate::decode) fn is_own(&mut self, address: Operand) -> Operand {
        let owner = self.owner(address, Width::B64);
        let own = self.cluster_rank();
        self.compare_values(Comparison::Eq, Type::U32, owner, own)
    }
}
