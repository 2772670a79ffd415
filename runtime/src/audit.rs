//! The `audit` engine: the emulator, with an observer that checks a run against what the JIT's
//! analyses claim about it.
//!
//! The claims are those of `ptxrun analyze`: that a register is uniform or affine among the running
//! lanes of a warp, that a branch is uniform, and that an access is uniform, contiguous or strided.

use std::collections::HashMap;
use std::sync::Arc;

use ptxrun_analysis::uniformity::Shape;
use ptxrun_emulator::{Block, MemoryAccess, Observer, Step, Stop};
use ptxrun_jit::{Backend, Pattern, Report, Source};
use ptxrun_machine::engine::{BlockRunner, Position, Progress, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::SharedMemory;
use ptxrun_machine::program::{FunctionId, Operand, Program, Register, Site};
use ptxrun_machine::rendezvous::Rendezvous;
use ptxrun_machine::{WARP_SIZE, lanes_of};

/// A kernel for the emulator, with the JIT's claims about it.
pub(crate) struct Audited {
    pub emulated: ptxrun_emulator::Kernel,
    program: Arc<Program>,
    source: Arc<dyn Source>,
    /// The claims about each instruction. A key is the instruction, and then the inlined calls
    /// around it, innermost first.
    claims: HashMap<Vec<Site>, Claims>,
    /// The length of the longest key of `claims`.
    longest_chain: usize,
    vector_lanes: usize,
}

/// What the JIT claims about one instruction.
#[derive(Default)]
struct Claims {
    values: Vec<(Register, Shape)>,
    is_uniform_branch: bool,
    pattern: Option<Pattern>,
}

impl Audited {
    pub fn new(
        program: Arc<Program>,
        block: Dim3,
        backend: Backend,
        source: Arc<dyn Source>,
    ) -> Result<Self, RunError> {
        let report = ptxrun_jit::report(&program, block, backend, &*source);
        Self::of_report(program, block, source, report)
    }

    fn of_report(
        program: Arc<Program>,
        block: Dim3,
        source: Arc<dyn Source>,
        report: Report,
    ) -> Result<Self, RunError> {
        let mut claims: HashMap<_, Claims> = HashMap::new();
        for value in report.values {
            claims.entry(value.at).or_default().values.push((value.register, value.shape));
        }
        for branch in report.branches {
            claims.entry(branch.at).or_default().is_uniform_branch = !branch.divergent;
        }
        for access in report.accesses {
            claims.entry(access.at).or_default().pattern = Some(access.pattern);
        }
        let emulated = ptxrun_emulator::Kernel::inspectable(Arc::clone(&program), block)?;
        let longest_chain = claims.keys().map(Vec::len).max().unwrap_or(0);
        Ok(Self {
            emulated,
            program,
            source,
            claims,
            longest_chain,
            vector_lanes: report.compared_lanes as usize,
        })
    }

    pub fn runner<'a>(&'a self, launch: &'a Launch) -> Box<dyn BlockRunner + 'a> {
        let warps =
            vec![Warp::default(); launch.block.volume().div_ceil(WARP_SIZE as u64) as usize];
        let auditor =
            Auditor { kernel: self, warps, chain: Vec::new(), current: None, violation: None };
        Box::new(Runner { block: Block::new(&self.emulated, launch), auditor })
    }
}

struct Runner<'a> {
    block: Block<'a>,
    auditor: Auditor<'a>,
}

impl BlockRunner for Runner<'_> {
    fn start(&mut self, block: Dim3) {
        self.auditor.warps.fill(Warp::default());
        self.block.start(block);
    }

    fn resume(&mut self) -> Result<Progress, RunError> {
        let stop = self.block.run(&mut self.auditor);
        match self.auditor.violation.take() {
            Some(violation) => Err(RunError::Internal(violation)),
            None => {
                Ok(if stop? == Stop::Finished { Progress::Finished } else { Progress::Yielded })
            }
        }
    }

    fn positions(&self) -> Vec<Position> {
        self.block.positions()
    }

    fn shared(&mut self) -> &mut SharedMemory {
        self.block.shared()
    }

    fn rendezvous(&mut self) -> Option<&mut Rendezvous> {
        self.block.rendezvous()
    }
}

