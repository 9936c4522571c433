//! Writes a history as JSON Lines or as EDN.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use crate::{Access, Action, Event, EventType, History, Id, MISMATCH, Operation, Outcome, Process};
use crate::{Stamp, Table, event};

/// A way to write a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The native format.
    JsonLines,
    /// The native format, with the `line` that each event has in its source.
    Witness,
    /// One map a line, as Jepsen, Knossos and Elle read it.
    Edn,
}

/// An operation's invocation or its completion.
#[derive(Clone, Copy)]
struct End<'a> {
    operation: &'a Operation,
    kind: EventType,
    stamp: Stamp,
}

impl Operation {
    fn ends(&self) -> impl Iterator<Item = End<'_>> {
        let kind = match self.outcome {
            Outcome::Ok => EventType::Ok,
            Outcome::Mismatch | Outcome::Fail => EventType::Fail,
            Outcome::Info => EventType::Info,
        };
        [(EventType::Invoke, self.call), (kind, self.done)]
            .into_iter()
            .filter(|(_, stamp)| stamp.position != Stamp::NEVER.position)
            .map(move |(kind, stamp)| End { operation: self, kind, stamp })
    }
}

impl History {
    /// An operation's invocation and, if it has one, its completion, each with its stamp.
    ///
    /// An [`Event`] rounds numbers beyond 64 bits; [`History::write`] keeps them.
    pub fn events(&self, operation: &Operation) -> Vec<(Stamp, Event)> {
        let to_event = |end: End<'_>| {
            let mut value = String::new();
            self.push_value(&mut value, end, Format::JsonLines);
            Event {
                index: Some(end.stamp.index),
                time: end.stamp.known_time(),
                process: Process::Client(operation.process),
                kind: end.kind,
                f: operation.action.verb().name().into(),
                key: self.key_field(operation).map(event::value),
                value: event::value(&value),
                node: event::label(self.labels.json(operation.node)),
                error: event::label(self.error_field(end)),
            }
        };
        operation.ends().map(|end| (end.stamp, to_event(end))).collect()
    }

    /// Writes every event in real-time order, faults included.
    pub fn write(&self, format: Format, out: impl Write) -> io::Result<()> {
        self.write_part(&self.operations, &self.nemesis, format, out)
    }

    /// Writes the events of some operations and faults of this history, in real-time order.
    pub fn write_part(
        &self,
        operations: &[Operation],
        nemesis: &[Event],
        format: Format,
        out: impl Write,
    ) -> io::Result<()> {
        let mut order: Vec<(u32, u32)> = Vec::with_capacity(2 * operations.len());
        for (at, operation) in operations.iter().enumerate() {
            order.extend(operation.ends().map(|end| (end.stamp.position, at as u32)));
        }
        order.sort_unstable();
        let mut out = io::BufWriter::with_capacity(1 << 16, out);
        let mut jepsen = Jepsen::new(operations);
        let mut faults = nemesis.iter().peekable();
        let mut line = String::new();
        for (position, at) in order {
            let ends = operations[at as usize].ends();
            for end in ends.filter(|end| end.stamp.position == position) {
                line.clear();
                while let Some(fault) = faults.next_if(|f| f.index < Some(end.stamp.index)) {
                    push_fault(&mut line, fault, format)?;
                }
                self.push_event(&mut line, end, format, &mut jepsen);
                out.write_all(line.as_bytes())?;
            }
        }
        line.clear();
        faults.try_for_each(|fault| push_fault(&mut line, fault, format))?;
        out.write_all(line.as_bytes())?;
        out.flush()
    }

    fn push_event(&self, out: &mut String, end: End<'_>, format: Format, jepsen: &mut Jepsen) {
        let End { operation, kind, stamp } = end;
        let edn = format == Format::Edn;
        let mut map = Map::new(out, format);
        map.number("index", stamp.index);
        if let Some(time) = stamp.known_time() {
            map.number("time", time);
        }
        map.number("process", if edn { jepsen.process(end) } else { operation.process });
        map.word("type", kind.name());
        // Knossos has no delete.
        let deletes = edn && operation.action == Action::Delete;
        map.word("f", if deletes { "write" } else { operation.action.verb().name() });
        let tuple = edn && jepsen.tuples && !matches!(operation.action, Action::Txn { .. });
        if tuple {
            map.field("value").push('[');
            push_json(map.out, self.keys.json(operation.key), format);
            map.out.push(' ');
            self.push_value(map.out, end, format);
            map.out.push(']');
        } else {
            if let Some(key) = self.key_field(operation) {
                push_json(map.field("key"), key, format);
            }
            self.push_value(map.field("value"), end, format);
        }
        map.optional("node", self.labels.json(operation.node));
        map.optional("error", self.error_field(end));
        if format == Format::Witness {
            map.number("line", stamp.line);
        }
        out.push_str("}\n");
    }

    /// The `key`. An explicit null keeps a list from being taken for a tuple.
    fn key_field(&self, operation: &Operation) -> Option<&str> {
        let is_list =
            |id| self.values.string(id).is_none() && self.values.json(id).starts_with('[');
        let needed = match operation.action {
            Action::Txn { .. } => false,
            Action::Read(id) | Action::Write(id) | Action::Cas { new: id, .. } if is_list(id) => {
                true
            }
            _ => operation.key != Id::NULL,
        };
        needed.then(|| self.keys.json(operation.key))
    }

    /// The `error`, which says "mismatch" exactly when the operation was one.
    fn error_field(&self, end: End<'_>) -> &str {
        match (end.kind, end.operation.outcome) {
            (EventType::Invoke, _) => "null",
            (_, Outcome::Mismatch) => "\"mismatch\"",
            _ if self.labels.string(end.operation.error) == Some(MISMATCH) => "null",
            _ => self.labels.json(end.operation.error),
        }
    }

    fn push_value(&self, out: &mut String, end: End<'_>, format: Format) {
        let seen = |id| if end.kind == EventType::Ok { id } else { Id::NULL };
        let value = |out: &mut String, id| push_id(out, &self.values, id, format);
        let comma = if format == Format::Edn { ' ' } else { ',' };
        match end.operation.action {
            Action::Read(id) => value(out, seen(id)),
            Action::Write(id) | Action::Append(id) => value(out, id),
            Action::Delete | Action::Acquire | Action::Release => value(out, Id::NULL),
            Action::Cas { expected, new } => {
                out.push('[');
                value(out, expected);
                out.push(comma);
                value(out, new);
                out.push(']');
            }
            Action::Txn { start, end } => {
                out.push('[');
                for (i, access) in self.accesses[start as usize..end as usize].iter().enumerate() {
                    let (verb, key, id) = match *access {
                        Access::Read(key, id) => ("r", key, seen(id)),
                        Access::Write(key, id) => ("w", key, id),
                    };
                    out.extend((i > 0).then_some(comma));
                    out.push('[');
                    push_word(out, verb, format);
                    out.push(comma);
                    push_id(out, &self.keys, key, format);
                    out.push(comma);
                    value(out, id);
                    out.push(']');
                }
                out.push(']');
            }
        }
    }
}

