//! The run over time, on one axis: faults, nodes, throughput and latency.
//!
//! Everything is rounded to the pixels that show it, so a chart's size does not follow the history's.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use linchpin_checker::explain::span;
use linchpin_histories::{Operation, Outcome, Stamp};
use maud::{Markup, html};

use crate::Account;
use crate::account::OUTCOMES;
use crate::clock::Clock;
use crate::conditions::Span;
use crate::finding::outcome;
use crate::text::{number, short};

const WIDTH: f64 = 1100.0;
const LEFT: f64 = 76.0;
const PLOT: f64 = 1000.0;
const ROW: f64 = 17.0;
const TITLE: f64 = 34.0;
const HEIGHT: f64 = 140.0;
/// Marks of latency stand on a grid of this many pixels.
const CELL: f64 = 4.0;
const KINDS_MAX: usize = 8;
const NODES_MAX: usize = 16;
/// With more faults than this, their spans are too narrow to point at, and get no tooltips.
const TOOLTIPS_MAX: usize = 500;
/// Fewer operations than this make no curve.
const OPERATIONS_MIN: usize = 20;

/// One chart of the stack, drawn from the top left of its plot.
struct Panel {
    title: Markup,
    height: f64,
    /// Whether faults tint its background, and it has its own copy of the axis.
    measured: bool,
    body: Markup,
}

/// The section, unless there is nothing to draw.
pub fn render(account: &Account) -> Option<Markup> {
    let (chart, operations) = (Chart { account, clock: account.clock() }, account.operations());
    let measured = chart.clock.timed && operations.len() >= OPERATIONS_MIN;
    let mut panels: Vec<_> = chart.faults().into_iter().chain(chart.nodes()).collect();
    if measured {
        panels.extend([chart.throughput(), chart.latency()]);
    }
    let occurs = |&wanted: &Outcome| measured && operations.iter().any(|op| op.outcome == wanted);
    (!panels.is_empty()).then(|| {
        html! {
            div.scroll tabindex="0" { (chart.stack(&panels)) }
            div.controls { @for shown in OUTCOMES.into_iter().filter(occurs) { (switch(shown)) } }
        }
    })
}

/// An outcome's entry in the legend, which also hides it.
fn switch(shown: Outcome) -> Markup {
    let name = outcome(shown);
    let meaning = match shown {
        Outcome::Ok => "",
        Outcome::Mismatch => ": a cas found another value",
        Outcome::Fail => ": surely had no effect",
        Outcome::Info => ": may have taken effect",
    };
    html! {
        label {
            input #{ "show-" (name) } type="checkbox" checked;
            " "
            svg.sample aria-hidden="true" {
                path.rate.(name) d="M0 7h28" {}
                path.dots.(name) d={ "M37 7" (mark(shown)) } {}
            }
            (name) span.quiet { (meaning) }
        }
    }
}

/// A dot, a dash, a cross or a triangle around the pen.
fn mark(of: Outcome) -> &'static str {
    match of {
        Outcome::Ok => "h0",
        Outcome::Mismatch => "m-2 0h4",
        Outcome::Fail => "m-2-2l4 4m0-4l-4 4",
        Outcome::Info => "m0-3l3 5h-6z",
    }
}

struct Chart<'a> {
    account: &'a Account<'a>,
    clock: &'a Clock,
}

