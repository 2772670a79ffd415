//! Propagates undefined bits through registers, and reports them where they matter.
//!
//! Moving or masking undefined bits is no error, so that padding may be copied. They are reported
//! when they decide a branch or an address. Those from unwritten global memory are also reported
//! when they are computed with, and the others when what was computed reaches global memory.

use ptxrun_emulator::Step;
use ptxrun_machine::compute::{Compute, IntegerOp};
use ptxrun_machine::program::{Callee, Collective, FunctionId, Operand, Operation, Register};
use ptxrun_machine::{WARP_SIZE, lanes_of};
use smallvec::SmallVec;

use super::CheckingObserver;
use super::access::describe_memory;
use super::nans::surviving_bits;
use crate::finding::{Check, Finding};
use crate::shadow::{Cause, Origin, Registers, Taint};
use ptxrun_machine::matrix::{Matrix, Warpgroup};

pub(super) const COMPUTES: &str = "is computed with";

/// Returns the undefined bits of the result, if the operation only moves or masks bits.
///
/// A shift or a permutation moves the shadow as it moves the value, so the operation itself is
/// applied to the shadows. As in Memcheck, a defined 0 defines a bit of an `and`, and a defined 1 a
/// bit of an `or`.
fn moved_bits(op: Compute, values: [u64; 4], undefined: [u64; 4]) -> Option<u64> {
    use IntegerOp::*;
    let [a, b, c, _] = values;
    let [x, y, z, _] = undefined;
    let data_operands = match op {
        Compute::Select(_) if z == 0 => return Some(if c != 0 { x } else { y }),
        Compute::Integer(And, _) => return Some(x & (y | b) | y & a),
        Compute::Integer(Or, _) => return Some(x & (y | !b) | y & !a),
        Compute::Convert { to, from, mode, .. }
            if !to.is_float() && !from.is_float() && !mode.saturate =>
        {
            1
        }
        Compute::Move(_) | Compute::Unpack { .. } | Compute::Integer(Shl | Shr | Bfe | Brev, _) => {
            1
        }
        Compute::Pack(_)
        | Compute::Integer(FunnelLeft { .. } | FunnelRight { .. } | Prmt(_) | Bfi, _) => 2,
        _ => return None,
    };
    let operands =
        std::array::from_fn(|at| if at < data_operands { undefined[at] } else { values[at] });
    undefined[data_operands..].iter().all(|&bits| bits == 0).then(|| op.evaluate(operands))
}

/// Returns the undefined bits of a computed result. Carries run only upwards, and compilers rely on
/// that when they compute with a byte in a wider register whose other bits are undefined.
fn computed_bits(op: Compute, undefined: [u64; 4]) -> u64 {
    use IntegerOp::*;
    let any = undefined.into_iter().fold(0, |all, bits| all | bits);
    match op {
        Compute::Integer(Xor | Not | Lop3(_), _) => any,
        Compute::Integer(Add | Sub | Neg | MulLo | MadLo, _) => any | any.wrapping_neg(),
        _ => u64::MAX,
    }
}

/// Whether a matrix instruction adds to its accumulator.
pub(super) fn adds(step: &Step, op: Matrix, operands: &[Operand]) -> bool {
    match op {
        Matrix::Warpgroup(_) => step.value(operands[Warpgroup::ADDS_ROW], 0) != 0,
        _ => op.sums().is_some(),
    }
}

impl CheckingObserver<'_, '_> {
    pub(super) fn registers(&mut self, warp: usize) -> &mut Registers {
        &mut self.block().warps[warp].registers
    }

    pub(super) fn taint(&mut self, step: &Step, operand: Operand, lane: usize) -> Option<Taint> {
        let depth = self.run.depth;
        self.registers(step.warp).get(depth, operand, lane)
    }

    /// Returns the lanes in which some of these operands have undefined bits.
    pub(super) fn tainted_lanes(&mut self, step: &Step, operands: &[Operand]) -> u32 {
        let depth = self.run.depth;
        let registers = &self.run.blocks.current().warps[step.warp].registers;
        operands.iter().fold(0, |lanes, &operand| lanes | registers.lanes(depth, operand))
    }

    /// Marks the result as defined in the executing lanes, except for the given lanes and taints.
    pub(super) fn set_result(&mut self, step: &Step, result: Register, taints: &[(usize, Taint)]) {
        let depth = self.run.depth;
        self.registers(step.warp).clean(depth, result, step.executing);
        taints.iter().for_each(|&(lane, taint)| self.taint_result(step, result, 1 << lane, taint));
    }

    pub(super) fn taint_result(&mut self, step: &Step, result: Register, lanes: u32, taint: Taint) {
        let function = &self.run.code.program.functions[step.site.function.0 as usize];
        let bits = taint.bits & function.registers[result.0 as usize].mask();
        let depth = self.run.depth;
        self.registers(step.warp).set(depth, result, lanes, Taint { bits, ..taint });
    }

