//! Finds the instructions that make a NaN. It is then followed as an undefined value is, and reported
//! if it reaches global memory.

use ptxrun_emulator::Step;
use ptxrun_machine::compute::{Compute, IntegerOp, Type};
use ptxrun_machine::lanes_of;
use ptxrun_machine::matrix::{Element, Matrix, Warpgroup};
use ptxrun_machine::program::{Operand, Operation};
use ptxrun_machine::row::lanes_where;
use ptxrun_observe::{Birth, births_of_nans, is_nan};
use rustc_hash::FxHashMap;

use super::{Actor, CheckingObserver};
use crate::finding::{Check, Finding};
use crate::footprint::Bytes;
use crate::places::Place;
use crate::shadow::{Cause, Origin, Taint};

/// Beyond this many births, those of one instruction are no longer told apart.
const MAX_BIRTHS: usize = 1 << 14;

#[derive(Default)]
pub struct Nans {
    /// Who has first made a NaN of some operands. Those of a matrix product are not known.
    births: Vec<(Actor, usize, Option<Birth>)>,
    numbers: FxHashMap<(Place, Option<Birth>), usize>,
    /// The NaN among the operands of the running product, if it has one: its origin, or `None` if it
    /// is from the kernel's input.
    inherited: Option<Option<Origin>>,
}

impl Nans {
    fn origin(&mut self, actor: Actor, lane: usize, birth: Option<Birth>) -> Origin {
        let key = (actor.place, birth.filter(|_| self.births.len() < MAX_BIRTHS));
        let number = *self.numbers.entry(key).or_insert_with(|| {
            self.births.push((actor, lane, birth));
            self.births.len() - 1
        });
        Origin { cause: Cause::Nan, place: actor.place, detail: number as u64, is_computed: true }
    }
}

/// Returns the bits of a computed result that still hold the NaN of an operand.
pub fn surviving_bits(op: Compute, values: [u64; 4], tainted: [u64; 4]) -> u64 {
    match op {
        Compute::Float(_, ty, _) | Compute::Convert { to: ty, .. }
            if is_nan(ty, op.evaluate(values)) =>
        {
            u64::MAX
        }
        Compute::Encode(_) | Compute::Decode(_) => u64::MAX,
        Compute::Integer(IntegerOp::Xor | IntegerOp::Lop3(_), _) => {
            tainted.into_iter().fold(0, |all, it| all | it)
        }
        _ => 0,
    }
}

/// Returns the lanes in which a register of a fragment holds a NaN.
fn lanes_with_nan(step: &Step, element: Element, operand: Operand) -> u32 {
    let words = step.values(operand);
    let ty = match element {
        Element::F16 => Type::F16,
        Element::Bf16 => Type::Bf16,
        Element::Tf32 | Element::F32 => Type::F32,
        _ => return 0,
    };
    lanes_where(|lane| is_nan(ty, words[lane]) | is_nan(ty, words[lane] >> ty.width().bits()))
}

impl CheckingObserver<'_, '_> {
    #[inline(never)]
    pub(super) fn follow_values_and_nans(&mut self, step: &Step) {
        if let Operation::Matrix { op, operands, .. } = &step.instruction.operation {
            self.note_nans_of_operands(step, *op, operands);
        }
        self.follow_values(step);
        for (lane, birth) in births_of_nans(step) {
            let actor = self.actor(step);
            let origin = self.run.nans.get_or_insert_default().origin(actor, lane, Some(birth));
            self.taint_result(
                step,
                step.instruction.writes()[0],
                1 << lane,
                Taint { bits: u64::MAX, origin },
            );
        }
    }

    fn note_nans_of_operands(&mut self, step: &Step, op: Matrix, operands: &[Operand]) {
        let (product, factors) = match op {
            Matrix::Product(product) => (product, 0..product.a_rows() + product.b_rows()),
            Matrix::Warpgroup(warpgroup @ Warpgroup { product, .. }) => {
                (product, warpgroup.registers_of_a())
            }
            _ => return,
        };
        let sums = operands[op.first_result()..]
            .iter()
            .map(|it| (product.c, it))
            .filter(|_| super::values::adds(step, op, operands));
        let mut inherited = None;
        for (element, &operand) in operands[factors].iter().map(|it| (product.a, it)).chain(sums) {
            for lane in lanes_of(lanes_with_nan(step, element, operand)) {
                let origin = self
                    .taint(step, operand, lane)
                    .map(|it| it.origin)
                    .filter(|it| it.cause == Cause::Nan);
                inherited = Some(inherited.flatten().or(origin));
            }
        }
        self.run.nans.get_or_insert_default().inherited = inherited;
    }

    /// Notes a NaN that this launch has put into a line of shared memory which a product reads.
    pub(super) fn note_nans_of_factor(&mut self, line: u64, bytes: Bytes) {
        let contents = &self.block().shared.contents;
        let tainted = contents.undefined(line) & bytes;
        if let Some(origin) =
            contents.origin(line, tainted).filter(|it| tainted != 0 && it.cause == Cause::Nan)
        {
            self.run.nans.get_or_insert_default().inherited = Some(Some(origin));
        }
    }

    pub(super) fn taint_nans_of_product(&mut self, step: &Step) {
        let Operation::Matrix { op, results, .. } = &step.instruction.operation else { return };
        let (Matrix::Product(product) | Matrix::Warpgroup(Warpgroup { product, .. })) = op else {
            return;
        };
        let actor = self.actor(step);
        for &result in results {
            let operand = Operand::Register(result);
            let lanes =
                lanes_with_nan(step, product.d, operand) & !self.tainted_lanes(step, &[operand]);
            let Some(lane) = lanes_of(lanes).next() else { continue };
            let nans = self.run.nans.get_or_insert_default();
            if let Some(origin) =
                nans.inherited.unwrap_or_else(|| Some(nans.origin(actor, lane, None)))
            {
                self.taint_result(step, result, lanes, Taint { bits: u64::MAX, origin });
            }
        }
    }

    /// Reports a NaN that a lane puts into global memory.
    #[cold]
    pub(super) fn report_nan(&mut self, step: &Step, lane: usize, origin: Origin) {
        let storer = self.actor(step);
        let (maker, making_lane, birth) =
            self.run.nans.get_or_insert_default().births[origin.detail as usize];
        self.report(Check::Nan, (maker.place, None), |process, _| {
            let events = vec![
                maker.event(process, "makes it", making_lane),
                storer.event(process, "stores it", lane),
            ];
            let text = process.places.instruction(maker.place);
            let mnemonic = text.split(' ').find(|word| !word.starts_with('@')).unwrap_or_default();
            let operands = birth.map_or("its factors".into(), |it| it.to_string());
            Finding::new(
                Check::Nan,
                format!("{mnemonic} makes a NaN of {operands}, and it reaches global memory"),
                events,
            )
        });
    }
}
