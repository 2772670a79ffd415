//! Contraction: fuses a `mul` with each `add` or `sub` that uses it, where `ptxas` would.
//!
//! A product fuses if all its uses are sums in its own basic block, directly or through moves and
//! negations. The `mul` stays, so that a debugger can still show its register.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use crate::compute::{Compute, FloatMode, FloatOp, Type};
use crate::program::{Function, Instruction, Operand, Operation, Register};

/// The statements that are a `mul`, `add` or `sub` of floats with no rounding modifier, by
/// `origin`.
pub type Contractible = FxHashSet<u32>;

/// The result of a `mul` that may fuse.
#[derive(Clone, Copy)]
struct Product {
    /// The index of the `mul` in the body.
    pc: u32,
    ty: Type,
    flush: bool,
    factors: [Operand; 2],
    negated: bool,
}

/// What a register holds: a scalar product first, or a product for each half of a packed pair.
type Contents = [Option<Product>; 2];

/// What the walk through a function finds out about its products.
#[derive(Default)]
struct Uses {
    /// The product in each operand of a sum, by the place of the sum.
    sums: FxHashMap<u32, [Option<Product>; 2]>,
    /// The products that something other than a sum needs.
    rounded: FxHashSet<u32>,
    /// The products with a factor that is overwritten before one of their sums.
    outliving: FxHashSet<u32>,
}

pub fn contract(function: &mut Function, contractible: &Contractible) {
    if contractible.len() < 2 {
        return;
    }
    let (blocks, _) = function.blocks();
    let mut walk = Walk {
        contractible,
        contents: FxHashMap::default(),
        written_at: vec![None; function.registers.len()],
        uses: Uses::default(),
    };
    let crossing = live_across_blocks(function, &blocks);
    for block in blocks {
        block.for_each(|pc| walk.step(pc, &function.body[pc as usize]));
        for (register, contents) in std::mem::take(&mut walk.contents) {
            if crossing.contains(&register) {
                walk.uses.round(contents);
            }
        }
    }
    if !walk.uses.sums.is_empty() {
        rewrite(function, &walk.uses);
    }
}

/// The registers that some block reads before it has written them.
fn live_across_blocks(function: &Function, blocks: &[Range<u32>]) -> FxHashSet<Register> {
    let mut crossing: FxHashSet<_> = function.results.iter().copied().collect();
    let mut defined_in = vec![None; function.registers.len()];
    for block in blocks {
        for instruction in &function.body[block.start as usize..block.end as usize] {
            let reads = instruction.reads().into_iter();
            crossing.extend(
                reads.filter(|register| defined_in[register.0 as usize] != Some(block.start)),
            );
            for register in instruction.writes().into_iter().filter(|_| instruction.guard.is_none())
            {
                defined_in[register.0 as usize] = Some(block.start);
            }
        }
    }
    crossing
}

impl Uses {
    fn round(&mut self, contents: Contents) {
        self.rounded.extend(contents.iter().flatten().map(|product| product.pc));
    }

    /// The product that the sum at `pc` fuses with, and which operand it is. Of two, the first
    /// wins.
    fn fused(&self, pc: u32) -> Option<(usize, Product)> {
        let operands = self.sums.get(&pc)?;
        (0..2).find_map(|at| Some((at, operands[at].filter(|it| !self.rounded.contains(&it.pc))?)))
    }
}

struct Walk<'a> {
    contractible: &'a Contractible,
    /// The registers that hold a product of the current block.
    contents: FxHashMap<Register, Contents>,
    /// The place of each register's latest write.
    written_at: Vec<Option<u32>>,
    uses: Uses,
}

