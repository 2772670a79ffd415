//! Guesses that a quotient is the same in all lanes, from the range in which they lie.

use super::Vectoriser;
use super::guess::{Guess, MAX_CHANGES, MAX_DEPTH};
use crate::ir::{Lanewise, Op, Value};

/// If `holds`, the active lanes lie between `first` and `last`, which are not negative.
#[derive(Clone, Copy)]
struct Range {
    first: Value,
    last: Value,
    holds: Value,
    /// An estimate of `last - first`.
    travel: f64,
}

impl Vectoriser<'_> {
    /// Guesses that the first and the last lane have the same quotient, and so all between.
    pub(super) fn guess_quotient(&mut self, value: Value, depth: u32) -> Option<Guess> {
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
        let (guess, stride) = self.rising(guess)?;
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
}
