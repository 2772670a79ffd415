//! Translates a function and the callees that it inlines into the IR, for one block shape.

mod calls;
mod matrix;
mod memory;
mod special;
mod synchronise;

use ptxrun_analysis::BlockId;
use ptxrun_analysis::hooks::PassRun;
use ptxrun_machine::compute::{Compute, Width};
use ptxrun_machine::program::{
    self, FunctionId, Guard, Instruction, Operand, Operation, Register, Scope, Site,
};
use serde::{Deserialize, Serialize};

use crate::abi::Variables;
use crate::expand::ty_of;
use crate::ir::{
    Args, Builder, Function, HostCall, Location, Op, Probe, Terminator, ThreadOp, Ty, Value,
    Variable,
};
use crate::optimise::optimise_translation;
use crate::plan::Setting;

const ITERATIONS_PER_ALARM_TEST: i64 = 1 << 12;

/// The table behind [`Location`]: each copy of an instruction, with the inlined call that led to
/// it.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Locations(Vec<(Site, Option<Location>)>);

impl Locations {
    /// Returns the instruction, and then each inlined call around it.
    pub fn chain(&self, location: Location) -> impl Iterator<Item = Site> + '_ {
        let entry = |location: Location| self.0[location.0 as usize];
        std::iter::successors(Some(entry(location)), move |&(_, call)| call.map(entry))
            .map(|(site, _)| site)
    }
}

pub struct Translation {
    pub function: Function,
    pub locations: Locations,
    /// The local memory of the function and all that it inlines.
    pub frame_bytes: u32,
}

pub fn translate(setting: Setting, function: FunctionId) -> Translation {
    let mut b = Builder::new();
    let mut translator = Translator {
        setting,
        pass: setting.hooks.start("translate", setting.name(function)),
        iterations: setting.has_alarm.then(|| b.variable(Ty::I32, false)),
        b,
        locations: Locations::default(),
        inlined: Vec::new(),
        instructions: 0,
        frame_bytes: 0,
    };
    translator.outermost(function);
    let Translator { b, pass, locations, frame_bytes, .. } = translator;
    pass.end(&b.function);
    Translation {
        function: optimise_translation(b, setting.pass_log(function, &locations)),
        locations,
        frame_bytes,
    }
}

struct Translator<'a> {
    setting: Setting<'a>,
    pass: PassRun<'a>,
    b: Builder,
    /// Counts a thread's backward branches, so that it tests the alarm only now and then.
    iterations: Option<Variable>,
    locations: Locations,
    /// The functions that are being translated, outermost first.
    inlined: Vec<FunctionId>,
    instructions: usize,
    frame_bytes: u32,
}

/// One inlined copy of a function.
struct Activation<'a> {
    function: &'a program::Function,
    registers: Vec<Variable>,
    /// The offset of its frame from that of the outermost function.
    frame_offset: u32,
    call: Option<Location>,
    /// The instruction that is being translated.
    site: Site,
    location: Location,
    /// The block that starts at each instruction which is a branch target.
    labels: Vec<Option<BlockId>>,
    after_return: BlockId,
}

impl<'a> Translator<'a> {
    /// Translates the body, and continues in the block to which it returns.
    fn body(&mut self, at: &mut Activation<'a>) {
        let body = &at.function.body;
        self.inlined.push(at.site.function);
        self.instructions += body.len();
        self.frame_bytes =
            self.frame_bytes.max(at.frame_offset.saturating_add(at.function.frame_bytes));
        for &target in
            body.iter().filter_map(|instruction| instruction.operation.jump_targets()).flatten()
        {
            at.labels[target as usize].get_or_insert_with(|| self.b.new_block());
        }
        let mut translated = 0;
        for (pc, instruction) in (0..).zip(body) {
            at.site.pc = pc;
            at.location = Location(self.locations.0.len() as u32);
            self.locations.0.push((at.site, at.call));
            self.b.origin = Some(at.location);
            if let Some(label) = at.labels[pc as usize] {
                self.b.enter(label);
            }
            if let Some(spin) = self.setting.program.polling().spin_at(at.site) {
                self.b.effect(Op::Thread(ThreadOp::Spin(spin)), &[]);
            }
            if instruction
                .operation
                .jump_targets()
                .unwrap_or_default()
                .iter()
                .any(|&target| target <= pc)
            {
                self.count_iteration(at);
            }
            if pc as usize >= translated {
                match self.sized_copy(at, &body[pc as usize..]) {
                    Some(steps) => translated = pc as usize + steps,
                    None => self.instruction(at, instruction),
                }
            }
            for register in (self.setting.probes && pc as usize >= translated)
                .then(|| instruction.writes())
                .into_iter()
                .flatten()
            {
                let value = self.read(at, register);
                self.probe(at, Probe::Write(register), value);
            }
        }
        self.inlined.pop();
        self.b.block = at.after_return;
    }

