//! A model as the search sees it: its rule, and what it knows that can spare the search work.

use std::hash::Hash;

use super::Timeline;

/// What an operation can do to the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Nothing.
    Observer,
    /// It is legal in every state, and leaves the same one whatever it found.
    Overwrite,
    /// It is legal in every state.
    Total,
    /// Anything.
    Update,
}

/// What is still to be placed.
#[derive(Clone, Copy)]
pub(crate) struct Outlook<'a> {
    /// Operations called after this time lie ahead.
    pub now: u32,
    /// The open operations that are not placed, in order of return.
    pub pending: &'a [u32],
}

/// The operations of a [`Timeline`] under a model. Methods with a body only make it faster.
pub(crate) trait Machine {
    type State: Clone + Eq + Hash;
    /// Equal for operations that are interchangeable but for their spans.
    type Effect: Copy + Eq + Hash;
    /// What [`Machine::aim`] works out.
    type Goal: Default;

    fn timeline(&self) -> &Timeline;

    fn initial(&self) -> Self::State;

    fn role(&self, op: u32) -> Role;

    /// Whether any operation is an overwrite.
    fn has_overwrites(&self) -> bool;

    fn effect(&self, op: u32) -> Self::Effect;

    fn is_legal(&self, state: &Self::State, op: u32) -> bool;

    /// Applies an operation that is legal.
    fn apply(&self, state: &mut Self::State, op: u32);

    /// The state after an operation that is legal.
    fn after(&self, state: &Self::State, op: u32) -> Self::State {
        let mut state = state.clone();
        self.apply(&mut state, op);
        state
    }

    /// Roughly the memory that a state does not share with the one before it.
    fn state_bytes(&self, _state: &Self::State) -> usize {
        0
    }

    /// An operation that can never be placed once `state` has given way to `op`, or to any
    /// overwrite if `op` is `None`.
    fn strands(&self, _state: &Self::State, _op: Option<u32>, _outlook: Outlook) -> Option<u32> {
        None
    }

    /// Whether `state` seems not to lead to what is seen soon after the return of `due`.
    fn is_astray(&self, _state: &Self::State, _due: u32) -> bool {
        false
    }

    /// Whether time-outs could paper over almost any wrong guess, until they run out. If so, a
    /// walk with a single configuration leaves them alone.
    fn is_thrifty(&self) -> bool {
        false
    }

    /// Whether `op` is better placed after the due operation, if at all.
    fn can_wait(&self, _state: &Self::State, _op: u32) -> bool {
        false
    }

    /// Prepares [`Machine::distance`] for getting `due` placed.
    fn aim(&self, _goal: &mut Self::Goal, _state: &Self::State, _due: u32, _outlook: Outlook) {}

    /// A guess at how far the goal is after `op`, or `None` if `op` cannot bring it closer.
    fn distance(&self, _goal: &Self::Goal, _state: &Self::State, _op: u32) -> Option<u32> {
        Some(1)
    }

    /// Lists at least those spares that are legal in `state`, but for overwrites that have no
    /// [`Machine::distance`].
    fn spares(&self, _goal: &Self::Goal, _state: &Self::State, now: u32, out: &mut Vec<u32>) {
        let timeline = self.timeline();
        out.extend(timeline.spares().take_while(|&spare| timeline.call(spare) < now));
    }
}
