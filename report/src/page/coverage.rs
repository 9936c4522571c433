//! What the run covered, and what went wrong on the way, as tables.

use std::collections::{BTreeMap, HashMap};

use linchpin_checker::explain::{span, verb};
use linchpin_histories::{Id, Operation, Outcome, Stamp};
use maud::{Markup, html};

use crate::account::OUTCOMES;
use crate::finding::{keys_of, outcome};
use crate::text::{capital, count, label, number, printable, short};
use crate::{Account, style};

const ROWS_MAX: usize = 20;
const FAULTS_MAX: usize = 300;

/// Operations of one kind, or on one node.
#[derive(Default)]
struct Tally {
    outcomes: [u64; 4],
    /// Of those that the store answered, in nanoseconds.
    latencies: Vec<u64>,
}

/// The operations by kind and by node, the faults, and the situations reached.
pub fn render(account: &Account) -> Markup {
    let history = account.checked.history;

    let mut touched = vec![false; history.keys.count()];
    for key in history.operations.iter().flat_map(|op| keys_of(history, op)) {
        touched[key.index()] = true;
    }
    let keys = touched.iter().filter(|&&touched| touched).count();
    let kinds = tallies(account, verb, |verb| verb.into());
    let nodes = tallies(account, |op| op.node, |node| label(&history.labels, node, 24));
    let mut faults = BTreeMap::<String, u64>::new();
    for fault in &account.conditions().faults {
        *faults.entry(fault.what.kind.clone()).or_default() += 1;
    }
    let run = account.checked.run;
    html! {
        p { "The clients worked on " (count(keys, "key")) "." }
        div.columns {
            (operations("Operation", kinds, account.clock().timed))
            @if nodes.iter().any(|node| !node.0.is_empty()) { (operations("Node", nodes, account.clock().timed)) }
            (counts("Faults applied", run.map_or(&faults, |run| &run.faults)))
            @if let Some(run) = run { (counts("Situations reached", &run.reached)) }
        }
        (fault_log(account))
    }
}

fn tallies<K: Ord>(
    account: &Account,
    group: impl Fn(&Operation) -> K,
    name: impl Fn(K) -> String,
) -> Vec<(String, Tally)> {
    let (mut tallies, timed) = (BTreeMap::<K, Tally>::new(), account.clock().timed);
    for op in account.operations() {
        let tally = tallies.entry(group(op)).or_default();
        tally.outcomes[op.outcome as usize] += 1;
        if timed && matches!(op.outcome, Outcome::Ok | Outcome::Mismatch) {
            tally.latencies.push(op.done.time.saturating_sub(op.call.time).max(0) as u64);
        }
    }
    let mut named: Vec<_> = tallies.into_iter().map(|(key, tally)| (name(key), tally)).collect();
    // By length first, so that n10 follows n9.
    named.sort_by(|a, b| (a.0.len(), &a.0).cmp(&(b.0.len(), &b.0)));
    named
}

fn operations(heading: &str, mut tallies: Vec<(String, Tally)>, timed: bool) -> Markup {
    let percentile = |latencies: &mut [u64], percent: usize| match latencies.len() {
        0 => "–".into(),
        n => span(*latencies.select_nth_unstable((n * percent).div_ceil(100) - 1).1),
    };
    let all = tallies.len();
    html! {
        div.scroll {
            h3 { "By " (heading.to_lowercase()) }
            table {
                thead { tr {
                    th { (heading) }
                    @for of in OUTCOMES { th.number { (capital(outcome(of))) } }
                    @if timed { th.number { "Median" } th.number { "99%" } }
                } }
                tbody { @for (name, tally) in tallies.iter_mut().take(ROWS_MAX) {
                    tr {
                        th { (name) }
                        @for n in tally.outcomes { td.number { (number(n)) } }
                        @if timed { @for percent in [50, 99] {
                            td.number { (percentile(&mut tally.latencies, percent)) }
                        } }
                    }
                } }
            }
            (rest(all, ROWS_MAX))
        }
    }
}