    /// Taints the registers that a function may read before it writes them, as lanes enter it.
    pub(super) fn begin_registers(
        &mut self,
        warp: usize,
        lanes: u32,
        depth: usize,
        function: FunctionId,
    ) {
        let code = self.run.code;
        let function = function.0 as usize;
        if !self.run.follows_values {
            return;
        }
        for &register in &code.unwritten[function] {
            let bits = code.program.functions[function].registers[register.0 as usize].mask();
            self.registers(warp).set(
                depth,
                register,
                lanes,
                Taint { bits, origin: Origin::default() },
            );
        }
    }

    /// Copies the taints of a call's arguments to the callee's parameters.
    pub(super) fn pass_arguments(&mut self, step: &Step, lanes: u32, callee: FunctionId) {
        let Operation::Call { arguments, .. } = &step.instruction.operation else { return };
        let parameters = &self.run.code.program.functions[callee.0 as usize].parameters;
        let depth = self.run.depth;
        for (&parameter, &argument) in parameters.iter().zip(arguments) {
            self.registers(step.warp).copy((depth + 1, parameter), (depth, argument), lanes);
        }
    }

    /// Copies the taints of a returning function's results to the caller.
    pub(super) fn pass_results(&mut self, step: &Step) {
        let code = self.run.code;
        let depth = self.run.depth;
        let warp = &mut self.block().warps[step.warp];
        if let Some(call) = warp.calls[depth - 1][step.executing.trailing_zeros() as usize]
            && let Operation::Call { results, .. } = &code.listing.instruction(call.site).operation
        {
            for (&target, &source) in
                results.iter().zip(&code.program.functions[step.site.function.0 as usize].results)
            {
                warp.registers.copy(
                    (depth - 1, target),
                    (depth, Operand::Register(source)),
                    step.executing,
                );
            }
        }
        warp.registers.leave(depth, step.executing);
    }

    /// Propagates taints through one instruction. Only a warp with some undefined register needs
    /// it.
    #[inline(never)]
    pub(super) fn follow_values(&mut self, step: &Step) {
        if let Some(guard) = step.instruction.guard {
            self.require(step, Operand::Register(guard.predicate), step.active, "decides a branch");
        }
        match &step.instruction.operation {
            _ if step.executing == 0 => return,
            Operation::Compute { op, result, operands } => {
                return self.compute(step, *op, *result, operands);
            }
            &Operation::Collective { op, members, operands, result, flag, .. } => {
                self.require(step, members, step.executing, "decides a collective's mask");
                return self.exchange(step, op, operands, [result, flag]);
            }
            Operation::Atomic { access, .. } => {
                return self.require(step, access.base, step.executing, "decides an address");
            }
            Operation::Load { access, .. } | Operation::Store { access, .. } => {
                self.require(step, access.base, step.executing, "decides an address")
            }
            &Operation::BranchTable { index: choice, .. }
            | &Operation::Call { callee: Callee::Indirect { pointer: choice, .. }, .. } => {
                return self.require(step, choice, step.executing, "decides a branch");
            }
            Operation::Call { .. } => return,
            Operation::Matrix { op, operands, results }
                if op.sums().is_some_and(|[c, d]| c == d) && adds(step, *op, operands) =>
            {
                return self.accumulate(step, &operands[op.first_result()..], results);
            }
            _ => {}
        }
        step.instruction.writes().into_iter().for_each(|result| self.set_result(step, result, &[]));
    }

    /// Passes the taints of a product's accumulator on to its results.
    fn accumulate(&mut self, step: &Step, sums: &[Operand], results: &[Register]) {
        for (&sum, &result) in sums.iter().zip(results) {
            let mut taints = SmallVec::<[_; WARP_SIZE]>::new();
            for lane in lanes_of(self.tainted_lanes(step, &[sum])) {
                let Taint { bits, origin } = self.taint(step, sum, lane).unwrap_or_default();
                if origin.cause == Cause::Global {
                    self.report_use(step, lane, origin, COMPUTES);
                    taints.clear();
                    break;
                }
                taints.push((lane, Taint { bits, origin: Origin { is_computed: true, ..origin } }));
            }
            self.set_result(step, result, &taints);
        }
    }

    /// Reports an operand that is undefined in some of these lanes. It then counts as defined, so
    /// that one bug gives one finding.
    fn require(&mut self, step: &Step, operand: Operand, lanes: u32, consequence: &str) {
        let lanes = lanes & self.tainted_lanes(step, &[operand]);
        if let Some((lane, register)) = lanes_of(lanes).next().zip(operand.register())
            && let Some(taint) =
                self.taint(step, operand, lane).filter(|it| it.origin.cause != Cause::Nan)
        {
            self.report_use(step, lane, taint.origin, consequence);
            let depth = self.run.depth;
            self.registers(step.warp).clean(depth, register, lanes);
        }
    }

