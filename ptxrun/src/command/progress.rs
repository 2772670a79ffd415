//! One line about a long run, on a terminal only.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A run that is over sooner shows nothing.
const QUIET_START: Duration = Duration::from_secs(2);
const INTERVAL: Duration = Duration::from_millis(200);

/// Runs `work`, and meanwhile shows what `describe` says.
pub fn during<T>(work: impl FnOnce() -> T, describe: impl Fn() -> Option<String> + Send) -> T {
    let style =
        ProgressStyle::with_template("{elapsed} {wide_msg}").expect("the template is valid");
    let line = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    if line.is_hidden() {
        return work();
    }
    std::thread::scope(|scope| {
        let (_until_the_end, end) = channel::<()>();
        scope.spawn(move || {
            let mut pause = QUIET_START;
            while end.recv_timeout(std::mem::replace(&mut pause, INTERVAL))
                == Err(RecvTimeoutError::Timeout)
            {
                describe().into_iter().for_each(|text| line.set_message(text));
            }
        });
        work()
    })
}
