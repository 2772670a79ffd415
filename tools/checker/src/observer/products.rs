//! Checks `wgmma`, which runs beside its warps until they wait for it.
//!
//! The emulator multiplies at once. So the checker keeps a product *in flight*, and reports what
//! touches its sums or overwrites its factors meanwhile.

use std::collections::VecDeque;
use std::rc::Rc;

use ptxrun_emulator::Step;
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::matrix::{self, Matrix, Warpgroup};
use ptxrun_machine::program::{Operand, Operation, Site};
use ptxrun_machine::space::Space;
use rustc_hash::FxHashMap;

use super::access::{Touch, describe_memory};
use super::barriers::WARPGROUP;
use super::blocks::Block;
use super::{Actor, CheckingObserver};
use crate::code::Touched;
use crate::finding::{Check, Finding};
use crate::footprint::{Bytes, Footprint, LINE_BYTES, span};
use crate::places::Place;
use crate::race::{Access, Strength};

/// Some lines of shared memory, each with the bytes that are read there, sorted by address.
type Lines = Rc<[(u64, Bytes)]>;

/// The lines of `A` and of `B`, by the instruction, its descriptors and the warp's place in its group.
#[derive(Default)]
pub struct Factors(FxHashMap<(Site, [u32; Warpgroup::A_ROW + 2], usize), [Lines; 2]>);

/// What has last happened to a register that products use.
#[derive(Clone, Copy, Default)]
enum Fragment {
    #[default]
    Idle,
    /// It was written after this many fences. A compiler may move arithmetic past a fence, but not a
    /// load from shared memory.
    Written {
        place: Place,
        fences: u64,
        is_load: bool,
    },
    /// It holds sums of the product with this number. A copy of such a register may be overwritten.
    Sum {
        product: u64,
        is_copy: bool,
    },
    Factor {
        product: u64,
    },
}

/// One warp's products, which are numbered in the order of their issue.
#[derive(Default)]
pub struct Products {
    /// The number of the first one in flight.
    completed: u64,
    in_flight: VecDeque<(Actor, [Option<Lines>; 2])>,
    /// For each group in flight, the number after its last product.
    groups: VecDeque<u64>,
    fragments: Vec<Fragment>,
    fences: u64,
    /// Whether the warp has waited since its last fence.
    has_waited: bool,
}

impl Products {
    pub fn reset(&mut self, fragments: usize) {
        *self = Self { fragments: vec![Fragment::Idle; fragments], ..Self::default() };
    }

    pub fn fence(&mut self) {
        self.fences += 1;
        self.has_waited = false;
    }

    pub fn commit(&mut self) {
        self.groups.push_back(self.issued());
    }

    fn issued(&self) -> u64 {
        self.completed + self.in_flight.len() as u64
    }

    /// Returns who has issued a product, if it is in flight.
    fn issuer(&self, product: u64) -> Option<Actor> {
        Some(self.in_flight.get(product.checked_sub(self.completed)? as usize)?.0)
    }

    fn issuer_of_sum(&self, register: usize) -> Option<Actor> {
        let Fragment::Sum { product, .. } = self.fragments[register] else { return None };
        self.issuer(product)
    }
}

/// Whether an instruction only keeps a register in the thread's stack, as code that is built with
/// `-G` does, or passes it to a function.
fn is_spill(step: &Step) -> bool {
    match &step.instruction.operation {
        Operation::Load { access, .. } | Operation::Store { access, .. } => {
            let base = step.value(access.base, step.executing.trailing_zeros() as usize);
            access.space == Space::Local
                || access.space == Space::Generic && Space::resolve(base).0 == Space::Local
        }
        operation => matches!(operation, Operation::Call { .. }),
    }
}

fn lines_of_tiles(tiles: impl Iterator<Item = [u32; matrix::LINES]>) -> Lines {
    let mut lines = std::collections::BTreeMap::<u64, Bytes>::new();
    for address in tiles.flatten().map(u64::from) {
        let offset = address % LINE_BYTES;
        *lines.entry(address - offset).or_default() |= span(offset, matrix::LINE_BYTES as u64);
    }
    lines.into_iter().collect()
}

