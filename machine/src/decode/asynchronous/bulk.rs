//! Bulk copies and tensor maps.

use ptx_parser::isa::Role;
use ptx_parser::{self as ptx, Modifier as M};

use crate::asynchronous::tensor_map::Field;
use crate::asynchronous::{AsyncOp, Bulk, Direction, Part, TensorMode};
use crate::compute::Type;
use crate::decode::error::Refusal;
use crate::decode::function::{Decoded, Decoder};
use crate::decode::memory::ATOMIC_OPS;
use crate::decode::operand::machine_type;
use crate::program::{AtomicOp, Operand, Operation, Order, Scope, Service};
use crate::space::Space;

const TENSOR_MODES: [(M, TensorMode); 4] = [
    (M::Tile, TensorMode::Tiled),
    (M::Gather4, TensorMode::Gather),
    (M::Im2col, TensorMode::Im2col),
    (M::Im2colNoOffsets, TensorMode::Im2col),
];

impl Decoder<'_> {
    /// Decodes the direction of a copy, and returns it with the arguments that it adds.
    fn direction(&mut self, instruction: &ptx::Instruction) -> Decoded<(Direction, Vec<Operand>)> {
        self.accept(&[M::Global, M::SharedCta, M::SharedCluster, M::L2CacheHint, M::BulkGroup]);
        if !self.take(M::CompleteTx) {
            return Ok((Direction::ToGlobal, Vec::new()));
        }
        let barrier = self.generic_for(instruction, Role::Barrier, Space::Shared)?;
        Ok(match self.take(M::Multicast) || self.take(M::Multicast16) {
            true => (
                Direction::Multicast,
                vec![barrier, self.required_source(instruction, Role::Mask)?],
            ),
            false => (Direction::ToShared, vec![barrier]),
        })
    }

    pub(super) fn copy_bulk(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let mnemonic = &instruction.mnemonic;
        let (direction, completion) = self.direction(instruction)?;
        let [to, from] = match direction {
            Direction::ToGlobal => [Space::Global, Space::Shared],
            _ if mnemonic.has(M::Global) => [Space::Shared, Space::Global],
            _ => [Space::Shared; 2],
        };
        let mut arguments = vec![
            self.generic_for(instruction, Role::To, to)?,
            self.generic_for(instruction, Role::From, from)?,
            self.required_source(instruction, Role::Size)?,
        ];
        arguments.extend(completion);
        for role in [Role::Left, Role::Right, Role::ByteMask] {
            arguments.extend(self.source_for(instruction, role)?);
        }
        let part = self
            .take_one(&[(M::IgnoreOob, Part::Inner), (M::CopyMask, Part::Masked)])
            .unwrap_or(Part::Whole);
        self.accept(&[M::NoFtz]);
        let reduce = self.take_one(&ATOMIC_OPS).map(|op| match machine_type(mnemonic.types[0]) {
            // A sum keeps subnormals with or without `.noftz`.
            Type::F32 => (AtomicOp::AddNoFlush, Type::F32),
            ty => (op, ty),
        });
        let is_relaxed = self.take(M::Relaxed) && reduce.is_none();
        let op = AsyncOp::Bulk(Bulk { reduce, direction, part, is_relaxed });
        self.call_copy(op, reduce.is_some(), arguments)
    }

    /// Calls a copy with the order and scope that the instruction names. A reduction is atomic even
    /// if it names none.
    fn call_copy(&mut self, op: AsyncOp, reduces: bool, arguments: Vec<Operand>) -> Decoded {
        let order = self.order_or(if reduces { Order::Relaxed } else { Order::Weak });
        let scope = self.scope_or(Scope::Device);
        let service = Service::Async(op);
        self.only(Operation::Service { service, arguments, results: Vec::new(), order, scope })
    }

    pub(super) fn store_bulk(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::Weak]);
        let space = self.only_space();
        let arguments = vec![
            self.generic_for(instruction, Role::Address, space)?,
            self.source_at(instruction, 1)?,
        ];
        self.call_async(AsyncOp::Zero, arguments)
    }

    pub(super) fn copy_tensor(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let (direction, completion) = self.direction(instruction)?;
        let shared = if direction == Direction::ToGlobal { Role::From } else { Role::To };
        let mut arguments = vec![
            self.generic_for(instruction, shared, Space::Shared)?,
            self.generic_for(instruction, Role::Map, Space::Generic)?,
        ];
        arguments.extend(completion);
        for (role, ty) in [(Role::Coordinates, ptx::Type::S32), (Role::Offsets, ptx::Type::B16)] {
            for element in
                instruction.operand(role).map(|operand| self.elements(operand)).unwrap_or_default()
            {
                arguments.push(self.source(&element, ty)?);
            }
        }
        let reduce = self.take_one(&ATOMIC_OPS);
        let op = AsyncOp::Tensor {
            reduce,
            direction,
            rank: self.choose(&[(M::D1, 1), (M::D2, 2), (M::D3, 3), (M::D4, 4), (M::D5, 5)])?,
            mode: self.take_one(&TENSOR_MODES).unwrap_or(TensorMode::Tiled),
        };
        self.call_copy(op, reduce.is_some(), arguments)
    }

    pub(super) fn replace_in_tensor_map(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::Tile, M::B1024]);
        let dimension = instruction.constant(Role::Dimension).unwrap_or(0) as u8;
        let field = self.choose(&[
            (M::GlobalAddress, Field::Address),
            (M::Rank, Field::Rank),
            (M::BoxDim, Field::BoxSize(dimension)),
            (M::GlobalDim, Field::Size(dimension)),
            (M::GlobalStride, Field::Stride(dimension)),
            (M::ElementStride, Field::Step(dimension)),
            (M::ElemType, Field::Element),
            (M::InterleaveLayout, Field::Interleave),
            (M::SwizzleMode, Field::Swizzle),
            (M::FillMode, Field::Fill),
        ])?;
        let space = self.only_space();
        let value = instruction.operand(Role::Value).ok_or(Refusal::UnsupportedForm)?;
        let arguments = vec![
            self.generic_for(instruction, Role::Map, space)?,
            self.source(value, instruction.mnemonic.types[0])?,
        ];
        self.call_async(AsyncOp::Replace(field), arguments)
    }

    pub(super) fn copy_tensor_map(&mut self, instruction: &ptx::Instruction) -> Decoded {
        self.accept(&[M::Global, M::SharedCta, M::TensorMapGeneric, M::Sync, M::Aligned]);
        let arguments = vec![
            self.generic_for(instruction, Role::To, Space::Global)?,
            self.generic_for(instruction, Role::From, Space::Shared)?,
            Operand::Immediate(
                instruction.constant(Role::Size).ok_or(Refusal::UnsupportedForm)? as u64
            ),
        ];
        self.gather_warp();
        self.call_copy(AsyncOp::CopyTensorMap, false, arguments)
    }
}
