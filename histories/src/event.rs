//! The native format: one event a line, in Jepsen's vocabulary. Line order is real-time order.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The `error` of a failed `cas` whose compare ran and saw another value.
pub const MISMATCH: &str = "mismatch";

/// One line of a history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The event's number in the history that first recorded it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u64>,
    /// Nanoseconds, for display only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<i64>,
    /// Who acted.
    pub process: Process,
    /// Whether this starts an operation, or how it ended.
    #[serde(rename = "type")]
    pub kind: EventType,
    /// The operation's name, or the kind of a fault.
    pub f: String,
    /// The object acted on. Without it there is one object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Value>,
    /// The arguments or the result.
    #[serde(default)]
    pub value: Value,
    /// The node that was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Free text, but see [`MISMATCH`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The author of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Process {
    /// The source of faults, which the checker skips.
    Nemesis,
    /// A client, with one operation open at a time.
    #[serde(untagged)]
    Client(i64),
}

/// The start of an operation, or one of its three ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventType {
    /// The request is about to leave.
    Invoke,
    /// It happened.
    Ok,
    /// It surely did not happen.
    Fail,
    /// Unknown: it may take effect once, at any later time, or never.
    Info,
}

impl EventType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            EventType::Invoke => "invoke",
            EventType::Ok => "ok",
            EventType::Fail => "fail",
            EventType::Info => "info",
        }
    }
}

/// A canonical field as an event's key or value. A number too large for a float stays text.
pub(crate) fn value(json: &str) -> Value {
    match json {
        "" => Value::Null,
        _ => serde_json::from_str(json).unwrap_or_else(|_| json.into()),
    }
}

/// A canonical field as an event's node or error.
pub(crate) fn label(json: &str) -> Option<String> {
    match value(json) {
        Value::Null => None,
        Value::String(text) => Some(text),
        _ => Some(json.into()),
    }
}

/// The `value` of a nemesis event whose `f` is a kind of fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    /// Ties an `ended` event to its `applied` one. A fault that never ends was an instant.
    pub id: u64,
    /// What became of it.
    pub status: FaultStatus,
    /// The nodes that it was aimed at.
    pub nodes: Vec<String>,
    /// What was done, for people: "cut n1 from n2, n3".
    pub text: String,
}

/// What became of a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FaultStatus {
    /// It took effect.
    Applied,
    /// It was not tried: the cluster was in no state for it.
    Skipped,
    /// It was tried, and refused or not confirmed.
    Failed,
    /// It was undone.
    Ended,
}

/// The `value` of a nemesis event with `f` = `leader`, recorded on each change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaders {
    /// The nodes that claim to lead, the latest claim first.
    pub leaders: Vec<String>,
}

/// The `value` of a nemesis event with `f` = `members`, recorded on each change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    /// The nodes that vote.
    pub voters: Vec<String>,
    /// The nodes that only replicate.
    pub learners: Vec<String>,
}

/// One line of a run's `exchanges.jsonl`: what went over the wire, with secrets removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exchange {
    /// The `index` of the operation's invocation.
    pub index: u64,
    /// Method, URL and body.
    pub request: String,
    /// Status and body, or the transport's error.
    pub reply: String,
}
