//! A progress bar that appears, on a terminal, once a check has taken a while.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use linchpin_checker::{Phase, Progress};

/// A check that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Meter {
    pub start: Instant,
    bar: Mutex<Option<ProgressBar>>,
}

impl Meter {
    pub(super) fn new() -> Self {
        Meter { start: Instant::now(), bar: Mutex::default() }
    }

    pub(super) fn reading(&self, operations: usize) {
        self.show("reading", operations as u64, None);
    }

    pub(super) fn checking(&self, Progress { phase, done, total }: Progress) {
        let doing = if phase == Phase::Check { "checking" } else { "shrinking" };
        self.show(doing, done, Some(total));
    }

    fn show(&self, doing: &'static str, done: u64, total: Option<u64>) {
        if self.start.elapsed() < PATIENCE {
            return;
        }
        let mut slot = self.bar.lock().unwrap_or_else(PoisonError::into_inner);
        let bar = slot.take().filter(|bar| bar.message() == doing).unwrap_or_else(|| {
            let template = match total {
                Some(_) => "{spinner} {msg} {bar:30} {human_pos}/{human_len} {elapsed}",
                None => "{spinner} {msg} {human_pos} operations",
            };
            let bar = ProgressBar::new(total.unwrap_or(0))
                .with_style(ProgressStyle::with_template(template).expect("a fixed template"))
                .with_message(doing)
                .with_position(done)
                .with_elapsed(self.start.elapsed());
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        bar.set_length(total.unwrap_or(0));
        bar.set_position(done);
        *slot = Some(bar);
    }

    /// A bar clears its line when it is dropped.
    pub(super) fn clear(&self) {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}
