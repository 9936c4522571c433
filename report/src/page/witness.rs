//! The violations: the earliest in full, and the others counted by anomaly.

use linchpin_checker::explain;
use maud::{Markup, html};

use crate::files::Exchanges;
use crate::finding::{Finding, Row, keys};
use crate::text::{capital, count, number, short};
use crate::{Account, picture, style};

const ROWS_MAX: usize = 24;
const EXCHANGE_MAX: usize = 1_000;
/// Violations listed under each anomaly.
const LISTED_MAX: usize = 20;

/// The section, or nothing if there is no violation.
pub fn render(account: &Account, exchanges: &Exchanges) -> Markup {
    let Some(earliest) = account.checked.report.violations.first() else { return html! {} };
    html! {
        section #witness {
            @if let Some(first) = account.findings.first() {
                h2 { (first.title) }
                (finding(account, first, exchanges))
                h3 { "Check the witness alone" }
                pre { (account.recheck_command()) }
            } @else {
                h2 { "No witness" }
                p.story { (account.unexplained(earliest)) }
            }
        }
        @if account.checked.report.violations.len() > 1 { (all(account, exchanges)) }
    }
}

fn finding(account: &Account, finding: &Finding, exchanges: &Exchanges) -> Markup {
    let explanation = &finding.explanation;
    let (rows, remark) = finding.some_rows(ROWS_MAX);
    let wire: Vec<_> =
        rows.iter().filter_map(|row| Some((row, exchanges.get(&row.op.call.index)?))).collect();
    html! {
        p.story { (explanation.sentences.join(" ")) }
        @for hint in &explanation.hints { p.hint { strong { "Hint: " } (hint) } }
        div.scroll tabindex="0" { (picture::inline(account, finding)) }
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
            @if let Some(remark) = remark { (remark) }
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

fn all(account: &Account, exchanges: &Exchanges) -> Markup {
    let (history, drawn) = (account.checked.history, super::drawn(account));
    html! {
        section #violations {
            h2 { (count(account.checked.report.violations.len(), "violation")) }
            p.quiet { "There may be more: one violation can hide another." }
            @for group in account.groups() {
                h3 { (capital(&group.name)) ": " (number(group.violations.len() as u64)) }
                @for &violation in group.violations.iter().take(LISTED_MAX) {
                    @let op = &history.operations[violation.culprit];
                    @let keys = keys(history, &violation.keys);
                    @let line = html! {
                        (account.clock().show(op.done)) ": " (explain::name(op))
                        @if !keys.is_empty() { " on " (keys) }
                    };
                    @match drawn.iter().position(|f| std::ptr::eq(f.violation, violation)) {
                        Some(0) => p { (line) ", " a href="#witness" { "shown above" } },
                        Some(at) => details.further {
                            summary { (line) }
                            (finding(account, drawn[at], exchanges))
                        },
                        None => p { (line) },
                    }
                }
                @if group.violations.len() > LISTED_MAX {
                    p.quiet { "And " (number((group.violations.len() - LISTED_MAX) as u64)) " more." }
                }
            }
        }
    }
}
