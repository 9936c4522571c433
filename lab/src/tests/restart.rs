//! What a node has promised its peers still binds it after a crash.

use std::sync::Arc;

use super::world::{modes_of, nodes};
use crate::config::{Config, NodeId};
use crate::log::{Durable, Entry, Payload, Position};
use crate::raft::{Body, Limits, Message, Millis, Poll, Raft, Settings};

/// Long after any promise has run out.
const LATER: Millis = 1000;

/// Starts node 1 of three on `disk`, gives it one message at `time`, and crashes it once it has
/// stored its records. Returns its replies.
fn one_life(disk: &mut Durable, time: Millis, from: NodeId, message: Message) -> Vec<Body> {
    let settings = Settings {
        id: 1,
        founders: Config { voters: nodes(&[1, 2, 3]), ..Config::default() },
        modes: modes_of(0, None),
        bug: None,
        limits: Limits::default(),
        seed: 0,
    };
    let mut raft = Raft::new(settings, disk.clone(), 0);
    raft.set_clock(time);
    raft.step(from, message);
    let ready = raft.flush();
    ready.records.into_iter().for_each(|record| disk.apply(record));
    ready.messages.into_iter().map(|(_, message)| message.body).collect()
}

fn votes(disk: &mut Durable, time: Millis, candidate: NodeId, term: u64, last: Position) -> bool {
    let body = Body::RequestVote { poll: Poll::Vote, last };
    matches!(one_life(disk, time, candidate, Message { term, body })[..], [Body::Granted { .. }])
}

const FOUNDING: Position = Position { term: 0, index: 1 };

#[test]
fn a_restarted_node_keeps_its_term_and_vote() {
    let disk = &mut Durable::default();
    assert!(votes(disk, LATER, 2, 5, FOUNDING));
    assert!(!votes(disk, LATER, 3, 5, FOUNDING));
    assert!(!votes(disk, LATER, 3, 4, FOUNDING));
    assert!(votes(disk, LATER, 3, 6, FOUNDING));
}

#[test]
fn a_restarted_node_keeps_the_entries_that_it_accepted() {
    let disk = &mut Durable::default();
    let entries = vec![Arc::new(Entry { term: 1, payload: Payload::Noop })];
    let body = Body::Append { echo: Default::default(), previous: FOUNDING, entries, commit: 0 };
    let replies = one_life(disk, LATER, 2, Message { term: 1, body });
    assert!(matches!(replies[..], [Body::Accepted { matched: 2, .. }]));
    assert!(!votes(disk, LATER, 3, 2, FOUNDING));
    assert!(votes(disk, LATER, 3, 2, Position { term: 1, index: 2 }));
}

/// A leader's lease may rest on an answer that the node gave just before it crashed.
#[test]
fn a_restarted_node_does_not_vote_at_once() {
    let disk = &mut Durable::default();
    assert!(votes(disk, LATER, 2, 1, FOUNDING));
    assert!(!votes(disk, 100, 3, 2, FOUNDING));
}
