//! Finds the registers that hold the operands of `wgmma`, and the instructions that touch them.
//!
//! Compilers copy such registers freely, and `ptxas` removes the copies. So a register that is linked
//! to an operand by moves counts as one too.

use ptxrun_machine::compute::Compute;
use ptxrun_machine::matrix::Matrix;
use ptxrun_machine::program::{FunctionId, Operation, Register};
use ptxrun_observe::Listing;
use rustc_hash::FxHashMap;

/// What one instruction does to those registers, which are numbered from 0.
#[derive(Default)]
pub struct Touched {
    /// For a product, these are the registers of `A` alone.
    pub reads: Vec<usize>,
    pub writes: Vec<usize>,
    pub is_move: bool,
}

#[derive(Default)]
pub struct Fragments {
    pub count: usize,
    /// It is indexed as the listing is, and is empty in a kernel without such a product.
    touched: Vec<Option<Box<Touched>>>,
}

fn is_move(operation: &Operation) -> bool {
    matches!(
        operation,
        Operation::Compute {
            op: Compute::Move(_) | Compute::Select(_) | Compute::Pack(_) | Compute::Unpack { .. },
            ..
        }
    )
}

/// Returns the registers that a product multiplies, or that a move copies.
fn sources(operation: &Operation) -> Option<Vec<Register>> {
    let operands = match operation {
        Operation::Matrix { op: Matrix::Warpgroup(product), operands, .. } => {
            &operands[product.registers_of_a()]
        }
        Operation::Compute { operands, .. } if is_move(operation) => {
            &operands[..operands.len().min(2)]
        }
        _ => return None,
    };
    Some(operands.iter().filter_map(|it| it.register()).collect())
}

impl Fragments {
    pub fn of(listing: &Listing) -> Self {
        let mut work = Vec::new();
        let mut links = FxHashMap::<(FunctionId, Register), Vec<Register>>::default();
        for site in listing.sites() {
            let instruction = listing.instruction(site);
            let Some(sources) = sources(&instruction.operation) else { continue };
            let results = instruction.writes();
            if !is_move(&instruction.operation) {
                work.extend(sources.iter().chain(&results).map(|&it| (site.function, it)));
                continue;
            }
            for (a, b) in sources.into_iter().flat_map(|it| [(it, results[0]), (results[0], it)]) {
                links.entry((site.function, a)).or_default().push(b);
            }
        }
        if work.is_empty() {
            return Self::default();
        }

        let mut numbers = FxHashMap::default();
        while let Some(register) = work.pop() {
            let next = numbers.len();
            numbers.entry(register).or_insert(next);
            work.extend(links.remove(&register).into_iter().flatten().map(|it| (register.0, it)));
        }
        let touched = listing.sites().map(|site| {
            let instruction = listing.instruction(site);
            let among = |all: &[Register]| {
                Vec::from_iter(
                    all.iter().filter_map(|&it| numbers.get(&(site.function, it)).copied()),
                )
            };
            let reads = among(
                &sources(&instruction.operation).unwrap_or_else(|| instruction.reads().to_vec()),
            );
            let writes = among(&instruction.writes());
            let is_move = is_move(&instruction.operation);
            (!reads.is_empty() || !writes.is_empty())
                .then(|| Box::new(Touched { reads, writes, is_move }))
        });
        Self { count: numbers.len(), touched: touched.collect() }
    }

    #[inline]
    pub fn touched(&self, index: usize) -> Option<&Touched> {
        self.touched.get(index)?.as_deref()
    }
}