impl CheckingObserver<'_, '_> {
    /// Checks an instruction that touches the registers of products.
    #[inline(never)]
    pub(super) fn follow_fragments(&mut self, step: &Step, touched: &Touched) {
        let operation = &step.instruction.operation;
        if let Operation::Matrix { op: Matrix::Warpgroup(product), operands, .. } = operation {
            return self.issue_product(step, product, operands, touched);
        }
        let actor = self.actor(step);
        let products = &mut self.block().warps[step.warp].products;
        let busy = touched.reads.iter().find_map(|&it| Some((it, products.issuer_of_sum(it)?)));
        let mut misuse = None;
        let written = if touched.is_move {
            match busy
                .map(|it| it.0)
                .or(touched.reads.first().copied())
                .map(|it| products.fragments[it])
            {
                Some(Fragment::Sum { product, .. }) => Fragment::Sum { product, is_copy: true },
                Some(written @ Fragment::Written { .. }) => written,
                _ => Fragment::Idle,
            }
        } else if is_spill(step) {
            Fragment::Idle
        } else {
            let overwritten = touched.writes.iter().find_map(|&it| match products.fragments[it] {
                Fragment::Sum { product, is_copy: false } | Fragment::Factor { product } => {
                    products.issuer(product)
                }
                _ => None,
            });
            misuse = busy
                .map(|it| ("read", "an accumulator", it.1))
                .or(overwritten.map(|it| ("write", "an operand's register", it)));
            let is_load = match operation {
                Operation::Load { access, .. } => access.space == Space::Shared,
                _ => matches!(operation, Operation::Matrix { op: Matrix::Load(_), .. }),
            };
            Fragment::Written { place: actor.place, fences: products.fences, is_load }
        };
        touched.writes.iter().for_each(|&it| products.fragments[it] = written);
        if let Some((verb, object, issuer)) = misuse {
            let lane = step.executing.trailing_zeros() as usize;
            self.report_in_flight((actor, lane), (verb, object), issuer, None);
        }
    }

    fn issue_product(
        &mut self,
        step: &Step,
        product: &Warpgroup,
        operands: &[Operand],
        touched: &Touched,
    ) {
        let actor = self.actor(step);
        self.require_product_fence(actor, touched);
        let rank = step.warp % WARPGROUP;
        let descriptor_words = Warpgroup::A_ROW + if product.a.is_some() { 2 } else { 0 };
        let words = std::array::from_fn(|at| {
            if at < descriptor_words { step.value(operands[at], 0) as u32 } else { 0 }
        });
        let [a, b] = self
            .run
            .factors
            .0
            .entry((step.site, words, rank))
            .or_insert_with(|| {
                let (a, b) = product
                    .addresses(&words.map(|word| [word; WARP_SIZE]), (rank * WARP_SIZE) as u32);
                [lines_of_tiles(a), lines_of_tiles(b)]
            })
            .clone();
        [&a, &b].into_iter().for_each(|lines| self.read_factor(actor, lines));

        // All four warps read `B`, and meet when they wait, so the first stands for the others.
        let held = [Some(a), (rank == 0).then_some(b)];
        let block = self.run.blocks.current();
        for &(line, _) in held.iter().flatten().flat_map(|lines| lines.iter()) {
            block
                .shared
                .lines
                .get_mut((line / LINE_BYTES) as usize)
                .into_iter()
                .for_each(|it| it.products = it.products.wrapping_add(1));
        }
        let products = &mut block.warps[step.warp].products;
        let product = products.issued();
        touched.reads.iter().for_each(|&it| products.fragments[it] = Fragment::Factor { product });
        touched
            .writes
            .iter()
            .for_each(|&it| products.fragments[it] = Fragment::Sum { product, is_copy: false });
        products.in_flight.push_back((actor, held));
        self.run.repeats.forget();
    }

    fn require_product_fence(&mut self, actor: Actor, touched: &Touched) {
        let products = &self.block().warps[actor.warp].products;
        let write = touched.reads.iter().chain(&touched.writes).find_map(|&it| {
            match products.fragments[it] {
                Fragment::Written { place, fences, is_load }
                    if fences == products.fences && (is_load || products.has_waited) =>
                {
                    Some(place)
                }
                _ => None,
            }
        });
        if products.fences == 0 || write.is_some() {
            self.report(Check::AsyncProduct, (actor.place, write), |process, _| {
                let message = match write {
                    Some(_) => "no wgmma.fence lies between the write of a register and the wgmma that uses it",
                    None => "no wgmma.fence comes before the warp's first wgmma",
                };
                let events = [actor.event(process, "product", 0)].into_iter().chain(write.map(|it| process.event_at("the register is written here", it)));
                Finding::new(Check::AsyncProduct, message.into(), events.collect())
            });
        }
    }

