//! Detects when a waiting launch reads what the host or another launch has written.
//!
//! No replay can repeat such a write, so history starts anew there. The detection starts only when
//! a launch first yields, so other launches pay nothing for it.

use ptxrun_emulator::{AccessKind, MemoryAccess};
use ptxrun_machine::lanes_of;
use ptxrun_machine::memory::DeviceMemory;
use ptxrun_machine::program::Order;
use ptxrun_machine::space::Space;
use rustc_hash::FxHashMap;

/// The words of global memory that a launch reads with volatile, strong or atomic accesses.
pub struct Polls<'a> {
    memory: &'a DeviceMemory,
    has_begun: bool,
    is_replaying: bool,
    /// What the launch last saw or left in each polled word, by address.
    words: FxHashMap<u64, [u8; 4]>,
    /// The polled words that the launch has written since `words` was brought up to date.
    written: Vec<u64>,
    /// Whether the launch has read a value that came from outside.
    is_surprised: bool,
}

impl<'a> Polls<'a> {
    pub fn new(memory: &'a DeviceMemory) -> Self {
        Self {
            memory,
            has_begun: false,
            is_replaying: false,
            words: FxHashMap::default(),
            written: Vec::new(),
            is_surprised: false,
        }
    }

    /// Starts the detection, and returns whether it had begun already.
    pub fn begin(&mut self) -> bool {
        std::mem::replace(&mut self.has_begun, true)
    }

    pub fn set_replaying(&mut self, is_replaying: bool) {
        self.is_replaying = is_replaying;
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.has_begun && !self.is_replaying
    }

    /// Returns whether the launch has read a value from outside since the last call.
    pub fn take_surprise(&mut self) -> bool {
        std::mem::take(&mut self.is_surprised)
    }

    /// Reads back what the launch has left in the polled words that it wrote.
    pub fn settle(&mut self) {
        for address in std::mem::take(&mut self.written) {
            self.words.insert(address, self.word(address));
        }
    }

    /// Returns what the polled words hold. Their order stays the same until another word is polled.
    pub fn sample(&self) -> Vec<[u8; 4]> {
        self.words.keys().map(|&address| self.word(address)).collect()
    }

    /// Reads all polled words anew, and returns whether one is not as the launch last saw or left
    /// it.
    pub fn refresh(&mut self) -> bool {
        self.settle();
        let found = self.sample();
        self.words
            .values_mut()
            .zip(found)
            .fold(false, |any, (known, it)| any | (std::mem::replace(known, it) != it))
    }

    /// Notes an access that is about to happen, and returns whether a word has changed from
    /// outside.
    #[inline(never)]
    pub fn see(&mut self, access: &MemoryAccess, lanes: u32) -> bool {
        self.settle();
        let polls = access.kind != AccessKind::Store && access.order != Order::Weak
            || matches!(access.kind, AccessKind::Atomic(_));
        for (_, first) in lanes_of(lanes)
            .map(|lane| access.target(lane))
            .filter(|(space, _)| *space == Space::Global)
        {
            for address in (first & !3..first.saturating_add(access.bytes.into())).step_by(4) {
                if polls {
                    let word = self.word(address);
                    self.is_surprised |=
                        self.words.insert(address, word).is_some_and(|known| known != word);
                }
                if access.kind != AccessKind::Load && self.words.contains_key(&address) {
                    self.written.push(address);
                }
            }
        }
        self.is_surprised
    }

    fn word(&self, address: u64) -> [u8; 4] {
        let mut word = [0; 4];
        let _the_access_will_fault = self.memory.read(address, &mut word);
        word
    }
}
