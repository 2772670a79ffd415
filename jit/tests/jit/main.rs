//! What the compiler decides. The end-to-end tests check what its code computes.

mod exchange;
mod layers;
mod specialise;

use std::sync::{Arc, Mutex};

use ptxrun_analysis::hooks::{Event, EventKind, Hooks};
use ptxrun_machine::decode::{self, Addresses};
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{Program, Site};
use ptxrun_machine::space::FUNCTION_WINDOW;

use ptxrun_jit::{
    Backend, Choices, Kept, Kernel, PASSES, Pattern, Policy, Report, Source, Support, report,
};

const BLOCK: Dim3 = Dim3::new(256, 1, 1);

/// On one line, so that the lines of a body count from 1.
const PROLOGUE: &str = ".version 8.0 .target sm_80 .address_size 64 .entry k(.param .u64 p, .param .u32 n) { \
    .shared .align 4 .b8 tile[1024]; .reg .pred %p; .reg .b32 %t, %n, %i, %s, %x, %y; .reg .b64 %a, %b; \
    mov.u32 %t, %tid.x; ld.param.u32 %n, [n]; ld.param.u64 %a, [p];";

struct Text {
    text: String,
    module: ptx_parser::Module,
    program: Arc<Program>,
}

impl Text {
    fn new(body: &str) -> Arc<Self> {
        let text = format!("{PROLOGUE} {}\n}}", body.trim());
        let module = ptx_parser::parse(&text).unwrap();
        let addresses = Addresses { variables: Vec::new(), function_base: FUNCTION_WINDOW };
        let program =
            decode::program(&module, module.kernel("k").unwrap(), &addresses).unwrap().into();
        Arc::new(Self { text, module, program })
    }

    fn report(&self) -> Report {
        report(&self.program, BLOCK, Backend::Cranelift, self)
    }

    /// Compiles the first segment, verifying the code after each pass.
    fn remarks(self: &Arc<Self>) -> Vec<String> {
        self.remarks_until(|_| ())
    }

    fn remarks_until(self: &Arc<Self>, go_on: impl FnOnce(&Kernel)) -> Vec<String> {
        let remarks = Arc::new(Mutex::new(Vec::new()));
        let mut hooks = Hooks::default();
        let heard = remarks.clone();
        hooks.register(Arc::new(move |event: &Event| match &event.kind {
            EventKind::Remark { action, line, text, .. } => {
                heard.lock().unwrap().push(format!("{}: {action} {text}", line.unwrap_or(0)))
            }
            EventKind::Ended(code) => {
                assert_eq!((code.verify(), PASSES.contains(&event.pass)), (Ok(()), true))
            }
            _ => {}
        }));
        go_on(&self.kernel(hooks));
        remarks.lock().unwrap().clone()
    }

    fn kernel(self: &Arc<Self>, hooks: Hooks) -> Kernel {
        let choices = Choices {
            backend: Backend::Cranelift,
            policy: Policy::Always,
            has_alarm: false,
            width: 0,
        };
        let support = Support { listeners: Some((hooks, self.clone())), ..Support::default() };
        let kernel = Kernel::new(self.program.clone(), BLOCK, choices, support);
        kernel.compile(&specialise::launch(0));
        kernel
    }
}

impl Source for Text {
    fn line(&self, site: Site) -> u32 {
        let start = decode::locate(&self.module, &self.program, site).span.range().start;
        self.text[..start].matches('\n').count() as u32 + 1
    }

    fn result_name(&self, site: Site) -> Option<String> {
        let instruction =
            &self.text[decode::locate(&self.module, &self.program, site).span.range()];
        Some(instruction[instruction.find('%')?..instruction.find(',')?].into())
    }
}

#[track_caller]
fn check_remark(body: &str, expected: &str) {
    let remarks = Text::new(body).remarks();
    assert!(remarks.iter().any(|remark| remark == expected), "{remarks:#?}");
}

const ACCESSES: &str = "
    ld.global.u32 %x, [%a];
    add.s32 %i, %t, %n; mul.wide.s32 %b, %i, 4; add.s64 %b, %a, %b; ld.global.u32 %x, [%b];
    mul.wide.s32 %b, %i, 12; add.s64 %b, %a, %b; st.global.u32 [%b], %x;
    mul.lo.s32 %i, %t, %n; mul.wide.s32 %b, %i, 4; add.s64 %b, %a, %b; ld.global.u32 %y, [%b];
    mul.wide.u32 %b, %y, 4; add.s64 %b, %a, %b; st.global.u32 [%b], %y;";

