//! The violations: the earliest in full, and the others counted by anomaly.

use linchpin_checker::explain;
use maud::{Markup, html};

use crate::files::Exchanges;
use crate::finding::{Finding, Row, keys};
use crate::text::{capital, short};
use crate::{Account, picture, style};

const EXCHANGE_MAX: usize = 1_000;
/// Violations listed under each anomaly.
const LISTED_MAX: usize = 4;

/// The earliest violation, if there is one.
pub fn earliest(account: &Account, exchanges: &Exchanges) -> Option<Markup> {
    let violation = account.checked.report.violations.first()?;
    Some(html! {
        @if let Some(first) = account.findings.first() {
            (finding(account, first, 0, exchanges))
            h3 { "Check the witness alone" }
            pre { (account.recheck_command()) }
        } @else {
            p.story { (account.unexplained(violation)) " No witness was made." }
        }
    })
}

fn finding(account: &Account, finding: &Finding, rank: usize, exchanges: &Exchanges) -> Markup {
    let explanation = &finding.explanation;
    let (rows, remark) = finding.some_rows(picture::ROWS_MAX);
    let wire: Vec<_> =
        rows.iter().filter_map(|row| Some((row, exchanges.get(&row.op.call.index)?))).collect();
    html! {
        p.story { strong { (finding.title) ". " } (explanation.sentences.join(" ")) }
        @for hint in &explanation.hints { p.hint { strong { "Hint: " } (hint) } }
        div.scroll.drawing tabindex="0" { (picture::inline(account, finding)) }
        div.columns {
            @if !explanation.arrows.is_empty() {
                div {
                    h3 { "The arrows: what must come before what" }
                    ol.steps {
                        @for arrow in &explanation.arrows {
                            li.(picture::class(arrow.kind)) { (arrow.text) }
                        }
                    }
                }
            }
            @if !finding.conditions.is_empty() {
                div { h3 { "The cluster at the time" } (style::facts(&finding.conditions)) }
            }
        }
        h3 { "The witness: " (finding.size()) }
        p.quiet {
            "No order explains these, whatever the rest of the history holds. "
            "An operation is named by the index of its invocation. "
            @if let Some(remark) = remark { (remark) " " }
            a href="#timeline" data-witness=(rank) { "Show them in the timeline." }
        }
        (operations(account, &rows))
        @if !wire.is_empty() {
            details.wire {
                summary { "Requests and replies" }
                @for (row, exchange) in wire {
                    pre {
                        strong { (row.name) }
                        "\n→ " (short(exchange.request.trim(), EXCHANGE_MAX))
                        "\n← " (short(exchange.reply.trim(), EXCHANGE_MAX))
                    }
                }
            }
        }
    }
}

fn operations(account: &Account, rows: &[&Row]) -> Markup {
    let clock = account.clock();
    let notes = rows.iter().any(|row| !row.note.is_empty());
    html! {
        div.scroll { table {
            thead { tr {
                th { "Operation" } th { "Values" } th { "By" }
                th.number { "Began" } th.number { "Returned" } th.number { "Lines in the file" }
                @if notes { th { "Note" } }
            } }
            tbody { @for row in rows {
                tr.culprit[row.culprit] {
                    th { (row.name) }
                    td { code { (short(&row.detail(200), 400)) } }
                    td { (row.who) }
                    td.number { (clock.show(row.recorded.call)) }
                    td.number { (clock.show(row.recorded.done)) }
                    td.number { (row.lines()) }
                    @if notes { td { (row.note) } }
                }
            } }
        } }
    }
}

/// Every violation by anomaly, if there are several. Those in `drawn` unfold.
pub fn all(account: &Account, drawn: &[&Finding], exchanges: &Exchanges) -> Option<Markup> {
    let (history, several) = (account.checked.history, account.several()?);
    Some(html! {
        p { (several) ". There may be more: one violation can hide another." }
        @for group in account.groups() {
            h3 { (capital(&group.name)) }
            @for &violation in group.violations.iter().take(LISTED_MAX) {
                @let op = &history.operations[violation.culprit];
                @let keys = keys(history, &violation.keys);
                @let line = html! {
                    (capital(&explain::name(op))) @if !keys.is_empty() { " on " (keys) }
                    ", at " (account.clock().show(op.done))
                };
                @match drawn.iter().position(|f| std::ptr::eq(f.violation, violation)) {
                    Some(0) => p.further { (line) ": " a href="#witness" { "shown above" } },
                    Some(rank) => details.further {
                        summary { (line) }
                        (finding(account, drawn[rank], rank, exchanges))
                    },
                    None => p.further { (line) },
                }
            }
            (super::coverage::rest(group.violations.len(), LISTED_MAX))
        }
    })
}
