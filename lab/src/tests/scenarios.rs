//! For each bug, a script that shows it to clients. The same script must be harmless without it.
//!
//! Scripts use only what a black-box nemesis has: links, pauses, crashes, status and the API. Logs
//! and leaders come from real elections and replication. Node 1 leads at the start.

use linchpin_checker::Verdict;

use super::world::{Link, World, modes_of, nodes};
use crate::bug::{Bug, Modes};
use crate::config::{Change, NodeId};
use crate::raft::{Millis, Raft};
use crate::replica::Request;
use crate::store::Command;

/// Ample for an election with a split vote or two.
const ELECTION: Millis = 900;

/// Ample for a request on healthy links.
const MOMENT: Millis = 20;

/// The words of the scripts. All reads and writes are of one key.
impl World {
    fn begin(&mut self, founders: NodeId, total: NodeId) {
        self.start(founders, total);
        self.make_leader(1);
        self.write(1);
    }

    fn make_leader(&mut self, to: NodeId) {
        let leader = self.await_leader(&self.ids());
        self.request(leader, Request::Transfer { to });
        assert!(self.leads(to));
    }

    /// The node that takes the lead, or the first if none does.
    fn await_leader(&mut self, among: &[NodeId]) -> NodeId {
        self.run_until(ELECTION, |world| among.iter().any(|&id| world.leads(id)));
        self.run(MOMENT);
        among.iter().copied().find(|&id| self.leads(id)).unwrap_or(among[0])
    }

    fn await_status(&mut self, id: NodeId, holds: impl Fn(&Raft) -> bool) {
        assert!(self.run_until(ELECTION, |world| world.raft(id).is_some_and(&holds)));
    }

    /// Sends a request and waits a moment for the answer, which may come later or never.
    fn request(&mut self, id: NodeId, request: Request) -> usize {
        let call = self.call(id, request);
        self.run_until(MOMENT, |world| world.calls[call].1.is_some());
        call
    }

    fn write(&mut self, id: NodeId) -> usize {
        let value = self.calls.len().to_string();
        self.request(id, Request::Write(Command::Put { key: "x".to_owned(), value }))
    }

    fn read(&mut self, id: NodeId) -> usize {
        self.request(id, Request::Read { key: "x".to_owned() })
    }

    fn change(&mut self, id: NodeId, voters: &[NodeId], learners: &[NodeId]) {
        let change = Change::Set { voters: nodes(voters), learners: nodes(learners) };
        self.request(id, Request::Change(change));
        self.run(MOMENT);
    }

    /// Writes through the leader of `side`, which has a true quorum.
    fn write_among(&mut self, side: &[NodeId]) {
        let leader = self.await_leader(side);
        let call = self.write(leader);
        assert!(matches!(self.calls[call].1, Some(Ok(_))));
    }

    /// Writes through `majority`, and reads from whoever believes to lead `minority`.
    fn ask_both_sides(&mut self, majority: &[NodeId], minority: &[NodeId]) {
        self.write_among(majority);
        let leader = self.await_leader(minority);
        self.read(leader);
    }
}

fn stale_leader(world: &mut World) {
    world.begin(3, 3);
    world.cut_off(&[1]);
    world.ask_both_sides(&[2, 3], &[1]);
}

fn paused_lease(world: &mut World) {
    world.begin(3, 3);
    world.pause(1);
    world.write_among(&[2, 3]);
    world.read(1);
    world.revive(1);
}

/// The followers hold the last write, but the leader dies before it can say that it committed.
fn no_term_commit(world: &mut World) {
    world.begin(3, 3);
    world.write(1);
    world.crash(1);
    // Some of these are waiting at the winner when the election ends.
    for _ in 0..20 {
        world.read(2);
        world.read(3);
    }
}

/// Node 3 comes back behind, and learns the read's index in the batch that brings the entries.
fn no_apply_wait(world: &mut World) {
    world.begin(3, 3);
    world.set_links(&[1], &[3], Link::Hold);
    world.write(1);
    world.read(3);
    world.heal();
}

/// The answers to a round are held while the others move on, then release a read that joined it.
fn reused_read_round(world: &mut World) {
    world.begin(3, 3);
    world.set_links(&[2, 3], &[1], Link::Hold);
    world.run(50);
    world.set_links(&[1], &[2, 3], Link::Hold);
    world.write_among(&[2, 3]);
    world.read(1);
    world.run(50);
    world.heal();
}

/// The leader is cut off with the newcomers, and the old majority never hears of the change.
fn grow_in_minority(world: &mut World) {
    world.begin(3, 5);
    world.cut_off(&[1, 4, 5]);
    world.change(1, &[1, 2, 3, 4, 5], &[]);
    world.ask_both_sides(&[2, 3], &[1, 4, 5]);
}

fn overlapping_changes(world: &mut World) {
    world.begin(3, 5);
    world.cut_off(&[1, 4, 5]);
    world.change(1, &[1, 2, 3, 4], &[]);
    world.change(1, &[1, 2, 3, 4, 5], &[]);
    world.ask_both_sides(&[2, 3], &[1, 4, 5]);
}

