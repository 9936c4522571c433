//! The verdict as plain text that fits one screen.

use linchpin_checker::explain::ArrowKind;
use linchpin_histories::{Outcome, Stamp};

use crate::finding::{Finding, Row};
use crate::text::{capital, columns, printable, short, wrap};
use crate::{Account, Written};

const WIDTH: usize = 100;
const ROWS_MAX: usize = 10;
const STEPS_MAX: usize = 4;
/// The columns that the timeline's bars may take, if their events allow.
const BARS_WIDTH: usize = 36;

impl Account<'_> {
    /// The verdict and the earliest violation, ending in a newline. A pass takes one line.
    ///
    /// With `written`, it also says where the files are, and which could not be made.
    pub fn terminal(&self, written: Option<&Written>) -> String {
        let mut lines =
            vec![format!("{}: {} ({})", self.source(), self.verdict_word(), self.tally())];
        if let Some(run) = self.checked.run.filter(|run| !run.faults.is_empty()) {
            let kinds = run.faults.iter().map(|(kind, n)| format!("{} {n}", short(kind, 16)));
            lines.extend(hang("Faults applied: ", &kinds.collect::<Vec<_>>().join(", ")));
        }
        for doubt in self.doubts() {
            lines.extend(hang("  ", &capital(&doubt)));
        }
        let several = self.several().map(|several| format!("{several}. The earliest:"));
        if let Some(violation) = self.checked.report.violations.first() {
            lines.extend(several.iter().flat_map(|several| wrap(several, WIDTH)));
            lines.push(String::new());
            let unexplained = || wrap(&self.unexplained(violation), WIDTH);
            lines.extend(self.findings.first().map_or_else(unexplained, finding));
            lines.extend(written.map(|_| String::new()));
        }
        lines.extend(written.into_iter().flat_map(files));
        lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
    }
}

/// `text` after `lead`, with its further lines indented as far.
fn hang(lead: &str, text: &str) -> Vec<String> {
    let indent = " ".repeat(columns(lead));
    let lines = wrap(text, WIDTH - indent.len()).into_iter().enumerate();
    lines.map(|(at, line)| format!("{}{line}", if at == 0 { lead } else { &indent })).collect()
}

fn finding(finding: &Finding) -> Vec<String> {
    let (rows, remark) = finding.some_rows(ROWS_MAX);
    let explanation = &finding.explanation;
    let mut lines = vec![format!("{}, in {}:", finding.title, finding.size()), String::new()];
    lines.extend(timeline(&rows));
    lines.extend(remark.map(|remark| format!("  {remark}")));
    lines.push(String::new());
    let story = explanation.sentences.join(" ");
    lines.extend(wrap(&story, WIDTH));
    // The bars show real time, and the sentences the contradiction. That leaves the deductions.
    let deductions = explanation
        .arrows
        .iter()
        .filter(|arrow| arrow.kind == ArrowKind::Observed && !story.contains(&arrow.text));
    if deductions.clone().next().is_some() {
        let steps = explanation.arrows.iter().filter(|arrow| arrow.kind != ArrowKind::RealTime);
        if steps.clone().count() <= STEPS_MAX {
            lines.extend(steps.flat_map(|step| hang("  - ", &step.text)));
        }
    }
    lines.extend(explanation.hints.iter().flat_map(|hint| hang("Hint: ", hint)));
    lines.extend(finding.conditions.first().map(|_| String::new()));
    let conditions = finding.conditions.iter();
    lines.extend(conditions.flat_map(|(label, text)| hang(&format!("{label:<9}"), text)));
    lines
}

/// One bar a row. Events are evenly spaced, in their true order.
pub(crate) fn timeline(rows: &[&Row]) -> Vec<String> {
    let end = |row: &Row| match row.op.outcome {
        Outcome::Info => Stamp::NEVER.position,
        _ => row.op.done.position,
    };
    let mut events: Vec<_> = rows.iter().flat_map(|row| [row.op.call.position, end(row)]).collect();
    events.sort_unstable();
    events.dedup();
    let step = (BARS_WIDTH / events.len().max(1)).clamp(1, 4);
    let column = |position| step * events.partition_point(|&event| event < position);
    let widest = |text: for<'a> fn(&'a Row) -> &'a str| {
        rows.iter().map(|row| columns(text(row))).max().unwrap_or(0)
    };
    let (names, whos) = (widest(|row| &row.name), widest(|row| &row.who));
    let bars = step * events.len().saturating_sub(1) + 1;
    let room = WIDTH.saturating_sub(names + whos + bars + 8).max(24);
    let line = |row: &&Row| {
        let (from, to) = (column(row.op.call.position), column(end(row)));
        let (fill, cap) = match row.op.outcome {
            Outcome::Ok | Outcome::Mismatch => ("-", "]"),
            Outcome::Fail => ("-", "x"),
            Outcome::Info => (".", "?"),
        };
        let bar = format!("{:from$}[{}{cap}", "", fill.repeat(to.saturating_sub(from + 1)));
        let mark = if row.culprit { '>' } else { ' ' };
        let Row { name, who, .. } = row;
        format!(
            "{mark} {who:whos$}  {bar:bars$}  {name:names$}  {}",
            short(&row.detail(room), room)
        )
    };
    rows.iter().map(line).collect()
}

fn files(written: &Written) -> Vec<String> {
    let path = |name: &str| printable(&written.dir.join(name).to_string_lossy()).into_owned();
    let has = |name| written.files.contains(&name);
    let mut lines = Vec::new();
    if let Some(first) = ["witness.md", "witness.jsonl"].into_iter().find(|name| has(name)) {
        let beside =
            written.files.iter().filter(|name| name.starts_with("witness") && **name != first);
        let beside: Vec<_> = beside.copied().collect();
        let beside =
            if beside.is_empty() { String::new() } else { format!(" (and {})", beside.join(", ")) };
        lines.push(format!("Witness  {}{beside}", path(first)));
    }
    lines.extend(has("report.html").then(|| format!("Report   {}", path("report.html"))));
    lines.extend(written.problems.iter().map(|problem| format!("Warning: {}", printable(problem))));
    lines
}
