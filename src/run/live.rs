//! Checks while the run goes on, so that it can stop at the first violation.
//!
//! Groups of keys are independent objects, and a prefix of a linearizable history is linearizable.
//! So one group's events so far can show a violation. The verdict itself always comes from the
//! whole stored history, so forgetting an old group can only delay the news.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use linchpin_checker::{Options, Verdict};
use linchpin_histories::{Builder, Error, Event};
use linchpin_workloads::Recorded;

/// Keeps memory flat, however long the run.
const MAX_EVENTS: usize = 50_000;
/// For one group. A hard one waits for the final check.
const TIME_LIMIT: Duration = Duration::from_millis(100);

/// The events of the latest groups.
#[derive(Debug, Default)]
pub struct LiveCheck {
    groups: BTreeMap<u64, Vec<Event>>,
    events: usize,
    /// Earlier groups are forgotten.
    oldest: u64,
}

impl LiveCheck {
    /// Takes the next events, and returns whether a group that they touch shows a violation.
    pub fn finds_violation(&mut self, news: Vec<Recorded>) -> Result<bool, Error> {
        let mut touched = BTreeSet::new();
        for (group, event) in news.into_iter().filter(|(group, _)| *group >= self.oldest) {
            self.groups.entry(group).or_default().push(event);
            self.events += 1;
            touched.insert(group);
        }
        let options = Options { shrink: false, time_limit: TIME_LIMIT, ..Options::default() };
        for group in touched {
            let mut builder = Builder::default();
            self.groups[&group].iter().try_for_each(|event| builder.push(event))?;
            if linchpin_checker::check(&builder.finish()?, &options).verdict == Verdict::Violation {
                return Ok(true);
            }
        }
        while self.events > MAX_EVENTS
            && let Some((group, events)) = self.groups.pop_first()
        {
            self.events -= events.len();
            self.oldest = group + 1;
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn operation(group: u64, f: &str, value: Value) -> Vec<Recorded> {
        let event =
            |kind| json!({"process": 0, "type": kind, "f": f, "key": group, "value": value});
        ["invoke", "ok"].map(|kind| (group, serde_json::from_value(event(kind)).unwrap())).into()
    }

    #[test]
    fn a_stale_read_shows_across_batches() {
        let mut live = LiveCheck::default();
        assert!(!live.finds_violation(operation(0, "write", json!(1))).unwrap());
        assert!(!live.finds_violation(operation(0, "read", json!(1))).unwrap());
        assert!(live.finds_violation(operation(0, "read", Value::Null)).unwrap());
    }

    #[test]
    fn a_forgotten_group_raises_no_false_alarm() {
        let mut live = LiveCheck::default();
        let writes = (0..MAX_EVENTS as u64).flat_map(|n| operation(n / 100, "write", json!(n)));
        assert!(!live.finds_violation(writes.collect()).unwrap());
        assert!(live.events <= MAX_EVENTS);
        assert!(!live.finds_violation(operation(0, "read", json!(99))).unwrap());
    }
}
