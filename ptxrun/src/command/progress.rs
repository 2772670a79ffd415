//! Shows one line of progress during a long run, if standard error is a terminal.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The time before the line first appears, so that a short run shows nothing.
const QUIET_START: Duration = Duration::from_secs(2);
/// The time between updates of the line.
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
        // Nothing is sent: dropping the sender after `work` ends the thread.
        let (_sender, end) = channel::<()>();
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
