//! Guesses that a varying value is affine in this vector, and tests the guess with scalar code.
//!
//! A flat index that is taken apart by `/` and `%`, scaled by a parameter, or clamped at a border
//! has no shape at compile time. Yet in most vectors all lanes have one quotient, the parameter is
//! 1, and no lane is clamped. A few scalar operations on the first and the last lane show that, and
//! then an access needs neither a gather nor the vector arithmetic of its indices.

use rustc_hash::FxHashMap;

use super::Vectoriser;
use super::address::Base;
use crate::copy::copy_node;
use crate::ir::{Args, Function, Lanewise, Op, ThreadOp, Ty, Value, VectorOp};
use crate::plan::Shapes;

/// The deepest formula that is followed.
pub const MAX_DEPTH: u32 = 40;
/// Lanes that are closer than this cannot wrap around twice in a vector.
const MAX_STRIDE: i64 = 1 << 24;
/// A quotient is guessed to be uniform only if it changes in at most this share of the vectors.
pub const MAX_CHANGES: f64 = 0.34;

/// If `holds`, each active lane `i` has `first + stride * i`. All three are scalars.
#[derive(Clone, Copy)]
pub struct Guess {
    pub first: Value,
    pub stride: Value,
    pub holds: Value,
}

/// The guesses of the current block.
pub type Guesses = FxHashMap<Value, Option<Guess>>;

/// Whether the lanes of a value seem to differ only by integer arithmetic on the thread index. One
/// that follows from loaded numbers is taken to scatter.
pub fn is_index(function: &Function, shapes: &Shapes, value: Value) -> bool {
    index_steps(function, shapes, value).is_some()
}

/// Returns the varying values from which an index is made, up to a limit.
fn index_steps(function: &Function, shapes: &Shapes, value: Value) -> Option<Vec<Value>> {
    const MAX_VISITS: usize = 48;
    let mut seen = vec![value];
    let mut next = 0;
    while let Some(&value) = seen.get(next).filter(|_| next < MAX_VISITS) {
        match function[value].op {
            Op::Lanewise(Lanewise::Float(_)) => return None,
            Op::Lanewise(_) | Op::Phi | Op::Thread(ThreadOp::Restore(_)) => {}
            _ => return None,
        }
        for &arg in function[value].args.iter().filter(|&&arg| shapes.varies(arg)) {
            seen.extend((!seen.contains(&arg)).then_some(arg));
        }
        next += 1;
    }
    Some(seen)
}

