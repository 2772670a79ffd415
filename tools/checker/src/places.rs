//! Numbers for instructions together with the calls that led to them.

use std::sync::Arc;

use ptxrun_machine::program::Site;
use ptxrun_observe::Listing;
use rustc_hash::FxHashMap;

use crate::finding::Frame;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place(u32);

#[derive(Default)]
pub struct Places {
    all: Vec<(Arc<Listing>, Site, Option<Place>)>,
    numbers: FxHashMap<(usize, Site, Option<Place>), Place>,
}

impl Places {
    #[inline]
    pub fn of(&mut self, listing: &Arc<Listing>, site: Site, caller: Option<Place>) -> Place {
        *self.numbers.entry((listing.number, site, caller)).or_insert_with(|| {
            self.all.push((Arc::clone(listing), site, caller));
            Place(self.all.len() as u32 - 1)
        })
    }

    /// `stack` has the instruction, then each call that led to it.
    pub fn of_stack(
        &mut self,
        listing: &Arc<Listing>,
        stack: impl DoubleEndedIterator<Item = Site>,
    ) -> Place {
        stack.rfold(None, |caller, site| Some(self.of(listing, site, caller))).unwrap_or_default()
    }

    /// The inverse of [`Self::of_stack`].
    pub fn stack(&self, place: Place) -> Vec<Site> {
        let chain = std::iter::successors(Some(place), |place| self.all[place.0 as usize].2);
        chain.map(|place| self.all[place.0 as usize].1).collect()
    }

    pub fn instruction(&self, place: Place) -> String {
        let (listing, site, _) = &self.all[place.0 as usize];
        listing.ptx_text(*site)
    }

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