fn counts(heading: &str, counts: &BTreeMap<String, u64>) -> Markup {
    html! {
        div {
            h3 { (heading) }
            @if counts.is_empty() { p { "None recorded." } }
            table { tbody { @for (name, &n) in counts.iter().take(2 * ROWS_MAX) {
                tr {
                    th { (short(name, 60)) }
                    td.number { @if n == 0 { strong { "never" } } @else { (number(n)) } }
                }
            } } }
            (rest(counts.len(), 2 * ROWS_MAX))
        }
    }
}

fn fault_log(account: &Account) -> Markup {
    let (faults, clock) = (&account.conditions().faults, account.clock());
    html! {
        @if !faults.is_empty() {
            details {
                summary { "Each fault" }
                table {
                    thead { tr { th.number { "Began" } th.number { "Lasted" } th { "Kind" } th { "What" } } }
                    tbody { @for fault in faults.iter().take(FAULTS_MAX) {
                        tr {
                            td.number { (clock.show(fault.from)) }
                            td.number {
                                @if fault.to == Stamp::NEVER { "to the end" }
                                @else if fault.to != fault.from { (clock.between(fault.from, fault.to)) }
                            }
                            th { (fault.what.kind) }
                            td { (fault.what.text) }
                        }
                    } }
                }
                (rest(faults.len(), FAULTS_MAX))
            }
        }
    }
}

/// Failed and unknown operations by their errors, the commonest first; `None` if there are none.
pub fn errors(account: &Account) -> Option<Markup> {
    let mut exact = HashMap::<(Id, Outcome), (u64, Stamp)>::new();
    let unanswered = |op: &&Operation| matches!(op.outcome, Outcome::Fail | Outcome::Info);
    for op in account.operations().iter().filter(unanswered) {
        exact.entry((op.error, op.outcome)).or_insert((0, op.call)).0 += 1;
    }
    let mut exact: Vec<_> = exact.into_iter().collect();
    exact.sort_by_key(|(_, (_, first))| first.position);
    let mut kinds = BTreeMap::new();
    for ((error, of), (n, first)) in exact {
        let text = label(&account.checked.history.labels, error, 200);
        kinds.entry((kind(&text), outcome(of))).or_insert((0, first, text)).0 += n;
    }
    let mut kinds: Vec<_> = kinds.into_iter().collect();
    kinds.sort_by_key(|(_, (n, ..))| std::cmp::Reverse(*n));
    let table = html! {
        p.quiet {
            "Errors are no violation: a store may refuse or time out. "
            "Those that differ only in numbers are counted together."
        }
        table {
            thead { tr { th.number { "Count" } th { "Outcome" } th.number { "First" } th { "Error" } } }
            tbody { @for ((_, of), (n, first, text)) in kinds.iter().take(ROWS_MAX) {
                tr {
                    td.number { (number(*n)) }
                    th { (of) }
                    td.number { (account.clock().show(*first)) }
                    td { @if text.is_empty() { span.quiet { "none recorded" } } @else { code { (text) } } }
                }
            } }
        }
        (rest(kinds.len(), ROWS_MAX))
    };
    (!kinds.is_empty()).then_some(table)
}

/// The words of an error without its ports, ids and times. A leading status code counts as a word.
fn kind(error: &str) -> String {
    let words = error.split(|c: char| !c.is_alphanumeric()).enumerate();
    let status = |at: usize, word: &str| at < 2 && word.len() == 3;
    let kept = words.filter(|&(at, word)| status(at, word) || !word.contains(char::is_numeric));
    kept.map(|(_, word)| word).collect()
}

/// What it takes to see the same again.
pub fn provenance(account: &Account) -> Markup {
    html! {
        (style::facts(&account.provenance()))
        @if let Some(run) = account.checked.run {
            @if let Some(recipe) = &run.recipe {
                h3 { "The faults that matter" }
                (recipe.html())
                pre { (crate::Recipe::COMMAND) }
            }
            h3 { "Run the same workload and faults" }
            pre { (printable(&run.command)) }
        }
    }
}

/// How many of `all` are left out after `shown`.
pub fn rest(all: usize, shown: usize) -> Markup {
    html! { @if all > shown { p.quiet { "And " (number((all - shown) as u64)) " more." } } }
}
