//! A witness as a drawing: a lane for each client and node, and the arrows of the argument.
//!
//! Events stand in their true order but not to scale, since the gap that matters is often a
//! thousandth of the whole.

use linchpin_checker::explain::{Arrow, ArrowKind};
use linchpin_histories::{Outcome, Stamp};
use maud::{Markup, PreEscaped, html};

use crate::Account;
use crate::conditions::Conditions;
use crate::finding::{Finding, Row};
use crate::text::{columns, short, wrap};

/// The operations that a picture can hold.
pub const ROWS_MAX: usize = 16;
const BANDS_MAX: usize = 4;
/// The advance of a character of the 12px fixed-width font.
const CHAR: f64 = 7.3;
const GAP: f64 = 68.0;
const LANE: f64 = 74.0;
const BAR: f64 = 38.0;
const BAND: f64 = 24.0;
const MARGIN: f64 = 16.0;

/// A strip above the lanes: a fault, or who led.
struct Band {
    row: usize,
    class: &'static str,
    from: Stamp,
    to: Stamp,
    text: String,
}

/// Where everything goes.
struct Layout<'a> {
    rows: Vec<&'a Row<'a>>,
    /// The rows of each lane, which have one client and node and never overlap.
    lanes: Vec<Vec<&'a Row<'a>>>,
    /// Each event with its place, in order.
    events: Vec<(Stamp, f64)>,
    bands: Vec<Band>,
    left: f64,
    right: f64,
    top: f64,
}

#[derive(Clone, Copy)]
struct Bar {
    left: f64,
    right: f64,
    top: f64,
}

impl<'a> Layout<'a> {
    fn new(finding: &'a Finding, conditions: &Conditions) -> Self {
        let (rows, _) = finding.some_rows(ROWS_MAX);
        let mut lanes: Vec<Vec<&Row>> = Vec::new();
        for &row in &rows {
            let follows =
                |other: &&Row| other.who == row.who && end(other).position < row.op.call.position;
            match lanes.iter_mut().find(|lane| lane.iter().all(follows)) {
                Some(lane) => lane.push(row),
                None => lanes.push(vec![row]),
            }
        }
        let left = 2.0 * MARGIN
            + CHAR * rows.iter().map(|row| columns(&row.who)).max().unwrap_or(0) as f64;
        let mut ends: Vec<_> = rows.iter().flat_map(|r| [(r.op.call, *r), (end(r), *r)]).collect();
        ends.sort_by_key(|(stamp, _)| stamp.position);
        let (mut events, mut last) = (Vec::<(Stamp, f64)>::new(), None::<bool>);
        for (stamp, row) in ends {
            let opens = stamp == row.op.call;
            // Between a return and the next invocation, an arrow needs room.
            let gap = if opens && last == Some(false) { GAP } else { GAP / 2.5 };
            let next = events.last().map_or(left + MARGIN, |event| event.1 + gap);
            let began = events.iter().find(|event| event.0 == row.op.call).map(|event| event.1);
            let widest = columns(&row.name).max(columns(&detail(row))) as f64;
            events.push((stamp, began.map_or(next, |x| next.max(x + CHAR * widest + 20.0))));
            last = Some(opens);
        }
        let right = events.last().map_or(left, |event| event.1).max(left + 380.0) + MARGIN;
        let bands = bands(&events, conditions);
        let top = BAND * bands.last().map_or(0.0, |band| band.row as f64 + 1.0) + 8.0;
        Layout { rows, lanes, events, bands, left, right, top }
    }

    fn bar(&self, row: &Row) -> Bar {
        let x = |at: Stamp| self.events.iter().rfind(|e| e.0 == at).map_or(self.right, |e| e.1);
        let lane = self
            .lanes
            .iter()
            .position(|lane| lane.iter().any(|r| r.source == row.source))
            .unwrap_or(0);
        Bar { left: x(row.op.call), right: x(end(row)), top: self.lane(lane) + LANE - BAR - 8.0 }
    }

    fn lane(&self, lane: usize) -> f64 {
        self.top + LANE * lane as f64
    }

