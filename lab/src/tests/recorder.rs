//! The history that the simulated clients see, and the checker's verdict on it.

use linchpin_checker::{Options, Verdict, check};
use linchpin_histories::{Builder, Event, EventType, MISMATCH, Process};
use serde_json::{Value, json};

use crate::replica::{Answer, Failure, Request};
use crate::store::{Command, Reply, Step};

#[derive(Default)]
pub struct Recorder {
    events: Vec<Event>,
}

impl Recorder {
    /// Each call has a process of its own, so none waits for another.
    pub fn invoke(&mut self, call: usize, request: &Request) {
        self.events.extend(invocation(call, request));
    }

    pub fn complete(&mut self, call: usize, request: &Request, answer: &Answer) {
        let Some(mut event) = invocation(call, request) else { return };
        event.kind = EventType::Ok;
        match answer {
            Ok(Reply::Done | Reply::Swapped(true)) => {}
            Ok(Reply::Value(value)) => event.value = json!(value),
            Ok(Reply::Results(results)) => {
                for (step, result) in results.iter().enumerate() {
                    event.value[step][2] = json!(result);
                }
            }
            Ok(Reply::Swapped(false)) => {
                (event.kind, event.error) = (EventType::Fail, Some(MISMATCH.to_owned()));
            }
            Err(Failure::Rejected(_)) => event.kind = EventType::Fail,
            Err(Failure::TimedOut) => event.kind = EventType::Info,
        }
        self.events.push(event);
    }

    pub fn verdict(&self) -> Verdict {
        let mut builder = Builder::default();
        self.events.iter().for_each(|event| builder.push(event).unwrap());
        check(&builder.finish().unwrap(), &Options { shrink: false, ..Options::default() }).verdict
    }
}

fn invocation(call: usize, request: &Request) -> Option<Event> {
    let step = |step: &Step| match step {
        Step::Read { key } => json!(["r", key, null]),
        Step::Write { key, value } => json!(["w", key, value]),
    };
    let (f, key, value) = match request {
        Request::Read { key } => ("read", Some(key), Value::Null),
        Request::Write(Command::Put { key, value }) => ("write", Some(key), json!(value)),
        Request::Write(Command::Delete { key }) => ("delete", Some(key), Value::Null),
        Request::Write(Command::Append { key, value }) => ("append", Some(key), json!(value)),
        Request::Write(Command::Cas { key, expected, value }) => {
            ("cas", Some(key), json!([expected, value]))
        }
        Request::Write(Command::Txn(steps)) => ("txn", None, steps.iter().map(step).collect()),
        Request::Change(_) | Request::Transfer { .. } => return None,
    };
    Some(Event {
        index: None,
        time: None,
        process: Process::Client(call as i64),
        kind: EventType::Invoke,
        f: f.to_owned(),
        key: key.map(|key| json!(key)),
        value,
        node: None,
        error: None,
    })
}
