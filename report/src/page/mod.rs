//! `report.html`: the verdict, the witness, and the run around it. Its size has a bound, whatever
//! the history's, and only the timeline needs a script.

mod charts;
mod coverage;
mod timeline;
mod witness;

use linchpin_checker::Verdict;
use maud::{Markup, html};

use crate::Account;
use crate::files::Exchanges;
use crate::finding::Finding;
use crate::style::{Document, Section};
use crate::text::capital;

/// Witnesses drawn for each anomaly, and in all.
const DRAWN_MAX: (usize, usize) = (4, 12);

/// The whole file.
pub fn render(account: &Account, exchanges: &Exchanges) -> String {
    let drawn = drawn(account);
    let timeline = timeline::render(account, &drawn);
    let script = if timeline.is_some() { include_str!("../../assets/timeline.js") } else { "" };
    let sections = [
        ("witness", "Witness", witness::earliest(account, exchanges)),
        ("violations", "All violations", witness::all(account, &drawn, exchanges)),
        ("over-time", "Over time", charts::render(account)),
        ("timeline", "Timeline", timeline),
        ("coverage", "Coverage", Some(coverage::render(account))),
        ("errors", "Errors", coverage::errors(account)),
        ("again", "To see it again", Some(coverage::provenance(account))),
    ];
    let present =
        |(id, name, body): (_, _, Option<Markup>)| Some(Section { id, name, body: body? });
    Document {
        title: format!("{}: {}", capital(account.verdict_word()), account.subject()),
        header: verdict(account),
        sections: sections.into_iter().filter_map(present).collect(),
        style: include_str!("../../assets/report.css"),
        script,
    }
    .render()
}

fn verdict(account: &Account) -> Markup {
    let (heading, meaning) = match account.verdict() {
        Verdict::Linearizable => (
            "✓ Linearizable",
            "Some order of the operations agrees with every reply and with real time.",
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