impl Chart<'_> {
    /// How far along the axis `place` is, from 0 to 1.
    fn share(&self, place: f64) -> f64 {
        ((place - self.clock.start) / (self.clock.end - self.clock.start)).clamp(0.0, 1.0)
    }

    fn x(&self, stamp: Stamp) -> f64 {
        (PLOT * self.share(self.clock.at(stamp))).round()
    }

    /// A path with a box from `y` down for each span, where neighbours share pixels just one.
    fn boxes<'s, T: 's>(&self, spans: impl Iterator<Item = &'s Span<T>>, y: f64, h: f64) -> String {
        let mut runs: Vec<(f64, f64)> = Vec::new();
        for (from, to) in spans.map(|span| (self.x(span.from), self.x(span.to))) {
            match runs.last_mut() {
                Some(last) if from <= last.1 => last.1 = last.1.max(to),
                _ => runs.push((from, to.max(from + 2.0))),
            }
        }
        runs.iter().map(|(from, to)| format!("M{from} {y}H{to}v{h}H{from}z")).collect()
    }

    fn stack(&self, panels: &[Panel]) -> Markup {
        let lasting = self.account.conditions().faults.iter().filter(|f| f.from != f.to);
        let shade = self.boxes(lasting, 0.0, HEIGHT);
        let violation = self.account.checked.report.violations.first();
        let moment = violation.map(|v| self.x(self.account.operations()[v.culprit].done));
        let mut bottom = 0.0;
        let stacked = html! {
            @for (at, panel) in panels.iter().enumerate() {
                @let axis = panel.measured || at + 1 == panels.len();
                g transform={ "translate(" (LEFT) " " (bottom + TITLE) ")" } {
                    text.title y="-9" { (panel.title) }
                    @if panel.measured { path.shade d=(shade) {} }
                    @if axis { (self.axis(panel.height)) }
                    (panel.body)
                    @if let Some(x) = moment { path.moment d={ "M" (x) " -3v" (panel.height + 6.0) } {} }
                }
                ({ bottom += TITLE + panel.height + if axis { 20.0 } else { 0.0 }; "" })
            }
        };
        html! {
            svg.chart role="img" viewBox={ "0 -10 " (WIDTH) " " (bottom + 14.0) }
                aria-label="The run over time. The tables under Coverage give the totals." {
                (stacked)
                @if let Some(x) = moment {
                    text.alarm x=(LEFT + x.clamp(40.0, PLOT - 30.0)) y="6" text-anchor="middle" { "first violation" }
                    path.moment d={ "M" (LEFT + x) " 10v20" } {}
                }
            }
        }
    }

    fn axis(&self, y: f64) -> Markup {
        let Clock { start, end, timed, .. } = *self.clock;
        let step = round_step((end - start) / 10.0).max(if timed { 1e-9 } else { 1.0 });
        let places = (0..=10).map(|n| ((start / step).ceil() + f64::from(n)) * step);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        html! {
            @for place in places.filter(|&place| place <= end) {
                @let x = (PLOT * self.share(place)).round();
                path.rule d={ "M" (x) " " (y) "v5" } {}
                text.quiet x=(x) y=(y + 17.0) text-anchor="middle" {
                    @if timed { (format!("{place:.decimals$} s")) } @else { "event " (place) }
                }
            }
        }
    }

    fn faults(&self) -> Option<Panel> {
        let all = &self.account.conditions().faults;
        let mut kinds = BTreeMap::<&str, Vec<_>>::new();
        for fault in all {
            let known = kinds.len() < KINDS_MAX || kinds.contains_key(fault.what.kind.as_str());
            kinds.entry(if known { &fault.what.kind } else { "other" }).or_default().push(fault);
        }
        let body = html! {
            @for (at, (kind, faults)) in kinds.iter().enumerate() {
                @let y = ROW * at as f64;
                (row(kind, y))
                @if all.len() > TOOLTIPS_MAX {
                    path.span d=(self.boxes(faults.iter().copied(), y + 2.0, ROW - 5.0)) {}
                } @else {
                    @for &fault in faults {
                        path.span d=(self.boxes([fault].into_iter(), y + 2.0, ROW - 5.0)) {
                            title { (fault.what.text) }
                        }
                    }
                }
            }
        };
        let height = ROW * kinds.len() as f64;
        (!all.is_empty()).then(|| Panel {
            title: html! { "Faults" },
            height,
            measured: false,
            body,
        })
    }

    fn nodes(&self) -> Option<Panel> {
        let (leaders, members) =
            (&self.account.conditions().leaders, &self.account.conditions().members);
        let joined =
            members.iter().flat_map(|span| span.what.voters.iter().chain(&span.what.learners));
        let named = joined.chain(leaders.iter().flat_map(|span| &span.what));
        // By length first, so that n10 follows n9.
        let nodes: BTreeSet<_> = named.map(|node| (node.len(), node)).collect();
        let shown = nodes.len().min(NODES_MAX);
        let body = html! {
            @for (at, &(_, node)) in nodes.iter().take(shown).enumerate() {
                @let y = ROW * at as f64;
                @let rival = |span: &&Span<Vec<String>>| span.what.iter().skip(1).any(|n| n == node);
                (row(node, y))
                path.votes d=(self.boxes(members.iter().filter(|s| s.what.voters.contains(node)), y + 2.0, ROW - 5.0)) {}
                path.learns d=(self.boxes(members.iter().filter(|s| s.what.learners.contains(node)), y + 2.0, ROW - 5.0)) {}
                path.leads d=(self.boxes(leaders.iter().filter(|s| s.what.first() == Some(node)), y + 2.0, ROW - 5.0)) {}
                path.claims d=(self.boxes(leaders.iter().filter(rival), y + 5.0, ROW - 11.0)) {}
            }
            @for (class, x, thin, name) in [
                ("leads", 560, 0, "leader"),
                ("claims", 640, 3, "still claims to lead"),
                ("votes", 800, 0, "voter"),
                ("learns", 880, 0, "learner"),
            ] {
                path.(class) d={ "M" (x) " " (thin - 19) "h20v" (12 - 2 * thin) "h-20z" } {}
                text.quiet x=(x + 25) y="-9" { (name) }
            }
        };
        let title = html! {
            "Leader and members"
            @if shown < nodes.len() { " (" (shown) " of " (nodes.len()) " nodes)" }
        };
        (shown > 0).then_some(Panel { title, height: ROW * shown as f64, measured: false, body })
    }

    fn throughput(&self) -> Panel {
        let slices = (self.account.operations().len() / 20).clamp(10, 250);
        let mut counts = vec![[0u32; 4]; slices];
        for op in self.answered() {
            let slice = (self.share(self.clock.at(op.done)) * slices as f64) as usize;
            counts[slice.min(slices - 1)][op.outcome as usize] += 1;
        }
        let rate = |n: u32| f64::from(n) * slices as f64 / (self.clock.end - self.clock.start);
        let peak = rate(counts.iter().flatten().copied().max().unwrap_or(0).max(1));
        let step = round_step(peak / 4.0);
        let steps = (peak / step).ceil();
        let y = |rate: f64| (HEIGHT * (1.0 - rate / (step * steps))).round();
        let line = |of: Outcome| {
            let point = |(at, slice): (usize, &[u32; 4])| {
                let x = PLOT * (at as f64 + 0.5) / slices as f64;
                format!("{x:.0},{} ", y(rate(slice[of as usize])))
            };
            let occurs = counts.iter().any(|slice| slice[of as usize] > 0);
            occurs.then(|| counts.iter().enumerate().map(point).collect::<String>())
        };
        let body = html! {
            @for level in (0..=steps as u32).map(|n| f64::from(n) * step) {
                (gridline(y(level), &if step < 1.0 { (level as f32).to_string() } else { number(level as u64) }))
            }
            @for of in OUTCOMES {
                @if let Some(points) = line(of) { polyline.rate.(outcome(of)) points=(points) {} }
            }
        };
        Panel { title: self.title("Operations a second"), height: HEIGHT, measured: true, body }
    }

    fn latency(&self) -> Panel {
        let power =
            |op: &Operation| (op.done.time.saturating_sub(op.call.time).max(1) as f64).log10();
        let ends = |(low, high): (f64, f64), at: f64| (low.min(at), high.max(at));
        let (low, high) = self.answered().map(power).fold((18.0, 0.0), ends);
        let (low, high) = (low.floor(), high.ceil().max(low.floor() + 1.0));
        let y = |power: f64| HEIGHT * (high - power) / (high - low);
        let (columns, rows) = ((PLOT / CELL) as usize + 1, (HEIGHT / CELL) as usize + 1);
        let mut cells = vec![[false; 4]; columns * rows];
        for op in self.answered() {
            let [column, row] =
                [self.x(op.call), y(power(op))].map(|at| (at / CELL).round() as usize);
            cells[column * rows + row][op.outcome as usize] = true;
        }
        let marks = |of: Outcome| {
            let mut path = String::new();
            for at in (0..cells.len()).filter(|&at| cells[at][of as usize]) {
                let [x, y] = [at / rows, at % rows].map(|cell| cell as f64 * CELL);
                let _ = write!(path, "M{x} {y}{}", mark(of));
            }
            path
        };
        let body = html! {
            @for power in (low as u32..=high as u32).step_by(1 + (high - low) as usize / 8) {
                (gridline(y(power.into()).round(), &span(10u64.pow(power)).replace(".0", "")))
            }
            @for of in OUTCOMES { path.dots.(outcome(of)) d=(marks(of)) {} }
        };
        Panel {
            title: self.title("Latency, by time of invocation"),
            height: HEIGHT,
            measured: true,
            body,
        }
    }

    fn answered(&self) -> impl Iterator<Item = &Operation> {
        self.account.operations().iter().filter(|op| op.done != Stamp::NEVER)
    }

    fn title(&self, title: &str) -> Markup {
        let shaded = self.account.conditions().faults.iter().any(|fault| fault.from != fault.to);
        html! { (title) @if shaded { tspan.quiet font-weight="400" { " (shaded: during a fault)" } } }
    }
}

fn row(name: &str, y: f64) -> Markup {
    html! { text.quiet x="-8" y=(y + 12.0) text-anchor="end" { (short(name, 11)) } }
}

fn gridline(y: f64, label: &str) -> Markup {
    html! { path.rule d={ "M0 " (y) "h" (PLOT) } {} (row(label, y - 8.0)) }
}

/// The least of 1, 2, 5, 10, 20 and so on that is at least `rough`.
fn round_step(rough: f64) -> f64 {
    let power = 10f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0]
        .map(|n| n * power)
        .into_iter()
        .find(|&step| step >= rough)
        .unwrap_or(10.0 * power)
}
