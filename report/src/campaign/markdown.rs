//! `summary.md`, for a CI job's summary. Links to files would be dead there, so it names them.

use super::{Finding, Summary, counted};
use crate::markdown::{escape, fence, folded};
use crate::text::number;

/// A job's summary holds 1 MiB.
const FINDINGS_MAX: usize = 30;

impl Summary<'_> {
    /// The text of `summary.md`: one screen, with the details folded.
    pub fn markdown(&self) -> String {
        let mut blocks = vec![format!("## {}", self.heading()), self.extent()];
        blocks.extend(self.gaps().iter().map(|gap| format!("> **{}**", escape(gap))));
        let shown = self.findings.iter().zip(1..).take(FINDINGS_MAX);
        if !self.findings.is_empty() {
            let row = |(found, n): (&Finding, usize)| {
                let (title, place) = (found.title(), found.place());
                [n.to_string(), title, place, found.rate(), found.circumstances(), found.witness()]
            };
            let head = ["", "Finding", "Store", "Seen in", "During", "Witness"];
            blocks.push(table(head, shown.clone().map(row)));
        }
        if self.findings.len() > FINDINGS_MAX {
            blocks.push("The other findings are in `index.html`.".to_owned());
        }
        blocks.extend(shown.map(|(found, n)| folded(&format!("Finding {n}"), &details(found))));
        let rows = self.setups().map(|(name, seen)| {
            [name, seen.tally(), number(seen.operations), counted(&seen.faults)]
        });
        let coverage = table(["Setup", "Runs", "Operations", "Faults"], rows);
        blocks.push(if self.coverage.len() > 8 { folded("Setups", &coverage) } else { coverage });
        blocks.join("\n\n") + "\n"
    }
}

fn details(finding: &Finding) -> String {
    let (story, quoted) = finding.story();
    let mut blocks = vec![escape(&story)];
    blocks.extend((!quoted.is_empty()).then(|| fence("text", &quoted.join("\n"))));
    blocks.extend(finding.recipe().map(|recipe| recipe.markdown()));
    blocks.extend(finding.commands().map(|commands| fence("sh", &commands)));
    blocks.push(format!("To attach to an issue: `{}`", finding.archive()));
    blocks.join("\n\n")
}

fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = rows.map(|row| row.map(|cell| escape(&cell)).join(" | "));
    let lines = [head.join(" | "), ["---"; N].join(" | ")].into_iter().chain(rows);
    lines.map(|line| format!("| {line} |")).collect::<Vec<_>>().join("\n")
}
