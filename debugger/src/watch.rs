//! Watchpoints: what an expression's place is, and what it holds.

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::program::Register;
use ptxrun_machine::space::Space;

use crate::Answer;
use crate::expression::{Expression, Place};
use crate::protocol::{Owner, Target, Watch, shape};
use crate::session::{Focus, Session};
use crate::time::Filter;

impl Session<'_> {
    /// The place is that in the focused lane, now.
    pub fn watch(&mut self, focus: Focus, expression: &Expression) -> Answer<Watch> {
        let (grid_id, index) = (self.launched.launch.grid_id, focus.block);
        self.in_lane(focus, |scope| {
            let value = scope.evaluate(expression)?;
            let scalar = value.scalar().ok_or_else(|| format!("`{expression}` is not a scalar. Watch a member or an element."))?;
            scope.bits(value.place, scalar)?;
            let owner = Owner { grid_id, block: [index.x, index.y, index.z], thread: scope.thread };
            let target = match value.place {
                Place::Memory(address) if Space::resolve(address).0 == Space::Global => Target::Global(address),
                Place::Memory(address) => Target::Window(owner, address),
                Place::Register(Register(register)) => {
                    let name = expression.to_string();
                    let variable = scope.variables().into_iter().find(|variable| variable.name == name);
                    if let Some(variable) = variable.filter(|variable| variable.moves()) {
                        let register = scope.registers().name_of(Register(register)).unwrap_or_default();
                        return Err(format!(
                            "`{}` moves between registers, so it cannot be watched. It is in {register} now; or use `break LINE if {0} != VALUE`.",
                            variable.name
                        ));
                    }
                    let (depth, function) = (scope.stack.len() - 1 - scope.level.call, scope.call().site.function.0);
                    Target::Register { owner, depth, function, register }
                }
                Place::Bits(_) | Place::BitField { .. } => {
                    return Err(format!("`{expression}` is not a whole register or a place in memory. Use `break LINE if ...`."));
                }
            };
            Ok(Watch { text: expression.to_string(), scalar, target })
        })
    }

    pub fn add_to_filter(&self, watch: &Watch, filter: &mut Filter) {
        match watch.target {
            Target::Window(owner, _) | Target::Register { owner, .. }
                if owner.grid_id != self.launched.launch.grid_id => {}
            Target::Global(address) | Target::Window(_, address) => {
                filter.watched.push(address..address + u64::from(watch.scalar.bytes))
            }
            Target::Register { owner, .. } => {
                filter.followed.push((shape(owner.block), owner.thread as usize / WARP_SIZE))
            }
        }
    }

    /// Nothing while the place does not exist.
    pub fn sample(&mut self, watch: &Watch) -> Option<u64> {
        let (launch, grid, bytes) = (&self.launched.launch, &mut self.timeline.grid, watch.scalar.bytes);
        match watch.target {
            Target::Global(address) => {
                let mut value = [0; 8];
                launch
                    .memory
                    .read(address, &mut value[..bytes.into()])
                    .ok()
                    .map(|()| u64::from_le_bytes(value))
            }
            Target::Window(owner, _) | Target::Register { owner, .. } if owner.grid_id != launch.grid_id => {
                None
            }
            Target::Window(owner, address) => grid.with_block(shape(owner.block), |block| {
                let mut byte = |index| {
                    block.memory().load(owner.thread, Space::Generic, address + u64::from(index), 1).ok()
                };
                (0..bytes).try_rfold(0, |bits, index| Some(bits << 8 | byte(index)?))
            })?,
            Target::Register { owner, depth, function, register } => {
                grid.with_block(shape(owner.block), |block| {
                    let stack = block.stack(owner.thread);
                    let from_top =
                        stack.len().checked_sub(depth + 1).filter(|&at| stack[at].function.0 == function)?;
                    Some(
                        block.register(owner.thread, from_top, Register(register))?
                            & u64::MAX >> (64 - 8 * u32::from(bytes)),
                    )
                })?
            }
        }
    }
}
