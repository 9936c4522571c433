//! The obvious ways to place the operation that is due, for a walk with a single configuration.
//!
//! These are guesses. A wrong one costs a wider walk, never the verdict.

use super::config::Config;
use super::{Machine, Role};

/// How many of the next calls to look at, to see which of two states they need.
const LOOKAHEAD: usize = 6;

/// Places the first pending operation if that is easy, and tells whether it was. `upcoming` are
/// the operations not yet called.
#[inline]
pub(super) fn step<M: Machine>(
    machine: &M,
    config: &mut Config<M::State>,
    now: u32,
    upcoming: &[u32],
) -> bool {
    let due = config.pending[0];
    while config.owes(due) {
        let is_legal = machine.is_legal(&config.state, due);
        let Some(mut op) = is_legal.then_some(due).or_else(|| enabler(machine, config, due)) else {
            return false;
        };
        if machine.role(op) == Role::Overwrite {
            // An update that is legal now may never be again.
            let is_ready =
                |&op: &u32| machine.role(op) == Role::Update && machine.is_legal(&config.state, op);
            op = config.pending.iter().copied().find(is_ready).unwrap_or(op);
        }
        if machine.strands(&config.state, Some(op), config.outlook(now)).is_some() {
            return false;
        }
        if machine.role(op) == Role::Total
            && machine.is_astray(&machine.after(&config.state, op), due)
        {
            return false;
        }
        let may_hide =
            machine.role(op) == Role::Overwrite && machine.timeline().call(op) < config.cover;
        if may_hide && is_better_hidden(machine, config, op, now, upcoming) {
            config.hide(machine, &mut config.state.clone(), op);
        } else {
            config.place(machine, op, now);
        }
    }
    true
}

/// The first pending operation that would make `due` legal.
fn enabler<M: Machine>(machine: &M, config: &Config<M::State>, due: u32) -> Option<u32> {
    let pending = if machine.has_overwrites() { &config.pending[1..] } else { &[] };
    pending.iter().copied().find(|&op| {
        machine.role(op) != Role::Observer
            && machine.is_legal(&config.state, op)
            && machine.is_legal(&machine.after(&config.state, op), due)
    })
}

/// Whether the present state is needed sooner than the one that the overwrite `op` leaves.
fn is_better_hidden<M: Machine>(
    machine: &M,
    config: &Config<M::State>,
    op: u32,
    now: u32,
    upcoming: &[u32],
) -> bool {
    let new = machine.after(&config.state, op);
    let verdict = |&other: &u32| {
        let before = machine.is_legal(&config.state, other);
        (before != machine.is_legal(&new, other)).then_some(before)
    };
    let could_hide_too = |other: u32| {
        machine.role(other) == Role::Observer && machine.timeline().call(other) < config.cover
    };
    upcoming.iter().take(LOOKAHEAD).find_map(verdict) == Some(true)
        && config
            .pending
            .iter()
            .all(|other| verdict(other) != Some(false) || could_hide_too(*other))
        && machine.strands(&new, None, config.outlook(now)).is_none()
}
