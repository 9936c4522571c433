//! `index.html`: findings first, then coverage and every run.

use base64::prelude::{BASE64_STANDARD, Engine};
use linchpin_checker::Verdict;
use maud::{Markup, html};

use super::{Finding, Run, Summary, counted, span};
use crate::Ending;
use crate::style::{Document, Section, facts};
use crate::text::{capital, count, number, short};

/// Gives a run's `witness.svg`, if it has one.
type Pictures<'a> = &'a dyn Fn(&Run) -> Option<Vec<u8>>;

impl Summary<'_> {
    /// The text of `index.html`. It loads nothing, and links to the runs beside it.
    pub fn page(&self, pictures: Pictures) -> String {
        let (class, mark) = match self.verdict() {
            Verdict::Linearizable => ("linearizable", '✓'),
            Verdict::Violation => ("violation", '✕'),
            Verdict::Inconclusive => ("inconclusive", '?'),
        };
        let header = html! {
            header.verdict.(class) {
                h1 { (mark) " " (self.heading()) }
                p { (self.extent()) }
                @for gap in self.gaps() { p { strong { (gap) } } }
            }
        };
        let findings = self.findings.first().map(|_| self.findings_section(pictures));
        let findings = findings.map(|body| Section { id: "findings", name: "Findings", body });
        let others = [
            Section { id: "coverage", name: "Coverage", body: self.coverage_section() },
            Section { id: "runs", name: "Every run", body: self.runs_section() },
        ];
        Document {
            title: format!("linchpin campaign: {}", self.heading()),
            header,
            sections: findings.into_iter().chain(others).collect(),
            style: include_str!("../../assets/campaign.css"),
            script: "",
        }
        .render()
    }

    fn findings_section(&self, pictures: Pictures) -> Markup {
        let numbered = || self.findings.iter().zip(1..);
        let rows = html! {
            @for (finding, n) in numbered() {
                tr {
                    td { a href={ "#finding-" (n) } { (n) ". " (finding.title()) } }
                    td { (badge(finding.kind())) }
                    td { code { (finding.place()) } }
                    td { (finding.rate()) }
                    td { (finding.circumstances()) }
                    td { (finding.witness()) }
                }
            }
        };
        html! {
            (table(&["Finding", "Kind", "Store", "Seen in", "During the episode", "Witness"], rows))
            @for (finding, n) in numbered() { (article(finding, n, pictures)) }
        }
    }

    fn coverage_section(&self) -> Markup {
        let total = &self.total;
        let setups = html! {
            @for (name, seen) in self.setups() {
                tr {
                    td { code { (name) } }
                    td { (seen.tally()) }
                    td { (span(seen.testing_seconds)) }
                    td { (number(seen.operations)) }
                    td { (counted(&seen.faults)) }
                }
            }
        };
        let started = self.campaign.parts.iter().map(|part| short(&part.started, 40)).min();
        let share =
            total.overhead_seconds / (total.overhead_seconds + total.testing_seconds).max(1.0);
        let mut known = vec![
            ("Started".to_owned(), started.unwrap_or_default()),
            ("First seed".to_owned(), self.campaign.seed.to_string()),
            ("Set-up and teardown".to_owned(), format!("{:.0}% of the time", 100.0 * share)),
        ];
        for (program, versions) in &total.versions {
            let label = format!("Version of {}", short(program, 40));
            known.extend(versions.iter().map(|version| (label.clone(), short(version, 200))));
        }
        html! {
            (table(&["Setup", "Runs", "Under load", "Operations", "Faults applied"], setups))
            (facts(&known))
            h3 { "How often each situation was reached" }
            ul.reached {
                @for (situation, &times) in &total.reached {
                    li { (capital(&short(situation, 100))) span.number { (number(times)) } }
                }
            }
        }
    }

    fn runs_section(&self) -> Markup {
        let names = Vec::from_iter(self.setups().map(|(name, _)| name));
        let rows = html! {
            @for run in &self.runs {
                tr.quiet-run[run.ending <= Ending::Pass] {
                    td { a href=(run.link()) { (run.seed) } }
                    td { code { (names[run.setup]) } }
                    td { (badge(run.ending)) }
                    td { (span(run.seconds)) }
                    td { @if let Some(symptom) = run.symptoms.first() { (short(&symptom.name, 100)) } }
                }
            }
        };
        html! {
            label { input #troubled type="checkbox"; " Only runs with a finding" }
            (table(&["Seed", "Setup", "Ending", "Took", "Symptom"], rows))
        }
    }
}

fn article(finding: &Finding, n: usize, pictures: Pictures) -> Markup {
    let ((story, quoted), example, forms) = (finding.story(), finding.example(), finding.forms());
    let picture = (finding.kind() == Ending::Violation).then(|| pictures(example)).flatten();
    let rows = html! {
        @for form in &forms {
            tr {
                td { (capital(&short(form.name, 160))) }
                td { (short(form.episode.unwrap_or("none known"), 60)) }
                td { (form.hits) }
                td { a href=(form.example.link()) { "seed " (form.example.seed) } }
            }
        }
    };
    html! {
        article #{ "finding-" (n) } {
            h3 { (n) ". " (finding.title()) " · " code { (finding.place()) } }
            p {
                "Seen in " (finding.rate()) ". The example is seed " (example.seed) ": "
                a href=(example.link()) { @if example.has_report { "full report" } @else { "output" } }
                @if picture.is_some() {
                    " · " a href={ (example.folder) "/witness.md" } { "text for an issue" }
                }
                " · " a href=(finding.archive()) { "archive to attach" }
            }
            @if let Some(picture) = picture {
                // As an image it can run nothing, whoever wrote the file.
                .scroll {
                    img alt=(story) src={ "data:image/svg+xml;base64," (BASE64_STANDARD.encode(picture)) };
                }
            } @else {
                p { (story) }
            }
            @if !quoted.is_empty() { pre { (quoted.join("\n")) } }
            @if let Some(recipe) = finding.recipe() { (recipe.html()) }
            @if let Some(commands) = finding.commands() { pre { (commands) } }
            @if forms.len() > 1 {
                details {
                    summary { "It showed in " (count(forms.len(), "way")) }
                    (table(&["Symptom", "Episode", "Runs", "Smallest example"], rows))
                }
            }
        }
    }
}

fn badge(ending: Ending) -> Markup {
    let tone = match ending {
        Ending::Pass => "calm",
        Ending::CutOff => "plain",
        Ending::Violation => "alarming",
        _ => "doubtful",
    };
    html! { span.badge.(tone) { (ending) } }
}

fn table(head: &[&str], rows: Markup) -> Markup {
    html! {
        .scroll {
            table {
                thead { tr { @for name in head { th scope="col" { (name) } } } }
                tbody { (rows) }
            }
        }
    }
}
