//! Follows undefined bits through registers and memory, until they matter.

use ptxrun_emulator::{MemoryAccess, Step};
use ptxrun_machine::compute::{Compute, IntegerOp};
use ptxrun_machine::program::{AtomicOp, Callee, Collective, FunctionId, Operand, Operation, Register};
use ptxrun_machine::space::Space;
use ptxrun_machine::{WARP_SIZE, lanes_of};
use smallvec::SmallVec;

use super::Watcher;
use super::access::describe_memory;
use crate::finding::{Check, Finding};
use crate::footprint::{LINE_BYTES, span};
use crate::memory::{Cause, Contents, Origin, Registers, Taint};

const COMPUTES: &str = "is computed with";

/// The undefined bits of the result, if the operation only moves bits about.
fn moved_bits(op: Compute, values: [u64; 4], undefined: [u64; 4]) -> Option<u64> {
    use IntegerOp::*;
    let ([a, b, c, _], [x, y, z, _]) = (values, undefined);
    let data_operands = match op {
        Compute::Select(_) if z == 0 => return Some(if c != 0 { x } else { y }),
        Compute::Integer(And, _) => return Some(x & (y | b) | y & a),
        Compute::Integer(Or, _) => return Some(x & (y | !b) | y & !a),
        Compute::Convert { to, from, mode, .. } if !to.is_float() && !from.is_float() && !mode.saturate => 1,
        Compute::Move(_) | Compute::Unpack { .. } | Compute::Integer(Shl | Shr | Bfe | Brev, _) => 1,
        Compute::Pack(_) | Compute::Integer(FunnelLeft { .. } | FunnelRight { .. } | Prmt(_) | Bfi, _) => 2,
        _ => return None,
    };
    let operands = std::array::from_fn(|at| if at < data_operands { undefined[at] } else { values[at] });
    undefined[data_operands..].iter().all(|&bits| bits == 0).then(|| op.evaluate(operands))
}

/// Ones in each byte whose bit is set.
fn widen(bytes: u64) -> u64 {
    lanes_of(bytes as u32 & 0xff).fold(0, |bits, byte| bits | 0xff << (8 * byte))
}

impl Watcher<'_, '_> {
    fn registers(&mut self, warp: usize) -> &mut Registers {
        &mut self.block().warps[warp].registers
    }

    fn taint(&mut self, step: &Step, operand: Operand, lane: usize) -> Option<Taint> {
        let depth = self.run.depth;
        self.registers(step.warp).get(depth, operand, lane)
    }

    fn tainted_lanes(&mut self, step: &Step, operands: &[Operand]) -> u32 {
        let (depth, registers) = (self.run.depth, &self.run.blocks.current().warps[step.warp].registers);
        operands.iter().fold(0, |lanes, &operand| lanes | registers.lanes(depth, operand))
    }

    /// Makes the lanes' result defined, but for these.
    fn set_result(&mut self, step: &Step, result: Register, taints: &[(usize, Taint)]) {
        let mask = self.run.code.program.functions[step.site.function.0 as usize].registers
            [result.0 as usize]
            .mask();
        let (depth, registers) = (self.run.depth, &mut self.run.blocks.current().warps[step.warp].registers);
        registers.clean(depth, result, step.executing);
        for &(lane, taint) in taints {
            registers.set(depth, result, 1 << lane, Taint { bits: taint.bits & mask, ..taint });
        }
    }

    pub(super) fn begin_registers(&mut self, warp: usize, lanes: u32, depth: usize, function: FunctionId) {
        let (code, function) = (self.run.code, function.0 as usize);
        for &register in
            code.unwritten[function].iter().filter(|_| self.run.follows_values).collect::<SmallVec<[_; 8]>>()
        {
            let bits = code.program.functions[function].registers[register.0 as usize].mask();
            self.registers(warp).set(depth, register, lanes, Taint { bits, origin: Origin::default() });
        }
    }