impl Walk<'_> {
    fn step(&mut self, pc: u32, instruction: &Instruction) {
        let result = self.follow(pc, instruction);
        if result.is_none() {
            for register in instruction.reads() {
                self.uses.round(self.held(Operand::Register(register)));
            }
        }
        for register in instruction.writes() {
            self.written_at[register.0 as usize] = Some(pc);
            let before = match result {
                Some(contents @ ([Some(_), _] | [_, Some(_)])) => {
                    self.contents.insert(register, contents)
                }
                _ => self.contents.remove(&register),
            };
            if instruction.guard.is_some() {
                self.uses.round(before.unwrap_or_default());
            }
        }
    }

    fn held(&self, operand: Operand) -> Contents {
        operand
            .register()
            .and_then(|register| self.contents.get(&register).copied())
            .unwrap_or_default()
    }

    /// What the result holds, or `None` if the instruction needs its operands rounded.
    fn follow(&mut self, pc: u32, instruction: &Instruction) -> Option<Contents> {
        let Operation::Compute { op, ref operands, .. } = instruction.operation else {
            return None;
        };
        let may_fuse = self.contractible.contains(&instruction.origin);
        let first = self.held(operands[0]);
        match op {
            Compute::Float(FloatOp::Add | FloatOp::Sub, ty, mode) if may_fuse => {
                self.note_sum(pc, ty, mode, [first, self.held(operands[1])])?;
                Some([None; 2])
            }
            _ if instruction.guard.is_some() => None,
            Compute::Float(FloatOp::Mul, ty, FloatMode { flush, saturate: false, .. })
                if may_fuse =>
            {
                let factors = [operands[0], operands[1]];
                factors.into_iter().for_each(|factor| self.uses.round(self.held(factor)));
                let is_constant = factors.iter().all(|factor| factor.register().is_none());
                Some([
                    (!is_constant).then_some(Product { pc, ty, flush, factors, negated: false }),
                    None,
                ])
            }
            Compute::Float(FloatOp::Neg, ty, _) => match first {
                [Some(product), None] if product.ty == ty => {
                    Some([Some(Product { negated: !product.negated, ..product }), None])
                }
                _ => None,
            },
            Compute::Move(_) => Some(first),
            // These two are the steps of packed arithmetic.
            Compute::Pack(_) if may_fuse => Some([first[0], self.held(operands[1])[0]]),
            Compute::Unpack { index, .. } if may_fuse && first[1].is_some() => {
                Some([first[usize::from(index)], None])
            }
            _ => None,
        }
    }

    fn note_sum(
        &mut self,
        pc: u32,
        ty: Type,
        mode: FloatMode,
        operands: [Contents; 2],
    ) -> Option<()> {
        let products = operands.map(|[product, _]| product);
        let fits = |product: &Product| product.ty == ty && product.flush == mode.flush;
        let is_doubled = matches!(products, [Some(a), Some(b)] if a.pc == b.pc);
        let has_pair = operands.iter().any(|[_, high]| high.is_some());
        if is_doubled || has_pair || !products.iter().flatten().all(fits) {
            return None;
        }
        for product in products.into_iter().flatten() {
            let mut registers = product.factors.into_iter().filter_map(Operand::register);
            if registers.any(|register| self.written_at[register.0 as usize] >= Some(product.pc)) {
                self.uses.outliving.insert(product.pc);
            }
            self.uses.sums.insert(pc, products);
        }
        Some(())
    }
}

fn rewrite(function: &mut Function, uses: &Uses) {
    let mut new_places = Vec::with_capacity(function.body.len());
    let mut saved_factors = FxHashMap::default();
    for (pc, mut instruction) in (0..).zip(std::mem::take(&mut function.body)) {
        new_places.push(function.body.len() as u32);
        let origin = instruction.origin;
        if let Operation::Compute { op: Compute::Float(op, ty, _), operands, .. } =
            &mut instruction.operation
        {
            let mut emit = |op, operand| intermediate(function, origin, op, operand);
            if uses.outliving.contains(&pc) && !uses.rounded.contains(&pc) {
                saved_factors
                    .insert(pc, [0, 1].map(|at| emit(Compute::Move(ty.width()), operands[at])));
            }
            if let Some((at, product)) = uses.fused(pc) {
                let [a, b] = saved_factors.get(&product.pc).copied().unwrap_or(product.factors);
                let negation = Compute::Float(FloatOp::Neg, *ty, FloatMode::default());
                let mut signed =
                    |operand, negated| if negated { emit(negation, operand) } else { operand };
                let subtracts = *op == FloatOp::Sub;
                let b = signed(b, product.negated != (subtracts && at == 1));
                let addend = signed(operands[1 - at], subtracts && at == 0);
                *op = FloatOp::Fma;
                *operands = smallvec![a, b, addend];
            }
        }
        function.body.push(instruction);
    }
    for target in function.body.iter_mut().flat_map(|it| it.operation.jump_targets_mut()) {
        *target = new_places[*target as usize];
    }
}

fn intermediate(function: &mut Function, origin: u32, op: Compute, operand: Operand) -> Operand {
    if let Operand::Immediate(bits) = operand {
        return Operand::Immediate(op.evaluate([bits, 0, 0, 0]));
    }
    let result = Register(function.registers.len() as u32);
    function.registers.push(op.result_width());
    let operation = Operation::Compute { op, result, operands: smallvec![operand] };
    function.body.push(Instruction { guard: None, operation, origin });
    Operand::Register(result)
}
