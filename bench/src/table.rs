//! The Markdown table. Ratios are against the fastest peer; "over" marks one that was stopped.

use crate::measure::{Checker, Run};

pub fn header(peers: &[Checker]) -> String {
    let names = peers.iter().map(|peer| peer.name.as_str());
    let columns: Vec<_> =
        ["History", "linchpin"].into_iter().chain(names).chain(["Search", "Process"]).collect();
    format!(
        "Each cell: search / whole process (its CPU time) / peak memory.\n\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    )
}

pub fn row(name: &str, ours: &Run, peers: &[Run]) -> String {
    let cells: Vec<_> = [ours].into_iter().chain(peers).map(cell).collect();
    let [search, process] = ratios(ours, peers).map(|ratio| ratio.map_or("-".into(), times));
    let over = if peers.iter().all(|peer| peer.answer.is_none()) && !peers.is_empty() {
        "over "
    } else {
        ""
    };
    format!("| {name} | {} | {search} | {over}{process} |", cells.join(" | "))
}

/// How many times faster our search and our process are. Where no peer answers, the second is
/// measured against the least time that one of them was given.
pub fn ratios(ours: &Run, peers: &[Run]) -> [Option<f64>; 2] {
    let Some(answer) = ours.answer else { return [None; 2] };
    let searches = peers.iter().filter_map(|peer| Some(peer.answer?.seconds.check));
    let search = searches.reduce(f64::min);
    let rivals = peers.iter().filter(|peer| peer.answer.is_some() == search.is_some());
    // Time that a stopped peer spent waiting for a core is no credit to us.
    let given = |peer: &Run| peer.answer.map_or(peer.wall.min(peer.cpu), |_| peer.wall);
    let wall = rivals.map(given).reduce(f64::min);
    [search.map(|search| search / answer.seconds.check), wall.map(|wall| wall / ours.wall)]
}

fn cell(run: &Run) -> String {
    let memory = match run.peak_bytes as f64 / 1e6 {
        megabytes if megabytes < 1000.0 => format!("{megabytes:.0} MB"),
        megabytes => format!("{:.1} GB", megabytes / 1000.0),
    };
    let search = run.answer.map_or("no answer".into(), |answer| time(answer.seconds.check));
    format!("{search} / {} ({}) / {memory}", time(run.wall), time(run.cpu))
}

fn time(seconds: f64) -> String {
    if seconds < 1.0 { figure(seconds * 1000.0) + " ms" } else { figure(seconds) + " s" }
}

pub fn times(ratio: f64) -> String {
    figure(ratio) + "x"
}

/// At least two significant digits.
fn figure(number: f64) -> String {
    let decimals = usize::from(number < 10.0) + usize::from(number < 1.0);
    format!("{number:.decimals$}")
}
