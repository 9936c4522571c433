//! An event as every reader hands it to the builder: its fields are canonical JSON texts.

use crate::error::excerpt;
use crate::table::unquoted;
use crate::{EventType, Stamp};

/// The fields of an event that mean something to us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Index,
    Time,
    Process,
    Type,
    F,
    Key,
    Value,
    Node,
    Error,
    Unknown,
}

impl Field {
    pub(crate) fn named(name: &str) -> Field {
        let exact = |name: &str| match name {
            "index" => Some(Field::Index),
            "time" => Some(Field::Time),
            "process" => Some(Field::Process),
            "type" => Some(Field::Type),
            "f" => Some(Field::F),
            "key" => Some(Field::Key),
            "value" => Some(Field::Value),
            "node" => Some(Field::Node),
            "error" => Some(Field::Error),
            _ => None,
        };
        in_any_spelling(name, exact).unwrap_or(Field::Unknown)
    }
}

/// The operations that a model covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Read,
    Write,
    Delete,
    Cas,
    Append,
    Txn,
    Acquire,
    Release,
}

impl Verb {
    /// The verb that a JSON string names.
    #[inline]
    pub(crate) fn named(json: &str) -> Option<Verb> {
        in_any_spelling(unquoted(json)?, |name| match name {
            "read" | "get" | "r" => Some(Verb::Read),
            "write" | "put" | "w" => Some(Verb::Write),
            "cas" | "compare-and-set" => Some(Verb::Cas),
            "delete" => Some(Verb::Delete),
            "append" => Some(Verb::Append),
            "txn" => Some(Verb::Txn),
            "acquire" => Some(Verb::Acquire),
            "release" => Some(Verb::Release),
            _ => None,
        })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Verb::Read => "read",
            Verb::Write => "write",
            Verb::Delete => "delete",
            Verb::Cas => "cas",
            Verb::Append => "append",
            Verb::Txn => "txn",
            Verb::Acquire => "acquire",
            Verb::Release => "release",
        }
    }
}

/// Looks up a word of the vocabulary, which recorders also write as `Invoke` or `:invoke`.
#[inline]
pub(crate) fn in_any_spelling<T>(word: &str, exact: impl Fn(&str) -> Option<T>) -> Option<T> {
    exact(word).or_else(|| {
        let odd = word.bytes().any(|byte| matches!(byte, b':' | b' ' | b'A'..=b'Z'));
        odd.then(|| exact(&word.trim_matches([':', ' ']).to_ascii_lowercase()))?
    })
}

/// One event. `T` is a text or stands for one; that of a missing field is empty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<T> {
    pub line: u32,
    pub index: Option<u64>,
    pub time: i64,
    /// `process`, if it is a number.
    pub client: Option<i64>,
    pub kind: EventType,
    /// `f`, if a model covers it.
    pub verb: Option<Verb>,
    pub process: T,
    pub f: T,
    pub key: T,
    pub value: T,
    pub node: T,
    pub error: T,
}

impl<T> Record<T> {
    #[inline]
    pub(crate) fn map<'a, U>(&'a self, convert: impl Fn(&'a T) -> U) -> Record<U> {
        Record {
            line: self.line,
            index: self.index,
            time: self.time,
            client: self.client,
            kind: self.kind,
            verb: self.verb,
            process: convert(&self.process),
            f: convert(&self.f),
            key: convert(&self.key),
            value: convert(&self.value),
            node: convert(&self.node),
            error: convert(&self.error),
        }
    }
}

impl Record<&str> {
    /// Roughly what the texts take, each in an allocation of its own.
    pub(crate) fn owned_bytes(&self) -> usize {
        let texts = [self.process, self.f, self.key, self.value, self.node, self.error];
        texts.iter().map(|text| text.len().next_multiple_of(32)).sum()
    }
}

/// An event whose fields are still coming.
pub(crate) struct Draft<T> {
    pub record: Record<T>,
    /// A bit for each [`Field`] that came.
    given: u16,
}

impl<T: Default> Draft<T> {
    #[inline]
    pub(crate) fn new(line: u32) -> Self {
        let [process, f, key, value, node, error] = Default::default();
        let (index, time, client, kind, verb) = (None, Stamp::NO_TIME, None, EventType::Info, None);
        let record =
            Record { line, index, time, client, kind, verb, process, f, key, value, node, error };
        Draft { record, given: 0 }
    }

    /// Takes a field, given as its canonical text and as what stands for that.
    #[inline]
    pub(crate) fn set(&mut self, field: Field, json: &str, text: T) -> Result<(), String> {
        let record = &mut self.record;
        match field {
            Field::Index => record.index = integer(json).and_then(|index| index.try_into().ok()),
            Field::Time => {
                record.time = integer(json).or_else(|| rounded(json)).unwrap_or(Stamp::NO_TIME);
            }
            Field::Process => (record.client, record.process) = (integer(json), text),
            Field::Type => record.kind = event_type(json)?,
            Field::F => (record.verb, record.f) = (Verb::named(json), text),
            Field::Key => record.key = text,
            Field::Value => record.value = text,
            Field::Node => record.node = text,
            Field::Error => record.error = text,
            Field::Unknown => {}
        }
        self.mark(field);
        Ok(())
    }

    /// Notes that a field of the record was filled in.
    #[inline]
    pub(crate) fn mark(&mut self, field: Field) {
        self.given |= 1 << field as u16;
    }

    #[inline]
    pub(crate) fn finish(self) -> Result<Record<T>, String> {
        for (field, name) in [(Field::Process, "process"), (Field::Type, "type"), (Field::F, "f")] {
            if self.given & 1 << field as u16 == 0 {
                return Err(missing(name));
            }
        }
        Ok(self.record)
    }
}

#[cold]
fn missing(name: &str) -> String {
    format!("the event has no `{name}`; each event needs `process`, `type` and `f`")
}

/// The type that `word` names, in any spelling.
#[inline]
pub(crate) fn type_named(word: &str) -> Option<EventType> {
    in_any_spelling(word, |name| match name {
        "invoke" => Some(EventType::Invoke),
        "ok" => Some(EventType::Ok),
        "fail" => Some(EventType::Fail),
        "info" => Some(EventType::Info),
        _ => None,
    })
}

#[inline]
fn event_type(json: &str) -> Result<EventType, String> {
    unquoted(json)
        .and_then(type_named)
        .ok_or_else(|| format!("`type` is {}; it must be invoke, ok, fail or info", excerpt(json)))
}

/// An integer, bare or in quotes as protobuf's JSON has it.
#[inline]
fn integer(json: &str) -> Option<i64> {
    unquoted(json).unwrap_or(json).parse().ok()
}

fn rounded(json: &str) -> Option<i64> {
    json.parse::<f64>().ok().map(|number| number as i64)
}
