//! The state of the cluster over time, from the nemesis's events: faults, leaders and members.

use std::collections::HashMap;

use linchpin_histories::{Event, Fault, FaultStatus, History, Leaders, Members, Operation, Stamp};
use serde::Deserialize;
use serde_json::Value;

use crate::clock::Clock;
use crate::text::{short, some_of};

/// Something that held for a while. Only `index` and `time` of its stamps mean anything.
#[derive(Clone, Debug)]
pub struct Span<T> {
    pub from: Stamp,
    /// [`Stamp::NEVER`] if it lasted; `from` if it was an instant.
    pub to: Stamp,
    pub what: T,
}

impl<T> Span<T> {
    /// Whether it held at any time from `from` to `to`.
    pub fn meets(&self, from: Stamp, to: Stamp) -> bool {
        self.from.index <= to.index && from.index <= self.to.index
    }
}

/// A fault, in printable words.
#[derive(Clone, Debug)]
pub struct Trouble {
    pub kind: String,
    pub text: String,
}

/// Each list is in order of beginning. Node names are printable.
#[derive(Debug, Default)]
pub struct Conditions {
    pub faults: Vec<Span<Trouble>>,
    pub leaders: Vec<Span<Vec<String>>>,
    pub members: Vec<Span<Members>>,
}

impl Conditions {
    pub fn new(history: &History) -> Self {
        let mut all = Conditions::default();
        let (mut open, mut foreign) = (HashMap::<u64, usize>::new(), Vec::new());
        for event in &history.nemesis {
            let at = Clock::stamp(event, history);
            if let Ok(Leaders { leaders }) = Leaders::deserialize(&event.value) {
                change(&mut all.leaders, at, names(&leaders));
            } else if let Ok(Members { voters, learners }) = Members::deserialize(&event.value) {
                let members = Members { voters: names(&voters), learners: names(&learners) };
                change(&mut all.members, at, members);
            } else if let Ok(fault) = Fault::deserialize(&event.value) {
                let doubt = match fault.status {
                    FaultStatus::Applied => "",
                    FaultStatus::Failed => " (refused or not confirmed)",
                    FaultStatus::Skipped => continue,
                    FaultStatus::Ended => {
                        if let Some(span) = open.remove(&fault.id) {
                            all.faults[span].to = at;
                        }
                        continue;
                    }
                };
                open.insert(fault.id, all.faults.len());
                let what =
                    Trouble { kind: short(&event.f, 16), text: short(&fault.text, 100) + doubt };
                all.faults.push(Span { from: at, to: at, what });
            } else {
                foreign.push((at, event));
            }
        }
        all.faults.extend(foreign_faults(&foreign));
        all.faults.sort_by_key(|fault| fault.from.index);
        all
    }

    /// Labelled lines on how the cluster stood while `op`, called `name`, ran.
    pub fn around(&self, op: &Operation, name: &str, clock: &Clock) -> Vec<(&'static str, String)> {
        let (call, done) = (op.call, op.done);
        let earlier = |at: Stamp| format!("{} before {name}", clock.between(at, call));
        let since = |at: Stamp| match at.index < call.index {
            true => format!("since {}", earlier(at)),
            false => format!("began during {name}"),
        };
        let mut lines = Vec::new();
        let active = self.faults.iter().filter(|fault| fault.meets(call, done));
        let active: Vec<_> =
            active.map(|f| format!("{} ({})", f.what.text, since(f.from))).collect();
        if active.is_empty() && !self.faults.is_empty() {
            lines.push(("Fault", format!("none active during {name}")));
        }
        lines.extend(active.into_iter().rev().take(4).rev().map(|text| ("Fault", text)));
        let mut over: Vec<_> = self.faults.iter().filter(|f| f.to.index < call.index).collect();
        over.sort_by_key(|fault| std::cmp::Reverse(fault.to.index));
        lines.extend(over.iter().take(2).map(|fault| {
            let ended = if fault.from == fault.to { "" } else { "ended " };
            ("Earlier", format!("{} ({ended}{})", fault.what.text, earlier(fault.to)))
        }));
        if let Some(now) = self.leaders.iter().rposition(|span| span.from.index <= done.index) {
            let (span, past) = (&self.leaders[now], &self.leaders[..now]);
            let last = past.iter().rfind(|old| !old.what.is_empty() && old.what != span.what);
            let last = last.map(|old| format!("; before that, {}", leading(&old.what)));
            let (now, since) = (leading(&span.what), since(span.from));
            lines.push(("Leader", format!("{now} ({since}){}", last.unwrap_or_default())));
        }
        if let Some(span) = self.members.iter().rfind(|span| span.from.index <= done.index) {
            let mut text = some_of(&span.what.voters, 9);
            if !span.what.learners.is_empty() {
                text += &format!("; learning: {}", some_of(&span.what.learners, 9));
            }
            if span.from != self.members[0].from {
                text += &format!(" ({})", since(span.from));
            }
            lines.push(("Members", text));
        }
        lines
    }
}

/// Who leads, given who claims to.
fn leading(claimants: &[String]) -> String {
    match claimants {
        [] => "none known".into(),
        [leader] => leader.clone(),
        [leader, rest @ ..] => format!("{leader}, also claimed by {}", some_of(rest, 3)),
    }
}

fn names(nodes: &[String]) -> Vec<String> {
    nodes.iter().map(|node| short(node, 24)).collect()
}

fn change<T>(spans: &mut Vec<Span<T>>, at: Stamp, what: T) {
    if let Some(last) = spans.last_mut() {
        last.to = at;
    }
    spans.push(Span { from: at, to: Stamp::NEVER, what });
}

/// Pairs other tools' events by Jepsen's habits: `start-x` and `stop-x`, `kill` and `start`,
/// `pause` and `resume`, each logged once as it begins and once more when it is done.
fn foreign_faults(events: &[(Stamp, &Event)]) -> Vec<Span<Trouble>> {
    let mut spans: Vec<Span<Trouble>> = Vec::new();
    let mut awaited: Vec<(String, usize)> = Vec::new();
    for pair in events.chunk_by(|a, b| a.1.f == b.1.f).flat_map(|same| same.chunks(2)) {
        let ((at, _), (end, event)) = (pair[0], pair[pair.len() - 1]);
        let (ended, still): (Vec<_>, _) =
            awaited.into_iter().partition(|(f, _)| *f == event.f || event.f == "heal");
        awaited = still;
        for &(_, span) in &ended {
            spans[span].to = end;
        }
        if !ended.is_empty() || event.f.starts_with("stop") {
            continue;
        }
        let (closer, to) = match (event.f.as_str(), event.f.strip_prefix("start")) {
            (_, Some(rest)) => (Some(format!("stop{rest}")), Stamp::NEVER),
            ("kill", _) => (Some("start".into()), at),
            ("pause", _) => (Some("resume".into()), at),
            ("partition", _) => (Some("heal".into()), at),
            _ => (None, at),
        };
        awaited.extend(closer.map(|closer| (closer, spans.len())));
        let kind = if event.f == "start" { "fault" } else { event.f.trim_start_matches("start-") };
        let text = match &event.value {
            Value::Null => kind.to_owned(),
            Value::String(text) => format!("{kind}: {text}"),
            value => format!("{kind}: {value}"),
        };
        spans.push(Span {
            from: at,
            to,
            what: Trouble { kind: short(kind, 16), text: short(&text, 100) },
        });
    }
    spans
}