    fn compute(&mut self, step: &Step, op: Compute, result: Register, operands: &[Operand]) {
        let mut results = SmallVec::<[_; WARP_SIZE]>::new();
        let mut reported = None;
        for lane in lanes_of(step.executing & self.tainted_lanes(step, operands)) {
            let taints: [_; 4] =
                std::array::from_fn(|at| self.taint(step, *operands.get(at)?, lane));
            let values =
                std::array::from_fn(|at| operands.get(at).map_or(0, |&it| step.value(it, lane)));
            let undefined = taints.map(|taint| taint.map_or(0, |it| it.bits));
            let moved = moved_bits(op, values, undefined);
            let origin = match op {
                Compute::Select(_) => {
                    taints[2].or(taints[usize::from(values[2] == 0)]).map(|it| it.origin)
                }
                _ => taints
                    .iter()
                    .flatten()
                    .map(|it| it.origin)
                    .max_by_key(|it| (it.cause, it.is_computed)),
            };
            match (moved, origin.unwrap_or_default()) {
                (None, origin) if origin.cause == Cause::Global => {
                    reported = reported.or(Some((lane, origin)))
                }
                (Some(bits), origin) => results.push((lane, Taint { bits, origin })),
                (None, origin) => {
                    let bits = match origin.cause {
                        Cause::Nan => surviving_bits(op, values, undefined),
                        _ => computed_bits(op, undefined),
                    };
                    results.push((
                        lane,
                        Taint { bits, origin: Origin { is_computed: true, ..origin } },
                    ))
                }
            }
        }
        if let Some((lane, origin)) = reported {
            self.report_use(step, lane, origin, COMPUTES);
        }
        self.set_result(step, result, &results);
    }

    /// Propagates taints through a collective. A shuffle moves them between the lanes that run it
    /// together, and the others compute with them.
    fn exchange(
        &mut self,
        step: &Step,
        op: Collective,
        [a, b, c]: [Operand; 3],
        [result, flag]: [Option<Register>; 2],
    ) {
        let tainted = step.executing & self.tainted_lanes(step, &[a]);
        let mut results = SmallVec::<[_; WARP_SIZE]>::new();
        for lane in lanes_of(if tainted == 0 { 0 } else { step.executing }) {
            if let Collective::Shuffle(mode) = op {
                let source = mode
                    .source(lane as u32, step.value(b, lane) as u32, step.value(c, lane) as u32)
                    .0;
                results.extend(
                    self.taint(step, a, source as usize)
                        .filter(|_| tainted >> source & 1 != 0)
                        .map(|it| (lane, it)),
                );
            } else if let Some(taint) =
                self.taint(step, a, lane).filter(|it| it.origin.cause == Cause::Global)
            {
                self.report_use(step, lane, taint.origin, COMPUTES);
                break;
            }
        }
        result.into_iter().for_each(|result| self.set_result(step, result, &results));
        flag.into_iter().for_each(|flag| self.set_result(step, flag, &[]));
    }

    /// Reports the use of an undefined value. Uses of values that one instruction read count as one
    /// finding.
    #[cold]
    pub(super) fn report_use(
        &mut self,
        step: &Step,
        lane: usize,
        origin @ Origin { cause, place, detail, .. }: Origin,
        consequence: &str,
    ) {
        if cause == Cause::Nan {
            return self.report_nan(step, lane, origin);
        }
        let actor = self.actor(step);
        let check = if cause == Cause::Shuffle { Check::Shuffle } else { Check::Uninitialised };
        let key = if cause == Cause::Register { actor.place } else { place };
        self.report(check, (key, None), |process, run| {
            let mut events = vec![actor.event(process, "uses it", lane)];
            let value = match cause {
                Cause::Register | Cause::Nan => "a variable that was never set".into(),
                Cause::Shuffle => {
                    events.insert(0, process.event_at("the shuffle", place));
                    format!("a value from lane {detail}, which takes no part in the shuffle,")
                }
                Cause::Local | Cause::Shared | Cause::Global => {
                    if place != actor.place {
                        events.push(process.event_at("it was read here", place));
                    }
                    let space = format!("{cause:?}").to_lowercase();
                    format!("a value from unwritten {space} memory")
                }
            };
            let memory = match cause {
                Cause::Shared | Cause::Global => describe_memory(process, run, detail),
                _ => None,
            };
            Finding { memory, ..Finding::new(check, format!("{value} {consequence}"), events) }
        });
    }
}
