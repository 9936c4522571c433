//! The controls and the data of the timeline that `assets/timeline.js` draws.
//!
//! A long history does not fit a page. Its timeline holds the witnesses, the nearest operations on
//! their keys, and one stretch with every operation.

use std::collections::BTreeMap;
use std::ops::Range;

use linchpin_checker::explain::name;
use linchpin_histories::{Id, Outcome};
use maud::{Markup, PreEscaped, html};
use serde_json::{Value, json};

use crate::Account;
use crate::finding::{Finding, arguments, keys_of, outcome};
use crate::text::{client, label, number, short};

/// Bytes for the stretch with every operation.
const STRETCH_BYTES: usize = 1_000_000;
/// Bytes for operations on the keys of the first witness; the other witnesses share as many.
const KEY_BYTES: usize = 200_000;
const FAULTS_MAX: usize = 200;

/// The operations that the page holds, as JSON, by their subscripts.
struct Excerpt<'a> {
    account: &'a Account<'a>,
    operations: BTreeMap<usize, String>,
}

impl Excerpt<'_> {
    /// Takes the wanted operations nearest to `middle` until `bytes` are spent. Gives their range.
    fn take(
        &mut self,
        middle: usize,
        bytes: usize,
        wanted: impl Fn(usize) -> bool,
    ) -> Range<usize> {
        let all = self.account.operations().len();
        let (mut range, mut spent) = (middle..middle, 0);
        while spent < bytes && range.len() < all {
            let at = if range.start > 0 && (range.end == all || range.len() % 2 == 1) {
                range.start -= 1;
                range.start
            } else {
                range.end += 1;
                range.end - 1
            };
            spent += if wanted(at) { self.add(at) } else { 0 };
        }
        range
    }

    /// Gives the bytes that this took.
    fn add(&mut self, at: usize) -> usize {
        if self.operations.contains_key(&at) {
            return 0;
        }
        let (history, clock) = (self.account.checked.history, self.account.clock());
        let op = &history.operations[at];
        let mut keys: Vec<_> = keys_of(history, op).filter(|&key| key != Id::NULL).collect();
        keys.sort_unstable();
        keys.dedup();
        let keys: Vec<_> = keys.iter().take(16).map(|&key| label(&history.keys, key, 40)).collect();
        let error = if op.outcome == Outcome::Mismatch { Id::NULL } else { op.error };
        // The fields of `Row` in timeline.js.
        let row = embed(&json!([
            name(op),
            short(&arguments(history, op, 40), 160),
            keys,
            outcome(op.outcome),
            label(&history.labels, error, 100),
            client(history, op.process),
            label(&history.labels, op.node, 16),
            clock.at(op.call),
            (op.done.line > 0).then(|| clock.at(op.done)),
            op.call.line,
        ]));
        self.operations.entry(at).or_insert(row).len()
    }
}

/// JSON that cannot end or comment out the element that holds it.
fn embed(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

/// The section, unless there are no operations.
pub fn render(account: &Account, findings: &[&Finding]) -> Option<Markup> {
    let (history, clock) = (account.checked.history, account.clock());
    let (operations, faults) = (&history.operations, &account.conditions().faults);
    let last = operations.len().checked_sub(1)?;
    let culprit = account.checked.report.violations.first().map(|first| first.culprit);
    let struck =
        faults.first().map(|f| operations.partition_point(|op| op.call.index < f.from.index));
    let (middle, landmark) = match (culprit, struck) {
        (Some(culprit), _) => (culprit, "around the first violation"),
        (None, Some(struck)) => (struck.min(last), "around the first fault"),
        (None, None) => (0, "at the start"),
    };
    let mut excerpt = Excerpt { account, operations: BTreeMap::new() };
    let stretch = excerpt.take(middle, STRETCH_BYTES, |_| true);
    for (rank, finding) in findings.iter().enumerate() {
        for row in &finding.rows {
            excerpt.add(row.source);
        }
        let mut keys: Vec<_> =
            finding.rows.iter().flat_map(|r| keys_of(history, r.recorded)).collect();
        keys.sort_unstable();
        let near =
            |at: usize| keys_of(history, &operations[at]).any(|k| keys.binary_search(&k).is_ok());
        let share = if rank == 0 { 1 } else { findings.len() };
        excerpt.take(finding.violation.culprit, KEY_BYTES / share, near);
    }
    let place = |source: usize| excerpt.operations.range(..source).count();
    let witnesses = findings.iter().map(|finding| {
        let rows: Vec<_> = finding.rows.iter().map(|row| place(row.source)).collect();
        json!({"title": finding.title, "rows": rows, "culprit": place(finding.violation.culprit)})
    });
    let (from, to) = (operations[stretch.start].call, operations[stretch.end - 1].call);
    let next = faults.partition_point(|fault| fault.from.index < operations[middle].call.index);
    let near = faults.iter().skip(next.saturating_sub(FAULTS_MAX / 2)).take(FAULTS_MAX);
    let setting = embed(&json!({
        "timed": clock.timed,
        "start": clock.start,
        "end": clock.end,
        "complete": [
            if stretch.start == 0 { clock.start } else { clock.at(from) },
            if stretch.end > last { clock.end } else { clock.at(to) },
        ],
        "middle": place(middle),
        "witnesses": witnesses.collect::<Vec<_>>(),
        "faults": near.map(|f| json!([f.what.text, clock.at(f.from), clock.at(f.to)])).collect::<Vec<_>>(),
    }));
    let rows: Vec<_> = excerpt.operations.values().map(String::as_str).collect();
    Some(html! {
        p.quiet {
            "Operations as they were recorded, to scale. "
            @if stretch.len() < operations.len() {
                "This page holds " (number(rows.len() as u64)) " of " (number(operations.len() as u64))
                ": all that began " (landmark) ", from " (clock.show(from)) " to " (clock.show(to))
                @if !findings.is_empty() { ", and more on the keys of the witnesses" } "."
            }
        }
        (controls(findings))
        script #setting type="application/json" { (PreEscaped(setting)) }
        script #rows type="application/json" { "[" (PreEscaped(rows.join(","))) "]" }
    })
}

fn controls(findings: &[&Finding]) -> Markup {
    html! {
        noscript { p { "The timeline needs JavaScript." } }
        div.controls {
            input #search type="search" aria-label="Search operations" placeholder="Value, index, node or error";
            button #previous type="button" { "Previous" }
            button #next type="button" { "Next" }
            span #matches .quiet role="status" {}
            select #key aria-label="Key" { option value="" { "All keys" } }
            button #zoom-in type="button" { "Zoom in" }
            button #zoom-out type="button" { "Zoom out" }
            button #whole type="button" { "Show all" }
            @if !findings.is_empty() {
                button #to-witness type="button" data-witness="0" { "Back to the witness" }
            }
        }
        div #view tabindex="0" role="application" aria-label="Timeline" aria-describedby="keys" { svg #lanes {} }
        p #chosen role="status" {}
        p #keys .quiet {
            "Drag or ← → to move; Ctrl+wheel or + − to zoom; click or N and P to choose an operation. "
            "Dotted: failed. Dashed: unknown outcome."
            @if !findings.is_empty() { " Bold: the witness." }
        }
    }
}
