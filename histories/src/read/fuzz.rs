//! Seeded fuzz tests of the readers. `FUZZ_SEEDS=100000` makes a long hunt of them.
//!
//! The oracles are `serde_json`, the events that a text was made from, and a reading of the same
//! text in one block.

use std::ops::ControlFlow;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::{Recording, canonical, read_text};
use crate::{Builder, Error, Event, EventType, Format, History, MISMATCH, Process, Remark};

const ONE_BLOCK: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    JsonLines,
    JsonArray,
    PrettyJson,
    EdnLines,
    EdnRecords,
    Columns,
    Log,
}
use Style::*;

const STYLES: [Style; 7] = [JsonLines, JsonArray, PrettyJson, EdnLines, EdnRecords, Columns, Log];

fn seeds() -> impl Iterator<Item = (u64, ChaCha8Rng)> {
    let count = std::env::var("FUZZ_SEEDS").map_or(100, |count| count.parse().unwrap());
    (0..count).map(|seed| (seed, ChaCha8Rng::seed_from_u64(seed)))
}

fn string(rng: &mut ChaCha8Rng) -> String {
    let parts = [
        "a", "null", "é", "😀", "\"", "\\", "\n", "\x1b", "}\n{", "],[", ": ", ";", "#_",
        "12345678",
    ];
    (0..rng.random_range(0..5)).map(|_| *parts.choose(rng).unwrap()).collect()
}

fn value(rng: &mut ChaCha8Rng, depth: u32) -> Value {
    let items = 0..rng.random_range(0..4);
    match rng.random_range(0..if depth == 0 { 6 } else { 8 }) {
        0 => rng.random_range(0..3).into(),
        1 => (rng.random::<i64>() >> rng.random_range(0..64)).into(),
        2 => (f64::from(rng.random::<i16>()) + 0.25).into(),
        3 => [json!(null), json!(true), json!(u64::MAX)].choose(rng).unwrap().clone(),
        4 | 5 => string(rng).into(),
        6 => items.map(|_| value(rng, depth - 1)).collect(),
        _ => items.map(|_| (string(rng), value(rng, depth - 1))).collect(),
    }
}

fn invocation(rng: &mut ChaCha8Rng, client: usize) -> Event {
    let (f, argument) = match rng.random_range(0..8) {
        0 => ("write", value(rng, 2)),
        1 => ("cas", json!([value(rng, 1), value(rng, 1)])),
        2 => ("append", string(rng).into()),
        3 => ("txn", json!([["r", value(rng, 0), null], ["w", value(rng, 0), value(rng, 1)]])),
        4 => (*["acquire", "release"].choose(rng).unwrap(), Value::Null),
        _ => ("read", Value::Null),
    };
    Event {
        index: None,
        time: None,
        process: Process::Client(client as i64),
        kind: EventType::Invoke,
        f: f.into(),
        key: (f != "txn")
            .then(|| [json!("k"), json!(7), json!("\"]")].choose(rng).unwrap().clone()),
        value: argument,
        node: Some(string(rng)),
        error: None,
    }
}

fn completion(rng: &mut ChaCha8Rng, mut event: Event) -> Event {
    match (rng.random_range(0..4), event.f.as_str()) {
        (0, "cas") => (event.kind, event.error) = (EventType::Fail, Some(MISMATCH.into())),
        (0, _) => (event.kind, event.error) = (EventType::Fail, Some("refused".into())),
        (_, "read") if rng.random() => {
            // Long strings that extend one another, as appends make them.
            (event.kind, event.value) =
                (EventType::Ok, "é\\".repeat(rng.random_range(10..30)).into());
        }
        (_, "read") => (event.kind, event.value) = (EventType::Ok, value(rng, 2)),
        (_, "txn") => (event.kind, event.value[0][2]) = (EventType::Ok, value(rng, 1)),
        _ => event.kind = EventType::Ok,
    }
    event
}