/// Ongaro's counter-example to single-server changes (raft-dev, 2015).
fn hidden_change(world: &mut World) {
    world.begin(4, 5);
    world.cut_off(&[1, 5]);
    world.change(1, &[1, 2, 3, 4, 5], &[]);
    // Only 2 can win. Its first entry is still on the way to 4 when that link is cut.
    world.set_links(&[3, 4], &[3, 4], Link::Cut);
    world.set_links(&[2], &[4], Link::Delay(30));
    world.await_status(2, |raft| raft.leader() == Some(2));
    world.cut_off(&[2, 3]);
    world.change(2, &[2, 3, 4], &[]);
    world.write(2);
    world.set_links(&[1, 4, 5], &[1, 4, 5], Link::Pass);
    world.run(ELECTION);
    let leader = world.await_leader(&[1, 5]);
    world.read(leader);
}

/// Everyone has the removal, but a later write reaches only 2, which is one voter of three.
fn removed_leader_counts(world: &mut World) {
    world.begin(4, 4);
    world.set_links(&[2, 3, 4], &[1], Link::Delay(100));
    world.change(1, &[2, 3, 4], &[]);
    world.await_status(3, |raft| !raft.config().contains(1));
    world.cut_off(&[1, 2]);
    world.write(1);
    let leader = world.await_leader(&[3, 4]);
    world.read(leader);
}

fn learner_counts(world: &mut World) {
    world.begin(3, 4);
    world.change(1, &[1, 2, 3], &[4]);
    world.cut_off(&[1, 4]);
    world.ask_both_sides(&[2, 3], &[1]);
}

fn restart_forgets_config(world: &mut World) {
    world.begin(3, 5);
    world.change(1, &[1, 2, 3, 4], &[]);
    world.change(1, &[1, 2, 3, 4, 5], &[]);
    world.cut_off(&[1, 2]);
    for id in [1, 2] {
        world.crash(id);
        world.revive(id);
    }
    world.ask_both_sides(&[3, 4, 5], &[1, 2]);
}

/// Node 1 takes a snapshot while a change that will be overwritten is its latest.
fn snapshot_wrong_config(world: &mut World) {
    world.begin(3, 5);
    // A snapshot is due only if something was applied since the last.
    let snapshot = |raft: &Raft| raft.log().snapshot().last.index;
    world.await_status(1, |raft| snapshot(raft) == raft.commit());
    world.write(1);
    world.cut_off(&[1]);
    world.change(1, &[1, 4, 5], &[]);
    world.write_among(&[2, 3]);
    world.run(100);
    world.heal();
    world.run(100);
    world.cut_off(&[1, 4, 5]);
    world.ask_both_sides(&[2, 3], &[1, 4, 5]);
}

/// The kept configuration is one step from the true one, and the next change makes that two.
fn truncate_keeps_config(world: &mut World) {
    world.begin(3, 3);
    world.cut_off(&[1]);
    world.change(1, &[1, 2], &[]);
    world.write_among(&[2, 3]);
    world.heal();
    world.run(100);
    world.make_leader(1);
    world.run(MOMENT);
    world.cut_off(&[1]);
    world.change(1, &[1], &[]);
    world.ask_both_sides(&[2, 3], &[1]);
}

fn ack_before_commit(world: &mut World) {
    world.begin(3, 3);
    world.cut_off(&[1]);
    world.write(1);
    let leader = world.await_leader(&[2, 3]);
    world.read(leader);
}

/// Node 3 hears no answer and sends its write again, over one that came after it.
fn retry_applies_twice(world: &mut World) {
    world.begin(3, 3);
    world.set_links(&[1], &[3], Link::Hold);
    world.write(3);
    world.read(1);
    world.write(1);
    world.run(300);
    world.read(1);
}

fn script(bug: Bug) -> fn(&mut World) {
    match bug {
        Bug::StaleLeader => stale_leader,
        Bug::PausedLease => paused_lease,
        Bug::NoTermCommit => no_term_commit,
        Bug::NoApplyWait => no_apply_wait,
        Bug::ReusedReadRound => reused_read_round,
        Bug::UnionQuorum | Bug::EitherQuorum | Bug::SkipJoint | Bug::EarlyFinal => grow_in_minority,
        Bug::OverlappingChanges => overlapping_changes,
        Bug::HiddenChange => hidden_change,
        Bug::RemovedLeaderCounts => removed_leader_counts,
        Bug::LearnerCounts => learner_counts,
        Bug::RestartForgetsConfig => restart_forgets_config,
        Bug::SnapshotWrongConfig => snapshot_wrong_config,
        Bug::TruncateKeepsConfig => truncate_keeps_config,
        Bug::AckBeforeCommit => ack_before_commit,
        Bug::RetryAppliesTwice => retry_applies_twice,
    }
}

fn play(script: fn(&mut World), seed: u64, modes: Modes, bug: Option<Bug>) -> World {
    let mut world = World::new(seed, modes, bug);
    script(&mut world);
    world.run(ELECTION);
    world
}

#[test]
fn each_script_shows_its_bug_and_is_harmless_without_it() {
    for &bug in Bug::ALL {
        for seed in 0..20 {
            let modes = modes_of(seed, Some(bug));
            let case = format!("{bug}, {modes:?}, seed {seed}");
            let on = play(script(bug), seed, modes, Some(bug));
            assert_eq!(on.recorder.verdict(), Verdict::Violation, "{case}");
            let off = play(script(bug), seed, modes, None);
            assert_eq!(off.recorder.verdict(), Verdict::Linearizable, "without {case}");
            assert_eq!(off.invariants.broken, [].into(), "without {case}");
        }
    }
}
