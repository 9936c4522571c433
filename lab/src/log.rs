//! What survives a crash: term, vote, snapshot and log.
//!
//! [`Durable`] changes only through [`Record`]s, so replaying the records rebuilds it. Any prefix
//! of them gives a state that Raft allows, which makes a torn write harmless.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::{Config, NodeId};
use crate::store::{Command, Store};

pub type Term = u64;

/// A place in the log, from 1.
pub type Index = u64;

/// Names an entry. A greater position is a more up-to-date log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub term: Term,
    pub index: Index,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub term: Term,
    pub payload: Payload,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Payload {
    /// A leader's first entry.
    Noop,
    Command(Command),
    Config(Config),
}

/// The effect of every entry up to `last`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub last: Position,
    pub config: Config,
    pub store: Store,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Log {
    snapshot: Arc<Snapshot>,
    /// The last entry that was discarded. It is never past the snapshot.
    base: Position,
    entries: VecDeque<Arc<Entry>>,
}

impl Log {
    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }

    pub fn base(&self) -> Position {
        self.base
    }

    pub fn last(&self) -> Position {
        let term = self.entries.back().map_or(self.base.term, |entry| entry.term);
        Position { term, index: self.base.index + self.entries.len() as Index }
    }

    pub fn get(&self, index: Index) -> Option<&Arc<Entry>> {
        self.entries.get(index.checked_sub(self.base.index + 1)? as usize)
    }

    /// The position at `index`, from the base to the last entry.
    pub fn position(&self, index: Index) -> Option<Position> {
        let held = self.get(index).map(|entry| Position { term: entry.term, index });
        held.or((index == self.base.index).then_some(self.base))
    }

    pub fn contains(&self, position: Position) -> bool {
        self.position(position.index) == Some(position)
    }

    /// The configuration in force at `index`, with the index since which it is known to be.
    pub fn config_at(&self, index: Index) -> (Index, &Config) {
        let in_log = (self.snapshot.last.index + 1..=index).rev().find_map(|index| {
            let Payload::Config(config) = &self.get(index)?.payload else { return None };
            Some((index, config))
        });
        in_log.unwrap_or((self.snapshot.last.index, &self.snapshot.config))
    }

    /// Rolls the snapshot forward, at a cost that does not grow with the store.
    fn compact(&mut self, last: Position, config: Config, trailing: u64) {
        let offset = |index: Index| (index - self.base.index) as usize;
        let snapshot = Arc::make_mut(&mut self.snapshot);
        for entry in self.entries.range(offset(snapshot.last.index)..offset(last.index)) {
            if let Payload::Command(command) = &entry.payload {
                snapshot.store.apply(command);
            }
        }
        snapshot.last = last;
        snapshot.config = config;
        if let Some(base) = self.position(last.index.saturating_sub(trailing)) {
            self.entries.drain(..offset(base.index));
            self.base = base;
        }
    }
}

/// One change to [`Durable`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    Boot,
    Vote {
        term: Term,
        vote: Option<NodeId>,
    },
    /// Drops every entry from `index` on, then appends.
    Entry {
        index: Index,
        entry: Arc<Entry>,
    },
    /// Takes a snapshot, and discards all but `trailing` of the entries in it.
    Compact {
        last: Position,
        config: Config,
        trailing: u64,
    },
    /// Replaces the log with a leader's snapshot.
    Install(Arc<Snapshot>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Durable {
    /// How often the node has started, which keeps its request ids unique.
    pub boots: u64,
    pub term: Term,
    pub vote: Option<NodeId>,
    pub log: Log,
}

impl Durable {
    pub fn apply(&mut self, record: Record) {
        let log = &mut self.log;
        match record {
            Record::Boot => self.boots += 1,
            Record::Vote { term, vote } => (self.term, self.vote) = (term, vote),
            Record::Entry { index, entry } => {
                log.entries.truncate((index - log.base.index - 1) as usize);
                log.entries.push_back(entry);
            }
            Record::Compact { last, config, trailing } => log.compact(last, config, trailing),
            Record::Install(snapshot) => {
                *log = Log { base: snapshot.last, snapshot, entries: VecDeque::new() };
            }
        }
    }
}
