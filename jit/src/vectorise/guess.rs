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
use crate::ir::{Args, Lanewise, Op, ThreadOp, Ty, Value, VectorOp};

/// The deepest formula that is followed.
const MAX_DEPTH: u32 = 40;
/// A quotient is guessed to be uniform only if it changes in at most this share of the vectors.
const MAX_CHANGES: f64 = 0.34;

/// If `holds`, each active lane `i` has `first + stride * i`. All three are scalars.
#[derive(Clone, Copy)]
pub struct Guess {
    pub first: Value,
    pub stride: Value,
    pub holds: Value,
}

/// If `holds`, the active lanes lie between `first` and `last`, which are not negative.
#[derive(Clone, Copy)]
struct Range {
    first: Value,
    last: Value,
    holds: Value,
    /// An estimate of `last - first`.
    travel: f64,
}

/// The guesses of the current block.
pub type Guesses = FxHashMap<Value, Option<Guess>>;

impl Vectoriser<'_> {
    /// Guesses `start` plus the terms of an address, whose lanes would be contiguous at a stride of
    /// `bytes`.
    pub(super) fn guess_sum(&mut self, start: Value, base: &Base, bytes: u8) -> Option<Guess> {
        let varying = base.terms.iter().filter(|term| !self.shapes.is_uniform(term.value)).count();
        let mut sum = self.uniform_guess(start);
        for term in &base.terms {
            let guess = self.guess(term.value, 0).or_else(|| {
                let is_plausible = varying == 1
                    && term.factor > 0
                    && i64::from(bytes) % term.factor == 0
                    && self.may_be_consecutive(term.value, 0);
                is_plausible.then(|| self.observe(term.value, i64::from(bytes) / term.factor))
            })?;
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

    /// Whether it pays to compare the lanes of a value with consecutive numbers. Loaded indices,
    /// products, exclusive ors and other functions of the thread index alone are taken to scatter.
    fn may_be_consecutive(&self, value: Value, depth: u32) -> bool {
        let node = &self.source[value];
        let operands_may =
            || depth < 8 && node.args.iter().all(|&arg| self.may_be_consecutive(arg, depth + 1));
        !self.shapes.varies(value)
            || match node.op {
                _ if self.tables.of(value).is_some() => false,
                Op::Thread(op) => matches!(op, ThreadOp::Restore(_)),
                Op::Lanewise(Lanewise::Select) => {
                    node.args[1..].iter().any(|&arg| !self.shapes.varies(arg))
                }
                Op::Lanewise(Lanewise::Xor | Lanewise::Mul | Lanewise::Float(_)) => false,
                Op::Phi => true,
                _ => operands_may(),
            }
    }

    /// Tests a guess on the vector itself.
    fn observe(&mut self, value: Value, stride: i64) -> Guess {
        let lanes = self.lanes(value);
        let first = self.b.across(VectorOp::FirstLane, lanes);
        let expected = self.spread(first, stride);
        let matches = self.b.equal(lanes, expected);
        let differs = self.b.not(matches);
        let differs = self.b.and(self.mask, differs);
        let fails = self.b.across(VectorOp::Any, differs);
        Guess { first, stride: self.b.int(self.b[first].ty, stride), holds: self.b.not(fails) }
    }

    fn uniform_guess(&mut self, first: Value) -> Guess {
        Guess { first, stride: self.b.int(self.b[first].ty, 0), holds: self.b.int(Ty::Bool, 1) }
    }

    fn constant_stride(&self, guess: Guess) -> Option<i64> {
        Some(self.b[guess.stride].ty.signed(self.b.constant(guess.stride)?))
    }

    fn last_of(&mut self, guess: Guess) -> Value {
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

    /// Returns the first and the last lane, and the test that the lanes between do not wrap.
    fn ends(&mut self, guess: Guess, signed: bool) -> Option<([Value; 2], Value)> {
        let stride =
            self.constant_stride(guess).filter(|stride| stride.unsigned_abs() < 1 << 24)?;
        let ends = [guess.first, self.last_of(guess)];
        let backwards = if stride < 0 { ends } else { [ends[1], ends[0]] };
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

    /// Guesses that the first and the last lane have the same quotient, and so all between.
    fn guess_quotient(&mut self, value: Value, depth: u32) -> Option<Guess> {
        let dividend = self.guess(self.source[value].args[0], depth);
        if dividend.is_some_and(|it| self.constant_stride(it) == Some(0)) {
            return None;
        }
        let range = self.range_of_operation(value, depth).filter(|it| it.travel <= MAX_CHANGES)?;
        let same = self.b.equal(range.first, range.last);
        Some(Guess { holds: self.b.and(range.holds, same), ..self.uniform_guess(range.first) })
    }

    fn range(&mut self, value: Value, depth: u32) -> Option<Range> {
        let Some(guess) = self.guess(value, depth) else {
            return self.range_of_operation(value, depth + 1);
        };
        let stride = self.constant_stride(guess).filter(|stride| (0..1 << 24).contains(stride))?;
        let travel = stride as f64 * f64::from(self.routine.lanes - 1);
        let range =
            Range { first: guess.first, last: self.last_of(guess), holds: guess.holds, travel };
        let ends = self.b.or(range.first, range.last);
        Some(self.unless_negative(range, ends))
    }

    fn unless_negative(&mut self, range: Range, value: Value) -> Range {
        let is_negative = self.b.less(value, 0);
        let is_positive = self.b.not(is_negative);
        Range { holds: self.b.and(range.holds, is_positive), ..range }
    }

    /// Follows the steps into which compilers and libraries turn a division. None of them ever
    /// decreases as its operand grows.
    fn range_of_operation(&mut self, value: Value, depth: u32) -> Option<Range> {
        use Lanewise::*;
        let source = self.source;
        let (Op::Lanewise(op), &[mut x, mut y]) = (source[value].op, &source[value].args[..])
        else {
            return None;
        };
        let ty = source[value].ty;
        let is_high_product_of = |product: Value, x: Value| {
            matches!(source[product].op, Op::Lanewise(MulHigh { .. }))
                && source[product].args.contains(&x)
        };
        if matches!(op, Add | Mul | MulHigh { .. })
            && (self.shapes.is_uniform(x) || is_high_product_of(x, y))
        {
            (x, y) = (y, x);
        }
        let range = self.range(x, depth).filter(|_| depth < MAX_DEPTH)?;
        let apply = |this: &mut Self, op: Lanewise, others: [Value; 2], rate: f64| Range {
            first: this.b.lanewise(op, &[range.first, others[0]]),
            last: this.b.lanewise(op, &[range.last, others[1]]),
            travel: range.travel * rate,
            holds: range.holds,
        };
        if matches!(op, Add | Sub) && is_high_product_of(y, x) {
            let factor = source[y].args.iter().copied().find(|&it| self.shapes.is_uniform(it))?;
            let Op::Lanewise(product @ MulHigh { signed }) = source[y].op else { return None };
            let high = apply(self, product, [self.kept(factor); 2], 1.0);
            let sum = apply(self, op, [high.first, high.last], 1.0);
            return (op == Add || !signed).then(|| self.unless_negative(sum, sum.last));
        } else if op == Add {
            let other = self.range(y, depth)?;
            let sum = apply(self, op, [other.first, other.last], 1.0);
            let sum = Range {
                holds: self.b.and(sum.holds, other.holds),
                travel: sum.travel + other.travel,
                ..sum
            };
            return Some(self.unless_negative(sum, sum.last));
        }
        let by = self.shapes.is_uniform(y).then(|| self.kept(y))?;
        let constant = source.constant(y).map(|it| it as f64);
        // An unknown divisor is taken to be large.
        let (rate, needs_sign_test) = match op {
            Shr { .. } => (constant.map_or(0.0, |amount| (-amount).exp2()), false),
            Div { signed } => (constant.map_or(0.0, f64::recip), signed),
            MulHigh { signed } => (constant.map_or(1.0, |it| it / ty.mask() as f64), signed),
            Mul if source.is_exact(value) => (constant?, true),
            _ => return None,
        };
        let result = apply(self, op, [by; 2], rate);
        Some(if needs_sign_test { self.unless_negative(result, by) } else { result })
    }

    /// Emits the path on which a guess has failed, with the vector arithmetic of its address made
    /// anew. Otherwise what such paths of several accesses share would be computed on the common one.
    pub(super) fn with_own_indices(
        &mut self,
        base: &Base,
        guess: Guess,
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
        // A stride that is unknown may well never be the one that was hoped for.
        if self.constant_stride(guess).is_some() {
            let blocks = &mut self.b.function.blocks;
            blocks[start].cold = true;
            blocks[first_block..].iter_mut().for_each(|block| block.cold = true);
        }
        nodes.iter().zip(shared).for_each(|(value, old)| self.values[value.index()] = old);
    }
}
