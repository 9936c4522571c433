//! Shows a campaign as it goes: a bar on a terminal, and otherwise a line now and then.

use std::collections::BTreeSet;
use std::time::Duration;

use humantime::format_duration;
use indicatif::{ProgressBar, ProgressStyle};
use linchpin_report::{Ending, Run, printable};

use super::home::Home;
use crate::console;

const TEMPLATE: &str = "{spinner} {bar:20} {prefix}\n  {wide_msg}";
const STEPS: u64 = 1000;

/// The bar goes when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    between_lines: Duration,
    next_line: Duration,
    tally: String,
    /// The setups and symptoms that have had their line.
    announced: BTreeSet<(usize, String)>,
}

impl Progress {
    /// For a campaign that has used `spent` of its `time`.
    pub fn new(home: &Home, spent: Duration, time: Duration) -> Progress {
        let style = ProgressStyle::with_template(TEMPLATE).expect("a fixed template");
        let between_lines = (time / 20).clamp(Duration::from_secs(10), Duration::from_secs(300));
        Progress {
            bar: ProgressBar::new(STEPS).with_style(style),
            between_lines,
            next_line: spent + between_lines,
            tally: home.summary().tally(),
            announced: BTreeSet::new(),
        }
    }

    /// Counts the latest run, and prints a line if it shows something new.
    pub fn ended(&mut self, home: &Home, run: &Run) {
        self.tally = home.summary().tally();
        let Some(symptom) = run.symptoms.first().filter(|_| run.ending > Ending::Pass) else {
            return;
        };
        if self.announced.insert((run.setup, symptom.name.clone())) {
            let (setup, what) =
                (&home.campaign.setups[run.setup].name, symptom.detail.lines().next());
            let line = format!("{}: {setup}: {}", run.folder, what.unwrap_or_default());
            self.bar.suspend(|| console::note(printable(&line)));
        }
    }

    /// `done` is the share of the work, from 0 to 1. `running` names the runs under way.
    pub fn show(&mut self, spent: Duration, done: f64, running: &[String]) {
        let clock = format_duration(Duration::from_secs(spent.as_secs()));
        let line = format!("{:3.0}%  {clock}  {}", 100.0 * done.min(1.0), self.tally);
        if self.bar.is_hidden() && spent >= self.next_line {
            console::note(&line);
            self.next_line = spent + self.between_lines;
        }
        self.bar.set_prefix(line);
        self.bar.set_message(printable(&running.join("; ")).into_owned());
        self.bar.set_position((done * STEPS as f64) as u64);
    }
}