/// A well-formed history, with only those fields that `style` can hold.
fn events(rng: &mut ChaCha8Rng, style: Style, count: u64) -> Vec<Event> {
    let mut open = [None, None, None];
    let event = |index| {
        let client = rng.random_range(0..open.len());
        let mut event = match open[client].take() {
            Some(invoked) => completion(rng, invoked),
            None => open[client].insert(invocation(rng, client)).clone(),
        };
        event.index = Some(index);
        match style {
            // Columns keep their keys in tuples, and a read is what shows that.
            Columns | Log if index == 0 => {
                (event.f, event.key, event.value) = ("read".into(), Some(json!(7)), Value::Null);
                event.node = None;
                open[client] = Some(event.clone());
            }
            Columns | Log => event.node = None,
            _ => event.time = Some(rng.random::<i64>() >> rng.random_range(1..64)),
        }
        event
    };
    (0..count).map(event).collect()
}

fn edn(value: &Value) -> String {
    let join = |items: Vec<String>| items.join(" ");
    match value {
        Value::Null => "nil".into(),
        Value::Array(items) => format!("[{}]", join(items.iter().map(edn).collect())),
        Value::Object(members) => {
            let member = |(name, value): (&String, _)| format!("{} {},", json!(name), edn(value));
            format!("{{{}}}", join(members.iter().map(member).collect()))
        }
        scalar => scalar.to_string(),
    }
}

fn edn_fields(event: &Event, between: &str) -> String {
    let field = |(name, value): (&String, &Value)| match (name.as_str(), value) {
        ("type" | "f", Value::String(word)) => format!(":{name} :{word}"),
        _ => format!(":{name} {}", edn(value)),
    };
    json!(event).as_object().unwrap().iter().map(field).collect::<Vec<_>>().join(between)
}

fn row(event: &Event) -> String {
    let value = event.key.as_ref().map_or(event.value.clone(), |key| json!([key, event.value]));
    let error = event.error.as_ref().map_or(String::new(), |error| format!("\t:{error}"));
    let (process, kind) = (json!(event.process), event.kind.name());
    format!("{process}\t:{kind}\t:{}\t{}{error}\n", event.f, edn(&value))
}

fn text(events: &[Event], style: Style) -> String {
    let each = |spell: &dyn Fn(&Event) -> String| events.iter().map(spell).collect::<String>();
    match style {
        JsonLines => each(&|event| serde_json::to_string(event).unwrap() + "\n"),
        JsonArray => json!(events).to_string(),
        PrettyJson => format!("{:#}", json!(events)).replace('\n', "\r\n"),
        EdnLines => each(&|event| format!("{{{}}}\n", edn_fields(event, ", "))),
        EdnRecords => {
            let record =
                |event: &Event| format!("#a.Op{{{}}}\n", edn_fields(event, " ; }\n#_[1] "));
            format!("; a \"history\n({})", each(&record))
        }
        Columns => each(&row),
        Log => each(&|event| format!("WARN  db - {{\nINFO  jepsen.util - {}", row(event))),
    }
}

fn read(text: &[u8], block_bytes: usize) -> Result<Recording, Error> {
    read_text(text, block_bytes, &|_| ControlFlow::Continue(()))
}

fn events_of(history: &History) -> Vec<Event> {
    let mut events: Vec<_> = history.operations.iter().flat_map(|op| history.events(op)).collect();
    events.sort_by_key(|(stamp, _)| stamp.position);
    events.into_iter().map(|(_, event)| event).collect()
}

fn written(history: &History, format: Format) -> Vec<u8> {
    let mut text = Vec::new();
    history.write(format, &mut text).unwrap();
    text
}

fn damage(rng: &mut ChaCha8Rng, text: &mut Vec<u8>) {
    let marks = b"{}[]()\"\\:,;#_ \t\r\n0-.eN'\x00\x1b\xc3\xff";
    for _ in 0..rng.random_range(1..4) {
        let start = rng.random_range(0..=text.len());
        let end = text.len().min(start + rng.random_range(0..30));
        match rng.random_range(0..4) {
            0 => drop(text.drain(start..end)),
            1 => drop(text.splice(start..start, text[start..end].to_vec())),
            2 => drop(text.splice(start..end.min(start + 1), marks.choose(rng).copied())),
            _ => text.insert(start, *marks.choose(rng).unwrap()),
        }
    }
}

#[test]
fn every_style_gives_back_its_events_whatever_the_block_size() {
    for (seed, mut rng) in seeds() {
        for style in STYLES {
            // Only what lies past the first few kilobytes is cut into blocks.
            let events = events(&mut rng, style, 120);
            let recording = read(text(&events, style).as_bytes(), rng.random_range(1..400));
            let recording = recording.unwrap_or_else(|error| panic!("{seed} {style:?}: {error}"));
            assert_eq!(events_of(&recording.history), events, "{seed} {style:?}");
            assert_eq!(recording.warnings, [], "{seed} {style:?}");
        }
    }
}