    pub(super) fn pass_arguments(&mut self, step: &Step, lanes: u32, callee: FunctionId) {
        let Operation::Call { arguments, .. } = &step.instruction.operation else { return };
        let (parameters, depth) =
            (&self.run.code.program.functions[callee.0 as usize].parameters, self.run.depth);
        for (&parameter, &argument) in parameters.iter().zip(arguments) {
            self.registers(step.warp).copy((depth + 1, parameter), (depth, argument), lanes);
        }
    }

    pub(super) fn pass_results(&mut self, step: &Step) {
        let (code, depth) = (self.run.code, self.run.depth);
        let warp = &mut self.block().warps[step.warp];
        if let Some(call) = warp.calls[depth - 1][step.executing.trailing_zeros() as usize]
            && let Operation::Call { results, .. } = &code.listing.instruction(call.site).operation
        {
            for (&target, &source) in
                results.iter().zip(&code.program.functions[step.site.function.0 as usize].results)
            {
                warp.registers.copy((depth - 1, target), (depth, Operand::Register(source)), step.executing);
            }
        }
        warp.registers.leave(depth, step.executing);
    }

    /// For a warp with some undefined register.
    #[inline(never)]
    pub(super) fn follow_values(&mut self, step: &Step) {
        if let Some(guard) = step.instruction.guard {
            self.require(step, Operand::Register(guard.predicate), step.active, "decides a branch");
        }
        match &step.instruction.operation {
            _ if step.executing == 0 => return,
            Operation::Compute { op, result, operands } => return self.compute(step, *op, *result, operands),
            &Operation::Collective { op, members, operands, result, flag } => {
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
            _ => {}
        }
        step.instruction.writes().into_iter().for_each(|result| self.set_result(step, result, &[]));
    }

    fn require(&mut self, step: &Step, operand: Operand, lanes: u32, consequence: &str) {
        let lanes = lanes & self.tainted_lanes(step, &[operand]);
        if let Some((lane, register)) = lanes_of(lanes).next().zip(operand.register())
            && let Some(taint) = self.taint(step, operand, lane)
        {
            self.report_use(step, lane, taint.origin, consequence);
            let depth = self.run.depth;
            self.registers(step.warp).clean(depth, register, lanes);
        }
    }

    fn compute(&mut self, step: &Step, op: Compute, result: Register, operands: &[Operand]) {
        let (mut results, mut reported) = (SmallVec::<[_; WARP_SIZE]>::new(), None);
        for lane in lanes_of(step.executing & self.tainted_lanes(step, operands)) {
            let taints: [_; 4] = std::array::from_fn(|at| self.taint(step, *operands.get(at)?, lane));
            let values = std::array::from_fn(|at| operands.get(at).map_or(0, |&it| step.value(it, lane)));
            let moved = moved_bits(op, values, taints.map(|taint| taint.map_or(0, |it| it.bits)));
            let origin = match op {
                Compute::Select(_) => taints[2].or(taints[usize::from(values[2] == 0)]).map(|it| it.origin),
                _ => taints.iter().flatten().map(|it| it.origin).max_by_key(|it| it.cause),
            };
            match (moved, origin.unwrap_or_default()) {
                (None, origin) if origin.cause == Cause::Global => {
                    reported = reported.or(Some((lane, origin)))
                }
                (bits, origin) => results.push((lane, Taint { bits: bits.unwrap_or(u64::MAX), origin })),
            }
        }
        reported.into_iter().for_each(|(lane, origin)| self.report_use(step, lane, origin, COMPUTES));
        self.set_result(step, result, &results);
    }

    /// A shuffle moves undefined bits between the lanes that run it together. The other collectives compute.
    fn exchange(
        &mut self,
        step: &Step,
        op: Collective,
        [a, b, c]: [Operand; 3],
        [result, flag]: [Option<Register>; 2],
    ) {
        let (tainted, mut results) =
            (step.executing & self.tainted_lanes(step, &[a]), SmallVec::<[_; WARP_SIZE]>::new());
        for lane in lanes_of(if tainted == 0 { 0 } else { step.executing }) {
            if let Collective::Shuffle(mode) = op {
                let source =
                    mode.source(lane as u32, step.value(b, lane) as u32, step.value(c, lane) as u32).0;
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

    /// `undefined` holds at least the lanes that have found undefined bytes.
    #[inline]
    pub(super) fn follow_access(
        &mut self,
        step: &Step,
        access: &MemoryAccess,
        addresses: &[u64; WARP_SIZE],
        undefined: u32,
    ) {
        if undefined != 0 || !self.registers(step.warp).are_clean() {
            self.follow_tainted_access(step, access.bytes.into(), addresses, undefined);
        }
    }

    #[inline(never)]
    fn follow_tainted_access(
        &mut self,
        step: &Step,
        size: u64,
        addresses: &[u64; WARP_SIZE],
        undefined: u32,
    ) {
        match &step.instruction.operation {
            Operation::Load { access, results } if undefined != 0 => {
                let bytes = u64::from(access.ty.width().bytes());
                for (distance, &result) in (0..).step_by(bytes as usize).zip(results) {
                    let load = |lane| {
                        let taint = self.load_taint(step, lane, addresses[lane] + distance, bytes)?;
                        let is_negative = access.ty.is_signed() && taint.bits >> (8 * bytes - 1) != 0;
                        Some((
                            lane,
                            Taint {
                                bits: taint.bits | if is_negative { !access.ty.width().mask() } else { 0 },
                                ..taint
                            },
                        ))
                    };
                    let taints: SmallVec<[_; WARP_SIZE]> = lanes_of(undefined).filter_map(load).collect();
                    self.set_result(step, result, &taints);
                }
            }
            Operation::Store { access, values } => {
                let bytes = u64::from(access.ty.width().bytes());
                for (distance, &value) in (0..).step_by(bytes as usize).zip(values) {
                    for lane in lanes_of(step.executing & self.tainted_lanes(step, &[value])) {
                        let taint = self.taint(step, value, lane).unwrap_or_default();
                        self.store_taint(step, lane, addresses[lane] + distance, bytes, taint);
                    }
                }
            }
            &Operation::Atomic { op, result, operands, .. } => {
                let mut results = SmallVec::<[_; WARP_SIZE]>::new();
                for lane in lanes_of(undefined | step.executing & self.tainted_lanes(step, &operands)) {
                    let (old, new) = (
                        self.load_taint(step, lane, addresses[lane], size),
                        self.taint(step, operands[0], lane),
                    );
                    let computed = old.into_iter().chain(new).find(|it| it.origin.cause == Cause::Global);
                    match computed.filter(|_| op != AtomicOp::Exchange) {
                        Some(taint) => self.report_use(step, lane, taint.origin, COMPUTES),
                        None => results.extend(old.map(|old| (lane, old))),
                    }
                    if let Some((contents, line)) = self
                        .contents(addresses[lane])
                        .filter(|_| computed.is_some() || op == AtomicOp::Exchange)
                    {
                        contents.define(line, span(addresses[lane] % LINE_BYTES, size));
                    }
                    new.into_iter()
                        .filter(|_| computed.is_none())
                        .for_each(|new| self.store_taint(step, lane, addresses[lane], size, new));
                }
                result.into_iter().for_each(|result| self.set_result(step, result, &results));
            }
            Operation::Matrix { .. } => {
                let is_global = |it: &(usize, Taint)| it.1.origin.cause == Cause::Global;
                let mut loaded = lanes_of(undefined)
                    .filter_map(|lane| Some((lane, self.load_taint(step, lane, addresses[lane], size)?)));
                if let Some((lane, taint)) = loaded.find(is_global) {
                    self.report_use(step, lane, taint.origin, COMPUTES);
                }
            }
            _ => {}
        }
    }

    /// Those of global or shared memory at a generic address, and what they call its line.
    fn contents(&mut self, generic: u64) -> Option<(&mut Contents, u64)> {
        match Space::resolve(generic) {
            (Space::Shared, address) => {
                let (owner, address) = self.run.owner_of(address)?;
                Some((&mut self.run.blocks.all[owner].shared.contents, address - address % LINE_BYTES))
            }
            (Space::Global, address) => {
                let (region, _) = self.process.regions.holding(address)?;
                let line = region.line(address - address % LINE_BYTES);
                Some((&mut region.contents, line))
            }
            _ => None,
        }
    }

    fn load_taint(&mut self, step: &Step, lane: usize, generic: u64, size: u64) -> Option<Taint> {
        let (space, address) = Space::resolve(generic);
        let (bytes, copied, cause) = if space == Space::Local {
            let local = &self.block().warps[step.warp].local;
            let bytes = (0..size)
                .fold(0, |bytes, at| bytes | u64::from(local.undefined(address + at) >> lane & 1) << at);
            (bytes, local.origin(address + u64::from(bytes.trailing_zeros() % 8), lane), Cause::Local)
        } else {
            let (contents, line) = self.contents(generic)?;
            let bytes = contents.undefined(line) & span(generic % LINE_BYTES, size);
            let cause = if space == Space::Shared { Cause::Shared } else { Cause::Global };
            ((bytes >> (generic % LINE_BYTES)) as u64, contents.origin(line, bytes), cause)
        };
        let origin =
            copied.unwrap_or_else(|| Origin { cause, place: self.actor(step).place, detail: generic });
        (bytes != 0).then(|| Taint { bits: widen(bytes), origin })
    }

    fn store_taint(
        &mut self,
        step: &Step,
        lane: usize,
        generic: u64,
        size: u64,
        Taint { bits, origin }: Taint,
    ) {
        // Memory has no finer shadow, and a byte may hold bit fields of which only some are set.
        let bytes = (0..size).filter(|byte| bits >> (8 * byte) & 0xff == 0xff);
        match Space::resolve(generic) {
            (Space::Global, _) if origin.cause == Cause::Shuffle => {
                self.report_use(step, lane, origin, "is stored")
            }
            (Space::Local, address) if address + size <= self.run.frame_end => bytes
                .for_each(|byte| self.block().warps[step.warp].local.undefine(address + byte, lane, origin)),
            _ => {
                let bytes = bytes.fold(0, |all, byte| all | span(generic % LINE_BYTES + byte, 1));
                self.contents(generic)
                    .into_iter()
                    .for_each(|(contents, line)| contents.undefine(line, bytes, Some(origin)));
            }
        }
    }

    #[cold]
    fn report_use(
        &mut self,
        step: &Step,
        lane: usize,
        Origin { cause, place, detail }: Origin,
        consequence: &str,
    ) {
        let actor = self.actor(step);
        let check = if cause == Cause::Shuffle { Check::Shuffle } else { Check::Uninitialised };
        self.report(
            check,
            (if cause == Cause::Register { actor.place } else { place }, None),
            |process, run| {
                let used = actor.event(process, "uses it", lane);
                let (value, events) = match cause {
                    Cause::Register => ("a variable that was never set".into(), vec![used]),
                    Cause::Shuffle => (
                        format!("a value from lane {detail}, which takes no part in the shuffle,"),
                        vec![process.event_at("the shuffle", place), used],
                    ),
                    _ => (
                        format!("a value from unwritten {} memory", format!("{cause:?}").to_lowercase()),
                        [used]
                            .into_iter()
                            .chain(
                                (place != actor.place).then(|| process.event_at("it was read here", place)),
                            )
                            .collect(),
                    ),
                };
                let memory = matches!(cause, Cause::Shared | Cause::Global)
                    .then(|| describe_memory(process, run, detail));
                Finding {
                    memory: memory.flatten(),
                    ..Finding::new(check, format!("{value} {consequence}"), events)
                }
            },
        );
    }
}