    fn count_iteration(&mut self, at: &Activation) {
        let Some(variable) = self.iterations else { return };
        let earlier = self.b.get(variable);
        let iterations = self.b.add(earlier, 1);
        self.b.set(variable, iterations);
        let rest = self.b.and(iterations, ITERATIONS_PER_ALARM_TEST - 1);
        let after = self.b.new_block();
        let is_due = self.b.equal(rest, 0);
        self.b.require(is_due, after);
        self.call_host(at, HostCall::Alarm, &[]);
        self.b.enter(after);
    }

    fn instruction(
        &mut self,
        at: &Activation<'a>,
        Instruction { guard, operation, .. }: &Instruction,
    ) {
        let Some(guard) = guard else { return self.operation(at, operation) };
        let condition = self.passes(at, *guard);
        if let Operation::Compute { op, result, operands } = operation {
            let new = self.compute(at, *op, *result, operands);
            let old = self.read(at, *result);
            let value = self.b.select(condition, new, old);
            return self.write(at, *result, value);
        }
        if operation.jump_targets().is_some() {
            self.probe(at, Probe::Branch, condition);
        }
        let after = self.b.new_block();
        if let Operation::Branch { target } = *operation {
            self.b.terminate(Terminator::Branch(condition, [at.label(target), after]));
            self.b.block = after;
        } else {
            self.b.require(condition, after);
            self.operation(at, operation);
            self.b.enter(after);
        }
    }

    fn passes(&mut self, at: &Activation, guard: Guard) -> Value {
        let predicate = self.read(at, guard.predicate);
        self.b.xor(predicate, i64::from(guard.negated))
    }

    fn operation(&mut self, at: &Activation<'a>, operation: &Operation) {
        match *operation {
            Operation::Compute { op, result, ref operands } => {
                let value = self.compute(at, op, result, operands);
                self.write(at, result, value);
            }
            Operation::Special { register, result } => {
                let value = self.special(at, register);
                self.write(at, result, value);
            }
            Operation::FrameAddress { offset, result } => {
                let base = self.frame_base();
                let address = self.b.add(base, i64::from(at.frame_offset) + i64::from(offset));
                self.write(at, result, address);
            }
            Operation::Load { access, ref results } => self.load(at, access, results),
            Operation::Store { access, ref values } => self.store(at, access, values),
            Operation::Atomic { op, access, result, operands } => {
                self.atomic(at, op, access, result, operands)
            }
            Operation::Fence { scope, .. } => {
                let beyond_block = scope > Scope::Block;
                self.b.effect(Op::Thread(ThreadOp::Fence { beyond_block }), &[])
            }
            Operation::Barrier { op, id, threads, vote, result, .. } => {
                self.barrier(at, op, id, threads, vote, result)
            }
            Operation::Collective { op, members, operands, result, flag, .. } => {
                let (value, holds) = self.collective(at, op, members, operands);
                result.into_iter().for_each(|result| self.write(at, result, value));
                flag.into_iter().for_each(|flag| self.write(at, flag, holds));
            }
            Operation::ActiveMask { result } => {
                let mask = self.b.node(Op::Thread(ThreadOp::ActiveMask), Ty::I32, false, &[]);
                self.write(at, result, mask);
            }
            Operation::Branch { target } => self.leave(Terminator::Jump(at.label(target))),
            Operation::BranchTable { index, ref targets } => self.branch_table(at, index, targets),
            Operation::Call { ref callee, ref arguments, ref results } => {
                self.call(at, callee, arguments, results)
            }
            Operation::Service { service, ref arguments, ref results, .. } => {
                let arguments: Args =
                    arguments.iter().map(|&argument| self.whole(at, argument)).collect();
                let value = self.call_host(at, HostCall::Service(service), &arguments);
                self.write_results(at, results, value, Ty::I64);
            }
            Operation::Matrix { op, ref operands, ref results } => {
                self.matrix(at, op, operands, results)
            }
            Operation::Sleep | Operation::Mark(_) => {}
            Operation::Return => self.leave(Terminator::Jump(at.after_return)),
            Operation::Exit => self.leave(Terminator::Exit),
            Operation::Trap => self.fail(at, HostCall::Trap, &[]),
        }
    }