#[derive(Clone, Default)]
struct Warp<'a> {
    /// Each lane's calls, outermost first.
    calls: [Vec<Site>; WARP_SIZE],
    /// The results that are yet to be checked.
    unread: Vec<Write<'a>>,
}

/// A result that is yet to be checked. An observer hears of an instruction before it runs, so the
/// result is read when its lanes reach their next instruction in the same call.
#[derive(Clone)]
struct Write<'a> {
    site: Site,
    depth: usize,
    lanes: u32,
    values: &'a [(Register, Shape)],
}

struct Auditor<'a> {
    kernel: &'a Audited,
    warps: Vec<Warp<'a>>,
    chain: Vec<Site>,
    /// The claims about the instruction that is running.
    current: Option<&'a Claims>,
    violation: Option<String>,
}

impl Auditor<'_> {
    fn contradict(&mut self, site: Site, claim: &str, evidence: &str) {
        let line = self.kernel.source.line(site);
        self.violation
            .get_or_insert(format!("audit: at line {line} the JIT takes {claim}, but {evidence}"));
    }

    fn check_value(
        &mut self,
        step: &Step,
        site: Site,
        lanes: u32,
        (register, shape): (Register, Shape),
    ) {
        let Shape::Affine { stride, alignment } = shape else { return };
        let width =
            self.kernel.program.functions[site.function.0 as usize].registers[register.0 as usize];
        let value = |lane| step.value(Operand::Register(register), lane);
        let first = common_start(lanes, stride, width.mask(), value);
        if first.is_none_or(|first| first.trailing_zeros() < alignment) {
            let name = self.kernel.source.result_name(site).unwrap_or("a result".into());
            let claim = format!("{name} to have stride {stride} from a multiple of 2^{alignment}");
            self.contradict(site, &claim, &evidence(step, lanes, value));
        }
    }
}

/// Returns the value that lane 0 would hold under this stride, if all these lanes agree on it.
fn common_start(lanes: u32, stride: i64, mask: u64, value: impl Fn(usize) -> u64) -> Option<u64> {
    let mut starts = lanes_of(lanes)
        .map(|lane| value(lane).wrapping_sub((stride as u64).wrapping_mul(lane as u64)) & mask);
    let first = starts.next().unwrap_or(0);
    starts.all(|start| start == first).then_some(first)
}

fn evidence(step: &Step, lanes: u32, value: impl Fn(usize) -> u64) -> String {
    let values: Vec<_> = lanes_of(lanes).map(|lane| format!("{:#x}", value(lane))).collect();
    format!("lanes {lanes:#010x} of warp {} have {}", step.warp, values.join(" "))
}

