//! Interns call stacks, as the sanitizers' stack depot does, so that a record in shadow memory
//! names its instruction and all callers in four bytes.

use std::sync::Arc;

use ptxrun_machine::program::Site;
use ptxrun_observe::Listing;
use rustc_hash::FxHashMap;

use crate::finding::Frame;

/// Identifies an instruction together with the calls that led to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place(u32);

/// All call stacks that have been seen in the process.
#[derive(Default)]
pub struct Places {
    /// For each stack, its innermost instruction and the stack of the call that it is in.
    all: Vec<(Arc<Listing>, Site, Option<Place>)>,
    /// The inverse of `all`, with a listing's number in place of the listing.
    numbers: FxHashMap<(usize, Site, Option<Place>), Place>,
}

impl Places {
    /// Returns the identifier of an instruction within a call, or within the kernel itself.
    #[inline]
    pub fn of(&mut self, listing: &Arc<Listing>, site: Site, caller: Option<Place>) -> Place {
        *self.numbers.entry((listing.number, site, caller)).or_insert_with(|| {
            self.all.push((Arc::clone(listing), site, caller));
            Place(self.all.len() as u32 - 1)
        })
    }

    /// Interns a whole stack, which has the instruction first and then each call that led to it.
    pub fn of_stack(
        &mut self,
        listing: &Arc<Listing>,
        stack: impl DoubleEndedIterator<Item = Site>,
    ) -> Place {
        stack.rfold(None, |caller, site| Some(self.of(listing, site, caller))).unwrap_or_default()
    }

    /// Returns the instruction and then each call that led to it.
    pub fn stack(&self, place: Place) -> Vec<Site> {
        let chain = std::iter::successors(Some(place), |place| self.all[place.0 as usize].2);
        chain.map(|place| self.all[place.0 as usize].1).collect()
    }

    /// Returns the PTX text of the innermost instruction.
    pub fn instruction(&self, place: Place) -> String {
        let (listing, site, _) = &self.all[place.0 as usize];
        listing.ptx_text(*site)
    }

    /// Symbolises a stack, innermost first, with a frame for each inlined function too.
    pub fn frames(&self, place: Place) -> Vec<Frame> {
        let listing = &self.all[place.0 as usize].0;
        let mut frames = Vec::new();
        for site in self.stack(place) {
            let module = &listing.module;
            let (function, statement) = listing.statement(site);
            let ptx_line = Some(listing.ptx_line(site));
            let positions = listing.positions(site);
            let mut names = module.function_names(function, statement).into_iter();
            let mut frame = |file: &str, line, text| Frame {
                function: names.next().unwrap_or_else(|| listing.function(site).name.clone()),
                file: Some(file.into()),
                line,
                ptx_line,
                text,
            };
            if positions.is_empty() {
                frames.push(frame(
                    &module.module.source().name,
                    ptx_line,
                    Some(listing.ptx_text(site)),
                ));
            }
            frames.extend(
                positions.into_iter().map(|it| frame(module.file(it), Some(it.line), None)),
            );
        }
        frames.dedup();
        frames
    }
}
