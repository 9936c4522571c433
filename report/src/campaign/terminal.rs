//! A campaign in one screen of text.

use std::path::Path;

use super::Summary;
use crate::Ending;
use crate::text::{printable, short, some_of, wrap};

const WIDTH: usize = 100;
const FINDINGS_MAX: usize = 6;

impl Summary<'_> {
    /// The findings and the setups that have none. `dir` is the campaign's folder.
    pub fn terminal(&self, dir: &Path) -> String {
        let path = |name: &str| printable(&dir.join(name).to_string_lossy()).into_owned();
        let mut lines = vec![self.heading()];
        lines.extend([self.extent()].iter().chain(&self.gaps()).flat_map(|text| wrap(text, WIDTH)));
        lines.push(String::new());
        for (finding, n) in self.findings.iter().zip(1..).take(FINDINGS_MAX) {
            let (place, title, rate) = (finding.place(), finding.title(), finding.rate());
            let (during, witness) = (finding.circumstances(), finding.witness());
            let remarks = [
                Some(format!("in {rate}")),
                (!during.is_empty()).then(|| format!("during {during}")),
                (!witness.is_empty()).then(|| format!("witness of {witness}")),
                finding.recipe().map(|recipe| format!("recipe of {}", recipe.size())),
            ];
            let remarks = Vec::from_iter(remarks.into_iter().flatten()).join("; ");
            let last_words = finding.symptom().detail.lines().last().map(|last| short(last, 300));
            let last_words = last_words.filter(|_| finding.kind() != Ending::Violation);
            lines.extend(wrap(&format!("{n}. {place}: {title}"), WIDTH));
            let details = [remarks].into_iter().chain(last_words);
            let details = details.flat_map(|text| wrap(&text, WIDTH - 3));
            lines.extend(details.map(|line| format!("   {line}")));
        }
        if let Some(more @ 1..) = self.findings.len().checked_sub(FINDINGS_MAX) {
            lines.push(format!("... and {more} more"));
        }
        lines.extend(self.findings.first().map(|_| String::new()));
        let clean = self.setups().filter_map(|(name, seen)| {
            let (&worst, passes) = seen.endings.last_key_value()?;
            (worst == Ending::Pass).then(|| format!("{name} ({passes})"))
        });
        let clean = Vec::from_iter(clean);
        if !clean.is_empty() {
            lines.extend(wrap(&format!("Passed every run: {}", some_of(&clean, 6)), WIDTH));
        }
        lines.push(format!("Report    {}", path("index.html")));
        lines.extend(self.findings.first().map(|_| format!("Archives  {}", path("findings"))));
        lines.join("\n")
    }
}