impl Observer for Auditor<'_> {
    fn should_pause(&mut self, _: &Step) -> bool {
        self.violation.is_some()
    }

    fn instruction(&mut self, step: &Step) {
        let warp = &mut self.warps[step.warp];
        let calls = &warp.calls[step.active.trailing_zeros() as usize];
        let depth = calls.len();
        self.chain.clear();
        self.chain
            .extend([step.site].iter().chain(calls.iter().rev()).take(self.kernel.longest_chain));

        let mut unread = std::mem::take(&mut warp.unread);
        for write in
            unread.iter_mut().filter(|write| write.depth == depth && write.lanes & step.active != 0)
        {
            write.values.iter().for_each(|&value| {
                self.check_value(step, write.site, write.lanes & step.active, value)
            });
            write.lanes &= !step.active;
        }
        unread.retain(|write| write.lanes != 0);

        // A shorter chain ends in a function that was not inlined.
        let claims = &self.kernel.claims;
        self.current =
            (1..=self.chain.len()).rev().find_map(|length| claims.get(&self.chain[..length]));
        if let Some(Claims { values, is_uniform_branch, .. }) = self.current {
            let write = Write { site: step.site, depth, lanes: step.executing, values };
            unread.extend(Some(write).filter(|_| !values.is_empty()));
            if *is_uniform_branch && ![0, step.active].contains(&step.executing) {
                let guards =
                    evidence(step, step.active, |lane| (step.executing >> lane & 1).into());
                self.contradict(step.site, "the branch to be uniform", &guards);
            }
        }
        self.warps[step.warp].unread = unread;
    }

    fn diverged(&mut self, step: &Step, _: Option<u32>) {
        if self.current.is_some_and(|claims| claims.is_uniform_branch) {
            self.contradict(
                step.site,
                "the branch to be uniform",
                &format!("warp {} parts there", step.warp),
            );
        }
    }

    fn memory_access(&mut self, step: &Step, access: &MemoryAccess) {
        let stride = match self.current.and_then(|claims| claims.pattern) {
            Some(Pattern::Uniform) => 0,
            Some(Pattern::Contiguous) => access.bytes.into(),
            Some(Pattern::Strided(stride)) => stride,
            Some(Pattern::Scattered) | None => return,
        };
        let address = |lane: usize| access.target(lane).1;
        let width = self.kernel.vector_lanes;
        // A stride holds unless a 32-bit index wraps around, which the generated code tests for.
        let mask = if stride == 0 { u64::MAX } else { u32::MAX.into() };
        for first in (0..WARP_SIZE).step_by(width) {
            let lanes = step.executing & u32::MAX >> (WARP_SIZE - width) << first;
            if common_start(lanes, stride, mask, address).is_none() {
                self.contradict(
                    step.site,
                    &format!("the addresses to have stride {stride}"),
                    &evidence(step, lanes, address),
                );
            }
        }
    }

    fn call(&mut self, step: &Step, lanes: u32, _: FunctionId) {
        lanes_of(lanes).for_each(|lane| self.warps[step.warp].calls[lane].push(step.site));
    }

    fn returned(&mut self, step: &Step) {
        lanes_of(step.executing).for_each(|lane| _ = self.warps[step.warp].calls[lane].pop());
    }
}

#[cfg(test)]
mod tests {
    use ptxrun_machine::console::BufferedConsole;
    use ptxrun_machine::decode::{self, Addresses};
    use ptxrun_machine::memory::DeviceMemory;

    use super::*;

    const PTX: &str = ".version 8.0 .target sm_80 .address_size 64
        .entry k() { .reg .pred %p; .reg .u32 %t, %a; .shared .u32 words[128];
            mov.u32 %t, %tid.x; mov.u32 %a, words; mad.lo.u32 %a, %t, 8, %a;
            setp.lt.u32 %p, %t, 5; @%p bra END; st.shared.u32 [%a], %t;
            END: ret; }";

    struct Anonymous;

    impl Source for Anonymous {
        fn line(&self, _: Site) -> u32 {
            0
        }

        fn result_name(&self, _: Site) -> Option<String> {
            None
        }
    }

    /// Returns the error of a run whose report was changed in this way.
    fn complaint(falsify: impl Fn(&mut Report)) -> String {
        let module = ptx_parser::parse(PTX).unwrap();
        let program =
            decode::program(&module, module.kernel("k").unwrap(), &Addresses::default()).unwrap();
        let block = Dim3::new(64, 1, 1);
        let mut report = ptxrun_jit::report(&program, block, Backend::best(), &Anonymous);
        falsify(&mut report);
        let kernel =
            Audited::of_report(program.into(), block, Arc::new(Anonymous), report).unwrap();
        let memory = Arc::new(DeviceMemory::new().unwrap());
        let launch =
            Launch::new(Dim3::new(1, 1, 1), block, memory, Arc::new(BufferedConsole::default()));
        kernel.runner(&launch).resume().err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn each_false_claim_is_found() {
        assert_eq!(complaint(|_| ()), "");
        assert!(
            complaint(|report| report.values[0].shape = Shape::UNIFORM)
                .contains("have 0x0 0x1 0x2")
        );
        let misaligned = Shape::Affine { stride: 1, alignment: 6 };
        assert!(
            complaint(|report| report.values[0].shape = misaligned).contains("of warp 1 have 0x20")
        );
        assert!(
            complaint(|report| report.branches[0].divergent = false)
                .contains("branch to be uniform")
        );
        assert!(
            complaint(|report| report.accesses[0].pattern = Pattern::Contiguous)
                .contains("stride 4")
        );
    }
}
