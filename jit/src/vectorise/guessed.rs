//! Accesses that try a likely layout of their lanes first, and gather or scatter where it fails.

use ptxrun_analysis::BlockId;
use ptxrun_machine::space::Space;
use smallvec::{SmallVec, smallvec};

use super::Vectoriser;
use super::address::stride_in;
use super::arrangements::Arrangement;
use super::guess::Guess;
use super::locate::{MAX_STRIDE, Place};
use super::span::{Span, needs_the_host};
use crate::ir::{Lanewise, Value};

/// Lanes whose stride is unknown are tested for lying as far apart as a record up to this size.
const MAX_RECORD_BYTES: i64 = 64;

type Strides = SmallVec<[i64; 3]>;

/// How the lanes of an access are likely to lie.
pub enum Likely {
    /// They have one of the strides that are worth code of their own.
    Strided(Guess, Strides),
    /// Their arrangement is certain, and the guess is that all are in bounds, even idle ones.
    Arranged(Arrangement),
}

impl Likely {
    pub fn is_uniform(&self) -> bool {
        matches!(self, Self::Strided(_, strides) if strides[..] == [0])
    }
}

impl Vectoriser<'_> {
    /// Guesses the lanes of a span that would otherwise be gathered or scattered.
    pub(super) fn guess_layout(&mut self, span: &Span, reads: bool) -> Option<Likely> {
        if needs_the_host(span.access)
            || span.space == Space::Local
            || self.routine.lanes == 1
            || span.tabulated.is_some()
            || stride_in(self.shapes, span.base.ty, &span.base.terms).is_some()
            || self.row_stride(span).is_some()
        {
            return None;
        } else if let Some(arrangement) = self.arrangement(span) {
            return (!span.proved).then_some(Likely::Arranged(arrangement));
        }
        let bytes = i64::from(span.access.bytes);
        let start = self.relative_start(span);
        let guess = self.guess_sum(start, &span.base)?;
        let mut strides: Strides = match self.b.constant(guess.stride) {
            Some(stride) => smallvec![span.base.ty.signed(stride)],
            None if span.space == Space::Shared => smallvec![bytes],
            None => smallvec![bytes, span.extent().min(MAX_RECORD_BYTES), 0],
        };
        strides.dedup();
        strides.retain(|&mut it| {
            it.unsigned_abs() <= MAX_STRIDE as u64 && it % bytes == 0 && (reads || it != 0)
        });
        (!strides.is_empty()).then_some(Likely::Strided(guess, strides))
    }

    /// Emits `access` where the lanes lie as is likely and are in bounds, which must end its block.
    /// Then emits `otherwise` for the other vectors.
    pub(super) fn access_by_guess(
        &mut self,
        span: &Span,
        likely: &Likely,
        access: impl Fn(&mut Self, Place),
        otherwise: impl FnOnce(&mut Self),
    ) {
        let failed = self.b.new_block();
        let is_rare = match likely {
            Likely::Strided(guess, strides) => {
                self.try_strides(span, *guess, strides, failed, access);
                // A stride that is unknown may well never be the one that was hoped for.
                self.constant_stride(*guess).is_some()
            }
            Likely::Arranged(arrangement) => {
                let place = self.locate_arranged(span, arrangement, failed);
                access(self, place);
                !self.may_overhang(span)
            }
        };
        self.b.block = failed;
        self.with_own_indices(&span.base, is_rare, otherwise);
    }

    fn try_strides(
        &mut self,
        span: &Span,
        guess: Guess,
        strides: &[i64],
        failed: BlockId,
        access: impl Fn(&mut Self, Place),
    ) {
        let last = i64::from(self.routine.lanes) - 1;
        self.require_all(guess.holds, failed);
        for &stride in strides {
            let next = self.b.new_block();
            let matches = self.b.equal(guess.stride, stride);
            self.b.require(matches, next);
            let lowest = self.b.add(guess.first, (stride * last).min(0));
            let fits = self.fits(span, lowest, span.extent() + stride.abs() * last);
            self.b.require(fits, failed);
            let pointer = self.host_pointer(span, guess.first);
            self.prefetch(span, pointer, stride, self.routine.lanes);
            access(self, Place { pointer, stride: stride as i32, index: None, is_arranged: false });
            self.b.block = next;
        }
        self.b.enter(failed);
    }

    /// Requires a conjunction part by part, since a test and a branch cost less than a truth value.
    pub(super) fn require_all(&mut self, condition: Value, otherwise: BlockId) {
        const MAX_BRANCHES: usize = 12;
        let mut parts = vec![condition];
        let mut at = 0;
        while let Some(&part) = parts.get(at).filter(|_| parts.len() < MAX_BRANCHES) {
            match self.b.operands::<2>(part, Lanewise::And) {
                Some(both) => {
                    parts.remove(at);
                    parts.extend(
                        both.into_iter().filter(|it| !parts.contains(it)).collect::<Vec<_>>(),
                    );
                }
                None => at += 1,
            }
        }
        parts.sort_unstable();
        parts.into_iter().for_each(|part| self.b.require(part, otherwise));
    }
}