/// What Jepsen's tools expect of a history beyond its syntax.
struct Jepsen {
    /// Several keys go in `[key value]` tuples.
    tuples: bool,
    /// A process is never used again after an `info`, so its client goes on under a new number.
    renumbered: FxHashMap<i64, i64>,
    highest: i64,
}

impl Jepsen {
    fn new(operations: &[Operation]) -> Self {
        Jepsen {
            tuples: operations.windows(2).any(|pair| pair[0].key != pair[1].key),
            renumbered: FxHashMap::default(),
            highest: operations.iter().map(|operation| operation.process).max().unwrap_or(0),
        }
    }

    fn process(&mut self, end: End<'_>) -> i64 {
        let client = end.operation.process;
        let process = self.renumbered.get(&client).copied().unwrap_or(client);
        if end.kind == EventType::Info {
            self.highest = self.highest.wrapping_add(1);
            self.renumbered.insert(client, self.highest);
        }
        process
    }
}

/// A JSON object or an EDN map in the making.
struct Map<'a> {
    out: &'a mut String,
    format: Format,
    empty: bool,
}

impl<'a> Map<'a> {
    fn new(out: &'a mut String, format: Format) -> Self {
        out.push('{');
        Map { out, format, empty: true }
    }

    /// Starts a field, and gives the text to which its value is added.
    fn field(&mut self, name: &str) -> &mut String {
        let (comma, colon) = if self.format == Format::Edn { (", ", ' ') } else { (",", ':') };
        if !std::mem::take(&mut self.empty) {
            self.out.push_str(comma);
        }
        push_word(self.out, name, self.format);
        self.out.push(colon);
        self.out
    }

    fn number(&mut self, name: &str, number: impl itoa::Integer) {
        self.field(name).push_str(itoa::Buffer::new().format(number));
    }

    fn word(&mut self, name: &str, word: &str) {
        let format = self.format;
        push_word(self.field(name), word, format);
    }

    fn optional(&mut self, name: &str, json: &str) {
        let format = self.format;
        if json != "null" {
            push_json(self.field(name), json, format);
        }
    }
}

fn push_fault(out: &mut String, fault: &Event, format: Format) -> io::Result<()> {
    if format != Format::Edn {
        out.extend([&serde_json::to_string(fault)?, "\n"]);
        return Ok(());
    }
    let mut map = Map::new(out, format);
    for (name, value) in serde_json::to_value(fault)?.as_object().into_iter().flatten() {
        let is_keyword = |word: &&str| {
            matches!(name.as_str(), "process" | "type" | "f")
                && word.starts_with(|c: char| c.is_ascii_alphabetic())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        };
        match value.as_str().filter(is_keyword) {
            Some(word) => map.word(name, word),
            None => push_json(map.field(name), &value.to_string(), format),
        }
    }
    out.push_str("}\n");
    Ok(())
}

/// Appends a word of the vocabulary: a string in JSON, a keyword in EDN.
fn push_word(out: &mut String, word: &str, format: Format) {
    out.extend(if format == Format::Edn { [":", word, ""] } else { ["\"", word, "\""] });
}

fn push_id(out: &mut String, table: &Table, id: Id, format: Format) {
    match table.string(id) {
        Some(string) => out.extend(["\"", string, "\""]),
        None => push_json(out, table.json(id), format),
    }
}

/// Appends compact JSON, which is EDN too once its colons, commas and nulls are changed.
fn push_json(out: &mut String, json: &str, format: Format) {
    if format != Format::Edn {
        return out.push_str(json);
    }
    let (mut chars, mut quoted) = (json.chars(), false);
    while let Some(c) = chars.next() {
        quoted ^= c == '"';
        match c {
            '\\' => out.extend([c].into_iter().chain(chars.next())),
            ':' | ',' if !quoted => out.push(' '),
            'n' if !quoted => {
                chars.nth("ul".len());
                out.push_str("nil");
            }
            _ => out.push(c),
        }
    }
}
