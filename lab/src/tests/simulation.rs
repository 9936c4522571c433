//! Random clients and random faults against the correct protocol. Each seed draws its own cluster,
//! modes and noise, and ends by healing everything, after which the cluster must work again.

use std::collections::BTreeMap;
use std::ops::Range;

use linchpin_checker::Verdict;
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::invariants::Property;
use super::world::{Link, Noise, World, modes_of, nodes};
use crate::bug::Bug;
use crate::config::{Change, NodeId};
use crate::raft::Millis;
use crate::replica::Request;
use crate::store::{Command, Step};

const FAULTY_TIME: Millis = 8000;
const RECOVERY_TIME: Millis = 10_000;

/// Keys are given up after this many calls, which keeps the check quick.
const CALLS_PER_KEY_PAIR: usize = 24;

fn simulate(seed: u64, bug: Option<Bug>) -> World {
    let mut world = World::new(seed, modes_of(seed, bug), bug);
    let rng = &mut world.rng;
    let mut chance = || *[0.0, 0.01, 0.1].choose(rng).unwrap();
    let (loss, duplication, reordering) = (chance(), chance(), chance());
    let longest_wait = *[5, 100, 3000].choose(rng).unwrap();
    world.noise = Noise { loss, duplication, reordering, longest_wait };
    world.limits.trailing = *[0, 8, 1000].choose(rng).unwrap();
    world.limits.window = *[1, 4, 256].choose(rng).unwrap();
    let (founders, spares) = (rng.random_range(1..=5), rng.random_range(1..=4));
    let fault_rate = *[0.04, 0.1, 0.3].choose(rng).unwrap();
    world.start(founders, founders + spares);
    while world.now < FAULTY_TIME {
        if world.rng.random_bool(fault_rate) {
            disturb(&mut world);
        }
        let (node, request) = (likely_member(&mut world), client_request(&mut world));
        world.call(node, request);
        let wait = world.rng.random_range(0..30);
        let elections = world.invariants.elections();
        if world.run_until(wait, |world| world.invariants.elections() > elections)
            && world.rng.random_bool(0.4)
        {
            // A leader is most delicate before its first commit.
            let lead = world.rng.random_range(0..3);
            world.run(lead);
            change_in_minority(&mut world);
        }
    }
    world
}

fn any_node(world: &mut World) -> NodeId {
    *world.ids().choose(&mut world.rng).unwrap()
}

/// One of the nodes that claim to lead, if any does.
fn likely_leader(world: &mut World) -> NodeId {
    let leaders: Vec<_> = world.ids().into_iter().filter(|&id| world.leads(id)).collect();
    leaders.choose(&mut world.rng).copied().unwrap_or_else(|| any_node(world))
}

fn likely_member(world: &mut World) -> NodeId {
    if world.rng.random() { likely_leader(world) } else { any_node(world) }
}

fn some_nodes(world: &mut World) -> Vec<NodeId> {
    let mut ids = world.ids();
    ids.shuffle(&mut world.rng);
    ids.truncate(world.rng.random_range(1..=ids.len()));
    ids
}

fn client_request(world: &mut World) -> Request {
    let call = world.calls.len();
    let keys = ["a", "b"].map(|name| format!("{name}{}", call / CALLS_PER_KEY_PAIR));
    let rng = &mut world.rng;
    let (key, value) = (keys.choose(rng).unwrap().clone(), format!("{call};"));
    Request::Write(match rng.random_range(0..16) {
        0..8 => return Request::Read { key },
        8..12 => Command::Put { key, value },
        12 => Command::Delete { key },
        13 => Command::Append { key, value },
        14 => {
            let recent = format!("{};", call.saturating_sub(rng.random_range(1..5)));
            Command::Cas { key, expected: rng.random_bool(0.7).then_some(recent), value }
        }
        _ => {
            let read = Step::Read { key: keys.choose(rng).unwrap().clone() };
            Command::Txn(vec![read, Step::Write { key, value }])
        }
    })
}

fn disturb(world: &mut World) {
    let (leader, node, some) = (likely_leader(world), any_node(world), some_nodes(world));
    let victim = likely_member(world);
    match world.rng.random_range(0..24) {
        0 => world.cut_off(&some),
        1 => world.cut_off(&[victim]),
        2..5 => {
            let delay = Link::Delay(world.rng.random_range(1..400));
            let link = *[Link::Cut, Link::Hold, delay].choose(&mut world.rng).unwrap();
            let mut ends = [vec![victim], if world.rng.random() { some } else { world.ids() }];
            ends.shuffle(&mut world.rng);
            world.set_links(&ends[0], &ends[1], link);
        }
        5 => world.pause(victim),
        6 => world.crash_mid_write(victim),
        7 => some.into_iter().for_each(|id| {
            world.crash_mid_write(id);
            world.revive(id);
        }),
        8 => drop(world.call(leader, Request::Transfer { to: node })),
        9..12 => change(world, leader),
        12..14 => change_in_minority(world),
        14..19 => world.heal(),
        _ => world.ids().into_iter().for_each(|id| world.revive(id)),
    }
}