    /// The place of something that happened between the witness's events.
    fn between(&self, at: Stamp) -> f64 {
        let next = self.events.partition_point(|event| event.0.index < at.index);
        match (next.checked_sub(1).map(|last| self.events[last]), self.events.get(next)) {
            (None, _) => self.left,
            (Some(last), Some(next)) if at != Stamp::NEVER => (last.1 + next.1) / 2.0,
            _ => self.right,
        }
    }

    fn size(&self) -> (f64, f64) {
        (self.right + MARGIN, self.lane(self.lanes.len()) + 28.0)
    }

    fn draw(&self, arrows: &[Arrow]) -> Markup {
        let bottom = self.lane(self.lanes.len());
        let find = |source| self.rows.iter().find(|row| row.source == source).map(|r| self.bar(r));
        let routes: Vec<_> = (arrows.iter().zip(1..))
            .filter_map(|(arrow, n)| {
                Some((n, arrow.kind, route(find(arrow.from)?, find(arrow.to)?, arrow.kind)))
            })
            .collect();
        let spots = self.spots(routes.iter().map(|(_, _, route)| route));
        html! {
            @for band in &self.bands { (self.band(band)) }
            @for (at, lane) in self.lanes.iter().enumerate() {
                path.rule d={ "M" (MARGIN) " " (self.lane(at + 1)) "H" (self.right.round()) } {}
                text.quiet x=(MARGIN) y=(self.lane(at + 1) - 23.0) { (lane[0].who) }
            }
            text.quiet x=(self.right.round()) y=(bottom + 18.0) text-anchor="end" {
                "real time, in order but not to scale →"
            }
            @for (_, kind, route) in &routes { path.arrow.(class(*kind)) d=(route.line) {} }
            @for row in &self.rows { (operation(row, self.bar(row))) }
            @for ((n, kind, route), spot) in routes.iter().zip(spots) {
                path.head.(class(*kind)) d="M0 0l-9 -4.5v9z" transform=(route.head) {}
                (badge(*n, *kind, spot))
            }
        }
    }

    /// For each arrow's number, a place that hides no operation and no other number, if it has one.
    fn spots<'r>(&self, routes: impl Iterator<Item = &'r Route>) -> Vec<(f64, f64)> {
        let mut taken: Vec<(f64, f64)> = Vec::new();
        for route in routes {
            let free = |&(x, y): &(f64, f64)| {
                let under = |bar: Bar| {
                    (bar.left - 9.0..bar.right + 9.0).contains(&x)
                        && (bar.top - 9.0..bar.top + BAR + 9.0).contains(&y)
                };
                !self.rows.iter().any(|row| under(self.bar(row)))
                    && taken.iter().all(|other| (other.0 - x).hypot(other.1 - y) > 20.0)
            };
            let (x, y) = route.spots.iter().copied().find(free).unwrap_or(route.spots[0]);
            taken.push((x.round(), y.round()));
        }
        taken
    }

    fn band(&self, band: &Band) -> Markup {
        let (from, y) = (self.between(band.from), BAND * band.row as f64 + 4.0);
        let width = (self.between(band.to) - from).max(4.0);
        let fault = band.class == "fault";
        // A fault has its row to itself, so its text may run over; a leader's must fit.
        let room = ((if fault { self.right - self.left } else { width } - 12.0) / CHAR) as usize;
        let text = if room < 2 { String::new() } else { short(&band.text, room) };
        let x = (from + 6.0).min(self.right - 6.0 - CHAR * columns(&text) as f64);
        html! {
            text.quiet x=(MARGIN) y=(y + 14.0) { (band.class) }
            rect.band.(band.class) x=(from.round()) y=(y) width=(width.round()) height=(BAND - 4.0) rx="3" {
                title { (band.text) }
            }
            text x=(x.round()) y=(y + 14.0) { (text) }
        }
    }
}

/// An unknown outcome may take effect at any later time, so its bar has no end.
fn end(row: &Row) -> Stamp {
    if row.op.outcome == Outcome::Info { Stamp::NEVER } else { row.op.done }
}

fn detail(row: &Row) -> String {
    short(&row.detail(28), 56)
}

