//! Checking a model of your own, with the search and the shrinker of the built-in ones.

mod custom;

use std::hash::Hash;
use std::time::Instant;

use crate::budget::{Budget, Stop};
use crate::case::{Case, NEVER, Span};
use crate::decide::decide;
use crate::{Limit, Options, Origin, Role, Verdict, shrink};
use custom::Custom;

/// An object, as it behaves when operations come one at a time.
///
/// Only [`initial`](Self::initial) and [`step`](Self::step) are needed. The other methods are
/// promises that make the search faster and witnesses smaller; a false one can give a wrong answer.
pub trait Model {
    /// What the object holds.
    type State: Clone + Eq + Hash;
    /// A request together with its reply. One that timed out has none, and should accept any.
    type Operation: Eq + Hash;

    /// The state at the start.
    fn initial(&self) -> Self::State;

    /// The state after `operation`, or `None` if it could not have got its reply in `state`.
    fn step(&self, state: &Self::State, operation: &Self::Operation) -> Option<Self::State>;

    /// What `operation` can do to the state. The shrinker may drop an [observer](Role::Observer).
    fn role(&self, _operation: &Self::Operation) -> Role {
        Role::Update
    }

    /// What `operation` is about, such as an element of a queue or a key of a map.
    ///
    /// A valid history must stay valid without all the operations on any one subject.
    fn subject(&self, _operation: &Self::Operation) -> Option<u64> {
        None
    }

    /// Roughly the heap memory that `state` holds, for the memory limit.
    fn state_bytes(&self, _state: &Self::State) -> usize {
        256
    }
}

/// An operation and when it ran, by any one clock. Equal times count as overlapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timed<O> {
    /// What was asked and answered.
    pub operation: O,
    /// When it was invoked.
    pub call: u64,
    /// When it returned. Without this it may take effect once, at any later time, or never.
    pub done: Option<u64>,
}

/// What [`check_model`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelReport {
    /// Inconclusive with no [`limit`](Self::limit) means that no operation returned.
    pub verdict: Verdict,
    /// What stopped the search, if anything did.
    pub limit: Option<Limit>,
    /// For a violation, unless shrinking is off.
    pub witness: Option<ModelWitness>,
}

/// Some operations that fail alone. Were the full history linearizable, they would be too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelWitness {
    /// In order of their calls. A rewritten one has lost its return.
    pub origins: Vec<Origin>,
    /// The one that cannot be explained, as a subscript of the full history.
    pub culprit: usize,
    /// Whether no shrinking step applies any more. False if the budget ran out first.
    pub minimal: bool,
}

/// The operation with this subscript returns before it is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("operation {0} returns before it is called; take all times from one monotonic clock")]
pub struct ReturnsEarly(pub usize);

/// Decides whether `history`, in any order, is linearizable under `model`.
///
/// Of the options, only the limits and `shrink` apply. `examples/queue.rs` is a whole program.
pub fn check_model<M: Model>(
    model: &M,
    history: &[Timed<M::Operation>],
    options: &Options,
) -> Result<ModelReport, ReturnsEarly> {
    let deadline = Instant::now().checked_add(options.time_limit);
    let budget = |effort| Budget::new(deadline, options.memory_limit, effort);
    let (case, mut deciding) = (Custom::new(model, history, spans(history)?), budget(u64::MAX));
    let report = |verdict, limit, witness| Ok(ModelReport { verdict, limit, witness });
    let shrunk = match decide(&case, &mut deciding) {
        Ok(Some(_)) if !options.shrink => return report(Verdict::Violation, None, None),
        Ok(Some(refutation)) => {
            shrink::earliest(&case, refutation, &mut budget(shrink::EFFORT + deciding.spent()))
        }
        Ok(None) if history.iter().any(|timed| timed.done.is_some()) => {
            return report(Verdict::Linearizable, None, None);
        }
        Ok(None) => return report(Verdict::Inconclusive, None, None),
        Err(Stop::Limit(limit)) => Err(limit),
        Err(Stop::Effort) => Err(Limit::Time),
    };
    let shrunk = match shrunk {
        Ok(shrunk) => shrunk,
        Err(limit) => return report(Verdict::Inconclusive, Some(limit), None),
    };
    let origin = |span: &Span| {
        let operation = span.source as usize;
        Origin { operation, rewritten: history[operation].done.is_some() && !span.is_definite() }
    };
    let origins = shrunk.case.spans().iter().map(origin).collect();
    let witness = ModelWitness { origins, culprit: shrunk.culprit().0, minimal: shrunk.is_minimal };
    report(Verdict::Violation, None, Some(witness))
}

/// Replaces times by ranks, and sorts by call.
fn spans<O>(history: &[Timed<O>]) -> Result<Vec<Span>, ReturnsEarly> {
    let (mut events, mut spans) = (Vec::new(), Vec::new());
    for (timed, source) in history.iter().zip(0..) {
        if timed.done.is_some_and(|done| done < timed.call) {
            return Err(ReturnsEarly(source as usize));
        }
        events.push((timed.call, false, source));
        events.extend(timed.done.map(|done| (done, true, source)));
        spans.push(Span { call: 0, done: NEVER, source });
    }
    events.sort_unstable();
    for ((_, is_return, source), rank) in events.into_iter().zip(0..) {
        let span = &mut spans[source as usize];
        *(if is_return { &mut span.done } else { &mut span.call }) = rank;
    }
    spans.sort_unstable_by_key(|span| span.call);
    Ok(spans)
}