/// Makes one cut, with a leader and a few others on one side, and sends that leader some changes.
fn change_in_minority(world: &mut World) {
    let (leader, some) = (likely_leader(world), some_nodes(world));
    world.heal();
    world.cut_off(&[&some[..some.len() / 2], &[leader]].concat());
    for _ in 0..world.rng.random_range(1..=3) {
        change(world, leader);
    }
}

fn change(world: &mut World, leader: NodeId) {
    let (id, some) = (any_node(world), some_nodes(world));
    let change = match world.rng.random_range(0..10) {
        0..3 => {
            let (voters, learners) = some.split_at(some.len() - some.len() / 4);
            Change::Set { voters: nodes(voters), learners: nodes(learners) }
        }
        3 => Change::Remove(leader),
        4 | 5 => Change::Remove(id),
        kind => Change::Put { id, address: String::new(), learner: kind == 6 },
    };
    world.call(leader, Request::Change(change));
}

/// Whether, with every fault ended, a settled leader arises, keeps its term although removed nodes
/// still run, and serves a write and a read through each of its members.
fn recovers(world: &mut World) -> bool {
    world.noise = Noise::default();
    world.heal();
    world.ids().into_iter().for_each(|id| world.revive(id));
    let deadline = world.now + RECOVERY_TIME;
    while world.now < deadline {
        world.run(100);
        let leader = likely_leader(world);
        let raft = world.raft(leader).unwrap();
        if !(world.leads(leader) && raft.is_settled()) {
            continue;
        }
        let (term, members) = (raft.term(), Vec::from_iter(raft.config().members()));
        let first = world.calls.len();
        for member in members {
            let key = format!("last{}", world.calls.len());
            world.call(
                member,
                Request::Write(Command::Put { key: key.clone(), value: key.clone() }),
            );
            world.call(member, Request::Read { key });
        }
        world.run(700);
        let served = world.calls[first..].iter().all(|(_, answer)| matches!(answer, Some(Ok(_))));
        if served && world.leads(leader) && world.raft(leader).unwrap().term() == term {
            return true;
        }
    }
    false
}

fn check_seeds(seeds: Range<u64>) {
    let mut seen = BTreeMap::<&str, u64>::new();
    for seed in seeds {
        let mut world = simulate(seed, None);
        let served = world.calls.iter().filter(|(_, answer)| matches!(answer, Some(Ok(_))));
        *seen.entry("requests served under faults").or_default() += served.count() as u64;
        let recovered = recovers(&mut world);
        assert_eq!(world.invariants.broken, [].into(), "seed {seed}");
        assert_eq!(world.recorder.verdict(), Verdict::Linearizable, "seed {seed}");
        assert!(recovered, "seed {seed} did not recover");
        for (what, count) in world.invariants.seen {
            *seen.entry(what).or_default() += count;
        }
    }
    println!("{seen:#?}");
    let delicate = ["joint commits", "joint snapshots", "configurations truncated", "crashes"];
    for what in delicate.into_iter().chain(["snapshots installed"]) {
        assert!(seen.contains_key(what), "no seed reached {what}");
    }
}

#[test]
fn correct_on_a_hundred_seeds() {
    check_seeds(0..100);
}

#[test]
#[ignore = "takes minutes"]
fn correct_on_ten_thousand_seeds() {
    check_seeds(0..10_000);
}

#[test]
fn a_seed_repeats_exactly() {
    let answers = || Vec::from_iter(simulate(7, None).calls.into_iter().map(|call| call.1));
    assert_eq!(answers(), answers());
}

#[test]
fn each_property_can_fail() {
    for (property, bug) in [
        (Property::ElectionSafety, Bug::SkipJoint),
        (Property::LogMatching, Bug::SkipJoint),
        (Property::LeaderCompleteness, Bug::EarlyFinal),
        (Property::StateMachineSafety, Bug::EitherQuorum),
        (Property::CommitHasQuorum, Bug::LearnerCounts),
        (Property::ActiveConfig, Bug::TruncateKeepsConfig),
        (Property::SnapshotConfig, Bug::SnapshotWrongConfig),
    ] {
        let breaks = |seed| simulate(seed, Some(bug)).invariants.broken.contains(&property);
        assert!((0..500).any(breaks), "{bug} never broke {property:?}");
    }
    let verdict = |seed| simulate(seed, Some(Bug::StaleLeader)).recorder.verdict();
    assert!((0..500).any(|seed| verdict(seed) == Verdict::Violation));
}

/// A hunt must see a wrong answer, not a crash.
#[test]
fn nodes_with_bugs_do_not_panic() {
    for (seed, &bug) in (0..).zip(Bug::ALL.iter().cycle().take(4 * Bug::ALL.len())) {
        recovers(&mut simulate(seed, Some(bug)));
    }
}
