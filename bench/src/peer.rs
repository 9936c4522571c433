//! The porcupine-rs crate behind a plain serde_json reader, modelled as its users would.
//!
//! Keys are checked apart, register values are interned, failed operations and timed-out reads
//! are dropped, and a timed-out mutation stays open to the end.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use porcupine_rs::{Model, Operation};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Event {
    process: Value,
    #[serde(rename = "type")]
    kind: Kind,
    f: F,
    #[serde(default)]
    key: Value,
    #[serde(default)]
    value: Value,
    #[serde(default)]
    error: Value,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Invoke,
    Ok,
    Fail,
    Info,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum F {
    Read,
    Write,
    Delete,
    Cas,
    Append,
    Txn,
    Acquire,
    Release,
    #[serde(other)]
    Fault,
}

/// An operation that may have had an effect or seen something. `Fail` is a mismatch.
struct Call {
    kind: Kind,
    f: F,
    key: u32,
    /// For a `cas`, the expected value.
    value: u32,
    new: u32,
    start: i64,
    end: i64,
}

/// Checks a native history, and prints the answer as `linchpin check --json` does.
pub fn run(file: &Path) -> Result<()> {
    let start = Instant::now();
    let mut ids = Ids::default();
    let calls = read(file, &mut ids)?;
    let has = |f| calls.iter().any(|call| call.f == f);
    let (linearizable, seconds) = if has(F::Txn) {
        check::<Store>(calls, |call| transaction(call, &mut ids))?
    } else if has(F::Append) {
        check::<Text>(calls, |call| text(call, &ids))?
    } else {
        check::<Register>(calls, register)?
    };
    let verdict = if linearizable { "linearizable" } else { "violation" };
    let read = start.elapsed().as_secs_f64() - seconds;
    println!("{}", json!({"verdict": verdict, "seconds": {"read": read, "check": seconds}}));
    Ok(())
}

fn read(file: &Path, ids: &mut Ids) -> Result<Vec<Call>> {
    let mut input = BufReader::with_capacity(1 << 16, File::open(file)?);
    let (mut calls, mut open, mut line) = (Vec::new(), HashMap::new(), String::new());
    for position in 0.. {
        line.clear();
        if input.read_line(&mut line)? == 0 {
            break;
        }
        let Event { process, kind, f, key, value, error } = serde_json::from_str(&line)?;
        let Some(process) = process.as_i64() else { continue };
        if kind == Kind::Invoke {
            let (value, new) = match f {
                F::Cas => (ids.of(&value[0]), ids.of(&value[1])),
                _ => (ids.of(&value), 0),
            };
            let (kind, key, start, end) = (Kind::Info, ids.of(&key), position, i64::MAX);
            open.insert(process, Call { kind, f, key, value, new, start, end });
            continue;
        }
        let call = open.remove(&process).context("a completion has no invocation")?;
        match (kind, f) {
            (Kind::Fail, _) if error != "mismatch" => {}
            (Kind::Info, F::Read) => {}
            (Kind::Info, _) => calls.push(call),
            (_, F::Read | F::Txn) => {
                calls.push(Call { kind, value: ids.of(&value), end: position, ..call });
            }
            _ => calls.push(Call { kind, end: position, ..call }),
        }
    }
    calls.extend(open.into_values().filter(|call| call.f != F::Read));
    Ok(calls)
}

/// Numbers JSON values; null is 0.
#[derive(Default)]
struct Ids {
    numbers: HashMap<Value, u32>,
    values: Vec<Value>,
}

impl Ids {
    fn of(&mut self, value: &Value) -> u32 {
        if value.is_null() {
            return 0;
        }
        self.numbers.get(value).copied().unwrap_or_else(|| {
            self.values.push(value.clone());
            self.numbers.insert(value.clone(), self.values.len() as u32);
            self.values.len() as u32
        })
    }

    fn value(&self, id: u32) -> &Value {
        id.checked_sub(1).map_or(&Value::Null, |at| &self.values[at as usize])
    }
}

/// The verdict, and the seconds that the crate took over it.
fn check<M: Model>(
    calls: Vec<Call>,
    mut model: impl FnMut(&Call) -> Result<M::Op>,
) -> Result<(bool, f64)> {
    let mut history = Vec::<Operation<M>>::with_capacity(calls.len());
    for call in calls {
        history.push(Operation {
            client_id: None,
            call_time: call.start,
            return_time: call.end,
            op: model(&call)?,
            metadata: None,
        });
    }
    let start = Instant::now();
    let linearizable = porcupine_rs::check_operations(&history);
    Ok((linearizable, start.elapsed().as_secs_f64()))
}

