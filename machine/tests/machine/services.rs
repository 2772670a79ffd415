use ptxrun_machine::console::Channel;
use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::BlockMemory;
use ptxrun_machine::program::{Service, Special};

use crate::small_launch;

enum Argument {
    Int(i32),
    Long(u64),
    Double(f64),
    Text(&'static str),
}
use Argument::*;

fn upload(launch: &Launch, bytes: &[u8]) -> u64 {
    let address = launch.memory.allocate(bytes.len() as u64 + 1).unwrap();
    launch.memory.write(address, &[bytes, &[0]].concat()).unwrap();
    address
}

fn printf(format: &str, arguments: &[Argument]) -> Result<(String, i32), FaultKind> {
    let (program, launch, console) = small_launch();
    let mut buffer = Vec::new();
    for argument in arguments {
        let bytes = match argument {
            Int(value) => value.to_le_bytes().to_vec(),
            Long(value) => value.to_le_bytes().to_vec(),
            Double(value) => value.to_le_bytes().to_vec(),
            Text(text) => upload(&launch, text.as_bytes()).to_le_bytes().to_vec(),
        };
        buffer.resize(buffer.len().next_multiple_of(bytes.len()), 0xee);
        buffer.extend(bytes);
    }
    let pointers = [
        upload(&launch, format.as_bytes()),
        if buffer.is_empty() { 0 } else { upload(&launch, &buffer) },
    ];
    let mut memory = BlockMemory::new(&program, &launch);
    let [status, ..] =
        Service::Printf.call(&pointers, &mut memory, &launch, Dim3::new(0, 0, 0), 0)?;
    Ok((String::from_utf8(console.take(Channel::Output)).unwrap(), status as i32))
}

#[test]
fn printf_formats_as_c_does_and_counts_its_arguments() {
    let cases: &[(&str, &[Argument], &str)] = &[
        ("100%% plain %d %", &[], "100% plain %d %"),
        ("%d %lld %u", &[Int(-1), Long(1 << 40), Int(-1)], "-1 1099511627776 4294967295"),
        ("%+05d|%-4i|% d|%.3d", &[Int(42), Int(7), Int(7), Int(7)], "+0042|7   | 7|007"),
        (
            "%#x %#o %lX %hd %hhu",
            &[Int(255), Int(8), Long(0xab << 32), Int(65535), Int(257)],
            "0xff 010 AB00000000 -1 1",
        ),
        (
            "%f %8.2e %G %a",
            &[Double(1.5), Double(-1234.5), Double(1e-10), Double(0.5)],
            "1.500000 -1.23e+03 1E-10 0x1p-1",
        ),
        ("%f %.0f", &[Double(f64::NEG_INFINITY), Double(2.5)], "-inf 2"),
        ("%*d|%*d|%.*f", &[Int(4), Int(1), Int(-3), Int(2), Int(1), Double(0.25)], "   1|2  |0.2"),
        (
            "%c%3c %5s|%-5.2s|%s",
            &[Int(104), Int(105), Text("é"), Text("abc"), Long(0)],
            "h  i    é|ab   |(null)",
        ),
        ("%p %zu %n %q", &[Long(0x1000), Long(9)], "0x1000 9 %n %q"),
    ];
    for (format, arguments, text) in cases {
        assert_eq!(printf(format, arguments), Ok((text.to_string(), arguments.len() as i32)));
    }
    let many: Vec<_> = (0..33).map(|_| Int(1)).collect();
    assert_eq!(printf(&"%d".repeat(33), &many), Ok(("1".repeat(32) + "%d", 32)));
    assert_eq!(printf("%*d", &[Int(i32::MIN), Int(1)]), Ok((String::new(), -2)));
    assert!(matches!(printf("%s", &[Long(8)]), Err(FaultKind::IllegalAddress(_))));
}

#[test]
fn a_failed_assertion_prints_cudas_message() {
    let (program, launch, console) = small_launch();
    let [message, file, function] =
        ["i < n", "a.cu", "void k(int)"].map(|text| upload(&launch, text.as_bytes()));
    let mut memory = BlockMemory::new(&program, &launch);
    let outcome = Service::AssertFail.call(
        &[message, file, 12, function, 1],
        &mut memory,
        &launch,
        Dim3::new(2, 1, 0),
        19,
    );
    assert_eq!(outcome, Err(FaultKind::Assertion));
    let expected =
        "a.cu:12: void k(int): block: [2,1,0], thread: [3,2,0] Assertion `i < n` failed.\n";
    assert_eq!(console.take(Channel::Error), expected.as_bytes());
}

#[test]
fn special_registers_describe_the_thread() {
    let (program, launch, _) = small_launch();
    let value =
        |special: Special, thread| special.value(&program, &launch, Dim3::new(2, 1, 0), thread);
    let of_thread_35 =
        [Special::ThreadIndex(0), Special::ThreadIndex(1), Special::Lane, Special::Warp];
    assert_eq!(of_thread_35.map(|special| value(special, 35)), [3, 4, 3, 1]);
    let masks =
        [Special::LaneMaskLt, Special::LaneMaskLe, Special::LaneMaskGt, Special::LaneMaskGe];
    assert_eq!(masks.map(|special| value(special, 31)), [0x7fff_ffff, 0xffff_ffff, 0, 0x8000_0000]);
}
