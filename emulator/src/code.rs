//! A function in the form that the emulator runs. Common instructions have their rows and their
//! host functions resolved beforehand.

use ptxrun_machine::compute::{Compute, WarpFunction, Width};
use ptxrun_machine::engine::RunError;
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::polling::Poll;
use ptxrun_machine::program::{
    BarrierOp, Function, Instruction, Operand, Operation, Register, Special,
};
use ptxrun_machine::{WARP_SIZE, row};

use crate::joins::join_points;
use crate::registers::{Place, Slot};
use crate::slots::{self, Common};
use crate::transfer::Transfer;

pub struct Code {
    /// An operation for each instruction of the body.
    pub ops: Vec<Op>,
    /// A slot for each register.
    pub slots: Vec<Slot>,
    /// The bytes of rows in a frame.
    pub frame_bytes: u32,
}

pub struct Op {
    /// The guard's predicate, and a mask that is all ones if it is negated.
    pub guard: Option<(Place, u32)>,
    pub action: Action,
    pub poll: Poll,
}

#[repr(u8)]
pub enum Action {
    /// Calls a function of `machine` on rows. `spare_lanes` is all ones if idle lanes may be
    /// overwritten, which saves masking.
    Compute {
        spare_lanes: u32,
        result: Place,
        operands: [Place; 4],
        function: WarpFunction,
    },
    /// The instruction's result was computed beforehand, and so were all up to `next`.
    Hoisted {
        next: u32,
    },
    /// Copies the row of [`Positions`] that is the warp's number after `first_row`.
    Position {
        first_row: u32,
        result: Place,
        copy: WarpFunction,
    },
    Transfer(Box<Transfer>),
    /// A barrier of the whole block, with no result.
    Sync {
        id: u32,
    },
    Exit,
    Branch {
        target: u32,
        join: Option<u32>,
    },
    BranchTable {
        join: Option<u32>,
    },
    /// The instruction is interpreted from its decoded form.
    Other,
}

/// The special registers that differ from lane to lane, each as one row for every warp.
pub struct Positions {
    shape: Dim3,
    first_rows: Vec<(Special, u32)>,
    pub rows: Vec<[u32; WARP_SIZE]>,
}

impl Positions {
    pub fn new(shape: Dim3) -> Self {
        Self { shape, first_rows: Vec::new(), rows: Vec::new() }
    }

    fn first_row(&mut self, register: Special) -> Option<u32> {
        if let Some(&(_, first_row)) = self.first_rows.iter().find(|(known, _)| *known == register)
        {
            return Some(first_row);
        }
        let shape = self.shape;
        let first_row = self.rows.len() as u32;
        register.of_position(shape, 0)?;
        self.first_rows.push((register, first_row));
        self.rows.extend((0..shape.volume() as u32).step_by(WARP_SIZE).map(|first| {
            row::tabulate(|lane| {
                register.of_position(shape, first + lane as u32).unwrap_or_default()
            })
        }));
        Some(first_row)
    }
}

impl Code {
    /// Prepares a function. `hoisted` lists the instructions whose results are computed before a
    /// block starts.
    pub fn new(
        function: &Function,
        polls: &[Poll],
        hoisted: &[u32],
        common: &mut Common,
        positions: &mut Positions,
        share_rows: bool,
    ) -> Result<Self, RunError> {
        let (blocks, cfg) = function.blocks();
        let (slots, frame_bytes) = slots::assign(function, &blocks, hoisted, common, share_rows);
        let mut ops = Vec::with_capacity(function.body.len());
        for (block, join) in blocks.iter().zip(join_points(function, &blocks, &cfg)) {
            for instruction in &function.body[block.start as usize..block.end as usize] {
                let action = match &instruction.operation {
                    Operation::Compute { op, result, operands } => {
                        compute(instruction, *op, *result, operands, &slots, common).ok_or_else(
                            || {
                                let name = &function.name;
                                RunError::Internal(format!(
                                    "{name}: registers of wrong widths in {instruction:?}"
                                ))
                            },
                        )?
                    }
                    Operation::Special { register, result } => match positions.first_row(*register)
                    {
                        Some(first_row) => Action::Position {
                            first_row,
                            result: slots[result.0 as usize].place,
                            copy: Compute::Move(Width::B32).warp_function(),
                        },
                        None => Action::Other,
                    },
                    Operation::Barrier {
                        op: BarrierOp::Sync,
                        id: Operand::Immediate(id),
                        threads: None,
                        ..
                    } => Action::Sync { id: *id as u32 },
                    Operation::Exit => Action::Exit,
                    Operation::Branch { target } => Action::Branch { target: *target, join },
                    Operation::BranchTable { .. } => Action::BranchTable { join },
                    operation => Transfer::new(operation, &slots, common)
                        .map_or(Action::Other, |transfer| Action::Transfer(Box::new(transfer))),
                };
                let guard = (instruction.guard).map(|guard| {
                    (
                        slots[guard.predicate.0 as usize].place,
                        u32::from(guard.negated).wrapping_neg(),
                    )
                });
                ops.push(Op { guard, action, poll: polls[ops.len()] });
            }
        }
        let mut hoisted = hoisted.to_vec();
        hoisted.sort_unstable();
        for &pc in hoisted.iter().rev() {
            // Lanes may have to stop for a join at the start of a block.
            let starts_block = blocks.binary_search_by_key(&(pc + 1), |block| block.start).is_ok();
            let next = match ops[pc as usize + 1].action {
                Action::Hoisted { next } if !starts_block => next,
                _ => pc + 1,
            };
            ops[pc as usize].action = Action::Hoisted { next };
        }
        Ok(Self { ops, slots, frame_bytes })
    }
}

fn compute(
    instruction: &Instruction,
    op: Compute,
    result: Register,
    operands: &[Operand],
    slots: &[Slot],
    common: &mut Common,
) -> Option<Action> {
    let place = |register: Register, width| {
        Some(slots[register.0 as usize]).filter(|slot| slot.width == width).map(|slot| slot.place)
    };
    let result = place(result, op.result_width())?;
    let mut places = [Place::default(); 4];
    for (index, width) in op.operand_widths().into_iter().enumerate() {
        places[index] = match *operands.get(index)? {
            Operand::Register(register) => place(register, width)?,
            Operand::Immediate(bits) => common.constant(width, bits),
        };
    }
    let function = op.warp_function();
    let spare = result.is_common() && instruction.guard.is_none() && function.is_vectorised();
    Some(Action::Compute {
        spare_lanes: u32::from(spare).wrapping_neg(),
        result,
        operands: places,
        function,
    })
}
