//! The public API, item by item. A change that stops this from compiling breaks its users.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::time::Duration;

use ptxrun::hooks::{Action, Event, EventKind, Hook, HookId, Snapshot};
use ptxrun::{
    Argument, Buffer, Device, Element, Engine, Error, ErrorKind, Kernel, Module, Options, Result,
    Shape,
};

macro_rules! have {
    ($($($type:ty),+: [$($bound:tt)+];)*) => {$({
        fn has<T: $($bound)+>() {}
        $(has::<$type>();)+
    })*};
}

type Listener = fn(&Event<'_>);

struct Quiet;

impl Hook for Quiet {
    fn notice(&self, _: &Event<'_>) {}
}

const _: fn() = || {
    have! {
        Device, Module, Kernel, Options, Shape, Error, Argument<'static>: [Clone + Debug + Send + Sync];
        Buffer<f32>: [Debug + Send + Sync];
        Options: [Default];
        Shape: [Copy];
        Error: [std::error::Error];
        Engine, ErrorKind: [Copy + Debug + Eq];
        HookId: [Copy + Debug + Eq + Hash];
        Action: [Copy + Debug + Display + Ord + Hash];
        u8, u16, u32, u64, i8, i16, i32, i64, f32, f64: [Element + Into<Argument<'static>>];
        &'static Buffer<u8>: [Into<Argument<'static>>];
        Listener: [Hook];
    }
    let _: fn(Options) -> std::result::Result<Device, Error> = Device::new;
    let _: fn(&Device, &str, Vec<u8>) -> Result<Module> = Device::load;
    let _: fn(&Device, &str, String) -> Result<Module> = Device::load;
    let _: fn(&Device, Quiet) -> HookId = Device::register_hook;
    let _: fn(&Device, HookId) -> bool = Device::unregister_hook;
    let _: fn(&Device, &[f32]) -> Result<Buffer<f32>> = Device::buffer::<f32>;
    let _: fn(&Device, usize) -> Result<Buffer<f32>> = Device::zeros::<f32>;
    let _: fn(&Module) -> Vec<&str> = |module| module.kernel_names().collect();
    let _: fn(&Module, &str) -> Result<Kernel> = Module::kernel;
    let _: fn(&Kernel) -> &str = Kernel::name;
    let _: fn(&Kernel, Shape, &[Argument<'_>]) -> Result<()> = Kernel::launch;
    let _: fn(&Buffer<u8>) -> usize = Buffer::len;
    let _: fn(&Buffer<u8>) -> bool = Buffer::is_empty;
    let _: fn(&Buffer<u8>) -> u64 = Buffer::address;
    let _: fn(&Buffer<u8>) -> Result<Vec<u8>> = Buffer::read;
    let _: fn(&Buffer<u8>, &[u8]) -> Result<()> = Buffer::write;
    let _: fn([u32; 1], [u32; 3]) -> Shape = Shape::new;
    let _: fn(Shape, [u32; 2]) -> Shape = Shape::cluster;
    let _: fn(Shape, u32) -> Shape = Shape::shared;
    let _: fn(Shape) -> Shape = Shape::cooperative;
    let _: fn(&[u8]) -> Argument<'static> = Argument::bytes;
    let _: fn() -> Result<Options> = Options::from_environment;
    let _: fn(Options, Engine) -> Options = Options::engine;
    let _: fn(Options, usize) -> Options = Options::threads;
    let _: fn(Options, Duration) -> Options = Options::timeout;
    let _: fn(&Error) -> ErrorKind = Error::kind;
    let _: fn(&Quiet, &str, &str) -> Vec<String> = Hook::notes;
    let _: fn(&Snapshot<'static>) -> String = Snapshot::dump;
    let _: fn(&Snapshot<'static>) -> std::result::Result<(), String> = Snapshot::verify;
    let _ = [Engine::Jit, Engine::Emulator];
    let _ = {
        use ErrorKind::*;
        [InvalidModule, NotFound, InvalidArgument, OutOfMemory, Fault, NotImplemented, Internal]
    };
    let _ = {
        use Action::*;
        [Created, Replaced, Removed, Folded, Inlined, Lowered, Declined]
    };
    let _ = |event: &Event<'_>| {
        let _: [&str; 2] = [event.pass, event.function];
        match event.kind {
            EventKind::Started => {}
            EventKind::Ended(ref snapshot) => _ = snapshot as &Snapshot<'_>,
            EventKind::Remark { action, line, text, .. } => {
                _ = (action, line, text) as (Action, Option<u32>, &str)
            }
            _ => unreachable!(),
        }
    };
};
