//! Texture and surface instructions. Each is one call of a service.

use ptx_parser::{self as ptx, Modifier as M, Opcode, isa::Role};

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::memory::ATOMIC_OPS;
use super::operand::{machine_type, width};
use crate::compute::{Compute, Width};
use crate::program::{Operand, Operation, Service};
use crate::texture::{
    Boundary, Detail, Fetch, Geometry, Kind, Mode, Output, Query, SurfaceAccess, SurfaceAction,
    TextureOp,
};

const GEOMETRIES: &[(M, Geometry)] = &[
    (M::D1, Geometry::Line),
    (M::D2, Geometry::Plane),
    (M::D3, Geometry::Volume),
    (M::Cube, Geometry::Cube),
    (M::A1d, Geometry::LayeredLine),
    (M::A2d, Geometry::LayeredPlane),
    (M::ACube, Geometry::LayeredCube),
    (M::D2ms, Geometry::Plane),
    (M::A2dms, Geometry::LayeredPlane),
];

const QUERIES: &[(M, Query)] = &[
    (M::Width, Query::Size(0)),
    (M::Height, Query::Size(1)),
    (M::Depth, Query::Size(2)),
    (M::ChannelDataType, Query::ChannelType),
    (M::ChannelOrder, Query::ChannelOrder),
    (M::ArraySize, Query::Layers),
    (M::NumMipmapLevels, Query::Levels),
    (M::NumSamples, Query::Samples),
    (M::MemoryLayout, Query::IsLinearMemory),
    (M::NormalizedCoords, Query::IsNormalized),
    (M::ForceUnnormalizedCoords, Query::ForcesUnnormalized),
    (M::FilterMode, Query::Filter),
    (M::AddrMode0, Query::AddressMode(0)),
    (M::AddrMode1, Query::AddressMode(1)),
    (M::AddrMode2, Query::AddressMode(2)),
];

/// An operand of the instruction, if it has that one, and how many of its elements are arguments.
type Arguments<'a> = &'a [(Role, usize)];

