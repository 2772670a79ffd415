//! Special registers.

use ptx_parser as ptx;

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::storage::RESERVED_SHARED_BYTES;
use crate::compute::{Comparison, Compute, IntegerOp, Type, Width};
use crate::program::{Operand, Operation, Special};

const SHARED_ALLOCATION_UNIT: u64 = 128;

impl Decoder<'_> {
    /// Decodes a read of a special register. `number` is the register's component or number.
    pub fn special(&mut self, special: ptx::Special, number: u8) -> Decoded<(Operand, Width)> {
        use ptx::Special::*;
        let word = |value| Ok((value, Width::B32));
        let constant = |value: u32| word(Operand::Immediate(value.into()));
        let reserved = self.context.shared.reserved;
        let register = match special {
            Tid | Ntid | Ctaid | Nctaid | ClusterId | NClusterId | ClusterCtaid | ClusterNctaid
                if number == 3 =>
            {
                return constant(0);
            }
            NWarpId => Special::MultiprocessorWarps,
            ReservedSharedBegin => return constant(reserved),
            ReservedShared => {
                return constant(reserved + u32::from(number) * RESERVED_SHARED_BYTES / 2);
            }
            ReservedSharedEnd | ReservedSharedCap => {
                return constant(reserved + RESERVED_SHARED_BYTES);
            }
            Tid => Special::ThreadIndex(number),
            Ntid => Special::BlockSize(number),
            Ctaid => Special::BlockIndex(number),
            Nctaid => Special::GridSize(number),
            LaneId => Special::Lane,
            WarpId => Special::Warp,
            SmId => Special::Multiprocessor,
            NSmId => Special::MultiprocessorCount,
            GridId => Special::GridId,
            LaneMaskEq => Special::LaneMaskEq,
            LaneMaskLe => Special::LaneMaskLe,
            LaneMaskLt => Special::LaneMaskLt,
            LaneMaskGe => Special::LaneMaskGe,
            LaneMaskGt => Special::LaneMaskGt,
            Clock | ClockHi | Clock64 => Special::Clock,
            GlobalTimer | GlobalTimerLo | GlobalTimerHi => Special::GlobalTimer,
            BlockMemory | BlockMemorySize => {
                let Some(bytes) = self.context.signature.block_memory_bytes else {
                    return Err(Refusal::MissingBlockMemory(special.to_string()));
                };
                if special == BlockMemorySize {
                    return constant(bytes);
                }
                Special::BlockMemory
            }
            EnvReg => Special::Environment(number),
            DynamicShared => Special::DynamicSharedBytes,
            TotalShared | AggregateShared => {
                return word(self.shared_size(special == AggregateShared));
            }
            // No counter is set up, and no launch belongs to a graph that the device can launch.
            Pm => return constant(0),
            Pm64 | CurrentGraphExec => return Ok((Operand::Immediate(0), Width::B64)),
            IsExplicitCluster => {
                let flag = self.read_special(Special::IsExplicitCluster);
                return Ok((
                    self.compare_values(Comparison::Ne, Type::U32, flag, Operand::Immediate(0)),
                    Width::Pred,
                ));
            }
            ClusterNctaid => Special::ClusterSize(number),
            ClusterId => {
                return word(self.by_cluster(IntegerOp::Div, Special::BlockIndex(number), number));
            }
            NClusterId => {
                return word(self.by_cluster(IntegerOp::Div, Special::GridSize(number), number));
            }
            ClusterCtaid => {
                return word(self.by_cluster(IntegerOp::Rem, Special::BlockIndex(number), number));
            }
            ClusterCtaRank => return word(self.cluster_rank()),
            ClusterNctaRank => {
                let [x, y, z] = [0, 1, 2].map(|axis| self.read_special(Special::ClusterSize(axis)));
                let area = self.integer_value(IntegerOp::MulLo, Type::U32, x, y);
                return word(self.integer_value(IntegerOp::MulLo, Type::U32, area, z));
            }
        };
        let value = self.read_special(register);
        let index = match special {
            Clock | GlobalTimerLo => 0,
            ClockHi | GlobalTimerHi => 1,
            _ => return Ok((value, special_width(register))),
        };
        Ok((
            self.value(Compute::Unpack { whole: Width::B64, part: Width::B32, index }, &[value]),
            Width::B32,
        ))
    }

    /// The user's shared memory in whole allocation units, and perhaps the reserved bytes too.
    fn shared_size(&mut self, with_reserved: bool) -> Operand {
        let counted = self.context.reach.reads_reserved_shared;
        let reserved =
            (i64::from(with_reserved) - i64::from(counted)) * i64::from(RESERVED_SHARED_BYTES);
        let addend = (SHARED_ALLOCATION_UNIT - 1).wrapping_add_signed(reserved) & Width::B32.mask();
        let total = self.read_special(Special::TotalSharedBytes);
        let above =
            self.integer_value(IntegerOp::Add, Type::U32, total, Operand::Immediate(addend));
        let units = Operand::Immediate(SHARED_ALLOCATION_UNIT.wrapping_neg() & Width::B32.mask());
        self.integer_value(IntegerOp::And, Type::U32, above, units)
    }

    /// The quotient or remainder of a register by the cluster's size along an axis.
    fn by_cluster(&mut self, op: IntegerOp, register: Special, axis: u8) -> Operand {
        let [value, size] = [register, Special::ClusterSize(axis)].map(|it| self.read_special(it));
        self.integer_value(op, Type::U32, value, size)
    }

    pub fn cluster_rank(&mut self) -> Operand {
        (0..3).rfold(Operand::Immediate(0), |outer, axis| {
            let size = self.read_special(Special::ClusterSize(axis));
            let place = self.by_cluster(IntegerOp::Rem, Special::BlockIndex(axis), axis);
            self.value(Compute::Integer(IntegerOp::MadLo, Type::U32), &[outer, size, place])
        })
    }

    pub fn read_special(&mut self, register: Special) -> Operand {
        let result = self.temporary(special_width(register));
        self.push_unguarded(Operation::Special { register, result });
        Operand::Register(result)
    }
}

fn special_width(register: Special) -> Width {
    if matches!(
        register,
        Special::GridId | Special::BlockMemory | Special::Clock | Special::GlobalTimer
    ) {
        Width::B64
    } else {
        Width::B32
    }
}
