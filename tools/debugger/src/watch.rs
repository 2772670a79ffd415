//! Watchpoints: resolves an expression to a place, and samples the value there.

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::Register;
use ptxrun_machine::space::Space;

use crate::Answer;
use crate::expression::{Expression, Level, Place, Scope};
use crate::protocol::{Owner, Target, Watch, shape};
use crate::session::{Focus, Session};
use crate::time::Filter;

/// Describes a place so that it can be found again at any time, and from any focus.
fn target(scope: &Scope, expression: &Expression, place: Place) -> Answer<Target> {
    let Dim3 { x, y, z } = scope.block.index();
    let site = scope.call().site;
    let owner =
        Owner { grid_id: scope.launched.launch.grid_id, block: [x, y, z], thread: scope.thread };
    let depth = scope.stack.len() - 1 - scope.level.call;
    let function = site.function.0;
    let variables = scope.variables();
    let index = variables.iter().position(|variable| variable.name == expression.to_string());
    Ok(match (place, index.filter(|&index| variables[index].moves())) {
        (_, Some(index)) => {
            let statement = scope.prepared.listing.statement(site).1;
            let inlined = scope.level.inlined;
            Target::Variable { owner, depth, function, statement, inlined, index }
        }
        (Place::Memory(address), _) if Space::resolve(address).0 == Space::Global => {
            Target::Global(address)
        }
        (Place::Memory(address), _) => Target::Window(owner, address),
        (Place::Register(Register(register)), _) => {
            Target::Register { owner, depth, function, register }
        }
        (Place::Bits(_) | Place::BitField { .. }, _) => {
            let what = "a variable, a whole register or a place in memory";
            return Err(format!("`{expression}` is not {what}. Use `break LINE if ...`."));
        }
    })
}

impl Session<'_> {
    /// Makes a watch of the place that an expression has now, in the focused lane.
    pub fn watch(&mut self, focus: Focus, expression: &Expression) -> Answer<Watch> {
        self.in_lane(focus, |scope| {
            let value = scope.evaluate(expression)?;
            let aggregate =
                || format!("`{expression}` is not a scalar. Watch a member or an element.");
            let scalar = value.scalar().ok_or_else(aggregate)?;
            scope.bits(value.place, scalar)?;
            Ok(Watch {
                text: expression.to_string(),
                scalar,
                target: target(scope, expression, value.place)?,
            })
        })
    }

    /// Whether the watched place belongs to a thread of another launch.
    fn is_foreign(&self, watch: &Watch) -> bool {
        watch.target.owner().is_some_and(|owner| owner.grid_id != self.launched.launch.grid_id)
    }

    /// Makes a filter pause wherever the watched value could change.
    pub fn add_to_filter(&self, watch: &Watch, filter: &mut Filter) {
        match watch.target {
            _ if self.is_foreign(watch) => {}
            Target::Global(address) | Target::Window(_, address) => {
                filter.watched.push(address..address + u64::from(watch.scalar.bytes))
            }
            Target::Register { owner, .. } | Target::Variable { owner, .. } => {
                filter.followed.push((shape(owner.block), owner.thread as usize / WARP_SIZE))
            }
        }
    }

    /// Reads the watched value, or returns `None` while its place does not exist.
    pub fn sample(&mut self, watch: &Watch) -> Option<u64> {
        let Watch { scalar, target, .. } = *watch;
        match target {
            _ if self.is_foreign(watch) => None,
            Target::Global(address) => {
                let mut value = [0; 8];
                self.launched
                    .launch
                    .memory
                    .read(address, &mut value[..scalar.bytes.into()])
                    .ok()?;
                Some(u64::from_le_bytes(value))
            }
            Target::Window(owner, address) => {
                self.timeline.grid.with_block(shape(owner.block), |block| {
                    let mut byte = |index| {
                        block
                            .memory()
                            .load(owner.thread, Space::Generic, address + u64::from(index), 1)
                            .ok()
                    };
                    (0..scalar.bytes).try_rfold(0, |bits, index| Some(bits << 8 | byte(index)?))
                })?
            }
            Target::Register { owner, depth, function, register } => {
                self.in_call(owner, depth, function, |scope| {
                    scope.bits(Place::Register(Register(register)), scalar).ok()
                })
            }
            Target::Variable { owner, depth, function, statement, inlined, index } => {
                self.in_call(owner, depth, function, |scope| {
                    let value =
                        scope.variable(scope.variables_at(statement, inlined).get(index)?).ok()?;
                    scope.bits(value.place, scalar).ok()
                })
            }
        }
    }

    /// Reads something in a thread's call at this depth, if it is in a call of this function there.
    fn in_call(
        &mut self,
        Owner { block, thread, .. }: Owner,
        depth: usize,
        function: u32,
        read: impl FnOnce(&mut Scope) -> Option<u64>,
    ) -> Option<u64> {
        let launched = self.launched;
        let prepared = self.prepared;
        self.timeline.grid.with_block(shape(block), |block| {
            let stack = &block.calls(thread);
            let call = stack
                .len()
                .checked_sub(depth + 1)
                .filter(|&at| stack[at].site.function.0 == function)?;
            let level = Level { call, inlined: 0, position: None };
            read(&mut Scope { launched, prepared, block, thread, stack, level })
        })?
    }
}