#[test]
fn accesses_are_classed_through_extended_indices() {
    let patterns: Vec<_> =
        Text::new(ACCESSES).report().accesses[2..].iter().map(|it| it.pattern).collect();
    use Pattern::*;
    assert_eq!(patterns, [Uniform, Contiguous, Strided(12), Scattered, Scattered]);
    check_remark(ACCESSES, "4: lowered gather, because the stride depends on %n");
    check_remark(ACCESSES, "5: lowered scatter, because %y is not affine in the thread index");
}

#[test]
fn a_branch_on_the_warp_number_is_uniform() {
    let text = Text::new(
        "setp.gt.u32 %p, %t, 63; @%p ret;
         setp.lt.u32 %p, %n, 5; @%p ret;
         setp.lt.u32 %p, %t, 40; @%p ret;
         st.global.u32 [%a], %t;",
    );
    let name = |cause: &Vec<Site>| text.result_name(cause[0]).unwrap();
    let branches: Vec<_> = text
        .report()
        .branches
        .iter()
        .map(|it| (it.divergent, it.cause.as_ref().map(name)))
        .collect();
    assert_eq!(branches, [(false, None), (false, None), (true, Some("%t".into()))]);
}

const REDUCTION: &str = "
    mov.u32 %i, tile; mad.lo.u32 %i, %t, 4, %i; ld.shared.u32 %y, [%i]; mov.u32 %s, %n;
    top: bar.sync 0;
    shr.u32 %s, %s, 1; setp.ge.u32 %p, %t, %s; @%p bra next;
    st.shared.u32 [%i], %y;
    next: bra top;";

#[test]
fn values_across_a_barrier_are_shared_recomputed_or_private() {
    let text = Text::new(REDUCTION);
    let name = |value: &Option<Vec<Site>>| text.result_name(value.as_ref().unwrap()[0]).unwrap();
    let mut kept: Vec<_> =
        text.report().crossings.iter().map(|it| (name(&it.value), it.kept)).collect();
    kept.sort_by_key(|(name, _)| name.clone());
    let expected = [
        ("%i", Kept::Recomputed),
        ("%s", Kept::Shared),
        ("%t", Kept::Recomputed),
        ("%y", Kept::Private),
    ];
    assert_eq!(kept, expected.map(|(name, kept)| (name.to_string(), kept)));
}

#[test]
fn a_guard_becomes_a_bound_of_the_thread_loop() {
    let expected = "\
for (t = 0; t < 256 && t < (%s >> 1); t += 16) {
    if (t < (%s >> 1)) {  // ends the thread loop early
        store shared, contiguous;  // line 4
    }
    wait at line 2;
}
";
    assert_eq!(Text::new(REDUCTION).report().phases[1].text, expected);
}

#[test]
fn the_general_tier_gives_its_reason() {
    let declined =
        |line: u32, reason: &str| format!("{line}: declined the fast tier, because {reason}");
    check_remark(
        "top: ld.volatile.global.u32 %x, [%a];\n setp.eq.u32 %p, %x, 0; @%p bra top;",
        &declined(1, "a loop may wait for another thread"),
    );
    check_remark(
        "setp.lt.u32 %p, %t, 7;\n @%p barrier.sync 0;\n barrier.sync 0;",
        &declined(2, "threads may reach a barrier apart"),
    );
}

#[test]
fn early_exits_and_whole_warp_collectives_stay_in_the_fast_tier() {
    let text = Text::new(
        "setp.ge.u32 %p, %t, %n; @%p ret; bar.sync 0;
         setp.ge.u32 %p, %t, 32; @%p bra done; shfl.sync.bfly.b32 %x, %t, 1, 31, -1;
         done: bar.sync 0; st.global.u32 [%a], %x;",
    );
    assert!(!text.report().general_tier);
}

#[test]
fn only_a_large_kernel_is_cut_at_joins() {
    let is_cut = |steps: u32| {
        let step = |it| {
            format!(
                "ld.volatile.global.u32 %x, [%a+{}]; setp.lt.u32 %p, %t, %x; @%p bra L{it};
                 shfl.sync.bfly.b32 %y, %y, 1, 31, %x; L{it}: st.global.u32 [%a], %y;",
                4 * it
            )
        };
        let remarks = Text::new(&(0..steps).map(step).collect::<String>()).remarks();
        remarks
            .iter()
            .any(|it| it == "0: declined to go on past a join, because the code is too large")
    };
    assert_eq!([30, 1000].map(is_cut), [false, true]);
}
