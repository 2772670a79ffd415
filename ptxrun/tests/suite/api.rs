//! The Rust API.

use std::sync::{Arc, Mutex};

use ptxrun::hooks::{Event, EventKind, Hook};
use ptxrun::{Argument, Device, Engine, ErrorKind, Kernel, Options, Shape};

use crate::{SAXPY, module};

fn saxpy(options: Options) -> (Device, Kernel) {
    let device = Device::new(options).unwrap();
    let kernel = device.load("saxpy.ptx", SAXPY).unwrap().kernel("saxpy").unwrap();
    (device, kernel)
}

#[test]
fn threads_share_a_kernel_and_its_device() {
    let (device, kernel) = saxpy(Options::default().engine(Engine::Emulator).threads(3));
    std::thread::scope(|scope| {
        for n in [1_u32, 33, 1000] {
            let device = &device;
            let kernel = &kernel;
            scope.spawn(move || {
                let x = device.buffer(&(0..n).map(|i| i as f32).collect::<Vec<_>>()).unwrap();
                let y = device.zeros::<f32>(n as usize).unwrap();
                for block in [32, 7] {
                    let arguments = [
                        Argument::bytes(&n.to_le_bytes()),
                        1.5_f32.into(),
                        (&x).into(),
                        (&y).into(),
                    ];
                    kernel.launch(Shape::new([n.div_ceil(block)], [block]), &arguments).unwrap();
                }
                assert_eq!(y.read().unwrap(), (0..n).map(|i| 3.0 * i as f32).collect::<Vec<_>>());
            });
        }
    });
}

#[test]
fn zeros_are_zeros_in_memory_that_is_used_again() {
    let device = Device::new(Options::default()).unwrap();
    let address = device.buffer(&[-1_i64; 100]).unwrap().address();
    let zeros = device.zeros::<i64>(100).unwrap();
    assert_eq!((zeros.address(), zeros.read().unwrap()), (address, vec![0; 100]));
}

#[test]
fn errors_have_kinds_and_only_a_fault_outlasts_its_call() {
    let (device, kernel) = saxpy(Options::default());
    let (other, _) = saxpy(Options::default());
    let x = device.zeros::<f32>(1).unwrap();
    let foreign = other.zeros::<f32>(1).unwrap();
    let one = Shape::new([1], [1]);
    let launch = |shape, y| kernel.launch(shape, &[1_u32.into(), 1_f32.into(), (&x).into(), y]);
    for (error, kind) in [
        (device.load("bad.ptx", "nonsense").unwrap_err(), ErrorKind::InvalidModule),
        (device.load("k.ptx", module("")).unwrap().kernel("k").unwrap_err(), ErrorKind::NotFound),
        (device.zeros::<u64>(usize::MAX).unwrap_err(), ErrorKind::OutOfMemory),
        (x.write(&[1.0, 2.0]).unwrap_err(), ErrorKind::InvalidArgument),
        (launch(one, 1_f64.into()).unwrap_err(), ErrorKind::InvalidArgument),
        (launch(one, (&foreign).into()).unwrap_err(), ErrorKind::InvalidArgument),
        (launch(one.shared(1 << 20), (&x).into()).unwrap_err(), ErrorKind::InvalidArgument),
    ] {
        assert_eq!(error.kind(), kind, "{error}");
    }
    launch(one.shared(100 << 10).cooperative(), (&x).into()).unwrap();

    let host = [7_f32];
    let fault = launch(one, (host.as_ptr() as u64).into()).unwrap_err();
    assert!(fault.to_string().contains("saxpy.ptx:31"), "{fault}");
    assert_eq!([fault.kind(), x.read().unwrap_err().kind()], [ErrorKind::Fault; 2]);
    assert_eq!(foreign.read().unwrap(), [0.0]);
}

#[test]
fn hooks_hear_passes_and_annotate_dumps_until_unregistered() {
    struct Listener(Arc<Mutex<String>>);

    impl Hook for Listener {
        fn notice(&self, event: &Event<'_>) {
            if let EventKind::Ended(code) = &event.kind {
                code.verify().unwrap();
                *self.0.lock().unwrap() += &code.dump();
            }
        }

        fn notes(&self, _: &str, function: &str) -> Vec<String> {
            vec![format!("a note on {function}")]
        }
    }

    let (device, kernel) = saxpy(Options::default());
    let heard = Arc::new(Mutex::new(String::new()));
    let x = device.zeros::<f32>(8).unwrap();
    let launch = |block| {
        kernel
            .launch(
                Shape::new([1], [block]),
                &[8_u32.into(), 1_f32.into(), (&x).into(), (&x).into()],
            )
            .unwrap();
        std::mem::take(&mut *heard.lock().unwrap())
    };
    let id = device.register_hook(Listener(Arc::clone(&heard)));
    assert!(launch(32).starts_with("// a note on saxpy\n"));
    assert!(device.unregister_hook(id) && !device.unregister_hook(id));
    assert_eq!(launch(64), "");
}
