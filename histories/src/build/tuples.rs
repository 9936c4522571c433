//! Tells Jepsen's `[key value]` tuples from values that happen to be pairs.
//!
//! A write of `[1, 2]` may be either, so events are held until an invocation shows the layout,
//! as a read invoked with `[key, null]` does. Every later event must then agree.

use super::{Builder, is_nemesis, is_null};
use crate::canonical::exactly;
use crate::error::excerpt;
use crate::record::{Record, Verb};
use crate::{Action, EventType, History, Id, Operation, Outcome, Remark};

/// Where a history keeps its keys, with the line that showed it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Layout {
    #[default]
    Unknown,
    /// In the `key` field, or nowhere.
    Plain(u32),
    /// In `value`, as `[key, value]`.
    Tuples(u32),
}

/// What one event shows of the layout.
fn evidence(record: &Record<&str>) -> Layout {
    let (plain, tuples) = (Layout::Plain(record.line), Layout::Tuples(record.line));
    match (record.verb, exactly(record.value)) {
        _ if record.kind != EventType::Invoke || is_nemesis(record) => Layout::Unknown,
        (None | Some(Verb::Txn), _) => Layout::Unknown,
        _ if !record.key.is_empty() => plain,
        (_, None) => plain,
        (Some(Verb::Write), _) => Layout::Unknown,
        (Some(Verb::Cas), Some([_, second])) if exactly::<2>(second).is_none() => plain,
        (Some(Verb::Cas), Some([first, _])) if is_null(first) || first.starts_with('[') => {
            Layout::Unknown
        }
        (Some(Verb::Read), Some([_, second])) if !is_null(second) => Layout::Unknown,
        _ => tuples,
    }
}

impl Builder {
    /// Whether `record` has to wait. If it shows the layout, those that waited are placed.
    pub(super) fn hold_until_layout_shows(
        &mut self,
        record: &Record<&str>,
    ) -> Result<bool, Remark> {
        self.layout = evidence(record);
        if self.layout != Layout::Unknown {
            self.release_held()?;
            return Ok(false);
        }
        let unclear = record.kind == EventType::Invoke
            && !is_nemesis(record)
            && record.verb.is_some_and(|verb| verb != Verb::Txn);
        let waits = unclear || !self.held.is_empty();
        if waits {
            self.held_bytes += size_of::<Record<String>>() + record.owned_bytes();
            self.held.push(record.map(|text| text.to_string()));
        }
        Ok(waits)
    }

    /// Deals with the events that still wait at the end, and with doubt that remains.
    pub(super) fn settle_layout(&mut self) -> Result<(), Remark> {
        // Writes alone have an order under either reading.
        let observes = |held: &&Record<String>| {
            held.client.is_some() && matches!(held.verb, Some(Verb::Read | Verb::Cas))
        };
        if let Some(held) = self.held.iter().find(observes) {
            let text = format!(
                "cannot tell whether {} is a [key value] tuple; give every event a `key`, or \
                 invoke reads with [key, null] for tuples and with null for plain values",
                excerpt(&held.value)
            );
            return Err(Remark::new(held.line, text));
        }
        self.release_held()?;
        if let Layout::Plain(line) = self.layout
            && self.pairs_may_hold_keys()
        {
            let text = "cannot tell whether the values are [key value] tuples: all are pairs, but \
                        this invocation has none; for tuples, invoke reads with [key, null]; for \
                        values of one object, give every event the same `key`, or put each value \
                        in a tuple with the same key";
            return Err(Remark::new(line, text));
        }
        Ok(())
    }

    /// Whether the history would also make sense as tuples whose reads were invoked without one.
    fn pairs_may_hold_keys(&self) -> bool {
        let History { operations, values, .. } = &self.history;
        let is_pair = |id| values.string(id).is_none() && exactly::<2>(values.json(id)).is_some();
        let fits = |operation: &Operation| match operation.action {
            Action::Read(id) | Action::Write(id) => id == Id::NULL || is_pair(id),
            Action::Cas { new, .. } => is_pair(new),
            Action::Append(_) | Action::Txn { .. } => false,
            Action::Delete | Action::Acquire | Action::Release => true,
        };
        let reads = |operation: &Operation| {
            operation.outcome == Outcome::Ok && matches!(operation.action, Action::Read(_))
        };
        !self.keyed
            && values.count() > 1
            && operations.iter().all(fits)
            && operations.iter().any(reads)
    }

    fn release_held(&mut self) -> Result<(), Remark> {
        self.held_bytes = 0;
        let held = std::mem::take(&mut self.held);
        held.into_iter().try_for_each(|record| self.place(&record.map(String::as_str)))
    }

    #[inline]
    pub(super) fn invoked_key_and_value<'a>(
        &self,
        verb: Verb,
        record: &Record<&'a str>,
    ) -> Result<(&'a str, &'a str), String> {
        match self.layout {
            Layout::Tuples(since) if verb != Verb::Txn => match exactly(record.value) {
                Some([key, value]) if record.key.is_empty() => Ok((key, value)),
                _ => Err(lost_tuple(record, since)),
            },
            Layout::Plain(since) if is_null(record.key) && is_empty_tuple(verb, record.value) => {
                Err(format!(
                    "{} looks like a [key value] tuple, but line {since} has none; use tuples on \
                     every operation or on none",
                    excerpt(record.value)
                ))
            }
            _ => Ok((record.key, record.value)),
        }
    }

    /// The `value` of an `ok` on `key`, out of its tuple.
    #[inline]
    pub(super) fn completed_value<'a>(
        &self,
        verb: Verb,
        key: Id,
        record: &Record<&'a str>,
    ) -> Result<&'a str, String> {
        let Layout::Tuples(since) = self.layout else { return Ok(record.value) };
        match exactly(record.value) {
            _ if verb == Verb::Txn => Ok(record.value),
            Some([named, value]) if self.history.keys.names(key, named) => Ok(value),
            Some([named, _]) => Err(format!(
                "this completion names the key {}, but its invocation named {}",
                excerpt(named),
                excerpt(self.history.keys.json(key))
            )),
            None if verb == Verb::Read => Err(lost_tuple(record, since)),
            None => Ok(record.value),
        }
    }
}

/// Whether an operation that takes no argument is invoked with `[key, null]`.
fn is_empty_tuple(verb: Verb, value: &str) -> bool {
    matches!(verb, Verb::Read | Verb::Delete | Verb::Acquire | Verb::Release)
        && matches!(exactly(value), Some([_, "null"]))
}

fn lost_tuple(record: &Record<&str>, since: u32) -> String {
    let fault = match record.key {
        "" => format!("its `value` is {}", excerpt(record.value)),
        _ => "it has a `key`".into(),
    };
    format!(
        "this history keeps its keys in [key value] tuples, as on line {since}, but here {fault}; \
         put the key and the value in a tuple"
    )
}