fn by_key<M: Model<Op = (u32, T)>, T>(history: &[Operation<M>]) -> Vec<Vec<Operation<M>>>
where
    Operation<M>: Clone,
{
    let mut parts = HashMap::<u32, Vec<_>>::new();
    for operation in history {
        parts.entry(operation.op.0).or_default().push(operation.clone());
    }
    parts.into_values().collect()
}

#[derive(Clone)]
struct Register;

#[derive(Clone, Copy, Debug)]
enum RegisterOp {
    Read(u32),
    Write(u32),
    Swapped(u32, u32),
    MaybeSwapped(u32, u32),
    Mismatch(u32),
}

/// A lock is a register that is 1 while held.
fn register(call: &Call) -> Result<(u32, RegisterOp)> {
    let swap = |old, new| match call.kind {
        Kind::Ok => RegisterOp::Swapped(old, new),
        Kind::Fail => RegisterOp::Mismatch(old),
        _ => RegisterOp::MaybeSwapped(old, new),
    };
    let op = match call.f {
        F::Read => RegisterOp::Read(call.value),
        F::Write | F::Delete => RegisterOp::Write(call.value),
        F::Cas => swap(call.value, call.new),
        F::Acquire => swap(0, 1),
        F::Release => swap(1, 0),
        _ => bail!("an operation fits no register"),
    };
    Ok((call.key, op))
}

impl Model for Register {
    type State = u32;
    type Op = (u32, RegisterOp);
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        by_key(history)
    }

    fn init() -> u32 {
        0
    }

    fn step(&state: &u32, &(_, op): &Self::Op) -> (bool, u32) {
        match op {
            RegisterOp::Read(seen) => (state == seen, state),
            RegisterOp::Write(new) => (true, new),
            RegisterOp::Swapped(old, new) => (state == old, new),
            RegisterOp::MaybeSwapped(old, new) => (true, if state == old { new } else { state }),
            RegisterOp::Mismatch(old) => (state != old, state),
        }
    }
}

#[derive(Clone)]
struct Text;

#[derive(Clone, Debug)]
enum TextOp {
    Read(String),
    Write(String),
    Append(String),
}

fn text(call: &Call, ids: &Ids) -> Result<(u32, TextOp)> {
    let value = ids.value(call.value).as_str().unwrap_or_default().to_owned();
    let op = match call.f {
        F::Read => TextOp::Read(value),
        F::Write | F::Delete => TextOp::Write(value),
        F::Append => TextOp::Append(value),
        _ => bail!("an operation fits no text"),
    };
    Ok((call.key, op))
}

impl Model for Text {
    /// Shared, so that a read copies nothing.
    type State = std::sync::Arc<str>;
    type Op = (u32, TextOp);
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        by_key(history)
    }

    fn init() -> Self::State {
        "".into()
    }

    fn step(state: &Self::State, (_, op): &Self::Op) -> (bool, Self::State) {
        match op {
            TextOp::Read(seen) => (**state == **seen, state.clone()),
            TextOp::Write(new) => (true, new.as_str().into()),
            TextOp::Append(more) => (true, [&**state, more].concat().into()),
        }
    }
}

/// Every key at once, for transactions.
#[derive(Clone)]
struct Store;

/// Reads and writes, each with its key.
fn transaction(call: &Call, ids: &mut Ids) -> Result<Vec<(u32, RegisterOp)>> {
    let steps = ids
        .value(call.value)
        .as_array()
        .cloned()
        .filter(|_| call.f == F::Txn)
        .context("expected a txn")?;
    let steps = steps.iter().filter(|step| step[0] == "w" || call.kind == Kind::Ok);
    let step = |step: &Value| {
        let op = if step[0] == "w" { RegisterOp::Write } else { RegisterOp::Read };
        (ids.of(&step[1]), op(ids.of(&step[2])))
    };
    Ok(steps.map(step).collect())
}

impl Model for Store {
    type State = BTreeMap<u32, u32>;
    type Op = Vec<(u32, RegisterOp)>;
    type Metadata = ();

    fn init() -> Self::State {
        BTreeMap::new()
    }

    fn step(state: &Self::State, steps: &Self::Op) -> (bool, Self::State) {
        let mut state = state.clone();
        let legal = steps.iter().all(|step| {
            let (legal, after) = Register::step(state.get(&step.0).unwrap_or(&0), step);
            state.insert(step.0, after);
            legal
        });
        (legal, state)
    }
}
