//! Chooses operations: a few groups of keys at a time, each retired after a short life.

use std::collections::VecDeque;
use std::fmt;

use linchpin_cluster::{Answer, Capability};
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::Value;

use crate::operation::{Action, Family, Group, Operation, PARTS};

const LIVE_GROUPS: usize = 4;
/// A group retires after this many mutations took effect,
const MAX_MUTATIONS: u32 = 60;
/// or this many ended unknown, since each of those stays open for ever.
const MAX_UNKNOWN: u32 = 24;
/// Retired groups are read for a while: nothing overwrites them, so a lost write stays visible.
const RECENT_GROUPS: usize = 4;

/// Which operations clients perform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Workload {
    /// Each of the others that the target allows, on separate keys
    Mixed,
    /// Read, write, compare-and-set and delete
    Register,
    /// Read and append
    Append,
    /// Transactions that read and write three keys
    Txn,
}

impl fmt::Display for Workload {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug)]
struct Live {
    group: Group,
    /// The last value seen or written, for a compare to expect.
    latest: Option<u64>,
    mutations: u32,
    unknown: u32,
}

#[derive(Debug)]
pub struct Keyspace {
    live: Vec<Live>,
    recent: VecDeque<Group>,
    /// The family of every group so far, by id.
    families: Vec<Family>,
    /// No older group has been written since the last sweep.
    unswept: u64,
    last_value: u64,
    has_cas: bool,
    has_delete: bool,
}

impl Keyspace {
    /// Says why not, if the workload needs what `allows` refuses.
    pub fn new(
        workload: Workload,
        allows: impl Fn(Capability) -> Result<(), &'static str>,
    ) -> Result<Keyspace, &'static str> {
        let extras = [(Capability::Append, Family::Append), (Capability::Txn, Family::Txn)];
        let mut families: Vec<Family> = match workload {
            Workload::Register => Vec::new(),
            Workload::Append => {
                vec![allows(Capability::Append).map(|()| Family::Append)?; LIVE_GROUPS]
            }
            Workload::Txn => vec![allows(Capability::Txn).map(|()| Family::Txn)?; LIVE_GROUPS],
            Workload::Mixed => extras.iter().filter(|e| allows(e.0).is_ok()).map(|e| e.1).collect(),
        };
        families.resize(LIVE_GROUPS, Family::Register);
        let live = (0..).zip(&families).map(|(id, &family)| Live::new(Group { id, family }));
        Ok(Keyspace {
            live: live.collect(),
            recent: VecDeque::new(),
            families,
            unswept: 0,
            last_value: 0,
            has_cas: allows(Capability::Cas).is_ok(),
            has_delete: allows(Capability::Delete).is_ok(),
        })
    }

    pub fn read(&self, rng: &mut impl Rng) -> Operation {
        if !self.recent.is_empty() && rng.random_ratio(1, 5) {
            return Operation::read(self.recent[rng.random_range(0..self.recent.len())]);
        }
        Operation::read(self.live[rng.random_range(0..LIVE_GROUPS)].group)
    }

    pub fn mutation(&mut self, rng: &mut impl Rng) -> Operation {
        let Live { group, latest, .. } = self.live[rng.random_range(0..LIVE_GROUPS)];
        let mut fresh = || {
            self.last_value += 1;
            self.last_value
        };
        let action = match (group.family, rng.random_range(0..20)) {
            (Family::Register, 0) if self.has_delete => Action::Delete,
            (Family::Register, 1..8) if self.has_cas => Action::Cas(latest, fresh()),
            (Family::Register, _) => Action::Write(fresh()),
            (Family::Append, _) => Action::Append(fresh()),
            (Family::Txn, _) => {
                // It reads what it overwrites, and writes each key once: stores refuse more.
                let mut steps = PARTS.map(|part| (part, None)).to_vec();
                steps.shuffle(rng);
                steps.truncate(rng.random_range(0..=PARTS.len()));
                let count = rng.random_range(1..=PARTS.len());
                steps.extend(PARTS.choose_multiple(rng, count).map(|&part| (part, Some(fresh()))));
                Action::Txn(steps)
            }
        };
        Operation { group, action }
    }

    /// Learns from an operation's end. `reads` is what it returned.
    pub fn observe(&mut self, operation: &Operation, answer: &Answer, reads: &[Value]) {
        let Some(slot) = self.live.iter().position(|live| live.group == operation.group) else {
            return;
        };
        let live = &mut self.live[slot];
        match answer {
            Answer::Ok(_) => {
                live.mutations += u32::from(operation.mutates());
                live.latest = match operation.action {
                    Action::Write(value) | Action::Cas(_, value) => Some(value),
                    _ => reads.first().and_then(Value::as_u64),
                };
            }
            Answer::Unknown(_) => live.unknown += u32::from(operation.mutates()),
            Answer::Mismatch | Answer::Rejected(_) => {}
        }
        if live.mutations >= MAX_MUTATIONS || live.unknown >= MAX_UNKNOWN {
            self.retire(slot);
        }
    }

    pub fn retire_all(&mut self) {
        (0..LIVE_GROUPS).for_each(|slot| self.retire(slot));
    }

    /// The groups that may have been written since the last call.
    pub fn take_unswept(&mut self) -> Vec<Group> {
        let oldest_live = self.live.iter().map(|live| live.group.id).min().unwrap_or(0);
        let first = std::mem::replace(&mut self.unswept, oldest_live);
        self.groups_from(first)
    }

    pub fn groups_from(&self, first: u64) -> Vec<Group> {
        let families = &self.families[first as usize..];
        (first..).zip(families).map(|(id, &family)| Group { id, family }).collect()
    }

    fn retire(&mut self, slot: usize) {
        let old = self.live[slot].group;
        self.live[slot] = Live::new(Group { id: self.families.len() as u64, ..old });
        self.families.push(old.family);
        self.recent.push_front(old);
        self.recent.truncate(RECENT_GROUPS);
    }
}

impl Live {
    fn new(group: Group) -> Live {
        Live { group, latest: None, mutations: 0, unknown: 0 }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn values_are_unique_keys_retire_and_a_sweep_covers_what_was_written() {
        let mut keyspace = Keyspace::new(Workload::Mixed, |_| Ok(())).unwrap();
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let (mut values, mut mutations) = (HashSet::new(), HashMap::<u64, u32>::new());
        for _ in 0..10 {
            let mut written = HashSet::new();
            for _ in 0..500 {
                let operation = keyspace.mutation(&mut rng);
                let fresh = match &operation.action {
                    Action::Write(v) | Action::Cas(_, v) | Action::Append(v) => vec![*v],
                    Action::Txn(steps) => steps.iter().filter_map(|step| step.1).collect(),
                    Action::Read | Action::Delete => Vec::new(),
                };
                assert!(fresh.into_iter().all(|value| values.insert(value)));
                written.insert(operation.group.id);
                *mutations.entry(operation.group.id).or_default() += 1;
                keyspace.observe(&operation, &Answer::Ok(Vec::new()), &[]);
            }
            let swept = keyspace.take_unswept().iter().map(|group| group.id).collect();
            assert!(written.is_subset(&swept));
        }
        assert_eq!(mutations.values().max(), Some(&MAX_MUTATIONS));
    }

    #[test]
    fn a_store_with_only_reads_and_writes_gets_only_those() {
        assert_eq!(Keyspace::new(Workload::Txn, |_| Err("no")).unwrap_err(), "no");
        let mut keyspace = Keyspace::new(Workload::Mixed, |_| Err("no")).unwrap();
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        assert!((0..200).all(|_| keyspace.mutation(&mut rng).f() == "write"));
    }
}
