//! A progress bar that appears, on a terminal, once a check has taken a while.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use linchpin_checker::{Phase, Progress};

/// A check that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Meter {
    pub start: Instant,
    bar: OnceLock<ProgressBar>,
}

impl Meter {
    pub(super) fn new() -> Self {
        Meter { start: Instant::now(), bar: OnceLock::new() }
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
        let bar = self.bar.get_or_init(ProgressBar::no_length);
        if bar.message() != doing {
            let template = match total {
                Some(_) => "{spinner} {msg} {bar:30} {human_pos}/{human_len} {elapsed}",
                None => "{spinner} {msg} {human_pos} operations",
            };
            bar.set_style(ProgressStyle::with_template(template).expect("a fixed template"));
            bar.reset();
            bar.set_message(doing);
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        bar.set_length(total.unwrap_or(0));
        bar.set_position(done);
    }

    pub(super) fn clear(&self) {
        if let Some(bar) = self.bar.get() {
            bar.finish_and_clear();
        }
    }
}