#[test]
fn damage_gets_the_same_printable_answer_whatever_the_block_size() {
    let answer = |text: &[u8], block_bytes| match read(text, block_bytes) {
        Ok(read) => Ok((written(&read.history, Format::Witness), read.warnings)),
        // A quotation of what follows the fault may stop at the end of its block.
        Err(Error::Invalid(Remark { line, text })) => {
            assert!(!text.contains(char::is_control), "{text:?}");
            Err(Remark::new(line, text.split(" but found ").next().unwrap()))
        }
        Err(error) => panic!("{error}"),
    };
    let mut refused = 0;
    for (seed, mut rng) in seeds() {
        for style in STYLES {
            let mut text = text(&events(&mut rng, style, 120), style).into_bytes();
            damage(&mut rng, &mut text);
            let whole = answer(&text, ONE_BLOCK);
            assert_eq!(answer(&text, rng.random_range(1..400)), whole, "{seed} {style:?}");
            if let Err(remark) = whole {
                let lines = text.split(|byte| b"\r\n".contains(byte)).count() as u32;
                assert!((1..=lines).contains(&remark.line), "{seed} {style:?}: {remark}");
                refused += 1;
            }
        }
    }
    assert!(refused > seeds().count(), "the damage is too mild to test anything");
}

#[test]
fn a_cut_at_any_byte_leaves_the_events_before_it() {
    for (seed, mut rng) in seeds().step_by(30) {
        for style in [JsonLines, EdnLines] {
            let events = events(&mut rng, style, 8);
            let text = text(&events, style).into_bytes();
            for cut in 0..text.len() {
                let whole = text[..=cut].iter().filter(|&&byte| byte == b'\n').count();
                let within = cut > 0 && !text[cut - 1..=cut].contains(&b'\n');
                let recording = read(&text[..cut], ONE_BLOCK);
                let recording = recording.unwrap_or_else(|error| panic!("{seed} {cut}: {error}"));
                assert_eq!(events_of(&recording.history), events[..whole], "{seed} {cut}");
                assert_eq!(recording.warnings.len(), usize::from(within), "{seed} {cut}");
            }
        }
    }
}

#[test]
fn built_and_written_histories_read_back() {
    for (seed, mut rng) in seeds() {
        let mut events = events(&mut rng, Columns, 30);
        events.iter_mut().for_each(|event| event.node = Some("n\"1".into()));
        let mut builder = Builder::default();
        events.iter().for_each(|event| builder.push(event).unwrap());
        let history = builder.finish().unwrap();
        for format in [Format::JsonLines, Format::Witness, Format::Edn] {
            let again = read(&written(&history, format), ONE_BLOCK).unwrap().history;
            assert_eq!(events_of(&again), events, "{seed} {format:?}");
        }
    }
}

#[test]
fn canonical_text_means_what_serde_json_reads() {
    // serde_json tells 1 from 1.0, and its floats may be off in the last digit.
    fn same(a: &Value, b: &Value) -> bool {
        match (a, b, a.as_f64().zip(b.as_f64())) {
            (_, _, Some((a, b))) => (a - b).abs() <= a.abs() * 1e-14,
            (Value::Array(a), Value::Array(b), _) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
            }
            (Value::Object(a), Value::Object(b), _) => {
                a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| same(a, b))
            }
            _ => a == b,
        }
    }
    for (seed, mut rng) in seeds() {
        for _ in 0..30 {
            let mut text = format!("{:#}", value(&mut rng, 3)).into_bytes();
            damage(&mut rng, &mut text);
            let text = String::from_utf8_lossy(&text);
            let Ok(expected) = serde_json::from_str::<Value>(&text) else { continue };
            let ours = canonical(&text).unwrap_or_else(|error| panic!("{seed} {text}: {error}"));
            assert!(same(&serde_json::from_str(&ours).unwrap(), &expected), "{seed} {text}");
            assert_eq!(canonical(&ours).as_ref(), Ok(&ours), "{seed} {text}");
        }
    }
}
