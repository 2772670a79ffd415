use ptxrun_emulator::{Block, Kernel, MemoryAccess, Observer, Step, Stop, Unobserved};
use ptxrun_machine::fault::Fault;
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{BarrierOp, Collective, FunctionId, Operation, Site};

use crate::Bench;

#[derive(Default)]
struct Log(Vec<String>);

impl Observer for Log {
    fn block_started(&mut self, block: Dim3) {
        self.0.push(format!("start {block}"));
    }

    fn memory_access(&mut self, step: &Step, access: &MemoryAccess) {
        let (space, address) = access.target(step.executing.trailing_zeros() as usize);
        self.0.push(format!("{:?} {} {space:?} {address}", access.kind, access.bytes));
    }

    fn diverged(&mut self, step: &Step, _: Option<u32>) {
        self.0.push(format!("diverge {:04b}", step.executing));
    }

    fn reconverged(&mut self, _: usize, lanes: u32, _: Site) {
        self.0.push(format!("join {lanes:04b}"));
    }

    fn barrier(&mut self, _: &Step, lanes: u32, _: BarrierOp, id: u32, _: Option<u32>) {
        self.0.push(format!("barrier {id} {lanes:04b}"));
    }

    fn collective(&mut self, _: &Step, op: Collective, _: &[u32; 32]) {
        self.0.push(format!("{op:?}"));
    }

    fn released(&mut self, _: usize, lanes: u32, _: Site) {
        self.0.push(format!("release {lanes:04b}"));
    }

    fn call(&mut self, _: &Step, lanes: u32, _: FunctionId) {
        self.0.push(format!("call {lanes:04b}"));
    }

    fn returned(&mut self, _: &Step) {
        self.0.push("return".into());
    }

    fn fault(&mut self, fault: &Fault) {
        self.0.push(fault.kind.to_string());
    }
}

#[test]
fn an_observer_hears_of_each_event_in_order() {
    let body = "setp.eq.u32 %p0, %t, 1; @%p0 bra rest;
        cvta.shared.u64 %d0, tile; st.v2.u32 [%d0 + 8], {%t, %t}; call nothing;
        rest: bar.sync 2; bar.warp.sync 15; trap;";
    let bench = Bench::with_functions(4, ".func nothing() { ret; }", body);
    let mut log = Log::default();
    assert!(Block::new(&bench.kernel, &bench.launch).run(&mut log).is_err());
    let expected = "start (0,0,0), Load 8 Param 0, diverge 0010, Store 8 Shared 8, call 1101, return, join 1111, \
        barrier 2 1111, release 1111, Sync, release 1111, trap";
    assert_eq!(log.0.join(", "), expected);
}

/// Lets one instruction run.
struct SingleStep(bool);

impl Observer for SingleStep {
    fn should_pause(&mut self, _: &Step) -> bool {
        std::mem::replace(&mut self.0, true)
    }
}

#[test]
fn a_copy_of_a_paused_block_finishes_like_the_original() {
    let body = "mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 4, %r1; and.b32 %r0, %t, 3; mov.u32 %r3, 1;
        again: mul.lo.u32 %r3, %r3, 3; sub.s32 %r0, %r0, 1; setp.ge.s32 %p0, %r0, 0; @%p0 bra again;
        st.shared.u32 [%r2], %r3; bar.sync 0;
        mad.lo.s32 %r2, %t, -4, %r1; ld.shared.u32 %r4, [%r2 + 156]; st.u32 [%own], %r4;";
    let bench = Bench::new(40, body);
    let mut block = Block::new(&bench.kernel, &bench.launch);
    let mut copies = Vec::new();
    while block.run(&mut SingleStep(false)).unwrap() == Stop::Paused {
        copies.push(block.clone());
    }
    assert!(copies.len() > 50);
    // The last thread has still to store in all but the last copy.
    for mut copy in copies.into_iter().rev().skip(1) {
        bench.launch.memory.fill(bench.buffer, &[0], 160).unwrap();
        assert_eq!(copy.run(&mut Unobserved).unwrap(), Stop::Finished);
        assert_eq!(bench.words()[36..40], [81, 27, 9, 3]);
    }
}

struct Breakpoint;

impl Observer for Breakpoint {
    fn should_pause(&mut self, step: &Step) -> bool {
        matches!(step.instruction.operation, Operation::Exit)
    }
}

#[test]
fn an_inspectable_kernel_keeps_dead_registers_and_counts_time_in_instructions() {
    let bench = Bench::new(32, "mov.u64 %d0, %clock64; add.u32 %r0, %t, 7; add.u32 %r1, %t, 9;");
    let kernel = Kernel::inspectable(bench.program.clone(), bench.launch.block).unwrap();
    let mut block = Block::new(&kernel, &bench.launch);
    assert_eq!(block.run(&mut Breakpoint).unwrap(), Stop::Paused);
    let pc = block.stack(5)[0].pc as usize;
    let result = |back: usize| bench.program.functions[0].body[pc - back].writes()[0];
    // The clock counts the four instructions of the preamble, and the one that reads it.
    assert_eq!([3, 2, 1].map(|back| block.register(5, 0, result(back))), [5, 12, 14].map(Some));
}
