//! `report.html`: the verdict, the witness, and the run around it. Its size has a bound, whatever
//! the history's, and only the timeline needs a script.

mod witness;

use linchpin_checker::Verdict;
use maud::{Markup, html};

use crate::Account;
use crate::files::Exchanges;
use crate::finding::Finding;
use crate::style::Document;
use crate::text::capital;

/// Witnesses drawn for each anomaly, and in all.
const DRAWN_MAX: (usize, usize) = (4, 12);

/// The whole file.
pub fn render(account: &Account, exchanges: &Exchanges) -> String {
    let violations = account.checked.report.violations.len();
    let sections = [
        (violations > 0, ("witness", "Witness")),
        (violations > 1, ("violations", "All violations")),
    ];
    let sections: Vec<_> = sections.into_iter().filter(|s| s.0).map(|s| s.1).collect();
    let document = Document {
        title: &format!("{}: {}", capital(account.verdict_word()), account.source()),
        sections: &sections,
        style: include_str!("../../assets/report.css"),
        script: "",
    };
    document.render(&html! {
        (verdict(account))
        (witness::render(account, exchanges))
    })
}

fn verdict(account: &Account) -> Markup {
    let (heading, meaning) = match account.verdict() {
        Verdict::Linearizable => (
            "✓ Linearizable",
            "One order of the operations agrees with every reply and with real time.",
        ),
        Verdict::Violation => (
            "✕ Not linearizable",
            "No order of the operations agrees with every reply and with real time.",
        ),
        Verdict::Inconclusive => ("? Inconclusive", "No violation was found, but this is no pass."),
    };
    html! {
        header.verdict.(account.verdict_word()) {
            h1 { (heading) }
            p {
                (meaning)
                @for doubt in account.doubts() { " " (capital(&doubt)) "." }
                @if let Some(several) = account.several() { " " (several) "." }
            }
            p { strong { (account.subject()) } " · " (account.tally()) }
        }
    }
}

/// The findings that get a picture: the earliest of each anomaly.
fn drawn<'a, 'b>(account: &'a Account<'b>) -> Vec<&'a Finding<'b>> {
    let mut drawn: Vec<&Finding> = Vec::new();
    for finding in &account.findings {
        let alike = drawn.iter().filter(|f| f.explanation.anomaly == finding.explanation.anomaly);
        if alike.count() < DRAWN_MAX.0 && drawn.len() < DRAWN_MAX.1 {
            drawn.push(finding);
        }
    }
    drawn
}
