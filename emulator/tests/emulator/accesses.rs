//! Loads and stores of every size and pattern, against a model of bytes.

use fastrand::Rng;
use ptxrun_machine::fault::FaultKind;

use crate::Bench;

/// Where the buffer holds each lane's offset, the data, and each lane's 32 bytes of results.
const OFFSETS: usize = 0;
const DATA: usize = 1024;
const RESULTS: usize = 4096;
const DATA_BYTES: usize = 1024;

/// Copies the data between the buffer and the area at the generic address `%d0`, in every thread.
fn copy(source: &str, target: &str, label: &str) -> String {
    format!(
        "mov.u64 %d1, 0;
        {label}: add.u64 %d2, {source}, %d1; ld.volatile.u32 %r0, [%d2]; add.u64 %d2, {target}, %d1; st.volatile.u32 [%d2], %r0;
        add.u64 %d1, %d1, 4; setp.lt.u64 %p1, %d1, {DATA_BYTES}; @%p1 bra {label};"
    )
}

/// Sets `%d0` to the area's generic address, and returns the access's space and base register too.
fn area(kind: usize) -> (&'static str, &'static str, &'static str) {
    match kind {
        0 => ("mov.u64 %d0, %d8; add.u64 %d3, %d8, %d3;", ".global", "%d3"),
        1 => ("mov.u64 %d0, %d8; add.u64 %d3, %d8, %d3;", "", "%d3"),
        2 => (
            "cvta.shared.u64 %d0, tile; mov.u32 %r2, tile; add.u32 %r1, %r1, %r2;",
            ".shared",
            "%r1",
        ),
        3 => ("cvta.shared.u64 %d0, tile; add.u64 %d3, %d0, %d3;", "", "%d3"),
        4 => (
            "cvta.local.u64 %d0, stack; mov.u64 %d2, stack; add.u64 %d3, %d2, %d3;",
            ".local",
            "%d3",
        ),
        _ => ("cvta.local.u64 %d0, stack; add.u64 %d3, %d0, %d3;", "", "%d3"),
    }
}

#[test]
fn every_form_of_access_moves_the_right_bytes() {
    let mut rng = Rng::with_seed(6);
    for _ in 0..1500 {
        let bytes = 1usize << rng.u32(..4);
        let count = 1usize << rng.u32(..3);
        let kind = rng.usize(..6);
        let count = count.min(16 / bytes);
        let signed = rng.bool();
        let stores = rng.bool();
        let size = bytes * count;
        let register_bytes = bytes.max(2 << rng.u32(..3));
        let lanes = [u32::MAX, u32::MAX, rng.u32(..), u32::MAX << rng.u32(..32)][rng.usize(..4)];
        let first = rng.usize(..16);
        let pattern = rng.u32(..4);
        let offsets: [usize; 32] = std::array::from_fn(|lane| match pattern {
            0 => (first + lane) * size,
            1 => first * size,
            2 => (first + lane % 16) * size,
            _ => rng.usize(..DATA_BYTES / size) * size,
        });

        let class = ["%h", "%r", "%d"][register_bytes.ilog2() as usize - 1];
        let registers: Vec<_> = (4..4 + count).map(|index| format!("{class}{index}")).collect();
        let each = |text: &dyn Fn(usize, &str) -> String| -> String {
            registers
                .iter()
                .enumerate()
                .map(|(index, name)| text(RESULTS + 8 * index, name))
                .collect()
        };
        let bits = 8 * register_bytes;
        let fill = each(&|at, name| format!("ld.volatile.b{bits} {name}, [%own + {at}];"));
        let save = each(&|at, name| format!("st.volatile.b{bits} [%own + {at}], {name};"));
        let (setup, space, base) = area(kind);
        let vector = if count > 1 { format!(".v{count}") } else { String::new() };
        let form = format!("{space}{vector}.{}{}", if signed { 's' } else { 'u' }, 8 * bytes);
        let list =
            if count > 1 { format!("{{{}}}", registers.join(",")) } else { registers.concat() };
        let access = if stores {
            format!("st{form} [{base}], {list}")
        } else {
            format!("ld{form} {list}, [{base}]")
        };
        // The copy back leaves the highest lane's view of the area.
        let body = format!(
            ".local .align 16 .b8 stack[{DATA_BYTES}];
            ld.u32 %r1, [%own]; cvt.u64.u32 %d3, %r1; add.u64 %d8, %buffer, {DATA}; {setup}
            mad.wide.u32 %own, %t, 32, %buffer; {} {fill}
            mov.u32 %r0, %lanemask_eq; and.b32 %r0, %r0, {lanes}; setp.ne.u32 %p0, %r0, 0;
            @%p0 {access}; {save} {}",
            copy("%d8", "%d0", "inward"),
            copy("%d0", "%d8", "outward"),
        );

        let mut model: Vec<u8> = (0..RESULTS + 1024).map(|_| rng.u8(..)).collect();
        model[OFFSETS..][..128]
            .copy_from_slice(bytemuck::cast_slice(&offsets.map(|offset| offset as u32)));
        let bench = Bench::new(32, &body);
        bench.launch.memory.write(bench.buffer, &model).unwrap();
        for lane in
            ptxrun_machine::lanes_of(lanes).filter(|&lane| !stores || kind < 4 || lane == 31)
        {
            for index in 0..count {
                let cell = DATA + offsets[lane] + index * bytes;
                let register = RESULTS + 32 * lane + 8 * index;
                if stores {
                    model.copy_within(register..register + bytes, cell);
                } else {
                    let extension =
                        if signed && model[cell + bytes - 1] >= 0x80 { 0xff } else { 0 };
                    model[register..][..register_bytes].fill(extension);
                    model.copy_within(cell..cell + bytes, register);
                }
            }
        }
        let words = bench.run().unwrap();
        assert!(
            bytemuck::cast_slice::<_, u8>(&words).starts_with(&model),
            "{access} in {lanes:#x} at {offsets:?}"
        );
    }
}

#[test]
fn the_first_lane_beyond_an_edge_faults() {
    let shared =
        "mov.u32 %r1, tile; mad.lo.s32 %r1, %t, STEP, %r1; ld.shared.u32 %r0, [%r1 + START];";
    let global = "mad.wide.s32 %d1, %t, STEP, %buffer; st.global.u32 [%d1 + START], %t;";
    for (access, end) in [(shared, 2048), (global, 4 * crate::BUFFER_WORDS as i32)] {
        for (start, step, thread, misaligned) in [
            (end - 52, 4, 13, false),
            (end - 100, 12, 9, false),
            (40, -4, 11, false),
            (end, 0, 0, false),
            (0, 6, 1, true),
        ] {
            let body =
                access.replace("STEP", &step.to_string()).replace("START", &start.to_string());
            let fault = Bench::new(32, &body).run().unwrap_err();
            assert_eq!(
                (fault.thread.x, matches!(fault.kind, FaultKind::MisalignedAddress(_))),
                (thread, misaligned)
            );
        }
    }
}