fn bands(events: &[(Stamp, f64)], conditions: &Conditions) -> Vec<Band> {
    let mut real = events.iter().map(|event| event.0).filter(|at| *at != Stamp::NEVER);
    let Some(first) = real.next() else { return Vec::new() };
    let last = real.next_back().unwrap_or(first);
    let faults: Vec<_> = conditions.faults.iter().filter(|f| f.meets(first, last)).collect();
    let mut bands: Vec<_> = (faults[faults.len().saturating_sub(BANDS_MAX)..].iter().zip(0..))
        .map(|(f, row)| Band {
            row,
            class: "fault",
            from: f.from,
            to: f.to,
            text: f.what.text.clone(),
        })
        .collect();
    let row = bands.len();
    let leaders = conditions.leaders.iter().filter(|span| span.meets(first, last));
    bands.extend(leaders.rev().take(12).map(|span| Band {
        row,
        class: "leader",
        from: span.from,
        to: span.to,
        text: if span.what.is_empty() { "none".into() } else { span.what.join(", ") },
    }));
    // What outlasts the witness runs to the edge.
    bands.iter_mut().filter(|band| band.to.index > last.index).for_each(|b| b.to = Stamp::NEVER);
    bands
}

fn operation(row: &Row, bar: Bar) -> Markup {
    let (x, y) = (bar.left.round(), bar.top);
    let outcome = crate::finding::outcome(row.op.outcome);
    html! {
        g.op.(outcome).culprit[row.culprit] {
            title { (row.name) ": " (row.detail(200)) @if !row.note.is_empty() { " (" (row.note) ")" } }
            rect x=(x) y=(y) width=(bar.right.round() - x) height=(BAR) rx="5" {}
            text.name x=(x + 10.0) y=(y + 15.0) { (row.name) }
            text x=(x + 10.0) y=(y + 30.0) { (detail(row)) }
        }
    }
}

/// An arrow's path, the transform of its head, and places for its number, the best first.
struct Route {
    line: String,
    head: String,
    spots: Vec<(f64, f64)>,
}

fn route(from: Bar, to: Bar, kind: ArrowKind) -> Route {
    let head = |x: f64, y: f64, angle: i32| format!("translate({x:.0} {y:.0}) rotate({angle})");
    let shared = (from.left.max(to.left), from.right.min(to.right));
    let contradiction = kind == ArrowKind::Contradiction;
    if !contradiction && from.right < to.left {
        // Sideways, from the end of one bar to the start of the other.
        let (x0, y0, x1, y1) = (from.right, from.top + BAR / 2.0, to.left, to.top + BAR / 2.0);
        let x = (x0 + x1) / 2.0 - 4.0;
        let line = format!("M{x0:.0} {y0}C{x:.0} {y0} {x:.0} {y1} {:.0} {y1}", x1 - 8.0);
        let along = |t: f64| {
            let (u, bend) = (1.0 - t, 3.0 * t * (1.0 - t));
            (
                u.powi(3) * x0 + bend * x + t.powi(3) * (x1 - 8.0),
                y0 + (y1 - y0) * t * t * (3.0 - 2.0 * t),
            )
        };
        let spots = [0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.74].map(along).into();
        Route { line, head: head(x1, y1, 0), spots }
    } else if shared.1 - shared.0 > if contradiction { 64.0 } else { 8.0 } && from.top != to.top {
        // Straight up or down, while both run.
        let inset = ((shared.1 - shared.0) / 2.0).min(20.0);
        let (x, down) =
            (if contradiction { shared.1 - inset } else { shared.0 + inset }, from.top < to.top);
        let (y0, y1) = if down { (from.top + BAR, to.top) } else { (from.top, to.top + BAR) };
        let back = if down { -1.0 } else { 1.0 };
        let line = format!("M{x:.0} {y0}V{}", y1 + 8.0 * back);
        Route {
            line,
            head: head(x, y1, if down { 90 } else { -90 }),
            spots: vec![(x, y1 + 22.0 * back), (x, y0 - 14.0 * back)],
        }
    } else {
        // Over the top of both.
        let inset = if contradiction { 22.0 } else { 44.0 };
        let x0 = from.right - inset;
        let x1 = if to.right - inset < x0 - 40.0 { to.right - inset } else { to.left + inset };
        let x1 = if (x1 - x0).abs() < 40.0 { x0 - 40.0 } else { x1 }.max(to.left + 4.0);
        let y = from.top.min(to.top) - if contradiction { 19.0 } else { 13.0 };
        let turn = 8f64.copysign(x1 - x0);
        let line = format!(
            "M{x0:.0} {}V{}q0 -8 {turn} -8H{:.0}q{turn} 0 {turn} 8V{}",
            from.top,
            y + 8.0,
            x1 - turn,
            to.top - 6.0
        );
        let spots = [0.5, 0.25, 0.75].map(|t| (x0 + (x1 - x0) * t, y)).into();
        Route { line, head: head(x1, to.top, 90), spots }
    }
}

