//! The observer of a kernel that `--kernel` does not select. It only records what the kernel
//! defines, allocates and frees, which the checks of later launches depend on.

use ptxrun_emulator::{AccessKind, MemoryAccess, Observer, ServiceCall, Step};
use ptxrun_machine::lanes_of;
use ptxrun_machine::program::{Operation, Order, Service};
use ptxrun_machine::space::Space;

use crate::shadow::{Maker, Region, Regions};

pub struct Writes<'a>(pub &'a mut Regions);

impl Observer for Writes<'_> {
    const EACH_INSTRUCTION: bool = false;
    const SYNCHRONISATION: bool = false;
    const MEMORY: bool = true;

    fn wants_access(&self, kind: AccessKind, space: Space, _: Order) -> bool {
        kind != AccessKind::Load && matches!(space, Space::Global | Space::Generic)
    }

    fn memory_access(&mut self, step: &Step, access: &MemoryAccess) {
        if self.wants_access(access.kind, access.space, access.order) {
            lanes_of(step.executing)
                .for_each(|lane| self.0.define(access.addresses[lane], access.bytes.into()));
        }
    }

    fn service_called(&mut self, step: &Step, call: &ServiceCall) {
        let Operation::Service { service, arguments, .. } = &step.instruction.operation else {
            return;
        };
        let first = || step.value(arguments[0], call.lane);
        match (service, call.results) {
            (Service::Malloc, Some([start, ..])) if start != 0 => {
                self.0.add(Region::new(start, first(), None, Maker::Runtime))
            }
            (Service::Free, Some(_)) => self.0.free(first(), Maker::Runtime),
            _ => call
                .accesses
                .iter()
                .filter(|it| it.writes)
                .for_each(|it| self.0.define(it.address, it.bytes.into())),
        }
    }
}