impl Vectoriser<'_> {
    /// Guesses `start` plus the terms of an address.
    pub(super) fn guess_sum(&mut self, start: Value, base: &Base) -> Option<Guess> {
        let mut sum = self.uniform_guess(start);
        for term in &base.terms {
            let guess = self.guess(term.value, 0).or_else(|| self.observe_rejoined(term.value))?;
            let guess = self.resized(guess, base.ty, term.extension == Some(true));
            let b = &mut self.b;
            let [first, stride] = [guess.first, guess.stride].map(|it| b.mul(it, term.factor));
            sum = Guess {
                first: b.add(sum.first, first),
                stride: b.add(sum.stride, stride),
                holds: b.and(sum.holds, guess.holds),
            };
        }
        (self.b.constant(sum.holds) != Some(0)).then_some(sum)
    }

    /// Whether it pays to look at the lanes of a value that has no formula here.
    fn is_worth_observing(&self, value: Value) -> bool {
        const LARGE_FUNCTION_NODES: usize = 2000;
        self.source[value].ty != Ty::Bool
            && is_index(self.source, self.shapes, value)
            && (self.source.nodes.len() < LARGE_FUNCTION_NODES
                || self.flow.tree.loops.depth(self.block) > 0)
    }

    /// Looks at the lanes of an index that is made of quotients and remainders. Those may change in
    /// every vector, and yet be joined to a contiguous index again.
    fn observe_rejoined(&mut self, value: Value) -> Option<Guess> {
        let is_quotient =
            |it: &Value| matches!(self.source[*it].op, Op::Lanewise(Lanewise::Div { .. }));
        let steps = index_steps(self.source, self.shapes, value)?;
        let is_rejoined = steps.iter().any(is_quotient) && !self.addresses.changes_in_a_loop(value);
        (is_rejoined && self.is_worth_observing(value)).then_some(())?;
        let guess = self.observe(value);
        self.guesses.insert(value, Some(guess));
        Some(guess)
    }

    /// Takes the stride from the first two lanes of a vector, and tests it on all.
    fn observe(&mut self, value: Value) -> Guess {
        let ty = self.source[value].ty;
        let lanes = self.lanes(value);
        let zero = self.b.int(Ty::I32, 0);
        let numbers = self.spread(zero, 1);
        let b = &mut self.b;
        let first = b.across(VectorOp::FirstLane, lanes);
        let words = b.resize(lanes, Ty::I32, false);
        let one = b.int(Ty::I32, 1);
        let args = [b.splat(words), b.splat(one)];
        let second = b.node(Op::Vector(VectorOp::Permute), Ty::I32, true, &args);
        let [first_word, second] =
            [b.resize(first, Ty::I32, false), b.across(VectorOp::FirstLane, second)];
        let stride = b.sub(second, first_word);
        let stride = b.resize(stride, ty, true);
        let numbers = b.resize(numbers, ty, false);
        let distances = b.mul(numbers, stride);
        let expected = b.add(distances, first);
        let matches = b.equal(lanes, expected);
        Guess { first, stride, holds: b.across(VectorOp::All, matches) }
    }

    pub(super) fn uniform_guess(&mut self, first: Value) -> Guess {
        Guess { first, stride: self.b.int(self.b[first].ty, 0), holds: self.b.int(Ty::Bool, 1) }
    }

    pub(super) fn constant_stride(&self, guess: Guess) -> Option<i64> {
        Some(self.b[guess.stride].ty.signed(self.b.constant(guess.stride)?))
    }

    pub(super) fn last_of(&mut self, guess: Guess) -> Value {
        let travel = self.b.mul(guess.stride, i64::from(self.routine.lanes) - 1);
        self.b.add(guess.first, travel)
    }

    fn provided(&mut self, guess: Guess, condition: Value) -> Guess {
        Guess { holds: self.b.and(guess.holds, condition), ..guess }
    }

    pub(super) fn guess(&mut self, value: Value, depth: u32) -> Option<Guess> {
        let ty = self.source[value].ty;
        if let Some(stride) = self.shapes.of(value).stride() {
            let guess = self.uniform_guess(self.kept(value));
            return Some(Guess { stride: self.b.int(ty, stride), ..guess });
        }
        if let Some(&known) = self.guesses.get(&value).or(self.uniform_loads.get(&value)) {
            return known;
        }
        let guess = match self.source[value].op {
            Op::Lanewise(op) if depth < MAX_DEPTH => self.guess_operation(value, op, depth + 1),
            Op::Phi | Op::Thread(ThreadOp::Restore(_)) => {
                self.is_worth_observing(value).then(|| self.observe(value))
            }
            _ => None,
        };
        self.guesses.insert(value, guess);
        guess
    }

    fn guess_operation(&mut self, value: Value, op: Lanewise, depth: u32) -> Option<Guess> {
        use Lanewise::*;
        let node = &self.source[value];
        match op {
            Select => {
                let condition = self.guess(node.args[0], depth)?;
                let is_rare = self.source[node.args[0]].op == Op::Lanewise(Equal);
                return self.guess_choice(condition, is_rare, [node.args[1], node.args[2]], depth);
            }
            Shr { .. } | Div { .. } if let Some(quotient) = self.guess_quotient(value, depth) => {
                return Some(quotient);
            }
            _ => {}
        }
        let operands = node.args.iter().map(|&arg| self.guess(arg, depth));
        let operands: smallvec::SmallVec<[Guess; 3]> = operands.collect::<Option<_>>()?;
        let [x, y] = [operands[0], operands[operands.len() - 1]];
        let is_uniform = |guess: Guess| self.constant_stride(guess) == Some(0);
        let (all_uniform, uniform) =
            (operands.iter().all(|&it| is_uniform(it)), [x, y].map(is_uniform));
        let holds = operands[1..].iter().fold(x.holds, |all, it| self.b.and(all, it.holds));
        let firsts: Args = operands.iter().map(|it| it.first).collect();
        let stride = match op {
            _ if all_uniform => self.b.int(node.ty, 0),
            Add | Sub => self.b.lanewise(op, &[x.stride, y.stride]),
            Mul | Shl if uniform[1] => self.b.lanewise(op, &[x.stride, y.first]),
            Mul if uniform[0] => self.b.mul(x.first, y.stride),
            Low | Extend { .. } => {
                return Some(self.resized(x, node.ty, op == Extend { signed: true }));
            }
            Less { signed } => return self.guess_order(x, y, signed),
            Equal if self.source[node.args[0]].ty != Ty::Bool => return self.guess_equality(x, y),
            Min { signed } | Max { signed } => {
                let order = self.guess_order(x, y, signed)?;
                let at = usize::from(op == Max { signed });
                return self.guess_choice(order, false, [node.args[at], node.args[1 - at]], depth);
            }
            And if uniform[1] => return self.guess_low_bits(x, y),
            _ => return None,
        };
        let origin = self.b.origin;
        let first = copy_node(&mut self.b, node, &firsts);
        self.b.origin = origin;
        Some(Guess { first, stride, holds })
    }

    /// Converts between the two widths. An extended value is affine if its last lane has not wrapped.
    fn resized(&mut self, guess: Guess, ty: Ty, signed: bool) -> Guess {
        let resized = Guess {
            first: self.b.resize(guess.first, ty, signed),
            stride: self.b.resize(guess.stride, ty, true),
            holds: guess.holds,
        };
        if self.b[guess.first].ty.bits() >= ty.bits() || self.constant_stride(guess) == Some(0) {
            return resized;
        }
        let [narrow, wide] = [guess, resized].map(|it| self.last_of(it));
        let narrow = self.b.resize(narrow, ty, signed);
        let agrees = self.b.equal(narrow, wide);
        self.provided(resized, agrees)
    }

    /// Makes sure that the lanes of a guess rise by small steps, or not at all. Also returns the
    /// stride, or 1 if that is unknown.
    pub(super) fn rising(&mut self, guess: Guess) -> Option<(Guess, i64)> {
        let is_small = self.b.below(guess.stride, MAX_STRIDE);
        let stride = self.constant_stride(guess).unwrap_or(1);
        (0..MAX_STRIDE).contains(&stride).then(|| (self.provided(guess, is_small), stride))
    }

    /// Returns the first and the last lane, and the test that the lanes between do not wrap.
    fn ends(&mut self, guess: Guess, signed: bool) -> Option<([Value; 2], Value)> {
        let falls =
            self.constant_stride(guess).is_some_and(|stride| (-MAX_STRIDE..0).contains(&stride));
        let guess = if falls { guess } else { self.rising(guess)?.0 };
        let ends = [guess.first, self.last_of(guess)];
        let backwards = if falls { ends } else { [ends[1], ends[0]] };
        let wraps = self.b.lanewise(Lanewise::Less { signed }, &backwards);
        let steady = self.b.not(wraps);
        Some((ends, self.b.and(guess.holds, steady)))
    }

    /// Guesses that `x < y` is the same in all lanes.
    fn guess_order(&mut self, x: Guess, y: Guess, signed: bool) -> Option<Guess> {
        let (x, x_holds) = self.ends(x, signed)?;
        let (y, y_holds) = self.ends(y, signed)?;
        let [first, last] =
            [0, 1].map(|end| self.b.lanewise(Lanewise::Less { signed }, &[x[end], y[end]]));
        let differs = self.b.xor(first, last);
        let same = self.b.not(differs);
        let steady = self.b.and(x_holds, y_holds);
        Some(Guess { holds: self.b.and(steady, same), ..self.uniform_guess(first) })
    }

    /// Guesses that two values with different strides meet in no lane.
    fn guess_equality(&mut self, x: Guess, y: Guess) -> Option<Guess> {
        let closing = self.constant_stride(x)?.checked_sub(self.constant_stride(y)?)?;
        let travel = i64::from(i16::try_from(closing).ok()?).abs() * i64::from(self.routine.lanes);
        let [behind, ahead] = if closing > 0 { [x, y] } else { [y, x] };
        let gap = self.b.sub(ahead.first, behind.first);
        let meets = self.b.below(gap, travel.max(1));
        let [never, apart] = [self.b.int(Ty::Bool, 0), self.b.not(meets)];
        let both = self.b.and(x.holds, y.holds);
        Some(Guess { holds: self.b.and(both, apart), ..self.uniform_guess(never) })
    }

    /// Guesses a choice between two values. Unless they have one stride, it bets against a condition
    /// that is rare, and else on the side that moves, since the other is likely to be a clamp.
    fn guess_choice(
        &mut self,
        condition: Guess,
        is_rare: bool,
        sides: [Value; 2],
        depth: u32,
    ) -> Option<Guess> {
        let guesses = sides.map(|side| self.guess(side, depth));
        let is_fixed =
            |guess: Option<Guess>| guess.is_none_or(|it| self.constant_stride(it) == Some(0));
        let guess = match guesses {
            [Some(yes), Some(no)] if yes.stride == no.stride => Guess {
                first: self.b.select(condition.first, yes.first, no.first),
                stride: no.stride,
                holds: self.b.select(condition.first, yes.holds, no.holds),
            },
            _ => {
                let side = usize::from(is_rare || !is_fixed(guesses[1]) || is_fixed(guesses[0]));
                let guess = guesses[side].filter(|_| !self.shapes.is_uniform(sides[side]))?;
                let is_taken = self.b.xor(condition.first, side as i64);
                self.provided(guess, is_taken)
            }
        };
        Some(self.provided(guess, condition.holds))
    }

    /// Guesses that `x & mask` keeps its stride, as it does between two multiples of a power of two.
    fn guess_low_bits(&mut self, x: Guess, mask: Guess) -> Option<Guess> {
        let stride = i16::try_from(self.constant_stride(x)?).ok().filter(|&it| it > 0)?;
        let travel = i64::from(stride) * (i64::from(self.routine.lanes) - 1);
        if self.b.constant(mask.first).is_some_and(|it| travel as f64 > it as f64 * MAX_CHANGES) {
            return None;
        }
        let b = &mut self.b;
        let above = b.add(mask.first, 1);
        let gaps = b.and(mask.first, above);
        let first = b.and(x.first, mask.first);
        let room = b.sub(mask.first, first);
        let carries = b.below(room, travel);
        let [is_low, stays] = [b.equal(gaps, 0), b.not(carries)];
        let holds = [mask.holds, is_low, stays].into_iter().fold(x.holds, |all, it| b.and(all, it));
        (b.constant(holds) != Some(0)).then_some(Guess { first, stride: x.stride, holds })
    }

    /// Emits the path on which a guess has failed, with the vector arithmetic of its address made
    /// anew. Otherwise what such paths of several accesses share would be computed on the common one.
    pub(super) fn with_own_indices(
        &mut self,
        base: &Base,
        is_rare: bool,
        emit: impl FnOnce(&mut Self),
    ) {
        const MAX_NODES: usize = 64;
        let mut nodes = Vec::new();
        let mut work: Vec<_> = base.terms.iter().map(|term| term.value).collect();
        while let Some(value) = work.pop().filter(|_| nodes.len() < MAX_NODES) {
            let node = &self.source[value];
            if matches!(node.op, Op::Lanewise(_))
                && self.shapes.varies(value)
                && !nodes.contains(&value)
            {
                nodes.push(value);
                work.extend(&node.args);
            }
        }
        nodes.sort_unstable();
        let shared: Vec<_> = nodes.iter().map(|value| self.values[value.index()]).collect();
        let (origin, first_block) = (self.b.origin, self.b.blocks.len());
        let start = self.b.block;
        nodes.iter().for_each(|&value| self.translate(value));
        self.b.origin = origin;
        emit(self);
        if is_rare {
            let blocks = &mut self.b.function.blocks;
            blocks[start].cold = true;
            blocks[first_block..].iter_mut().for_each(|block| block.cold = true);
        }
        nodes.iter().zip(shared).for_each(|(value, old)| self.values[value.index()] = old);
    }
}
