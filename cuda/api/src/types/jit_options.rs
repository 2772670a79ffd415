//! The options of the driver's compiler and linker. Most tune machine code, and so have no effect
//! here.

use std::time::Instant;

use ptxrun_runtime::Error;

use super::call::Call;
use super::pointers::List;
use super::status::{Result, require};

const WALL_TIME: u32 = 2;

const INFO_LOG: u32 = 3;
const ERROR_LOG: u32 = 5;
const GLOBAL_SYMBOL_COUNT: u32 = 19;
const LTO: u32 = 20;
const LAST: u32 = 35;

pub type Keys = List<u32>;

/// A value for each key, in the place of a pointer. Some are results. Only C code can make one.
#[repr(transparent)]
pub struct Values(*mut usize);

/// The options of one call. The caller keeps the values and the logs valid for as long as this is
/// used.
#[derive(Clone)]
pub struct JitOptions {
    /// Each key, with its value at first and the address of that value.
    given: Vec<(u32, usize, usize)>,
    start: Instant,
}

impl JitOptions {
    pub fn new(call: Call, count: u32, keys: Keys, values: Values) -> Result<Self> {
        require(count == 0 || !values.0.is_null())?;
        // SAFETY: the caller passed a value for each key.
        let read = |(at, key)| unsafe { (key, values.0.add(at).read(), values.0.add(at) as usize) };
        let given = keys.read(count as usize)?.into_iter().enumerate().map(read).collect();
        let options = Self { given, start: Instant::now() };
        require(options.given.iter().all(|&(key, ..)| key <= LAST))?;
        for (key, what) in
            [(LTO, "link-time optimisation"), (GLOBAL_SYMBOL_COUNT, "binding symbols to the host")]
        {
            if options.get(key).is_some_and(|(value, _)| value as u32 != 0) {
                return Err(call.not_implemented(what));
            }
        }
        Ok(options)
    }

    /// Writes the logs and the time for a step that has ended so.
    pub fn conclude<T>(&self, outcome: std::result::Result<T, Error>) -> Result<T> {
        self.log(INFO_LOG, "");
        self.log(ERROR_LOG, &outcome.as_ref().err().map(Error::to_string).unwrap_or_default());
        self.set(WALL_TIME, (self.start.elapsed().as_secs_f32() * 1e3).to_bits() as usize);
        Ok(outcome?)
    }

    fn get(&self, wanted: u32) -> Option<(usize, usize)> {
        self.given.iter().find(|&&(key, ..)| key == wanted).map(|&(_, value, place)| (value, place))
    }

    fn set(&self, key: u32, value: usize) {
        if let Some((_, place)) = self.get(key) {
            // SAFETY: the place is in the caller's array of values.
            unsafe { (place as *mut usize).write(value) };
        }
    }

    /// Writes a log. The key of its size follows that of its buffer.
    fn log(&self, key: u32, text: &str) {
        let (Some((buffer @ 1.., _)), Some((size, _))) = (self.get(key), self.get(key + 1)) else {
            return;
        };
        let Some(room) = (size as u32 as usize).checked_sub(1) else { return };
        let text = &text[..text.floor_char_boundary(room)];
        // SAFETY: the caller's buffer has room for these bytes and the NUL.
        unsafe {
            (buffer as *mut u8).copy_from_nonoverlapping(text.as_ptr(), text.len());
            (buffer as *mut u8).add(text.len()).write(0);
        }
        self.set(key + 1, text.len());
    }
}
