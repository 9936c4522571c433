//! Pairs invocations with their completions. Every format ends here, so all mean the same.

mod action;
mod tuples;

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::error::excerpt;
use crate::record::{Record, Verb, in_any_spelling};
use crate::table::unquoted;
use crate::{
    Error, Event, EventType, Extent, History, Id, MISMATCH, Operation, Outcome, Process, Remark,
    Stamp, Table, canonical,
};
use tuples::Layout;

/// Makes a [`History`] of events given in real-time order.
///
/// ```
/// use linchpin_histories::{Builder, Outcome};
///
/// let mut builder = Builder::default();
/// let line = r#"{"process":0,"type":"invoke","f":"write","key":"x","value":1}"#;
/// builder.push(&serde_json::from_str(line)?)?;
/// assert_eq!(builder.finish()?.operations[0].outcome, Outcome::Info);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Builder {
    history: History,
    /// How many events have been placed.
    events: u32,
    /// The operation that each client has open.
    open: FxHashMap<i64, usize>,
    /// The `key` of each open transaction that has one, by its place among the operations.
    scopes: FxHashMap<usize, String>,
    /// The latest `index` that a client's event gave.
    last_index: u64,
    layout: Layout,
    /// Whether any invocation had a `key`, even a null one.
    keyed: bool,
    /// Events that wait for the layout to show.
    held: Vec<Record<String>>,
    held_bytes: usize,
    /// What the fields of the nemesis's events take, roughly.
    fault_bytes: usize,
    /// The latest long value read from each key, which the next one may extend.
    long_reads: FxHashMap<Id, Id>,
    warnings: Vec<(Oddity, Remark)>,
}

/// What is worth a warning, once in a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Oddity {
    CutOff,
    SkippedLine,
    ReadWithoutValue,
    ChangedArguments,
    IndexGoesBack,
}

impl Builder {
    /// Adds the next event. Its line is taken to be its rank.
    pub fn push(&mut self, event: &Event) -> Result<(), Error> {
        let line = self.events + self.held.len() as u32 + 1;
        let json = |value: &Value| {
            canonical(&value.to_string()).map_err(|fault| Remark::new(line, fault.text))
        };
        let quoted = |text: &str| Value::from(text).to_string();
        let (client, process) = match event.process {
            Process::Client(number) => (Some(number), number.to_string()),
            Process::Nemesis => (None, quoted("nemesis")),
        };
        let f = quoted(&event.f);
        let record = Record {
            line,
            index: event.index,
            time: event.time.unwrap_or(Stamp::NO_TIME),
            client,
            kind: event.kind,
            verb: Verb::named(&f),
            process,
            f,
            key: event.key.as_ref().map(json).transpose()?.unwrap_or_default(),
            value: json(&event.value)?,
            node: event.node.as_deref().map(quoted).unwrap_or_default(),
            error: event.error.as_deref().map(quoted).unwrap_or_default(),
        };
        Ok(self.add(&record.map(String::as_str))?)
    }

    /// The history. Operations still open end as [`Outcome::Info`].
    pub fn finish(self) -> Result<History, Error> {
        Ok(self.finish_with_warnings()?.0)
    }

    pub(crate) fn finish_with_warnings(mut self) -> Result<(History, Vec<Remark>), Remark> {
        self.settle_layout()?;
        Ok((self.history, self.warnings.into_iter().map(|(_, remark)| remark).collect()))
    }

    pub(crate) fn extent(&self) -> Extent {
        let bytes = self.history.bytes()
            + self.fault_bytes
            + self.held_bytes
            + self.open.capacity() * size_of::<(i64, usize)>();
        Extent { operations: self.history.operations.len(), bytes }
    }

    pub(crate) fn values(&self) -> &Table {
        &self.history.values
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.events == 0 && self.held.is_empty()
    }

