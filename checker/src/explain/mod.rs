//! Why a witness has no order, in words.
//!
//! `facts` says what each operation needs and leaves, `order` deduces what must precede what, and
//! `proof` finds a contradiction of a known shape. `prose` only puts that proof into words, so no
//! sentence is a guess. Where no shape fits, `fallback` says what the plain verdict implies.
//! Names and hints also consult the full history (`background`, `survey`): they are likely, not proven.

mod background;
mod facts;
mod fallback;
mod naming;
mod order;
mod proof;
mod prose;
mod survey;
mod words;

use linchpin_histories::History;
use serde_json::Value;

pub use words::{brief, name, span, verb};

use crate::Witness;

/// A violation as a person would tell it. Operations are subscripts of the full history's.
///
/// The texts quote keys, values and node names, so they are as untrusted as the history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    /// What this kind of violation is called.
    pub anomaly: Anomaly,
    /// What went wrong. The first can stand alone.
    pub sentences: Vec<String>,
    /// The steps of the argument, in the order to read them.
    pub arrows: Vec<Arrow>,
    /// Causes outside the store that would look the same.
    pub hints: Vec<String>,
    /// Operations that the sentences mention and the witness can do without, like a failed write.
    pub bystanders: Vec<usize>,
}

/// One step of the argument: in any valid order, `from` comes before `to`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arrow {
    /// The earlier operation.
    pub from: usize,
    /// The later one.
    pub to: usize,
    /// Why.
    pub kind: ArrowKind,
    /// Why, as a sentence.
    pub text: String,
}

/// Why one operation must precede another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArrowKind {
    /// It returned before the other began.
    RealTime,
    /// What was seen demands it.
    Observed,
    /// What was seen demands it, and the other arrows or the outcomes rule it out.
    Contradiction,
}

/// The kinds of violation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Anomaly {
    /// A value was seen after it had been replaced.
    StaleRead,
    /// The store went on as if an acknowledged write had not happened.
    LostWrite,
    /// A value appears more often than it was written.
    AppliedTwice,
    /// A write that was reported as failed took effect.
    FailedWriteSeen,
    /// Nothing wrote a value that was seen.
    NeverWritten,
    /// A value was seen before its write began.
    SeenEarly,
    /// Observations disagree on which write came first.
    TwoOrders,
    /// Part of a transaction was seen without the rest.
    TornTransaction,
    /// A compare was refused although the expected value was there.
    FalseMismatch,
    /// A lock was acquired while it was held.
    LockHeldTwice,
    /// A lock was released while it was free.
    FreeLockReleased,
    /// None of the above provably applies.
    NoOrder,
}

impl std::fmt::Display for Anomaly {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Anomaly::StaleRead => "stale read",
            Anomaly::LostWrite => "lost write",
            Anomaly::AppliedTwice => "write applied twice",
            Anomaly::FailedWriteSeen => "failed write seen",
            Anomaly::NeverWritten => "value never written",
            Anomaly::SeenEarly => "value seen before its write",
            Anomaly::TwoOrders => "two orders observed",
            Anomaly::TornTransaction => "torn transaction",
            Anomaly::FalseMismatch => "false mismatch",
            Anomaly::LockHeldTwice => "lock held twice",
            Anomaly::FreeLockReleased => "free lock released",
            Anomaly::NoOrder => "no valid order",
        })
    }
}

/// Explains the witnesses that [`check`](crate::check) found in `history`, starting from `initial`.
pub fn explain<'a>(
    history: &'a History,
    witnesses: impl IntoIterator<Item = &'a Witness>,
    initial: &Value,
) -> Vec<Explanation> {
    let (survey, start) = (survey::Survey::new(history), initial.to_string());
    let one = |witness: &'a Witness| {
        let background = background::Background::new(&survey, witness);
        let facts = facts::Facts::new(&witness.history, &start, survey.appends);
        let words = words::Words::new(&facts, witness, &background);
        let mut explanation = match proof::prove(&facts, witness.culprit) {
            Some(proof) => prose::tell(&proof, &words, &background),
            None => fallback::tell(&words, initial),
        };
        let sign = survey.suspect_target(background.original(witness.culprit));
        explanation.hints.extend(sign.map(String::from));
        explanation
    };
    witnesses.into_iter().map(one).collect()
}