    /// Emits a `Compute` node. It is expanded only once the function is in SSA form, where its
    /// constant operands show.
    fn compute(
        &mut self,
        at: &Activation,
        op: Compute,
        result: Register,
        operands: &[Operand],
    ) -> Value {
        let widths = op.operand_widths();
        let args: Args = operands
            .iter()
            .zip(widths)
            .map(|(&operand, width)| self.operand(at, operand, width))
            .collect();
        match op {
            Compute::Move(_) => args[0],
            _ => self.b.node(
                Op::Thread(ThreadOp::Compute(op)),
                ty_of(at.width(result)),
                false,
                &args,
            ),
        }
    }

    /// Translates `brx.idx` to a binary search, so that lanes diverge and reconverge as at any
    /// other branch.
    fn branch_table(&mut self, at: &Activation, index: Operand, targets: &[u32]) {
        let index = self.operand(at, index, Width::B32);
        self.probe(at, Probe::Branch, index);
        let mut ranges = vec![(self.b.block, 0..targets.len() + 1)];
        while let Some((block, range)) = ranges.pop() {
            self.b.block = block;
            match (range.len(), targets.get(range.start)) {
                (1, Some(&target)) => self.leave(Terminator::Jump(at.label(target))),
                (1, None) => self.fail(at, HostCall::BadBranchIndex, &[index]),
                _ => {
                    let middle = range.start.midpoint(range.end);
                    let in_first = self.b.below(index, middle as i64);
                    let halves = [(); 2].map(|()| self.b.new_block());
                    self.b.terminate(Terminator::Branch(in_first, halves));
                    ranges
                        .extend([(halves[0], range.start..middle), (halves[1], middle..range.end)]);
                }
            }
        }
    }

    /// Ends the block, and continues in one that nothing reaches.
    fn leave(&mut self, terminator: Terminator) {
        self.b.terminate(terminator);
        self.b.block = self.b.new_block();
    }

    fn call_host(&mut self, at: &Activation, call: HostCall, args: &[Value]) -> Value {
        let location = at.location;
        self.b.node(Op::Thread(ThreadOp::Host(call, location)), Ty::I64, false, args)
    }

    fn write_results(&mut self, at: &Activation, registers: &[Register], source: Value, ty: Ty) {
        for (index, &register) in (0..).zip(registers) {
            let value = self.b.node(Op::Thread(ThreadOp::Result(index)), ty, false, &[source]);
            self.write(at, register, value);
        }
    }

    fn fail(&mut self, at: &Activation, call: HostCall, args: &[Value]) {
        self.call_host(at, call, args);
        self.leave(Terminator::Exit);
    }

    fn probe(&mut self, at: &Activation, probe: Probe, value: Value) {
        if self.setting.probes {
            self.b.effect(Op::Thread(ThreadOp::Probe(probe, at.location)), &[value]);
        }
    }

    fn read(&mut self, at: &Activation, register: Register) -> Value {
        self.b.get(at.registers[register.0 as usize])
    }

    /// Fits the value to the register's size, as an unsigned number.
    fn write(&mut self, at: &Activation, register: Register, value: Value) {
        let value = match (self.b[value].ty, ty_of(at.width(register))) {
            (Ty::I32 | Ty::I64, Ty::Bool) => self.b.non_zero(value),
            (_, ty) => self.b.resize(value, ty, false),
        };
        self.b.set(at.registers[register.0 as usize], value);
    }

    /// Reads a register of any size, or an immediate, as a value that holds `width` bits.
    fn operand(&mut self, at: &Activation, operand: Operand, width: Width) -> Value {
        match operand {
            Operand::Register(register) => {
                let value = self.read(at, register);
                self.b.resize(value, ty_of(width), false)
            }
            Operand::Immediate(bits) => match self.setting.variables.split(bits) {
                Some((index, distance)) => {
                    let base = self.b.variable_base(index);
                    // The mask changes nothing, but shows the alignment to the analyses.
                    let base = self.b.and(base, -(Variables::ALIGNMENT as i64));
                    let address = self.b.add(base, distance as i64);
                    self.b.resize(address, ty_of(width), false)
                }
                None => self.b.bits(ty_of(width), bits),
            },
        }
    }

    fn whole(&mut self, at: &Activation, operand: Operand) -> Value {
        self.operand(at, operand, Width::B64)
    }
}

impl Activation<'_> {
    fn width(&self, register: Register) -> Width {
        self.function.registers[register.0 as usize]
    }

    fn label(&self, target: u32) -> BlockId {
        self.labels[target as usize].expect("every branch target has a block")
    }
}
