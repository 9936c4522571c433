//! Random histories, from clients of a simulated store that may now and then misbehave.

use std::collections::BTreeMap;

use linchpin_histories::{Builder, Event, EventType, History, MISMATCH, Process};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

pub const REGISTER: &[&str] = &["read", "read", "write", "write", "cas", "cas", "cas", "delete"];
pub const READ_WRITE: &[&str] = &["read", "write"];
pub const APPEND: &[&str] =
    &["read", "read", "read", "append", "append", "append", "append", "write"];
pub const TXN: &[&str] = &["txn"];
pub const LOCK: &[&str] = &["acquire", "release"];
pub const EVERYTHING: &[&str] =
    &["read", "read", "write", "cas", "cas", "delete", "append", "append", "txn"];

/// What kind of history to make.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub mix: &'static [&'static str],
    pub operations: usize,
    pub clients: usize,
    pub keys: u32,
    /// The size of the pool; zero makes every value unique.
    pub values: u32,
    /// The share of operations that time out.
    pub timeouts: f64,
    /// The share of operations that act on an old state, twice, or not at all.
    pub faults: f64,
}

impl Shape {
    /// Small enough for exhaustive search, and as often invalid as not.
    pub fn small(mix: &'static [&'static str], seed: u64) -> Shape {
        let rng = &mut ChaCha8Rng::seed_from_u64(!seed);
        Shape {
            mix,
            operations: rng.random_range(6..=if mix.contains(&"append") { 12 } else { 16 }),
            clients: rng.random_range(1..=6),
            keys: if mix.contains(&"txn") { rng.random_range(1..=3) } else { 1 },
            values: *[0, 0, 0, 2, 3, 5].choose(rng).unwrap(),
            timeouts: *[0.0, 0.1, 0.3].choose(rng).unwrap(),
            faults: if [TXN, LOCK, APPEND].contains(&mix) { 0.45 } else { 0.7 },
        }
    }

    pub fn history(self, seed: u64) -> History {
        let rng = ChaCha8Rng::seed_from_u64(seed);
        let mut world = World { shape: self, rng, states: vec![State::new()], fresh: 0 };
        let (mut builder, mut started) = (Builder::default(), 0);
        let mut clients: Vec<Option<Event>> = vec![None; self.clients];
        let mut late: Vec<Event> = Vec::new();
        while started < self.operations || clients.iter().any(Option::is_some) {
            if !late.is_empty() && world.rng.random_bool(0.1) {
                let mut event = late.swap_remove(world.rng.random_range(0..late.len()));
                world.perform(&mut event);
            }
            let client = world.rng.random_range(0..self.clients);
            match clients[client].take() {
                None if started < self.operations => {
                    started += 1;
                    builder.push(clients[client].insert(world.invoke(client))).unwrap();
                }
                None => {}
                Some(event) if world.rng.random_bool(self.timeouts / 2.0) => {
                    builder
                        .push(&Event { kind: EventType::Info, error: None, ..event.clone() })
                        .unwrap();
                    late.extend(
                        (event.kind == EventType::Invoke && world.rng.random()).then_some(event),
                    );
                }
                Some(mut event) if event.kind == EventType::Invoke => {
                    world.perform(&mut event);
                    clients[client] = Some(event);
                }
                Some(event) => builder.push(&event).unwrap(),
            }
        }
        builder.finish().unwrap()
    }
}

type State = BTreeMap<String, Value>;

struct World {
    shape: Shape,
    rng: ChaCha8Rng,
    /// The last few, oldest first.
    states: Vec<State>,
    fresh: u32,
}

impl World {
    fn key(&mut self) -> Value {
        self.rng.random_range(0..self.shape.keys).into()
    }

    /// Strings from the pool can be spelled in several ways.
    fn value(&mut self) -> Value {
        self.fresh += 1;
        match (self.shape.values, self.shape.mix.contains(&"append")) {
            (0, false) => self.fresh.into(),
            (0, true) => format!("{}.", self.fresh).into(),
            (pool, false) => self.rng.random_range(0..pool).into(),
            (pool, true) => {
                ["a", "b", "ab", "aa", ""][self.rng.random_range(0..pool) as usize].into()
            }
        }
    }

    fn invoke(&mut self, client: usize) -> Event {
        let (f, key) = (*self.shape.mix.choose(&mut self.rng).unwrap(), self.key());
        let value = match f {
            "write" | "append" => self.value(),
            "cas" if self.shape.values > 0 && self.rng.random() => {
                json!([self.value(), self.value()])
            }
            "cas" => {
                json!([self.states.last().unwrap().get(&key.to_string()).cloned(), self.value()])
            }
            "txn" => (0..self.rng.random_range(1..=4))
                .map(|_| match self.rng.random() {
                    true => json!(["r", self.key(), null]),
                    false => json!(["w", self.key(), self.value()]),
                })
                .collect(),
            _ => Value::Null,
        };
        Event {
            index: None,
            time: None,
            process: Process::Client(client as i64),
            kind: EventType::Invoke,
            f: f.into(),
            key: (f != "txn").then_some(key),
            value,
            node: None,
            error: None,
        }
    }

    /// Turns an invocation into its completion.
    fn perform(&mut self, event: &mut Event) {
        let mut state = self.states.last().unwrap().clone();
        let fault = self.rng.random_bool(self.shape.faults).then(|| self.rng.random_range(0..4));
        match fault {
            Some(0 | 1) => state = self.states.choose(&mut self.rng).unwrap().clone(),
            Some(2) => self.apply(&mut event.clone(), &mut state),
            _ => {}
        }
        self.apply(event, &mut state);
        if fault != Some(3) && Some(&state) != self.states.last() {
            self.states.push(state);
        }
        self.states.drain(..self.states.len().saturating_sub(4));
    }

    fn apply(&self, event: &mut Event, state: &mut State) {
        event.kind = EventType::Ok;
        let key = event.key.clone().unwrap_or_default().to_string();
        let old = state.get(&key).cloned().unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let is_same = |value: &Value| match value.is_number() || old.is_number() {
            true => *value == old,
            false => text(value) == text(&old),
        };
        match (&*event.f, &event.value) {
            ("read", _) => event.value = old,
            ("write" | "delete", value) => _ = state.insert(key, value.clone()),
            ("append", suffix) => _ = state.insert(key, (text(&old) + &text(suffix)).into()),
            ("cas", pair) if is_same(&pair[0]) => _ = state.insert(key, pair[1].clone()),
            ("cas", _) => (event.kind, event.error) = (EventType::Fail, Some(MISMATCH.into())),
            ("acquire", _) if old.is_null() => _ = state.insert(key, true.into()),
            ("release", _) if !old.is_null() => _ = state.remove(&key),
            ("acquire" | "release", _) => event.kind = EventType::Fail,
            _ => {
                for step in event.value.as_array_mut().unwrap() {
                    match (step[1].to_string(), step[0] == "r") {
                        (key, true) => step[2] = state.get(&key).cloned().unwrap_or_default(),
                        (key, false) => _ = state.insert(key, step[2].clone()),
                    }
                }
            }
        }
    }
}
