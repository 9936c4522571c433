//! Raft's safety properties (dissertation, figure 3.2), judged from what each node stores and does,
//! and three rules of membership on which they rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::config::{Config, NodeId, Nodes};
use crate::log::{Entry, Index, Log, Payload, Position, Record, Term};
use crate::raft::{Raft, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Property {
    /// A term has at most one leader.
    ElectionSafety,
    /// Logs that share an entry are equal up to it.
    LogMatching,
    /// A leader holds all that was committed in earlier terms.
    LeaderCompleteness,
    /// All nodes commit the same entry at an index.
    StateMachineSafety,
    /// An entry commits only when a quorum has stored it.
    CommitHasQuorum,
    /// The active configuration is the last in the log.
    ActiveConfig,
    /// A snapshot carries the configuration at its index.
    SnapshotConfig,
}

/// An entry that some node has stored.
struct Stored {
    entry: Arc<Entry>,
    previous: Option<Position>,
    holders: BTreeSet<NodeId>,
}

#[derive(Default)]
pub struct Invariants {
    pub broken: BTreeSet<Property>,
    /// How often each notable thing happened, to show that a run tested something.
    pub seen: BTreeMap<&'static str, u64>,
    leaders: BTreeMap<Term, NodeId>,
    stored: BTreeMap<Position, Stored>,
    /// The committed log, with the term in which each entry was first known to be.
    committed: Vec<(Arc<Entry>, Term)>,
}

impl Invariants {
    pub fn count(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    pub fn elections(&self) -> usize {
        self.leaders.len()
    }

    fn require(&mut self, holds: bool, property: Property) {
        self.broken.extend((!holds).then_some(property));
    }

    /// Looks at a record that is about to change the log of node `id`.
    pub fn on_record(&mut self, id: NodeId, log: &Log, record: &Record) {
        match record {
            Record::Entry { index, entry } => {
                let previous = log.position(index - 1);
                let first = self.stored.entry(Position { term: entry.term, index: *index });
                let first = first.or_insert_with(|| Stored {
                    entry: Arc::clone(entry),
                    previous,
                    holders: BTreeSet::new(),
                });
                first.holders.insert(id);
                // One content and one predecessor for each position give log matching by induction.
                let same = first.entry == *entry && first.previous == previous;
                self.require(same, Property::LogMatching);
                if *index <= log.last().index && *index <= log.config_at(log.last().index).0 {
                    self.count("configurations truncated");
                }
            }
            Record::Install(snapshot) => {
                self.count("snapshots installed");
                self.on_snapshot(snapshot.last, &snapshot.config);
            }
            Record::Compact { last, config, .. } => self.on_snapshot(*last, config),
            Record::Boot | Record::Vote { .. } => {}
        }
    }

    /// Looks at a node whose records are stored, and whose commit index was `old_commit`.
    pub fn on_flush(&mut self, raft: &Raft, old_commit: Index) {
        let log = raft.log();
        for index in old_commit + 1..=raft.commit() {
            let Some(entry) = log.get(index) else { continue };
            if index as usize == self.committed.len() + 1 {
                self.on_first_commit(raft, index, entry);
            }
            let agreed = self.committed.get(index as usize - 1).is_some_and(|(e, _)| e == entry);
            self.require(agreed, Property::StateMachineSafety);
        }
        if raft.role() == Role::Leader {
            match self.leaders.insert(raft.term(), raft.id()) {
                Some(leader) => self.require(leader == raft.id(), Property::ElectionSafety),
                None => self.on_election(raft),
            }
        }
        self.require(raft.config() == log.config_at(log.last().index).1, Property::ActiveConfig);
    }

    fn on_first_commit(&mut self, raft: &Raft, index: Index, entry: &Arc<Entry>) {
        self.committed.push((Arc::clone(entry), raft.term()));
        if let Payload::Config(config) = &entry.payload {
            self.count(if config.is_joint() { "joint commits" } else { "configuration commits" });
        }
        if index == raft.commit() {
            let holders = &self.stored[&Position { term: entry.term, index }].holders;
            let majority = |half: &Nodes| {
                half.is_empty()
                    || 2 * holders.iter().filter(|id| half.contains_key(id)).count() > half.len()
            };
            // The leader may have appended another configuration since it counted.
            let mut configs = (index..=raft.log().last().index).map(|i| raft.log().config_at(i).1);
            let quorum = configs.any(|c| majority(&c.voters) && majority(&c.old_voters));
            self.require(quorum, Property::CommitHasQuorum);
            // A log with a later term at or before this index could still win (figure 3.7).
            let mut later = self.stored.range(Position { term: entry.term + 1, index: 0 }..);
            let unrivalled = later.all(|(position, _)| position.index > index);
            self.require(unrivalled, Property::LeaderCompleteness);
        }
    }

    fn on_snapshot(&mut self, last: Position, config: &Config) {
        if config.is_joint() {
            self.count("joint snapshots");
        }
        let mut covered = self.committed.iter().take(last.index as usize).rev();
        let committed = covered.find_map(|(entry, _)| match &entry.payload {
            Payload::Config(config) => Some(config),
            _ => None,
        });
        self.require(committed == Some(config), Property::SnapshotConfig);
    }

    fn on_election(&mut self, raft: &Raft) {
        self.count("elections");
        let log = raft.log();
        let complete = (1..).zip(&self.committed).all(|(index, (entry, term))| {
            *term >= raft.term() || index <= log.base().index || log.get(index) == Some(entry)
        });
        self.require(complete, Property::LeaderCompleteness);
    }
}