/// The class that styles an arrow and its number.
pub fn class(kind: ArrowKind) -> &'static str {
    match kind {
        ArrowKind::RealTime => "real-time",
        ArrowKind::Observed => "observed",
        ArrowKind::Contradiction => "contradiction",
    }
}

fn badge(n: usize, kind: ArrowKind, (x, y): (f64, f64)) -> Markup {
    html! {
        g.badge.(class(kind)) {
            circle cx=(x.round()) cy=(y) r="9" {}
            text x=(x.round()) y=(y + 4.0) text-anchor="middle" { (n) }
        }
    }
}

/// The drawing alone, for a page that gives the sentences itself.
pub fn inline(account: &Account, finding: &Finding) -> Markup {
    let layout = Layout::new(finding, account.conditions());
    let (width, height) = layout.size();
    let (width, label) = (width.round(), finding.explanation.sentences.join(" "));
    html! {
        svg.picture role="img" aria-label=(label) width=(width) style={ "min-width:" ((0.75 * width).round()) "px" }
            viewBox={ "0 0 " (width) " " (height) } {
            (layout.draw(&finding.explanation.arrows))
        }
    }
}

/// `witness.svg`: the drawing with its title, its sentences and the meaning of its arrows.
pub fn standalone(account: &Account, finding: &Finding) -> String {
    const LINE: f64 = 19.0;
    let layout = Layout::new(finding, account.conditions());
    let (width, height) = layout.size();
    let width = width.max(760.0).round();
    let room = (((width - 2.0 * MARGIN) / CHAR) as usize).min(120);
    let story = wrap(&finding.explanation.sentences.join(" "), room);
    let top = 46.0 + LINE * story.len() as f64;
    let mut notes = Vec::new();
    for (arrow, n) in finding.explanation.arrows.iter().zip(1..) {
        let lines = wrap(&arrow.text, room - 4).into_iter().enumerate();
        notes.extend(lines.map(|(at, line)| ((at == 0).then_some((n, arrow.kind)), line)));
    }
    notes.extend(finding.some_rows(ROWS_MAX).1.map(|remark| (None, remark)));
    let note = |at: usize| top + height + 14.0 + (LINE + 3.0) * at as f64;
    let bottom = note(notes.len());
    let svg = html! {
        svg.picture xmlns="http://www.w3.org/2000/svg" role="img" width=(width) height=(bottom)
            viewBox={ "0 0 " (width) " " (bottom) } {
            title { (finding.title) }
            style { (PreEscaped(crate::style::for_image())) }
            rect.paper width=(width) height=(bottom) {}
            text.heading x=(MARGIN) y="28" { (finding.title) }
            @for (at, line) in story.iter().enumerate() {
                text x=(MARGIN) y=(52.0 + LINE * at as f64) { (line) }
            }
            g transform={ "translate(0 " (top) ")" } { (layout.draw(&finding.explanation.arrows)) }
            @for (at, (number, line)) in notes.iter().enumerate() {
                @if let Some((n, kind)) = number { (badge(*n, *kind, (MARGIN + 9.0, note(at) - 4.0))) }
                text x=(MARGIN + 26.0) y=(note(at)) { (line) }
            }
        }
    };
    svg.into_string() + "\n"
}
