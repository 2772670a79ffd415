use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::*;
use crate::tool::{Launched, Tool, Yield};
use crate::{Device, Element, Error, Kernel, MemoryKind, Operation, Options, Stream};

/// Each access that a tool was told of, with the name of its host kernel.
type Log = Arc<Mutex<Vec<(&'static str, Access)>>>;

struct Recorder(Log);

impl Tool for Recorder {
    fn emulates(&self) -> bool {
        false
    }

    fn wants(&self, _: &Kernel) -> bool {
        false
    }

    fn run(&self, _: &Launched, _: Yield) -> Result<()> {
        unreachable!("it wants no kernel")
    }

    fn watches_host(&self) -> bool {
        true
    }

    fn host_event(&self, event: HostEvent) {
        self.0.lock().extend(match event {
            HostEvent::KernelRan { kernel, .. } => {
                kernel.access().map(|access| (kernel.name(), access))
            }
            HostEvent::Borrowed { kernel, borrow, .. } => {
                Some((kernel.name(), Access::Write(borrow.range)))
            }
            _ => None,
        });
    }
}

/// Makes a device with two workers and a recording tool, and allocates 256 bytes on it.
fn setup() -> (Device, Log, u64) {
    let log = Log::default();
    let options = Options { threads: NonZeroUsize::new(2), ..Options::default() };
    let tool = Box::new(Recorder(Arc::clone(&log)));
    let origins = ptxrun_machine::memory::Origins::ANY;
    let device = Device::with_tool(options, |_, _| {}, Some(tool), Some(origins)).unwrap();
    let buffer = device.memory().allocate(256, MemoryKind::Device).unwrap();
    (device, log, buffer)
}

fn output(address: u64, bytes: u64) -> Borrow {
    let range = StridedRange::linear(address, bytes);
    Borrow { argument: "y", range, alignment: 1, usage: Use::Write }
}

fn contents<const N: usize>(device: &Device, address: u64) -> [u8; N] {
    device.synchronize().unwrap();
    let mut bytes = [0; N];
    device.memory().read(address, &mut bytes).unwrap();
    bytes
}

#[test]
fn a_copy_declares_its_device_ends_as_one_access() {
    let to = Strided { address: 0x1000, row_pitch: 64, slice_pitch: 1 << 20 };
    let extent = [16, 1000, 3];
    let transfer = Transfer { to, from: Strided::packed(0x900_0000, extent), extent };
    let declared = |to, from| -> Vec<_> {
        // SAFETY: the kernel never runs.
        unsafe { HostKernel::pageable_copy(transfer, Pageable { to, from }) }
            .access()
            .into_iter()
            .collect()
    };
    assert_eq!(declared(false, false), [Access::Copy(transfer)]);
    assert_eq!(declared(false, true), [Access::Write(StridedRange { start: to, extent })]);
    assert_eq!(declared(true, false), [Access::Read(transfer.source())]);
    assert_eq!(declared(true, true), []);
    assert_eq!(Access::Copy(transfer).read(), Some(transfer.source()));
    assert_eq!(Access::Copy(transfer).written(), Some(transfer.target()));
}

#[test]
fn rows_leave_out_the_gaps() {
    let start = Strided { address: 100, row_pitch: 10, slice_pitch: 50 };
    let range = StridedRange { start, extent: [4, 2, 2] };
    assert_eq!(range.rows().collect::<Vec<_>>(), [100..104, 110..114, 150..154, 160..164]);
    assert_eq!(range.span(), 64);
    let firsts = [90..100, 90..101, 103..120, 104..110, 104..111, 114..151, 164..200];
    let found = firsts.map(|it| range.first_in(&it));
    assert_eq!(found, [None, Some(100), Some(103), None, Some(110), Some(150), None]);
    assert_eq!(StridedRange::matrix(100, 0, 5, 10).rows().count(), 0);
}

#[test]
fn a_kernel_runs_again_and_the_tool_is_told_each_time() {
    let (device, log, buffer) = setup();
    let counter = output(buffer, 1);
    let increment = device.host_kernel("increment", move |context| {
        let value = context.borrow(counter)?;
        // SAFETY: the byte is allocated, and stream order keeps other work off it.
        unsafe { *value += 1 };
        Ok(())
    });
    device.memory().write(buffer, &[40]).unwrap();
    for _ in 0..2 {
        device.enqueue(Stream::LEGACY, device.host_operation(increment.clone())).unwrap();
    }
    assert_eq!(contents(&device, buffer), [42]);
    let access = Access::Write(counter.range);
    assert_eq!(*log.lock(), [("copy", access), ("increment", access), ("increment", access)]);
}

#[test]
fn fills_copies_and_staged_uploads_are_each_reported_once() {
    let (device, log, buffer) = setup();
    let stream = device.create_stream(false);
    let is_open = Arc::new(AtomicBool::new(false));
    let gate = Arc::clone(&is_open);
    device.enqueue(stream, Operation::poll(move || Ok(gate.load(Relaxed)))).unwrap();

    let fill = Fill::linear(buffer, Element::new(&[9]), 8);
    device.enqueue(stream, device.host_operation(HostKernel::fill(fill))).unwrap();
    let mut source = [1, 2, 3, 4];
    let rows = StridedRange::matrix(buffer, 2, 2, 4);
    let upload = from_packed(rows.start, &source, rows.extent);
    // SAFETY: the source is alive during the call.
    unsafe { device.upload(stream, upload, true) }.unwrap();
    source.fill(0);
    let copy = Transfer::linear(buffer + 128, buffer, 8);
    device.enqueue(stream, device.host_operation(HostKernel::copy(copy))).unwrap();
    is_open.store(true, Relaxed);

    assert_eq!(contents(&device, buffer + 128), [1, 2, 9, 9, 3, 4, 9, 9]);
    let told: Vec<_> = log.lock().iter().map(|&(_, access)| access).collect();
    let filled = StridedRange::linear(buffer, 8);
    assert_eq!(told, [Access::Write(filled), Access::Write(rows), Access::Copy(copy)]);
}

#[test]
fn an_operand_outside_device_memory_is_a_fault_that_is_sticky_if_it_was_queued() {
    let (device, ..) = setup();
    let stray = device.host_kernel("stray", |context| context.borrow(output(8, 4)).map(drop));
    assert!(device.run_host_kernel(Stream::LEGACY, &stray).is_err());
    assert!(device.status().is_ok());
    device.enqueue(Stream::LEGACY, device.host_operation(stray)).unwrap();
    assert!(matches!(device.synchronize(), Err(Error::Fault { .. })));
}

#[test]
fn parts_run_once_each_and_on_idle_workers() {
    let (device, _, buffer) = setup();
    let numbers = device.host_kernel("numbers", move |context| {
        let begun = AtomicUsize::new(0);
        let deadline = Instant::now() + Duration::from_secs(30);
        context.parallel_for(8, |part| {
            // The first part ends only once another thread has begun one.
            begun.fetch_add(1, Relaxed);
            while begun.load(Relaxed) < 2 {
                assert!(Instant::now() < deadline, "no worker has come");
                std::thread::yield_now();
            }
            let place = context.borrow(output(buffer + part as u64, 1))?;
            // SAFETY: the byte is allocated, and is this part's alone.
            unsafe { *place = part as u8 };
            Ok(())
        })?;
        assert_eq!(begun.into_inner(), 8);
        Ok(())
    });
    device.run_host_kernel(Stream::LEGACY, &numbers).unwrap();
    assert_eq!(contents(&device, buffer), [0, 1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn a_panic_in_a_part_becomes_the_kernels_error() {
    let (device, ..) = setup();
    let kernel = device.host_kernel("panics", |context| {
        context.parallel_for(4, |part| if part == 2 { panic!("on purpose") } else { Ok(()) })
    });
    assert!(matches!(device.run_host_kernel(Stream::LEGACY, &kernel), Err(Error::Internal(_))));
}
