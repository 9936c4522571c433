//! One axis for a whole history: its times if it has them, or else the indices of its events.

use linchpin_histories::{Event, History, Stamp};

/// Places events on the axis.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Whether the unit is the second rather than the event.
    pub timed: bool,
    /// The first place.
    pub start: f64,
    /// The last place; greater than `start`.
    pub end: f64,
    origin: i64,
}

impl Clock {
    pub fn new(history: &History) -> Self {
        let stamps = || {
            let both = history.operations.iter().flat_map(|op| [op.call, op.done]);
            both.filter(|stamp| *stamp != Stamp::NEVER)
        };
        let (first, last) = stamps()
            .fold((i64::MAX, i64::MIN), |(low, high), at| (low.min(at.time), high.max(at.time)));
        let timed = first != Stamp::NO_TIME && first < last;
        // Times that count from the start of a test are shown as they are; dates count from the first.
        let a_month = 30 * 86_400 * 1_000_000_000;
        let origin = if (0..a_month).contains(&first) { 0 } else { first };
        let clock = Clock { timed, start: 0.0, end: 0.0, origin };
        let places = stamps().map(|stamp| clock.at(stamp));
        let (start, end) = places
            .fold(None, |ends, at| match ends {
                None => Some((at, at)),
                Some((start, end)) => Some((at.min(start), at.max(end))),
            })
            .unwrap_or_default();
        Clock { start, end: if end > start { end } else { start + start.abs().max(1.0) }, ..clock }
    }

    /// The place of an event. A missing completion is at the end.
    pub fn at(&self, stamp: Stamp) -> f64 {
        match self.timed {
            _ if stamp == Stamp::NEVER => self.end,
            true => stamp.time.saturating_sub(self.origin) as f64 / 1e9,
            false => stamp.index as f64,
        }
    }

    /// The stamp of a nemesis event. Without a time, it gets that of the next invocation.
    pub fn stamp(event: &Event, history: &History) -> Stamp {
        let index = event.index.unwrap_or_default();
        let next = history.operations.partition_point(|op| op.call.index < index);
        let near = history.operations.get(next).or(history.operations.last());
        let time = event.time.or(near.map(|op| op.call.time)).unwrap_or(Stamp::NO_TIME);
        Stamp { position: 0, line: 0, index, time }
    }

    /// "3.201442 s", or "event 812".
    pub fn show(&self, stamp: Stamp) -> String {
        match self.timed {
            _ if stamp == Stamp::NEVER => "never".into(),
            true => format!("{:.6} s", self.at(stamp)),
            false => format!("event {}", stamp.index),
        }
    }

    /// How far apart two events are: "4.7 ms", or "12 events".
    pub fn between(&self, a: Stamp, b: Stamp) -> String {
        match self.timed {
            true => linchpin_checker::explain::span(a.time.abs_diff(b.time)),
            false => crate::text::count(a.index.abs_diff(b.index) as usize, "event"),
        }
    }
}