    /// Checks a product's read of shared memory. It is recorded only when the product completes.
    fn read_factor(&mut self, actor: Actor, lines: &Lines) {
        let touch = Touch::of_async(actor, false, Strength::Weak);
        let has_clusters = self.run.has_clusters();
        // One copy has written most lines, and clocks are slow to ask.
        let mut ordered = None;
        for &(line, bytes) in lines.iter() {
            let Block { shared, order, .. } = self.run.blocks.current();
            let Some(shadow) = shared.lines.get((line / LINE_BYTES) as usize) else { return };
            let is_plain =
                bytes & (shadow.filling | !shadow.valid) == 0 && shadow.unfenced.is_empty();
            let mut is_ordered = |it: &Access| {
                let write = Some((it.block, it.warp, it.time, it.footprint.lanes));
                let is_known = write == ordered
                    || it.footprint.lanes & !order.known_to_warp(actor.warp, it) == 0;
                ordered = write.filter(|_| is_known);
                is_known
            };
            let history = shared.history(line, if has_clusters { 0 } else { order.floor });
            if !(is_plain && history.records_in(bytes).all(|it| !it.kind.writes || is_ordered(it)))
            {
                self.touch(
                    &touch,
                    Space::Shared.window() + line,
                    &Footprint::of_scattered(0, bytes),
                );
            }
            if self.run.nans.is_some() {
                self.note_nans_of_factor(line, bytes);
            }
        }
        self.settle_races();
    }

    /// Completes all groups but the latest. Their reads count as made now, so that a thread which
    /// refills the memory must synchronise with the wait.
    pub(super) fn wait_for_products(&mut self, warp: usize, pending_groups: u8) {
        let has_clusters = self.run.has_clusters();
        let Block { shared, order, warps, .. } = self.run.blocks.current();
        let products = &mut warps[warp].products;
        products.has_waited = true;
        let due = products.groups.len().saturating_sub(pending_groups.into());
        let Some(end) = products.groups.drain(..due).next_back() else { return };
        let count = end - std::mem::replace(&mut products.completed, end);
        for (actor, held) in products.in_flight.drain(..count as usize) {
            let touch = Touch::of_async(actor, false, Strength::Weak);
            for &(line, bytes) in held.iter().flatten().flat_map(|lines| lines.iter()) {
                let Some(shadow) = shared.lines.get_mut((line / LINE_BYTES) as usize) else {
                    continue;
                };
                shadow.products = shadow.products.wrapping_sub(1);
                let read = touch.access(Footprint::of_scattered(0, bytes), order.time);
                shared
                    .history(line, if has_clusters { 0 } else { order.floor })
                    .add_in_program_order(&read);
            }
        }
    }

    /// Reports a write to a line of a block's shared memory, if a product in flight reads the bytes.
    #[cold]
    pub(super) fn check_overwritten_factor(
        &mut self,
        touch: &Touch,
        generic: u64,
        (owner, line): (usize, u64),
        footprint: &Footprint,
    ) {
        let common = |lines: &Lines| {
            let index = lines.binary_search_by_key(&line, |it| it.0).ok()?;
            Some(lines[index].1 & footprint.bytes).filter(|&bytes| bytes != 0)
        };
        let mut products =
            self.run.blocks.all[owner].warps.iter().flat_map(|warp| &warp.products.in_flight);
        if let Some((issuer, bytes)) = products
            .find_map(|(actor, held)| Some((*actor, held.iter().flatten().find_map(common)?)))
        {
            let address = generic + u64::from(bytes.trailing_zeros());
            self.report_in_flight(
                (touch.actor, footprint.first_in(bytes)),
                ("write", "an operand in shared memory"),
                issuer,
                Some(address),
            );
        }
    }

    #[cold]
    fn report_in_flight(
        &mut self,
        (actor, lane): (Actor, usize),
        (verb, object): (&str, &str),
        issuer: Actor,
        address: Option<u64>,
    ) {
        self.report(Check::AsyncProduct, (actor.place, Some(issuer.place)), |process, run| {
            let message =
                format!("{verb} of {object} before wgmma.wait_group has covered its product");
            let events =
                vec![actor.event(process, verb, lane), issuer.event(process, "product", 0)];
            let memory = address.and_then(|address| describe_memory(process, run, address));
            Finding { memory, ..Finding::new(Check::AsyncProduct, message, events) }
        });
    }
}
