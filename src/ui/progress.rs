//! Live progress on a terminal. Elsewhere only the plain lines show.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub(super) fn suspend<T>(print: impl FnOnce() -> T) -> T {
    BARS.suspend(print)
}

/// One live line, which goes away when dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn bar(steps: usize) -> Self {
        let bar = ProgressBar::new(steps as u64);
        Self::start(bar, "{bar:30} {pos}/{len} {elapsed} {wide_msg}")
    }

    pub fn spinner(message: impl Into<String>) -> Self {
        let spinner = ProgressBar::new_spinner().with_message(message.into());
        Self::start(spinner, "{spinner} {elapsed:>4} {wide_msg}")
    }

    fn start(bar: ProgressBar, template: &str) -> Self {
        let bar = BARS.add(bar);
        bar.set_style(ProgressStyle::with_template(template).expect("the template is a constant"));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self(bar)
    }

    pub fn set_position(&self, done: usize) {
        self.0.set_position(done as u64);
    }

    pub fn set_message(&self, message: impl Into<String>) {
        self.0.set_message(message.into());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        BARS.remove(&self.0);
    }
}
