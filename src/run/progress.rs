//! Shows a run as it goes: a bar on a terminal, and otherwise a line now and then.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use linchpin_histories::FaultStatus;
use linchpin_nemesis::Status;
use linchpin_report::printable;
use linchpin_workloads::Recorder;

use crate::console;

const TICK: Duration = Duration::from_millis(100);
const TEMPLATE: &str = "{spinner} {bar:20} {prefix}\n  {wide_msg}";

/// Goes on until it is dropped. With `verbose`, each fault gets a line of its own.
pub async fn show(recorder: &Recorder, status: Status, time: Duration, verbose: bool) {
    let style = ProgressStyle::with_template(TEMPLATE).expect("a fixed template");
    let bar = ProgressBar::new(time.as_millis() as u64).with_style(style);
    let (began, mut news) = (Instant::now(), status.subscribe());
    let between_lines = (time / 12).clamp(Duration::from_secs(5), Duration::from_secs(60));
    let mut next_line = between_lines;
    loop {
        tokio::time::sleep(TICK).await;
        let (elapsed, tally) = (began.elapsed(), recorder.tally());
        let clock = format!("{:5.1} s", elapsed.as_secs_f64());
        let leader = status.leader().map(|node| format!(", leader {node}")).unwrap_or_default();
        let (ok, fail, info) = (tally.ok, tally.fail, tally.info);
        let counts = format!("{clock}  {ok} ok, {fail} failed, {info} unknown{leader}");
        let faults = status.faults().join("; ");
        let faults = printable(if faults.is_empty() { "no fault" } else { &faults }).into_owned();
        while verbose && let Ok(fault) = news.try_recv() {
            if fault.status != FaultStatus::Skipped {
                bar.suspend(|| console::note(format_args!("{clock}  {}", printable(&fault.text))));
            }
        }
        if bar.is_hidden() && !verbose && elapsed >= next_line {
            console::note(format_args!("{counts}; {faults}"));
            next_line += between_lines;
        }
        bar.set_prefix(counts);
        bar.set_message(faults);
        bar.set_position(elapsed.as_millis() as u64);
    }
}