    #[cold]
    pub(crate) fn warn(&mut self, oddity: Oddity, line: u32, text: &str) {
        if self.warnings.iter().all(|(known, _)| *known != oddity) {
            self.warnings.push((oddity, Remark::new(line, text)));
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, record: &Record<&str>) -> Result<(), Remark> {
        if self.layout == Layout::Unknown && self.hold_until_layout_shows(record)? {
            return Ok(());
        }
        self.place(record)
    }

    fn place(&mut self, record: &Record<&str>) -> Result<(), Remark> {
        let position = self.events;
        let index = record.index.unwrap_or(position.into());
        let stamp = Stamp { position, line: record.line, index, time: record.time };
        if let Some(index) = record.index
            && !is_nemesis(record)
            && index < std::mem::replace(&mut self.last_index, index)
        {
            let text = "`index` goes backwards here, but line order counts as real-time order; \
                        if this file joins several clients' logs, the verdict means nothing \
                        until you sort its events by when they happened";
            self.warn(Oddity::IndexGoesBack, record.line, text);
        }
        let placed = match (record.kind, record.verb) {
            _ if position == u32::MAX - 1 => Err("too many events; split the history".into()),
            _ if is_nemesis(record) => self.note_fault(record, stamp),
            (EventType::Invoke, Some(verb)) => self.invoke(verb, record, stamp),
            (EventType::Invoke, None) => Err(format!(
                "no model covers the operation {}; linchpin knows read, write, delete, cas, \
                 append, txn, acquire and release",
                excerpt(record.f)
            )),
            _ => self.complete(record, stamp),
        };
        self.events += 1;
        placed.map_err(|text| Remark::new(record.line, text))
    }

    /// The client's number, and its place in `open`, where names cannot clash with numbers.
    fn client(&mut self, record: &Record<&str>) -> (i64, i64) {
        match record.client {
            Some(number) => (number, number),
            None => {
                let rank = i64::from(self.history.clients.intern(record.process).0);
                (-rank, i64::MIN + rank)
            }
        }
    }

    fn invoke(&mut self, verb: Verb, record: &Record<&str>, call: Stamp) -> Result<(), String> {
        let (process, seat) = self.client(record);
        match self.open.entry(seat) {
            Entry::Vacant(seat) => seat.insert(self.history.operations.len()),
            Entry::Occupied(seat) => {
                return Err(format!(
                    "process {} invokes an operation while its operation of line {} is open; \
                     end that one with ok, fail or info, or give each client a process of its own",
                    excerpt(record.process),
                    self.history.operations[*seat.get()].call.line
                ));
            }
        };
        let (key, value) = self.invoked_key_and_value(verb, record)?;
        let action = self.action(verb, key, value)?;
        self.keyed |= !record.key.is_empty();
        if verb == Verb::Txn && !is_null(key) {
            self.scopes.insert(self.history.operations.len(), key.into());
        }
        let key = if verb == Verb::Txn { Id::NULL } else { intern(&mut self.history.keys, key) };
        let node = intern(&mut self.history.labels, record.node);
        let (outcome, done, error) = (Outcome::Info, Stamp::NEVER, Id::NULL);
        let operation = Operation { process, key, action, outcome, call, done, node, error };
        self.history.operations.push(operation);
        Ok(())
    }

    fn complete(&mut self, record: &Record<&str>, done: Stamp) -> Result<(), String> {
        let (_, seat) = self.client(record);
        let Some(at) = self.open.remove(&seat) else {
            if record.kind == EventType::Info && record.verb.is_none() {
                return self.note_fault(record, done);
            }
            return Err(format!(
                "process {} completes an operation that it never invoked; each completion needs \
                 an earlier invocation by the same process",
                excerpt(record.process)
            ));
        };
        let Operation { action, key, call, node, .. } = self.history.operations[at];
        let verb = action.verb();
        let scope = if verb == Verb::Txn { self.scopes.remove(&at) } else { None };
        let same_key = is_null(record.key)
            || match &scope {
                Some(scope) => scope == record.key,
                None => self.history.keys.names(key, record.key),
            };
        if record.verb != Some(verb) || !same_key {
            return Err(format!(
                "this completion has another `{}` than its invocation on line {}; a process has \
                 one operation open at a time",
                if same_key { "f" } else { "key" },
                call.line
            ));
        }
        let outcome = match record.kind {
            EventType::Ok => {
                let value = self.completed_value(verb, key, record)?;
                self.take_result(at, scope.as_deref(), value, record.line)?;
                Outcome::Ok
            }
            EventType::Fail if verb == Verb::Cas && is_word(record.error, MISMATCH) => {
                Outcome::Mismatch
            }
            EventType::Fail => Outcome::Fail,
            EventType::Info | EventType::Invoke => Outcome::Info,
        };
        let History { operations, labels, .. } = &mut self.history;
        let operation = &mut operations[at];
        (operation.outcome, operation.done) = (outcome, done);
        operation.error = intern(labels, record.error);
        if node == Id::NULL {
            operation.node = intern(labels, record.node);
        }
        Ok(())
    }

    #[cold]
    fn note_fault(&mut self, record: &Record<&str>, stamp: Stamp) -> Result<(), String> {
        self.fault_bytes += record.owned_bytes() + tree_bytes(record.value);
        self.history.nemesis.push(Event {
            index: Some(stamp.index),
            time: stamp.known_time(),
            process: Process::Nemesis,
            kind: record.kind,
            f: crate::event::label(record.f).unwrap_or_default(),
            key: (!is_null(record.key)).then(|| crate::event::value(record.key)),
            value: crate::event::value(record.value),
            node: crate::event::label(record.node),
            error: crate::event::label(record.error),
        });
        Ok(())
    }
}

/// Roughly what the arrays and objects of `json` take as a `serde_json::Value`.
fn tree_bytes(json: &str) -> usize {
    let cost = |byte| match byte {
        b'{' => 640,
        b'[' | b',' => 128,
        _ => 0,
    };
    json.bytes().map(cost).sum()
}

fn is_nemesis(record: &Record<&str>) -> bool {
    record.client.is_none() && is_word(record.process, "nemesis")
}

fn is_word(json: &str, word: &str) -> bool {
    let same = |text: &str| (text == word).then_some(());
    unquoted(json).and_then(|text| in_any_spelling(text, same)).is_some()
}

/// Whether a field is missing or null.
fn is_null(json: &str) -> bool {
    json.is_empty() || json == "null"
}

#[inline]
fn intern(table: &mut Table, json: &str) -> Id {
    if is_null(json) { Id::NULL } else { table.intern(json) }
}
