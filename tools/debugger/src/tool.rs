//! The debugger as a tool of the runtime, and what it keeps from launch to launch.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use parking_lot::Mutex;
use ptxrun_machine::launch::Launch;
use ptxrun_observe::link::{self, Outbox};
use ptxrun_observe::{Listing, PreparedKernels};
use ptxrun_runtime::tool::{Launched, Tool, Yield};
use ptxrun_runtime::{Error, Kernel, Result};

use crate::breakpoints::Table;
use crate::names::Names;
use crate::protocol::{Notice, Order};
use crate::session::Session;
use crate::time::{LoopNotes, Muffler, Timeline};

/// The tool behind `ptxrun debug`. Each process that uses CUDA has one.
pub struct Debugger {
    pub(crate) outbox: Outbox<Notice>,
    pub(crate) orders: Mutex<Receiver<Order>>,
    pub(crate) table: Mutex<Table>,
    /// Whether the next launch stops before its first instruction.
    holds_next_launch: Mutex<bool>,
    prepared: PreparedKernels<Prepared>,
}

/// What all launches of a kernel with one block shape use.
pub(crate) struct Prepared {
    pub kernel: ptxrun_emulator::Kernel,
    pub listing: Arc<Listing>,
    pub loop_notes: LoopNotes,
    pub names: Names,
}

impl Debugger {
    /// Connects to the front end, and starts the thread that receives its requests.
    pub fn connect() -> Result<Self> {
        let (outbox, inbox, Order::Begin { breakpoints, hold }) = link::connect()? else {
            return Err(Error::Internal("the debugger's front end did not begin".into()));
        };
        let (post, orders) = channel();
        let listen = move || {
            if inbox.into_iter().all(|order| post.send(order).is_ok()) {
                // SAFETY: this needs nothing of the caller. A process ends with its debugger.
                unsafe { libc::_exit(1) };
            }
        };
        ptxrun_runtime::threads::spawn("debugger", listen)?;
        Ok(Self {
            outbox,
            orders: Mutex::new(orders),
            table: Mutex::new(Table::new(breakpoints)),
            holds_next_launch: Mutex::new(hold),
            prepared: PreparedKernels::default(),
        })
    }

    fn prepare(&self, launched: &Launched) -> Result<Arc<Prepared>> {
        self.prepared.get_or_prepare(launched, |listing| {
            let block = launched.launch.block;
            let kernel = ptxrun_emulator::Kernel::inspectable(Arc::clone(&listing.program), block);
            Ok(Prepared {
                kernel: kernel.map_err(|error| launched.kernel.explain(&error))?,
                loop_notes: LoopNotes::new(&listing),
                names: Names::new(&listing),
                listing,
            })
        })
    }
}

impl Tool for Debugger {
    fn emulates(&self) -> bool {
        true
    }

    fn needs_whole_modules(&self) -> bool {
        true
    }

    fn wants(&self, _: &Kernel) -> bool {
        true
    }

    fn run(&self, launched: &Launched, yield_now: Yield) -> Result<()> {
        let prepared = self.prepare(launched)?;
        let muffler = Arc::new(Muffler::new(Arc::clone(&launched.launch.console)));
        let launch = Launch { console: muffler.clone(), ..launched.launch.clone() };
        let mut yield_now = || yield_now();
        let timeline =
            Timeline::new(&prepared, &launch, launched.max_resident, &muffler, &mut yield_now);
        let hold = std::mem::take(&mut *self.holds_next_launch.lock());
        Session::new(self, launched, &prepared, timeline)
            .run(hold)
            .map_err(|error| launched.kernel.explain(&error))
    }
}