impl Decoder<'_> {
    pub fn texture(&mut self, instruction: &ptx::Instruction) -> Decoded {
        match instruction.mnemonic.opcode() {
            Opcode::Tex | Opcode::Tld4 => self.fetch(instruction),
            Opcode::Suld => self.surface(instruction, SurfaceAction::Load),
            Opcode::Sust => self.surface(instruction, SurfaceAction::Store),
            Opcode::Sured => {
                let op = self.choose(&ATOMIC_OPS)?;
                self.surface(instruction, SurfaceAction::Reduce(op))
            }
            Opcode::Txq => self.query(instruction, Kind::Texture),
            Opcode::Suq => self.query(instruction, Kind::Surface),
            Opcode::Istypep => {
                let kind =
                    Kind::of(instruction.mnemonic.types[0]).ok_or(Refusal::UnsupportedForm)?;
                self.call_texture(instruction, TextureOp::Is(kind), &[(Role::A, 1)])
            }
            _ => Err(Refusal::UnsupportedForm),
        }
    }

    fn fetch(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let mnemonic = &instruction.mnemonic;
        let has = |role| instruction.position(role).is_some();
        self.accept(&[M::V2, M::V4, M::Base]);
        let geometry = self.choose(GEOMETRIES)?;
        let mode = match self.take_one(&[(M::R, 0), (M::G, 1), (M::B, 2), (M::A, 3)]) {
            Some(channel) => Mode::Gather(channel),
            None if mnemonic.has(M::D2ms) || mnemonic.has(M::A2dms) => Mode::Multisample,
            None if mnemonic.types[1] == ptx::Type::S32 => Mode::Index,
            None => Mode::Filter,
        };
        let detail = self.take_one(&[(M::Level, Detail::Level), (M::Grad, Detail::Gradients)]);
        let fetch = Fetch {
            geometry,
            mode,
            detail: detail.unwrap_or(Detail::Base),
            output: match mnemonic.types[0] {
                ptx::Type::F16 => Output::Halves,
                ptx::Type::F16x2 => Output::PairsOfHalves,
                _ => Output::Words,
            },
            has_sampler: has(Role::Sampler),
            has_offset: has(Role::Offsets),
        };
        let indices = usize::from(geometry.is_layered()) + usize::from(mode == Mode::Multisample);
        // CUDA makes no depth textures, so a depth operand has no effect.
        let arguments = [
            (Role::Handle, 1),
            (Role::Sampler, 1),
            (Role::Coordinates, indices + geometry.coordinates()),
            (Role::Lod, 1),
            (Role::Dx, geometry.coordinates()),
            (Role::Dy, geometry.coordinates()),
            (Role::Offsets, geometry.axes()),
        ];
        self.call_texture(instruction, TextureOp::Fetch(fetch), &arguments)?;
        // No array is sparse, so every texel is resident.
        match instruction.operand(Role::P) {
            Some(resident) => {
                self.write(resident, Compute::Move(Width::Pred), &[Operand::Immediate(1)])
            }
            None => Ok(()),
        }
    }

    fn surface(&mut self, instruction: &ptx::Instruction, action: SurfaceAction) -> Decoded {
        self.accept(&[M::V2, M::V4, M::Ca, M::Cg, M::Cs, M::Cv, M::Wb, M::Wt]);
        let geometry = self.choose(GEOMETRIES)?;
        let elements = instruction.mnemonic.lanes();
        let boundaries =
            [(M::Trap, Boundary::Trap), (M::Clamp, Boundary::Clamp), (M::Zero, Boundary::Zero)];
        let access = SurfaceAccess {
            action,
            geometry,
            boundary: self.choose(&boundaries)?,
            ty: machine_type(instruction.mnemonic.types[0]),
            elements: elements as u8,
            is_formatted: self.choose(&[(M::B, false), (M::P, true)])?,
        };
        let coordinates = usize::from(geometry.is_layered()) + geometry.axes();
        let arguments = [(Role::Handle, 1), (Role::Coordinates, coordinates), (Role::C, elements)];
        self.call_texture(instruction, TextureOp::Surface(access), &arguments)
    }

    fn query(&mut self, instruction: &ptx::Instruction, kind: Kind) -> Decoded {
        self.accept(&[M::Level]);
        let query = self.choose(QUERIES)?;
        self.call_texture(
            instruction,
            TextureOp::Query(kind, query),
            &[(Role::Handle, 1), (Role::Lod, 1)],
        )
    }

    fn call_texture(
        &mut self,
        instruction: &ptx::Instruction,
        op: TextureOp,
        wanted: Arguments,
    ) -> Decoded {
        let mnemonic = &instruction.mnemonic;
        let mut arguments = Vec::new();
        for &(role, count) in wanted {
            let Some(at) = instruction.position(role) else { continue };
            let elements = self.elements(&instruction.operands[at]);
            let elements = elements
                .get(..count)
                .ok_or_else(|| Refusal::TooFewElements { operand: role.to_string(), count })?;
            for element in elements {
                let (ty, _) = mnemonic.form.slots[at].value_type(mnemonic);
                arguments.push(self.texture_argument(element, ty)?);
            }
        }
        let destination = mnemonic.form.slots[0];
        let mut results = Vec::new();
        if destination.kind == ptx::isa::SlotKind::Destination {
            for element in self.elements(&instruction.operands[0]) {
                results
                    .push(self.destination(&element, width(destination.value_type(mnemonic).0))?);
            }
        }
        self.only(Operation::weak_service(Service::Texture(op), arguments, results))
    }

    fn texture_argument(&mut self, operand: &ptx::Operand, ty: ptx::Type) -> Decoded<Operand> {
        match *operand {
            ptx::Operand::Address(ptx::Base::Register(register), 0) => {
                Ok(Operand::Register(self.register(register)))
            }
            ptx::Operand::Address(ptx::Base::Variable(id), 0)
                if !self.kernel_parameters.contains_key(&id) =>
            {
                Ok(self.address_of(id, 0)?.1)
            }
            ptx::Operand::Address(..) => Err(Refusal::UnsupportedHandle),
            // The index of a layer is an integer, even among float coordinates.
            ptx::Operand::Immediate(ptx::Immediate::Integer(_)) if ty.is_float() => {
                self.source(operand, ptx::Type::S32)
            }
            _ => self.source(operand, ty),
        }
    }
}
